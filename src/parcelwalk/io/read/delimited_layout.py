"""Layout heuristics for delimited text: the separator, the header row, literal quotes and ragged rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from typing import TYPE_CHECKING

from parcelwalk.errors import InputError
from parcelwalk.io.read.base import ReadOptions
from parcelwalk.io.read.row_filter import HEADER_SEARCH_ROWS, Row, count_matching_names, find_header, get_row_width

if TYPE_CHECKING:
    from _csv import Reader

_SEPARATORS = ",;\t|"
_MAX_TYPED_FILE_BYTES = 1 << 14
"""A smaller file may have been typed by hand, and is unlikely to have been truncated in transfer."""


@dataclass(frozen=True)
class Layout:
    """The position and shape of the table in a delimited file."""

    separator: str
    header: Row
    header_line: int
    """The 1-based number of the header's last line."""
    column_count: int
    """Excludes trailing columns that have neither a name nor a value."""


def build_line_error(file_name: str, line_number: int, cause: str) -> InputError:
    """Return the error for a malformed line."""
    return InputError(f"{file_name}: line {line_number:,} {cause}. Correct it, or export or download the file again.")


def _parse_lines(lines: Iterable[str], separator: str, *, strict: bool = False) -> Reader:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _get_pattern(text: str) -> str:
    """Replace each run of digits with `9` and each run of letters with `a`: `0012-3b` gives `9-9a`."""
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", text.strip()))


def detect_layout(lines: list[str], file_name: str, options: ReadOptions) -> Layout:
    """Return the layout of a file that starts with `lines`."""
    separator_hint = re.fullmatch(r'"?sep=(.)"?\s*', lines[0], re.IGNORECASE) if lines else None
    separator = (
        separator_hint[1]
        if separator_hint
        else max(_SEPARATORS, key=lambda candidate: _score_separator(lines, candidate, options.columns))
    )
    reader = _parse_lines(["\n", *lines[1:]] if separator_hint else lines, separator)
    rows = [(row, reader.line_num) for row in islice(reader, HEADER_SEARCH_ROWS)]
    header_index = find_header([row for row, _ in rows], options.columns)
    if header_index is None:
        raise InputError(f"{file_name}: the file is empty. Export or download it again.")
    header, header_line = rows[header_index]
    body = [row for row, _ in rows[header_index + 1 :] if get_row_width(row)]
    if options.keeps_totals and len(body) > 1 and all(get_row_width(row) == len(header) + 1 for row in body):
        header = ["", *header]  # R's write.table omits the header cell of a cross-tabulation's row names.
    body_width = max((get_row_width(row) for row in body if len(row) <= len(header)), default=0)
    return Layout(separator, header, header_line, max(get_row_width(header), body_width))


def _score_separator(lines: list[str], separator: str, names: Sequence[str]) -> tuple[int, float, bool, int]:
    """Return a sort key: the number of `names` in the header, then the share of rows as wide as the header."""
    rows = [row for row in islice(_parse_lines(lines, separator), HEADER_SEARCH_ROWS) if get_row_width(row)]
    header_index = find_header(rows, names)
    if header_index is None:
        return 0, 0, False, 0
    width = len(rows[header_index])
    regular_share = Counter(map(len, rows[header_index:]))[width] / len(rows) if width > 1 else 0
    return count_matching_names(rows[header_index], names), regular_share, width > 1 and separator != ",", width


