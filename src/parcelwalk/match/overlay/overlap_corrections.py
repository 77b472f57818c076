"""Corrections for a layer that overlaps itself: where k features cover an area, each gets 1/k of it.

Intersection area is linear in a piece's edge weights. So an overlapped piece is left unchanged, and gets a second
piece, its correction, whose edges have fractional weights that subtract the other features' shares.
"""

from dataclasses import dataclass

import numpy as np

from parcelwalk.core.jit import jit
from parcelwalk.geometry.arrays import FloatArray, IntArray, compute_offsets, retry_with_larger_buffer
from parcelwalk.geometry.intersection_kernels import PiecePairs, intersect_pieces
from parcelwalk.geometry.rtree import RTree
from parcelwalk.geometry.subdivision import Pieces

_MAX_MEAN_OVERLAPS = 4
_MAX_MEAN_CANDIDATES = 128
"""Per piece. Above either mean, building the layer's arrangement costs less than correcting each piece."""

_BATCH_SIZE = 1024


class SelfOverlapError(ValueError):
    """A layer's arrangement exceeds the size limit."""


def find_self_overlaps(pieces: Pieces, index: RTree, tolerance: float) -> PiecePairs | None:
    """Return the pairs of `pieces` of different geometries that overlap by more than `tolerance`, in both orders.

    `index` holds the boxes of `pieces`. Return None if there are too many pairs to correct piece by piece.
    """
    query_pieces, indexed_pieces, areas = [np.empty(0, np.int64)], [np.empty(0, np.int64)], [np.empty(0)]
    for start in range(0, len(pieces), _BATCH_SIZE):
        candidates = index.find_candidates(index.boxes[start : start + _BATCH_SIZE], self_join_start=start)
        if len(candidates.box_indices) > _MAX_MEAN_CANDIDATES * _BATCH_SIZE:
            return None
        pairs = intersect_pieces(pieces, index.order[start : start + _BATCH_SIZE], pieces, candidates, tolerance)
        is_distinct = pieces.geometry_indices[pairs.query_pieces] != pieces.geometry_indices[pairs.indexed_pieces]
        query_pieces.append(pairs.query_pieces[is_distinct])
        indexed_pieces.append(pairs.indexed_pieces[is_distinct])
        areas.append(pairs.areas[is_distinct])
        if sum(map(len, query_pieces)) > _MAX_MEAN_OVERLAPS * len(pieces):
            return None
    return PiecePairs(
        np.concatenate(query_pieces + indexed_pieces),
        np.concatenate(indexed_pieces + query_pieces),
        np.concatenate(areas + areas),
    )


@dataclass(frozen=True)
class OverlapCorrections:
    """A piece of negative area for each overlapped piece, and the area of that piece that is overlapped."""

    pieces: Pieces
    overlapped_areas: FloatArray


def compute_overlap_corrections(pieces: Pieces, overlaps: PiecePairs, copies: FloatArray) -> OverlapCorrections:
    """Return the corrections for the `overlaps` of `pieces`. `copies` is the number of identical features per
    geometry.
    """
    counts = np.bincount(overlaps.query_pieces, minlength=len(pieces))
    piece_indices = np.flatnonzero(counts)
    group_offsets = compute_offsets(counts[piece_indices] + 1)
    order = np.argsort(np.concatenate([piece_indices, overlaps.query_pieces]), kind="stable")
    group_pieces = np.concatenate([piece_indices, overlaps.indexed_pieces])[
        order
    ]  # each piece, then those that overlap it
    edge_counts = np.add.reduceat(np.diff(pieces.offsets)[group_pieces], group_offsets[:-1])
    max_edge_count = int(edge_counts.max())
    state, active = np.empty((max_edge_count, 9)), np.empty(max_edge_count, np.int64)

    def run_kernel(capacity: int) -> OverlapCorrections | None:
        output = Pieces.allocate_buffers(len(piece_indices), capacity + max_edge_count)
        overlapped_areas = np.zeros(len(piece_indices))
        arguments = (
            *pieces.arrays[:4],
            copies,
            group_offsets,
            group_pieces,
            state,
            active,
            overlapped_areas,
            *output.arrays,
        )
        if _sweep_overlaps(*arguments):
            return OverlapCorrections(output.take_first(len(piece_indices)), overlapped_areas)
        return None

    return retry_with_larger_buffer(run_kernel, 4 * int(edge_counts.sum()))


