"""Decoding of WKB into packed geometries. GEOS handles only those that a fast test cannot prove valid."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from parcelwalk.core.jit import jit
from parcelwalk.geometry.arrays import Array, BoolArray, FloatArray, IntArray
from parcelwalk.geometry.packed_rings import PackedGeometries

_VALID, _UNVERIFIED, _UNSUPPORTED = 0, 1, 2
"""The status of a value: valid; decoded but possibly invalid; not well-formed little-endian ISO points or polygons."""

_MAX_PAIRWISE_EDGES = 96
"""Testing every pair of a ring's edges is faster than GEOS up to about this edge count."""


@dataclass(frozen=True)
class DecodedGeometries:
    """A decoded WKB column. A value with no part of the requested type becomes an empty geometry."""

    geometries: PackedGeometries
    is_repaired: BoolArray


def decode_wkb(wkb: pa.Array | pa.ChunkedArray, *, is_points: bool = False) -> DecodedGeometries:
    """Return the polygons of each value in `wkb`, repaired if invalid, or its points if `is_points`."""
    column = wkb.cast(pa.large_binary())
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    geometries, statuses = _decode_with_kernel(column, is_points)
    is_repaired = np.zeros(len(column), bool)
    unverified_indices = np.flatnonzero(statuses)
    if len(unverified_indices):
        changed_indices, repaired_wkb, is_repaired[unverified_indices] = _repair_geometries(
            column.take(unverified_indices), statuses[unverified_indices] == _UNSUPPORTED, is_points
        )
        if len(changed_indices):
            geometries = geometries.replace_geometries(
                unverified_indices[changed_indices], _decode_with_kernel(repaired_wkb, is_points)[0]
            )
    return DecodedGeometries(geometries, is_repaired)


