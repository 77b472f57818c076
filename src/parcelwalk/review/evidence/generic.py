"""Join any keyed table or polygon layer, or the predictions of `classify`, to the mismatches."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from parcelwalk.core.progress import log
from parcelwalk.ingest.validation import IdParser
from parcelwalk.io import database
from parcelwalk.io.read.arrays import is_numeric_type, to_contiguous_array
from parcelwalk.io.read.base import Part
from parcelwalk.io.read.codes import strip_zero_padding, to_codes
from parcelwalk.io.read.crs import transform_wkb
from parcelwalk.io.read.datasets import Dataset
from parcelwalk.io.read.name_lookup import deduplicate_names, find_name_indices
from parcelwalk.io.write.cell_values import to_scalar_column
from parcelwalk.korea.pnu import normalize_pnus
from parcelwalk.review.evidence.staging import JoinResult, count_rows, stage_tables

_MAX_LISTED_VALUES = 20
"""The most distinct values of one column that are shown for a parcel with several rows."""
_MIN_OVERLAP_SHARE = 0.01
"""An intersection below this share of both the parcel and the polygon is a sliver."""


def _find_value_indices(part: Part, names: Sequence[str]) -> dict[str, int]:
    """Return the index in `part` of each of `names`, under the staged names `value_0`, `value_1` and so on."""
    part_names = deduplicate_names(part.columns)
    matches = (find_name_indices(name, part_names) for name in names)
    return {f"value_{index}": indices[0] for index, indices in enumerate(matches) if indices}


def _to_text_columns(batch: Mapping[str, pa.Array], column_count: int) -> dict[str, pa.Array]:
    """Return the staged value columns of `batch` as strings, so that all parts have one schema."""
    nulls = pa.nulls(len(next(iter(batch.values()))), pa.string())
    columns = {name: batch.get(name, nulls) for name in (f"value_{index}" for index in range(column_count))}
    return {
        name: to_codes(to_scalar_column(pa.chunked_array([to_contiguous_array(values)])).cast(pa.string()))
        for name, values in columns.items()
    }


def _register_parcel_keys(connection: database.Connection, normalize_keys: Callable[[pa.Array], pa.Array]) -> None:
    """Register the view `parcel_keys`, with `normalize_keys` applied to the ids of `parcels`."""
    parcels = connection.table("parcels").select("parcel_index, key").to_arrow_table()
    keys = normalize_keys(to_contiguous_array(parcels["key"]))
    connection.register("parcel_keys", parcels.set_column(1, "key", keys))


def _count_keyed_rows(connection: database.Connection, name: str, parts: Sequence[Part]) -> dict[str, Any]:
    counts = count_rows(connection, "review/evidence/keyed_row_counts", parts)
    if not counts["used_count"] and connection.table("parcels").limit(1).fetchall():
        log.warning(f"{name}: none of its ids is that of a listed parcel. Check that both use the same ids.")
    return counts


def join_keyed_table(
    connection: database.Connection, dataset: Dataset, key_column: str, staging_path: Path, *, has_numeric_keys: bool
) -> JoinResult:
    """Return the columns of `dataset` for each row of `parcels`, joined on `key_column`.

    Zero padding is ignored if `key_column` is numeric, or if the parcels' ids were (`has_numeric_keys`). A table with
    no other column gives one that says whether it has the parcel.
    """
    first_part = dataset.parts[0]
    (key_sample,) = first_part.read_sample([first_part.columns.index(key_column)])
    ignores_padding = has_numeric_keys or is_numeric_type(key_sample.type)
    names = [name for name in deduplicate_names(first_part.columns) if name != key_column]

    id_parser = IdParser(f"{dataset.name}: the column {key_column!r}")

    def normalize_keys(ids: pa.Array) -> pa.Array:
        keys = normalize_pnus(ids)
        return strip_zero_padding(keys) if ignores_padding else keys

    def iter_tables() -> Iterator[pa.Table]:
        for part in dataset.parts:
            indices = _find_value_indices(part, names) | {"key": find_name_indices(key_column, part.columns)[0]}
            for batch in dataset.iter_batches(part, indices, geometry=False):
                keys = normalize_keys(id_parser.parse_ids(batch["key"]))
                yield pa.table({"key": keys, **_to_text_columns(batch, len(names))})

    stage_tables(connection, iter_tables(), staging_path)
    _register_parcel_keys(connection, normalize_keys)
    columns = database.execute_query(
        connection, "review/evidence/keyed_values", max_value_count=_MAX_LISTED_VALUES
    ).to_arrow_table()
    keys, values = columns[0], columns.columns[1:]
    return JoinResult(
        name=dataset.name,
        kind="table",
        columns=pa.table(values, names) if names else pa.table({f"is_in_{Path(dataset.name).stem}": keys.is_valid()}),
        is_declared=False,
        **_count_keyed_rows(connection, dataset.name, dataset.parts),
    )


def join_predictions(connection: database.Connection, path: Path, staging_path: Path) -> JoinResult:
    """Return the predicted class and its confidence for each row of `parcels`, from the predictions at `path`."""
    with pq.ParquetFile(path) as file:
        batches = file.iter_batches(columns=["key", "predicted", "confidence"])
        tables = (pa.table(batch).set_column(0, "key", normalize_pnus(batch["key"])) for batch in batches)
        stage_tables(connection, tables, staging_path)
    _register_parcel_keys(connection, normalize_pnus)
    return JoinResult(
        name=path.parent.name,
        kind="predictions",
        columns=database.execute_query(connection, "review/evidence/parcel_predictions").to_arrow_table(),
        **_count_keyed_rows(connection, path.parent.name, []),
    )


def join_layer(
    connection: database.Connection, dataset: Dataset, geometries: pa.Array, crs: str, staging_path: Path
) -> JoinResult:
    """Return, for each of `geometries` (WKB in `crs`), its largest overlap's attributes and its share in `dataset`."""
    assert dataset.crs is not None
    names = deduplicate_names(dataset.parts[0].columns)
    tables = (
        pa.table({"geometry": batch["geometry"], **_to_text_columns(batch, len(names))})
        for part in dataset.parts
        for batch in dataset.iter_batches(part, _find_value_indices(part, names), geometry=True)
    )
    stage_tables(connection, tables, staging_path)
    database.load_spatial_extension(connection)
    projected = geometries if crs == dataset.crs or not len(geometries) else transform_wkb(geometries, crs, dataset.crs)
    connection.register("parcel_wkb", pa.table({"parcel_index": pa.arange(0, len(projected)), "geometry": projected}))
    connection.read_parquet(database.escape_glob(staging_path), file_row_number=True).create_view("layer_rows")
    # A table has a known size, so the spatial join builds its index on the smaller side.
    database.create_table_from_query(connection, "review/evidence/parcel_geometries", "parcel_geometries")
    database.create_table_from_query(
        connection, "review/evidence/layer_overlaps", "layer_overlaps", {"min_overlap_share": _MIN_OVERLAP_SHARE}
    )
    columns = database.execute_query(connection, "review/evidence/layer_values").to_arrow_table()
    counts = count_rows(connection, "review/evidence/layer_row_counts", dataset.parts)
    if len(geometries) and not counts["used_count"]:
        log.warning(f"{dataset.name}: none of its polygons overlaps a listed parcel. Check its extent and CRS.")
    columns = columns.rename_columns([f"{Path(dataset.name).stem}_share", *names])
    return JoinResult(name=dataset.name, kind="layer", columns=columns, is_declared=False, **counts)
