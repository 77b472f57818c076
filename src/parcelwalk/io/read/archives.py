"""Extraction of zip and gzip archives to a temporary directory, with limits on size and nesting depth."""

import gzip
import lzma
import re
import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import IO

from parcelwalk.core.progress import log
from parcelwalk.errors import InputError
from parcelwalk.io.read import encodings
from parcelwalk.io.read.base import InputFile
from parcelwalk.io.read.files import find_data_files, get_format, is_system_file

MAX_NESTING_DEPTH = 4
MAX_MEMBER_COUNT = 20_000
MAX_EXTRACTED_BYTES = 500 << 30
MAX_COMPRESSION_RATIO = 500
"""Enforced above `RATIO_EXEMPT_BYTES` of extracted data. A .dbf file, which is mostly padding, reaches about 200."""
RATIO_EXEMPT_BYTES = 256 << 20

_UTF8_NAME_FLAG = 0x800
_ENCRYPTED_FLAG = 0x1


def extract_archives(paths: list[Path], temporary_directory: Path) -> list[InputFile]:
    """Return `paths` with each archive replaced by its data files, which are extracted into `temporary_directory`."""
    files: list[InputFile] = []
    for path in paths:
        files += _ArchiveExtractor(path, temporary_directory).extract_files(InputFile(path, (path.name,)))
    return files


class _ArchiveExtractor:
    """Extracts one archive recursively. The limits apply to the totals over all nested archives."""

    def __init__(self, root_archive: Path, temporary_directory: Path) -> None:
        self._root_archive = root_archive
        self._temporary_directory = temporary_directory
        self._extracted_bytes = 0
        self._member_count = 0

    def extract_files(self, file: InputFile) -> list[InputFile]:
        """Return the data files in `file`, or `[file]` if it is not an archive."""
        if get_format(file.path) != "archive":
            return [file]
        if len(file.name_chain) > MAX_NESTING_DEPTH:
            raise self._build_error(f"its archives are nested past the limit of {MAX_NESTING_DEPTH} deep")
        directory = Path(tempfile.mkdtemp(dir=self._temporary_directory))
        try:
            (self._extract_gzip if file.path.suffix.lower() == ".gz" else self._extract_zip)(file, directory)
        except (
            zipfile.BadZipFile,
            gzip.BadGzipFile,
            zlib.error,
            lzma.LZMAError,
            EOFError,
            UnicodeDecodeError,
        ) as error:
            raise InputError(
                f"{file.name}: the archive is truncated or damaged ({error}). Download it again."
            ) from None
        except NotImplementedError, FileExistsError, NotADirectoryError, IsADirectoryError:
            raise self._build_error("its method of compression, or a name in it, is not supported") from None
        if len(file.name_chain) > 1:
            file.path.unlink()
        if (directory / "a00000001.gdbtable").exists():  # a File Geodatabase, zipped without its directory
            parent_directory = Path(tempfile.mkdtemp(dir=self._temporary_directory))
            directory = directory.rename(parent_directory / f"{file.path.stem.removesuffix('.gdb')}.gdb")
        member_paths = find_data_files([directory])
        if not member_paths and len(file.name_chain) == 1:
            raise InputError(f"{file.name}: there is no table, layer or raster in the archive. Choose another file.")
        return [
            data_file
            for path in member_paths
            for data_file in self.extract_files(InputFile(path, (*file.name_chain, path.name)))
        ]

    def _build_error(self, cause: str) -> InputError:
        return InputError(f"{self._root_archive.name}: {cause}. If you trust it, extract it and pass the directory.")

    def _reserve_bytes(self, byte_count: int) -> None:
        """Add `byte_count` to the extracted total. Raise `InputError` if a limit or the free disk space is exceeded."""
        self._extracted_bytes += byte_count
        if self._extracted_bytes > MAX_EXTRACTED_BYTES or self._extracted_bytes > max(
            RATIO_EXEMPT_BYTES, MAX_COMPRESSION_RATIO * self._root_archive.stat().st_size
        ):
            raise self._build_error(
                f"it extracts to at least {self._extracted_bytes / 2**30:,.1f} GB, which exceeds the limit of "
                f"{MAX_EXTRACTED_BYTES >> 30} GB or {MAX_COMPRESSION_RATIO} times its own size"
            )
        if byte_count > shutil.disk_usage(self._temporary_directory).free:
            raise InputError(
                f"{self._root_archive.name}: it extracts to {self._extracted_bytes / 2**30:,.1f} GB, which exceeds "
                "the free space of the temporary directory. Free some space, or set TMPDIR to a larger disk."
            )

    def _extract_gzip(self, file: InputFile, directory: Path) -> None:
        name = file.path.stem if get_format(Path(file.path.stem)) else f"{file.path.stem}.csv"
        with gzip.open(file.path) as compressed, (directory / name).open("wb") as output_file:
            while block := compressed.read(1 << 24):
                self._reserve_bytes(len(block))
                output_file.write(block)

    def _extract_zip(self, file: InputFile, directory: Path) -> None:
        with zipfile.ZipFile(file.path) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            self._member_count += len(members)
            if self._member_count > MAX_MEMBER_COUNT:
                raise self._build_error(f"it holds more than the limit of {MAX_MEMBER_COUNT:,} files")
            if any(member.flag_bits & _ENCRYPTED_FLAG for member in members):
                raise self._build_error("it is encrypted with a password")
            self._reserve_bytes(sum(member.file_size for member in members))  # zipfile reads no more than is declared
            log.info("Unpacking %s", file.name)
            for member, name in zip(members, _decode_member_names(members), strict=True):
                components = [component for component in re.split(r"[/\\]", name) if component not in ("", ".")]
                if (
                    ".." in components
                    or re.match(r"[/\\]", name)
                    or any(re.match(r"[A-Za-z]:", component) for component in components)
                ):
                    raise self._build_error(f"its member {name!r} has a path that leads outside the archive")
                if components and not name.endswith("\\") and not any(map(is_system_file, components)):
                    with archive.open(member) as compressed:
                        _write_member(compressed, directory.joinpath(*components))


def _write_member(compressed: IO[bytes], path: Path) -> None:
    """Write `compressed` to a new regular file at `path`, even if the member is marked as a symbolic link."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as output_file:
        shutil.copyfileobj(compressed, output_file, 1 << 20)


def _decode_member_names(members: list[zipfile.ZipInfo]) -> list[str]:
    """Return the names of `members`, detecting their encoding: Windows uses its code page without recording it."""
    raw_names = {
        member: member.orig_filename.encode("cp437") for member in members if not member.flag_bits & _UTF8_NAME_FLAG
    }
    encoding = encodings.rank_encodings(encodings.sample_words(raw_names.values()))[0]
    return [
        raw_names[member].decode(encoding, "replace").partition("\0")[0] if member in raw_names else member.filename
        for member in members
    ]
