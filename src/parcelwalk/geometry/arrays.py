"""Array type aliases, and NumPy helpers for offset arrays, bounding boxes and kernel output buffers."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type FloatArray = NDArray[np.float64]
type IntArray = NDArray[np.int64]
type BoolArray = NDArray[np.bool_]
type Box = tuple[float, float, float, float]
"""A bounding box: (min x, min y, max x, max y). An array of boxes has shape (n, 4)."""


def retry_with_larger_buffer[Result](run_kernel: Callable[[int], Result | None], capacity: int) -> Result:
    """Return `run_kernel(capacity)`, quadrupling `capacity` for as long as it returns None for a buffer overflow.

    Kernels fill preallocated arrays, because growing an array inside a kernel is slow to run and to compile.
    """
    while (result := run_kernel(capacity)) is None:
        capacity *= 4
    return result


def compute_offsets(counts: Array) -> IntArray:
    """Return the start offset of each of consecutive ranges with lengths `counts`, followed by their total length.

    >>> compute_offsets(np.array([2, 0, 3])).tolist()
    [0, 2, 2, 5]
    """
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def expand_ranges(offsets: IntArray, range_indices: IntArray) -> IntArray:
    """Return the concatenation of `range(offsets[i], offsets[i + 1])` for each `i` in `range_indices`.

    >>> expand_ranges(np.array([0, 2, 2, 5]), np.array([2, 0])).tolist()
    [2, 3, 4, 0, 1]
    """
    counts = offsets[range_indices + 1] - offsets[range_indices]
    output_offsets = compute_offsets(counts)
    return np.repeat(offsets[range_indices] - output_offsets[:-1], counts) + np.arange(output_offsets[-1])


def apply_affine(coefficients: Sequence[float], x: Array, y: Array) -> tuple[FloatArray, FloatArray]:
    """Return `x` and `y` transformed by the six `coefficients` of an affine transform, in rasterio's order."""
    a, b, c, d, e, f = coefficients
    return a * x + b * y + c, d * x + e * y + f


def find_intersecting_boxes(boxes: FloatArray, box: Box) -> BoolArray:
    """Return a mask of the `boxes` that touch or overlap `box`."""
    return (boxes[:, 0] <= box[2]) & (boxes[:, 2] >= box[0]) & (boxes[:, 1] <= box[3]) & (boxes[:, 3] >= box[1])


def compute_box_areas(boxes: FloatArray) -> FloatArray:
    """Return the area of each of `boxes`, in squared coordinate units."""
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def compute_total_bounds(boxes: FloatArray) -> Box:
    """Return the smallest box that contains all `boxes`."""
    return float(boxes[:, 0].min()), float(boxes[:, 1].min()), float(boxes[:, 2].max()), float(boxes[:, 3].max())
