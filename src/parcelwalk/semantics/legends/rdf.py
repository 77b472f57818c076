"""Read OWL, RDFS and SKOS files as legends. `owl:imports` are never fetched."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote

from parcelwalk.errors import InputError
from parcelwalk.semantics.legends.model import Concept, Legend, Property
from parcelwalk.semantics.legends.syntax import TaggedLiteral, iter_triples

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
RDFS = "http://www.w3.org/2000/01/rdf-schema#"
OWL = "http://www.w3.org/2002/07/owl#"
SKOS = "http://www.w3.org/2004/02/skos/core#"
SKOSXL = "http://www.w3.org/2008/05/skos-xl#"
OBO = "http://www.geneontology.org/formats/oboInOwl#"
IAO = "http://purl.obolibrary.org/obo/IAO_"

_BUILT_IN_PREFIXES = (RDF, RDFS, OWL, OBO, "http://www.w3.org/2001/XMLSchema#", "_:")
_LABEL_PREDICATES = (SKOS + "prefLabel", SKOSXL + "prefLabel", RDFS + "label")
_SYNONYM_PREDICATES = (
    *(SKOS + name for name in ("altLabel", "hiddenLabel")),
    SKOSXL + "altLabel",
    *(OBO + name for name in ("hasExactSynonym", "hasSynonym", "hasRelatedSynonym")),
    IAO + "0000118",
)
_DEFINITION_PREDICATES = (
    SKOS + "definition",
    IAO + "0000115",
    OBO + "hasDefinition",
    "http://purl.org/dc/terms/description",
    "http://purl.org/dc/elements/1.1/description",
    SKOS + "scopeNote",
    RDFS + "comment",
)
_METACLASSES = (OWL + "Class", RDFS + "Class", SKOS + "Concept")
_NON_CLASS_TYPES = (
    *(SKOS + name for name in ("ConceptScheme", "Collection", "OrderedCollection")),
    SKOSXL + "Label",
    RDF + "Property",
)
_FILLER_PREDICATES = (OWL + "someValuesFrom", OWL + "allValuesFrom", OWL + "onClass")


class _TripleIndex:
    """The triples of a file, indexed by predicate and then subject. A blank node is `_:` followed by its id."""

    def __init__(self, path: Path) -> None:
        self.links: dict[str, dict[str, list[str]]] = defaultdict(dict)
        self.literals: dict[str, dict[str, list[TaggedLiteral]]] = defaultdict(dict)
        for subject, predicate, value in iter_triples(path):
            if isinstance(value, str):
                self.links[predicate].setdefault(subject, []).append(value)
            else:
                self.literals[predicate].setdefault(subject, []).append(value)

    def get_objects(self, node: str, *predicates: str) -> list[str]:
        return [value for predicate in predicates for value in self.links[predicate].get(node, ())]

    def get_pairs(self, predicate: str) -> list[tuple[str, str]]:
        return [(node, value) for node, values in self.links[predicate].items() for value in values]

    def find_instances(self, *rdf_types: str) -> set[str]:
        type_set = set(rdf_types)
        return {node for node, rdf_type in self.get_pairs(RDF + "type") if rdf_type in type_set}

    def get_texts(self, node: str, predicates: Iterable[str]) -> list[str]:
        """Return the distinct literals of `node` under `predicates`: English, then untagged, then other languages.

        OBO and SKOS-XL store the literal on an intermediate node, which is followed.
        """
        ranked_texts: list[tuple[int, int, str, str]] = []
        for predicate_rank, predicate in enumerate(predicates):
            values = list(self.literals[predicate].get(node, ()))
            for literal_node in self.get_objects(node, predicate):
                for literal_predicate in (RDFS + "label", SKOSXL + "literalForm", RDF + "value"):
                    values += self.literals[literal_predicate].get(literal_node, ())
            for text, language in values:
                language_rank = 0 if language.split("-")[0] == "en" else 2 if language else 1
                ranked_texts.append((language_rank, predicate_rank, language, " ".join(text.split())))
        return list(dict.fromkeys(text for *_, text in sorted(ranked_texts) if text))

    def expand_operands(self, node: str, *operators: str) -> list[str]:
        """Return `[node]` for a named node, or the operands of a blank node's nested `operators` expressions."""
        if not node.startswith("_:"):
            return [node]
        operands, visited, pending = [], set(), [node]
        while pending:
            current = pending.pop()
            if current not in visited:
                visited.add(current)
                children = (
                    self.get_objects(current, RDF + "first", RDF + "rest", *operators) if current[:2] == "_:" else []
                )
                pending += children
                if not children:
                    operands.append(current)
        return operands

    def get_classes(self, node: str, *predicates: str) -> list[str]:
        """Return the objects of `node` under `predicates`, with unions and intersections expanded to their operands."""
        operators = (OWL + "unionOf", OWL + "intersectionOf")
        return [
            member
            for value in self.get_objects(node, *predicates)
            for member in self.expand_operands(value, *operators)
        ]

    def get_labels(self, node: str) -> list[str]:
        return [_split_identifier(text) for text in self.get_texts(node, _LABEL_PREDICATES)] or [
            extract_local_name(node)
        ]

    def is_deprecated(self, node: str) -> bool:
        return bool({"true", "1"} & set(self.get_texts(node, [OWL + "deprecated"])))


