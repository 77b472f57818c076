"""The packed coordinate layout that the kernels take, and each geometry's box, area, perimeter and hash."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from parcelwalk.core.jit import jit
from parcelwalk.geometry.arrays import Array, FloatArray, IntArray, compute_offsets

_VERTEX_BYTES = 16


@dataclass(frozen=True)
class GeometryMeasures:
    """Arrays with one element per geometry, in coordinate units."""

    boxes: FloatArray
    areas: FloatArray
    perimeters: FloatArray
    hashes: Array
    """A 64-bit hash of the edges, independent of the vertex at which a ring starts."""


@dataclass(frozen=True)
class PackedGeometries:
    """A column of geometries in one coordinate array of shape (n, 2).

    Geometry `i` is `xy[offsets[i]:offsets[i + 1]]`: its points, or its closed rings, each followed by a row of NaN.
    Holes have the opposite orientation to shells, so signed areas add up and rings need no shell or hole flag.
    """

    xy: FloatArray
    offsets: IntArray

    def __post_init__(self) -> None:
        # Arrow buffers are read-only, and numba would compile a second specialization for writeable arrays.
        self.xy.flags.writeable = self.offsets.flags.writeable = False

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @classmethod
    def from_arrow(cls, column: pa.Array) -> PackedGeometries:
        """Return a view of the coordinates in `column`, which `to_arrow` produced."""
        _, offset_buffer, data_buffer = column.buffers()
        offsets = np.frombuffer(offset_buffer, np.int64, len(column) + 1, column.offset * 8) // _VERTEX_BYTES
        return cls(np.frombuffer(data_buffer or b"", np.float64, 2 * int(offsets[-1])).reshape(-1, 2), offsets)

    def to_arrow(self) -> pa.Array:
        """Return one binary value per geometry, which Arrow can store, filter and reorder."""
        buffers = [None, pa.py_buffer(self.offsets * _VERTEX_BYTES), pa.py_buffer(self.xy.reshape(-1))]
        return pa.Array.from_buffers(pa.large_binary(), len(self), buffers)

    def replace_geometries(self, indices: IntArray, replacements: PackedGeometries) -> PackedGeometries:
        """Return a copy in which the geometries at `indices` are `replacements`."""
        order = np.arange(len(self))
        order[indices] = len(self) + np.arange(len(indices))
        return PackedGeometries.from_arrow(pa.concat_arrays([self.to_arrow(), replacements.to_arrow()]).take(order))

    def densify_edges(self, max_length: float) -> PackedGeometries:
        """Return the rings with no edge spanning more than `max_length` in x or y, so that they reproject
        accurately.
        """
        deltas = np.diff(self.xy, axis=0, append=np.nan)
        segment_counts = np.fmax(np.ceil(np.fmax(abs(deltas[:, 0]), abs(deltas[:, 1])) / max_length), 1).astype(
            np.int64
        )
        if not (segment_counts > 1).any():
            return self
        segment_offsets = compute_offsets(segment_counts)
        xy = np.repeat(self.xy, segment_counts, axis=0)
        edge_indices = np.repeat(np.arange(len(segment_counts)), segment_counts)
        new_indices = np.flatnonzero(np.arange(len(xy)) != segment_offsets[edge_indices])
        edge_indices = edge_indices[new_indices]
        xy[new_indices] += (
            deltas[edge_indices]
            * ((new_indices - segment_offsets[edge_indices]) / segment_counts[edge_indices])[:, None]
        )
        return PackedGeometries(xy, segment_offsets[self.offsets])

    def compute_measures(self) -> GeometryMeasures:
        """Return the measures of each geometry. Areas and perimeters are undefined for points."""
        count = len(self)
        measures = GeometryMeasures(np.empty((count, 4)), np.empty(count), np.empty(count), np.empty(count, np.int64))
        _compute_measures(
            self.xy,
            self.xy.view(np.int64),
            self.offsets,
            measures.boxes,
            measures.areas,
            measures.perimeters,
            measures.hashes,
        )
        return measures


@jit
def _compute_measures(
    xy: FloatArray,
    xy_bits: IntArray,
    offsets: IntArray,
    boxes: FloatArray,
    areas: FloatArray,
    perimeters: FloatArray,
    hashes: IntArray,
) -> None:
    """Fill `boxes`, shape (n, 4), and `areas`, `perimeters` and `hashes`, shape (n,), in coordinate units.

    `xy` and `offsets` are as in `PackedGeometries`, and `xy_bits` is `xy` viewed as integers. An area is a sum of
    trapezoids, and a hash is the sum of the edges' hashes.
    """
    for geometry in range(len(areas)):
        left = bottom = np.inf
        right = top = -np.inf
        area = perimeter = 0.0
        geometry_hash = 0
        for i in range(offsets[geometry], offsets[geometry + 1]):
            x, y = xy[i, 0], xy[i, 1]
            if x != x:
                continue
            left, bottom, right, top = min(left, x), min(bottom, y), max(right, x), max(top, y)
            if i > offsets[geometry] and xy[i - 1, 0] == xy[i - 1, 0]:
                dx, dy = x - xy[i - 1, 0], y - xy[i - 1, 1]
                area += dx * (y - xy[offsets[geometry], 1] - dy / 2)
                perimeter += np.sqrt(dx * dx + dy * dy)
                edge_hash = 0
                for word in (xy_bits[i - 1, 0], xy_bits[i - 1, 1], xy_bits[i, 0], xy_bits[i, 1]):
                    edge_hash = (edge_hash ^ word ^ (word >> 32)) * 0x2545F4914F6CDD1D
                    edge_hash ^= edge_hash >> 29
                geometry_hash += edge_hash
        boxes[geometry, 0], boxes[geometry, 1], boxes[geometry, 2], boxes[geometry, 3] = left, bottom, right, top
        areas[geometry], perimeters[geometry], hashes[geometry] = abs(area), perimeter, geometry_hash
