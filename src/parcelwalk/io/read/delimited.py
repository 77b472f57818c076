"""Block-wise reader of delimited text.

Arrow parses a block in which every line is one regular row (the fast path). Any other block goes to Python's `csv`
module, so that its rows can be inspected individually. Only the requested columns are decoded, and each distinct
value only once.
"""

import codecs
import csv
import io
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from itertools import chain, islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from parcelwalk.core.formatting import format_count
from parcelwalk.core.progress import log
from parcelwalk.errors import InputError
from parcelwalk.io.read import encodings
from parcelwalk.io.read.arrays import get_byte_range, to_contiguous_array
from parcelwalk.io.read.base import BATCH_ROWS, Batch, InputFile, Part, ReadOptions
from parcelwalk.io.read.codes import to_codes
from parcelwalk.io.read.delimited_layout import RowParser, build_line_error, detect_layout
from parcelwalk.io.read.row_filter import HEADER_SEARCH_ROWS, TOTAL_WORDS, Row, RowFilter

MAX_ROW_BYTES = 1 << 26
_HEAD_BYTES = 1 << 18
_TAIL_BYTES = 1 << 14
_BYTES_PER_ROW = 96
_BLOCK_BYTES = 1 << 20
"""Small enough to stay in the CPU cache between reading and parsing."""
_MAX_BLOCKS_PER_BATCH = 64
_BYTE_SAFE_ENCODINGS = re.compile(r"utf-8|ascii|cp949|cp125\d|iso8859-\d+")
"""Encodings in which no byte of a multi-byte character equals a separator, quote or line terminator."""
_SPREADSHEET_ESCAPE_PATTERN = r"""^'([=+\-@])|^="(.*)"$"""
"""The escapes that stop a spreadsheet from evaluating a cell as a formula, or from parsing it as a number."""
_BINARY_PATTERN = re.compile(rb"\0[\x01-\x08]|[\x01-\x08]\0|^\0")
_ZERO_RUN = "\0" * 256
"""A few zero bytes are padding. A run of this length indicates a region of the file that was never written."""

csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))


def _decode_lines(block: bytes, encoding: str) -> list[str]:
    """Split `block` into lines. Invalid bytes are preserved, so that they cause an error only in a requested column."""
    return io.StringIO(block.decode(encoding, "surrogateescape"), newline="").readlines()


def _iter_blocks(path: Path, block_size: int, start: int = 0) -> Iterator[tuple[bytes, bool]]:
    """Yield `(block, is_final)` from byte offset `start`. Each block is about `block_size` bytes of complete lines.

    The final block is short, and contains any trailing totals and notes.
    """
    file_size = path.stat().st_size
    with path.open("rb", buffering=0) as file:
        while file_size - start > 2 * _TAIL_BYTES:
            split_offset = min(start + block_size, file_size - _TAIL_BYTES)
            file.seek(split_offset)
            while not (line_end := re.search(rb"\r*\n|\r(?=[^\r\n])", lookahead := file.read(4096))) and lookahead:
                split_offset += len(lookahead)
                if split_offset - start > block_size + MAX_ROW_BYTES:
                    raise InputError(f"{path.name}: a line is over {MAX_ROW_BYTES >> 20} MB long. Is it a table?")
            if not line_end or split_offset + line_end.end() >= file_size:
                break
            file.seek(start)
            yield file.read(split_offset + line_end.end() - start), False
            start = split_offset + line_end.end()
        file.seek(start)
        yield file.read().rstrip(b"\x1a"), True


