"""Bootstrap support: resample parcels, or spatial blocks, with replacement, and count the class sets that recur."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache

import numpy as np

from parcelwalk.core.parallel import get_cpu_count
from parcelwalk.core.progress import track_progress
from parcelwalk.match.correspondence.autocorrelation import Autocorrelation
from parcelwalk.match.correspondence.contingency import (
    MIN_COMPILED_CELLS,
    Array,
    ContingencyTable,
    get_class_hashes,
    stack_replicates,
    sum_by_key,
)

_MAX_THREADS = 8
_MAX_SAMPLE_SIZE = 2**60
_MAX_POISSON_SAMPLE_SIZE = 10**10
_CDF_ROWS, _CDF_COLUMNS, _GUIDE_TABLE_SIZE = 512, 720, 1024


@lru_cache(maxsize=1)
def _build_poisson_tables(rate: float) -> tuple[Array, Array]:
    """Return the Poisson CDF with mean `rate * n` for each n below `_CDF_ROWS`, and a guide table for inverting it."""
    means, draws = np.arange(_CDF_ROWS)[:, None] * rate + 1e-300, np.arange(_CDF_COLUMNS)
    cdf = np.exp(draws * np.log(means) - means - np.log(draws.clip(1)).cumsum()).cumsum(axis=1)
    cdf /= cdf[:, -1:]
    quantiles = np.arange(_GUIDE_TABLE_SIZE) / _GUIDE_TABLE_SIZE
    return cdf, np.array([np.searchsorted(row, quantiles, side="right") for row in cdf], np.int16)


def _resample_large(
    counts: ContingencyTable, total: float, sample_size: int, rng: np.random.Generator
) -> ContingencyTable:
    """Draw an exact multinomial resample quickly: Poisson counts with a slightly low mean, then the shortfall
    singly.
    """
    from parcelwalk.match.correspondence.kernels import compact_resample, invert_poisson_cdf

    rate, shortfall = sample_size / total * max(0, 1 - 5 / sample_size**0.5), -1
    while shortfall < 0:
        invert_poisson_cdf(counts.parcels, *_build_poisson_tables(rate), draws := rng.random(len(counts.parcels)))
        untabulated_cells = np.flatnonzero(draws < 0)
        draws[untabulated_cells] = rng.poisson(counts.parcels[untabulated_cells] * rate)
        shortfall = sample_size - int(draws.sum())
    cells, extra_positions = (counts.source, counts.target, counts.weight), np.sort(rng.random(shortfall)) * total
    source, target, weight = map(np.empty_like, cells)
    nonzero_cells = slice(
        compact_resample(cells, counts.parcels, extra_positions, total / sample_size, (source, target, weight), draws)
    )
    return replace(
        counts,
        source=source[nonzero_cells],
        target=target[nonzero_cells],
        weight=weight[nonzero_cells],
        parcels=draws[nonzero_cells],
    )


def resample_parcels(counts: ContingencyTable, rng: np.random.Generator) -> ContingencyTable:
    """Return a multinomial resample of `counts`. A cell's weight scales with its parcel count; slivers are
    unchanged.
    """
    total = counts.parcels.sum()
    if not total:
        return counts
    sample_size = min(max(1, round(total)), _MAX_SAMPLE_SIZE)
    if counts.is_large and sample_size <= _MAX_POISSON_SAMPLE_SIZE:
        return _resample_large(counts, total, sample_size, rng)
    draws = rng.multinomial(sample_size, counts.parcels / total) * (total / sample_size)
    is_sampled = counts.parcels > 0
    weight = counts.weight * np.divide(draws, counts.parcels, out=np.ones(len(draws)), where=is_sampled)
    return replace(counts, weight=weight, parcels=draws * is_sampled).filter_cells(weight > 0)


def resample_blocks(
    counts: ContingencyTable, autocorrelation: Autocorrelation, rng: np.random.Generator
) -> ContingencyTable:
    """Draw spatial blocks with replacement. A cell with no sampled location gets a Poisson draw; slivers are kept."""
    block_count = autocorrelation.block_count
    draws = np.bincount(rng.integers(block_count, size=block_count), minlength=block_count)
    factors = sum_by_key(
        autocorrelation.cells, autocorrelation.shares * draws[autocorrelation.blocks], len(counts.weight)
    )
    is_unlocated = counts.parcels > 0
    is_unlocated[autocorrelation.cells] = False
    factors[is_unlocated] = rng.poisson(counts.parcels[is_unlocated]) / counts.parcels[is_unlocated]
    factors[counts.parcels == 0] = 1
    return replace(counts, weight=counts.weight * factors, parcels=counts.parcels * factors).filter_cells(factors > 0)


def map_resamples[Outcome](
    counts: ContingencyTable,
    function: Callable[[ContingencyTable], Outcome],
    *,
    resamples: int,
    seed: int,
    autocorrelation: Autocorrelation | None = None,
) -> Iterator[tuple[Array, Outcome]]:
    """Apply `function` to `resamples` bootstrap resamples of `counts`, in batches.

    For each batch, yield a mask of shape (replicates, classes) of the classes present, and the result of `function`.
    Each resample is seeded from `seed` and its index, so results do not depend on the thread count.
    """
    batch_size = max(1, MIN_COMPILED_CELLS // (len(counts.weight) + counts.class_count + counts.class_count**2 // 64))
    batches = np.array_split(np.arange(resamples), -(-resamples // batch_size))

    def draw_resample(resample_index: int) -> ContingencyTable:
        rng = np.random.default_rng([seed, resample_index])
        return resample_blocks(counts, autocorrelation, rng) if autocorrelation else resample_parcels(counts, rng)

    def process_batch(resample_indices: Array) -> tuple[Array, Outcome]:
        batch = stack_replicates([draw_resample(resample_index) for resample_index in resample_indices.tolist()])
        return batch.totals.reshape(batch.replicate_count, -1) > 0, function(batch)

    if len(batches) == 1:
        yield process_batch(batches[0])
        return
    pool = ThreadPoolExecutor(min(get_cpu_count(), _MAX_THREADS))
    try:
        yield from track_progress(pool.map(process_batch, batches), "Resampling", len(batches))
    finally:
        pool.shutdown(cancel_futures=True)


class SupportCounter:
    """Counts the resamples in which each of several class sets recurs.

    Sets are given as `(order, starts, ends)`: set i is `order[starts[i]:ends[i]]`.
    """

    def __init__(self, order: Array, starts: Array, ends: Array) -> None:
        self._sets = order, starts, ends
        self._exact_counts, self._drawn_counts, self._resample_count = np.zeros(len(starts)), np.zeros(len(starts)), 0

    def add_batch(self, is_drawn: Array, order: Array, starts: Array, ends: Array) -> None:
        """Count the sets found in a batch. `is_drawn`, of shape (replicates, classes), marks the classes present."""
        hashes = get_class_hashes(is_drawn.size).reshape(is_drawn.shape)
        resample_hashes = _hash_sets(hashes.reshape(1, -1), order, starts, ends)
        self._exact_counts += np.isin(_hash_sets(hashes, *self._sets), resample_hashes).sum(axis=0)
        self._drawn_counts += np.isin(_hash_sets(hashes * is_drawn, *self._sets), resample_hashes).sum(axis=0)
        self._resample_count += len(is_drawn)

    def get_columns(self) -> dict[str, Array]:
        """Return the share of resamples with each exact set, and with each set restricted to the classes drawn."""
        return {
            "support": self._exact_counts / self._resample_count,
            "support_if_drawn": self._drawn_counts / self._resample_count,
        }


def _hash_sets(hashes: Array, order: Array, starts: Array, ends: Array) -> Array:
    prefix_sums = np.zeros((len(hashes), len(order) + 1), np.uint64)
    np.cumsum(hashes[:, order], axis=1, out=prefix_sums[:, 1:])
    set_hashes: Array = prefix_sums[:, ends] - prefix_sums[:, starts]
    return set_hashes
