"""Class pairs as index arrays, and the matrix operations that the similarity measures share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

type FloatArray = NDArray[np.floating[Any]]
type IntArray = NDArray[np.integer[Any]]
type BoolArray = NDArray[np.bool_]
type SparseMatrix = Any
"""A `scipy.sparse.csr_array`."""
type Matrix = Any
"""A NumPy array or a `SparseMatrix`."""

_PAIR_BATCH_SIZE = 20_000


class Pairs(NamedTuple):
    """Class pairs as two parallel arrays: indices into the source legend, and indices into the target legend."""

    sources: IntArray
    targets: IntArray

    @classmethod
    def from_tuples(cls, pairs: Iterable[tuple[int, int]]) -> Pairs:
        """Return the (source index, target index) tuples in `pairs` as arrays."""
        return cls(*np.array(list(pairs), np.int64).reshape(-1, 2).T)

    @classmethod
    def from_union(cls, parts: Iterable[Pairs]) -> Pairs:
        """Return the distinct pairs of all `parts`, sorted."""
        keys = np.unique(np.concatenate([part.keys for part in parts]))
        return cls(keys >> 32, keys & 0xFFFFFFFF)

    @property
    def keys(self) -> IntArray:
        """One int64 per pair, with the source index in the high 32 bits."""
        return (self.sources.astype(np.int64) << 32) | self.targets

    def take(self, rows: IntArray | BoolArray | slice) -> Pairs:
        """Return the pairs selected by `rows`: indices, a mask or a slice."""
        return Pairs(self.sources[rows], self.targets[rows])

    def is_in(self, other_pairs: Pairs) -> BoolArray:
        """Return a mask of the pairs that are also in `other_pairs`."""
        return np.isin(self.keys, other_pairs.keys)

    def to_tuples(self) -> list[tuple[int, int]]:
        """Return the pairs as (source index, target index) tuples."""
        return list(zip(self.sources.tolist(), self.targets.tolist(), strict=True))


def build_sparse_matrix(rows: Sequence[Mapping[int, float]], column_count: int) -> SparseMatrix:
    """Return a CSR matrix from one {column index: value} mapping per row."""
    row_offsets = np.cumsum([0, *map(len, rows)])
    values = np.array([value for row in rows for value in row.values()], np.float32)
    columns = np.array([column for row in rows for column in row], np.int64)
    matrix = sparse.csr_array((values, columns, row_offsets), shape=(len(rows), column_count))
    matrix.sort_indices()
    return matrix


def build_binary_matrix(rows: Sequence[Iterable[int]], column_count: int | None = None) -> SparseMatrix:
    """Return a 0/1 CSR matrix from the column indices of each row. It is square unless `column_count` is given."""
    return build_sparse_matrix(
        [dict.fromkeys(row, 1.0) for row in rows], len(rows) if column_count is None else column_count
    )


def binarize_matrix(matrix: SparseMatrix) -> SparseMatrix:
    """Return a matrix that is 1 where `matrix` is positive, and 0 elsewhere."""
    return (matrix > 0).astype(np.float32).tocsr()


def scale_rows(matrix: Matrix, factors: FloatArray) -> Matrix:
    """Return `matrix` with row i multiplied by `factors[i]`."""
    return sparse.diags_array(factors.astype(np.float32)).tocsr() @ matrix


def normalize_rows_l1(matrix: SparseMatrix) -> SparseMatrix:
    """Scale each row of `matrix` to sum to 1. Zero rows stay zero."""
    return scale_rows(matrix, 1 / np.maximum(matrix.sum(axis=1), 1e-12))


def normalize_rows_l2(matrix: Matrix) -> Matrix:
    """Scale each row of `matrix` to Euclidean length 1. Zero rows stay zero."""
    return scale_rows(matrix, 1 / np.sqrt(np.maximum((matrix * matrix).sum(axis=1), 1e-12)))


def to_dense(matrix: Matrix) -> FloatArray:
    array: FloatArray = matrix.toarray() if sparse.issparse(matrix) else matrix
    return array


def apply_in_batches(measure: Callable[[Pairs], FloatArray], pairs: Pairs) -> FloatArray:
    """Return `measure(pairs)`, computed in batches to bound memory use."""
    starts = range(0, len(pairs.sources), _PAIR_BATCH_SIZE)
    return np.concatenate(
        [np.zeros(0), *(measure(pairs.take(slice(start, start + _PAIR_BATCH_SIZE))) for start in starts)]
    )


def compute_dot_products(left: Matrix, right: Matrix, pairs: Pairs) -> FloatArray:
    """Return the dot product of `left[source]` and `right[target]` for each of `pairs`."""
    return apply_in_batches(lambda batch: (left[batch.sources] * right[batch.targets]).sum(axis=1), pairs)


def find_top_columns(scores: FloatArray, count: int) -> Pairs:
    """Return the (row, column) indices of the `count` highest values in each row of `scores`, in no order."""
    count = min(count, scores.shape[1])
    columns = np.argpartition(-scores, count - 1, axis=1)[:, :count]
    return Pairs(np.repeat(np.arange(len(scores)), count), columns.ravel())


def rank_within_groups(groups: IntArray, scores: FloatArray) -> IntArray:
    """Return the rank of each score within its group, from 1 for the highest. Ties keep their input order."""
    order = np.lexsort((-scores, groups))
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order]) + 1
    return ranks


def select_one_to_one(pairs: Pairs, scores: FloatArray, threshold: float) -> BoolArray:
    """Return a mask of a greedy one-to-one matching among the `pairs` that score at least `threshold`.

    Pairs are visited by descending score, and skipped if their source or target is already matched.
    """
    is_selected = np.zeros(len(scores), np.bool_)
    order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores >= threshold)]
    used_sources, used_targets = set(), set()
    for row, (source, target) in zip(order, pairs.take(order).to_tuples(), strict=True):
        if source not in used_sources and target not in used_targets:
            is_selected[row] = True
            used_sources.add(source)
            used_targets.add(target)
    return is_selected
