"""Tile planning, and the overlay of one tile. Geometries are clipped to each tile, so areas are additive over tiles."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from parcelwalk.core.options import SIDES, SideName
from parcelwalk.core.records import Side
from parcelwalk.errors import InputError
from parcelwalk.geometry.arrays import (
    Box,
    FloatArray,
    IntArray,
    compute_box_areas,
    compute_offsets,
    compute_total_bounds,
    expand_ranges,
)
from parcelwalk.geometry.rtree import compute_packing_order
from parcelwalk.match.overlay.chunks import BlockSelection, get_boxes, read_features_in_box
from parcelwalk.match.overlay.cross_tile_features import save_cross_tile_intersections
from parcelwalk.match.overlay.features import Features
from parcelwalk.match.overlay.intersection import IntersectFunction, Intersections, intersect_points, intersect_polygons
from parcelwalk.match.overlay.overlap_corrections import SelfOverlapError
from parcelwalk.match.overlay.queries import write_overlay_pairs
from parcelwalk.match.overlay.tile_layer import AREA_ONLY_CORRECTION, TileLayer, build_point_layer, build_polygon_layer

if TYPE_CHECKING:
    from parcelwalk.match.overlay.raster_statistics import RasterStatistics

TILE_LOAD = 2_000_000
"""The target processing load of a tile, in vertex equivalents: about 50,000 parcels on each side."""

_FACE_TOLERANCE_M = 1e-10
"""The tolerance for a trapezoid, which may be far thinner than the intersection that it is a part of."""


def plan_tiles(load_sample: FloatArray, box: Box, tile_count: int | None = None) -> list[Box]:
    """Divide `box` into `tile_count` tiles of equal load, by default about `TILE_LOAD` each, with k-d splits.

    `load_sample` has shape (n, 3): x, y and the load that the point represents.
    """
    if tile_count is None:
        load = load_sample[:, 2].sum() / TILE_LOAD
        tile_count = 1 if load < 0.1 else 2 * ceil(load / 2)  # an even number keeps two cores busy to the end
    if tile_count > 1:
        axis = int(np.ptp(load_sample[:, 1]) > np.ptp(load_sample[:, 0]))
        split = float(
            np.quantile(
                load_sample[:, axis], tile_count // 2 / tile_count, weights=load_sample[:, 2], method="inverted_cdf"
            )
        )
        is_below = load_sample[:, axis] < split
        if is_below.any() and box[axis] < split < box[axis + 2]:
            left, bottom, right, top = box
            lower_box = (left, bottom, right, split) if axis else (left, bottom, split, top)
            upper_box = (left, split, right, top) if axis else (split, bottom, right, top)
            return plan_tiles(load_sample[is_below], lower_box, tile_count // 2) + plan_tiles(
                load_sample[~is_below], upper_box, tile_count - tile_count // 2
            )
    return [box]


@dataclass(frozen=True, kw_only=True)
class Tile:
    """One job of the overlay: a box, the blocks of each vector side that intersect it, and the output paths."""

    box: Box
    layers: tuple[tuple[Side, tuple[BlockSelection, ...]], ...]
    raster: RasterStatistics | None
    metres_per_unit: float
    """The length of one coordinate unit, which is a cell if there is a raster."""
    tolerance_m: float
    """An intersection no wider than this counts as touching."""
    has_points: bool
    """True if one side holds points, so that sizes are counts and not areas."""
    pairs_path: Path
    cross_tile_stem: Path


@dataclass(frozen=True, kw_only=True)
class TileResult:
    """One tile's contribution to the input statistics. See `TileLayer` for `duplicate_size` and `overlapped_m2`."""

    shared_size: float
    """The size of the intersection of both sides, in m² or points."""
    total_weight: float
    """The same intersection, in the unit of the result."""
    matched_rows: dict[SideName, IntArray]
    duplicate_size: dict[SideName, float]
    overlapped_m2: dict[SideName, float]
    has_cross_tile_features: bool


