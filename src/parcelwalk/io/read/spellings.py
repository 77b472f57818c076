"""Merge class codes that differ only in letter case, character width or a final full stop."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping

import pyarrow as pa

from parcelwalk.core.progress import log
from parcelwalk.errors import format_names
from parcelwalk.io.read.arrays import map_distinct_values

_WORD_PATTERN = re.compile(r"[^\W\d_]{4}")
"""Case is significant in short codes, such as the geological units `Qa` and `QA`, but not in words."""


def _normalize_spelling(code: str) -> str:
    """Remove width variants and a final full stop. Unlike NFKC, this keeps `R²` distinct from `R2`."""
    half_width = re.sub("[\u3000\uff01-\uffee]+", lambda match: unicodedata.normalize("NFKC", match[0]), code)
    return re.sub(r"(?<=[^.])[.。]$", "", half_width)


def find_spelling_variants(
    frequencies: Mapping[str, float], description: str, load_legend_codes: Callable[[], Collection[str]] | None = None
) -> dict[str, str]:
    """Return the canonical spelling of each variant in `frequencies`, and log the merged and the ambiguous codes.

    The canonical spelling is the legend's, or else the most frequent. Spellings that the legend lists separately are
    never merged. `load_legend_codes` is called only if there are variants; `description` names the column in the log.
    """
    groups = defaultdict[str, list[str]](list)
    for code in sorted(frequencies, key=lambda code: (-frequencies[code], code != _normalize_spelling(code), code)):
        groups[_normalize_spelling(code).casefold()].append(code)
    variant_groups = {key: codes for key, codes in groups.items() if len(codes) > 1}
    legend_groups = defaultdict[str, list[str]](list)
    for code in load_legend_codes() if variant_groups and load_legend_codes else ():
        legend_groups[_normalize_spelling(code).casefold()].append(code)
    replacements: dict[str, str] = {}
    ambiguous = []
    for key, codes in variant_groups.items():
        legend_codes = legend_groups[key]
        ignores_case = len(legend_codes) == 1 or (not legend_codes and bool(_WORD_PATTERN.search(key)))
        canonical: dict[str, str] = {}
        for code in [*legend_codes, *codes]:
            spelling = canonical.setdefault(key if ignores_case else _normalize_spelling(code), code)
            if spelling != code and code not in legend_codes:
                replacements[code] = spelling
        if len(canonical) > max(len(legend_codes), 1):
            ambiguous.append(" and ".join(map(repr, canonical.values())))
    fix = " To keep them separate, list each spelling in the legend." if load_legend_codes else ""
    _log_replacements(replacements, f"{description} has", fix)
    if ambiguous:
        fix = " To merge them, list one spelling in the legend." if load_legend_codes else ""
        log.warning(
            f"{description} has codes that differ only in letter case, and are kept separate: "
            f"{format_names(ambiguous, 8)}.{fix}"
        )
    return replacements


def replace_spellings(classes: pa.Array, replacements: Mapping[str, str]) -> pa.Array:
    """Return `classes` with each key of `replacements` replaced by its value."""
    return map_distinct_values(classes, lambda code: replacements.get(code, code)) if replacements else classes


def match_spellings(
    codes: Collection[str], reference_codes: Collection[str], description: str | None = None
) -> dict[str, str]:
    """Return the spelling in `reference_codes` of each of `codes` that is a variant of it.

    A code is unchanged if either collection has several spellings of it. If `description` names the two collections,
    the result is logged.
    """
    groups = defaultdict[str, tuple[list[str], list[str]]](lambda: ([], []))
    for index, collection in enumerate((codes, reference_codes)):
        for code in sorted(set(collection)):
            groups[_normalize_spelling(code).casefold()][index].append(code)
    replacements = {
        spellings[0]: references[0]
        for spellings, references in groups.values()
        if len(spellings) == len(references) == 1 and spellings != references
    }
    if description:
        _log_replacements(replacements, f"{description} have")
    return replacements


def _log_replacements(replacements: Mapping[str, str], subject: str, fix: str = "") -> None:
    if replacements:
        merged = format_names((f"{variant!r} as {spelling!r}" for variant, spelling in replacements.items()), 8)
        log.warning(
            f"{subject} classes that differ only in letter case, width or a final full stop. Read {merged}.{fix}"
        )


def count_codes(codes: pa.Array) -> dict[str, int]:
    """Return the frequency of each non-null value of `codes`."""
    return {row["values"]: row["counts"] for row in codes.drop_null().value_counts().to_pylist()}
