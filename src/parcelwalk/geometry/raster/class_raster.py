"""The grid of a categorical raster: its processing windows, and the ground area of its cells."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from affine import Affine
from rasterio.enums import ColorInterp

from parcelwalk.core.records import Side
from parcelwalk.errors import InputError
from parcelwalk.geometry import crs as crs_utils
from parcelwalk.geometry import projection
from parcelwalk.geometry.arrays import Array, Box, FloatArray, apply_affine, compute_total_bounds
from parcelwalk.geometry.grid import RasterGrid, Window
from parcelwalk.io.read.rasters import open_raster

WINDOW_SIDE = 2048
"""The nominal side of a processing window, in cells."""

_SCALE_SAMPLE_SPACING_M = 20_000


@dataclass(frozen=True, kw_only=True)
class Grid(RasterGrid):
    """The grid of one side of an overlay, with its block size and the ground area of its cells."""

    side: Side
    block_shape: tuple[int, int]
    is_equal_area: bool

    @classmethod
    def from_side(cls, side: Side) -> Grid:
        """Read the grid from the header of the raster of `side`. Raise `InputError` if it is not categorical."""
        with open_raster(side.path) as raster:
            validate_class_band(raster, side.name)
            transform, full_window, block_shape = (
                raster.transform,
                Window(0, 0, raster.width, raster.height),
                raster.block_shapes[0],
            )
        crs = str(side.crs)
        is_equal_area = crs_utils.is_equal_area(crs, *crs_utils.create_lattice(_transform_box(transform, full_window)))
        grid = cls(crs, transform, *full_window.shape, side=side, block_shape=block_shape, is_equal_area=is_equal_area)
        if grid.longitude_period and transform.is_rectilinear and transform.a:
            period_columns = grid.longitude_period / abs(transform.a)
            if abs(period_columns - (grid.width - 1)) < 1e-3:  # the last column repeats the meridian of the first
                return replace(grid, width=grid.width - 1)
        return grid

    @property
    def longitude_period(self) -> float | None:
        """360° in the units of x, or None if the CRS is not geographic."""
        return crs_utils.get_longitude_period(self.crs)

    @property
    def extent(self) -> projection.Extent:
        """The extent of the full raster, in its CRS."""
        return self.get_window_extent(self.full_window)

    def get_window_extent(self, window: Window) -> projection.Extent:
        """Return the extent of `window`, in the raster's CRS."""
        return projection.Extent(self.crs, _transform_box(self.transform, window))

    @property
    def cell_size_m(self) -> float:
        """The nominal side of a cell, in metres."""
        return float(self.pixel_size * crs_utils.get_metres_per_unit(self.crs))

    @property
    def is_coarse(self) -> bool:
        """True if the area scale may vary significantly within one cell."""
        return not self.is_equal_area and self.cell_size_m > _SCALE_SAMPLE_SPACING_M / 2

    @property
    def max_piece_length(self) -> float:
        """The maximum side of a polygon piece, in cells. A piece must fit a window, and have a nearly constant
        scale.
        """
        return _SCALE_SAMPLE_SPACING_M / self.cell_size_m if self.is_coarse else 256.0

    def compute_cell_areas_at(self, columns: Array, rows: Array) -> FloatArray:
        """Return the area in m² of a cell at the local scale of each (`columns`, `rows`) position."""
        scale = crs_utils.compute_area_scale(self.crs, *apply_affine(self.transform[:6], columns, rows))
        return np.multiply(scale, abs(self.transform.determinant))

    def find_overlap_window(self, extent: projection.Extent) -> Window:
        """Return the smallest window that contains the overlap with `extent`. It is empty if there is no overlap."""
        windows = [window for _, window in self.find_overlaps(extent)] or [Window(0, 0, 0, 0)]
        lefts, tops, rights, bottoms = zip(*windows, strict=True)
        return Window(min(lefts), min(tops), max(rights), max(bottoms))

    def find_overlaps(self, extent: projection.Extent) -> list[tuple[Grid, Window]]:
        """Return each copy of this grid that `extent` overlaps, with the window of the overlap.

        A geographic grid has copies 360° to the west and east. Any other grid has only itself.
        """
        box, copies = extent.transform_bounds(self.crs), [self]
        if period := self.longitude_period:
            copies += [replace(self, transform=Affine.translation(x, 0) @ self.transform) for x in (-period, period)]
            box = box if np.isfinite(box).all() else (-period / 2, -period / 2, period / 2, period / 2)
        elif not np.isfinite(box).all():
            return [(self, self.full_window)]
        overlaps = [(copy, copy.get_enclosing_window(_transform_box(~copy.transform, box))) for copy in copies]
        return [(copy, window) for copy, window in overlaps if window]

    def get_enclosing_window(self, box: Box) -> Window:
        """Return the window that contains `box`, in (column, row) coordinates, clipped to the grid."""
        left, top = np.clip(np.floor(box[:2]), 0, self.full_window[2:]).astype(int).tolist()
        right, bottom = np.clip(np.ceil(box[2:]), 0, self.full_window[2:]).astype(int).tolist()
        return Window(left, top, right, bottom)

    def compute_cell_areas(self, window: Window) -> FloatArray:
        """Return the area in m² of each cell of `window`. Varying areas are interpolated between points 20 km apart."""
        if self.is_equal_area:
            return np.broadcast_to(self.cell_size_m**2, window.shape)
        rows, columns = (np.arange(*limits) + 0.5 for limits in window.ranges)
        sample_rows, sample_columns = (
            np.linspace(
                centres[0],
                centres[-1],
                min(len(centres), 2 + int(len(centres) * self.cell_size_m / _SCALE_SAMPLE_SPACING_M)),
            )
            for centres in (rows, columns)
        )
        scale = self.compute_cell_areas_at(*np.meshgrid(sample_columns, sample_rows))
        if np.isnan(scale).any():  # outside the projection's domain, as in the corners of a world map
            scale[np.isnan(scale)] = np.nanmean(scale) if np.isfinite(scale).any() else 0
        areas = np.column_stack([np.interp(rows, sample_rows, column) for column in scale.T])
        if np.allclose(areas, areas[:, :1], rtol=1e-5, atol=0):
            return np.broadcast_to(areas[:, :1], window.shape)
        return np.broadcast_to([np.interp(columns, sample_columns, row) for row in areas], window.shape)