def overlay_tile(tile: Tile) -> TileResult:
    """Write the pairs of the features within `tile`, and return its totals.

    The intersections of features that extend beyond the tile are saved for `write_cross_tile_pairs`.
    """
    layers = _build_layers(tile)
    query_side = next((side.side for side, _ in tile.layers if side.kind == "points"), next(iter(layers)))
    indexed_side: SideName = "target" if query_side == "source" else "source"
    features = {name: layer.features for name, layer in layers.items()}
    has_faces = any(layer.arrangement for layer in layers.values())
    tolerance = (_FACE_TOLERANCE_M if has_faces else tile.tolerance_m) / tile.metres_per_unit
    intersect_pieces: IntersectFunction
    with ExitStack() as stack:
        if tile.raster:
            from parcelwalk.match.overlay import vector_raster

            features[indexed_side] = vector_raster.build_class_features(tile.raster, tile.has_points)
            intersect_pieces = stack.enter_context(
                vector_raster.open_intersector(layers[query_side], tile.raster, tolerance, tile.has_points)
            )
        elif tile.has_points:
            intersect_pieces = partial(
                intersect_points, layers[query_side], layers[indexed_side], _get_point_tolerance(tile)
            )
        else:
            intersect_pieces = partial(
                intersect_polygons, layers[query_side], layers[indexed_side], tolerance, tile.metres_per_unit**2
            )
        if has_faces:
            from parcelwalk.match.overlay.face_intersections import intersect_faces

            min_width = None if tile.has_points else tile.tolerance_m * tile.metres_per_unit
            intersections = intersect_faces(
                intersect_pieces, layers[query_side], layers.get(indexed_side), len(features[indexed_side]), min_width
            )
            intersect = intersections.group_by_geometry(len(features[query_side]))
        else:
            intersect = _group_pieces(intersect_pieces, layers[query_side])
        intersector = _TileIntersector(intersect, query_side, layers, features, tile.box)
        write_overlay_pairs(features["source"], features["target"], intersector.create_source_lookup(), tile.pairs_path)
    if intersector.cross_tile_parts:
        save_cross_tile_intersections(
            features["source"],
            features["target"],
            Intersections.concatenate(intersector.cross_tile_parts),
            tile.cross_tile_stem,
        )
    weighted_side = next((name for name in layers if features[name].has_values), query_side)
    weighted = features[weighted_side]
    value_weights = (intersector.value_weights[weighted_side] / weighted.copies)[weighted.geometry_indices]
    is_matched = {name: intersector.value_weights[name][features[name].geometry_indices] > 0 for name in layers}
    return TileResult(
        shared_size=intersector.shared_size,
        total_weight=float((value_weights * weighted.table["density"].to_numpy()).sum()),
        matched_rows={name: features[name].table["row"].to_numpy()[is_matched[name]] for name in layers},
        duplicate_size={name: layer.duplicate_size for name, layer in layers.items()},
        overlapped_m2={name: layer.overlapped_m2 for name, layer in layers.items()},
        has_cross_tile_features=bool(intersector.cross_tile_parts),
    )


def _group_pieces(intersect: IntersectFunction, layer: TileLayer) -> Callable[[IntArray], Intersections]:
    """Return a function that calls `intersect` on all pieces of the given geometries of `layer`."""
    order = np.argsort(layer.pieces.geometry_indices, kind="stable")
    offsets = compute_offsets(np.bincount(layer.pieces.geometry_indices, minlength=len(layer.features)))
    return lambda geometry_indices: intersect(order[expand_ranges(offsets, geometry_indices)])


