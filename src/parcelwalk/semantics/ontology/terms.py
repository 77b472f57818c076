"""Extract a text's nouns and verbs, select the entities and actions among them, and disambiguate their senses."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from parcelwalk.errors import InputError
from parcelwalk.semantics.language.senses import choose_sense
from parcelwalk.semantics.language.tagging import Span, Token
from parcelwalk.semantics.language.wordnet import PartOfSpeech, Synset, WordNet
from parcelwalk.semantics.ontology import grammar

_LOCATION_SYNSETS = (
    *("way.n.06", "structure.n.01", "facility.n.01", "location.n.01", "body_of_water.n.01", "land.n.04"),
    *("geological_formation.n.01", "real_property.n.01", "vegetation.n.01", "paved_surface.n.01", "curb.n.01"),
)
_NON_LOCATION_SYNSETS = ("obstruction.n.01", "supporting_structure.n.01", "plate.n.02")
_RELATIONAL_NOUNS = grammar.split_word_set(
    "back base bottom center centre corner direction distance edge end front here inside left line middle outside "
    "part place point position rear right section side there top way"
)
"""Relational and generic location nouns, which identify no entity without a complement."""

ZONE_NOUNS = frozenset({"area", "district", "zone"})
"""Nouns that denote a land class only with a modifier: `residential zone`, `R-1 district`, `zone B`."""

_ZONE_CODE_PATTERN = r"[A-Za-z]{0,3}-?\d[\w.-]{0,4}|[B-HJ-Z]|[A-Z]-[A-Z]"
_PERSON_CATEGORY, _MOTION_CATEGORY = 18, 38
_OBJECT_CATEGORIES = {5, 6, 15, 17, 20}
"""WordNet's categories of animals, artifacts, locations, natural objects and plants."""


class Mention(NamedTuple):
    """An occurrence of `term` in a sentence. `token` is its syntactic head."""

    term: str
    pos: PartOfSpeech
    token: Token


@dataclass(frozen=True)
class Term:
    """A word or phrase selected as an entity or action."""

    name: str
    sense: Synset | None
    mention_count: int
    is_narrower: bool = False
    """Whether the term is a hyponym of `sense`, as `R-1 district` is of `district`."""


def _normalize_term(text: str) -> str:
    return "".join(re.findall(r"[^\W_]+", text.lower()))


