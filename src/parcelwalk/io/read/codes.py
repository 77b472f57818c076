"""Normalization of ids and class codes.

Strings are never parsed as numbers: `08` differs from `8`. An integer from a numeric column becomes its decimal
digits, and leading zeros are ignored only in comparisons with such a column.
"""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from parcelwalk.errors import InputError
from parcelwalk.io.read.arrays import (
    get_byte_range,
    is_numeric_type,
    is_string_type,
    map_distinct_values,
    set_null_where,
    to_contiguous_array,
)

_INVISIBLE_TRANSLATIONS = dict.fromkeys([0xAD, 0x200B, 0x200E, 0x200F, 0x2060, 0xFEFF]) | {0xA0: " ", 0x202F: " "}
_UNUSUAL_CHARACTER_PATTERN = "[^ -~À-ſ가-힣]"
"""Without a match, text is Latin or Korean and `normalize_text` would only trim spaces, which Arrow does faster."""
_PADDED_INTEGER_PATTERN = r"^0*([0-9]+)(?:\.0+)?$"


def normalize_text(text: str) -> str | None:
    r"""Return `text` in NFC form without surrounding whitespace or invisible characters, or None if it is blank.

    >>> normalize_text(" Fore\u0302t\u00a0"), normalize_text(" ")
    ('Forêt', None)
    """
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE_TRANSLATIONS))
    return text.replace("\r\n", "\n").replace("\0", "").strip() or None


def to_codes(values: pa.Array | pa.ChunkedArray, *, column_label: str = "A column") -> pa.Array:
    """Return the ids or classes in `values`, of any type, as a normalized string array with null for blanks.

    `column_label` identifies the column in error messages.
    """
    values = to_contiguous_array(values)
    data_type = values.type
    if is_string_type(data_type):
        return _normalize_strings(values.cast(pa.string()))
    if pa.types.is_floating(data_type):
        return _format_floats(values, column_label)
    if pa.types.is_decimal(data_type):
        return map_distinct_values(values.cast(pa.string()), _format_decimal)
    try:
        return _normalize_strings(values.cast(pa.string()))
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid) as error:
        raise InputError(
            f"{column_label} holds {data_type}, and not text or numbers. Choose another column."
        ) from error


def _normalize_strings(values: pa.Array) -> pa.Array:
    min_byte, max_byte = get_byte_range(values)
    if max_byte > 127 or min_byte < 32:
        encoded = values.dictionary_encode()
        if pc.match_substring_regex(encoded.dictionary, _UNUSUAL_CHARACTER_PATTERN).true_count:
            return map_distinct_values(encoded, normalize_text)
    if min_byte == 32:
        values = pc.ascii_trim_whitespace(values)
    return set_null_where(values, pc.equal(values, ""))


def _format_decimal(text: str) -> str:
    digits = f"{Decimal(text):f}"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


def _format_floats(values: pa.Array, column_label: str) -> pa.Array:
    values = values.cast(pa.float32()) if pa.types.is_float16(values.type) else values
    values = set_null_where(values, pc.is_nan(values))
    max_magnitude = pc.max(pc.abs(values)).as_py() or 0
    if max_magnitude >= 2 ** (53 if pa.types.is_float64(values.type) else 24):
        raise InputError(
            f"{column_label} is stored as floating-point numbers, such as {max_magnitude:.5E}, which have lost their "
            "last digits. Export it again from the original, as text."
        )
    is_integer = pc.equal(pc.floor(values), values)
    digits = values.cast(pa.int64(), safe=False).cast(pa.string())
    return pc.if_else(is_integer, digits, values.cast(pa.string())) if is_integer.false_count else digits


def strip_zero_padding(codes: pa.Array) -> pa.Array:
    """Return `codes` as a numeric column would store them: `007` and `7.0` become `7`."""
    return pc.replace_substring_regex(codes, _PADDED_INTEGER_PATTERN, r"\1")


def normalize_codes(codes: pa.Array | pa.ChunkedArray, reference_codes: Iterable[str], *, is_numeric: bool) -> pa.Array:
    """Return the `codes` of a legend or override as strings, with the zero padding of the matching
    `reference_codes`.

    `is_numeric` is True if `reference_codes` came from a numeric column. The type of `codes` gives the same information
    for that side, so pass the column unconverted. A code with no match, or with several, is unchanged.
    """
    string_codes = to_codes(codes)
    if not (is_numeric or is_numeric_type(codes.type)):
        return string_codes
    reference_set = set(reference_codes)
    codes_by_unpadded: dict[str, list[str]] = {}
    for code in reference_set:
        codes_by_unpadded.setdefault(re.sub(_PADDED_INTEGER_PATTERN, r"\1", code), []).append(code)

    def normalize_code(code: str) -> str:
        matches = codes_by_unpadded.get(re.sub(_PADDED_INTEGER_PATTERN, r"\1", code), [])
        return matches[0] if code not in reference_set and len(matches) == 1 else code

    return map_distinct_values(string_codes, normalize_code)
