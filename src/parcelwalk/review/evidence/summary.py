"""Sentences about the evidence in a result's `summary.json`, for the terminal and the report."""

from collections.abc import Iterator, Mapping
from typing import Any

from parcelwalk.core.formatting import format_count, format_input_row_counts

_CASE_DESCRIPTIONS = {
    "no_building_record": "with no building record",
    "registered_building": "with a registered building",
    "built_before_1973": "built before 1973",
    "farm_facility": "with only farm buildings",
}


def describe_findings(summary: Mapping[str, Any]) -> Iterator[str]:
    """Yield sentences on the case types, and on the parcels that a classified map cannot judge."""
    for entry in summary["mismatches"].get("evidence", ()):
        if cases := entry.get("cases"):
            counts = ", ".join(f"{count:,} {_CASE_DESCRIPTIONS[case]}" for case, count in cases.items())
            yield f"Built uses on the worklist: {counts}."
    if unjudged_counts := summary["mismatches"].get("unjudged"):
        total = format_count(sum(unjudged_counts.values()), "more parcel disagrees", "more parcels disagree")
        counts = ", ".join(f"{count:,} {reason}" for reason, count in unjudged_counts.items())
        yield f"{total} with the map, which cannot judge them. Not listed: {counts}."


def format_row_counts(summary: Mapping[str, Any]) -> Iterator[str]:
    """Yield a line for each evidence input, with its read, used and dropped counts."""
    for entry in summary["mismatches"].get("evidence", ()):
        noun = "parcel" if entry["kind"] == "map" else "row"
        yield format_input_row_counts(f"Evidence {entry['name']}", entry["used"], entry["dropped"], noun)
