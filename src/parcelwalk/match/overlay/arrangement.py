"""The planar arrangement of a layer that overlaps itself heavily: disjoint faces, and the geometries that cover each.

The other side is intersected with the faces once, however many geometries cover them. The incidence matrix of
geometries and faces is cubic in the number of mutually overlapping geometries, so it is held as a product of sparse
factors: the levels of a segment tree over the faces.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse

from parcelwalk.geometry.arrays import Box, FloatArray, IntArray
from parcelwalk.geometry.packed_rings import PackedGeometries
from parcelwalk.geometry.subdivision import Pieces, subdivide_polygons
from parcelwalk.geometry.sweep import order_faces, sweep_edges
from parcelwalk.match.overlay.overlap_corrections import SelfOverlapError

MAX_TRAPEZOIDS = 10_000_000
"""Per layer and tile, which bounds memory. A crossing of two boundaries makes three trapezoids."""

_MAX_BANDS = 64
_RELATIVE_TOLERANCE = 1e-15


@dataclass(frozen=True)
class Arrangement:
    """The faces of one layer within one tile."""

    depths: FloatArray
    """The number of features that cover each face."""
    factors: list[sparse.csr_array]
    """Applied in order from the left, they sum the rows of a matrix by face into rows by geometry."""

    def sum_by_geometry(self, face_values: FloatArray) -> FloatArray:
        """Return the sum of `face_values` over the faces that each geometry covers."""
        for factor in self.factors:
            face_values = factor @ face_values
        return face_values


def build_arrangement(
    polygons: PackedGeometries,
    row_indices: IntArray,
    boxes: FloatArray,
    copies: FloatArray,
    tile: Box,
    max_length: float,
) -> tuple[Arrangement, Pieces]:
    """Return the arrangement of the geometries within `tile`, and its trapezoids, whose geometry indices are faces.

    Args:
        polygons: The layer's features.
        row_indices: The feature in `polygons` that represents each geometry.
        boxes: Each geometry's bounding box.
        copies: The number of identical features per geometry.
        tile: The clipping box.
        max_length: Geometries are split into parts no longer than this.

    Raises:
        SelfOverlapError: There are more than `MAX_TRAPEZOIDS` trapezoids or faces.
    """
    hashes = np.random.default_rng(0).integers(1, 2**63, len(copies))
    tolerance = _RELATIVE_TOLERANCE * float(abs(boxes).max())
    band_trapezoids, band_depths, band_intervals = [], [], []
    face_count, capacity = 0, MAX_TRAPEZOIDS
    for bottom, top in pairwise(_choose_band_limits(boxes, tile)):
        selected = np.flatnonzero((boxes[:, 1] < top) & (boxes[:, 3] > bottom))
        band, max_lengths = (tile[0], bottom, tile[2], top), np.full(len(selected), max_length)
        pieces = subdivide_polygons(
            polygons, row_indices[selected], band, max_lengths, np.inf, max_vertices=len(polygons.xy)
        )
        if not len(pieces.edges):
            continue
        order = np.lexsort((-pieces.edges[:, 3], -pieces.edges[:, 2], pieces.edges[:, 0]))
        edges, geometries = (
            pieces.edges[order],
            np.repeat(selected[pieces.geometry_indices], np.diff(pieces.offsets))[order],
        )
        signs, event_xs = edges[:, 4].astype(np.int64), np.unique(edges[:, :2])
        trapezoids, x_ranges, faces = sweep_edges(edges, hashes[geometries] * signs, event_xs, tolerance, capacity)
        if max(len(trapezoids), len(faces)) > capacity:
            raise SelfOverlapError(f"its boundaries divide one tile into more than {MAX_TRAPEZOIDS:,} trapezoids")
        parents, face_edges = faces.T.copy()
        trapezoid_counts = np.bincount(trapezoids[:, 2], minlength=len(faces))
        indices, depths, intervals = order_faces(
            parents, geometries[face_edges], signs[face_edges], trapezoid_counts, copies
        )
        is_covered = indices[trapezoids[:, 2]] >= 0
        trapezoids, x_ranges = trapezoids[is_covered], x_ranges[is_covered]
        band_trapezoids.append(_build_trapezoids(edges, trapezoids, x_ranges, indices + face_count, bottom))
        band_depths.append(depths)
        band_intervals.append(intervals + np.array([0, face_count, face_count]))
        face_count, capacity = face_count + len(depths), capacity - len(trapezoids)
    edges, bounds, face_indices, areas = (
        arrays[0] if len(arrays) == 1 else np.concatenate(arrays) for arrays in zip(*band_trapezoids, strict=True)
    )
    factors = _factor_intervals(np.concatenate(band_intervals), len(copies), face_count)
    pieces = Pieces(edges, np.arange(0, len(edges) + 1, 2), bounds, face_indices, areas)
    return Arrangement(np.concatenate(band_depths), factors), pieces


def _choose_band_limits(boxes: FloatArray, tile: Box) -> list[float]:
    """Return the y limits of horizontal bands a few geometries high, which keep the sweep's active list short."""
    bottoms, heights = boxes[:, 1], boxes[:, 3] - boxes[:, 1]
    min_height, limits = 2 * float(np.median(heights)), [max(tile[1], float(bottoms.min()))]
    for y in np.quantile(bottoms, np.arange(1, _MAX_BANDS) / _MAX_BANDS).tolist():
        if limits[-1] + min_height < y < tile[3]:
            limits.append(y)
    return [*limits, tile[3]]


