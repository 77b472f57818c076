"""Statistics of a categorical raster: its classes, its valid cells and their area, and its typical patch size."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from parcelwalk.core.job_mapping import map_jobs, split_into_batches
from parcelwalk.core.parallel import Mapper
from parcelwalk.core.records import MAX_CLASS_COUNT, RowCounts, Side
from parcelwalk.geometry import projection
from parcelwalk.geometry.arrays import Box, FloatArray
from parcelwalk.geometry.grid import Window
from parcelwalk.geometry.raster.alignment import GridAlignment
from parcelwalk.geometry.raster.class_raster import Grid, split_window
from parcelwalk.geometry.raster.coded_window import CodedWindow, create_class_limit_error, read_side_window
from parcelwalk.io.read.rasters import open_raster
from parcelwalk.match.overlay.validation import validate_extent

MAX_FULL_READ_CELLS = 1 << 30
"""If a raster has more cells than this, only the window that overlaps the other side is read."""

_MIN_PATCH_COUNT = 10_000
"""A raster counts as at least this many observations, or one per cell, so that a small map can yield groups."""


@dataclass(frozen=True)
class WindowStatistics:
    """The distinct class values in one window, and the count and area of its valid cells."""

    values: FloatArray
    valid_count: int
    blank_count: int
    area_m2: float
    transition_counts: tuple[int, int]
    """The estimated number of class changes between adjacent cells, horizontally and vertically."""


@dataclass(frozen=True, kw_only=True)
class RasterStatistics:
    """The statistics of the `window` of a raster that was read."""

    grid: Grid
    window: Window
    values: FloatArray
    """The sorted distinct class values."""
    valid_count: int
    blank_count: int
    area_m2: float
    patch_m2: float
    """The typical area of a single-class patch. It counts as one observation, because cells are not independent."""

    @property
    def side(self) -> Side:
        """The side that the raster belongs to."""
        return self.grid.side

    @property
    def box(self) -> Box:
        """`window` as a box in (column, row) coordinates."""
        left, top, right, bottom = map(float, self.window)
        return left, top, right, bottom

    def compute_input_statistics(self, shared_area: float, *, point_count: int | None = None) -> RowCounts:
        """Return the raster's input statistics, in which a row is a cell.

        The used count is `point_count` if the other side holds points, and otherwise `shared_area`, in m², converted to
        cells.
        """
        read_count, window_cell_count = (
            window.shape[0] * window.shape[1] for window in (self.grid.full_window, self.window)
        )
        used_count = min(
            max(round(self.valid_count * shared_area / self.area_m2), 1) if point_count is None else point_count,
            self.valid_count,
        )
        dropped = {
            "nodata": window_cell_count - self.valid_count - self.blank_count,
            "blank class": self.blank_count,
            "no overlap": read_count - window_cell_count + self.valid_count - used_count,
        }
        size, matched = (
            (self.area_m2, min(shared_area, self.area_m2)) if point_count is None else (self.valid_count, used_count)
        )
        return RowCounts(
            read_count=read_count,
            used_count=used_count,
            dropped_counts={reason: count for reason, count in dropped.items() if count},
            size=size,
            matched_size=matched,
            metadata={"alone_m2": round(size - matched, 2)} if point_count is None else {},
        )


def read_grid(side: Side) -> Grid:
    """Return the grid of `side`. Raise `InputError` if its coordinates are outside the domain of its CRS."""
    grid = Grid.from_side(side)
    validate_extent(side, grid.extent)
    return grid


def compute_raster_statistics(grid: Grid, other_extent: projection.Extent, mapper: Mapper) -> RasterStatistics:
    """Scan the raster of `grid` with `mapper`. Of a very large raster, only the overlap with `other_extent` is read."""
    is_small = grid.full_window.right * grid.full_window.bottom <= MAX_FULL_READ_CELLS
    window = grid.full_window if is_small else grid.find_overlap_window(other_extent)
    batches = map_jobs(
        _summarize_windows,
        [(grid, batch) for batch in split_into_batches(split_window(window, grid.block_shape))],
        mapper,
    )
    return merge_window_statistics(grid, window, list(chain(*batches)))


def _summarize_windows(job: tuple[Grid, tuple[Window, ...]]) -> list[WindowStatistics]:
    (grid, windows), statistics = job, []
    with open_raster(grid.side.path) as raster:
        for window in windows:
            coded = read_side_window(raster, window, grid.side)
            statistics.append(
                summarize_window(
                    coded, GridAlignment(coded, coded).tabulate_areas(grid.compute_cell_areas(window)).diagonal()
                )
            )
    return statistics


def summarize_window(coded: CodedWindow, areas: FloatArray) -> WindowStatistics:
    """Return the statistics of `coded`, given `areas`, the area in m² of each of its codes."""
    codes, is_class = coded.codes, ~np.isnan(coded.values)
    missing_count = sum(int(np.count_nonzero(codes == int(code))) for code in np.flatnonzero(~is_class))
    step = len(codes) // 64 + 1
    horizontal_count = np.count_nonzero(codes[::step, 1:] != codes[::step, :-1])
    vertical_count = np.count_nonzero(codes[1::step] != codes[:-1:step])
    area = float(areas[is_class].sum())
    return WindowStatistics(
        coded.values[is_class & (areas > 0)],
        codes.size - missing_count,
        coded.blank_count,
        area,
        (int(horizontal_count) * step, int(vertical_count) * step),
    )


def merge_window_statistics(grid: Grid, window: Window, statistics: Sequence[WindowStatistics]) -> RasterStatistics:
    """Combine the `statistics` of the windows that partition `window` of `grid`."""
    values = np.unique(np.concatenate([np.empty(0), *(summary.values for summary in statistics)]))
    if len(values) > MAX_CLASS_COUNT:
        raise create_class_limit_error(grid.side.name)
    valid_count, area = (
        sum(summary.valid_count for summary in statistics),
        sum(summary.area_m2 for summary in statistics),
    )
    mean_run_width, mean_run_height = (
        valid_count / max(sum(summary.transition_counts[axis] for summary in statistics), 1) for axis in (0, 1)
    )
    patch_cells = max(min(mean_run_width * mean_run_height, valid_count / _MIN_PATCH_COUNT), 1)
    patch_m2 = patch_cells * area / max(valid_count, 1)
    return RasterStatistics(
        grid=grid,
        window=window,
        values=values,
        valid_count=valid_count,
        blank_count=sum(summary.blank_count for summary in statistics),
        area_m2=area,
        patch_m2=patch_m2,
    )
