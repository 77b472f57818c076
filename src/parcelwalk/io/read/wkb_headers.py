"""Vectorized inspection of WKB headers, without parsing the geometries."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from parcelwalk.io.read.arrays import get_offsets_and_data, read_numbers_at, to_contiguous_array

_POINT, _POLYGON = 1, 3
_M_FLAG, _SRID_FLAG = 0x40000000, 0x20000000
_HEADER_BYTES, _POINT_BYTES = 5, 21
_MAX_NESTING_DEPTH = 3
"""A collection of multipolygons."""
_FAMILY_BY_TYPE_CODE = {
    1: "points",
    2: "lines",
    3: "polygons",
    4: "points",
    5: "lines",
    6: "polygons",
    7: "collections",
}


def to_binary_array(wkb: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return `wkb` as a contiguous binary array, without any extension type."""
    wkb = to_contiguous_array(wkb)
    return (wkb.storage if isinstance(wkb, pa.ExtensionArray) else wkb).cast(pa.binary())


class _Headers(NamedTuple):
    """The decoded headers of WKB geometries, in ISO or extended WKB and either byte order."""

    is_little_endian: NDArray[np.bool_]
    type_codes: NDArray[np.int64]
    """Without the Z and M flags."""
    has_m: NDArray[np.bool_]
    body_offsets: NDArray[np.int64]


def _read_headers(data: NDArray[np.uint8], offsets: NDArray[np.int64]) -> _Headers:
    """Decode the header at each of the byte `offsets` in `data`."""
    is_little_endian = data[offsets] == 1
    codes = read_numbers_at(data, offsets + 1, is_little_endian, "u4").astype(np.int64) if len(offsets) else offsets
    dimensions, type_codes = np.divmod(codes & 0xFFFF, 1000)
    has_m = (dimensions >= 2) | (codes & _M_FLAG > 0)
    return _Headers(is_little_endian, type_codes, has_m, offsets + _HEADER_BYTES + 4 * (codes & _SRID_FLAG > 0))


def _read_outer_headers(wkb: pa.Array) -> _Headers:
    offsets, data = get_offsets_and_data(wkb)
    return _read_headers(data, offsets[:-1][np.diff(offsets) >= _HEADER_BYTES].astype(np.int64))


def _get_type_codes(wkb: pa.Array) -> NDArray[np.int64]:
    """Return the distinct WKB type codes, without the Z and M flags."""
    return np.flatnonzero(np.bincount(_read_outer_headers(wkb).type_codes))


def has_measures(wkb: pa.Array) -> bool:
    """Return whether any geometry in `wkb` has M coordinates."""
    return bool(_read_outer_headers(wkb).has_m.any())


def read_first_vertices(wkb: pa.Array) -> NDArray[np.float64]:
    """Return the first vertex of each geometry in `wkb` as an (n, 2) array. A null or empty geometry gives NaN."""
    offsets, data = get_offsets_and_data(to_binary_array(wkb))
    has_vertex = np.diff(offsets) >= _POINT_BYTES
    starts, ends = offsets[:-1][has_vertex].astype(np.int64), offsets[1:][has_vertex]
    vertices, indices = np.full((len(wkb), 2), np.nan), np.flatnonzero(has_vertex)
    for _ in range(_MAX_NESTING_DEPTH):
        if not len(starts):
            break
        is_little_endian, type_codes, _has_m, body_offsets = _read_headers(data, starts)
        has_content = (type_codes == _POINT) | (read_numbers_at(data, body_offsets, is_little_endian, "u4") > 0)
        content_offsets = body_offsets + 4 * (type_codes != _POINT) + 4 * (type_codes == _POLYGON)
        is_simple = has_content & (type_codes <= _POLYGON) & (content_offsets + 16 <= ends)
        for axis in (0, 1):
            coordinates = read_numbers_at(data, content_offsets + 8 * axis, is_little_endian, "f8")
            vertices[indices[is_simple], axis] = coordinates[is_simple]
        has_parts = has_content & (type_codes > _POLYGON) & (content_offsets + _POINT_BYTES <= ends)
        starts, ends, indices = content_offsets[has_parts], ends[has_parts], indices[has_parts]
    return vertices


def has_curves(wkb: pa.Array) -> bool:
    """Return whether any geometry in `wkb` has a type that can contain arcs."""
    return bool((_get_type_codes(wkb) > 7).any())


def get_geometry_families(wkb: pa.Array) -> set[str]:
    """Return which of `points`, `lines`, `polygons`, `collections` and `curves` occur in `wkb`."""
    return {_FAMILY_BY_TYPE_CODE.get(int(code), "curves") for code in _get_type_codes(wkb)}
