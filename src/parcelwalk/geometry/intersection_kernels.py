"""Kernels for the intersection area of two pieces and for point-in-piece tests, computed from edges alone.

A piece's coverage of a point is the sum of the weights of its edges above the point. The intersection area of two
pieces is therefore the sum, over pairs of their edges, of both weights times the area under the lower edge. On any
vertical line a piece's weights sum to 0, which leaves only the distance between the two edges:

    intersection area = -1/2 × Σ weight_a × weight_b × ∫ |y_a - y_b| dx

No intersection geometry is built and no predicate is sensitive to rounding, so shared and vertical edges are not
special cases.
"""

from dataclasses import dataclass

import numpy as np

from parcelwalk.core.jit import jit
from parcelwalk.geometry.arrays import FloatArray, IntArray
from parcelwalk.geometry.rtree import Candidates
from parcelwalk.geometry.subdivision import Pieces

_BLOCK_SIZE = 256
"""The number of candidate edges that are copied into one column-major block, so that the inner loop uses SIMD."""


@dataclass(frozen=True)
class PiecePairs:
    """Parallel arrays of overlapping pieces' indices, and their intersection areas in squared coordinate units."""

    query_pieces: IntArray
    indexed_pieces: IntArray
    areas: FloatArray


def intersect_pieces(
    query: Pieces, piece_indices: IntArray, indexed: Pieces, candidates: Candidates, tolerance: float
) -> PiecePairs:
    """Return the intersections of the pieces `piece_indices` of `query` with their `candidates` among `indexed`.

    An intersection no wider than `tolerance`, in coordinate units, counts as touching and is omitted.
    """
    capacity = len(candidates.box_indices)
    pairs = PiecePairs(np.empty(capacity, np.int64), np.empty(capacity, np.int64), np.zeros(capacity))
    count = _intersect_pieces(
        *query.arrays[:3],
        piece_indices,
        *indexed.arrays[:3],
        candidates.offsets,
        candidates.box_indices,
        tolerance,
        pairs.query_pieces,
        pairs.indexed_pieces,
        pairs.areas,
    )
    return PiecePairs(pairs.query_pieces[:count], pairs.indexed_pieces[:count], pairs.areas[:count])


@jit
def _intersect_pieces(
    a_edges: FloatArray,
    a_offsets: IntArray,
    a_boxes: FloatArray,
    piece_indices: IntArray,
    b_edges: FloatArray,
    b_offsets: IntArray,
    b_boxes: FloatArray,
    candidate_offsets: IntArray,
    candidates: IntArray,
    tolerance: float,
    a_indices: IntArray,
    b_indices: IntArray,
    areas: FloatArray,
) -> int:
    """Evaluate the module's formula for each piece of `a` in `piece_indices` and each of its candidates in `b`.

    Edges have shape (e, 5) and boxes (p, 4), as in `Pieces`. `a_indices`, `b_indices` and the zeroed `areas` have one
    element per candidate. Pairs whose area exceeds `tolerance` times the half perimeter of their common box are
    compacted
    to the front of those arrays. Return their count.
    """
    block = np.zeros(6 * _BLOCK_SIZE)  # column-major: the five edge columns, then each edge's accumulator
    edge_pairs = np.empty(_BLOCK_SIZE, np.uint64)
    count = 0
    for query in range(len(piece_indices)):
        a, pair, stop = piece_indices[query], candidate_offsets[query], candidate_offsets[query + 1]
        left, right = a_boxes[a, 0], a_boxes[a, 2]
        copied_count = 0
        while pair < stop:
            edge_count = 0
            while pair < stop and edge_count < _BLOCK_SIZE - 8:
                edge_start, edge_stop = b_offsets[candidates[pair]] + copied_count, b_offsets[candidates[pair] + 1]
                copy_stop = min(edge_stop, edge_start + _BLOCK_SIZE - 8 - edge_count)
                for edge in range(np.uint64(edge_start), np.uint64(copy_stop)):
                    for column in range(5):
                        block[np.uint64(column * _BLOCK_SIZE + edge_count)] = b_edges[edge, column]
                    edge_pairs[np.uint64(edge_count)] = pair
                    edge_count += (b_edges[edge, 0] < right) & (b_edges[edge, 1] > left)
                copied_count = 0 if copy_stop == edge_stop else copied_count + copy_stop - edge_start
                pair += copy_stop == edge_stop
            padded_count = (edge_count + 3) & (2 * _BLOCK_SIZE - 4)
            for i in range(padded_count):
                block[5 * _BLOCK_SIZE + i] = 0.0
            for edge in range(np.uint64(a_offsets[a]), np.uint64(a_offsets[a + 1])):
                x0, x1, y0, slope = a_edges[edge, 0], a_edges[edge, 1], a_edges[edge, 2], a_edges[edge, 3]
                weight = a_edges[edge, 4]
                for i in range(padded_count):
                    low = x0 if x0 > block[i] else block[i]
                    high = x1 if x1 < block[_BLOCK_SIZE + i] else block[_BLOCK_SIZE + i]
                    width = high - low
                    left_dy = (
                        y0
                        - block[2 * _BLOCK_SIZE + i]
                        + (slope * (low - x0) - block[3 * _BLOCK_SIZE + i] * (low - block[i]))
                    )
                    right_dy = left_dy + (slope - block[3 * _BLOCK_SIZE + i]) * width
                    abs_dy_sum, product = abs(left_dy) + abs(right_dy), left_dy * right_dy
                    # Twice the mean distance. If the edges cross, it is less than the sum of the two ends.
                    double_distance = abs_dy_sum + (2 * product / abs_dy_sum if product < 0 else 0.0)
                    block[5 * _BLOCK_SIZE + i] += weight * width * double_distance if width > 0 else 0.0
            for i in range(edge_count):
                areas[edge_pairs[i]] += block[4 * _BLOCK_SIZE + i] * block[5 * _BLOCK_SIZE + i]
        for pair in range(candidate_offsets[query], stop):
            b, area = candidates[pair], areas[pair] / -4
            width = min(right, b_boxes[b, 2]) - max(left, b_boxes[b, 0])
            height = min(a_boxes[a, 3], b_boxes[b, 3]) - max(a_boxes[a, 1], b_boxes[b, 1])
            a_indices[count], b_indices[count], areas[count] = a, b, area
            count += abs(area) > tolerance * (width + height)
    return count


def compute_point_coverage(pieces: Pieces, piece_indices: IntArray, points: FloatArray) -> FloatArray:
    """Return the coverage of `points[i]`, shape (n, 2), by the piece `piece_indices[i]`: 1 inside and 0 outside.

    A piece includes its left and bottom boundaries, and excludes the others.
    """
    coverage = np.zeros(len(piece_indices))
    _compute_point_coverage(pieces.edges, pieces.offsets, piece_indices, points, coverage)
    return coverage


@jit
def _compute_point_coverage(
    edges: FloatArray, offsets: IntArray, piece_indices: IntArray, points: FloatArray, coverage: FloatArray
) -> None:
    """Add to `coverage[i]` the weights of the piece's edges that a ray upward from `points[i]` crosses."""
    for i in range(len(piece_indices)):
        x, y = points[i, 0], points[i, 1]
        for edge in range(offsets[piece_indices[i]], offsets[piece_indices[i] + 1]):
            is_above = (edges[edge, 0] <= x) & (x < edges[edge, 1])
            is_above &= y - edges[edge, 2] < edges[edge, 3] * (x - edges[edge, 0])
            coverage[i] += edges[edge, 4] * is_above
