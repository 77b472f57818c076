"""Import returned field sheets into the inspection ledger."""

import datetime
import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from parcelwalk.core.command_options import RecordOptions
from parcelwalk.core.formatting import format_count, format_input_row_counts, join_blocks
from parcelwalk.core.option_fields import validate_keywords
from parcelwalk.core.options import SIDES
from parcelwalk.core.progress import log
from parcelwalk.errors import InputError, format_names
from parcelwalk.io.read.base import InputFile, ReadOptions
from parcelwalk.io.read.datasets import resolve_files
from parcelwalk.io.write.staging import create_temporary_directory
from parcelwalk.review.field_sheets.dates import DateParser
from parcelwalk.review.field_sheets.keys import ParcelIndex, get_display_key
from parcelwalk.review.field_sheets.read import ReturnedSheet, SheetRow, read_field_sheet
from parcelwalk.review.field_sheets.translations import OUTCOME_LABELS, parse_outcome
from parcelwalk.review.ledger import Conflict, Entry, append_inspections
from parcelwalk.review.listing import Listing
from parcelwalk.schemas.inspections import OUTCOMES

_MAX_NAMED_KEYS = 10
_WARNINGS = {
    "incomplete": "a date or note but no outcome, which counts as not visited",
    "unverified": "an id that is not on the worklist, recorded as an unlisted parcel",
    "changed": "other classes than the result has now, recorded for the classes in the file",
}


@dataclass(frozen=True)
class RecordResult:
    """What `record` appended to the `ledger`, and what it rejected."""

    ledger: Path
    recorded: dict[str, int]
    """The number of new entries by outcome."""
    duplicates: int
    """The number of rows that the ledger already had."""
    conflicts: list[Conflict]
    errors: list[str]
    """A message for each row or file that was not recorded."""
    input_summaries: list[str]

    def __str__(self) -> str:
        counts = ", ".join(f"{count:,} {outcome}" for outcome, count in self.recorded.items() if count)
        lines = [f"Recorded {format_count(sum(self.recorded.values()), 'outcome')}{f': {counts}' * bool(counts)}."]
        if self.duplicates:
            lines.append(f"Already in the ledger: {self.duplicates:,}.")
        conflict_lines = [
            f"  {conflict.effective['key']}: {_describe_entry(conflict.effective)} replaces "
            f"{_describe_entry(conflict.superseded)}"
            for conflict in self.conflicts
        ]
        heading = f"Conflicting outcomes for {format_count(len(self.conflicts), 'parcel')}. Both are kept:"
        return join_blocks(
            self.input_summaries,
            lines,
            [heading, *conflict_lines] if self.conflicts else [],
            [f"Ledger: {self.ledger}"] if self.ledger.exists() else [],
        )


def _describe_entry(entry: Entry) -> str:
    details = ", ".join(filter(None, (entry["inspected_on"], entry["inspector"], entry["file_name"])))
    return f"{entry['outcome']} ({details})"


@dataclass
class _Batch:
    """The entries, error messages and row counts of the files that have been read."""

    entries: list[Entry] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    input_summaries: list[str] = field(default_factory=list)


class _RowParser:
    """Converts the visited rows of one sheet to ledger entries. `flagged_keys` has ids by key of `_WARNINGS`."""

    def __init__(self, listing: Listing, rows: list[SheetRow], date_order: str | None) -> None:
        self._listing = listing
        self._parcel_index = ParcelIndex(listing, rows)
        date_texts = [row["inspected_on"] for row in rows if row["inspected_on"]]
        self._date_parser = DateParser(date_texts, date_order, datetime.datetime.now(datetime.UTC).date())
        self._class_codes: dict[str, dict[str, str]] = {}
        for side in SIDES:
            vocabulary = listing.build_vocabulary(side)
            code_by_text = vocabulary.build_code_mapping(sorted({row[side] or "" for row in rows}), is_numeric=True)
            known_codes = {*vocabulary.codes, *vocabulary.labels}
            self._class_codes[side] = {text: code for text, code in code_by_text.items() if code in known_codes}
        self.flagged_keys: dict[str, list[str]] = {name: [] for name in _WARNINGS}

    def _resolve_pair(self, row: SheetRow, key: str, parcels: list[dict[str, Any]]) -> dict[str, Any]:
        """Return the source, target and score with which the parcel was inspected. The sheet's classes come first."""
        classes: dict[str, Any] = {}
        for side in SIDES:
            if text := row[side]:
                if text not in self._class_codes[side]:
                    raise InputError(
                        f"the result has no {side} class {text!r}. Correct it, or clear it to use the parcel's class"
                    )
                classes[side] = self._class_codes[side][text]
        for parcel in parcels:
            if all(parcel[side] and parcel[side] == classes.get(side, parcel[side]) for side in SIDES):
                return {name: parcel[name] for name in (*SIDES, "score")}
        if not parcels and self._listing.has_all_parcels:
            raise InputError("the result has no parcel with this id. Check the id, and that RESULT is the right one")
        if len(classes) < len(SIDES):
            raise InputError("the parcel is not on the worklist with these classes. Fill in its source and target")
        self.flagged_keys["changed" if parcels else "unverified"].append(key)
        return classes

    def parse_row(self, row: SheetRow) -> Entry:
        """Return the entry for `row`, whose outcome is not blank. Raise `InputError` if it is invalid."""
        if not (outcome := parse_outcome(row["outcome"] or "")):
            choices = (f"{code} ({label})" for code, label in OUTCOME_LABELS["ko"].items())
            raise InputError(f"unknown outcome {row['outcome']!r}. Choose from: {format_names(choices)}")
        inspected_on = row["inspected_on"] and self._date_parser.parse_date(row["inspected_on"])
        key, parcels = self._parcel_index.resolve_key(row)
        return self._resolve_pair(row, key, parcels) | {
            "key": key,
            "outcome": outcome,
            "inspected_on": inspected_on,
            "inspector": row["inspector"],
            "note": row["note"],
            "last_outcome": parse_outcome(row["last_outcome"] or ""),
            "row_numbering": self._listing.row_numbering,
        }


