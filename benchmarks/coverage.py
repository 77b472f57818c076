"""Simulate the coverage of the 95% confidence intervals of `estimate` on synthetic populations.

python -m benchmarks coverage [REPLICATES]
"""

import sys
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from parcelwalk.quality.survey.measures import estimate_class_measures
from parcelwalk.quality.survey.strata import StratifiedSample
from parcelwalk.review.estimation.allocation import allocate_sample


@dataclass(frozen=True)
class Population:
    """Synthetic unit counts by stratum, map class and reference class, and the size of a sample."""

    counts: np.ndarray
    sample_size: int
    are_strata_classes: bool = True

    @classmethod
    def from_error_matrix(cls, matrix, sample_size):
        """Return the population whose strata are the map classes, which are the rows of `matrix`."""
        matrix = np.array(matrix, np.int64)
        return cls(np.eye(len(matrix), dtype=np.int64)[:, :, None] * matrix, sample_size)

    def compute_true_values(self):
        """Return the population's value of each measure, by measure and class."""
        matrix = self.counts.sum(0)
        values = {("overall_accuracy", None): matrix.trace() / matrix.sum()}
        for index, correct_count in enumerate(matrix.diagonal()):
            values["users_accuracy", str(index)] = correct_count / matrix[index].sum()
            values["producers_accuracy", str(index)] = correct_count / matrix[:, index].sum()
            values["proportion", str(index)] = matrix[:, index].sum() / matrix.sum()
        return values


def create_random_population(seed, class_count, sample_size, *, are_strata_classes=True):
    """Return a population of about a million units, with class shares over three orders of magnitude."""
    rng = np.random.default_rng(seed)
    shares = np.geomspace(1, 0.001, class_count) / np.geomspace(1, 0.001, class_count).sum()
    errors = rng.gamma(0.5, size=(class_count, class_count)) * np.sqrt(shares) * (1 - np.eye(class_count))
    accuracies = rng.uniform(0.6, 0.98, class_count)
    rates = np.diag(accuracies) + (1 - accuracies)[:, None] * errors / errors.sum(1, keepdims=True)
    matrix = np.rint(1e6 * shares[:, None] * rates)
    if are_strata_classes:
        return Population.from_error_matrix(matrix, sample_size)
    # The strata are the classes of an earlier map, which is the same in four units out of five.
    earlier_shares = 0.8 * np.eye(class_count) + 0.2 * shares[:, None]
    return Population(np.rint(earlier_shares[:, :, None] * matrix).astype(np.int64), sample_size, False)


RARE_CLASS = Population.from_error_matrix([[985_000, 5_000], [2_000, 8_000]], 300)
POPULATIONS = {
    "2 balanced classes, n=400": Population.from_error_matrix([[400_000, 100_000], [150_000, 350_000]], 400),
    "1% class, 38% of it omitted, n=300": RARE_CLASS,
    "2,000 units, n=600": Population.from_error_matrix([[1_780, 20], [60, 140]], 600),
    "6 classes down to 0.1%, n=600": create_random_population(0, 6, 600),
    "6 classes down to 0.1%, n=60": create_random_population(1, 6, 60),
    "15 classes down to 0.04%, n=900": create_random_population(2, 15, 900),
    "6 classes, strata of another map, n=600": create_random_population(3, 6, 600, are_strata_classes=False),
}


def simulate_coverage(population, replicate_count, seed=0):
    """Return, by measure and class, the coverage of the interval and that of 1.96 standard errors, and both widths."""
    rng, counts = np.random.default_rng(seed), population.counts
    unit_counts, classes = counts.sum((1, 2)), np.array([str(index) for index in range(counts.shape[1])], object)
    names = [f"{'' if population.are_strata_classes else 'stratum '}{index}" for index in range(len(counts))]
    strata = pa.table({"stratum": names, "unit_count": unit_counts})
    sample_counts, true_values = allocate_sample(population.sample_size, unit_counts), population.compute_true_values()
    trials = defaultdict(list)
    for _ in range(replicate_count):
        drawn = [
            rng.multivariate_hypergeometric(*pair)
            for pair in zip(counts.reshape(len(counts), -1), sample_counts, strict=True)
        ]
        stratum_indices, mapped, reference = np.unravel_index(
            np.repeat(np.arange(counts.size), np.ravel(drawn)), counts.shape
        )
        sample = StratifiedSample(strata, stratum_indices, np.ones(len(mapped), bool))
        for key, (value, error, lower, upper) in estimate_class_measures(
            sample, classes[mapped], classes[reference]
        ).items():
            true_value, margin = true_values[key], 1.96 * error
            is_covered = lower - 1e-9 <= true_value <= upper + 1e-9
            trials[key].append((is_covered, abs(value - true_value) <= margin + 1e-9, upper - lower, 2 * margin))
    return {key: np.nanmean(rows, axis=0) for key, rows in trials.items()}


def main():
    """Print the mean and the minimum coverage over all measures and classes, and the median ratio of the widths."""
    replicate_count = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    print(f"{'':41} {'interval':>13} {'1.96 SE':>13}  width\n{'population':41}{'   mean    min' * 2}  ratio")
    for name, population in POPULATIONS.items():
        coverage, normal_coverage, width, normal_width = np.array(
            [*simulate_coverage(population, replicate_count).values()]
        ).T
        cells = "".join(f" {shares.mean():6.1%} {shares.min():6.1%}" for shares in (coverage, normal_coverage))
        print(f"{name:41}{cells} {np.median(width / np.maximum(normal_width, 1e-12)):6.2f}", flush=True)
