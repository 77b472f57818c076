"""A task runner that fails when the cluster has no usable worker. Dask itself would wait indefinitely."""

import time
from typing import Any

from distributed.client import ClosedClientError
from prefect_dask import DaskTaskRunner

from parcelwalk.errors import ParcelwalkError
from parcelwalk.tasks.mapping import SCHEDULER_LOST_MESSAGE, translate_cluster_errors

NO_WORKER_TIMEOUT_SECONDS = 600.0
"""How long the cluster may have no usable worker, for example during a restart."""
POLL_INTERVAL_SECONDS = 5.0


class BlockingDaskRunner(DaskTaskRunner):  # type: ignore[misc]
    """A Dask task runner whose `submit` blocks until the task finishes."""

    def submit(self, *args: Any, **kwargs: Any) -> Any:
        try:
            with translate_cluster_errors():
                future = super().submit(*args, **kwargs)
                self._wait_for_result(future.wrapped_future)
        except OSError, ClosedClientError:  # A task's own exception is stored in its state, not raised here.
            raise ParcelwalkError(SCHEDULER_LOST_MESSAGE) from None
        return future

    def _wait_for_result(self, future: Any) -> None:
        last_available_time = time.monotonic()
        while True:
            try:
                future.result(timeout=POLL_INTERVAL_SECONDS)
                return
            except TimeoutError:
                if any(map(_is_worker_active, self.client.scheduler_info(n_workers=-1).get("workers", {}).values())):
                    last_available_time = time.monotonic()
            if time.monotonic() - last_available_time > NO_WORKER_TIMEOUT_SECONDS:
                raise ParcelwalkError(
                    f"The Dask cluster has had no worker, or only paused ones, for "
                    f"{NO_WORKER_TIMEOUT_SECONDS / 60:.0f} minutes. "
                    "Start workers with about 3 GB per thread, and refresh."
                )


def _is_worker_active(worker: dict[str, Any]) -> bool:
    """Return True if `worker` is running, or is finishing a task after Dask paused it near its memory limit."""
    return bool(worker["status"] == "running" or worker["metrics"].get("task_counts", {}).get("executing"))
