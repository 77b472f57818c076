"""Plot the class hierarchy as a dendrogram, with a slider for the F threshold."""

from dataclasses import dataclass
from typing import Any

from markupsafe import Markup

from parcelwalk.core.formatting import format_percent
from parcelwalk.core.options import SIDES
from parcelwalk.match.report.result_view import ResultView
from parcelwalk.reporting.page import Page, load_asset
from parcelwalk.reporting.style import ALERT_COLOUR, BLUES, FAINT_COLOUR, MUTED_COLOUR, TEXT_COLOUR, get_colour

_MAX_LEAVES = 120
_MAX_CLASSES_WITH_MEMBER_LISTS = 300
"""Above this class count, the download gives the two children of each merge, and not its member classes."""

_SLIDER_HTML = Markup("""<div class="control" id="threshold">
<label>F threshold <input type="range" min="0" max="1" step="{step}" value="{value}"> <output></output></label>
<p aria-live="polite"></p><ul></ul></div>""")


@dataclass(frozen=True)
class _Branch:
    """A plotted merge. Node ids are the class indices, followed by the merges in order."""

    node: int
    x: int
    y: float
    child_positions: tuple[tuple[int, float], ...]


def _parse_children(view: ResultView, merges: list[dict[str, Any]]) -> list[list[int]]:
    """Return the node ids of the two children of each merge."""

    def parse_node_id(reference: str) -> int:
        kind, _, name = reference.partition(":")
        return len(view.classes) + int(name) - 1 if kind == "merge" else view.class_indices[kind, name]

    return [[parse_node_id(merge["first_part"]), parse_node_id(merge["second_part"])] for merge in merges]


def _compute_layout(
    class_count: int, children: list[list[int]], visible_classes: set[int]
) -> tuple[list[int], list[_Branch]]:
    """Return `visible_classes` in top-to-bottom order, and the merges that have a visible class under both children."""
    leaves, stack = [], [class_count + len(children) - 1]
    while stack:
        if (node := stack.pop()) >= class_count:
            stack += children[node - class_count][::-1]
        elif node in visible_classes:
            leaves.append(node)
    subtree_positions: dict[int, tuple[int, float]] = {leaf: (0, row) for row, leaf in enumerate(leaves)}
    branches: list[_Branch] = []
    for node, pair in enumerate(children, class_count):
        child_positions = tuple(subtree_positions[child] for child in pair if child in subtree_positions)
        if len(child_positions) == 2:
            branches.append(
                _Branch(node, len(branches) + 1, (child_positions[0][1] + child_positions[1][1]) / 2, child_positions)
            )
            subtree_positions[node] = branches[-1].x, branches[-1].y
        elif child_positions:
            subtree_positions[node] = child_positions[0]
    return leaves, branches


def _build_polyline(branch: _Branch) -> tuple[list[Any], list[Any]]:
    (first_x, first_y), (second_x, second_y) = branch.child_positions
    return [first_x, branch.x, branch.x, second_x, None], [first_y, first_y, second_y, second_y, None]


def _format_merge_tooltip(merge: dict[str, Any]) -> str:
    f_measure = "no F: one side only" if merge["f_measure"] is None else f"F {merge['f_measure']:.3f}"
    support = f"support {format_percent(merge['support'])}"
    if merge["support_if_drawn"] > merge["support"]:
        support += f" ({format_percent(merge['support_if_drawn'])} leaving aside classes that a resample lacks)"
    return f"Merge {merge['merge']} at distance {merge['distance']:.3g}\n{f_measure}\n{support}"


