"""Word-sense disambiguation with the extended Lesk measure, choosing one sense per term and document."""

import math
import re
from collections.abc import Callable, Mapping
from functools import cache

from parcelwalk.semantics.language.wordnet import PartOfSpeech, Synset, WordNet

_RANK_WEIGHT = {"n": 0.7, "v": 1.0, "a": 1.0, "r": 1.0}
"""The score of WordNet's most frequent sense, by part of speech. The best context overlap scores 1."""


@cache
def _get_weighted_lemma(wordnet: WordNet, word: str) -> tuple[str, float]:
    """Return the shortest lemma of `word` and its weight, which decreases with the lemma's number of senses."""
    lemma = min([*wordnet.get_lemmas(word, "n"), *wordnet.get_lemmas(word, "v"), word], key=len)
    return lemma, 1 / math.sqrt(2 + len(wordnet.get_offsets(lemma, "n")) + len(wordnet.get_offsets(lemma, "v")))


def _build_signature(wordnet: WordNet, synset: Synset) -> dict[str, float]:
    """Return the weighted lemmas in the glosses and words of `synset` and its linked synsets."""
    texts = [synset.gloss, *synset.words]
    for neighbour in wordnet.get_linked_synsets(synset, "@", "#p", "%p", ";c", "+"):
        texts += [neighbour.definition, *neighbour.words]
    texts += [word for neighbour in wordnet.get_linked_synsets(synset, "~")[:20] for word in neighbour.words]
    return dict(_get_weighted_lemma(wordnet, word) for word in re.findall(r"[a-z]{3,}", " ".join(texts).lower()))


def choose_sense(
    wordnet: WordNet,
    term: str,
    pos: PartOfSpeech,
    context: Mapping[str, int],
    score_bonus: Callable[[Synset], float] = lambda _: 0.0,
) -> Synset | None:
    """Return the synset of the lemma `term`, as part of speech `pos`, that best matches `context`.

    `context` counts the lemmas in the sentences that contain `term`. `score_bonus(synset)` is added to each score.
    Return None if `wordnet` does not have `term`.
    """
    senses = [sense for sense in wordnet.get_synsets(term, pos) if term in sense.words] or wordnet.get_synsets(
        term, pos
    )
    senses = [
        sense for sense in senses if not wordnet.get_linked_synsets(sense, "@i")
    ] or senses  # prefer common nouns to instances
    if len(senses) < 2:
        return next(iter(senses), None)
    overlaps = []
    for sense in senses:
        signature = _build_signature(wordnet, sense)
        overlap = sum(weight * math.log1p(context.get(word, 0)) for word, weight in signature.items() if word != term)
        overlaps.append(overlap / math.sqrt(len(signature) + 10))
    max_overlap = max(overlaps) or 1.0
    scores = [
        overlaps[rank] / max_overlap + _RANK_WEIGHT[pos] / (rank + 1) + score_bonus(sense)
        for rank, sense in enumerate(senses)
    ]
    return senses[scores.index(max(scores))]
