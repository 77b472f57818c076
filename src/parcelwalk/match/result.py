"""The result of `match`, and its terminal summary."""

import shlex
from collections import Counter
from collections.abc import Iterator

from parcelwalk.core.formatting import format_count, format_input_row_counts, format_percent, join_blocks
from parcelwalk.core.options import SIDES
from parcelwalk.core.results import Result
from parcelwalk.errors import format_names
from parcelwalk.match.report import headline
from parcelwalk.match.report.result_view import ResultView
from parcelwalk.review.evidence import summary as evidence

_MAX_PRINTED_GROUPS = 25


def _format_groups(view: ResultView) -> Iterator[str]:
    groups = view.read_table("groups").to_pylist()
    if not groups:
        return
    classes = [(row["side"], row["code"], row["label"]) for row in view.read_table("classes").to_pylist()]
    label_counts = Counter((side, label) for side, _, label in classes)
    labels = {
        (side, code): label if label_counts[side, label] == 1 else f"{label} ({code})" for side, code, label in classes
    }
    yield "  Group   Share      F  Support  Source classes ↔ target classes"
    for row in groups[:_MAX_PRINTED_GROUPS]:
        names = " ↔ ".join(format_names((labels[side, code] for code in row[f"{side}s"]), 8) for side in SIDES)
        support = format_percent(row["support_if_drawn"])
        share = row["weight"] / view.summary["total"]
        yield f"  {row['group']:5} {format_percent(share):>7} {row['f_measure']:6.2f} {support:>8}  {names}"
    if len(groups) > _MAX_PRINTED_GROUPS:
        yield f"  and {len(groups) - _MAX_PRINTED_GROUPS:,} more, in the report"
    for side in SIDES:
        if ungrouped_labels := [
            labels[side, row["code"]] for row in view.classes if row["side"] == side and not row["group"]
        ]:
            yield f"  {side.capitalize()} classes with no counterpart: {format_names(ungrouped_labels, 12)}"


def _format_findings(view: ResultView) -> Iterator[str]:
    yield from headline.describe_unstable_classes(view)
    pinned_count, forbidden_count = (len(view.summary["overrides"][kind]) for kind in ("pinned", "forbidden"))
    if pinned_count or forbidden_count:
        yield f"Overrides: {format_count(pinned_count, 'pair')} pinned, {forbidden_count:,} forbidden."
    yield headline.describe_mismatches(view)
    yield from evidence.describe_findings(view.summary)
    yield from headline.describe_offset(view)


def format_row_counts(view: ResultView) -> Iterator[str]:
    """Yield lines that give the used and dropped row counts of each input of the result `view`."""
    mode = view.summary["mode"]
    for side in SIDES[:1] if mode in ("table", "single") else SIDES:
        side_summary = view.summary[side]
        role = "Input" if mode in ("table", "single") else side.capitalize()
        noun = "cell" if side_summary["kind"] == "raster" or mode == "table" else "row"
        yield format_input_row_counts(
            f"{role} {side_summary['name']}", side_summary["used"], side_summary["dropped"], noun
        )
    for side in SIDES:
        if table := view.summary[side].get("table"):
            yield format_input_row_counts(f"{side.capitalize()} table {table['name']}", table["used"], table["dropped"])
    yield from evidence.format_row_counts(view.summary)
    yield from headline.describe_dropped_data(view)


class MatchResult(Result):
    """A result directory. `table(name)` reads `crosswalk`, `groups`, `classes`, `crosstab`, `mismatches` and so on."""

    def __str__(self) -> str:
        view, footer_lines = ResultView(self.directory), [f"Report: {self.report}"]
        if view.summary["mismatches"]["count"]:
            footer_lines.insert(0, f"Next: parcelwalk worklist {shlex.quote(str(self.directory))} --out visits.xlsx")
        return join_blocks(
            [headline.describe_groups(view), *headline.describe_sample_size(view)],
            _format_groups(view),
            _format_findings(view),
            format_row_counts(view),
            footer_lines,
        )
