"""Zonal statistics: the mean and standard deviation of each band within each parcel."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import shapely

from parcelwalk.classify.engine.arrays import Array
from parcelwalk.classify.images.imagery import Scene, map_windows
from parcelwalk.classify.images.layers import PixelGeometries
from parcelwalk.errors import InputError
from parcelwalk.geometry.grid import Window


def list_statistic_names(bands: Sequence[str]) -> list[str]:
    """Return the feature names, in the order of `compute_zonal_statistics`."""
    return [f"{band} {statistic}" for statistic in ("zonal mean", "zonal spread") for band in bands]


def compute_zonal_statistics(
    scene: Scene, wkb: pa.Array | pa.ChunkedArray, crs: str | None, parcels_name: str
) -> dict[str, Array]:
    """Return each statistic by feature name, over the pixels whose centres lie in each geometry of `wkb`.

    A parcel without such a pixel uses the pixel at an interior point, and gets NaN if that is nodata too.
    """
    geometries = PixelGeometries(
        shapely.from_wkb(wkb.to_numpy(zero_copy_only=False), on_invalid="fix"), crs, scene.grid
    )
    band_count, totals = len(scene.bands), np.zeros((2 * len(scene.bands) + 1, len(wkb)))

    def sum_window(window: Window) -> tuple[Array, Array]:
        candidates = geometries.query_window(window)
        geometry_indices, planes = geometries.rasterize_window(window, candidates), scene.read_planes(window)
        is_counted = (geometry_indices >= 0) & (planes[-1] > 0)
        candidate_indices, values = np.searchsorted(candidates, geometry_indices[is_counted]), planes[:, is_counted]
        sums = [np.bincount(candidate_indices, row, len(candidates)) for row in values]
        return candidates, np.array(
            [
                *sums,
                *(np.bincount(candidate_indices, np.square(row, dtype=float), len(candidates)) for row in values[:-1]),
            ]
        )

    windows = [window for window in scene.list_windows() if len(geometries.query_window(window))]
    for _, (candidates, sums) in map_windows(sum_window, windows):
        totals[:, candidates] += sums
    subpixel_indices = np.flatnonzero(totals[band_count] == 0)
    interior_points = np.nan_to_num(
        shapely.bounds(shapely.point_on_surface(geometries.geometries[subpixel_indices]))[:, :2], nan=-1
    )
    columns, rows = np.floor(interior_points).astype(np.int64).T
    for window, planes in map_windows(
        scene.read_planes, (window for window in windows if len(window.find_contained(rows, columns)))
    ):
        contained_indices = window.find_contained(rows, columns)
        values = planes[:, rows[contained_indices] - window.top, columns[contained_indices] - window.left].astype(float)
        totals[:, subpixel_indices[contained_indices]] = np.vstack([values, np.square(values[:-1])])
    if not totals[band_count].any():
        raise InputError(
            f"{scene.name}: the image has no data under any parcel of {parcels_name}. Check both files' CRS."
        )
    with np.errstate(invalid="ignore"):
        means = totals[:band_count] / totals[band_count]
        deviations = np.sqrt(np.maximum(totals[band_count + 1 :] / totals[band_count] - means**2, 0))
    return dict(zip(list_statistic_names(scene.bands), [*means, *deviations], strict=True))