class RowParser:
    """Parses the lines below the header, and distinguishes irregular rows from corrupt ones."""

    def __init__(self, layout: Layout, file_name: str, file_size: int) -> None:
        self._layout = layout
        self._file_name = file_name
        self._file_size = file_size
        self.short_row_count = 0

    def parse_rows(self, lines: list[str], line_offset: int, *, is_final: bool) -> Iterator[tuple[Row, int]]:
        """Yield each row with the number of `lines` consumed so far.

        `line_offset` is the number of lines before `lines`. Unless `is_final`, parsing stops before a row whose quote
        is still open, so that the caller can retry it with the next block.
        """
        start = 0
        while start < len(lines):
            reader_start = start
            # The extra line is a row of its own unless a quote is open.
            remaining_lines = chain(map(lines.__getitem__, range(reader_start, len(lines))), ["\n"])
            reader = _parse_lines(remaining_lines, self._layout.separator)
            for row in reader:
                end = reader_start + reader.line_num
                if start == len(lines) or (
                    end > len(lines) and not is_final and not self._are_complete_rows(lines[start:end])
                ):
                    return
                if (
                    self._has_literal_quote(lines[start:end], line_offset + start + 1, is_closed=end <= len(lines))
                    if end > start + 1
                    else '"' in lines[start] and self._has_quoted_words(lines[start])
                ):
                    start += 1
                    yield self._split_literally(lines[start - 1]), start
                    break
                start = end
                yield row, end

    def _split_literally(self, line: str) -> Row:
        """Split at every separator, treating quotes as text."""
        return line.rstrip("\r\n").split(self._layout.separator)

    def _has_quoted_words(self, line: str) -> bool:
        """Return whether `line` is an unquoted row with a value such as `"Big" lot`, whose quotes are text."""
        fields = self._split_literally(line)
        return (
            len(fields) == len(self._layout.header)
            and any(re.match(r'"[^"]+" *[^" ]', field) for field in fields)
            and not any(re.fullmatch(r' *".*" *', field) for field in fields)
        )

    def _has_literal_quote(self, lines: list[str], line_number: int, *, is_closed: bool) -> bool:
        """Return whether the quote that joins `lines` into one row is text. Raise if it is neither text nor valid.

        It is text if the lines are complete rows without it. A quote that is closed correctly, as by a later inch
        mark, is text only if the lines also start with values of one pattern and contain at least four separators.
        """
        width = len(self._layout.header)
        rows = [self._split_literally(line) for line in lines[:HEADER_SEARCH_ROWS] if line.strip()]
        is_complete = [width in (len(row), get_row_width(row)) for row in rows]
        if is_closed and self._is_valid_quoting(lines):
            has_one_pattern = len({_get_pattern(row[0].strip('"')) for row in rows}) == 1
            return all(is_complete) and has_one_pattern and len(rows) * (width - 1) >= 4
        fields = self._split_literally(lines[0]) + self._split_literally(lines[-1])
        uses_quoting = any(re.fullmatch(r' *"[^"]*" *', field) for field in fields)
        if all(is_complete[:2]) and lines[0].endswith(("\r", "\n")) and not uses_quoting:
            return True
        cause = "is never closed, as in a truncated file"
        cause = f"runs on over {len(lines) - 1:,} more lines" if is_closed else cause
        raise build_line_error(self._file_name, line_number, f"opens a quote that {cause}")

    def _are_complete_rows(self, lines: list[str]) -> bool:
        """Return whether `lines` start with `HEADER_SEARCH_ROWS` complete rows, unlike a multi-line value."""
        widths = [len(self._split_literally(line)) for line in lines[:HEADER_SEARCH_ROWS]]
        return len(self._layout.header) > 1 and widths == [len(self._layout.header)] * HEADER_SEARCH_ROWS

    def _is_valid_quoting(self, lines: list[str]) -> bool:
        """Return whether each closing quote in the row is followed by a separator or a line end."""
        trimmed = (re.sub(r'" +(?=[,;\t|\r\n])', '"', line) for line in lines)
        try:
            next(_parse_lines(trimmed, self._layout.separator, strict=True))
        except csv.Error:
            return False
        return True

    def pad_rows(self, rows: list[Row], line_numbers: list[int], *, lacks_line_end: bool) -> None:
        """Pad in place the rows whose trailing blank cells were omitted. Raise for any other row of the wrong width."""
        width, separator = self._layout.column_count, self._layout.separator
        short_indices = [index for index, row in enumerate(rows) if len(row) < width]
        for row, line_number in zip(rows, line_numbers, strict=True):
            if len(row) > width and get_row_width(row) > len(self._layout.header):
                cause = (
                    f"has {get_row_width(row)} cells and the header {width}: a value may hold an unquoted {separator!r}"
                )
                raise build_line_error(self._file_name, line_number, cause)
        is_only_last_short = short_indices == [len(rows) - 1] and not self.short_row_count
        if lacks_line_end and is_only_last_short and self._is_truncated(rows):
            raise InputError(
                f"{self._file_name}: line {line_numbers[-1]:,} stops after {len(rows[-1])} of {width} cells, so the "
                "file seems truncated. Export or download it again; or, if the row is complete, add a line break."
            )
        patterns = {_get_pattern(row[0]) for row in rows if len(row) >= width} if short_indices else set()
        for index, next_index in pairwise(short_indices):
            row, next_row = rows[index], rows[next_index]
            are_halves = next_index == index + 1 and len(row) + len(next_row) == width + 1
            if are_halves and _get_pattern(row[0]) in patterns and _get_pattern(next_row[0]) not in patterns:
                cause = "is broken in two by a line end that is not in quotes"
                raise build_line_error(self._file_name, line_numbers[index], cause)
        self.short_row_count += len(short_indices)
        for index in short_indices:
            rows[index] += [""] * (width - len(rows[index]))

    def _is_truncated(self, rows: list[Row]) -> bool:
        """Return whether the file is large, or its last cell is a proper prefix of a value in the same column."""
        last_cell = rows[-1][-1]
        values = {row[len(rows[-1]) - 1] for row in rows[:-1]}
        is_prefix = (
            bool(last_cell) and last_cell not in values and any(candidate.startswith(last_cell) for candidate in values)
        )
        return self._file_size >= _MAX_TYPED_FILE_BYTES or is_prefix
