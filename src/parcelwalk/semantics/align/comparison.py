"""The two legends and the resources of an alignment, with the cached indexes and vectors that the measures use."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from parcelwalk.semantics.align import text_vectors
from parcelwalk.semantics.align.antonyms import ContradictionIndex, LabelTerms, extract_contrasts, extract_negations
from parcelwalk.semantics.align.area_overlap import AreaOverlap
from parcelwalk.semantics.align.arrays import (
    FloatArray,
    IntArray,
    Matrix,
    Pairs,
    compute_dot_products,
    scale_rows,
    to_dense,
)
from parcelwalk.semantics.align.graph import ClassGraph
from parcelwalk.semantics.align.languages import LARGE_PAIR_COUNT
from parcelwalk.semantics.align.names import NameIndex
from parcelwalk.semantics.align.words import WordTokenizer
from parcelwalk.semantics.language.embeddings import Encoder
from parcelwalk.semantics.language.wordnet import WordNet
from parcelwalk.semantics.legends.model import Legend

MIN_EXACT_MATCH_SHARE = 0.25
"""The share of the smaller legend's classes that must have an exact name match for `is_large_and_similar`."""

SOURCE_PARENT_WEIGHT, SOURCE_GRANDPARENT_WEIGHT, SOURCE_SIBLING_WEIGHT = 0.4, 0.2, 0.4
"""The weights in a source's family vector."""
TARGET_SELF_WEIGHT, TARGET_PARENT_WEIGHT, TARGET_CHILD_WEIGHT = 0.6, 0.1, 0.3
"""The weights in a target's family vector."""


class VectorSpace:
    """One vector representation of both legends' classes, and of their families.

    A family vector is a weighted mean over a class's neighbours in the hierarchy.
    """

    def __init__(self, source: Matrix, target: Matrix, graphs: tuple[ClassGraph, ClassGraph]) -> None:
        self.source, self.target = source, target
        source_graph, target_graph = graphs
        # Store one family vector per parent. One per child would take memory quadratic in the number of siblings.
        self._families_by_parent = (
            SOURCE_PARENT_WEIGHT * source
            + SOURCE_GRANDPARENT_WEIGHT * (source_graph.parent_weights @ source)
            + SOURCE_SIBLING_WEIGHT * (source_graph.child_weights @ source)
        )
        is_root = np.array([not parents for parents in source_graph.legend.parents])
        self._parent_weights, self._root_vectors = (
            scale_rows(source_graph.parent_weights, 1.0 - is_root),
            scale_rows(source, 1.0 * is_root),
        )
        self._target_families = (
            TARGET_SELF_WEIGHT * target
            + TARGET_PARENT_WEIGHT * (target_graph.parent_weights @ target)
            + TARGET_CHILD_WEIGHT * (target_graph.child_weights @ target)
        )

    def compute_cosines(self, pairs: Pairs) -> FloatArray:
        """Return the cosine similarity of the two class vectors of each pair."""
        return compute_dot_products(self.source, self.target, pairs)

    def compute_similarity_matrices(self, sources: IntArray, targets: IntArray) -> tuple[FloatArray, FloatArray]:
        """Return the class similarity and the family similarity, each of shape (len(sources), len(targets))."""
        parent_weights = self._parent_weights[sources]
        parents = np.unique(parent_weights.indices)
        target_families = self._target_families[targets].T
        family_similarity = parent_weights[:, parents] @ to_dense(
            self._families_by_parent[parents] @ target_families
        ) + to_dense(self._root_vectors[sources] @ target_families)
        return to_dense(self.source[sources] @ self.target[targets].T), family_similarity


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """The two legends to align, and the optional resources for comparing them."""

    source: Legend
    target: Legend
    wordnet: WordNet | None = None
    encoder: Encoder | None = None
    non_english_names: tuple[str, ...] = ()
    area_overlap: AreaOverlap | None = None
    affordances: FloatArray | None = None
    """For two built ontologies, the affordance similarity, of shape (source classes, target classes)."""

    @cached_property
    def tokenize(self) -> WordTokenizer:
        """The function that splits a text into content words."""
        return WordTokenizer(self.wordnet)

    @cached_property
    def graphs(self) -> tuple[ClassGraph, ClassGraph]:
        """The class graphs of the source and the target."""
        return ClassGraph(self.source), ClassGraph(self.target)

    @cached_property
    def name_index(self) -> NameIndex:
        """The index of both legends' labels and synonyms."""
        return NameIndex(self.graphs, self.tokenize, self.wordnet)

    def _index_contradictions(self, extract_terms: Callable[[str, WordTokenizer], LabelTerms]) -> ContradictionIndex:
        legends = self.source, self.target
        return ContradictionIndex(
            *([extract_terms(label, self.tokenize) for label in legend.preferred_labels] for legend in legends)
        )

    @cached_property
    def negations(self) -> ContradictionIndex:
        """Detects pairs in which one label negates the other, so that neither class subsumes the other."""
        return self._index_contradictions(extract_negations)

    @cached_property
    def contrasts(self) -> ContradictionIndex:
        """Detects pairs whose labels are different values on one scale, so that the classes are not equivalent."""
        return self._index_contradictions(extract_contrasts)

    @cached_property
    def exact_name_matches(self) -> Pairs:
        """The pairs that share a name which no other class has."""
        return self.name_index.find_exact_matches()

    @property
    def is_large_and_similar(self) -> bool:
        """True for large ontologies with many exact name matches, where sentence embeddings would only add time."""
        sizes = len(self.source), len(self.target)
        return sizes[0] * sizes[1] > LARGE_PAIR_COUNT and len(
            self.exact_name_matches.sources
        ) >= MIN_EXACT_MATCH_SHARE * min(sizes)

    @cached_property
    def vector_spaces(self) -> dict[str, VectorSpace]:
        """The vector spaces by name: `ngrams`, and `embedding` if there is an encoder."""
        legends = self.source, self.target
        if self.encoder and self.is_large_and_similar:
            # Discard the prefetched sentences, so that word vectors do not depend on how many were encoded.
            self.encoder.clear_cache()
        glosses = [[""] * len(legend) for legend in legends]
        if self.wordnet:
            glosses = text_vectors.find_glosses(legends, self.tokenize, self.wordnet, self.encoder)
        pending_vectors = []
        if self.encoder and self.is_large_and_similar:
            name_index = self.name_index
            pending_vectors = [
                text_vectors.submit_word_vectors(name_index, side, self.encoder)
                for side in (name_index.source, name_index.target)
            ]
        elif self.encoder:
            pending_vectors = [
                text_vectors.submit_sentence_vectors(*legend_and_glosses, self.encoder)
                for legend_and_glosses in zip(legends, glosses, strict=True)
            ]
        vectors = {"ngrams": text_vectors.build_ngram_vectors(legends, glosses, self.tokenize)}
        _ = self.negations, self.contrasts  # build these while the encoder runs in the background
        if pending_vectors:
            vectors["embedding"] = [get_vectors() for get_vectors in pending_vectors]
        return {name: VectorSpace(source, target, self.graphs) for name, (source, target) in vectors.items()}
