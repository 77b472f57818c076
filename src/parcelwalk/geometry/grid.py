"""The raster grid, and rectangular windows of its cells."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from affine import Affine
from numpy.typing import NDArray


class Window(NamedTuple):
    """The cells in columns `[left, right)` and rows `[top, bottom)`. It may extend beyond a grid."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def height(self) -> int:
        """The number of rows."""
        return self.bottom - self.top

    @property
    def width(self) -> int:
        """The number of columns."""
        return self.right - self.left

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of an array of the window's cells."""
        return self.height, self.width

    @property
    def ranges(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """The row and column ranges, as rasterio's `window` parameter takes them."""
        return (self.top, self.bottom), (self.left, self.right)

    def __bool__(self) -> bool:
        return min(self.shape) > 0

    def add_margin(self, margin: int) -> Window:
        """Return the window extended by `margin` cells on every side."""
        return Window(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def find_contained(self, rows: NDArray[Any], columns: NDArray[Any]) -> NDArray[np.intp]:
        """Return the indices `i` for which the cell `(rows[i], columns[i])` is in the window."""
        return np.flatnonzero(
            (rows >= self.top) & (rows < self.bottom) & (columns >= self.left) & (columns < self.right)
        )

    def get_slices(self, inner: Window) -> tuple[slice, slice]:
        """Return the row and column slices that select `inner` from an array of this window's cells."""
        rows = slice(inner.top - self.top, inner.bottom - self.top)
        return rows, slice(inner.left - self.left, inner.right - self.left)


@dataclass(frozen=True)
class RasterGrid:
    """The size and georeferencing of a raster. `transform` maps (column, row) to (x, y) in `crs`."""

    crs: Any
    transform: Affine
    height: int
    width: int

    @classmethod
    def from_text(cls, text: str) -> RasterGrid:
        """Parse the output of `str`, which omits the CRS."""
        size, _, *coefficients = text.split()
        width, height = map(int, size.split("×"))
        return cls(None, Affine(*map(float, coefficients)), height, width)

    def __str__(self) -> str:
        return f"{self.width}×{self.height} at " + " ".join(f"{value:.9g}" for value in self.transform[:6])

    @property
    def full_window(self) -> Window:
        """The window of all cells."""
        return Window(0, 0, self.width, self.height)

    @property
    def pixel_size(self) -> float:
        """The side of a square with the area of one cell, in CRS units."""
        return math.sqrt(abs(self.transform.determinant))

    def clip_window(self, window: Window) -> tuple[Window, tuple[slice, slice]]:
        """Return the part of `window` inside the grid, and the slices that select it from an array of `window`."""
        left, top, right, bottom = window
        clipped = Window(max(left, 0), max(top, 0), min(right, self.width), min(bottom, self.height))
        return clipped, window.get_slices(clipped)

    def convert_indices(self, indices: NDArray[Any], grid: RasterGrid) -> NDArray[Any]:
        """Return the flat indices of the cells that contain the centres of the cells `indices` of `grid`."""
        if str(grid) == str(self):
            return indices
        rows, columns = np.divmod(indices, grid.width)
        x, y = np.floor(~self.transform @ grid.transform @ (columns + 0.5, rows + 0.5)).astype(np.int64)
        return np.unique((y * self.width + x)[self.full_window.find_contained(y, x)])
