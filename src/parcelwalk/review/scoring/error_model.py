"""A model of how a register's records go wrong, fitted to the parcel count of each class pair.

A pair's count is the sum of two parts.

- Errors. At the fitted `error_rate`, one of a parcel's two records is replaced by another class, mostly in proportion
  to the classes' frequencies. The rate varies among pairs by a gamma distribution, whose shape is fitted too.
- A correspondence, which only some pairs have. It holds a share of the smaller of its two classes. A class's most
  frequent partner is nearly always one. How many more there are, and what shares they hold, is fitted.

The fit is expectation-maximisation of this mixture of negative binomial distributions.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammainc, gammaincc, gammaln, logsumexp, softmax

type FloatArray = NDArray[np.float64]
type IntArray = NDArray[np.int64]

MAX_ERROR_RATE = 0.3
"""Above this share of wrong records, errors cannot be told from a weak correspondence."""
MIN_THRESHOLD = 0.25
"""No parcel is listed by a lower score: one visit in four should confirm something."""
UNIFORM_SHARE = 0.2
"""The share of errors whose new class is drawn uniformly, as by a mistyped code."""

_ERROR_SHAPES = np.array([0.5, 1, 2, 5, 20, 100])
"""Gamma shapes of a pair's error rate, from very uneven to nearly even."""
_SHARE_GRID = np.geomspace(0.1, 0.9, 6)
"""Shares of the smaller class that a correspondence may hold."""
_SHARE_SHAPE = 12.0
"""The gamma shape around each share, at which adjacent grid points overlap."""
_MAIN_PAIR_HAZARD = 5.0
"""A class's most frequent pair is a correspondence with prior probability 1 - exp(-5), or 99.3%."""

# Priors, which matter only in a small table: the weight of one error, and of `_PRIOR_PAIR_COUNT` correspondences.
_PRIOR_ERROR_RATE = 0.02
_PRIOR_SHARE_WEIGHTS = _SHARE_GRID / _SHARE_GRID.sum()
_PRIOR_PAIR_COUNT = 3

_INITIAL_ERROR_RATES = (0.02, 0.2)
"""From a low start, frequent errors can be fitted as weak correspondences. The fit of higher likelihood is kept."""
_ITERATION_COUNT = 30
_MAX_FITTED_PAIRS = 2_000
"""Of the pairs that occur, and of those that do not, at most this many are sampled for the fit."""
_CHUNK_SIZE = 200_000


@dataclass(frozen=True)
class PairCounts:
    """A sparse table: the source index, target index and parcel count of each pair."""

    sources: IntArray
    targets: IntArray
    counts: FloatArray

    def select_pairs(self, selection: slice | IntArray) -> PairCounts:
        return PairCounts(self.sources[selection], self.targets[selection], self.counts[selection])


@dataclass(frozen=True)
class _Cells:
    """What the likelihood needs of each pair. All arrays have the shape (pairs,)."""

    counts: FloatArray
    chance_counts: FloatArray
    """The count if the two classes were independent."""
    uniform_counts: FloatArray
    """The count if every parcel had one of its two classes redrawn uniformly."""
    smaller_totals: FloatArray
    larger_shares: FloatArray
    is_main: NDArray[np.bool_]


class _Margins:
    """The totals of each class, and its most frequent partner."""

    def __init__(self, pairs: PairCounts) -> None:
        self.source_totals = np.bincount(pairs.sources, pairs.counts)
        self.target_totals = np.bincount(pairs.targets, pairs.counts)
        self._main_targets = _find_main_partners(pairs.sources, pairs.targets, pairs.counts)
        self._main_sources = _find_main_partners(pairs.targets, pairs.sources, pairs.counts)

    def describe_pairs(self, pairs: PairCounts) -> _Cells:
        rows, columns = self.source_totals[pairs.sources], self.target_totals[pairs.targets]
        total = self.source_totals.sum()
        return _Cells(
            counts=pairs.counts,
            chance_counts=rows * columns / total,
            uniform_counts=(rows / len(self.target_totals) + columns / len(self.source_totals)) / 2,
            smaller_totals=np.minimum(rows, columns),
            larger_shares=np.maximum(rows, columns) / total,
            is_main=(self._main_targets[pairs.sources] == pairs.targets)
            | (self._main_sources[pairs.targets] == pairs.sources),
        )


