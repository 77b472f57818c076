"""Build the top of the report: its title, summary sentences, key figures and warnings."""

from typing import Any

from parcelwalk.core.formatting import format_count, format_percent
from parcelwalk.core.options import SIDES
from parcelwalk.errors import format_names
from parcelwalk.match.report import headline
from parcelwalk.match.report.result_view import ResultView
from parcelwalk.match.report.rules import add_unmatched_rows
from parcelwalk.reporting.page import Page, Tone
from parcelwalk.review.evidence import summary as evidence

_MODE_DESCRIPTIONS = {
    "key": "joined by parcel id",
    "single": "both recorded in one file",
    "overlay": "overlaid on the ground",
    "table": "from a ready cross-tabulation",
}


def create_page(view: ResultView) -> Page:
    """Return an empty page, titled with the input names."""
    source, target = (view.summary[side] for side in SIDES)
    title = source["name"] if source["name"] == target["name"] else f"{source['name']} and {target['name']}"
    side_descriptions = [
        format_count(side_summary["classes"], f"{side} class", f"{side} classes")
        + (f" ({side_summary['class_column']})" if side_summary["class_column"] else "")
        for side, side_summary in zip(SIDES, (source, target), strict=True)
    ]
    return Page(
        f"Crosswalk of {title}", f"{' and '.join(side_descriptions)}, {_MODE_DESCRIPTIONS[view.summary['mode']]}"
    )


def _add_warnings(page: Page, view: ResultView) -> None:
    for text in (
        *evidence.describe_findings(view.summary),
        *headline.describe_offset(view),
        *headline.describe_dropped_data(view),
        *headline.describe_unstable_classes(view),
    ):
        page.add_note(text)
    if unpassed_checks := [check for check in view.checks if check["status"] in ("failed", "warning")]:
        tone: Tone = "bad" if any(check["status"] == "failed" for check in unpassed_checks) else "warning"
        names = format_names((check["name"].replace("_", " ") for check in unpassed_checks), 5)
        page.add_note(
            f"{format_count(len(unpassed_checks), 'check')} did not pass: {names}. See the end of this page.", tone
        )
    overrides = view.summary["overrides"]
    if override_count := len(overrides["pinned"]) + len(overrides["forbidden"]):
        page.add_note(
            f"The overrides file decided {format_count(override_count, 'pair')}, listed under the groups.", "plain"
        )
    add_unmatched_rows(page, overrides["unused"], "the overrides file", "unmatched_overrides")
    if totals := view.summary.get("mismatches"):
        add_unmatched_rows(page, totals.get("unmatched_rules", ()), totals["expect"], "unmatched_rules")


def _build_mismatch_figures(view: ResultView) -> dict[str, Any]:
    totals = view.summary["mismatches"]
    agreement_text, share_text = headline.format_shares(totals["share"])
    total_name = "area" if view.summary["unit"] == "m2" else "total"
    figures: dict[str, Any] = {"Agreement": (agreement_text, f"of the {total_name} is not listed")}
    count = (
        view.format_weight(totals["weight"]).removesuffix(" parcels") if totals["count"] is None else totals["count"]
    )
    figures["Mismatches"] = count, f"{share_text} of the {total_name}"
    if totals.get("boundary_weight"):
        figures["Interior mismatches"] = (
            view.format_weight(totals["interior_weight"]),
            f"and {view.format_weight(totals['boundary_weight'])} along boundaries",
        )
    return figures


def add_overview(page: Page, view: ResultView) -> None:
    """Add the summary sentences, key figures and warnings to `page`."""
    evidence, totals = view.evidence, view.summary.get("mismatches")
    page.add_lead(" ".join([headline.describe_groups(view), *([headline.describe_mismatches(view)] if totals else [])]))
    figures = _build_mismatch_figures(view) if view.has_agreement else {}
    if evidence["has_groups"]:
        grouped_count = sum(group is not None for group in view.groups)
        figures["Groups"] = evidence["groups"], f"with {grouped_count:,} of {len(view.classes):,} classes"
        figures["Group coverage"] = (
            format_percent(evidence["explained"]),
            f"{format_percent(evidence['chance'])} by chance",
        )
    figures["V-measure"] = f"{evidence['v_measure']:.2f}", "0 unrelated, 1 identical"
    sample_size = round(view.summary["parcels"])
    if effective_size := evidence.get("effective_sample_size"):
        figures["Effective sample size"] = round(effective_size), f"of {sample_size:,} {view.sample_unit}"
    elif view.summary["unit"] != "count":
        figures["Sample"] = sample_size, view.sample_unit
    page.add_metrics(figures)
    _add_warnings(page, view)
