"""Build an ontology from a rule text."""

import math
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from parcelwalk.core.progress import log, track_progress
from parcelwalk.errors import InputError, format_names
from parcelwalk.semantics.language import prose, tagging, wordnet
from parcelwalk.semantics.ontology import grammar
from parcelwalk.semantics.ontology.hierarchy import build_hierarchy
from parcelwalk.semantics.ontology.model import Link, Node, Ontology, validate_size
from parcelwalk.semantics.ontology.options import BuildOptions
from parcelwalk.semantics.ontology.terms import ZONE_NOUNS, Mention, TermExtractor

_IMPLICIT_WEIGHT = 0.5
"""The weight of a link inferred from a heading, an agent noun or co-occurrence, without a syntactic dependency."""


class _Sentence(NamedTuple):
    text: str
    mentions: list[Mention]
    lead_in_length: int
    """The number of leading characters that repeat the lead-in of a list."""
    has_prohibition_lead_in: bool
    """Whether the lead-in prohibits every item of the list."""
    headings: list[list[Mention]]


class _Assertion(NamedTuple):
    """One sentence's statement that `action` is allowed or forbidden at `entity`."""

    entity: str
    action: str
    is_forbidden: bool
    weight: float


@dataclass
class _Evidence:
    """The weights, by sentence text, of the sentences that support and prohibit one link."""

    supporting: dict[str, float] = field(default_factory=dict)
    prohibiting: dict[str, float] = field(default_factory=dict)


def _lowercase_title(title: str) -> str:
    return " ".join(word.lower() if len(word) > 2 and word.isalpha() else word for word in title.split())


def _resolve_zone_reference(mention: Mention, headings: list[list[Mention]]) -> Mention:
    """Resolve a reference such as `this zone` to the zone in `headings`, such as `Residential zone`."""
    if mention.term in ZONE_NOUNS and any(word.lower_ in {"the", "this", "these"} for word in mention.token.lefts):
        zone_terms = (
            term for heading in headings for term, _, _ in heading if " " in term and ZONE_NOUNS & set(term.split())
        )
        return mention._replace(term=next(zone_terms, mention.term))
    return mention


def _iter_sentences(passages: Sequence[prose.Passage], extractor: TermExtractor, tagger: str) -> Iterator[_Sentence]:
    """Tag `passages` and yield their sentences, recording every mention in `extractor`."""
    titles = list(dict.fromkeys(title for passage in passages for title in passage.headings))
    mentions_by_title = {}
    for title, doc in zip(titles, tagging.tag_texts(map(_lowercase_title, titles), tagger), strict=True):
        mentions_by_title[title] = extractor.find_mentions(doc[:])
        extractor.record_mentions(mentions_by_title[title], doc[:])
    docs = track_progress(
        tagging.tag_texts((passage.text for passage in passages), tagger), "Tagging passages", len(passages)
    )
    for passage, doc in zip(passages, docs, strict=True):
        lead_in = doc[: sum(token.idx < passage.lead_in_length for token in doc)]
        has_prohibition_lead_in = lead_in.text.endswith(":") and grammar.is_prohibition_lead_in(lead_in)
        spans = [span for span in doc.sents if span.end > len(lead_in)]
        for span_index, span in enumerate(spans):
            words = span if span_index else doc[: span.end]
            heading_mentions = [mentions_by_title[title] for title in passage.headings]
            mentions = [
                _resolve_zone_reference(mention, heading_mentions) for mention in extractor.find_mentions(words)
            ]
            extractor.record_mentions(
                (mention for mention in mentions if mention.token.idx >= passage.lead_in_length), words
            )
            text = passage.text[words.start_char : words.end_char]
            yield _Sentence(
                text, mentions, passage.lead_in_length, has_prohibition_lead_in and not span_index, heading_mentions
            )


