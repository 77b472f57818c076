"""The official code lists, and translation of codes, names and category symbols to official codes."""

import csv
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from parcelwalk.io.read.arrays import map_distinct_values
from parcelwalk.io.read.codes import to_codes
from parcelwalk.korea.expect import FOLDER

_MISSING_PATTERN = re.compile(r"지정되지않음|0+")
_LOT_WITH_SYMBOL_PATTERN = re.compile(r"산?\s*\d+(-\d+)?\s*[가-힣]")


@cache
def load_reference_table(name: str) -> list[dict[str, str]]:
    """Return the rows of `schemas/korea/<name>.csv`."""
    with (FOLDER / f"{name}.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _normalize_spelling(text: str) -> str:
    """Remove dots, spaces and zero padding.

    Files write 유해·혐오시설 with any dot character, 도로 등 without its space, and 08 as 8 or 8.0.
    """
    number = re.fullmatch(r"0*(\d+)(\.0+)?", text)
    return number[1] if number else re.sub(r"[\s.·ㆍ‧・․]", "", text)


def is_missing(text: str) -> bool:
    """Return True if `text` is `지정되지않음` (not assigned) or its all-zero code."""
    return bool(_MISSING_PATTERN.fullmatch(_normalize_spelling(text)))


@dataclass(frozen=True, eq=False)
class CodeList:
    """An official classification, with the accepted spellings of each code."""

    title: str
    labels: dict[str, dict[str, str]]
    """The `label` and `label_en` of each code."""
    code_by_spelling: dict[str, str]
    """The official code of each normalized code, name and symbol."""
    parents: dict[str, str] = field(default_factory=dict)
    """The group code of each land use code. `labels` includes the groups."""

    def translate_codes(self, codes: pa.Array) -> pa.Array:
        """Apply `get_official_code` to the string array `codes`."""
        return map_distinct_values(codes, self.get_official_code)

    def get_official_code(self, text: str) -> str | None:
        """Return the official code of `text`, None for a missing class, or `text` itself if it is not in the list."""
        return None if is_missing(text) else self.code_by_spelling.get(_normalize_spelling(text), text)

    def compute_known_share(self, values: Sequence[str]) -> float:
        """Return the fraction of the non-missing `values` that are in this list, or 0 if all are missing."""
        code_by_value = {value: self.get_official_code(value) for value in set(values)}
        codes = [code for value in values if (code := code_by_value[value])]
        return sum(code in self.labels for code in codes) / len(codes) if codes else 0.0


def _build_code_list(title: str, rows: list[dict[str, str]]) -> CodeList:
    labels = {row["code"]: {"label": row["label"], "label_en": row["label_en"]} for row in rows}
    code_by_spelling = {
        _normalize_spelling(text): row["code"]
        for row in rows
        for text in (row["code"], row["label"], *row.get("spellings", "").split("|"))
        if text
    }
    return CodeList(title, labels, code_by_spelling)


@cache
def load_land_categories() -> CodeList:
    """Return the 28 land categories (지목)."""
    return _build_code_list("land category (지목)", load_reference_table("categories"))


@cache
def load_land_uses() -> CodeList:
    """Return the 58 land uses (토지이용상황) and their groups."""
    members, groups = (
        _build_code_list("land use (토지이용상황)", load_reference_table(name)) for name in ("uses", "use_groups")
    )
    parents = {row["code"]: row["group"] for row in load_reference_table("uses")}
    return CodeList(
        members.title, members.labels | groups.labels, groups.code_by_spelling | members.code_by_spelling, parents
    )


@cache
def load_land_use_groups() -> CodeList:
    """Return the 9 land use groups. The code or name of a land use translates to its group."""
    groups = _build_code_list(load_land_uses().title, load_reference_table("use_groups"))
    code_by_spelling = {
        text: load_land_uses().parents.get(code, code) for text, code in load_land_uses().code_by_spelling.items()
    }
    return CodeList(groups.title, groups.labels, code_by_spelling)


def to_official_codes(values: pa.Array | pa.ChunkedArray, labels: Collection[str]) -> pa.Array:
    """Translate `values`, which are codes, names, symbols or lot numbers with symbols, to official codes.

    `labels` are the class codes of one side of a result, and select the official list that they include. If they
    include none, `values` are only normalized to strings.
    """
    codes = to_codes(values)
    code_list = next(
        (
            candidate
            for candidate in (load_land_uses(), load_land_use_groups(), load_land_categories())
            if candidate.labels.keys() <= {*labels}
        ),
        None,
    )
    if code_list is load_land_categories() and have_category_symbols(codes.drop_null().slice(0, 1000).to_pylist()):
        return parse_category_symbols(codes)
    return code_list.translate_codes(codes) if code_list else codes


def have_category_symbols(values: Sequence[str]) -> bool:
    """Return True if most `values` are a lot number followed by a land category symbol, such as `104-44대`."""
    return 2 * sum(bool(_LOT_WITH_SYMBOL_PATTERN.fullmatch(value)) for value in values) > len(values)


def parse_category_symbols(lot_numbers: pa.Array) -> pa.Array:
    """Return the category code of each of `lot_numbers`, or null if its symbol is missing, corrupt or unofficial."""
    symbols = pc.utf8_ltrim(lot_numbers.cast(pa.string()), "산 0123456789-")
    return map_distinct_values(to_codes(symbols), load_land_categories().code_by_spelling.get)
