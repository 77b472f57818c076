"""Plot the class embedding as a scatter chart, two dimensions at a time."""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from parcelwalk.match.report.dendrogram import build_class_markers, format_class_tooltip
from parcelwalk.match.report.result_view import Array, ResultView, build_update_menus, round_significant
from parcelwalk.reporting.page import Page
from parcelwalk.reporting.style import MUTED_COLOUR

_WIDTH, _HEIGHT = 900, 470
"""The approximate plot size in pixels, for detecting label collisions."""
_MAX_DIMENSION_PAIRS = 3
_MAX_LABELS = 80


def _scale_to_unit_square(points: Array) -> Array:
    spans = np.ptp(points, axis=0)
    scaled: Array = 0.5 + (points - points.min(axis=0) - spans / 2) / np.where(spans > 1e-9 * spans.max(), spans, 1)
    return scaled


def _compute_star_layout(is_source: Array) -> Array:
    """Return coordinates for a star-shaped component: the hub at the centre, and the leaves on a circle.

    The leaves are equidistant in the embedding, which no 2D projection can show.
    """
    is_leaf = is_source == (is_source.sum() > 1)
    angles = 2 * np.pi * np.cumsum(is_leaf) / is_leaf.sum()
    coordinates: Array = 0.5 + 0.5 * is_leaf[:, None] * np.column_stack([np.sin(angles), np.cos(angles)])
    return coordinates


def _arrange_panels(points: Array, components: Array, is_source: Array) -> tuple[Array, list[dict[str, Any]]]:
    """Return coordinates and outlines that give each connected component its own panel of a grid.

    Distances between components are undefined.
    """
    column_count = math.ceil(math.sqrt(components.max()))
    coordinates, outlines = np.zeros_like(points), []
    for component in range(components.max()):
        row, column = divmod(component, column_count)
        members = np.flatnonzero(components == component + 1)
        is_star = len(members) > 3 and is_source[members].sum() in (1, len(members) - 1)
        coordinates[members] = (
            0.16
            + 0.64 * (_compute_star_layout(is_source[members]) if is_star else _scale_to_unit_square(points[members]))
            + (column, -row)
        )
        corners = {"x0": column, "x1": column + 1, "y0": -row, "y1": 1 - row}
        outlines.append({"type": "rect", "layer": "below", "line": {"color": "#dfe4e8", "width": 1}, **corners})
    return coordinates, outlines if len(outlines) <= 100 else []


def _select_labels(view: ResultView, points: Array) -> list[str]:
    """Return a label per point, greedily by descending weight. A label that would overlap another is empty."""
    pixels, labels = (_scale_to_unit_square(points) * (_WIDTH, _HEIGHT)).tolist(), [""] * len(points)
    label_boxes: list[tuple[float, float, float]] = []
    for class_index in np.argsort(-view.weights, kind="stable").tolist():
        (x, y), half_width = pixels[class_index], 2 * len(view.short_names[class_index].encode("utf-16")) + 2
        if len(label_boxes) < _MAX_LABELS and all(
            abs(x - other_x) > half_width + other_half_width or abs(y - other_y) > 14
            for other_x, other_y, other_half_width in label_boxes
        ):
            label_boxes.append((x, y, half_width))
            labels[class_index] = view.short_names[class_index]
    return labels


def add_embedding(page: Page, view: ResultView) -> None:
    """Add the Embedding section to `page`."""
    points = np.array([row["embedding"] for row in view.classes])
    components, dimension_count = np.array([row["part"] for row in view.classes]), points.shape[1]
    is_disconnected, padded = components.max() > 1, np.column_stack([points, np.zeros(len(points))])
    button_updates: dict[str, list[dict[str, Any]]] = {}
    outlines: list[dict[str, Any]] = []
    for start in range(0, 1 if is_disconnected else min(dimension_count, 2 * _MAX_DIMENSION_PAIRS), 2):
        first_dimension = max(0, min(start, dimension_count - 2))
        projected = padded[:, first_dimension : first_dimension + 2]
        if is_disconnected:
            projected, outlines = _arrange_panels(projected, components, view.is_source)
        button_updates[f"Dimensions {first_dimension + 1} and {first_dimension + 2}"] = [
            {
                "x": [round_significant(projected[:, 0])],
                "y": [round_significant(projected[:, 1])],
                "text": [_select_labels(view, projected)],
            },
            {
                "xaxis.title.text": f"Dimension {first_dimension + 1}",
                "yaxis.title.text": f"Dimension {first_dimension + 2}",
            },
        ]
    class_indices = list(range(len(points)))
    sizes = np.round((8 if len(points) <= 200 else 5) + 14 * np.sqrt(view.weights / view.weights.max()), 1)
    trace = {
        **{name: values[0] for name, values in next(iter(button_updates.values()))[0].items()},
        "type": "scatter",
        "mode": "markers+text",
        "textposition": "top center",
        "textfont": {"size": 11, "color": MUTED_COLOUR},
        "cliponaxis": False,
        "customdata": [format_class_tooltip(view, class_index) for class_index in class_indices],
        "hovertemplate": "%{customdata}<extra></extra>",
        "marker": build_class_markers(view, class_indices)
        | {"size": sizes, "opacity": 0.8, "line": {"color": "#fff", "width": 1}},
    }
    layout = {
        "height": _HEIGHT + 130 if dimension_count > 1 or components.max() > 2 else 300,
        "margin": {"t": 56 if len(button_updates) > 1 else 30, "r": 30 if is_disconnected else 70},
        "xaxis": {"title": {"text": "Dimension 1"}, "visible": not is_disconnected},
        "yaxis": {"title": {"text": "Dimension 2"}, "visible": not is_disconnected and dimension_count > 1},
        "shapes": outlines,
        "updatemenus": build_update_menus(button_updates),
    }
    intro = "Classes that share much of their land lie close together. The hierarchy is built on these distances"
    intro += f", over all {dimension_count} dimensions." if dimension_count > 2 and not is_disconnected else "."
    if is_disconnected:
        intro += (
            f" The table falls into {components.max():,} parts that share no land, each drawn in a panel of its own."
        )
        intro += " A ring stands for classes that are all equally far apart."
    class_columns = {name: [row[name] for row in view.classes] for name in ("side", "code", "label", "group", "part")}
    table = pa.table(class_columns | {f"dimension_{axis + 1}": points[:, axis] for axis in range(dimension_count)})
    caption = "Circles are source classes and squares target classes, coloured by group. Point at one for its name."
    page.add_section("Embedding", intro).add_chart(
        {"data": [trace], "layout": layout}, data=table, name="embedding", caption=caption
    )
