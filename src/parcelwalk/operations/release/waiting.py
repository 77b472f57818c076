"""Cancellable waits. Provinces run in worker threads, and only the main thread receives Ctrl-C."""

import math
import threading
import time
from contextlib import suppress
from contextvars import ContextVar

import filelock

from parcelwalk.errors import ParcelwalkError

CANCELLED_MESSAGE = "The run was stopped before it finished. The next refresh starts it again."

cancel_event: ContextVar[threading.Event] = ContextVar("cancellation")
"""The event that cancels the current run. The code that starts the threads provides it."""


class RetryableError(ParcelwalkError):
    """A temporary condition, after which the province's refresh is retried from the start."""


def sleep_unless_cancelled(seconds: float = 0) -> None:
    """Sleep for `seconds`. Raise `ParcelwalkError` as soon as the run is cancelled."""
    if cancel_event.get(threading.Event()).wait(seconds):
        raise ParcelwalkError(CANCELLED_MESSAGE)


def acquire_lock(lock: filelock.BaseFileLock, timeout_seconds: float = math.inf) -> bool:
    """Acquire `lock`. Return False if it is still held after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while True:
        with suppress(filelock.Timeout):
            lock.acquire(blocking=False)
            return True
        if time.monotonic() >= deadline:
            return False
        sleep_unless_cancelled(0.1)
