"""Token overlap: the IDF-weighted share of each class's name that the other class's name covers."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from parcelwalk.semantics.align.arrays import (
    FloatArray,
    IntArray,
    Pairs,
    SparseMatrix,
    apply_in_batches,
    binarize_matrix,
    build_sparse_matrix,
    compute_dot_products,
    normalize_rows_l1,
)
from parcelwalk.semantics.align.graph import ClassGraph
from parcelwalk.semantics.align.words import WordTokenizer, compute_word_similarity, find_acronyms, find_compounds
from parcelwalk.semantics.language.wordnet import WordNet
from parcelwalk.semantics.legends.model import Legend

MAX_NAMES_PER_CLASS = 20
SYNONYM_FACTOR = 0.97
"""The factor for a match through a synonym, so that a match of labels wins a tie."""
IMPLIED_WORD_WEIGHT = 0.6
"""The weight of a word that is missing from the other name, but is in the label of a class up to two steps above it."""
PARTIAL_LIST_FACTOR = 0.75
"""The factor for a match between a list and a shorter name: `lake` is only a part of `lake or pond`."""
CONJUNCTION = re.compile(r"(?i)\b(?:and|or)\b")

type TokenizedName = tuple[str, ...]


@dataclass(frozen=True)
class NameMatrices:
    """The names (label and synonyms) of one legend's classes. Each matrix has shape (name count, word count)."""

    names_by_class: list[list[TokenizedName]]
    offsets: IntArray
    """The row of each class's first name, which is its label, followed by the total name count."""
    name_factors: FloatArray
    """For each name, 1 if it is a label, and otherwise `SYNONYM_FACTOR`."""
    word_counts: IntArray
    list_word_counts: IntArray
    """The word count of a label that joins terms with `and` or `or`, and 0 for other names."""
    word_weights: SparseMatrix
    """Each word's share of the name's total IDF weight."""
    coverage: SparseMatrix
    """How well the name covers each word: 1 for its own words, and less for similar words."""
    implied_coverage: SparseMatrix
    """`coverage`, extended with the words of the classes up to two steps above."""

    def get_name_rows(self, class_indices: IntArray) -> tuple[IntArray, IntArray]:
        """Return the rows of all names of `class_indices`, and the offset of each class's first row in that array."""
        counts = np.diff(self.offsets)[class_indices]
        result_offsets = np.cumsum(counts) - counts
        return np.repeat(self.offsets[class_indices] - result_offsets, counts) + np.arange(counts.sum()), result_offsets


def _compute_harmonic_mean(first: FloatArray, second: FloatArray) -> FloatArray:
    return 2 * first * second / (first + second + np.float32(1e-9))


