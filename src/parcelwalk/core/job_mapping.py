"""Map a function over small jobs: jobs are grouped into partitions, and each partition runs on a thread pool."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from parcelwalk.core.parallel import Mapper, map_in_threads

JOBS_PER_PARTITION = 20


@dataclass(frozen=True)
class _Partition:
    function: Callable[[Any], Any]
    jobs: tuple[Any, ...]


def map_jobs[Job, Result](function: Callable[[Job], Result], jobs: Sequence[Job], mapper: Mapper) -> list[Result]:
    """Return `function(job)` for each of `jobs`, in order. `mapper` executes the partitions.

    Each job runs on one thread, so its floating-point sums do not depend on the CPU count.
    """
    start_indices = range(0, len(jobs), JOBS_PER_PARTITION)
    partitions = [_Partition(function, tuple(jobs[start : start + JOBS_PER_PARTITION])) for start in start_indices]
    return [result for results in mapper(_run_partition, partitions) for result in results]


def split_into_batches[Job](items: Sequence[Job]) -> list[tuple[Job, ...]]:
    """Split `items` into consecutive batches of at most 8 that share a setup cost, such as opening a file."""
    batch_size = min(len(items) // 16 + 1, 8)
    return [tuple(items[start : start + batch_size]) for start in range(0, len(items), batch_size)]


def _run_partition(partition: _Partition) -> list[Any]:
    return list(map_in_threads(partition.function, partition.jobs))
