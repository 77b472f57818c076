"""DuckDB views of a release's parcels, and of earlier tables with their ids renumbered to match."""

from pathlib import Path

import duckdb
import pyarrow as pa

from parcelwalk.core.records import Tabulation
from parcelwalk.ingest.views import create_rows_view
from parcelwalk.io import database
from parcelwalk.korea import pnu
from parcelwalk.review.selection import MIN_PART_SHARE

type Relation = duckdb.DuckDBPyRelation

_EMPTY_TABLE = pa.schema(dict.fromkeys(("key", "source", "target", "outcome", "listed_on"), pa.string())).empty_table()


def has_parcel_ids(tabulation: Tabulation) -> bool:
    return tabulation.pairing.has_rows and "key" in tabulation.inputs.source.columns


def read_optional_table(connection: database.Connection, directory: Path | None, name: str) -> Relation:
    """Return the rows of `<directory>/<name>.parquet`, or no rows if `directory` is None or lacks the file."""
    if directory and (path := directory / f"{name}.parquet").exists():
        return connection.read_parquet(database.escape_glob(path), hive_partitioning=False)
    return connection.from_arrow(_EMPTY_TABLE)


def create_parcel_views(connection: database.Connection, tabulation: Tabulation) -> None:
    """Create the views `pairs`, `source_rows` and `target_rows`. Unless joined by id, the last two are the same."""
    inputs = tabulation.inputs
    database.create_views(connection, pairs=tabulation.pairing.pair_paths)
    create_rows_view(connection, "source_rows", [inputs.source.path])
    create_rows_view(connection, "target_rows", [(inputs.target if inputs.mode == "key" else inputs.source).path])


def create_parts_table(connection: database.Connection, tabulation: Tabulation, keys: Relation) -> None:
    """Create the table `parts`, with the class pairs of the parcels in `keys`. Call after `create_parcel_views`."""
    inputs = tabulation.inputs
    has_parts = inputs.mode == "overlay" and inputs.source.kind == inputs.target.kind == "polygons"
    keys.create_view("selected_keys")
    database.create_table_from_query(
        connection, "operations/parts", "parts", {"has_parts": has_parts, "min_part_share": MIN_PART_SHARE}
    )


def create_renumbered_views(connection: database.Connection, views: dict[str, Relation], *, is_korean: bool) -> None:
    """Create `views`. If `is_korean`, their PNUs get the village prefixes of the view `source_rows`."""
    release_prefixes = _map_village_prefixes(connection.table("source_rows")) if is_korean else {}
    for name, rows in views.items():
        (_renumber_keys(connection, rows, release_prefixes) if release_prefixes else rows).create_view(name)


def _map_village_prefixes(rows: Relation) -> dict[str, str]:
    """Map each ten-digit village prefix of the PNUs in `rows` to its present-day equivalent."""
    return {
        prefix: pnu.get_current_prefix(prefix)
        for (prefix,) in rows.select("left(key, 10)").distinct().fetchall()
        if prefix
    }


def _renumber_keys(connection: database.Connection, rows: Relation, release_prefixes: dict[str, str]) -> Relation:
    """Rewrite the village prefixes in `rows` to those in `release_prefixes`, so that renumbered parcels still join."""
    release_prefix_by_current = {current_prefix: prefix for prefix, current_prefix in release_prefixes.items()}
    replacements = {
        prefix: release_prefix_by_current[current_prefix]
        for prefix, current_prefix in _map_village_prefixes(rows).items()
        if prefix not in release_prefixes and current_prefix in release_prefix_by_current
    }
    if not replacements:
        return rows
    replacement_table = connection.from_arrow(
        pa.table({"old_prefix": list(replacements), "new_prefix": list(replacements.values())})
    )
    joined = rows.join(replacement_table, "left(key, 10) = old_prefix", how="left")
    return joined.select("* exclude (old_prefix, new_prefix) replace (coalesce(new_prefix || key[11:], key) as key)")
