"""Intersection of polygons and points with a raster. Their coordinates are the raster's columns and rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from parcelwalk.core.jit import jit
from parcelwalk.geometry.arrays import Array, FloatArray, IntArray, compute_total_bounds, retry_with_larger_buffer
from parcelwalk.geometry.grid import Window
from parcelwalk.geometry.raster.class_raster import WINDOW_SIDE
from parcelwalk.geometry.raster.coded_window import MAX_CODE_COUNT, get_side_classes, read_side_window
from parcelwalk.io.read.rasters import open_raster
from parcelwalk.match.overlay.features import Features
from parcelwalk.match.overlay.intersection import IntersectFunction, Intersections
from parcelwalk.match.overlay.raster_statistics import RasterStatistics
from parcelwalk.match.overlay.tile_layer import TileLayer


def build_class_features(statistics: RasterStatistics, has_points: bool) -> Features:
    """Return one feature per class in `statistics`. An observation is a point if `has_points`, and otherwise a
    patch.
    """
    count = len(statistics.values)
    columns = {
        "geometry_hash": np.arange(count),
        "row": pa.nulls(count, pa.int64()),
        "class": get_side_classes(statistics.values, statistics.side),
        "size": np.full(count, np.inf),
        "perimeter_m": np.full(count, np.inf),
        "density": np.ones(count),
        "observation_size": np.full(count, 1.0 if has_points else statistics.patch_m2),
    }
    return Features.from_table(pa.table(columns))


@contextmanager
def open_intersector(
    layer: TileLayer, statistics: RasterStatistics, tolerance: float, is_points: bool
) -> Iterator[IntersectFunction]:
    """Open the raster of `statistics`, and yield a function that intersects pieces of `layer` with its classes.

    Weights are areas in m², or 1 per point if `is_points`. Intersections no wider than `tolerance` cells are omitted.
    """
    with open_raster(statistics.side.path) as raster:
        yield partial(_intersect_raster, raster, layer, statistics, tolerance, is_points)


def _intersect_raster(
    raster: Any, layer: TileLayer, statistics: RasterStatistics, tolerance: float, is_points: bool, batch: IntArray
) -> Intersections:
    """Return the intersections of the pieces in `batch` with the raster's classes, reading one window at a time."""
    pieces, grid, parts = layer.pieces, statistics.grid, []
    window_keys = pieces.boxes[batch, 1] // WINDOW_SIDE * 2**24 + pieces.boxes[batch, 0] // WINDOW_SIDE
    order = np.argsort(window_keys, kind="stable")
    for piece_indices in np.split(batch[order], np.flatnonzero(np.diff(window_keys[order])) + 1) if len(batch) else ():
        left, top, right, bottom = compute_total_bounds(pieces.boxes[piece_indices])
        window = grid.get_enclosing_window((left, top, right + 1e-6, bottom + 1e-6))
        coded = read_side_window(raster, window, grid.side)
        if is_points:
            columns, rows = pieces.boxes[piece_indices, :2].astype(np.int64).T
            matched_pieces, codes, weights = (
                piece_indices,
                coded.codes[rows - window.top, columns - window.left],
                np.ones(len(piece_indices)),
            )
        elif grid.is_coarse:
            ones = np.broadcast_to(1.0, window.shape)
            matched_pieces, codes, weights = _compute_code_areas(
                layer, piece_indices, window, coded.codes, ones, tolerance
            )
            weights *= np.nan_to_num(
                grid.compute_cell_areas_at(*(pieces.boxes[matched_pieces, :2] + pieces.boxes[matched_pieces, 2:]).T / 2)
            )
        else:
            matched_pieces, codes, weights = _compute_code_areas(
                layer, piece_indices, window, coded.codes, grid.compute_cell_areas(window), tolerance
            )
        classes = np.searchsorted(statistics.values, coded.values)[codes]
        intersections = Intersections(
            pieces.geometry_indices[matched_pieces], classes, weights, layer.get_piece_kinds(matched_pieces)
        )
        parts.append(intersections.take(np.isin(coded.values, statistics.values)[codes]))
    return Intersections.concatenate(parts)


