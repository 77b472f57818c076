"""The HTML report of a classification: the map, the accuracy, the rules and the U-matrix."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from parcelwalk.classify.engine.arrays import normalize_rows
from parcelwalk.classify.result import (
    format_basis,
    format_class,
    format_input_statistics,
    format_scores,
    format_summary_line,
)
from parcelwalk.core.formatting import format_percent
from parcelwalk.errors import format_names
from parcelwalk.io.write.tables import read_json, read_parquet
from parcelwalk.reporting.page import Page
from parcelwalk.reporting.style import BLUES
from parcelwalk.schemas.classify import ACCURACY, CLUSTERS, CONFUSION, LEGEND, RULES, TRIALS

_MAX_LISTED_SUSPECTS = 500
_MAX_ANNOTATED_CLASSES = 14
_U_MATRIX_COLOUR_SCALE = [[0, "#fbf7ee"], [1, "#c99a54"]]


class ScenePreviews(NamedTuple):
    """PNG images of a scene's colour composite and its land-use map."""

    composite: bytes
    landuse: bytes


def write_report(result_directory: Path, previews: ScenePreviews | None = None) -> None:
    """Write `report.html` from the tables and summary in `result_directory`. Images also have `previews`."""
    summary = read_json(result_directory / "summary.json")
    page = Page(f"Land use of {summary['input']}", summary["recipe"]["in_words"]).add_lead(format_summary_line(summary))
    for note in summary["notes"]:
        page.add_note(note)
    accuracy = summary["accuracy"] or {}
    page.add_metrics(
        {
            "Accuracy": (format_percent(accuracy["overall"]), format_basis(accuracy)) if accuracy else None,
            "Kappa": None if accuracy.get("kappa") is None else f"{accuracy['kappa']:.2f}",
            "Rules": (summary["rules"], f"on {summary['clusters']} clusters"),
            "Blank labels filled in": summary.get("filled"),
            "Labels in doubt": (summary["suspects"], f"{summary['strong_suspects']:,} of them strongly")
            if "suspects" in summary
            else None,
        }
    )
    if previews:
        _add_map_section(page, result_directory, summary, previews)
    _add_rules_section(page, result_directory, summary)
    if accuracy:
        _add_accuracy_section(page, result_directory, summary)
    if "suspects" in summary:
        _add_suspects_section(page, result_directory, summary)
    _add_clusters_section(page, result_directory, summary)
    _add_method_section(page, result_directory, summary)
    page.add_section("What was read").add_bullets(line.strip() for line in format_input_statistics(summary))
    page.write_html(result_directory / "report.html")


def _append_class_names(table: pa.Table, summary: dict[str, Any], *columns: str) -> pa.Table:
    """Return `table` with the display name, where known, appended to each class code in `columns`."""
    for column in columns:
        names = pa.array([format_class(code, summary) for code in table[column].to_pylist()], pa.string())
        table = table.set_column(table.column_names.index(column), column, names)
    return table


def _add_map_section(page: Page, result_directory: Path, summary: dict[str, Any], previews: ScenePreviews) -> None:
    legend, display = read_parquet(result_directory, LEGEND), summary["display"]
    colours = dict(zip(legend["label"].to_pylist(), legend["colour"].to_pylist(), strict=True))
    caption = f"{format_names(display['bands'])} as red, green and blue"
    if display["optimum_index_factor"] is not None:
        caption += f": the three bands with the highest Optimum Index Factor, {display['optimum_index_factor']:.4g}"
    page.add_section("Map").add_image(previews.composite, f"{caption}.").add_image(
        previews.landuse, "Land use.", legend=colours
    )
    table = legend.append_column(
        "share", pa.array(normalize_rows(np.array(legend["pixels"].to_pylist())), from_pandas=True)
    )
    columns = {"value": "Value", "label": "Class", "pixels": "Pixels", "share": "Share"}
    page.add_table(table, name="legend", columns=columns, percent_columns=["share"], bar_columns=["share"])


