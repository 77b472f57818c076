"""Which parcels the scores list, and why. All registers are synthetic."""

from dataclasses import replace

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.registers import compute_f1, generate_register
from parcelwalk.match import stages
from parcelwalk.review.criteria import OUTCOME_SCHEMA
from parcelwalk.review.scoring.error_model import PairCounts, score_pairs


def build_register(*cells):
    """Each cell is a use, a category and a parcel count."""
    rows = [(use, category) for use, category, count in cells for _ in range(count)]
    return pd.DataFrame(rows, columns=["use", "category"]).assign(id=[f"p{index}" for index in range(len(rows))])


REGISTER = build_register(
    ("house", "paddy", 12), ("rice", "site", 8), ("house", "site", 600), ("rice", "paddy", 500), ("road", "way", 300)
)


@pytest.fixture
def set_criteria(monkeypatch):
    def set_fields(**fields):
        monkeypatch.undo()
        write_worklist = stages.write_worklist
        monkeypatch.setattr(
            stages,
            "write_worklist",
            lambda tabulation, criteria, directory: write_worklist(tabulation, replace(criteria, **fields), directory),
        )

    return set_fields


def build_outcomes(ids, outcome, source="house", target="paddy"):
    rows = [{"key": key, "source": source, "target": target, "outcome": outcome} for key in ids]
    return pa.Table.from_pylist(rows, OUTCOME_SCHEMA)


@pytest.mark.parametrize(("row_count", "error_rate"), [(5_000, 0.02), (20_000, 0.003), (20_000, 0.15)])
def test_planted_errors_are_listed(match, row_count, error_rate):
    register = generate_register(0, row_count, error_rate)
    mismatches = match(register, key="id").table("mismatches")
    assert compute_f1(mismatches.key, register.id[register.is_error]) >= 0.95
    assert mismatches.score.mean() == pytest.approx(mismatches.key.isin(register.id[register.is_error]).mean(), abs=0.1)
    assert mismatches.equals(mismatches.sort_values(["priority", "score"], ascending=[True, False], kind="stable"))


@given(st.lists(st.lists(st.integers(1, 10**7), min_size=3, max_size=3), min_size=1, max_size=4))
def test_scores_are_probabilities(table):
    sources, targets = np.indices(np.shape(table)).reshape(2, -1)
    scores, model = score_pairs(PairCounts(sources, targets, np.ravel(table).astype(float)))
    assert ((scores >= 0) & (scores <= 1 + 1e-9)).all() and 0 < model.error_rate <= 0.3


def test_one_parcel_does_not_make_a_class_expected(match):
    register = pd.concat([REGISTER, build_register(("golf", "orchard", 1), ("golf", "site", 1))], ignore_index=True)
    rules = pd.DataFrame({"source": ["*", "golf"], "target": ["*", "site"], "priority": [None, 1]})
    mismatches = match(register.drop(columns="id"), expect=rules).table("mismatches")
    assert list(mismatches.source) == ["golf"] and mismatches.expected.isna().all()


def test_reason_gives_the_pair_frequency(match):
    reasons = match(REGISTER, key="id").table("mismatches").set_index("key").reason
    assert len(reasons) == 20
    assert reasons["p0"] == "Only 2% of house is recorded as paddy, against 36.1% of all records."


def test_rule_reasons_and_conditional_pairs(match, write):
    rules = "source,target,priority,reason\n*,*,,\nrice,site,Conditional,\nhouse,pa*,2,Section 4\n"
    pairs = match(REGISTER, expect=write("rules.csv", rules)).table("mismatch_pairs")
    assert list(pairs.reason) == ["Section 4", "rules.csv allows this pair only on a condition."]
    assert pairs.priority[0] == 2 < pairs.priority[1]


