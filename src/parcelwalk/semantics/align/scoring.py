"""Combine the measures into scores with two utility functions: one for equivalence, and one for subsumption."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from parcelwalk.semantics.align import uta
from parcelwalk.semantics.align.arrays import BoolArray, FloatArray, IntArray, Pairs, to_dense
from parcelwalk.semantics.align.measures import Comparison
from parcelwalk.semantics.align.uta import Utility, UtilityFit

DEFAULT_WEIGHTS = {
    "equivalence": {"tokens": 0.65, "embedding": 0.2, "structure": 0.15, "mutual_ground": 0.5, "affordance": 0.15},
    "subsumption": {
        "ngrams": 0.2,
        "embedding": 0.2,
        "family": 0.6,
        "distinctness": 0.5,
        "ground": 1.5,
        "affordance": 0.15,
    },
}
"""The relative weight of each measure, by question. The available measures' weights are scaled to sum to 1."""

THRESHOLD_MEASURE_VALUES = {"tokens": 0.8, "embedding": 0.7, "structure": 0.5, "mutual_ground": 0.5, "affordance": 0.5}
"""The equivalence threshold is the utility of these values, so that it adapts to the available measures."""

HALF_WEIGHT_RANKING_SIZE = 40
"""The number of ranked mappings at which the fitted utility has the same weight as the default.

Used alone, the fitted utility overfits a small ranking.
"""
PRECEDENT_WEIGHT, PRECEDENT_DECAY = 0.1, 0.25
"""The weight of the `precedent` measure, and the cosine distance between sources at which it decays to 1/e."""
MIN_UTILITY_GAP = 0.001
BREAKPOINT_COUNTS = range(3, 7)


@dataclass(frozen=True)
class Ranking:
    """An expert's ranks of `pairs` for one question, equivalence or subsumption. Rank 1 is the best."""

    pairs: Pairs
    ranks: FloatArray


@dataclass(frozen=True)
class Scores:
    """The measures and utilities of the shortlist. Each array has one entry per shortlisted pair."""

    values: dict[str, FloatArray]
    """The measures that the utilities use."""
    utilities: dict[str, Utility]
    fits: dict[str, UtilityFit]
    equivalence: FloatArray
    subsumption: FloatArray
    threshold: float

    @property
    def is_equivalent(self) -> BoolArray:
        """True where the equivalence utility reaches `threshold`. One-to-one selection may still reject the pair."""
        return self.equivalence >= self.threshold

    @property
    def score(self) -> FloatArray:
        """The subsumption utility, or the equivalence utility where that reaches `threshold` and is higher."""
        return np.where(self.is_equivalent, np.maximum(self.equivalence, self.subsumption), self.subsumption)


def _fit_simplest_utility(values: Mapping[str, FloatArray], ranks: FloatArray, prior: Utility) -> UtilityFit:
    """Return the fit with the fewest breakpoints that reproduces `ranks`, or else the fit with the most."""
    for breakpoint_count in BREAKPOINT_COUNTS:
        fit = uta.fit_utility(
            values, ranks, prior=prior, breakpoint_count=breakpoint_count, gap=MIN_UTILITY_GAP, are_ties_equal=False
        )
        if fit.is_consistent:
            break
    return fit


def compute_precedent(comparison: Comparison, ranking: Ranking, pairs: Pairs) -> FloatArray:
    """Return a value per pair: above 0.5 if `ranking` ranks its target high for similar sources, and below if low."""
    vector_spaces = comparison.evidence.vector_spaces
    vectors = vector_spaces.get("embedding", vector_spaces["ngrams"]).source
    source_similarity = np.exp((to_dense(vectors @ vectors[ranking.pairs.sources].T) - 1) / PRECEDENT_DECAY)
    preferences = np.sign(ranking.ranks - ranking.ranks[:, None]).mean(axis=1)
    votes = np.zeros(len(pairs.sources))
    for index, target in enumerate(ranking.pairs.targets):
        rows = pairs.targets == target
        votes[rows] += source_similarity[pairs.sources[rows], index] * preferences[index] / np.abs(preferences).max()
    return (0.5 + 0.5 * np.clip(votes, -1, 1)).round(5)


def _enforce_rank_order(utilities: FloatArray, rows: IntArray, ranks: FloatArray) -> FloatArray:
    """Return `utilities` with those at `rows` adjusted minimally, by isotonic regression, to follow `ranks`."""
    from scipy.optimize import isotonic_regression

    order = np.lexsort((-utilities[rows], ranks))
    offsets = MIN_UTILITY_GAP / 10 * np.unique(ranks[order], return_inverse=True)[1]
    adjusted = utilities.copy()
    adjusted[rows[order]] = isotonic_regression(utilities[rows[order]] + offsets, increasing=False).x - offsets
    return adjusted.clip(0, 1)


def score_shortlist(comparison: Comparison, rankings: Mapping[str, Ranking]) -> Scores:
    """Return the scores of the shortlist in `comparison`.

    A ranking under the key `equivalence` or `subsumption` in `rankings` adjusts that utility.
    """
    pairs, measure_names = comparison.shortlist.pairs, comparison.available_measures
    utilities = {
        question: Utility.from_weights({name: weight for name, weight in weights.items() if name in measure_names})
        for question, weights in DEFAULT_WEIGHTS.items()
    }
    threshold = float(
        utilities["equivalence"]({name: np.array(value) for name, value in THRESHOLD_MEASURE_VALUES.items()})
    )
    values, fits = {}, {}
    for question, ranking in rankings.items():
        ranked_values = {name: comparison.compute_measure(name, ranking.pairs) for name in measure_names}
        fits[question] = _fit_simplest_utility(ranked_values, ranking.ranks, utilities[question])
        fit_weight = len(ranking.ranks) / (len(ranking.ranks) + HALF_WEIGHT_RANKING_SIZE)
        utilities[question] = utilities[question].blend_with(fits[question].utility, fit_weight)
    if "subsumption" in rankings:
        values["precedent"] = compute_precedent(comparison, rankings["subsumption"], pairs)
        utilities["subsumption"] = utilities["subsumption"].blend_with(
            Utility.from_weights({"precedent": 1}), PRECEDENT_WEIGHT
        )
    used_measures = {name for utility in utilities.values() for name in utility.weights}
    values |= {name: comparison.compute_measure(name, pairs) for name in measure_names if name in used_measures}
    totals = {question: utility(values) for question, utility in utilities.items()}
    for question, ranking in rankings.items():
        totals[question] = _enforce_rank_order(totals[question], comparison.find_rows(ranking.pairs), ranking.ranks)
    return Scores(values, utilities, fits, totals["equivalence"].round(6), totals["subsumption"].round(6), threshold)
