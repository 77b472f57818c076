"""The embedding, single-linkage hierarchy and merge support."""

import csv

import numpy as np
import pytest
from correspondence import get_member_codes, read_paper_table, run_correspondence
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.cluster.hierarchy import linkage
from scipy.linalg import block_diag
from scipy.spatial.distance import pdist

from benchmarks.planted import build_contingency_table, make_block_table
from parcelwalk.core.records import MAX_CLASS_COUNT
from parcelwalk.errors import InputError
from parcelwalk.match.correspondence import bootstrap, embedding, hierarchy

small_tables = arrays(
    float, array_shapes(min_dims=2, max_dims=2, max_side=6), elements=st.sampled_from([0, 0, 0, 1, 1, 2, 50, 1e4])
).filter(np.any)


def compute_reference_distances(weights):
    """Return the merge distances of a connected table, by a direct implementation of the formulas."""
    source_count, target_count = weights.shape
    similarity = weights / np.minimum(weights.sum(axis=1)[:, None], weights.sum(axis=0))
    adjacency = np.block(
        [[np.zeros((source_count, source_count)), similarity], [similarity.T, np.zeros((target_count, target_count))]]
    )
    eigenvalues, eigenvectors = np.linalg.eigh(np.diag(adjacency.sum(axis=1)) - adjacency)
    dimension_count = max(1, int(np.ceil(np.log2(min(source_count, target_count)))))
    is_selected = (eigenvalues > 1e-12) & (eigenvalues <= eigenvalues[dimension_count] * (1 + 1e-9))
    return linkage(pdist(eigenvectors[:, is_selected] / np.sqrt(eigenvalues[is_selected])), "single")[:, 2]


@pytest.mark.parametrize("region", ["seoul", "jeonnam"])
def test_published_merges_are_reproduced(tmp_path, data, region):
    counts, names = read_paper_table(data, region)
    if region == "seoul":
        counts[7, 9] = 8  # the published merges imply 8, although the published table has 5
    merges = run_correspondence(tmp_path, counts, names=names).read_rows("hierarchy")
    for published in csv.DictReader((data / "paper" / f"{region}_merges.csv").read_text().splitlines()):
        merge = merges[int(published["merge"]) - 1]
        assert get_member_codes(merge) == {*published["sources"].split(), *published["targets"].split()}
        expected = pytest.approx(float(published["f_measure"]), abs=6e-4) if published["f_measure"] else None
        assert merge["f_measure"] == expected


@pytest.mark.parametrize(
    "weights",
    [
        np.random.default_rng(0).gamma(0.5, 100, (7, 12)),
        np.array([[5.0, 3, 1, 9]]),
        np.array([[5.0], [3]]),
        np.array([[5.0]]),
        np.eye(6) * 50 + 1,
        make_block_table(420, 3, 0.05),
        make_block_table(420, 1, 1).T[:390],
        np.eye(410) * 500 + 1,
        np.random.default_rng(0).poisson(300 * 0.2 ** abs(np.arange(410)[:, None] - np.arange(410))),
    ],
    ids=["random", "star", "two leaves", "one cell", "tied", "large sparse", "large dense", "large tied", "chain"],
)
def test_distances_equal_reference_implementation(weights):
    counts = build_contingency_table(weights)
    tree = hierarchy.build_hierarchy(counts, embedding.compute_embedding(counts))
    assert tree.distances == pytest.approx(compute_reference_distances(weights), rel=1e-5, abs=1e-7)


def test_components_merge_internally_before_joining(tmp_path):
    first, second = [[90, 5, 1], [4, 70, 0], [0, 30, 8]], [[3, 2, 1]]
    merges = run_correspondence(tmp_path, block_diag(first, second, [[1]])).read_rows("hierarchy")
    components = [{"s0", "s1", "s2", "t0", "t1", "t2"}, {"s3", "t3", "t4", "t5"}, {"s4", "t6"}]
    assert all(component in map(get_member_codes, merges[:-2]) for component in components)
    assert get_member_codes(merges[-2]) == components[0] | components[1]
    assert merges[-3]["distance"] < merges[-2]["distance"] < np.inf
    assert [merge for merge in map(get_member_codes, merges) if merge <= components[0]] == run_correspondence(
        tmp_path, first
    ).merges


