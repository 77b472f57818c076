"""Resolve which columns of an input are read, and the role of each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from parcelwalk.core.options import SideName
from parcelwalk.errors import InputError, format_names
from parcelwalk.io.read.base import Part, ReadOptions
from parcelwalk.io.read.codes import to_codes
from parcelwalk.io.read.datasets import Dataset, select_table_parts
from parcelwalk.io.read.name_lookup import deduplicate_names, find_column_index, require_column_index
from parcelwalk.korea.codes import CodeList
from parcelwalk.korea.products import ColumnSamples, detect_product

type Converter = Callable[[pa.Array], pa.Array]
type Columns = dict[str, pa.Array]


@dataclass(frozen=True, kw_only=True)
class ColumnRequest:
    """The columns that are required from one input."""

    class_columns: Mapping[SideName, str | None]
    """For each side whose classes the input contains, the column name from the options, or None."""
    key: str | None = None
    requires_key: bool = False
    requires_geometry: bool = False


@dataclass(kw_only=True)
class Selection:
    """A dataset with its columns resolved. `KoreanSelection` detects them instead, and adds derived columns."""

    dataset: Dataset
    indices_by_part: dict[Part, dict[str, int]]
    """For each part, the index of each selected column, by its name in `schemas.ingest.ROWS`."""
    keep_columns: list[str] = field(default_factory=list)
    code_lists: dict[SideName, CodeList] = field(default_factory=dict)
    """The official code list of each side, under the Korean profile."""

    def is_selected(self, name: str) -> bool:
        """Return whether the column `name` is selected in any part."""
        return any(name in column_indices for column_indices in self.indices_by_part.values())

    def get_input_column_name(self, name: str) -> str | None:
        """Return the input's name for the selected column `name`, or None if it is not selected."""
        return next(
            (
                part.columns[column_indices[name]]
                for part, column_indices in self.indices_by_part.items()
                if name in column_indices
            ),
            None,
        )

    def has_input_column(self, column: str) -> bool:
        """Return whether the input has a column named `column`."""
        first_part = self.dataset.parts[0]
        return find_column_index(column, first_part.columns, first_part.name) is not None

    def add_column(self, name: str, column: str) -> None:
        """Select the input's `column` under the output name `name`."""
        for part, column_indices in self.indices_by_part.items():
            column_indices[name] = require_column_index(column, part.columns, part.name)

    def create_class_converter(self, part: Part, side: SideName, column_label: str) -> Converter:
        """Return the function that converts the class column of `side` in `part` to codes."""
        return lambda values: to_codes(values, column_label=column_label)

    def expand_prefixes(self, prefixes: Sequence[str]) -> set[str]:
        """Return every id prefix to keep, for the requested `prefixes`."""
        return set(prefixes)

    def finalize_batch(self, part: Part, columns: Columns) -> Columns:
        """Return the batch `columns` of `part`, ready to write. Subclasses derive columns and drop rows here."""
        return columns

    def get_metadata(self) -> dict[str, object]:
        """Return the input's formats, encodings, layers and file names, for the summary."""
        parts = self.dataset.parts
        values_by_key: dict[str, list[str | None]] = {
            "format": [part.format for part in parts],
            "encoding": [part.encoding for part in parts],
            "layer": [part.layer for part in parts if part.layer != part.file.path.stem],
        }
        metadata = {
            name: format_names(dict.fromkeys(filter(None, values)))
            for name, values in values_by_key.items()
            if any(values)
        }
        return {**metadata, "files": [part.name for part in parts]}


def find_requested_columns(part: Part, column_request: ColumnRequest) -> dict[str, int]:
    """Return the index in `part`, by role, of each column that `column_request` names."""
    requested_columns = [
        ("key", column_request.key, "the id"),
        *((side, name, f"--{side}-class") for side, name in column_request.class_columns.items()),
    ]
    return {
        role: require_column_index(name, part.columns, part.name, purpose)
        for role, name, purpose in requested_columns
        if name
    }


def reject_key_as_class(part: Part, column_indices: Mapping[str, int]) -> None:
    """Raise `InputError` if `column_indices` uses one column of `part` as both the id and a class."""
    for side in ("source", "target"):
        if side in column_indices and column_indices[side] == column_indices.get("key"):
            other_names = format_names(
                name for index, name in enumerate(deduplicate_names(part.columns)) if index != column_indices[side]
            )
            raise InputError(
                f"{part.name}: {part.columns[column_indices[side]]!r} is the id, and cannot also be the class. "
                f"Name another --{side}-class. Choose from: {other_names}."
            )


def _create_missing_class_error(part: Part, side: SideName) -> InputError:
    suggestion = f"Name it with --{side}-class"
    if product := detect_product(part, ColumnSamples(part)).product:
        suggestion = f"This is the Korean {product}: add --profile korea, or name it with --{side}-class"
    elif part.has_geometry:
        suggestion += f"; if it is in a separate table, add --{side}-table"
    choices = format_names(deduplicate_names(part.columns))
    return InputError(f"{part.name}: the column of {side} classes is not named. {suggestion}. Choose from: {choices}.")


def select_columns(
    name: str, parts: Sequence[Part], read_options: ReadOptions, column_request: ColumnRequest
) -> Selection:
    """Select the columns that `column_request` names in `parts`. `name` labels the input in messages."""
    table_parts = select_table_parts(parts, read_options)
    for side, column in column_request.class_columns.items():
        if not column:
            raise _create_missing_class_error(table_parts[0], side)
    indices_by_part = {part: find_requested_columns(part, column_request) for part in table_parts}
    reject_key_as_class(table_parts[0], indices_by_part[table_parts[0]])
    return Selection(dataset=Dataset(name, table_parts, read_options), indices_by_part=indices_by_part)
