"""UTA: fit additive, monotone, piecewise-linear utility functions that reproduce an expert's ranking.

Follows *A Semi-automatic Mapping Selection in the Ontology Alignment Process*.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from parcelwalk.semantics.align.arrays import FloatArray

type MeasureValues = Mapping[str, FloatArray]
"""For each measure name, one value per mapping."""

_TOLERANCE = 1e-7
_ZERO_CURVE = np.array([0.0, 1]), np.zeros(2)


@dataclass(frozen=True)
class Utility:
    """An additive utility function.

    `curves` holds each measure's breakpoints and the utility at each. The utilities at the last breakpoints sum to 1.
    """

    curves: Mapping[str, tuple[FloatArray, FloatArray]]

    @classmethod
    def from_weights(cls, weights: Mapping[str, float]) -> Utility:
        """Return the utility that is the mean, weighted by `weights`, of measures from 0 to 1."""
        total = sum(weights.values())
        return cls({name: (np.array([0.0, 1]), np.array([0, weight / total])) for name, weight in weights.items()})

    def blend_with(self, other: Utility, other_weight: float) -> Utility:
        """Return (1 - `other_weight`) × this utility + `other_weight` × `other`."""
        curves = {}
        for name in {**self.curves, **other.curves}:
            self_curve, other_curve = (utility.curves.get(name, _ZERO_CURVE) for utility in (self, other))
            knots = np.union1d(self_curve[0], other_curve[0])
            curves[name] = (
                knots,
                (1 - other_weight) * np.interp(knots, *self_curve) + other_weight * np.interp(knots, *other_curve),
            )
        return Utility(curves)

    @property
    def weights(self) -> dict[str, float]:
        """The maximum contribution of each measure, omitting those that contribute nothing."""
        return {name: float(heights[-1]) for name, (_, heights) in self.curves.items() if heights[-1] > _TOLERANCE}

    def compute_contributions(self, values: MeasureValues) -> dict[str, FloatArray]:
        """Return each measure's contribution to the utility of each mapping in `values`."""
        return {name: np.interp(values[name], *self.curves[name]) for name in self.weights}

    def __call__(self, values: MeasureValues) -> FloatArray:
        total: FloatArray = np.sum(list(self.compute_contributions(values).values()), axis=0)
        return total


@dataclass(frozen=True)
class UtilityFit:
    """A fitted utility, and its agreement with the ranking."""

    utility: Utility
    breakpoint_count: int
    errors: FloatArray
    """For each mapping, the utility that must be added to it for the ranking to hold. Their sum is the paper's Z*."""
    tau: float
    """Kendall's tau between the ranking and the utilities, over the pairs that the ranking does not tie."""

    @property
    def is_consistent(self) -> bool:
        """Whether the utilities reproduce the ranking."""
        return not self.errors.any()


def compute_kendall_tau(ranks: FloatArray, utilities: FloatArray) -> float:
    """Return (concordant - discordant) / all, over the pairs with different `ranks`.

    Rank 1 is expected to have the highest of `utilities`.
    """
    is_before = ranks[:, None] < ranks
    return float(np.sign((utilities[:, None] - utilities).round(9))[is_before].mean())


def _solve_linear_programs(
    segments: FloatArray, ranks: FloatArray, prior_increments: FloatArray, gap: float, are_ties_equal: bool
) -> tuple[FloatArray, FloatArray]:
    """Return the utility increment of each curve segment, and the error of each mapping.

    `segments` has shape (mappings, segments), and holds the fraction of each segment below the mapping's value. The
    first linear program minimises the total error. The second minimises the L1 distance to `prior_increments` at that
    error.
    """
    from scipy.optimize import linprog

    mapping_count, segment_count = segments.shape
    levels = np.unique(ranks, return_inverse=True)[1]
    threshold_count = levels.max()
    # Variables: an increment per segment, an error per mapping, a threshold between consecutive ranks, and each
    # increment's absolute deviation from the prior.
    utility = np.hstack([segments, np.eye(mapping_count), np.zeros((mapping_count, threshold_count + segment_count))])
    increment, _, threshold, deviation = np.split(
        np.eye(utility.shape[1]), np.cumsum([segment_count, mapping_count, threshold_count])
    )
    has_next, has_previous = levels < threshold_count, levels > 0
    inequality_matrix = np.vstack(
        [
            threshold[levels[has_next]] - utility[has_next],
            utility[has_previous] - threshold[levels[has_previous] - 1],
            increment - deviation,
            -increment - deviation,
        ]
    )
    upper_bounds = np.r_[
        np.zeros(has_next.sum()), np.full(has_previous.sum(), -gap), prior_increments, -prior_increments
    ]
    ties = utility - utility[np.unique(levels, return_index=True)[1][levels]] if are_ties_equal else utility[:0]
    equality_constraints = {"A_eq": np.vstack([increment.sum(axis=0), ties]), "b_eq": np.r_[1, np.zeros(len(ties))]}
    error_objective = np.r_[np.zeros(segment_count), np.ones(mapping_count), np.zeros(threshold_count + segment_count)]
    min_error = linprog(error_objective, inequality_matrix, upper_bounds, **equality_constraints).fun
    solution = linprog(
        deviation.sum(axis=0),
        np.vstack([inequality_matrix, error_objective]),
        np.r_[upper_bounds, min_error + 1e-9],
        **equality_constraints,
    ).x
    errors = solution[segment_count : segment_count + mapping_count]
    return np.maximum(solution[:segment_count], 0), np.where(errors > _TOLERANCE, errors, 0)


def fit_utility(
    values: MeasureValues,
    ranks: FloatArray,
    *,
    prior: Utility | None = None,
    breakpoint_count: int = 4,
    gap: float = 0.01,
    are_ties_equal: bool = True,
) -> UtilityFit:
    """Fit a utility under which each rank exceeds the next by at least `gap`.

    Args:
        values: The measures of the ranked mappings.
        ranks: The rank of each mapping; 1 is the best.
        prior: Of the many utilities that fit equally well, the nearest to this is returned. It also gives the curves
            outside the range of `values`. The default is equal weights.
        breakpoint_count: The paper's α: breakpoints per curve, evenly spaced over the range of `values`.
        gap: The paper's δ.
        are_ties_equal: If False, a tie states no preference, and tied mappings may differ in utility.
    """
    knots, prior_increments = {}, []
    for name, measure_values in values.items():
        knots[name] = np.linspace(measure_values.min(), measure_values.max(), breakpoint_count)
        if prior:
            knots[name] = np.unique(np.r_[0, knots[name], 1])
            prior_increments.append(np.diff(np.interp(knots[name], *prior.curves.get(name, _ZERO_CURVE))))
        else:
            prior_increments.append(np.full(breakpoint_count - 1, 1 / (breakpoint_count - 1) / len(values)))
    segments = np.hstack(
        [
            np.clip((values[name][:, None] - measure_knots[:-1]) / np.maximum(np.diff(measure_knots), 1e-12), 0, 1)
            for name, measure_knots in knots.items()
        ]
    )
    increments, errors = _solve_linear_programs(segments, ranks, np.concatenate(prior_increments), gap, are_ties_equal)
    increments_by_measure = np.split(
        increments, np.cumsum([len(measure_increments) for measure_increments in prior_increments])[:-1]
    )
    utility = Utility(
        {
            name: (measure_knots, np.r_[0, np.cumsum(measure_increments)])
            for (name, measure_knots), measure_increments in zip(knots.items(), increments_by_measure, strict=True)
        }
    )
    return UtilityFit(utility, breakpoint_count, errors, compute_kendall_tau(ranks, utility(values)))
