"""Intersections by geometry, where one side or both are held as the faces of an arrangement."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
from scipy import sparse

from parcelwalk.geometry.arrays import FloatArray
from parcelwalk.match.overlay.chunks import get_boxes
from parcelwalk.match.overlay.intersection import IntersectFunction, Intersections
from parcelwalk.match.overlay.tile_layer import AREA_ONLY_CORRECTION, CORRECTION, TileLayer

_BATCH_SIZE = 4096


def intersect_faces(
    intersect: IntersectFunction,
    query: TileLayer,
    indexed: TileLayer | None,
    indexed_count: int,
    min_width: float | None,
) -> Intersections:
    """Return the intersections of every `query` geometry, with the same kinds as for layers without an arrangement.

    Args:
        intersect: Intersects pieces of `query` with the other side. A side with an arrangement is indexed by face.
        query: The side whose pieces are passed to `intersect`.
        indexed: The other side, or None for a raster.
        indexed_count: The number of its geometries, or of the raster's classes.
        min_width: An intersection is dropped unless its area in m² exceeds this times the half perimeter of its box,
            in coordinate units. None if `query` holds points.
    """
    order = query.index.order
    pairs = Intersections.concatenate(
        [intersect(order[start : start + _BATCH_SIZE]) for start in range(0, len(order), _BATCH_SIZE)]
    )
    sides = query, indexed
    counts = len(query.features), indexed_count
    shared = _sum_pairs(pairs, sides, counts, [True, True])
    if min_width is None:
        entries = shared.tocoo()
        rows, columns = (indices.astype(np.int64) for indices in entries.coords)
        return Intersections(rows, columns, entries.data, np.zeros(entries.nnz, np.int8))
    entries = _sum_pairs(pairs.take(pairs.kinds == 0), sides, counts, [False, False]).tocoo()
    rows, columns = (indices.astype(np.int64) for indices in entries.coords)
    boxes = _get_geometry_boxes(query)[rows]
    if indexed:
        other_boxes = _get_geometry_boxes(indexed)[columns]
        boxes[:, :2], boxes[:, 2:] = np.fmax(boxes, other_boxes)[:, :2], np.fmin(boxes, other_boxes)[:, 2:]
    is_overlap = entries.data > min_width * abs(boxes[:, 2:] - boxes[:, :2]).sum(axis=1)
    rows, columns, areas = rows[is_overlap], columns[is_overlap], entries.data[is_overlap]
    if not len(rows):
        return Intersections.concatenate([])
    totals = {0: areas, CORRECTION: shared[rows, columns]}
    has_values = [bool(side and side.features.has_values) for side in sides]
    if any(has_values):
        value_weights = _sum_pairs(
            pairs.take(pairs.kinds < AREA_ONLY_CORRECTION), sides, counts, [not flag for flag in has_values]
        )
        totals = {0: areas, CORRECTION: value_weights[rows, columns], AREA_ONLY_CORRECTION: totals[CORRECTION]}
    weights = np.diff(np.column_stack(list(totals.values())), axis=1, prepend=0)
    kinds = np.tile(np.array(list(totals), np.int8), len(rows))
    return Intersections(np.repeat(rows, len(totals)), np.repeat(columns, len(totals)), weights.ravel(), kinds)


def _get_geometry_boxes(layer: TileLayer) -> FloatArray:
    return get_boxes(layer.features.table)[layer.features.representative_rows]


def _sum_pairs(
    pairs: Intersections, sides: Sequence[TileLayer | None], counts: Sequence[int], is_shared: Sequence[bool]
) -> sparse.csr_array:
    """Sum `pairs` into a matrix of geometries. On a side that `is_shared`, a face is divided among its features."""
    weights, indices, shape = pairs.weights, (pairs.query_geometries, pairs.indexed_geometries), list(counts)
    factors: list[list[sparse.csr_array]] = [[], []]
    for axis, side in enumerate(sides):
        if side and side.arrangement:
            shape[axis], factors[axis] = len(side.arrangement.depths), list(side.arrangement.factors)
            if is_shared[axis]:
                weights = weights / side.arrangement.depths[indices[axis]]
                factors[axis].append(sparse.diags_array(side.features.copies, format="csr"))
    matrix = sparse.csr_array((weights, indices), shape=tuple(shape))
    # Alternating between the sides avoids the dense matrix of one side's geometries by the other's faces.
    for row_factor, column_factor in zip_longest(*factors):
        if row_factor is not None:
            matrix = row_factor @ matrix
        if column_factor is not None:
            matrix = matrix @ column_factor.T
    matrix.sort_indices()
    return matrix