def _build_traces(
    view: ResultView, leaves: list[int], branches: list[_Branch], merges: list[dict[str, Any]]
) -> list[Any]:
    polylines, visible_merges = (
        [_build_polyline(branch) for branch in branches],
        [merges[branch.node - len(view.classes)] for branch in branches],
    )
    line_style = {"mode": "lines", "hoverinfo": "skip"}
    colorbar = {"title": {"text": "F"}, "thickness": 12, "lenmode": "pixels", "len": 170, "y": 1, "yanchor": "top"}
    return [
        line_style
        | {"x": [x for xs, _ in polylines for x in xs], "y": [y for _, ys in polylines for y in ys]}
        | {"line": {"color": FAINT_COLOUR, "width": 1.2}},
        line_style | {"x": [], "y": [], "line": {"color": ALERT_COLOUR, "width": 2.2}},
        {
            "mode": "markers+text" if len(leaves) <= 60 else "markers",
            "x": [branch.x for branch in branches],
            "y": [branch.y for branch in branches],
            "text": ["" if merge["f_measure"] is None else f"{merge['f_measure']:.2f}" for merge in visible_merges],
            "textposition": "top right",
            "textfont": {"size": 9, "color": MUTED_COLOUR},
            "customdata": [_format_merge_tooltip(merge) for merge in visible_merges],
            "hovertemplate": "%{customdata}<extra></extra>",
            "marker": {
                "size": [round(5 + 9 * merge["support"], 1) for merge in visible_merges],
                "color": [merge["f_measure"] or 0 for merge in visible_merges],
                "cmin": 0,
                "cmax": 1,
                "colorscale": BLUES,
                "colorbar": colorbar | {"outlinewidth": 0},
                "opacity": 1,
                "line": {"color": TEXT_COLOUR, "width": 0.6},
            },
        },
        {
            "mode": "markers",
            "x": [0] * len(leaves),
            "y": range(len(leaves)),
            "customdata": [format_class_tooltip(view, leaf) for leaf in leaves],
            "hovertemplate": "%{customdata}<extra></extra>",
            "marker": build_class_markers(view, leaves) | {"size": 10},
        },
    ]


def format_class_tooltip(view: ResultView, class_index: int) -> str:
    """Return the hover text of the class at `class_index`."""
    row = view.classes[class_index]
    group = f"group {row['group']}" if row["group"] else "no counterpart"
    return f"{view.names[class_index]}\n{row['side']} class, {group}\n{view.format_weight(row['weight'])}"


def build_class_markers(view: ResultView, class_indices: list[int]) -> dict[str, Any]:
    """Return Plotly markers for `class_indices`: circles for sources and squares for targets, coloured by group."""
    return {
        "symbol": ["circle" if view.is_source[class_index] else "square" for class_index in class_indices],
        "color": [get_colour(view.groups[class_index]) for class_index in class_indices],
    }


def add_dendrogram(page: Page, view: ResultView) -> None:
    """Add the Hierarchy section to `page`."""
    columns = ["merge", "first_part", "second_part", "distance", "f_measure", "support", "support_if_drawn"]
    table = view.read_table("hierarchy", None if len(view.classes) <= _MAX_CLASSES_WITH_MEMBER_LISTS else columns)
    merges = table.select(columns).to_pylist()
    children, class_counts = _parse_children(view, merges), [len(view.get_side_indices(side)) for side in SIDES]
    visible_classes = [
        class_index
        for side in SIDES
        for class_index in view.get_side_indices(side, max(_MAX_LEAVES // 2, _MAX_LEAVES - min(class_counts)))
    ]
    leaves, branches = _compute_layout(len(view.classes), children, set(visible_classes))
    shows_all_classes = len(leaves) == len(view.classes)
    layout = {
        "height": 110 + max(len(leaves) * (19 if len(leaves) <= 60 else 14), 140),
        "showlegend": False,
        "xaxis": {"title": {"text": "Order of merging, the closest classes first"}, "showgrid": False}
        | {"range": [-0.015 * len(branches), 1.05 * len(branches)], "showticklabels": shows_all_classes}
        | ({"dtick": 1} if len(branches) < 12 else {}),
        "yaxis": {"tickvals": range(len(leaves)), "ticktext": [view.short_names[leaf] for leaf in leaves]}
        | {"range": [len(leaves) - 0.3, -0.7], "showgrid": False, "tickfont": {"size": 11}},
    }
    tree = {
        "names": view.short_names,
        "sources": view.is_source.tolist(),
        "children": children,
        "f": [merge["f_measure"] for merge in merges],
        "support": [format_percent(merge["support"]) for merge in merges],
        "strokes": {branch.node: _build_polyline(branch) for branch in branches},
    }
    threshold = view.summary["settings"]["f_threshold"]
    page.add_section(
        "Hierarchy",
        "Classes merge in order of closeness, from single pairs to broad themes. The F-measure says how nearly a "
        "merge's source and target classes cover the same land. The smallest merges that reach a threshold, drawn in "
        "red, are the strictest matches; the groups above do not depend on it.",
    )
    slider = _SLIDER_HTML.format(value=threshold, step=0.01 if round(threshold, 2) == threshold else "any")
    page.add_control(slider, load_asset("threshold.js"), tree)
    caption = (
        "Circles are sources and squares targets. A merge is darker with a higher F, and larger with more support."
    )
    if not shows_all_classes:
        caption = f"The heaviest {len(leaves)} of {len(view.classes):,} classes. {caption}"
    figure = {"data": _build_traces(view, leaves, branches, merges), "layout": layout}
    page.add_chart(figure, data=table, name="hierarchy", caption=caption)
