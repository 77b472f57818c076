"""Join the Korean building register and land-use plan to the mismatches."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa

from parcelwalk.core.progress import log
from parcelwalk.core.records import Inputs
from parcelwalk.io import database
from parcelwalk.io.read.arrays import map_distinct_values, to_contiguous_array
from parcelwalk.io.read.base import Part
from parcelwalk.korea.codes import load_land_categories, load_land_use_groups, load_land_uses, load_reference_table
from parcelwalk.korea.registers import RegisterLayout, to_building_records, to_zone_records
from parcelwalk.review.evidence.staging import (
    JoinResult,
    count_rows,
    format_part_names,
    iter_named_batches,
    stage_tables,
)
from parcelwalk.schemas.evidence import CASE_TYPE_ORDER

_FARMLAND_CATEGORIES = ["01", "02", "03", "04"]
"""전, 답, 과수원 and 목장용지."""
_MIN_SUSPICIOUS_COUNT, _MIN_SUSPICIOUS_SHARE = 20, 0.9
"""From this count and share of `no_building_record`, the register is probably a partial download."""


def _register_official_classes(connection: database.Connection, inputs: Inputs) -> None:
    """Register the view `official_classes`: `source, target, land_use, category` for each listed class pair."""
    pairs = connection.table("parcels").select("source, target").distinct().to_arrow_table()
    is_swapped = load_land_use_groups().labels.keys() <= inputs.target.labels.keys() - inputs.source.labels.keys()
    uses, categories = (to_contiguous_array(pairs[side]) for side in ("source", "target")[:: -1 if is_swapped else 1])
    pairs = pairs.append_column("land_use", map_distinct_values(uses, load_land_uses().get_official_code))
    connection.register(
        "official_classes", pairs.append_column("category", load_land_categories().translate_codes(categories))
    )


def join_buildings(
    connection: database.Connection, layouts: Mapping[Part, RegisterLayout], inputs: Inputs, staging_path: Path
) -> JoinResult:
    """Return the case type and building of each row of `parcels`, from the files `layouts` as one register."""
    tables = (
        to_building_records(layout.kind, batch)
        for part, layout in layouts.items()
        for batch in iter_named_batches(part, layout.column_indices)
    )
    stage_tables(connection, tables, staging_path)
    _register_official_classes(connection, inputs)
    database.create_table_from_query(connection, "review/evidence/lot_buildings", "lot_buildings")
    columns: pa.Table = database.execute_query(
        connection,
        "review/evidence/building_cases",
        built_uses=[row["code"] for row in load_reference_table("built_uses")],
        farmland_categories=_FARMLAND_CATEGORIES,
    ).to_arrow_table()
    name, kinds = format_part_names(layouts), {layout.kind for layout in layouts.values()}
    if uncovered_count := to_contiguous_array(columns["is_uncovered"]).true_count:
        log.warning(f"{name} has no building in the towns of {uncovered_count:,} listed built uses: no case_type.")
    if "further_lot" not in kinds and connection.table("evidence_rows").filter("has_further_lots").limit(1).fetchall():
        log.warning(
            f"{name}: some buildings have further lots, which look vacant. Add the 부속지번 file to --evidence."
        )
    unused_names = ["is_uncovered"]
    unused_names += [] if "further_lot" in kinds else ["building_main_lot"]
    unused_names += [] if "AL_D010" in kinds else ["has_building_violation"]
    case_counts = Counter(columns["case_type"].to_pylist())
    missing_count, case_count = case_counts["no_building_record"], case_counts.total() - case_counts[None]
    if missing_count >= max(_MIN_SUSPICIOUS_COUNT, _MIN_SUSPICIOUS_SHARE * case_count):
        log.warning(
            f"{name} has no record for {missing_count:,} of {case_count:,} listed built uses. "
            "Check that the download is of whole towns, and not of a search by lot or use."
        )
    return JoinResult(
        name=name,
        case_counts={case: case_counts[case] for case in CASE_TYPE_ORDER if case and case_counts[case]},
        kind="building_register",
        columns=columns.drop_columns(unused_names),
        **count_rows(connection, "review/evidence/building_row_counts", layouts),
    )


def join_zones(
    connection: database.Connection, layouts: Mapping[Part, RegisterLayout], staging_path: Path
) -> JoinResult:
    """Return the planning zones of each row of `parcels`, from the AL_D155 files `layouts`."""
    tables = (
        to_zone_records(batch)
        for part, layout in layouts.items()
        for batch in iter_named_batches(part, layout.column_indices)
    )
    stage_tables(connection, tables, staging_path)
    return JoinResult(
        name=format_part_names(layouts),
        kind="land_use_plan",
        columns=database.execute_query(connection, "review/evidence/planning_zones").to_arrow_table(),
        **count_rows(connection, "review/evidence/zone_row_counts", layouts),
    )
