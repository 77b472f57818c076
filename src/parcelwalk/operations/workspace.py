"""One province's directory in the workspace. Readers take no lock, so they never block a refresh."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import filelock

from parcelwalk.core.progress import log
from parcelwalk.errors import InputError, ParcelwalkError
from parcelwalk.io.write.atomic import remove_partial_writes
from parcelwalk.operations.records import ActiveRun, Manifest, Outcome, ProvinceState, ReleasePointer
from parcelwalk.operations.release import durable, waiting
from parcelwalk.review.ledger import LEDGER_NAME

LOCK_TIMEOUT_SECONDS = 3600
"""The maximum wait for another run to release a province's lock."""


@dataclass(frozen=True)
class ProvinceDirectory:
    """The layout, records and write lock of `<workspace>/<code>`."""

    path: Path

    @property
    def code(self) -> str:
        return self.path.name

    @property
    def releases_directory(self) -> Path:
        return self.path / "releases"

    @property
    def ledger_path(self) -> Path:
        """The inspection ledger. It is outside the releases, so no refresh, rollback or prune touches it."""
        return self.path / LEDGER_NAME

    @property
    def temporary_directory(self) -> Path:
        """Holds staged releases and releases being deleted. The lock holder may empty it."""
        return self.path / "scratch"

    @property
    def cache_directory(self) -> Path:
        """Holds the latest ingest and cross-tabulation, and cached file digests. Safe to delete."""
        return self.path / "cache"

    @property
    def failure_directory(self) -> Path:
        """Holds the check results and error message of the last attempt, if it failed."""
        return self.path / "failed"

    def read_current_release(self) -> str | None:
        """Return the id of the current release, or None if nothing is published."""
        pointer = durable.load_record(self.path / "current.json", ReleasePointer)
        return pointer["release"] if pointer else None

    def set_current_release(self, release: str) -> None:
        """Make `release` current by atomically replacing `current.json`. This commits a publication or rollback."""
        durable.save_record(self.path / "current.json", {"release": release})

    def read_manifest(self, release: str | None) -> Manifest | None:
        """Return the manifest of `release`, or None if `release` is None or the file does not exist."""
        return durable.load_record(self.releases_directory / release / "manifest.json", Manifest) if release else None

    def iter_lineage(self) -> Iterator[Manifest]:
        """Yield the manifests of the current release and its predecessors, newest first, until one is missing."""
        manifest = self.read_manifest(self.read_current_release())
        while manifest:
            yield manifest
            manifest = self.read_manifest(manifest["replaces"])

    def read_state(self) -> ProvinceState:
        return durable.load_record(self.path / "state.json", ProvinceState) or ProvinceState()

    def update_state(self, **changes: Any) -> None:
        """Replace the fields of `state.json` that `changes` names. The caller must hold the lock."""
        durable.save_record(self.path / "state.json", replace(self.read_state(), **changes))

    def _create_lock(self) -> filelock.BaseFileLock:
        return filelock.FileLock(self.path / "lock")

    def is_locked(self) -> bool:
        try:
            with self._create_lock().acquire(blocking=False):
                return False
        except OSError:  # The lock is held, or this process lacks the write permission to test it.
            return True

    def _reject_foreign_directories(self) -> None:
        """Raise `InputError` if a directory that a run empties predates the first run, and so belongs to the user."""
        existing_directories = [
            directory for directory in (self.temporary_directory, self.failure_directory) if directory.exists()
        ]
        if existing_directories and not any(
            (self.path / name).exists() for name in ("lock", "state.json", "current.json")
        ):
            raise InputError(
                f"{existing_directories[0]} was not made by parcelwalk, and a refresh would empty it. "
                "Move it, or set workspace to a dedicated directory."
            )

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Hold the write lock, after cleaning up any killed run. The OS releases the lock when the process exits."""
        self._reject_foreign_directories()
        self.path.mkdir(parents=True, exist_ok=True)
        lock = self._create_lock()
        if not waiting.acquire_lock(lock, 1):
            log.warning("Waiting for another run on province %s.", self.code)
            if not waiting.acquire_lock(lock, LOCK_TIMEOUT_SECONDS):
                raise ParcelwalkError(
                    f"Another run has locked province {self.code} for {LOCK_TIMEOUT_SECONDS // 60} minutes. "
                    "Wait for it to finish, or stop it."
                )
        try:
            self.remove_incomplete_run()
            if (state := self.read_state()).running:
                self.update_state(running=None, last=self.get_interrupted_outcome(state.running))
            yield
        finally:
            lock.release()

    def get_interrupted_outcome(self, running: ActiveRun) -> Outcome:
        """Return the outcome of the killed run `running`: published if it had updated the pointer, otherwise failed."""
        current = self.read_current_release()
        if current == running["release"]:
            return Outcome(province=self.code, ending="published", release=current, at=running["since"])
        return Outcome(
            province=self.code, ending="failed", release=current, message=waiting.CANCELLED_MESSAGE, at=running["since"]
        )

    def remove_incomplete_run(self) -> None:
        """Remove an incomplete run's files, and its release unless that is current. The caller must hold the lock."""
        durable.remove_directories(self.temporary_directory)
        remove_partial_writes(self.path)
        running = self.read_state().running
        if running and running["release"] != self.read_current_release():
            self.remove_release(running["release"])

    def remove_release(self, release: str) -> None:
        """Delete `release`. It is first moved atomically, so that `releases` never contains a partial release."""
        if (self.releases_directory / release).exists():
            self.temporary_directory.mkdir(exist_ok=True)
            durable.remove_directories(
                (self.releases_directory / release).rename(self.temporary_directory / f"removed-{release}")
            )
