"""Track mismatches across releases: new, continuing, resolved or withdrawn, and the cause of each change."""

from collections import Counter
from dataclasses import fields
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from parcelwalk.core.options import MatchOptions
from parcelwalk.core.records import Tabulation
from parcelwalk.io import database
from parcelwalk.io.write.atomic import replace_atomically
from parcelwalk.io.write.tables import read_json, read_parquet, write_json
from parcelwalk.operations.records import get_timestamp
from parcelwalk.operations.release import parcel_views
from parcelwalk.operations.release.fingerprint import get_versions
from parcelwalk.review.pair_assessment import MIN_EXPECTED_PARCELS
from parcelwalk.schemas.operations import MISMATCH_STATUS, RESOLVED, WITHDRAWAL_CAUSES

type Summary = dict[str, Any]
"""The content of `summary.json`."""

_HISTORY_COLUMNS = [column.name for column in MISMATCH_STATUS.columns]
_PREVIOUS_TABLES = ("records", "mismatches", "resolved", "listing_dates", "outcomes")
_CLASS_SETTINGS = ("source_class", "target_class", "roll_up", "profile")
"""The settings that change a parcel's classes although its records are the same."""
_FILE_SETTINGS = {option.name for option in fields(MatchOptions) if option.metadata["metavar"] == "FILE"} - {"expect"}
"""The settings that may name another file with each delivery."""
_PAIR_SCHEMA = pa.schema(dict.fromkeys(("source", "target"), pa.string()))


def update_mismatch_history(
    tabulation: Tabulation, output_directory: Path, *, previous_directory: Path | None, is_korean: bool
) -> dict[str, Any]:
    """Add the history columns to `mismatches.parquet`, and write the `records`, `resolved` and `listing_dates` tables.

    Args:
        tabulation: The cross-tabulation of the release.
        output_directory: The directory of the staged release, with its worklist and `outcomes.parquet`.
        previous_directory: The release to compare with, or None for a first release.
        is_korean: Whether keys are PNUs, which are then tracked through district renumbering.

    Returns:
        The counts that are also added to `summary.json` as `history`, or the reason under `skipped`.
    """
    if not parcel_views.has_parcel_ids(tabulation):
        return {"skipped": "The parcels have no ids by which to follow them."}
    if previous_directory and not (previous_directory / "records.parquet").exists():
        previous_directory = None
    summary = read_json(output_directory / "summary.json")
    with database.connect() as connection:
        _create_views(connection, tabulation, output_directory, previous_directory, is_korean=is_korean)
        cause_parameters = _compare_criteria(connection, summary, previous_directory)
        dates_path = output_directory / "listing_dates.parquet"
        database.write_query_result(connection, "operations/records", output_directory / "records.parquet")
        database.write_query_result(connection, "operations/listing_dates", dates_path, {"today": get_timestamp()[:10]})
        database.create_views(connection, listing_dates=dates_path)
        database.write_query_result(
            connection,
            "operations/resolved",
            output_directory / "resolved.parquet",
            {"has_rules": _has_rules(summary), "min_parcels": MIN_EXPECTED_PARCELS, **cause_parameters},
        )
        marks = database.execute_query(
            connection, "operations/marks", is_first=not previous_directory, **cause_parameters
        )
        history = MISMATCH_STATUS.to_arrow(marks.to_arrow_table())
    _append_history_columns(output_directory / "mismatches.parquet", history)
    counts = _count_changes(history, read_parquet(output_directory, RESOLVED))
    write_json(output_directory / "summary.json", summary | {"history": counts})
    return counts


def _create_views(
    connection: database.Connection,
    tabulation: Tabulation,
    output_directory: Path,
    previous_directory: Path | None,
    *,
    is_korean: bool,
) -> None:
    parcel_views.create_parcel_views(connection, tabulation)
    database.create_views(
        connection, **{name: output_directory / f"{name}.parquet" for name in ("crosstab", "crosswalk", "outcomes")}
    )
    connection.read_parquet(
        database.escape_glob(output_directory / "mismatches.parquet"), file_row_number=True, hive_partitioning=False
    ).select("key, source, target, file_row_number").create_view("current_mismatches")
    previous_views = {
        f"previous_{name}": parcel_views.read_optional_table(connection, previous_directory, name)
        for name in _PREVIOUS_TABLES
    }
    parcel_views.create_renumbered_views(connection, previous_views, is_korean=is_korean and bool(previous_directory))
    previous_keys, keys = (connection.table(f"{name}_mismatches").select("key") for name in ("previous", "current"))
    parcel_views.create_parts_table(
        connection, tabulation, previous_keys.union(keys) if previous_directory else previous_keys
    )


