"""Build the tabular sections of the report: groups, row counts and checks."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from parcelwalk.core.formatting import format_input_row_counts, format_number, format_percent
from parcelwalk.core.options import SIDES
from parcelwalk.errors import format_names
from parcelwalk.match.report.headline import MIN_STABLE_SUPPORT, format_shares
from parcelwalk.match.report.result_view import PAIR_HEADINGS, ResultView
from parcelwalk.reporting.page import Page
from parcelwalk.review.evidence import summary as evidence

_METADATA_HEADINGS = {
    "conflicting_ids": "Ids with more than one class, whose weight was shared",
    "repaired": "Invalid shapes, repaired",
    "covered_twice_m2": "Ground covered more than once, counted once, m²",
    "alone_m2": "Ground that the other side lacks, m²",
}


def _add_group_table(page: Page, view: ResultView) -> None:
    groups = view.read_table("groups")
    for side in SIDES:
        names = [[view.get_class_name(side, code) for code in codes] for codes in groups[f"{side}s"].to_pylist()]
        groups = groups.append_column(f"{side}_names", pa.array(names, pa.list_(pa.string())))
    groups = groups.append_column("share", pc.divide(groups["weight"], view.summary["total"]))
    columns = {"group": "Group", "source_names": "Source classes", "target_names": "Target classes"}
    columns |= {"weight": view.weight_heading, "share": "Share", "f_measure": "F-measure", "support": "Support"}
    caption = (
        "F-measure is 1 when both sides cover exactly the same land. Support is how often exactly this group recurs in "
        f"{view.summary['settings']['resamples']:,} resamples of the parcels."
    )
    if not groups["support"].equals(groups["support_if_drawn"]):
        columns["support_if_drawn"] = "Support, rare classes aside"
        caption += " A class with few parcels is missing from many resamples: the last column leaves that aside."
    page.add_table(
        groups,
        name="groups",
        caption=caption,
        columns=columns,
        percent_columns=("share", "support", "support_if_drawn"),
        bar_columns=("f_measure",),
        swatch_columns=("group",),
        visible_row_count=12,
    )


def _add_class_notes(page: Page, view: ResultView) -> None:
    notes = []
    for side in SIDES:
        if ungrouped_names := [
            view.names[class_index] for class_index in view.get_side_indices(side) if view.groups[class_index] is None
        ]:
            notes.append(f"{side.capitalize()} classes with no counterpart: {format_names(ungrouped_names, 15)}.")
    unstable_classes = sorted(
        (row["support"], name)
        for row, name in zip(view.classes, view.names, strict=True)
        if row["support"] is not None and row["support"] < MIN_STABLE_SUPPORT
    )
    if unstable_classes:
        descriptions = format_names((f"{name} ({format_percent(support)})" for support, name in unstable_classes), 12)
        notes.append(f"Classes worth a second look, with the share of resamples that place them alike: {descriptions}.")
    page.add_bullets(notes)


def _add_overrides(page: Page, view: ResultView) -> None:
    actions = {"pinned": "pinned", "forbidden": "forbidden", "unused": "unused: a class is not in the data"}
    rows = []
    for kind, action in actions.items():
        for source, target in view.summary["overrides"][kind]:
            names = {
                "source_name": view.get_class_name("source", source),
                "target_name": view.get_class_name("target", target),
            }
            rows.append({"source": source, "target": target, **names, "action": action})
    if rows:
        weights = view.read_table("crosstab", ["source", "target", "weight"])
        table = pa.Table.from_pylist(rows).join(weights, list(SIDES))
        table = table.sort_by([(name, "ascending") for name in ("action", *SIDES)])
        page.add_heading("Overrides").add_paragraph(
            "These pairs were decided by the overrides file, whatever the parcels show."
        )
        page.add_table(
            table, name="overrides", columns=PAIR_HEADINGS | {"action": "Decision", "weight": view.weight_heading}
        )


def _add_uncovered_shares(page: Page, evidence: dict[str, Any]) -> None:
    kinds = {
        "quantity": "groups are larger in one record than the other",
        "exchange": "two groups swap land with each other",
        "shift": "land passes round three or more groups",
    }
    page.add_paragraph(
        f"The groups leave {format_shares(1 - evidence['explained'])[1]} uncovered, in three ways. "
        "This measures the groups; the Mismatches section says what is listed."
    )
    page.add_metrics({kind.capitalize(): (format_percent(evidence[kind]), text) for kind, text in kinds.items()})


def add_groups(page: Page, view: ResultView) -> None:
    """Add the Groups section to `page`, with the crosswalk, the overrides and the classes."""
    if view.evidence["groups"]:
        page.add_section("Groups", "Within a group, the source classes and the target classes describe the same land.")
        _add_group_table(page, view)
        _add_class_notes(page, view)
        if view.evidence["has_groups"] and view.evidence["explained"] < 1:
            _add_uncovered_shares(page, view.evidence)
        columns = {
            "group": "Group",
            "source_name": "Source class",
            "relation": "Relation",
            "target_name": "Target class",
        }
        shares = {"source_share": "Of the source", "target_share": "Of the target"}
        page.add_heading("The crosswalk").add_table(
            view.add_name_columns(view.read_table("crosswalk")),
            name="crosswalk",
            caption="Pairs seen more often than chance predicts. A narrower source class is a part of its target.",
            columns=columns | {"weight": view.weight_heading} | shares,
            percent_columns=shares,
            swatch_columns=("group",),
            visible_row_count=8,
        )
    else:
        page.add_section("Groups").add_paragraph(
            "There are none. If the legends should correspond, check the two class columns, and that both sides "
            "describe the same parcels."
        )
    _add_overrides(page, view)
    classes = view.read_table("classes").drop_columns("embedding")
    columns = {
        "side": "Side",
        "code": "Code",
        "label": "Label",
        "label_en": "In English",
        "weight": view.weight_heading,
    }
    if classes["code"].equals(classes["label"]):
        del columns["label"]
    columns = {name: heading for name, heading in columns.items() if name in classes.column_names}
    page.add_heading("Every class").add_table(
        classes,
        name="classes",
        columns=columns | {"group": "Group", "support": "Support"},
        percent_columns=("support",),
        swatch_columns=("group",),
        visible_row_count=5,
    )


def add_row_counts_and_checks(page: Page, view: ResultView) -> None:
    """Add the section with the read, used and dropped row counts, and the check results, to `page`."""
    is_single_input = view.summary["mode"] in ("table", "single")
    sides = {"input": view.summary["source"]} if is_single_input else {side: view.summary[side] for side in SIDES}
    side_summaries = list(sides.values())
    has_cells = view.summary["mode"] == "table" or all(
        side_summary["kind"] == "raster" for side_summary in side_summaries
    )
    unit_name = (
        "Cells"
        if has_cells
        else "Rows or cells"
        if any(side_summary["kind"] == "raster" for side_summary in side_summaries)
        else "Rows"
    )
    rows = {
        f"{unit_name} {count_name}": [side_summary[count_name] for side_summary in side_summaries]
        for count_name in ("read", "used")
    }
    for reason in sorted({reason for side_summary in side_summaries for reason in side_summary["dropped"]}):
        rows[f"Left out: {reason.replace('_', ' ')}"] = [
            side_summary["dropped"].get(reason, 0) for side_summary in side_summaries
        ]
    for metadata_key, heading in _METADATA_HEADINGS.items():
        if any(side_summary.get(metadata_key) for side_summary in side_summaries):
            rows[heading] = [side_summary.get(metadata_key, 0) for side_summary in side_summaries]
    values_by_side = {side: [float(row[side_index]) for row in rows.values()] for side_index, side in enumerate(sides)}
    columns = {"what": ""} | {
        side: f"{side.capitalize()}: {side_summary['name']}" for side, side_summary in sides.items()
    }
    page.add_section("Rows and checks", "Everything that was read was either used or left out for a reason given here.")
    page.add_table(pa.table({"what": list(rows), **values_by_side}), name="account", columns=columns)
    for side in SIDES:
        if table := view.summary[side].get("table"):
            page.add_paragraph(
                format_input_row_counts(
                    f"The {side}'s classes are from {table['name']}", table["used"], table["dropped"]
                )
            )
        if unknown_classes := view.summary[side]["unknown_classes"]:
            descriptions = format_names(
                (f"{code} ({format_number(count)})" for code, count in unknown_classes.items()), 15
            )
            page.add_note(f"{side.capitalize()} classes that the legend lacks, with their rows: {descriptions}.")
    for line in evidence.format_row_counts(view.summary):
        page.add_paragraph(line)
    page.add_heading("Checks").add_check_results(view.checks)
