"""Reject columns that would silently give a wrong result: rounded ids, ids used as classes, and negative weights."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from parcelwalk.core.progress import log
from parcelwalk.core.records import MAX_CLASS_COUNT
from parcelwalk.errors import InputError, format_names
from parcelwalk.io.read.arrays import get_byte_range
from parcelwalk.io.read.codes import to_codes

_REEXPORT_HINT = (
    "which cannot be repaired. Export the ids again from the original, as text, and do not save them in Excel"
)
_SCIENTIFIC_PATTERN = r"^\d([.,]\d+[eE]\+?|[eE]\+)\d\d?$"
_MONTH_PATTERN = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_DATE_PATTERN = rf"^(\d\d?-{_MONTH_PATTERN}|{_MONTH_PATTERN}-\d\d|\d\d?월 \d\d?일)$"
_MIN_ID_SAMPLE_SIZE = 8
_NUMBER_FORMATS = {r"^\d+\.0+$": r"\.0+$", r"^[1-9]\d{0,2}(,\d{3})*$": ","}
"""Each pattern of integers as pandas or a spreadsheet formats them, with the pattern of the characters to remove."""


def _find_first_match(values: pa.Array, pattern: str) -> str | None:
    is_match = pc.match_substring_regex(values, pattern)
    return str(values.filter(is_match)[0].as_py()) if is_match.true_count else None


def validate_weights(weights: pa.Array, column_label: str) -> pa.Array:
    """Return `weights`. Raise `InputError`, naming `column_label`, if one is negative or not finite."""
    extremes = pc.min_max(weights).as_py()
    for value in filter(None, extremes.values()):
        if not 0 <= value < float("inf"):
            cause = "negative" if value < 0 else "not finite"
            raise InputError(
                f"{column_label} contains {value:g}, which is {cause}. A count or weight must be 0 or more."
            )
    return weights


class IdParser:
    """Converts batches of ids to strings, and detects long ids that have lost digits."""

    def __init__(self, column_label: str) -> None:
        self._column_label = column_label
        self._sampled_ids: list[str] = []
        self._may_be_rounded = True
        self._has_warned = False
        self._candidate_formats = dict(_NUMBER_FORMATS)

    def parse_ids(self, values: pa.Array) -> pa.Array:
        """Return `values` as strings without number formatting. Raise `InputError` for scientific notation."""
        ids = to_codes(values, column_label=self._column_label)
        if get_byte_range(ids)[0] < ord("0"):
            ids = self._strip_number_formatting(ids)
            if example := _find_first_match(ids, _SCIENTIFIC_PATTERN):
                raise InputError(
                    f"{self._column_label} contains ids in scientific notation, such as {example}, {_REEXPORT_HINT}."
                )
            if not self._has_warned and (example := _find_first_match(ids, _DATE_PATTERN)):
                self._has_warned = True
                log.warning(
                    f"{self._column_label} contains ids such as {example!r}, which a spreadsheet converted to dates."
                )
        if self._may_be_rounded:
            stride = max(1, len(ids) // 50)
            batch_sample = [
                text for start in range(0, len(ids), stride) for text in ids.slice(start, 4).to_pylist() if text
            ]
            self._sampled_ids = list(dict.fromkeys([*self._sampled_ids, *batch_sample]))[-1000:]
            self._may_be_rounded = all(
                text.isascii() and text.isdigit() and 16 < len(text) < 40 for text in self._sampled_ids
            )
            self._may_be_rounded = self._may_be_rounded and (self.has_zeroed_digits or self._are_exact_floats)
        return ids

    def _strip_number_formatting(self, ids: pa.Array) -> pa.Array:
        for pattern, removal_pattern in list(self._candidate_formats.items()):
            if pc.match_substring_regex(ids, pattern).false_count:
                del self._candidate_formats[pattern]
            else:
                ids = pc.replace_substring_regex(ids, removal_pattern, "")
        return ids

    @property
    def has_zeroed_digits(self) -> bool:
        """Whether every sampled id has only zeros after the 15 significant digits that a spreadsheet keeps."""
        return (
            self._may_be_rounded
            and bool(self._sampled_ids)
            and not any(text[15:].strip("0") for text in self._sampled_ids)
        )

    @property
    def _are_exact_floats(self) -> bool:
        return all(int(text) > 2**56 and int(float(text)) == int(text) for text in self._sampled_ids)

    def reject_float_rounding(self) -> None:
        """Raise `InputError` if a conversion to float64 rounded the ids. Call this after the last batch."""
        if self._may_be_rounded and len(self._sampled_ids) >= _MIN_ID_SAMPLE_SIZE and self._are_exact_floats:
            raise self.create_rounding_error()

    def create_rounding_error(self) -> InputError:
        """Return the error for ids whose last digits were rounded."""
        return InputError(
            f"{self._column_label} contains ids whose last digits were rounded, such as {self._sampled_ids[0]}, "
            f"{_REEXPORT_HINT}."
        )


class ClassCounter:
    """Counts the rows of each class, and raises `InputError` once the classes exceed `MAX_CLASS_COUNT`."""

    def __init__(self, column_label: str, option: str, columns: list[str]) -> None:
        self.column_label = column_label
        self.row_counts: dict[str, int] = {}
        self._suggestion = f"Name another with {option}. Choose from: {format_names(columns)}"

    def add_batch(self, classes: pa.Array) -> None:
        """Add the non-null values of `classes` to the counts."""
        counts = classes.value_counts()
        for code, row_count in zip(counts.field(0).to_pylist(), counts.field(1).to_pylist(), strict=True):
            if code is not None:
                self.row_counts[code] = self.row_counts.get(code, 0) + row_count
        if len(self.row_counts) > MAX_CLASS_COUNT:
            raise InputError(
                f"{self.column_label} has {len(self.row_counts):,} distinct values or more, and the limit is "
                f"{MAX_CLASS_COUNT:,} classes. It looks like an id or a measurement, not a class. {self._suggestion}."
            )

    def reject_id_column(self, *, allows_one_row_per_class: bool) -> None:
        """Raise `InputError` if the column has so many distinct values per row that it is an id or a measurement.

        Set `allows_one_row_per_class` for an input that may validly have that layout: a dissolved layer or a table of
        weights.
        """
        row_count = sum(self.row_counts.values())
        are_long_numbers = all(re.fullmatch(r"[\d-]{10,}", code) for code in self.row_counts)
        min_class_count = 10 if are_long_numbers else 500 if allows_one_row_per_class else 50
        if (
            len(self.row_counts) >= min_class_count
            and len(self.row_counts) > (0.2 if are_long_numbers else 0.9) * row_count
        ):
            raise InputError(
                f"{self.column_label} has {len(self.row_counts):,} distinct values in {row_count:,} rows, so it is "
                f"an id or a measurement, not a class. {self._suggestion}."
            )
