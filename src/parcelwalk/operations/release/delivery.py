"""Detect input files that are still being copied, or that an interrupted copy truncated.

The readers reject a truncated shapefile, zip or Parquet file, because those formats record their length. This module
covers delimited text, which does not, and copies in progress, which can look complete at any moment.
"""

import csv
import time
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import psutil

from parcelwalk.core.progress import log
from parcelwalk.errors import InputError, format_names
from parcelwalk.operations.release.fingerprint import FileStamp, read_file_stamp
from parcelwalk.operations.release.waiting import RetryableError, sleep_unless_cancelled

_DELIMITED_SUFFIXES = (".csv", ".tsv", ".txt")
_PARTIAL_DOWNLOAD_SUFFIXES = (".part", ".partial", ".filepart", ".crdownload")
_PARTIAL_FILE_TTL_SECONDS = 3600
_TAIL_BYTES = 1 << 18


def _create_incomplete_error(paths: Collection[Path], problem: str) -> RetryableError:
    names = format_names(sorted(path.name for path in paths), 5)
    return RetryableError(f"{names} {problem}, so the delivery is incomplete. Refresh again after the copy finishes.")


def reject_incomplete_files(paths: Collection[Path]) -> None:
    """Raise `RetryableError` if any of `paths` is being written or replaced, and `InputError` if one is truncated."""
    if open_paths := {path.resolve() for path in paths}.intersection(_iter_files_open_for_writing()):
        raise _create_incomplete_error(open_paths, "is still being written")
    if partial_copies := list(_find_partial_copies(paths)):
        raise _create_incomplete_error(partial_copies, "is still being transferred")
    for path in paths:
        if path.suffix.lower() in _DELIMITED_SUFFIXES and (cause := _detect_truncation(path)):
            raise InputError(
                f"{path.name} appears truncated: {cause}. Copy it again, or add a final newline if it is complete."
            )


def reject_changed_files(stamps: Mapping[Path, FileStamp], paths: Collection[Path]) -> None:
    """Raise `RetryableError` if the current input `paths`, or their stat signatures, differ from `stamps`."""
    changed = set(stamps).symmetric_difference(paths)
    changed.update(
        path for path, recorded_stamp in stamps.items() if not path.exists() or read_file_stamp(path) != recorded_stamp
    )
    if changed:
        raise _create_incomplete_error(changed, "changed during the run")


def wait_until_stable(stamps: Mapping[Path, FileStamp], quiet_period_seconds: float) -> None:
    """Wait until `quiet_period_seconds` after the latest change in `stamps`. Usually that has already elapsed."""
    latest_change_time = max((file_stamp[-1] for file_stamp in stamps.values()), default=0) / 1e9
    if (remaining_seconds := min(quiet_period_seconds, latest_change_time + quiet_period_seconds - time.time())) > 0:
        log.info("Waiting %.0f s to verify that the input files are stable", remaining_seconds)
        sleep_unless_cancelled(remaining_seconds)


def _iter_files_open_for_writing() -> Iterator[Path]:
    """Yield the files open in write or append mode. Only Linux reports the mode, for accessible local processes.

    Update mode is ignored, because a GIS keeps a GeoPackage open in that mode indefinitely.
    """
    for process in psutil.process_iter(["open_files"]):
        for file in process.info["open_files"] or ():
            if getattr(file, "mode", "r") in ("w", "a"):
                yield Path(file.path)


def _find_partial_copies(paths: Collection[Path]) -> Iterator[Path]:
    """Yield the recent temporary files in which a browser, SFTP client or rsync is receiving one of `paths`."""
    for directory in {path.parent for path in paths}:
        names = {path.name for path in paths if path.parent == directory}
        for sibling in directory.iterdir():
            is_download = sibling.suffix in _PARTIAL_DOWNLOAD_SUFFIXES and sibling.stem in names
            is_rsync = sibling.name.startswith(".") and len(sibling.suffix) == 7 and sibling.stem[1:] in names
            if (is_download or is_rsync) and time.time() - sibling.stat().st_ctime < _PARTIAL_FILE_TTL_SECONDS:
                yield sibling


def _detect_truncation(path: Path) -> str | None:
    """Return the evidence that the delimited file at `path` is truncated, or None.

    Many complete files lack a final newline, so the last row must also be inconsistent with the preceding rows.
    """
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        tail = file.read()
    if tail.endswith(bytes(8)):
        return "it ends in NUL bytes, like a preallocated file that was not fully written"
    if tail.endswith((b"\n", b"\r")) or b"\0" in tail:  # The reader validates UTF-16.
        return None
    lines = [line.decode("latin-1") for line in tail.splitlines()[1:]][-2000:]
    if len(lines) < 10:
        return None
    delimiter = max(",\t;|", key=lambda candidate: min(line.count(candidate) for line in lines[-10:-1]))
    *rows, last_row = (next(csv.reader([line], delimiter=delimiter), [""]) or [""] for line in lines)
    if len(last_row) < min(len(row) for row in rows):
        return "its last row has too few fields"
    last_column_values = {row[-1] for row in rows}
    is_repetitive = len(last_column_values) <= len(rows) / 4
    if (
        is_repetitive
        and last_row[-1] not in last_column_values
        and any(value.startswith(last_row[-1]) for value in last_column_values)
    ):
        return "its last value is a prefix of a value in the preceding rows"
    return None
