"""Helpers for Arrow arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray


def to_contiguous_array(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return `values` as a single array without chunks or dictionary encoding."""
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if isinstance(values, pa.ChunkedArray):
        return (
            values.chunk(0) if values.num_chunks == 1 else pa.concat_arrays([pa.nulls(0, values.type), *values.chunks])
        )
    return values


def set_null_where(values: pa.Array, mask: pa.Array) -> pa.Array:
    """Return `values` with null where `mask` is True."""
    return pc.if_else(mask, pa.nulls(1, values.type)[0], values) if mask.true_count else values


def get_offsets_and_data(values: pa.Array) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    """Return zero-copy views of a string or binary array: its `len(values) + 1` offsets, and the buffer they index."""
    _, offsets, data = values.buffers()
    if not len(values):
        return np.zeros(1, np.int32), np.zeros(0, np.uint8)
    return np.frombuffer(offsets, np.int32, len(values) + 1, 4 * values.offset), np.frombuffer(data or b"", np.uint8)


def get_byte_range(values: pa.Array) -> tuple[int, int]:
    """Return the minimum and maximum byte in the string or binary array `values`, or (255, 0) if it has no bytes."""
    offsets, data = get_offsets_and_data(values)
    value_bytes = data[offsets[0] : offsets[-1]]
    return int(value_bytes.min(initial=255)), int(value_bytes.max(initial=0))


def map_distinct_values(values: pa.Array, function: Callable[[Any], str | None]) -> pa.Array:
    """Return a string array of `function` applied to `values`, with one call per distinct value. Nulls are
    preserved.
    """
    encoded = values if pa.types.is_dictionary(values.type) else values.dictionary_encode()
    mapped_values = [None if value is None else function(value) for value in encoded.dictionary.to_pylist()]
    return pa.array(mapped_values, pa.string()).take(encoded.indices)


def is_string_type(data_type: pa.DataType) -> bool:
    """Return True if `data_type` is one of Arrow's string types."""
    return bool(
        pa.types.is_string(data_type) or pa.types.is_large_string(data_type) or pa.types.is_string_view(data_type)
    )


def is_numeric_type(data_type: pa.DataType) -> bool:
    """Return True if `data_type` is an integer, floating-point or decimal type, or a dictionary of one."""
    if pa.types.is_dictionary(data_type):
        data_type = data_type.value_type
    return bool(pa.types.is_integer(data_type) or pa.types.is_floating(data_type) or pa.types.is_decimal(data_type))


def read_numbers_at(
    data: NDArray[np.uint8], offsets: NDArray[np.int64], is_little_endian: NDArray[np.bool_], dtype: str
) -> NDArray[Any]:
    """Return the number of NumPy type `dtype` that starts at each of the byte `offsets` in `data`.

    `offsets` and `is_little_endian` have shape (n,). An offset past the end is clamped, so its result is meaningless.
    """
    item_size = np.dtype(dtype).itemsize
    unaligned_view = np.ndarray(len(data) - item_size + 1, f"<{dtype}", data, strides=(1,))
    numbers: NDArray[Any] = unaligned_view[np.minimum(offsets, len(data) - item_size)]
    return numbers if is_little_endian.all() else np.where(is_little_endian, numbers, numbers.byteswap())
