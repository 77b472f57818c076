"""Map functions over partitions and threads. A distributed executor replaces `map_sequentially` as the `Mapper`."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol

from parcelwalk.core.progress import track_progress


class Mapper(Protocol):
    """Calls `function` on each partition, and returns the results in order.

    A call may run in any process, and more than once. `function` must therefore be defined at module level and write
    each file by an atomic rename. Partitions and results must be small and picklable.
    """

    def __call__[Partition, Result](
        self, function: Callable[[Partition], Result], partitions: Sequence[Partition], /
    ) -> list[Result]: ...


def map_sequentially[Partition, Result](
    function: Callable[[Partition], Result], partitions: Sequence[Partition], /
) -> list[Result]:
    """Return `function(partition)` for each of `partitions`, computed one at a time in this process.

    Each call may use every CPU, and peak memory is that of one partition.
    """
    return [function(partition) for partition in track_progress(partitions, "Partitions", len(partitions))]


def get_cpu_count() -> int:
    """Return the number of CPUs that this process may use."""
    return os.process_cpu_count() or 1


def map_in_threads[Partition, Result](
    function: Callable[[Partition], Result], jobs: Iterable[Partition], max_threads: int | None = None
) -> Iterator[Result]:
    """Yield `function(job)` for each of `jobs` in order, using one thread per CPU, up to `max_threads`.

    Submission runs about two jobs per thread ahead of the consumer, which bounds memory.
    """
    thread_count = min(get_cpu_count(), max_threads or get_cpu_count())
    pending_futures: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(thread_count)
    try:
        for job in jobs:
            pending_futures.append(pool.submit(function, job))
            if len(pending_futures) > 2 * thread_count:
                yield pending_futures.popleft().result()
        while pending_futures:
            yield pending_futures.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
