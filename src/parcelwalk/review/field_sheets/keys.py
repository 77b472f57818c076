"""Resolve the ids of a returned field sheet, which a spreadsheet may have converted to numbers or dates."""

import re
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from functools import cache
from typing import Any

from parcelwalk.errors import InputError
from parcelwalk.korea.pnu import expand_prefixes
from parcelwalk.review.field_sheets.read import SheetRow
from parcelwalk.review.field_sheets.translations import KEY_BACKUP_PREFIX
from parcelwalk.review.ledger import VILLAGE_DIGITS, is_pnu, renumber_key
from parcelwalk.review.listing import Listing

_SIGNIFICANT_DIGITS = 15
"""The precision of a spreadsheet's numbers."""
_SCIENTIFIC_PATTERN = re.compile(r"\d([.,]\d+)?E\+\d{1,3}", re.IGNORECASE)
_NUMBER_PATTERN = re.compile(r"\d+(\.\d+)?(E\+?\d{1,3})?", re.IGNORECASE)
_GROUPED_PATTERN = re.compile(r"\d{1,3}([,. ]\d{3})+")
_DATE_LIKE_PATTERN = re.compile(r"(\d{1,4}|[A-Za-z]{3,4})([-/.]\d{1,4}){1,2}|[A-Za-z]{3}\d{1,4}")
"""An id that a spreadsheet may read as a date, such as the map and lot number `1-12`."""
_FORMATTED_DATE_PATTERN = re.compile(r"\d{5}|.*([A-Za-z]{3}|월).*|\d+[-/.]\d+[-/.]\d{4}|\d{4}[-/.]\d\d[-/.]\d\d.*")


def _is_converted_number(text: str, original: str) -> bool:
    """Return True if `text` is what a spreadsheet shows after reading `original` as a number."""
    if _GROUPED_PATTERN.fullmatch(text) and original.isdigit():
        text = re.sub(r"\D", "", text)
    text = text.replace(",", ".")
    if not (_NUMBER_PATTERN.fullmatch(text) and _NUMBER_PATTERN.fullmatch(original)):
        return False
    number, is_scientific = Decimal(text), bool(_SCIENTIFIC_PATTERN.fullmatch(text))
    digit_count = min(len(number.as_tuple().digits), _SIGNIFICANT_DIGITS) if is_scientific else _SIGNIFICANT_DIGITS
    tolerance = Decimal(10) ** (number.adjusted() + 1 - digit_count)
    is_rounded = is_scientific or number % tolerance == 0 or number == Decimal(float(number))
    return number == Decimal(original) or (is_rounded and abs(number - Decimal(original)) < tolerance)


def _normalize_key(key: str) -> str:
    """Return the form in which ids are compared: without zero padding, a zero fraction, or an obsolete PNU prefix."""
    return renumber_key(re.sub(r"^(\d+)\.0+$", r"\1", key)).lstrip("0")


@cache
def _list_village_prefixes(prefix: str) -> set[str]:
    return expand_prefixes([prefix])


def _list_spellings(key: str) -> set[str]:
    """Return the ids, without zero padding, under which a result may hold the parcel `key`."""
    if is_pnu(key):
        return {prefix + key[VILLAGE_DIGITS:] for prefix in _list_village_prefixes(key[:VILLAGE_DIGITS])}
    return {key.lstrip("0"), _normalize_key(key)}


def _get_backup(row: SheetRow) -> str | None:
    return (row["key_backup"] or "").removeprefix(KEY_BACKUP_PREFIX) or None


def get_display_key(row: SheetRow) -> str:
    """Return the id by which a message names `row`."""
    key, backup = row["key"], _get_backup(row)
    return backup if backup and (not key or _is_converted_number(key, backup)) else key or "blank"


class ParcelIndex:
    """The parcels of a result that the rows of a sheet may refer to."""

    def __init__(self, listing: Listing, rows: Iterable[SheetRow]) -> None:
        keys = {key for row in rows for key in (row["key"], _get_backup(row)) if key}
        self._parcels: dict[str, list[dict[str, Any]]] = defaultdict(list)
        for parcel in listing.find_parcels({spelling for key in keys for spelling in _list_spellings(key)}):
            self._parcels[_normalize_key(parcel["key"])].append(parcel)

    def _find_parcels(self, key: str) -> list[dict[str, Any]]:
        candidates = self._parcels.get(_normalize_key(key), [])
        return [parcel for parcel in candidates if parcel["key"] == key] or candidates

    def _restore_key(self, row: SheetRow) -> str:
        """Return the row's id: `key_backup` if a spreadsheet converted `key`, and `key` if someone typed another."""
        key, backup = row["key"], _get_backup(row)
        if backup and get_display_key(row) == backup:
            return backup
        if not key:
            raise InputError("the id is blank. Fill it in")
        if self._find_parcels(key) or (backup and _normalize_key(key) == _normalize_key(backup)):
            return key
        if backup and _DATE_LIKE_PATTERN.fullmatch(backup) and _FORMATTED_DATE_PATTERN.fullmatch(key):
            return backup
        if _SCIENTIFIC_PATTERN.fullmatch(key):
            raise InputError("the id was converted to a number, and has lost its last digits. Enter it again, as text")
        if backup:
            raise InputError(
                f"the id is unknown, and was {backup} when exported. Correct it, or clear key_backup for another parcel"
            )
        return key

    def resolve_key(self, row: SheetRow) -> tuple[str, list[dict[str, Any]]]:
        """Return the id of `row` as the result spells it, and the rows of `Listing.find_parcels` that have it."""
        key = self._restore_key(row)
        parcels = self._find_parcels(key)
        if len(keys := sorted({parcel["key"] for parcel in parcels})) > 1:
            raise InputError(f"the id may be {' or '.join(keys)}. Enter it again, as text")
        return keys[0] if keys else key, parcels
