"""Conversion of geometries to the longitude range of a raster, such as 0° to 360°."""

import numpy as np

from parcelwalk.geometry import crs as crs_utils
from parcelwalk.geometry import projection
from parcelwalk.geometry.arrays import BoolArray, FloatArray, compute_offsets, expand_ranges, find_intersecting_boxes
from parcelwalk.geometry.packed_rings import PackedGeometries


def find_boxes_near_raster(boxes: FloatArray, crs: str, raster_extent: projection.Extent) -> BoolArray:
    """Return a mask of the `boxes`, in `crs`, that may intersect `raster_extent`. Longitudes are taken modulo 360°."""
    left, bottom, right, top = raster_extent.transform_bounds(crs)
    is_near = find_intersecting_boxes(boxes, (left, bottom, right, top))
    if period := crs_utils.get_longitude_period(crs):
        for shift in (-period, period):
            is_near |= find_intersecting_boxes(boxes, (left + shift, bottom, right + shift, top))
    return is_near


def wrap_longitudes(
    geometries: PackedGeometries, raster_extent: projection.Extent, *, is_points: bool
) -> PackedGeometries:
    """Shift `geometries`, which are in the raster's CRS, by multiples of 360° onto `raster_extent`.

    A polygon that crosses the edge of a global raster gets one copy of its rings on each side of the raster.
    """
    period = crs_utils.get_longitude_period(raster_extent.crs)
    left, _, right, _ = raster_extent.box
    x = geometries.xy[:, 0]
    if period is None or not ((x < left) | (x >= right)).any():
        return geometries
    if is_points:
        wrapped = x - period * np.floor((x - left) / period)
        return PackedGeometries(
            np.column_stack([np.where(wrapped < right, wrapped, x), geometries.xy[:, 1]]), geometries.offsets
        )
    boxes, shifts = geometries.compute_measures().boxes, np.array([0, -period, period])
    is_overlapping = (boxes[:, :1] + shifts < right) & (boxes[:, 2:3] + shifts > left)
    is_overlapping[:, 0] |= ~is_overlapping.any(axis=1)
    geometry_indices, shift_indices = np.nonzero(is_overlapping)
    vertex_counts = np.diff(geometries.offsets)
    xy = geometries.xy[expand_ranges(geometries.offsets, geometry_indices)]
    xy[:, 0] += np.repeat(shifts[shift_indices], vertex_counts[geometry_indices])
    return PackedGeometries(xy, compute_offsets(vertex_counts * is_overlapping.sum(axis=1)))