_PIECE_WEIGHT, _START_X, _OUTPUT_WEIGHT, _MID_Y = 5, 6, 7, 8
"""Extra columns of an edge in the sweep: its weight in the piece being corrected, the x at which its current weight in
the correction started, that weight, and its y at the middle of the slab."""


@jit
def _sweep_overlaps(
    edges: FloatArray,
    offsets: IntArray,
    boxes: FloatArray,
    geometry_indices: IntArray,
    copies: FloatArray,
    group_offsets: IntArray,
    group_pieces: IntArray,
    state: FloatArray,
    active: IntArray,
    overlapped_areas: FloatArray,
    output_edges: FloatArray,
    output_offsets: IntArray,
    output_boxes: FloatArray,
    output_geometries: IntArray,
    output_areas: FloatArray,
) -> bool:
    """Compute one correction per group with a plane sweep. Return False if `output_edges` is too small.

    Group `i` is `group_pieces[group_offsets[i]:group_offsets[i + 1]]`: a piece, then those that overlap it. The piece
    is
    divided into vertical slabs in which no edge ends or crosses another, and coverage is accumulated from the top.
    The first four arrays and the `output_` arrays are as in `Pieces`, in coordinate units. `state`, shape (e, 9), and
    `active`, shape (e,), are work arrays for the edges of the largest group.
    """
    output_count = 0
    for group in range(len(overlapped_areas)):
        piece = group_pieces[group_offsets[group]]
        x, right, piece_copies = boxes[piece, 0], boxes[piece, 2], copies[geometry_indices[piece]]
        edge_count = 0
        for position in range(group_offsets[group], group_offsets[group + 1]):
            member = group_pieces[position]
            for edge in range(offsets[member], offsets[member + 1]):
                if edges[edge, 0] < right and edges[edge, 1] > x:
                    state[edge_count, 0], state[edge_count, 1] = max(edges[edge, 0], x), min(edges[edge, 1], right)
                    state[edge_count, 2] = edges[edge, 2] + edges[edge, 3] * (state[edge_count, 0] - edges[edge, 0])
                    state[edge_count, 3], state[edge_count, 4] = (
                        edges[edge, 3],
                        edges[edge, 4] * copies[geometry_indices[member]],
                    )
                    state[edge_count, _PIECE_WEIGHT], state[edge_count, _OUTPUT_WEIGHT] = (
                        edges[edge, 4] * (member == piece),
                        0.0,
                    )
                    edge_count += 1
        active_count, next_start, area = group_offsets[0], x, 0.0
        min_x = min_y = np.inf
        max_x = max_y = -np.inf
        while True:
            if x >= next_start:
                next_start = np.inf
                for edge in range(edge_count):
                    if state[edge, 0] == x:
                        active[active_count] = edge
                        active_count += 1
                    elif state[edge, 0] > x:
                        next_start = min(next_start, state[edge, 0])
            slab_end = _sort_slab_edges(state, active, active_count, x, min(next_start, right))
            if output_count + active_count > len(output_edges):
                return False
            retained_count, winding, coverage, correction_above, upper_y = 0, 0.0, 0.0, 0.0, 0.0
            for position in range(active_count):
                edge, weight = active[position], 0.0
                if state[edge, 1] > x:
                    if correction_above:
                        overlapped_areas[group] += (upper_y - state[edge, _MID_Y]) * (slab_end - x)
                        area += correction_above * (upper_y - state[edge, _MID_Y]) * (slab_end - x)
                    winding, coverage, upper_y = (
                        winding + state[edge, _PIECE_WEIGHT],
                        coverage + state[edge, 4],
                        state[edge, _MID_Y],
                    )
                    correction_below = piece_copies / coverage - 1 if winding > 0 and coverage > piece_copies else 0.0
                    weight, correction_above = correction_below - correction_above, correction_below
                    active[retained_count] = edge
                    retained_count += 1
                if weight != state[edge, _OUTPUT_WEIGHT]:
                    if state[edge, _OUTPUT_WEIGHT]:
                        start_x, slope = state[edge, _START_X], state[edge, 3]
                        y = state[edge, 2] + slope * (start_x - state[edge, 0])
                        output_edges[output_count, 0], output_edges[output_count, 1], output_edges[output_count, 2] = (
                            start_x,
                            x,
                            y,
                        )
                        output_edges[output_count, 3], output_edges[output_count, 4] = (
                            slope,
                            state[edge, _OUTPUT_WEIGHT],
                        )
                        output_count += 1
                        end_y = y + slope * (x - start_x)
                        min_x, max_x = min(min_x, start_x), x
                        min_y, max_y = min(min_y, min(y, end_y)), max(max_y, max(y, end_y))
                    state[edge, _START_X], state[edge, _OUTPUT_WEIGHT] = x, weight
            if x >= right:
                break
            active_count, x = retained_count, slab_end
        output_boxes[group, 0], output_boxes[group, 2] = min(min_x, right), max(max_x, min(min_x, right))
        output_boxes[group, 1] = min(max(min_y, boxes[piece, 1]), boxes[piece, 3])
        output_boxes[group, 3] = max(min(max_y, boxes[piece, 3]), output_boxes[group, 1])
        output_offsets[group + 1], output_geometries[group], output_areas[group] = (
            output_count,
            geometry_indices[piece],
            area,
        )
    return True


