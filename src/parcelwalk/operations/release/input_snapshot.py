"""List the input files of a job, and compute their digests."""

import os
import zipfile
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from parcelwalk.classify import stages as classify
from parcelwalk.core.options import MatchOptions
from parcelwalk.errors import InputError, MissingResourceError
from parcelwalk.ingest.run import list_match_input_files
from parcelwalk.operations.job import Job
from parcelwalk.operations.records import Digests
from parcelwalk.operations.release.fingerprint import FileStamp, get_versions, hash_files, hash_json, read_file_stamp
from parcelwalk.review.ledger import read_latest_outcomes, renumber_key
from parcelwalk.semantics.align.settings import AlignSettings
from parcelwalk.semantics.language import embeddings, wordnet

_TABULATION_OPTIONS = [option.name for option in fields(MatchOptions) if "is_method" not in option.metadata]


@dataclass(frozen=True, kw_only=True)
class InputSnapshot:
    """The state of a job's input files at the start of the run."""

    stamps: dict[Path, FileStamp]
    files: list[dict[str, Any]]
    """Each file's `path`, `bytes` and `sha256`, for the manifest."""
    digests: Digests
    tabulation_digest: str
    """The digest of only the files, options and code that the cross-tabulation depends on."""


def _list_model_files(directory: Path) -> list[Path]:
    return sorted(path for path in directory.rglob("*") if path.suffix in (".onnx", ".json"))


def _list_language_files(settings: AlignSettings) -> list[Path]:
    """Return the installed model and WordNet files that `settings` uses. The alignment stage reports missing ones."""
    paths = []
    if settings.enabled and settings.embeddings and not settings.model:
        paths += _list_model_files(Path(os.environ.get(embeddings.ENVIRONMENT_VARIABLE) or embeddings.CACHE_DIRECTORY))
    if settings.enabled and settings.wordnet:
        with suppress(MissingResourceError):
            directory = wordnet.load_wordnet().directory
            paths += (
                [Path(str(directory.root.filename))]
                if isinstance(directory, zipfile.Path)
                else sorted(directory.iterdir())
            )
    return [path for path in paths if path.is_file()]


def list_job_files(job: Job) -> list[Path]:
    """Return the current input files of `job`, with `inspected_path` last. Raise `InputError` if one is missing."""
    paths = [*list_match_input_files(job.options), *classify.list_imagery_files(job.classify)]
    if job.align.enabled and job.align.model:
        paths += _list_model_files(job.align.model)
    paths += filter(None, [job.inspected_path])
    if missing := [path for path in paths if not path.is_file()]:
        raise InputError(f"{missing[0]} does not exist. Add the file, or fix its path in the config.")
    return paths


def take_input_snapshot(job: Job) -> InputSnapshot:
    """Return the snapshot of the inputs of `job`. Digests depend on file content, and not on timestamps."""
    paths, language_paths = list_job_files(job), _list_language_files(job.align)
    stamps = {path: read_file_stamp(path) for path in paths}
    file_hashes = hash_files([*stamps, *language_paths], job.province_directory.cache_directory / "digests.json")
    tabulation_paths = list_match_input_files(
        MatchOptions(**{name: getattr(job.options, name) for name in _TABULATION_OPTIONS})
    )
    tabulation_settings = {name: job.settings[name] for name in _TABULATION_OPTIONS} | {
        "characteristics": job.classify.enabled
    }
    return InputSnapshot(
        stamps=stamps,
        files=[
            {
                "path": _format_relative_path(path, job.config_directory),
                "bytes": read_file_stamp(path)[0],
                "sha256": file_hashes[path],
            }
            for path in file_hashes
        ],
        digests={
            "inputs": hash_json([file_hashes[path] for path in (paths[:-1] if job.inspected_path else paths)]),
            "delivery": hash_json([file_hashes.get(path) for path in tabulation_paths]),
            "inspected": hash_json(job.inspected_path and file_hashes[job.inspected_path]),
            "outcomes": _hash_outcomes(job.province_directory.ledger_path),
            "language": hash_json([file_hashes[path] for path in language_paths]),
            "settings": hash_json(job.settings),
            "code": hash_json(get_versions()),
        },
        tabulation_digest=hash_json(
            [
                [(path, file_hashes.get(path)) for path in tabulation_paths],
                tabulation_settings,
                get_versions(),
                job.province_directory,
            ]
        ),
    )


def _hash_outcomes(ledger_path: Path) -> str:
    """Return the digest of the effective outcomes. An entry that repeats an outcome does not change it."""
    rows = read_latest_outcomes(ledger_path).to_pylist()
    return hash_json(sorted((renumber_key(row["key"]), row["source"], row["target"], row["outcome"]) for row in rows))


def _format_relative_path(path: Path, directory: Path) -> str:
    return (path.relative_to(directory) if path.is_relative_to(directory) else path).as_posix()
