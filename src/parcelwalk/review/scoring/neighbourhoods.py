"""Score parcels by their nearest neighbours and their predicted class."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from parcelwalk.review.scoring.context_model import ContextModel, Contexts
from parcelwalk.review.scoring.error_model import FloatArray, IntArray, PairCounts

NEIGHBOUR_COUNT = 8
_MIN_PARCEL_COUNT = 50
"""Fewer parcels say too little about how classes lie beside each other."""
_SAMPLE_SIZE = 10_000
_CHUNK_SIZE = 100_000


@dataclass(frozen=True)
class ContextEvidence:
    """One element per scored parcel."""

    shifts: FloatArray
    """What the context adds to the log-odds."""
    same_pair_counts: IntArray
    """How many of the `NEIGHBOUR_COUNT` nearest parcels have the parcel's pair, or -1 without a position."""


class _Population:
    """All parcels, from a table with the columns `row, pair, x, y, prediction`, sorted by its unique `row`."""

    def __init__(self, parcels: pa.Table, counts: PairCounts) -> None:
        self.rows, self.pairs = parcels["row"].to_numpy(), parcels["pair"].to_numpy()
        self._counts, self._predictions = counts, parcels["prediction"].fill_null(-1).to_numpy()
        self._positions = np.column_stack([parcels[axis].to_numpy() for axis in "xy"])
        self._located_indices = np.flatnonzero(np.isfinite(self._positions[:, 0]))
        self._tree = None
        if len(self._located_indices) >= _MIN_PARCEL_COUNT:
            from scipy.spatial import KDTree

            self._tree = KDTree(self._positions[self._located_indices], 32, compact_nodes=False, balanced_tree=False)

    def find_neighbour_pairs(self, indices: IntArray) -> IntArray:
        """Return the pairs of the nearest other parcels, or -1. Shape: (len(indices), NEIGHBOUR_COUNT)."""
        pairs = np.full((len(indices), NEIGHBOUR_COUNT), -1)
        is_located = np.isfinite(self._positions[indices, 0])
        if self._tree and is_located.any():
            own_indices = indices[is_located]
            _, nearest = self._tree.query(self._positions[own_indices], NEIGHBOUR_COUNT + 1, workers=-1)
            nearest = self._located_indices[nearest]
            self_last = np.argsort(nearest == own_indices[:, None], axis=1, kind="stable")
            pairs[is_located] = self.pairs[np.take_along_axis(nearest, self_last[:, :-1], axis=1)]
        return pairs

    def build_contexts(self, indices: IntArray, pairs: IntArray, neighbour_pairs: IntArray) -> Contexts:
        sides = (self._counts.sources, self._counts.targets)
        observations = [np.r_[classes, -1][neighbour_pairs] for classes in sides if self._tree]
        if self._predictions.max() >= 0:
            observations.append(self._predictions[indices, None])
        return Contexts(sides[0][pairs], sides[1][pairs], tuple(observations))


def compute_context_evidence(
    parcels: pa.Table, counts: PairCounts, pair_scores: FloatArray, error_rate: float, rows: IntArray, pairs: IntArray
) -> ContextEvidence:
    """Fit the context model on `parcels`, and apply it to the source `rows`, each with its pair index in `pairs`.

    `parcels` has the columns `row, pair, x, y, prediction`, and is sorted by its unique `row`, which includes `rows`.
    `counts`, `pair_scores` and `error_rate` are the input and output of the error model.
    """
    evidence = ContextEvidence(np.zeros(len(rows)), np.full(len(rows), -1))
    if parcels.num_rows < _MIN_PARCEL_COUNT:
        return evidence
    population = _Population(parcels, counts)
    sample = np.random.default_rng(0).choice(parcels.num_rows, min(parcels.num_rows, _SAMPLE_SIZE), replace=False)
    contexts = population.build_contexts(sample, population.pairs[sample], population.find_neighbour_pairs(sample))
    if not contexts.observations:
        return evidence
    model = ContextModel(counts, pair_scores, error_rate, contexts)
    for start in range(0, len(rows), _CHUNK_SIZE):
        chunk = slice(start, start + _CHUNK_SIZE)
        indices = np.searchsorted(population.rows, rows[chunk])
        neighbour_pairs = population.find_neighbour_pairs(indices)
        is_in_sample = np.isin(indices, sample) & (population.pairs[indices] == pairs[chunk])
        contexts = population.build_contexts(indices, pairs[chunk], neighbour_pairs)
        evidence.shifts[chunk] = model.compute_shifts(contexts, is_in_sample)
        same_pair_counts = (neighbour_pairs == pairs[chunk, None]).sum(axis=1)
        evidence.same_pair_counts[chunk] = np.where(neighbour_pairs[:, 0] < 0, -1, same_pair_counts)
    return evidence