def _decode_with_kernel(column: pa.Array, is_points: bool) -> tuple[PackedGeometries, Array]:
    """Return the geometries in `column`, and the status of each value."""
    _, offset_buffer, data_buffer = column.buffers()
    byte_offsets = np.frombuffer(offset_buffer, np.int64, len(column) + 1, column.offset * 8).copy()
    raw_bytes = np.frombuffer(data_buffer if data_buffer is not None and data_buffer.size >= 8 else bytes(8), np.uint8)
    raw_bytes.flags.writeable = False
    # WKB is not aligned, so these two views have an element at every byte.
    words = np.ndarray(len(raw_bytes) - 3, "<u4", raw_bytes, strides=(1,))
    doubles = np.ndarray(len(raw_bytes) - 7, "<f8", raw_bytes, strides=(1,))
    xy = np.empty(((byte_offsets[-1] - byte_offsets[0]) // 12 + 1, 2))
    vertex_offsets, statuses = np.zeros(len(byte_offsets), np.int64), np.zeros(len(column), np.uint8)
    is_present = column.is_valid().to_numpy(zero_copy_only=False)
    _read_geometries(words, doubles, byte_offsets, is_present, is_points, xy, vertex_offsets, statuses)
    return PackedGeometries(xy[: vertex_offsets[-1]], vertex_offsets), statuses


def _repair_geometries(
    column: pa.Array, is_unsupported: BoolArray, is_points: bool
) -> tuple[IntArray, pa.Array, BoolArray]:
    """Return the indices of the values to replace, their 2D little-endian WKB, and a mask of the invalid values."""
    import shapely

    values = column.to_numpy(zero_copy_only=False)
    with np.errstate(invalid="ignore"):
        geometries = shapely.from_wkb(values, on_invalid="ignore")
        is_invalid = ~shapely.is_valid(geometries)
        is_unparsed = shapely.is_missing(geometries)
        geometries[is_unparsed] = shapely.from_wkb(values[is_unparsed], on_invalid="fix")
    coordinates, geometry_indices = shapely.get_coordinates(geometries[is_invalid], return_index=True)
    geometries[np.flatnonzero(is_invalid)[geometry_indices[~np.isfinite(coordinates).all(axis=1)]]] = None
    geometries[is_invalid] = shapely.make_valid(geometries[is_invalid], method="structure", keep_collapsed=False)
    for index in np.flatnonzero(shapely.get_type_id(geometries) == shapely.GeometryType.GEOMETRYCOLLECTION):
        parts = shapely.get_parts(geometries[index])
        while (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
            parts = shapely.get_parts(parts)
        parts = parts[shapely.get_dimensions(parts) == (0 if is_points else 2)]
        geometries[index] = shapely.union_all(parts)  # the members of a valid collection may overlap
    changed_indices = np.flatnonzero(is_invalid | is_unsupported)
    normalized_wkb = shapely.to_wkb(geometries[changed_indices], output_dimension=2, byte_order=1)
    return changed_indices, pa.array(normalized_wkb, pa.large_binary()), is_invalid


@jit
def _read_geometries(
    words: Array,
    doubles: FloatArray,
    byte_offsets: IntArray,
    is_present: BoolArray,
    is_points: bool,
    xy: FloatArray,
    vertex_offsets: IntArray,
    statuses: Array,
) -> None:
    """Parse the WKB values between `byte_offsets`, shape (n + 1,), into `xy`, `vertex_offsets` and `statuses`.

    `words[i]` and `doubles[i]` are the uint32 and the float64 at byte `i`. Z and M are skipped. A polygon is `_VALID`
    only
    if it has a single ring that `_is_simple` accepts.
    """
    vertex_count = vertex_offsets[0]
    for row in range(len(statuses)):
        offset, stop, first_vertex = byte_offsets[row], byte_offsets[row + 1], vertex_count
        status, ring_count = _VALID, 0
        while is_present[row] and offset < stop and status != _UNSUPPORTED:
            type_code = int(words[offset + 1]) if offset + 9 <= stop and words[offset] & 255 == 1 else 0
            geometry_type, stride = type_code % 1000 if type_code < 4000 else 0, 16 + 8 * ((type_code // 1000 + 1) // 2)
            if geometry_type == (4 if is_points else 6):  # the parts of a multipart value simply follow its header
                offset += 9
            elif is_points and geometry_type == 1 and offset + 5 + stride <= stop:
                xy[vertex_count, 0], xy[vertex_count, 1] = doubles[offset + 5], doubles[offset + 13]
                vertex_count += abs(xy[vertex_count, 0] + xy[vertex_count, 1]) < np.inf
                offset += 5 + stride
            elif geometry_type == 3 and not is_points:
                offset += 9
                for ring in range(words[offset - 4]):
                    point_count = int(words[offset]) if offset + 4 <= stop else 0
                    ring_end = -1
                    if point_count >= 4 and offset + 4 + point_count * stride <= stop:
                        ring_end = _read_ring(doubles, offset + 4, point_count, stride, ring > 0, xy, vertex_count)
                    if ring_end < 0:
                        status = _UNSUPPORTED
                        break
                    offset, vertex_count, ring_count = offset + 4 + point_count * stride, ring_end, ring_count + 1
            else:
                status = _UNSUPPORTED
        if status == _UNSUPPORTED:
            vertex_count = first_vertex
        elif ring_count > 1 or (ring_count == 1 and not _is_simple(xy, first_vertex, vertex_count - 2)):
            status = _UNVERIFIED
        statuses[row], vertex_offsets[row + 1] = status, vertex_count


@jit
def _read_ring(
    doubles: FloatArray, offset: int, point_count: int, stride: int, is_hole: bool, xy: FloatArray, vertex_count: int
) -> int:
    """Append the ring at byte `offset` to `xy[:vertex_count]`, omitting collinear vertices.

    Shells become counter-clockwise and holes clockwise. Return the new vertex count, or -1 if the ring is not closed or
    not finite.
    """
    last_offset = offset + (point_count - 1) * stride
    x, y = doubles[offset], doubles[offset + 8]
    area = ax = ay = 0.0
    for vertex in range(1, point_count):
        bx, by = doubles[offset + vertex * stride] - x, doubles[offset + vertex * stride + 8] - y
        area += ax * by - ay * bx
        ax, ay = bx, by
    if ax != 0 or ay != 0 or not abs(area) < np.inf:
        return -1
    if (area < 0) != is_hole:
        offset, stride = last_offset, -stride
    rounding_error = 2e-16 * (abs(x) + abs(y))
    xy[vertex_count, 0], xy[vertex_count, 1] = x, y
    ax, ay, bx, by = x, y, x, y  # a is the last vertex written, and b the candidate
    for vertex in range(1, point_count):
        x, y = doubles[offset + vertex * stride], doubles[offset + vertex * stride + 8]
        ux, uy, vx, vy = bx - ax, by - ay, x - bx, y - by
        is_corner = (abs(ux * vy - uy * vx) > rounding_error * (abs(x - ax) + abs(y - ay))) | (ux * vx + uy * vy < 0)
        xy[vertex_count + 1, 0], xy[vertex_count + 1, 1] = bx, by
        vertex_count += is_corner
        ax, ay, bx, by = bx if is_corner else ax, by if is_corner else ay, x, y
    xy[vertex_count + 1, 0], xy[vertex_count + 1, 1] = x, y
    xy[vertex_count + 2, 0] = xy[vertex_count + 2, 1] = np.nan
    return vertex_count + 3


@jit
def _is_simple(xy: FloatArray, first: int, last: int) -> bool:
    """Return True only if the counter-clockwise ring `xy[first:last + 1]` provably does not intersect itself.

    A star-shaped ring is accepted in linear time. Otherwise every pair of non-adjacent edges is tested.
    """
    if last - first < 3:
        return False
    x = y = 0.0
    for i in range(first, last):
        x, y = x + xy[i, 0], y + xy[i, 1]
    x, y = x / (last - first), y / (last - first)
    winding_number, is_star_shaped = 0, True
    for i in range(first, last):
        ax, ay, bx, by = xy[i, 0] - x, xy[i, 1] - y, xy[i + 1, 0] - x, xy[i + 1, 1] - y
        is_star_shaped &= ax * by - ay * bx > 1e-12 * abs(ax * by)
        winding_number += (ay < 0) & (by >= 0)
    if is_star_shaped and winding_number == 1:  # star-shaped about its vertex centroid, with winding number 1
        return True
    if last - first > _MAX_PAIRWISE_EDGES or last - first == 3:
        return False
    for i in range(first, last - 2):
        ax, ay, bx, by = xy[i, 0], xy[i, 1], xy[i + 1, 0], xy[i + 1, 1]
        for j in range(i + 2, last - (i == first)):
            cx, cy, dx, dy = xy[j, 0], xy[j, 1], xy[j + 1, 0], xy[j + 1, 1]
            overlaps_x = (min(cx, dx) <= max(ax, bx)) & (max(cx, dx) >= min(ax, bx))
            if overlaps_x & (min(cy, dy) <= max(ay, by)) & (max(cy, dy) >= min(ay, by)):
                ux, uy, vx, vy = bx - ax, by - ay, dx - cx, dy - cy
                tolerance = 1e-12 * ((ux * ux + uy * uy) * (vx * vx + vy * vy))
                cd_side_product = (ux * (cy - ay) - uy * (cx - ax)) * (ux * (dy - ay) - uy * (dx - ax))
                ab_side_product = (vx * (ay - cy) - vy * (ax - cx)) * (vx * (by - cy) - vy * (bx - cx))
                if cd_side_product <= tolerance and ab_side_product <= tolerance:
                    return False
    return True
