"""Compute each check's metric in SQL over the files of a stage."""

import re
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from parcelwalk.errors import format_names
from parcelwalk.io import database
from parcelwalk.schemas.model import RETRY_REMEDIATION, Check, Suite, Table


@dataclass(frozen=True)
class Measurement:
    """A check, with its effective bounds, and its metric. A `value` of None means that the check does not apply."""

    stage: str
    check: Check
    value: float | None
    detail: str = ""


def measure_suite(
    suite: Suite,
    directory: Path,
    *,
    bounds: Mapping[str, float] | None = None,
    previous_directory: Path | None = None,
    connection: database.Connection | None = None,
) -> list[Measurement]:
    """Return one measurement per table schema and check of `suite`, computed on the files in `directory`.

    If a table violates its schema, only the schema measurements are returned, because the checks query that table.

    Args:
        suite: The tables and checks of a stage.
        directory: The stage's output directory.
        bounds: Overrides of the checks' bounds, by check name.
        previous_directory: The current release, whose files become the views `previous_<stem>`.
        connection: A connection to reuse across suites. Opening one takes longer than measuring a small suite.
    """
    schema_measurements = [_measure_schema(suite.stage, table, directory) for table in suite.tables]
    if any(measurement.value for measurement in schema_measurements):
        return schema_measurements
    sql_tokens = set(
        re.findall(r"\w+", " ".join(text for check in suite.checks for text in (check.metric, *check.required_views)))
    )
    views = {
        prefix + path.stem: path
        for prefix, view_directory in (("", directory), ("previous_", previous_directory))
        for path in (sorted(view_directory.iterdir()) if view_directory else ())
        if path.suffix in (".parquet", ".json") and prefix + path.stem in sql_tokens
    }
    with nullcontext(connection) if connection else database.connect() as connection:
        for name, path in views.items():
            _create_view(connection, name, path)
        return schema_measurements + [
            _measure_check(connection, suite.stage, check)
            if views.keys() >= set(check.required_views)
            else Measurement(suite.stage, check, None)
            for check in (_override_bound(check, bounds or {}) for check in suite.checks)
        ]


def _create_view(connection: database.Connection, name: str, path: Path) -> None:
    if path.suffix == ".parquet":
        database.create_views(connection, **{name: path})
    else:
        # Without `ignore_errors`, DuckDB rejects keys that differ only in case, as class codes may.
        max_object_bytes = path.stat().st_size + 1024
        connection.read_json(
            database.escape_glob(path), maximum_object_size=max_object_bytes, ignore_errors=True
        ).create_view(name)


def _override_bound(check: Check, bounds: Mapping[str, float]) -> Check:
    if check.name not in bounds:
        return check
    if check.minimum is not None:
        return replace(check, minimum=bounds[check.name])
    return replace(check, maximum=bounds[check.name])


def _measure_check(connection: database.Connection, stage: str, check: Check) -> Measurement:
    value, *detail_columns = connection.execute(check.metric).fetchone() or (None,)
    return Measurement(
        stage, check, None if value is None else float(value), str(detail_columns[0] or "") if detail_columns else ""
    )


def _normalize_type_name(data_type: pa.DataType) -> str:
    """Return the name of `data_type`, ignoring the distinctions that Parquet does not preserve."""
    if pa.types.is_list(data_type) or pa.types.is_large_list(data_type):
        return f"list of {_normalize_type_name(data_type.value_type)}"
    if pa.types.is_dictionary(data_type):
        return _normalize_type_name(data_type.value_type)
    return str(getattr(data_type, "storage_type", data_type)).removeprefix("large_").removesuffix("_view")


def _measure_schema(stage: str, table: Table, directory: Path) -> Measurement:
    """Count the declared columns that are missing or have the wrong type in the Parquet files of `table`."""
    paths = [*directory.glob(f"{table.name}.parquet"), *directory.glob(f"*.{table.name}.parquet")]
    paths += directory.glob(f"{table.name}/*.parquet")
    violations = [] if paths or table.is_optional else [f"{table.name}.parquet is missing"]
    for path in paths:
        actual_types = {field.name: _normalize_type_name(field.type) for field in pq.read_schema(path)}
        for column in table.columns:
            expected_type = _normalize_type_name(column.type)
            if actual_types.get(column.name) != expected_type and (
                column.name in actual_types or not column.is_optional
            ):
                violations.append(f"{column.name} is {actual_types.get(column.name, 'missing')}, not {expected_type}")
    check = Check(
        name=f"{table.name}_schema",
        description=f"the number of missing or mistyped columns in {table.name}",
        metric="",
        maximum=0,
        severity="fault",
        remediation=RETRY_REMEDIATION,
    )
    return Measurement(stage, check, len(violations), format_names(violations, 5))