class DelimitedPart(Part):
    """A CSV file, or delimited text with another separator."""

    format = "delimited text"
    encoding: str
    separator: str

    def __init__(self, file: InputFile, options: ReadOptions, temporary_directory: Path) -> None:
        super().__init__(file)
        self._options = options
        self._path = file.path
        self.encoding = self._codec = self._detect_encoding()
        if not _BYTE_SAFE_ENCODINGS.fullmatch(self.encoding):
            self._transcode_to_utf8(temporary_directory)
        self._read_header()

    def _detect_encoding(self) -> str:
        with self._path.open("rb") as file:
            first_bytes = file.read(4096)
        requested_encoding = self._options.encoding and encodings.resolve_encoding(self._options.encoding, self.name)
        known_encoding = encodings.detect_unicode_signature(first_bytes) or requested_encoding
        if _BINARY_PATTERN.search(first_bytes) and not (known_encoding or "").startswith(("utf-16", "utf-32")):
            raise InputError(f"{self.name}: this is not text, or it is damaged. Save the table as CSV or .xlsx.")
        blocks = (block for block, _ in _iter_blocks(self._path, 1 << 17))
        return known_encoding or encodings.detect_encoding(encodings.sample_words(blocks), self.name, self._options)

    def _transcode_to_utf8(self, temporary_directory: Path) -> None:
        utf8_path = Path(tempfile.mkdtemp(dir=temporary_directory)) / self._path.name
        try:
            with (
                self._path.open(encoding=self.encoding, newline="") as input_file,
                utf8_path.open("w", encoding="utf-8", newline="") as output_file,
            ):
                shutil.copyfileobj(input_file, output_file)
        except UnicodeError as error:
            invalid_bytes = (
                error.object[error.start : error.start + 20] if isinstance(error, UnicodeDecodeError) else b""
            )
            raise encodings.build_decode_error(self.name, self.encoding, invalid_bytes, self._options) from None
        self._path, self._codec = utf8_path, "utf-8"

    def _read_header(self) -> None:
        first_bytes = b"".join(block for block, _ in islice(_iter_blocks(self._path, _HEAD_BYTES), 2))
        bom_length = len(codecs.BOM_UTF8) * first_bytes.startswith(codecs.BOM_UTF8)
        lines = _decode_lines(first_bytes[bom_length:], self._codec)[: 20 * HEADER_SEARCH_ROWS]
        self._layout = layout = detect_layout(lines, self.name, self._options)
        self.separator, self._header = layout.separator, layout.header
        self._body_offset = bom_length + len(self._encode_text("".join(lines[: layout.header_line])))
        names = self._header[: layout.column_count]
        self.columns = [
            name or ""
            for name in self._decode_column(pa.array([*map(self._encode_text, names)], pa.binary())).to_pylist()
        ]

    def iter_batches(
        self, column_indices: Sequence[int], *, geometry: bool = False, batch_size: int = BATCH_ROWS
    ) -> Iterator[Batch]:
        self.dropped.clear()
        parser = RowParser(self._layout, self.name, self._path.stat().st_size)
        line_offset, remainder = self._layout.header_line, b""
        row_count, block_columns = 0, []
        for block, is_final in _iter_blocks(
            self._path, min(batch_size * _BYTES_PER_ROW, _BLOCK_BYTES), self._body_offset
        ):
            table = None if remainder or is_final else self._parse_with_arrow(block, column_indices)
            if table is not None:
                block_columns.append([to_contiguous_array(table.column(str(index))) for index in column_indices])
                row_count, line_offset = row_count + table.num_rows, line_offset + table.num_rows
            else:
                data_rows, line_offset, remainder = self._parse_with_python(
                    parser, remainder + block, line_offset, is_final=is_final
                )
                block_columns.append(
                    [
                        pa.array([self._encode_text(row[index]) for row in data_rows], pa.binary())
                        for index in column_indices
                    ]
                )
                row_count += len(data_rows)
            if row_count >= batch_size or is_final or len(block_columns) == _MAX_BLOCKS_PER_BATCH:
                yield Batch(
                    row_count,
                    [self._decode_column(pa.concat_arrays(chunks)) for chunks in zip(*block_columns, strict=True)],
                )
                row_count, block_columns = 0, []
        if parser.short_row_count and batch_size == BATCH_ROWS:
            subject = format_count(parser.short_row_count, "row ends", "rows end")
            log.warning(f"{self.name}: {subject} before the last column. The missing cells are read as blank.")

    def _has_text_after_quotes(self, block: bytes) -> bool:
        """Return whether a value in `block` continues after its closing quote. Arrow would remove those quotes."""
        separator = f"\\x{ord(self.separator):02x}"
        pattern = rf'(?:^|[\n{separator}])"[^"\n{separator}]+" *[^" \r\n{separator}]'
        return bool(pc.match_substring_regex(pa.scalar(block, pa.large_binary()), pattern).as_py())

    def _parse_with_arrow(self, block: bytes, column_indices: Sequence[int]) -> pa.Table | None:
        """Return the requested columns of `block` as binary, or None unless every line is a regular row."""
        has_quotes = b'"' in block
        if b"\0" in block or (has_quotes and (f'{self.separator} "'.encode() in block or block.endswith(b"\r"))):
            return None
        if has_quotes and self._has_text_after_quotes(block):
            return None
        column_names = [str(index) for index in sorted({0, *column_indices})]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(block),
                pyarrow.csv.ReadOptions(
                    column_names=list(map(str, range(len(self._header)))), use_threads=False, block_size=len(block) + 1
                ),
                pyarrow.csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    include_columns=column_names, column_types=dict.fromkeys(column_names, pa.binary())
                ),
            )
        except pa.ArrowInvalid:
            return None
        if has_quotes and (
            table.num_rows != block.count(b"\n") or block.count(b'"', block.rfind(b"\n", 0, -1) + 1) % 2
        ):
            return None
        return None if self._has_irregular_rows(table) else table

    @cached_property
    def _irregular_first_cells(self) -> list[bytes]:
        """The encoded first cells of a repeated header or a total row."""
        name = self._header[0].strip()
        words = [name, f"\ufeff{name}", *chain(*((word, word.upper(), word.title()) for word in TOTAL_WORDS))]
        return [encoded for word in words if (encoded := word.encode(self._codec, "ignore")).strip()]

    def _has_irregular_rows(self, table: pa.Table) -> bool:
        """Return True if a row of `table` may be blank, a total or a repeated header."""
        first_column = to_contiguous_array(table.column(0))
        min_byte, max_byte = get_byte_range(first_column)
        if min_byte <= ord(" "):
            first_column = pc.ascii_trim_whitespace(first_column.view(pa.string())).view(pa.binary())
        candidates = [
            cell for cell in self._irregular_first_cells if max(cell) <= max_byte
        ]  # empty for a column of digits
        if candidates and pc.is_in(first_column, value_set=pa.array(candidates, pa.binary())).true_count:
            return True
        is_blank = pc.equal(first_column, b"")
        if not is_blank.true_count:
            return False
        blank_masks = (pc.equal(to_contiguous_array(column), b"") for column in table.columns[1:])
        return bool(reduce(pc.and_, blank_masks, is_blank).true_count)

    def _parse_with_python(
        self, parser: RowParser, block: bytes, line_offset: int, *, is_final: bool
    ) -> tuple[list[Row], int, bytes]:
        """Parse `block`, which follows `line_offset` lines of the file.

        Return its data rows, the new line offset, and the bytes of an incomplete last row.
        """
        lines = _decode_lines(block, self._codec)
        rows, row_ends = [], [0]
        for row, end in parser.parse_rows(lines, line_offset, is_final=is_final):
            rows.append(row)
            row_ends.append(end)
        remainder = self._encode_text("".join(lines[row_ends[-1] :]))
        if len(remainder) > MAX_ROW_BYTES // 4:
            raise build_line_error(self.name, line_offset + row_ends[-1] + 1, "opens a quote that is never closed")
        if zero_run_lines := b"\0" in block and [
            line_number for line_number, text in enumerate(lines, line_offset + 1) if _ZERO_RUN in text
        ]:
            raise build_line_error(
                self.name, zero_run_lines[0], "holds a run of zero bytes, as in an incomplete download"
            )
        row_indices = RowFilter(self._header, self.dropped, keeps_totals=self._options.keeps_totals).select_data_rows(
            rows, is_final=is_final
        )
        data_rows = [rows[index] for index in row_indices]
        lacks_line_end = (
            is_final
            and bool(row_indices)
            and row_ends[row_indices[-1] + 1] == len(lines)
            and lines[-1][-1] not in "\r\n"
        )
        parser.pad_rows(
            data_rows, [line_offset + row_ends[index] + 1 for index in row_indices], lacks_line_end=lacks_line_end
        )
        return data_rows, line_offset + row_ends[-1], remainder

    def _encode_text(self, text: str) -> bytes:
        return text.encode(self._codec, "surrogateescape")

    def _decode_column(self, values: pa.Array) -> pa.Array:
        """Decode the binary `values` to normalized strings, and remove spreadsheet escapes."""
        min_byte, max_byte = get_byte_range(values)
        if max_byte < 128 and not (min_byte <= ord("'") and pc.match_substring_regex(values, "^ *['=]").true_count):
            return to_codes(values.view(pa.string()))
        encoded, decode = values.dictionary_encode(), codecs.getdecoder(self._codec)
        try:
            distinct_values = to_codes(
                pa.array([decode(value)[0] for value in encoded.dictionary.to_pylist()], pa.string())
            )
        except UnicodeDecodeError as error:
            raise encodings.build_decode_error(self.name, self._codec, error.object, self._options) from None
        if min_byte <= ord("'") and pc.match_substring_regex(distinct_values, _SPREADSHEET_ESCAPE_PATTERN).true_count:
            distinct_values = to_codes(
                pc.replace_substring_regex(distinct_values, _SPREADSHEET_ESCAPE_PATTERN, r"\1\2")
            )
        return distinct_values.take(encoded.indices)
