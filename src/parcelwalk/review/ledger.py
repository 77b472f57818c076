"""The append-only SQLite ledger of inspections: the only stored data that cannot be recomputed."""

import datetime
import os
import re
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from parcelwalk.errors import InputError, ParcelwalkError
from parcelwalk.korea.pnu import get_current_prefix
from parcelwalk.schemas.estimation import SAMPLED_PARCELS
from parcelwalk.schemas.inspections import INSPECTIONS, LEDGER_FORMAT_VERSION, OUTCOMES
from parcelwalk.schemas.model import FLOAT, INTEGER
from parcelwalk.sql import load_query

type Entry = dict[str, Any]
"""A row of `INSPECTIONS`, by column name."""
type Subject = tuple[str, str, str, str | None]
"""What an entry is about: the renumbered key, the source class, the target class and `row_numbering`."""

LEDGER_NAME = "inspections.sqlite"
LOCK_TIMEOUT_SECONDS = 120.0
VILLAGE_DIGITS = 10
"""The length of the PNU prefix that identifies a village (법정동 or 리)."""

_APPLICATION_ID = int.from_bytes(b"PWLK")
_COLUMN_NAMES = [column.name for column in INSPECTIONS.columns]
_PNU_PATTERN = re.compile(r"[1-5][0-9]{18}")


@dataclass(frozen=True)
class Conflict:
    """Two entries with different outcomes for one parcel and class pair. `effective` is the one that applies."""

    effective: Entry
    superseded: Entry


@dataclass(frozen=True)
class AppendResult:
    """The entries that were `appended`, the number that the ledger already had, and the new conflicts."""

    appended: list[Entry]
    duplicate_count: int
    conflicts: list[Conflict]


def _is_province_directory(directory: Path) -> bool:
    return any((directory / name).is_file() for name in ("current.json", "state.json", "lock"))


def locate_ledger(result: str | os.PathLike[str]) -> Path:
    """Return the ledger's path for `result`: a result directory, a release or a province's directory.

    Neither the ledger nor `result` has to exist. A release's `classify` directory has a ledger of its own in the
    province's directory, because its class pairs are not those of the match.
    """
    directory = Path(result).resolve()
    if _is_province_directory(directory):
        return directory / LEDGER_NAME
    for release, name in ((directory, LEDGER_NAME), (directory.parent, f"{directory.name}.{LEDGER_NAME}")):
        if release.parent.name == "releases" and _is_province_directory(release.parent.parent):
            return release.parent.parent / name
    return directory.with_name(f"{directory.name}.{LEDGER_NAME}")


@contextmanager
def _begin_transaction(path: Path, *, is_write: bool) -> Iterator[sqlite3.Connection]:
    """Yield a connection to `path` in a transaction, which is committed if the block succeeds.

    The default rollback journal is used, because a write-ahead log does not work on a network file system.
    """
    try:
        with closing(sqlite3.connect(path, timeout=LOCK_TIMEOUT_SECONDS, autocommit=True)) as connection:
            connection.row_factory = sqlite3.Row
            connection.execute("pragma synchronous = extra")
            connection.execute("begin immediate" if is_write else "begin")
            yield connection
            connection.execute("commit")
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
            raise InputError(f"{path} is damaged, or is not an inspection ledger ({error}).") from error
        raise ParcelwalkError(
            f"{path}: {error}. The ledger is unchanged. Check its permissions, the free disk space, and that no "
            "other program has it locked."
        ) from error


def _is_initialized(connection: sqlite3.Connection, path: Path) -> bool:
    """Return False for an empty database. Raise `InputError` for another application's, or for a newer format."""
    application_id, version, schema_version = (
        connection.execute(f"pragma {name}").fetchone()[0]
        for name in ("application_id", "user_version", "schema_version")
    )
    if not schema_version:
        return False
    if application_id != _APPLICATION_ID:
        raise InputError(f"{path} is an SQLite database, but not an inspection ledger. Choose another --ledger.")
    if version > LEDGER_FORMAT_VERSION:
        raise InputError(
            f"{path}: format version {version} is newer than the supported {LEDGER_FORMAT_VERSION}. Upgrade parcelwalk."
        )
    return True


