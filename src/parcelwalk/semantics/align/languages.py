"""Detect whether two legends are in English, and load the language resources that support them.

WordNet and the default embedding model support only English.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from parcelwalk.errors import InputError
from parcelwalk.semantics.language import embeddings, wordnet
from parcelwalk.semantics.language.wordnet import WordNet
from parcelwalk.semantics.legends.model import Legend

LARGE_PAIR_COUNT = 1_000_000
"""Up to this number of class pairs, whole sentences are always embedded."""
_PREFETCH_TEXT_COUNT = 1000
"""For larger inputs, the number of texts to embed before it is known whether sentence embeddings are needed."""
_SAMPLE_SIZE = 100
_MIN_WORD_COUNT = 5


class PreparedLegends(NamedTuple):
    """Two legends with the labels to compare, and the language resources that support them."""

    source: Legend
    target: Legend
    wordnet: WordNet | None = None
    encoder: embeddings.Encoder | None = None
    non_english_names: tuple[str, ...] = ()
    """The names of the legends that are not in English."""


def _is_english(texts: Sequence[str], lexicon: WordNet | None) -> bool:
    """Return True if `texts` are mostly in Latin script, and `lexicon`, if given, has half of their longer words."""
    words = re.findall(r"[^\W\d_]+", " ".join(texts[:: len(texts) // _SAMPLE_SIZE + 1]))
    words = words[:: len(words) // (2 * _SAMPLE_SIZE) + 1]
    non_latin_count = sum(bool(embeddings.NON_LATIN_LETTERS.match(word)) for word in words)
    words = [word for word in words if len(word) > 1 and not embeddings.NON_LATIN_LETTERS.match(word)]
    if non_latin_count > len(words):
        return False
    words = [word for word in words if len(word) > 3]
    return lexicon is None or len(words) < _MIN_WORD_COUNT or 2 * sum(map(lexicon.has_term, words)) >= len(words)


def _is_english_legend(legend: Legend, lexicon: WordNet | None) -> bool:
    """Return True if the labels or the definitions are English. The labels may be Latin names or abbreviations."""
    has_definitions = 2 * sum(map(bool, legend.definitions)) > len(legend)
    return _is_english(legend.preferred_labels, lexicon) or (
        has_definitions and _is_english(legend.definitions, lexicon)
    )


def prepare_legends(
    legends: Sequence[Legend],
    *,
    requested_resources: Mapping[str, str],
    model_directory: str | Path | None = None,
    wordnet_directory: str | Path | None = None,
    has_other_evidence: bool = False,
) -> PreparedLegends:
    """Load the requested resources that support the language of `legends`, and start embedding their texts.

    Args:
        legends: The source and the target.
        requested_resources: Maps `model` and `wordnet`, where requested, to a hint on how to run without it.
        model_directory: An embedding model to use instead of the default.
        wordnet_directory: A WordNet to use instead of the default.
        has_other_evidence: Whether area overlap or affordances are available. If so, legends in different languages are
            accepted without a multilingual model.
    """
    lexicon = encoder = None
    if "wordnet" in requested_resources and any(_is_english_legend(legend, None) for legend in legends):
        lexicon = wordnet.load_wordnet(wordnet_directory, opt_out_hint=requested_resources["wordnet"])
    is_english = [_is_english_legend(legend, lexicon) for legend in legends]
    untranslated = [replace(legend, labels_en=()) if legend.labels_en else legend for legend in legends]
    if not all(is_english) and not any(_is_english_legend(legend, lexicon) for legend in untranslated):
        legends, is_english = untranslated, [False, False]  # translating only one of the two legends does not help
    non_english_names = tuple(
        legend.name for legend, is_legend_english in zip(legends, is_english, strict=True) if not is_legend_english
    )
    if "model" in requested_resources and (
        not non_english_names or embeddings.get_configured_directory(model_directory)
    ):
        encoder = embeddings.load_encoder(model_directory, opt_out_hint=requested_resources["model"])
        encoder = None if non_english_names and encoder.is_english_only else encoder
    if len(non_english_names) == 1 and "model" in requested_resources and encoder is None and not has_other_evidence:
        raise InputError(
            f"{non_english_names[0]}: the labels are not in English, but the other legend's are. Add English labels "
            "in a label_en column, pass a multilingual model as --model, or pass a match result as --overlap. "
            "To compare spelling only, pass --without model."
        )
    source, target = legends
    if encoder:
        is_large = len(source) * len(target) > LARGE_PAIR_COUNT
        encoder.submit_texts(
            [*source.build_embedding_texts(), *target.build_embedding_texts()][
                : _PREFETCH_TEXT_COUNT if is_large else None
            ]
        )
    return PreparedLegends(source, target, None if non_english_names else lexicon, encoder, non_english_names)
