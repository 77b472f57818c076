"""Shapefile checks that GDAL does not perform: completeness of the files, and the actual text encoding."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from parcelwalk.errors import InputError
from parcelwalk.io.read import encodings
from parcelwalk.io.read.base import InputFile, ReadOptions
from parcelwalk.io.read.files import find_sidecar


@dataclass(frozen=True)
class DbfHeader:
    """The header of a .dbf file."""

    path: Path
    record_count: int
    data_offset: int
    record_bytes: int
    field_names: bytes
    """The undecoded field names, separated by spaces."""
    has_long_integers: bool
    """Whether an integer field is wider than 18 digits. GDAL reads it as floating-point unless ADJUST_TYPE is set."""


def _build_incomplete_error(file: InputFile, cause: str) -> InputError:
    return InputError(f"{file.name}: {cause}. Copy or download the complete shapefile again.")


def validate_shapefile(file: InputFile) -> DbfHeader:
    """Verify that the files of a shapefile or standalone .dbf have their declared lengths. Return the .dbf header."""
    is_standalone_dbf = file.path.suffix.lower() == ".dbf"
    dbf = _read_header(file, file.path if is_standalone_dbf else _require_sidecar(file, ".dbf"))
    stored_count = max(dbf.path.stat().st_size - dbf.data_offset, 0) // dbf.record_bytes
    if stored_count < dbf.record_count:
        raise _build_incomplete_error(
            file, f"{dbf.path.name} is truncated: it holds {stored_count:,} of its {dbf.record_count:,} rows"
        )
    if not is_standalone_dbf:
        index_path = _require_sidecar(file, ".shx")
        for path in (file.path, index_path):
            with path.open("rb") as stream:
                header = stream.read(100)
            if len(header) < 100 or path.stat().st_size < 2 * struct.unpack_from(">I", header, 24)[0]:
                raise _build_incomplete_error(file, f"{path.name} is truncated or damaged")
        if (geometry_count := (index_path.stat().st_size - 100) // 8) != dbf.record_count:
            raise _build_incomplete_error(
                file, f"there are {geometry_count:,} geometries, but {dbf.record_count:,} rows in {dbf.path.name}"
            )
    return dbf


def _require_sidecar(file: InputFile, suffix: str) -> Path:
    path = find_sidecar(file.path, suffix)
    if path is None:
        raise _build_incomplete_error(file, f"the shapefile is incomplete: {file.path.stem}{suffix} is missing")
    return path


def _read_header(file: InputFile, path: Path) -> DbfHeader:
    with path.open("rb") as stream:
        record_count, data_offset, record_bytes = struct.unpack_from("<IHH", stream.read(32).ljust(32, b"\0"), 4)
        descriptors = stream.read(max(data_offset - 33, 0))
    if data_offset < 33 or not record_bytes or len(descriptors) < data_offset - 33:
        raise _build_incomplete_error(file, f"{path.name} is truncated or damaged")
    fields = [descriptors[offset : offset + 32] for offset in range(0, len(descriptors) - 31, 32)]
    field_names = b" ".join(field[:11].split(b"\0")[0] for field in fields)
    has_long_integers = any(field[11:12] == b"N" and field[16] > 18 and not field[17] for field in fields)
    return DbfHeader(path, record_count, data_offset, record_bytes, field_names, has_long_integers)


def _iter_text_blocks(dbf: DbfHeader) -> Iterator[bytes]:
    """Yield the field names, and then blocks of complete records."""
    yield dbf.field_names
    with dbf.path.open("rb") as stream:
        stream.seek(dbf.data_offset)
        while block := stream.read(dbf.record_bytes * max(1, (1 << 17) // dbf.record_bytes)):
            yield block


def detect_dbf_encoding(file: InputFile, dbf: DbfHeader, options: ReadOptions) -> str:
    """Return the encoding of `dbf`. The content overrides the .cpg file: Korean CP949 files often declare UTF-8."""
    if options.encoding:
        return encodings.resolve_encoding(options.encoding, file.name)
    declared = None
    if cpg_path := find_sidecar(file.path, ".cpg"):
        code_page = cpg_path.read_bytes()[:40].decode("ascii", "ignore").upper().removeprefix("ANSI").strip()
        code_page = f"iso8859-{code_page[4:].lstrip('-')}" if code_page.startswith("8859") else code_page
        try:
            declared = encodings.resolve_encoding(f"cp{code_page}" if code_page.isdigit() else code_page, file.name)
        except InputError:
            declared = None
    return encodings.detect_encoding(
        encodings.sample_words(_iter_text_blocks(dbf)), file.name, options, declared=declared
    )
