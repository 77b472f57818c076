"""Similarity measures. Each takes a `Comparison` and `Pairs`, and returns one value from 0 to 1 per pair.

`schemas.align.MEASURES` describes each measure for users.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Hamming, Jaro, Levenshtein
from scipy import sparse

from parcelwalk.semantics.align.area_overlap import compute_reliability
from parcelwalk.semantics.align.arrays import (
    FloatArray,
    Pairs,
    binarize_matrix,
    build_binary_matrix,
    compute_dot_products,
    select_one_to_one,
)
from parcelwalk.semantics.align.candidates import Shortlist
from parcelwalk.semantics.align.comparison import Evidence
from parcelwalk.semantics.align.words import normalize_text
from parcelwalk.semantics.language.wordnet import Synset

MIN_ANCHOR_OVERLAP = 0.85
"""The token overlap at which a pair is an anchor: a match reliable enough to be evidence for its neighbours."""
CONTRADICTION_FACTOR = 0.5
"""The factor applied to the text similarity of contradictory labels."""


@dataclass(frozen=True)
class Comparison:
    """The evidence and the shortlisted pairs, from which the measures are computed."""

    evidence: Evidence
    shortlist: Shortlist

    @cached_property
    def token_overlaps(self) -> FloatArray:
        """The token overlap of every shortlisted pair."""
        evidence, pairs = self.evidence, self.shortlist.pairs
        is_contradictory = evidence.negations.is_contradictory(pairs) | evidence.contrasts.is_contradictory(pairs)
        return evidence.name_index.compute_overlap(pairs) * np.where(is_contradictory, CONTRADICTION_FACTOR, 1)

    @cached_property
    def normalized_labels(self) -> list[list[str]]:
        """Each side's labels, in lower case and without punctuation."""
        return [
            list(map(normalize_text, legend.preferred_labels))
            for legend in (self.evidence.source, self.evidence.target)
        ]

    def find_rows(self, pairs: Pairs) -> Any:
        """Return the index of each of `pairs` in the shortlist, which must contain them."""
        return np.searchsorted(self.shortlist.pairs.keys, pairs.keys)

    @property
    def available_measures(self) -> list[str]:
        """The names of the measures whose required resource is present."""
        return [
            name
            for name, (_, required_field) in _MEASURES.items()
            if not required_field or getattr(self.evidence, required_field) is not None
        ]

    def compute_measure(self, name: str, pairs: Pairs) -> FloatArray:
        """Return the measure `name` for shortlisted `pairs`, rounded to remove floating-point summation noise."""
        values: FloatArray = np.clip(_MEASURES[name][0](self, pairs), 0, 1).astype(np.float64).round(5)
        return values


def _apply_label_scorer(comparison: Comparison, pairs: Pairs, scorer: Callable[..., float]) -> FloatArray:
    source_labels, target_labels = (
        [labels[index] for index in indices.tolist()]
        for labels, indices in zip(comparison.normalized_labels, pairs, strict=True)
    )
    values: FloatArray = process.cpdist(source_labels, target_labels, scorer=scorer, dtype=np.float32)
    return values


def compute_hamming_similarity(comparison: Comparison, pairs: Pairs) -> FloatArray:
    """Return the share of the longer label's positions at which both labels have the same character."""
    return _apply_label_scorer(comparison, pairs, Hamming.normalized_similarity)


def compute_edit_similarity(comparison: Comparison, pairs: Pairs) -> FloatArray:
    """Return Maedche and Staab's (n - edit distance) / n, where n is the shorter label's length.

    `Comparison.compute_measure` clips negative values to 0.
    """
    lengths = (
        np.array(list(map(len, labels)))[indices]
        for labels, indices in zip(comparison.normalized_labels, pairs, strict=True)
    )
    values: FloatArray = 1 - _apply_label_scorer(comparison, pairs, Levenshtein.distance) / np.maximum(
        np.minimum(*lengths), 1
    )
    return values


def compute_jaro_similarity(comparison: Comparison, pairs: Pairs) -> FloatArray:
    """Return the Jaro similarity of the labels."""
    return _apply_label_scorer(comparison, pairs, Jaro.similarity)


