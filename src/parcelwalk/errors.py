"""Exceptions that the user can resolve. The command line prints their message without a traceback."""

import difflib
from collections.abc import Collection, Iterable


class ParcelwalkError(Exception):
    """Base class of errors with a known cause. Retrying fails again until an input or setting changes."""


class InputError(ParcelwalkError):
    """A file or option is invalid. The message names the file, the cause and the fix."""


class MissingResourceError(ParcelwalkError):
    """A model or optional package is not installed. The message says how to install it or run without it."""


class CheckError(ParcelwalkError):
    """A data-quality check failed."""


def format_names(names: Iterable[object], max_count: int = 40) -> str:
    """Join `names` with commas for a message, and replace those after the first `max_count` with their count.

    >>> format_names("abcd", max_count=2)
    'a, b and 2 more'
    """
    texts = [str(name) for name in names]
    joined_names = ", ".join(texts[:max_count])
    return joined_names if len(texts) <= max_count else f"{joined_names} and {len(texts) - max_count:,} more"


def reject_unknown_names(names: Iterable[str], known_names: Collection[str], context: str, noun: str = "key") -> None:
    """Raise `InputError` for the first of `names` not in `known_names`, so that a misspelt key is never ignored.

    The message starts with `context`, calls the name a `noun`, and suggests the closest known name.
    """
    for name in names:
        if name not in known_names:
            close_matches = difflib.get_close_matches(name.replace("-", "_"), known_names, 1)
            suggestion = (
                f"Did you mean {close_matches[0]}?"
                if close_matches
                else f"Choose from: {format_names(sorted(known_names), 80)}."
            )
            raise InputError(f"{context}: unknown {noun} {name!r}. {suggestion}")
