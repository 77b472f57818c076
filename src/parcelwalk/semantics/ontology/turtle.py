"""Serialize an ontology as editable Turtle, and parse it."""

import codecs
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import pyoxigraph as ox

from parcelwalk.errors import InputError, format_names
from parcelwalk.schemas.ontology import FORMAT_VERSION
from parcelwalk.semantics.ontology.model import KINDS, ConceptKind, Link, Node, Ontology

FILE_NAME = "ontology.ttl"

_PREFIXES = {
    "pw": "urn:parcelwalk:ontology:",
    "entity": "urn:parcelwalk:entity:",
    "action": "urn:parcelwalk:action:",
    "owl": "http://www.w3.org/2002/07/owl#",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "rdfs": "http://www.w3.org/2000/01/rdf-schema#",
}
_SENTENCE_PROPERTIES = ("pw:supportedBy", "pw:prohibitedBy")
_PROPERTIES = (
    "pw:action",
    "pw:allows",
    "pw:formatVersion",
    "pw:inheritsLinks",
    "pw:isMeasured",
    "pw:mentions",
    "pw:probability",
    "pw:sense",
    *_SENTENCE_PROPERTIES,
)

_RDFS_PROPERTIES = ("rdfs:subClassOf", "rdfs:label", "rdfs:comment", "rdfs:seeAlso", "rdfs:isDefinedBy")
_OWL_THING = ox.NamedNode(_PREFIXES["owl"] + "Thing")

_HEADER_COMMENT = """\
# A probabilistic ontology. Edit it as you like: ask, similar, compare and align read this file.
# `parcelwalk ontology build ontology.ttl --out NEW` makes the tables and the report from your version.
#
#   entity:NAME, action:NAME   a concept; characters other than letters and digits are percent-encoded
#   rdfs:subClassOf            its one parent
#   pw:probability             on an entity, P(entity | parent); in a link, P(action | entity)
#   pw:allows [ ... ]          a link
#   pw:inheritsLinks           true: a missing link is that of the parent entity or action; false: it is 0
"""


@cache
def _format_term(kind: ConceptKind, name: str) -> str:
    """Return the prefixed name of a concept, or its full IRI if `name` has non-ASCII letters."""
    local_name = "".join(
        character if character.isalnum() and character > "\xbf" else quote(character, safe="") for character in name
    )
    local_name = local_name.replace(".", "%2E").replace("~", "%7E")
    if not local_name.isascii():
        return f"<{_PREFIXES[kind]}{local_name}>"
    return f"{kind}:%2D{local_name[1:]}" if local_name.startswith("-") else f"{kind}:{local_name}"


def _format_link(link: Link) -> str:
    parts = [f"[ pw:action {_format_term('action', link.action)} ; pw:probability {link.probability!r}"]
    parts += [f"pw:supportedBy {ox.Literal(sentence)}" for sentence in link.supported_by]
    parts += [f"pw:prohibitedBy {ox.Literal(sentence)}" for sentence in link.prohibited_by]
    return "pw:allows " + " ;\n        ".join(parts) + " ]"


def _iter_statements(kind: ConceptKind, node: Node) -> Iterator[str]:
    yield f"{_format_term(kind, node.name)} a owl:Class"
    if node.parent is not None:
        yield f"rdfs:subClassOf {_format_term(kind, node.parent)}"
    for predicate, number in (("pw:probability", node.probability), ("pw:mentions", node.mentions)):
        if number is not None:
            yield f"{predicate} {number!r}"
    for predicate, text in (("rdfs:label", node.label), ("pw:sense", node.sense), ("rdfs:comment", node.definition)):
        if text:
            yield f"{predicate} {ox.Literal(text)}"


