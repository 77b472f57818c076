"""Summarize a run, for `summary.json` and for the checks."""

import math
from dataclasses import fields
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from parcelwalk.core.options import SIDES, MatchOptions, SideName
from parcelwalk.core.records import RowCounts, Side, Tabulation
from parcelwalk.core.validation import to_tuple
from parcelwalk.crosswalk.overrides import Overrides
from parcelwalk.io.write.tables import read_parquet
from parcelwalk.match.classes import read_class_counts
from parcelwalk.schemas.match import CROSSTAB, FORMAT_VERSION

_CHECKED_METADATA_KEYS = ("conflicting_ids", "repaired", "checked_shapes", "invalid_shapes")


def write_row_counts(tabulation: Tabulation) -> None:
    """Write `accounts.parquet`, with one row of counts per side, for the checks of the tabulate stage."""
    side_counts: list[RowCounts] = [getattr(tabulation.pairing, side) for side in SIDES]
    values_by_column = {
        "read": [counts.read_count for counts in side_counts],
        "used": [counts.used_count for counts in side_counts],
        "size": [counts.size for counts in side_counts],
        "matched": [counts.matched_size for counts in side_counts],
        **{name: [counts.metadata.get(name) for counts in side_counts] for name in _CHECKED_METADATA_KEYS},
        "dropped": [sum(counts.dropped_counts.values()) for counts in side_counts],
        "repeated_rows": [counts.dropped_counts.get("repeated row", 0) for counts in side_counts],
        "total": [tabulation.pairing.total_weight] * 2,
    }
    columns = {name: pa.array(values, pa.float64()) for name, values in values_by_column.items()}
    pq.write_table(pa.table({"side": list(SIDES), **columns}), tabulation.work_directory / "accounts.parquet")


def _summarize_side(tabulation: Tabulation, side_name: SideName, crosstab: pa.Table) -> dict[str, Any]:
    side: Side = getattr(tabulation.inputs, side_name)
    row_counts: RowCounts = getattr(tabulation.pairing, side_name)
    class_counts = read_class_counts(tabulation, side_name) if side.labels else {}
    return {
        "name": side.name,
        "kind": side.kind,
        "class_column": side.class_column,
        "key_column": side.key_column,
        "is_class_numeric": side.is_class_numeric,
        "classes": pc.count_distinct(crosstab[side_name]).as_py(),
        "read": row_counts.read_count,
        "used": row_counts.used_count,
        "dropped": dict(sorted(row_counts.dropped_counts.items())),
        "size": row_counts.size,
        "matched": row_counts.matched_size,
        "match_rate": min(1.0, row_counts.matched_size / row_counts.size) if row_counts.size else 0.0,
        "unknown_classes": {code: count for code, count in class_counts.items() if code not in side.labels},
        **side.metadata,
        **row_counts.metadata,
    }


def _serialize_options(options: MatchOptions) -> dict[str, Any]:
    """Return the options that were set. Paths are reduced to file names, so that a shared result leaks no directory."""
    settings = {}
    for field in fields(options):
        value = getattr(options, field.name)
        if field.metadata["metavar"] == "FILE" and value is not None:
            names = [Path(item).name if isinstance(item, str | Path) else "a data frame" for item in to_tuple(value)]
            settings[field.name] = names if field.default == () else names[0]
        elif value not in (None, ()) or "is_method" in field.metadata:
            settings[field.name] = value
    return settings


def build_summary(
    tabulation: Tabulation, options: MatchOptions, evidence: dict[str, Any], overrides: Overrides
) -> dict[str, Any]:
    """Return the contents of `summary.json`, except the key `mismatches`, which the worklist stage adds."""
    crosstab = read_parquet(tabulation.work_directory, CROSSTAB)
    return {
        "format_version": FORMAT_VERSION,
        "mode": tabulation.inputs.mode,
        "unit": tabulation.pairing.unit,
        "total": math.fsum(crosstab["weight"].to_pylist()),
        "parcels": round(math.fsum(crosstab["parcels"].to_pylist()), 6),
        **{side: _summarize_side(tabulation, side, crosstab) for side in SIDES},
        "evidence": evidence,
        "overrides": {
            "pinned": sorted(overrides.pins),
            "forbidden": sorted(overrides.forbids),
            "unused": sorted(overrides.unused),
            "unused_actions": sorted((*pair, action) for pair, action in overrides.unused.items()),
        },
        "settings": _serialize_options(options),
    }
