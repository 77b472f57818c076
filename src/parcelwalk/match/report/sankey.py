"""Plot the weights from source classes to target classes as a Sankey diagram."""

import numpy as np
import pyarrow as pa

from parcelwalk.core.formatting import format_percent
from parcelwalk.core.options import SIDES
from parcelwalk.match.report.result_view import Array, ResultView
from parcelwalk.reporting.page import Page
from parcelwalk.reporting.style import TEXT_COLOUR, get_colour

_MAX_NODES = 25
_MIN_LINK_SHARE = 0.001
"""A link with a smaller share is omitted, unless it is the largest of its class: Plotly would draw it too thick."""
_NODE_PADDING = 13


def _compute_node_centres(weights: Array, height: int, max_node_count: int) -> Array:
    """Return the vertical centre of each node, as a fraction of `height`.

    Plotly scales the column with `max_node_count` nodes to the height. A column with fewer nodes gets wider gaps.
    """
    node_heights = weights / weights.sum() * (height - _NODE_PADDING * (max_node_count - 1))
    gap = _NODE_PADDING * (max_node_count - 1) / max(len(weights) - 1, 1)
    centres = np.cumsum(node_heights) - node_heights / 2 + gap * (np.arange(len(weights)) if len(weights) > 1 else 0.5)
    normalized_centres: Array = np.clip(centres / height, 1e-4, 1 - 1e-4)
    return normalized_centres


def _build_nodes(view: ResultView, side: str) -> tuple[list[Array], list[str], list[int | None]]:
    """Return the class indices, name and group of each node of `side`.

    The largest classes get one node each. The remaining classes of their groups are pooled per group, and all other
    classes into one node.
    """
    side_indices, visible_indices = view.get_side_indices(side), view.get_side_indices(side, _MAX_NODES)
    groups, is_visible = (
        np.array([view.groups[class_index] or 0 for class_index in side_indices]),
        np.isin(side_indices, visible_indices),
    )
    is_unassigned = np.ones(len(side_indices), bool)
    nodes: list[tuple[Array, int | None]] = []
    for group in dict.fromkeys(groups[is_visible].tolist()):
        nodes += [(class_index, group or None) for class_index in side_indices[is_visible & (groups == group), None]]
        if group:
            nodes.append((side_indices[~is_visible & (groups == group)], group))
        is_unassigned &= ~((groups == group) & (is_visible | (group > 0)))
    nodes = [(classes, group) for classes, group in [*nodes, (side_indices[is_unassigned], None)] if len(classes)]
    names = [
        view.short_names[classes[0]]
        if len(classes) == 1
        else f"{len(classes):,} more" + f" of group {group}" * bool(group)
        for classes, group in nodes
    ]
    return [classes for classes, _ in nodes], names, [group for _, group in nodes]


def add_sankey(page: Page, view: ResultView) -> None:
    """Add the Flows section to `page`."""
    node_classes, names, groups = zip(*(_build_nodes(view, side) for side in SIDES), strict=True)
    weights = view.aggregate_weights(*node_classes)
    rows, columns = np.nonzero(weights)
    flows = weights[rows, columns]
    is_within_group = np.array(
        [
            groups[0][row] is not None and groups[0][row] == groups[1][column]
            for row, column in zip(rows, columns, strict=True)
        ]
    )
    is_largest_link = (flows == weights.max(axis=1)[rows]) | (flows == weights.max(axis=0)[columns])
    visible_links = np.flatnonzero(is_largest_link | (flows >= _MIN_LINK_SHARE * flows.sum()))
    visible_weights = np.zeros_like(weights)
    visible_weights[rows[visible_links], columns[visible_links]] = flows[visible_links]

    max_node_count = max(weights.shape)
    height, totals = 280 + (_NODE_PADDING + 3) * max_node_count, [*weights.sum(axis=1), *weights.sum(axis=0)]
    trace = {
        "type": "sankey",
        "arrangement": "fixed",
        "textfont": {"size": 11, "color": TEXT_COLOUR, "shadow": "none"},
        "node": {
            "label": names[0] + names[1],
            "color": [get_colour(group) for group in groups[0] + groups[1]],
            "x": [1e-3] * len(names[0]) + [1 - 1e-3] * len(names[1]),
            "y": np.concatenate(
                [_compute_node_centres(visible_weights.sum(axis=axis), height, max_node_count) for axis in (1, 0)]
            ),
            "pad": _NODE_PADDING,
            "thickness": 14,
            "line": {"width": 0},
            "customdata": [view.format_weight(total) for total in totals],
            "hovertemplate": "%{label}<br>%{customdata}<extra></extra>",
        },
        "link": {
            "source": rows[visible_links],
            "target": columns[visible_links] + len(names[0]),
            "value": flows[visible_links],
            "color": [
                get_colour(groups[0][rows[link]], 0.35) if is_within_group[link] else get_colour(None, 0.5)
                for link in visible_links
            ],
            "customdata": [view.format_weight(flow) for flow in flows[visible_links].tolist()],
            "hovertemplate": "%{source.label} → %{target.label}<br>%{customdata}<extra></extra>",
        },
    }
    caption = "Coloured bands lie within a group; grey ones leave it."
    if any(group[-1] is None and len(classes[-1]) > 1 for group, classes in zip(groups, node_classes, strict=True)):
        caption += " The small classes that are pooled at the bottom are grey too."
    if len(visible_links) < len(flows):
        omitted_share = 1 - visible_weights.sum() / flows.sum()
        caption += f" The thinnest, {format_percent(omitted_share)} of the total, are only in the download."
    table = pa.table(
        {"source": [names[0][row] for row in rows], "target": [names[1][column] for column in columns], "weight": flows}
    )
    figure = {"data": [trace], "layout": {"height": height + 60, "margin": {"t": 36, "b": 24}}}
    page.add_section(
        "Flows", "From each source class, on the left, to the target classes that its land has, on the right."
    )
    page.add_chart(figure, data=table, name="flows", caption=caption)