def _parse_sheet(sheet: ReturnedSheet, listing: Listing, date_order: str | None, batch: _Batch) -> None:
    """Add the entries, errors and row counts of `sheet` to `batch`, and log a warning per kind of doubtful row."""
    parser = _RowParser(listing, [row for row in sheet.rows if row["outcome"]], date_order)
    entry_count, dropped_counts = 0, Counter(sheet.dropped_counts)
    for row_number, row in enumerate(sheet.rows, 1):
        if not row["outcome"]:
            dropped_counts["not visited"] += 1
            if row["inspected_on"] or row["note"]:
                parser.flagged_keys["incomplete"].append(get_display_key(row))
            continue
        try:
            batch.entries.append(parser.parse_row(row) | {"file_name": sheet.name})
            entry_count += 1
        except InputError as error:
            batch.errors.append(f"{sheet.name}, data row {row_number:,} (id {get_display_key(row)}): {error}.")
            dropped_counts["rejected"] += 1
    batch.input_summaries.append(format_input_row_counts(sheet.name, entry_count, dropped_counts))
    for name, keys in parser.flagged_keys.items():
        if keys:
            subject = format_count(len(keys), "row has", "rows have")
            log.warning("%s: %s %s: %s.", sheet.name, subject, _WARNINGS[name], format_names(keys, _MAX_NAMED_KEYS))


@validate_keywords(RecordOptions)
def record(
    result: str | os.PathLike[str],
    *files: str | os.PathLike[str],
    layer: str | None = None,
    encoding: str | None = None,
    date_order: Literal["ymd", "dmy", "mdy"] | None = None,
    ledger: str | Path | None = None,
) -> RecordResult:
    """Append the outcomes in `files`, which are filled-in worklists or samples, to the ledger of `result`.

    Each of `files` may be a directory, zip or glob. A blank outcome means not visited, and importing a file again
    changes nothing. An invalid row or file is reported in `errors` of the return value, and the others are recorded.

        record("result", "visits.xlsx")
    """
    if not files:
        raise InputError("record needs at least one file of outcomes.")
    listing, batch = Listing.from_result(result), _Batch()
    ledger_path = listing.resolve_ledger(ledger)
    options = ReadOptions(layer=layer, encoding=encoding)
    with create_temporary_directory() as temporary_directory:
        input_files: list[InputFile] = []
        for source in files:
            try:
                input_files += resolve_files(os.fspath(source), temporary_directory)  # type: ignore[arg-type]
            except InputError as error:
                batch.errors.append(str(error))
        for file in input_files:
            try:
                sheet = read_field_sheet(file, options, listing.key_column, temporary_directory)
            except InputError as error:
                batch.errors.append(str(error))
            else:
                _parse_sheet(sheet, listing, date_order, batch)
    if not batch.input_summaries:
        raise InputError("\n".join(batch.errors))
    appended = append_inspections(ledger_path, batch.entries)
    counts = Counter(entry["outcome"] for entry in appended.appended)
    return RecordResult(
        ledger=ledger_path,
        recorded={outcome: counts[outcome] for outcome in OUTCOMES},
        duplicates=appended.duplicate_count,
        conflicts=appended.conflicts,
        errors=batch.errors,
        input_summaries=batch.input_summaries,
    )
