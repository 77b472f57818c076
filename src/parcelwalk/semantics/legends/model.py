"""The in-memory model of a legend: classes with labels, definitions and links, independent of the file format."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from parcelwalk.errors import InputError, format_names

MAX_CLASSES = 100_000
MAX_DEPTH = 100


@dataclass(frozen=True, kw_only=True)
class Concept:
    """One class of a legend, as parsed from a file. `parents` and `related` hold class codes."""

    code: str
    label: str = ""
    definition: str = ""
    synonyms: Sequence[str] = ()
    parents: Sequence[str] = ()
    related: Sequence[str] = ()
    """Codes of the classes that an object property links this class to."""


@dataclass(frozen=True, kw_only=True)
class Property:
    """A property of an OWL ontology. `domain` and `range` hold the codes of classes."""

    code: str
    label: str
    kind: str
    """`object` or `data`."""
    domain: Sequence[str] = ()
    range: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Legend:
    """A class hierarchy, stored as parallel tuples with one entry per class.

    `parents` and `related` hold class indices. Construct it with `Legend.from_concepts`.
    """

    name: str
    """The input's name without its directory, for messages."""
    codes: tuple[str, ...]
    labels: tuple[str, ...]
    """Class labels. A blank label is replaced by the class code."""
    definitions: tuple[str, ...]
    synonyms: tuple[tuple[str, ...], ...]
    parents: tuple[tuple[int, ...], ...]
    related: tuple[tuple[int, ...], ...]
    labels_en: tuple[str, ...] = ()
    """The table's `label_en` column, with "" for blank cells. Empty if the table has no such column."""
    iri: str | None = None
    """The IRI of an RDF file's ontology or scheme, or "" if it declares none. None for a table, whose codes are not
    IRIs.
    """
    is_code_numeric: bool = False
    """True if the codes came from a numeric column, and so have lost any leading zeros."""
    dropped: Mapping[str, int] = field(default_factory=dict)
    """The number of dropped rows or classes, by drop reason."""
    properties: tuple[Property, ...] = ()

    @classmethod
    def from_concepts(
        cls,
        name: str,
        concepts: Iterable[Concept],
        *,
        labels_en: Sequence[str] = (),
        iri: str | None = None,
        is_code_numeric: bool = False,
        dropped: Mapping[str, int] | None = None,
        properties: Iterable[Property] = (),
    ) -> Legend:
        """Return a legend of `concepts`, with their parent and related codes resolved to indices.

        `name` identifies the input in messages. The keyword arguments set the fields of the same names. Raise
        `InputError` for a duplicate code, an undefined parent, a cycle, or a class count or depth over the limit.
        """
        rows = list(concepts)
        code_to_index = _index_concepts(name, rows)
        legend = cls(
            name=name,
            codes=tuple(code_to_index),
            labels=tuple(row.label or row.code for row in rows),
            definitions=tuple(row.definition for row in rows),
            synonyms=tuple(tuple(dict.fromkeys(row.synonyms)) for row in rows),
            parents=tuple(tuple(sorted({code_to_index[code] for code in row.parents})) for row in rows),
            related=tuple(
                tuple(sorted({code_to_index[code] for code in row.related if code in code_to_index})) for row in rows
            ),
            labels_en=tuple(labels_en),
            iri=iri,
            is_code_numeric=is_code_numeric,
            dropped=dropped or {},
            properties=tuple(properties),
        )
        if max(legend.depths) > MAX_DEPTH:
            raise InputError(
                f"{name}: the hierarchy is {max(legend.depths):,} levels deep, and the limit is {MAX_DEPTH}. "
                "Check that column `parent` holds each class's superclass, and not the previous row's code."
            )
        return legend

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def code_to_index(self) -> dict[str, int]:
        """The class index of each code."""
        return {code: index for index, code in enumerate(self.codes)}

    @cached_property
    def preferred_labels(self) -> list[str]:
        """Each class's English label if it has one, otherwise its label, with underscores replaced by spaces."""
        pairs = zip(self.labels_en or self.labels, self.labels, strict=True)
        return [(english_label or label).replace("_", " ") for english_label, label in pairs]

    def build_embedding_texts(self, definitions: Sequence[str] = ()) -> list[str]:
        """Return the lower-case "label. definition" of each class, as input to the embedding model.

        If `definitions` is not empty, it replaces the legend's definitions.
        """
        pairs = zip(self.preferred_labels, definitions or self.definitions, strict=True)
        return [(f"{label}. {definition}" if definition else label).lower() for label, definition in pairs]

    @cached_property
    def children(self) -> tuple[tuple[int, ...], ...]:
        """The indices of each class's children."""
        child_indices: list[list[int]] = [[] for _ in self.codes]
        for child, parents in enumerate(self.parents):
            for parent in parents:
                child_indices[parent].append(child)
        return tuple(map(tuple, child_indices))

    @cached_property
    def topological_order(self) -> tuple[int, ...]:
        """The class indices, ordered so that each class follows its parents."""
        try:
            return tuple(TopologicalSorter(dict(enumerate(self.parents))).static_order())
        except CycleError as error:
            cycle = " → ".join(self.codes[index] for index in reversed(error.args[1]))
            raise InputError(f"{self.name}: the parents form a cycle: {cycle}. Remove one of these links.") from None

    @cached_property
    def depths(self) -> tuple[int, ...]:
        """The length of each class's longest path to a root; a root has depth 1."""
        depths = [1] * len(self)
        for index in self.topological_order:
            depths[index] += max((depths[parent] for parent in self.parents[index]), default=0)
        return tuple(depths)


def _index_concepts(name: str, concepts: Sequence[Concept]) -> dict[str, int]:
    """Return the index of each code, after validating the class count, the codes' uniqueness and the parents."""
    if not concepts:
        raise InputError(f"{name}: the legend has no classes. Add at least one.")
    if len(concepts) > MAX_CLASSES:
        raise InputError(f"{name}: {len(concepts):,} classes exceed the limit of {MAX_CLASSES:,}. Use a subset.")
    code_to_index: dict[str, int] = {}
    duplicate_codes = [
        concept.code for index, concept in enumerate(concepts) if code_to_index.setdefault(concept.code, index) != index
    ]
    if duplicate_codes:
        raise InputError(
            f"{name}: duplicate codes: {format_names(dict.fromkeys(duplicate_codes), 10)}. Give each class one row."
        )
    undefined_parents = [
        f"{parent} (of {concept.code})"
        for concept in concepts
        for parent in concept.parents
        if parent not in code_to_index
    ]
    if undefined_parents:
        raise InputError(
            f"{name}: undefined parent codes: {format_names(undefined_parents, 10)}. "
            "Add a row for each, or leave the parent blank."
        )
    return code_to_index