def test_isolated_parcel_outranks_its_pair_in_a_cluster(match):
    column, row = np.indices((60, 60)).reshape(2, -1)
    strip = column // 10
    layer = pd.DataFrame(
        {"use": [f"use {index % 3}" for index in strip], "category": [f"kind {index % 3}" for index in strip]}
    )
    is_cluster, is_isolated = (column < 5) & (row < 5), (column == 35) & (row == 30)
    layer.loc[is_cluster | is_isolated, "category"] = "kind 1"
    layer = gpd.GeoDataFrame(layer, geometry=shapely.box(column, row, column + 1, row + 1), crs=5186)
    first = match(layer).table("mismatches").iloc[0]
    assert first.key == str(np.flatnonzero(is_isolated)[0] + 1)
    assert first.reason.endswith("None of the 8 nearest parcels has this pair.")


def test_prediction_changes_the_score_of_a_record_that_it_contradicts(match, set_criteria, tmp_path):
    predicted = REGISTER.use.mask(REGISTER.id == "p5", "rice")
    pd.DataFrame({"key": REGISTER.id, "predicted": predicted}).to_parquet(tmp_path / "predictions.parquet")
    set_criteria(predictions_path=tmp_path / "predictions.parquet")
    scores = match(REGISTER, key="id").table("mismatches").set_index("key").score
    assert scores["p5"] != scores["p4"] == scores["p3"]


def test_split_lot_is_judged_on_each_substantial_part(match):
    lots = [shapely.box(0, 20 * index, 100, 20 * index + 20) for index in range(4)]
    shop_widths = (5, 30, 70, 100)
    zones = [shapely.box(0, 20 * index, width, 20 * index + 20) for index, width in enumerate(shop_widths)]
    remainder = shapely.union_all(lots).difference(shapely.union_all(zones))
    source = gpd.GeoDataFrame({"use": "house", "id": list("abcd")}, geometry=lots, crs=5186)
    target = gpd.GeoDataFrame({"category": ["shops"] * 4 + ["homes"]}, geometry=[*zones, remainder], crs=5186)
    rules = pd.DataFrame({"source": ["house"], "target": ["homes"]})
    mismatches = match(source, target, source_key="id", expect=rules).table("mismatches")
    assert dict(zip(mismatches.key, mismatches.share, strict=True)) == pytest.approx({"b": 0.3, "c": 0.7, "d": 1})
    assert mismatches.key.iloc[-1] == "b"


def test_parcel_with_two_listed_records_counts_once(match):
    register = pd.concat([REGISTER, pd.DataFrame({"use": ["house"], "category": ["way"], "id": ["p0"]})])
    result = match(register, key="id")
    mismatches = result.table("mismatches").set_index("key")
    assert result.summary["mismatches"]["count"] == len(mismatches) == result.table("mismatch_pairs").mismatches.sum()
    assert (mismatches.part_count["p0"], mismatches.weight["p0"], len(mismatches)) == (2, 1, 20)


def test_row_number_of_a_blank_id_is_not_merged_with_an_equal_id(match):
    register = REGISTER.assign(id=REGISTER.id.replace({"p0": None, "p1": "1"}))
    assert match(register, key="id").summary["mismatches"]["count"] == 20


def test_outcomes_recalibrate_their_pair(match, set_criteria):
    def get_scores():
        return match(REGISTER, key="id").table("mismatches").set_index("key").score

    prior_scores = get_scores()
    set_criteria(outcomes=build_outcomes(["p0", "p1"], "dismissed"))
    scores = get_scores()
    assert set(scores.index) == set(prior_scores.index)
    assert scores["p11"] - prior_scores["p11"] < scores["p12"] - prior_scores["p12"] < 0


def test_confirmed_parcel_is_listed_whatever_its_pair(match, set_criteria):
    set_criteria(outcomes=build_outcomes(["p30"], "confirmed", target="site"))
    mismatches = match(REGISTER, key="id").table("mismatches").set_index("key")
    assert len(mismatches) == 21 and mismatches.score["p30"] == 1
    assert mismatches.reason["p30"].endswith("A visit confirmed it.")
