"""The classes that declare columns, tables and checks. Arrow schemas, expectations and the data dictionary use them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import pyarrow as pa

TEXT = pa.string()
TEXT_LIST = pa.list_(pa.string())
INTEGER = pa.int64()
FLOAT = pa.float64()
FLOAT_LIST = pa.list_(pa.float64())
BOOLEAN = pa.bool_()
WKB = pa.binary()

INTERNAL_ERROR_REMEDIATION = "This is an internal error in parcelwalk, not a data error. Report it with checks.json."
"""The remediation of a check that no input should fail."""
RETRY_REMEDIATION = "Run again. If it recurs, it is an internal error in parcelwalk: report it with checks.json."
"""The same, for a check that a transient failure can also cause."""


@dataclass(frozen=True)
class Column:
    """A column declaration. An optional column is present only for some inputs."""

    name: str
    type: pa.DataType
    description: str
    is_optional: bool = False


@dataclass(frozen=True)
class Table:
    """The declaration of the file `<name>.parquet`, which may have additional columns, such as those of `--keep`."""

    name: str
    row_description: str
    """What one row represents."""
    columns: tuple[Column, ...]
    is_optional: bool = False
    """Whether the file is written only for some inputs."""

    def transpose_rows(self, rows: Sequence[Sequence[Any]]) -> dict[str, list[Any]]:
        """Convert `rows`, each with one value per declared column in order, to the mapping that `to_arrow` accepts."""
        return {column.name: [row[index] for row in rows] for index, column in enumerate(self.columns)}

    def to_arrow(self, values: Mapping[str, Any] | pa.Table) -> pa.Table:
        """Return `values` as an Arrow table: the declared columns in their order and types, then any others."""
        input_columns = (
            dict(zip(values.column_names, values.columns, strict=True)) if isinstance(values, pa.Table) else values
        )
        declared_columns = {
            column.name: _cast_values(input_columns[column.name], column.type)
            for column in self.columns
            if column.name in input_columns or not column.is_optional
        }
        return pa.table(
            {
                **declared_columns,
                **{name: input_columns[name] for name in input_columns if name not in declared_columns},
            }
        )


def _cast_values(values: Any, data_type: pa.DataType) -> Any:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values.cast(data_type)
    return pa.array(values, data_type, from_pandas=True)  # NaN becomes null


@dataclass(frozen=True, kw_only=True)
class Check:
    """A metric computed in SQL, its bounds, and the remediation to show when a bound is violated."""

    name: str
    """A name that is unique across all suites. The config overrides a bound by this name."""
    description: str
    """The metric as a noun phrase: `the share of the source's rows with a blank class`."""
    metric: str
    """A SELECT that yields one number, or null if the check does not apply. An optional second column is text that
    names the offending items. Each Parquet and JSON file of the stage is available as a view named for its stem.
    """
    remediation: str
    zero_message: str = ""
    """The message to use if the check fails with the value 0."""
    minimum: float | None = None
    maximum: float | None = None
    warn_above: float | None = None
    """The threshold above which a value that is within the bounds gives a warning."""
    severity: Literal["gate", "warning", "fault"] = "gate"
    """A failed `gate` stops a refresh and is a warning in a command. A `fault` is an internal error, and stops both."""
    required_views: tuple[str, ...] = ()
    """Views that only some runs have. The check is skipped if one is missing."""
    is_share: bool = False
    """Whether the value is formatted as a percentage."""


@dataclass(frozen=True)
class Suite:
    """The checks at one stage boundary. Each of `tables` is also checked against its declared columns."""

    stage: str
    tables: tuple[Table, ...]
    checks: tuple[Check, ...]