def write_turtle(ontology: Ontology, path: Path) -> None:
    """Write `ontology` to `path` with a block per concept. An entity's block includes its links."""
    links = defaultdict(list)
    for link in ontology.links:
        links["entity", link.entity].append(_format_link(link))
    flags = {"pw:isMeasured": ontology.is_measured, "pw:inheritsLinks": ontology.inherits_links}
    ontology_properties = " ; ".join(
        [
            f"pw:formatVersion {FORMAT_VERSION}",
            *(f"{predicate} {str(is_set).lower()}" for predicate, is_set in flags.items()),
        ]
    )
    blocks = [
        _HEADER_COMMENT + "\n" + "\n".join(f"@prefix {prefix}: <{iri}> ." for prefix, iri in _PREFIXES.items()),
        f"pw:this a owl:Ontology ; {ontology_properties} .",
        *(
            " ;\n    ".join([*_iter_statements(kind, node), *links[kind, node.name]]) + " ."
            for kind in KINDS
            for node in ontology.get_nodes(kind)
        ),
    ]
    path.write_text("\n\n".join(blocks) + "\n", "utf-8")


def _abbreviate_iri(iri: str) -> str:
    return next(
        (
            f"{prefix}:{iri.removeprefix(namespace)}"
            for prefix, namespace in _PREFIXES.items()
            if iri.startswith(namespace)
        ),
        iri,
    )


class _TripleReader:
    """Indexes a Turtle file's triples, and parses and validates their values. `name` and `context` label errors."""

    def __init__(self, path: Path, name: str) -> None:
        self.name = name
        triples: dict[str, dict[Any, list[Any]]] = defaultdict(lambda: defaultdict(list))
        self.subjects: dict[Any, None] = {}
        content = path.read_bytes().removeprefix(codecs.BOM_UTF8)
        try:
            for subject, predicate, value, _ in ox.parse(content, ox.RdfFormat.TURTLE):
                if isinstance(value, ox.Triple):
                    continue  # an RDF 1.2 triple term
                if value != _OWL_THING:  # ontology editors add owl:Thing as the parent of root classes
                    triples[predicate.value][subject].append(value)
                self.subjects[subject] = None
        except SyntaxError as error:
            raise InputError(f"{name}: it is not valid Turtle in UTF-8: {error.msg}. Correct that line.") from None
        self.objects_by_predicate = {_abbreviate_iri(predicate): values for predicate, values in triples.items()}
        if unknown_predicates := sorted(
            predicate
            for predicate in self.objects_by_predicate
            if predicate.startswith("pw:") and predicate not in _PROPERTIES
        ):
            raise InputError(
                f"{name}: {unknown_predicates[0]} is not a property. Choose from: {format_names(_PROPERTIES)}."
            )
        for predicate, subjects in self.objects_by_predicate.items():
            if (
                predicate.startswith("rdfs:")
                and predicate not in _RDFS_PROPERTIES
                and any(_is_concept_of_kind(kind, subject) for kind in KINDS for subject in subjects)
            ):
                raise InputError(
                    f"{name}: {predicate} is not a property of a concept. "
                    f"Choose from: {format_names(_RDFS_PROPERTIES)}."
                )

    def get_objects(self, subject: Any, predicate: str) -> list[Any]:
        return self.objects_by_predicate[predicate].get(subject, []) if predicate in self.objects_by_predicate else []

    def get_single_object(self, subject: Any, predicate: str, context: str) -> Any:
        values = self.get_objects(subject, predicate)
        if len(values) > 1 and len(set(values)) > 1:
            raise InputError(f"{self.name}: {context} has {len(values)} values of {predicate}. Keep one.")
        return values[0] if values else None

    def get_strings(self, subject: Any, predicate: str) -> tuple[str, ...]:
        return tuple(value.value for value in self.get_objects(subject, predicate))

    def parse_boolean(self, subject: Any, predicate: str) -> bool:
        values = set(self.get_strings(subject, predicate))
        if not (values <= {"true", "1"} or values <= {"false", "0"}):
            raise InputError(f"{self.name}: {predicate} is {format_names(sorted(values))}. Write true or false.")
        return bool(values & {"true", "1"})

    def parse_number(self, subject: Any, predicate: str, context: str, maximum: float = 1) -> float | None:
        if (value := self.get_single_object(subject, predicate, context)) is None:
            return None
        try:
            if 0 <= (number := float(value.value)) <= maximum:
                return number
        except ValueError:
            pass
        raise InputError(f"{self.name}: {context} has {predicate} {value.value}. Give a number from 0 to {maximum:g}.")

    def parse_concept_name(self, term: Any, kind: ConceptKind, context: str) -> str:
        if not _is_concept_of_kind(kind, term) or term not in self.subjects:
            actual_name = term.value.removeprefix("urn:parcelwalk:") if term is not None else "nothing"
            raise InputError(
                f"{self.name}: {context} refers to {actual_name}, which is not a declared {kind}. "
                f"Correct the name, or add `{kind}:NAME a owl:Class .`"
            )
        return unquote(term.value.removeprefix(_PREFIXES[kind]))

    def parse_node(self, term: Any, kind: ConceptKind) -> Node:
        name = self.parse_concept_name(term, kind, "a block")
        context = f"{kind} {name!r}"
        parent, mentions = (
            self.get_single_object(term, "rdfs:subClassOf", context),
            self.parse_number(term, "pw:mentions", context, 1e9),
        )
        if kind == "action" and self.get_objects(term, "pw:probability"):
            raise InputError(
                f"{self.name}: {context} has a pw:probability, which is derived from links. Edit the links."
            )
        return Node(
            name=name,
            parent=None if parent is None else self.parse_concept_name(parent, kind, f"the parent of {context}"),
            probability=self.parse_number(term, "pw:probability", context),
            label=next(iter(self.get_strings(term, "rdfs:label")), ""),
            definition=next(iter(self.get_strings(term, "rdfs:comment")), ""),
            sense=next(iter(self.get_strings(term, "pw:sense")), None),
            mentions=None if mentions is None else int(mentions),
        )

    def iter_links(self, term: Any) -> Iterator[Link]:
        entity, seen_actions = self.parse_concept_name(term, "entity", "a block with links"), set()
        for link in self.get_objects(term, "pw:allows"):
            context = f"a link of {entity!r}"
            action = self.parse_concept_name(self.get_single_object(link, "pw:action", context), "action", context)
            context = f"the link from {entity!r} to {action!r}"
            probability = self.parse_number(link, "pw:probability", context)
            if probability is None or action in seen_actions:
                cause = "is declared twice. Keep one" if action in seen_actions else "has no pw:probability. Add one"
                raise InputError(f"{self.name}: {context} {cause}.")
            seen_actions.add(action)
            yield Link(
                entity, action, probability, *(self.get_strings(link, predicate) for predicate in _SENTENCE_PROPERTIES)
            )


