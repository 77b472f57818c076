"""The stratified estimator: published examples, incomplete samples, and the coverage of its intervals."""

import math

import numpy as np
import pyarrow as pa
import pytest

from benchmarks.coverage import RARE_CLASS, simulate_coverage
from parcelwalk.quality.survey.measures import estimate_class_measures
from parcelwalk.quality.survey.strata import StratifiedSample


def estimate_measures(unit_counts, strata, mapped, reference, stratum_areas=None, unit_areas=None):
    """Estimate from one letter per unit. A `reference` of `?` is not observed."""
    table = pa.table({"stratum": list(unit_counts), "unit_count": list(unit_counts.values())})
    table = table.append_column("area_m2", [stratum_areas]) if stratum_areas else table
    reference = np.array([None if name == "?" else name for name in reference], object)
    indices = np.array([list(unit_counts).index(name) for name in strata])
    sample = StratifiedSample(table, indices, reference.astype(bool), unit_areas)
    return estimate_class_measures(sample, np.array(list(mapped), object), reference)


def test_stehman_2014_example():
    measures = estimate_measures(
        {"A": 40_000, "B": 30_000, "C": 20_000, "D": 10_000},
        np.repeat(list("ABCD"), 10),
        "AAAAAAABBBABBBBBBBBBBBCCCCCCBBDDDDDDDDDD",
        "AAAAACBABCABBBBBAABBCCCCCDDBBADDDDDDDCCB",
    )
    assert measures["proportion", "C"][:2] == pytest.approx((0.2, 0.064), abs=5e-4)
    assert measures["overall_accuracy", None][:2] == pytest.approx((0.63, 0.085), abs=5e-4)
    assert measures["users_accuracy", "B"][:2] == pytest.approx((0.574, 0.125), abs=5e-4)
    assert measures["producers_accuracy", "B"].value == pytest.approx(0.794, abs=5e-4)


def test_census_has_no_sampling_error():
    measures = estimate_measures({"A": 3, "B": 1}, "AAAB", "AAAB", "AABB")
    assert measures["overall_accuracy", None] == pytest.approx((0.75, 0, 0.75, 0.75))
    assert measures["producers_accuracy", "B"] == pytest.approx((0.5, 0, 0.5, 0.5))


def test_error_free_sample_has_the_exact_binomial_limit():
    value, _, lower, upper = estimate_measures({"A": 10**9}, *["A" * 50] * 3)["overall_accuracy", None]
    assert (value, lower, upper) == pytest.approx((1, 0.025 ** (1 / 50), 1))


def test_unobserved_stratum_leaves_only_bounds():
    measures = estimate_measures({"A": 4, "B": 6}, "AAAABB", "AAAABB", "AAAB??")
    value, standard_error, *limits = measures["overall_accuracy", None]
    assert math.isnan(value) and math.isnan(standard_error) and limits == pytest.approx([0.3, 0.9])
    assert measures["users_accuracy", "A"].value == 0.75
    assert measures["users_accuracy", "B"][2:] == (0, 1)


def test_single_unit_has_an_interval_and_no_standard_error():
    measures = estimate_measures({"A": 100, "B": 100}, "AAAB", "AAAB", "AABB")
    value, standard_error, lower, upper = measures["overall_accuracy", None]
    assert lower < 0.4 < value < upper and math.isnan(standard_error)
    assert measures["users_accuracy", "A"].standard_error == pytest.approx(math.sqrt(0.97) / 3)


def test_units_are_weighted_by_area():
    measures = estimate_measures({"A": 100}, "AA", "AA", "AB", [1000.0], np.array([30.0, 10.0]))
    assert measures["area_m2", "A"].value == pytest.approx(750)


def test_intervals_cover_a_rare_class():
    coverage, normal_coverage, *_ = np.array([*simulate_coverage(RARE_CLASS, 300).values()]).T
    assert coverage.min() >= 0.92  # 95% less 2.4 standard errors of the simulation
    assert normal_coverage.min() < 0.75
