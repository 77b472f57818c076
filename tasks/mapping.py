"""Map over partitions from within a task that runs on a Dask worker."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial

from parcelwalk.errors import ParcelwalkError

SCHEDULER_LOST_MESSAGE = "The Dask scheduler was lost, or cancelled the task. See its log, restart it, and refresh."


@contextmanager
def translate_cluster_errors() -> Iterator[None]:
    """Convert Dask's killed-worker and cancellation exceptions to `ParcelwalkError`."""
    from distributed import KilledWorker

    try:
        yield
    except KilledWorker as error:
        raise ParcelwalkError(
            f"Every Dask worker that ran one task died, the last at {error.last_worker.address}, probably "
            "out of memory. Allow about 3 GB per worker thread, and refresh."
        ) from None
    except CancelledError:
        raise ParcelwalkError(SCHEDULER_LOST_MESSAGE) from None


def map_on_cluster[Partition, Result](
    function: Callable[[Partition], Result], partitions: Sequence[Partition], /
) -> list[Result]:
    """Return `function` applied to each of `partitions` on the cluster, in order.

    The calling task releases its worker slot while it waits, so workers cannot deadlock.
    """
    from distributed import worker_client

    with translate_cluster_errors(), worker_client() as client:
        results: list[Result] = client.gather(
            [client.submit(partial(function, partition), pure=False) for partition in partitions]
        )
    return results
