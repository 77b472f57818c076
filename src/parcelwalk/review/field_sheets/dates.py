"""Parse the dates of visits, as people type them and as spreadsheets and GIS save them."""

import datetime
import re
import unicodedata
from collections.abc import Collection
from contextlib import suppress

from parcelwalk.errors import InputError

_ORDERS = ("ymd", "dmy", "mdy")
_SERIAL_EPOCH = datetime.date(1899, 12, 30)
"""Day 0 of the serial numbers as which a spreadsheet stores dates."""
_MIN_YEAR = 1990
_MAX_YEARS_AHEAD = 5
_MAX_SHORT_YEAR_AGE = 5
"""A two-digit year is preferably read as one of this many recent years."""

_TIME_PATTERN = re.compile(r"(t|\s)\s*(오전|오후)?\s*\d{1,2}:\d\d.*")
_IGNORED_PATTERN = re.compile(r"(?<=\d)(st|nd|rd|th)\b|\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|\(.\)|.요일|\bof\b")
_FORMATS = {
    "ymd": ("%Y %m %d", "%y %m %d", "%Y %b %d"),
    "dmy": ("%d %m %Y", "%d %m %y", "%d %b %Y", "%d %b %y"),
    "mdy": ("%m %d %Y", "%m %d %y", "%b %d %Y", "%b %d %y"),
}


def _list_readings(text: str, today: datetime.date) -> dict[str, datetime.date]:
    """Return each plausible date that `text` can mean, by the order of its parts."""
    text = _IGNORED_PATTERN.sub("", _TIME_PATTERN.sub("", unicodedata.normalize("NFKC", text).lower())).strip()
    readings = {}
    if serial := re.fullmatch(r"(\d{5})([.,]\d+)?", text):
        readings["ymd"] = _SERIAL_EPOCH + datetime.timedelta(int(serial[1]))
    else:
        compact = re.fullmatch(r"(\d{4}|\d\d)(\d\d)(\d\d)", text)
        parts = compact.groups() if compact else [part[:3] if part.isalpha() else part for part in _split_parts(text)]
        orders = ("ymd",) if "년" in text else ("ymd", "dmy") if re.match(r"\d+\.", text) else _ORDERS
        for order in orders:
            for date_format in _FORMATS[order]:
                with suppress(ValueError):
                    readings[order] = datetime.date.strptime(" ".join(parts), date_format)
    return {order: date for order, date in readings.items() if _MIN_YEAR <= date.year <= today.year + _MAX_YEARS_AHEAD}


def _split_parts(text: str) -> list[str]:
    return re.findall(r"[0-9]+|[a-z]+", text)


class DateParser:
    """Parses the dates of one file. An ambiguous one takes the order that the others have."""

    def __init__(self, texts: Collection[str], date_order: str | None, today: datetime.date) -> None:
        self._today = today
        self._date_order = date_order
        self._readings = {text: _list_readings(text, today) for text in set(texts)}
        self._common_orders = set(_ORDERS)
        for text, readings in self._readings.items():
            # An ISO date, a serial number or a month name says nothing about the order of the other dates.
            if readings and not re.search(r"^\d{4}|[A-Za-z]{3}|년", text):
                self._common_orders &= set(self._select_recent(readings))

    def _select_recent(self, readings: dict[str, datetime.date]) -> dict[str, datetime.date]:
        """Return the `readings` in recent years and not in the future, or all of them if there is none."""
        recent_readings = {
            order: date
            for order, date in readings.items()
            if date.year > self._today.year - _MAX_SHORT_YEAR_AGE and (date - self._today).days <= 1
        }
        return recent_readings or readings

    def parse_date(self, text: str) -> datetime.date:
        """Return the date that `text`, one of the file's, means. Raise `InputError` if it is invalid or ambiguous."""
        readings = self._readings[text]
        if not readings:
            raise InputError(f"{text!r} is not a plausible date with a year. Write it as YYYY-MM-DD")
        if self._date_order in readings:
            return readings[self._date_order]
        consistent_readings = {order: date for order, date in readings.items() if order in self._common_orders}
        dates = sorted(set(self._select_recent(consistent_readings or readings).values()))
        if len(dates) > 1:
            raise InputError(
                f"the date {text!r} may be {' or '.join(map(str, dates))}. Write it as YYYY-MM-DD, or pass --date-order"
            )
        return dates[0]
