"""The result object of `classify`, and the text formatting of its summary."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from parcelwalk.core.formatting import format_count, format_input_row_counts, format_percent, join_blocks
from parcelwalk.core.results import Result
from parcelwalk.errors import format_names
from parcelwalk.io.write.tables import read_parquet
from parcelwalk.schemas.classify import ACCURACY

OUTLIER_REASON = "unlike the training data"
STRONG_DOUBT_THRESHOLD = 0.5
_MAX_PRINTED_CLASSES = 12
_BASIS_DESCRIPTIONS = {"test": "on the test labels", "cross-validation": "by spatial cross-validation"}


def build_row_counts(used_count: Any, drop_counts: Mapping[str, Any]) -> dict[str, Any]:
    """Return an input's `read`, `used` and `dropped` summary entries. Reasons with a count of 0 are omitted."""
    nonzero_counts = {reason: int(count) for reason, count in drop_counts.items() if count}
    return {"read": int(used_count) + sum(nonzero_counts.values()), "used": int(used_count), "dropped": nonzero_counts}


def format_class(code: str, summary: dict[str, Any]) -> str:
    """Return `code` followed by its display name, if `summary` has one."""
    return f"{code} {summary['names'][code]}" if code in summary["names"] else code


def format_basis(accuracy: dict[str, Any]) -> str:
    """Return how the summary entry `accuracy` was measured, with its confidence interval if it has one."""
    if "interval" not in accuracy:
        return _BASIS_DESCRIPTIONS[accuracy["basis"]]
    lower, upper = map(format_percent, accuracy["interval"])
    return f"by a stratified sample (95% confidence interval {lower} to {upper})"


def format_summary_line(summary: dict[str, Any]) -> str:
    """Return one sentence with the input size, the class and rule counts, and the accuracy."""
    is_image = summary["kind"] == "images"
    size = (
        format_count(summary["pixels"]["labelled"], "pixel")
        if is_image
        else format_count(summary["parcels"]["used"], "parcel")
    )
    rules = format_count(summary["rules"], "edited rule" if summary.get("is_edited") else "rule")
    classes = format_count(len(summary["classes"]), "class", "classes")
    text, accuracy = f"{size} of {summary['input']} classified into {classes} by {rules}", summary["accuracy"]
    return f"{text}, {format_percent(accuracy['overall'])} right {format_basis(accuracy)}." if accuracy else f"{text}."


def format_input_statistics(summary: dict[str, Any]) -> Iterator[str]:
    """Yield one line per input with its read, used and dropped counts."""
    if pixels := summary.get("pixels"):
        drop_counts = {"no data or masked": pixels["no_data"], OUTLIER_REASON: pixels.get("unlike")}
        yield _format_row_counts("Image", summary["input"], build_row_counts(pixels["labelled"], drop_counts), "pixel")
    else:
        yield _format_row_counts("Parcels", summary["input"], summary["parcels"], "row")
    if imagery := summary.get("imagery"):
        yield _format_row_counts("Image", imagery["name"], imagery, "parcel")
    for role, entry in (("Labels", summary.get("labels")), ("Test", summary.get("test"))):
        if entry:
            name, pixels = entry.get("name"), entry.get("pixels", entry)
            if geometry_counts := entry.get("shapes"):
                yield _format_row_counts(role, name, geometry_counts, "shape")
            yield _format_row_counts(
                "  Within them" if geometry_counts else role, None if geometry_counts else name, pixels, "pixel"
            )


def _format_row_counts(role: str, name: str | None, row_counts: dict[str, Any], noun: str) -> str:
    return format_input_row_counts(f"{role} {name}" if name else role, row_counts["used"], row_counts["dropped"], noun)


def format_scores(accuracy: dict[str, Any]) -> str:
    """Format the kappa and macro F1 of the summary entry `accuracy`."""
    kappa = "undefined" if accuracy["kappa"] is None else f"{accuracy['kappa']:.2f}"
    return f"kappa {kappa}, macro F1 {accuracy['macro_f1']:.2f}"


@dataclass(frozen=True)
class Classification(Result):
    """The result of `classify`."""

    def __str__(self) -> str:
        summary = self.summary
        blocks = (
            [format_summary_line(summary)],
            self._format_class_table(summary),
            _format_details(summary),
            format_input_statistics(summary),
        )
        return join_blocks(*blocks, [f"Report: {self.report}"])

    def _format_class_table(self, summary: dict[str, Any]) -> Iterator[str]:
        """Yield the per-class accuracy table, since overall accuracy hides errors in rare classes."""
        if not summary["accuracy"]:
            return
        rows = sorted(read_parquet(self.directory, ACCURACY).to_pylist(), key=lambda row: -row["support"])
        yield "      Labels   Found   Right  Class"
        for row in rows[:_MAX_PRINTED_CLASSES]:
            recall, precision = format_percent(row["recall"]), format_percent(row["precision"])
            yield f"  {row['support']:10,} {recall:>7} {precision:>7}  {format_class(row['label'], summary)}"
        if len(rows) > _MAX_PRINTED_CLASSES:
            yield f"  and {len(rows) - _MAX_PRINTED_CLASSES:,} more, in the report"
        yield f"  Over all classes: {format_scores(summary['accuracy'])}."


def _format_details(summary: dict[str, Any]) -> Iterator[str]:
    if not summary["accuracy"] and "test" not in summary:
        yield "Accuracy was not measured" + (": pass --test." if summary["kind"] == "images" else ".")
    if baseline := summary.get("baseline"):
        yield f"ISODATA reaches {format_percent(baseline['overall'])} ({format_scores(baseline)})."
    yield f"Recipe: {summary['recipe']['in_words']}."
    if summary["unused_regions"]:
        yield f"Regions that no rule needs: {format_names(summary['unused_regions'])}."
    if summary["kind"] == "images":
        yield "The map is landuse.tif, and its rules are in rules.txt."
        return
    yield f"Features: {format_names(summary['features'], 12)}."
    if excluded_columns := summary.get("left_out"):
        yield f"Not features: {format_names((f'{name} ({reason})' for name, reason in excluded_columns.items()), 8)}."
    filled_count = format_count(summary["filled"], "blank label")
    yield f"{filled_count} filled in (predictions.parquet), by the rules in rules.txt."
    if "suspects" in summary:
        strong_clause = f", {summary['strong_suspects']:,} of them strongly" if summary.get("strong_suspects") else ""
        suspect_count = format_count(summary["suspects"], "recorded label")
        yield f"{suspect_count} in doubt{strong_clause} (suspects.parquet, the worst first)."
