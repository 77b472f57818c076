"""Estimation of a systematic offset between two rasters of classes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from parcelwalk.geometry import crs
from parcelwalk.geometry.arrays import Array, FloatArray, apply_affine
from parcelwalk.geometry.grid import Window
from parcelwalk.geometry.raster.class_raster import Grid
from parcelwalk.geometry.raster.coded_window import CodedWindow, read_side_window
from parcelwalk.io.read.rasters import open_raster

MAX_OFFSET_CELLS = 16
"""The search radius, in cells of the coarser raster."""
MIN_OFFSET_CELLS = 0.25
MIN_SIGNIFICANCE = 4.0
"""The threshold of sum(d) / sqrt(sum(d²)) over blocks. Hoeffding's bound for symmetric d is exp(-4² / 2) = 0.0003."""

UNKNOWN, AGREEING, MISMATCHED, MISSING = 0, 1, 2, 3
"""The status of a pair of classes. UNKNOWN pairs share no area; MISSING pairs have nodata on a side."""

_TILES_PER_AXIS = 4
_BLOCKS_PER_TILE_AXIS = 4
_MIN_BLOCK_CELLS = 4
_TILE_COARSE_CELLS = 256
_MAX_TILE_FINE_CELLS = 1024
_POINTS_PER_TILE = 4096


@dataclass(frozen=True)
class PairStatuses:
    """The status of each pair of classes, by cell value."""

    source_indices: dict[float, int]
    target_indices: dict[float, int]
    table: Array
    """Its last two rows and columns are those of unlisted values and of nodata."""

    @classmethod
    def from_pairs(cls, statuses: dict[tuple[float, float], int]) -> PairStatuses:
        """Build the table from a mapping of (source value, target value) to status."""
        sources, targets = (
            {value: index for index, value in enumerate({pair[axis] for pair in statuses})} for axis in (0, 1)
        )
        table = np.full((len(sources) + 2, len(targets) + 2), UNKNOWN, np.uint8)
        for (source, target), status in statuses.items():
            table[sources[source], targets[target]] = status
        table[-1] = table[:, -1] = MISSING
        return cls(sources, targets, table)

    def get_table(self, source: CodedWindow, target: CodedWindow) -> Array:
        """Return the statuses indexed by `[source code, target code]`."""
        rows, columns = (
            [indices.get(value, -2 if value == value else -1) for value in coded.values.tolist()]
            for indices, coded in ((self.source_indices, source), (self.target_indices, target))
        )
        return self.table[np.ix_(rows, columns)]


def convert_cell_coordinates(origin: Grid, destination: Grid, points: FloatArray) -> FloatArray:
    """Convert (column, row) coordinates, of shape (2, n), from the grid `origin` to the grid `destination`."""
    x, y = apply_affine(origin.transform[:6], *points)
    if not crs.is_equivalent(origin.crs, destination.crs):
        x, y = crs.get_transformer(origin.crs, destination.crs).transform(x, y)
    with np.errstate(invalid="ignore"):
        if period := destination.longitude_period:
            left, _, right, _ = destination.extent.box
            x = x - period * np.round((x - (left + right) / 2) / period)
        return np.array(apply_affine((~destination.transform)[:6], x, y))


