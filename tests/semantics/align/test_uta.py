import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from parcelwalk.semantics.align.uta import Utility, compute_kendall_tau, fit_utility

# Tables 1 and 2 of "A Semi-automatic Mapping Selection in the Ontology Alignment Process".
PAPER_MEASURES = {
    "hamming": np.array([1, 0.66, 0.25, 0.21, 0.08]),
    "edit": np.array([0.43, 0.67, 0.52, 0.095, 0.55]),
    "wu_palmer": np.array([1, 0.53, 0.88, 0.93, 0.25]),
}
PAPER_RANKINGS = [np.array([1, 2, 4, 3, 5]), np.array([3, 1, 2, 4, 5])]


@pytest.mark.parametrize("ranks", PAPER_RANKINGS)
@pytest.mark.parametrize("breakpoints", [3, 4, 5, 6])
def test_both_of_the_papers_rankings_are_reproduced(ranks, breakpoints):
    fit = fit_utility(PAPER_MEASURES, ranks, breakpoint_count=breakpoints)
    assert (np.diff(fit.utility(PAPER_MEASURES)[np.argsort(ranks)]) <= -0.01 + 1e-7).all()
    assert (fit.is_consistent, fit.tau) == (True, 1)


@pytest.mark.parametrize("ranks", PAPER_RANKINGS)
def test_linear_utilities_reproduce_neither_ranking(ranks):
    assert not fit_utility(PAPER_MEASURES, ranks, breakpoint_count=2).is_consistent


def test_tied_ranks_get_equal_utilities_only_if_requested():
    ranks = np.array([1, 1, 2, 2, 3])
    constrained = fit_utility(PAPER_MEASURES, ranks, breakpoint_count=6).utility(PAPER_MEASURES)
    assert constrained[[0, 2]] == pytest.approx(constrained[[1, 3]], abs=1e-6)
    unconstrained = fit_utility(PAPER_MEASURES, ranks, are_ties_equal=False).utility(PAPER_MEASURES)
    assert min(unconstrained[:2]) > max(unconstrained[2:4]) >= min(unconstrained[2:4]) > unconstrained[4]


def test_inconsistent_row_has_the_largest_error():
    fit = fit_utility(
        {"only": np.array([0.9, 0.1, 0.7, 0.5, 0.3])}, np.arange(5), prior=Utility.from_weights({"only": 1})
    )
    assert fit.errors.argmax() == 1
    assert fit.tau < 1


def test_prior_is_unchanged_if_it_reproduces_the_ranking():
    prior = Utility.from_weights({"hamming": 3, "wu_palmer": 1})
    fit = fit_utility(PAPER_MEASURES, np.argsort(np.argsort(-prior(PAPER_MEASURES))), prior=prior)
    assert fit.utility(PAPER_MEASURES) == pytest.approx(prior(PAPER_MEASURES))


def test_kendall_tau_excludes_ties():
    assert compute_kendall_tau(np.array([1, 2, 2, 3]), np.array([0.5, 0.9, 0.4, 0.1])) == pytest.approx(3 / 5)


@given(st.integers(0, 10**6))
def test_any_ranking_gives_monotone_curves_that_sum_to_1(seed):
    rng = np.random.default_rng(seed)
    values = {name: rng.integers(0, 4, 6) / 3 for name in "abc"}
    ranks = np.r_[1, 2, rng.integers(1, 5, 4)]
    fit = fit_utility(values, ranks, prior=Utility.from_weights({"a": 1}), are_ties_equal=False)
    assert sum(fit.utility.weights.values()) == pytest.approx(1, abs=1e-5)
    assert all((np.diff(heights) >= 0).all() for _, heights in fit.utility.curves.values())
    assert compute_kendall_tau(ranks, fit.utility(values) + fit.errors) == 1
