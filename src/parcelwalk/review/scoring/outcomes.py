"""Recalibrate scores by what the visits found."""

import numpy as np
from scipy.special import expit

from parcelwalk.review.scoring.error_model import FloatArray, IntArray

_PRIOR_VARIANCE = 0.5
"""Of each shift, in squared log-odds. One surprising visit then moves a pair by less than 0.5."""
_SWEEP_COUNT = 50


def fit_outcome_shifts(
    pair_indices: IntArray, log_odds: FloatArray, is_confirmed: FloatArray, pair_count: int
) -> tuple[FloatArray, float]:
    """Return the log-odds to add to each of `pair_count` pairs, and those to add to all, given the decided visits.

    The arrays have one element per visit: the parcel's pair, its log-odds before any outcome, and 1 if it was
    confirmed. This is a logistic regression on intercepts with Gaussian priors, by block-wise damped Newton steps.
    """
    groupings = (pair_indices, np.zeros_like(pair_indices))
    shifts = (np.zeros(pair_count), np.zeros(1))
    for _ in range(_SWEEP_COUNT if len(pair_indices) else 0):
        for groups, shift in zip(groupings, shifts, strict=True):
            probabilities = expit(log_odds + shifts[0][pair_indices] + shifts[1][0])
            gradient = np.bincount(groups, is_confirmed - probabilities, len(shift)) - shift / _PRIOR_VARIANCE
            curvature = np.bincount(groups, probabilities * (1 - probabilities), len(shift)) + 1 / _PRIOR_VARIANCE
            shift += np.clip(gradient / curvature, -0.5, 0.5)
    return shifts[0], float(shifts[1][0])
