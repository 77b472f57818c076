"""Atomic replacement of a file or directory: write to a sibling staging directory, then rename."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

_PARTIAL_SUFFIX = ".partial"


def sync_to_disk(path: Path) -> None:
    """Block until the content of a file, or the entries of a directory, are on disk."""
    if path.is_dir() and os.name == "nt":  # Windows cannot open a directory
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def create_staging_directory(destination: Path, suffix: str = "") -> Iterator[Path]:
    """Yield a hidden temporary directory next to `destination`, so that a rename stays on one file system."""
    directory = destination.with_name(f".parcelwalk-staging.{uuid4().hex}{suffix}")
    directory.mkdir()
    try:
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)


def replace_path(staged: Path, destination: Path) -> None:
    """Rename `staged`, a file or directory in a staging directory, to `destination`.

    A rename cannot overwrite a non-empty directory, so an existing one is first moved into the staging directory.
    It is restored if the second rename fails.
    """
    if not staged.is_dir():
        staged.replace(destination)
        return
    backup = staged.with_name(uuid4().hex)
    try:
        if destination.exists():
            destination.rename(backup)
        staged.rename(destination)
    finally:
        if backup.exists() and not destination.exists():
            backup.rename(destination)


@contextmanager
def replace_atomically(destination: Path) -> Iterator[Path]:
    """Yield a path at which to create a file or directory. If the block succeeds, it replaces `destination`.

    A file is synced before the rename, so after a crash or power loss it has either the old or the new content.
    """
    with create_staging_directory(destination, _PARTIAL_SUFFIX) as directory:
        staged = directory / destination.name
        yield staged
        sync_to_disk(staged)
        replace_path(staged, destination)
        sync_to_disk(destination.parent)


def remove_partial_writes(directory: Path) -> None:
    """Remove what `replace_atomically` left in `directory` when its process was killed."""
    for path in directory.glob(f".*.{'[0-9a-f]' * 32}{_PARTIAL_SUFFIX}"):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)