def _transform_box(transform: Affine, box: Box | Window) -> Box:
    x, y = apply_affine(transform[:6], np.array(box)[[0, 0, 2, 2]], np.array(box)[[1, 3, 1, 3]])
    return compute_total_bounds(np.column_stack([x, y, x, y]))


def split_window(window: Window, block_shape: tuple[int, int], side: int = WINDOW_SIDE) -> list[Window]:
    """Split `window` into windows of about `side`² cells, aligned to blocks of `block_shape` if those are small
    enough.
    """
    height, width = (
        block_shape if block_shape[0] * block_shape[1] <= 4 * side**2 and side > WINDOW_SIDE // 8 else (1, 1)
    )
    width *= max(side // width, 1)
    height *= max(side**2 // (height * min(width, max(window.shape[1], side))), 1)
    return [
        Window(
            max(left, window.left),
            max(top, window.top),
            min(left + width, window.right),
            min(top + height, window.bottom),
        )
        for top in range(window.top // height * height, window.bottom, height)
        for left in range(window.left // width * width, window.right, width)
        if window
    ]


def validate_class_band(raster: Any, name: str) -> None:
    """Raise `InputError`, naming the file `name`, unless `raster` has one real-valued band, apart from an alpha
    band.
    """
    band_count = sum(interpretation != ColorInterp.alpha for interpretation in raster.colorinterp)
    if band_count != 1 or "complex" in raster.dtypes[0]:
        raise InputError(
            f"{name} has {band_count} band(s) of {', '.join(set(raster.dtypes))}, but a categorical raster must have "
            "one real-valued band. Export the class band, or classify the image with `parcelwalk classify`."
        )
