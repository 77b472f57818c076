"""Verify the files of a release against the SHA-256 digests in its manifest."""

from parcelwalk.errors import InputError, format_names
from parcelwalk.operations.records import Manifest
from parcelwalk.operations.release.durable import DamagedRecordError
from parcelwalk.operations.release.fingerprint import hash_files
from parcelwalk.operations.workspace import ProvinceDirectory

_MANIFEST = "manifest.json"
_BASELINE_TABLES = (
    "classes", "crosswalk", "districts", "inspected", "legends", "listing_dates", "mismatches", "outcomes", "records",
    "resolved",
)  # fmt: skip
_BASELINE_FILES = {_MANIFEST, "summary.json", *(f"{name}.parquet" for name in _BASELINE_TABLES)}
"""The files that the drift checks and the worklist history read from the previous release."""


def read_valid_manifest(province_directory: ProvinceDirectory, release: str | None) -> Manifest | None:
    """Return the manifest of `release`, or None if it is missing or does not parse."""
    try:
        return province_directory.read_manifest(release)
    except DamagedRecordError:
        return None


def find_damaged_files(province_directory: ProvinceDirectory, release: str) -> dict[str, str]:
    """Map the relative path of each damaged file of `release` to `missing` or `damaged`.

    Digests are cached by size, inode and timestamps, so an unchanged file is hashed only once.
    """
    directory = province_directory.releases_directory / release
    if (manifest := read_valid_manifest(province_directory, release)) is None:
        return {_MANIFEST: "damaged" if (directory / _MANIFEST).exists() else "missing"}
    expected = manifest["files"]
    paths = {name: directory / name for name in expected if (directory / name).is_file()}
    actual = hash_files(paths.values(), province_directory.cache_directory / "release-digests.json")
    return {
        name: "damaged" if name in paths else "missing"
        for name, digest in expected.items()
        if name not in paths or actual[paths[name]] != digest
    }


def describe_damage(province_directory: ProvinceDirectory, release: str | None) -> str:
    """Return a sentence that names the damaged files of `release`, or an empty string if there are none."""
    if release is None:
        return ""
    if not (province_directory.releases_directory / release).is_dir():
        return f"{province_directory.releases_directory / release} is missing."
    problems = [f"{name} is {problem}" for name, problem in find_damaged_files(province_directory, release).items()]
    return (
        f"Release {release} of province {province_directory.code} failed verification: {format_names(problems, 5)}."
        if problems
        else ""
    )


def require_intact(province_directory: ProvinceDirectory, release: str | None) -> None:
    """Raise `InputError` if the current release, `release`, is damaged."""
    if damage := describe_damage(province_directory, release):
        raise InputError(f"{damage} Run `parcelwalk refresh` to rebuild it.")


def find_predecessor(province_directory: ProvinceDirectory, release: str) -> str | None:
    """Return the release that `release` replaced: without a manifest, the latest earlier one not rolled back."""
    if manifest := read_valid_manifest(province_directory, release):
        return manifest["replaces"]
    rolled_back = set(province_directory.read_state().held.values())
    names = (path.parent.name for path in province_directory.releases_directory.glob(f"*/{_MANIFEST}"))
    return max((name for name in names if name < release and name not in rolled_back), default=None)


def find_baseline(province_directory: ProvinceDirectory) -> str | None:
    """Return the release to compare a new one with: the current one, or its latest ancestor with usable tables."""
    release, visited = province_directory.read_current_release(), set()
    while release and release not in visited:
        if _BASELINE_FILES.isdisjoint(find_damaged_files(province_directory, release)):
            return release
        visited.add(release)
        release = find_predecessor(province_directory, release)
    return None
