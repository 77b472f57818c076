"""Header detection in a grid of cells, and removal of titles, blank rows, repeated headers, totals and notes."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from parcelwalk.io.read.name_lookup import normalize_name
from parcelwalk.io.read.numbers import is_number

type Row = list[Any]
"""The cells of a row: strings, and for a worksheet also numbers and dates."""

HEADER_SEARCH_ROWS = 60
"""The number of leading rows that are searched for the header."""

TOTAL_WORDS = (
    *("total", "totals", "grand total", "subtotal", "sum", "row total", "column total"),
    *("합계", "총계", "소계", "총합계", "계", "gesamt", "summe", "gesamtergebnis", "totaal", "totale", "total général"),
    *("total general", "total geral", "totale complessivo", "eindtotaal", "total result", "общий итог", "итого"),
    *("総計", "总计", "總計", "合計", "合计", "小計", "小计", "suma końcowa", "genel toplam", "totalsumma"),
)
_NORMALIZED_TOTAL_WORDS = {normalize_name(word) for word in TOTAL_WORDS}
_NOTE_PATTERN = re.compile(
    r"[#*※(]|(sources?|notes?|exported|generated|printed|end of|자료|출처|주)\b.|\d+ (rows?|records?)\b", re.IGNORECASE
)


def is_total(text: str) -> bool:
    """Return True if `text` is one of `TOTAL_WORDS`, ignoring case, spacing and a trailing colon."""
    return len(text) < 20 and normalize_name(text).rstrip(":") in _NORMALIZED_TOTAL_WORDS


def get_row_width(row: Row) -> int:
    """Return the number of cells in `row`, excluding trailing blanks."""
    width = len(row)
    while width and not str(row[width - 1]).strip():
        width -= 1
    return width


def _get_nonblank_cells(row: Row) -> list[str]:
    return [text for cell in row if (text := str(cell).strip())]


def count_matching_names(row: Row, names: Sequence[str]) -> int:
    """Return how many of `names` occur as cells of `row`, ignoring case and spacing."""
    return len({normalize_name(name) for name in names} & {normalize_name(cell) for cell in row if 0 < len(cell) < 200})


def find_header(rows: Sequence[Row], names: Sequence[str]) -> int | None:
    """Return the index of the header in `rows`, or None if all rows are blank.

    The header is the row that matches the most `names`, or else the first row that is not a title.
    """
    nonblank_indices = [index for index, row in enumerate(rows[:HEADER_SEARCH_ROWS]) if get_row_width(row)]
    if not nonblank_indices:
        return None
    width_counts = Counter(get_row_width(rows[index]) for index in nonblank_indices[len(nonblank_indices) // 3 :])
    width = max(width_counts, key=lambda row_width: (row_width > 1, width_counts[row_width], row_width))
    first_table_index = next(
        (index for index in nonblank_indices if not _is_title(rows, index, width)), nonblank_indices[0]
    )
    scores = {index: count_matching_names(rows[index], names) for index in nonblank_indices}
    best_index = max(nonblank_indices, key=lambda index: scores[index])
    is_plausible = scores[best_index] > 1 or (
        best_index < first_table_index and get_row_width(rows[best_index]) >= get_row_width(rows[first_table_index])
    )
    return best_index if is_plausible and scores[best_index] > scores[first_table_index] else first_table_index


def _is_title(rows: Sequence[Row], index: int, width: int) -> bool:
    """Return True if `rows[index]` is a title above a table of `width` columns."""
    row, cells = rows[index], _get_nonblank_cells(rows[index])
    if cells[0].startswith("# ") or cells[0].endswith(":"):
        return True
    if get_row_width(row) >= width:
        return len(cells) < (width - 1) / 2
    if len(cells) == 1 or len(cells) <= width / 2:
        return True
    next_rows = rows[index + 1 : index + 3]
    if not next_rows or get_row_width(next_rows[0]) >= width:  # a header has no numbers, unlike a data row
        return [any(map(is_number, _get_nonblank_cells(row))) for row in next_rows] == [False, True]
    return not get_row_width(next_rows[0]) or _is_title(rows, index + 1, width)


class RowFilter:
    """Selects the data rows below a header, and counts the other non-blank rows in `dropped` by reason."""

    def __init__(self, header: Row, dropped: Counter[str], *, keeps_totals: bool) -> None:
        self._header = _get_nonblank_cells(header)
        self._dropped_counts = dropped
        self._keeps_totals = keeps_totals

    def select_data_rows(self, rows: Sequence[Row], *, is_final: bool) -> list[int]:
        """Return the indices of the data rows in `rows`. `is_final` is True if `rows` are the last of the table."""
        end = self._find_notes_start(rows) if is_final else len(rows)
        last_index = (
            next((index for index in reversed(range(end)) if get_row_width(rows[index])), -1) if is_final else -1
        )
        data_indices = []
        for index in range(end):
            first_cell = next(filter(None, map(str.strip, map(str, rows[index]))), None)
            if first_cell is None:
                continue
            if first_cell.endswith(self._header[0]) and self._is_header(rows[index]):
                self._dropped_counts["repeated header"] += 1
            elif (
                first_cell[-1] > "9"
                and is_total(first_cell)
                and self._is_total_row(rows[index], is_last=index == last_index)
            ):
                self._dropped_counts["total row"] += 1
            else:
                data_indices.append(index)
        return data_indices

    def _is_header(self, row: Row) -> bool:
        cells = _get_nonblank_cells(row)
        return [cells[0].removeprefix("\ufeff"), *cells[1:]] == self._header

    def _is_total_row(self, row: Row, *, is_last: bool) -> bool:
        """Return True if `row` has only numbers after its label, and is last or has blank cells.

        Any other row is data, because a class may be named Total.
        """
        cells = _get_nonblank_cells(row)
        has_only_numbers = all(is_number(cell) or is_total(cell) or cell[0] in "-=" for cell in cells[1:])
        return not self._keeps_totals and has_only_numbers and (is_last or len(cells) < len(self._header))

    def _find_notes_start(self, rows: Sequence[Row]) -> int:
        """Return the index of the first trailing note, or `len(rows)`, and count the notes as dropped.

        A note is a single cell that matches `_NOTE_PATTERN`, or that contains prose and follows a blank row.
        """
        start = len(rows)
        while start and len(_get_nonblank_cells(rows[start - 1])) <= 1 < len(self._header):
            start -= 1
        follows_blank_row = False
        for index in range(start, len(rows)):
            text = "".join(_get_nonblank_cells(rows[index]))
            if text.startswith(("```", "---", "===")) or (
                " " in text and (follows_blank_row or _NOTE_PATTERN.match(text))
            ):
                self._dropped_counts["note"] += sum(1 for row in rows[index:] if get_row_width(row))
                return index
            follows_blank_row = not text
        return len(rows)