class TermExtractor:
    """Finds and counts the terms of one text.

    `user_terms` holds the terms requested per part of speech: words, phrases, or senses such as `pavement.n.03`.
    """

    def __init__(self, wordnet: WordNet, user_terms: dict[PartOfSpeech, Sequence[str]]) -> None:
        self.wordnet = wordnet
        self.user_terms = {
            pos: dict(self._parse_user_term(word, pos) for word in words) for pos, words in user_terms.items()
        }
        self._user_term_by_key = {
            _normalize_term(name): (name, pos) for pos in reversed(user_terms) for name in self.user_terms[pos]
        }
        self._max_term_length = max(
            (len(re.findall(r"\w+|\S", name)) for name, _ in self._user_term_by_key.values()), default=0
        )
        self.counts: dict[PartOfSpeech, Counter[str]] = {"n": Counter(), "v": Counter()}
        self._locative_counts: Counter[str] = Counter()
        self._proper_nouns: set[str] = set()
        self._contexts: dict[tuple[str, PartOfSpeech], Counter[str]] = defaultdict(Counter)
        self._senses: dict[tuple[str, PartOfSpeech], Synset | None] = {}
        self._location_synsets, self._non_location_synsets = (
            {wordnet.find_synset_by_name(name) for name in names}
            for names in (_LOCATION_SYNSETS, _NON_LOCATION_SYNSETS)
        )

    def _parse_user_term(self, word: str, pos: PartOfSpeech) -> tuple[str, Synset | None]:
        """Return the lemmatized name of `word`, and its synset if `word` is a sense name."""
        name = " ".join(word.lower().replace("_", " ").split())
        if sense_match := re.fullmatch(r"(.+)\.[nv]\.\d+", name):
            sense = self.wordnet.find_synset_by_name(name)
            if sense is None or sense.pos != pos:
                senses = self.wordnet.get_synsets(sense_match[1], pos)
                sense_descriptions = "; ".join(
                    f"{sense_match[1]}.{pos}.{number:02} ({candidate.definition})"
                    for number, candidate in enumerate(senses, 1)
                )
                raise InputError(f"WordNet has no sense {word}. Choose from: {sense_descriptions or 'none'}.")
            return sense_match[1], sense
        prefix, separator, last_word = name.rpartition(" ")
        lemmas = (
            self.wordnet.get_lemmas(last_word, "n" if separator else pos) if last_word.endswith(("s", "ing")) else []
        )
        return prefix + separator + next(
            (form for form in lemmas if form != last_word and not last_word.endswith("ss")), last_word
        ), None

    def find_mentions(self, words: Span) -> list[Mention]:
        """Return the nouns and verbs in `words`. A user phrase or a WordNet compound is a single term."""
        mentions, end = [], len(words)
        while end:
            length, mention = self._match_term_ending_at(words, end)
            mentions += [mention] if mention else []
            end -= length
        return mentions[::-1]

    def _match_term_ending_at(self, words: Span, end: int) -> tuple[int, Mention | None]:
        """Return the token count and the mention, if any, of the term that ends just before index `end` of `words`."""
        last_token = words[end - 1]
        token_mention = self._match_single_token(last_token)
        for length in (
            range(min(self._max_term_length, end), 0, -1) if last_token.is_alpha or not last_token.is_punct else ()
        ):
            prefix = _normalize_term(words[end - length : end - 1].text) if length > 1 else ""
            for form in (last_token.lower_, last_token.lemma_, *([token_mention.term] if token_mention else [])):
                if (user_term := self._user_term_by_key.get(prefix + _normalize_term(form))) and not words[
                    end - length
                ].is_punct:
                    name, pos = user_term
                    if (
                        length == 1
                        and token_mention
                        and token_mention.pos != pos
                        and self.wordnet.get_synsets(name, token_mention.pos)
                    ):
                        return 1, token_mention  # the part of speech differs: `a park` versus `to park`
                    return length, Mention(name, pos, words[end - length : end].root)
        if zone_match := self._match_zone(words, end):
            return zone_match
        if last_token.pos_ in {"NOUN", "PROPN"} and end > 1 and words[end - 2].dep_ in {"compound", "amod"}:
            modifier = words[end - 2].lower_
            if self._user_term_by_key.keys().isdisjoint({modifier, last_token.lemma_.lower()}):
                for phrase in self.wordnet.get_lemmas(f"{modifier} {last_token.lower_}", "n")[-1:]:
                    return 2, Mention(phrase, "n", last_token)
        return 1, token_mention

    def _match_zone(self, words: Span, end: int) -> tuple[int, Mention] | None:
        """Match a zone noun qualified by a code, a noun, or a relational adjective such as `industrial`."""
        for length in range(2, min(end, 4) + 1) if not self.user_terms["n"] else ():
            phrase = words[end - length : end]
            first_token, last_token = phrase[0], phrase[-1]
            starts_at_word_boundary = not first_token.i or bool(first_token.nbor(-1).whitespace_)
            if first_token.lower_ in ZONE_NOUNS and not (
                last_token.i + 1 < len(last_token.doc) and last_token.nbor().text == "-"
            ):
                if re.fullmatch(f"{_ZONE_CODE_PATTERN}|A", phrase[1:].text):
                    return length, Mention(f"{first_token.lower_} {phrase[1:].text.lower()}", "n", first_token)
            elif (head := last_token.lower_.removesuffix("s")) in ZONE_NOUNS and starts_at_word_boundary:
                name = phrase[:-1].text
                senses = self.wordnet.get_synsets(name, "a")
                is_relational = (
                    any(self.wordnet.get_linked_synsets(sense, "\\") for sense in senses) and not first_token.is_stop
                )
                if re.fullmatch(_ZONE_CODE_PATTERN, name) or (
                    length == 2 and (first_token.dep_ == "compound" or is_relational)
                ):
                    return length, Mention(f"{name.lower()} {head}", "n", last_token)
        return None

    def _match_single_token(self, token: Token) -> Mention | None:
        if not token.is_alpha or len(token) < 2 or token.pos_ not in {"NOUN", "PROPN", "VERB"}:
            return None
        if grammar.is_mistagged_verb(token) and token.lower_ in self.wordnet.get_lemmas(token.lower_, "v"):
            return Mention(token.lower_, "v", token)
        if token.pos_ == "VERB" or grammar.is_gerund(token):
            lemmas = self.wordnet.get_lemmas(token.lower_, "v")
            lemma = token.lemma_.lower()
            if lemmas and token.dep_ != "amod" and (token.pos_ == "VERB" or lemmas != [token.lower_]):
                return Mention(lemma if lemma in lemmas and token.pos_ == "VERB" else lemmas[-1], "v", token)
            if token.pos_ == "VERB":
                return None
        lemmas = self.wordnet.get_lemmas(token.lower_, "n")
        is_plural = token.tag_ in {"NNS", "NNPS"} or token.pos_ == "PROPN"
        return Mention(lemmas[-1 if is_plural else 0] if lemmas else token.lemma_.lower(), "n", token)

    def record_mentions(self, mentions: Iterable[Mention], sentence: Span) -> None:
        """Count `mentions`, and record the content words of `sentence` as their context."""
        context = [token.lemma_.lower() for token in sentence if token.is_alpha and not token.is_stop]
        for term, pos, token in mentions:
            self.counts[pos][term] += 1
            self._locative_counts[term] += pos == "n" and grammar.is_locative(token)
            self._proper_nouns.update([term] * (token.pos_ == "PROPN"))
            self._contexts[term, pos].update(context)

    def is_location(self, sense: Synset | None) -> bool:
        """Return True if `sense` is under one of `_LOCATION_SYNSETS` and none of `_NON_LOCATION_SYNSETS`."""
        ancestors = self.wordnet.get_ancestors(sense) if sense else {}
        return not self._location_synsets.isdisjoint(ancestors) and self._non_location_synsets.isdisjoint(ancestors)

    def _find_head_noun(self, term: str, pos: PartOfSpeech) -> str | None:
        """Return the head of a noun phrase that WordNet lacks (`lane` for `cycle lane`), or None."""
        words = term.split()
        if pos == "v" or len(words) < 2 or self.wordnet.get_synsets(term) or self.user_terms[pos].get(term):
            return None
        return words[0] if words[0] in ZONE_NOUNS else words[-1]

    def resolve_sense(self, term: str, pos: PartOfSpeech) -> Synset | None:
        """Return the synset of `term` in this text. Location senses get a bonus that grows with its locative uses."""
        if (term, pos) not in self._senses:
            is_known_location = term in self.user_terms[pos] or not ZONE_NOUNS.isdisjoint(term.split())
            locative_share = 1.0 if is_known_location else self._locative_counts[term] / max(self.counts[pos][term], 1)

            def compute_sense_bonus(sense: Synset) -> float:
                return (
                    0.3 * (sense.category == _MOTION_CATEGORY)
                    if pos == "v"
                    else min(2 * locative_share, 0.8) * self.is_location(sense)
                )

            head = self._find_head_noun(term, pos)
            known_sense = self.user_terms[pos].get(term) or (self.resolve_sense(head, pos) if head else None)
            self._senses[term, pos] = known_sense or choose_sense(
                self.wordnet, term, pos, self._contexts[term, pos], compute_sense_bonus
            )
        return self._senses[term, pos]

    def build_terms(self, names: Iterable[str], pos: PartOfSpeech) -> list[Term]:
        """Return a `Term` for each of `names`, by descending frequency."""
        terms = [
            Term(name, self.resolve_sense(name, pos), self.counts[pos][name], bool(self._find_head_noun(name, pos)))
            for name in names
        ]
        return sorted(terms, key=lambda term: (-term.mention_count, term.name))

    def select_frequent_entities(self, max_count: int) -> list[str]:
        """Return up to `max_count` nouns by descending frequency: locations, then other physical objects."""
        locations, objects = [], []
        for name, mention_count in self.counts["n"].most_common():
            is_verb = self.counts["v"][name] > (mention_count if self._locative_counts[name] else 0)
            if name in _RELATIONAL_NOUNS or is_verb:
                continue
            if not (sense := self.resolve_sense(name, "n")):  # not in WordNet, like `bridleway`
                locations += [name] * (
                    name not in self._proper_nouns and self._locative_counts[name] >= max(2, mention_count / 3)
                )
            elif self.wordnet.get_linked_synsets(sense, "@i"):
                continue
            elif self.is_location(sense) and (self._locative_counts[name] or not ZONE_NOUNS.isdisjoint(name.split())):
                locations.append(name)
            elif self.is_location(sense) or sense.category in _OBJECT_CATEGORIES:
                objects.append(name)
            if len(locations) == max_count:
                break
        return (locations + objects)[:max_count]

    def find_agent_verb(self, noun: str, actions: Collection[str]) -> str | None:
        """Return the verb in `actions` from which the agent noun `noun` derives, or None.

        `cyclist` gives `cycle`, and `pedestrian` gives `walk` through its synonym `walker`.
        """
        sense = next(iter(self.wordnet.get_synsets(noun, "n")), None)
        if sense is None or sense.category != _PERSON_CATEGORY:
            return None
        derivations = [pointer for pointer in sense.pointers if pointer.symbol == "+" and pointer.pos == "v"]
        verbs = [
            self.wordnet.get_synset("v", pointer.offset).words[pointer.target_word_number - 1]
            for pointer in derivations
        ]
        same_stem_verbs = [verb for verb in verbs if verb[:3] == noun[:3]]
        return next((verb for verb in same_stem_verbs or verbs if verb in actions), None)
