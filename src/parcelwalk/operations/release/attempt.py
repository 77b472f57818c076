"""One refresh attempt on a province: lock it, detect changes, build a release, and record the outcome.

Errors are returned as a failed `Outcome` and not raised, so that one province cannot stop the others.
"""

import errno
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import replace

import duckdb

from parcelwalk.core.progress import log
from parcelwalk.errors import InputError, ParcelwalkError
from parcelwalk.operations.job import Job
from parcelwalk.operations.records import Outcome, get_timestamp
from parcelwalk.operations.release import delivery, durable, memory_budget, waiting
from parcelwalk.operations.release.input_snapshot import InputSnapshot, list_job_files, take_input_snapshot
from parcelwalk.operations.release.integrity import describe_damage, read_valid_manifest
from parcelwalk.operations.release.staged_release import StagedRelease
from parcelwalk.operations.workspace import ProvinceDirectory
from parcelwalk.quality.evaluation import write_checks

type BuildFunction = Callable[[StagedRelease], object]
"""Runs the stages for a staged release, and publishes it."""

RETRY_DELAYS_SECONDS = (10.0, 30.0)
"""The delay before each retry after a `RetryableError`: an incomplete delivery or an overloaded Prefect server."""

_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_TRANSIENT_ERRNOS = (errno.EIO, errno.ESTALE, errno.EAGAIN, errno.EBUSY, errno.EMFILE, errno.ENOMEM, errno.ETIMEDOUT)


def _iter_causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def _is_disk_full(error: BaseException) -> bool:
    """Return True if `error` or a cause is a disk-full error. DuckDB and GDAL report it only as message text."""
    messages = ("No space left on device", "Disk quota exceeded", "File too large")
    return any(
        getattr(cause, "errno", None) in _DISK_FULL_ERRNOS or any(message in str(cause) for message in messages)
        for cause in _iter_causes(error)
    )


def is_transient_error(error: BaseException) -> bool:
    """Return True if `error` is a transient storage, network or memory error. Disk-full and input errors are not."""
    if _is_disk_full(error):
        return False
    if isinstance(error, ParcelwalkError):
        return any(isinstance(cause, OSError) and cause.errno in _TRANSIENT_ERRNOS for cause in _iter_causes(error))
    if isinstance(error, FileNotFoundError | PermissionError):
        return False
    return isinstance(error, OSError | MemoryError | duckdb.IOException | duckdb.OutOfMemoryException)


def attempt_refresh(job: Job, build: BuildFunction) -> Outcome:
    """Refresh the province of `job`, calling `build` if it needs a new release, and return the outcome."""
    outcome = _run_locked_attempt(job, build)
    assert outcome
    return outcome


def attempt_without_build(job: Job) -> Outcome | None:
    """Return the outcome of `job` if it needs no build or fails before the build. Return None if it needs a build."""
    return _run_locked_attempt(job, None)


def _run_locked_attempt(job: Job, build: BuildFunction | None) -> Outcome | None:
    province_directory, start_time = job.province_directory, time.monotonic()
    try:
        with province_directory.acquire_lock():
            if (outcome := _attempt_with_retries(job, build)) is None:
                return None
            outcome = replace(outcome, seconds=round(time.monotonic() - start_time, 1))
            try:
                province_directory.update_state(last=outcome, running=None)
            except OSError as error:
                log.warning("Could not write %s: %s.", province_directory.path / "state.json", error.strerror)
            return outcome
    except (ParcelwalkError, OSError) as error:
        return Outcome(
            province=province_directory.code,
            ending="failed",
            release=_try_read_current_release(province_directory),
            message=_format_error(error, province_directory),
        )


def _try_read_current_release(province_directory: ProvinceDirectory) -> str | None:
    with suppress(ParcelwalkError, OSError):
        return province_directory.read_current_release()
    return None


def _attempt_with_retries(job: Job, build: BuildFunction | None) -> Outcome | None:
    province_directory = job.province_directory
    for delay in (*RETRY_DELAYS_SECONDS, None):
        staged, damage = None, ""
        try:
            snapshot = take_input_snapshot(job)
            damage = describe_damage(province_directory, province_directory.read_current_release())
            if skip_outcome := _get_skip_outcome(job, snapshot, damage):
                return skip_outcome
            if build is None:
                return None
            if damage:
                log.warning("%s Rebuilding it.", damage)
                job = _inherit_acceptance(job, snapshot)
            staged = StagedRelease.from_job(job)
            _build_release(staged, snapshot, build)
            return _record_publication(staged, damage)
        except Exception as error:
            if staged and province_directory.read_current_release() == staged.release:  # Raised after publication.
                return _record_publication(staged, damage)
            if delay is None or not isinstance(error, waiting.RetryableError):
                return _record_failure(province_directory, error, staged)
            log.warning("%s Trying again in %.0f s.", str(error).partition(". Refresh")[0] + ".", delay)
            province_directory.remove_incomplete_run()
            waiting.sleep_unless_cancelled(delay)
    raise AssertionError