@jit
def _sort_slab_edges(state: FloatArray, active: IntArray, active_count: int, x: float, slab_end: float) -> float:
    """Return the end of the slab that starts at `x`: the first edge end or relevant crossing, at most `slab_end`.

    Insertion-sorts `active[:active_count]` from the top down. Edges that have ended are moved to the bottom.
    """
    for position in range(active_count):
        if state[active[position], 1] > x:
            slab_end = min(slab_end, state[active[position], 1])
    while True:
        half_width = (slab_end - x) / 2
        for position in range(active_count):
            edge, slot = active[position], position
            mid_y = (
                state[edge, 2] + state[edge, 3] * (x - state[edge, 0] + half_width) if state[edge, 1] > x else -np.inf
            )
            state[edge, _MID_Y] = mid_y
            while slot and state[active[slot - 1], _MID_Y] < mid_y:
                active[slot] = active[slot - 1]
                slot -= 1
            active[slot] = edge
        first_crossing, winding = slab_end, 0.0
        for position in range(active_count):
            edge = active[position]
            winding += state[edge, _PIECE_WEIGHT]
            if state[edge, 1] <= x:
                break
            # Outside the piece, only crossings with the piece's own edges affect the result.
            candidate_slots = (
                range(active_count)
                if state[edge, _PIECE_WEIGHT]
                else range(position + 1, min(position + 1 + (winding > 0), active_count))
            )
            for slot in candidate_slots:
                gap, slope_difference = (
                    state[edge, _MID_Y] - state[active[slot], _MID_Y],
                    state[edge, 3] - state[active[slot], 3],
                )
                if abs(slope_difference) * half_width - abs(gap) > 2e-15 * abs(state[edge, _MID_Y]) + 1e-12:
                    crossing_x = x + (half_width - gap / slope_difference)
                    if x < crossing_x < first_crossing:
                        first_crossing = crossing_x
        if first_crossing == slab_end:
            return slab_end
        slab_end = first_crossing
