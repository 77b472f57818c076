"""Tasks of the optional branches. A skipped stage records its reason, and has no output directory to check."""

from pathlib import Path

from parcelwalk.classify import stages as classify
from parcelwalk.core.progress import log
from parcelwalk.core.records import Inputs
from parcelwalk.operations.release.staged_release import StagedRelease
from parcelwalk.semantics.align.stages import align_release
from parcelwalk.tasks.base import define_task


@define_task("train-som")
def train_som(staged: StagedRelease, inputs: Inputs) -> classify.SomStageResult:
    with staged.track_stage("som", "Training the self-organising map") as metadata:
        trained = classify.train_som(
            staged.job.options, staged.job.classify, staged.temporary_directory / "som", inputs
        )
        metadata["skipped"] = trained.skip_reason
    if trained.skip_reason:
        log.info("SOM and rules skipped: %s", trained.skip_reason)
    return trained


@define_task("make-rules")
def make_rules(staged: StagedRelease, trained: classify.SomStageResult) -> Path | None:
    output_directory = staged.output_directory / "classify"
    with staged.track_stage("rules", "Making the rules") as metadata:
        metadata |= classify.make_rules(trained, output_directory)
    return None if metadata["skipped"] else output_directory


@define_task("align-legends")
def align_legends(staged: StagedRelease) -> Path | None:
    output_directory = staged.output_directory / "align"
    with staged.track_stage("align", "Aligning the legends") as metadata:
        metadata |= align_release(
            staged.output_directory, output_directory, options=staged.job.options, settings=staged.job.align
        )
    if metadata["skipped"]:
        log.info("Legend alignment skipped: %s", metadata["skipped"])
    return None if metadata["skipped"] else output_directory
