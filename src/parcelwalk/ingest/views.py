"""Expose ingested rows as DuckDB views with a fixed set of columns, so that one query works for every input."""

import math
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from parcelwalk.io import database
from parcelwalk.schemas.ingest import ROWS

_SQL_TYPES = {pa.string(): "varchar", pa.int64(): "bigint", pa.float64(): "double", pa.binary(): "blob"}


def create_rows_view(
    connection: database.Connection, view_name: str, paths: Sequence[Path], keep_columns: Sequence[str] = ()
) -> None:
    """Create the view `view_name` over the Parquet files `paths` on `connection`.

    It has every column of `ROWS`, null if the files lack it, and `keep_columns` as the fields of the struct `kept`.
    """
    relation = connection.read_parquet([database.escape_glob(path) for path in paths], hive_partitioning=False)
    present_columns = set(relation.columns) - set(keep_columns)
    expressions = [
        f"{database.quote_identifier(column.name) if column.name in present_columns else 'null'}"
        f"::{_SQL_TYPES[column.type]} as {database.quote_identifier(column.name)}"
        for column in ROWS.columns
    ]
    kept_expression = (
        f"struct_pack({', '.join(map(database.quote_identifier, keep_columns))})" if keep_columns else "null"
    )
    relation.project(", ".join([*expressions, f"{kept_expression} as kept"])).create_view(view_name)


def define_exact_sum(connection: database.Connection, total_weight: float) -> float:
    """Define the aggregate `exact_sum(value, scale)`, and return the scale for weights that sum to `total_weight`.

    Integer and fractional parts are summed separately, as integers, so that the result does not depend on row order.
    The scale is a power of two, which preserves the precision of very small weights, such as areas in square degrees.
    """
    connection.execute(
        """create macro exact_sum(x, scale) as
        (sum(floor(x * scale)) + sum(((x * scale - floor(x * scale)) * pow(2, 52))::bigint) / pow(2, 52)) / scale"""
    )
    return 2.0 ** min(max(0, -math.frexp(total_weight)[1]), 1000)
