"""A permutation test of the association between the rows and the columns of a sparse table of counts."""

import numpy as np
from numpy.typing import NDArray

MAX_SAMPLE_SIZE = 200_000
PERMUTATION_BUDGET = 1_000_000
_Z_THRESHOLD = 4


def sum_xlogx(values: NDArray[np.float64] | NDArray[np.intp]) -> float:
    """Return the sum of x ln x over the positive `values`."""
    values = values[values > 0]
    return float(values @ np.log(values))


def is_associated(rows: NDArray[np.intp], columns: NDArray[np.intp], counts: NDArray[np.float64]) -> bool:
    """Return whether the G statistic is `_Z_THRESHOLD` standard deviations above its mean with `columns` permuted.

    The cell at (`rows[i]`, `columns[i]`) holds `counts[i]`. The usual χ² approximation fails on sparse tables, and
    real tables always have rare classes.
    """
    margins, total = [np.bincount(indices, counts) for indices in (rows, columns)], counts.sum()
    degrees_of_freedom = (np.count_nonzero(margins[0]) - 1) * (np.count_nonzero(margins[1]) - 1)
    if not total or not degrees_of_freedom:
        return False
    statistic = 2 * (sum_xlogx(counts) - sum(map(sum_xlogx, margins)) + total * np.log(total))
    # Under the null hypothesis, a degree of freedom adds less than 1.2 on average, at any sparsity.
    if statistic > 4 * degrees_of_freedom + 40:
        return True

    rng = np.random.default_rng(0)
    thinned = counts * min(1, MAX_SAMPLE_SIZE / total)
    integer_counts = np.floor(thinned + rng.random(len(thinned))).astype(np.intp)
    row_offsets, sample_columns = np.repeat(rows * len(margins[1]), integer_counts), np.repeat(columns, integer_counts)
    null_statistics = [
        sum_xlogx(np.unique(row_offsets + rng.permutation(sample_columns), return_counts=True)[1])
        for _ in range(min(max(PERMUTATION_BUDGET // (len(row_offsets) + 1), 20), 300))
    ]
    return bool(sum_xlogx(integer_counts) > np.mean(null_statistics) + _Z_THRESHOLD * np.std(null_statistics) + 1e-6)
