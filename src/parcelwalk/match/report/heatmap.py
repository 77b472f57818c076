"""Plot the cross-tabulation as a heat map, ordered by group."""

from itertools import groupby
from typing import Any

import numpy as np

from parcelwalk.core.formatting import format_number
from parcelwalk.match.report.result_view import Array, ResultView, build_update_menus
from parcelwalk.reporting.page import Page
from parcelwalk.reporting.style import BLUES, get_colour

_MAX_CLASSES = 320
_MAX_ANNOTATED_COLUMNS, _MAX_ANNOTATED_ROWS = 24, 120
_MAX_INTERACTIVE_CELLS = 10_000


def _format_compact_number(value: float) -> str:
    for magnitude, suffix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= 0.9995 * magnitude:
            return f"{value / magnitude:.3g}{suffix}"
    return format_number(value) if value else ""


def _compute_group_spans(view: ResultView, class_indices: Array) -> dict[int | None, tuple[float, float]]:
    """Return the axis interval of each group, given `class_indices` ordered by group."""
    spans, start = {}, 0
    for group, members in groupby(view.groups[class_index] for class_index in class_indices):
        end = start + len(list(members))
        spans[group], start = (start - 0.5, end - 0.5), end
    return spans


def _build_group_outlines(view: ResultView, sources: Array, targets: Array) -> list[dict[str, Any]]:
    row_spans, column_spans = _compute_group_spans(view, sources), _compute_group_spans(view, targets)
    outlines = []
    for group in sorted(group for group in row_spans if group is not None and group in column_spans):
        (top, bottom), (left, right) = row_spans[group], column_spans[group]
        line = {"color": get_colour(group), "width": 2 if len(row_spans) <= 40 else 1}
        outlines.append({"type": "rect", "x0": left, "x1": right, "y0": top, "y1": bottom, "line": line})
    return outlines


def add_heatmap(page: Page, view: ResultView) -> None:
    """Add the Cross-tabulation section to `page`."""
    sources, targets = view.get_side_indices("source", _MAX_CLASSES), view.get_side_indices("target", _MAX_CLASSES)
    weights = view.aggregate_weights(list(sources), list(targets))
    source_totals, target_totals = view.weights[sources][:, None], view.weights[targets]
    denominators = {"Share of the source class": source_totals, "Share of the target class": target_totals}
    shares = {
        label: np.where(weights > 0, np.round(weights / denominator, 3), np.nan)
        for label, denominator in denominators.items()
    }
    is_annotated = len(targets) <= _MAX_ANNOTATED_COLUMNS and len(sources) <= _MAX_ANNOTATED_ROWS
    is_interactive = weights.size <= _MAX_INTERACTIVE_CELLS
    trace = {
        "type": "heatmap",
        "x": [view.short_names[class_index] for class_index in targets],
        "y": [view.short_names[class_index] for class_index in sources],
        "z": shares["Share of the source class"],
        "zmin": 0,
        "zmax": 1,
        "colorscale": BLUES,
        "colorbar": {"tickformat": ".0%", "thickness": 12, "lenmode": "pixels", "len": 160, "y": 1, "yanchor": "top"}
        | {"outlinewidth": 0},
        "hoverongaps": False,
        "hovertemplate": "%{y} → %{x}<br>%{z:.1%}" + (", %{customdata}" if is_interactive else "") + "<extra></extra>",
        "xgap": int(len(targets) <= 80),
        "ygap": int(len(sources) <= 80),
    }
    if is_interactive:
        trace["customdata"] = [
            [view.format_weight(value) if value else "" for value in row] for row in weights.tolist()
        ]
    if is_annotated:
        text = [[_format_compact_number(value) for value in row] for row in weights.tolist()]
        trace |= {"text": text, "texttemplate": "%{text}", "textfont": {"size": 11 if max(weights.shape) > 12 else 13}}

    axis = {"type": "category", "showgrid": False, "showline": True, "mirror": True}
    rows_height = min(max(len(sources) * 26, 140), max(860, len(sources) * 15 * (len(sources) <= _MAX_ANNOTATED_ROWS)))
    max_label_length = max(len(view.short_names[class_index]) for class_index in targets)
    layout = {
        "height": 130 + 4 * max_label_length + rows_height,
        "margin": {"t": 56},
        "xaxis": axis
        | {
            "title": {"text": "Target"},
            "tickfont": {"size": 11},
            "tickangle": -45 if max_label_length * len(targets) > 130 else 0,
        },
        "yaxis": axis | {"title": {"text": "Source"}, "tickfont": {"size": 11}, "autorange": "reversed"},
        "shapes": _build_group_outlines(view, sources, targets),
        "updatemenus": build_update_menus(
            {label: [{"z": [z]}] for label, z in shares.items()} if is_interactive else {}
        ),
    }
    caption = (
        "Colour is the share of the source class. " * (not is_interactive)
        + "Drag to zoom, and double-click to go back."
    )
    if len(sources) + len(targets) < len(view.classes):
        caption = f"The heaviest {len(sources)} source and {len(targets)} target classes. {caption}"
    intro = (
        f"How the {view.unit} fall among pairs of classes." if view.unit == "parcels" else "The weight of each pair."
    )
    outline_note = " Each frame is a group." if any(view.groups) else ""
    page.add_section("Cross-tabulation", intro + outline_note)
    page.add_chart(
        {"data": [trace], "layout": layout}, data=view.read_table("crosstab"), name="crosstab", caption=caption
    )