class NameIndex:
    """The tokenised labels and synonyms of two legends, over a shared vocabulary."""

    def __init__(self, graphs: Sequence[ClassGraph], tokenize: WordTokenizer, wordnet: WordNet | None) -> None:
        sides = [self._tokenize_names(graph.legend, tokenize) for graph in graphs]
        expansions = {
            **find_compounds(name for side in sides for names in side for name in names),
            **find_acronyms((label for graph in graphs for label in graph.legend.preferred_labels), tokenize),
        }
        sides = [
            [
                [tuple(part for word in name for part in expansions.get(word, [word])) for name in names]
                for names in side
            ]
            for side in sides
        ]
        names_by_class = [names for side in sides for names in side]
        word_similarity = compute_word_similarity(names_by_class, wordnet)
        self.words = list(word_similarity)
        self._word_to_index = {word: index for index, word in enumerate(word_similarity)}
        self._similar_words = {
            word: [
                (self._word_to_index[similar_word], similarity)
                for similar_word, similarity in word_similarity[word].items()
            ]
            for word in word_similarity
        }
        class_frequencies = Counter(
            word for names in names_by_class for word in {word for name in names for word in name}
        )
        self._idf = {word: math.log(1 + len(names_by_class) / count) for word, count in class_frequencies.items()}
        self.source, self.target = (
            self._build_matrices(side, graph) for side, graph in zip(sides, graphs, strict=True)
        )

    @staticmethod
    def _tokenize_names(legend: Legend, tokenize: WordTokenizer) -> list[list[TokenizedName]]:
        raw_names = zip(legend.preferred_labels, legend.labels, legend.synonyms, strict=True)
        return [
            list(dict.fromkeys(map(tokenize, (preferred_label, label, *synonyms))))[:MAX_NAMES_PER_CLASS]
            for preferred_label, label, synonyms in raw_names
        ]

    def _compute_word_coverage(self, name: TokenizedName) -> dict[int, float]:
        return dict(sorted((entry for word in name for entry in self._similar_words[word]), key=lambda entry: entry[1]))

    def _build_matrices(self, names_by_class: list[list[TokenizedName]], graph: ClassGraph) -> NameMatrices:
        names = [name for class_names in names_by_class for name in class_names]
        offsets = np.cumsum([0, *map(len, names_by_class)])
        name_factors = np.full(len(names), SYNONYM_FACTOR, np.float32)
        name_factors[offsets[:-1]] = 1
        vocabulary_size = len(self.words)
        weights = normalize_rows_l1(
            build_sparse_matrix(
                [{self._word_to_index[word]: self._idf[word] for word in name} for name in names], vocabulary_size
            )
        )
        coverage = build_sparse_matrix([self._compute_word_coverage(name) for name in names], vocabulary_size)
        class_indices = np.repeat(np.arange(len(names_by_class)), np.diff(offsets))
        implied_coverage = coverage.maximum(
            IMPLIED_WORD_WEIGHT * binarize_matrix(graph.two_hop_out_edges @ coverage[offsets[:-1]])[class_indices]
        )
        word_counts, list_word_counts = np.array(list(map(len, names))), np.zeros(len(names), np.int64)
        is_list = [bool(CONJUNCTION.search(label)) for label in graph.legend.preferred_labels]
        list_word_counts[offsets[:-1]] = word_counts[offsets[:-1]] * is_list
        return NameMatrices(
            names_by_class, offsets, name_factors, word_counts, list_word_counts, weights, coverage, implied_coverage
        )

    def _expand_to_name_pairs(self, pairs: Pairs) -> tuple[Pairs, IntArray]:
        """Return every pair of name rows for each class pair, and the offset of each class pair's first name pair."""
        source_rows, source_offsets = self.source.get_name_rows(pairs.sources)
        target_rows, target_offsets = self.target.get_name_rows(
            np.repeat(pairs.targets, np.diff(source_offsets, append=len(source_rows)))
        )
        return Pairs(
            np.repeat(source_rows, np.diff(target_offsets, append=len(target_rows))), target_rows
        ), target_offsets[source_offsets]

    def compute_overlap(self, pairs: Pairs) -> FloatArray:
        """Return the harmonic mean of the covered shares of two names, maximised over each pair's names.

        Words implied by the hierarchy count in one direction only: `heart valve` matches a `valve` under `heart`, but
        `invited talk` does not match `invited speaker`, however the two are linked.
        """
        source, target = self.source, self.target

        def compute_batch(batch: Pairs) -> FloatArray:
            name_pairs, offsets = self._expand_to_name_pairs(batch)
            source_covered, target_covered = (
                compute_dot_products(source.word_weights, target.coverage, name_pairs),
                compute_dot_products(source.coverage, target.word_weights, name_pairs),
            )
            overlaps = np.maximum(
                _compute_harmonic_mean(
                    compute_dot_products(source.word_weights, target.implied_coverage, name_pairs), target_covered
                ),
                _compute_harmonic_mean(
                    source_covered, compute_dot_products(source.implied_coverage, target.word_weights, name_pairs)
                ),
            )
            source_rows, target_rows = name_pairs
            is_partial_list = (source.list_word_counts[source_rows] > target.word_counts[target_rows]) | (
                target.list_word_counts[target_rows] > source.word_counts[source_rows]
            )
            overlaps *= (
                np.where(is_partial_list, PARTIAL_LIST_FACTOR, 1)
                * source.name_factors[source_rows]
                * target.name_factors[target_rows]
            )
            return np.maximum.reduceat(overlaps, offsets)

        return apply_in_batches(compute_batch, pairs)

    def compute_label_coverage(self, pairs: Pairs) -> tuple[FloatArray, FloatArray]:
        """Return the share of each source label that the target label covers, and the reverse."""
        source, target = self.source, self.target
        label_rows = Pairs(source.offsets[pairs.sources], target.offsets[pairs.targets])
        return compute_dot_products(source.word_weights, target.coverage, label_rows), compute_dot_products(
            source.coverage, target.word_weights, label_rows
        )

    def compute_overlap_matrix(self, sources: IntArray, targets: IntArray) -> FloatArray:
        """Return the token overlap without implied words, of shape (len(sources), len(targets))."""
        (source_rows, row_offsets), (target_rows, column_offsets) = (
            self.source.get_name_rows(sources),
            self.target.get_name_rows(targets),
        )
        source_covered = (self.source.word_weights[source_rows] @ self.target.coverage[target_rows].T).toarray()
        target_covered = (self.source.coverage[source_rows] @ self.target.word_weights[target_rows].T).toarray()
        return np.maximum.reduceat(
            np.maximum.reduceat(_compute_harmonic_mean(source_covered, target_covered), row_offsets),
            column_offsets,
            axis=1,
        )

    def find_exact_matches(self) -> Pairs:
        """Return the pairs that share a name, ignoring word order, which no other class of either legend has."""
        lookups: list[dict[frozenset[str], int]] = [{}, {}]
        for lookup, side in zip(lookups, (self.source, self.target), strict=True):
            for class_index, names in enumerate(side.names_by_class):
                for key in map(frozenset, filter(None, names)):
                    lookup[key] = class_index if lookup.get(key, class_index) == class_index else -1
        matches = {(class_index, lookups[1].get(key, -1)) for key, class_index in lookups[0].items()}
        return Pairs.from_tuples(sorted(pair for pair in matches if min(pair) >= 0))
