from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from minisom import MiniSom
from scipy import ndimage

from parcelwalk.classify.engine import rule_text, tuning
from parcelwalk.classify.engine.accuracy import compute_accuracy
from parcelwalk.classify.engine.categories import assign_spatial_blocks, split_single_block_classes
from parcelwalk.classify.engine.hyperparameters import NEIGHBOURHOOD_WINDOWS, Hyperparameters
from parcelwalk.classify.engine.induction import induce_rules
from parcelwalk.classify.engine.isodata import fit_isodata
from parcelwalk.classify.engine.neighbourhood import apply_majority_filter, build_feature_slots, compute_patch_features
from parcelwalk.classify.engine.novelty import Envelope
from parcelwalk.classify.engine.rules import Evidence, Region, Rule
from parcelwalk.classify.engine.search import HyperparameterSearch
from parcelwalk.classify.engine.som import Som, train_batch_som
from parcelwalk.classify.engine.training import TrainingSamples
from parcelwalk.classify.images.previews import assign_class_colours, select_display_bands
from parcelwalk.errors import InputError

seeds = st.integers(0, 10_000)


@pytest.mark.parametrize("band_count", [1, 6, 8, 13, 36])
def test_best_matching_unit_agrees_with_minisom(band_count):
    reference_som = MiniSom(5, 7, band_count, random_seed=0)
    points = np.random.default_rng(0).normal(0, 0.5, (700, band_count))
    reference_som.random_weights_init(points)
    weights = reference_som.get_weights().reshape(35, band_count)
    som = Som(
        shape=(5, 7),
        mean=np.full(band_count, 50.0),
        scale=np.full(band_count, 9.0),
        projection=np.eye(band_count),
        weights=weights,
    )
    expected = [np.ravel_multi_index(reference_som.winner(point), (5, 7)) for point in points]
    assert som.predict_units((points * 9 + 50).T).tolist() == expected


def test_unit_search_transforms_projects_and_skips_idle_units():
    rng = np.random.default_rng(0)
    transform_fields = {"mean": np.full(20, 1.5), "scale": np.full(20, 0.3), "projection": rng.normal(size=(20, 11))}
    som = Som(shape=(3, 3), weights=rng.normal(size=(9, 11)), floors=np.ones(20), idle=(0, 4), **transform_fields)
    points = rng.uniform(0, 20, (600, 20))
    distances = np.linalg.norm((som.standardize_points(points) @ som.projection)[:, None] - som.weights, axis=2)
    distances[:, [0, 4]] = np.inf
    assert (som.predict_units(points.T) == distances.argmin(1)).all()


def test_batch_training_preserves_topology():
    points = np.random.default_rng(0).uniform(-1, 1, (2000, 2)).astype("float32")
    weight_grid = train_batch_som(points, (6, 6)).reshape(6, 6, 2)
    assert (np.diff(weight_grid[..., 0], axis=0) > 0).all() and (np.diff(weight_grid[..., 1], axis=1) > 0).all()


def test_tuning_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    points, parameters, is_same_class = rng.normal(size=(30, 4)), rng.normal(0, 0.5, (9, 2)), rng.random((5, 30)) < 0.4

    def compute_loss(parameters):
        activations = np.exp(-0.5 * np.square((points @ parameters[:4])[None] - parameters[4:, None]).sum(2))
        return -np.log((activations * is_same_class).sum(0) / activations.sum(0) + tuning._PROBABILITY_OFFSET).mean()

    steps = np.eye(18).reshape(18, 9, 2) * 1e-6
    expected = [(compute_loss(parameters + step) - compute_loss(parameters - step)) / 2e-6 for step in steps]
    assert tuning._compute_gradient(
        points, is_same_class * 1.0, parameters[:4], parameters[4:]
    ).ravel() == pytest.approx(expected, abs=1e-7)


def test_isodata_recovers_separated_clusters():
    centres = np.array([[x, y] for x in (-2, 0, 2) for y in (-2, 2)])
    actual = fit_isodata(centres.repeat(200, 0) + np.random.default_rng(0).normal(0, 0.1, (1200, 2)))
    assert len(actual) == 6 and np.linalg.norm(actual[:, None] - centres, axis=2).min(0).max() < 0.05


