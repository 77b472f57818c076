"""Digests of a release's input files, settings and code, for change detection."""

import hashlib
import json
import platform
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from parcelwalk.operations.release import durable

FileStamp = list[int]
"""A file's stat signature: `[size, inode, mtime_ns, ctime_ns]`."""

_LIBRARIES = (
    "parcelwalk", "duckdb", "great-expectations", "numba", "numpy", "prefect", "pyarrow", "pyogrio", "pyproj",
    "rasterio", "scikit-learn", "scipy", "shapely",
)  # fmt: skip
_TIMESTAMP_RESOLUTION_NS = 2_000_000_000
"""FAT and some network shares have two-second timestamps, so a newer file can change without changing its stamp."""


@dataclass(frozen=True)
class _CachedDigest:
    stamp: FileStamp
    sha256: str


@dataclass(frozen=True)
class _DigestCache:
    files: dict[str, _CachedDigest]


def hash_json(value: object) -> str:
    """Return the SHA-256 hex digest of `value` serialized as JSON with sorted keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_file_stamp(path: Path) -> FileStamp:
    """Return the stamp of `path`. It includes ctime, so it changes even if a write preserves the size and mtime."""
    stat_result = path.stat()
    return [stat_result.st_size, stat_result.st_ino, stat_result.st_mtime_ns, stat_result.st_ctime_ns]


def hash_files(paths: Iterable[Path], cache_path: Path) -> dict[Path, str]:
    """Return the SHA-256 digest of each of `paths`. A file whose stamp matches `cache_path` is not reread."""
    cached_entries = (durable.load_cached_record(cache_path, _DigestCache) or _DigestCache({})).files
    digests, new_entries = {}, {}
    for path in paths:
        start_time_ns, file_stamp = time.time_ns(), read_file_stamp(path)
        entry = cached_entries.get(str(path))
        digests[path] = entry.sha256 if entry and entry.stamp == file_stamp else hash_file(path)
        if start_time_ns - file_stamp[-1] > _TIMESTAMP_RESOLUTION_NS:
            new_entries[str(path)] = _CachedDigest(file_stamp, digests[path])
    if new_entries != cached_entries:
        with suppress(OSError):  # A full disk must not fail an unchanged province.
            cache_path.parent.mkdir(parents=True, exist_ok=True)
            durable.save_record(cache_path, _DigestCache(new_entries))
    return digests


@cache
def get_versions() -> dict[str, str]:
    """Return the versions of Python and of the libraries that affect results, and a digest of parcelwalk's code."""
    source_digests = {}
    for package in ("", ".flows", ".schemas", ".sql", ".tasks"):
        root = Path(str(files(f"parcelwalk{package}")))
        for path in root.rglob("*"):
            if path.suffix in (".py", ".sql", ".csv", ".html", ".css", ".js"):
                source_digests[Path(package.lstrip("."), path.relative_to(root)).as_posix()] = hash_file(path)
    return {
        **{name: version(name) for name in _LIBRARIES},
        "python": platform.python_version(),
        "code": hash_json(source_digests),
    }
