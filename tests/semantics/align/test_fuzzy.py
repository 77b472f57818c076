import math

import numpy as np
import pytest
from align_helpers import get_relations, make_legend, run_alignment

from parcelwalk.semantics.align import blocking, fuzzy
from parcelwalk.semantics.align.graph import ClassGraph
from parcelwalk.semantics.align.pipeline import Constraints

TWO_STAR_LEGEND = make_legend("a", "a1<a", "a2<a", "b", "b1<b", "b2<b")


def test_distances_match_known_values():
    graph = ClassGraph(TWO_STAR_LEGEND)
    assert fuzzy.make_context_distance(graph)(np.array([1]))[0] == pytest.approx([1 - 4 / 5, 0, 1 - 2 / 4, 1, 1, 1])
    assert fuzzy.make_depth_distance(graph)(np.array([1]))[0] == pytest.approx([1 - 2 / 3, 0, 1 - 2 / 4, 1, 1, 1])


def test_memberships_decrease_with_distance():
    assert fuzzy.compute_memberships(np.array([[0, 0.25], [1, 0.75]])).T.tolist() == [[1, 0], [0.75, 0.25]]


def test_medoids_and_validity_indices():
    graph = ClassGraph(TWO_STAR_LEGEND)
    clusters = fuzzy.fit_c_medoids(graph, fuzzy.make_context_distance(graph), 2)
    assert sorted(TWO_STAR_LEGEND.codes[index] for index in clusters.medoids) == ["a", "b"]
    assert clusters.partition_coefficient == pytest.approx((2 + 4 * 26 / 36) / 6)
    assert clusters.partition_entropy == pytest.approx(-4 * (5 / 6 * math.log(5 / 6) + math.log(1 / 6) / 6) / 6)


def make_forest(suffix=""):
    """Return a legend of 12 trees of 12 classes with random names. Every third name ends in `suffix`."""
    rng = np.random.default_rng(0)
    names = ["".join(rng.choice(list("bcdfgklmnprt"), 7)) for _ in range(144)]
    names = [name + suffix * (index % 3 == 1) for index, name in enumerate(names)]
    return make_legend(*(name + f"<{names[index - index % 12]}" * bool(index % 12) for index, name in enumerate(names)))


def test_blocking_reduces_comparisons_with_the_same_result():
    blocked, full = (
        run_alignment(make_forest(), make_forest("al"), Constraints(blocking=method)) for method in ("fuzzy", "none")
    )
    assert blocked.blocking_metadata["compared"] < 0.2
    assert get_relations(blocked) == get_relations(full)
    assert len(get_relations(full)) == 144


def test_auto_blocking_requires_a_large_hierarchical_input(monkeypatch):
    assert run_alignment(make_forest(), make_forest()).blocking_metadata == {"method": "none"}
    monkeypatch.setattr(blocking, "MIN_PAIR_COUNT", 1)
    assert run_alignment(make_forest(), make_forest("al")).blocking_metadata["method"] == "fuzzy"
    flat_metadata = run_alignment(make_legend(*make_forest().codes), make_forest("al")).blocking_metadata
    assert flat_metadata["method"] == "none"
    assert flat_metadata["compared"] > 0.5
