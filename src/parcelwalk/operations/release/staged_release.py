"""A release under construction: its input snapshot, its directories, and the metadata that its stages record."""

import datetime
import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from parcelwalk.core.progress import log_step
from parcelwalk.errors import ParcelwalkError
from parcelwalk.operations.job import SUITES, Job
from parcelwalk.operations.release import durable
from parcelwalk.operations.release.input_snapshot import InputSnapshot
from parcelwalk.operations.release.integrity import find_baseline
from parcelwalk.schemas.check_result import CheckResult


@dataclass(frozen=True, kw_only=True)
class StagedRelease:
    """The argument of every province task. Its directories are unique, which isolates the tasks of a killed run."""

    job: Job
    release: str
    replaces: str | None

    @classmethod
    def from_job(cls, job: Job) -> StagedRelease:
        """Return a staged release with a new id for `job`. The caller must hold the province's lock."""
        release = f"{datetime.datetime.now(datetime.UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(2)}"
        return cls(job=job, release=release, replaces=find_baseline(job.province_directory))

    @property
    def temporary_directory(self) -> Path:
        return self.job.province_directory.temporary_directory / self.release

    @property
    def work_directory(self) -> Path:
        """The output directory of ingest and tabulation. It persists as the cache for the next run."""
        return self.job.province_directory.cache_directory / f"work-{self.release}"

    @property
    def output_directory(self) -> Path:
        """The directory that becomes the release on publication."""
        return self.temporary_directory / "release"

    @property
    def previous_directory(self) -> Path | None:
        """The directory of the release that this one is compared with."""
        directory = self.job.province_directory.releases_directory / self.replaces if self.replaces else None
        return directory if directory and directory.is_dir() else None

    def create_directories(self, snapshot: InputSnapshot) -> None:
        """Create the directories, and save `snapshot` as a file, as Prefect traverses and stores flow parameters."""
        self.output_directory.mkdir(parents=True)
        (self.temporary_directory / "metadata").mkdir()
        durable.save_record(self.temporary_directory / "snapshot.json", snapshot)

    def load_snapshot(self) -> InputSnapshot:
        if (snapshot := durable.load_record(self.temporary_directory / "snapshot.json", InputSnapshot)) is None:
            raise ParcelwalkError(f"{self.temporary_directory} was removed during the run. Refresh again.")
        return snapshot

    def save_metadata(self, name: str, values: dict[str, Any]) -> None:
        """Save `values` under `name` for the manifest. A file is used because a stage may run on another host."""
        durable.save_record(self.temporary_directory / "metadata" / f"{name}.json", values)

    def load_metadata(self, prefix: str) -> dict[str, dict[str, Any]]:
        """Return the metadata saved as `<prefix>.<name>`, by name, oldest first."""
        paths = sorted((self.temporary_directory / "metadata").glob(f"{prefix}.*.json"), key=os.path.getmtime)
        return {path.stem.partition(".")[2]: durable.load_record(path, dict) or {} for path in paths}

    @contextmanager
    def track_stage(self, name: str, description: str) -> Iterator[dict[str, Any]]:
        """Log `description` and time the stage `name`. Entries added to the yielded dictionary go into the manifest."""
        metadata: dict[str, Any] = {}
        durations: dict[str, float] = {}
        with log_step(description, durations):
            yield metadata
        self.save_metadata(f"stage.{name}", {"seconds": durations[description], **metadata})

    def save_findings(self, stage: str, findings: Sequence[CheckResult]) -> list[CheckResult]:
        """Save and return the `findings` of `stage`. With an accept reason, drift failures become warnings."""
        accepted_names = [
            finding["name"]
            for finding in findings
            if self.job.accept_reason and stage == "drift" and finding["status"] == "failed"
        ]
        saved_findings = [
            _downgrade_to_warning(finding, self.job.accept_reason) if finding["name"] in accepted_names else finding
            for finding in findings
        ]
        self.save_metadata(f"checks.{stage}", {"findings": saved_findings, "accepted": accepted_names})
        return saved_findings

    def load_findings(self) -> list[CheckResult]:
        """Return all findings saved so far, in stage order."""
        check_metadata = self.load_metadata("checks")
        return [finding for suite in SUITES for finding in check_metadata.get(suite.stage, {}).get("findings", ())]

    def filter_findings(self, *statuses: str) -> list[CheckResult]:
        """Return the saved findings whose status is in `statuses`."""
        return [finding for finding in self.load_findings() if finding["status"] in statuses]


def _downgrade_to_warning(finding: CheckResult, reason: str | None) -> CheckResult:
    remediation = f"Accepted by the operator: {reason}"
    message = finding["message"].replace(finding["remedy"], remediation)
    return {**finding, "status": "warning", "remedy": remediation, "message": message}
