"""Chunks of a layer, decoded, repaired and projected once into temporary Arrow files from which the tiles read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from parcelwalk.core.records import Side
from parcelwalk.errors import InputError
from parcelwalk.geometry import crs as crs_utils
from parcelwalk.geometry import projection
from parcelwalk.geometry.arrays import BoolArray, Box, FloatArray, IntArray, apply_affine, find_intersecting_boxes
from parcelwalk.geometry.packed_rings import PackedGeometries
from parcelwalk.geometry.raster.longitudes import find_boxes_near_raster, wrap_longitudes
from parcelwalk.geometry.rtree import compute_group_bounds, compute_packing_order
from parcelwalk.geometry.wkb import decode_wkb
from parcelwalk.io.write.staging import stage_file

CHUNK_ROWS = 65_536
_BLOCK_ROWS = 256
_SAMPLE_INTERVAL = 64
_BOX_COLUMNS = ("left", "bottom", "right", "top")


@dataclass(frozen=True)
class ChunkJob:
    """The row groups of a side's Parquet file to decode, and the output path."""

    side: Side
    row_groups: tuple[int, ...]
    path: Path


@dataclass(frozen=True, kw_only=True)
class Chunk:
    """An Arrow file with the columns `row, class, value, coordinates, size, perimeter_m, geometry_hash` and the box."""

    side: Side
    path: Path
    block_boxes: FloatArray
    """The total bounds of each block of `_BLOCK_ROWS` features."""
    size: float
    """The total area of its features in m², or their point count."""
    load_sample: FloatArray
    """Shape (n, 3): the centre x and y of sampled features, and the processing load that each represents."""
    rows: IntArray
    dropped_rows: dict[str, IntArray]
    """The row numbers that were dropped, by reason."""
    repaired_rows: IntArray


def plan_chunks(side: Side, directory: Path) -> list[ChunkJob]:
    """Return jobs that each decode whole row groups of `side`, about `CHUNK_ROWS` rows, into a file in `directory`."""
    metadata = pq.read_metadata(side.path)
    batches: list[list[int]] = []
    row_count = 0
    for group in range(metadata.num_row_groups):
        row_count += metadata.row_group(group).num_rows
        if not batches or row_count > CHUNK_ROWS:
            batches.append([])
            row_count = metadata.row_group(group).num_rows
        batches[-1].append(group)
    return [
        ChunkJob(side, tuple(groups), directory / f"{side.side}-{index}.arrow") for index, groups in enumerate(batches)
    ]


def decode_chunk(job: ChunkJob) -> Chunk:
    """Decode `job`, and write the rows that have a class and a geometry. Sizes assume that the CRS is equal-area."""
    side = job.side
    columns = ["row", side.side, "geometry", *({"weight"} & set(side.columns))]
    with pq.ParquetFile(side.path) as file:
        table = file.read_row_groups(job.row_groups, columns, use_threads=False)
    decoded = decode_wkb(table["geometry"], is_points=side.kind == "points")
    features = _build_geometry_columns(decoded.geometries, side, str(side.crs)) | {
        "row": table["row"],
        "class": table[side.side],
    }
    if side.kind == "points":
        features["geometry_hash"] = table["row"]  # coincident points stay distinct, but a row's classes share one
    drop_masks = {
        "blank class": table[side.side].is_null().to_numpy(),
        "no geometry": table["geometry"].is_null().to_numpy(),
        "not a point" if side.kind == "points" else "no area": ~(features["size"] > 0),
    }
    if "weight" in columns:
        features["value"] = table["weight"]
        drop_masks["blank weight"] = table["weight"].is_null().to_numpy()
    rows, keep_mask, dropped_rows = table["row"].to_numpy(), np.ones(len(table), bool), {}
    for reason, drop_mask in drop_masks.items():
        dropped_rows[reason] = rows[keep_mask & drop_mask]
        keep_mask &= ~drop_mask
    block_boxes, load_sample = _write_features(pa.table(features), keep_mask, job.path)
    return Chunk(
        side=side,
        path=job.path,
        block_boxes=block_boxes,
        size=float(features["size"][keep_mask].sum()),
        load_sample=load_sample,
        rows=rows[keep_mask],
        dropped_rows=dropped_rows,
        repaired_rows=rows[keep_mask & decoded.is_repaired],
    )


def _build_geometry_columns(geometries: PackedGeometries, side: Side, crs: str) -> dict[str, pa.Array | FloatArray]:
    measures, metres_per_unit = geometries.compute_measures(), crs_utils.get_metres_per_unit(crs)
    is_points = side.kind == "points"
    return {
        "coordinates": geometries.to_arrow(),
        "size": np.diff(geometries.offsets).astype(float) if is_points else measures.areas * metres_per_unit**2,
        "perimeter_m": measures.perimeters * (0 if is_points else metres_per_unit),
        "geometry_hash": measures.hashes,
        **dict(zip(_BOX_COLUMNS, measures.boxes.T, strict=True)),
    }


