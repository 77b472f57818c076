"""Estimate the sample size, which significance and support need, of a cross-tabulation that states none."""

import re

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from parcelwalk.core.association import is_associated
from parcelwalk.core.options import SIDES
from parcelwalk.ingest.selection import Columns

type FloatArray = NDArray[np.float64]
type IndexArray = NDArray[np.intp]

_PARCEL_COUNT_NAME = re.compile(r"^(parcels|필지수|건수)$")
_MAX_SMALL_COUNT, _MIN_SMALL_COUNT_SHARE = 3, 0.1
"""Integers can be counts only if this share of the nonzero cells is this small. Square metres are not."""
_MEASUREMENT_NAME = re.compile(
    r"(?<![a-z])(area|ha|hectares?|acres?|k?m2|shares?|percent|pct|pixels?|cells?)(?![a-z])|면적|비율"
)
_MAX_PARCEL_COUNT = 2e9
"""An upper bound on the number of parcels in the world."""
_DESIGN_EFFECT = 3
"""Parcels of very unequal areas have an effective sample size of about a third of their number."""
_MIN_SAMPLE_SIZE, _MIN_SAMPLES_PER_CLASS = 50, 2
_RECTANGLE_PSEUDOCOUNT = 5
"""Added to the count of three-corner rectangles, to shrink the closure rate of a small table towards 0."""


def _resemble_counts(weights: FloatArray, weight_name: str) -> bool:
    """Return whether `weights`, from the column `weight_name`, can be parcel counts."""
    if _MEASUREMENT_NAME.search(weight_name.lower()) or (weights % 1).any() or weights.sum() > _MAX_PARCEL_COUNT:
        return False
    return bool(np.mean(weights <= _MAX_SMALL_COUNT) >= _MIN_SMALL_COUNT_SHARE)


def _estimate_from_block_density(row_indices: IndexArray, column_indices: IndexArray) -> float:
    """Estimate the parcels, beyond one per cell, needed to fill diagonal blocks as densely as the indexed cells do.

    Block density is the rate at which three filled corners of a rectangle have a filled fourth, in excess of the
    overall density. For independent legends, the fourth corner is no more likely to be filled than any other cell.
    """
    is_filled = np.zeros((row_indices.max() + 1, column_indices.max() + 1), np.float32)
    is_filled[row_indices, column_indices] = 1
    shared_cell_counts, row_cell_counts = is_filled @ is_filled.T, is_filled.sum(axis=1, dtype=float)
    np.fill_diagonal(shared_cell_counts, 0)
    closure_rate = (shared_cell_counts * (shared_cell_counts - 1)).sum(dtype=float) / (
        shared_cell_counts.sum(axis=1, dtype=float) @ (row_cell_counts - 1) + _RECTANGLE_PSEUDOCOUNT
    )
    overall_density = len(row_indices) / np.count_nonzero(row_cell_counts) / np.count_nonzero(is_filled.any(axis=0))
    block_density = (closure_rate - overall_density) / (1 - overall_density) if closure_rate > overall_density else 0
    return len(row_indices) * float(-np.log1p(-block_density) / block_density - 1) if block_density else 0


def _estimate_cell_sample_sizes(row_indices: IndexArray, column_indices: IndexArray, weights: FloatArray) -> FloatArray:
    """Return a conservative parcel count for each nonzero cell, independent of the unit of `weights`.

    The occupancy estimate is the sample size at which independent legends would leave as many cells empty as the table
    does. Dependent legends leave more cells empty and fill blocks, so the block density estimate applies if it is
    larger.
    """
    shares = weights / weights.sum()
    row_shares, column_shares = (np.bincount(indices, shares) for indices in (row_indices, column_indices))
    # Cells outside the blocks are far below their expected share.
    is_in_block = shares > row_shares[row_indices] * column_shares[column_indices] / 2
    block_estimate = (
        _estimate_from_block_density(row_indices[is_in_block], column_indices[is_in_block]) if is_in_block.any() else 0
    )
    row_shares, column_shares = row_shares[row_shares > 0], column_shares[column_shares > 0]
    filled_share = 1 - max(1 - len(weights) / len(row_shares) / len(column_shares), 0.5 / len(weights))
    independent_shares = np.outer(
        *(
            np.sort(marginal_shares)[:: len(marginal_shares) // 200 + 1]
            for marginal_shares in (row_shares, column_shares)
        )
    )
    sample_sizes = np.geomspace(1, 1e8, 120)
    occupancy_estimate = np.interp(
        filled_share,
        [-np.expm1(-sample_size * independent_shares).mean() for sample_size in sample_sizes],
        sample_sizes,
    )
    min_sample_size = max(_MIN_SAMPLE_SIZE, _MIN_SAMPLES_PER_CLASS * (len(row_shares) + len(column_shares)))
    cell_sample_sizes: FloatArray = np.maximum(
        shares * max(occupancy_estimate / _DESIGN_EFFECT, block_estimate, min_sample_size), 1
    )
    return cell_sample_sizes


def estimate_parcel_counts(cells: Columns, weight_name: str) -> pa.Array | None:
    """Return the estimated parcel count of each row of `cells` (`source`, `target` and `weight`).

    Return None if the weights, whose column is named `weight_name`, are already parcel counts.
    """
    row_indices, column_indices = (
        cells[side].dictionary_encode().indices.fill_null(-1).to_numpy().astype(np.intp) for side in SIDES
    )
    weights = cells["weight"].fill_null(0).to_numpy()
    used_indices, column_count = (
        np.flatnonzero((row_indices >= 0) & (column_indices >= 0) & (weights > 0)),
        column_indices.max() + 1,
    )
    if not len(used_indices) or _PARCEL_COUNT_NAME.search(weight_name.lower()):
        return None
    # A long table may repeat a pair.
    pair_keys, pair_indices = np.unique(
        row_indices[used_indices] * column_count + column_indices[used_indices], return_inverse=True
    )
    rows, columns = np.divmod(pair_keys, column_count)
    cell_weights = np.bincount(pair_indices, weights[used_indices]).astype(float)
    sample_sizes = _estimate_cell_sample_sizes(rows, columns, cell_weights)
    # Whole hectares resemble counts, so the weights are counts only if that does not create the association.
    if _resemble_counts(cell_weights, weight_name) and (
        is_associated(rows, columns, sample_sizes) or not is_associated(rows, columns, cell_weights)
    ):
        return None
    parcel_counts = np.zeros(len(weights))
    parcel_counts[used_indices] = sample_sizes[pair_indices] * (weights[used_indices] / cell_weights[pair_indices])
    return pa.array(parcel_counts, from_pandas=True)
