"""Run the stages, and the partitions or tiles within them, on a Dask cluster that shares the workspace."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from prefect.settings import get_current_settings

from parcelwalk.errors import InputError, MissingResourceError, format_names
from parcelwalk.operations.release.fingerprint import get_versions

_CONNECT_TIMEOUT_SECONDS = 30


def _describe_environment(workspace: Path) -> dict[str, Any]:
    """Return this process's host name and library versions, and whether it can access `workspace`."""
    return {"host": platform.node(), "has_workspace": workspace.is_dir(), "versions": get_versions()}


def _validate_workers(environments: dict[str, dict[str, Any]], workspace: Path) -> None:
    """Raise `InputError` if a worker lacks `workspace`, has different versions, or cannot reach the Prefect server."""
    local = _describe_environment(workspace)
    is_loopback_server = urlsplit(get_current_settings().api.url or "").hostname in ("127.0.0.1", "localhost", "::1")
    for worker, remote in environments.items():
        if not remote["has_workspace"]:
            raise InputError(f"The Dask worker {worker} cannot access {workspace}. Mount it there at the same path.")
        if mismatched := [
            name for name, version in local["versions"].items() if remote["versions"].get(name) != version
        ]:
            raise InputError(
                f"The Dask worker {worker} differs from this machine in: {format_names(mismatched)}. "
                "Install the same versions there, and restart it."
            )
        if is_loopback_server and remote["host"] != local["host"]:
            raise InputError(
                f"The Dask worker {worker} is on another machine, and the Prefect server listens only on this one. "
                "Set PREFECT_API_URL to a server that the workers can reach."
            )


@contextmanager
def connect_to_cluster(address: str, workspace: Path) -> Iterator[tuple[Any, int]]:
    """Yield a task runner for the Dask scheduler at `address`, and the cluster's total thread count."""
    try:
        from distributed import Client

        from parcelwalk.flows.dask_runner import BlockingDaskRunner
        from parcelwalk.flows.worker_plugin import EventsPlugin
    except ImportError:
        raise MissingResourceError(
            "The config names a Dask cluster, and prefect-dask is not installed. "
            'Install parcelwalk with its extra, as in `pip install ".[dask]"`, or remove the key dask.'
        ) from None
    workspace.mkdir(parents=True, exist_ok=True)
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot connect to the Dask scheduler at {address}. Start it, or fix the key dask."
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_TIMEOUT_SECONDS)
            client.run_on_scheduler(_describe_environment, workspace)  # Disables telemetry before it imports tasks.
            client.register_plugin(EventsPlugin(is_enabled=get_current_settings().logging.to_api.enabled))
            environments = client.run(_describe_environment, workspace)
        except (OSError, ImportError) as error:
            raise InputError(
                f"The Dask cluster at {address} has no worker that can run parcelwalk ({error}). "
                "Start workers where the same parcelwalk is installed."
            ) from error
        _validate_workers(environments, workspace)
        yield BlockingDaskRunner(address=address), sum(client.nthreads().values())