def extract_local_name(iri: str) -> str:
    """Return the last segment of `iri`, split into words.

    >>> extract_local_name("http://example.org/water#LakeOrPond")
    'Lake Or Pond'
    """
    return _split_identifier(unquote(re.split(r"[#/:]", iri.rstrip("#/"))[-1]))


def _split_identifier(name: str) -> str:
    """Split `name` at underscores and camel-case boundaries. A name with a space is split only at underscores.

    >>> _split_identifier("PCMember"), _split_identifier("Paper_fullVersion")
    ('PC Member', 'Paper full Version')
    >>> _split_identifier("Level2Road"), _split_identifier("CD4_mRNA")
    ('Level2 Road', 'CD4 mRNA')
    """
    if " " not in name:
        case_pattern = "".join("A" if letter.isupper() else "a" if letter.islower() else letter for letter in name)
        for boundary in reversed(list(re.finditer(r"(?<=aa)A|(?<=[Aa\d])A(?=aa)|(?<=Aa)A", case_pattern))):
            name = f"{name[: boundary.start()]} {name[boundary.start() :]}"
    return " ".join(name.replace("_", " ").split())


def _iter_subclass_axioms(graph: _TripleIndex) -> Iterator[tuple[str, str]]:
    """Yield (subclass, superclass) pairs. The superclass is a named class or a restriction."""
    for node, superclass in graph.get_pairs(RDFS + "subClassOf"):
        yield from ((node, member) for member in graph.expand_operands(superclass, OWL + "intersectionOf"))
    for node, equivalent in graph.get_pairs(OWL + "equivalentClass"):
        if equivalent.startswith("_:"):
            yield from ((node, member) for member in graph.expand_operands(equivalent, OWL + "intersectionOf"))
    direct = graph.get_pairs(SKOS + "broader") + [pair[::-1] for pair in graph.get_pairs(SKOS + "narrower")]
    transitive = graph.get_pairs(SKOS + "broaderTransitive") + [
        pair[::-1] for pair in graph.get_pairs(SKOS + "narrowerTransitive")
    ]
    nodes_with_parent = {child for child, _ in direct}
    yield from direct
    yield from (pair for pair in transitive if pair[0] not in nodes_with_parent)


