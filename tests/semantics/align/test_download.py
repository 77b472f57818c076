import hashlib
import io
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from parcelwalk.errors import InputError, MissingResourceError
from parcelwalk.semantics.language import download, embeddings, wordnet

WORDNET_FILES = [
    name for pos in ("noun", "verb", "adj", "adv") for name in (f"index.{pos}", f"data.{pos}", f"{pos}.exc")
]


@pytest.fixture
def served_path(tmp_path, monkeypatch):
    """The path that a loopback server serves as the WordNet archive. Installed copies of WordNet are hidden."""
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setattr(download, "WORDNET_URL", f"http://127.0.0.1:{server.server_port}/wn.tar.gz")
    monkeypatch.setattr(wordnet, "CACHE_DIRECTORY", tmp_path / "cache" / "wordnet")
    monkeypatch.setenv(wordnet.ENVIRONMENT_VARIABLE, str(wordnet.CACHE_DIRECTORY))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield tmp_path / "wn.tar.gz"
    server.shutdown()
    server.server_close()


@pytest.fixture
def archive(served_path, monkeypatch):
    with tarfile.open(served_path, "w:gz") as tar_file:
        for name in (*WORDNET_FILES, "../bin/wn"):
            member = tarfile.TarInfo(f"WordNet-3.0/dict/{name}")
            member.size = 1
            tar_file.addfile(member, io.BytesIO(b"\n"))
    monkeypatch.setattr(download, "WORDNET_SHA256", hashlib.sha256(served_path.read_bytes()).hexdigest())
    return served_path


def test_wordnet_is_downloaded_only_once(archive):
    assert download.download("wordnet").fetched == ("wordnet",)
    assert sorted(path.name for path in wordnet.load_wordnet().directory.iterdir()) == sorted(WORDNET_FILES)
    archive.unlink()
    assert "already installed" in str(download.download("wordnet"))


@pytest.mark.parametrize("failure", ["absent", "altered", "truncated"])
def test_failed_download_leaves_no_files(archive, failure):
    content = archive.read_bytes()
    archive.write_bytes(content[:100] if failure == "truncated" else content + b"\0")
    if failure == "absent":
        archive.unlink()
    with pytest.raises(MissingResourceError, match="apt install wordnet-base"):
        download.download("wordnet")
    assert not list(wordnet.CACHE_DIRECTORY.parent.iterdir())


@pytest.mark.parametrize("content", [b"right", b"wrong"])
def test_model_is_installed_only_with_valid_checksum(tmp_path, monkeypatch, content):
    monkeypatch.setattr(embeddings, "CACHE_DIRECTORY", tmp_path / "model")
    monkeypatch.setattr(download, "MODEL_FILES", {"model.onnx": hashlib.sha256(b"right").hexdigest()})
    monkeypatch.setattr(
        "huggingface_hub.hf_hub_download", lambda _, name, **kwargs: (kwargs["local_dir"] / name).write_bytes(content)
    )
    if content == b"wrong":
        with pytest.raises(MissingResourceError, match="checksum"):
            download.download("model")
        assert not list(tmp_path.iterdir())
    else:
        assert [download.download("model").fetched for _ in range(2)] == [("model",), ()]


def test_unknown_resource_error_lists_choices():
    with pytest.raises(InputError, match="model, wordnet"):
        download.download("bert")


def test_failed_model_download_shows_the_underlying_error(tmp_path, monkeypatch):
    def raise_connection_error(*args, **kwargs):
        raise ConnectionError("proxy refused the tunnel")

    monkeypatch.setattr(embeddings, "CACHE_DIRECTORY", tmp_path / "model")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", raise_connection_error)
    with pytest.raises(MissingResourceError, match="ConnectionError: proxy refused the tunnel"):
        download.download("model")
