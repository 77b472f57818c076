"""The deployed flows: `refresh` for all provinces, and `rerun` for one province with overridden settings."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from uuid import UUID

from prefect import flow, runtime
from prefect.client.schemas.objects import FlowRun, State

from parcelwalk.core.parallel import get_cpu_count
from parcelwalk.core.progress import log
from parcelwalk.errors import ParcelwalkError
from parcelwalk.flows.connection import translate_server_errors
from parcelwalk.flows.orphans import crash_orphaned_runs, register_run
from parcelwalk.flows.province import build_province
from parcelwalk.flows.steps import NO_RESULT_PERSISTENCE, forward_logs_to_prefect, run_concurrently, set_log_prefix
from parcelwalk.operations.config import CONFIG_FILE, Config, read_config
from parcelwalk.operations.job import Job, RefreshRequest, create_jobs
from parcelwalk.operations.monitoring.finalization import alert_on_run_failure, finalize_refresh, report_crash
from parcelwalk.operations.monitoring.refresh_result import RefreshResult
from parcelwalk.operations.records import Outcome
from parcelwalk.operations.release.attempt import BuildFunction, attempt_refresh
from parcelwalk.operations.release.staged_release import StagedRelease
from parcelwalk.tasks.artifacts import create_outcomes_artifact


def _handle_crash(flow: object, flow_run: FlowRun, state: State[Any]) -> None:
    """Report a crashed run. The worker calls this hook when a run's process was killed, as by the OOM killer."""
    config_path = Path(flow_run.parameters.get("config", CONFIG_FILE))
    report_crash(config_path, state.message or "")
    with suppress(ParcelwalkError):
        crash_orphaned_runs(read_config(config_path).workspace)


@flow(name="parcelwalk-refresh", on_crashed=[_handle_crash], **NO_RESULT_PERSISTENCE)
def refresh(
    config: str = CONFIG_FILE,
    provinces: list[str | int] | None = None,
    force: bool = False,
    accept: str | None = None,
    settings: dict[str, Any] | None = None,
) -> RefreshResult:
    """Refresh every province whose inputs, settings or code have changed.

    Args:
        config: The path of parcelwalk.toml on the worker.
        provinces: The province codes. By default, all.
        force: Rebuild even if nothing changed or the inputs were rolled back.
        accept: For one province, the reason to publish despite failed drift checks.
        settings: Province keys that override those of the config for this run.
    """
    return _refresh_provinces(
        config, provinces, RefreshRequest(force=force, accept=accept or None, setting_overrides=settings)
    )


@flow(name="parcelwalk-rerun", flow_run_name="rerun-{province}", on_crashed=[_handle_crash], **NO_RESULT_PERSISTENCE)
def rerun(
    province: str | int,
    config: str = CONFIG_FILE,
    f_threshold: float | None = None,
    resamples: int | None = None,
    seed: int | None = None,
    expect: str | None = None,
    overrides: str | None = None,
    checks: dict[str, float] | None = None,
    settings: dict[str, Any] | None = None,
    force: bool = False,
    accept: str | None = None,
) -> RefreshResult:
    """Refresh one province with overridden settings. Blank parameters take their values from the config.

    Args:
        province: The province's code.
        config: The path of parcelwalk.toml on the worker.
        f_threshold: The minimum F-measure at which a merge of the hierarchy counts as a match.
        resamples: The number of bootstrap resamples for each support value.
        seed: The seed of the resamples.
        expect: A file of the allowed pairs, or same, or korea.
        overrides: A file of pairs to pin or forbid.
        checks: Bounds by the name of their check, such as {"match_rate": 0.7}.
        settings: Any other province keys of the config.
        force: Rebuild even if nothing changed or the inputs were rolled back.
        accept: The reason to publish despite failed drift checks.
    """
    named_options = {
        "f_threshold": f_threshold,
        "resamples": resamples,
        "seed": seed,
        "expect": expect,
        "overrides": overrides,
    }
    setting_overrides = {
        key: value for key, value in (named_options | {"checks": checks}).items() if value not in (None, "")
    }
    request = RefreshRequest(force=force, accept=accept or None, setting_overrides=(settings or {}) | setting_overrides)
    return _refresh_provinces(config, [province], request)


def _refresh_provinces(config_path: str, provinces: list[str | int] | None, request: RefreshRequest) -> RefreshResult:
    with alert_on_run_failure(Path(config_path)):
        config = read_config(config_path)
        jobs = create_jobs(config, config.select_provinces(provinces), request)
    crash_orphaned_runs(config.workspace)
    with (
        register_run(config.workspace, UUID(runtime.flow_run.id)),
        forward_logs_to_prefect(),
        _open_builder(config) as (build, default_concurrency),
    ):
        attempts = (partial(_refresh_province, job, build) for job in jobs)
        outcomes = run_concurrently(*attempts, max_concurrency=config.runtime.at_once or default_concurrency)
        result = finalize_refresh(config, outcomes)
    create_outcomes_artifact(outcomes)
    return result.raise_for_failure()


def _refresh_province(job: Job, build: BuildFunction) -> Outcome:
    with set_log_prefix(job.title):
        outcome = attempt_refresh(job, translate_server_errors()(build))
        log.info("%s", outcome.ending)
    return outcome


@contextmanager
def _open_builder(config: Config) -> Iterator[tuple[BuildFunction, int]]:
    """Yield the build function and the default number of concurrent provinces.

    If the cluster is unusable, the function raises that error, so only the provinces that need a build fail.
    """
    if not config.runtime.dask:
        yield build_province, get_cpu_count()
        return
    from parcelwalk.flows import cluster

    with ExitStack() as stack:
        try:
            runner, default_concurrency = stack.enter_context(
                cluster.connect_to_cluster(config.runtime.dask, config.workspace)
            )
            build: BuildFunction = build_province.with_options(task_runner=runner)
        except ParcelwalkError as error:
            build, default_concurrency = partial(_fail_build, str(error)), 1
        yield build, default_concurrency


def _fail_build(reason: str, staged: StagedRelease) -> None:
    raise ParcelwalkError(reason)