class _TileIntersector:
    """Runs the kernels for the SQL query, and keeps independent totals against which the query's output is checked."""

    def __init__(
        self,
        intersect: Callable[[IntArray], Intersections],
        query_side: SideName,
        layers: Mapping[SideName, TileLayer],
        features: Mapping[SideName, Features],
        tile: Box,
    ) -> None:
        self.intersect, self.is_swapped, self.has_rows = intersect, query_side == "target", "source" in layers
        self.is_cross_tile = layers["source" if self.has_rows else "target"].find_cross_tile_geometries(tile)
        self.shared_size = 0.0
        self.value_weights = {name: np.zeros(len(features[name])) for name in SIDES}
        self.cross_tile_parts: list[Intersections] = []

    def create_source_lookup(self) -> Callable[[IntArray], Intersections]:
        """Return a function from source geometry indices to their intersections, excluding `cross_tile_parts`."""
        if not self.is_swapped:
            return self._intersect_batch
        target_count = len(self.value_weights["target"])
        batches = np.array_split(np.arange(target_count), target_count // 2048 + 1)
        return Intersections.concatenate([self._intersect_batch(batch) for batch in batches]).group_by_geometry(
            len(self.value_weights["source"])
        )

    def _intersect_batch(self, geometry_indices: IntArray) -> Intersections:
        """Return the intersections of the query side's `geometry_indices`, sorted by source, and update the totals.

        Those of cross-tile geometries are appended to `cross_tile_parts` instead of being returned.
        """
        intersections = self.intersect(geometry_indices)
        intersections = intersections.swap_sides() if self.is_swapped else intersections
        if (intersections.query_geometries[1:] < intersections.query_geometries[:-1]).any():
            intersections = intersections.take(np.argsort(intersections.query_geometries, kind="stable"))
        self.shared_size += float(intersections.weights.sum())
        value_weights = intersections.weights * (intersections.kinds < AREA_ONLY_CORRECTION)
        np.add.at(self.value_weights["source"], intersections.query_geometries, value_weights)
        np.add.at(self.value_weights["target"], intersections.indexed_geometries, value_weights)
        is_cross_tile = self.is_cross_tile[
            intersections.query_geometries if self.has_rows else intersections.indexed_geometries
        ]
        if not is_cross_tile.any():
            return intersections
        self.cross_tile_parts.append(intersections.take(is_cross_tile))
        return intersections.take(~is_cross_tile)


def _get_point_tolerance(tile: Tile) -> float:
    return max(1e-6, tile.tolerance_m) / tile.metres_per_unit


def _build_layers(tile: Tile) -> dict[SideName, TileLayer]:
    margin = 2 * _get_point_tolerance(tile) if tile.has_points else 0.0
    left, bottom, right, top = tile.box
    box = left - margin, bottom - margin, right + margin, top + margin
    tables = {side.side: read_features_in_box(selections, box) for side, selections in tile.layers}
    max_length = tile.raster.grid.max_piece_length if tile.raster else np.inf
    max_empty_area = 1024.0 if tile.raster else _compute_max_empty_area(tables, box)
    layers = {}
    for side, _ in tile.layers:
        table = tables[side.side]
        # Geometries are numbered in spatial order, for cache locality in the kernels.
        features = Features.from_table(table, compute_packing_order(get_boxes(table))).add_weight_columns(
            tile.has_points
        )
        try:
            layers[side.side] = (
                build_point_layer(features, tile.box)
                if side.kind == "points"
                else build_polygon_layer(
                    features,
                    box,
                    max_length=max_length,
                    max_empty_area=max_empty_area,
                    tolerance=tile.tolerance_m / tile.metres_per_unit,
                )
            )
        except SelfOverlapError as error:
            raise InputError(
                f"{side.name}: {error}, which is the limit for overlapping polygons. "
                "Dissolve it by class, or keep one version of each feature."
            ) from None
    return layers


def _compute_max_empty_area(tables: Mapping[SideName, pa.Table], tile: Box) -> float:
    """Return the empty area in a piece's box above which it is subdivided: that of 32 typical features."""
    box_samples = [get_boxes(table)[:: len(table) // 1000 + 1] for table in tables.values() if len(table)]
    if not box_samples:
        return np.inf
    left, bottom, right, top = compute_total_bounds(np.concatenate(box_samples))
    area = (min(right, tile[2]) - max(left, tile[0])) * (min(top, tile[3]) - max(bottom, tile[1]))
    area_per_feature = area / sum(map(len, tables.values()))
    typical_area = min(float(np.median(compute_box_areas(boxes))) or area_per_feature for boxes in box_samples)
    return 32 * float(np.clip(typical_area, area_per_feature / 100, area_per_feature)) or np.inf
