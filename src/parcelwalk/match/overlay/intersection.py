"""Intersection of one tile layer's pieces with the polygons of another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from parcelwalk.geometry.arrays import Array, FloatArray, IntArray, compute_offsets, expand_ranges
from parcelwalk.geometry.intersection_kernels import compute_point_coverage, intersect_pieces
from parcelwalk.match.overlay.tile_layer import TileLayer

_OFFSET_DIRECTIONS = np.array([(0.83, 0.56), (-0.83, -0.56), (-0.56, 0.83), (0.56, -0.83)])
"""A point is tested at a tiny offset in each direction until a polygon contains it, which resolves boundary points."""


@dataclass(frozen=True)
class Intersections:
    """Parallel arrays with one element per intersecting pair of pieces: their geometries, and a weight in m² or
    points.
    """

    query_geometries: IntArray
    indexed_geometries: IntArray
    weights: FloatArray
    kinds: Array
    """The greater of the two pieces' kinds: 0 if neither is an overlap correction."""

    @property
    def arrays(self) -> tuple[IntArray, IntArray, FloatArray, Array]:
        """The fields in order, as kernel arguments."""
        return self.query_geometries, self.indexed_geometries, self.weights, self.kinds

    def take(self, selection: Array) -> Intersections:
        """Return the elements that `selection`, an index array or a mask, selects."""
        return Intersections(
            self.query_geometries[selection],
            self.indexed_geometries[selection],
            self.weights[selection],
            self.kinds[selection],
        )

    def swap_sides(self) -> Intersections:
        """Return the same intersections with the query and indexed sides exchanged."""
        return Intersections(self.indexed_geometries, self.query_geometries, self.weights, self.kinds)

    def group_by_geometry(self, geometry_count: int) -> Callable[[IntArray], Intersections]:
        """Return a function from indices below `geometry_count` to those query geometries' intersections, grouped."""
        order, offsets = (
            np.argsort(self.query_geometries, kind="stable"),
            compute_offsets(np.bincount(self.query_geometries, minlength=geometry_count)),
        )
        return lambda geometry_indices: self.take(order[expand_ranges(offsets, geometry_indices)])

    @classmethod
    def concatenate(cls, parts: Sequence[Intersections]) -> Intersections:
        """Concatenate `parts`, which may be empty."""
        empty_arrays = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0), np.empty(0, np.int8)
        return cls(
            *(np.concatenate(column) for column in zip(empty_arrays, *(part.arrays for part in parts), strict=True))
        )


type IntersectFunction = Callable[[IntArray], Intersections]
"""Takes indices of the query side's pieces or geometries, and returns their intersections."""


def intersect_polygons(
    query: TileLayer, indexed: TileLayer, tolerance: float, area_scale: float, piece_indices: IntArray
) -> Intersections:
    """Return the intersection areas in m² of the pieces `piece_indices` of `query` with the pieces of `indexed`.

    Intersections no wider than `tolerance`, in coordinate units, are omitted. `area_scale` is in m² per square unit.
    """
    candidates = indexed.index.find_candidates(query.pieces.boxes.take(piece_indices, axis=0))
    pairs = intersect_pieces(query.pieces, piece_indices, indexed.pieces, candidates, tolerance)
    kinds = np.maximum(query.get_piece_kinds(pairs.query_pieces), indexed.get_piece_kinds(pairs.indexed_pieces))
    return Intersections(
        query.pieces.geometry_indices[pairs.query_pieces],
        indexed.pieces.geometry_indices[pairs.indexed_pieces],
        pairs.areas * area_scale,
        kinds,
    )


def intersect_points(query: TileLayer, indexed: TileLayer, tolerance: float, piece_indices: IntArray) -> Intersections:
    """Return the polygons of `indexed` that contain the points `piece_indices` of `query`, within `tolerance`.

    Each point has weight 1, divided equally among the features that contain it.
    """
    boxes = query.pieces.boxes.take(piece_indices, axis=0)
    candidates = indexed.index.find_candidates(boxes + np.array([-tolerance, -tolerance, tolerance, tolerance]))
    is_base_piece = candidates.box_indices < indexed.base_piece_count
    points, pieces = candidates.query_indices[is_base_piece], candidates.box_indices[is_base_piece]
    is_contained, container_counts = np.zeros(len(points), bool), np.zeros(len(piece_indices))
    copies = indexed.copies[indexed.pieces.geometry_indices[pieces]]
    for offset in _OFFSET_DIRECTIONS * tolerance:
        unresolved = np.flatnonzero(container_counts[points] == 0)
        is_contained[unresolved] = (
            compute_point_coverage(indexed.pieces, pieces[unresolved], boxes[points[unresolved], :2] + offset) > 0
        )
        container_counts = np.bincount(points, is_contained * copies, len(piece_indices)).astype(float)
    points, weights = points[is_contained], copies[is_contained] / container_counts[points[is_contained]]
    kinds = np.zeros(len(points), np.int8)
    return Intersections(
        query.pieces.geometry_indices[piece_indices[points]],
        indexed.pieces.geometry_indices[pieces[is_contained]],
        weights,
        kinds,
    )
