"""A lazy reader for the WordNet 3 database files.

The index files are sorted and the data files are addressed by byte offset, so nothing is parsed up front: a lookup is a
binary search and one line. NLTK's reader parses every index first, and cannot open Debian's copy.
"""

import os
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import platformdirs

from parcelwalk.errors import MissingResourceError

type PartOfSpeech = Literal["n", "v", "a", "r"]
"""Noun, verb, adjective, adverb."""

ENVIRONMENT_VARIABLE = "PARCELWALK_WORDNET"
CACHE_DIRECTORY = platformdirs.user_cache_path("parcelwalk") / "wordnet"

_POS_NAMES: dict[PartOfSpeech, str] = {"n": "noun", "v": "verb", "a": "adj", "r": "adv"}
DATABASE_FILES = tuple(name for pos in _POS_NAMES.values() for name in (f"index.{pos}", f"data.{pos}", f"{pos}.exc"))
_POS_BY_SYNSET_TYPE: dict[str, PartOfSpeech] = {"n": "n", "v": "v", "a": "a", "s": "a", "r": "r"}
_SUFFIX_RULES: dict[PartOfSpeech, tuple[str, ...]] = {
    "n": ("s>", "ses>s", "ves>f", "xes>x", "zes>z", "ches>ch", "shes>sh", "men>man", "ies>y"),
    "v": ("s>", "ies>y", "es>e", "es>", "ed>e", "ed>", "ing>e", "ing>"),
    "a": ("er>", "est>", "er>e", "est>e"),
    "r": (),
}


class Pointer(NamedTuple):
    """A link to another synset. The word numbers start at 1, and are 0 for a link between whole synsets."""

    symbol: str
    pos: PartOfSpeech
    offset: int
    source_word_number: int
    target_word_number: int


@dataclass(frozen=True, eq=False)
class Synset:
    """One word sense. A `WordNet` creates each synset once, so synsets compare and hash by identity."""

    pos: PartOfSpeech
    offset: int
    category: int
    """The number of its lexicographer file: 6 is noun.artifact, 38 is verb.motion."""
    words: tuple[str, ...]
    """The lemmas, in lower case, with spaces for underscores."""
    gloss: str = field(repr=False)
    pointer_fields: list[str] = field(repr=False)

    @cached_property
    def pointers(self) -> tuple[Pointer, ...]:
        """The links to other synsets, parsed lazily because most synsets are read only for their words."""
        return tuple(
            Pointer(
                symbol,
                _POS_BY_SYNSET_TYPE[synset_type],
                int(offset),
                int(word_numbers[:2], 16),
                int(word_numbers[2:], 16),
            )
            for symbol, offset, synset_type, word_numbers in (
                self.pointer_fields[start : start + 4] for start in range(0, len(self.pointer_fields), 4)
            )
        )

    @property
    def definition(self) -> str:
        """The gloss without its examples."""
        return self.gloss.partition('; "')[0].strip()


