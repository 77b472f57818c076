"""Layer extents, reprojection to an equal-area CRS, and ground areas in m²."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from pyproj import CRS
from pyproj.crs import BoundCRS, ProjectedCRS
from pyproj.crs.coordinate_operation import LambertAzimuthalEqualAreaConversion, LambertCylindricalEqualAreaConversion

from parcelwalk.geometry.arrays import Box, FloatArray, compute_total_bounds
from parcelwalk.geometry.crs import (
    EARTH_RADIUS,
    compute_area_scale,
    create_lattice,
    get_metres_per_unit,
    get_pyproj_executor,
    get_transformer,
    is_equal_area,
    is_equivalent,
    parse_crs,
)

if TYPE_CHECKING:
    from parcelwalk.geometry.packed_rings import PackedGeometries

_BATCH_ROWS = 100_000


@dataclass(frozen=True)
class Extent:
    """The bounding box of a layer, in its own CRS."""

    crs: str
    box: Box

    def round_outward(self) -> Extent:
        """Return the extent expanded to multiples of 20 km, so that nearby extents share a cache key."""
        step = 20_000 / get_metres_per_unit(self.crs)
        left, bottom, right, top = ((np.floor(np.divide(self.box, step)) + np.array([0, 0, 1, 1])) * step).tolist()
        return Extent(self.crs, (left, bottom, right, top))

    def sample_lattice(self, crs: str) -> tuple[FloatArray, FloatArray]:
        """Return the x and y, in `crs`, of a regular lattice over the extent."""
        x, y = create_lattice(self.box)
        return (x, y) if is_equivalent(self.crs, crs) else get_transformer(self.crs, crs).transform(x, y)

    def transform_bounds(self, crs: str) -> Box:
        """Return a box in `crs` that contains the extent. It is infinite if the transformed edges do not enclose it."""
        if is_equivalent(self.crs, crs):
            return self.box
        left, bottom, right, top = get_transformer(self.crs, crs).transform_bounds(*self.box, densify_pts=101)
        x, y = self.sample_lattice(crs)
        if not ((x >= left - 1) & (x <= right + 1) & (y >= bottom - 1) & (y <= top + 1)).all():
            return -np.inf, -np.inf, np.inf, np.inf
        margin = (top - bottom) / 50
        return left - margin, bottom - margin, right + margin, top + margin

    def get_lonlat_bounds(self) -> Box:
        """Return (west, south, east, north) in degrees. East is less than west across the antimeridian."""
        west, south, east, north = get_transformer(self.crs).transform_bounds(*self.box)
        return west, south, east, north

    @property
    def is_valid(self) -> bool:
        """False if the coordinates are outside the domain of the CRS, such as metres declared as degrees."""
        if parse_crs(self.crs).is_geographic:
            left, bottom, right, top = np.degrees(np.abs(self.box) * get_metres_per_unit(self.crs) / EARTH_RADIUS)
            return bool(max(left, right) <= 361 and max(bottom, top) <= 90.001)
        return bool(np.isfinite(compute_area_scale(self.crs, *create_lattice(self.box))).any())

    @property
    def max_edge_length(self) -> float:
        """The length, in CRS units, up to which an edge stays nearly straight in any other projection."""
        metres_per_unit = get_metres_per_unit(self.crs)
        side_m = max(self.box[2] - self.box[0], self.box[3] - self.box[1]) * metres_per_unit
        return min(max(side_m / 500, 250.0), 25_000.0) / metres_per_unit


@lru_cache(maxsize=256)
def _is_equal_area_over(extent: Extent) -> bool:
    return is_equal_area(extent.crs, *create_lattice(extent.box))


def choose_equal_area_crs(extents: Sequence[Extent]) -> str:
    """Return a CRS that is equal-area over all `extents`.

    The first suitable CRS among `extents` is preferred, because its layer needs no reprojection. Otherwise the result
    is
    the WKT of a Lambert equal-area projection: azimuthal around a pole, and cylindrical elsewhere.
    """
    for extent in extents:
        if all(is_equal_area(extent.crs, *other.sample_lattice(extent.crs)) for other in extents):
            return extent.crs
    boxes = np.array([extent.get_lonlat_bounds() for extent in extents])
    latitude = float(np.nan_to_num(boxes[0, [1, 3]].mean(), posinf=0, neginf=0).round(1))
    is_projected = np.array([parse_crs(extent.crs).is_projected for extent in extents])
    is_polar = is_projected & ((boxes[:, 1] <= -89.9) != (boxes[:, 3] >= 89.9))
    if is_polar.any():
        pole = 90 if boxes[is_polar][0, 3] >= 89.9 else -90
        conversion = LambertAzimuthalEqualAreaConversion(latitude_natural_origin=pole)
    else:
        crosses_antimeridian = ((boxes[:, 2] < boxes[:, 0]) | (boxes[:, 2] > 180.001) | (boxes[:, 0] < -180.001)).any()
        conversion = LambertCylindricalEqualAreaConversion(  # type: ignore[assignment]
            latitude_first_parallel=min(abs(latitude), 80), longitude_natural_origin=180 if crosses_antimeridian else 0
        )
    base_crs = parse_crs(extents[0].crs)
    equal_area_crs = ProjectedCRS(conversion, geodetic_crs=base_crs.geodetic_crs)
    # An explicit TOWGS84 transformation is not part of the datum, so it must be bound again.
    return (
        BoundCRS(equal_area_crs, base_crs.target_crs, base_crs.coordinate_operation)
        if base_crs.is_bound
        else equal_area_crs
    ).to_wkt()


class ProjectionError(ValueError):
    """A geometry is outside the domain of a projection, or crosses its discontinuity."""


def project_geometries(
    geometries: PackedGeometries, extent: Extent, crs: str, *, is_points: bool = False
) -> PackedGeometries:
    """Return `geometries` transformed from `extent.crs` to `crs`. Unless `is_points`, long edges are densified
    first.

    Raises:
        ProjectionError: A vertex has no finite image in `crs`, or an edge crosses its discontinuity.
    """
    if is_equivalent(extent.crs, crs):
        return geometries
    geometries = geometries if is_points else geometries.densify_edges(extent.max_edge_length)
    xy = geometries.xy
    is_vertex = xy[:, 0] == xy[:, 0]
    projected_xy = np.full_like(xy, np.nan)
    x, y = get_transformer(extent.crs, crs).transform(xy[:, 0][is_vertex], xy[:, 1][is_vertex], inplace=True)
    projected_xy[:, 0][is_vertex], projected_xy[:, 1][is_vertex] = x, y
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        raise ProjectionError
    if not is_points and (abs(np.diff(projected_xy[:, 0])) * get_metres_per_unit(crs) > EARTH_RADIUS).any():
        raise ProjectionError
    return replace(geometries, xy=projected_xy)


type _PlanarAreas = tuple[FloatArray, FloatArray, Callable[[Extent, str], FloatArray]]
"""Each polygon's area and bounding box in its own CRS, and a function that returns the areas in another CRS."""


