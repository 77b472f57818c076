"""The first phase of a sample of parcels: a random subset of the unlisted parcels, stored with the result.

A simple random sample of a simple random sample is one of the population, so a result needs only a few thousand of
its unlisted parcels, whatever its size.
"""

import zlib
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from parcelwalk.core.records import Tabulation
from parcelwalk.ingest.views import create_rows_view
from parcelwalk.io import database
from parcelwalk.io.write.tables import read_parquet
from parcelwalk.review.mismatches import attach_district_names, write_mismatches
from parcelwalk.schemas.estimation import UNLISTED
from parcelwalk.schemas.match import CLASSES, CROSSTAB, MISMATCH_PAIRS

STORED_PARCEL_COUNT = 5_000
"""The expected number of stored parcels. With fewer unlisted parcels than this, all are stored."""
POPULATION_KEY = b"unlisted_count"
"""The key of the number of all unlisted parcels, in the Parquet metadata."""

_WORKLIST_COLUMNS = ("expected", "priority", "score", "reason", "weight", "share", "part_count")


def compute_result_id(result_directory: Path) -> str:
    """Return a hexadecimal checksum of a result's counts by class pair, which changes with nearly every delivery."""
    columns = [
        read_parquet(result_directory, table)[name].to_pylist()
        for table, count_column in ((CROSSTAB, "weight"), (MISMATCH_PAIRS, "mismatches"))
        for name in ("source", "target", count_column)
    ]
    return f"{zlib.crc32(repr(columns).encode()):08x}"


def write_unlisted_parcels(tabulation: Tabulation, output_directory: Path) -> None:
    """Write `unlisted.parquet` to `output_directory`, if it has a `mismatches.parquet`.

    Parcels are selected by a hash of their id, salted with the id of the result. Without the salt, every release would
    store the same parcels, which the visits of earlier samples have corrected.
    """
    mismatches_path, path = output_directory / "mismatches.parquet", output_directory / f"{UNLISTED.name}.parquet"
    if not mismatches_path.exists():
        return
    inputs, parcel_count = tabulation.inputs, round(tabulation.pairing.source.matched_size)
    with database.connect() as connection:
        database.create_views(connection, pairs=tabulation.pairing.pair_paths, mismatches=mismatches_path)
        create_rows_view(connection, "all_source_rows", [inputs.source.path], inputs.source.keep_columns)
        connection.register("classes", read_parquet(output_directory, CLASSES).select(["side", "code", "label"]))
        if inputs.mode == "overlay":
            ((parcel_count,),) = database.execute_query(connection, "review/estimation/parcel_count").fetchall()
        unlisted_count = parcel_count - pq.read_metadata(mismatches_path).num_rows
        parameters = {
            "salt": int(compute_result_id(output_directory), 16),
            "max_hash": min(2**64 * STORED_PARCEL_COUNT // max(unlisted_count, 1), 2**64 - 1),
        }
        database.create_table_from_query(connection, "review/estimation/selected_rows", "source_rows", parameters)
        database.create_table_from_query(connection, "review/estimation/selected_parts", "listed")
        pairs = database.execute_query(connection, "review/estimation/selected_pairs").to_arrow_table()
        connection.register("listed_pairs", pairs)
        attach_district_names(connection, inputs)
        write_mismatches(connection, tabulation, pairs, path)
    parcels: pa.Table = read_parquet(output_directory, UNLISTED)
    parcels = parcels.drop_columns([name for name in _WORKLIST_COLUMNS if name in parcels.column_names]).sort_by("key")
    metadata = (parcels.schema.metadata or {}) | {POPULATION_KEY: str(unlisted_count)}
    pq.write_table(parcels.replace_schema_metadata(metadata), path)