def _has_rules(summary: Summary) -> bool:
    return bool(summary["mismatches"]["basis"] == "expect")


def _compare_criteria(
    connection: database.Connection, summary: Summary, previous_directory: Path | None
) -> dict[str, Any]:
    """Register the views `pinned_pairs` and `overridden_pairs`, and return the query parameters that explain changes.

    `overridden_pairs` are those whose override was added or removed. `default_cause` is why any other parcel with
    unchanged records entered or left the worklist.
    """
    previous = read_json(previous_directory / "summary.json") if previous_directory else summary
    pins, forbids, previous_pins, previous_forbids = (
        set(map(tuple, release["overrides"][name]))
        for release in (summary, previous)
        for name in ("pinned", "forbidden")
    )
    changed_pairs = (pins ^ previous_pins) | (forbids ^ previous_forbids)
    for name, pairs in (("pinned_pairs", pins), ("overridden_pairs", changed_pairs)):
        rows = [{"source": source, "target": target} for source, target in pairs]
        connection.register(name, pa.Table.from_pylist(rows, _PAIR_SCHEMA))
    settings, previous_settings = summary["settings"], previous["settings"]
    changed_settings = {
        name
        for name in {*settings, *previous_settings} - _FILE_SETTINGS
        if (settings.get(name) or None) != (previous_settings.get(name) or None)
    }
    if changed_settings:
        default_cause = "setting"
    elif previous_directory and _read_code_digest(previous_directory) != get_versions()["code"]:
        default_cause = "upgrade"
    else:  # Under rules, only an edit of the rule file lists or omits an unchanged parcel.
        default_cause = "setting" if _has_rules(summary) else "score"
    return {"default_cause": default_cause, "are_classes_redefined": not changed_settings.isdisjoint(_CLASS_SETTINGS)}


def _read_code_digest(release_directory: Path) -> object:
    return read_json(release_directory / "manifest.json")["versions"].get("code")


def _count_changes(history: pa.Table, removed: pa.Table) -> dict[str, Any]:
    def count_rows(mask: pa.ChunkedArray) -> int:
        return int(pc.sum(mask, min_count=0).as_py())

    cause_counts = Counter(removed["cause"].to_pylist())
    return {
        **{status: count_rows(pc.equal(history["status"], status)) for status in ("new", "continuing")},
        **{status: count_rows(pc.equal(removed["status"], status)) for status in ("resolved", "withdrawn")},
        "withdrawn_by_cause": {cause: cause_counts[cause] for cause in WITHDRAWAL_CAUSES},
        "inspected": count_rows(history["is_inspected"]),
        "confirmed": count_rows(pc.equal(history["last_outcome"], "confirmed")),
    }


def _append_history_columns(worklist_path: Path, history: pa.Table) -> None:
    """Insert `history` before the geometry, by row group. A conflicting user column gets the prefix `kept_`."""
    with replace_atomically(worklist_path) as temporary_path, pq.ParquetFile(worklist_path) as file:
        metadata = dict(file.schema_arrow.metadata or {})
        names = [name for name in file.schema_arrow.names if b"marked" not in metadata or name not in _HISTORY_COLUMNS]

        def add_history(rows: pa.Table, offset: int) -> pa.Table:
            columns = {f"kept_{name}" if name.lower() in _HISTORY_COLUMNS else name: rows[name] for name in names}
            geometry_column = {"geometry": columns.pop("geometry")} if "geometry" in columns else {}
            history_columns = {name: history[name].slice(offset, rows.num_rows) for name in _HISTORY_COLUMNS}
            return pa.table(columns | history_columns | geometry_column, metadata=metadata | {b"marked": b"1"})

        with pq.ParquetWriter(temporary_path, add_history(file.schema_arrow.empty_table(), 0).schema) as writer:
            offset = 0
            for row_group in range(file.num_row_groups):
                rows = file.read_row_group(row_group)
                writer.write_table(add_history(rows, offset))
                offset += rows.num_rows
