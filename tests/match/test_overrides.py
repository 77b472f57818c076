"""Labels from a label column, and the Review sheet as an overrides file."""

import openpyxl
import pandas as pd
import pytest

from parcelwalk.errors import InputError

CODES = {"house": "01", "shop": "1", "rice": "02", "road": "03"}


@pytest.fixture
def coded_parcels(synthetic_parcels):
    return pd.DataFrame(
        {
            "pnu": synthetic_parcels.pnu,
            "use": synthetic_parcels.use.map(CODES),
            "words": synthetic_parcels.use,
            "category": synthetic_parcels.category,
        }
    )


def get_labels(result, side="source"):
    classes = result.table("classes").query("side == @side")
    return dict(zip(classes.code, classes.label, strict=True))


def read_review_sheet(result):
    header, *rows = openpyxl.load_workbook(result.directory / "crosswalk.xlsx")["Review"].values
    return {(row[0], row[2]): dict(zip(header, row, strict=True)) for row in rows}


def write_review_actions(result, path, actions):
    workbook = openpyxl.load_workbook(result.directory / "crosswalk.xlsx")
    for source, _, target, _, action, *_ in workbook["Review"].rows:
        action.value = actions.get((source.value, target.value), action.value)
    workbook.save(path)
    return path


def test_class_label_is_most_frequent_value_or_code(match, coded_parcels):
    coded_parcels.loc[0, "words"] = "a typo"
    coded_parcels.loc[coded_parcels.use == "03", "words"] = " "
    result = match(coded_parcels, source_label="Words")
    assert get_labels(result) == {"01": "house", "1": "shop", "02": "rice", "03": "03"}
    assert result.summary["source"]["unknown_classes"] == {}


def test_labels_come_from_the_file_that_has_the_classes(match, synthetic_parcels, coded_parcels, tmp_path):
    coded_parcels.to_csv(tmp_path / "tax.csv", index=False)
    zones = synthetic_parcels.assign(zone=synthetic_parcels.category.str.upper())
    options = {"source_table": tmp_path / "tax.csv", "source_key": "pnu", "source_label": "words"}
    result = match(synthetic_parcels[["pnu", "geometry"]], zones, target_label="zone", **options)
    assert (get_labels(result)["01"], get_labels(result, "target")["site"]) == ("house", "SITE")
    assert "Source table tax.csv: 329 rows read, 329 used." in str(result)


def test_duplicate_labels_are_disambiguated_by_code(match, coded_parcels):
    result = match(coded_parcels.replace({"words": {"house": "built", "shop": "built"}}), source_label="words")
    assert "built (01), built (1) ↔ site" in str(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"source_label": "nothing"}, "nothing.*words"), ({"source_label": "words", "source_legend": "l.csv"}, "both")],
)
def test_invalid_label_column_is_rejected(match, coded_parcels, options, message):
    with pytest.raises(InputError, match=message):
        match(coded_parcels, **options)


def test_review_sheet_round_trips_overrides(match, coded_parcels, write, tmp_path):
    coded_parcels.loc[coded_parcels.index[coded_parcels.use == "03"][:6], "category"] = "site"
    first = match(coded_parcels, overrides=write("earlier.csv", "source,target,action\nmill,site,forbid\n"))
    review_rows = read_review_sheet(first)
    assert list(review_rows)[:2] == [("03", "way"), ("03", "site")]
    assert (review_rows["03", "site"]["is_in_crosswalk"], review_rows["03", "site"]["source_share"]) == (False, 0.146)
    assert ("01", "paddy") not in review_rows

    actions = {("03", "site"): "pin", ("1", "site"): "Forbid"}
    second = match(coded_parcels, overrides=write_review_actions(first, tmp_path / "reviewed.xlsx", actions))
    pairs = set(second.table("crosswalk")[["source", "target"]].itertuples(index=False, name=None))
    assert pairs == {("01", "site"), ("02", "paddy"), ("03", "way"), ("03", "site")}
    assert "Overrides: 1 pair pinned, 1 forbidden." in str(second)
    actual_actions = {pair: row["action"] for pair, row in read_review_sheet(second).items() if row["action"]}
    assert actual_actions == {("03", "site"): "pin", ("1", "site"): "forbid", ("mill", "site"): "forbid"}


def test_review_sheet_without_actions_is_rejected(match, coded_parcels):
    with pytest.raises(InputError, match="every action is blank"):
        match(coded_parcels, overrides=match(coded_parcels).directory / "crosswalk.xlsx")


def test_non_overlapping_share_is_reported_as_area(match, synthetic_parcels):
    zones = synthetic_parcels.set_geometry(synthetic_parcels.translate(5, 0))
    assert "50% of the source's area lies outside the other side" in str(match(synthetic_parcels, zones))


def test_blank_action_in_user_file_is_rejected(match, coded_parcels, write):
    with pytest.raises(InputError, match="1 → site is blank"):
        match(coded_parcels, overrides=write("overrides.csv", "source,target,action\n03,site,pin\n1,site,\n"))
