"""Roll back and prune a province's releases."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from parcelwalk.core.formatting import format_count, format_number
from parcelwalk.errors import InputError, ParcelwalkError
from parcelwalk.operations.config import CONFIG_FILE, Config, ProvinceCodes, read_config, validate_arguments
from parcelwalk.operations.records import Manifest, Outcome
from parcelwalk.operations.release import durable
from parcelwalk.operations.release.integrity import (
    describe_damage,
    find_predecessor,
    read_valid_manifest,
    require_intact,
)
from parcelwalk.operations.workspace import ProvinceDirectory


def roll_back_release(config: Config, code: str) -> Outcome:
    """Make the previous release of province `code` current, block the rolled-back inputs, and return the outcome."""
    province_directory = config.get_province_directory(code)
    if (release := province_directory.read_current_release()) is None:
        raise InputError(f"Province {code} has no release to roll back. Run `parcelwalk refresh` first.")
    with province_directory.acquire_lock():
        if (latest := province_directory.read_current_release()) != release:
            raise InputError(
                f"The current release of province {code} changed from {release} to {latest} while the "
                "rollback waited for another run. Nothing was rolled back. Check `parcelwalk status`, and run the "
                "rollback again if the release that is current now is also wrong."
            )
        manifest = read_valid_manifest(province_directory, release)
        target_release = _find_rollback_target(province_directory, release, manifest)
        province_directory.update_state(
            held=province_directory.read_state().held
            | dict.fromkeys(_get_digests_to_block(config, code, manifest), release)
        )
        province_directory.set_current_release(target_release)
        message = f"Release {release} was rolled back. Only new inputs or --force publish again."
        outcome = Outcome(province=code, ending="rolled back", release=target_release, message=message)
        province_directory.update_state(last=outcome)
    return outcome


def _find_rollback_target(province_directory: ProvinceDirectory, release: str, manifest: Manifest | None) -> str:
    """Return the intact predecessor of `release`, skipping a damaged release that `release` is a rebuild of."""
    target = find_predecessor(province_directory, release)
    while target and (province_directory.releases_directory / target).is_dir():
        if not (damage := describe_damage(province_directory, target)):
            return target
        previous = read_valid_manifest(province_directory, target)
        if not (manifest and previous and previous["digests"] == manifest["digests"]):
            raise InputError(
                f"{damage} Nothing was rolled back. Restore it from a backup, or fix the inputs and refresh."
            )
        target = previous["replaces"]
    reason = "was pruned" if target else "does not exist: this is the first release"
    raise InputError(
        f"The release before {release} of province {province_directory.code} {reason}. Fix the inputs, and refresh."
    )


def _get_digests_to_block(config: Config, code: str, manifest: Manifest | None) -> list[str]:
    """Return the input digest of `manifest`, and that of a scheduled run that would republish the same delivery.

    The two differ if the release was built with a one-off `overrides` or `expect` file.
    """
    from parcelwalk.operations.job import RefreshRequest, create_jobs
    from parcelwalk.operations.release.input_snapshot import take_input_snapshot

    input_digests = [manifest["digests"]["inputs"]] if manifest else []
    with suppress(ParcelwalkError, OSError):  # The faulty input files may already be deleted.
        scheduled_digests = take_input_snapshot(create_jobs(config, [code], RefreshRequest())[0]).digests
        if not manifest or scheduled_digests["delivery"] == manifest["digests"].get("delivery"):
            input_digests.append(scheduled_digests["inputs"])
    return input_digests


@dataclass(frozen=True)
class PruneResult:
    """The release directories that `prune` removed, or would remove in a dry run."""

    folders: tuple[Path, ...]
    size: int
    """Their total size in bytes."""
    is_dry_run: bool
    rolled_back: frozenset[Path]
    """Those of `folders` that had been rolled back."""

    def __str__(self) -> str:
        verb = "Would remove" if self.is_dry_run else "Removed"
        summary = f"{verb} {format_count(len(self.folders), 'release')}, {format_number(self.size / 1e6)} MB."
        lines = (
            f"{directory} (rolled back)" if directory in self.rolled_back else str(directory)
            for directory in self.folders
        )
        return "\n".join([summary, "", *lines]).strip()


def _find_prunable_releases(province_directory: ProvinceDirectory, keep_count: int) -> Iterator[Path]:
    """Yield the directories of all releases except the current one and its `keep_count - 1` predecessors."""
    retained_releases = {manifest["release"] for manifest in islice(province_directory.iter_lineage(), keep_count)}
    release_directories = sorted(path.parent for path in province_directory.releases_directory.glob("*/manifest.json"))
    if release_directories and not retained_releases:
        raise InputError(
            f"{province_directory.path / 'current.json'} names no release that exists. Refresh before pruning."
        )
    require_intact(
        province_directory, province_directory.read_current_release()
    )  # An older release may be the only intact one.
    # If the lineage is broken, for example because current.json was lost, also retain the releases before the break.
    earlier_releases = [
        directory.name for directory in reversed(release_directories) if directory.name < min(retained_releases)
    ]
    retained_releases.update(earlier_releases[: keep_count - len(retained_releases)])
    for directory in release_directories:
        if (
            directory.name not in retained_releases
            and (manifest := province_directory.read_manifest(directory.name))
            and manifest["release"] == directory.name
        ):
            yield directory


@validate_arguments
def prune(
    *, keep: int, province: ProvinceCodes = None, config: str | Path = CONFIG_FILE, dry_run: bool = False
) -> PruneResult:
    """Remove all but the current release and its predecessors, `keep` in total. Rolled-back ones are removed too.

    `province` selects provinces of the file `config`, by default all. With `dry_run`, nothing is deleted.
    Return the directories of the removed releases and their size.

        print(prune(keep=3, dry_run=True))
    """
    if keep < 1:
        raise InputError(f"--keep cannot be {keep}: the current release is never removed. Keep 1 or more.")
    parsed_config = read_config(config)
    pruned_directories: list[Path] = []
    total_bytes, rolled_back = 0, set[Path]()
    for province_directory in map(parsed_config.get_province_directory, parsed_config.select_provinces(province)):
        if not province_directory.releases_directory.is_dir():
            continue
        with province_directory.acquire_lock():
            rolled_back.update(
                province_directory.releases_directory / release
                for release in province_directory.read_state().held.values()
            )
            for directory in list(_find_prunable_releases(province_directory, keep)):  # Validate before deleting.
                pruned_directories.append(directory)
                total_bytes += sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())
                if not dry_run:
                    province_directory.remove_release(directory.name)
            durable.remove_directories(province_directory.temporary_directory)
    return PruneResult(
        tuple(pruned_directories), total_bytes, dry_run, frozenset(rolled_back.intersection(pruned_directories))
    )
