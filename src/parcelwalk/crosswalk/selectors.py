"""Resolve a code, label or pattern from a rule file to class codes, and detect misspelled names."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from parcelwalk.crosswalk.class_lookup import Vocabulary
from parcelwalk.io.read.codes import to_codes

WILDCARD = "*"
_CODE_SPECIFICITY = 1_000_000
_SHARED_LABEL_SPECIFICITY = _CODE_SPECIFICITY - 1
_SEPARATORS = re.compile(r"[\s._·-]+")
_ROMAN_NUMERAL = re.compile(r"[ivx]+")


@dataclass(frozen=True)
class ClassSelector:
    """The `source` or `target` cell of a rule."""

    text: str
    """The code, if the cell names exactly one class. Otherwise the cell's text."""
    codes: frozenset[str]
    """The selected classes of the data and of the legend. Empty if the name is unknown."""
    specificity: int
    """Precedence: a code, then a shared label, then patterns in descending order of literal character count."""

    @property
    def is_pattern(self) -> bool:
        """Whether `text` is a wildcard pattern."""
        return self.specificity < _SHARED_LABEL_SPECIFICITY

    def get_names(self) -> frozenset[str]:
        """Return `codes` or, for an unknown class, its name: the worklist can suggest a target that never occurs."""
        return self.codes or frozenset([self.text])


def select_code(code: str) -> ClassSelector:
    """Return the selector of exactly one class."""
    return ClassSelector(code, frozenset([code]), _CODE_SPECIFICITY)


def _matches_pattern(pattern: str, name: str) -> bool:
    """Match in linear time. Only `*` is special, since class names contain `?` and brackets."""
    prefix, *infixes, suffix = pattern.split(WILDCARD)
    offset = len(prefix)
    for infix in infixes:
        if (offset := name.find(infix, offset)) < 0:
            return False
        offset += len(infix)
    return name.startswith(prefix) and name[offset:].endswith(suffix)


def _split_words(name: str) -> list[str]:
    return [word for word in _SEPARATORS.split(unicodedata.normalize("NFKC", name)) if word]


def _normalize_name(name: str) -> str:
    """Remove differences of case, width, zero padding and separators, except a separator between two digits.

    >>> [_normalize_name(name) for name in ("Car park.", "C-1", "08", "8.0", "1.11", "-1")]
    ['carpark', 'c1', '8', '8', '1.11', '-1']
    """
    name = re.sub(r"^(-?\d+)\.0$", r"\1", name)  # pandas writes an integer column with blanks as floats
    joined = re.sub(r"(?<=\d) (?=\d)", ".", " ".join(_split_words(name))).replace(" ", "").casefold()
    return ("-" if re.match(r"-\d", name) else "") + re.sub(r"^0+(?=\d)", "", joined)


def _is_typo(name: str, known_name: str) -> bool:
    """Return True if two names at edit distance 1 differ by a typing error, and False if they may be two classes.

    Sibling classes commonly differ in a digit, a Roman numeral, an abbreviation, a short word, or one Hangul syllable
    or Han character: 311 and 312, zone A and zone B, sand and land, 공업용 and 농업용.
    """
    words, known_words = _split_words(name), _split_words(known_name)
    if len(words) != len(known_words):
        return False
    word, known_word = next(
        (pair for pair in zip(words, known_words, strict=True) if pair[0].casefold() != pair[1].casefold()), ("", "")
    )
    length = max(len(word), len(known_word))
    is_abbreviation = length < 5 and known_word.isupper()
    word, known_word = word.casefold(), known_word.casefold()
    if not (word + known_word).isalpha() or is_abbreviation or _ROMAN_NUMERAL.fullmatch(word + known_word):
        return False
    is_transposition = sorted(word) == sorted(known_word)
    if any(unicodedata.east_asian_width(character) == "W" for character in known_word):
        return is_transposition and length >= 3
    is_substitution = len(word) == len(known_word) and not is_transposition
    return length >= (5 if is_substitution else 4)


class ClassResolver:
    """Resolves the cells of one column of a rule file against one side's `vocabulary`."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._known_codes = frozenset({*vocabulary.codes, *vocabulary.unpaired_codes, *vocabulary.labels})
        self._codes_by_label: dict[str, set[str]] = defaultdict(set)
        for code, labels in vocabulary.labels.items():
            for label in filter(None, labels.values()):
                self._codes_by_label[label].add(code)

    def resolve_column(self, column: pa.ChunkedArray) -> list[ClassSelector | None]:
        """Return a selector per cell of `column`, or None for a blank cell."""
        cells = list(zip(to_codes(column).to_pylist(), self._vocabulary.resolve_codes(column).to_pylist(), strict=True))
        selectors = {(text, code): self._resolve_cell(text, code) for text, code in set(cells) if code is not None}
        return [selectors.get(cell) for cell in cells]

    def _resolve_cell(self, text: str, resolved_code: str) -> ClassSelector:
        if text == WILDCARD:
            return ClassSelector(text, self._known_codes, 0)
        if text not in self._known_codes and len(shared_codes := self._codes_by_label.get(text, ())) > 1:
            return ClassSelector(text, frozenset(shared_codes), _SHARED_LABEL_SPECIFICITY)
        if resolved_code in self._known_codes:
            return select_code(resolved_code)
        if WILDCARD in text:
            return ClassSelector(text, self._expand_pattern(text), len(text.replace(WILDCARD, "")))
        return ClassSelector(resolved_code, frozenset(), _CODE_SPECIFICITY)

    def _expand_pattern(self, pattern: str) -> frozenset[str]:
        """Match the codes or, if none matches, the labels: `3*` must not select a label such as `3-storey house`."""
        codes = frozenset(code for code in self._known_codes if _matches_pattern(pattern, code))
        return codes or frozenset().union(
            *(codes for label, codes in self._codes_by_label.items() if _matches_pattern(pattern, label))
        )

    @cached_property
    def _names_by_normal_form(self) -> dict[str, str]:
        return {_normalize_name(name): name for name in sorted({*self._known_codes, *self._codes_by_label})}

    def find_near_miss(self, selector: ClassSelector) -> str | None:
        """Return the code or label of which the unresolved `selector` is probably a misspelling, or None."""
        from rapidfuzz import distance, process

        names = self._names_by_normal_form
        if selector.is_pattern:
            pattern = selector.text.casefold()
            return min((name for name in names.values() if _matches_pattern(pattern, name.casefold())), default=None)
        if (normal_form := _normalize_name(selector.text)) in names:
            return names[normal_form]
        neighbours = process.extract(normal_form, list(names), scorer=distance.OSA.distance, score_cutoff=1, limit=None)
        return min((names[form] for form, *_ in neighbours if _is_typo(selector.text, names[form])), default=None)
