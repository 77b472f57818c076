"""Format the summary sentences of a `match` result, for both the terminal and the report."""

from typing import Any

import pyarrow.compute as pc

from parcelwalk.core.formatting import format_count, format_number, format_percent
from parcelwalk.core.options import SIDES
from parcelwalk.match.report.result_view import ResultView

MIN_STABLE_SUPPORT = 0.9
"""The minimum bootstrap support at which the group assignment of a class is reported as stable."""

_DROPPED_SHARE_THRESHOLD = 0.2
_UNSTABLE_SHARE_THRESHOLD = 0.05
_BENIGN_DROP_REASONS = ("nodata", "repeated row")
_NO_GROUPS_MESSAGES = {
    "one_class": "One side has a single class, so its {total} cannot show how the two legends correspond.",
    "chance": "On {total}, the two legends agree no more than chance would have it.",
    "weak": "On {total}, the two legends are related, but too slightly for any class to stand for another.",
}


def describe_groups(view: ResultView) -> str:
    """Return sentences with the group count and the share within groups, or the reason that there are no groups."""
    evidence, total = view.evidence, view.format_weight(view.summary["total"])
    if not evidence["has_groups"]:
        return _NO_GROUPS_MESSAGES[evidence["verdict"]].format(total=total) + " No groups were learnt."
    share = "all" if evidence["explained"] == 1 else f"{format_percent(evidence['explained'])} of"
    return (
        f"The two legends correspond in {format_count(evidence['groups'], 'group')} of classes, which "
        f"{'covers' if evidence['groups'] == 1 else 'cover'} {share} {total}, "
        f"where chance would give {format_percent(evidence['chance'])}."
    )


def describe_sample_size(view: ResultView) -> list[str]:
    """Return a sentence with the effective sample size, if spatial autocorrelation reduces it."""
    if not (size := view.evidence.get("effective_sample_size")):
        return []
    return [
        f"Neighbours are alike, so the {format_number(round(view.summary['parcels']))} {view.sample_unit} count as "
        f"about {format_number(round(size))} independent ones (the effective sample size)."
    ]


def format_shares(mismatch_share: float) -> tuple[str, str]:
    """Return the agreement and `mismatch_share` as percentages that add up to 100% after rounding.

    >>> format_shares(0.0015), format_shares(1e-6)
    (('99.9%', '0.1%'), ('>99.9%', '<0.1%'))
    """
    agreement_text = format_percent(1 - mismatch_share)
    if agreement_text[0] in "<>":
        return agreement_text, "<0.1%" if agreement_text[0] == ">" else ">99.9%"
    return agreement_text, format_percent(1 - float(agreement_text.removesuffix("%")) / 100)


def get_rules_name(view: ResultView) -> str | None:
    """Return the display name of the rules that decided the mismatches, or None if there were none."""
    name = view.summary["mismatches"]["expect"]
    return "the rule that both classes are the same" if name == "same" else name


def describe_mismatches(view: ResultView) -> str:
    """Return sentences with the agreement, the mismatch total and the most frequent mismatched class pair."""
    totals: dict[str, Any] = view.summary["mismatches"]
    if not view.has_agreement:
        return "Without groups or --expect, no pair can be called a mismatch."
    rules_name = get_rules_name(view)
    subject = f"By {rules_name}, the records" if rules_name else "The records"
    verb = "agree, or cannot be judged," if any(totals.get("unjudged", {}).values()) else "agree"
    if not totals["pairs"]:
        return f"{subject} {verb} on all {view.format_weight(view.summary['total'])}. There are no mismatches."
    agreement_text, share_text = format_shares(totals["share"])
    total_text = view.format_weight(totals["weight"])
    if totals["count"] is not None and total_text != (count_text := format_count(totals["count"], "parcel")):
        total_text = (
            f"{total_text} in {count_text}"
            if view.summary["unit"] != "count"
            else (f"{count_text}, some counted in part because they have several classes")
        )
    return (
        f"{subject} {verb} on {agreement_text} of {view.format_weight(view.summary['total'])}. The other {share_text} "
        f"are mismatches, {total_text}{_describe_boundary_split(view)}.{_describe_commonest_pair(view)}"
    )


