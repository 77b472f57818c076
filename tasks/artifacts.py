"""The table artifacts that a run publishes to the Prefect UI."""

import re
from collections.abc import Sequence
from typing import Any

import httpx
from prefect.artifacts import create_table_artifact

from parcelwalk.core.progress import log
from parcelwalk.io.write.tables import read_parquet
from parcelwalk.operations.records import Outcome
from parcelwalk.operations.release.staged_release import StagedRelease
from parcelwalk.schemas.match import GROUPS

_MAX_ROWS = 200


def _create_artifact(key: str, description: str, rows: list[dict[str, Any]]) -> None:
    """Create a table artifact, hex-encoding `key` outside `[a-z0-9-]` and escaping Markdown in `description`."""
    key = re.sub("[^a-z0-9-]", lambda match: "-" if match[0] == "_" else f"u{ord(match[0]):x}", key.lower())
    if len(rows) > _MAX_ROWS:
        description += f": the first {_MAX_ROWS} of {len(rows):,}"
    escaped_description = re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", description)
    try:
        create_table_artifact(rows[:_MAX_ROWS], key=key, description=escaped_description)
    except httpx.HTTPError as error:  # This must not mask the run's own result or error.
        log.warning("The Prefect server did not accept the artifact %s (%s).", key, type(error).__name__)


def create_checks_artifact(staged: StagedRelease) -> None:
    """Publish the check results of `staged` so far, failures first."""
    status_order = ("failed", "warning", "passed", "skipped")
    columns = ("status", "stage", "name", "message")
    findings = sorted(staged.load_findings(), key=lambda finding: status_order.index(finding["status"]))
    rows = [{name: dict(finding)[name] for name in columns} for finding in findings]
    _create_artifact(f"checks-{staged.job.province_directory.code}", f"The checks of {staged.job.title}", rows)


def create_groups_artifact(staged: StagedRelease) -> None:
    """Publish the groups of `staged`, which must already be the current release."""
    groups = read_parquet(staged.job.province_directory.releases_directory / staged.release, GROUPS).to_pylist()
    rows = [row | {side: ", ".join(row[side]) for side in ("sources", "targets")} for row in groups]
    _create_artifact(
        f"groups-{staged.job.province_directory.code}",
        f"The groups of {staged.job.title}, release {staged.release}",
        rows,
    )


def create_outcomes_artifact(outcomes: Sequence[Outcome]) -> None:
    """Publish the `outcomes` of all provinces of the run, including skipped ones."""
    columns = ("province", "ending", "release", "seconds", "message")
    _create_artifact(
        "provinces",
        "The outcome of each province",
        [{name: getattr(outcome, name) for name in columns} for outcome in outcomes],
    )
