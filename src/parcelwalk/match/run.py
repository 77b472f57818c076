"""Run the `match` stages and their checks in order, without Prefect."""

from pathlib import Path
from typing import Any

from parcelwalk.core.option_fields import document_options
from parcelwalk.core.options import MatchOptions, Source, is_expect_keyword
from parcelwalk.core.progress import log_step
from parcelwalk.core.validation import parse_options
from parcelwalk.ingest.modes import reject_unused_crs, reject_unused_options
from parcelwalk.io import database
from parcelwalk.io.read.files import list_input_files
from parcelwalk.io.write.staging import create_temporary_directory, stage_directory
from parcelwalk.match import stages
from parcelwalk.match.result import MatchResult
from parcelwalk.match.worklist_criteria import read_source_outcomes
from parcelwalk.quality.evaluation import enforce_checks, evaluate_checks, write_checks
from parcelwalk.quality.metrics import measure_suite
from parcelwalk.review.evidence.sources import open_evidence, validate_evidence
from parcelwalk.review.ledger import locate_ledger
from parcelwalk.schemas import match_checks as suites
from parcelwalk.schemas.check_result import CheckResult
from parcelwalk.schemas.model import Suite


@document_options(MatchOptions)
def match(
    source: Source | None = None, target: Source | None = None, *, out: str | Path, **options: Any
) -> MatchResult:
    """Learn the crosswalk between two classifications of the same land, and list the parcels that disagree.

    `source` and `target` are paths or (Geo)DataFrames, and `options` are the fields of `MatchOptions`. The result is
    written to the directory `out`, and returned as a `MatchResult`.

        result = match("uis.csv", "klis.shp", source_class="use", target_class="category", key="pnu", out="result")
        result.table("crosswalk")
    """
    match_options = parse_options(MatchOptions, {"source": source, "target": target, **options}, "match", "option")
    for rule_file in (match_options.expect, match_options.overrides):  # fail early if a file is missing
        if isinstance(rule_file, str | Path) and not is_expect_keyword(rule_file):
            list_input_files(rule_file)
    reject_unused_options(match_options)
    check_results: list[CheckResult] = []

    def run_checks(suite: Suite, directory: Path) -> None:
        suite_results = evaluate_checks(measure_suite(suite, directory, connection=check_connection))
        check_results.extend(suite_results)
        enforce_checks([result for result in suite_results if result["severity"] == "fault"], enforce_gates=False)

    with (
        stage_directory(out) as staging_directory,
        create_temporary_directory() as work_directory,
        database.connect() as check_connection,
        open_evidence(match_options) as evidence,
    ):
        with log_step("Reading the inputs"):
            inputs = stages.ingest_inputs(match_options, work_directory)
            reject_unused_crs(match_options, inputs)
            validate_evidence(evidence, inputs)
            run_checks(suites.INGEST, work_directory)
        with log_step("Cross-tabulating"):
            tabulation = stages.tabulate_inputs(inputs, work_directory)
            run_checks(suites.TABULATE, work_directory)
        with log_step("Clustering and grouping the classes"):
            embedding_path = stages.embed_classes(tabulation)
            run_checks(suites.EMBED, work_directory)
            stages.cluster_classes(tabulation, embedding_path, match_options, staging_directory)
            run_checks(suites.CLUSTER, staging_directory)
            stages.group_classes(tabulation, embedding_path, match_options, staging_directory)
            run_checks(suites.GROUP, staging_directory)
        with log_step("Listing the mismatches"):
            outcomes = read_source_outcomes(locate_ledger(out), inputs.source)
            stages.list_mismatches(tabulation, match_options, staging_directory, evidence=evidence, outcomes=outcomes)
            run_checks(suites.RESULT, staging_directory)
        with log_step("Writing the report"):
            write_checks(staging_directory, check_results)
            stages.write_report_and_exports(staging_directory)
    enforce_checks(check_results, enforce_gates=False)
    return MatchResult(Path(out))
