"""Permutation tests of the association between two legends. They use parcel counts, never weights."""

import numpy as np

from parcelwalk.core.association import MAX_SAMPLE_SIZE, PERMUTATION_BUDGET, is_associated, sum_xlogx
from parcelwalk.match.correspondence.contingency import Array, ContingencyTable
from parcelwalk.match.correspondence.measures import compute_v_measure

_SPATIAL_Z_THRESHOLD = 3
_COINCIDENT_V_MEASURE = 0.7
"""From this V-measure the maps' boundaries coincide, which is evidence however few patches they have."""


def is_significant(counts: ContingencyTable) -> bool:
    """Return whether the legends are associated, if the parcels are independent."""
    return is_associated(counts.source, counts.target, counts.parcels)


def _compute_information(cells: Array, margins: Array) -> float:
    """Return the mutual information, in nats, of a table with these `cells` and both sides' `margins`."""
    total = cells.sum()
    return float((sum_xlogx(cells) - sum_xlogx(margins)) / total + np.log(total))


def is_spatially_significant(counts: ContingencyTable, effective_size: float) -> bool:
    """Return whether the mutual information exceeds that of unrelated samples of `effective_size` parcels."""
    if compute_v_measure(counts)["v_measure"] >= _COINCIDENT_V_MEASURE:
        return True
    margins, rng = counts.sum_by_class(counts.parcels), np.random.default_rng(0)
    observed = _compute_information(counts.parcels, margins)
    size = int(np.clip(round(effective_size), 2, MAX_SAMPLE_SIZE))
    source_shares, target_shares = (side / side.sum() for side in np.split(margins, [counts.source_count]))
    simulated = []
    for _ in range(int(np.clip(PERMUTATION_BUDGET // 10 // size, 20, 200))):
        totals = [rng.multinomial(size, shares) for shares in (source_shares, target_shares)]
        sources, targets = (np.repeat(np.arange(len(side)), side) for side in totals)
        cells = np.unique(sources * counts.class_count + rng.permutation(targets), return_counts=True)[1]
        simulated.append(_compute_information(cells, np.concatenate(totals)))
    return bool(observed > np.mean(simulated) + _SPATIAL_Z_THRESHOLD * np.std(simulated))