def _inherit_acceptance(job: Job, snapshot: InputSnapshot) -> Job:
    """Reuse the `accept` reason of the current release when rebuilding it from the same inputs and settings."""
    manifest = read_valid_manifest(job.province_directory, job.province_directory.read_current_release())
    if job.accept_reason or not manifest or not (acceptance := manifest["accepted"]):
        return job
    before, after = manifest["digests"], snapshot.digests
    is_same = (before["inputs"], before["settings"]) == (after["inputs"], after["settings"])
    return replace(job, accept_reason=acceptance["reason"]) if is_same else job


def _get_skip_outcome(job: Job, snapshot: InputSnapshot, damage: str) -> Outcome | None:
    """Return an `unchanged` or `held` outcome if the build should be skipped, otherwise None."""
    province_directory = job.province_directory
    current = province_directory.read_current_release()
    if job.force:
        return None
    if (
        not damage
        and (manifest := province_directory.read_manifest(current))
        and manifest["digests"] == snapshot.digests
    ):
        durable.remove_directories(province_directory.failure_directory)
        return Outcome(province=province_directory.code, ending="unchanged", release=current)
    if held_release := province_directory.read_state().held.get(snapshot.digests["inputs"]):
        message = f"These inputs made release {held_release}, which was rolled back. Only --force publishes them again."
        if damage:
            raise InputError(f"{damage} Restore its inputs and refresh, or roll back again. {message}")
        durable.remove_directories(province_directory.failure_directory)
        return Outcome(province=province_directory.code, ending="held", release=current, message=message)
    return None


def _build_release(staged: StagedRelease, snapshot: InputSnapshot, build: BuildFunction) -> None:
    job, stamps = staged.job, snapshot.stamps
    job.province_directory.update_state(running={"release": staged.release, "since": get_timestamp()})
    try:
        delivery.reject_incomplete_files(stamps)
        staged.create_directories(snapshot)
        memory_reservation = memory_budget.reserve_memory(
            job.province_directory.path.parent, memory_budget.estimate_peak_gb(stamps), job.memory_gb
        )
        with nullcontext() if job.is_on_cluster else memory_reservation:
            build(staged)
    except Exception:
        if (
            job.province_directory.read_current_release() != staged.release
        ):  # Retry if an input changed while being read.
            delivery.reject_changed_files(stamps, list_job_files(job))
        raise


def _record_publication(staged: StagedRelease, damage: str) -> Outcome:
    province_directory = staged.job.province_directory
    manifest = next(province_directory.iter_lineage())
    durable.remove_directories(province_directory.temporary_directory, province_directory.failure_directory)
    held = province_directory.read_state().held
    if held.pop(manifest["digests"]["inputs"], None):
        province_directory.update_state(held=held)
    message = damage and f"{damage} It was rebuilt, and compared with {staged.replaces or 'no earlier release'}."
    return Outcome(
        province=province_directory.code,
        ending="published",
        release=staged.release,
        message=message,
        findings=manifest["warnings"],
    )


def _record_failure(province_directory: ProvinceDirectory, error: Exception, staged: StagedRelease | None) -> Outcome:
    """Write `error` and the check results to the failure directory. Free space first, as the disk may be full."""
    findings, reported_findings = (
        (staged.load_findings(), staged.filter_findings("failed", "warning")) if staged else ([], [])
    )
    province_directory.remove_incomplete_run()
    durable.remove_directories(province_directory.failure_directory)
    if _is_disk_full(error):
        durable.remove_directories(*province_directory.cache_directory.glob("work-*"))
    message = _format_error(error, province_directory)
    with suppress(OSError):
        province_directory.failure_directory.mkdir()
        write_checks(province_directory.failure_directory, findings)
        traceback_lines = [] if isinstance(error, ParcelwalkError) else traceback.format_exception(error)
        (province_directory.failure_directory / "error.txt").write_text(
            "".join([message, "\n", *traceback_lines]), "utf-8"
        )
    return Outcome(
        province=province_directory.code,
        ending="failed",
        release=_try_read_current_release(province_directory),
        message=message,
        findings=reported_findings,
    )


def _format_error(error: Exception, province_directory: ProvinceDirectory) -> str:
    if _is_disk_full(error):
        return (
            f"The disk is full. Free space in {province_directory.path.parent} (`parcelwalk prune`), and refresh again."
        )
    if isinstance(error, ParcelwalkError):
        return str(error)
    cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
    if isinstance(error, OSError) or is_transient_error(error):
        return f"{cause}. Check the storage, its permissions and the free memory, and refresh again."
    return f"{cause}. This may be a bug: report it with {province_directory.failure_directory / 'error.txt'}."
