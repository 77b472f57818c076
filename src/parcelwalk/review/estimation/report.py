"""The HTML report of `estimate`."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from parcelwalk.io.write.tables import read_json, read_parquet
from parcelwalk.quality.survey.measures import format_estimate
from parcelwalk.reporting.page import Page
from parcelwalk.reporting.style import PALETTE
from parcelwalk.review.estimation.result import (
    OVERALL_LABELS,
    EstimateRows,
    format_class_rows,
    format_input_statistics,
    format_summary_line,
    list_classes,
    read_estimates,
)
from parcelwalk.schemas.estimation import ERROR_MATRIX, ESTIMATES, STRATA, VISITS

_MAX_CHARTED_CLASSES = 30
_METHOD = (
    "Each observed unit is weighted by the size of its stratum. Ranges are 95% confidence intervals, combined from a "
    "binomial interval per stratum. They are not symmetric, and stay wide for a rare class that the sample could have "
    "missed. They allow for the chance of the draw, and not for mistakes in the observations."
)


def write_report(result_directory: Path) -> None:
    """Write `report.html` from the tables and summary in `result_directory`."""
    summary, estimates = read_json(result_directory / "summary.json"), read_estimates(result_directory)
    page = Page(f"Estimates from {summary['input']}").add_lead(format_summary_line(summary, estimates))
    for note in summary["notes"]:
        page.add_note(note)
    cards: dict[str, Any] = {}
    for measure, label in OVERALL_LABELS.items():
        if (measure, None) in estimates:
            value, _, interval = format_estimate(estimates[measure, None]).partition(" (")
            cards[label] = value, interval.removesuffix(")")
    page.add_metrics(cards)
    if list_classes(estimates):
        _add_classes_section(page, result_directory, estimates)
    if "visits" in summary:
        page.add_section(
            "Visits",
            "The latest outcome of each listed parcel that was visited. Inspectors choose these parcels, so the shares "
            "describe the visits, and not the whole worklist.",
        )
        columns = {
            "source_label": "Source",
            "target_label": "Target",
            "confirmed": "Confirmed",
            "dismissed": "Dismissed",
        }
        page.add_table(
            read_parquet(result_directory, VISITS),
            name="visits",
            columns=columns | {"revisit": "To revisit", "confirmation_rate": "Share that confirm"},
            percent_columns=["confirmation_rate"],
            bar_columns=["confirmation_rate"],
        )
    if (result_directory / f"{STRATA.name}.parquet").exists():
        strata = read_parquet(result_directory, STRATA)
        columns = {
            "stratum": "Stratum",
            "unit_count": "Units",
            "sampled_count": "Sampled",
            "observed_count": "Observed",
        }
        page.add_section("Sample", _METHOD).add_table(strata, name="strata", columns=columns)
    page.add_section("What was read").add_bullets(format_input_statistics(summary))
    page.write_html(result_directory / "report.html")


def _build_interval_trace(estimates: EstimateRows, measure: str, classes: list[str], offset: float) -> dict[str, Any]:
    """Return a Plotly trace with a marker and an error bar for each of `classes` that has a value of `measure`."""
    rows = {index: row for index, name in enumerate(classes) if (row := estimates[measure, name])["value"] is not None}
    return {
        "type": "scatter",
        "mode": "markers",
        "x": [row["value"] for row in rows.values()],
        "y": [index + offset for index in rows],
        "text": [f"{row['class']}: {format_estimate(row)}" for row in rows.values()],
        "hovertemplate": "%{text}<extra></extra>",
        "error_x": {
            "array": [row["upper"] - row["value"] for row in rows.values()],
            "arrayminus": [row["value"] - row["lower"] for row in rows.values()],
            "width": 0,
        },
    }


def _add_classes_section(page: Page, result_directory: Path, estimates: EstimateRows) -> None:
    page.add_section(
        "Classes",
        "The size of a class is its true size, corrected for the map's errors. User's accuracy is the share of the "
        "mapped class that is right. Producer's accuracy is the share of the true class that the map finds.",
    )
    header, *rows = format_class_rows(estimates)
    table = pa.table(list(map(list, zip(*rows, strict=True))), names=header)
    page.add_table(table, name="classes", columns={name: name for name in header})
    classes = list_classes(estimates)[:_MAX_CHARTED_CLASSES]
    traces = [
        _build_interval_trace(estimates, measure, classes, offset)
        | {"name": name, "marker": {"color": colour, "size": 9}}
        for measure, name, offset, colour in (
            ("users_accuracy", "User's accuracy", -0.15, PALETTE[0]),
            ("producers_accuracy", "Producer's accuracy", 0.15, PALETTE[1]),
        )
    ]
    class_axis = {"tickvals": range(len(classes)), "ticktext": classes, "range": [len(classes) - 0.5, -0.5]}
    layout = {
        "height": 130 + 40 * len(classes),
        "xaxis": {"tickformat": ".0%", "range": [-0.02, 1.02]},
        "yaxis": class_axis | {"zeroline": False, "showgrid": False},
        "showlegend": True,
    }
    page.add_chart(
        {"data": traces, "layout": layout},
        data=read_parquet(result_directory, ESTIMATES),
        name="estimates",
        caption="Accuracies with their 95% confidence intervals, the largest classes first.",
    )
    matrix = read_parquet(result_directory, ERROR_MATRIX).sort_by([("proportion", "descending")])
    columns = {"map_class": "Map class", "reference_class": "Reference class", "sample_count": "Sampled units"}
    page.add_heading("Error matrix").add_table(
        matrix,
        name="error_matrix",
        columns=columns | {"proportion": "Share of the population"},
        percent_columns=["proportion"],
        bar_columns=["proportion"],
    )
