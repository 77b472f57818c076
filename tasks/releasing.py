"""Tasks that run a check suite, update the mismatch history, and publish a release."""

from pathlib import Path

from parcelwalk.core.records import Tabulation
from parcelwalk.operations.job import SUITES
from parcelwalk.operations.release import mismatch_history, publishing
from parcelwalk.operations.release.staged_release import StagedRelease
from parcelwalk.quality import expectations
from parcelwalk.quality.evaluation import enforce_checks
from parcelwalk.quality.metrics import measure_suite
from parcelwalk.tasks.base import define_task


@define_task("check")
def check_stage(staged: StagedRelease, stage: str, directory: Path) -> None:
    """Validate `directory` with the Great Expectations suite of `stage`. A failed check stops the province."""
    suite = next(suite for suite in SUITES if suite.stage == stage)
    findings = expectations.evaluate_checks(
        measure_suite(suite, directory, bounds=staged.job.check_bounds, previous_directory=staged.previous_directory)
    )
    enforce_checks(staged.save_findings(stage, findings), enforce_gates=True)


check_stage.task_run_name = "check-{stage}"


@define_task("remember")
def update_history(staged: StagedRelease, tabulation: Tabulation) -> None:
    with staged.track_stage("remember", "Comparing with the last worklist") as metadata:
        metadata |= mismatch_history.update_mismatch_history(
            tabulation,
            staged.output_directory,
            previous_directory=staged.previous_directory,
            is_korean=staged.job.options.profile == "korea",
        )


@define_task("publish")
def publish_release(staged: StagedRelease) -> None:
    publishing.publish_release(staged)
