"""Shared labels, patterns, misspelled names and unmatched rows in `--expect` and `--overrides` files."""

import pandas as pd
import pytest

from parcelwalk import api
from parcelwalk.crosswalk import overrides
from parcelwalk.crosswalk.class_lookup import Vocabulary
from parcelwalk.errors import InputError
from parcelwalk.match import stages
from parcelwalk.review.rules import read_rules

ROWS = [("316", "STORE", "C-1"), ("401", "STORE", "C-1"), ("340", "MILL", "C-2"), ("101", "HOUSE", "R-1")]
PARCELS = pd.DataFrame(ROWS * 20, columns=["use", "name", "category"])
ZONES = Vocabulary({"C-1", "C-2", "R-1"})


def make_rules(*rows, column="priority"):
    return pd.DataFrame(list(rows), columns=["source", "target", column])


def read_actions(sources, *rows):
    return overrides.read_overrides(make_rules(*rows, column="action"), sources, ZONES)


def test_the_most_specific_rule_wins(match):
    rules = make_rules(("*", "*", None), ("3*", "C-*", "3"), ("STORE", "C-1", "2"), ("401", "C-1", "1"))
    pairs = match(PARCELS, source_label="name", expect=rules).table("mismatch_pairs")
    assert dict(zip(pairs.source, pairs.priority, strict=True)) == {"401": 1, "316": 2, "340": 3}


def test_overrides_expand_shared_labels_and_patterns(match):
    actions = make_rules(("STORE", "C-1", "forbid"), ("3*", "C-*", "pin"), ("9*", "*", "pin"), column="action")
    summary = match(PARCELS, source_label="name", overrides=actions).summary["overrides"]
    assert summary["forbidden"] == [["316", "C-1"], ["401", "C-1"]]
    assert summary["pinned"] == [["316", "C-2"], ["340", "C-1"], ["340", "C-2"]]
    assert summary["unused"] == [["9*", "*"]]


def test_equally_specific_rules_must_agree():
    sources = Vocabulary({"311", "312"})
    with pytest.raises(InputError, match="311 → C-1 is both pinned and forbidden"):
        read_actions(sources, ("3*", "C-1", "pin"), ("*1", "C-1", "forbid"))
    rows = [("3*", "C-1", "1"), ("*1", "C-1", "2")]
    with pytest.raises(InputError, match="equally specific"):
        read_rules(make_rules(*rows), sources, ZONES).compute_priorities({"311": 0}, {"C-1": 0})
    resolved = read_rules(make_rules(*rows, ("311", "C-1", None)), sources, ZONES)
    assert resolved.compute_priorities({"311": 0, "312": 1}, {"C-1": 0}).tolist() == [[0], [1]]


def test_a_class_that_contains_an_asterisk_is_not_a_pattern():
    assert read_actions(Vocabulary({"6210*", "62101"}), ("6210*", "C-1", "pin")).pins == {("6210*", "C-1")}


def test_pattern_expansion_is_limited(monkeypatch):
    monkeypatch.setattr(overrides, "MAX_EXPANDED_PAIRS", 4)
    with pytest.raises(InputError, match="limit of 4 pairs"):
        read_actions(Vocabulary({"a", "b"}), ("*", "*", "forbid"))


@pytest.mark.parametrize(
    "names",
    ["huose|house", "hous|house", "House|house", "carpark|car park", "8|08", "C1|C-1", "c-*|C-1", "과원수|과수원"],
)
def test_a_near_miss_is_refused(names):
    name, code = names.split("|")
    with pytest.raises(InputError, match=f"did you mean '{code}'"):
        read_actions(Vocabulary({code}), (name, "C-1", "pin"))


def test_a_code_saved_as_a_float_is_a_near_miss():
    with pytest.raises(InputError, match="did you mean '101'"):
        read_actions(Vocabulary({"101"}), ("101.0", "C-1", "pin"))


@pytest.mark.parametrize(
    "names",
    ["312|311", "C-2|C-1", "zone B|zone A", "type III|type II", "sand|land", "RMHA|RMH", "1.11|11.1", "농업용|공업용"],
)
def test_a_sibling_class_is_not_a_near_miss(names):
    name, code = names.split("|")
    assert read_actions(Vocabulary({code}), (name, "C-1", "pin")).unused == {(name, "C-1"): "pin"}


@pytest.mark.parametrize(("option", "column", "value"), [("expect", "priority", "1"), ("overrides", "action", "pin")])
def test_a_name_missing_from_the_legend_is_refused_before_tabulation(match, monkeypatch, option, column, value):
    monkeypatch.delattr(stages, "tabulate_inputs")
    legend = pd.DataFrame({"code": ["316", "317"], "label": ["Store", "Depot"]})
    rules = make_rules(("317", "C-1", value), ("318", "C-1", value), column=column)
    with pytest.raises(InputError, match=r": '318' matches no class of the source legend\."):
        match(PARCELS, source_legend=legend, **{option: rules})


def test_unmatched_rows_are_counted_and_listed(match, write, caplog):
    rules = write("rules.csv", "source,target,priority\n*,*,\n317,C-1,1\nSCHOOL,C-*,1\n316,R-1,1\n")
    result = match(PARCELS, source_label="name", expect=rules)
    assert result.summary["mismatches"]["unmatched_rules"] == [["317", "C-1"], ["SCHOOL", "C-*"]]
    assert caplog.text.count("2 rows matched no class of the inputs: 317 → C-1, SCHOOL → C-*") == 1
    assert "2 rows of rules.csv matched no class" in result.report.read_text()


def test_align_expands_and_validates_overrides(tmp_path):
    source = pd.DataFrame({"code": ["F1", "F2", "W"], "label": ["Oak wood", "Pine wood", "Lake"]})
    target = pd.DataFrame({"code": ["a", "b"], "label": ["Trees", "Water"]})
    options = {"without": ["model", "wordnet"], "out": tmp_path / "out"}
    with pytest.raises(InputError, match="'F3' matches no class of the source legend"):
        api.align(source, target, overrides=make_rules(("F3", "a", "pin"), column="action"), **options)
    result = api.align(source, target, overrides=make_rules(("F*", "Trees", "pin"), column="action"), **options)
    assert sorted(result.table("crosswalk").query("is_pinned").source) == ["F1", "F2"]