def test_a_very_weak_link_joins_last(tmp_path):
    weights = block_diag([[1e12, 1e11], [1e10, 1e12]], [[1e12, 3e11], [1e10, 1e12]])
    weights[0, 3] = 1e-6
    assert {frozenset({"s0", "s1", "t0", "t1"}), frozenset({"s2", "s3", "t2", "t3"})} <= {
        *run_correspondence(tmp_path, weights).merges
    }


def test_ties_are_broken_by_weight_before_code(tmp_path):
    for names in (["a", "b", "c"], ["c", "a", "b"]):
        merges = run_correspondence(tmp_path, [[1, 9, 5]], names=(["s"], names)).merges
        assert merges[:2] == [{"s", names[1]}, {"s", names[1], names[2]}]


@given(weights=small_tables)
def test_any_table_gives_complete_result_independent_of_row_order(tmp_path_factory, weights):
    result, shuffled_result = (
        run_correspondence(tmp_path_factory.mktemp("run"), weights, shuffle_seed=seed, resamples=3) for seed in (1, 2)
    )
    assert result.evidence == shuffled_result.evidence
    assert all(
        result.read_rows(name) == shuffled_result.read_rows(name)
        for name in ("hierarchy", "groups", "classes", "crosswalk")
    )
    merges = result.read_rows("hierarchy")
    assert len(merges) + 1 == len(get_member_codes(merges[-1])) == weights.any(axis=0).sum() + weights.any(axis=1).sum()
    distances = [merge["distance"] for merge in merges]
    assert distances == sorted(distances)
    assert np.isfinite(distances).all()
    for merge in merges:
        rows, columns = ([int(code[1:]) for code in merge[side]] for side in ("sources", "targets"))
        expected = 2 * weights[np.ix_(rows, columns)].sum() / (weights[rows].sum() + weights[:, columns].sum())
        assert merge["f_measure"] == (pytest.approx(expected) if rows and columns else None)
        assert 0 <= merge["support"] <= merge["support_if_drawn"] <= 1
    shares = [result.evidence[name] for name in ("explained", "quantity", "exchange", "shift")]
    assert sum(shares) == pytest.approx(1)
    assert all(row["sources"] and row["targets"] for row in result.read_rows("groups"))


def test_support_comes_from_parcels_and_not_from_weight(tmp_path):
    weights = np.array([[60, 25, 8, 7], [20, 50, 20, 10], [5, 22, 50, 23], [9, 6, 30, 55]]) * 1e4

    def compute_mean_support(parcels):
        return np.mean(
            [
                row["support"]
                for row in run_correspondence(tmp_path, weights, parcels, resamples=40).read_rows("hierarchy")
            ]
        )

    assert compute_mean_support(weights / 1e5) < 0.8
    assert compute_mean_support(weights) > 0.95


def test_class_absent_from_resample_lowers_only_exact_support(tmp_path):
    result = run_correspondence(tmp_path, [[500, 0], [1, 0], [0, 400]], resamples=200)
    group = result.read_rows("groups")[0]
    assert group["support"] == pytest.approx(1 - np.exp(-1), abs=0.1)
    assert group["support_if_drawn"] == 1


def test_resample_preserves_sample_size_and_slivers():
    counts = build_contingency_table(np.array([[10.5, 0], [0.5, 9]]), np.array([[100, 7], [5, 90]]))
    resample = bootstrap.resample_parcels(counts, np.random.default_rng(0))
    assert resample.parcels.sum() == 20
    assert 7 in resample.weight


def test_approximate_solver_and_thread_count_preserve_support(monkeypatch):
    counts = build_contingency_table(make_block_table(160, 2, 0.2))
    points = embedding.compute_embedding(counts)

    def compute_support():
        return hierarchy.build_hierarchy_columns(counts, points, resamples=10, seed=0)["support"]

    approximate_support = compute_support()
    monkeypatch.setattr(bootstrap, "_MAX_THREADS", 1)
    assert (compute_support() == approximate_support).all()
    monkeypatch.setattr(hierarchy, "MAX_DIRECT_RESAMPLE_CLASSES", 1000)
    assert abs(compute_support() - approximate_support).mean() < 0.02


def test_too_many_classes_are_rejected():
    with pytest.raises(InputError, match="--source-class"):
        build_contingency_table(np.ones((MAX_CLASS_COUNT + 1, 2)))
