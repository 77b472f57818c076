"""The single-host installation: a Prefect server, the schedule and a worker with a common lifetime."""

import asyncio
import shlex
import time
from collections.abc import Callable
from pathlib import Path

import filelock
from prefect import get_client
from prefect.deployments.runner import RunnerDeployment
from prefect.events.worker import EventsWorker
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.settings import get_current_settings

from parcelwalk.core.progress import log
from parcelwalk.errors import InputError, ParcelwalkError
from parcelwalk.flows import connection, server
from parcelwalk.flows.deploy import create_deployments
from parcelwalk.flows.orphans import crash_orphaned_runs
from parcelwalk.operations.config import Config

_SWEEP_INTERVAL_SECONDS = 60
_MAX_CONCURRENT_RUNS = 4
"""Lets a rerun overlap with the national run. The province locks and the memory budget prevent conflicts."""


def serve_forever(
    config: Config, port: int, cron: str | None, timezone: str | None, on_ready: Callable[[str], object]
) -> None:
    """Run the server and worker until interrupted, with the run history in the workspace. See `launch.serve`."""
    runner_deployments = create_deployments(config.path, cron, timezone)
    prefect_home = config.workspace / ".prefect"
    prefect_home.mkdir(0o700, parents=True, exist_ok=True)
    try:
        serve_lock = filelock.FileLock(prefect_home / "serve.lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"{config.workspace} is already being served. Stop that `parcelwalk serve` first.") from None
    password, password_path = _load_or_create_password()
    with (
        serve_lock,
        server.run_persistent_server(prefect_home, port, password) as local_server,
        connection.use_server(local_server, is_temporary=False),
        connection.suppress_prefect_logs(),
    ):
        try:
            asyncio.run(
                _run_worker(
                    local_server,
                    config.workspace,
                    runner_deployments,
                    lambda: on_ready(_format_startup_message(config, local_server, runner_deployments, password_path)),
                )
            )
        finally:
            EventsWorker.drain_all(timeout=5)


def _load_or_create_password() -> tuple[str, Path | None]:
    """Return the configured password and None, or else a generated password and the path of its file.

    The file is outside the workspace, because the workspace may be shared or served over HTTP.
    """
    settings = get_current_settings()
    if configured_password := settings.server.api.auth_string:
        return configured_password.get_secret_value(), None
    path = settings.home.absolute() / "parcelwalk-password"
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    path.touch(0o600)
    path.chmod(0o600)
    if not (password := path.read_text("utf-8").strip()):
        path.write_text(password := server.generate_password(), "utf-8")
    return password, path


def _format_startup_message(
    config: Config, local_server: server.Server, runner_deployments: list[RunnerDeployment], password_path: Path | None
) -> str:
    """Return the startup message. It omits the password, because a process supervisor may log it."""
    schedules = (entry.schedule for deployment in runner_deployments for entry in deployment.schedules or ())
    schedule_text = "; ".join(f'"{schedule.cron}" in {schedule.timezone}' for schedule in schedules)  # type: ignore[union-attr]
    password_expression = f'"$(cat {shlex.quote(str(password_path))})"' if password_path else "USER:PASSWORD"
    return (
        f"Refreshing at {schedule_text}. Ctrl-C stops.\n\n"
        f"Prefect UI: {local_server.url}\n"
        f"Its password is in {password_path or 'PREFECT_SERVER_API_AUTH_STRING'}. "
        "To use this server from another shell:\n"
        f"  export DO_NOT_TRACK=1 PREFECT_API_URL={local_server.api_url} "
        f"PREFECT_API_AUTH_STRING={password_expression}\n\n"
        f"Dashboard: {config.dashboard}"
    )


async def preserve_pause(deployment: RunnerDeployment) -> RunnerDeployment:
    """Return `deployment` with the paused state that it and its schedules have on the server."""
    async with get_client() as client:
        try:
            stored = await client.read_deployment_by_name(deployment.full_name)
        except ObjectNotFound:
            return deployment
    is_active = {schedule.slug: schedule.active for schedule in stored.schedules}
    schedules = [
        schedule.model_copy(update={"active": is_active.get(schedule.slug, True)})
        for schedule in deployment.schedules or ()
    ]
    if stored.paused or not all(is_active.values()):
        log.warning("The deployment %s or its schedule is paused. Resume it in the Prefect UI.", deployment.full_name)
    return deployment.model_copy(update={"paused": stored.paused, "schedules": schedules})


async def _run_worker(
    local_server: server.Server,
    workspace: Path,
    runner_deployments: list[RunnerDeployment],
    on_ready: Callable[[], object],
) -> None:
    """Execute scheduled runs. Raise `ParcelwalkError` if the server exits, so that a supervisor detects the failure."""
    runner = Runner(name="parcelwalk", limit=_MAX_CONCURRENT_RUNS, pause_on_shutdown=False)
    for deployment in runner_deployments:
        await runner.aadd_deployment(await preserve_pause(deployment))
    on_ready()
    runner_task = asyncio.create_task(runner.start())
    next_sweep = 0.0
    while not runner_task.done():
        if local_server.process.poll() is not None:
            runner_task.cancel()
            raise ParcelwalkError(
                f"The Prefect server stopped. See {local_server.log_path}, and start `parcelwalk serve` again."
            )
        if time.monotonic() >= next_sweep:
            await asyncio.to_thread(crash_orphaned_runs, workspace)
            next_sweep = time.monotonic() + _SWEEP_INTERVAL_SECONDS
        await asyncio.wait([runner_task], timeout=1)
    runner_task.result()
