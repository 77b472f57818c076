"""The entry point of the overlay, which pairs the features of two sides by location."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from parcelwalk.core.job_mapping import map_jobs
from parcelwalk.core.parallel import Mapper
from parcelwalk.core.records import Inputs, Pairing, Side
from parcelwalk.errors import InputError
from parcelwalk.geometry import crs, projection
from parcelwalk.geometry.arrays import Box, FloatArray, compute_total_bounds, find_intersecting_boxes
from parcelwalk.match.overlay.chunks import (
    BlockSelection,
    Chunk,
    ProjectionJob,
    decode_chunk,
    plan_chunks,
    project_chunk,
)
from parcelwalk.match.overlay.cross_tile_features import write_cross_tile_pairs
from parcelwalk.match.overlay.input_statistics import compute_layer_statistics
from parcelwalk.match.overlay.tiles import Tile, TileResult, overlay_tile, plan_tiles
from parcelwalk.match.overlay.validation import create_no_overlap_error, validate_extent, validate_overlay_inputs

if TYPE_CHECKING:
    from parcelwalk.match.overlay.raster_statistics import RasterStatistics

_INFINITE_BOX = (-np.inf, -np.inf, np.inf, np.inf)
_CELLS_PER_VERTEX = 50

ROUNDING_TOLERANCE_M = 2e-9
REPROJECTION_TOLERANCE_M = 5e-4
"""The maximum distance between two copies of one boundary: as read, and after reprojection."""


def run_overlay(inputs: Inputs, work_directory: Path, mapper: Mapper) -> Pairing:
    """Overlay the two sides of `inputs`, running jobs with `mapper`, and return the pair files and input statistics.

    The files are `work_directory/pairs/*.parquet`. All pairs of one source feature are in one file.
    """
    validate_overlay_inputs(inputs)
    temporary_directory = work_directory / "overlay"
    for directory in (temporary_directory, work_directory / "pairs"):
        directory.mkdir(parents=True, exist_ok=True)
    try:
        if inputs.source.kind == inputs.target.kind == "raster":
            from parcelwalk.match.overlay.raster_raster import overlay_rasters

            return overlay_rasters(inputs, work_directory / "pairs", mapper)
        return _overlay_layers(inputs, temporary_directory, work_directory / "pairs", mapper)
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)


def _overlay_layers(inputs: Inputs, temporary_directory: Path, pairs_directory: Path, mapper: Mapper) -> Pairing:
    """Overlay two vector layers, or one and a raster: decode, project, divide into tiles, and intersect each tile."""
    sides = inputs.source, inputs.target
    layers = [side for side in sides if side.kind != "raster"]
    has_points = any(side.kind == "points" for side in sides)
    chunks = map_jobs(decode_chunk, [job for side in layers for job in plan_chunks(side, temporary_directory)], mapper)
    extents = {side.side: _compute_extent(side, chunks) for side in layers}
    # The CRS of the layer with more rows is preferred, so that this layer needs no reprojection.
    equal_area_crs = projection.choose_equal_area_crs(
        [extents[side.side] for side in sorted(layers, key=lambda side: -side.read_count)]
    )
    raster: RasterStatistics | None = None
    if len(layers) == 1:
        from parcelwalk.match.overlay.raster_statistics import compute_raster_statistics, read_grid

        raster = compute_raster_statistics(
            read_grid(next(side for side in sides if side.kind == "raster")), extents[layers[0].side], mapper
        )
    projection_jobs = [
        ProjectionJob(
            chunk,
            extents[chunk.side.side],
            equal_area_crs,
            *((raster.grid.extent, tuple(~raster.grid.transform)[:6]) if raster else ()),
        )
        for chunk in chunks
        if raster or not crs.is_equivalent(str(chunk.side.crs), equal_area_crs)
    ]
    projected_chunks = dict(
        zip((job.chunk.path for job in projection_jobs), map_jobs(project_chunk, projection_jobs, mapper), strict=True)
    )
    chunks = [projected_chunks.get(chunk.path, chunk) for chunk in chunks]
    is_reprojected = any(
        not crs.is_equivalent(str(side.crs), raster.grid.crs if raster else equal_area_crs) for side in layers
    )
    load_samples = [chunk.load_sample for chunk in chunks] + (
        [_sample_raster_load(raster, chunks)] if raster and not has_points else []
    )
    boxes = plan_tiles(np.concatenate(load_samples), raster.box if raster else _INFINITE_BOX)
    tiles = [
        Tile(
            box=box,
            layers=tuple((side, _select_blocks(side, chunks, box)) for side in layers),
            raster=raster,
            metres_per_unit=raster.grid.cell_size_m if raster else crs.get_metres_per_unit(equal_area_crs),
            tolerance_m=REPROJECTION_TOLERANCE_M if is_reprojected else ROUNDING_TOLERANCE_M,
            has_points=has_points,
            pairs_path=pairs_directory / f"tile-{index:05}.parquet",
            cross_tile_stem=temporary_directory / f"cross-tile-{index:05}",
        )
        for index, box in enumerate(boxes)
    ]
    results = map_jobs(overlay_tile, tiles, mapper)
    shared_size = sum(result.shared_size for result in results)
    if shared_size < 1e-6:
        raise create_no_overlap_error(inputs, {**extents, **({raster.side.side: raster.grid.extent} if raster else {})})
    source, target = (
        raster.compute_input_statistics(shared_size, point_count=round(shared_size) if has_points else None)
        if raster and side.kind == "raster"
        else compute_layer_statistics(side, chunks, results, has_points)
        for side in sides
    )
    return Pairing(
        pair_paths=_finalize_pair_files(tiles, results, pairs_directory),
        unit=inputs.weight_column or ("count" if has_points else "m2"),
        total_weight=sum(result.total_weight for result in results),
        source=source,
        target=target,
        has_rows=inputs.source.kind != "raster",
    )


def _compute_extent(side: Side, chunks: Sequence[Chunk]) -> projection.Extent:
    boxes = [chunk.block_boxes for chunk in chunks if chunk.side.side == side.side and len(chunk.block_boxes)]
    if not boxes:
        required_geometry = "a point" if side.kind == "points" else "a polygon with an area"
        raise InputError(
            f"{side.name}: no row has both a class and {required_geometry}, so nothing can overlap. "
            f"Check the layer and --{side.side}-class."
        )
    extent = projection.Extent(str(side.crs), compute_total_bounds(np.concatenate(boxes)))
    validate_extent(side, extent)
    return extent


def _sample_raster_load(raster: RasterStatistics, chunks: Sequence[Chunk]) -> FloatArray:
    """Return a load sample for the cells under the layer, so that a few large polygons also make several tiles."""
    block_boxes = np.concatenate([chunk.block_boxes for chunk in chunks])
    window = raster.grid.get_enclosing_window(compute_total_bounds(block_boxes) if len(block_boxes) else (0, 0, 0, 0))
    x, y = crs.create_lattice(window, 32)
    return np.column_stack([x, y, np.full(len(x), window.shape[0] * window.shape[1] / _CELLS_PER_VERTEX / len(x))])


def _select_blocks(side: Side, chunks: Sequence[Chunk], box: Box) -> tuple[BlockSelection, ...]:
    """Return the blocks of `side` near `box`. There is always one selection, which gives an empty tile its schema."""
    padded_box = box[0] - 1, box[1] - 1, box[2] + 1, box[3] + 1
    selections = [
        BlockSelection(chunk.path, np.flatnonzero(find_intersecting_boxes(chunk.block_boxes, padded_box)))
        for chunk in chunks
        if chunk.side.side == side.side
    ]
    return tuple(selection for selection in selections if len(selection.block_indices)) or (selections[0],)


def _finalize_pair_files(
    tiles: Sequence[Tile], results: Sequence[TileResult], pairs_directory: Path
) -> tuple[Path, ...]:
    """Write the pairs of the cross-tile features, if any, and return the paths of all pair files."""
    paths = [tile.pairs_path for tile in tiles]
    if stems := [
        tile.cross_tile_stem for tile, result in zip(tiles, results, strict=True) if result.has_cross_tile_features
    ]:
        paths.append(pairs_directory / "seams.parquet")
        write_cross_tile_pairs(stems, paths[-1])
    return tuple(paths)
