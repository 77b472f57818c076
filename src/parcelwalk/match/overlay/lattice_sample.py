"""Sample the classes of two rasters on a regular lattice over their common extent."""

import math

import numpy as np
import pyarrow as pa

from parcelwalk.core.records import Inputs
from parcelwalk.geometry.arrays import FloatArray
from parcelwalk.geometry.raster.class_raster import Grid, split_window
from parcelwalk.geometry.raster.coded_window import get_side_classes, read_side_window
from parcelwalk.geometry.raster.registration import convert_cell_coordinates
from parcelwalk.io.read.rasters import open_raster


def _read_points(grid: Grid, points: FloatArray) -> FloatArray:
    """Return the value of the cell at each of `points`, (column, row) with shape (2, n). NaN stands for no data."""
    values = np.full(points.shape[1], np.nan)
    columns, rows = points
    with open_raster(grid.side.path) as raster:
        for window in split_window(grid.full_window, grid.block_shape):
            if len(indices := window.find_contained(rows, columns)):
                coded = read_side_window(raster, window, grid.side)
                codes = coded.codes[rows[indices].astype(int) - window.top, columns[indices].astype(int) - window.left]
                values[indices] = coded.values[codes]
    return values


def sample_raster_pairs(inputs: Inputs, sample_size: int) -> pa.Table:
    """Return source, target, parcels, x and y for about `sample_size` lattice points, less those with nodata."""
    source, target = Grid.from_side(inputs.source), Grid.from_side(inputs.target)
    window = source.find_overlap_window(target.extent) or source.full_window
    height, width = window.shape
    step = max(1.0, math.sqrt(height * width / sample_size))
    shape = math.ceil(height / step), math.ceil(width / step)
    row_indices, column_indices = np.indices(shape).reshape(2, -1) + 0.5
    points = np.array([window.left + column_indices * width / shape[1], window.top + row_indices * height / shape[0]])
    values = [_read_points(source, points), _read_points(target, convert_cell_coordinates(source, target, points))]
    indices = np.flatnonzero(np.isfinite(values).all(axis=0))
    y, x = np.divmod(indices, shape[1])
    columns = {"parcels": np.ones(len(indices)), "x": x.astype(float), "y": y.astype(float)}
    for side, side_values in zip((inputs.source, inputs.target), values, strict=True):
        distinct, inverse = np.unique(side_values[indices], return_inverse=True)
        columns[side.side] = get_side_classes(distinct, side).take(inverse)
    return pa.table(columns)
