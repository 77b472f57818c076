"""Parcel numbers (PNU). Digits: province 2, district 3, town 3, village 2, ledger 1, main number 4, sub-number 4."""

import re
from collections.abc import Iterable, Sequence
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from parcelwalk.io.read.arrays import get_byte_range, map_distinct_values, set_null_where
from parcelwalk.korea.codes import load_reference_table

_PNU_PATTERN = re.compile(r"[1-5]\d{18,}|[1-5]\d{9}-\d-?\d{4}-\d{4}|[1-5][.,]\d+[Ee]\+?18")
"""The last alternative matches a PNU that a spreadsheet rounded, so that it is rejected with a specific error."""


def are_pnus(values: Sequence[str]) -> bool:
    """Return True if most `values` are parcel numbers."""
    return 2 * sum(bool(_PNU_PATTERN.fullmatch(value)) for value in values) > len(values)


@cache
def _load_renumberings() -> dict[str, str]:
    """Return the new prefix by old prefix for provinces, districts and villages, and for each village's district."""
    renumberings = {row["old"]: row["new"] for row in load_reference_table("renumberings")}
    return {old_prefix[:5]: new_prefix[:5] for old_prefix, new_prefix in renumberings.items()} | renumberings


def get_current_prefix(prefix: str) -> str:
    """Return the PNU `prefix` after all administrative renumberings.

    >>> get_current_prefix("46230"), get_current_prefix("4211010100"), get_current_prefix("11680")
    ('12190', '5111010100', '11680')
    """
    old_prefix = next((prefix[:length] for length in (10, 5, 2) if prefix[:length] in _load_renumberings()), None)
    return _load_renumberings()[old_prefix] + prefix[len(old_prefix) :] if old_prefix else prefix


def renumber_pnus(pnus: pa.Array) -> pa.Array:
    """Return `pnus` with each obsolete prefix replaced by the current one."""
    prefixes = map_distinct_values(pc.utf8_slice_codeunits(pnus, 0, 10), get_current_prefix)
    return _concatenate_strings(prefixes, pc.utf8_slice_codeunits(pnus, 10))


def remove_pnu_hyphens(ids: pa.Array) -> pa.Array:
    """Return `ids` with each PNU that is written as `1168010100-1-0001-0000` as its 19 digits."""
    if get_byte_range(ids)[0] > ord("-"):
        return ids
    return pc.replace_substring_regex(ids, r"^(\d{10})-(\d)-?(\d{4})-(\d{4})$", r"\1\2\3\4")


def normalize_pnus(ids: pa.Array) -> pa.Array:
    """Return `ids` with each PNU unhyphenated and under its current prefix. Other ids are unchanged."""
    ids = remove_pnu_hyphens(ids)
    is_pnu = pc.and_(pc.ascii_is_decimal(ids), pc.equal(pc.binary_length(ids), 19))
    return pc.if_else(is_pnu, renumber_pnus(ids), ids) if is_pnu.true_count else ids


def expand_prefixes(prefixes: Iterable[str]) -> set[str]:
    """Return `prefixes` and the earlier and later prefixes of the same areas, without those that another one covers."""
    active_provinces = {row["code"] for row in load_reference_table("provinces") if not row["successor"]}
    expanded = set(prefixes)
    for prefix in list(expanded):
        expanded.add(get_current_prefix(prefix))
        for old_prefix, new_prefix in _load_renumberings().items():
            if new_prefix.startswith(prefix):
                expanded.add(old_prefix)
            elif prefix.startswith(new_prefix):
                expanded.add(old_prefix + prefix[len(new_prefix) :])
            if old_prefix.startswith(prefix) and prefix not in active_provinces:
                expanded.add(new_prefix)
    return {
        prefix for prefix in expanded if not any(prefix != other and prefix.startswith(other) for other in expanded)
    }


def format_lot_numbers(pnus: pa.Array) -> pa.Array:
    """Return the lot number (지번) that each of `pnus` encodes, such as `산9-9`, or null for an invalid PNU."""
    is_pnu = pc.and_(
        pc.ascii_is_decimal(pnus),
        pc.equal(pc.binary_length(pnus), 19),
    )
    digits = set_null_where(pnus, pc.invert(is_pnu)).view(pa.binary())
    main_indices, sub_numbers = (pc.binary_slice(digits, *span).cast(pa.int32()) for span in ((10, 15), (15, 19)))
    main_texts, sub_texts = _build_lot_lookup()
    return _concatenate_strings(main_texts.take(main_indices), sub_texts.take(sub_numbers))


def _concatenate_strings(prefixes: pa.Array | pa.Scalar, suffixes: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(prefixes, suffixes, "")


@cache
def _build_lot_lookup() -> tuple[pa.Array, pa.Array]:
    """Return the text by `ledger * 10_000 + main number`, and by sub-number. Ledger 2 is the forest register."""
    numbers = pa.arange(0, 10_000).cast(pa.string())
    forest_texts, sub_texts = (_concatenate_strings(prefix, numbers) for prefix in pa.array(["산", "-"], pa.string()))
    main_texts = pa.concat_arrays([forest_texts if ledger == 2 else numbers for ledger in range(10)])
    return main_texts, pa.concat_arrays([pa.array([""], pa.string()), sub_texts[1:]])


def get_district_name(code: str, address: str | None) -> str:
    """Return the current name of the district `code`.

    `address` is a 법정동명 in the district, such as `경기도 수원시 장안구 파장동`.
    Without one, the reference tables are used.
    """
    former_names = (
        row["label"] for row in load_reference_table("renumberings") if row["new"] in (code, f"{code}00000")
    )
    words = (address or "").split()
    if not (words and words[0].endswith(("시", "도"))):
        words = next(former_names, "").split()
    province = next(
        (row["label"] for row in load_reference_table("provinces") if row["code"] == code[:2]), "".join(words[:1])
    )
    district = [word for word in words[1:3] if word.endswith(("시", "군", "구"))] if words else [code]
    return " ".join([province, *district]).strip()
