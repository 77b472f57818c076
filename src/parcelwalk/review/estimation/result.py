"""The result object of `estimate`, and the text that its output and its report share."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from parcelwalk.core.formatting import align_columns, format_count, format_input_row_counts, join_blocks
from parcelwalk.core.results import Result
from parcelwalk.io.write.tables import read_parquet
from parcelwalk.quality.survey.measures import format_estimate
from parcelwalk.schemas.estimation import ESTIMATES

type EstimateRows = dict[tuple[str, str | None], dict[str, Any]]

OVERALL_LABELS = {
    "unlisted_discrepancies": "Discrepancies not on the worklist",
    "discrepancies": "Discrepancies in all",
    "discrepancy_rate": "Share of parcels that are discrepant",
    "worklist_precision": "Listed parcels that are discrepant",
    "worklist_recall": "Discrepancies that are listed",
    "overall_accuracy": "Overall accuracy",
    "confirmation_rate": "Visits that confirm",
}
_CLASS_LABELS = {"users_accuracy": "User's accuracy", "producers_accuracy": "Producer's accuracy"}
_MAX_PRINTED_CLASSES = 12


def read_estimates(directory: Path) -> EstimateRows:
    """Return the rows of `estimates.parquet` in `directory`, by measure and class."""
    return {(row["measure"], row["class"]): row for row in read_parquet(directory, ESTIMATES).to_pylist()}


def format_summary_line(summary: dict[str, Any], estimates: EstimateRows) -> str:
    """Return the main findings, as a sentence each."""
    sentences = []
    if visits := summary.get("visits"):
        decided_count = visits["confirmed"] + visits["dismissed"]
        sentences.append(
            f"{visits['confirmed']:,} of {format_count(decided_count, 'decided visit')} to listed parcels confirmed "
            f"a discrepancy: {format_estimate(estimates['confirmation_rate', None])}."
            if decided_count
            else "No visit to a listed parcel has been decided."
        )
    if row := estimates.get(("unlisted_discrepancies", None)):
        found = summary["unlisted_sample"]
        sentences.append(
            f"Discrepancies not on the worklist: {format_estimate(row)}, from {found['confirmed']:,} confirmed in "
            f"{format_count(found['decided'], 'unlisted parcel')} of the sample."
        )
    elif row := estimates.get(("discrepancies", None)):
        sentences.append(f"Discrepancies: {format_estimate(row)}.")
    if row := estimates.get(("overall_accuracy", None)):
        sentences.append(f"The overall accuracy is {format_estimate(row)}.")
    return " ".join(sentences)


def list_classes(estimates: EstimateRows) -> list[str]:
    """Return the classes of `estimates`, the largest first."""
    rows = [row for (measure, _), row in estimates.items() if measure == "proportion"]
    return [row["class"] for row in sorted(rows, key=lambda row: -(row["value"] or row["lower"]))]


def format_class_rows(estimates: EstimateRows) -> list[list[str]]:
    """Return a header, and a row of formatted estimates per class. Without classes, return no row."""
    has_areas = any(measure == "area_m2" for measure, _ in estimates)
    labels = {**({"area_m2": "Area"} if has_areas else {"proportion": "Share"}), **_CLASS_LABELS}
    rows = [
        [name, *(format_estimate(estimates[measure, name]) for measure in labels)] for name in list_classes(estimates)
    ]
    return [["Class", *labels.values()], *rows] if rows else []


def format_input_statistics(summary: dict[str, Any]) -> Iterator[str]:
    """Yield one line per input with its read, used and dropped counts."""
    for entry in summary["inputs"]:
        yield format_input_row_counts(entry["name"], entry["used"], entry["dropped"], entry["noun"])


@dataclass(frozen=True)
class Estimation(Result):
    """The result of `estimate`."""

    def __str__(self) -> str:
        summary, estimates = self.summary, read_estimates(self.directory)
        overall_rows = [
            [OVERALL_LABELS[measure], format_estimate(estimates[measure, None])]
            for measure in ("discrepancies", "discrepancy_rate", "worklist_precision", "worklist_recall")
            if (measure, None) in estimates
        ]
        class_rows = format_class_rows(estimates)
        class_lines = align_columns(class_rows[: _MAX_PRINTED_CLASSES + 1])
        if (omitted_count := len(class_rows) - len(class_lines)) > 0:
            class_lines.append(f"and {omitted_count:,} more, in the report")
        return join_blocks(
            [format_summary_line(summary, estimates)],
            (f"  {line}" for line in align_columns(overall_rows)),
            (f"  {line}" for line in class_lines),
            ["Ranges are 95% confidence intervals."] if overall_rows or class_rows else [],
            format_input_statistics(summary),
            [f"Report: {self.report}"],
        )
