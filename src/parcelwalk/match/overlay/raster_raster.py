"""Cross-tabulation of two categorical rasters, window by window."""

from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from parcelwalk.core.job_mapping import map_jobs
from parcelwalk.core.parallel import Mapper
from parcelwalk.core.records import Inputs, Pairing
from parcelwalk.geometry.arrays import FloatArray
from parcelwalk.geometry.raster.alignment import GridAlignment, GridPair, WindowBatch
from parcelwalk.geometry.raster.coded_window import get_side_classes
from parcelwalk.io import database
from parcelwalk.io.write.pairs import write_pairs
from parcelwalk.match.overlay.raster_statistics import (
    WindowStatistics,
    compute_raster_statistics,
    merge_window_statistics,
    read_grid,
    summarize_window,
)
from parcelwalk.match.overlay.validation import create_no_overlap_error


@dataclass(frozen=True)
class _WindowCrosstab:
    pairs: FloatArray
    """Shape (n, 3): the reference value, the secondary value, and their shared area in m²."""
    statistics: tuple[WindowStatistics, ...] = ()
    """The window statistics of both rasters if their grids are identical, which saves reading them again."""


def overlay_rasters(inputs: Inputs, pairs_directory: Path, mapper: Mapper) -> Pairing:
    """Overlay the two rasters of `inputs`, and write a pair per window and class combination to `pairs_directory`."""
    source_grid, target_grid = read_grid(inputs.source), read_grid(inputs.target)
    is_swapped = (
        target_grid.cell_size_m < 0.9 * source_grid.cell_size_m
    )  # the finer grid gives more accurate ground areas
    grids = GridPair(target_grid, source_grid) if is_swapped else GridPair(source_grid, target_grid)
    crosstabs = list(chain(*map_jobs(_tabulate_windows, [(grids, batch) for batch in grids.plan_batches()], mapper)))
    sources, targets, areas = np.concatenate([np.empty((0, 3)), *(crosstab.pairs for crosstab in crosstabs)]).T
    if is_swapped:
        sources, targets = targets, sources
    if not len(areas):
        raise create_no_overlap_error(inputs, {"source": source_grid.extent, "target": target_grid.extent})
    if grids.are_identical:
        source, target = (
            merge_window_statistics(grid, grid.full_window, [crosstab.statistics[index] for crosstab in crosstabs])
            for index, grid in enumerate((source_grid, target_grid))
        )
    else:
        source, target = (
            compute_raster_statistics(source_grid, target_grid.extent, mapper),
            compute_raster_statistics(target_grid, source_grid.extent, mapper),
        )
    null_rows = pa.nulls(len(areas), pa.int64())
    pairs = {
        "source_row": null_rows,
        "target_row": null_rows,
        "source": get_side_classes(source.values, inputs.source).take(np.searchsorted(source.values, sources)),
        "target": get_side_classes(target.values, inputs.target).take(np.searchsorted(target.values, targets)),
        "weight": areas,
        "parcels": areas / min(source.patch_m2, target.patch_m2),
        "is_main": np.zeros(len(areas), bool),
    }
    with database.connect(threads=1) as connection:
        write_pairs(connection, pa.table(pairs), pairs_directory / "cells.parquet")
    total = float(areas.sum())
    return Pairing(
        pair_paths=(pairs_directory / "cells.parquet",),
        unit="m2",
        total_weight=total,
        source=source.compute_input_statistics(total),
        target=target.compute_input_statistics(total),
        has_rows=False,
    )


def _tabulate_windows(job: tuple[GridPair, WindowBatch]) -> list[_WindowCrosstab]:
    grids, batch = job
    return [
        _tabulate_window(alignment, grids.reference.compute_cell_areas(window))
        for window, alignment in grids.align_windows(batch)
    ]


def _tabulate_window(alignment: GridAlignment, cell_areas: FloatArray) -> _WindowCrosstab:
    table = alignment.tabulate_areas(cell_areas)
    rows, columns = np.nonzero(table)
    pairs = np.column_stack(
        [alignment.reference.values[rows], alignment.secondary.values[columns], table[rows, columns]]
    )
    statistics = (
        ()
        if alignment.intervals
        else (
            summarize_window(alignment.reference, table.sum(axis=1)),
            summarize_window(alignment.secondary, table.sum(axis=0)),
        )
    )
    return _WindowCrosstab(pairs[~np.isnan(pairs).any(axis=1)], statistics)