def _iter_assertions(
    sentence: _Sentence, entities: Collection[str], actions: Collection[str], extractor: TermExtractor
) -> Iterator[_Assertion]:
    """Link each action to the locations that it governs, else to unattached locations, else to heading entities."""
    locations = [mention for mention in sentence.mentions if mention.pos == "n" and mention.term in entities]
    locations = [location for location in locations if not grammar.is_excluded_location(location.token)]
    governor_sets = [{token.i for token in grammar.iter_governors(location.token)} for location in locations]
    # A verb whose subject is a location is not an action: `the path runs north`.
    descriptive_verb_indices = {location.token.head.i for location in locations if location.token.dep_ == "nsubj"}
    action_mentions = [
        action
        for action in _iter_action_mentions(sentence, actions, extractor)
        if action[0].pos == "n" or action[0].token.i not in descriptive_verb_indices
    ]
    action_indices = {action.token.i for action, _, _ in action_mentions}
    unattached_locations = [
        location
        for location, governor_indices in zip(locations, governor_sets, strict=True)
        if action_indices.isdisjoint(governor_indices)
    ]
    unattached_locations = [location for location in unattached_locations if location.token.dep_ != "compound"]
    entities_by_heading = (
        [term for term, pos, _ in heading if pos == "n" and term in entities] for heading in sentence.headings
    )
    heading_entities = next(filter(None, entities_by_heading), [])
    for action, is_forbidden, weight in action_mentions:
        governed_locations = [
            location
            for location, governor_indices in zip(locations, governor_sets, strict=True)
            if action.token.i in governor_indices
        ]
        is_agent_noun = action.pos == "n"
        for location in governed_locations or (locations if is_agent_noun else unattached_locations):
            if max(location.token.idx, action.token.idx) >= sentence.lead_in_length:
                is_exception = (is_forbidden or bool(governed_locations)) and grammar.is_excepted(
                    location.token, action.token
                )
                yield _Assertion(
                    location.term,
                    action.term,
                    is_forbidden != is_exception,
                    weight if governed_locations else _IMPLICIT_WEIGHT,
                )
        if not locations and action.token.idx >= sentence.lead_in_length:
            yield from (
                _Assertion(entity, action.term, is_forbidden, weight * _IMPLICIT_WEIGHT) for entity in heading_entities
            )


def _iter_action_mentions(
    sentence: _Sentence, actions: Collection[str], extractor: TermExtractor
) -> Iterator[tuple[Mention, bool, float]]:
    """Yield `(mention, is_forbidden, weight)` for each action that `sentence` names by a verb or an agent noun."""
    is_prohibition = any(pos == "v" and grammar.is_subject_prohibited(token) for _, pos, token in sentence.mentions)
    for mention in sentence.mentions:
        term, pos, token = mention
        is_banned_by_lead_in = sentence.has_prohibition_lead_in and token.idx >= sentence.lead_in_length
        if pos == "v" and term in actions and not grammar.is_negated_condition(token):
            yield mention, is_banned_by_lead_in or grammar.is_forbidden(token), 1.0
        elif pos == "n" and token.dep_ != "compound" and (agent_verb := extractor.find_agent_verb(term, actions)):
            verb = grammar.find_governing_verb(token)
            if verb is not None and (verb.lemma_ in grammar.LIGHT_VERBS or verb.lemma_ in {"use", "enter", "close"}):
                is_prohibited = is_banned_by_lead_in or grammar.is_subject_prohibited(verb)
                yield Mention(agent_verb, "n", verb), is_prohibited, 1.0 if is_prohibited else _IMPLICIT_WEIGHT
            elif is_banned_by_lead_in or not is_prohibition:
                yield Mention(agent_verb, "n", token), is_banned_by_lead_in, _IMPLICIT_WEIGHT


def _collect_evidence(
    sentences: Sequence[_Sentence], entities: Collection[str], actions: Collection[str], extractor: TermExtractor
) -> dict[tuple[str, str], _Evidence]:
    evidence: dict[tuple[str, str], _Evidence] = defaultdict(_Evidence)
    for sentence in sentences:
        if sentence.text.rstrip(' "”)').endswith("?"):  # a question is not evidence: `May you park here?`
            continue
        assertions = list(_iter_assertions(sentence, entities, actions, extractor))
        forbidden_pairs = {assertion[:2] for assertion in assertions if assertion.is_forbidden}
        for entity, action, is_forbidden, weight in assertions:
            if is_forbidden or (entity, action) not in forbidden_pairs:
                weights = evidence[entity, action].prohibiting if is_forbidden else evidence[entity, action].supporting
                weights[sentence.text] = max(weight, weights.get(sentence.text, 0))
    return evidence


def _compute_links(evidence: dict[tuple[str, str], _Evidence], actions: Sequence[Node]) -> list[Link]:
    """Compute P(action | entity) = log(1 + s) / log(1 + m) × s / (s + p), for support s and prohibition weight p.

    m is the entity's maximum support, or the median of those maxima if greater, which down-weights rare entities.
    """
    support = {pair: sum(link_evidence.supporting.values()) for pair, link_evidence in evidence.items()}
    max_support: dict[str, float] = defaultdict(lambda: 1.0)
    for (entity, _), weight in support.items():
        max_support[entity] = max(max_support[entity], weight)
    median_support = statistics.median(max_support.values())
    probabilities = {
        pair: math.log1p(weight)
        / math.log1p(max(max_support[pair[0]], median_support))
        * weight
        / (weight + sum(evidence[pair].prohibiting.values()))
        for pair, weight in support.items()
    }
    parents = {node.name: node.parent for node in actions}
    # Enforce P(hypernym) ≥ P(hyponym), as for `travel` and `drive`.
    for (entity, action), probability in list(probabilities.items()):
        ancestor = parents[action]
        while ancestor is not None:
            if (entity, ancestor) in probabilities:
                probabilities[entity, ancestor] = max(probabilities[entity, ancestor], probability)
            ancestor = parents[ancestor]
    return [
        Link(*pair, round(probabilities[pair], 4), tuple(evidence[pair].supporting), tuple(evidence[pair].prohibiting))
        for pair in sorted(probabilities)
    ]


