"""Recursive bisection of polygons into pieces that have few edges and fill their boxes, so intersections are cheap."""

from dataclasses import dataclass

import numpy as np

from parcelwalk.core.jit import jit
from parcelwalk.geometry.arrays import Box, FloatArray, IntArray, retry_with_larger_buffer
from parcelwalk.geometry.packed_rings import PackedGeometries

_MAX_VERTICES = 24
"""Counts vertices strictly inside a piece's box. Those on its sides come from clipping, and bisection adds more."""

_MAX_DEPTH = 40
"""The recursion limit. Bisection would never terminate at a vertex that very many edges share."""


@dataclass(frozen=True)
class Pieces:
    """Parts of polygons. Piece `i` belongs to `geometry_indices[i]`, and has the edges `edges[offsets[i]:offsets[i +
    1]]`.

    An edge is (left x, right x, left y, slope, weight). A piece's coverage of a point is the sum of the weights of its
    edges above the point: 1 for a top edge and -1 for a bottom edge. Vertical edges contribute nothing and are omitted.
    """

    edges: FloatArray
    offsets: IntArray
    boxes: FloatArray
    geometry_indices: IntArray
    areas: FloatArray

    def __len__(self) -> int:
        return len(self.geometry_indices)

    def concatenate(self, other: Pieces) -> Pieces:
        """Return these pieces followed by those of `other`."""
        return Pieces(
            np.concatenate([self.edges, other.edges]),
            np.concatenate([self.offsets, other.offsets[1:] + len(self.edges)]),
            np.concatenate([self.boxes, other.boxes]),
            np.concatenate([self.geometry_indices, other.geometry_indices]),
            np.concatenate([self.areas, other.areas]),
        )

    @classmethod
    def allocate_buffers(cls, piece_count: int, edge_count: int) -> Pieces:
        """Allocate output buffers for `piece_count` pieces with `edge_count` edges in total."""
        offsets = np.zeros(piece_count + 1, np.int64)
        return cls(
            np.empty((edge_count, 5)),
            offsets,
            np.empty((piece_count, 4)),
            np.empty(piece_count, np.int64),
            np.empty(piece_count),
        )

    @property
    def arrays(self) -> tuple[FloatArray, IntArray, FloatArray, IntArray, FloatArray]:
        """The fields in order, as kernel arguments."""
        return self.edges, self.offsets, self.boxes, self.geometry_indices, self.areas

    def take_first(self, count: int) -> Pieces:
        """Return a view of the first `count` pieces."""
        edges, offsets = self.edges[: self.offsets[count]], self.offsets[: count + 1]
        return Pieces(edges, offsets, self.boxes[:count], self.geometry_indices[:count], self.areas[:count])


