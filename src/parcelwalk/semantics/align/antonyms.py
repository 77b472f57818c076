"""Detect labels that share words but contradict each other, which all text measures would score as near duplicates."""

import re
from collections.abc import Sequence
from itertools import pairwise

from parcelwalk.semantics.align.arrays import BoolArray, Pairs, build_binary_matrix, compute_dot_products
from parcelwalk.semantics.align.words import WordTokenizer

_NEGATORS = frozenset(("non", "not", "no", "without", "except", "excluding"))
_NEGATED_WORD = re.compile(r"non(\w{4,})|un(\w{3,}(?:ed|ive|able))")
_NUMERIC_BOUND = re.compile(r"(?:([<≤]|less than|under|below)|[>≥]|more than|over|above)\s*=?\s*(\d+)")
_MAX_GRADE = 12

type LabelTerms = tuple[set[str], set[str]]
"""The terms that a label asserts, and the terms that it excludes."""


def extract_negations(label: str, tokenize: WordTokenizer) -> LabelTerms:
    """Return the terms that `label` asserts, and those that it excludes by negation or by a numeric bound.

    `non-irrigated`, `without trees` and `unvegetated` each exclude a word, and `< 5 m` excludes `> 5 m`.
    """
    words = ("", *tokenize(label))
    asserted: set[str] = set()
    excluded: set[str] = set()
    for previous_word, word in pairwise(words):
        if prefix_match := _NEGATED_WORD.fullmatch(word):
            excluded.add(prefix_match[1] or prefix_match[2])
        elif word not in _NEGATORS and not word.isdigit():
            (excluded if previous_word in _NEGATORS else asserted).add(word)
    for is_upper_bound, number in _NUMERIC_BOUND.findall(label.casefold()):
        asserted.add(f"{'<' if is_upper_bound else '>'}{number}")
        excluded.add(f"{'>' if is_upper_bound else '<'}{number}")
    return asserted - excluded, excluded - asserted


def extract_contrasts(label: str, tokenize: WordTokenizer) -> LabelTerms:
    """Return the terms that `label` asserts, and those that it excludes by antonymy or by grade.

    `low` excludes its antonyms, and `type 1` excludes the other grades. A leading number is a code, and is ignored.
    """
    asserted = set(words := tokenize(re.sub(r"^[\d\W]+\s", "", label)))
    excluded = set()
    if tokenize.wordnet:
        excluded = {
            antonym for word in asserted for antonym in tokenize.wordnet.get_related_forms(word, "a", symbols="!")
        }
    grades = {str(number) for number in range(1, _MAX_GRADE + 1)}
    numbers = [word for word in words if word.isdigit()]
    if len(numbers) == 1 and numbers[0] in grades:
        excluded |= grades
    else:
        asserted -= grades
    return asserted, excluded - asserted


class ContradictionIndex:
    """The asserted and excluded terms of two legends' labels, as class-by-term matrices."""

    def __init__(self, source: Sequence[LabelTerms], target: Sequence[LabelTerms]) -> None:
        excluded = {word for _, words in (*source, *target) for word in words}
        term_to_index = {word: index for index, word in enumerate(excluded)}
        self._source, self._target = (
            [
                build_binary_matrix(
                    [[term_to_index[word] for word in label_terms[part] & excluded] for label_terms in side],
                    len(term_to_index) + 1,
                )
                for part in (0, 1)
            ]
            for side in (source, target)
        )

    def is_contradictory(self, pairs: Pairs) -> BoolArray:
        """Return a mask of the `pairs` in which either label excludes a term that the other asserts."""
        (source_asserted, source_excluded), (target_asserted, target_excluded) = self._source, self._target
        return (
            compute_dot_products(source_asserted, target_excluded, pairs)
            + compute_dot_products(source_excluded, target_asserted, pairs)
            > 0
        )
