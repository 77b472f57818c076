"""Elevation regions: the choice of thresholds (breaks), and the names of the intervals."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from parcelwalk.classify.engine.arrays import Array, count_pairs
from parcelwalk.classify.engine.rules import Region

ELEVATION_REGION_NAME = "elevation"
_INTERVAL_COUNT = 3
_CANDIDATE_COUNT = 40


def create_elevation_region(breaks: Sequence[float]) -> Region:
    """Return the region whose values are the intervals between `breaks`.

    >>> create_elevation_region([250, 100]).values
    ('below 100', '100 to 250', 'from 250')
    """
    thresholds = sorted({float(threshold) for threshold in breaks})
    texts = [f"{threshold:.10g}" for threshold in thresholds]
    values = (f"below {texts[0]}", *(f"{low} to {high}" for low, high in pairwise(texts)), f"from {texts[-1]}")
    return Region(ELEVATION_REGION_NAME, values, tuple(thresholds))


def encode_elevations(elevations: Array, region: Region) -> Array:
    """Return the index in `region.values` of each of `elevations`, or the unknown code for NaN."""
    codes = np.zeros(elevations.shape, np.int32)
    for threshold in region.breaks or ():
        codes += elevations >= threshold
    codes[np.isnan(elevations)] = len(region.values)
    return codes


def _round_breaks(breaks: Array, elevations: Array) -> Array:
    """Round `breaks` to about a hundredth of the range of `elevations`, and remove duplicates."""
    return np.unique(np.round(breaks.astype(np.float64), 1 - int(np.log10(max(np.ptp(elevations), 1e-3)) // 1)))


def compute_quantile_breaks(elevations: Array) -> list[float]:
    """Return the thresholds of three intervals with equal sample counts, as in the paper."""
    valid_elevations = elevations[~np.isnan(elevations)]
    return list(
        _round_breaks(
            np.quantile(valid_elevations, np.arange(1, _INTERVAL_COUNT) / _INTERVAL_COUNT), valid_elevations
        ).tolist()
    )


def select_informative_breaks(elevations: Array, units: Array, labels: Array) -> list[float]:
    """Greedily select two thresholds that minimize the conditional entropy of `labels` given `units` and interval."""
    is_valid = ~np.isnan(elevations)
    elevations, cells, labels = elevations[is_valid], units[is_valid].astype(np.int64), labels[is_valid]
    fractions = np.linspace(0, 1, _CANDIDATE_COUNT + 2)[1:-1]
    candidates = _round_breaks(
        np.append(np.quantile(elevations, fractions), elevations.min() + fractions * np.ptp(elevations)), elevations
    )
    breaks = []
    for _ in range(_INTERVAL_COUNT - 1):
        shape = (2 * int(cells.max()) + 2, int(labels.max()) + 1)
        entropies = np.array(
            [
                _compute_conditional_entropy(count_pairs(2 * cells + (elevations >= candidate), labels, shape))
                for candidate in candidates
            ]
        )
        best_candidates = candidates[entropies <= entropies.min() + 1e-9]
        breaks.append(float(best_candidates[len(best_candidates) // 2]))
        cells = 2 * cells + (elevations >= breaks[-1])
    return breaks


def _compute_conditional_entropy(counts: Array) -> float:
    """Return the entropy of the column given the row of `counts`, in nats, multiplied by the total count."""
    return float(-(counts * np.log(np.maximum(counts, 1) / np.maximum(counts.sum(1, keepdims=True), 1))).sum())
