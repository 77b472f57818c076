"""Plot a grid map of mismatch density. It has no base map, so that the report works offline."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from parcelwalk.core.formatting import format_count
from parcelwalk.match.report.result_view import Array, ResultView, build_update_menus
from parcelwalk.reporting.page import Page
from parcelwalk.reporting.style import REDS

_MAX_BINS_PER_AXIS = 100
"""Outlying features beyond this extent are not plotted, and are counted in the caption."""
_RASTER_SAMPLES_PER_BIN = 10
"""Raster cells sampled along each side of a bin."""


@dataclass(frozen=True)
class _Grid:
    """Parcel and mismatch counts in square bins."""

    bins: pa.Table
    """Has the columns of `hotspots.parquet`."""
    crs: str
    unit_name: str


def _bin_raster(path: Path) -> _Grid:
    """Aggregate a regular sample of the cells of the mismatch raster at `path` into bins."""
    import rasterio

    with rasterio.open(path) as raster:
        step = max(1, math.ceil(max(raster.shape) / (_MAX_BINS_PER_AXIS * _RASTER_SAMPLES_PER_BIN)))
        cells = raster.read(1, out_shape=(math.ceil(raster.height / step), math.ceil(raster.width / step)), masked=True)
        transform = raster.transform @ rasterio.Affine.scale(
            raster.width / cells.shape[1], raster.height / cells.shape[0]
        )
        crs, bounds = raster.crs.to_wkt() if raster.crs else "", raster.bounds
    rows, columns = np.nonzero(~np.ma.getmaskarray(cells))
    x, y = transform @ (columns + 0.5, rows + 0.5)
    bin_size = max(abs(transform.a), abs(transform.e)) * math.ceil(max(cells.shape) / _MAX_BINS_PER_AXIS)
    bin_columns, bin_rows = ((x - bounds.left) // bin_size).astype(int), ((y - bounds.bottom) // bin_size).astype(int)
    _, first_cell_indices, bin_indices = np.unique(
        bin_columns * 10 * _MAX_BINS_PER_AXIS + bin_rows, return_index=True, return_inverse=True
    )
    bins = {
        "x": bounds.left + (bin_columns[first_cell_indices] + 0.5) * bin_size,
        "y": bounds.bottom + (bin_rows[first_cell_indices] + 0.5) * bin_size,
        "size": np.full(len(first_cell_indices), bin_size),
        "parcels": np.bincount(bin_indices),
        "mismatches": np.bincount(bin_indices, cells.data[rows, columns] == 1).astype(int),
    }
    return _Grid(pa.table(bins), crs, "cell" if step == 1 else "sampled cell")


def _compute_axis_indices(centres: Array, bin_size: float, parcel_counts: Array) -> tuple[Array, Array]:
    """Return the index of each bin along one axis, and the centre coordinate of each index.

    The axis is the window of `_MAX_BINS_PER_AXIS` bins that contains the most parcels. Bins outside it get index −1.
    """
    bin_offsets = np.rint((centres - centres[parcel_counts.argmax()]) / bin_size).astype(int)
    order = np.argsort(bin_offsets)
    window_ends = np.searchsorted(bin_offsets[order], bin_offsets[order] + _MAX_BINS_PER_AXIS, "right")
    cumulative_counts = np.concatenate([[0], np.cumsum(parcel_counts[order])])
    window_start = int((cumulative_counts[window_ends] - cumulative_counts[:-1]).argmax())
    min_offset, max_offset = bin_offsets[order[window_start]], bin_offsets[order[window_ends[window_start] - 1]]
    axis_indices = np.where((bin_offsets >= min_offset) & (bin_offsets <= max_offset), bin_offsets - min_offset, -1)
    return axis_indices, centres[parcel_counts.argmax()] + np.arange(min_offset, max_offset + 1) * bin_size


def add_map(page: Page, view: ResultView) -> None:
    """Add the mismatch map to `page`, if the inputs had geometry."""
    if view.has_table("hotspots"):
        grid = _Grid(view.read_table("hotspots"), view.summary["mismatches"]["crs"] or "", "parcel")
    elif (view.directory / "mismatches.tif").exists():
        grid = _bin_raster(view.directory / "mismatches.tif")
    else:
        return
    if not grid.bins.num_rows:
        return
    x, y, sizes, parcels, mismatches = (
        grid.bins[name].to_numpy() for name in ("x", "y", "size", "parcels", "mismatches")
    )
    (columns, xs), (rows, ys) = _compute_axis_indices(x, sizes[0], parcels), _compute_axis_indices(y, sizes[0], parcels)
    is_visible = (columns >= 0) & (rows >= 0)
    counts, totals = np.full((2, len(ys), len(xs)), np.nan)
    counts[rows[is_visible], columns[is_visible]] = mismatches[is_visible]
    totals[rows[is_visible], columns[is_visible]] = parcels[is_visible]
    shares = np.round(counts / np.maximum(totals, 1), 3)

    is_in_degrees = grid.crs.startswith("GEOG")
    axis = {"showgrid": False, "tickformat": ".4~f" if is_in_degrees else ",.0f", "tickfont": {"size": 10}}
    aspect_ratio = 1 / max(math.cos(math.radians(ys.mean())), 0.05) if is_in_degrees else 1
    trace = {
        "type": "heatmap",
        "x0": xs[0],
        "dx": sizes[0],
        "y0": ys[0],
        "dy": sizes[0],
        "z": counts,
        "zmin": 0,
        "zmax": max(mismatches.max(), 1),
        "colorscale": [[0, "#e9edf0"], [1e-6, REDS[0][1]], *REDS[1:]],
        "colorbar": {"thickness": 12, "len": 0.5, "y": 1, "yanchor": "top", "outlinewidth": 0, "tickformat": ",~r"},
        "customdata": np.stack([counts, totals], axis=2),
        "hovertemplate": "%{customdata[0]:,} of %{customdata[1]:,} "
        + grid.unit_name
        + "s<br>%{x}, %{y}<extra></extra>",
        "hoverongaps": False,
    }
    button_updates = {
        "Number of mismatches": [{"z": [counts], "zmax": trace["zmax"], "colorbar.tickformat": ",~r"}],
        f"Share of {grid.unit_name}s": [{"z": [shares], "zmax": 1, "colorbar.tickformat": ".0%"}],
    }
    layout = {
        "height": 600,
        "margin": {"t": 56},
        "xaxis": axis,
        "yaxis": axis | {"scaleanchor": "x", "scaleratio": aspect_ratio},
        "updatemenus": build_update_menus(button_updates),
    }
    caption = "Where mismatches concentrate, in the coordinates of the data. Grey squares have none."
    if view.summary["mismatches"].get("boundary_weight"):
        caption += " Only interior mismatches are counted; mismatches.tif also has those along class boundaries."
    if outlier_count := int(parcels[~is_visible].sum()):
        caption += f" Off the map, and in the download: {format_count(outlier_count, grid.unit_name)}."
    page.add_chart({"data": [trace], "layout": layout}, data=grid.bins, name="hotspots", caption=caption)
