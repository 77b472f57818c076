"""Helpers with which the flows run tasks, run concurrent branches, and route log records."""

import contextvars
import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any

from prefect import Task
from prefect.context import FlowRunContext
from prefect.logging.handlers import APILogHandler

from parcelwalk.core.progress import log
from parcelwalk.operations.release import waiting

NO_RESULT_PERSISTENCE: dict[str, Any] = {"persist_result": False, "result_serializer": "json"}
"""Options for every flow. Prefect persists a failed flow's error regardless, and by default as a pickle."""

_log_prefix: contextvars.ContextVar[str] = contextvars.ContextVar("speaker", default="")


def run_task[**Arguments, Value](
    task: Task[Arguments, Value], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Value:
    """Submit `task` to the flow's task runner, and return its result.

    No future outlives this call. If a worker dies while a future is held, Dask recomputes the finished task, which
    would
    rewrite files that later stages are reading.
    """
    waiting.sleep_unless_cancelled()
    return task.submit(*args, **kwargs).result()


def run_concurrently[Value](*branches: Callable[[], Value], max_concurrency: int | None = None) -> list[Value]:
    """Run `branches` in at most `max_concurrency` threads, and return their results in order.

    On Ctrl-C, each running branch stops before its next task, and pending branches do not start.
    """
    cancel_event = waiting.cancel_event.get(threading.Event())

    def run_branch(branch: Callable[[], Value]) -> Value:
        waiting.cancel_event.set(cancel_event)
        return branch()

    with ThreadPoolExecutor(max_concurrency or len(branches)) as pool:
        futures = [pool.submit(contextvars.copy_context().run, run_branch, branch) for branch in branches]
        try:
            while wait(futures, timeout=0.5).not_done:  # Without a timeout, the wait can miss a signal.
                pass
            return [future.result() for future in futures]
        except BaseException as error:
            if not isinstance(error, Exception):
                log.warning("Stopping after the running stages finish.")
                cancel_event.set()
                pool.shutdown(cancel_futures=True)
            raise


@contextmanager
def set_log_prefix(province: str) -> Iterator[None]:
    """Prefix the block's log messages with `province`, to distinguish concurrent provinces."""
    token = _log_prefix.set(f"{province}: ")
    try:
        yield
    finally:
        _log_prefix.reset(token)


def _add_log_prefix(record: logging.LogRecord) -> bool:
    record.msg, record.args = _log_prefix.get() + record.getMessage(), None
    return True


log.addFilter(_add_log_prefix)


@contextmanager
def forward_logs_to_prefect() -> Iterator[None]:
    """Also send parcelwalk's log records to the Prefect flow run's log."""
    handler, level = APILogHandler(), log.level
    handler.addFilter(lambda _: FlowRunContext.get() is not None)
    log.addHandler(handler)
    log.setLevel(level or logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
