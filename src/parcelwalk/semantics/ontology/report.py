"""Write an ontology's HTML report: network figure, link heatmap, similar entities, concepts and source sentences."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from parcelwalk.reporting.page import Page
from parcelwalk.reporting.style import BLUES
from parcelwalk.semantics.legends.model import Legend
from parcelwalk.semantics.ontology import virtual_nodes
from parcelwalk.semantics.ontology.drawing import build_network_figure, traverse_preorder, truncate_labels
from parcelwalk.semantics.ontology.network import Network
from parcelwalk.semantics.ontology.queries import mask_ineligible_scores
from parcelwalk.semantics.ontology.results import format_input_counts, format_parsing_notes, format_summary_line

_MAX_CONCEPTS_DRAWN = 80
_MAX_SENTENCE_ROWS = 20_000


def _select_top_concepts(legend: Legend, weights: Any) -> list[int]:
    """Return the indices with the largest `weights`, in preorder. A parent's weight is at least its child's."""
    selected_indices = set(
        sorted(range(len(legend)), key=lambda index: (-round(weights[index], 12), legend.depths[index]))[
            :_MAX_CONCEPTS_DRAWN
        ]
    )
    return [index for index in traverse_preorder(legend) if index in selected_indices]


def _build_link_heatmap(network: Network, rows: list[int], columns: list[int]) -> dict[str, Any]:
    entities, actions = truncate_labels(network.entities, rows), truncate_labels(network.actions, columns)
    is_forbidden = (network.stated_links == 0) & (network.action_given_entity == 0)
    forbidden_indices = np.nonzero(is_forbidden[np.ix_(rows, columns)]) if _has_sentences(network) else ([], [])
    axis = {"showgrid": False, "zeroline": False, "automargin": True, "tickfont": {"size": 11}}
    heatmap_trace = {
        "type": "heatmap",
        "z": network.action_given_entity[np.ix_(rows, columns)].round(3),
        "text": [[f"{action} given {entity}" for action in actions] for entity in entities],
        "hovertemplate": "%{text}: %{z}<extra></extra>",
        "colorscale": BLUES,
        "colorbar": {"thickness": 12, "len": 180, "lenmode": "pixels"},
    } | {"zmin": 0, "zmax": 1, "xgap": 1, "ygap": 1}
    marker_trace = {
        "type": "scatter",
        "mode": "markers",
        "x": forbidden_indices[1],
        "y": forbidden_indices[0],
        "hoverinfo": "skip",
    }
    return {
        "data": [heatmap_trace, marker_trace | {"marker": {"symbol": "x", "color": "#b5412a", "size": 7}}],
        "layout": {
            "height": 170 + max(15 * len(rows), min(32 * len(rows), 400)),
            "showlegend": False,
            "xaxis": axis
            | {
                "side": "top",
                "tickangle": -50,
                "tickvals": range(len(columns)),
                "ticktext": actions,
                "range": [-0.5, len(columns) - 0.5],
            },
            "yaxis": axis | {"tickvals": range(len(rows)), "ticktext": entities, "range": [len(rows) - 0.5, -0.5]},
        },
    }


def _has_sentences(network: Network) -> bool:
    return any(link.supported_by or link.prohibited_by for link in network.ontology.links)


def _build_neighbour_table(network: Network) -> pa.Table:
    scores, labels = (
        mask_ineligible_scores(virtual_nodes.score_within_network(network), network, network),
        network.entities.labels,
    )
    rows = [index for index in range(len(labels)) if not network.is_grouping[index] and scores[index].max() > 0]
    most_similar, least_similar = scores[rows].argmax(axis=1), np.where(scores < 0, 2, scores)[rows].argmin(axis=1)
    return pa.table(
        {
            "entity": [labels[index] for index in rows],
            "most_similar": [labels[index] for index in most_similar],
            "most_similarity": scores[rows, most_similar],
            "least_similar": [labels[index] for index in least_similar],
            "least_similarity": scores[rows, least_similar],
        }
    )


def _build_sentence_table(network: Network) -> pa.Table:
    """Return a row per cited sentence, in entity (frequency) order, with each link's prohibitions first."""
    links = sorted(
        network.ontology.links, key=lambda link: (network.entities.code_to_index[link.entity], -link.probability)
    )
    rows = [
        {"entity": link.entity, "action": link.action, "says": polarity, "sentence": sentence}
        for link in links
        for polarity, sentences in (("forbids", link.prohibited_by), ("supports", link.supported_by))
        for sentence in sentences
    ]
    return pa.Table.from_pylist(rows[:_MAX_SENTENCE_ROWS])


