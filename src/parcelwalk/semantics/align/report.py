"""Build the HTML report of an alignment from the files in its result directory."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from parcelwalk.core.formatting import format_percent
from parcelwalk.errors import format_names
from parcelwalk.io.write.tables import read_json, read_parquet
from parcelwalk.reporting.page import Page
from parcelwalk.reporting.style import get_colour
from parcelwalk.schemas import align as schemas
from parcelwalk.semantics.align.result import (
    Summary,
    format_class_counts,
    format_language_notes,
    format_ranking_results,
    format_summary_line,
)

BORDERLINE_MARGIN = 0.01
_MAX_ROWS = 5000
_PAIR_COLUMNS = {"source_label": "Source", "target_label": "Target"}
_QUESTIONS = {"equivalence": "Are the two the same class?", "subsumption": "Does the source belong in the target?"}


def _add_mapping_sections(page: Page, result_directory: Path) -> None:
    crosswalk, candidates = (
        read_parquet(result_directory, schemas.CROSSWALK),
        read_parquet(result_directory, schemas.CANDIDATES),
    )
    measures = [column.name for column in schemas.MEASURES if column.name in candidates.column_names]
    keys = ["source", "target"]
    indexed_crosswalk = crosswalk.append_column("row", pa.array(range(crosswalk.num_rows), pa.int64()))
    table = indexed_crosswalk.join(candidates.select([*keys, *measures]), keys).sort_by("row").drop_columns("row")
    mapping_columns = {"source_label": "Source", "relation": "Relation", "target_label": "Target", "score": "Score"}
    mapping_columns |= {"margin": "Lead", "reason": "Why"}
    page.add_section(
        "Mappings",
        "“Narrower” says that the source lies within the target. “Why” gives what the measures add to an equivalence, "
        "or how they set the target apart from the runner-up. The download has every measure.",
    )
    table = table.set_column(table.column_names.index("margin"), "margin", pc.round(table["margin"], 3))
    page.add_table(
        table,
        name="mappings",
        columns=mapping_columns,
        bar_columns=["score"],
        max_row_count=_MAX_ROWS,
        empty_text="No pair was accepted.",
    )
    borderline = table.filter(pc.less(table["margin"], BORDERLINE_MARGIN)).sort_by("margin")
    page.add_section("Close calls", f"These lead the runner-up by less than {BORDERLINE_MARGIN}. Check them first.")
    page.add_table(
        borderline,
        name="close_calls",
        columns=mapping_columns,
        bar_columns=["score"],
        visible_row_count=8,
        max_row_count=300,
    )
    top_candidates = candidates.filter(pc.equal(candidates["rank"], 1))
    unmatched = top_candidates.filter(
        pc.invert(pc.is_in(top_candidates["source"], crosswalk["source"].combine_chunks()))
    )
    page.add_section("Without a partner", "The best targets of these source classes have too little evidence.")
    columns = {"source_label": "Source", "target_label": "Best target", "score": "Score"}
    page.add_table(unmatched, name="without_partner", columns=columns, visible_row_count=8, max_row_count=300)


def _add_area_overlap_sections(page: Page, result_directory: Path) -> None:
    page.add_section(
        "Name and area conflicts",
        "These pairs agree in name, yet share less than half of either class's area. A code may have changed its "
        "meaning, or one record may be out of date.",
    )
    shares = {"source_share": "Of the source", "target_share": "Of the target"}
    columns = {**_PAIR_COLUMNS, **shares, "usual_target": "The source mostly lies in"}
    page.add_table(
        read_parquet(result_directory, schemas.CONFLICTS), name="conflicts", columns=columns, percent_columns=shares
    )
    page.add_section("Rare classes", "These have too few parcels to be mapped by area, so mostly their names decide.")
    columns = {"side": "Rare side", **_PAIR_COLUMNS, "parcels": "Parcels", "score": "Score"}
    page.add_table(
        read_parquet(result_directory, schemas.PROPOSALS), name="proposals", columns=columns, bar_columns=["score"]
    )


def _add_properties_section(page: Page, result_directory: Path) -> None:
    page.add_section("Properties", "These agree in name, and nothing in their domains and ranges sets them apart.")
    columns = {**_PAIR_COLUMNS, "kind": "Kind", "score": "Score"}
    page.add_table(
        read_parquet(result_directory, schemas.PROPERTIES), name="properties", columns=columns, bar_columns=["score"]
    )


def _add_curve_chart(page: Page, name: str, curves: Mapping[str, list[list[float]]], caption: str) -> None:
    order = [column.name for column in schemas.MEASURES]
    traces = [
        {
            "type": "scatter",
            "mode": "lines+markers",
            "name": measure,
            "x": values,
            "y": utilities,
            "line": {"color": get_colour(order.index(measure) + 1), "dash": "dash" if index % 2 else "solid"},
        }
        for index, (measure, (values, utilities)) in enumerate(sorted(curves.items(), key=lambda item: -item[1][1][-1]))
    ]
    rows = [
        {"measure": measure, "value": value, "utility": utility}
        for measure, axes in curves.items()
        for value, utility in zip(*axes, strict=True)
    ]
    titles = {"xaxis": {"title": {"text": "The measure's value"}}, "yaxis": {"title": {"text": "Utility added"}}}
    figure = {"data": traces, "layout": {"height": 320, "showlegend": True, **titles}}
    page.add_chart(figure, data=pa.Table.from_pylist(rows), name=name, caption=caption)


def _add_utility_section(page: Page, result_directory: Path, summary: Summary) -> None:
    page.add_section(
        "Utility curves",
        "Each curve says what a measure adds to a pair's utility. A pair whose equivalence utility reaches "
        f"{summary['equivalence_bar']:.2f} is equivalent, unless a better pair takes one of its classes. "
        "The subsumption utility ranks the rest.",
    )
    for question, question_text in _QUESTIONS.items():
        page.add_heading(f"{question.capitalize()}: {question_text[0].lower()}{question_text[1:]}")
        _add_curve_chart(page, f"{question}_curves", summary["utilities"][question], "The curves in use")
        if fit_summary := summary["rankings"].get(question):
            page.add_note(
                format_ranking_results(summary)[question], "good" if fit_summary["is_consistent"] else "warning"
            )
            caption = "The curves fitted to the ranking. Those in use are their mean with the defaults."
            _add_curve_chart(page, f"{question}_fitted", fit_summary["curves"], caption)
            ranked = read_parquet(result_directory, schemas.RANKED)
            columns = {"rank": "Rank", **_PAIR_COLUMNS, "utility": "Fitted utility", "error": "Shortfall"}
            question_rows = ranked.filter(pc.equal(ranked["question"], question))
            page.add_table(question_rows, name=f"{question}_ranking", columns=columns, visible_row_count=20)


def _add_method_section(page: Page, summary: Summary) -> None:
    page.add_section("How it was made")
    notes = [
        f"Sentence model: {summary['model']}, applied to {summary['embedded']}."
        if summary["model"]
        else "No sentence model was used.",
        "WordNet was used." if summary["has_wordnet"] else "WordNet was not used.",
    ]
    blocking = summary["blocking"]
    if "kept" in blocking:
        notes.append(
            f"Fuzzy blocking was {'used' if blocking['method'] == 'fuzzy' else 'evaluated and rejected'}: it compares "
            f"{format_percent(blocking['compared'])} of all pairs, and in a sample retains "
            f"{format_percent(blocking['kept'])} of the best targets."
        )
    notes += format_class_counts(summary)
    for side_summary in (summary["source"], summary["target"]):
        if side_summary["only_on_ground"]:
            notes.append(
                f"{side_summary['name']} lacks these classes of the match result: "
                f"{format_names(side_summary['only_on_ground'])}."
            )
    page.add_bullets(notes)
    used_measures = [
        measure
        for measure in schemas.MEASURES
        if any(measure.name in curves for curves in summary["utilities"].values())
    ]
    meanings = pa.table(
        {
            "measure": [measure.name for measure in used_measures],
            "meaning": [measure.description for measure in used_measures],
        }
    )
    page.add_table(meanings, name="measures", columns={"measure": "Measure", "meaning": "What it says"})


def write_report(result_directory: Path) -> Path:
    """Write `report.html` in `result_directory`, and return its path."""
    summary = read_json(result_directory / "summary.json")
    page = Page("Alignment", f"{summary['source']['name']} to {summary['target']['name']}").add_lead(
        format_summary_line(summary)
    )
    sides = {
        f"{side.capitalize()} classes": (summary[side]["used"], f"{summary[side]['aligned']:,} with a partner")
        for side in ("source", "target")
    }
    page.add_metrics({**sides, **{relation.capitalize(): count for relation, count in summary["relations"].items()}})
    for note in format_language_notes(summary):
        page.add_note(note)
    _add_mapping_sections(page, result_directory)
    if "conflicts" in summary:
        _add_area_overlap_sections(page, result_directory)
    if "properties" in summary:
        _add_properties_section(page, result_directory)
    _add_utility_section(page, result_directory, summary)
    _add_method_section(page, summary)
    if (result_directory / "checks.json").is_file():
        page.add_section("Checks").add_check_results(read_json(result_directory / "checks.json")["checks"])
    return page.write_html(result_directory / "report.html")