@dataclass(frozen=True)
class ErrorModel:
    """The fitted parameters."""

    error_rate: float
    error_shape: float
    partner_count: float
    """The mean number of a small class's correspondences, apart from its main one."""
    share_weights: FloatArray
    """The distribution of their shares over `_SHARE_GRID`."""


def _find_main_partners(classes: IntArray, partners: IntArray, counts: FloatArray) -> IntArray:
    """Return each class's partner of the highest count. A tie goes to the larger partner."""
    order = np.lexsort((np.bincount(partners, counts)[partners], counts, classes))
    return partners[order[np.flatnonzero(np.diff(classes[order], append=-1))]]


def _compute_error_means(cells: _Cells, error_rate: float) -> FloatArray:
    """Return each pair's expected errors. Without the cap, uniform errors would explain all of a rare class."""
    uniform_means = np.minimum(error_rate * UNIFORM_SHARE * cells.uniform_counts, MAX_ERROR_RATE * cells.chance_counts)
    return error_rate * (1 - UNIFORM_SHARE) * cells.chance_counts + uniform_means


def _compute_log_likelihood(counts: FloatArray, means: FloatArray, shape: float | FloatArray) -> FloatArray:
    """Return the negative binomial log-probability, without the term that depends on `counts` alone."""
    log_likelihood: FloatArray = (
        gammaln(counts + shape) - gammaln(shape) - shape * np.log1p(means / shape) - counts * np.log1p(shape / means)
    )
    return log_likelihood


def _compute_log_joint(model: ErrorModel, cells: _Cells) -> tuple[FloatArray, FloatArray]:
    """Return each component's mean count and joint log-probability, both of shape (pairs, 1 + shares).

    Component 0 is errors alone, and the others add a correspondence of each share.
    """
    error_means = _compute_error_means(cells, model.error_rate)
    means = error_means[:, None] + cells.smaller_totals[:, None] * np.r_[0, _SHARE_GRID]
    hazards = np.where(cells.is_main, _MAIN_PAIR_HAZARD, model.partner_count * cells.larger_shares)
    share_weights = np.where(cells.is_main[:, None], _PRIOR_SHARE_WEIGHTS, model.share_weights)
    return means, np.c_[
        _compute_log_likelihood(cells.counts, error_means, model.error_shape) - hazards,
        _compute_log_likelihood(cells.counts[:, None], means[:, 1:], _SHARE_SHAPE)
        + np.log(-np.expm1(-hazards)[:, None] * share_weights),
    ]


