"""Hash-partition the rows of a large side by id, so that each partition can be joined independently."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from parcelwalk.core.records import Side
from parcelwalk.ingest.views import create_rows_view
from parcelwalk.io import database

_JOIN_COLUMNS = {"row", "key", "source", "target", "district", "weight", "parcels"}
_DICTIONARY_COLUMNS = ["source", "target", "district"]
_BATCH_ROWS = 1_000_000


def write_partitions(side: Side, partition_count: int, output_directory: Path) -> list[Path]:
    """Write the rows of `side` to `partition_count` Parquet files in `output_directory`, and return their paths.

    Arrow copies the class columns dictionary-encoded, in about half the time that DuckDB takes.
    """
    with database.connect(threads=1) as connection:
        create_rows_view(connection, "side_rows", [side.path])
        partition_indices = database.execute_query(
            connection, "match/join/partitions", partition_count=partition_count
        ).fetchnumpy()["partition_index"]
    columns = [name for name in side.columns if name in _JOIN_COLUMNS and name not in side.keep_columns]
    dictionary_columns = [name for name in _DICTIONARY_COLUMNS if name in columns]
    paths = [output_directory / f"{side.side}-{partition_index}.parquet" for partition_index in range(partition_count)]
    writer_options = {
        "compression": "none",
        "use_dictionary": dictionary_columns,
        "write_statistics": False,
        "store_schema": False,
    }
    with ExitStack() as stack:
        file = stack.enter_context(pq.ParquetFile(side.path, read_dictionary=dictionary_columns, pre_buffer=False))
        schema = file.read_row_groups([], columns).schema
        writers = [stack.enter_context(pq.ParquetWriter(path, schema, **writer_options)) for path in paths]
        row_groups = np.arange(file.num_row_groups)
        for batch_row_groups in np.array_split(row_groups, len(partition_indices) // _BATCH_ROWS + 1):
            batch = file.read_row_groups(batch_row_groups.tolist(), columns, use_threads=False).combine_chunks()
            batch_partition_indices, partition_indices = (
                partition_indices[: len(batch)],
                partition_indices[len(batch) :],
            )
            for partition_index, writer in enumerate(writers):
                writer.write_table(batch.take(pa.array(np.flatnonzero(batch_partition_indices == partition_index))))
    return paths
