"""Alignment of two raster grids, window by window. A patch is the intersection of one cell of each raster."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np
from affine import Affine
from rasterio.io import MemoryFile
from rasterio.vrt import WarpedVRT

from parcelwalk.core.jit import jit
from parcelwalk.core.job_mapping import split_into_batches
from parcelwalk.geometry import crs
from parcelwalk.geometry.arrays import Array, FloatArray
from parcelwalk.geometry.grid import Window
from parcelwalk.geometry.raster.class_raster import WINDOW_SIDE, Grid, split_window
from parcelwalk.geometry.raster.coded_window import CodedWindow, read_side_window
from parcelwalk.io.read.rasters import open_raster

type WindowBatch = tuple[tuple[Window, int], ...]
"""Windows, each with the number of patches along a cell's side."""

_SNAP_TOLERANCE = 1e-6
"""Grid lines closer than this fraction of a cell are coincident."""

_MIN_SAMPLE_COUNT = 16_000_000
"""Non-parallel grids are sampled at no fewer points than this, and at least once per cell of the finer grid."""


class AxisIntervals(NamedTuple):
    """The patches along one axis: their cell indices in both windows, and their lengths in reference cells."""

    reference_indices: Array
    secondary_indices: Array
    lengths: FloatArray


@dataclass(frozen=True)
class GridAlignment:
    """Two overlapping windows, with their row and column `intervals`, or None if their cells coincide."""

    reference: CodedWindow
    secondary: CodedWindow
    intervals: tuple[AxisIntervals, AxisIntervals] | None = None

    def tabulate_areas(self, cell_areas: FloatArray) -> FloatArray:
        """Return the area in m² by `[reference code, secondary code]`, given the reference window's `cell_areas`."""
        table = np.zeros((len(self.reference.values), len(self.secondary.values)))
        if self.intervals is None and not cell_areas.strides[1]:
            _tabulate_rows(self.reference.codes, self.secondary.codes, cell_areas[:, 0].copy(), table)
        else:
            rows, columns = self.intervals or (subdivide_cells(count, 1) for count in cell_areas.shape)
            _tabulate_patches(self.reference.codes, self.secondary.codes, rows, columns, cell_areas, table)
        return table


