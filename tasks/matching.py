"""Tasks for the stages of `match`."""

from pathlib import Path

from parcelwalk.core.parallel import map_sequentially
from parcelwalk.core.records import Inputs, Tabulation
from parcelwalk.match import stages
from parcelwalk.operations.release import cache
from parcelwalk.operations.release.outcomes import write_outcomes
from parcelwalk.operations.release.staged_release import StagedRelease
from parcelwalk.quality.evaluation import write_checks
from parcelwalk.review.evidence.sources import open_evidence, validate_evidence
from parcelwalk.tasks.base import define_task
from parcelwalk.tasks.mapping import map_on_cluster


@define_task("ingest")
def ingest_inputs(staged: StagedRelease) -> Inputs:
    with staged.track_stage("ingest", "Reading the inputs"), open_evidence(staged.job.options) as evidence:
        inputs = stages.ingest_inputs(
            staged.job.options, cache.reset_work_directory(staged), characteristics=staged.job.classify.enabled
        )
        validate_evidence(evidence, inputs)
        return inputs


@define_task("tabulate")
def tabulate_inputs(staged: StagedRelease, inputs: Inputs) -> Tabulation:
    with staged.track_stage("tabulate", "Cross-tabulating"):
        tabulation = stages.tabulate_inputs(
            inputs, staged.work_directory, map_on_cluster if staged.job.is_on_cluster else map_sequentially
        )
        cache.cache_tabulation(staged, tabulation)
        return tabulation


@define_task("embed")
def embed_classes(staged: StagedRelease, tabulation: Tabulation) -> Path:
    with staged.track_stage("embed", "Embedding the classes"):
        return stages.embed_classes(tabulation)


@define_task("cluster")
def cluster_classes(staged: StagedRelease, tabulation: Tabulation, embedding: Path) -> None:
    with staged.track_stage("cluster", "Clustering the classes"):
        stages.cluster_classes(tabulation, embedding, staged.job.options, staged.output_directory)


@define_task("group")
def group_classes(staged: StagedRelease, tabulation: Tabulation, embedding: Path) -> None:
    with staged.track_stage("group", "Grouping the classes"):
        stages.group_classes(tabulation, embedding, staged.job.options, staged.output_directory)


@define_task("list-mismatches")
def list_mismatches(staged: StagedRelease, tabulation: Tabulation) -> None:
    with staged.track_stage("mismatches", "Listing the mismatches"), open_evidence(staged.job.options) as evidence:
        path = staged.output_directory / "classify" / "predictions.parquet"
        predictions_path = path if path.is_file() else None
        stages.list_mismatches(
            tabulation,
            staged.job.options,
            staged.output_directory,
            outcomes=write_outcomes(staged, tabulation),
            evidence=evidence,
            predictions_path=predictions_path,
        )


@define_task("report")
def write_report(staged: StagedRelease) -> None:
    with staged.track_stage("report", "Writing the report"):
        write_checks(staged.output_directory, staged.load_findings())
        stages.write_report_and_exports(staged.output_directory)
