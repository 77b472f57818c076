"""Shape descriptors of parcels, invariant to translation and rotation."""

import numpy as np
import pyarrow as pa

from parcelwalk.classify.engine.arrays import Array
from parcelwalk.core.jit import jit
from parcelwalk.geometry.crs import parse_crs
from parcelwalk.geometry.projection import compute_areas_m2
from parcelwalk.geometry.wkb import decode_wkb
from parcelwalk.io.read.antimeridian import join_wkb

SHAPE_MEASURE_NAMES = ("shape area", "shape compactness", "shape elongation", "shape rectangularity", "shape vertices")
_BATCH_ROWS = 100_000


@jit
def _compute_moments(xy: Array, starts: Array, is_geographic: bool, moments: Array) -> None:
    """Compute polygon moments by Green's theorem, relative to each polygon's first vertex.

    Polygon i has the vertices `xy[starts[i] : starts[i + 1]]`, and edges with a NaN end are skipped. `moments` has
    shape (8, polygons): area, perimeter, vertex count, the variances of x and y over the interior, their covariance,
    and the centroid's x and y. Units are those of `xy`; if `is_geographic`, x is scaled by cos(latitude).
    """
    for polygon in range(len(starts) - 1):
        first_vertex = starts[polygon]
        if first_vertex == starts[polygon + 1]:
            continue
        x_scale = np.cos(np.radians(xy[first_vertex, 1])) if is_geographic else 1.0
        area = perimeter = vertex_count = x = y = xx_moment = yy_moment = xy_moment = 0.0
        for i in range(first_vertex + 1, starts[polygon + 1]):
            x0, y0 = (xy[i - 1, 0] - xy[first_vertex, 0]) * x_scale, xy[i - 1, 1] - xy[first_vertex, 1]
            x1, y1 = (xy[i, 0] - xy[first_vertex, 0]) * x_scale, xy[i, 1] - xy[first_vertex, 1]
            cross = x0 * y1 - x1 * y0
            if cross == cross:
                area, vertex_count = area + cross / 2, vertex_count + 1
                perimeter += np.sqrt((x1 - x0) ** 2 + (y1 - y0) ** 2)
                x, y = x + (x0 + x1) * cross / 6, y + (y0 + y1) * cross / 6
                xx_moment = xx_moment + (x0 * x0 + x0 * x1 + x1 * x1) * cross / 12
                yy_moment = yy_moment + (y0 * y0 + y0 * y1 + y1 * y1) * cross / 12
                xy_moment += (x0 * y1 + 2 * x0 * y0 + 2 * x1 * y1 + x1 * y0) * cross / 24
        x, y = x / area, y / area
        moments[0, polygon], moments[1, polygon], moments[2, polygon] = abs(area), perimeter, vertex_count
        moments[3, polygon] = xx_moment / area - x * x
        moments[4, polygon] = yy_moment / area - y * y
        moments[5, polygon] = xy_moment / area - x * y
        moments[6, polygon], moments[7, polygon] = xy[first_vertex, 0] + x / x_scale, xy[first_vertex, 1] + y


def measure_shapes(wkb: pa.Array | pa.ChunkedArray, crs: str | None) -> tuple[dict[str, Array], Array]:
    """Return the shape measures by name (NaN for a non-polygon), and centroids or points with shape (2, geometries).

    Compactness is 4πA/P², which is 1 for a circle. Elongation is the ratio of the principal axes of inertia.
    Rectangularity is the area divided by that of the rectangle with the same inertia.
    """
    moments, is_geographic = np.full((8, len(wkb)), np.nan), bool(crs and parse_crs(crs).is_geographic)
    for start in range(0, len(wkb), _BATCH_ROWS):
        batch = wkb.slice(start, _BATCH_ROWS)
        outlines = decode_wkb(join_wkb(batch, crs) if crs else batch).geometries
        batch_moments = np.full((8, len(outlines)), np.nan)
        _compute_moments(outlines.xy, outlines.offsets, is_geographic, batch_moments)
        if np.isnan(batch_moments[0]).all():
            points = decode_wkb(wkb.slice(start, _BATCH_ROWS), is_points=True).geometries
            is_point = np.diff(points.offsets) > 0
            batch_moments[6:, is_point] = points.xy[points.offsets[:-1][is_point]].T
        moments[:, start : start + _BATCH_ROWS] = batch_moments
    area, perimeter, vertex_count, xx_moment, yy_moment, xy_moment = moments[:6]
    area_m2 = compute_areas_m2(wkb, crs)
    with np.errstate(all="ignore"):
        major_variance = (xx_moment + yy_moment) / 2 + np.hypot((xx_moment - yy_moment) / 2, xy_moment)
        inertia = np.sqrt(xx_moment * yy_moment - xy_moment**2)
        values = [
            area if np.isnan(area_m2).all() else area_m2,
            4 * np.pi * area / perimeter**2,
            major_variance / inertia,
        ]
        values += [area / (12 * inertia), vertex_count]
        # Round, so that congruent polygons compare equal and standardization does not amplify rounding errors.
        measures = [np.where(np.isfinite(measure), np.round(measure, 4), np.nan) for measure in values]
    return dict(zip(SHAPE_MEASURE_NAMES, measures, strict=True)), moments[6:]
