"""Incomplete input files are never published, and complete ones are."""

import errno
import sys
import threading

import duckdb
import pytest
from hypothesis import given
from hypothesis import strategies as st
from operations.projects import generate_records

from parcelwalk.errors import CheckError, InputError
from parcelwalk.operations.release import attempt, delivery, waiting


@pytest.fixture(autouse=True)
def disable_retries(monkeypatch):
    monkeypatch.setattr(attempt, "RETRY_DELAYS_SECONDS", ())


def split_file(path):
    """Split the content of `path` at a row boundary, so that the first part looks like a complete file."""
    content = path.read_bytes()
    offset = content.index(b"\n", len(content) * 9 // 10) + 1
    return content[:offset], content[offset:]


def append_bytes(path, content):
    with path.open("ab") as file:
        file.write(content)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells how a file was opened")
def test_file_open_for_writing_is_rejected(project):
    path = project.directory / "uis_11.csv"
    head, _ = split_file(path)
    with path.open("wb", buffering=0) as copy:
        copy.write(head)
        assert "uis_11.csv is still being written" in project.run_refresh().message
    assert project.get_province_directory().read_current_release() is None


@pytest.mark.parametrize("step", ["ingest", "tabulate", "publish"])
def test_file_appended_during_run_is_reread(project, monkeypatch, step):
    monkeypatch.setattr(attempt, "RETRY_DELAYS_SECONDS", (0,))
    path = project.directory / "uis_11.csv"
    head, *tail = split_file(path)
    path.write_bytes(head)
    outcome = project.run_refresh(
        before_task=lambda task_name: task_name == step and tail and append_bytes(path, tail.pop())
    )
    assert (outcome.ending, project.read_verified_total(), len(project.list_releases())) == ("published", 600, 1)
    assert project.read_manifest()["inputs"][0]["bytes"] == path.stat().st_size


def test_change_during_quiet_period_is_detected(project):
    project.config.write_text(project.config.read_text().replace("settle_seconds = 0", "settle_seconds = 2"))
    path = project.directory / "uis_11.csv"
    head, tail = split_file(path)
    job = project.create_job()
    path.write_bytes(head)
    stamps = {path: delivery.read_file_stamp(path)}
    threading.Timer(0.3, append_bytes, (path, tail)).start()
    delivery.wait_until_stable(stamps, job.quiet_period_seconds)
    with pytest.raises(waiting.RetryableError, match="changed during the run"):
        delivery.reject_changed_files(stamps, [path])


def test_file_added_during_run_is_detected(project):
    def add_file(step):
        if step == "report":
            (project.directory / "uis_12.csv").write_text("pnu,use\np0,house\n")

    assert "uis_12.csv changed during the run" in project.run_refresh(source="uis_*.csv", before_task=add_file).message


@pytest.mark.parametrize("name", ["klis_11.csv.filepart", ".klis_11.csv.Xy12Zq"])
def test_partial_download_of_an_input_is_rejected(published_project, name):
    published_project.write_inputs(generate_records(610))
    (published_project.directory / name).write_text("pnu,cat")
    assert f"{name} is still being transferred" in published_project.run_refresh().message


@given(removed_count=st.integers(2, 9), newline=st.sampled_from(["\n", "\r\n"]))
def test_truncated_last_row_is_detected(tmp_path_factory, removed_count, newline):
    path = tmp_path_factory.getbasetemp() / "cut.csv"
    text = newline.join(["pnu,use", *(f"{key},{use}" for key, (use, _) in generate_records(597).items())])
    path.write_bytes(text.encode())
    assert delivery._detect_truncation(path) is None, "a complete file needs no final newline"
    path.write_bytes(text[:-removed_count].encode())
    assert delivery._detect_truncation(path)


def test_preallocated_file_is_rejected(project):
    append_bytes(project.directory / "uis_11.csv", bytes(4096))
    assert "uis_11.csv appears truncated" in project.run_refresh().message


def test_prefix_in_high_cardinality_column_is_not_truncation(tmp_path):
    path = tmp_path / "prices.csv"
    path.write_text("pnu,price\n" + "".join(f"p{index},{1000 + index}\n" for index in range(200)) + "q,10")
    assert delivery._detect_truncation(path) is None


def set_cause(error, cause):
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (OSError(errno.ESTALE, "Stale file handle"), True),
        (duckdb.OutOfMemoryException("no memory"), True),
        (set_cause(InputError("a.csv: cannot be read"), OSError(errno.EIO, "Input/output error")), True),
        (InputError("a.csv: no such column"), False),
        (CheckError("match_rate"), False),
        (duckdb.IOException("Could not write: No space left on device"), False),
        (KeyError("internal error"), False),
    ],
)
def test_transient_error_classification(error, expected):
    assert attempt.is_transient_error(error) == expected
