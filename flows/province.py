"""The subflow that builds and publishes one province's release. Each ✓ is a check suite.

ingest ─✓─ tabulate ─✓─┬─ embed ─✓─ cluster ─✓─ group ─✓─┬─┬─ mismatches ─✓─ history ─✓─┬─ report ─✓─ publish
                       └─ SOM ─✓─ rules ─✓───────────────┘ └─ align ─✓──────────────────┘
"""

from pathlib import Path

from prefect import flow

from parcelwalk.core.records import Tabulation
from parcelwalk.flows.steps import NO_RESULT_PERSISTENCE, run_concurrently, run_task
from parcelwalk.operations.release import cache
from parcelwalk.operations.release.staged_release import StagedRelease
from parcelwalk.schemas import align, classify, match_checks, operations
from parcelwalk.schemas.model import Suite
from parcelwalk.tasks import artifacts, branches, matching, releasing


@flow(
    name="parcelwalk-province",
    flow_run_name="{draft.job.province_directory.code}-{draft.release}",
    validate_parameters=False,
    **NO_RESULT_PERSISTENCE,
)
def build_province(draft: StagedRelease) -> None:
    """Run every stage of the staged release `draft` with its checks, and publish it if all pass."""
    try:
        tabulation = _run_tabulation(draft)
        run_concurrently(lambda: _run_correspondence(draft, tabulation), lambda: _run_classification(draft, tabulation))
        run_concurrently(lambda: _run_worklist(draft, tabulation), lambda: _run_alignment(draft))
        run_task(matching.write_report, draft)
        releasing.publish_release(draft)  # Never on a cluster: this process holds the lock.
    finally:
        artifacts.create_checks_artifact(draft)
    artifacts.create_groups_artifact(draft)


def _run_checks(staged: StagedRelease, suite: Suite, directory: Path | None) -> None:
    """Run `suite` on `directory`, which is None if the stage was skipped."""
    if directory:
        run_task(releasing.check_stage, staged, suite.stage, directory)


def _run_tabulation(staged: StagedRelease) -> Tabulation:
    cached = cache.load_cached_tabulation(staged)
    inputs = cached.inputs if cached else run_task(matching.ingest_inputs, staged)
    _run_checks(staged, match_checks.INGEST, cached.work_directory if cached else staged.work_directory)
    tabulation = cached or run_task(matching.tabulate_inputs, staged, inputs)
    _run_checks(staged, match_checks.TABULATE, tabulation.work_directory)
    return tabulation


def _run_correspondence(staged: StagedRelease, tabulation: Tabulation) -> None:
    embedding = run_task(matching.embed_classes, staged, tabulation)
    _run_checks(staged, match_checks.EMBED, tabulation.work_directory)
    run_task(matching.cluster_classes, staged, tabulation, embedding)
    _run_checks(staged, match_checks.CLUSTER, staged.output_directory)
    run_task(matching.group_classes, staged, tabulation, embedding)
    _run_checks(staged, match_checks.GROUP, staged.output_directory)


def _run_worklist(staged: StagedRelease, tabulation: Tabulation) -> None:
    run_task(matching.list_mismatches, staged, tabulation)
    _run_checks(staged, match_checks.RESULT, staged.output_directory)
    _run_checks(staged, match_checks.DRIFT, staged.output_directory)
    run_task(releasing.update_history, staged, tabulation)
    _run_checks(staged, operations.MISMATCH_HISTORY_SUITE, staged.output_directory)


def _run_alignment(staged: StagedRelease) -> None:
    _run_checks(staged, align.SUITE, run_task(branches.align_legends, staged))


def _run_classification(staged: StagedRelease, tabulation: Tabulation) -> None:
    if cache.reuse_classification(staged):
        return
    trained = run_task(branches.train_som, staged, tabulation.inputs)
    _run_checks(staged, classify.SOM_SUITE, None if trained.skip_reason else trained.directory)
    _run_checks(staged, classify.RULES_SUITE, run_task(branches.make_rules, staged, trained))
