"""Lookup of a column or layer by name, ignoring case, spacing and Unicode form."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from parcelwalk.errors import InputError, format_names
from parcelwalk.io.read.codes import normalize_text


@lru_cache(maxsize=4096)
def normalize_name(name: str) -> str:
    """Return the comparison key of `name`: NFKC, case-folded, and without whitespace, underscores or hyphens.

    >>> normalize_name(" Land_Use ") == normalize_name("LAND USE") == normalize_name("LandUse")
    True
    """
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", normalize_text(name) or "").casefold())


def find_name_indices(name: str, names: Sequence[str]) -> list[int]:
    """Return the indices of the exact matches of `name` in `names`, or of the normalized matches if there are none."""
    exact_indices = [index for index, candidate in enumerate(names) if candidate == name]
    return exact_indices or [
        index for index, candidate in enumerate(names) if normalize_name(candidate) == normalize_name(name)
    ]


def find_column_index(name: str, columns: Sequence[str], file_name: str) -> int | None:
    """Return the index of `name` in `columns`, or None. Multiple matches raise an `InputError` about `file_name`."""
    indices = find_name_indices(name, columns)
    if len(indices) > 1:
        raise InputError(
            f"{file_name}: {len(indices)} columns are called {name!r} "
            f"(numbers {format_names(index + 1 for index in indices)}). Rename or remove all but one."
        )
    return indices[0] if indices else None


def require_column_index(name: str, columns: Sequence[str], file_name: str, option: str = "") -> int:
    """Return the index of `name` in `columns`. Raise an `InputError` about `file_name` and `option` if it is absent."""
    index = find_column_index(name, columns, file_name)
    if index is None:
        purpose = f" for {option}" if option else ""
        raise InputError(
            f"{file_name}: there is no column {name!r}{purpose}. "
            f"Choose from: {format_names(deduplicate_names(columns))}."
        )
    return index


def deduplicate_names(columns: Sequence[str]) -> list[str]:
    """Return unique names for `columns`: a blank third name becomes `column_3`, and a second `use` becomes `use_2`."""
    used_names, occurrence_counts, names = set(columns), Counter[str](), []
    for column_number, column in enumerate(columns, 1):
        occurrence_counts[column] += 1
        name = column
        if not column or occurrence_counts[column] > 1:
            name = f"{column}_{occurrence_counts[column]}" if column else f"column_{column_number}"
            while name in used_names:
                name += "_"
            used_names.add(name)
        names.append(name)
    return names