def _is_concept_of_kind(kind: ConceptKind, term: Any) -> bool:
    return isinstance(term, ox.NamedNode) and term.value.startswith(_PREFIXES[kind])


def read_turtle(path: Path, name: str) -> Ontology:
    """Parse the output of `write_turtle` at `path`, which may be edited or reserialized. `name` labels errors."""
    reader = _TripleReader(path, name)
    ontology_node = ox.NamedNode(_PREFIXES["pw"] + "this")
    version = reader.parse_number(ontology_node, "pw:formatVersion", "pw:this", 1e9)
    if version is None:
        raise InputError(
            f"{name}: it has no pw:formatVersion, so `ontology build` did not write it. "
            "Build from a text, a table or a match result, or give OWL and SKOS files to `parcelwalk align`."
        )
    if version != FORMAT_VERSION:
        raise InputError(
            f"{name}: pw:formatVersion is {version:g}, but only {FORMAT_VERSION} is supported. Upgrade parcelwalk."
        )
    entities, actions = (
        [reader.parse_node(term, kind) for term in reader.subjects if _is_concept_of_kind(kind, term)] for kind in KINDS
    )
    return Ontology(
        name=name,
        entities=entities,
        actions=actions,
        links=[link for term in reader.objects_by_predicate.get("pw:allows", ()) for link in reader.iter_links(term)],
        is_measured=reader.parse_boolean(ontology_node, "pw:isMeasured"),
        inherits_links=reader.parse_boolean(ontology_node, "pw:inheritsLinks"),
    )
