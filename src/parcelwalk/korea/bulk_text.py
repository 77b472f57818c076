"""Reader of the building register's bulk text (건축HUB): pipe-separated, without a header or quoting."""

import codecs
import io
import re
from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.csv

from parcelwalk.core.formatting import format_count
from parcelwalk.core.progress import log
from parcelwalk.errors import InputError
from parcelwalk.io.read import encodings
from parcelwalk.io.read.arrays import get_byte_range, map_distinct_values, to_contiguous_array
from parcelwalk.io.read.base import BATCH_ROWS, Batch, InputFile, Part, ReadOptions
from parcelwalk.io.read.codes import to_codes

RECORD_ID_COLUMN = "관리건축물대장PK"
LOT_COLUMNS = ("시군구코드", "법정동코드", "대지구분코드", "번", "지")
FURTHER_LOT_COLUMNS = tuple(f"부속{name}" for name in LOT_COLUMNS)

_NAMES_BY_START_INDEX: dict[int, dict[int, tuple[str, ...]]] = {
    77: {8: LOT_COLUMNS, 16: ("외필지수",), 34: ("주용도코드", "주용도코드명"), 60: ("사용승인일",)},
    64: {5: ("신구대장구분코드",), 10: LOT_COLUMNS, 30: ("주용도코드", "주용도코드명"), 49: ("사용승인일",)},
    33: {8: LOT_COLUMNS, 23: FURTHER_LOT_COLUMNS, 31: ("부속기타지번명",)},
}
"""The CSV download's column names, by the field count of mart_djy_03, mart_djy_02 and mart_djy_05."""
_LOT_PATTERN = re.compile(rb"(?<=\|)\d{5}\|\d{5}\|\d\|\d{1,4}\|\d{1,4}(?=\|)")
_SAMPLE_BYTES = 1 << 17
_BLOCK_BYTES = 1 << 24


def open_bulk_text(file: InputFile, options: ReadOptions) -> Part | None:
    """Return a reader for `file`, or None unless its first line is a record of one of the three bulk files."""
    with file.path.open("rb") as stream:
        sample = stream.read(_SAMPLE_BYTES) + stream.readline(_SAMPLE_BYTES)
        stream.seek(max(stream.seek(0, io.SEEK_END) - _SAMPLE_BYTES, 0))
        last_line = stream.read().rpartition(b"\n")[2].strip(b"\x1a ")
    first_line = sample.lstrip().partition(b"\n")[0]
    field_count = first_line.count(b"|") + 1
    if field_count not in _NAMES_BY_START_INDEX or not re.search(rb"\|\d{5}\|\d{5}\|", first_line):
        return None
    if last_line and last_line.count(b"|") + 1 < field_count:
        raise InputError(f"{file.name}: the last line is incomplete, so the file is truncated. Download it again.")
    encoding = encodings.detect_encoding(encodings.sample_words([sample]), file.name, options)
    return _BulkTextPart(file, field_count, encoding)


class _BulkTextPart(Part):
    """One bulk file. The columns that are not needed have blank names."""

    format = "delimited text"
    encoding: str

    def __init__(self, file: InputFile, field_count: int, encoding: str) -> None:
        super().__init__(file)
        self.encoding = encoding
        self.columns = [RECORD_ID_COLUMN, *[""] * (field_count - 1)]
        for start_index, names in _NAMES_BY_START_INDEX[field_count].items():
            self.columns[start_index : start_index + len(names)] = names
        self._lot_indices = [
            self.columns.index(names[0]) for names in (LOT_COLUMNS, FURTHER_LOT_COLUMNS) if names[0] in self.columns
        ]

    def iter_batches(
        self, column_indices: Sequence[int], *, geometry: bool = False, batch_size: int = BATCH_ROWS
    ) -> Iterator[Batch]:
        names = [str(index) for index in column_indices]
        parse_block = partial(
            pyarrow.csv.read_csv,
            read_options=pyarrow.csv.ReadOptions(column_names=list(map(str, range(len(self.columns))))),
            parse_options=pyarrow.csv.ParseOptions(delimiter="|", quote_char=False),
            convert_options=pyarrow.csv.ConvertOptions(
                include_columns=names, column_types=dict.fromkeys(names, pa.binary())
            ),
        )
        malformed_count = 0
        with self.file.path.open("rb") as stream:
            while block := (stream.read(_BLOCK_BYTES) + stream.readline(_BLOCK_BYTES)).removeprefix(codecs.BOM_UTF8):
                try:
                    table = parse_block(pa.BufferReader(block))
                except pa.ArrowInvalid:
                    lines = [line for line in block.splitlines() if line.strip(b"\x1a ")]
                    indices = [index for index, line in enumerate(lines) if line.count(b"|") + 1 != len(self.columns)]
                    for index in indices:
                        lines[index] = self._repair_line(lines[index])
                    malformed_count += len(indices)
                    table = parse_block(pa.BufferReader(b"\n".join([*lines, b""])))
                yield Batch(table.num_rows, [self._decode_column(table[name]) for name in names])
        if malformed_count:
            log.warning(
                f"{self.name}: {format_count(malformed_count, 'line does', 'lines do')} not have {len(self.columns)} "
                "fields. Only the lot numbers are read from them, and no use or date."
            )

    def _repair_line(self, line: bytes) -> bytes:
        """Return a regular line with the record id and lots of `line`, which has a pipe or line break in a value."""
        fields = [line.partition(b"|")[0], *[b""] * (len(self.columns) - 1)]
        for index, lot in zip(self._lot_indices, _LOT_PATTERN.findall(line), strict=False):
            fields[index : index + len(LOT_COLUMNS)] = lot.split(b"|")
        return b"|".join(fields)

    def _decode_column(self, values: pa.ChunkedArray) -> pa.Array:
        array = to_contiguous_array(values)
        if get_byte_range(array)[1] < 128:
            return to_codes(array.view(pa.string()))
        return to_codes(map_distinct_values(array, lambda value: value.decode(self.encoding, "replace")))
