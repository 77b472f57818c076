"""One layer within one tile: its pieces, its overlap corrections and their spatial index."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from parcelwalk.geometry.arrays import Array, BoolArray, Box, FloatArray, IntArray, compute_box_areas, expand_ranges
from parcelwalk.geometry.intersection_kernels import PiecePairs
from parcelwalk.geometry.rtree import RTree
from parcelwalk.geometry.subdivision import Pieces, subdivide_polygons
from parcelwalk.match.overlay.chunks import get_boxes, get_geometries
from parcelwalk.match.overlay.features import Features
from parcelwalk.match.overlay.overlap_corrections import compute_overlap_corrections, find_self_overlaps

if TYPE_CHECKING:
    from parcelwalk.match.overlay.arrangement import Arrangement

CORRECTION, AREA_ONLY_CORRECTION = 1, 2
"""Piece kinds; a base piece is 0. A correction on the side with the weight column subtracts area, but no value."""

_MAX_SMALL_NEIGHBORS = 48
"""A piece that overlaps more small pieces than this, such as a district among parcels, is subdivided further."""

_MAX_NEIGHBORS = 64
"""If a piece still overlaps more pieces than this, the layer is held as an arrangement."""


@dataclass(frozen=True, kw_only=True)
class TileLayer:
    """A layer's geometries, subdivided into indexed pieces. A point is a piece with no edges."""

    features: Features
    copies: FloatArray
    """The number of identical features per geometry."""
    pieces: Pieces
    base_piece_count: int
    """The pieces from this index on are overlap corrections."""
    index: RTree
    duplicate_size: float = 0.0
    """The sum of the features' sizes minus the size of their union, in m² or points."""
    overlapped_m2: float = 0.0
    """The area that more than one feature covers."""
    arrangement: Arrangement | None = None
    """If set, `pieces.geometry_indices` and `copies` refer to its faces, and there are no corrections."""

    def get_piece_kinds(self, piece_indices: IntArray) -> Array:
        """Return 0, `CORRECTION` or `AREA_ONLY_CORRECTION` for each of `piece_indices`."""
        return (piece_indices >= self.base_piece_count) * np.int8(
            AREA_ONLY_CORRECTION if self.features.has_values else CORRECTION
        )

    def find_cross_tile_geometries(self, tile: Box) -> BoolArray:
        """Return a mask of the geometries that extend beyond `tile`."""
        left, bottom, right, top = get_boxes(self.features.table).T
        is_outside: BoolArray = (left < tile[0]) | (bottom < tile[1]) | (right >= tile[2]) | (top >= tile[3])
        return is_outside[self.features.representative_rows]


def build_point_layer(features: Features, tile: Box) -> TileLayer:
    """Return the layer of the points of `features` in `tile`, which includes only its left and bottom sides."""
    geometries = get_geometries(features.table)
    xy = geometries.xy[expand_ranges(geometries.offsets, features.representative_rows)]
    is_inside = ((xy >= tile[:2]) & (xy < tile[2:])).all(axis=1)
    geometry_indices = np.repeat(np.arange(len(features)), np.diff(geometries.offsets)[features.representative_rows])[
        is_inside
    ]
    count, copies = len(geometry_indices), features.copies
    pieces = Pieces(
        np.empty((0, 5)), np.zeros(count + 1, np.int64), np.tile(xy[is_inside], 2), geometry_indices, np.ones(count)
    )
    duplicate_size = float(copies[geometry_indices].sum() - count)
    return TileLayer(
        features=features,
        copies=copies,
        pieces=pieces,
        base_piece_count=count,
        index=RTree(pieces.boxes),
        duplicate_size=duplicate_size,
    )


