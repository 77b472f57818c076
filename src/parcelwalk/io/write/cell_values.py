"""Lossless conversion of Arrow columns to the types that CSV files, workbooks and GDAL formats support."""

import datetime
import json
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

_MAX_EXACT_DIGITS = 15
_MIN_SHEET_DATE = datetime.date(1900, 3, 1)


def _format_values(column: pa.ChunkedArray, format_value: Callable[[Any], str]) -> pa.ChunkedArray:
    return pa.chunked_array(
        [[None if value is None else format_value(value) for value in column.to_pylist()]], pa.string()
    )


def _to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _is_list(data_type: pa.DataType) -> bool:
    return bool(
        pa.types.is_list(data_type) or pa.types.is_large_list(data_type) or pa.types.is_fixed_size_list(data_type)
    )


def _is_joinable(data_type: pa.DataType) -> bool:
    return bool(pa.types.is_primitive(data_type)) or data_type in (pa.string(), pa.large_string(), pa.null())


def _has_null_items(lists: pa.ChunkedArray) -> bool:
    return bool(pc.list_flatten(lists).null_count)


def _truncate_nanoseconds(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cast a nanosecond `column` to microseconds, the resolution of Python's datetime types."""
    data_type = column.type
    if getattr(data_type, "unit", None) != "ns":
        return column
    if pa.types.is_timestamp(data_type):
        return column.cast(pa.timestamp("us", data_type.tz), safe=False)
    return column.cast(pa.duration("us") if pa.types.is_duration(data_type) else pa.time64("us"), safe=False)


def _normalize_type(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Decode a dictionary, cast string variants and binary views to the base types, and format durations as text."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if column.type in (pa.large_string(), pa.string_view(), pa.null()):
        return column.cast(pa.string())
    if column.type == pa.binary_view():
        return column.cast(pa.binary())
    if pa.types.is_duration(column.type) or pa.types.is_interval(column.type):
        return _format_values(_truncate_nanoseconds(column), str)
    return column


def to_scalar_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return `column` with one scalar per row: lists are joined, other nested values are JSON, and bytes are hex."""
    column = _normalize_type(column)
    data_type = column.type
    if isinstance(data_type, pa.BaseExtensionType):
        return _format_values(column, str)
    if _is_list(data_type) and _is_joinable(data_type.value_type) and not _has_null_items(column):
        return pc.binary_join(column.cast(pa.list_(pa.string())), "; ")
    if pa.types.is_nested(data_type):
        return _format_values(column, _to_json)
    if pa.types.is_binary(data_type) or pa.types.is_large_binary(data_type) or pa.types.is_fixed_size_binary(data_type):
        return _format_values(column, bytes.hex)
    return column


def _has_excess_digits(column: pa.ChunkedArray, max_digits: int) -> bool:
    """Return True if `column` is integer or decimal, and a value has more than `max_digits` integer digits."""
    if not (pa.types.is_integer(column.type) or pa.types.is_decimal(column.type)):
        return False
    return any(abs(bound or 0) >= 10**max_digits for bound in pc.min_max(column).as_py().values())


def to_sheet_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return `column` as scalars for a worksheet.

    A column with numbers of more than 15 digits, such as parcel ids, or dates before March 1900 is cast to strings,
    because a worksheet cannot represent those values exactly.
    """
    column = _truncate_nanoseconds(to_scalar_column(column))
    data_type = column.type
    if pa.types.is_floating(data_type):
        column = column.cast(pa.float64())
        return pc.if_else(pc.is_nan(column), None, column)
    if pa.types.is_date(data_type) or pa.types.is_timestamp(data_type):
        earliest = pc.min(column.cast(pa.date32(), safe=False)).as_py()
        return column.cast(pa.string()) if earliest and earliest < _MIN_SHEET_DATE else column
    return column.cast(pa.string()) if _has_excess_digits(column, _MAX_EXACT_DIGITS) else column


def to_gdal_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return `column` in a type that GDAL stores losslessly.

    GDAL stores unsigned and decimal numbers as floating-point, and a null list item as 0. Columns whose values would
    change are converted to strings.
    """
    column = _normalize_type(column)
    if not pa.types.is_signed_integer(column.type) and _has_excess_digits(column, _MAX_EXACT_DIGITS):
        return column.cast(pa.string())
    return _format_values(column, _to_json) if _is_list(column.type) and _has_null_items(column) else column
