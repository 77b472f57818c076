"""Vectorise each class's names and definition, as character n-grams and as an embedding."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse

from parcelwalk.semantics.align.arrays import (
    FloatArray,
    SparseMatrix,
    build_binary_matrix,
    build_sparse_matrix,
    normalize_rows_l2,
)
from parcelwalk.semantics.align.names import NameIndex, NameMatrices
from parcelwalk.semantics.align.words import WordTokenizer
from parcelwalk.semantics.language.embeddings import Encoder
from parcelwalk.semantics.language.wordnet import WordNet
from parcelwalk.semantics.legends.model import Legend

LABEL_WEIGHT, FIRST_SENTENCE_WEIGHT, LATER_SENTENCE_WEIGHT = 3.0, 1.0, 0.3
"""The weight of a word in the label, in a synonym or a definition's first sentence, and in a later sentence or
gloss.
"""
MAX_GLOSSED_CLASSES = 1000
"""Larger legends get no glosses, because their labels are technical terms for which WordNet's senses are misleading."""
_BATCH_SIZE = 32
_STOP_NGRAMS = frozenset(("지 ", "용지", "부지", "지역", "구역", "역 ", "地 ", "用地"))
"""The suffixes for `land`, `site` and `area`, which would otherwise make any two Korean classes similar."""


def _describe_senses(term: str, wordnet: WordNet) -> list[str]:
    senses = (wordnet.get_synsets(term) or wordnet.get_synsets(term, None))[:4]
    return [f"{', '.join(sense.words[:3])}: {sense.definition}" for sense in senses]


def find_glosses(
    legends: Sequence[Legend], tokenize: WordTokenizer, wordnet: WordNet, encoder: Encoder | None
) -> list[list[str]]:
    """Return, per legend, a WordNet gloss for each class with a short label and no definition, and "" for the
    others.

    With an `encoder`, the frequent sense nearest to the legends' mean embedding is used; otherwise the most frequent.
    """

    def extract_terms(legend: Legend, class_index: int) -> list[str]:
        if legend.definitions[class_index] or len(legend) > MAX_GLOSSED_CLASSES:
            return []
        label = legend.preferred_labels[class_index]
        terms = [label] if wordnet.has_term(label) else tokenize(label)
        return [term for term in terms if len(term) > 2 and wordnet.has_term(term)] if len(terms) <= 3 else []

    terms = [[extract_terms(legend, class_index) for class_index in range(len(legend))] for legend in legends]
    senses = {term: _describe_senses(term, wordnet) for side in terms for class_terms in side for term in class_terms}
    gloss_by_term = {term: texts[0] for term, texts in senses.items()}
    if encoder and (ambiguous_senses := {term: texts for term, texts in senses.items() if len(texts) > 1}):
        encoder.submit_texts((text for texts in ambiguous_senses.values() for text in texts), batch_size=_BATCH_SIZE)
        centroids = [
            encoder.encode(legend.build_embedding_texts()).mean(axis=0)
            for legend in legends
            if len(legend) <= MAX_GLOSSED_CLASSES
        ]
        topic_vector = normalize_rows_l2(normalize_rows_l2(np.array(centroids)).sum(axis=0, keepdims=True))[0]
        for term, texts in ambiguous_senses.items():
            gloss_by_term[term] = texts[
                int(np.argmax(encoder.encode(texts) @ topic_vector - 0.02 * np.arange(len(texts))))
            ]
    return [["; ".join(gloss_by_term[term] for term in class_terms) for class_terms in side] for side in terms]


def _extract_ngrams(word: str) -> list[str]:
    """Return the 4-grams of `word`, or its 2-grams in CJK scripts, where a character is a syllable or a word."""
    size, padded = 2 if word[0] >= "\u2e80" else 4, f" {word} "
    ngrams = [padded[start : start + size] for start in range(max(len(padded) - size + 1, 1))]
    return [ngram for ngram in ngrams if ngram not in _STOP_NGRAMS]


def build_ngram_vectors(
    legends: Sequence[Legend], glosses: Sequence[Sequence[str]], tokenize: WordTokenizer
) -> list[SparseMatrix]:
    """Return one matrix per legend of unit TF-IDF vectors over the n-grams of its names, definitions and `glosses`."""
    word_to_index: dict[str, int] = {}
    bags = []
    for legend, legend_glosses in zip(legends, glosses, strict=True):
        for class_index, label in enumerate(legend.preferred_labels):
            first_sentence, *later_sentences = re.split(r"(?<=[a-z)])\. ", legend.definitions[class_index], maxsplit=1)
            label_words, synonym_words = (
                tokenize(label),
                dict.fromkeys(tokenize(" ".join((legend.labels[class_index], *legend.synonyms[class_index])))),
            )
            parts = (
                (LABEL_WEIGHT, label_words),
                (FIRST_SENTENCE_WEIGHT, [word for word in synonym_words if word not in label_words]),
                (FIRST_SENTENCE_WEIGHT, tokenize(first_sentence)),
                (LATER_SENTENCE_WEIGHT, tokenize(" ".join((*later_sentences, legend_glosses[class_index])))),
            )
            bag: dict[int, float] = defaultdict(float)
            for weight, part in parts:
                for word in part:
                    bag[word_to_index.setdefault(word, len(word_to_index))] += weight
            bags.append(bag)
    ngram_to_index: dict[str, int] = {}
    word_ngrams = [
        [ngram_to_index.setdefault(ngram, len(ngram_to_index)) for ngram in _extract_ngrams(word)]
        for word in word_to_index
    ]
    counts = build_sparse_matrix(bags, len(word_to_index)) @ build_binary_matrix(word_ngrams, len(ngram_to_index))
    idf = np.log(1 + len(bags) / np.bincount(counts.indices, minlength=len(ngram_to_index)))
    vectors = normalize_rows_l2(counts.sqrt() @ sparse.diags_array(idf.astype(np.float32))).tocsr()
    vectors.sort_indices()
    return [vectors[: len(legends[0])], vectors[len(legends[0]) :]]


def submit_sentence_vectors(legend: Legend, glosses: Sequence[str], encoder: Encoder) -> Callable[[], FloatArray]:
    """Start embedding each label with its definition, and return a function that waits for the unit vectors.

    A gloss may be of the wrong sense, so the embeddings with and without `glosses` are averaged.
    """
    definitions = [definition or gloss for definition, gloss in zip(legend.definitions, glosses, strict=True)]
    texts, glossed_texts = legend.build_embedding_texts(), legend.build_embedding_texts(definitions)
    encoder.submit_texts([*texts, *glossed_texts])
    return lambda: normalize_rows_l2(encoder.encode(texts) + encoder.encode(glossed_texts))


def submit_word_vectors(name_index: NameIndex, matrices: NameMatrices, encoder: Encoder) -> Callable[[], FloatArray]:
    """Start embedding the words of the labels, and return a function that waits for their weighted sum per class.

    This is faster than embedding sentences, because large ontologies reuse a small vocabulary.
    """
    weights = matrices.word_weights[matrices.offsets[:-1]]
    word_indices = np.unique(weights.indices)
    words = [name_index.words[index] for index in word_indices]
    encoder.submit_texts(words, batch_size=_BATCH_SIZE)
    return lambda: normalize_rows_l2(weights[:, word_indices] @ encoder.encode(words))