def _find_lines(lines: bytes, prefix: bytes) -> Iterator[bytes]:
    """Yield the lines that start with `prefix`, by binary search in the sorted file content `lines`."""
    low, high = 0, len(lines)
    while low < high:
        start = lines.rfind(b"\n", 0, (low + high) // 2) + 1
        if lines[start : start + len(prefix)] < prefix:
            low = lines.find(b"\n", start) + 1 or len(lines)
        else:
            high = start
    while lines.startswith(prefix, low):
        end = lines.find(b"\n", low) + 1 or len(lines)
        yield lines[low:end]
        low = end


def _make_index_key(term: str) -> str:
    return "_".join(term.lower().split())


class WordNet:
    """A WordNet database in a directory or zip file. Lookups are cached."""

    def __init__(self, directory: Path | zipfile.Path) -> None:
        self.directory = directory
        self._read_file = cache(self._read_file_uncached)
        self._find_index_offsets = cache(self._find_index_offsets_uncached)
        self._load_exceptions = cache(self._load_exceptions_uncached)
        self.get_synset = cache(self._parse_synset)
        self.get_lemmas = cache(self._find_lemmas)
        self.get_synsets = cache(self._find_synsets)
        self.get_ancestors = cache(self._find_ancestors)
        self.get_depth = cache(self._compute_depth)

    def _read_file_uncached(self, name: str) -> bytes:
        return (self.directory / name).read_bytes()

    def _find_index_offsets_uncached(self, key: str, pos: PartOfSpeech) -> tuple[int, ...]:
        for line in _find_lines(self._read_file(f"index.{_POS_NAMES[pos]}"), f"{key} ".encode()) if key else ():
            fields = line.split()
            return tuple(map(int, fields[-int(fields[2]) :]))
        return ()

    def _load_exceptions_uncached(self, pos: PartOfSpeech) -> dict[str, list[str]]:
        rows = (line.split() for line in self._read_file(f"{_POS_NAMES[pos]}.exc").decode().splitlines())
        return {row[0]: row[1:] for row in rows if row}

    def _parse_synset(self, pos: PartOfSpeech, offset: int) -> Synset:
        data = self._read_file(f"data.{_POS_NAMES[pos]}")
        head, _, gloss = data[offset : data.find(b"\n", offset)].decode().partition("|")
        fields = head.split()
        end = 4 + 2 * int(fields[3], 16)
        words = tuple(word.partition("(")[0].replace("_", " ").lower() for word in fields[4:end:2])
        pointers = fields[end + 1 : end + 1 + 4 * int(fields[end])]
        return Synset(pos, offset, int(fields[1]), words, gloss.strip(), pointers)

    def _find_lemmas(self, term: str, pos: PartOfSpeech = "n") -> list[str]:
        """Return the lemmas of `term`: `term` itself if it is one, then its base forms (`road` for `roads`)."""
        key = _make_index_key(term)
        rules = (rule.split(">") for rule in _SUFFIX_RULES[pos])
        regular_forms = [
            key.removesuffix(suffix) + replacement for suffix, replacement in rules if key.endswith(suffix)
        ]
        forms = dict.fromkeys([key, *self._load_exceptions(pos).get(key, regular_forms)])
        return [form.replace("_", " ") for form in forms if self._find_index_offsets(form, pos)]

    def _find_synsets(self, term: str, pos: PartOfSpeech | None = "n") -> tuple[Synset, ...]:
        """Return the synsets of `term` in any inflection, most frequent first. `pos=None` means any part of speech."""
        return tuple(
            self.get_synset(candidate_pos, offset)
            for candidate_pos in ([pos] if pos else _POS_NAMES)
            for offset in self.get_offsets(term, candidate_pos)
        )

    def get_offsets(self, term: str, pos: PartOfSpeech) -> list[int]:
        """Return the data file offsets of the synsets of `term` as part of speech `pos`, without parsing them."""
        return list(
            dict.fromkeys(
                offset
                for lemma in self.get_lemmas(term, pos)
                for offset in self._find_index_offsets(_make_index_key(lemma), pos)
            )
        )

    def has_term(self, term: str) -> bool:
        """Return True if the word or phrase `term` is in WordNet, in any inflection and part of speech."""
        return any(self.get_lemmas(term, pos) for pos in _POS_NAMES)

    def get_synset_name(self, synset: Synset) -> str:
        """Return the conventional name of `synset`, such as `road.n.01`. Unlike offsets, it is equal in all copies."""
        key = _make_index_key(synset.words[0])
        return f"{key}.{synset.pos}.{self._find_index_offsets(key, synset.pos).index(synset.offset) + 1:02}"

    def find_synset_by_name(self, name: str) -> Synset | None:
        """Return the synset with a `name` such as `road.n.01`, or None."""
        if name_match := re.fullmatch(r"(.+)\.([nvasr])\.(\d{1,3})", name):
            offsets = self._find_index_offsets(_make_index_key(name_match[1]), _POS_BY_SYNSET_TYPE[name_match[2]])
            if 0 < int(name_match[3]) <= len(offsets):
                return self.get_synset(_POS_BY_SYNSET_TYPE[name_match[2]], offsets[int(name_match[3]) - 1])
        return None

    def get_linked_synsets(self, synset: Synset, *symbols: str) -> list[Synset]:
        """Return the targets of the pointers of `synset` whose symbol is in `symbols`.

        Symbols include `~` hyponym, `#p` holonym, `%p` meronym, `!` antonym, `&` similar to and `;c` topic domain.
        """
        fields = synset.pointer_fields
        starts = (start for start in range(0, len(fields), 4) if fields[start] in symbols)
        return [self.get_synset(_POS_BY_SYNSET_TYPE[fields[start + 2]], int(fields[start + 1])) for start in starts]

    def get_hypernyms(self, synset: Synset) -> list[Synset]:
        """Return the direct hypernyms and instance hypernyms of `synset`."""
        return self.get_linked_synsets(synset, "@", "@i")

    def _find_ancestors(self, synset: Synset) -> dict[Synset, int]:
        """Return the distance to `synset` and each of its ancestors, nearest first. Do not mutate the cached result."""
        distances, queue = {synset: 0}, [synset]
        for current in queue:
            for hypernym in self.get_hypernyms(current):
                if hypernym not in distances:
                    distances[hypernym] = distances[current] + 1
                    queue.append(hypernym)
        return distances

    def _compute_depth(self, synset: Synset) -> int:
        """Return the number of synsets on the longest path from `synset` to a root, inclusive."""
        # WordNet 3.0 has a cycle (restrain, inhibit). Following only hypernyms with fewer ancestors avoids it.
        hypernyms = (
            hypernym
            for hypernym in self.get_hypernyms(synset)
            if len(self.get_ancestors(hypernym)) < len(self.get_ancestors(synset))
        )
        return 1 + max(map(self.get_depth, hypernyms), default=0)

    def compute_wu_palmer(self, first: Synset, second: Synset) -> float:
        """Return the Wu-Palmer similarity of `first` and `second`, or 0 if they have no common ancestor.

        It is the maximum over common ancestors of 2d / (2d + the distances from both), where d is the ancestor's depth.
        """
        first_distances, second_distances = self.get_ancestors(first), self.get_ancestors(second)
        scores = (
            1 / (1 + (first_distances[ancestor] + second_distances[ancestor]) / (2 * self.get_depth(ancestor)))
            for ancestor in first_distances.keys() & second_distances.keys()
        )
        return max(scores, default=0.0)

    def get_related_forms(self, term: str, pos: PartOfSpeech | None = None, *, symbols: str = "+\\") -> list[str]:
        r"""Return the words linked to `term`, as part of speech `pos`, by a pointer whose symbol is in `symbols`.

        The defaults are derivational forms (`+`) and pertainyms (`\`): renal gives kidney.
        """
        lemmas = {
            lemma for candidate_pos in ([pos] if pos else _POS_NAMES) for lemma in self.get_lemmas(term, candidate_pos)
        }
        forms = (
            self.get_synset(pointer.pos, pointer.offset).words[max(pointer.target_word_number - 1, 0)]
            for synset in self.get_synsets(term, pos)
            for pointer in synset.pointers
            if pointer.symbol in tuple(symbols)
            and (not pointer.source_word_number or synset.words[pointer.source_word_number - 1] in lemmas)
        )
        return [form for form in dict.fromkeys(forms) if form not in lemmas]


def _find_database(path: Path) -> Path | zipfile.Path | None:
    """Return the directory of the database files: `path` or a standard subdirectory, on disk or in a zip file."""
    root = zipfile.Path(path) if zipfile.is_zipfile(path) else path
    for directory in (root, root / "dict", root / "wordnet"):
        if all((directory / name).is_file() for name in DATABASE_FILES):
            return directory
    return None


def _iter_default_paths() -> Iterator[Path]:
    yield from (
        CACHE_DIRECTORY,
        CACHE_DIRECTORY.with_suffix(".zip"),
        Path("/usr/share/wordnet"),
        Path("/usr/local/WordNet-3.0"),
    )
    nltk_directories = filter(None, os.environ.get("NLTK_DATA", "").split(os.pathsep))
    for data_directory in (
        *nltk_directories,
        str(Path.home() / "nltk_data"),
        "/usr/share/nltk_data",
        "/usr/local/share/nltk_data",
    ):
        yield from (Path(data_directory, "corpora", "wordnet"), Path(data_directory, "corpora", "wordnet.zip"))


@cache
def _open_database(path: Path) -> WordNet | None:
    directory = _find_database(path)
    return None if directory is None else WordNet(directory)


def load_wordnet(directory: str | Path | None = None, *, opt_out_hint: str = "") -> WordNet:
    """Return the WordNet in `directory`, or in $PARCELWALK_WORDNET, or at the first default path that has one.

    Raise `MissingResourceError` if there is none. `opt_out_hint` ends that message, and says how to run the caller's
    command without WordNet.
    """
    configured_path = directory or os.environ.get(ENVIRONMENT_VARIABLE)
    for path in [Path(configured_path)] if configured_path else _iter_default_paths():
        if path.exists() and _find_database(path) is not None and (database := _open_database(path.resolve())):
            return database
    cause = (
        f"{configured_path} holds no WordNet files, such as index.noun."
        if configured_path
        else "WordNet is not installed."
    )
    raise MissingResourceError(
        f"{cause} Run `parcelwalk download wordnet` or `apt install wordnet-base`, or unpack WordNet 3.0 "
        f"from wordnet.princeton.edu and set --wordnet or {ENVIRONMENT_VARIABLE} to its directory. "
        f"{opt_out_hint}".strip()
    )