def _add_rules_section(page: Page, result_directory: Path, summary: dict[str, Any]) -> None:
    page.add_section(
        "Rules",
        "The first rule that matches decides. Support and confidence describe the training labels, and are not the "
        "accuracy. To correct a rule, edit rules.txt and run classify again with --model.",
    )
    columns = {"rule": "Rule", "conditions": "If", "label": "Then", "description": "Its clusters have"}
    columns |= {"support": "Support", "confidence": "Confidence"}
    rules = _append_class_names(read_parquet(result_directory, RULES), summary, "label")
    page.add_table(
        rules,
        name="rules",
        columns=columns,
        percent_columns=["confidence"],
        bar_columns=["confidence"],
        visible_row_count=20,
    )
    if (size := summary["recipe"]["smoothing"]) > 1:
        page.add_paragraph(
            f"After the rules, each pixel takes the commonest class of the {size}×{size} pixels around it."
        )


def _add_accuracy_section(page: Page, result_directory: Path, summary: dict[str, Any]) -> None:
    accuracy = summary["accuracy"]
    intro = f"{format_percent(accuracy['overall'])} {format_basis(accuracy)}; {format_scores(accuracy)}."
    if accuracy["basis"] == "cross-validation":
        intro += " Each label was predicted by a recipe chosen, and rules made, without its block of ground."
    if "interval" in accuracy:
        intro += " Each label is weighted by the size of its stratum. estimates.parquet has every class's intervals."
    page.add_section("Accuracy", intro)
    if baseline := summary.get("baseline"):
        page.add_paragraph(
            f"ISODATA, with rules made as in the paper, reaches {format_percent(baseline['overall'])}; "
            f"{format_scores(baseline)}."
        )
    classes = _append_class_names(read_parquet(result_directory, ACCURACY), summary, "label")
    columns = {"label": "Class", "support": "Labels", "recall": "Found (producer's accuracy)"}
    page.add_table(
        classes,
        name="accuracy",
        columns=columns | {"precision": "Right (user's accuracy)", "f1": "F1"},
        percent_columns=["recall", "precision"],
        bar_columns=["recall", "precision"],
    )
    cells = _append_class_names(read_parquet(result_directory, CONFUSION), summary, "label", "predicted")
    names = list(dict.fromkeys([*classes["label"].to_pylist(), *cells["predicted"].to_pylist()]))
    counts = np.zeros((len(classes), len(names)))
    for cell in cells.to_pylist():
        counts[names.index(cell["label"]), names.index(cell["predicted"])] = cell["count"]
    heatmap = {
        "type": "heatmap",
        "x": names,
        "y": names[: len(classes)],
        "z": normalize_rows(counts),
        "text": [[f"{count:,.0f}" if count else "" for count in row] for row in counts],
        "texttemplate": "%{text}" if len(names) <= _MAX_ANNOTATED_CLASSES else "",
        "hovertemplate": "Recorded %{y}, predicted %{x}: %{text} (%{z:.1%})<extra></extra>",
        "colorscale": BLUES,
        "zmin": 0,
        "zmax": 1,
        "colorbar": {"tickformat": ".0%", "thickness": 12},
    }
    layout = {
        "height": min(220 + 32 * len(classes), 900),
        "xaxis": {"title": {"text": "Predicted"}, "type": "category", "showgrid": False},
        "yaxis": {"title": {"text": "Recorded"}, "type": "category", "autorange": "reversed", "showgrid": False},
    }
    caption = "The confusion matrix. The colour is the share of each row."
    page.add_chart({"data": [heatmap], "layout": layout}, data=cells, name="confusion", caption=caption)