def _iter_associations(graph: _TripleIndex, axioms: list[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """Yield the class pairs linked by an object property (a restriction, or its domain and range) or `skos:related`."""
    get_classes = graph.get_classes
    for node, superclass in axioms:
        yield from ((node, filler) for filler in get_classes(superclass, *_FILLER_PREDICATES))
    for property_node in graph.links[RDFS + "domain"]:
        yield from (
            (domain_class, range_class)
            for domain_class in get_classes(property_node, RDFS + "domain")
            for range_class in get_classes(property_node, RDFS + "range")
        )
    yield from graph.get_pairs(SKOS + "related")


def _find_subclasses(graph: _TripleIndex, roots: Iterable[str]) -> set[str]:
    """Return `roots` with their transitive subclasses and equivalent classes."""
    children = defaultdict(list)
    equivalences = graph.get_pairs(OWL + "equivalentClass")
    for node, parent in graph.get_pairs(RDFS + "subClassOf") + equivalences + [pair[::-1] for pair in equivalences]:
        for member in graph.expand_operands(parent, OWL + "intersectionOf"):
            children[member].append(node)
    subclasses = set(roots)
    pending = list(subclasses)
    while pending:
        unvisited = set(children[pending.pop()]) - subclasses
        subclasses |= unvisited
        pending += unvisited
    return subclasses


def _find_named_classes(graph: _TripleIndex, axioms: list[tuple[str, str]]) -> set[str]:
    """Return the nodes that are typed as classes or concepts, or used as such: RDF requires no declaration.

    Metaclasses, schemes, collections and their types describe the vocabulary, and are excluded.
    """
    metaclasses = _find_subclasses(graph, _METACLASSES)
    concepts = graph.find_instances(*_find_subclasses(graph, [SKOS + "Concept"]))
    concepts |= {
        *graph.links[SKOS + "topConceptOf"],
        *(top_concept for _, top_concept in graph.get_pairs(SKOS + "hasTopConcept")),
    }
    concepts |= graph.links[SKOS + "inScheme"].keys() & graph.literals[SKOS + "prefLabel"].keys()
    concepts |= {node for name in ("broader", "narrower") for pair in graph.get_pairs(SKOS + name) for node in pair}
    non_class_types = _find_subclasses(graph, _NON_CLASS_TYPES)
    nodes = graph.find_instances(*metaclasses) | concepts | {node for pair in axioms for node in pair}
    nodes -= non_class_types | graph.find_instances(*non_class_types)
    nodes = {node for node in nodes if not node.startswith((*_BUILT_IN_PREFIXES, SKOS))}
    # The type of a concept is a metaclass even if its declaration is in a file that is only imported.
    concept_types = {rdf_type for node in concepts for rdf_type in graph.get_objects(node, RDF + "type")}
    schema_nodes = (metaclasses | concept_types) - concepts
    # A file may model its classes as subclasses of skos:Concept, with no instances. Then they are the legend.
    has_instances = bool(concepts & nodes or graph.find_instances(*metaclasses.difference(_METACLASSES)))
    return nodes - schema_nodes if has_instances else nodes


def _iter_properties(graph: _TripleIndex, classes: set[str]) -> Iterator[Property]:
    """Yield the object and data properties, sorted by IRI. A missing domain or range is taken from the inverse."""
    object_properties = graph.find_instances(
        *(
            f"{OWL}{characteristic}Property"
            for characteristic in ("Object", "Transitive", "Symmetric", "InverseFunctional")
        )
    )
    data_properties = graph.find_instances(OWL + "DatatypeProperty")
    inverse = {
        node: inverse_node for pair in graph.get_pairs(OWL + "inverseOf") for node, inverse_node in (pair, pair[::-1])
    }

    def resolve_classes(node: str, predicate: str, inverse_predicate: str) -> list[str]:
        declared_classes = graph.get_classes(node, RDFS + predicate) or graph.get_classes(
            inverse.get(node, ""), RDFS + inverse_predicate
        )
        return sorted(classes.intersection(declared_classes))

    for node in sorted(object_properties | data_properties):
        if not node.startswith((*_BUILT_IN_PREFIXES, SKOS)) and not graph.is_deprecated(node):
            yield Property(
                code=node,
                label=graph.get_labels(node)[0],
                kind="data" if node in data_properties else "object",
                domain=resolve_classes(node, "domain", "range"),
                range=resolve_classes(node, "range", "domain"),
            )


def read_rdf(path: Path) -> Legend:
    """Return a legend of the named classes and SKOS concepts in `path`, sorted by IRI.

    Deprecated classes are dropped and counted.
    """
    graph = _TripleIndex(path)
    axioms = list(_iter_subclass_axioms(graph))
    nodes = _find_named_classes(graph, axioms)
    deprecated = set(filter(graph.is_deprecated, nodes))
    nodes -= deprecated
    if not nodes:
        raise InputError(
            f"{path.name}: the file declares no OWL or RDFS class and no SKOS concept. "
            "Imports are never fetched: pass the file that declares the classes."
        )
    parents: dict[str, list[str]] = defaultdict(list)
    related: dict[str, list[str]] = defaultdict(list)
    for links, pairs in ((parents, axioms), (related, _iter_associations(graph, axioms))):
        for node, linked_node in pairs:
            if linked_node in nodes and linked_node != node:
                links[node].append(linked_node)

    def build_concept(node: str) -> Concept:
        labels = graph.get_labels(node)
        return Concept(
            code=node,
            label=labels[0],
            definition=next(iter(graph.get_texts(node, _DEFINITION_PREDICATES)), ""),
            synonyms=[
                name
                for name in (*map(_split_identifier, graph.get_texts(node, _SYNONYM_PREDICATES)), *labels)
                if name != labels[0]
            ],
            parents=parents[node],
            related=related[node],
        )

    ontology_iris = [
        node for node in graph.find_instances(OWL + "Ontology", SKOS + "ConceptScheme") if not node.startswith("_:")
    ]
    return Legend.from_concepts(
        path.name,
        map(build_concept, sorted(nodes)),
        iri=min(ontology_iris, default=""),
        dropped={"deprecated": len(deprecated)} if deprecated else {},
        properties=_iter_properties(graph, nodes),
    )
