"""The common task configuration: no Prefect caching, and retries for transient errors only."""

from collections.abc import Callable
from typing import Any

from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State

from parcelwalk.operations.release.attempt import is_transient_error

RETRY_DELAYS_SECONDS = [2.0, 15.0]


def _should_retry(task: object, run: object, state: State[Any]) -> bool:
    return isinstance(state.data, BaseException) and is_transient_error(state.data)


def define_task[**Arguments, Value](name: str) -> Callable[[Callable[Arguments, Value]], Task[Arguments, Value]]:
    """Return a decorator that makes a function the Prefect task `name`, which identifies it in the run history.

    Prefect's cache key ignores file contents and SQL files, so `operations.release` handles caching instead.
    """
    return lambda function: Task(
        function,
        name=name,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_DELAYS_SECONDS),
        retry_delay_seconds=RETRY_DELAYS_SECONDS,
        retry_condition_fn=_should_retry,
    )
