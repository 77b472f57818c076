"""The `refresh`, `demo` and `serve` commands. Prefect is imported, and a server started, only when needed."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from parcelwalk.flows import connection
from parcelwalk.operations.config import CONFIG_FILE, ProvinceCodes, read_config, validate_arguments
from parcelwalk.operations.job import Job, RefreshRequest, create_jobs
from parcelwalk.operations.monitoring.finalization import alert_on_run_failure, finalize_refresh
from parcelwalk.operations.monitoring.refresh_result import RefreshResult
from parcelwalk.operations.records import Outcome
from parcelwalk.operations.release.attempt import attempt_without_build


@validate_arguments
def refresh(
    *,
    config: str | Path = CONFIG_FILE,
    province: ProvinceCodes = None,
    force: bool = False,
    accept: str | None = None,
    **settings: Any,
) -> RefreshResult:
    """Validate and publish each province whose inputs, settings or code changed, as a Prefect flow.

    The flow runs on the configured Prefect server, or else on a temporary one.

        refresh(province="11", f_threshold=0.8, checks={"match_rate": 0.7}).release("11").table("crosswalk")

    Args:
        config: The path of `parcelwalk.toml`, or its directory.
        province: One or more province codes. By default, all.
        force: Rebuild even if nothing changed or the inputs were rolled back.
        accept: For one province, the reason to publish despite failed drift checks.
        **settings: Province keys that override those of the config for this run.

    Returns:
        The outcome of each province.

    Raises:
        RefreshError: A province failed. The others were still refreshed.
    """
    with alert_on_run_failure(Path(config)):
        parsed_config = read_config(config)
        codes = parsed_config.select_provinces(province)
        jobs = create_jobs(parsed_config, codes, RefreshRequest(force=force, accept=accept, setting_overrides=settings))
        if outcomes := _get_outcomes_without_build(jobs):
            return finalize_refresh(parsed_config, outcomes).raise_for_failure()
        with connection.connect_to_server(on_startup=_import_flow_modules):
            from parcelwalk.flows import refresh as flows

            return flows.refresh(str(parsed_config.path), [*codes], force, accept, settings)


def _import_flow_modules() -> None:
    import great_expectations  # noqa: F401

    import parcelwalk.flows.refresh  # noqa: F401


def _get_outcomes_without_build(jobs: list[Job]) -> list[Outcome] | None:
    """Return the outcomes of `jobs` if none needs a build, otherwise None."""
    outcomes = []
    for job in jobs:
        if (outcome := attempt_without_build(job)) is None:
            return None
        outcomes.append(outcome)
    return outcomes


@validate_arguments
def demo(*, out: str | Path, scale: float = 1.0) -> RefreshResult:
    """Write synthetic Seoul and Jeonnam deliveries with the paper's class counts to `out`, and run two months.

    It refreshes them, exports a worklist, records synthetic outcomes, and refreshes a corrected delivery.
    `scale`, from 0.001 to 1, is the share of the parcels to write. Return the outcome of each province.

        print(demo(out="demo", scale=0.1))
    """
    from parcelwalk.operations.demo.months import run_months
    from parcelwalk.operations.demo.project import write_project

    project = write_project(Path(out), scale)
    with connection.connect_to_server(on_startup=_import_flow_modules):
        from parcelwalk.flows import refresh as flows

        return run_months(project, lambda config_path: flows.refresh(str(config_path.absolute())))


@validate_arguments
def serve(
    *,
    config: str | Path = CONFIG_FILE,
    port: Annotated[int, Field(ge=0, le=65535)] = 4200,
    cron: str | None = None,
    timezone: str | None = None,
    on_ready: Callable[[str], object] = print,
) -> None:
    """Run a Prefect server on loopback `port`, and a worker for the file `config`, until interrupted.

    `cron` and `timezone` override the default schedule. `on_ready` receives the startup message with the server's URL.

        serve(cron="0 3 * * *", timezone="Asia/Seoul")
    """
    from parcelwalk.flows.serving import serve_forever

    parsed_config = read_config(config)
    create_jobs(parsed_config, parsed_config.select_provinces(), RefreshRequest())
    with suppress(KeyboardInterrupt):
        serve_forever(parsed_config, port, cron, timezone, on_ready)
