"""The sample size of a precomputed cross-tabulation of areas or shares is estimated."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from correspondence import read_paper_table
from scipy.linalg import block_diag

from benchmarks.planted import build_contingency_table, plant_crosswalk
from parcelwalk import api
from parcelwalk.errors import InputError
from parcelwalk.ingest.sample_size import estimate_parcel_counts
from parcelwalk.match.correspondence.grouping import fit_groups, sort_groups_by_weight


def get_sample_sizes(weights, weight_column="weight"):
    rows, columns = (pa.array(indices.ravel().astype(str)) for indices in np.indices(weights.shape))
    estimate = estimate_parcel_counts(
        {"source": rows, "target": columns, "weight": pa.array(weights.ravel() * 1.0)}, weight_column
    )
    return weights if estimate is None else estimate.to_numpy().reshape(weights.shape)


@pytest.mark.parametrize(("classes", "parcels", "digits"), [(6, 400, 2), (20, 200, 2), (20, 200, 0), (60, 1500, 0)])
def test_a_few_unrelated_areas_give_no_groups(classes, parcels, digits):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        expected_weights = np.outer(*rng.lognormal(0, 1.2, (2, classes)))
        areas = rng.gamma(0.4 * rng.poisson(expected_weights / expected_weights.sum() * parcels), 2000).round(digits)
        assert fit_groups(build_contingency_table(get_sample_sizes(areas, "area"), areas)).groups.max() == -1


@pytest.mark.parametrize("region", ["seoul", "jeonnam"])
def test_shares_give_the_groups_of_their_counts_in_any_unit(data, region):
    counts = read_paper_table(data, region)[0]
    shares = counts / counts.sum()
    assert get_sample_sizes(counts) is counts
    assert get_sample_sizes(shares) == pytest.approx(get_sample_sizes(counts * 900, "area_m2"))
    assert get_sample_sizes(shares).sum() < counts.sum()
    tables = build_contingency_table(get_sample_sizes(shares), shares), build_contingency_table(counts)
    assert np.array_equal(*(sort_groups_by_weight(table, fit_groups(table).groups) for table in tables))


@pytest.mark.parametrize("kind", ["only neighbour", "exact", "editions"])
def test_sparse_tables_of_related_legends_keep_their_groups(kind):
    for seed in range(5):
        counts = plant_crosswalk(kind, seed).counts
        weights = counts.sum_blocks(*[np.arange(counts.class_count)] * 2, (counts.class_count, counts.class_count)) / 7
        assert fit_groups(build_contingency_table(get_sample_sizes(weights), weights)).status == "learnt"


@pytest.mark.parametrize(("groups", "size", "has_errors"), [(3, 5, False), (6, 4, False), (3, 5, True), (6, 4, True)])
def test_clean_blocks_are_groups_as_counts_and_as_hectares(groups, size, has_errors):
    rng = np.random.default_rng(7)
    counts = block_diag(*rng.integers(50, 900, (groups, size, size)))
    counts += has_errors * np.roll(np.diag(rng.integers(8, 30, len(counts))), size, axis=1)
    assert fit_groups(build_contingency_table(get_sample_sizes(counts), counts)).groups.max() + 1 == groups
    assert fit_groups(build_contingency_table(get_sample_sizes(counts / 7), counts / 7)).groups.max() + 1 == groups


@pytest.mark.parametrize("name", ["weight", "count", "value"])
def test_unrelated_integer_areas_give_no_groups(name):
    for seed in range(5):
        rng, areas = np.random.default_rng(seed), np.zeros((8, 8))
        np.add.at(areas, tuple(rng.integers(8, size=(2, 300))), rng.lognormal(6.5, 1.2, 300).round())
        assert get_sample_sizes(areas, name).sum() < 600
        assert fit_groups(build_contingency_table(get_sample_sizes(areas, name), areas)).groups.max() == -1


def test_match_of_shares_finds_groups_and_reports_share_unit(tmp_path, caplog):
    cells = [("a", "x", 0.25), ("a", "x", 0.2), ("a", "y", 0.05), ("b", "y", 0.5), ("b", "x", None), (None, "x", 0.1)]
    result = api.match(table=pd.DataFrame(cells, columns=["source", "target", "share"]), out=tmp_path / "out")
    assert (result.summary["unit"], result.summary["total"], len(result.table("groups"))) == ("share", 1, 2)
    assert list(result.table("crosstab").parcels) == pytest.approx([22.5, 2.5, 25])
    assert "a conservative 50 parcels" in caplog.text


def test_null_parcel_count_with_positive_weight_is_rejected(tmp_path):
    cells = {"source": ["a", "b", "b"], "target": ["x", "y", "x"], "weight": [9e4, 5e4, 0], "parcels": [12, None, None]}
    with pytest.raises(InputError, match="'parcels' is blank in 1 row with"):
        api.match(table=pd.DataFrame(cells), out=tmp_path / "out")


@pytest.mark.parametrize("class_count", [6, 12])
def test_unrelated_whole_hectares_give_no_groups(class_count):
    for seed in range(5):
        rng, areas = np.random.default_rng(seed), np.zeros((class_count, class_count))
        np.add.at(areas, tuple(rng.integers(class_count, size=(2, 100))), rng.lognormal(1, 1.2, 100))
        areas = areas.round()
        assert fit_groups(build_contingency_table(get_sample_sizes(areas), areas)).groups.max() == -1
        assert get_sample_sizes(areas, "parcels") is areas
