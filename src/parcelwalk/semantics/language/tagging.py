"""Part-of-speech tagging, lemmatisation and dependency parsing with spaCy."""

import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import chain, pairwise
from typing import Any

from threadpoolctl import threadpool_limits

from parcelwalk.errors import MissingResourceError

type Doc = Any
type Span = Any
type Token = Any
"""spaCy's classes. It is an optional extra, so they are not imported."""

_DEFAULT_MODEL = "en_core_web_sm"
_BATCH_SIZE = 64


@cache
def _load_pipeline(model: str) -> Any:
    try:
        import spacy
        from thinc.api import use_ops
    except ImportError:
        raise MissingResourceError(
            "Reading a text needs spaCy. In the parcelwalk checkout run `pip install '.[text]'`, then "
            f"`python -m spacy download {_DEFAULT_MODEL}`. Tables and match results need neither."
        ) from None
    try:
        with use_ops("numpy", use_blis=False):  # NumPy's own matrix products are faster
            pipeline = spacy.load(model, exclude=["ner"])
    except OSError:
        raise MissingResourceError(
            f"spaCy's model {model} is not installed. Run `python -m spacy download {_DEFAULT_MODEL}`, "
            f"install conda-forge's spacy-model-{_DEFAULT_MODEL}, or pass a model directory as --tagger."
        ) from None
    if pipeline.lang != "en" or not {"tagger", "parser", "lemmatizer"} <= set(pipeline.pipe_names):
        raise MissingResourceError(f"--tagger {model} is not an English model with a parser, such as {_DEFAULT_MODEL}.")
    return pipeline


def _normalize_case(text: str) -> str:
    """Lower-case all-capital words, which the tagger takes for proper nouns (`MUST NOT`). Offsets are preserved."""
    text = re.sub(r"\b((?i:zone|district|area) [A-Z])\.", r"\1!", text)  # a sentence end, not an initial
    return re.sub(r"\b[A-Z]{2,}\b", lambda word: word[0].lower(), text).replace("’", "'")


def tag_texts(texts: Iterable[str], model: str) -> Iterator[Doc]:
    """Yield a parsed spaCy `Doc` for each of `texts`, using the spaCy pipeline named `model`.

    The first component is mostly matrix products, which release the GIL, so it runs one batch ahead on another thread.
    The later components hold the GIL, so more threads would only slow them.
    """
    pipeline = _load_pipeline(model)
    from spacy.util import minibatch

    first_component, *later_components = pipeline.pipe_names

    def run_first_component(batch: list[Doc]) -> list[Doc]:
        return list(pipeline.pipe(batch, batch_size=_BATCH_SIZE, disable=later_components))

    with threadpool_limits(1, "blas"), ThreadPoolExecutor(1) as pool:
        batches: Iterator[list[Doc]] = minibatch(map(pipeline.make_doc, map(_normalize_case, texts)), _BATCH_SIZE)
        for future, _ in pairwise(pool.submit(run_first_component, batch) for batch in chain(batches, [[]])):
            yield from pipeline.pipe(future.result(), batch_size=_BATCH_SIZE, disable=[first_component])
