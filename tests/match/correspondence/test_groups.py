"""Group fitting, overrides, relations and bootstrap support."""

from dataclasses import replace

import numpy as np
import pytest
from correspondence import get_member_codes, read_paper_table, run_correspondence
from scipy.linalg import block_diag
from sklearn.metrics import v_measure_score

from benchmarks.planted import build_contingency_table, make_block_table, plant_crosswalk
from parcelwalk.match.correspondence import bootstrap, embedding, grouping, hierarchy, search
from parcelwalk.match.correspondence.moves import find_moves

THREE_GROUP_WEIGHTS = [[900, 10, 5], [300, 4, 0], [8, 500, 9], [3, 6, 200]]


@pytest.mark.parametrize(
    ("kind", "min_f1"),
    [
        ("independent", 0.99),
        ("neighbour", 0.98),
        ("neighbour by target", 0.98),
        ("mutual", 0.92),
        ("uneven", 0.92),
        ("small sample", 0.94),
        ("no counterpart", 0.98),
        ("editions", 0.99),
        ("exact", 0.98),
    ],
)
def test_planted_groups_are_recovered(kind, min_f1):
    tables = [plant_crosswalk(kind, seed) for seed in range(10)]
    assert (
        np.mean([planted.compute_pair_f1(grouping.fit_groups(planted.counts).groups) for planted in tables]) >= min_f1
    )


