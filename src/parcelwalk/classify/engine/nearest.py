"""Best-matching-unit search, with scaling, projection and comparison fused over cache-sized blocks.

A block is a flat float32 array of `BLOCK_SIZE` samples in feature-major order, so the inner loops run over samples at
constant offsets and are vectorized. The feature and axis counts are zero-padded to a multiple of eight.
Callers allocate the scratch buffers, because a kernel that allocates takes much longer to compile and to load.
"""

from typing import Any, NamedTuple

import numpy as np

from parcelwalk.classify.engine.arrays import Array
from parcelwalk.core.jit import jit

BLOCK_SIZE = 256


class PackedSom(NamedTuple):
    """A SOM as float32 arrays for the kernels. The unit w nearest to a projected point z maximizes w·z − ½|w|².

    Attributes:
        floors: Shape (features,). The offsets of the root transform; empty if there is no transform.
        axes: Shape (axes, padded features). The projection, divided by the feature scales.
        origin: Shape (axes,). The projection of the zero vector.
        unit_weights: Shape (units, padded axes).
        unit_offsets: Shape (units,). −½|w|², or −inf for a unit that is excluded.
    """

    floors: Array
    axes: Array
    origin: Array
    unit_weights: Array
    unit_offsets: Array


def _pad_columns(matrix: Array) -> Array:
    return np.ascontiguousarray(np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % 8))), np.float32)


def pack_som(floors: Array, mean: Array, scale: Array, projection: Array, weights: Array) -> PackedSom:
    """Prepare the search for the row of `weights` that is nearest to `(x − mean) / scale @ projection`.

    If `floors` is not empty, x is first replaced by the fourth root of max(x − `floors`, 0).
    """
    axes = projection.astype(np.float64) / scale[:, None]
    offsets = -0.5 * np.square(weights, dtype=np.float64).sum(1)
    origin = (-mean @ axes).astype(np.float32)
    return PackedSom(
        floors.astype(np.float32), _pad_columns(axes.T), origin, _pad_columns(weights), offsets.astype(np.float32)
    )


@jit
def _compute_dot8(values: Array, i: int, w: tuple[float, ...]) -> float:
    """Return the dot product of the eight weights `w` with the first eight features of sample `i` in a block."""
    low_sum = (w[0] * values[i] + w[1] * values[i + BLOCK_SIZE]) + (
        w[2] * values[i + 2 * BLOCK_SIZE] + w[3] * values[i + 3 * BLOCK_SIZE]
    )
    high_sum = (w[4] * values[i + 4 * BLOCK_SIZE] + w[5] * values[i + 5 * BLOCK_SIZE]) + (
        w[6] * values[i + 6 * BLOCK_SIZE] + w[7] * values[i + 7 * BLOCK_SIZE]
    )
    total: float = low_sum + high_sum
    return total


@jit
def _load_weights8(matrix: Array, row: int, column: int) -> tuple[float, ...]:
    """Return `matrix[row, column : column + 8]` as a tuple, which stays in registers."""
    return (
        *(matrix[row, column], matrix[row, column + 1], matrix[row, column + 2], matrix[row, column + 3]),
        *(matrix[row, column + 4], matrix[row, column + 5], matrix[row, column + 6], matrix[row, column + 7]),
    )


def allocate_buffers(packed_som: PackedSom) -> tuple[Array, Array, Array]:
    """Allocate the `block`, `scratch` and `best_units` arguments of `search_block`."""
    return (
        np.zeros(packed_som.axes.shape[1] * BLOCK_SIZE, np.float32),
        np.zeros((packed_som.unit_weights.shape[1] + 2) * BLOCK_SIZE, np.float32),
        np.zeros(BLOCK_SIZE, np.float32),
    )


@jit
def search_block(block: Array, packed_som: PackedSom, scratch: Array, best_units: Array) -> None:
    """Write the 0-based best-matching unit of each sample in `block` to `best_units`, as float32.

    The samples are transformed and projected, and then scored against every unit, eight axes at a time. Ties go to the
    lowest unit. `block` is overwritten. The buffers come from `allocate_buffers`.
    """
    floors, axes, origin, unit_weights, unit_offsets = packed_som
    first_column: Any = np.int64(0)  # A literal 0 would compile a second specialization of `_load_weights8`.
    for feature in range(len(floors)):
        values, floor = block[feature * BLOCK_SIZE :], floors[feature]
        for i in range(BLOCK_SIZE):
            values[i] = np.sqrt(np.sqrt(max(values[i] - floor, np.float32(0))))
    best_scores = scratch[:BLOCK_SIZE]
    partial_scores = scratch[BLOCK_SIZE : 2 * BLOCK_SIZE]
    points = scratch[2 * BLOCK_SIZE :]
    for axis in range(len(axes)):
        coordinates, axis_origin = points[axis * BLOCK_SIZE :], origin[axis]
        for i in range(BLOCK_SIZE):
            coordinates[i] = axis_origin
        for column in range(0, axes.shape[1], 8):
            values, weights = block[column * BLOCK_SIZE :], _load_weights8(axes, axis, column)
            for i in range(BLOCK_SIZE):
                coordinates[i] += _compute_dot8(values, i, weights)
    for i in range(BLOCK_SIZE):
        best_scores[i], partial_scores[i], best_units[i] = -np.inf, 0, 0
    for unit in range(len(unit_weights)):
        offset, unit_number = unit_offsets[unit], np.float32(unit)
        if offset == -np.inf:
            continue
        for column in range(8, unit_weights.shape[1], 8):
            values = points[column * BLOCK_SIZE :]
            weights = _load_weights8(unit_weights, unit, column)
            carry_factor = np.float32(column > 8)
            for i in range(BLOCK_SIZE):
                partial_scores[i] = carry_factor * partial_scores[i] + _compute_dot8(values, i, weights)
        weights = _load_weights8(unit_weights, unit, first_column)
        for i in range(BLOCK_SIZE):
            score, best_score = (partial_scores[i] + offset) + _compute_dot8(points, i, weights), best_scores[i]
            # An `if` or a `max` here compiles to a masked store, which is very slow on some processors.
            best_units[i] += (unit_number - best_units[i]) * np.float32(score > best_score)
            best_scores[i] = max(best_score, score)


@jit
def _search_all_blocks(
    features: Array, packed_som: PackedSom, block: Array, scratch: Array, best_units: Array, units: Array
) -> None:
    """Copy `features` (features, samples) into `block` one block at a time, and write the results to `units`."""
    for start in range(0, len(units), BLOCK_SIZE):
        block_units = units[start : start + BLOCK_SIZE]
        for feature in range(len(features)):
            source, target = features[feature, start:], block[feature * BLOCK_SIZE :]
            for i in range(len(block_units)):
                target[i] = source[i]
        search_block(block, packed_som, scratch, best_units)
        for i in range(len(block_units)):
            block_units[i] = np.int32(best_units[i])


def find_best_units(features: Array, packed_som: PackedSom) -> Array:
    """Return each sample's 0-based best-matching unit. `features` has shape (features, samples) and no NaN."""
    if not 0 <= packed_som.axes.shape[1] - len(features) < 8:
        raise ValueError(f"features has {len(features)} rows, which is not the SOM's feature count.")
    units = np.empty(features.shape[1], np.int32)
    _search_all_blocks(np.ascontiguousarray(features, np.float32), packed_som, *allocate_buffers(packed_som), units)
    return units
