"""Splitting of polygons whose x coordinates wrap around at the antimeridian."""

from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyproj
import shapely
from numpy.typing import NDArray
from shapely.affinity import translate

from parcelwalk.core.transforms import create_transformer

_MIN_JUMP_FRACTION = 5 / 6
"""An edge that spans more than this fraction of the period (300 degrees) is taken to cross the antimeridian."""
_MAX_HEIGHT_FRACTION = 1 / 4
"""A ring taller than this fraction of the period (90 degrees) is a global bounding box, and is read as planar."""


@cache
def get_x_period(crs: str) -> float | None:
    """Return the x distance of 360 degrees in a geographic or Greenwich-centred cylindrical `crs`, or else None."""
    parsed = pyproj.CRS(crs)
    if parsed.is_geographic:
        return round(2 * np.pi / parsed.axis_info[0].unit_conversion_factor, 6)
    if not parsed.is_projected or parsed.geodetic_crs is None:
        return None
    try:
        x, _ = create_transformer(parsed.geodetic_crs, parsed).transform([10, 10, -170], [0, 60, 30])
    except pyproj.exceptions.ProjError:
        return None
    x_per_degree = np.divide(x, [10, 10, -170])
    return float(abs(x_per_degree[0]) * 360) if np.isfinite(x).all() and np.allclose(x_per_degree, x[0] / 10) else None


def _unwrap_ring(ring: shapely.LinearRing, period: float) -> shapely.Geometry | None:
    """Return the interior of `ring` with continuous x, or None if `ring` is to be read as planar."""
    coordinates = shapely.get_coordinates(ring, include_z=ring.has_z)
    steps = np.diff(coordinates[:, 0])
    jumps = np.sign(steps) * (abs(steps) > period * _MIN_JUMP_FRACTION)
    if not jumps.any() or np.ptp(coordinates[:, 1]) > period * _MAX_HEIGHT_FRACTION:
        return None
    if jumps.sum() and np.isclose(abs(steps), period, rtol=1e-8).any():
        return None  # The ring already follows the map's edge, as Antarctica does.
    coordinates[1:, 0] -= period * np.cumsum(jumps)
    if jumps.sum():  # The ring encloses a pole.
        closure = coordinates[[-1, 0]]
        closure[:, 1] = np.copysign(period / 4, coordinates[:, 1].mean())
        coordinates = np.concatenate([coordinates, closure])
    polygon = shapely.Polygon(coordinates)
    if polygon.area <= 1e-8 * period * np.ptp(coordinates[:, 1]) and np.ptp(coordinates[:, 0]) < 1e-8 * period:
        return None  # A latitude band: every vertex is on the antimeridian.
    return _repair_polygon(polygon)


def _repair_polygon(polygon: shapely.Geometry) -> shapely.Geometry:
    return shapely.make_valid(polygon, method="structure", keep_collapsed=False)


def _wrap_polygon(polygon: shapely.Geometry, period: float, center_x: float) -> shapely.Geometry:
    """Cut `polygon` at `center_x` ± half a period, and translate the parts into that interval."""
    _, bottom, _, top = polygon.bounds
    clip_box = shapely.box(center_x - period / 2, bottom - 1, center_x + period / 2, top + 1)
    parts = shapely.get_parts([translate(polygon, period_count * period) & clip_box for period_count in range(-2, 3)])
    return shapely.union_all(parts[shapely.area(parts) > 0])


def _split_geometry(geometry: shapely.Geometry, period: float, center_x: float) -> shapely.Geometry:
    """Return `geometry` split at the antimeridian, or the same object if no ring crosses it."""
    polygons, is_changed = [], False
    for part in shapely.get_parts(shapely.get_parts(geometry)):
        interiors = []
        for ring in shapely.get_rings(part):
            unwrapped = _unwrap_ring(ring, period)
            is_changed |= unwrapped is not None
            interior = _repair_polygon(shapely.Polygon(ring)) if unwrapped is None else unwrapped
            interiors.append(interior if interior.is_empty else _wrap_polygon(interior, period, center_x))
        if interiors:
            polygons.append(interiors[0] - shapely.union_all(interiors[1:]) if interiors[1:] else interiors[0])
    return shapely.union_all(polygons) if is_changed else geometry


def _find_wide_geometries(geometries: NDArray[Any], period: float) -> NDArray[np.int64]:
    """Return the indices of the geometries that are wide enough to have an edge across the antimeridian."""
    left, _, right, _ = shapely.bounds(geometries).T
    with np.errstate(invalid="ignore"):
        return np.flatnonzero((right - left > period * _MIN_JUMP_FRACTION) & (right - left < period * 1.001))


def split_geometries(geometries: NDArray[Any], period: float, center_x: float = 0) -> NDArray[Any]:
    """Return a copy of `geometries` with the polygons split where x wraps, at `center_x` ± half of `period`."""
    result = geometries.copy()
    for index in _find_wide_geometries(geometries, period):
        result[index] = _split_geometry(geometries[index], period, center_x)
    return result


def split_wkb(wkb: pa.Array, crs: str) -> pa.Array:
    """Return `wkb` with each polygon that crosses the antimeridian of `crs` split there, as in RFC 7946."""
    if (period := get_x_period(crs)) is None:
        return wkb
    values = wkb.to_numpy(zero_copy_only=False)
    with np.errstate(invalid="ignore"):
        geometries = shapely.from_wkb(values, on_invalid="fix")
    indices = _find_wide_geometries(geometries, period)
    for index in indices:
        if (split := _split_geometry(geometries[index], period, 0)) is not geometries[index]:
            values[index] = shapely.to_wkb(split, flavor="iso")
    return pa.array(values, pa.binary()) if len(indices) else wkb


def join_wkb(wkb: pa.Array | pa.ChunkedArray, crs: str) -> pa.Array | pa.ChunkedArray:
    """Return `wkb` with the parts on both sides of the antimeridian merged on its east side, for shape measures."""
    if (period := get_x_period(crs)) is None:
        return wkb
    values = wkb.to_numpy(zero_copy_only=False)
    geometries = shapely.from_wkb(values, on_invalid="ignore")
    indices = _find_wide_geometries(geometries, period)
    for index in indices:
        values[index] = _wrap_polygon(_repair_polygon(geometries[index]), period, period / 2).wkb
    return pa.array(values, pa.binary()) if len(indices) else wkb
