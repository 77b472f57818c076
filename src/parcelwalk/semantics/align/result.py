"""The return value of `align`, and the formatting of its summary."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from parcelwalk.core.formatting import format_count, format_input_row_counts, join_blocks
from parcelwalk.core.options import SIDES
from parcelwalk.core.results import Result
from parcelwalk.errors import format_names

type Summary = Mapping[str, Any]


def format_summary_line(summary: Summary) -> str:
    """Return one sentence that states how many source classes were aligned."""
    source, target = summary["source"], summary["target"]
    class_count_text = format_count(source["used"], "class", "classes")
    return f"{source['aligned']:,} of {class_count_text} in {source['name']} found a partner in {target['name']}."


def format_language_notes(summary: Summary) -> list[str]:
    """Return a note on the effect of non-English legends, or [] if both are in English."""
    if not (names := summary.get("not_in_english")):
        return []
    prefix = "Neither legend is in English" if len(names) > 1 else f"{names[0]} is not in English"
    if summary["model"]:
        return [f"{prefix}, so WordNet was not used."]
    return [
        f"{prefix}, so names were compared by their letters, and not by their meaning. "
        "For meaning, add a label_en column or name a multilingual model."
    ]


def format_ranking_results(summary: Summary) -> dict[str, str]:
    """Return a message per ranking: that the fitted utility reproduces it, or which rows are inconsistent."""
    return {
        question: f"The {question} ranking of {format_count(fit_summary['mappings'], 'mapping')} is reproduced exactly."
        if fit_summary["is_consistent"]
        else f"The {question} ranking is inconsistent with the measures "
        f"(Kendall's tau {fit_summary['kendall_tau']:.2f}). "
        f"Reconsider these rows, ranked higher than their measures allow: "
        f"{format_names(fit_summary['reconsider'], 10)}. If they are correct, do nothing: your order is kept."
        for question, fit_summary in summary["rankings"].items()
    }


def format_class_counts(summary: Summary) -> list[str]:
    """Return a line per legend with its counts of used and dropped classes."""
    sides = ((side.capitalize(), summary[side]) for side in SIDES)
    return [
        format_input_row_counts(
            f"{side} {side_summary['name']}", side_summary["used"], side_summary["dropped"], "class", "classes"
        )
        for side, side_summary in sides
    ]


@dataclass(frozen=True)
class AlignResult(Result):
    """The output directory of `align`. Its main tables are `crosswalk` and `candidates`."""

    def __str__(self) -> str:
        summary = self.summary
        relation_counts = ", ".join(f"{count:,} {relation}" for relation, count in summary["relations"].items())
        details = [f"{format_count(summary['pairs'], 'pair')}: {relation_counts}."] if relation_counts else []
        details += [*format_language_notes(summary), *format_ranking_results(summary).values()]
        if "properties" in summary:
            details.append(
                f"{format_count(summary['properties'], 'pair')} of equivalent properties, in properties.parquet."
            )
        if "conflicts" in summary:
            details.append(
                f"{format_count(summary['proposals'], 'partner')} proposed for classes too rare to map by area; "
                f"{format_count(summary['conflicts'], 'pair')} with matching names but little shared area."
            )
        footer = [
            f"Next: rank the mappings in a copy of {self.directory / 'review.csv'}, and pass it as --ranking",
            f"Report: {self.report}",
        ]
        blocks = [format_summary_line(summary)], details, format_class_counts(summary), footer
        return join_blocks(*blocks)