def build_polygon_layer(
    features: Features, tile: Box, *, max_length: float, max_empty_area: float, tolerance: float
) -> TileLayer:
    """Return the layer of `features` clipped to `tile`, with self-overlaps divided equally among the features.

    `max_length` and `max_empty_area` limit the pieces, as in `subdivide_polygons`. Self-overlaps no wider than
    `tolerance`
    are ignored. All three are in coordinate units.
    """
    geometries, copies, geometry_count = get_geometries(features.table), features.copies, len(features)
    max_lengths = np.full(geometry_count, max_length)
    for _ in range(3):
        pieces = subdivide_polygons(geometries, features.representative_rows, tile, max_lengths, max_empty_area)
        index = RTree(pieces.boxes)
        overlaps = find_self_overlaps(pieces, index, tolerance)
        if overlaps is None or not _reduce_max_lengths(max_lengths, pieces, overlaps):
            break
    if overlaps is None or np.bincount(overlaps.query_pieces).max(initial=0) > _MAX_NEIGHBORS:
        return _build_face_layer(features, tile, max_length)
    base_piece_count, piece_copies = len(pieces), copies[pieces.geometry_indices]
    duplicate_areas = np.bincount(pieces.geometry_indices, pieces.areas * (piece_copies - 1), geometry_count).astype(
        float
    )
    overlapped_areas = np.bincount(pieces.geometry_indices, pieces.areas * (piece_copies > 1), geometry_count).astype(
        float
    )
    if len(overlaps.query_pieces):
        corrections = compute_overlap_corrections(pieces, overlaps, copies)
        geometry_indices, correction_areas = corrections.pieces.geometry_indices, corrections.pieces.areas
        duplicate_areas -= np.bincount(geometry_indices, correction_areas, geometry_count)
        overlapped_areas += np.bincount(
            geometry_indices,
            correction_areas + corrections.overlapped_areas * (copies[geometry_indices] == 1),
            geometry_count,
        )
        pieces = pieces.concatenate(corrections.pieces)
        index = RTree(pieces.boxes)
    if overlapped_areas.any():
        area_scales = _compute_area_scales(features)
        duplicate_areas, overlapped_areas = duplicate_areas * area_scales, overlapped_areas * area_scales
    return TileLayer(
        features=features,
        copies=copies,
        pieces=pieces,
        base_piece_count=base_piece_count,
        index=index,
        duplicate_size=float(duplicate_areas.sum()),
        overlapped_m2=float(overlapped_areas.sum()),
    )


def _compute_area_scales(features: Features) -> FloatArray:
    """Return each geometry's square metres per square coordinate unit."""
    areas = get_geometries(features.table).compute_measures().areas[features.representative_rows]
    scales: FloatArray = features.get_geometry_values("size") / np.maximum(areas, 1e-300)
    return scales


def _build_face_layer(features: Features, tile: Box, max_length: float) -> TileLayer:
    """Return a layer whose pieces are the disjoint trapezoids of the arrangement of `features`."""
    from parcelwalk.match.overlay.arrangement import build_arrangement  # scipy.sparse is slow to import

    boxes, copies = get_boxes(features.table)[features.representative_rows], features.copies
    arrangement, pieces = build_arrangement(
        get_geometries(features.table), features.representative_rows, boxes, copies, tile, max_length
    )
    depths, scales = arrangement.depths, copies * _compute_area_scales(features)
    area_shares = np.bincount(pieces.geometry_indices, pieces.areas, len(depths)) / depths
    return TileLayer(
        features=features,
        copies=np.ones(len(depths)),
        pieces=pieces,
        base_piece_count=len(pieces),
        index=RTree(pieces.boxes),
        duplicate_size=float((arrangement.sum_by_geometry(area_shares * (depths - 1)) * scales).sum()),
        overlapped_m2=float((arrangement.sum_by_geometry(area_shares * (depths > 1)) * scales).sum()),
        arrangement=arrangement,
    )


def _reduce_max_lengths(max_lengths: FloatArray, pieces: Pieces, overlaps: PiecePairs) -> bool:
    """Reduce `max_lengths` in place for geometries that exceed `_MAX_SMALL_NEIGHBORS`. Return True if any does."""
    box_areas = compute_box_areas(pieces.boxes)
    neighbor_counts = np.bincount(
        overlaps.query_pieces[box_areas[overlaps.indexed_pieces] * 8 < box_areas[overlaps.query_pieces]],
        minlength=len(pieces),
    )
    piece_indices = np.flatnonzero(neighbor_counts > _MAX_SMALL_NEIGHBORS)
    np.minimum.at(
        max_lengths,
        pieces.geometry_indices[piece_indices],
        np.sqrt(box_areas[piece_indices] * 16 / neighbor_counts[piece_indices]),
    )
    return bool(len(piece_indices))
