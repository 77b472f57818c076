"""A memory budget shared by all runs on a workspace: a province waits until its estimated peak memory is available.

The budget is a counting semaphore of file locks, each worth `_TOKEN_GB`. It therefore works across processes, and the
operating system releases the tokens of a killed run.
"""

import math
import platform
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import filelock
import psutil

from parcelwalk.operations.release import waiting

_COMPRESSED_SUFFIXES = (".gz", ".parquet", ".geoparquet", ".tif", ".tiff", ".xlsx", ".zip")
_TOKEN_GB = 0.5
_RESERVED_GB = 1.0
"""The fixed overhead of Python, Prefect, Great Expectations and a temporary server."""
_MAX_ESTIMATE_GB = 3.0
"""The peak of the largest Korean province with concurrent branches. Above it, DuckDB spills to disk."""


def estimate_peak_gb(paths: Iterable[Path]) -> float:
    """Return an upper estimate of a province's peak memory in GB, from the estimated uncompressed size of `paths`."""
    uncompressed_bytes = sum(
        path.stat().st_size * (8 if path.suffix.lower() in _COMPRESSED_SUFFIXES else 1) for path in paths
    )
    return min(_MAX_ESTIMATE_GB, 0.5 + 5 * uncompressed_bytes / 1e9)


@contextmanager
def reserve_memory(workspace: Path, required_gb: float, budget_gb: float) -> Iterator[None]:
    """Reserve `required_gb` of this host's `budget_gb` for `workspace`. A larger request reserves the entire budget."""
    lock_directory = workspace / ".memory" / platform.node()
    lock_directory.mkdir(parents=True, exist_ok=True)
    available_gb = min(budget_gb, psutil.virtual_memory().total / 1e9) - _RESERVED_GB
    tokens = [filelock.FileLock(lock_directory / str(index)) for index in range(max(1, int(available_gb / _TOKEN_GB)))]
    remaining_count = min(len(tokens), math.ceil(required_gb / _TOKEN_GB))
    with ExitStack() as stack:
        waiting.acquire_lock(queue_lock := filelock.FileLock(lock_directory / "queue"))  # Prevents deadlock.
        try:
            while remaining_count:
                for token in tokens:
                    if remaining_count and not token.is_locked and waiting.acquire_lock(token, 0):
                        stack.callback(token.release)
                        remaining_count -= 1
                waiting.sleep_unless_cancelled(0.1 if remaining_count else 0)
        finally:
            queue_lock.release()
        yield