def _compute_code_areas(
    layer: TileLayer, piece_indices: IntArray, window: Window, codes: Array, cell_areas: FloatArray, tolerance: float
) -> tuple[IntArray, IntArray, FloatArray]:
    """Return parallel arrays of piece index, cell code and intersection area, for pieces within `window`."""
    boxes = layer.pieces.boxes[piece_indices]
    deltas = np.zeros(int(((boxes[:, 2] - boxes[:, 0] + 3) * (boxes[:, 3] - boxes[:, 1] + 5)).max()))
    corner = window.left, window.top

    def run_kernel(capacity: int) -> tuple[IntArray, IntArray, FloatArray] | None:
        output_pieces, output_codes, areas = (
            np.empty(capacity, np.int64),
            np.empty(capacity, np.int64),
            np.empty(capacity),
        )
        deltas.fill(0)
        count = _rasterize_pieces(
            *layer.pieces.arrays[:3],
            piece_indices,
            *corner,
            codes,
            cell_areas,
            tolerance,
            deltas,
            output_pieces,
            output_codes,
            areas,
        )
        return (output_pieces[:count], output_codes[:count], areas[:count]) if count >= 0 else None

    return retry_with_larger_buffer(run_kernel, 8 * len(piece_indices) + 2 * MAX_CODE_COUNT)


@jit
def _rasterize_pieces(
    edges: FloatArray,
    offsets: IntArray,
    boxes: FloatArray,
    piece_indices: IntArray,
    window_left: int,
    window_top: int,
    codes: Array,
    cell_areas: FloatArray,
    tolerance: float,
    deltas: FloatArray,
    output_pieces: IntArray,
    output_codes: IntArray,
    output_areas: FloatArray,
) -> int:
    """Sum each piece's exact cell coverage by code. Return the output count, or -1 if the outputs are too small.

    Each edge adds to `deltas`, a zeroed work array, the change in coverage from one row to the next, and a cumulative
    sum
    down each column gives the covered fractions. `edges`, `offsets` and `boxes` are as in `Pieces`, in cell units.
    `codes`
    and `cell_areas` have the shape of the window at (`window_left`, `window_top`). The three outputs get one element
    per
    piece and code, with areas in the unit of `cell_areas`.
    """
    code_areas, is_listed = np.zeros(MAX_CODE_COUNT), np.zeros(MAX_CODE_COUNT, np.bool_)
    count = 0
    for piece in piece_indices:
        if count + len(code_areas) > len(output_pieces):
            return -1
        left, top = int(boxes[piece, 0]), int(boxes[piece, 1])
        width = min(int(boxes[piece, 2]) + 1, window_left + codes.shape[1]) - left
        height = min(int(boxes[piece, 3]) + 1, window_top + codes.shape[0]) - top
        if width <= 0 or height <= 0:
            continue
        for edge in range(offsets[piece], offsets[piece + 1]):
            start, end, slope = edges[edge, 0] - left, edges[edge, 1] - left, edges[edge, 3]
            for column in range(max(int(start), 0), min(int(end) + 1, width)):
                x0, x1 = max(start, float(column)), min(end, column + 1.0)
                y0, y1 = edges[edge, 2] - top + slope * (x0 - start), edges[edge, 2] - top + slope * (x1 - start)
                min_y, max_y = min(max(min(y0, y1), 0.0), float(height)), min(max(max(y0, y1), 0.0), float(height))
                for row in range(int(min_y), int(max_y) + 1):
                    a, b = max(min_y, float(row)), min(max_y, row + 1.0)
                    change = -edges[edge, 4] * (x1 - x0) * ((b - a) / (max_y - min_y) if max_y > min_y else 1.0)
                    next_row_fraction = (a + b) / 2 - row
                    deltas[np.uint64(row * width + column)] += change * (1 - next_row_fraction)
                    deltas[np.uint64(row * width + width + column)] += change * next_row_fraction
        first_output = count
        for row in range(height):
            i = np.uint64(top + row - window_top)
            for column in range(width):
                cell, j = np.uint64(row * width + column), np.uint64(left + column - window_left)
                deltas[cell + np.uint64(width)] += deltas[cell]
                code = codes[i, j]
                code_areas[code] += deltas[cell] * cell_areas[i, j]
                deltas[cell] = 0.0
                if not is_listed[code]:
                    is_listed[code], output_codes[count] = True, code
                    count += 1
        for padding_index in range(height * width, (height + 2) * width):
            deltas[padding_index] = 0.0
        listed_stop, count = count, first_output
        for index in range(first_output, listed_stop):
            code = output_codes[index]
            output_pieces[count], output_codes[count], output_areas[count] = piece, code, code_areas[code]
            count += (
                abs(code_areas[code]) > tolerance * (width + height) * cell_areas[top - window_top, left - window_left]
            )
            code_areas[code], is_listed[code] = 0.0, False
    return count