def _describe_commonest_pair(view: ResultView) -> str:
    """Return a sentence on the largest mismatched pair. Between two rasters, interior mismatches take precedence."""
    totals, pairs = view.summary["mismatches"], view.read_table("mismatch_pairs")
    column, scope = "weight" if totals["count"] is None else "mismatches", ""
    if totals.get("boundary_weight") and totals["interior_weight"]:
        has_split = "interior_weight" in pairs.column_names
        column, scope = ("interior_weight", " in the interior") if has_split else (column, " of both kinds together")
    (pair,) = pairs.slice(pc.index(pairs[column], pc.max(pairs[column])).as_py(), 1).to_pylist()
    size = format_count(pair[column], "parcel") if column == "mismatches" else view.format_weight(pair[column])
    return f" The commonest{scope} is “{pair['source_label']}” recorded with “{pair['target_label']}” ({size})."


def _describe_boundary_split(view: ResultView) -> str:
    """Return the clause that divides the mismatches of two rasters into interior and boundary, or an empty string."""
    totals = view.summary["mismatches"]
    if "boundary_weight" not in totals:
        return ""
    if not totals["boundary_weight"]:
        return ", all in the interior of classes"
    return (
        f": {view.format_weight(totals['interior_weight'])} in the interior of classes, and "
        f"{view.format_weight(totals['boundary_weight'])} along class boundaries, "
        "where misregistration can explain them"
    )


def describe_offset(view: ResultView) -> list[str]:
    """Return a sentence on the systematic offset between two rasters, if one was found."""
    offset = view.summary.get("mismatches", {}).get("offset")
    if not offset:
        return []
    components = [(offset["east_m"], "east", "west"), (offset["north_m"], "north", "south")]
    length = max(abs(metres) for metres, _, _ in components)
    displacement = " and ".join(
        f"{format_number(abs(metres))} m {positive if metres > 0 else negative}"
        for metres, positive, negative in components
        if abs(metres) >= length / 10
    )
    return [
        f"The maps are systematically offset: the target lies about {displacement} of the source. "
        "Correct the georeferencing of one before treating boundary mismatches as change."
    ]


def describe_dropped_data(view: ResultView) -> list[str]:
    """Return a sentence for each side whose unused or unmatched share exceeds `_DROPPED_SHARE_THRESHOLD`."""
    lines = []
    for side in SIDES if view.summary["mode"] != "table" else ():
        side_summary = view.summary[side]
        row_count = side_summary["read"] - sum(
            side_summary["dropped"].get(reason, 0) for reason in _BENIGN_DROP_REASONS
        )
        unused_share, unmatched_share = 1 - side_summary["used"] / max(row_count, 1), 1 - side_summary["match_rate"]
        if view.summary["unit"] == "m2" and unmatched_share > max(unused_share, _DROPPED_SHARE_THRESHOLD):
            lines.append(
                f"{format_percent(unmatched_share)} of the {side}'s area lies outside the other side, and was left out."
            )
        elif (share := max(unused_share, unmatched_share)) > _DROPPED_SHARE_THRESHOLD:
            lines.append(f"{format_percent(share)} of the {side} was left out, and the result describes only the rest.")
    return lines


def describe_unstable_classes(view: ResultView) -> list[str]:
    """Return a sentence if source classes with low support have at least `_UNSTABLE_SHARE_THRESHOLD` of the weight."""
    sources = (row for row in view.classes if row["side"] == "source" and row["support"] is not None)
    unstable_weights = [row["weight"] for row in sources if row["support"] < MIN_STABLE_SUPPORT]
    share = sum(unstable_weights) / view.summary["total"]
    if not view.evidence["has_groups"] or share < _UNSTABLE_SHARE_THRESHOLD:
        return []
    return [
        f"Resampling often moves {format_count(len(unstable_weights), 'source class', 'source classes')}, "
        f"{format_percent(share)} of the total. "
        "To decide them, fill in the Review sheet in a copy of crosswalk.xlsx, and pass that as --overrides."
    ]
