"""How a parcel's context changes the odds that one of its records is wrong.

A context is a set of categorical observations: the classes of the nearest parcels, or the class that a classifier
predicts. No error is labelled, so the weights are learnt by contrast. A sample of parcels is corrupted as the error
model describes, and a logistic regression separates the corrupted records from the real ones, with each pair's own
log-odds as the offset. A context that says nothing about the classes gets weights near 0.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from parcelwalk.review.scoring.error_model import UNIFORM_SHARE, FloatArray, IntArray, PairCounts

MAX_LOG_ODDS = 8.0

_MAX_LOG_RATIO = 5.0
_SYSTEMATIC_SHARE = 0.5
"""The assumed share of discrepancies that their context does not reveal, such as a row of houses built on farmland.

So a context can raise the odds many times over, but at most halve them.
"""
_SMOOTHING_COUNT = 4.0
"""Added to the observed and the chance count of a co-occurrence."""
_RIDGE_PENALTY = 1.0
_NEWTON_STEP_COUNT = 12


@dataclass(frozen=True)
class Contexts:
    """Parcels' source and target class indices, each of shape (parcels,), and what is observed around them."""

    sources: IntArray
    targets: IntArray
    observations: tuple[IntArray, ...]
    """Arrays of shape (parcels, observations per parcel). A category is an index from 0, or -1 if it is missing."""


class _SparseTable:
    """Sums of `values` by row and column."""

    def __init__(self, rows: IntArray, columns: IntArray, values: FloatArray) -> None:
        self._keys, inverse = np.unique(rows << 32 | columns, return_inverse=True)
        self._sums = np.bincount(inverse, values)

    def get_sums(self, rows: IntArray, columns: IntArray) -> FloatArray:
        keys = rows << 32 | columns
        indices = np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)
        return np.where(self._keys[indices] == keys, self._sums[indices], 0)


class _Cooccurrences:
    """How often each class occurs with each category of one kind of observation, in the fitted sample."""

    def __init__(self, classes: IntArray, categories: IntArray) -> None:
        rows, columns = np.repeat(classes, categories.shape[1]), categories.ravel() + 1
        ones, zeros = np.ones(len(rows)), np.zeros_like(rows)
        self._counts = _SparseTable(rows, columns, ones)
        self._class_totals = _SparseTable(rows, zeros, ones)
        self._category_shares = _SparseTable(zeros, columns, ones / len(ones))

    def compute_lifts(self, classes: IntArray, categories: IntArray, is_in_sample: NDArray[np.bool_]) -> FloatArray:
        """Return observed over chance counts, shaped like `categories`. A sampled parcel's own counts are left out."""
        rows, columns, is_counted = classes[:, None], categories + 1, is_in_sample[:, None]
        own_counts = is_counted * (columns[:, :, None] == columns[:, None, :]).sum(axis=2)
        class_totals = self._class_totals.get_sums(rows, 0 * rows) - is_counted * columns.shape[1]
        chance_counts = class_totals * self._category_shares.get_sums(0 * rows, columns)
        observed_counts = self._counts.get_sums(rows, columns) - own_counts
        return np.where(categories < 0, 1, (observed_counts + _SMOOTHING_COUNT) / (chance_counts + _SMOOTHING_COUNT))


def _pair_classes_with_observations(contexts: Contexts) -> Iterator[tuple[IntArray, IntArray]]:
    for classes in (contexts.sources, contexts.targets):
        for categories in contexts.observations:
            yield classes, categories


