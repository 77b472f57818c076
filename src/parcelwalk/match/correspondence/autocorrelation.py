"""Spatial autocorrelation of the two maps: the effective sample size, and the blocks of a block bootstrap.

If the maps are independent, the variance of a cell of their table is proportional to the mean, over all pairs of
parcels, of the product of the two maps' autocorrelations at that pair's distance. The reciprocal of that mean is the
effective sample size. Each correlogram is estimated from one map alone.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from parcelwalk.match.correspondence.contingency import Array, ContingencyTable, sum_by_key

_CORRELOGRAM_POINTS = 1200
_MIN_DESIGN_EFFECT = 1.25
"""Below this ratio of parcels to effective sample size, parcels are treated as independent."""
_MIN_BLOCKS, _MAX_BLOCKS = 16, 1024


@dataclass(frozen=True)
class Autocorrelation:
    """The effective sample size, and the distribution of each cell of a `ContingencyTable` over spatial blocks."""

    effective_size: float
    block_count: int
    cells: Array
    """For each sampled pair, the index of its cell."""
    blocks: Array
    """For each sampled pair, the index of its block."""
    shares: Array
    """For each sampled pair, its share of its cell."""


def _estimate_variance(sides: tuple[Array, Array], positions: Array, parcels: Array) -> float:
    """Return the reciprocal of the effective sample size. `sides` has each sampled pair's two class indices."""
    sample_indices = np.random.default_rng(0).choice(len(parcels), _CORRELOGRAM_POINTS, p=parcels / parcels.sum())
    first, second = np.triu_indices(len(sample_indices), 1)
    squared_distances = sum((axis[first] - axis[second]) ** 2 for axis in positions[:, sample_indices])
    # Bin 0 is a pair with itself, bin 1 is distance 0, and each further bin doubles the squared distance.
    bins = np.where(squared_distances > 0, np.frexp(squared_distances)[1].clip(-100, 100) + 102, 1)
    bins[sample_indices[first] == sample_indices[second]] = 0
    pair_counts = np.bincount(bins)
    product = pair_counts / len(bins)
    for side in sides:
        classes = side[sample_indices]
        shares = (np.bincount(classes) / len(classes))[classes]
        if (match_rate := shares.mean()) == 1:
            return 0.0
        covariances = (classes[first] == classes[second]) - shares[first] - shares[second] + match_rate
        product *= np.bincount(bins, covariances) / pair_counts.clip(1) / (1 - match_rate)
    return float(product.sum())


def _assign_blocks(positions: Array, parcels: Array, depth: int) -> Array:
    """Return each point's leaf in a k-d tree of `depth` levels that halves `parcels` along the longer axis."""
    leaves = [np.arange(len(parcels))]
    for _ in range(depth):
        children = []
        for leaf in filter(len, leaves):
            coordinates = positions[:, leaf]
            ordered = leaf[np.argsort(coordinates[np.ptp(coordinates, axis=1).argmax()], kind="stable")]
            cumulative = parcels[ordered].cumsum()
            middle = max(1, int(np.searchsorted(cumulative, cumulative[-1] / 2, side="right")))
            children += [ordered[:middle], ordered[middle:]]
        leaves = children
    blocks = np.empty(len(parcels), np.intp)
    for index, leaf in enumerate(filter(len, leaves)):
        blocks[leaf] = index
    return blocks


def estimate_autocorrelation(counts: ContingencyTable, sample: pa.Table) -> Autocorrelation | None:
    """Estimate from `sample` (source, target, parcels, x, y). Return None if parcels can be treated as independent."""
    source, target = (
        pc.index_in(sample[side], pa.array(codes, pa.string())).fill_null(-1).to_numpy().astype(np.intp)
        for side, codes in (
            ("source", counts.codes[: counts.source_count]),
            ("target", counts.codes[counts.source_count :]),
        )
    )
    cell_keys = counts.source.astype(np.intp) * counts.class_count + counts.target  # ascending
    keys = source * counts.class_count + target + counts.source_count
    cells = np.searchsorted(cell_keys, keys).clip(max=len(cell_keys) - 1)
    is_valid = (source >= 0) & (target >= 0) & (cell_keys[cells] == keys) & (counts.parcels[cells] > 0)
    cells, parcels = cells[is_valid], sample["parcels"].to_numpy()[is_valid]
    positions = np.array([sample[axis].to_numpy()[is_valid] for axis in "xy"])
    if not len(cells) or not np.ptp(positions, axis=1).any():
        return None
    variance = _estimate_variance((source[is_valid], target[is_valid]), positions, parcels)
    if variance * counts.parcels.sum() < _MIN_DESIGN_EFFECT:
        return None
    depth = int(np.log2(np.clip(1 / variance / 2, _MIN_BLOCKS, _MAX_BLOCKS)))
    blocks = _assign_blocks(positions, parcels, depth)
    shares = parcels / sum_by_key(cells, parcels, len(cell_keys))[cells]
    return Autocorrelation(1 / variance, int(blocks.max()) + 1, cells, blocks, shares)


def read_autocorrelation(counts: ContingencyTable, locations: Path | None) -> Autocorrelation | None:
    """Estimate from the sample file `locations`. Return None if there is none."""
    if locations is None or not locations.exists():
        return None
    with pq.ParquetFile(locations) as file:
        return estimate_autocorrelation(counts, file.read())
