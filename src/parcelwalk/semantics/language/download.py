"""Download the embedding model and WordNet from their publishers. Only the `download` command calls this."""

import hashlib
import io
import os
import shutil
import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from parcelwalk.core.progress import log_step
from parcelwalk.errors import InputError, MissingResourceError, format_names
from parcelwalk.io.write.atomic import replace_atomically
from parcelwalk.semantics.language import embeddings, wordnet

MODEL_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
MODEL_FILES = {
    "tokenizer.json": embeddings.ENGLISH_TOKENIZER_SHA256,
    "onnx/model_quantized.onnx": "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
}
"""The SHA-256 of each model file, by relative path."""
WORDNET_URL = "https://wordnetcode.princeton.edu/3.0/WordNet-3.0.tar.gz"
WORDNET_SHA256 = "640db279c949a88f61f851dd54ebbb22d003f8b90b85267042ef85a3781d3a52"
_METADATA_TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class DownloadResult:
    """The installed path of each resource, and the names of the resources that this call fetched."""

    paths: dict[str, str]
    fetched: tuple[str, ...]

    def __str__(self) -> str:
        return "\n".join(
            f"{name}: {'downloaded to' if name in self.fetched else 'already installed in'} {path}"
            for name, path in self.paths.items()
        )


@contextmanager
def _stage_directory(directory: Path) -> Iterator[Path]:
    """Yield an empty directory that atomically replaces `directory` if the block succeeds."""
    directory.parent.mkdir(parents=True, exist_ok=True)
    with replace_atomically(directory) as staging_directory:
        staging_directory.mkdir()
        yield staging_directory


def _has_valid_checksums(directory: Path) -> bool:
    return all(
        (directory / name).is_file() and hashlib.sha256((directory / name).read_bytes()).hexdigest() == digest
        for name, digest in MODEL_FILES.items()
    )


def _find_model() -> str | None:
    return str(embeddings.CACHE_DIRECTORY) if _has_valid_checksums(embeddings.CACHE_DIRECTORY) else None


def _fetch_model() -> Path:
    # huggingface_hub reads these on import. Its HTTP client raises OverflowError on a timeout of many days.
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    os.environ["HF_HUB_ETAG_TIMEOUT"] = str(_METADATA_TIMEOUT_SECONDS)
    from huggingface_hub import hf_hub_download

    with _stage_directory(embeddings.CACHE_DIRECTORY) as staging_directory:
        for name in MODEL_FILES:
            try:
                hf_hub_download(embeddings.DEFAULT_MODEL, name, revision=MODEL_REVISION, local_dir=staging_directory)
            except Exception as error:  # the exception types depend on the HTTP library that this version uses
                raise MissingResourceError(
                    f"{embeddings.DEFAULT_MODEL} could not be fetched from Hugging Face "
                    f"({type(error).__name__}: {error}). Check the connection, "
                    f"or download it on another machine and copy it to {embeddings.CACHE_DIRECTORY}."
                ) from error
        shutil.rmtree(staging_directory / ".cache", ignore_errors=True)
        if not _has_valid_checksums(staging_directory):
            raise MissingResourceError(f"{embeddings.DEFAULT_MODEL}: SHA-256 checksum mismatch. Try again.")
    return embeddings.CACHE_DIRECTORY


def _find_wordnet() -> str | None:
    try:
        return str(wordnet.load_wordnet().directory)
    except MissingResourceError:
        return None


def _make_wordnet_error(cause: str) -> MissingResourceError:
    return MissingResourceError(f"{WORDNET_URL}: {cause}. Try again, or run `apt install wordnet-base`.")


def _fetch_wordnet() -> Path:
    import httpx

    with _stage_directory(wordnet.CACHE_DIRECTORY) as staging_directory:
        try:
            response = httpx.get(WORDNET_URL, follow_redirects=True, timeout=60).raise_for_status()
        except httpx.HTTPError as error:
            raise _make_wordnet_error(f"the download failed ({(str(error) or repr(error)).splitlines()[0]})") from error
        if hashlib.sha256(response.content).hexdigest() != WORDNET_SHA256:
            raise _make_wordnet_error("SHA-256 checksum mismatch")
        with tarfile.open(fileobj=io.BytesIO(response.content)) as archive:
            for member in archive:
                name = PurePosixPath(member.name).name
                if (
                    member.isfile()
                    and name in {*wordnet.DATABASE_FILES, "LICENSE"}
                    and (content := archive.extractfile(member))
                ):
                    (staging_directory / name).write_bytes(content.read())
    return wordnet.CACHE_DIRECTORY


_RESOURCES: dict[str, tuple[Callable[[], str | None], Callable[[], Path]]] = {
    "model": (_find_model, _fetch_model),
    "wordnet": (_find_wordnet, _fetch_wordnet),
}


def download(*names: str) -> DownloadResult:
    """Install resources into the user's cache directory, skipping those that are already installed.

    `names` are `model` and `wordnet`; the default is both. Return the path of each, and which were fetched.
    """
    if unknown_names := [name for name in names if name not in _RESOURCES]:
        raise InputError(f"Unknown resource: {format_names(unknown_names)}. Choose from: {format_names(_RESOURCES)}.")
    paths, fetched = {}, []
    for name in dict.fromkeys(names or _RESOURCES):
        find, fetch = _RESOURCES[name]
        if (path := find()) is None:
            with log_step(f"Downloading {'the model' if name == 'model' else 'WordNet'}"):
                path = str(fetch())
            fetched.append(name)
        paths[name] = path
    return DownloadResult(paths, tuple(fetched))