class ContextModel:
    """Fitted on `sample`, a random sample of the parcels that `pairs` counts and `pair_scores` scores."""

    def __init__(self, pairs: PairCounts, pair_scores: FloatArray, error_rate: float, sample: Contexts) -> None:
        self._cooccurrences = [_Cooccurrences(*arrays) for arrays in _pair_classes_with_observations(sample)]
        corrupted = _corrupt_records(pairs, sample)
        is_unchanged = np.array([corrupted.sources == sample.sources, corrupted.targets == sample.targets])
        features = np.r_[
            self._compute_features(sample, np.ones_like(is_unchanged)), self._compute_features(corrupted, is_unchanged)
        ]
        correct_shares = _SparseTable(pairs.sources, pairs.targets, 1 - pair_scores)
        scores = 1 - np.concatenate(
            [correct_shares.get_sums(rows.sources, rows.targets) for rows in (sample, corrupted)]
        )
        self._weights = _fit_contrast(features, to_log_odds(scores), error_rate)

    def compute_shifts(self, contexts: Contexts, is_in_sample: NDArray[np.bool_]) -> FloatArray:
        """Return what each parcel's context adds to the log-odds of its pair."""
        features = self._compute_features(contexts, np.array([is_in_sample, is_in_sample]))
        log_ratios = np.minimum(features @ self._weights, _MAX_LOG_RATIO)
        return np.asarray(np.log(_SYSTEMATIC_SHARE + (1 - _SYSTEMATIC_SHARE) * np.exp(log_ratios)))

    def _compute_features(self, contexts: Contexts, is_counted: NDArray[np.bool_]) -> FloatArray:
        """Return an intercept and, for each side and kind of observation, the mean log-lift and the log mean lift.

        `is_counted`, of shape (2, parcels), marks the source and target records that are in the co-occurrence counts.
        """
        columns, masks = [np.ones(len(contexts.sources))], np.repeat(is_counted, len(contexts.observations), axis=0)
        for table, arrays, mask in zip(
            self._cooccurrences, _pair_classes_with_observations(contexts), masks, strict=True
        ):
            lifts = table.compute_lifts(*arrays, mask)
            columns += [np.log(lifts).mean(axis=1), np.log(lifts.mean(axis=1))]
        return np.array(columns).T


def to_log_odds(scores: FloatArray, limit: float = MAX_LOG_ODDS) -> FloatArray:
    """Return the log-odds of `scores`, within `limit` of 0."""
    log_odds: FloatArray = np.clip(logit(np.clip(scores, 0, 1)), -limit, limit)
    return log_odds


def _corrupt_records(pairs: PairCounts, sample: Contexts) -> Contexts:
    """Return `sample` with either the source or the target class of each parcel redrawn."""
    random, size = np.random.default_rng(0), len(sample.sources)
    sources, targets = (
        random.choice(len(totals), size, p=(1 - UNIFORM_SHARE) * totals / totals.sum() + UNIFORM_SHARE / len(totals))
        for totals in (np.bincount(pairs.sources, pairs.counts), np.bincount(pairs.targets, pairs.counts))
    )
    is_source = random.random(size) < 0.5
    return replace(
        sample,
        sources=np.where(is_source, sources, sample.sources),
        targets=np.where(is_source, sample.targets, targets),
    )


def _fit_contrast(features: FloatArray, offsets: FloatArray, error_rate: float) -> FloatArray:
    """Fit a ridge logistic regression by damped Newton steps. The first half of the rows is real, the second corrupted.

    The real rows include the errors, so each counts as correct by its current probability of being so.
    """
    is_corrupted = np.arange(len(offsets)) >= len(offsets) // 2
    weights, penalty = np.zeros(features.shape[1]), _RIDGE_PENALTY * np.eye(features.shape[1])
    for _ in range(_NEWTON_STEP_COUNT):
        probabilities = expit(offsets + features @ weights)
        row_weights = np.where(is_corrupted, error_rate, 1 - probabilities)
        gradient = features.T @ (row_weights * (is_corrupted - probabilities)) - penalty @ weights
        hessian = features.T @ (features * (row_weights * probabilities * (1 - probabilities))[:, None]) + penalty
        step = np.linalg.solve(hessian, gradient)
        weights += step / max(1, 2 * np.abs(step).max())
    return weights