def _create_schema(connection: sqlite3.Connection) -> None:
    columns = ", ".join(f"{column.name} {'real' if column.type == FLOAT else 'text'}" for column in INSPECTIONS.columns)
    connection.execute(f"create table inspections (entry_id integer primary key, {columns}) strict")
    for operation in ("update", "delete"):
        connection.execute(
            f"create trigger reject_{operation} before {operation} on inspections "
            "begin select raise(abort, 'The ledger is append-only.'); end"
        )
    connection.execute(f"pragma application_id = {_APPLICATION_ID}")
    connection.execute(f"pragma user_version = {LEDGER_FORMAT_VERSION}")


def _fetch_entries(connection: sqlite3.Connection) -> list[Entry]:
    return [dict(row) for row in connection.execute(load_query("review/ledger_entries"))]


def _read_entries(path: Path) -> list[Entry]:
    if not path.exists():
        return []
    with _begin_transaction(path, is_write=False) as connection:
        return _fetch_entries(connection) if _is_initialized(connection, path) else []


def _to_table(entries: list[Entry]) -> pa.Table:
    return INSPECTIONS.to_arrow({name: [entry[name] for entry in entries] for name in _COLUMN_NAMES})


def is_pnu(key: str) -> bool:
    """Return True if `key` has the form of a PNU."""
    return bool(_PNU_PATTERN.fullmatch(key))


def renumber_key(key: str) -> str:
    """Return the PNU `key` after all administrative renumberings. Any other id is returned unchanged."""
    return get_current_prefix(key[:VILLAGE_DIGITS]) + key[VILLAGE_DIGITS:] if is_pnu(key) else key


def get_subject(entry: Entry) -> Subject:
    return renumber_key(entry["key"]), entry["source"], entry["target"], entry["row_numbering"]


def _get_identity(entry: Entry) -> tuple[object, ...]:
    """Return the deduplication key. Without a date, `last_outcome` tells a later visit from a repeated import."""
    visit = entry["inspected_on"] or entry["last_outcome"]
    return *get_subject(entry), entry["outcome"], visit, entry["inspector"], entry["note"]


def select_latest(entries: Iterable[Entry]) -> dict[Subject, Entry]:
    """Return the effective entry by subject: the last recorded, except one dated before an earlier entry's date.

    Dates are capped at the day of recording, so that a mistyped future date does not outrank the later visits.
    """
    latest_entries: dict[Subject, Entry] = {}
    latest_dates: dict[Subject, tuple[str, str]] = {}
    for entry in entries:
        subject = get_subject(entry)
        date = latest_date = latest_dates.get(subject, ("", ""))
        if entry["inspected_on"]:
            date = min(entry["inspected_on"], entry["recorded_at"][:10]), entry["inspected_on"]
        if date >= latest_date:
            latest_entries[subject], latest_dates[subject] = entry, date
    return latest_entries


def _find_conflicts(stored: list[Entry], appended: list[Entry]) -> list[Conflict]:
    """Return one conflict per subject whose decision `appended` contradicts. A superseded `revisit` is no decision."""
    latest_entries = select_latest([*stored, *appended])
    conflicts = {}
    for entry in [*select_latest(stored).values(), *appended]:
        subject = get_subject(entry)
        if entry["outcome"] not in ("revisit", latest_entries[subject]["outcome"]):
            conflicts[subject] = Conflict(latest_entries[subject], entry)
    return list(conflicts.values())


def _build_entry(row: Mapping[str, Any], recorded_at: str) -> Entry:
    entry = {name: None if row.get(name) == "" else row.get(name) for name in _COLUMN_NAMES}
    if entry["outcome"] not in OUTCOMES or None in (entry["key"], entry["source"], entry["target"]):
        raise InputError(f"An inspection needs a key, a source, a target and an outcome in {OUTCOMES}: {dict(row)}.")
    if entry["inspected_on"]:
        entry["inspected_on"] = datetime.date.fromisoformat(str(entry["inspected_on"])).isoformat()
    return entry | {"recorded_at": recorded_at}


