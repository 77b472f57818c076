"""The model-drafted Korean rules, on synthetic parcels."""

import pandas as pd
import pytest

from parcelwalk.korea import codes
from parcelwalk.korea.expect import DEFAULT_EXPECT, DEFAULT_EXPECT_GROUPS

ALLOWED, CONDITIONAL = 0, 6
EXPECTED_PRIORITIES = {
    ("단독", "대"): ALLOWED,
    ("주거기타", "종교용지"): ALLOWED,
    ("상업용", "주유소용지"): ALLOWED,
    ("전", "답"): ALLOWED,
    ("답축사", "답"): ALLOWED,
    ("전창고", "과수원"): ALLOWED,
    ("자연림", "공원"): ALLOWED,
    ("도로 등", "구거"): ALLOWED,
    ("단독", "과수원"): 1,
    ("단독", "목장용지"): 1,
    ("공업용", "임야"): 1,
    ("골프장", "과수원"): 1,
    ("전", "임야"): 2,
    ("주차장 등", "답"): 2,
    ("아파트", "하천"): 3,
    ("단독", "잡종지"): 4,
    ("자연림", "전"): 5,
    ("주거나지", "전"): CONDITIONAL,
    ("답창고", "답"): CONDITIONAL,
    ("도로 등", "답"): CONDITIONAL,
    ("전", "대"): CONDITIONAL,
}


def make_parcels(pairs):
    parcels = pd.DataFrame(list(pairs), columns=["토지이용상황", "지목명"])
    return parcels.assign(고유번호=[f"11680101001{index + 1:04}0000" for index in parcels.index])


@pytest.mark.parametrize(
    ("path", "table_name", "residential_code"),
    [(DEFAULT_EXPECT, "uses", "110"), (DEFAULT_EXPECT_GROUPS, "use_groups", "100")],
)
def test_rules_cover_all_codes_and_cite_an_article(path, table_name, residential_code):
    rules = pd.read_csv(path, dtype=str).fillna("")
    use_codes = {row["code"] for row in codes.load_reference_table(table_name)}
    allowed = rules[rules.priority == ""]
    priorities = rules.set_index(["source", "target"]).priority
    assert priorities.index.is_unique
    assert set(allowed.source) == set(rules.source[rules.target == "*"]) - {"*"} == use_codes
    assert "*" in set(allowed.target) and set(rules.target) - {"*"} <= set(codes.load_land_categories().labels)
    assert rules.reason.str.contains(r"법.* 제\d+조.*; model-drafted rule\)\.$").all()
    assert [priorities[residential_code, category] for category in ("08", "01", "02", "05")] == ["", "1", "1", "1"]


def test_every_category_has_a_use_that_allows_it():
    rules = pd.read_csv(DEFAULT_EXPECT, dtype=str)
    assert set(rules.target[rules.priority.isna()]) - {"*"} == set(codes.load_land_categories().labels)


def test_priorities_and_model_drafted_marks(match):
    result = match(make_parcels(EXPECTED_PRIORITIES), profile="korea")
    listed = result.table("mismatches")
    actual = dict(zip(zip(listed.source_label, listed.target_label, strict=True), listed.priority, strict=True))
    assert actual == {pair: priority for pair, priority in EXPECTED_PRIORITIES.items() if priority != ALLOWED}
    assert listed.reason.str.contains("model-drafted").all()
    assert "the model-drafted Korean rules" in str(result)
    assert "the model-drafted Korean rules" in result.report.read_text("utf-8")


@pytest.mark.parametrize(("path", "roll_up"), [(DEFAULT_EXPECT, False), (DEFAULT_EXPECT_GROUPS, True)])
def test_a_copy_of_the_rules_gives_the_same_list(match, write, path, roll_up):
    parcels, copy = make_parcels(EXPECTED_PRIORITIES), write("copy.csv", path.read_text("utf-8"))
    expected, actual = (
        match(parcels, profile="korea", roll_up=roll_up, expect=expect).table("mismatches") for expect in (None, copy)
    )
    assert len(expected) > 5
    pd.testing.assert_frame_equal(actual, expected)
