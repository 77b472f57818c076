"""Classification of the mismatches between two rasters as interior or boundary, and `mismatches.tif`.

A mismatch is a boundary mismatch if a small displacement explains it in both directions: a nearby target cell agrees
with its source class, and a nearby source cell agrees with its target class. Nearby means within one cell of the
coarser raster, either of the location itself or of the location moved by the systematic offset.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from parcelwalk.core.jit import jit
from parcelwalk.core.parallel import map_in_threads
from parcelwalk.core.records import Inputs
from parcelwalk.geometry.arrays import Array, FloatArray
from parcelwalk.geometry.grid import Window
from parcelwalk.geometry.raster.alignment import AxisIntervals, GridAlignment, GridPair, WindowBatch, subdivide_cells
from parcelwalk.geometry.raster.class_raster import Grid
from parcelwalk.geometry.raster.coded_window import get_class_values
from parcelwalk.geometry.raster.registration import (
    AGREEING,
    MISMATCHED,
    MISSING,
    PairStatuses,
    compute_jacobian,
    convert_offset_to_metres,
    estimate_offset,
)
from parcelwalk.geometry.raster.writers import create_geotiff
from parcelwalk.io.read.rasters import open_raster

type ValuePair = tuple[float, float]

AGREES, INTERIOR, BOUNDARY, NO_PAIR = 0, 1, 2, 255
"""The cell values of `mismatches.tif`."""

_COLORS = {AGREES: (235, 235, 235), INTERIOR: (213, 62, 35), BOUNDARY: (250, 200, 110)}
_MAX_MARGIN_CELLS = 256
"""Limits the memory of a window where the target's cells are far larger than the source's."""


@dataclass(frozen=True)
class _Neighborhood:
    """Displacements in source columns and rows, each with shape (2, n). The first is the systematic offset."""

    source: FloatArray
    target: FloatArray
    jacobian: FloatArray
    """Converts a displacement from source cells to target cells."""

    @classmethod
    def from_offset(cls, offset: FloatArray, jacobian: FloatArray) -> _Neighborhood:
        is_target_coarser = abs(np.linalg.det(jacobian)) < 1
        coarse_cell = np.linalg.inv(jacobian) if is_target_coarser else np.eye(2)
        steps = coarse_cell @ np.array(list(product((0, -1, 1, -0.5, 0.5), repeat=2))).T
        target = np.hstack([steps + offset[:, None], steps]).clip(-_MAX_MARGIN_CELLS, _MAX_MARGIN_CELLS)
        return cls(-target, target, jacobian)

    @property
    def margin(self) -> int:
        """The number of source cells to read around a window."""
        return int(np.ceil(abs(self.target).max() - 1e-6))


def _round_displacements(displacements: FloatArray) -> Array:
    """Return the distinct whole-cell displacements in their original order, with shape (n, 2)."""
    return np.array(list(dict.fromkeys(map(tuple, np.rint(displacements.T).astype(np.int64).tolist()))))


def write_mismatch_raster(inputs: Inputs, is_flagged: Mapping[tuple[str, str], bool], path: Path) -> dict[str, Any]:
    """Write the classification of each source cell to `path`.

    `is_flagged` has an entry for every (source class, target class) that shares area.
    Returns `boundary_weights`, the m² of boundary mismatches by class pair, and the `offset` for `summary.json`.
    """
    grids = GridPair(Grid.from_side(inputs.source), Grid.from_side(inputs.target))
    source_values, target_values = (
        get_class_values({pair[axis] for pair in is_flagged}, side)
        for axis, side in enumerate((inputs.source, inputs.target))
    )
    statuses = PairStatuses.from_pairs(
        {
            (source_values[source], target_values[target]): MISMATCHED if flag else AGREEING
            for (source, target), flag in is_flagged.items()
        }
    )
    offset = estimate_offset(grids.reference, grids.secondary, statuses) if any(is_flagged.values()) else None
    jacobian = compute_jacobian(grids.reference, grids.secondary)
    neighborhood = _Neighborhood.from_offset(np.zeros(2) if offset is None else offset, jacobian)
    boundary_areas: dict[ValuePair, float] = defaultdict(float)
    # PackBits suits a mask: nearly as small as Deflate, and several times faster.
    with (
        open_raster(inputs.source.path) as source,
        create_geotiff(path, source, grids.reference.crs, NO_PAIR, "packbits") as output,
    ):
        output.write_colormap(1, _COLORS)
        output.set_band_description(1, "0: agreement; 1: interior mismatch; 2: mismatch along a class boundary")
        for windows, areas in map_in_threads(
            partial(_classify_batch, grids, statuses, neighborhood), grids.plan_batches()
        ):
            for values, area in areas:
                boundary_areas[values] += area
            for window, mask in windows.items():
                output.write(mask[None], window=window.ranges)
    boundary_weights = {
        (source, target): boundary_areas[source_values[source], target_values[target]]
        for (source, target), flag in is_flagged.items()
        if flag
    }
    if offset is None:
        return {"boundary_weights": boundary_weights, "offset": None}
    east, north = convert_offset_to_metres(grids.reference, grids.secondary, offset)
    return {
        "boundary_weights": boundary_weights,
        "offset": {"east_m": float(f"{east:.3g}"), "north_m": float(f"{north:.3g}")},
    }


def _classify_batch(
    grids: GridPair, statuses: PairStatuses, neighborhood: _Neighborhood, batch: WindowBatch
) -> tuple[dict[Window, Array], list[tuple[ValuePair, float]]]:
    """Return the cell values of each window in `batch`, and their boundary mismatches' m² by pair of values."""
    windows: dict[Window, Array] = {}
    boundary_areas: list[tuple[ValuePair, float]] = []
    is_parallel = grids.relative_transform is not None
    for window, alignment in grids.align_windows(batch, neighborhood.margin):
        padded = grids.reference.clip_window(window.add_margin(neighborhood.margin))[0]
        # A resampled target has a whole number of cells along each side of a source cell.
        to_target = neighborhood.jacobian if is_parallel else np.eye(2) * len(alignment.secondary.codes) / padded.height
        mask, areas = _classify_window(
            alignment,
            padded.get_slices(window),
            statuses.get_table(alignment.reference, alignment.secondary),
            (_round_displacements(neighborhood.source), _round_displacements(to_target @ neighborhood.target)),
            grids.reference.compute_cell_areas(window),
        )
        # A window occurs twice if it spans the longitude at which a global target starts and ends.
        windows[window] = np.where(mask == NO_PAIR, windows[window], mask) if window in windows else mask
        boundary_areas += (
            ((alignment.reference.values[row], alignment.secondary.values[column]), float(areas[row, column]))
            for row, column in zip(*np.nonzero(areas), strict=True)
        )
    return windows, boundary_areas