def append_inspections(path: Path, rows: pa.Table | Iterable[Mapping[str, Any]]) -> AppendResult:
    """Append `rows` to the ledger at `path` in one transaction, except those that it already has.

    A row needs `key`, `source`, `target` and `outcome`. The other columns of `INSPECTIONS` are optional, and
    `recorded_at` is set here. The ledger is created by the first call with a row. Concurrent writers are serialized.
    """
    recorded_at = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    entries = [_build_entry(row, recorded_at) for row in (rows.to_pylist() if isinstance(rows, pa.Table) else rows)]
    if not entries:
        return AppendResult([], 0, [])
    path.parent.mkdir(parents=True, exist_ok=True)
    with _begin_transaction(path, is_write=True) as connection:
        if not _is_initialized(connection, path):
            _create_schema(connection)
        stored = _fetch_entries(connection)
        identities, appended = set(map(_get_identity, stored)), []
        for entry in entries:
            if (identity := _get_identity(entry)) not in identities:
                identities.add(identity)
                appended.append(entry)
        placeholders = ", ".join(f":{name}" for name in _COLUMN_NAMES)
        connection.executemany(
            f"insert into inspections ({', '.join(_COLUMN_NAMES)}) values ({placeholders})", appended
        )
    return AppendResult(appended, len(entries) - len(appended), _find_conflicts(stored, appended))


def read_inspections(path: Path) -> pa.Table:
    """Return every entry of the ledger at `path`, in the order of recording. A missing file reads as empty."""
    return _to_table(_read_entries(path))


def read_latest_outcomes(
    path: Path,
    reference_keys: pa.Array | pa.ChunkedArray | Iterable[str] = (),
    *,
    row_numbering: str | None = None,
) -> pa.Table:
    """Return the effective entry per key, source and target, with the columns of `read_inspections`.

    Args:
        path: The ledger. A missing file reads as empty.
        reference_keys: PNUs, or their first ten digits. A key in a renumbered village gets their prefix for it.
        row_numbering: For a result without ids, the digest of its worklist. By default, only entries with ids are read.
    """
    entries = [
        entry for entry in select_latest(_read_entries(path)).values() if entry["row_numbering"] == row_numbering
    ]
    if not entries:
        return _to_table([])
    if not isinstance(reference_keys, pa.Array | pa.ChunkedArray):
        reference_keys = pa.array(list(reference_keys), pa.string())
    prefixes = set(pc.unique(pc.utf8_slice_codeunits(reference_keys, 0, VILLAGE_DIGITS)).drop_null().to_pylist())
    prefix_by_current = {get_current_prefix(prefix): prefix for prefix in sorted(prefixes)}
    for entry in entries:
        prefix, lot = entry["key"][:VILLAGE_DIGITS], entry["key"][VILLAGE_DIGITS:]
        if prefix not in prefixes and is_pnu(entry["key"]):
            entry["key"] = prefix_by_current.get(get_current_prefix(prefix), prefix) + lot
    return _to_table(entries)


def append_sampled_parcels(path: Path, parcels: list[Entry]) -> None:
    """Append the `SAMPLED_PARCELS` rows of one sample to the ledger at `path`, unless it has their `sample_id`.

    `drawn_at` is set here. The table is created by the first call.
    """
    drawn_at = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    columns = SAMPLED_PARCELS.columns
    definitions = ", ".join(f"{column.name} {'integer' if column.type == INTEGER else 'text'}" for column in columns)
    path.parent.mkdir(parents=True, exist_ok=True)
    with _begin_transaction(path, is_write=True) as connection:
        if not _is_initialized(connection, path):
            _create_schema(connection)
        connection.execute(
            f"create table if not exists sampled_parcels ({definitions}, unique (sample_id, key)) strict"
        )
        connection.executemany(
            f"insert or ignore into sampled_parcels values ({', '.join(f':{column.name}' for column in columns)})",
            [parcel | {"drawn_at": drawn_at} for parcel in parcels],
        )


def read_sampled_parcels(path: Path) -> list[Entry]:
    """Return the `SAMPLED_PARCELS` rows of the existing ledger at `path`, in the order of drawing."""
    with _begin_transaction(path, is_write=False) as connection:
        if (
            not _is_initialized(connection, path)
            or not connection.execute("pragma table_info(sampled_parcels)").fetchall()
        ):
            return []
        return [dict(row) for row in connection.execute(load_query("review/estimation/sampled_parcels"))]