def get_token_overlap(comparison: Comparison, pairs: Pairs) -> FloatArray:
    """Return the token overlap of the names; see `NameIndex.compute_overlap`."""
    values: FloatArray = comparison.token_overlaps[comparison.find_rows(pairs)]
    return values


def _compute_cosine(evidence: Evidence, space_name: str, pairs: Pairs) -> FloatArray:
    return evidence.vector_spaces[space_name].compute_cosines(pairs) * np.where(
        evidence.negations.is_contradictory(pairs), CONTRADICTION_FACTOR, 1
    )


def compute_ngram_similarity(comparison: Comparison, pairs: Pairs) -> FloatArray:
    """Return the cosine similarity of the character n-gram vectors."""
    return _compute_cosine(comparison.evidence, "ngrams", pairs)


def compute_embedding_similarity(comparison: Comparison, pairs: Pairs) -> FloatArray:
    """Return the cosine similarity of the embeddings, or of the n-gram vectors if either text has no embedding."""
    space, values = (
        comparison.evidence.vector_spaces["embedding"],
        _compute_cosine(comparison.evidence, "embedding", pairs),
    )
    has_zero_vector = ~(space.source.any(axis=1)[pairs.sources] & space.target.any(axis=1)[pairs.targets])
    values[has_zero_vector] = compute_ngram_similarity(comparison, pairs.take(has_zero_vector))
    return values


def _find_head_synsets(evidence: Evidence, label: str) -> Sequence[Synset]:
    """Return the synsets of the whole `label`, or else of its head: the last noun before any preposition."""
    assert evidence.wordnet
    words = label.split()
    end = next(
        (index for index, word in enumerate(words) if index and word in ("of", "with", "on", "in", "for")), len(words)
    )
    terms = [label, " ".join(words[max(end - 2, 0) : end]), *reversed(words[:end])]
    return next(filter(None, map(evidence.wordnet.get_synsets, terms)), ())


def compute_wu_palmer_similarity(comparison: Comparison, pairs: Pairs) -> FloatArray:
    """Return the Wu-Palmer similarity of the labels' heads, maximised over their two most frequent senses."""
    evidence = comparison.evidence
    assert evidence.wordnet
    compute_similarity = evidence.wordnet.compute_wu_palmer
    source_senses, target_senses = (
        [tuple(_find_head_synsets(evidence, label)[:2]) for label in labels] for labels in comparison.normalized_labels
    )
    compute_max_similarity = cache(
        lambda first_senses, second_senses: max(
            (compute_similarity(first, second) for first in first_senses for second in second_senses), default=0.0
        )
    )
    return np.array(
        [compute_max_similarity(source_senses[source], target_senses[target]) for source, target in pairs.to_tuples()]
    )


def compute_synset_overlap(
    evidence: Evidence, source_labels: Sequence[str], target_labels: Sequence[str], pairs: Pairs
) -> FloatArray:
    """Return the Jaccard index of the synsets of each pair's labels. `pairs` indexes the two label sequences.

    A label's synsets are those of the whole label, or else those of its words.
    """
    assert evidence.wordnet
    get_synsets = evidence.wordnet.get_synsets
    synset_to_index: dict[Synset, int] = {}

    def index_synsets(label: str) -> list[int]:
        label_synsets = get_synsets(label) or [
            sense for word in evidence.tokenize(label) for sense in get_synsets(word, None)
        ]
        return [synset_to_index.setdefault(sense, len(synset_to_index)) for sense in label_synsets]

    rows = [list(map(index_synsets, labels)) for labels in (source_labels, target_labels)]
    source_matrix, target_matrix = (build_binary_matrix(side_rows, len(synset_to_index)) for side_rows in rows)
    intersection_sizes = compute_dot_products(source_matrix, target_matrix, pairs)
    union_sizes = (
        source_matrix.sum(axis=1)[pairs.sources] + target_matrix.sum(axis=1)[pairs.targets] - intersection_sizes
    )
    values: FloatArray = intersection_sizes / np.maximum(union_sizes, 1)
    return values


def compute_synset_similarity(comparison: Comparison, pairs: Pairs) -> FloatArray:
    """Return the synset overlap of the normalised labels; see `compute_synset_overlap`."""
    return compute_synset_overlap(
        comparison.evidence, comparison.normalized_labels[0], comparison.normalized_labels[1], pairs
    )


