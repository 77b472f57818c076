"""Draw the network as a Plotly figure: two opposing indented trees, with the links between them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from parcelwalk.reporting.style import FAINT_COLOUR, MUTED_COLOUR, PALETTE, TEXT_COLOUR, get_colour
from parcelwalk.semantics.legends.model import Legend
from parcelwalk.semantics.ontology import virtual_nodes
from parcelwalk.semantics.ontology.network import FloatArray, Network

_MAX_LINKS = 240
_OPACITY_LEVELS = 4
_LINK_HALF_WIDTH, _INDENT = 0.42, 0.028
"""On the x axis from -1 to 1, the links span ±`_LINK_HALF_WIDTH`, and each tree level is indented by `_INDENT`."""


def traverse_preorder(legend: Legend) -> list[int]:
    """Return the concept indices of `legend` in depth-first preorder."""
    order, stack = [], [index for index, parents in enumerate(legend.parents) if not parents][::-1]
    while stack:
        order.append(stack.pop())
        stack += legend.children[order[-1]][::-1]
    return order


def truncate_labels(legend: Legend, indices: Sequence[int]) -> list[str]:
    """Return the labels at `indices`, truncated to 28 characters."""
    return [label if len(label) <= 28 else f"{label[:27]}…" for label in (legend.labels[index] for index in indices)]


def _build_tree_traces(
    legend: Legend, y_by_index: dict[int, float], priors: FloatArray, is_muted: Sequence[bool], side: int
) -> list[dict[str, Any]]:
    """Return the traces of one hierarchy: row stripes, connectors, labels and link endpoints.

    `side` is -1 for the left tree and 1 for the right.
    """
    x_by_index = {index: side * (1 - _INDENT * min(legend.depths[index], 9)) for index in y_by_index}
    connector_points = [
        point
        for index in y_by_index
        for parent in legend.parents[index]
        if parent in y_by_index
        for point in (
            (x_by_index[parent], y_by_index[parent]),
            (x_by_index[parent], y_by_index[index]),
            (x_by_index[index], y_by_index[index]),
            (None, None),
        )
    ]
    node_trace = {
        "type": "scatter",
        "y": list(y_by_index.values()),
        "customdata": [[legend.labels[index], f"{priors[index]:.3g}"] for index in y_by_index],
        "hovertemplate": "%{customdata[0]}<br>probability %{customdata[1]}<extra></extra>",
        "marker": {"size": 6, "color": PALETTE[side > 0]},
    }
    label_options = {
        "mode": "markers+text",
        "x": list(x_by_index.values()),
        "text": truncate_labels(legend, list(y_by_index)),
        "textposition": "middle left" if side > 0 else "middle right",
        "textfont": {"size": 11, "color": [MUTED_COLOUR if is_muted[index] else TEXT_COLOUR for index in y_by_index]},
    }
    stripe_points = [
        point
        for y in list(y_by_index.values())[::2]
        for point in ((side, y), (side * _LINK_HALF_WIDTH, y), (None, None))
    ]
    return [
        _build_line_trace(stripe_points, "#f1f4f6", 15),
        _build_line_trace(connector_points, FAINT_COLOUR, 1),
        node_trace | label_options,
        node_trace | {"mode": "markers", "x": [side * _LINK_HALF_WIDTH] * len(y_by_index)},
    ]


def _build_line_trace(
    points: Sequence[tuple[float | None, float | None]], line_colour: str, width: float
) -> dict[str, Any]:
    xs, ys = [x for x, _ in points], [y for _, y in points]
    return {
        "type": "scatter",
        "mode": "lines",
        "x": xs,
        "y": ys,
        "line": {"color": line_colour, "width": width},
        "hoverinfo": "skip",
    }


def build_network_figure(network: Network, entities: list[int], actions: list[int]) -> tuple[dict[str, Any], pa.Table]:
    """Return the figure for the concept indices `entities` and `actions`, and a table of the links drawn."""
    entity_y, action_y = (
        {index: (row + 0.5) / len(indices) for row, index in enumerate(indices)} for indices in (entities, actions)
    )
    is_informative = np.isin(range(len(network.actions)), virtual_nodes.find_informative_actions(network))
    links_per_entity = max(_MAX_LINKS // len(entities), 1)
    links = [
        (entity, action, float(network.action_given_entity[entity, action]))
        for entity in entities
        if not network.is_grouping[entity]
        for action in sorted(
            (index for index in actions if is_informative[index]),
            key=lambda index: -network.action_given_entity[entity, index],
        )[:links_per_entity]
        if network.action_given_entity[entity, action] > 0
    ]
    points_by_level: list[list[tuple[float | None, float | None]]] = [[] for _ in range(_OPACITY_LEVELS)]
    for entity, action, probability in links:
        points_by_level[min(int(probability * _OPACITY_LEVELS), _OPACITY_LEVELS - 1)] += [
            (-_LINK_HALF_WIDTH, entity_y[entity]),
            (_LINK_HALF_WIDTH, action_y[action]),
            (None, None),
        ]
    figure = {
        "data": [
            *(
                _build_line_trace(points, get_colour(1, 0.1 + 0.16 * level), 0.8 + 0.2 * level)
                for level, points in enumerate(points_by_level)
            ),
            *_build_tree_traces(network.entities, entity_y, network.entity_priors, network.is_grouping.tolist(), -1),
            *_build_tree_traces(network.actions, action_y, network.action_priors, (~is_informative).tolist(), 1),
        ],
        "layout": {
            "height": 64 + max(16 * max(len(entity_y), len(action_y)), 220),
            "margin": {"l": 8, "r": 8, "t": 32, "b": 8},
            "showlegend": False,
            "hovermode": "closest",
            "xaxis": {"visible": False, "range": [-1, 1]},
            "yaxis": {"visible": False, "range": [1, 0]},
        },
    }
    table = {
        "entity": [network.entities.codes[entity] for entity, _, _ in links],
        "action": [network.actions.codes[action] for _, action, _ in links],
        "probability": [probability for _, _, probability in links],
    }
    return figure, pa.table(table)