def _select_user_terms(extractor: TermExtractor, pos: wordnet.PartOfSpeech, input_name: str) -> list[str]:
    """Return the user's terms that occur in the text. Warn about absent terms, and raise `InputError` if all are."""
    agent_verbs = {
        extractor.find_agent_verb(noun, extractor.user_terms["v"]) for noun in extractor.counts["n"] if pos == "v"
    }
    absent_terms = [
        term for term in extractor.user_terms[pos] if not extractor.counts[pos][term] and term not in agent_verbs
    ]
    if absent_terms and len(absent_terms) == len(extractor.user_terms[pos]):
        frequent_terms = format_names((term for term, _ in extractor.counts[pos].most_common(30)))
        raise InputError(
            f"{input_name}: it has none of {format_names(absent_terms)}. Its most frequent terms are: {frequent_terms}."
        )
    if absent_terms:
        log.warning("%s: these terms do not occur, and are omitted: %s.", input_name, format_names(absent_terms))
    return [term for term in extractor.user_terms[pos] if term not in absent_terms]


def _validate_english(input_name: str, text: str, lexicon: wordnet.WordNet) -> None:
    words = re.findall(r"[^\W\d_]{2,}", text)
    sample = words[:: len(words) // 500 + 1]
    if sum(map(lexicon.has_term, sample)) < max(0.4 * len(sample) - 2, 1):
        raise InputError(
            f"{input_name}: it contains no English text, which the tagger and WordNet require. "
            "Give a translation, or a table of entity, action and probability."
        )


def read_text_ontology(
    text: str,
    name: str,
    user_terms: dict[wordnet.PartOfSpeech, Sequence[str]],
    options: BuildOptions,
    *,
    is_markdown: bool,
) -> Ontology:
    """Tag `text`, select its terms, build their WordNet hierarchies, and link them from its sentences.

    `user_terms` lists the entities ("n") and actions ("v"). If a list is empty, the most frequent terms are selected.
    """
    lexicon = wordnet.load_wordnet(options.wordnet, opt_out_hint="Tables and match results do not need it.")
    blocks = list(prose.parse_markdown_blocks(text) if is_markdown else prose.parse_plain_text_blocks(text))
    passages = list(prose.iter_passages(blocks))
    _validate_english(name, " ".join(passage.text for passage in passages), lexicon)
    if table_row_count := sum(block.kind == "table row" for block in blocks):
        log.warning("%s: its tables are ignored. To use a matrix, build from it as a CSV file.", name)
    extractor = TermExtractor(lexicon, user_terms)
    sentences = list(_iter_sentences(passages, extractor, str(options.tagger)))

    entities = _select_user_terms(extractor, "n", name) or extractor.select_frequent_entities(options.entity_count)
    actions = _select_user_terms(extractor, "v", name)
    verbs = set(actions) or set(extractor.counts["v"]) - grammar.LIGHT_VERBS
    if not actions:
        sentence_counts: Counter[str] = Counter()
        for (_, verb), link_evidence in _collect_evidence(sentences, set(entities), verbs, extractor).items():
            sentence_counts[verb] += len(link_evidence.supporting) + len(link_evidence.prohibiting)
        actions = [verb for verb, _ in sentence_counts.most_common(options.action_count)]
    evidence = _collect_evidence(sentences, set(entities), set(actions), extractor)
    if not evidence:
        raise InputError(
            f"{name}: no sentence links an action to a location. Name its terms with --entities and --actions."
        )
    validate_size(name, len(entities), len(actions))

    used_names = {*entities, *actions}
    entity_nodes = build_hierarchy(lexicon, extractor.build_terms(entities, "n"), used_names, "entity")
    action_nodes = build_hierarchy(lexicon, extractor.build_terms(actions, "v"), used_names, "action")
    used_count = len(
        {
            text
            for link_evidence in evidence.values()
            for text in (*link_evidence.supporting, *link_evidence.prohibiting)
        }
    )
    dropped_counts = {"sentence that adds no link": len(sentences) - used_count, "table row": table_row_count}
    return Ontology(
        name=name,
        entities=entity_nodes,
        actions=action_nodes,
        links=_compute_links(evidence, action_nodes),
        metadata={
            "input": "text",
            "read": len(sentences) + table_row_count,
            "used": used_count,
            "dropped": dropped_counts,
        },
    )
