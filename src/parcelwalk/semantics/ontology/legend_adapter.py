"""Adapt a built ontology for `align`: its entities as a legend, and an action-based similarity measure."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from parcelwalk.core.progress import log
from parcelwalk.semantics.legends.model import Legend

if TYPE_CHECKING:
    from parcelwalk.semantics.ontology.network import FloatArray


def is_ontology(path: object) -> bool:
    """Return True if `path` is an output directory of `ontology build`, or a Turtle file that it wrote."""
    if not isinstance(path, str | PathLike):
        return False
    if Path(path).suffix.lower() == ".ttl" and Path(path).is_file():
        with Path(path).open("rb") as file:
            return b"urn:parcelwalk:ontology:" in file.read(1 << 16)
    return Path(path, "ontology.ttl").is_file()


def load_entity_legend(path: str | Path) -> Legend:
    """Return the entities of the ontology at `path` as a legend whose codes are their names."""
    from parcelwalk.semantics.ontology.store import open_network

    return open_network(path).entities


def compute_action_similarity(first_path: str | Path, second_path: str | Path) -> FloatArray:
    """Return the Jaccard similarity of allowed actions, shape (entities at `first_path`, entities at `second_path`)."""
    from parcelwalk.semantics.ontology import virtual_nodes
    from parcelwalk.semantics.ontology.store import open_network

    first, second = open_network(first_path), open_network(second_path)
    shared_actions = virtual_nodes.match_actions(first, second)
    if not shared_actions:
        names = first.ontology.name, second.ontology.name
        log.warning("%s and %s share no action, so the action similarity of their entities is 0.", *names)
    return virtual_nodes.score_across_networks(first, second, shared_actions).similarity
