"""Parsing of locale-formatted numbers. The decimal mark is inferred per column, never per value."""

import re
import unicodedata
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from parcelwalk.errors import InputError
from parcelwalk.io.read.arrays import is_numeric_type, map_distinct_values, set_null_where, to_contiguous_array
from parcelwalk.io.read.codes import to_codes

_MISSING_VALUE_TOKENS = {"-", "–", "—", ".", "..", "na", "n/a", "#n/a", "nan", "null", "none", "\\n", "<null>", "<na>"}
_GROUP_SPACE_PATTERN = re.compile(r"(?<=\d)[ '’](?=\d{3}(?!\d))")
_CURRENCY_PATTERN = re.compile(r"^([+-]?)[$€£₩¥] ?| ?[$€£₩¥]$")
_PATTERN_BY_DECIMAL_MARK = {
    decimal: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:(?:\{group}\d{{3}})*|(?:\{group}\d\d)+\{group}\d{{3}}))(?:\{decimal}\d*)?"
        rf"|\{decimal}\d+)(?:e[+-]?\d+)?",
        re.ASCII,
    )
    for decimal, group in (".,", ",.")
}
_SIMPLE_NUMBER_PATTERN = r"^-?[0-9]+(\.[0-9]+)?$"


def _normalize_number(text: str) -> str | None:
    """Remove currency signs and the spaces or apostrophes between digit groups. Return None for a missing value."""
    text = unicodedata.normalize("NFKC", text).strip().lower().replace("−", "-")
    if text.startswith("(") and text.endswith(")"):
        text = f"-{text[1:-1]}"
    return None if text in _MISSING_VALUE_TOKENS else _CURRENCY_PATTERN.sub(r"\1", _GROUP_SPACE_PATTERN.sub("", text))


def is_number(text: str) -> bool:
    """Return True if `text` is a number with either decimal mark."""
    normalized = _normalize_number(text)
    return normalized is not None and any(
        pattern.fullmatch(normalized) for pattern in _PATTERN_BY_DECIMAL_MARK.values()
    )


@dataclass
class NumberParser:
    """Parses one column in batches, and requires the same decimal mark in all of them."""

    column_label: str
    """The file and column name, for error messages."""
    separator: str | None = None
    """The file's field separator. A semicolon indicates a locale in which `1.200` may mean 1200."""
    _decimal_mark: str | None = None

    def parse_values(self, values: pa.Array | pa.ChunkedArray) -> pa.Array:
        """Return `values` as float64. Blanks, dashes and `NA` become null; other text raises `InputError`."""
        values = to_contiguous_array(values)
        if is_numeric_type(values.type) or pa.types.is_null(values.type):
            values = values.cast(pa.float64(), safe=False)
            return set_null_where(values, pc.is_nan(values))
        values = to_codes(values, column_label=self.column_label)
        is_simple = not pc.match_substring_regex(values, _SIMPLE_NUMBER_PATTERN).false_count
        if is_simple and self._decimal_mark != "," and not pc.match_substring_regex(values, r"\.[0-9]{3}$").true_count:
            self._decimal_mark = "." if pc.match_substring(values, ".").true_count else self._decimal_mark
            return values.cast(pa.float64())
        normalized = {text: _normalize_number(text) for text in values.drop_null().unique().to_pylist()}
        self._infer_decimal_mark({text: number for text, number in normalized.items() if number is not None})
        translation = str.maketrans({".": None, ",": "."} if self._decimal_mark == "," else {",": None})
        return map_distinct_values(values, lambda text: (normalized[text] or "").translate(translation) or None).cast(
            pa.float64()
        )

    def _infer_decimal_mark(self, numbers: dict[str, str]) -> None:
        """Set `_decimal_mark` from `numbers`, which maps each distinct value to its normalized form."""
        example_by_mark = {self._decimal_mark: "earlier rows"} if self._decimal_mark else {}
        for text, number in numbers.items():
            marks = [mark for mark, pattern in _PATTERN_BY_DECIMAL_MARK.items() if pattern.fullmatch(number)]
            if not marks:
                raise InputError(
                    f"{self.column_label} holds {text!r}, which is not a number. Correct it or leave it blank."
                )
            if len(marks) == 1:
                example_by_mark.setdefault(marks[0], repr(text))
        if len(example_by_mark) > 1:
            raise InputError(
                f"{self.column_label} mixes decimal points ({example_by_mark['.']}) and decimal commas "
                f"({example_by_mark[',']}). Save it with one decimal mark."
            )
        self._decimal_mark = next(iter(example_by_mark), None) or self._guess_decimal_mark(list(numbers.values()))

    def _guess_decimal_mark(self, numbers: list[str]) -> str | None:
        """Return the decimal mark of `numbers` in which exactly three digits follow every mark. Raise if it is
        ambiguous.
        """
        with_points, with_commas = ([number for number in numbers if mark in number] for mark in ".,")
        if not with_points and not with_commas:
            return None
        unmarked_values = [abs(float(number)) for number in numbers if "." not in number and "," not in number]
        has_ungrouped_thousands = max(unmarked_values, default=0) >= 1000
        uses_semicolons = self.separator == ";"
        if with_commas and not with_points and (has_ungrouped_thousands or not uses_semicolons):
            return "," if uses_semicolons else "."
        is_likely_grouped = len(with_points) >= 3 and any(unmarked_values)  # fractions rarely all have three digits
        if with_points and not with_commas and (has_ungrouped_thousands or not (uses_semicolons or is_likely_grouped)):
            return "."
        raise InputError(
            f"{self.column_label} holds {(with_points or with_commas)[0]!r}, in which the mark may be a decimal mark "
            "or a thousands separator. Save the numbers without thousands separators, or as a workbook."
        )


def parse_numbers(
    values: pa.Array | pa.ChunkedArray, column_label: str = "A column", *, separator: str | None = None
) -> pa.Array:
    """Return `values` as float64. `column_label` appears in errors, and `separator` is `LoadedTable.separator`."""
    return NumberParser(column_label, separator).parse_values(values)
