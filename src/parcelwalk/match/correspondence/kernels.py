"""Numba kernels for large tables. Small tables use NumPy, because loading the kernels would dominate their run time.

`source`, `target`, `weight` and `parcels` have shape (cells,), as in `ContingencyTable`.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from parcelwalk.core.jit import jit
from parcelwalk.match.correspondence import union_find

type Array = NDArray[Any]
type Cells = tuple[Array, Array, Array]

merge_edges = jit(union_find.merge_edges)


@jit
def build_spanning_tree(axes: Array, tolerance: float) -> tuple[Array, Array]:
    """Return the minimum spanning tree of the points `axes`, of shape (dimensions, points), by Prim's algorithm.

    The result is the parent of each point after the first, and the squared distance to it. Squared distances up to
    `tolerance` count as 0, and ties go to the lowest index.
    """
    point_count = axes.shape[1]
    axes = axes.copy()
    parents, squared_distances = np.zeros(point_count, np.int64), np.zeros(point_count, np.float32)
    pending, nearest_parents = np.arange(point_count), np.zeros(point_count, np.int64)
    nearest_distances, new_distances = np.full(point_count, np.inf, np.float32), np.zeros(point_count, axes.dtype)
    next_index = 0
    for pending_count in range(point_count - 1, 0, -1):
        point, origin = pending[next_index], axes[:, next_index].copy()
        axes[:, next_index] = axes[:, pending_count]
        pending[next_index], nearest_parents[next_index], nearest_distances[next_index] = (
            pending[pending_count],
            nearest_parents[pending_count],
            nearest_distances[pending_count],
        )
        new_distances[:pending_count] = 0
        for axis in range(len(axes)):
            row, centre = axes[axis], origin[axis]
            for other in range(pending_count):
                new_distances[other] += (row[other] - centre) ** 2
        for other in range(pending_count):
            squared_distance = np.float32(new_distances[other] if new_distances[other] > tolerance else 0.0)
            is_nearer = squared_distance < nearest_distances[other]
            nearest_parents[other] = point if is_nearer else nearest_parents[other]
            nearest_distances[other] = squared_distance if is_nearer else nearest_distances[other]
        next_index, min_distance = 0, nearest_distances[0]
        for other in range(1, pending_count):
            if nearest_distances[other] <= min_distance and (
                nearest_distances[other] < min_distance or pending[other] < pending[next_index]
            ):
                next_index, min_distance = other, nearest_distances[other]
        parents[pending[next_index]], squared_distances[pending[next_index]] = nearest_parents[next_index], min_distance
    return parents[1:], squared_distances[1:]


@jit
def multiply_csr(row_starts: Array, columns: Array, values: Array, vectors: Array) -> Array:
    """Multiply a CSR matrix by `vectors`, of shape (columns, k). The loop over cells is unrolled by four."""
    product = np.zeros((len(row_starts) - 1, vectors.shape[1]), vectors.dtype)
    for row in range(len(product)):
        product_row, cell, end = product[row], row_starts[row], row_starts[row + 1]
        while cell + 4 <= end:
            value0, value1, value2, value3 = values[cell], values[cell + 1], values[cell + 2], values[cell + 3]
            column0, column1, column2, column3 = columns[cell], columns[cell + 1], columns[cell + 2], columns[cell + 3]
            for axis in range(len(product_row)):
                product_row[axis] += (
                    value0 * vectors[column0, axis]
                    + value1 * vectors[column1, axis]
                    + value2 * vectors[column2, axis]
                    + value3 * vectors[column3, axis]
                )
            cell += 4
        for remaining_cell in range(cell, end):
            for axis in range(len(product_row)):
                product_row[axis] += values[remaining_cell] * vectors[columns[remaining_cell], axis]
    return product


@jit
def accumulate_class_totals(source: Array, target: Array, values: Array, totals: Array) -> None:
    """Add each cell's value to `totals`, of shape (classes,), at both its source and its target."""
    for cell in range(len(values)):
        totals[source[cell]] += values[cell]
        totals[target[cell]] += values[cell]


@jit
def accumulate_blocks(source: Array, target: Array, weight: Array, rows: Array, columns: Array, blocks: Array) -> None:
    """Add each cell's weight to `blocks[rows[source], columns[target]]`, unless either index is −1."""
    for cell in range(len(weight)):
        row, column = rows[source[cell]], columns[target[cell]]
        if row >= 0 and column >= 0:
            blocks[row, column] += weight[cell]