def _add_suspects_section(page: Page, result_directory: Path, summary: dict[str, Any]) -> None:
    page.add_section(
        "Labels in doubt",
        "Rules made without these parcels or their neighbours give another class. Doubt is the share of like parcels "
        "that have that class, less the share that have the recorded one, scaled down as far as held-out "
        "labels prove the rules too sure. Over a half is strong. suspects.parquet has them all.",
    )
    titles = {
        "rank": "Rank",
        "row": "Row",
        "key": "Id",
        "recorded": "Recorded",
        "predicted": "Predicted",
        "doubt": "Doubt",
    }
    with pq.ParquetFile(result_directory / "suspects.parquet") as file:
        columns = {name: title for name, title in titles.items() if name in file.schema_arrow.names}
        first_batch = next(file.iter_batches(_MAX_LISTED_SUSPECTS, columns=list(columns)), None)
    if first_batch is None:
        page.add_paragraph("None.")
        return
    table = _append_class_names(pa.table(first_batch), summary, "recorded", "predicted")
    page.add_table(
        table, name="suspects", columns=columns, percent_columns=["doubt"], bar_columns=["doubt"], visible_row_count=10
    )


def _add_clusters_section(page: Page, result_directory: Path, summary: dict[str, Any]) -> None:
    clusters = _append_class_names(read_parquet(result_directory, CLUSTERS), summary, "label")
    rows = clusters.to_pylist()
    height, width = rows[-1]["grid_row"], rows[-1]["grid_column"]

    def reshape_to_grid(values: list[Any]) -> list[list[Any]]:
        return [values[start : start + width] for start in range(0, len(values), width)]

    heatmap = {
        "type": "heatmap",
        "z": reshape_to_grid([row["distance"] for row in rows]),
        "text": reshape_to_grid([f"{row['cluster']}\n{(row['label'] or '')[: 110 // width]}" for row in rows]),
        "customdata": reshape_to_grid(
            [f"Cluster {row['cluster']}: {row['label'] or 'idle'}\n{row['description']}" for row in rows]
        ),
        "texttemplate": "%{text}",
        "textfont": {"size": 11},
        "hovertemplate": "%{customdata}<extra></extra>",
        "colorscale": _U_MATRIX_COLOUR_SCALE,
        "xgap": 2,
        "ygap": 2,
        "colorbar": {"thickness": 12},
    }
    layout = {
        "height": 90 + 48 * height,
        "xaxis": {"visible": False},
        "yaxis": {"visible": False, "autorange": "reversed"},
    }
    caption = "The U-matrix. Each cell is a cluster, with its general class: the darker, the less like its neighbours."
    page.add_section("Clusters").add_chart(
        {"data": [heatmap], "layout": layout}, data=clusters, name="u_matrix", caption=caption
    )
    columns = {"cluster": "Cluster", "label": "Class", "description": "It has", "support": "Support"}
    page.add_table(clusters, name="clusters", columns=columns, visible_row_count=8)


def _add_method_section(page: Page, result_directory: Path, summary: dict[str, Any]) -> None:
    page.add_section("How it was made", f"Learnt from {format_names(summary['features'])}.")
    details = []
    if excluded_columns := summary.get("left_out"):
        details.append(
            f"Not features: {format_names(f'{name} ({reason})' for name, reason in excluded_columns.items())}."
        )
    if summary["unused_regions"]:
        details.append(f"Regions that no rule needs: {format_names(summary['unused_regions'])}.")
    if "outside" in summary:
        details.append(
            f"{format_percent(summary['outside']['share'])} of the input is unlike the training data, "
            "where 1% is usual."
        )
    if details:
        page.add_bullets(details)
    if (result_directory / "trials.parquet").exists():
        columns = {"recipe": "Recipe", "accuracy": "Accuracy", "macro_f1": "Macro F1", "is_chosen": "Chosen"}
        caption = "The recipes that were cross-validated. A change is kept only if its gain exceeds its standard error."
        caption += " The winner's score is partly luck, and so is not the accuracy."
        page.add_table(
            read_parquet(result_directory, TRIALS),
            name="trials",
            columns=columns,
            percent_columns=["accuracy"],
            caption=caption,
        )
