"""Each check fails on a run corrupted for it, and Great Expectations agrees with the direct evaluation."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pandas as pd
import pytest

from parcelwalk.core.options import MatchOptions
from parcelwalk.errors import CheckError
from parcelwalk.match import stages
from parcelwalk.quality import expectations
from parcelwalk.quality.evaluation import enforce_checks, evaluate_checks
from parcelwalk.quality.metrics import Measurement, measure_suite
from parcelwalk.review.evidence.sources import open_evidence
from parcelwalk.schemas.match_checks import DRIFT, SUITES
from parcelwalk.schemas.model import Check

CORRUPTIONS = {  # check: (file, the SQL or summary values that corrupt it)
    **{
        f"{side}_{name}": (file_stem, change.replace("SIDE", f"side = '{side}'"))
        for side in ("source", "target")
        for name, file_stem, change in [
            ("blank_classes", "census", "update t set code = null where SIDE"),
            ("unknown_classes", "census", "update t set is_known = code not in ('road', 'way') where SIDE"),
            ("rows_accounted", "accounts", "update t set used = used - 1 where SIDE"),
            ("duplicate_ids", "accounts", "update t set repeated_rows = 200 where SIDE"),
            ("conflicting_ids", "accounts", "update t set conflicting_ids = 200 where SIDE"),
        ]
    },
    "source_invalid_geometry": ("accounts", "update t set invalid_shapes = 200 where side = 'source'"),
    "target_invalid_geometry": ("accounts", "update t set repaired = 200 where side = 'target'"),
    "match_rate": ("accounts", "update t set matched = 0.79 * size"),
    "total_conserved": ("crosstab", "update t set weight = weight + 0.01"),
    "finite_coordinates": ("embedding", "update t set embedding = ['nan'::double] where code = 'rice'"),
    "complete_tree": ("hierarchy", 'delete from t where "merge" = 2'),
    "class_totals_conserved": ("classes", "delete from t where code = 'road'"),
    "learnt_groups": ("groups", "delete from t"),
    "summary_total": ("summary", {"total": 330}),
    "district_match_rate": ("districts", "update t set match_rate = 0.5"),
    "source_match_rate_fall": ("summary", {"source": {"match_rate": 0.94}}),
    "target_match_rate_fall": ("summary", {"target": {"match_rate": 0.94}}),
    "total_fall": ("summary", {"total": 260}),
    "total_rise": ("summary", {"total": 500}),
    "vanished_districts": ("districts", "update t set matched_ids = 0"),
    "agreement_fall": ("summary", {"evidence": {"explained": 0.8}}),
    "changed_partners": ("crosswalk", "update t set target = 'way' where source = 'rice'"),
    "crosstab_schema": ("crosstab", "alter table t drop parcels"),
    "groups_schema": ("groups", "alter table t alter support type varchar"),
}
SUITE_BY_CHECK = {check.name: suite for suite in SUITES for check in suite.checks}
SUITE_BY_CHECK |= {f"{table.name}_schema": suite for suite in SUITES for table in suite.tables}


@pytest.fixture(scope="module")
def valid_run(synthetic_parcels, tmp_path_factory):
    """A directory with the files of every stage of a valid run."""
    work_directory, output_directory = tmp_path_factory.mktemp("work"), tmp_path_factory.mktemp("out")
    options = MatchOptions(source=synthetic_parcels, source_class="use", target_class="category", key="pnu")
    tabulation = stages.tabulate_inputs(stages.ingest_inputs(options, work_directory), work_directory)
    embedding = stages.embed_classes(tabulation)
    stages.cluster_classes(tabulation, embedding, options, output_directory)
    stages.group_classes(tabulation, embedding, options, output_directory)
    with open_evidence(options) as evidence:
        stages.list_mismatches(tabulation, options, output_directory, evidence=evidence)
    counts = dict.fromkeys(("source_ids", "target_ids", "matched_ids"), 9)
    district = {"district": "11680", "district_name": "강남구", **counts, "match_rate": 1.0, "agreement": 1.0}
    pd.DataFrame([district]).to_parquet(output_directory / "districts.parquet")
    return shutil.copytree(work_directory, output_directory, dirs_exist_ok=True)


def corrupt_file(directory, file_stem, change):
    if file_stem == "summary":
        summary = json.loads((directory / "summary.json").read_text("utf-8"))
        for name, value in change.items():
            summary[name] = summary[name] | value if isinstance(value, dict) else value
        (directory / "summary.json").write_text(json.dumps(summary))
        return
    with duckdb.connect() as connection:
        connection.read_parquet(str(directory / f"{file_stem}.parquet")).to_table("t")
        connection.execute(change)
        connection.table("t").to_parquet(str(directory / f"{file_stem}.parquet"))


def test_every_check_has_a_case():
    assert {check.name for suite in SUITES for check in suite.checks} <= set(CORRUPTIONS)


def test_valid_run_passes_both_evaluators(valid_run):
    for suite in SUITES:
        measurements = measure_suite(suite, valid_run, previous_directory=valid_run)
        assert {check_result["status"] for check_result in evaluate_checks(measurements)} <= {"passed", "skipped"}
        assert expectations.evaluate_checks(measurements) == evaluate_checks(measurements)


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_corrupted_run_fails(valid_run, tmp_path, name):
    directory = shutil.copytree(valid_run, tmp_path / "corrupted")
    corrupt_file(directory, *CORRUPTIONS[name])
    # Duplicates are harmless, so by default they only warn.
    bounds = {name: 0.5} if name.endswith("duplicate_ids") else {}
    measurements = measure_suite(SUITE_BY_CHECK[name], directory, previous_directory=valid_run, bounds=bounds)
    (actual,) = (
        check_result for check_result in expectations.evaluate_checks(measurements) if check_result["name"] == name
    )
    assert actual in evaluate_checks(measurements)
    assert actual["status"] == ("warning" if actual["severity"] == "warning" else "failed")
    assert actual["message"].endswith(f". {actual['remedy']}") and not actual["message"].startswith("Expected")


def test_a_blank_class_is_not_an_unknown_one(match, write):
    rows = "use,category\n" + "a,x\nb,y\n" * 50 + ",x\n" * 3
    result = match(write("p.csv", rows), source_legend=write("legend.csv", "code,label\na,A\nb,B\n"))
    checks = {
        check["name"]: check["value"] for check in json.loads((result.directory / "checks.json").read_text())["checks"]
    }
    assert (checks["source_unknown_classes"], checks["source_blank_classes"]) == (0, 3 / 103)


def test_a_first_release_has_no_drift(valid_run):
    assert {check_result["status"] for check_result in evaluate_checks(measure_suite(DRIFT, valid_run))} == {"skipped"}


def test_failed_gate_raises_only_if_gates_are_enforced(valid_run, caplog):
    check_results = evaluate_checks(measure_suite(SUITE_BY_CHECK["match_rate"], valid_run, bounds={"match_rate": 1.5}))
    enforce_checks(check_results, enforce_gates=False)
    assert "is 100%, below the minimum of 150%" in caplog.text
    with pytest.raises(CheckError, match="Check match_rate failed"):
        enforce_checks(check_results, enforce_gates=True)


def test_concurrent_evaluations_are_isolated():
    check = Check(name="n", description="n", metric="", remediation="", warn_above=0, maximum=1)
    with ThreadPoolExecutor(4) as pool:
        statuses = pool.map(
            lambda index: expectations.evaluate_checks([Measurement("s", check, index % 3)])[0]["status"], range(24)
        )
    assert list(statuses) == ["passed", "warning", "failed"] * 8


@pytest.mark.parametrize("value", [float("nan"), float("inf"), -float("inf"), 0.0, 1.0, None])
def test_evaluators_agree_at_bounds_and_nan_never_passes(value):
    bounds = ({"minimum": 0}, {"maximum": 1}, {"minimum": 0, "maximum": 1}, {"warn_above": 0})
    checks = [
        Check(name=f"n{index}", description="n", metric="", remediation="", **limits)
        for index, limits in enumerate(bounds)
    ]
    measurements = [Measurement("s", check, value) for check in checks]
    actual = expectations.evaluate_checks(measurements)
    assert actual == evaluate_checks(measurements)
    assert value == value or "passed" not in {check_result["status"] for check_result in actual}