def get_overlap_centre(grid: Grid, other: Grid) -> FloatArray:
    """Return the (column, row) in `grid` of the centre of its overlap with `other`, with shape (2, 1)."""
    left, top, right, bottom = grid.find_overlap_window(other.extent)
    return np.array([[(left + right) // 2 + 0.5], [(top + bottom) // 2 + 0.5]])


def compute_jacobian(source: Grid, target: Grid) -> FloatArray:
    """Return the 2×2 matrix that converts a displacement from `source` cells to `target` cells."""
    step = 1e-3
    points = get_overlap_centre(source, target) + step * np.array([[0, 1, 0], [0, 0, 1]])
    converted = convert_cell_coordinates(source, target, points)
    with np.errstate(invalid="ignore"):
        jacobian = (converted[:, 1:] - converted[:, :1]) / step
    is_regular = np.isfinite(jacobian).all() and np.linalg.det(jacobian) != 0
    return jacobian if is_regular else np.eye(2) * source.cell_size_m / target.cell_size_m


@dataclass(frozen=True)
class _Tile:
    """Random points in one part of the overlap."""

    statuses: Array
    """Indexed by `[fine code, coarse code]`."""
    fine_codes: Array
    """The finer raster's code at each point."""
    coarse_codes: Array
    """A window of the coarser raster around the points."""
    points: FloatArray
    """Columns and rows in that window, with shape (2, n)."""
    block_indices: Array

    def get_statuses(self, shift: FloatArray) -> Array:
        """Return the status at each point when the coarser raster is read `shift` cells away."""
        columns, rows = np.floor(self.points + shift[:, None]).astype(np.intp)
        height, width = self.coarse_codes.shape
        statuses: Array = self.statuses[
            self.fine_codes, self.coarse_codes[rows.clip(0, height - 1), columns.clip(0, width - 1)]
        ]
        statuses[(rows < 0) | (rows >= height) | (columns < 0) | (columns >= width)] = MISSING
        return statuses


def _sample_tiles(fine: Grid, coarse: Grid, statuses: PairStatuses, size_ratio: float) -> Iterator[_Tile]:
    """Yield tiles on a regular lattice over the overlap. `size_ratio` is the coarse cell size over the fine one."""
    overlap, random = fine.find_overlap_window(coarse.extent), np.random.default_rng(0)
    max_side = min(_TILE_COARSE_CELLS * size_ratio, _MAX_TILE_FINE_CELLS)
    spacing = np.array([overlap.width, overlap.height]) / _TILES_PER_AXIS
    size = np.minimum(spacing, max_side)
    block_side = max(size.min() / size_ratio / _BLOCKS_PER_TILE_AXIS, _MIN_BLOCK_CELLS)
    with open_raster(fine.side.path) as fine_raster, open_raster(coarse.side.path) as coarse_raster:
        for row, column in product(range(_TILES_PER_AXIS), repeat=2):
            corner = overlap[:2] + spacing * (column + 0.5, row + 0.5) - size / 2
            fine_points = corner[:, None] + size[:, None] * random.random((2, _POINTS_PER_TILE))
            points = convert_cell_coordinates(fine, coarse, fine_points)
            is_inside = ((points >= 0) & (points < [[coarse.width], [coarse.height]])).all(axis=0)
            if not is_inside.any():
                continue
            fine_points, points = fine_points[:, is_inside], points[:, is_inside]
            fine_window = _get_bounding_window(fine, fine_points, 0)
            window = _get_bounding_window(coarse, points, MAX_OFFSET_CELLS + 2)
            fine_cells = read_side_window(fine_raster, fine_window, fine.side)
            coarse_cells = read_side_window(coarse_raster, window, coarse.side)
            columns, rows = fine_points.astype(np.intp)
            block_columns, block_rows = (points // block_side).astype(np.int64)
            yield _Tile(
                statuses.get_table(fine_cells, coarse_cells)
                if fine.side.side == "source"
                else statuses.get_table(coarse_cells, fine_cells).T,
                fine_cells.codes[rows - fine_window.top, columns - fine_window.left],
                coarse_cells.codes,
                points - [[window.left], [window.top]],
                block_rows * coarse.width + block_columns,
            )


def _get_bounding_window(grid: Grid, points: FloatArray, margin: int) -> Window:
    window = Window(*points.min(axis=1).astype(int).tolist(), *(points.max(axis=1).astype(int) + 1).tolist())
    return grid.clip_window(window.add_margin(margin))[0]


def _find_best_shift(tiles: list[_Tile]) -> FloatArray | None:
    """Minimize the disagreement by descent over whole cells, then interpolate by fitting a V along each axis."""

    @cache
    def compute_disagreement(column_shift: float, row_shift: float) -> float:
        shift = np.array([column_shift, row_shift])
        counts = np.sum([np.bincount(tile.get_statuses(shift), minlength=4) for tile in tiles], axis=0)
        return float(1 - counts[AGREEING] / max(counts[:MISSING].sum(), 1))

    steps = np.array(sorted(product(range(-2, 3), repeat=2), key=lambda step: np.hypot(step[0], step[1])))
    shift = np.zeros(2)
    while best_index := int(np.argmin([compute_disagreement(*(shift + step)) for step in steps])):
        shift += steps[best_index]
        if abs(shift).max() > MAX_OFFSET_CELLS:
            return None
    for axis in np.tile(np.eye(2), (3, 1)):
        before, centre, after = (compute_disagreement(*(shift + step * axis)) for step in (-1, 0, 1))
        if (slope := max(before, after) - centre) > 0:
            shift += axis * np.clip((before - after) / (2 * slope), -0.5, 0.5)
    return shift


def _is_systematic(tiles: list[_Tile], shift: FloatArray) -> bool:
    """Test whether `shift` agrees better than its opposite throughout the map. Blocks are the independent units."""
    shift = shift / min(abs(shift).max(), 1)
    forward, backward = (np.concatenate([tile.get_statuses(sign * shift) for tile in tiles]) for sign in (1, -1))
    gains = ((forward == AGREEING).astype(int) - (backward == AGREEING)) * (np.maximum(forward, backward) != MISSING)
    _, blocks = np.unique(np.concatenate([tile.block_indices for tile in tiles]), return_inverse=True)
    block_gains = np.bincount(blocks, gains)
    return bool(block_gains.sum() > MIN_SIGNIFICANCE * np.linalg.norm(block_gains))


def estimate_offset(source: Grid, target: Grid, statuses: PairStatuses) -> FloatArray | None:
    """Return the displacement of `target` relative to `source`, in source columns and rows, or None if there is none.

    The estimate uses a fixed number of points, so its cost does not depend on the size of the rasters.
    """
    jacobian = compute_jacobian(source, target)
    scale = float(abs(np.linalg.det(jacobian)) ** 0.5)
    fine, coarse = (source, target) if scale <= 1 else (target, source)
    tiles = list(_sample_tiles(fine, coarse, statuses, max(scale, 1 / scale)))
    shift = _find_best_shift(tiles) if tiles else None
    if shift is None or abs(shift).max() < MIN_OFFSET_CELLS or not _is_systematic(tiles, shift):
        return None
    return np.linalg.solve(jacobian, shift).astype(float) if coarse is target else -shift


def convert_offset_to_metres(source: Grid, target: Grid, offset: FloatArray) -> tuple[float, float]:
    """Convert `offset` from source cells to metres along the x (east) and y (north) axes of the source's CRS."""
    start = get_overlap_centre(source, target)[:, 0]
    (x, end_x), (y, end_y) = apply_affine(source.transform[:6], *np.column_stack([start, start + offset]))
    if geod := crs.parse_crs(source.crs).get_geod():
        transformer = crs.get_transformer(source.crs)
        longitudes, latitudes = transformer.transform([x, end_x, x], [y, y, end_y])
        east, north = (geod.line_length(np.take(longitudes, [0, i]), np.take(latitudes, [0, i])) for i in (1, 2))
        return float(np.copysign(east, end_x - x)), float(np.copysign(north, end_y - y))
    unit = crs.get_metres_per_unit(source.crs)
    return float((end_x - x) * unit), float((end_y - y) * unit)