def compute_structure_similarity(comparison: Comparison, pairs: Pairs) -> FloatArray:
    """Return the share of both classes' anchored neighbours whose match is within two steps of the other class.

    The share is smoothed, and is 0.5 if no neighbour is in an anchor pair.
    """
    source_graph, target_graph = comparison.evidence.graphs
    shortlisted = comparison.shortlist.pairs
    anchors = shortlisted.take(select_one_to_one(shortlisted, comparison.token_overlaps.round(5), MIN_ANCHOR_OVERLAP))
    shape = len(source_graph.legend), len(target_graph.legend)
    anchor_matrix = sparse.csr_array((np.ones(len(anchors.sources), np.float32), anchors), shape=shape)
    source_vicinity, target_vicinity = (
        binarize_matrix(graph.two_hop_out_edges + graph.two_hop_out_edges.T) for graph in (source_graph, target_graph)
    )
    mapped_source_neighbours, mapped_target_neighbours = (
        source_graph.neighbours @ anchor_matrix,
        target_graph.neighbours @ anchor_matrix.T,
    )
    consistent_counts = compute_dot_products(mapped_source_neighbours, target_vicinity, pairs) + compute_dot_products(
        source_vicinity, mapped_target_neighbours, pairs
    )
    anchored_counts = (
        mapped_source_neighbours.sum(axis=1)[pairs.sources] + mapped_target_neighbours.sum(axis=1)[pairs.targets]
    )
    values: FloatArray = (consistent_counts + 0.5) / (anchored_counts + 1)
    return values


def get_family_similarity(comparison: Comparison, pairs: Pairs) -> FloatArray:
    """Return the similarity of the source's parents and siblings to the target with its parents and children."""
    values: FloatArray = comparison.shortlist.family_similarity[comparison.find_rows(pairs)]
    return values


def compute_distinctness(comparison: Comparison, pairs: Pairs) -> FloatArray:
    """Return 1 - the target's hubness. A hub is similar to many sources, so its similarity is weak evidence."""
    return 1 - comparison.shortlist.hubness[pairs.targets]


def compute_area_share(comparison: Comparison, pairs: Pairs) -> FloatArray:
    """Return the share of the source's area that lies in the target, shrunk towards 0 for a rare source."""
    area_overlap = comparison.evidence.area_overlap
    assert area_overlap
    return area_overlap.compute_shares(pairs)[0] * compute_reliability(area_overlap.source_parcel_counts[pairs.sources])


def compute_mutual_area_share(comparison: Comparison, pairs: Pairs) -> FloatArray:
    """Return the harmonic mean of the pair's shares of both classes' areas, shrunk towards 0.5 if either is rare."""
    area_overlap = comparison.evidence.area_overlap
    assert area_overlap
    source_shares, target_shares = area_overlap.compute_shares(pairs)
    return 0.5 + (
        2 * source_shares * target_shares / np.maximum(source_shares + target_shares, 1e-300) - 0.5
    ) * compute_reliability(area_overlap.get_min_parcel_counts(pairs))


def get_affordance_similarity(comparison: Comparison, pairs: Pairs) -> FloatArray:
    """Return the similarity of the actions that the two ontologies' entities afford."""
    assert comparison.evidence.affordances is not None
    return comparison.evidence.affordances[pairs.sources, pairs.targets]


_MEASURES: dict[str, tuple[Callable[[Comparison, Pairs], FloatArray], str | None]] = {
    "hamming": (compute_hamming_similarity, None),
    "edit": (compute_edit_similarity, None),
    "jaro": (compute_jaro_similarity, None),
    "tokens": (get_token_overlap, None),
    "ngrams": (compute_ngram_similarity, None),
    "wu_palmer": (compute_wu_palmer_similarity, "wordnet"),
    "synsets": (compute_synset_similarity, "wordnet"),
    "embedding": (compute_embedding_similarity, "encoder"),
    "structure": (compute_structure_similarity, None),
    "family": (get_family_similarity, None),
    "distinctness": (compute_distinctness, None),
    "ground": (compute_area_share, "area_overlap"),
    "mutual_ground": (compute_mutual_area_share, "area_overlap"),
    "affordance": (get_affordance_similarity, "affordances"),
}
"""For each measure's column name: its function, and the field of `Evidence` that it requires."""
