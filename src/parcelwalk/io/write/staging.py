"""Atomic publication of `--out` files and directories, with protection against overwriting the user's files."""

import itertools
import json
import os
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from parcelwalk.errors import InputError, format_names
from parcelwalk.io.write.atomic import create_staging_directory, replace_path
from parcelwalk.io.write.sidecars import remove_stale_sidecars

MANIFEST_NAME = ".parcelwalk.json"
"""The JSON file that lists the digest of each file that parcelwalk wrote to a result directory."""

_IGNORED_NAMES = {MANIFEST_NAME, ".DS_Store", "Thumbs.db", "desktop.ini"}
_MAX_REPORTED_FILES = 5


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    """Yield a temporary directory that is removed on exit, including after an exception."""
    with tempfile.TemporaryDirectory(prefix="parcelwalk-") as directory:
        yield Path(directory)


@contextmanager
def _translate_write_errors(output_path: Path) -> Iterator[None]:
    """Re-raise an `OSError` from an operation on `output_path` as an `InputError`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {output_path}: {error.strerror}. Choose another --out.") from error


@contextmanager
def _create_staging_area(output_path: Path) -> Iterator[Path]:
    """Yield a hidden staging directory next to `output_path`, so that the final rename stays on one file system.

    Missing parent directories are created, and removed again if the block fails.
    """
    with ExitStack() as stack:
        with _translate_write_errors(output_path):
            created_parents = [parent for parent in output_path.parents if not parent.exists()]
            output_path.parent.mkdir(parents=True, exist_ok=True)
            stack.callback(_remove_empty_directories, created_parents)
            directory = stack.enter_context(create_staging_directory(output_path))
        yield directory
        created_parents.clear()


def _remove_empty_directories(directories: list[Path]) -> None:
    with suppress(OSError):  # another process has written there
        for directory in directories:
            directory.rmdir()


def _iter_files(directory: Path) -> Iterator[str]:
    """Yield the relative paths of the files in `directory`. This is lazy, because `--out` may be a home directory."""
    for path in directory.rglob("*"):
        if (path.is_symlink() or not path.is_dir()) and path.name not in _IGNORED_NAMES:
            yield path.relative_to(directory).as_posix()


def _read_manifest(output_directory: Path) -> dict[str, str]:
    try:
        return dict(json.loads((output_directory / MANIFEST_NAME).read_text("utf-8"))["files"])
    except FileNotFoundError, ValueError, KeyError, TypeError:
        return {}


def _validate_output_directory(output_directory: Path) -> None:
    """Raise `InputError` unless `output_directory` is absent, or contains only unmodified files in its manifest."""
    with _translate_write_errors(output_directory):
        if not output_directory.exists():
            return
        if not output_directory.is_dir():
            raise InputError(f"{output_directory} is a file, and --out must name a directory. Choose another --out.")
        digests = _read_manifest(output_directory)
        unrecognized_files = (
            name
            for name in _iter_files(output_directory)
            if name not in digests or digests[name] != _compute_digest(output_directory / name)
        )
        examples = sorted(itertools.islice(unrecognized_files, _MAX_REPORTED_FILES))
    if examples:
        raise InputError(
            f"{output_directory} holds files that parcelwalk did not write, or that were edited since, "
            f"such as {format_names(examples)}. Move them, or choose another --out."
        )
    if os.path.ismount(output_directory):
        raise InputError(
            f"{output_directory} is a mount point, which cannot be replaced. Name a new directory inside it."
        )


def _compute_digest(path: Path) -> str:
    """Return the size and CRC-32 of `path`. This detects edits, and is not cryptographic."""
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
        return f"{file.tell()}-{checksum:08x}"


@contextmanager
def stage_directory(output_directory: str | Path) -> Iterator[Path]:
    """Yield an empty directory that replaces `output_directory` if the block succeeds.

    Raises:
        InputError: `output_directory` contains files other than an unmodified parcelwalk result.
    """
    destination = Path(output_directory).resolve()
    _validate_output_directory(destination)
    with _create_staging_area(destination) as staging_directory:
        staged_directory = staging_directory / "new"
        staged_directory.mkdir()
        yield staged_directory
        digests = {name: _compute_digest(staged_directory / name) for name in sorted(_iter_files(staged_directory))}
        (staged_directory / MANIFEST_NAME).write_text(json.dumps({"files": digests}, indent=1), "utf-8")
        _validate_output_directory(destination)
        is_working_directory = destination == Path.cwd()
        with _translate_write_errors(destination):
            replace_path(staged_directory, destination)
        if is_working_directory:
            os.chdir(destination)


def _validate_output_file(path: Path, *, replace: bool) -> None:
    with _translate_write_errors(path):
        if path.is_dir() or (path.exists() and not replace):
            raise InputError(f"{path} already exists. Choose another --out, or pass --overwrite to replace a file.")


@contextmanager
def stage_file(output_path: str | Path, *, replace: bool = True) -> Iterator[Path]:
    """Yield a temporary path that is renamed to `output_path`, with any sidecar files, if the block succeeds.

    Raises:
        InputError: `output_path` is a directory, or it exists and `replace` is False.
    """
    destination = Path(output_path).resolve()
    _validate_output_file(Path(output_path), replace=replace)
    with _create_staging_area(destination) as staging_directory:
        yield staging_directory / destination.name
        staged_paths = sorted(staging_directory.iterdir(), key=lambda path: path.name == destination.name)
        for path in staged_paths:
            _validate_output_file(destination.with_name(path.name), replace=replace)
        remove_stale_sidecars(destination, [path.name for path in staged_paths])
        for path in staged_paths:
            replace_path(path, destination.with_name(path.name))