def _sample_pairs(pairs: PairCounts) -> tuple[PairCounts, FloatArray]:
    """Return a seeded sample of all pairs, including those that do not occur, and how many pairs each represents."""
    random = np.random.default_rng(0)
    target_count = int(pairs.targets.max()) + 1
    grid_size = (int(pairs.sources.max()) + 1) * target_count
    occurring = pairs.select_pairs(random.permutation(len(pairs.counts))[:_MAX_FITTED_PAIRS])
    drawn = random.choice(grid_size, min(grid_size, _MAX_FITTED_PAIRS), replace=False)
    absent = drawn[~np.isin(drawn, pairs.sources * target_count + pairs.targets)]
    sample = PairCounts(
        np.r_[occurring.sources, absent // target_count],
        np.r_[occurring.targets, absent % target_count],
        np.r_[occurring.counts, np.zeros(len(absent))],
    )
    return sample, np.where(sample.counts > 0, len(pairs.counts) / len(occurring.counts), grid_size / len(drawn))


def _maximize_likelihood(cells: _Cells, weights: FloatArray, initial_error_rate: float) -> ErrorModel:
    """Run expectation-maximisation on `cells`, each of which represents `weights` pairs."""
    model = ErrorModel(initial_error_rate, error_shape=2, partner_count=1, share_weights=_PRIOR_SHARE_WEIGHTS)
    secondary_weights = weights * ~cells.is_main
    for _ in range(_ITERATION_COUNT):
        means, log_joint = _compute_log_joint(model, cells)
        posterior = softmax(log_joint, axis=1)
        error_weights = weights * posterior[:, 0]
        exposure = error_weights @ means[:, 0] / model.error_rate
        error_rate = min(MAX_ERROR_RATE, (error_weights @ cells.counts + 1) / (exposure + 1 / _PRIOR_ERROR_RATE))
        error_means = _compute_error_means(cells, error_rate)
        shape_likelihoods = _compute_log_likelihood(cells.counts, error_means, _ERROR_SHAPES[:, None]) @ error_weights
        share_counts = secondary_weights @ posterior[:, 1:] + _PRIOR_PAIR_COUNT * _PRIOR_SHARE_WEIGHTS
        partner_exposure = secondary_weights @ -np.expm1(-model.partner_count * cells.larger_shares)
        model = replace(
            model,
            error_rate=float(error_rate),
            error_shape=float(_ERROR_SHAPES[np.argmax(shape_likelihoods)]),
            partner_count=share_counts.sum() / (partner_exposure / model.partner_count + _PRIOR_PAIR_COUNT),
            share_weights=share_counts / share_counts.sum(),
        )
    return model


def _score_cells(model: ErrorModel, cells: _Cells) -> FloatArray:
    """Return the expected share of each pair's parcels that are errors."""
    means, log_joint = _compute_log_joint(model, cells)
    fitted_counts = means * (_SHARE_SHAPE + cells.counts[:, None]) / (_SHARE_SHAPE + means)
    error_shares = np.minimum(1, means[:, :1] / fitted_counts)
    # With errors alone, u is the pair's error rate over the table's, and E[min(1, 1/u)] of its parcels are ordinary
    # errors. The excess is either a systematic error or a rare lawful practice, at even odds.
    shapes, rates = model.error_shape + np.maximum(cells.counts, 1), model.error_shape + means[:, 0]
    error_shares[:, 0] = (1 + gammainc(shapes, rates) + rates / (shapes - 1) * gammaincc(shapes - 1, rates)) / 2
    scores: FloatArray = (softmax(log_joint, axis=1) * error_shares).sum(axis=1)
    return scores


def score_pairs(pairs: PairCounts) -> tuple[FloatArray, ErrorModel]:
    """Fit the model to `pairs`, and return the probability that a parcel of each pair has a wrong record.

    Every count must be above 0, and every source and target index up to the largest must occur.
    """
    margins = _Margins(pairs)
    sample, weights = _sample_pairs(pairs)
    cells = margins.describe_pairs(sample)
    models = (_maximize_likelihood(cells, weights, error_rate) for error_rate in _INITIAL_ERROR_RATES)
    model = max(models, key=lambda model: weights @ logsumexp(_compute_log_joint(model, cells)[1], axis=1))
    chunks = (slice(start, start + _CHUNK_SIZE) for start in range(0, len(pairs.counts), _CHUNK_SIZE))
    scores = [_score_cells(model, margins.describe_pairs(pairs.select_pairs(chunk))) for chunk in chunks]
    return np.concatenate(scores), model


def choose_threshold(scores: FloatArray, counts: FloatArray, error_rate: float) -> float:
    """Return the score from which to list, given the `scores` and parcel `counts` of all pairs.

    If the scores are calibrated, the threshold that maximises the expected F1 is half of that maximum. It is 0.5 for a
    register whose errors stand out, and lower where they blend in, down to `MIN_THRESHOLD`. A listed parcel
    is also either twice as likely to be wrong as the `error_rate` says, or more likely wrong than not.
    """
    order = np.argsort(-scores, kind="stable")
    true_positives = np.cumsum((scores * counts)[order])
    best_f1 = np.max(2 * true_positives / (np.cumsum(counts[order]) + true_positives[-1]))
    return max(MIN_THRESHOLD, float(best_f1) / 2, min(0.5, 2 * error_rate))
