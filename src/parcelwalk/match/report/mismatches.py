"""Build the Mismatches section of the report. Results of releases before 0.3 have no `score` or `reason`."""

import pyarrow.compute as pc

from parcelwalk.errors import format_names
from parcelwalk.match.report.headline import get_rules_name
from parcelwalk.match.report.hotspots import add_map
from parcelwalk.match.report.result_view import PAIR_HEADINGS, ResultView
from parcelwalk.reporting.page import Page


def _describe_basis(view: ResultView) -> str:
    totals = view.summary["mismatches"]
    if rules_name := get_rules_name(view):
        return (
            f"Land whose pair of classes is forbidden by {rules_name} or, at the last priority, allowed on a condition."
        )
    if not view.evidence["has_groups"]:
        return "Without groups, no pair is unusual. To list parcels, give the allowed pairs with --expect."
    if totals["basis"] == "groups":
        return "Land whose pair of classes lies in no group."
    if "boundary_weight" in totals:
        return "Land whose pair of classes lies in no group, or is rare enough to be an error."
    threshold_text = f", with a score of {totals['threshold']:.2f} or more" if totals["pairs"] else ""
    return f"Land whose records are probably discrepant{threshold_text}."


def _add_pair_table(page: Page, view: ResultView) -> None:
    totals, pairs = view.summary["mismatches"], view.add_name_columns(view.read_table("mismatch_pairs"))
    if learned_pairs := pairs.filter(pairs["is_learnt"]).sort_by([("weight", "descending")]).to_pylist():
        descriptions = (
            f"{row['source_name']} → {row['target_name']} ({view.format_weight(row['weight'])})"
            for row in learned_pairs
        )
        page.add_note(f"Common enough to be in the crosswalk, but listed: {format_names(descriptions, 10)}.")
    columns = ({"priority": "Priority"} if pc.count_distinct(pairs["priority"]).as_py() > 1 else {}) | PAIR_HEADINGS
    columns["expected"] = "Expected target"
    if totals["count"] is not None:
        columns["mismatches"] = "Parcels"
    if totals["count"] is None or view.summary["unit"] != "count":
        columns["weight"] = view.weight_heading
    if view.summary["unit"] != "m2" and pairs["area_m2"].null_count < pairs.num_rows:
        columns["area_m2"] = "Area, m²"
    if totals.get("boundary_weight") and "interior_weight" in pairs.column_names:
        columns["interior_weight"] = "Interior, m²"
        pairs = pairs.sort_by([("interior_weight", "descending")])
    caption = None
    if "score" in pairs.column_names:
        columns |= {"score": "Score", "reason": "Reason"}
        caption = "The score is the probability that the records are really discrepant, averaged over the pair."
        if totals["expect"]:
            caption += " Under rules it starts from an assumed rate, until recorded visits correct it."
    page.add_table(
        pairs,
        name="mismatch_pairs",
        caption=caption,
        columns=columns,
        visible_row_count=12,
        empty_text="There are none.",
    )


def _add_districts(page: Page, view: ResultView) -> None:
    shares = {"match_rate": "Ids matched"} | ({"agreement": "Agreement"} if view.has_agreement else {})
    counts = {"source_ids": "Source ids", "target_ids": "Target ids"}
    page.add_heading("By district").add_table(
        view.read_table("districts"),
        name="districts",
        columns={"district": "Code", "district_name": "District"} | counts | shares,
        percent_columns=shares,
    )


def add_mismatches(page: Page, view: ResultView) -> None:
    """Add the Mismatches section to `page`: the map, and the totals by class pair and by district."""
    totals = view.summary.get("mismatches")
    if totals is None:
        return
    intro = _describe_basis(view)
    if totals["count"]:
        intro += " The file mismatches.parquet lists every such parcel, the most urgent first."
    page.add_section("Mismatches", intro)
    if totals["pairs"]:
        add_map(page, view)
    _add_pair_table(page, view)
    if view.has_table("districts"):
        _add_districts(page, view)