def _classify_window(
    alignment: GridAlignment,
    slices: tuple[slice, slice],
    statuses: Array,
    steps: tuple[Array, Array],
    cell_areas: FloatArray,
) -> tuple[Array, FloatArray]:
    """Classify the source cells that `slices` selects. The other cells of `alignment` are only neighbours."""
    intervals = alignment.intervals or [subdivide_cells(count, 1) for count in alignment.reference.codes.shape]
    rows, columns = (
        AxisIntervals(
            *(
                array[
                    (axis_intervals.reference_indices >= selection.start)
                    & (axis_intervals.reference_indices < selection.stop)
                ]
                for array in axis_intervals
            )
        )
        for axis_intervals, selection in zip(intervals, slices, strict=True)
    )
    mask = np.full(cell_areas.shape, NO_PAIR, np.uint8)
    codes, origin = (alignment.reference.codes, alignment.secondary.codes), (slices[0].start, slices[1].start)
    areas = _classify_patches(
        *codes, rows, columns, *origin, statuses, *steps, cell_areas, alignment.intervals is None, mask
    )
    return mask, areas


@jit
def _has_agreeing_neighbor(codes: Array, row: np.int64, column: np.int64, steps: Array, statuses: Array) -> bool:
    """Return True if `statuses[code]` is AGREEING for a cell at one of `steps` from `(row, column)`.

    Also True if there is no data at the first step, the systematic offset: nothing there contradicts a displacement.
    """
    for index in range(len(steps)):
        i, j = row + steps[index, 1], column + steps[index, 0]
        status = statuses[codes[i, j]] if 0 <= i < codes.shape[0] and 0 <= j < codes.shape[1] else MISSING
        if status == AGREEING or (status == MISSING and index == 0):
            return True
    return False


@jit
def _classify_patches(
    source: Array,
    target: Array,
    rows: AxisIntervals,
    columns: AxisIntervals,
    top: int,
    left: int,
    statuses: Array,
    source_steps: Array,
    target_steps: Array,
    cell_areas: FloatArray,
    is_same_grid: bool,
    mask: Array,
) -> FloatArray:
    """Fill `mask` by area majority, and return the exact m² of the boundary mismatches, indexed like `statuses`.

    A patch is the intersection of a source cell and a target cell. `mask` and `cell_areas` have the same shape, and
    start at `source[top, left]`. `statuses` is indexed by `[source code, target code]`.
    """
    shares = np.zeros((mask.shape[1], 3))  # of each cell in the current row, by AGREES, INTERIOR and BOUNDARY
    boundary_areas = np.zeros(statuses.shape)
    for i in range(len(rows.lengths)):
        row, target_row = np.int64(rows.reference_indices[i]), np.int64(rows.secondary_indices[i])
        source_line, target_line, mask_line = source[row], target[target_row], mask[row - top]
        for j in range(len(columns.lengths)):
            column, target_column = columns.reference_indices[j], columns.secondary_indices[j]
            source_code, target_code = source_line[column], target_line[target_column]
            status, cell_value, index = statuses[source_code, target_code], AGREES, np.uint64(column - left)
            if status == MISSING:
                continue
            if status == MISMATCHED:
                cell_value = INTERIOR
                if _has_agreeing_neighbor(
                    target, target_row, np.int64(target_column), target_steps, statuses[source_code]
                ) and _has_agreeing_neighbor(source, row, np.int64(column), source_steps, statuses[:, target_code]):
                    cell_value = BOUNDARY
                    patch_area = rows.lengths[i] * columns.lengths[j] * cell_areas[row - top, index]
                    boundary_areas[source_code, target_code] += patch_area
            if is_same_grid:
                mask_line[index] = cell_value
            else:
                shares[index, cell_value] += rows.lengths[i] * columns.lengths[j]
        if not is_same_grid and (i + 1 == len(rows.lengths) or rows.reference_indices[i + 1] != row):
            for j in range(len(shares)):
                agreeing, interior, boundary = shares[j, AGREES], shares[j, INTERIOR], shares[j, BOUNDARY]
                if interior + boundary > 1.0001 * agreeing:
                    mask_line[j] = INTERIOR if interior >= boundary else BOUNDARY
                elif agreeing > 0:
                    mask_line[j] = AGREES
                shares[j, AGREES] = shares[j, INTERIOR] = shares[j, BOUNDARY] = 0.0
    return boundary_areas
