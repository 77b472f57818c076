"""Write the intermediate Parquet files of `schemas.ingest.ROWS`: uncompressed for speed, with a row group per batch."""

from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from parcelwalk.io.read.arrays import to_contiguous_array
from parcelwalk.io.read.base import BATCH_ROWS

_HIGH_CARDINALITY_COLUMNS = {"row", "key", "geometry", "weight", "area_m2", "price"}


def write_rows(path: Path, tables: Iterable[pa.Table]) -> None:
    """Stream `tables`, which share one schema and number at least one, to `path`."""
    tables = iter(tables)
    first_table = next(tables)
    dictionary_columns = [name for name in first_table.column_names if name not in _HIGH_CARDINALITY_COLUMNS]
    writer_options = {
        "compression": "none",
        "use_dictionary": dictionary_columns,
        "write_statistics": ["row"],
        "store_schema": False,
    }
    with pq.ParquetWriter(
        path, first_table.schema, column_encoding={"row": "DELTA_BINARY_PACKED"}, **writer_options
    ) as writer:
        for table in chain([first_table], tables):
            if table.num_rows:
                writer.write_table(table, row_group_size=2 * BATCH_ROWS)


def rewrite_rows(path: Path, transform: Callable[[pa.Table], pa.Table]) -> None:
    """Replace the file `path` with the result of `transform` on each of its row groups."""
    original_path = path.replace(path.with_suffix(".old"))
    with pq.ParquetFile(original_path) as file:
        row_groups = (file.read_row_group(group_index) for group_index in range(file.num_row_groups))
        write_rows(path, map(transform, row_groups if file.num_row_groups else [file.read()]))
    original_path.unlink()


def rewrite_column(path: Path, name: str, transform: Callable[[pa.Array], pa.Array]) -> None:
    """Replace the column `name` of the file `path` with the result of `transform`."""

    def transform_table(table: pa.Table) -> pa.Table:
        return table.set_column(table.column_names.index(name), name, transform(to_contiguous_array(table[name])))

    rewrite_rows(path, transform_table)
