"""A contingency table aggregated by sets of classes, stored as a dense or a sparse matrix.

The flat index of a cell is `row * column_count + column`.
"""

from functools import cached_property

import numpy as np

from parcelwalk.match.correspondence.contingency import Array, ContingencyTable, sum_by_key

_MIN_SPARSITY = 6
"""From this many matrix entries per table cell and layer, sorting the cells is faster than filling a dense matrix."""
_SLOTS_PER_CELL = 8


class DenseBlocks:
    """A block matrix that stores every entry."""

    def __init__(self, matrix: Array) -> None:
        self.matrix, self.shape = matrix, matrix.shape

    def find_cells(self, row_thresholds: Array | None = None) -> tuple[Array, Array, Array]:
        """Return the rows, columns and weights of the cells above `row_thresholds` (default 0), in row-major order."""
        flat_indices = np.flatnonzero(self.matrix > (0 if row_thresholds is None else row_thresholds[:, None]))
        rows = flat_indices // self.shape[1]
        return rows, flat_indices - rows * self.shape[1], self.matrix.take(flat_indices)

    def sum_rows(self) -> Array:
        """Return the total weight of each row."""
        totals: Array = self.matrix.sum(axis=1)
        return totals

    def sum_columns(self) -> Array:
        """Return the column sums, of shape (replicates, width), of vertically stacked square matrices."""
        totals: Array = self.matrix.reshape(-1, self.shape[1], self.shape[1]).sum(axis=1)
        return totals

    def find_most_linked(self, rows: Array, count: int) -> Array:
        """Return the most strongly linked groups of each of `rows`, in vertically stacked square matrices.

        The result has shape (len(rows), 2 * count): the `count` largest columns of the row, then the `count` largest
        rows of the corresponding column. It is padded with the last (empty) group.
        """
        matrices, (replicates, groups) = (
            self.matrix.reshape(-1, self.shape[1], self.shape[1]),
            np.divmod(rows, self.shape[1]),
        )
        linked_groups, row_indices = [], np.arange(len(rows))
        for remaining_weights in (matrices[replicates, groups], matrices[replicates, :, groups]):
            for _ in range(count):
                best = remaining_weights.argmax(axis=1)
                linked_groups.append(np.where(remaining_weights[row_indices, best] > 0, best, self.shape[1] - 1))
                remaining_weights[row_indices, best] = 0
        return np.column_stack(linked_groups)

    def get_weights(self, flat_indices: Array) -> Array:
        """Return the weight at each of `flat_indices`."""
        weight: Array = self.matrix.take(flat_indices)
        return weight


class SparseBlocks:
    """A block matrix that stores only non-zero entries. The input cells may be unsorted, and duplicates are summed."""

    def __init__(self, flat_indices: Array, weight: Array, shape: tuple[int, int]) -> None:
        index_bits = len(flat_indices).bit_length()  # sort is much faster than argsort, so pack the index into each key
        keys = np.sort(flat_indices << index_bits | np.arange(len(flat_indices)))
        is_first = np.diff(keys >> index_bits, prepend=-1) > 0
        self._flat_indices, self.shape = keys[is_first] >> index_bits, shape
        self._weight = sum_by_key(is_first.cumsum() - 1, weight[keys & (1 << index_bits) - 1], len(self._flat_indices))
        self._rows = self._flat_indices // shape[1]
        self._columns = self._flat_indices - self._rows * shape[1]

    def find_cells(self, row_thresholds: Array | None = None) -> tuple[Array, Array, Array]:
        """See `DenseBlocks.find_cells`."""
        selected = slice(None) if row_thresholds is None else np.flatnonzero(self._weight > row_thresholds[self._rows])
        return self._rows[selected], self._columns[selected], self._weight[selected]

    def sum_rows(self) -> Array:
        """See `DenseBlocks.sum_rows`."""
        return sum_by_key(self._rows, self._weight, self.shape[0])

    def sum_columns(self) -> Array:
        """See `DenseBlocks.sum_columns`."""
        size, width = self.shape
        return sum_by_key(self._rows // width * width + self._columns, self._weight, size).reshape(-1, width)

    def find_most_linked(self, rows: Array, count: int) -> Array:
        """See `DenseBlocks.find_most_linked`."""
        size, width = self.shape
        is_requested, row_offsets = np.bincount(rows, minlength=size) > 0, self._rows // width * width
        directions = (self._rows, self._columns), (row_offsets + self._columns, self._rows - row_offsets)
        linked_groups = [
            np.append(linked, width - 1)[find_top_k_by_key(keys, self._weight, is_requested, count)[rows]]
            for keys, linked in directions
        ]
        return np.hstack(linked_groups)

    @cached_property
    def _hash_slots(self) -> Array:
        """A hash table from the low bits of a flat index to its only candidate cell, or to −1 on a collision."""
        slots = np.zeros(1 << (_SLOTS_PER_CELL * len(self._flat_indices)).bit_length(), np.int32)
        slot_indices, cells = self._flat_indices & len(slots) - 1, np.arange(len(self._flat_indices))
        slots[slot_indices] = cells
        slots[slot_indices[slots[slot_indices] != cells]] = -1
        return slots

    def get_weights(self, flat_indices: Array) -> Array:
        """See `DenseBlocks.get_weights`."""
        if not len(self._flat_indices):
            return np.zeros(flat_indices.shape)
        cells = self._hash_slots.take(flat_indices & len(self._hash_slots) - 1).astype(np.intp)
        collisions = np.flatnonzero(cells < 0)
        cells.put(collisions, np.searchsorted(self._flat_indices[:-1], flat_indices.take(collisions)))
        weight: Array = self._weight[cells] * (self._flat_indices[cells] == flat_indices)
        return weight


type BlockMatrix = DenseBlocks | SparseBlocks


def build_block_matrix(table: ContingencyTable, layers: Array, columns: Array, shape: tuple[int, int]) -> BlockMatrix:
    """Aggregate `table` as `ContingencyTable.sum_blocks` does, into the faster of a dense and a sparse matrix."""
    if shape[0] * shape[1] < _MIN_SPARSITY * len(layers) * len(table.weight):
        return DenseBlocks(table.sum_blocks(layers, columns, shape))
    rows, columns = layers.take(table.source, axis=1), columns[table.target]
    selected = np.flatnonzero((rows | columns) >= 0)
    cells = selected % len(columns)
    return SparseBlocks(rows.take(selected) * shape[1] + columns[cells], table.weight[cells], shape)


def find_argmax_by_key(keys: Array, values: Array, size: int) -> Array:
    """Return, for each of `keys` (in `range(size)`) that occurs, the first index of its maximum in `values`."""
    maxima, first_indices = np.full(size, -np.inf), np.full(size, len(keys))
    np.maximum.at(maxima, keys, values)
    cells = np.flatnonzero(values == maxima[keys])
    np.minimum.at(first_indices, keys[cells], cells)
    return first_indices[first_indices < len(keys)]


def find_top_k_by_key(keys: Array, values: Array, is_requested: Array, count: int) -> Array:
    """Return the indices of the `count` largest positive `values` of each key for which `is_requested` is true.

    The result has shape (len(is_requested), count), and is padded with −1.
    """
    cells = np.flatnonzero(is_requested[keys])
    keys, remaining_values, top_indices = keys[cells], values[cells], np.full((len(is_requested), count), -1)
    for rank in range(count):
        best = find_argmax_by_key(keys, remaining_values, len(is_requested))
        best = best[remaining_values[best] > 0]
        top_indices[keys[best], rank], remaining_values[best] = cells[best], 0
    return top_indices
