"""The stratified ratio estimator, and its confidence interval.

The estimate and its standard error follow Stehman, "Estimating area and map accuracy for stratified random sampling
when the strata are different from the map classes". The usual interval of 1.96 standard errors has no width in a
stratum whose sampled units are all alike, so it undercovers for rare classes. The interval here combines a binomial
interval per stratum by the method of variance estimates recovery (MOVER), in Fieller's form for a ratio.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

type FloatArray = NDArray[np.float64]
type BoolArray = NDArray[np.bool_]

CONFIDENCE_LEVEL = 0.95


class Estimate(NamedTuple):
    """An estimate with its standard error and confidence limits. An undefined number is NaN."""

    value: float
    standard_error: float
    lower: float
    upper: float

    def scale(self, factor: float) -> Estimate:
        """Return the estimate of the quantity multiplied by `factor`."""
        return Estimate(*(number * factor for number in self))


@dataclass(frozen=True)
class Design:
    """The strata of a population, and the observed units of a simple random sample from each."""

    unit_counts: FloatArray
    """The population's unit count by stratum."""
    stratum_sizes: FloatArray
    """The area by stratum, or else `unit_counts`."""
    stratum_indices: NDArray[np.intp]
    """The stratum of each observed unit."""
    unit_sizes: FloatArray
    """The positive size of each observed unit. Only the ratios within a stratum matter."""

    def _sum_by_stratum(self, values: FloatArray) -> FloatArray:
        return np.bincount(self.stratum_indices, values, len(self.unit_counts)).astype(float)

    @cached_property
    def observed_counts(self) -> FloatArray:
        """The number of observed units by stratum."""
        return self._sum_by_stratum(np.ones(len(self.stratum_indices)))

    @cached_property
    def _unit_shares(self) -> FloatArray:
        return self.unit_sizes / self._sum_by_stratum(self.unit_sizes)[self.stratum_indices]

    @cached_property
    def weights(self) -> FloatArray:
        """The part of the population's size that each observed unit represents."""
        return self._unit_shares * self.stratum_sizes[self.stratum_indices]

    @cached_property
    def _corrections(self) -> FloatArray:
        """The finite population correction of the variance, by stratum."""
        return 1 - self.observed_counts / self.unit_counts

    def _compute_shares(self, mask: BoolArray) -> FloatArray:
        return self._sum_by_stratum(self._unit_shares * mask).round(12)

    def _compute_margins(self, shares: FloatArray, is_possible: BoolArray) -> tuple[FloatArray, FloatArray]:
        """Return the distances from `shares` to their lower and upper Jeffreys limits, in units of size.

        With no success or no failure in a stratum, the limit is the exact one of Clopper and Pearson, since the
        Jeffreys limit is too narrow there. Unequal sizes reduce the sample size as in Kish's formula.
        """
        tail = (1 - CONFIDENCE_LEVEL) / 2
        counts = 1 / np.where(self.observed_counts > 0, self._sum_by_stratum(self._unit_shares**2), 1)
        successes, failures = shares * counts, (1 - shares) * counts
        lower = np.where(failures > 0, betaincinv(successes + 0.5, failures + 0.5, tail), tail ** (1 / counts))
        upper = np.where(successes > 0, betaincinv(successes + 0.5, failures + 0.5, 1 - tail), 1 - tail ** (1 / counts))
        scale = self.stratum_sizes * np.sqrt(self._corrections) * (is_possible & (self.observed_counts > 0))
        return scale * np.maximum(shares - lower, 0), scale * np.maximum(upper - shares, 0)

    def _compute_standard_error(self, residuals: FloatArray, is_relevant: BoolArray) -> float:
        """Return the standard error of the estimated total of `residuals`, which vary only in `is_relevant` strata."""
        is_variable = is_relevant & (self._corrections > 0)
        if (self.observed_counts[is_variable] < 2).any():
            return math.nan
        means = self._sum_by_stratum(self._unit_shares * residuals)
        squares = self._sum_by_stratum((self.weights * (residuals - means[self.stratum_indices])) ** 2)
        counts = self.observed_counts[is_variable]
        return math.sqrt(((squares * self._corrections)[is_variable] * counts / (counts - 1)).sum())

    def estimate_ratio(
        self,
        is_success: BoolArray,
        is_failure: BoolArray,
        can_succeed: BoolArray | bool = True,
        can_fail: BoolArray | bool = True,
    ) -> Estimate:
        """Estimate successes / (successes + failures) in the population.

        Args:
            is_success: Whether each observed unit counts in the numerator.
            is_failure: Whether it counts in the denominator only. A unit may be neither.
            can_succeed: Whether each stratum can hold a success. False marks a structural zero, which is certain.
            can_fail: The same for failures.

        Returns:
            The estimate. If a relevant stratum has no observed unit, the value is NaN, and the limits allow for any
            content of that stratum.
        """
        can_succeed, can_fail = (np.broadcast_to(mask, self.unit_counts.shape) for mask in (can_succeed, can_fail))
        success_shares, failure_shares = self._compute_shares(is_success), self._compute_shares(is_failure)
        successes, failures = float(self.stratum_sizes @ success_shares), float(self.stratum_sizes @ failure_shares)
        unknown_successes, unknown_failures = (
            float(self.stratum_sizes[mask & (self.observed_counts == 0)].sum()) for mask in (can_succeed, can_fail)
        )
        success_down, success_up = self._compute_margins(success_shares, can_succeed)
        failure_down, failure_up = self._compute_margins(failure_shares, can_fail)
        # The magnitude of the multinomial correlation between a stratum's two shares.
        complements = (1 - success_shares) * (1 - failure_shares)
        correlations = np.sqrt(
            np.divide(success_shares * failure_shares, complements, np.ones_like(complements), where=complements > 0)
        )
        lower = _solve_lower_limit(successes, failures + unknown_failures, success_down, failure_up, correlations)
        upper = 1 - _solve_lower_limit(failures, successes + unknown_successes, failure_down, success_up, correlations)
        if unknown_successes or unknown_failures or not successes + failures:
            return Estimate(math.nan, math.nan, lower, upper)
        ratio = successes / (successes + failures)
        error = self._compute_standard_error((1 - ratio) * is_success - ratio * is_failure, can_succeed | can_fail)
        return Estimate(ratio, error / (successes + failures), min(lower, ratio), max(upper, ratio))


def _solve_lower_limit(
    successes: float,
    failures: float,
    success_margins: FloatArray,
    failure_margins: FloatArray,
    correlations: FloatArray,
) -> float:
    """Return t / (1 + t) for the smallest odds t at which the lower limit of `successes` − t × `failures` is 0.

    With the margins s and f and the correlation r of each stratum, t solves the quadratic equation
    (successes − t × failures)² = Σ (s² + 2 t r s f + t² f²).
    """
    constant = successes**2 - float(success_margins @ success_margins)
    if constant <= 0:
        return 0.0
    half_linear = successes * failures + float((correlations * success_margins) @ failure_margins)
    quadratic = failures**2 - float(failure_margins @ failure_margins)
    return constant / (constant + half_linear + math.sqrt(max(half_linear**2 - quadratic * constant, 0)))
