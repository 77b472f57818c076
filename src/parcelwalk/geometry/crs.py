"""Coordinate reference systems (CRS): parsing, units and area distortion. Importing this module loads no kernel."""

from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import numpy as np
from pyproj import CRS, Transformer

from parcelwalk.core.transforms import create_transformer
from parcelwalk.geometry.arrays import Array, Box, FloatArray

MAX_AREA_DISTORTION = 0.003
"""Planar areas are used unchanged, as a GIS reports them, if their relative error is no greater than this."""

EARTH_RADIUS = 6_371_000.0


@lru_cache(maxsize=16)
def parse_crs(crs: str) -> CRS:
    """Parse `crs`, in any format that pyproj accepts, and return its horizontal component."""
    parsed = CRS.from_user_input(crs)
    return parsed.to_2d() if len(parsed.axis_info) > 2 else parsed


@lru_cache(maxsize=16)
def get_transformer(source: str, target: str | None = None) -> Transformer:
    """Return a cached transformer, in (x, y) order, from the CRS `source` to the CRS `target`.

    If `target` is None, the output is longitude and latitude on the ellipsoid of `source`.
    """
    return create_transformer(parse_crs(source), parse_crs(target) if target else _build_lonlat_crs(source))


def _build_lonlat_crs(crs: str) -> CRS:
    ellipsoid = parse_crs(crs).ellipsoid
    assert ellipsoid is not None
    return CRS.from_dict({"proj": "longlat", "a": ellipsoid.semi_major_metre, "b": ellipsoid.semi_minor_metre})


def is_equivalent(crs: str, other_crs: str) -> bool:
    """Return True if `crs` and `other_crs` are equivalent, ignoring axis order."""
    return crs == other_crs or parse_crs(crs).equals(parse_crs(other_crs), ignore_axis_order=True)


def is_local(crs: str) -> bool:
    """Return True if `crs` is a local engineering CRS, which has a unit but no ellipsoid."""
    return parse_crs(crs).ellipsoid is None


def get_metres_per_unit(crs: str) -> float:
    """Return the nominal length in metres of one coordinate unit of `crs`."""
    factor = parse_crs(crs).axis_info[0].unit_conversion_factor
    return factor * EARTH_RADIUS if parse_crs(crs).is_geographic else factor


def get_longitude_period(crs: str) -> float | None:
    """Return 360° in the units of x, or None if `crs` is not geographic."""
    return round(2 * np.pi * EARTH_RADIUS / get_metres_per_unit(crs), 6) if parse_crs(crs).is_geographic else None


def compute_area_scale(crs: str, x: Array, y: Array) -> FloatArray:
    """Return the ellipsoidal area in m² of one square unit of `crs` at each (`x`, `y`), or NaN outside its domain.

    The area is the cross product of two 10 m finite differences in geocentric coordinates.
    """
    ellipsoid = parse_crs(crs).ellipsoid
    if ellipsoid is None:
        return np.full(np.shape(x), get_metres_per_unit(crs) ** 2)
    squared_axis_ratio = (ellipsoid.semi_minor_metre / ellipsoid.semi_major_metre) ** 2

    def to_geocentric(east: Array, north: Array) -> FloatArray:
        lon, lat = np.radians(get_transformer(crs).transform(east, north))
        lat = np.where(abs(lat) < np.pi / 2 + 1e-4, lat, np.nan)
        normal_radius = ellipsoid.semi_major_metre / np.sqrt(1 - (1 - squared_axis_ratio) * np.sin(lat) ** 2)
        parallel_radius = normal_radius * np.cos(lat)
        return np.stack(
            [
                parallel_radius * np.cos(lon),
                parallel_radius * np.sin(lon),
                normal_radius * squared_axis_ratio * np.sin(lat),
            ],
            axis=-1,
        )

    step = 10 / get_metres_per_unit(crs)
    with np.errstate(invalid="ignore"):
        origin = to_geocentric(x, y)
        area_vector = np.cross(to_geocentric(x + step, y) - origin, to_geocentric(x, y + step) - origin)
    return np.asarray(np.linalg.norm(area_vector, axis=-1) / step**2)


def create_lattice(box: Box, count: int = 9) -> tuple[FloatArray, FloatArray]:
    """Return the flat x and y arrays of a regular `count` × `count` lattice over `box`."""
    x, y = np.meshgrid(np.linspace(box[0], box[2], count), np.linspace(box[1], box[3], count))
    return x.ravel(), y.ravel()


def is_equal_area(crs: str, x: Array, y: Array) -> bool:
    """Return True if the area distortion of `crs` is within `MAX_AREA_DISTORTION` at every (`x`, `y`)."""
    if parse_crs(crs).is_geographic:
        return False
    return bool((abs(compute_area_scale(crs, x, y) / get_metres_per_unit(crs) ** 2 - 1) <= MAX_AREA_DISTORTION).all())


@lru_cache(maxsize=1)
def get_pyproj_executor(_process_id: int) -> ThreadPoolExecutor:
    """Return the single-thread executor for pyproj calls. `_process_id` is the cache key, so a fork gets its own.

    pyproj crashes on threads that Python did not start, such as those on which DuckDB calls a function.
    """
    return ThreadPoolExecutor(1)
