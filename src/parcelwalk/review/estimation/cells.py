"""A stratified random sample of the cells of a categorical raster, read window by window."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import shapely

from parcelwalk.core.parallel import map_in_threads
from parcelwalk.core.records import MAX_CLASS_COUNT, Side
from parcelwalk.errors import InputError
from parcelwalk.geometry.arrays import Array, FloatArray
from parcelwalk.geometry.grid import Window
from parcelwalk.geometry.raster.class_raster import Grid, split_window, validate_class_band
from parcelwalk.geometry.raster.coded_window import (
    CodedWindow,
    convert_to_class_codes,
    create_class_limit_error,
    read_coded_window,
)
from parcelwalk.io.read.rasters import open_raster, read_class_names
from parcelwalk.review.estimation.allocation import allocate_sample, draw_ranks, shuffle_units
from parcelwalk.schemas.estimation import STRATA


class CellFrame:
    """The cells with data of the raster at `path`. Each class is a stratum."""

    def __init__(self, path: Path, class_names: Mapping[str, str] | None = None) -> None:
        """Read the raster's header. `class_names` maps cell values to names, and defaults to the raster's own."""
        with open_raster(path) as raster:
            validate_class_band(raster, path.name)
            self.crs: str | None = raster.crs.to_wkt() if raster.crs else None
            self._class_names, self._transform = class_names or read_class_names(raster), raster.transform
            extent, block_shape = Window(0, 0, raster.width, raster.height), raster.block_shapes[0]
        side = Side(side="source", name=path.name, kind="raster", path=path, crs=self.crs)
        self._path, self._grid = path, Grid.from_side(side) if self.crs else None
        self._windows = split_window(self._grid.full_window if self._grid else extent, block_shape)

    def _read_window(self, window: Window) -> tuple[CodedWindow, FloatArray]:
        """Return the cells of `window` and their areas in m², which are 1 if the raster has no CRS."""
        with open_raster(self._path) as raster:
            cells = read_coded_window(raster, window, self._path.name)
        return cells, self._grid.compute_cell_areas(window) if self._grid else np.broadcast_to(1.0, window.shape)

    def _name_classes(self, values: FloatArray) -> list[str]:
        codes = convert_to_class_codes(values, self._path.name).to_pylist()
        return [self._class_names.get(code, code) for code in codes]

    def _count_window(self, window: Window) -> Array:
        """Return one row of value, cell count and area for each value in `window`."""
        cells, areas = self._read_window(window)
        counts = np.bincount(cells.codes.ravel(), minlength=len(cells.values))
        totals = (
            np.bincount(cells.codes.ravel(), areas.ravel(), len(counts)) if any(areas.strides) else counts * areas[0, 0]
        )
        return np.column_stack([cells.values, counts, totals])[(counts > 0) & ~np.isnan(cells.values)]

    def _locate_cells(self, job: tuple[Window, list[tuple[float, Array]]]) -> Array:
        """Return one row of value, x, y and area for each cell of a window, given as a value and ranks within it."""
        window, selections = job
        cells, areas = self._read_window(window)
        located = []
        for value, ranks in selections:
            rows, columns = np.divmod(np.flatnonzero((cells.values == value)[cells.codes])[ranks], window.width)
            x, y = self._transform @ (columns + window.left + 0.5, rows + window.top + 0.5)
            located.append(np.column_stack([np.full(len(ranks), value), x, y, areas[rows, columns]]))
        return np.concatenate(located)

    def draw_sample(self, size: int, seed: int) -> tuple[pa.Table, pa.Table]:
        """Return `size` cells, with `stratum`, `area_m2` and their centres as `geometry`; and the `STRATA` table."""
        window_totals = list(map_in_threads(self._count_window, self._windows))
        values = np.unique(np.concatenate(window_totals)[:, 0])
        if not len(values):
            raise InputError(f"{self._path.name} has no cell with data, so there is nothing to sample.")
        if len(values) > MAX_CLASS_COUNT:
            raise create_class_limit_error(self._path.name)
        counts, areas = np.zeros((len(values), len(self._windows)), np.int64), np.zeros(len(values))
        for window_index, totals in enumerate(window_totals):
            value_indices = np.searchsorted(values, totals[:, 0])
            counts[value_indices, window_index] = totals[:, 1]
            areas[value_indices] += totals[:, 2]
        rng, unit_counts = np.random.default_rng(seed), counts.sum(1)
        selections: dict[Window, list[tuple[float, Array]]] = {}
        stratum_ranks = draw_ranks(rng, unit_counts, allocate_sample(size, unit_counts))
        for value, ranks, window_counts in zip(values, stratum_ranks, counts, strict=True):
            offsets = np.cumsum(window_counts) - window_counts
            window_indices = np.searchsorted(offsets, ranks, side="right") - 1
            for index in np.unique(window_indices):
                selection = value, ranks[window_indices == index] - offsets[index]
                selections.setdefault(self._windows[index], []).append(selection)
        cell_values, x, y, cell_areas = np.concatenate(
            list(map_in_threads(self._locate_cells, list(selections.items())))
        ).T
        units = {"stratum": self._name_classes(cell_values), "geometry": shapely.to_wkb(shapely.points(x, y))}
        strata = {"stratum": self._name_classes(values), "unit_count": unit_counts}
        if self._grid:
            units["area_m2"], strata["area_m2"] = cell_areas, areas
        return shuffle_units(rng, pa.table(units)), STRATA.to_arrow(strata)