def _build_trapezoids(
    edges: FloatArray, trapezoids: IntArray, x_ranges: FloatArray, face_indices: IntArray, min_y: float
) -> tuple[FloatArray, FloatArray, IntArray, FloatArray]:
    """Return the edges, boxes, faces and areas of the output of `sweep_edges`, as `Pieces` stores them."""
    left, right = x_ranges.T
    clipped, widths = np.empty((len(trapezoids), 2, 5)), right - left
    for index, weight in enumerate((1.0, -1.0)):
        edge = trapezoids[:, index]
        clipped[:, index, :2], clipped[:, index, 3], clipped[:, index, 4] = x_ranges, edges[edge, 3], weight
        clipped[:, index, 2] = edges[edge, 2] + edges[edge, 3] * (left - edges[edge, 0])
    (upper_ys, lower_ys), (upper_rises, lower_rises) = clipped[:, :, 2].T, clipped[:, :, 3].T * widths
    # Rounding must not take a box below the clipping box: over a raster, y is a row index.
    bottoms = np.maximum(lower_ys + np.minimum(lower_rises, 0), min_y)
    boxes = np.column_stack([left, bottoms, right, upper_ys + np.maximum(upper_rises, 0)])
    areas = (upper_ys - lower_ys + (upper_rises - lower_rises) / 2) * widths
    return clipped.reshape(-1, 5), boxes, face_indices[trapezoids[:, 2]], areas


def _factor_intervals(intervals: IntArray, geometry_count: int, node_count: int) -> list[sparse.csr_array]:
    """Return one factor per level of a binary segment tree over `node_count` faces.

    A factor maps the geometries' partial sums, followed by one level's nodes, to the same for the next level. Sums
    have no negative term, so that a geometry never gets rounding noise from a face outside it.
    """
    geometries, starts, stops = intervals.T
    factors: list[sparse.csr_array] = []
    while len(geometries) or not factors:
        offset = geometry_count if factors else 0
        is_open = starts < stops
        geometries, starts, stops = geometries[is_open], starts[is_open], stops[is_open]
        has_left, has_right = starts % 2 == 1, stops % 2 == 1
        nodes = np.arange(node_count if len(geometries) else 0)
        rows = np.concatenate(
            [np.arange(offset), geometries[has_left], geometries[has_right], geometry_count + nodes // 2]
        )
        columns = np.concatenate([np.arange(offset), offset + np.r_[starts[has_left], stops[has_right] - 1, nodes]])
        parent_count = (len(nodes) + 1) // 2
        shape = geometry_count + parent_count, offset + node_count
        factors.append(sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=shape))
        starts, stops, node_count = (starts + 1) // 2, stops // 2, parent_count
    return factors
