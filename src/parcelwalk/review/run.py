"""The worklist stage: the mismatches, and their summaries by pair, grid cell and district."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from parcelwalk.core.records import Tabulation
from parcelwalk.ingest.views import create_rows_view, define_exact_sum
from parcelwalk.io import database
from parcelwalk.io.write.tables import read_parquet, write_parquet
from parcelwalk.review.criteria import WorklistCriteria
from parcelwalk.review.evidence.classified_map import omit_unjudged_parcels
from parcelwalk.review.mismatches import attach_district_names, get_geometry_side, write_mismatches
from parcelwalk.review.pair_assessment import PairAssessment, assess_pairs
from parcelwalk.review.positions import read_positions
from parcelwalk.review.scoring.error_model import IntArray
from parcelwalk.review.selection import select_parcels
from parcelwalk.schemas.match import CROSSTAB, DISTRICTS, HOTSPOTS, MISMATCH_PAIRS, MISMATCHES

_NO_POSITIONS = pa.schema({"row": pa.int64(), "x": pa.float64(), "y": pa.float64()}).empty_table()


def _write_districts(
    connection: database.Connection, tabulation: Tabulation, scale: float, output_directory: Path
) -> None:
    districts = tabulation.pairing.districts
    names = ("source_ids", "target_ids", "matched_ids")
    counts = dict(zip(names, map(list, zip(*districts.values(), strict=True)), strict=True))
    connection.register("district_ids", pa.table({"district": list(districts), **counts}))
    rows = database.execute_query(connection, "review/districts", scale=scale).to_arrow_table()
    write_parquet(output_directory, DISTRICTS, rows)


def _write_raster_mismatches(
    tabulation: Tabulation, listed_pairs: pa.Table, weight: float, output_directory: Path
) -> dict[str, Any]:
    """Write `mismatches.tif`, and rewrite `listed_pairs` with the interior weight of each pair.

    Return the interior and boundary parts of the mismatches' `weight`, and the offset.
    """
    from parcelwalk.geometry.raster.disagreement import write_mismatch_raster

    is_flagged = {
        pair: flag
        for table, flag in ((read_parquet(tabulation.work_directory, CROSSTAB), False), (listed_pairs, True))
        for pair in zip(table["source"].to_pylist(), table["target"].to_pylist(), strict=True)
    }
    totals = write_mismatch_raster(tabulation.inputs, is_flagged, output_directory / "mismatches.tif")
    pairs = zip(listed_pairs["source"].to_pylist(), listed_pairs["target"].to_pylist(), strict=True)
    weights = listed_pairs["weight"].to_numpy()
    interior_weights = weights - np.array([totals["boundary_weights"][pair] for pair in pairs])
    # The two weights are summed in different orders, or sampled on different grids.
    interior_weights[interior_weights < weights * 1e-9] = 0
    write_parquet(output_directory, MISMATCH_PAIRS, listed_pairs.append_column("interior_weight", [interior_weights]))
    has_boundary = bool((interior_weights < weights).any())
    interior_weight = float(interior_weights.sum()) if has_boundary else weight
    return {"interior_weight": interior_weight, "boundary_weight": weight - interior_weight, "offset": totals["offset"]}


def _register_listed_pairs(connection: database.Connection, assessment: PairAssessment, indices: IntArray) -> pa.Table:
    """Describe the pairs at `indices`, and register them as the view `listed_pairs`."""
    scores, pairs = assessment.scores[indices], assessment.describe_pairs(indices)
    columns = {
        "score": scores,
        "priority": assessment.get_priorities(indices, scores),
        "pair_row": np.arange(len(indices)),
    }
    for name, values in columns.items():
        pairs = pairs.append_column(name, pa.array(values))
    connection.register("listed_pairs", pairs)
    return pairs


def _list_parcels(
    connection: database.Connection, tabulation: Tabulation, assessment: PairAssessment, output_directory: Path
) -> dict[str, int]:
    """Write the mismatches and the hotspots, and register the views `listed_pairs` and `mismatches`.

    Return the count, by reason, of the parcels that are omitted because a classified map cannot judge them.
    """
    inputs, path = tabulation.inputs, output_directory / "mismatches.parquet"
    geometry_side = get_geometry_side(inputs)
    database.create_views(connection, pairs=tabulation.pairing.pair_paths)
    create_rows_view(connection, "source_rows", [inputs.source.path], inputs.source.keep_columns)
    connection.register("positions", read_positions(geometry_side.path, "row") if geometry_side else _NO_POSITIONS)
    listed = select_parcels(connection, assessment, inputs, geometry_side.side if geometry_side else None)
    listed, unjudged_counts = omit_unjudged_parcels(connection, listed, inputs, assessment.criteria)
    connection.register("listed", listed)
    listed_pairs = _register_listed_pairs(connection, assessment, np.unique(listed["pair"].to_numpy()))
    write_mismatches(connection, tabulation, listed_pairs, path)
    database.create_views(connection, mismatches=path)
    if geometry_side and listed.num_rows:
        connection.register("mismatch_positions", read_positions(path, "key"))
        write_parquet(
            output_directory, HOTSPOTS, database.execute_query(connection, "review/hotspots").to_arrow_table()
        )
    return unjudged_counts


def write_worklist(tabulation: Tabulation, criteria: WorklistCriteria, output_directory: Path) -> dict[str, Any]:
    """Write the mismatches by `criteria`, and their summaries, to `output_directory`. Return their totals."""
    inputs, has_rows = tabulation.inputs, tabulation.pairing.has_rows
    geometry_side = get_geometry_side(inputs) if has_rows else None
    with database.connect() as connection:
        database.create_views(connection, cells=tabulation.cells_path)
        scale = define_exact_sum(connection, tabulation.pairing.total_weight)
        cells = database.execute_query(connection, "review/class_pairs", scale=scale).to_arrow_table()
        assessment = assess_pairs(criteria, cells)
        attach_district_names(connection, inputs)
        if has_rows:
            unjudged_counts = _list_parcels(connection, tabulation, assessment, output_directory)
        else:
            _register_listed_pairs(connection, assessment, np.flatnonzero(assessment.is_listed))
            connection.register("mismatches", MISMATCHES.to_arrow(MISMATCHES.transpose_rows([])))
        by_pair = database.execute_query(
            connection, "review/mismatch_pairs", has_rows=has_rows, scale=scale
        ).to_arrow_table()
        write_parquet(output_directory, MISMATCH_PAIRS, by_pair)
        if tabulation.pairing.districts:
            _write_districts(connection, tabulation, scale, output_directory)
    weight = pc.sum(by_pair["weight"], min_count=0).as_py()
    return {
        "count": pc.sum(by_pair["mismatches"], min_count=0).as_py() if has_rows else None,
        "pairs": by_pair.num_rows,
        "unjudged": unjudged_counts if has_rows else {},
        "weight": weight,
        "share": weight / tabulation.pairing.total_weight,
        "basis": "expect" if criteria.rules else "learned",
        "error_rate": assessment.error_rate,
        "threshold": None if criteria.rules else assessment.threshold,
        "expect": criteria.rules.name if criteria.rules else None,
        "unmatched_rules": criteria.rules.unmatched_rows if criteria.rules else (),
        "crs": geometry_side.crs if geometry_side else None,
        **(_write_raster_mismatches(tabulation, by_pair, weight, output_directory) if criteria.is_raster_pair else {}),
    }