@pytest.mark.parametrize(
    ("classes", "size", "errors"), [(120, 3, 0.25), (12, 2, 0.5), (12, 3, 2), (40, 2, 0), (20, 4, 1)]
)
def test_uniform_blocks_are_not_split_into_neighbour_pairs(classes, size, errors):
    counts = build_contingency_table(make_block_table(classes, size, errors))
    groups = grouping.fit_groups(counts).groups
    group_block_pairs = {(group, int(code[1:]) // size) for group, code in zip(groups, counts.codes, strict=True)}
    assert len(group_block_pairs) == len(set(groups)) == classes // size


def test_jeonnam_table_gives_expected_groups(tmp_path, data):
    counts, names = read_paper_table(data, "jeonnam")
    expected = {"9 A", "11 B", "10 C", "12 13 14 15 D", "16 K L Q", "17 M N O P", "18 R", "20 H"}
    assert expected <= run_correspondence(tmp_path, counts, names=names).groups


def test_groups_are_invariant_to_weight_unit():
    for seed in range(3):
        parcels = np.random.default_rng(seed).poisson(block_diag([[50, 30], [40, 20]], [[80, 9]], [[20]]) + 2)
        groups_by_unit = [
            grouping.fit_groups(build_contingency_table(parcels, parcels * unit)).groups for unit in (1, 700, 1e-6)
        ]
        assert (groups_by_unit[0] == groups_by_unit[1:]).all()
        assert groups_by_unit[0].max() == 2


@pytest.mark.parametrize(("classes", "parcels"), [(3, 40), (6, 3000), (20, 200), (20, 800_000), (200, 1500)])
def test_unrelated_legends_get_no_groups(classes, parcels):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        expected_weights = np.outer(*rng.lognormal(0, 1.2, (2, classes)))
        sampled_counts = rng.poisson(expected_weights / expected_weights.sum() * parcels)
        for weights in (None, rng.gamma(0.4 * sampled_counts, 2000)):
            assert grouping.fit_groups(build_contingency_table(sampled_counts, weights)).groups.max() == -1


def test_unrelated_areas_given_as_counts_get_no_groups():
    rng = np.random.default_rng(0)
    expected_weights = np.outer(*rng.lognormal(0, 1.2, (2, 20)))
    areas = rng.gamma(0.4 * rng.poisson(expected_weights / expected_weights.sum() * 20_000), 2000)
    assert grouping.fit_groups(build_contingency_table(areas)).status == "weak"


def test_one_shared_class_among_unrelated_ones(tmp_path):
    unrelated_weights = np.random.default_rng(0).poisson(2000, (5, 6))
    assert "s5 t6" in run_correspondence(tmp_path, block_diag(unrelated_weights, [[900]])).groups


@pytest.mark.parametrize("weights", [[[5]], [[5, 3, 1]], [[5], [9]]])
def test_one_class_on_a_side_gives_no_groups(tmp_path, weights):
    result = run_correspondence(tmp_path, weights)
    assert (result.evidence["verdict"], result.groups, result.relations) == ("one_class", set(), {})


def test_independent_class_has_no_counterpart(tmp_path):
    result = run_correspondence(tmp_path, [*THREE_GROUP_WEIGHTS, [240, 104, 43]])
    assert result.groups == {"s0 s1 t0", "s2 t1", "s3 t2"}
    assert [row["code"] for row in result.read_rows("classes") if row["group"] is None] == ["s4"]


@pytest.mark.parametrize("seed", [219, 224])
def test_the_classes_of_a_dominant_group_keep_their_counterpart(seed):
    planted = plant_crosswalk("dominant", seed)
    groups = grouping.fit_groups(planted.counts).groups
    assert (groups[(planted.groups == 0) & (planted.counts.shares > 0.05)] >= 0).all()


def test_weak_association_with_dominant_class_gives_no_groups():
    assert grouping.fit_groups(build_contingency_table(np.array([[88e3, 7e3], [4e3, 1e3]]))).status == "weak"


def test_rare_classes_that_are_sometimes_confused_stay_apart(tmp_path):
    assert len(run_correspondence(tmp_path, block_diag([[1e6]], [[8e5]], [[90, 4], [5, 100]])).groups) == 4


def test_slivers_make_no_group_and_no_pair(tmp_path):
    weights = block_diag([[9e5, 2e4], [3e4, 7e5]], [[5e4]])
    parcels = block_diag([[900, 0], [0, 700]], [[0.001]])
    result = run_correspondence(tmp_path, weights, parcels)
    assert result.groups == {"s0 t0", "s1 t1"}
    assert set(result.relations) == {("s0", "t0"), ("s1", "t1")}
    assert run_correspondence(tmp_path, weights, 0 * parcels).groups == set()


def test_relation_types(tmp_path):
    weights = block_diag([[500]], [[300], [200]], [[250, 150]], [[200, 180], [190, 210]], [[400, 0], [300, 60]])
    relations = run_correspondence(tmp_path, weights).relations
    assert [relations["s0", "t0"], relations["s1", "t1"], relations["s3", "t2"]] == [
        "equivalent",
        "narrower",
        "broader",
    ]
    assert [relations["s4", "t4"], relations["s6", "t6"], relations["s7", "t7"]] == ["overlaps", "narrower", "broader"]


def test_evidence_equals_known_values(tmp_path):
    weights = np.array([[300, 30, 0], [10, 300, 20], [20, 0, 320]])
    evidence = run_correspondence(tmp_path, weights).evidence
    expected = {"explained": 0.92, "chance": 0.3334, "quantity": 0, "exchange": 0.02, "shift": 0.06}
    assert {name: evidence[name] for name in expected} == pytest.approx(expected)
    labels = np.repeat(np.argwhere(weights), weights[weights > 0], axis=0).T
    assert evidence["v_measure"] == pytest.approx(v_measure_score(*labels))


def test_forbidden_pair_does_not_link_classes(tmp_path):
    result = run_correspondence(tmp_path, THREE_GROUP_WEIGHTS, forbids={("s1", "t0"), ("s3", "t2")})
    assert result.groups == {"s0 t0", "s2 t1"}
    assert set(result.relations) == {("s0", "t0"), ("s2", "t1")}
    all_pairs = {(f"s{row}", f"t{column}") for row in range(4) for column in range(3)}
    assert run_correspondence(tmp_path, THREE_GROUP_WEIGHTS, forbids=all_pairs).groups == set()


def test_a_pin_adds_its_pair_and_merges_no_groups(tmp_path):
    result = run_correspondence(tmp_path, THREE_GROUP_WEIGHTS, pins={("s1", "t2"), ("absent", "t0")})
    assert result.groups == run_correspondence(tmp_path / "plain", THREE_GROUP_WEIGHTS).groups
    (pinned,) = (row for row in result.read_rows("crosswalk") if row["is_pinned"])
    assert (pinned["source"], pinned["target"], pinned["weight"], pinned["relation"]) == ("s1", "t2", 0, "overlaps")


def test_a_forbid_and_a_pin_move_a_class(tmp_path):
    result = run_correspondence(tmp_path, THREE_GROUP_WEIGHTS, forbids={("s1", "t0")}, pins={("s1", "t1")})
    assert result.groups == {"s0 t0", "s1 s2 t1", "s3 t2"}
    assert result.relations["s1", "t1"] == "narrower"


def test_pins_apply_when_no_groups_are_fitted(tmp_path):
    result = run_correspondence(tmp_path, np.full((3, 3), 50), pins={("s0", "t0"), ("s1", "t0"), ("s2", "t2")})
    assert not result.evidence["has_groups"]
    assert result.groups == {"s0 s1 t0", "s2 t2"}
    assert len(result.relations) == 3


def test_ambiguous_class_has_intermediate_support(tmp_path):
    result = run_correspondence(tmp_path, [[900, 9, 0], [8, 900, 0], [0, 5, 700], [8, 7, 0]], resamples=100)
    support = {row["code"]: row["support"] for row in result.read_rows("classes")}
    assert support["s0"] == support["s2"] == 1
    assert 0.2 < support["s3"] < 0.8
    assert [row["support"] < 0.9 for row in result.read_rows("groups")] == [
        "s2" not in get_member_codes(row) for row in result.read_rows("groups")
    ]


@pytest.mark.parametrize("model", [search.ErrorModel(), search.ErrorModel(0.6), search.ErrorModel(0.6, True)])
def test_estimated_score_change_approximates_actual_change(model):
    planted = plant_crosswalk("neighbour", 3)
    table, groups = model.prepare_table(planted.counts, planted.groups >= 0), search.renumber_groups(planted.groups)
    fit = search._score_groups(table, groups, model)
    moves = find_moves(table, groups, fit, groups >= 0)
    assert len(moves.score_changes) > 20
    for move, estimate in enumerate(moves.score_changes):
        moved = groups.copy()
        moved[moves.get_classes(move)] = moves.groups[move, 1]
        assert search._score_groups(table, moved, model).score[0] - fit.score[0] == pytest.approx(
            estimate, rel=0.25, abs=2e-3
        )


def test_restricting_search_to_borderline_classes_preserves_support(monkeypatch):
    counts = plant_crosswalk("small sample", 1).counts
    assignment, no_pairs = grouping.fit_groups(counts), grouping.NO_PAIRS

    def compute_support():
        _, class_support = grouping.estimate_support(
            counts, assignment, assignment.groups, pins=no_pairs, forbids=no_pairs, resamples=30, seed=0
        )
        return class_support

    screened = compute_support()
    monkeypatch.setattr(search, "_BORDERLINE_Z", np.inf)
    assert screened.min() < 1
    assert (screened == compute_support()).all()


@pytest.mark.parametrize("kind", ["small sample", "mutual"])
def test_supports_are_independent_of_batch_size(monkeypatch, kind):
    full_table = plant_crosswalk(kind, 2).counts
    counts = bootstrap.resample_parcels(
        replace(full_table, parcels=full_table.parcels * 1500 / full_table.total), np.random.default_rng(0)
    )
    counts = build_contingency_table(
        counts.sum_blocks(*[np.arange(counts.class_count)] * 2, (counts.class_count, counts.class_count))
    )
    forbids = np.array([[counts.source[0], counts.target[0]]])
    pins = np.array([[counts.source_count - 1, counts.class_count - 1]])
    assignment, points = grouping.fit_groups(counts, forbids), embedding.compute_embedding(counts)
    groups = grouping.apply_pins(assignment.groups, pins)

    def compute_supports():
        group_support, class_support = grouping.estimate_support(
            counts, assignment, groups, pins=pins, forbids=forbids, resamples=20, seed=0
        )
        merge_support = hierarchy.build_hierarchy_columns(counts, points, resamples=20, seed=0)["support_if_drawn"]
        return np.concatenate([*group_support.values(), class_support, merge_support]).tolist()

    batched = compute_supports()
    monkeypatch.setattr(bootstrap, "MIN_COMPILED_CELLS", 1)
    assert len(set(batched)) > 5
    assert compute_supports() == batched
