"""Set the Prefect runs of a killed process to Crashed.

Each top-level flow run holds a file lock in `<workspace>/.runs`, which the operating system releases when the process
dies. A run whose marker file exists and whose lock is free was therefore killed.
"""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from uuid import UUID

import filelock
import httpx
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.exceptions import ObjectNotFound
from prefect.states import Crashed

from parcelwalk.core.progress import log

_RUNS_DIRECTORY = ".runs"
_MARKER_TTL_SECONDS = 30 * 86400
"""How long to keep the marker of a run that this server does not know: it may belong to another server."""
_MESSAGE = "The process of this run ended before it reported a final state."
_UNFINISHED = {"type": {"any_": ["SCHEDULED", "PENDING", "RUNNING", "PAUSED", "CANCELLING"]}}


@contextmanager
def register_run(workspace: Path, run_id: UUID) -> Iterator[None]:
    """Mark the flow run `run_id` as alive for the duration of the block."""
    marker = workspace / _RUNS_DIRECTORY / f"{run_id}.run"
    with ExitStack() as stack:
        with suppress(OSError):  # each province reports an unwritable workspace
            marker.parent.mkdir(parents=True, exist_ok=True)
            stack.callback(_remove_marker, marker)
            stack.enter_context(filelock.FileLock(marker.with_suffix(".lock")))
            marker.touch()
            stack.callback(marker.unlink, missing_ok=True)  # before the lock is released
        yield


def _remove_marker(marker: Path) -> None:
    with suppress(OSError):
        marker.unlink(missing_ok=True)
        marker.with_suffix(".lock").unlink(missing_ok=True)


def _crash_run_tree(client: SyncPrefectClient, run_id: UUID) -> None:
    run = client.read_flow_run(run_id)
    children = FlowRunFilter.model_validate({"parent_flow_run_id": {"any_": [run_id]}})
    for child in client.read_flow_runs(flow_run_filter=children):
        _crash_run_tree(client, child.id)
    tasks = TaskRunFilter.model_validate({"flow_run_id": {"any_": [run_id]}, "state": _UNFINISHED})
    for task in client.read_task_runs(task_run_filter=tasks):
        client.set_task_run_state(task.id, Crashed(message=_MESSAGE), force=True)
    if not (run.state and run.state.is_final()):
        client.set_flow_run_state(run_id, Crashed(message=_MESSAGE), force=True)


def crash_orphaned_runs(workspace: Path) -> None:
    """Set every killed run of `workspace`, with its unfinished subflows and tasks, to Crashed."""
    for marker in (workspace / _RUNS_DIRECTORY).glob("*.run"):
        try:
            with filelock.FileLock(marker.with_suffix(".lock")).acquire(blocking=False):
                is_expired = time.time() - marker.stat().st_mtime > _MARKER_TTL_SECONDS
                try:
                    with get_client(sync_client=True) as client:
                        _crash_run_tree(client, UUID(marker.stem))
                except ObjectNotFound:
                    if not is_expired:
                        continue
            _remove_marker(marker)
        except filelock.Timeout, FileNotFoundError:  # the run is alive, or has just finished
            continue
        except (httpx.HTTPError, OSError, ValueError) as error:
            log.warning("Cannot set the killed run %s to Crashed (%s).", marker.stem, type(error).__name__)
