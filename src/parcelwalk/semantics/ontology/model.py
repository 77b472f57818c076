"""The data model of a probabilistic ontology: an entity hierarchy, an action hierarchy, and the links between them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from typing import Literal, NamedTuple

from parcelwalk.errors import InputError, format_names
from parcelwalk.semantics.legends.model import Concept, Legend

type ConceptKind = Literal["entity", "action"]
KINDS: tuple[ConceptKind, ConceptKind] = ("entity", "action")

MAX_CONCEPTS = 5_000
MAX_PAIRS = 2_000_000


@dataclass(frozen=True, kw_only=True)
class Node:
    """An entity or an action."""

    name: str
    parent: str | None = None
    probability: float | None = None
    """P(entity | parent). Siblings with None divide the remainder. None for actions, whose priors derive from links."""
    label: str = ""
    definition: str = ""
    sense: str | None = None
    mentions: int | None = None


class Link(NamedTuple):
    """P(action | entity), with the sentences that support and prohibit it."""

    entity: str
    action: str
    probability: float
    supported_by: tuple[str, ...] = ()
    prohibited_by: tuple[str, ...] = ()


class NodeRef(NamedTuple):
    """A reference to a node: its `kind`, and its `position` in the sequence of nodes of that kind."""

    kind: ConceptKind
    position: int


@dataclass(frozen=True, kw_only=True)
class Ontology:
    """The nodes and links stated by a text, a table or a match result. `Network` computes the derived probabilities."""

    name: str
    """The input's name without its directory, for messages."""
    entities: Sequence[Node]
    actions: Sequence[Node]
    links: Sequence[Link]
    is_measured: bool = False
    """Whether the probabilities are observed shares, so that sibling actions are mutually exclusive like entities."""
    inherits_links: bool = False
    """Whether a missing link is inherited from the parent entity, or else the parent action. If False, it is 0."""
    metadata: Mapping[str, object] = field(default_factory=dict, compare=False)
    """Input statistics and parsing decisions, for `summary.json`."""

    def get_nodes(self, kind: ConceptKind) -> Sequence[Node]:
        """Return the entities or the actions, according to `kind`."""
        return self.entities if kind == "entity" else self.actions

    @cached_property
    def legends(self) -> dict[ConceptKind, Legend]:
        """Each hierarchy as a `Legend`, whose construction rejects duplicates, missing parents and cycles."""
        validate_size(self.name, len(self.entities), len(self.actions))
        return {kind: Legend.from_concepts(self.name, map(_to_concept, self.get_nodes(kind))) for kind in KINDS}

    def find_concept(self, query: str) -> NodeRef:
        """Return the node whose name or label matches `query`, preferring an exact name to a case-insensitive match.

        The prefix `entity:` or `action:` selects the kind. Raise `InputError` unless exactly one node matches.
        """
        prefix, _, unprefixed_query = query.partition(":")
        search_terms = [(kind, query) for kind in KINDS] + [
            (kind, unprefixed_query) for kind in KINDS if kind == prefix
        ]
        for normalize, field_name in ((str, "name"), (_normalize_name, "name"), (_normalize_name, "label")):
            matches = [
                NodeRef(kind, index)
                for kind, text in search_terms
                for index, node in enumerate(self.get_nodes(kind))
                if text and normalize(getattr(node, field_name)) == normalize(text)
            ]
            if len(matches) == 1:
                return matches[0]
            if matches:
                choices = format_names(f"{kind}:{self.get_nodes(kind)[index].name}" for kind, index in matches)
                raise InputError(f"{self.name}: {query!r} matches several concepts. Choose from: {choices}.")
        names = {kind: [node.name for node in self.get_nodes(kind)] for kind in KINDS}
        close_matches = get_close_matches(query, names["entity"] + names["action"])
        raise InputError(
            f"{self.name}: it has no concept {query!r}. "
            f"{f'Did you mean {close_matches[0]!r}? ' if close_matches else ''}"
            f"Entities: {format_names(names['entity'])}. Actions: {format_names(names['action'])}."
        )


def _normalize_name(name: str) -> str:
    """Case-fold `name` and collapse its whitespace."""
    return " ".join(name.casefold().split())


def validate_size(name: str, entity_count: int, action_count: int) -> None:
    """Raise `InputError` for the input `name` if a count is 0 or exceeds `MAX_CONCEPTS` or `MAX_PAIRS`."""
    if not entity_count or not action_count:
        raise InputError(f"{name}: it contains no {'actions' if entity_count else 'entities'}. An ontology needs both.")
    if max(entity_count, action_count) > MAX_CONCEPTS or entity_count * action_count > MAX_PAIRS:
        raise InputError(
            f"{name}: it has {entity_count:,} entities and {action_count:,} actions. "
            f"The limit is {MAX_CONCEPTS:,} of each, and {MAX_PAIRS:,} pairs. Use a subset of the input."
        )


def _to_concept(node: Node) -> Concept:
    parents = () if node.parent is None else (node.parent,)
    return Concept(code=node.name, label=node.label, definition=node.definition, parents=parents)