def subdivide_polygons(
    geometries: PackedGeometries,
    row_indices: IntArray,
    clip_box: Box,
    max_lengths: FloatArray,
    max_empty_area: float,
    max_vertices: int = _MAX_VERTICES,
) -> Pieces:
    """Clip polygons to `clip_box`, and bisect each piece until it is within all limits.

    Args:
        geometries: The polygons.
        row_indices: The polygons to subdivide. The result's `geometry_indices` index this array.
        clip_box: Parts outside this box are discarded.
        max_lengths: The maximum side of a piece's box, for each of `row_indices`.
        max_empty_area: A piece is bisected if it leaves more than this area and three quarters of its box empty, as a
            diagonal road does.
        max_vertices: The maximum number of vertices strictly inside a piece's box.
    """
    clip_bounds = np.array(clip_box, np.float64)
    vertex_counts = np.diff(geometries.offsets)
    edge_capacity = len(geometries.xy) + int(vertex_counts[vertex_counts > _MAX_VERTICES].sum()) + 100_000

    def run_kernel(multiplier: int) -> Pieces | None:
        pieces = Pieces.allocate_buffers(multiplier * edge_capacity // 3, multiplier * edge_capacity)
        stack = np.empty((multiplier * (8 * vertex_counts.max(initial=0) + 4096), 2))
        count = _subdivide_polygons(
            geometries.xy,
            geometries.offsets,
            row_indices,
            clip_bounds,
            max_lengths,
            float(max_empty_area),
            max_vertices,
            stack,
            *pieces.arrays,
        )
        return pieces.take_first(count) if count >= 0 else None

    return retry_with_larger_buffer(run_kernel, 1)


@jit
def _subdivide_polygons(
    xy: FloatArray,
    vertex_offsets: IntArray,
    row_indices: IntArray,
    clip_box: FloatArray,
    max_lengths: FloatArray,
    max_empty_area: float,
    max_vertices: int,
    stack: FloatArray,
    edges: FloatArray,
    edge_offsets: IntArray,
    boxes: FloatArray,
    geometry_indices: IntArray,
    areas: FloatArray,
) -> int:
    """Fill the last five arrays as in `Pieces`. Return the piece count, or -1 if they or `stack` are too small.

    Each polygon is clipped and bisected along the longer side of its box, depth first. `stack`, shape (s, 2), holds the
    rings of the pending parts. `xy` and `vertex_offsets` are as in `PackedGeometries`; see `subdivide_polygons` for the
    limits, which are in coordinate units.
    """
    pending = np.empty((_MAX_DEPTH + 8, 3), np.int64)  # start and stop in `stack`, and recursion depth
    piece_count = edge_count = 0
    for geometry in range(len(row_indices)):
        ring_start = stack_end = ring_outcode = 0
        for i in range(vertex_offsets[row_indices[geometry]], vertex_offsets[row_indices[geometry] + 1]):
            x, y = xy[i, 0], xy[i, 1]
            stack[stack_end, 0], stack[stack_end, 1] = x, y
            if x == x:  # Cohen-Sutherland outcode: a bit for each side of the box that the whole ring is outside
                outcode = (x < clip_box[0]) + 2 * (y < clip_box[1]) + 4 * (x > clip_box[2]) + 8 * (y > clip_box[3])
                ring_outcode, stack_end = outcode if stack_end == ring_start else ring_outcode & outcode, stack_end + 1
            else:  # most rings of a dissolved layer are entirely outside, and are rejected before clipping
                ring_start = stack_end = ring_start if ring_outcode else stack_end + 1
        pending[0, 0], pending[0, 1], pending[0, 2] = 0, stack_end, 0
        pending_count = 1
        while pending_count:
            pending_count -= 1
            start, stop, depth = pending[pending_count, 0], pending[pending_count, 1], pending[pending_count, 2]
            if start == stop:
                continue
            left = right = stack[start, 0]
            bottom = top = stack[start, 1]
            area = 0.0
            for i in range(start + 1, stop):
                x, y = stack[i - 1, 0], stack[i - 1, 1]
                strip_area = (x - stack[i, 0]) * (y - stack[start, 1] + (stack[i, 1] - stack[start, 1])) / 2
                if strip_area == strip_area:
                    area += strip_area
                    left, bottom, right, top = min(left, x), min(bottom, y), max(right, x), max(top, y)
            width, height = right - left, top - bottom
            if abs(area) <= 1e-13 * width * height:
                continue
            empty_area = width * height - abs(area)
            is_sparse = empty_area > max_empty_area and empty_area > 3 * abs(area)
            inner_count = 0
            for i in range(start, stop if stop - start > max_vertices else start):
                inner_count += (
                    (left < stack[i, 0]) & (stack[i, 0] < right) & (bottom < stack[i, 1]) & (stack[i, 1] < top)
                )
            exceeds_limits = inner_count > max_vertices or max(width, height) > max_lengths[geometry] or is_sparse
            if left < clip_box[0] or bottom < clip_box[1]:
                axis = int(left >= clip_box[0])
                split, sides = clip_box[axis], range(1, 2)
            elif right > clip_box[2] or top > clip_box[3]:
                axis = int(right <= clip_box[2])
                split, sides = clip_box[axis + 2], range(1)
            elif exceeds_limits and depth < _MAX_DEPTH:
                axis = int(height > width)
                split, sides = bottom + height / 2 if axis else left + width / 2, range(2)
            else:
                if piece_count == len(geometry_indices) or edge_count + stop - start > len(edges):
                    return -1
                for i in range(start, stop - 1):
                    dx = stack[i + 1, 0] - stack[i, 0]
                    left_vertex, right_vertex = i + (dx < 0), i + (dx >= 0)
                    edges[edge_count, 0], edges[edge_count, 1] = stack[left_vertex, 0], stack[right_vertex, 0]
                    edges[edge_count, 2] = stack[left_vertex, 1]
                    edges[edge_count, 3] = (stack[i + 1, 1] - stack[i, 1]) / dx
                    edges[edge_count, 4] = 1.0 if (dx < 0) == (area > 0) else -1.0
                    edge_count += abs(dx) > 0
                boxes[piece_count, 0], boxes[piece_count, 1], boxes[piece_count, 2], boxes[piece_count, 3] = (
                    left,
                    bottom,
                    right,
                    top,
                )
                geometry_indices[piece_count], areas[piece_count], edge_offsets[piece_count + 1] = (
                    geometry,
                    abs(area),
                    edge_count,
                )
                piece_count += 1
                continue
            stack_end = stop
            for side in sides:
                if stack_end + 2 * (stop - start) + 4 > len(stack):
                    return -1
                pending[pending_count, 0], pending[pending_count, 2] = stack_end, depth + 1
                stack_end = _clip_rings(stack, start, stop, stack_end, axis, split, 2.0 * side - 1)
                pending[pending_count, 1] = stack_end
                pending_count += 1
    return piece_count


@jit
def _clip_rings(stack: FloatArray, start: int, stop: int, output_end: int, axis: int, split: float, side: float) -> int:
    """Clip the rings in `stack[start:stop]` to a half-plane with the Sutherland-Hodgman algorithm.

    The half-plane is `(coordinate[axis] - split) * side > 0`. Write the result from `stack[output_end]`, and return its
    end.
    """
    ring_start, other_axis = output_end, 1 - axis
    for i in range(start, stop - 1):
        a, b = stack[i, axis], stack[i + 1, axis]
        if b != b:
            if output_end - ring_start >= 3:
                stack[output_end, 0], stack[output_end, 1] = stack[ring_start, 0], stack[ring_start, 1]
                stack[output_end + 1, 0] = stack[output_end + 1, 1] = np.nan
                ring_start = output_end + 2
            output_end = ring_start
        elif a == a:
            is_inside = (a - split) * side > 0
            if is_inside:
                stack[output_end, 0], stack[output_end, 1] = stack[i, 0], stack[i, 1]
                output_end += 1
            if is_inside != ((b - split) * side > 0):
                low, high = i + (a > b), i + (a <= b)  # an adjacent ring has this edge reversed, and must round alike
                fraction = (split - stack[low, axis]) / (stack[high, axis] - stack[low, axis])
                stack[output_end, axis] = split
                stack[output_end, other_axis] = stack[low, other_axis] + fraction * (
                    stack[high, other_axis] - stack[low, other_axis]
                )
                output_end += 1
    return output_end
