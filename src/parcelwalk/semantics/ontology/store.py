"""Read and write an ontology directory. `ontology.ttl` is authoritative; the tables and the report derive from it."""

import hashlib
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from parcelwalk.errors import InputError
from parcelwalk.io.read.arrays import to_contiguous_array
from parcelwalk.io.write.tables import read_json, read_parquet
from parcelwalk.schemas.ontology import CONCEPTS, FORMAT_VERSION, LINKS
from parcelwalk.semantics.ontology import turtle
from parcelwalk.semantics.ontology.model import KINDS, Link, Node, Ontology
from parcelwalk.semantics.ontology.network import Network, divide_probabilities

type OntologyLocation = str | PathLike[str]
"""An output directory of `ontology build`, the return value of `ontology_build`, or the Turtle file that it wrote."""


def _to_path(location: OntologyLocation) -> Path:
    if not isinstance(location, str | PathLike):
        raise InputError(
            f"The ontology cannot be {location!r:.40}. Pass the result of ontology_build, or its directory."
        )
    return Path(location)


def open_ontology(location: OntologyLocation) -> Ontology:
    """Parse the Turtle file at `location`, including any user edits."""
    path = _to_path(location)
    if path.suffix.lower() == ".ttl" and path.is_file():
        return turtle.read_turtle(path, path.name)
    if not (path / turtle.FILE_NAME).is_file():
        raise InputError(f"{path}: it contains no {turtle.FILE_NAME}. Pass the --out of `parcelwalk ontology build`.")
    return turtle.read_turtle(path / turtle.FILE_NAME, f"{path.resolve().name}/{turtle.FILE_NAME}")


def _hash_turtle_file(directory: Path) -> str:
    with (directory / turtle.FILE_NAME).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _load_network_from_tables(directory: Path) -> Network | None:
    """Load the network from the Parquet tables, which is faster than parsing Turtle.

    Return None if they are unreadable, or if the format version or the Turtle file's hash differs from `summary.json`.
    """
    try:
        summary = read_json(directory / "summary.json")
        if (summary["format_version"], summary["turtle_sha256"]) != (FORMAT_VERSION, _hash_turtle_file(directory)):
            return None
        concepts, links = read_parquet(directory, CONCEPTS).to_pylist(), read_parquet(directory, LINKS)
    except OSError, KeyError, ValueError:
        return None
    nodes: dict[str, list[Node]] = {kind: [] for kind in KINDS}
    for row in concepts:
        nodes[row["kind"]].append(
            Node(
                name=row["concept"],
                parent=row["parent"],
                probability=row["probability"] if row["kind"] == "entity" else None,
                label=row["label"],
                definition=row["definition"] or "",
                sense=row["sense"],
            )
        )
    links = links.filter(links["stated"].is_valid())
    link_columns = ("entity", "action", "stated", "supported_by", "prohibited_by")
    has_citations = any(len(pc.list_flatten(links[name])) for name in link_columns[3:])
    ontology = Ontology(
        name=f"{directory.resolve().name}/{turtle.FILE_NAME}",
        entities=nodes["entity"],
        actions=nodes["action"],
        links=list(map(Link, *(links[name].to_pylist() for name in link_columns), strict=False))
        if has_citations
        else (),
        is_measured=summary["is_measured"],
        inherits_links=summary["inherits_links"],
    )
    stated_links = np.full([len(nodes[kind]) for kind in KINDS], np.nan)
    index_arrays = (
        to_contiguous_array(pc.index_in(links[kind], pa.array(ontology.legends[kind].codes, pa.string())))
        for kind in KINDS
    )
    stated_links[tuple(indices.to_numpy() for indices in index_arrays)] = to_contiguous_array(
        links["stated"]
    ).to_numpy()
    return Network(ontology, stated_links)


def open_network(location: OntologyLocation) -> Network:
    """Load the network at `location`.

    If no link cites a sentence, its `ontology.links` may be empty, and the links are only in `stated_links`.
    """
    return _load_network_from_tables(_to_path(location)) or Network(open_ontology(location))


def build_concepts_table(network: Network) -> pa.Table:
    """Return the `CONCEPTS` table: the entities, then the actions."""
    nodes = [(kind, node) for kind in KINDS for node in network.ontology.get_nodes(kind)]
    action_priors = network.action_priors
    parent_priors = np.array([action_priors[parents[0]] if parents else 1.0 for parents in network.actions.parents])
    return CONCEPTS.to_arrow(
        {
            "concept": [node.name for _, node in nodes],
            "kind": [kind for kind, _ in nodes],
            "parent": [node.parent for _, node in nodes],
            "probability": np.concatenate(
                [network.entity_given_parent, divide_probabilities(action_priors, parent_priors)]
            ),
            "marginal": np.concatenate([network.entity_priors, action_priors]),
            "label": [node.label or node.name for _, node in nodes],
            "sense": [node.sense for _, node in nodes],
            "definition": [node.definition or None for _, node in nodes],
            "mentions": [node.mentions for _, node in nodes],
        }
    )


def build_links_table(network: Network) -> pa.Table:
    """Return the `LINKS` table: every pair that is stated or has a nonzero probability."""
    rows, columns = np.nonzero((network.action_given_entity > 0) | ~np.isnan(network.stated_links))
    entities = [network.entities.codes[row] for row in rows]
    actions = [network.actions.codes[column] for column in columns]
    cited_links = {link[:2]: link for link in network.ontology.links if link.supported_by or link.prohibited_by}
    empty_link = Link("", "", 0)
    links = [cited_links.get(pair, empty_link) for pair in zip(entities, actions, strict=True)]
    return LINKS.to_arrow(
        {
            "entity": entities,
            "action": actions,
            "probability": network.action_given_entity[rows, columns],
            "stated": network.stated_links[rows, columns],
            "supported_by": [link.supported_by for link in links],
            "prohibited_by": [link.prohibited_by for link in links],
        }
    )


def build_summary(ontology: Ontology, directory: Path) -> dict[str, Any]:
    """Return the contents of `summary.json`. The Turtle file must already be in `directory`."""
    return {
        "format_version": FORMAT_VERSION,
        "name": ontology.name,
        "input": "turtle",
        "entities": len(ontology.entities),
        "actions": len(ontology.actions),
        "links": len(ontology.links),
        "ruled_out": sum(not link.probability for link in ontology.links),
        **ontology.metadata,
        "is_measured": ontology.is_measured,
        "inherits_links": ontology.inherits_links,
        "turtle_sha256": _hash_turtle_file(directory),
    }