def test_local_means_and_textures_ignore_missing_pixels():
    rng = np.random.default_rng(0)
    valid = rng.random((21, 21)) < 0.8
    planes = np.stack([*rng.uniform(0, 9, (2, 21, 21)) * valid, valid]).astype("float32")
    actual = np.empty((12, 1, 1, 1), np.float32)
    compute_patch_features(planes, np.array([10]), np.array([10]), build_feature_slots("wide"), actual)
    expected = list(planes[:2, 10, 10])
    for statistic, size in NEIGHBOURHOOD_WINDOWS["wide"]:
        window = (slice(10 - size // 2, 11 + size // 2),) * 2
        expected += [(np.mean if statistic == "mean" else np.std)(band[window][valid[window]]) for band in planes[:2]]
    assert actual.ravel() == pytest.approx(expected, rel=1e-4)


@given(seeds, st.sampled_from([3, 5]))
def test_majority_filter_breaks_ties_towards_centre_pixel(seed, size):
    labels = np.random.default_rng(seed).integers(4, size=(9, 70)).astype("uint8")
    votes = [2 * ndimage.convolve((labels == n) * 1, np.ones((size, size), int)) + (labels == n) for n in (1, 2, 3)]
    margin = size // 2
    assert (
        apply_majority_filter(labels, size)
        == ((np.argmax(votes, 0) + 1) * (labels > 0))[margin:-margin, margin:-margin]
    ).all()


def test_optimum_index_factor_prefers_high_variance_uncorrelated_bands():
    a, b, c = np.random.default_rng(0).normal(size=(3, 5000))
    pixels = np.stack([a, 2 * a + 0.3 * b, a * 0, 3 * b + a, 2 * c + a])
    bands, factor = select_display_bands(pixels)
    correlation_sum = abs(np.corrcoef(pixels[bands]))[np.triu_indices(3, 1)].sum()
    assert bands == [0, 3, 4] or bands == [1, 3, 4]
    assert factor == pytest.approx(pixels[bands].std(1, ddof=1).sum() / correlation_sum)
    candidates = ([0, 3, 4], [1, 3, 4], [0, 1, 3], [0, 1, 4])
    assert factor == pytest.approx(max(select_display_bands(pixels[candidate])[1] for candidate in candidates))


def test_rare_surface_with_a_cluster_is_not_an_outlier():
    rng = np.random.default_rng(0)
    land, pond = rng.normal(size=(3, 5000)), rng.normal(size=(3, 20)) * 0.1 + [[-12], [0], [0]]
    envelope, clusters = Envelope.from_features(np.hstack([land, pond])), np.array([[0, -12], [0, 0], [0, 0]])
    assert not envelope.find_outliers(pond, clusters, 1).any() and envelope.find_outliers(-pond, clusters, 2).all()


def test_class_colours_are_distinct():
    assert len(set(assign_class_colours(["forest", "old forest", *map(str, range(198))]))) == 200


def test_accuracy_matches_known_values():
    actual = compute_accuracy(np.array([[20, 5], [10, 15]]), ["a", "b"], ["a", "b"], "test")
    assert (actual.summary["overall"], actual.summary["kappa"]) == pytest.approx((0.7, 0.4))
    assert [*actual.classes["recall"], *actual.classes["precision"]] == pytest.approx([0.8, 0.6, 2 / 3, 0.75])


def test_coincident_points_share_a_block_and_single_block_class_is_split():
    x, y = np.random.default_rng(0).random((2, 200)).repeat(5, 1)
    blocks, labels = assign_spatial_blocks(x, y), np.repeat([1, 0], [5, 995])
    assert (blocks.reshape(-1, 5) == blocks[::5, None]).all() and len(set(blocks)) == 64
    assert split_single_block_classes(blocks, labels, x) == [1] and len(set(blocks[:5])) == 2


def test_fold_is_excluded_from_its_hyperparameter_selection():
    rng, baseline = np.random.default_rng(0), Hyperparameters(side=3, tuning="none")
    labels, overfitted = rng.integers(2, size=400), replace(baseline, regions=("noise",))
    samples = TrainingSamples(
        features=rng.normal(size=(2, 400)),
        feature_counts={"none": 2},
        classes=("a", "b"),
        labels=labels,
        sampling_weights=np.ones(2),
        regions=(Region("noise", ("x",)),),
        region_codes=np.zeros((1, 400), int),
        blocks=np.arange(400) % 64,
    )
    search, fixed_values = HyperparameterSearch(samples, 0), {"side": 3, "tuning": "none", "balance": baseline.balance}
    search.trials[overfitted] = np.where(search.folds == 0, labels, search.predict_out_of_fold(baseline))
    assert search.select_hyperparameters(fixed_values) == overfitted
    fold_hyperparameters = search.select_per_fold(fixed_values)
    assert fold_hyperparameters == [baseline, overfitted, overfitted, overfitted]
    assert (
        search.compute_confusion_matrix(fold_hyperparameters).trace()
        == (search.predict_out_of_fold(baseline) == labels).sum()
    )


def build_evidence(units, codes, labels, value_count):
    regions = tuple(
        Region(f"r{region_index}", tuple(f"v{n}" for n in range(value_count))) for region_index in range(len(codes))
    )
    classes = tuple(f"c{n}" for n in range(max(labels) + 1))
    arrays = {"units": np.array(units), "codes": np.array(codes), "labels": np.array(labels)}
    return Evidence(
        classes=classes,
        regions=regions,
        stands_for=np.ones(len(classes)),
        leanings=np.zeros(max(units) + 1, int),
        **arrays,
    )


def test_agreeing_rules_merge_and_unseen_cells_fall_back():
    cells = [(0, 0, 0, 90), (1, 0, 0, 90), (0, 1, 1, 20), (1, 1, 1, 20), (0, 2, 1, 20), (1, 2, 1, 20), (2, 0, 2, 99)]
    units, codes, labels, counts = np.array(cells).T
    evidence = build_evidence(units.repeat(counts), [codes.repeat(counts)], labels.repeat(counts), 4)
    rule_set = induce_rules(evidence, Hyperparameters(regions=("r0",)))
    assert rule_set.rules == (Rule("c1", (1, 2), {"r0": ("v1", "v2")}), Rule("c0", (1, 2)), Rule("c2", (3,)))
    assert rule_set.support.tolist() == [80, 180, 99] and rule_set.confidence.tolist() == [1, 1, 1]
    assert rule_set.match_rules(np.array([0, 0, 2]), np.array([[3, 4, 1]])).tolist() == [1, 1, 2]


def test_rule_probability_increases_with_support():
    units = np.repeat([0, 1], [200, 2])
    rule_set = induce_rules(build_evidence(units, [units * 0], units, 1), Hyperparameters(balance=1))
    high_support_probability, low_support_probability = rule_set.estimate_probabilities(
        np.arange(2), np.zeros((1, 2), int), np.arange(2)
    )
    assert low_support_probability < 0.7 and high_support_probability > 0.99


def test_region_more_predictive_than_clusters_is_the_fallback():
    codes = np.repeat([0, 1], 100)
    rule_set = induce_rules(
        build_evidence(np.append(np.arange(199) % 2, 2), [codes], codes, 2), Hyperparameters(regions=("r0",))
    )
    assert rule_set.rule_labels[rule_set.match_rules(np.array([2]), np.array([[0]]))] == [0]


@given(seeds, st.sampled_from(["som", "paper"]))
def test_at_most_300_rules_cover_all_cells_and_round_trip(seed, method):
    rng = np.random.default_rng(seed)
    evidence = build_evidence(rng.integers(60, size=900), rng.integers(9, size=(2, 900)), rng.integers(12, size=900), 8)
    rule_set = induce_rules(evidence, Hyperparameters(method=method, regions=("r1", "r0")))
    assert len(rule_set.rules) <= 300 and (rule_set.lookup_table >= 0).all()
    assert (
        rule_text.parse_rules("\n".join(map(rule_text.format_rule, rule_set.rules)), "rules.txt", 60, evidence.regions)
        == rule_set.rules
    )


@given(st.text(min_size=1), st.text(min_size=1), st.text(min_size=1))
def test_any_text_round_trips_as_label_region_or_value(label, name, value):
    rule = Rule(label, (1,), {name: (value,)})
    assert rule_text.parse_rules(rule_text.format_rule(rule), "rules.txt", 1, [Region(name, (value,))]) == (rule,)


def test_parser_accepts_case_and_quoting_variants():
    text = "if Cluster = 2 and soil in (clay, “wet sand”) then paddy # why\r\nelse other"
    expected = Rule("paddy", (2,), {"soil": ("clay", "wet sand")}), Rule("other")
    assert rule_text.parse_rules(text, "rules.txt", 4, [Region("soil", ("clay", "wet sand"))]) == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("IF cluster IS 9 THEN a", "no cluster 9"),
        ("IF cluster IS one THEN a", "must be integers"),
        ("IF cluster IS 1 THEN bare soil", "quote a label"),
        ("IF cluster IN (1, 2 THEN a", r"expected \)"),
        ("IF rock IS clay THEN a", "Choose from: cluster, soil"),
        ("IF soil IS sand THEN a", "Choose from: clay"),
        ('IF soil IS clay THEN "a', "a name or value"),
    ],
)
def test_invalid_rule_error_names_the_line(line, message):
    with pytest.raises(InputError, match=f"rules.txt, line 2: .*{message}"):
        rule_text.parse_rules(f"# comment\n{line}", "rules.txt", 4, [Region("soil", ("clay",))])
