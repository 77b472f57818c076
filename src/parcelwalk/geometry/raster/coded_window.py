"""Reading of a categorical raster's window as dictionary-encoded cells."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import RasterioIOError

from parcelwalk.core.jit import jit
from parcelwalk.core.records import MAX_CLASS_COUNT, Side
from parcelwalk.errors import InputError
from parcelwalk.geometry.arrays import Array, FloatArray
from parcelwalk.geometry.grid import Window
from parcelwalk.io.read.codes import to_codes
from parcelwalk.io.read.rasters import describe_read_error

MAX_CODE_COUNT = MAX_CLASS_COUNT + 2
"""The classes, nodata and NaN."""

_HASH_TABLE_SIZE = 1 << 13


@dataclass(frozen=True)
class CodedWindow:
    """Dictionary-encoded cells. Cell `[i, j]` holds `values[codes[i, j]]`, which is NaN if it is missing."""

    codes: Array
    values: FloatArray
    blank_count: int = 0
    """The number of missing cells that have a value, but no class in the selected attribute column."""


def read_coded_window(raster: Any, window: Window, name: str) -> CodedWindow:
    """Read `window` from the first band of the open dataset `raster`. Nodata, NaN and masked cells are missing.

    Raises:
        InputError: The file, called `name` in the message, is unreadable or has too many distinct values.
    """
    try:
        cells = raster.read(1, window=window.ranges)
        if ColorInterp.alpha in raster.colorinterp:  # GDAL's mask ignores alpha with nodata, and for most dtypes
            cells = np.where(raster.read(raster.count, window=window.ranges), cells, np.nan)
        if raster.mask_flag_enums[0] not in ([MaskFlags.all_valid], [MaskFlags.nodata]):
            cells = np.where(raster.read_masks(1, window=window.ranges), cells, np.nan)
    except RasterioIOError as error:
        raise describe_read_error(name, error) from error
    nodata = np.nan if raster.nodata is None else raster.nodata
    bits = cells.view(f"u{cells.itemsize}")
    if cells.itemsize == 1:
        codes, distinct_bits = bits, np.arange(256, dtype=np.uint8)
    else:
        codes, distinct_bits = np.empty(cells.shape, np.uint16), np.empty(MAX_CODE_COUNT, bits.dtype)
        count = _encode_cells(bits.reshape(-1), codes.reshape(-1), distinct_bits)
        if count < 0:
            raise create_class_limit_error(name)
        distinct_bits = distinct_bits[:count]
    values = distinct_bits.view(cells.dtype).astype(float) + 0.0  # -0.0 is 0
    is_nodata = np.isclose(values, nodata, rtol=1e-2 if abs(nodata) > 1e30 else 0, atol=0)  # often rounded in a header
    with np.errstate(invalid="ignore", over="ignore"):
        is_ambiguous = (abs(values) >= 2**53) | (abs(values - nodata) < max(1, 1e-5 * abs(nodata)))
    if (is_ambiguous & ~is_nodata).any() and raster.mask_flag_enums[0] == [MaskFlags.nodata]:
        # GDAL casts nodata to the band's type, and compares floats with a tolerance.
        is_nodata[codes[raster.read_masks(1, window=window.ranges) == 0]] = True
    if cells.dtype == np.float32:
        with np.errstate(over="ignore"):
            is_nodata |= values == np.float32(nodata)
        values = np.array(
            [float(str(np.float32(value))) if abs(value) < 2**23 else value for value in values]
        )  # 0.1, not 0.100000001
    return CodedWindow(codes, np.where(is_nodata | np.isinf(values), np.nan, values))


def read_side_window(raster: Any, window: Window, side: Side) -> CodedWindow:
    """Read `window` of `side`, whose open dataset is `raster`.

    If `side.cell_classes` is set, each value is an index into the sorted classes, and unlisted cell values are missing.
    """
    coded = read_coded_window(raster, window, side.name)
    if not side.cell_classes:
        return coded
    class_values = get_class_values(side.cell_classes.values(), side)
    classes = (side.cell_classes.get(repr(value)) for value in coded.values.tolist())
    class_indices = np.array([np.nan if code is None else class_values[code] for code in classes])
    is_blank = np.isnan(class_indices) & ~np.isnan(coded.values)
    blank_count = int(np.count_nonzero(is_blank[coded.codes])) if is_blank.any() else 0
    values, codes = np.unique(class_indices, return_inverse=True)
    return CodedWindow(codes.astype(coded.codes.dtype)[coded.codes], values, blank_count)


def get_class_values(classes: Iterable[str], side: Side) -> dict[str, float]:
    """Return the value that `read_side_window` gives each of `classes`."""
    if not side.cell_classes:
        return {code: float(code) for code in classes}
    return {code: float(index) for index, code in enumerate(sorted(set(side.cell_classes.values())))}


def get_side_classes(values: FloatArray, side: Side) -> pa.Array:
    """Return the class code of each of `values`, which come from `read_side_window`."""
    if not side.cell_classes:
        return convert_to_class_codes(values, side.name)
    return pa.array(sorted(set(side.cell_classes.values()))).take(values.astype(np.int64))


def create_class_limit_error(name: str) -> InputError:
    """Return the error for the raster `name` that holds continuous values, such as elevation or reflectance."""
    return InputError(
        f"{name} has over {MAX_CLASS_COUNT:,} distinct values, so it holds measurements and not classes. "
        "Use a classified raster, or make one with `parcelwalk classify`."
    )


def convert_to_class_codes(values: FloatArray, name: str) -> pa.Array:
    """Return the cell `values` of the raster `name` as class code strings: 1.0 becomes `1`."""
    if abs(values).max(initial=0) >= 2**53:
        raise InputError(
            f"{name}: some cells hold {max(values, key=abs):.6g}, which looks like a nodata value that the file does "
            "not declare. Declare it, for example with `gdal_edit -a_nodata`."
        )
    return to_codes(pa.array(values), column_label=name)


@jit
def _encode_cells(cells: Array, codes: Array, distinct_values: Array) -> int:
    """Dictionary-encode `cells`, shape (n,), into `codes` and `distinct_values`, in order of first occurrence.

    Uses a hash table with linear probing. Return the distinct count, or -1 if `distinct_values` is too small.
    """
    slots = np.zeros(_HASH_TABLE_SIZE, np.uint16)  # a hash table of code + 1
    count = 0
    for i in range(len(cells)):
        slot = np.uint64(cells[i]) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(51)
        while slots[slot] and distinct_values[np.uint16(slots[slot] - 1)] != cells[i]:
            slot = (slot + np.uint64(1)) & np.uint64(_HASH_TABLE_SIZE - 1)
        if not slots[slot]:
            if count == len(distinct_values):
                return -1
            distinct_values[count] = cells[i]
            count += 1
            slots[slot] = count
        codes[i] = slots[slot] - 1
    return count
