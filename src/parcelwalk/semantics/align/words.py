"""Tokenise class names, and compute the similarity between their words."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import combinations, pairwise
from os.path import commonprefix

from parcelwalk.semantics.language.wordnet import WordNet

SYNONYM_SIMILARITY = 0.9
"""The similarity of a word to a synonym or a derived form. Identical words have similarity 1."""
STEM_SIMILARITY = 0.8

# fmt: off
_STOP_WORDS = frozenset((
    "an", "the", "of", "and", "or", "in", "on", "to", "for", "with", "by", "from", "at", "as", "is", "are", "be",
    "that", "which", "this", "these", "those", "it", "its", "their", "than", "such", "into",
))
_ORDINALS = (
    "first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth", "eleventh", "twelfth"
)
_ROMAN_NUMERALS = ("i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x", "xi", "xii")
# fmt: on
_NUMBERS = {word: str(number) for words in (_ORDINALS, _ROMAN_NUMERALS) for number, word in enumerate(words, 1)}
_STEM_WINDOW_SIZE = 8
"""The size of the window of alphabetically adjacent words that is searched for a shared stem."""


def normalize_text(text: str) -> str:
    """Return `text` in lower case, without accents or punctuation, and with digits split from letters.

    >>> normalize_text("Forêt_mixte (C5)")
    'foret mixte c 5'
    """
    if not text.isascii():
        text = unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text)))
    spaced = re.sub(r"['’]s\b|[\s_!-/:-@\[-`{-~\u00a1-\u00bf\u2010-\u205e\u3001-\u3011\u318d]+", " ", text.casefold())
    return " ".join(re.findall(r"\d+|[^\d ]+", spaced))


class WordTokenizer:
    """A cached callable that splits a text into its content words, in the singular."""

    def __init__(self, wordnet: WordNet | None) -> None:
        self.wordnet = wordnet
        self._lemmatize_word, self._tokenize_text = (
            cache(self._lemmatize_word_uncached),
            cache(self._tokenize_text_uncached),
        )

    def _lemmatize_word_uncached(self, word: str) -> str:
        if word in _NUMBERS or len(word) <= 3 or word.endswith("ss"):
            return _NUMBERS.get(word, word)
        if self.wordnet and word.endswith(("s", "i", "a", "ae")) and (lemmas := self.wordnet.get_lemmas(word)):
            return min(lemmas, key=len)
        return re.sub(r"(?<=[cs]h)es$|(?<=ss)es$|(?<![ui])s$", "", re.sub("ies$", "y", word))

    def __call__(self, text: str) -> tuple[str, ...]:
        return self._tokenize_text(text)

    def _tokenize_text_uncached(self, text: str) -> tuple[str, ...]:
        words = normalize_text(text).split()
        # A final "a" is an identifier, as in "Zone A". Elsewhere it is the article.
        content_words = [
            word
            for position, word in enumerate(words, 1)
            if word not in _STOP_WORDS and (word != "a" or position == len(words))
        ]
        return tuple(map(self._lemmatize_word, content_words or words))


def _iter_stem_pairs(words: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield the pairs of `words` that differ only in a short suffix, such as pelvis and pelvic."""
    sorted_words = sorted(word for word in words if len(word) >= 5 and not word.isdigit())
    for index, word in enumerate(sorted_words):
        for next_word in sorted_words[index + 1 : index + _STEM_WINDOW_SIZE]:
            prefix_length = len(commonprefix([word, next_word]))  # noqa: RUF071
            if prefix_length < 4:
                break
            if (
                min(len(word), len(next_word)) - prefix_length <= (2 if prefix_length > 5 else 1)
                and max(len(word), len(next_word)) - prefix_length <= 3
            ):
                yield word, next_word


def _iter_wordnet_pairs(words: Iterable[str], wordnet: WordNet) -> Iterator[tuple[str, str]]:
    """Yield each word with its derived forms and the synonyms of its most frequent senses, such as renal and kidney."""
    for word in words:
        if len(word) > 2:
            forms = wordnet.get_related_forms(word, "a", symbols="+\\")
            senses = [*wordnet.get_synsets(word)[:2], *wordnet.get_synsets(word, "a")[:1]]
            senses += [sense for form in forms for sense in wordnet.get_synsets(form)[:1]]
            yield from (
                (word, related_word)
                for related_word in (*forms, *(related_word for sense in senses for related_word in sense.words))
            )


def _iter_substitution_pairs(names_by_class: Iterable[Sequence[tuple[str, ...]]]) -> Iterator[tuple[str, str]]:
    """Yield word pairs that are the only difference between two names of one class, and so are interchangeable."""
    for names in names_by_class:
        for first, second in combinations(map(set, names), 2):
            if len(first) == len(second) > 1 and len(first - second) == 1:
                first_word, second_word = (first - second).pop(), (second - first).pop()
                if not first_word.isdigit() and not second_word.isdigit():
                    yield first_word, second_word


def compute_word_similarity(
    names_by_class: Sequence[Sequence[tuple[str, ...]]], wordnet: WordNet | None
) -> dict[str, dict[str, float]]:
    """Return {word: {similar word: similarity}} for the words in `names_by_class`. Each word is similar to itself."""
    similar_words: dict[str, dict[str, float]] = {
        word: {word: 1.0} for names in names_by_class for name in names for word in name
    }
    pair_sources = [
        (STEM_SIMILARITY, _iter_stem_pairs(similar_words)),
        (SYNONYM_SIMILARITY, _iter_substitution_pairs(names_by_class)),
    ]
    if wordnet:
        pair_sources.append((SYNONYM_SIMILARITY, _iter_wordnet_pairs(similar_words, wordnet)))
    for similarity, pairs in pair_sources:
        for first_word, second_word in pairs:
            if second_word in similar_words and first_word != second_word:
                similar_words[first_word][second_word] = similar_words[second_word][first_word] = similarity
    return similar_words


def find_acronyms(labels: Iterable[str], tokenize: WordTokenizer) -> dict[str, tuple[str, ...]]:
    """Return the expansion of each upper-case word in `labels` that is the initials of exactly one label.

    For example, `PC` expands to `program committee`.
    """
    labels = list(labels)
    label_words = [re.findall(r"[^\W\d_]+", label) for label in labels if not label.isupper()]
    uppercase_words = {word.lower() for words in label_words for word in words if word.isupper() and len(word) > 1}
    uppercase_words -= {word.lower() for words in label_words for word in words if not word.isupper()}
    expansions: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for name in map(tokenize, labels if uppercase_words else ()):
        if (initials := "".join(word[0] for word in name)) in uppercase_words and initials not in name:
            expansions[initials].add(name)
    return {initials: names.pop() for initials, names in expansions.items() if len(names) == 1}


def find_compounds(names: Iterable[tuple[str, ...]]) -> dict[str, tuple[str, str]]:
    """Return the two parts of each word that another name writes as two words: gallbladder and gall bladder."""
    names = list(names)
    words = {word for name in names for word in name}
    bigrams = sorted({pair for name in names for pair in pairwise(name)})
    return {
        first_word + second_word: (first_word, second_word)
        for first_word, second_word in bigrams
        if first_word + second_word in words and min(len(first_word), len(second_word)) > 2
    }
