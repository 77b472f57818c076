"""Read the rows of a returned field sheet, under the headings of either language."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

from parcelwalk.errors import InputError, format_names
from parcelwalk.io.read.base import InputFile, Part, ReadOptions
from parcelwalk.io.read.codes import normalize_text
from parcelwalk.io.read.datasets import open_part
from parcelwalk.io.read.name_lookup import find_column_index
from parcelwalk.review.field_sheets.translations import LANGUAGES, get_heading
from parcelwalk.schemas.inspections import FORM_COLUMNS

type SheetRow = dict[str, str | None]
"""The cells of a row by English column name, with None for a blank or a missing column."""

_COLUMN_NAMES = ("key", "key_backup", "source", "target", "last_outcome", *(column.name for column in FORM_COLUMNS))
_MAX_EXACT_FLOAT = 1e15


@dataclass(frozen=True)
class ReturnedSheet:
    """The data rows of one file, and the number of its other rows, such as totals, by reason."""

    name: str
    rows: list[SheetRow]
    dropped_counts: dict[str, int]


def _format_cell(value: object) -> str | None:
    if isinstance(value, float):
        if math.isnan(value):
            return None
        return f"{value:.14E}" if abs(value) >= _MAX_EXACT_FLOAT else f"{value:.15g}"
    return None if value is None else normalize_text(str(value))


def _find_columns(part: Part, key_column: str | None) -> dict[str, int]:
    """Return the index of each column that `part` has. The language of the outcome's heading takes precedence."""

    def find_index(heading: str) -> int | None:
        return find_column_index(heading, part.columns, part.name)

    outcome_headings = {language: get_heading("outcome", language) for language in LANGUAGES}
    sheet_languages = [language for language, heading in outcome_headings.items() if find_index(heading) is not None]
    if len(sheet_languages) != 1:
        raise InputError(
            f"{part.name}: it needs exactly one column named {' or '.join(outcome_headings.values())}, and has: "
            f"{format_names(part.columns)}. Fill in a file that worklist or sample wrote."
        )
    indices = {}
    for name in _COLUMN_NAMES:
        headings = [get_heading(name, language) for language in (*sheet_languages, *LANGUAGES)]
        headings += [key_column] if name == "key" and key_column else []
        if (index := next((index for index in map(find_index, headings) if index is not None), None)) is not None:
            indices[name] = index
    if indices.keys().isdisjoint({"key", "key_backup"}):
        raise InputError(
            f"{part.name}: it has no column of parcel ids. Name it {get_heading('key', *sheet_languages)}."
        )
    return indices


def read_field_sheet(
    file: InputFile, options: ReadOptions, key_column: str | None, temporary_directory: Path
) -> ReturnedSheet:
    """Read `file`, whose ids are under the heading of `key`, or under the result's `key_column`."""
    # Only these headings locate the table, so that a second sheet with outcomes is reported and never skipped.
    headings = [get_heading(name, language) for name in ("key", "outcome") for language in LANGUAGES]
    options = replace(options, columns=(*headings, *filter(None, [key_column])))
    part = open_part(file, options, temporary_directory)
    indices = _find_columns(part, key_column)
    unique_indices = sorted(set(indices.values()))
    rows = []
    for batch in part.iter_batches(unique_indices):
        columns = [batch.columns[unique_indices.index(index)].to_pylist() for index in indices.values()]
        rows += [
            dict.fromkeys(_COLUMN_NAMES) | dict(zip(indices, map(_format_cell, cells), strict=True))
            for cells in zip(*columns, strict=True)
        ]
    return ReturnedSheet(part.name, rows, dict(part.dropped))
