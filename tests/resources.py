"""Language resources for tests. A missing resource skips the test, or fails it in CI, where it must be installed."""

import importlib.util
import os

import pytest

from parcelwalk.errors import MissingResourceError
from parcelwalk.semantics.language import wordnet


def skip_or_fail(reason):
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def require_wordnet():
    try:
        return wordnet.load_wordnet()
    except MissingResourceError:
        return skip_or_fail("WordNet is not installed: run .ci/resources .venv")


def require_tagger():
    if not all(importlib.util.find_spec(name) for name in ("spacy", "en_core_web_sm")):
        skip_or_fail("spaCy or its English model is not installed: run .ci/resources .venv")
