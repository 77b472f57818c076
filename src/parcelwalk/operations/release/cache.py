"""Reuse a province's cross-tabulation after a change of method, and its classification after new outcomes."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from parcelwalk.core.records import Tabulation
from parcelwalk.io.write.atomic import sync_to_disk
from parcelwalk.io.write.tables import read_json
from parcelwalk.operations.release import delivery, durable
from parcelwalk.operations.release.input_snapshot import list_job_files
from parcelwalk.operations.release.integrity import describe_damage
from parcelwalk.operations.release.staged_release import StagedRelease
from parcelwalk.schemas.classify import RULES_SUITE, SOM_SUITE

_CLASSIFICATION_DIGESTS = ("inputs", "settings", "code")


@dataclass(frozen=True)
class _CacheEntry:
    digest: str
    sizes: dict[Path, int]
    tabulation: Tabulation


def _get_entry_path(staged: StagedRelease) -> Path:
    return staged.job.province_directory.cache_directory / "tabulation.json"


def load_cached_tabulation(staged: StagedRelease) -> Tabulation | None:
    """Return the cached tabulation, or None if the run is forced, the inputs differ or a cached file's size changed."""
    entry = durable.load_cached_record(_get_entry_path(staged), _CacheEntry)
    if staged.job.force or not entry or entry.digest != staged.load_snapshot().tabulation_digest:
        return None
    if any(not path.is_file() or path.stat().st_size != size for path, size in entry.sizes.items()):
        return None
    for stage in ("ingest", "tabulate"):
        staged.save_metadata(f"stage.{stage}", {"seconds": 0, "is_reused": True})
    return entry.tabulation


def reset_work_directory(staged: StagedRelease) -> Path:
    """Delete the cached tabulation, and return an empty work directory for the ingest of `staged`."""
    _get_entry_path(staged).unlink(missing_ok=True)
    durable.remove_directories(*staged.job.province_directory.cache_directory.glob("work-*"))
    staged.work_directory.mkdir(parents=True, exist_ok=True)
    return staged.work_directory


def cache_tabulation(staged: StagedRelease, tabulation: Tabulation) -> None:
    """Cache `tabulation` under its input digest. Raise `RetryableError` if an input changed since the snapshot."""
    delivery.reject_changed_files(staged.load_snapshot().stamps, list_job_files(staged.job))
    sizes = {path: path.stat().st_size for path in tabulation.work_directory.rglob("*") if path.is_file()}
    for path in sizes:
        sync_to_disk(path)
    durable.save_record(
        _get_entry_path(staged), _CacheEntry(staged.load_snapshot().tabulation_digest, sizes, tabulation)
    )


def reuse_classification(staged: StagedRelease) -> bool:
    """Copy the previous release's classification and its check results if only the outcomes have changed.

    Return False, and copy nothing, if the run is forced, any other digest differs or that release is damaged.
    """
    province_directory, previous_directory = staged.job.province_directory, staged.previous_directory
    if staged.job.force or not previous_directory or describe_damage(province_directory, staged.replaces):
        return False
    manifest, digests = province_directory.read_manifest(staged.replaces), staged.load_snapshot().digests
    if not manifest or any(manifest["digests"].get(name) != digests.get(name) for name in _CLASSIFICATION_DIGESTS):
        return False
    if (previous_directory / "classify").is_dir():
        shutil.copytree(previous_directory / "classify", staged.output_directory / "classify")
    for stage in ("som", "rules"):
        staged.save_metadata(f"stage.{stage}", manifest["stages"][stage] | {"seconds": 0, "is_reused": True})
    findings = read_json(previous_directory / "checks.json")["checks"]
    for suite in (SOM_SUITE, RULES_SUITE):
        staged.save_findings(suite.stage, [finding for finding in findings if finding["stage"] == suite.stage])
    return True