@jit
def mark_within_group_cells(source: Array, target: Array, groups: Array, is_inner: Array) -> None:
    """Set `is_inner`, of shape (cells,), to whether both classes of a cell are in the same group."""
    for cell in range(len(source)):
        source_group = groups[source[cell]]
        is_inner[cell] = (source_group == groups[target[cell]]) & (source_group >= 0)


@jit
def union_components(first: Array, second: Array, roots: Array) -> None:
    """Set `roots`, initially `arange(nodes)`, to the lowest node of each component, by union-find over the edges."""
    for edge in range(len(first)):
        first_root, second_root = roots[first[edge]], roots[second[edge]]
        if first_root != second_root:
            while roots[first_root] != first_root:
                first_root = roots[first_root]
            while roots[second_root] != second_root:
                second_root = roots[second_root]
            roots[first_root] = roots[second_root] = roots[first[edge]] = roots[second[edge]] = min(
                first_root, second_root
            )
    for node in range(len(roots)):
        roots[node] = roots[roots[node]]


@jit
def fill_similarities(
    source: Array, target: Array, weight: Array, totals: Array, local_indices: Array, cells: Cells
) -> None:
    """Fill `cells` with each cell's row and column in `local_indices`, and its weight over the smaller class total."""
    rows, columns, similarity = cells
    for cell in range(len(weight)):
        source_class, target_class = source[cell], target[cell]
        rows[cell], columns[cell] = local_indices[source_class], local_indices[target_class]
        similarity[cell] = weight[cell] / min(totals[source_class], totals[target_class])


@jit
def fill_dense_matrix(rows: Array, columns: Array, values: Array, matrix: Array, degrees: Array) -> None:
    """Scatter the cells into `matrix` (n, m), and add its row sums, then its column sums, to `degrees` (n + m,)."""
    for cell in range(len(values)):
        matrix[rows[cell], columns[cell]] = values[cell]
        degrees[rows[cell]] += values[cell]
        degrees[len(matrix) + columns[cell]] += values[cell]


@jit
def raise_to_power(values: Array, power: float, output: Array) -> None:
    """Set `output` to `values ** power`, using a lookup table for integers below 1024."""
    lookup_table = np.empty(1024)
    for number in range(len(lookup_table)):
        lookup_table[number] = number**power
    for cell in range(len(values)):
        integer_value = int(min(values[cell], len(lookup_table) - 1))
        output[cell] = lookup_table[integer_value] if integer_value == values[cell] else values[cell] ** power


@jit
def invert_poisson_cdf(parcels: Array, cdf: Array, guide: Array, draws: Array) -> None:
    """Replace the uniform variates in `draws` (cells,) with draws from `cdf[parcels]`, or −1 if there is no such
    row.

    `guide[parcels, j]` is the smallest draw for a variate in the j-th of `guide.shape[1]` equal intervals.
    """
    for cell in range(len(parcels)):
        cdf_row, uniform, count = int(min(parcels[cell], len(cdf) - 1)), draws[cell], -1
        if cdf_row == parcels[cell]:
            count = guide[cdf_row, int(uniform * guide.shape[1])]
            while cdf[cdf_row, count] <= uniform:
                count += 1
        draws[cell] = count


@jit
def compact_resample(
    cells: Cells, parcels: Array, extra_positions: Array, scale: float, output: Cells, draws: Array
) -> int:
    """Write the resampled cells with positive weight to the start of `output`, and return their count.

    Each of the ascending `extra_positions` in the cumulative sum of `parcels` adds one draw to its cell. `draws` is
    multiplied by `scale`, and compacted in place.
    """
    (source, target, weight), (output_source, output_target, output_weight) = cells, output
    count, next_extra, cumulative_parcels = 0, 0, 0.0
    for cell in range(len(parcels)):
        draw_count = draws[cell]
        cumulative_parcels += parcels[cell]
        while next_extra < len(extra_positions) and extra_positions[next_extra] < cumulative_parcels:
            draw_count, next_extra = draw_count + 1, next_extra + 1
        resampled_weight = weight[cell] / parcels[cell] * (draw_count * scale) if parcels[cell] > 0 else weight[cell]
        output_source[count], output_target[count] = source[cell], target[cell]
        output_weight[count], draws[count] = resampled_weight, draw_count * scale
        count += resampled_weight > 0
    return count
