"""A packed R-tree (sort-tile-recursive) over bounding boxes, which searches for nearby queries in one traversal."""

from dataclasses import dataclass

import numpy as np

from parcelwalk.core.jit import jit
from parcelwalk.geometry.arrays import FloatArray, IntArray, retry_with_larger_buffer

_FANOUT = 16


@dataclass(frozen=True)
class Candidates:
    """Search results: query `i` overlaps the boxes `box_indices[offsets[i]:offsets[i + 1]]`."""

    offsets: IntArray
    box_indices: IntArray

    @property
    def query_indices(self) -> IntArray:
        """The query index of each element of `box_indices`."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))


def compute_packing_order(boxes: FloatArray, group_size: int = _FANOUT) -> IntArray:
    """Return the sort-tile-recursive order of `boxes`, in which each `group_size` consecutive boxes are close
    together.
    """
    count = len(boxes)
    x_order = _compute_radix_order(boxes[:, 0] + boxes[:, 2])
    slice_indices = np.empty(count, np.uint16)
    slice_indices[x_order] = np.arange(count) // (group_size * int(np.sqrt(count / group_size) + 1))
    y_order = _compute_radix_order(boxes[:, 1] + boxes[:, 3])
    return y_order[np.argsort(slice_indices[y_order], kind="stable")]


def _compute_radix_order(values: FloatArray) -> IntArray:
    """Argsort `values` at float32 precision, in two passes: NumPy radix-sorts 16-bit keys, which is many times
    faster.
    """
    bits = (values - values.min(initial=np.inf)).astype(np.float32).view(np.uint32)
    low_order = np.argsort(bits.astype(np.uint16), kind="stable")
    return low_order[np.argsort((bits >> 16).astype(np.uint16)[low_order], kind="stable")]


class RTree:
    """An R-tree with three levels: `boxes` in packing order, a leaf per 16 boxes, and a branch per 16 leaves.

    `order[i]` is the original index of `boxes[i]`.
    """

    def __init__(self, boxes: FloatArray) -> None:
        self.order = compute_packing_order(boxes)
        self.boxes = boxes.take(self.order, axis=0)
        self.leaf_boxes = compute_group_bounds(self.boxes)
        self.branch_boxes = compute_group_bounds(self.leaf_boxes)
        spans = (self.leaf_boxes[:, 2:] - self.leaf_boxes[:, :2]).sum(axis=1)
        self.max_batch_span = 4 * float(np.median(spans)) if len(spans) else 0.0
        """Consecutive queries share a traversal while the width plus height of their total bounds is within this."""

    def find_candidates(self, boxes: FloatArray, *, self_join_start: int | None = None) -> Candidates:
        """Return the indexed boxes whose interiors intersect each of `boxes`. Spatially sorted queries are fastest.

        For a self-join that returns each pair once, pass a slice of `self.boxes`, and its start as `self_join_start`.
        """
        offsets = np.zeros(len(boxes) + 1, np.int64)
        skip_offset = -len(boxes) - 1 if self_join_start is None else self_join_start

        def run_kernel(capacity: int) -> Candidates | None:
            box_indices = np.empty(capacity + len(self.boxes), np.int64)
            tree = self.branch_boxes, self.leaf_boxes, self.boxes, self.order
            count = _search_tree(*tree, self.max_batch_span, boxes, skip_offset, offsets, box_indices)
            return Candidates(offsets, box_indices[:count]) if count >= 0 else None

        return retry_with_larger_buffer(run_kernel, 16 * len(boxes) + 1)


def compute_group_bounds(boxes: FloatArray, group_size: int = _FANOUT) -> FloatArray:
    """Return the total bounds of each `group_size` consecutive `boxes`."""
    starts = np.arange(0, len(boxes), group_size)
    return np.hstack([np.minimum.reduceat(boxes[:, :2], starts), np.maximum.reduceat(boxes[:, 2:], starts)])


@jit
def _search_tree(
    branch_boxes: FloatArray,
    leaf_boxes: FloatArray,
    boxes: FloatArray,
    order: IntArray,
    max_batch_span: float,
    queries: FloatArray,
    skip_offset: int,
    offsets: IntArray,
    box_indices: IntArray,
) -> int:
    """Fill `offsets` and `box_indices` as in `Candidates`. Return the match count, or -1 if `box_indices` is too
    small.

    Up to 8 nearby `queries`, shape (q, 4), traverse the tree as one box, and each then filters the shared candidates.
    Query `i` skips the boxes at packed positions up to `skip_offset + i`. The other arguments are attributes of
    `RTree`.
    """
    candidates = np.empty(len(boxes) + 1, np.uint64)
    count = batch_start = 0
    while batch_start < len(queries):
        left, bottom, right, top = (
            queries[batch_start, 0],
            queries[batch_start, 1],
            queries[batch_start, 2],
            queries[batch_start, 3],
        )
        batch_stop = batch_start + 1
        while batch_stop < min(batch_start + 8, len(queries)):
            west, south = min(left, queries[batch_stop, 0]), min(bottom, queries[batch_stop, 1])
            east, north = max(right, queries[batch_stop, 2]), max(top, queries[batch_stop, 3])
            if east - west + north - south > max_batch_span:
                break
            left, bottom, right, top, batch_stop = west, south, east, north, batch_stop + 1
        candidate_count = 0
        for branch in range(max(skip_offset + batch_start, 0) // (_FANOUT * _FANOUT), len(branch_boxes)):
            overlaps_x = (branch_boxes[branch, 0] < right) & (branch_boxes[branch, 2] > left)
            if overlaps_x & (branch_boxes[branch, 1] < top) & (branch_boxes[branch, 3] > bottom):
                for leaf in range(
                    np.uint64(branch * _FANOUT), np.uint64(min(branch * _FANOUT + _FANOUT, len(leaf_boxes)))
                ):
                    overlaps_x = (leaf_boxes[leaf, 0] < right) & (leaf_boxes[leaf, 2] > left)
                    if overlaps_x & (leaf_boxes[leaf, 1] < top) & (leaf_boxes[leaf, 3] > bottom):
                        leaf_start = np.int64(leaf) * _FANOUT
                        leaf_stop = leaf_start + _FANOUT if leaf_start + _FANOUT < len(boxes) else len(boxes)
                        for box in range(np.uint64(leaf_start), np.uint64(leaf_stop)):
                            candidates[np.uint64(candidate_count)] = box
                            overlaps_x = (boxes[box, 0] < right) & (boxes[box, 2] > left)
                            candidate_count += overlaps_x & (boxes[box, 1] < top) & (boxes[box, 3] > bottom)
        for query in range(batch_start, batch_stop):
            if count + candidate_count > len(box_indices):
                return -1
            left, bottom, right, top = queries[query, 0], queries[query, 1], queries[query, 2], queries[query, 3]
            for index in range(candidate_count):
                box = candidates[index]
                box_indices[np.uint64(count)] = order[box]
                overlaps_x = (boxes[box, 0] < right) & (boxes[box, 2] > left) & (np.int64(box) > skip_offset + query)
                count += overlaps_x & (boxes[box, 1] < top) & (boxes[box, 3] > bottom)
            offsets[query + 1] = count
        batch_start = batch_stop
    return count
