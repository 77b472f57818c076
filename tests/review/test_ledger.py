import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from parcelwalk.errors import InputError, ParcelwalkError
from parcelwalk.review import ledger
from parcelwalk.review.ledger import append_inspections, locate_ledger, read_inspections, read_latest_outcomes

OLD_PNU, NEW_PNU = "4211010100100010000", "5111010100100010000"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "ledger.sqlite"


def make_row(outcome, key="a", **columns):
    return {"key": key, "source": "house", "target": "field", "outcome": outcome} | columns


def get_outcomes(path, *arguments, **keywords):
    return {row["key"]: row["outcome"] for row in read_latest_outcomes(path, *arguments, **keywords).to_pylist()}


def execute_statement(path, statement):
    with closing(sqlite3.connect(path, autocommit=True)) as connection:
        connection.execute(statement)


def test_ledger_is_outside_results_and_releases(tmp_path):
    province_directory = tmp_path / "workspace/11"
    (province_directory / "releases/r1").mkdir(parents=True)
    (province_directory / "current.json").write_text("{}")
    assert locate_ledger(province_directory) == province_directory / "inspections.sqlite"
    assert locate_ledger(province_directory / "releases/r1") == province_directory / "inspections.sqlite"
    assert locate_ledger(province_directory / "releases/r1/classify").parent == province_directory
    assert locate_ledger(tmp_path / "releases/v1.2") == tmp_path / "releases/v1.2.inspections.sqlite"


def test_missing_and_empty_files_read_as_empty(path):
    assert append_inspections(path, []).appended == []
    assert read_inspections(path).num_rows == read_latest_outcomes(path).num_rows == 0
    assert not path.exists()
    path.touch()
    assert read_inspections(path).num_rows == 0


def test_repeated_append_leaves_the_file_unchanged(path):
    rows = [make_row("confirmed", note="'); drop table inspections; --"), make_row("dismissed", "b", score=0.5)]
    append_inspections(path, rows)
    content = path.read_bytes()
    result = append_inspections(path, [row | {"file_name": "copy.csv"} for row in rows])
    assert (result.appended, result.duplicate_count, result.conflicts) == ([], 2, [])
    assert path.read_bytes() == content
    assert read_inspections(path)["note"].to_pylist() == [rows[0]["note"], None]


@pytest.mark.parametrize(
    ("visits", "expected", "conflict_count"),
    [
        ([("confirmed", None), ("dismissed", None)], "dismissed", 1),
        ([("confirmed", "2026-03-02"), ("dismissed", "2026-03-01")], "confirmed", 1),
        ([("confirmed", None), ("dismissed", "2026-03-01")], "dismissed", 1),
        ([("dismissed", "2026-03-01"), ("revisit", None)], "revisit", 1),
        ([("revisit", "2026-03-01"), ("confirmed", "2026-03-02")], "confirmed", 0),
    ],
)
def test_latest_visit_applies_and_all_are_stored(path, visits, expected, conflict_count):
    results = [append_inspections(path, [make_row(outcome, inspected_on=date)]) for outcome, date in visits]
    assert get_outcomes(path) == {"a": expected}
    assert [conflict.effective["outcome"] for conflict in results[-1].conflicts] == [expected] * conflict_count
    assert read_inspections(path).num_rows == 2


def test_future_date_does_not_outrank_later_visits(path):
    append_inspections(path, [make_row("dismissed", inspected_on="2062-03-01")])
    execute_statement(path, "drop trigger reject_update")
    execute_statement(path, "update inspections set recorded_at = '2026-03-02T00:00:00+00:00'")
    append_inspections(path, [make_row("confirmed", inspected_on="2026-04-01")])
    assert get_outcomes(path) == {"a": "confirmed"}


def test_undated_outcome_can_recur_on_a_later_worklist(path):
    append_inspections(path, [make_row("confirmed")])
    append_inspections(path, [make_row("revisit", last_outcome="confirmed")])
    append_inspections(path, [make_row("confirmed", last_outcome="revisit")])
    assert get_outcomes(path) == {"a": "confirmed"}


def test_renumbered_parcel_is_one_parcel(path):
    append_inspections(path, [make_row("confirmed", OLD_PNU)])
    assert append_inspections(path, [make_row("confirmed", NEW_PNU)]).duplicate_count == 1
    assert get_outcomes(path, [NEW_PNU]) == {NEW_PNU: "confirmed"}
    append_inspections(path, [make_row("dismissed", NEW_PNU)])
    assert get_outcomes(path, [OLD_PNU[:10]]) == {OLD_PNU: "dismissed"}


def test_row_numbers_apply_only_to_their_worklist(path):
    append_inspections(path, [make_row("dismissed", "7", row_numbering="first")])
    assert get_outcomes(path, row_numbering="first") == {"7": "dismissed"}
    assert get_outcomes(path, row_numbering="second") == get_outcomes(path) == {}


def test_concurrent_writers_lose_and_repeat_nothing(path):
    def append_rows(index):
        return append_inspections(path, [make_row("confirmed", "shared"), make_row("revisit", str(index))])

    with ThreadPoolExecutor(8) as executor:
        list(executor.map(append_rows, range(8)))
    assert sorted(read_inspections(path)["key"].to_pylist()) == [*"01234567", "shared"]


def test_killed_writer_is_rolled_back(path):
    append_inspections(path, [make_row("confirmed")])
    script = """if True:
        import os, sqlite3, sys
        connection = sqlite3.connect(sys.argv[1])
        connection.execute("pragma cache_size = 1")
        connection.executemany("insert into inspections (note) values (?)", [["x" * 5000]] * 200)
        os.kill(os.getpid(), 9)"""
    assert subprocess.run([sys.executable, "-c", script, path], check=False).returncode == -signal.SIGKILL
    assert path.stat().st_size > 500_000
    assert get_outcomes(path) == {"a": "confirmed"}
    assert len(append_inspections(path, [make_row("revisit", "b")]).appended) == 1


def test_lock_timeout_is_reported(path, monkeypatch):
    monkeypatch.setattr(ledger, "LOCK_TIMEOUT_SECONDS", 0.01)
    with closing(sqlite3.connect(path, autocommit=True)) as connection:
        connection.execute("begin immediate")
        with pytest.raises(ParcelwalkError, match="database is locked"):
            append_inspections(path, [make_row("confirmed")])


@pytest.mark.parametrize("statement", ["delete from inspections", "update inspections set outcome = 'revisit'"])
def test_entries_are_immutable(path, statement):
    append_inspections(path, [make_row("confirmed")])
    with pytest.raises(sqlite3.IntegrityError, match="append-only"):
        execute_statement(path, statement)


@pytest.mark.parametrize(
    ("statement", "message"),
    [("pragma user_version = 2", "Upgrade parcelwalk"), ("pragma application_id = 1", "not an inspection ledger")],
)
def test_unsupported_database_is_rejected(path, statement, message):
    append_inspections(path, [make_row("confirmed")])
    execute_statement(path, statement)
    with pytest.raises(InputError, match=message):
        read_inspections(path)
    with pytest.raises(InputError, match=message):
        append_inspections(path, [make_row("revisit")])


def test_other_file_is_not_overwritten(path):
    path.write_text("key,outcome\n" * 20)
    with pytest.raises(InputError, match="not an inspection ledger"):
        append_inspections(path, [make_row("confirmed")])
    assert path.read_text() == "key,outcome\n" * 20
