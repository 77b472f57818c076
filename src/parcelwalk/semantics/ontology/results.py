"""The return types of the ontology API functions, and their text formatting."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from parcelwalk.core.formatting import format_count, format_input_row_counts, join_blocks
from parcelwalk.core.results import Result
from parcelwalk.errors import format_names
from parcelwalk.semantics.ontology.model import KINDS

if TYPE_CHECKING:
    from pandas import DataFrame

_UNIT_BY_INPUT = {"text": "sentence", "match": "class pair"}
_MAX_LINES = 20


def format_parsing_notes(summary: dict[str, Any]) -> list[str]:
    """Return lines that describe the row orientation, mark values and ignored columns in `summary`."""
    lines = []
    if "rows" in summary:
        other_kind = "entities" if summary["rows"] == "actions" else "actions"
        lines.append(f"The rows were read as {summary['rows']}. If they are {other_kind}, pass --rows {other_kind}.")
    if summary.get("marks"):
        lines.append(f"Marks: {format_names(f'{mark} = {value:g}' for mark, value in summary['marks'].items())}.")
    if summary.get("ignored_columns"):
        lines.append(f"Columns left out: {format_names(summary['ignored_columns'])}.")
    return lines


def format_input_counts(summary: dict[str, Any]) -> list[str]:
    """Return a line with the used and dropped sentence or row counts, or no line for Turtle input."""
    if "read" not in summary:
        return []
    dropped = {reason: count for reason, count in summary["dropped"].items() if count}
    return [
        format_input_row_counts(summary["name"], summary["used"], dropped, _UNIT_BY_INPUT.get(summary["input"], "row"))
    ]


def format_summary_line(summary: dict[str, Any]) -> str:
    """Return one sentence with the entity, action and link counts in `summary`."""
    zero_link_note = f", {summary['ruled_out']:,} of them with probability 0" * bool(summary["ruled_out"])
    return (
        f"{summary['name']} gives {format_count(summary['entities'], 'entity', 'entities')}, "
        f"{format_count(summary['actions'], 'action')} and {format_count(summary['links'], 'link')}{zero_link_note}."
    )


@dataclass(frozen=True)
class BuildResult(Result):
    """A built ontology. Its tables are `concepts` and `links`."""

    def __str__(self) -> str:
        summary = self.summary
        return join_blocks(
            [format_summary_line(summary)],
            format_parsing_notes(summary),
            format_input_counts(summary),
            [f"Report: {self.report}"],
        )


@dataclass(frozen=True)
class EntityComparison:
    """The return value of `ontology_compare`: the scores of every ordered pair of entities."""

    pairs: pa.Table
    summary: dict[str, Any]
    """`sources`, `targets`, `thin_entities`; across two ontologies also `shared_actions` and `unshared_actions`."""
    file: Path | None = None

    def table(self) -> DataFrame:
        """Return `pairs` as a DataFrame."""
        return self.pairs.to_pandas()

    def __str__(self) -> str:
        summary = self.summary
        summary_line = f"Compared {format_count(summary['sources'], 'entity', 'entities')} with {summary['targets']:,}."
        lines, notes = [], []
        if shared_actions := summary.get("shared_actions"):
            notes.append(f"Actions that they share ({len(shared_actions):,}): {format_names(shared_actions, 12)}.")
            for side, names in summary["unshared_actions"].items():
                if names:
                    notes.append(f"Left out, as only the {side} has them ({len(names):,}): {format_names(names, 12)}.")
        if low_evidence_entities := summary["thin_entities"]:
            notes.append(
                f"Too little is said to find a best match for ({len(low_evidence_entities):,}): "
                f"{format_names(low_evidence_entities, 12)}."
            )
        best_rows_by_source: dict[str, list[dict[str, Any]]] = {}
        for row in self.pairs.filter(self.pairs["is_best"]).to_pylist():
            best_rows_by_source.setdefault(row["source"], []).append(row)
        displayed = list(best_rows_by_source.items())[:_MAX_LINES]
        width = max((len(source) for source, _ in displayed), default=0)
        lines += [
            f"The most similar{f', for the first {len(displayed)}' * (len(best_rows_by_source) > len(displayed))}:"
        ] * bool(displayed)
        for source, rows in displayed:
            lines.append(
                f"  {source:<{width}}  {rows[0]['similarity']:.2f}  {format_names((row['target'] for row in rows), 4)}"
            )
        return join_blocks([summary_line], lines, notes, [f"Written: {self.file}"] if self.file else [])


@dataclass(frozen=True)
class SimilarityRanking:
    """The `concepts` ranked by descending similarity to `concept`. `str` shows the `top` most and least similar."""

    concept: str
    concepts: pa.Table
    top: int
    has_insufficient_evidence: bool = False
    """Whether the text has insufficient evidence on `concept` for a reliable ranking."""

    def table(self) -> DataFrame:
        """Return the full ranking as a DataFrame."""
        return self.concepts.to_pandas()

    def __str__(self) -> str:
        all_rows, blocks = self.concepts.to_pylist(), []
        for kind, plural in zip(KINDS, ("entities", "actions"), strict=True):
            rows = [row for row in all_rows if row["kind"] == kind and not row["is_thin"]]
            top_rows = [row for row in rows[: self.top] if row["similarity"] > 0]
            for superlative, displayed_rows in (("most", top_rows), ("least", rows[len(top_rows) :][::-1][: self.top])):
                if displayed_rows and not (self.has_insufficient_evidence and kind == "entity"):
                    blocks.append(
                        [
                            f"The {plural} {superlative} similar to {self.concept}:",
                            *map(_format_ranking_row, displayed_rows),
                        ]
                    )
        if self.has_insufficient_evidence:
            blocks.insert(0, [f"The text says too little about what {self.concept} allows to compare it with others."])
        elif low_evidence_entities := [row["concept"] for row in all_rows if row["is_thin"]]:
            blocks.append(
                [
                    f"Too little is said to compare these ({len(low_evidence_entities):,}): "
                    f"{format_names(low_evidence_entities, 12)}."
                ]
            )
        return join_blocks(*blocks) or f"There is nothing to compare {self.concept} with."


def _format_ranking_row(row: dict[str, Any]) -> str:
    label = "" if row["label"] == row["concept"] else f" ({row['label']})"
    return f"  {row['similarity']:.3f}  {row['concept']}{label}"