def write_report(path: Path, network: Network, summary: dict[str, Any], concepts: pa.Table, links: pa.Table) -> None:
    """Write the report of `network` to `path`, from its `summary` and its `concepts` and `links` tables."""
    page = Page(f"Ontology of {summary['name']}").add_lead(format_summary_line(summary))
    page.add_metrics({"Entities": summary["entities"], "Actions": summary["actions"], "Links": summary["links"]})
    entities, actions = (
        _select_top_concepts(network.entities, network.entity_priors),
        _select_top_concepts(network.actions, network.action_priors),
    )
    is_truncated = len(entities) + len(actions) < concepts.num_rows
    truncation_note = (
        f" The {_MAX_CONCEPTS_DRAWN} likeliest of each are drawn; the Parquet files have them all." * is_truncated
    )
    role_note = (
        " The entities are the source classes, and the actions the target classes." * network.ontology.is_measured
    )

    page.add_section(
        "The network",
        f"Entities are on the left and actions on the right, each under its parent.{role_note}{truncation_note}",
    )
    figure, drawn_links = build_network_figure(network, entities, actions)
    caption = "Each entity's strongest links; a darker line is likelier. Point at a concept for its probability."
    page.add_chart(figure, data=drawn_links, name="network", caption=caption)

    page.add_section(
        "What each entity allows",
        f"P(action | entity).{' A cross marks what the text only forbids.' * _has_sentences(network)}",
    )
    informative_actions = set(virtual_nodes.find_informative_actions(network))
    rows, columns = (
        [index for index in entities if not network.is_grouping[index]],
        [index for index in actions if index in informative_actions],
    )
    is_displayed = pc.and_(
        pc.is_in(links["entity"], pa.array([network.entities.codes[index] for index in rows], pa.string())),
        pc.is_in(links["action"], pa.array([network.actions.codes[index] for index in columns], pa.string())),
    )
    displayed_links = links.filter(is_displayed).select(["entity", "action", "probability", "stated"])
    page.add_chart(_build_link_heatmap(network, rows, columns), data=displayed_links, name="links")

    page.add_section(
        "Which are alike",
        "Jaccard similarity: by the hierarchy if one is a kind of the other, and otherwise by what they allow.",
    )
    headings = {
        "entity": "Entity",
        "most_similar": "Most similar",
        "most_similarity": "Similarity",
        "least_similar": "Least similar",
        "least_similarity": "Similarity",
    }
    page.add_table(
        _build_neighbour_table(network),
        name="neighbours",
        caption="An entity that is like no other, or that the input says too little about, is left out.",
        columns=headings,
        bar_columns=["most_similarity"],
        empty_text="No two entities allow the same action.",
    )

    page.add_section("Concepts", "To change a parent, a probability or a link, edit ontology.ttl.")
    headings = {
        "concept": "Concept",
        "label": "Label",
        "kind": "Kind",
        "parent": "Parent",
        "probability": "Given its parent",
    }
    headings |= {"mentions": "Mentions", "sense": "Sense", "definition": "Definition"}
    omitted_columns = {name for name in headings if concepts[name].null_count == concepts.num_rows}
    omitted_columns |= {"label"} if concepts["label"].equals(concepts["concept"]) else set()
    page.add_table(
        concepts,
        name="concepts",
        columns={column: heading for column, heading in headings.items() if column not in omitted_columns},
        percent_columns=["probability"],
    )

    if _has_sentences(network):
        page.add_section("Sentences", "What each link rests on. Search for an entity or an action.")
        headings = {"entity": "Entity", "action": "Action", "says": "It", "sentence": "Sentence"}
        page.add_table(_build_sentence_table(network), name="sentences", columns=headings, max_row_count=4000)
    if input_notes := [*format_parsing_notes(summary), *format_input_counts(summary)]:
        page.add_section("What was read").add_bullets(input_notes)
    page.write_html(path)
