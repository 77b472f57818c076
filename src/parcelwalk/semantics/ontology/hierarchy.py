"""Build a term hierarchy from WordNet hypernyms."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import Any

from parcelwalk.semantics.language.wordnet import Synset, WordNet
from parcelwalk.semantics.ontology.model import ConceptKind, Node
from parcelwalk.semantics.ontology.terms import Term

_MIN_NOUN_DEPTH = 5
"""The depth of `artifact`. Shallower synsets (entity, object, whole) are too general to group terms."""


def _find_hypernym_path(wordnet: WordNet, sense: Synset, term_senses: Collection[Synset]) -> list[Synset]:
    """Return the ancestors of `sense`, nearest first. Of several hypernyms, follow the one under most `term_senses`."""
    path = [sense]
    while hypernyms := [hypernym for hypernym in wordnet.get_hypernyms(path[-1]) if hypernym not in path]:
        path.append(
            max(
                hypernyms,
                key=lambda hypernym: sum(ancestor in term_senses for ancestor in wordnet.get_ancestors(hypernym)),
            )
        )
    return path[1:]


def _find_term_ancestors(wordnet: WordNet, term: Term, term_senses: Collection[Synset]) -> list[Synset]:
    return [term.sense] * term.is_narrower + _find_hypernym_path(wordnet, term.sense, term_senses) if term.sense else []


def _find_common_hypernyms(wordnet: WordNet, terms: Sequence[Term], used_names: set[str]) -> list[Term]:
    """Return a term for each hypernym where the paths of `terms` merge, if it has a name outside `used_names`."""
    term_senses = {term.sense for term in terms if term.sense and not term.is_narrower}
    paths: list[list[Any]] = [
        [term if term.is_narrower else term.sense, *_find_term_ancestors(wordnet, term, term_senses)] for term in terms
    ]
    edges = dict.fromkeys(edge for path in paths for edge in pairwise(path))
    common_hypernyms = []
    for sense, child_count in Counter(hypernym for _, hypernym in edges).items():
        if (
            child_count > 1
            and sense not in term_senses
            and (sense.pos == "v" or wordnet.get_depth(sense) >= _MIN_NOUN_DEPTH)
        ):
            for name in [word for word in sense.words if word not in used_names][:1]:
                used_names.add(name)
                common_hypernyms.append(Term(name, sense, 0))
    return common_hypernyms


def build_hierarchy(wordnet: WordNet, terms: Sequence[Term], used_names: set[str], kind: ConceptKind) -> list[Node]:
    """Return a node per term and per common hypernym, and add the hypernyms' names to `used_names`.

    P(entity | parent) is their Wu-Palmer similarity times the entity's share of the mentions in the parent's subtree.
    """
    term_senses = {term.sense for term in terms if term.sense and not term.is_narrower}
    all_terms = [*terms, *_find_common_hypernyms(wordnet, terms, used_names)]
    # Among synonyms, the most frequent term represents the sense.
    term_by_sense = {term.sense: term for term in reversed(all_terms) if not term.is_narrower}
    paths = {
        term: [
            term_by_sense[hypernym]
            for hypernym in _find_term_ancestors(wordnet, term, term_senses)
            if hypernym in term_by_sense
        ]
        for term in all_terms
    }
    subtree_mentions: Counter[Term] = Counter()
    for term in terms:
        subtree_mentions.update(dict.fromkeys([term, *paths[term]], max(term.mention_count, 1)))
    total_mentions = sum(subtree_mentions[term] for term in all_terms if not paths[term])
    nodes = []
    for term in all_terms:
        parent = next(iter(paths[term]), None)
        share = subtree_mentions[term] / total_mentions
        if parent and parent.sense and term.sense:
            share = (
                wordnet.compute_wu_palmer(term.sense, parent.sense) * subtree_mentions[term] / subtree_mentions[parent]
            )
        nodes.append(
            Node(
                name=term.name,
                parent=parent.name if parent else None,
                probability=math.floor(share * 1e6) / 1e6 if kind == "entity" else None,
                definition=term.sense.definition if term.sense else "",
                sense=wordnet.get_synset_name(term.sense) if term.sense else None,
                mentions=term.mention_count,
            )
        )
    return nodes
