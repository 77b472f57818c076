"""The final steps of a refresh: send webhook alerts, and regenerate the dashboard and metrics."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from parcelwalk.core.progress import log
from parcelwalk.errors import InputError, ParcelwalkError
from parcelwalk.io.write.atomic import remove_partial_writes, replace_atomically
from parcelwalk.operations.config import Config, read_config
from parcelwalk.operations.monitoring.dashboard import build_dashboard_page
from parcelwalk.operations.monitoring.metrics import format_metrics
from parcelwalk.operations.monitoring.refresh_result import RefreshError, RefreshResult
from parcelwalk.operations.monitoring.status import read_status
from parcelwalk.operations.monitoring.webhook import send_refresh_alert, send_run_failure_alert
from parcelwalk.operations.records import Outcome


def write_monitoring_files(config: Config) -> None:
    """Regenerate the dashboard and metrics of the workspace of `config`. An `OSError` only logs a warning."""
    workspace = config.workspace
    try:
        workspace.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(workspace / ".views.lock"):  # Prevents an older status overwriting a newer.
            remove_partial_writes(workspace)
            status = read_status(config)
            with replace_atomically(workspace / "metrics.prom") as temporary_path:
                temporary_path.write_bytes(format_metrics(status))
            with replace_atomically(config.dashboard) as temporary_path:
                build_dashboard_page(config, status, workspace).write_html(temporary_path)
    except OSError as error:
        log.warning("The dashboard and metrics in %s were not rewritten: %s.", workspace, error.strerror)


def finalize_refresh(config: Config, outcomes: Sequence[Outcome]) -> RefreshResult:
    """Send alerts for `outcomes`, regenerate the monitoring files of `config`, and return the refresh result."""
    send_refresh_alert(config, outcomes)
    write_monitoring_files(config)
    return RefreshResult(config, {outcome.province: outcome for outcome in outcomes})


@contextmanager
def alert_on_run_failure(config_path: Path) -> Iterator[None]:
    """Send an alert if the block raises an error that aborts the run, such as an invalid config or a lost server.

    In a scheduled run, such an error would otherwise go unnoticed. `config_path` supplies the webhook URL.
    """
    try:
        yield
    except ParcelwalkError as error:
        if not isinstance(error, RefreshError):
            send_run_failure_alert(config_path, str(error))
        raise


def report_crash(config_path: Path, cause: str) -> None:
    """Send an alert that a run of `config_path` crashed with `cause`, and regenerate the monitoring files."""
    send_run_failure_alert(config_path, f"The run was stopped before it finished. {cause}".strip())
    with suppress(InputError):
        write_monitoring_files(read_config(config_path))
