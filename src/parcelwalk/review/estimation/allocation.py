"""Allocation of a sample size to strata, and the random ranks that select the units."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from parcelwalk.errors import InputError

type IntArray = NDArray[np.int64]

_MIN_STRATUM_SIZE = 2
"""The fewest units from which a variance can be estimated."""


def allocate_sample(size: int, unit_counts: IntArray, available_counts: IntArray | None = None) -> IntArray:
    """Return the sample size of each stratum: half of `size` shared equally, and half in proportion to `unit_counts`.

    A stratum gets at least two units and at most its `available_counts`, which default to `unit_counts`. The sizes
    sum to `size`, unless fewer units are available.

    >>> allocate_sample(300, np.array([98_000, 1_990, 10])).tolist()
    [229, 61, 10]
    """
    limits = unit_counts if available_counts is None else available_counts
    counts = np.minimum(limits, _MIN_STRATUM_SIZE)
    if size < counts.sum():
        raise InputError(
            f"--size {size} is too small for {len(counts)} strata, each of which needs {_MIN_STRATUM_SIZE} units. "
            f"Pass at least {counts.sum()}; {30 * len(counts)} or more gives useful intervals."
        )
    shares = 1 / len(counts) + unit_counts / unit_counts.sum()
    # The Sainte-Laguë method: each further unit goes to the stratum that is furthest below its share.
    for _ in range(min(size, limits.sum()) - counts.sum()):
        counts[np.argmax(shares / (counts + 0.5) * (counts < limits))] += 1
    return counts


def draw_ranks(rng: np.random.Generator, available_counts: IntArray, sample_counts: IntArray) -> list[IntArray]:
    """Return for each stratum `sample_counts` distinct ranks below `available_counts`, in ascending order."""
    return [
        np.sort(rng.choice(available_count, sample_count, replace=False))
        for available_count, sample_count in zip(available_counts, sample_counts, strict=True)
    ]


def shuffle_units(rng: np.random.Generator, units: pa.Table) -> pa.Table:
    """Return `units` in random order, so that the first rows of a sample are a stratified random sample too."""
    return units.take(rng.permutation(units.num_rows))