def _write_features(features: pa.Table, keep_mask: BoolArray, path: Path) -> tuple[FloatArray, FloatArray]:
    """Write the features in `keep_mask`, and return their block boxes and load sample.

    Features are sorted spatially, so that a tile reads few blocks.
    """
    selected_rows = np.flatnonzero(keep_mask)
    features = features.combine_chunks().take(
        selected_rows[compute_packing_order(get_boxes(features)[selected_rows], _BLOCK_ROWS)]
    )
    with stage_file(path) as staged_path, pa.ipc.new_file(str(staged_path), features.schema) as writer:
        writer.write_table(features)
    if not len(features):
        return np.empty((0, 4)), np.empty((0, 3))
    boxes = get_boxes(features)
    cumulative_loads = np.cumsum(
        np.diff(get_geometries(features).offsets) + 12
    )  # a feature costs about as much as 12 vertices
    step = max(int(cumulative_loads[-1]) * _SAMPLE_INTERVAL // max(len(features), 16_384), 1)
    sampled_boxes = boxes[np.searchsorted(cumulative_loads, np.arange(step // 2, cumulative_loads[-1], step))]
    load_sample = np.column_stack(
        [(sampled_boxes[:, :2] + sampled_boxes[:, 2:]) / 2, np.full(len(sampled_boxes), step)]
    )
    return compute_group_bounds(boxes, _BLOCK_ROWS), load_sample


@dataclass(frozen=True)
class ProjectionJob:
    """A chunk to project from the CRS of `extent` to `equal_area_crs` and, if `raster_extent` is set, to raster
    cells.
    """

    chunk: Chunk
    extent: projection.Extent
    equal_area_crs: str
    raster_extent: projection.Extent | None = None
    cell_transform: tuple[float, ...] = ()
    """The affine map from the raster's x and y to its columns and rows."""


def project_chunk(job: ProjectionJob) -> Chunk:
    """Write a projected copy of `job.chunk`, with sizes measured in the equal-area CRS, and return it."""
    chunk, extent, side = job.chunk, job.extent, job.chunk.side
    is_points = side.kind == "points"
    table = _read_features(chunk.path)
    if not len(table):
        return chunk
    features = dict(zip(table.column_names, table.columns, strict=True))
    try:
        if not crs_utils.is_equivalent(extent.crs, job.equal_area_crs):
            projected = projection.project_geometries(
                get_geometries(table), extent, job.equal_area_crs, is_points=is_points
            )
            features |= _build_geometry_columns(projected, side, job.equal_area_crs) | {
                "geometry_hash": table["geometry_hash"]
            }
        size = float(np.sum(np.asarray(features["size"])))
        if job.raster_extent:
            is_near = find_boxes_near_raster(get_boxes(table), extent.crs, job.raster_extent)
            near_geometries = get_geometries(table.filter(is_near))
            in_raster_crs = projection.project_geometries(
                near_geometries, extent, job.raster_extent.crs, is_points=is_points
            )
            in_raster_crs = wrap_longitudes(in_raster_crs, job.raster_extent, is_points=is_points)
            cell_columns = _build_geometry_columns(
                PackedGeometries(
                    np.column_stack(apply_affine(job.cell_transform, *in_raster_crs.xy.T)), in_raster_crs.offsets
                ),
                side,
                job.equal_area_crs,
            )
            table = pa.table(features).filter(is_near)
            features = dict(zip(table.column_names, table.columns, strict=True))
            features |= {name: cell_columns[name] for name in ("coordinates", *_BOX_COLUMNS)}
    except projection.ProjectionError:
        raise InputError(
            f"{side.name}: some geometries cannot be projected into a common CRS with the other side. "
            f"Clip the layer to the region that both cover, or check --{side.side}-crs."
        ) from None
    path = chunk.path.with_suffix(".projected")
    block_boxes, load_sample = _write_features(pa.table(features), np.ones(len(table), bool), path)
    return replace(chunk, path=path, block_boxes=block_boxes, size=size, load_sample=load_sample)


def _read_features(path: Path) -> pa.Table:
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_file(file).read_all()


def get_boxes(features: pa.Table) -> FloatArray:
    """Return the bounding box of each row of `features`, with shape (n, 4)."""
    return np.array([features[column].to_numpy() for column in _BOX_COLUMNS]).T


def get_geometries(features: pa.Table) -> PackedGeometries:
    """Return the geometries of `features`."""
    column = features["coordinates"]
    return PackedGeometries.from_arrow(column.chunk(0) if column.num_chunks == 1 else column.combine_chunks())


class BlockSelection(NamedTuple):
    """The blocks to read from the chunk at `path`."""

    path: Path
    block_indices: IntArray


def read_features_in_box(selections: Sequence[BlockSelection], box: Box) -> pa.Table:
    """Read the features in `selections` whose bounding boxes intersect `box`."""
    tables = []
    for path, block_indices in selections:
        table = _read_features(path)
        rows = (block_indices[:, None] * _BLOCK_ROWS + np.arange(_BLOCK_ROWS)).ravel()
        rows = rows[rows < len(table)]
        boxes = np.array([table[column].to_numpy()[rows] for column in _BOX_COLUMNS]).T
        tables.append(table.take(rows[find_intersecting_boxes(boxes, box)]))
    return pa.concat_tables(tables).combine_chunks()
