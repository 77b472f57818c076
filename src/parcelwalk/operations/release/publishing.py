"""Publish a staged release: write its manifest, audit it, and update the current-release pointer."""

import getpass

import pyarrow.parquet as pq

from parcelwalk.crosswalk.compare import Comparison, compute_partner_changes
from parcelwalk.errors import CheckError, format_names
from parcelwalk.io.write.atomic import sync_to_disk
from parcelwalk.io.write.tables import read_json
from parcelwalk.operations.records import Manifest, MappingChange, ReleaseMetrics, get_timestamp
from parcelwalk.operations.release import delivery, durable
from parcelwalk.operations.release.fingerprint import get_versions, hash_file
from parcelwalk.operations.release.input_snapshot import list_job_files
from parcelwalk.operations.release.staged_release import StagedRelease
from parcelwalk.operations.release.waiting import sleep_unless_cancelled
from parcelwalk.schemas.match_checks import SUITES

_REQUIRED_FILES = ("checks.json", "crosswalk.csv", "crosswalk.xlsx", "report.html", "summary.json")


def publish_release(staged: StagedRelease) -> None:
    """Make the completed release `staged` current. The caller must hold the province's lock."""
    province_directory, stamps = staged.job.province_directory, staged.load_snapshot().stamps
    _audit_release(staged)
    durable.save_record(staged.output_directory / "manifest.json", _build_manifest(staged))
    durable.load_record(staged.output_directory / "manifest.json", Manifest)  # Validate it as readers will.
    for path in (*staged.output_directory.rglob("*"), staged.output_directory):
        sync_to_disk(path)
    delivery.wait_until_stable(stamps, staged.job.quiet_period_seconds)
    delivery.reject_changed_files(stamps, list_job_files(staged.job))
    sleep_unless_cancelled()  # Raises if the run was cancelled.
    province_directory.releases_directory.mkdir(exist_ok=True)
    staged.output_directory.rename(province_directory.releases_directory / staged.release)
    sync_to_disk(province_directory.releases_directory)
    province_directory.set_current_release(staged.release)


def _audit_release(staged: StagedRelease) -> None:
    """Raise `CheckError` if a suite did not run, a check failed, or a file is missing or truncated."""
    checked_stages = staged.load_metadata("checks")
    problems = [f"the {suite.stage} checks did not run" for suite in SUITES if suite.stage not in checked_stages]
    problems += [f"{finding['name']} failed" for finding in staged.load_findings() if finding["status"] == "failed"]
    problems += [f"{name} is missing" for name in _REQUIRED_FILES if not (staged.output_directory / name).is_file()]
    for path in staged.output_directory.rglob("*.parquet"):
        try:
            pq.read_metadata(path)
        except OSError, ValueError:
            problems.append(f"{path.name} is truncated")
    if problems:
        raise CheckError(
            f"The staged release failed its audit: {format_names(problems)}. Check the disk, and refresh again."
        )


def _build_manifest(staged: StagedRelease) -> Manifest:
    accepted_checks = staged.load_metadata("checks")["drift"]["accepted"]
    paths = sorted(
        path for path in staged.output_directory.rglob("*") if path.is_file() and path.name != "manifest.json"
    )
    return {
        "release": staged.release,
        "province": staged.job.province_directory.code,
        "published_at": get_timestamp(),
        "replaces": staged.replaces,
        "is_forced": staged.job.force,
        "accepted": {"reason": staged.job.accept_reason, "by": _get_username(), "checks": accepted_checks}
        if accepted_checks
        else None,
        "digests": staged.load_snapshot().digests,
        "inputs": staged.load_snapshot().files,
        "settings": staged.job.settings,
        "versions": get_versions(),
        "stages": staged.load_metadata("stage"),
        "figures": _collect_metrics(staged),
        "warnings": staged.filter_findings("warning"),
        "changed_partners": _find_mapping_changes(staged),
        "files": {path.relative_to(staged.output_directory).as_posix(): hash_file(path) for path in paths},
    }


def _get_username() -> str | None:
    try:
        return getpass.getuser()
    except KeyError, OSError:  # A container's user may have no name.
        return None


def _collect_metrics(staged: StagedRelease) -> ReleaseMetrics:
    summary = read_json(staged.output_directory / "summary.json")
    mismatches_path = staged.output_directory / "mismatches.parquet"
    history_counts = staged.load_metadata("stage").get("remember", {})
    return {
        "unit": summary["unit"],
        "total": summary["total"],
        "match_rate": next(finding["value"] for finding in staged.load_findings() if finding["name"] == "match_rate"),
        "agreement": 1 - summary["mismatches"]["share"],
        "groups": pq.read_metadata(staged.output_directory / "groups.parquet").num_rows,
        "mismatches": pq.read_metadata(mismatches_path).num_rows if mismatches_path.exists() else None,
        "new": history_counts.get("new"),
        "continuing": history_counts.get("continuing"),
        "resolved": history_counts.get("resolved"),
        "inspected": history_counts.get("inspected"),
        "confirmed": history_counts.get("confirmed"),
        "withdrawn": history_counts.get("withdrawn"),
        "withdrawn_by_cause": history_counts.get("withdrawn_by_cause"),
    }


def _find_mapping_changes(staged: StagedRelease) -> list[MappingChange]:
    if staged.previous_directory is None:
        return []
    comparison = Comparison(
        ("before", "after"), compute_partner_changes(staged.previous_directory, staged.output_directory)
    )
    return [
        {"source": row["code"], "label": row["label"], "before": row["first_partners"], "after": row["second_partners"]}
        for row in comparison.select_changes("changed", "source").to_pylist()
    ]
