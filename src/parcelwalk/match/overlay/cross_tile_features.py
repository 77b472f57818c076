"""Features that span several tiles. Each tile saves their intersections, which are aggregated after the last tile."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from parcelwalk.geometry.arrays import IntArray
from parcelwalk.io.write.staging import stage_file
from parcelwalk.match.overlay.features import Features
from parcelwalk.match.overlay.intersection import Intersections
from parcelwalk.match.overlay.queries import write_overlay_pairs

_COLUMNS = ["geometry_hash", "row", "class", "size", "perimeter_m", "density", "observation_size"]
_SUFFIXES = (".source", ".target", ".intersections")


def save_cross_tile_intersections(source: Features, target: Features, intersections: Intersections, stem: Path) -> None:
    """Write `intersections` and their features to three files at `stem`. Geometries are keyed by hash across tiles."""
    tables, hashes = [], []
    for features, geometry_indices in (
        (source, intersections.query_geometries),
        (target, intersections.indexed_geometries),
    ):
        is_intersected = np.bincount(geometry_indices, minlength=len(features)) > 0
        tables.append(
            features.table.select(_COLUMNS).take(pa.array(np.flatnonzero(is_intersected[features.geometry_indices])))
        )
        hashes.append(features.get_geometry_values("geometry_hash")[geometry_indices])
    columns = [pa.array(column) for column in (*hashes, intersections.weights, intersections.kinds)]
    tables.append(pa.Table.from_arrays(columns, ["source", "target", "weight", "kind"]))
    for table, suffix in zip(tables, _SUFFIXES, strict=True):
        with stage_file(stem.with_suffix(suffix)) as staged_path:
            pq.write_table(table, staged_path, compression="none", use_dictionary=False)


def write_cross_tile_pairs(stems: Sequence[Path], path: Path) -> None:
    """Aggregate the files that `save_cross_tile_intersections` wrote at `stems`, and write their pairs to `path`."""
    *sides, table = (
        pa.concat_tables([_read_table(stem.with_suffix(suffix)) for stem in stems]) for suffix in _SUFFIXES
    )
    source, target = (Features.from_table(side.group_by(_COLUMNS, use_threads=False).aggregate([])) for side in sides)
    source_geometries, target_geometries = (
        _find_geometry_indices(source, table["source"].to_numpy()),
        _find_geometry_indices(target, table["target"].to_numpy()),
    )
    intersections = Intersections(
        source_geometries, target_geometries, table["weight"].to_numpy(), table["kind"].to_numpy()
    )
    write_overlay_pairs(source, target, intersections.group_by_geometry(len(source)), path)


def _read_table(path: Path) -> pa.Table:
    with pq.ParquetFile(path) as file:
        return file.read(use_threads=False)


def _find_geometry_indices(features: Features, hashes: IntArray) -> IntArray:
    geometry_hashes = features.get_geometry_values("geometry_hash")
    order = np.argsort(geometry_hashes)
    return order[np.searchsorted(geometry_hashes[order], hashes)]