def _measure_with_kernels(wkb: pa.Array | pa.ChunkedArray) -> _PlanarAreas:
    from parcelwalk.geometry.wkb import decode_wkb

    geometries = decode_wkb(wkb).geometries
    measures = geometries.compute_measures()
    return (
        measures.areas,
        measures.boxes,
        lambda extent, crs: project_geometries(geometries, extent, crs).compute_measures().areas,
    )


def _measure_with_geos(wkb: pa.Array | pa.ChunkedArray) -> _PlanarAreas:
    import shapely

    geometries = shapely.from_wkb(wkb.to_numpy(zero_copy_only=False), on_invalid="fix")
    geometries = shapely.make_valid(geometries, method="structure", keep_collapsed=False)

    def measure_projected(extent: Extent, crs: str) -> FloatArray:
        densified = shapely.segmentize(geometries, extent.max_edge_length)
        projected = shapely.transform(densified, get_transformer(extent.crs, crs).transform, interleaved=False)
        return np.asarray(shapely.area(projected))

    return shapely.area(geometries), shapely.bounds(geometries), measure_projected


def compute_areas_m2(wkb: pa.Array | pa.ChunkedArray, crs: object, *, use_kernels: bool = True) -> FloatArray:
    """Return the ground area in m² of each geometry in `wkb`, after repairing the invalid ones.

    The area is NaN where there is no polygon, and throughout if `crs` is None or does not fit the coordinates.
    With `use_kernels=False`, GEOS computes the planar areas: slower for each polygon, but nothing is compiled.
    """
    if crs is None:
        return np.full(len(wkb), np.nan)
    return get_pyproj_executor(os.getpid()).submit(_compute_areas_m2, wkb, crs, use_kernels).result()


def _compute_areas_m2(wkb: pa.Array | pa.ChunkedArray, crs: object, use_kernels: bool) -> FloatArray:
    areas = np.full(len(wkb), np.nan)
    crs_text = crs if isinstance(crs, str) else CRS.from_user_input(crs).to_wkt()
    measure_batch = _measure_with_kernels if use_kernels else _measure_with_geos
    for start in range(0, len(wkb), _BATCH_ROWS):
        planar_areas, boxes, measure_projected = measure_batch(wkb.slice(start, _BATCH_ROWS))
        has_area = planar_areas > 0
        if not has_area.any():
            continue
        extent, equal_area_crs = Extent(crs_text, compute_total_bounds(boxes[has_area])), crs_text
        if not _is_equal_area_over(extent.round_outward()):
            if not extent.is_valid:
                continue
            equal_area_crs = choose_equal_area_crs([extent])
            try:
                planar_areas = measure_projected(extent, equal_area_crs)
            except ProjectionError:
                continue
        areas[start : start + _BATCH_ROWS] = np.where(
            has_area, planar_areas * get_metres_per_unit(equal_area_crs) ** 2, np.nan
        )
    return areas
