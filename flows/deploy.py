"""The build step of `prefect.yaml`, and the equivalent deployments for `parcelwalk serve`."""

import os
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import yaml
from prefect.deployments.runner import RunnerDeployment
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType
from prefect.utilities.importtools import import_object

from parcelwalk.errors import InputError
from parcelwalk.operations.config import CONFIG_FILE, read_config
from parcelwalk.operations.job import RefreshRequest, create_jobs
from parcelwalk.operations.scaffold import read_template


def locate_config() -> dict[str, str]:
    """Validate the config at deployment time, before any scheduled run, and return its absolute path for the worker."""
    config = read_config(os.environ.get("PARCELWALK_CONFIG", CONFIG_FILE))
    create_jobs(config, config.select_provinces(), RefreshRequest())
    return {"config": str(config.path)}


def _create_schedule(declaration: dict[str, str], cron: str | None, timezone: str | None) -> Any:
    cron, timezone = cron or declaration["cron"], timezone or declaration["timezone"]
    try:
        ZoneInfo(timezone)
        return Cron(cron, timezone=timezone, slug=declaration["slug"])
    except (ValueError, KeyError) as error:
        raise InputError(
            f'"{cron}" in {timezone} is not a valid schedule. Write --cron as minute, hour, day, month and weekday, '
            'such as "0 3 * * *", and --timezone like Asia/Seoul.'
        ) from error


def create_deployments(config_path: Path, cron: str | None, timezone: str | None) -> list[RunnerDeployment]:
    """Return the deployments of `prefect.yaml` for a local runner. `cron` and `timezone` override the schedule."""
    return [
        RunnerDeployment.from_flow(
            import_object(declaration["entrypoint"]),
            name=declaration["name"],
            description=declaration["description"],
            parameters={"config": str(config_path)},
            schedules=[_create_schedule(schedule, cron, timezone) for schedule in declaration.get("schedules", ())],
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        for declaration in yaml.safe_load(read_template("prefect.yaml"))["deployments"]
    ]
