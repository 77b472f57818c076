"""The evidence step: add the columns of each third record to `mismatches.parquet`, and sort it by case type."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from parcelwalk.core.records import Inputs
from parcelwalk.io import database
from parcelwalk.io.read.arrays import to_contiguous_array
from parcelwalk.io.write.atomic import replace_atomically
from parcelwalk.io.write.layers import make_unique_name
from parcelwalk.io.write.staging import create_temporary_directory
from parcelwalk.korea.pnu import normalize_pnus
from parcelwalk.review.evidence.classified_map import MAP_NAME, join_map
from parcelwalk.review.evidence.generic import join_keyed_table, join_layer, join_predictions
from parcelwalk.review.evidence.registers import join_buildings, join_zones
from parcelwalk.review.evidence.sources import Evidence, validate_evidence
from parcelwalk.review.evidence.staging import JoinResult
from parcelwalk.review.mismatches import get_geometry_side
from parcelwalk.schemas.evidence import CASE_TYPE_ORDER, EVIDENCE_COLUMNS
from parcelwalk.schemas.match import MISMATCHES
from parcelwalk.schemas.operations import MISMATCH_STATUS

_RESERVED_NAMES = (
    *(column.name for table in (MISMATCHES, MISMATCH_STATUS, EVIDENCE_COLUMNS) for column in table.columns),
    *("last_outcome", "outcome", "inspected_on", "inspector", "note"),
)
"""The names that this step, the mismatch history or an exported worklist may use."""


def _iter_join_results(evidence: Evidence, inputs: Inputs, mismatches: pa.Table) -> Iterator[JoinResult]:
    """Join each input of `evidence` on a connection of its own, which has the view `parcels`."""
    geometry_side = get_geometry_side(inputs)
    crs = (geometry_side and geometry_side.crs) or ""
    parcels = mismatches.select(["source", "target"]).append_column("parcel_index", pa.arange(0, mismatches.num_rows))
    parcels = parcels.append_column("key", normalize_pnus(to_contiguous_array(mismatches["key"])))

    def run_join(join: Any, *arguments: object, **keywords: object) -> JoinResult:
        with create_temporary_directory() as directory, database.connect() as connection:
            connection.from_arrow(parcels).create("parcels")
            result: JoinResult = join(connection, *arguments, directory / "evidence.parquet", **keywords)
            return result

    if evidence.building_parts:
        yield run_join(join_buildings, evidence.building_parts, inputs)
    if evidence.zone_parts:
        yield run_join(join_zones, evidence.zone_parts)
    for path in evidence.classification_paths:
        if path.name == MAP_NAME:
            yield join_map(path, to_contiguous_array(mismatches["geometry"]), crs)
        else:
            yield run_join(join_predictions, path)
    for generic in evidence.generic:
        if generic.is_overlaid(inputs):
            yield run_join(join_layer, generic.dataset, to_contiguous_array(mismatches["geometry"]), crs)
        else:
            has_numeric_keys = inputs.source.is_key_numeric or (inputs.mode == "key" and inputs.target.is_key_numeric)
            yield run_join(join_keyed_table, generic.dataset, generic.key_column, has_numeric_keys=has_numeric_keys)


def _insert_columns(mismatches: pa.Table, results: Sequence[JoinResult]) -> pa.Table:
    """Return `mismatches` with the columns of `results` before the geometry. A name in use gets its file's stem."""
    for result in results:
        for name, values in zip(result.columns.column_names, result.columns.columns, strict=True):
            used_names = [*mismatches.column_names, *(() if result.is_declared else _RESERVED_NAMES)]
            if name.lower() in map(str.lower, used_names):
                name = make_unique_name(f"{Path(result.name).stem}_{name}", used_names)
            mismatches = mismatches.add_column(
                mismatches.num_columns - ("geometry" in mismatches.column_names), name, values
            )
    return mismatches


def attach_evidence(evidence: Evidence, inputs: Inputs, output_directory: Path) -> list[dict[str, Any]]:
    """Add `evidence` to the `mismatches.parquet` in `output_directory`. Return the row counts of each input."""
    if evidence == Evidence():
        return []
    validate_evidence(evidence, inputs)
    path = output_directory / f"{MISMATCHES.name}.parquet"
    with pq.ParquetFile(path) as file:
        mismatches = file.read()
    results = list(_iter_join_results(evidence, inputs, mismatches))
    mismatches = _insert_columns(mismatches, results)
    if evidence.building_parts:
        ranks = pc.index_in(results[0].columns["case_type"], pa.array(CASE_TYPE_ORDER, pa.string()))
        sort_keys = pa.table({"priority": mismatches["priority"], "rank": ranks})
        mismatches = mismatches.take(pc.sort_indices(sort_keys, [("priority", "ascending"), ("rank", "ascending")]))
    with replace_atomically(path) as staged_path:
        pq.write_table(mismatches, staged_path, row_group_size=100_000)
    return [result.summarize() for result in results]
