"""The writer of the `pairs` table, for joins, overlays and rasters."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa

from parcelwalk.io import database
from parcelwalk.io.write.staging import stage_file
from parcelwalk.schemas.match import PAIRS
from parcelwalk.sql import load_query


def write_pairs(
    connection: database.Connection, rows: str | pa.Table, path: Path, parameters: Mapping[str, object] | None = None
) -> None:
    """Atomically write one Parquet partition with the columns of `PAIRS`, in their declared order and types.

    Args:
        connection: The connection that holds the views and functions that the query uses.
        rows: The name of a query in `sql/`, or an Arrow table. It may omit optional columns.
        path: The output file.
        parameters: The query's bound parameters.

    Raises:
        ValueError: `rows` has a column that `PAIRS` does not declare, or lacks a required one.
    """
    if isinstance(rows, str):
        subquery = f"(\n{load_query(rows)}\n)"
    else:
        subquery = "pair_rows"
        connection.register(subquery, rows)
    names = {column[0] for column in connection.execute(f"from {subquery} limit 0", parameters or {}).description}
    schema = pa.schema(
        (column.name, column.type) for column in PAIRS.columns if column.name in names or not column.is_optional
    )
    if mismatched_names := names ^ set(schema.names):
        raise ValueError(f"rows: the columns {sorted(mismatched_names)} are missing, or are not declared in PAIRS.")
    sql_types = connection.from_arrow(pa.Table.from_batches([], schema)).types
    casts = ", ".join(
        f"{name}::{sql_type} as {name}"
        for name, sql_type in zip(map(database.quote_identifier, schema.names), sql_types, strict=True)
    )
    with stage_file(path) as staged_path:
        database.copy_to_parquet(connection, f"select {casts} from {subquery}", staged_path, parameters)