@dataclass(frozen=True)
class GridPair:
    """The `reference` grid, whose windows are iterated, and the `secondary` grid, which is aligned to it."""

    reference: Grid
    secondary: Grid

    @property
    def relative_transform(self) -> Affine | None:
        """The transform from secondary to reference (column, row) coordinates, or None if the grids are not
        parallel.
        """
        transform = ~self.reference.transform @ self.secondary.transform
        is_parallel = max(abs(transform.b), abs(transform.d)) * max(self.secondary.full_window) < _SNAP_TOLERANCE
        return transform if is_parallel and crs.is_equivalent(self.reference.crs, self.secondary.crs) else None

    @property
    def are_identical(self) -> bool:
        """True if both grids have the same cells."""
        transform, far_corner = self.relative_transform, self.secondary.full_window[2:]
        if transform is None or self.reference.full_window != self.secondary.full_window:
            return False
        return bool(
            np.allclose(
                [transform @ (0, 0), transform @ far_corner], [(0, 0), far_corner], rtol=0, atol=_SNAP_TOLERANCE
            )
        )

    def plan_batches(self) -> list[WindowBatch]:
        """Return batches of the reference windows that overlap the secondary raster."""
        overlap = self.reference.find_overlap_window(self.secondary.extent)
        if not overlap:
            return []
        resolution_ratio = max(self.reference.cell_size_m / self.secondary.cell_size_m, 1)
        if self.relative_transform is None:
            resolution_ratio = max(resolution_ratio, (_MIN_SAMPLE_COUNT / (overlap.shape[0] * overlap.shape[1])) ** 0.5)
        subdivisions = min(ceil(resolution_ratio - _SNAP_TOLERANCE), WINDOW_SIDE)
        return split_into_batches(
            [
                (window, subdivisions)
                for window in split_window(overlap, self.reference.block_shape, WINDOW_SIDE // subdivisions)
            ]
        )

    def align_windows(self, batch: WindowBatch, margin: int = 0) -> Iterator[tuple[Window, GridAlignment]]:
        """Yield each window of `batch` that overlaps the secondary raster, and its alignment with `margin` cells of
        padding.

        A window is yielded twice if it spans the longitude at which the secondary raster starts and ends.
        """
        are_identical = self.are_identical
        with (
            open_raster(self.reference.side.path) as reference_raster,
            open_raster(self.secondary.side.path) as secondary_raster,
        ):
            for window, subdivisions in batch:
                padded = self.reference.clip_window(window.add_margin(margin))[0]
                overlaps = (
                    [(self.secondary, padded)]
                    if are_identical
                    else self.secondary.find_overlaps(self.reference.get_window_extent(window.add_margin(margin)))
                )
                for secondary_grid, secondary_window in overlaps:
                    reference = read_side_window(reference_raster, padded, self.reference.side)
                    secondary = read_side_window(secondary_raster, secondary_window, self.secondary.side)
                    grids = GridPair(self.reference, secondary_grid)
                    yield (
                        window,
                        GridAlignment(reference, secondary)
                        if are_identical
                        else grids._align_window(reference, padded, secondary, secondary_window, subdivisions),
                    )

    def _align_window(
        self,
        reference: CodedWindow,
        window: Window,
        secondary: CodedWindow,
        secondary_window: Window,
        subdivisions: int,
    ) -> GridAlignment:
        if (transform := self.relative_transform) is not None:
            rows = _merge_grid_lines(
                window.shape[0],
                transform.f - window.top + transform.e * np.arange(secondary_window.top, secondary_window.bottom + 1),
            )
            columns = _merge_grid_lines(
                window.shape[1],
                transform.c - window.left + transform.a * np.arange(secondary_window.left, secondary_window.right + 1),
            )
            return GridAlignment(reference, secondary, (rows, columns))
        rows, columns = (subdivide_cells(count, subdivisions) for count in window.shape)
        return GridAlignment(
            reference, self._resample_secondary(secondary, secondary_window, window, subdivisions), (rows, columns)
        )

    def _resample_secondary(
        self, secondary: CodedWindow, secondary_window: Window, window: Window, subdivisions: int
    ) -> CodedWindow:
        """Return the secondary code at each patch's centre. `rasterio.warp.reproject` would err by up to 1/8 of a
        cell.
        """
        nodata_code, (height, width) = len(secondary.values), np.multiply(window.shape, subdivisions).tolist()
        secondary_transform = self.secondary.transform @ Affine.translation(secondary_window.left, secondary_window.top)
        patch_transform = (
            self.reference.transform @ Affine.translation(window.left, window.top) @ Affine.scale(1 / subdivisions)
        )
        patch_grid = {"crs": self.reference.crs, "transform": patch_transform, "width": width, "height": height}
        with MemoryFile() as memory_file:
            with memory_file.open(
                "GTiff", *secondary_window.shape[::-1], 1, None, secondary_transform, "uint16", nodata_code
            ) as dataset:
                dataset.write(secondary.codes, 1)
            with (
                memory_file.open() as dataset,
                WarpedVRT(dataset, self.secondary.crs, tolerance=0.002, **patch_grid) as warped,
            ):
                codes = warped.read(1)
        return CodedWindow(codes, np.append(secondary.values, np.nan))


def subdivide_cells(count: int, subdivisions: int) -> AxisIntervals:
    """Return the intervals that divide each of `count` cells into `subdivisions` equal parts."""
    patches = np.arange(count * subdivisions, dtype=np.uint32)
    return AxisIntervals(patches // subdivisions, patches, np.full(len(patches), 1 / subdivisions))


def _merge_grid_lines(cell_count: int, secondary_lines: FloatArray) -> AxisIntervals:
    """Return the intervals between the reference grid lines, 0 to `cell_count`, and the monotonic `secondary_lines`."""
    secondary_lines = np.where(
        abs(secondary_lines - secondary_lines.round()) < _SNAP_TOLERANCE, secondary_lines.round(), secondary_lines
    )
    merged_lines = np.union1d(np.arange(cell_count + 1), secondary_lines)
    merged_lines = merged_lines[
        (merged_lines >= max(secondary_lines.min(), 0)) & (merged_lines <= min(secondary_lines.max(), cell_count))
    ]
    midpoints, direction = (merged_lines[1:] + merged_lines[:-1]) / 2, np.sign(secondary_lines[-1] - secondary_lines[0])
    secondary_indices = np.searchsorted(secondary_lines * direction, midpoints * direction) - 1
    return AxisIntervals(midpoints.astype(np.uint32), secondary_indices.astype(np.uint32), np.diff(merged_lines))


@jit
def _tabulate_rows(reference: Array, secondary: Array, row_areas: FloatArray, table: FloatArray) -> None:
    """Add each cell's area to `table[reference code, secondary code]`. Codes have shape (h, w), and `row_areas`
    (h,).
    """
    for i in range(len(reference)):
        area = row_areas[i]
        for block in range(reference.shape[1] // 16):
            # Runs of one class are common, and repeated additions to one element are slow: add 16 equal cells at once.
            a, b, differs = reference[i, block * 16], secondary[i, block * 16], False
            for j in range(16):
                differs |= (reference[i, block * 16 + j] != a) | (secondary[i, block * 16 + j] != b)
            if differs:
                for j in range(16):
                    table[reference[i, block * 16 + j], secondary[i, block * 16 + j]] += area
            else:
                table[a, b] += 16 * area
        for j in range(reference.shape[1] // 16 * 16, reference.shape[1]):
            table[reference[i, j], secondary[i, j]] += area


@jit
def _tabulate_patches(
    reference: Array,
    secondary: Array,
    rows: AxisIntervals,
    columns: AxisIntervals,
    cell_areas: FloatArray,
    table: FloatArray,
) -> None:
    """Add each patch's area in m² to `table[reference code, secondary code]`. `cell_areas` has the shape of
    `reference`.
    """
    for i in range(len(rows.lengths)):
        row, secondary_row, height = rows.reference_indices[i], rows.secondary_indices[i], rows.lengths[i]
        for j in range(len(columns.lengths)):
            column, cell_fraction = columns.reference_indices[j], height * columns.lengths[j]
            table[reference[row, column], secondary[secondary_row, columns.secondary_indices[j]]] += (
                cell_fraction * cell_areas[row, column]
            )
