"""Pair rows without geometry: by parcel id, within one file, or as the cells of a precomputed cross-tabulation."""

import math
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from parcelwalk.core.options import SIDES
from parcelwalk.core.parallel import Mapper, map_in_threads
from parcelwalk.core.progress import log_step
from parcelwalk.core.records import DistrictIdCounts, Inputs, Pairing, RowCounts, Side
from parcelwalk.errors import InputError, format_names
from parcelwalk.ingest.views import create_rows_view
from parcelwalk.io import database
from parcelwalk.match.join.geometry_validity import count_invalid_geometries
from parcelwalk.match.join.partitioning import write_partitions
from parcelwalk.match.join.weighted_keys import JoinCounts, JoinInput, Partition, pair_partition

PARTITION_ROWS = 6_000_000
"""Rows of the larger side per partition. The largest Korean province fits in one partition."""


def _get_required_columns(inputs: Inputs, side: Side) -> dict[str, bool]:
    """Return, for each column, whether a row of `side` is dropped if that column is null."""
    is_join = inputs.mode == "key"
    uses_source_weight = is_join and side.side == "target" and "weight" in inputs.source.columns
    return {
        "key": is_join,
        "source": not is_join or side.side == "source",
        "target": not is_join or side.side == "target",
        "weight": "weight" in side.columns and not uses_source_weight,
    }


def _sum_over_districts(totals: JoinCounts, side: str, count_name: str) -> int:
    return sum(count for (counted_side, name, _), count in totals.items() if (counted_side, name) == (side, count_name))


def _compute_row_counts(
    connection: database.Connection, inputs: Inputs, side: Side, totals: JoinCounts, geometry_counts: dict[str, int]
) -> RowCounts:
    input_side = side.side if inputs.mode == "key" else "source"
    create_rows_view(connection, "side_rows", [side.path])
    null_row_counts = dict(
        database.execute_query(
            connection, "match/join/null_row_counts", side=side.side, **_get_required_columns(inputs, side)
        ).fetchall()
    )
    used_count = _sum_over_districts(totals, "pairs", f"{side.side}_rows")
    dropped = Counter(side.dropped_counts) + Counter(null_row_counts)
    dropped += Counter(
        {
            "repeated row": _sum_over_districts(totals, input_side, "repeated_rows"),
            "no partner": _sum_over_districts(totals, input_side, "distinct_rows") - used_count,
        }
    )
    return RowCounts(
        read_count=side.read_count,
        used_count=used_count,
        dropped_counts=dict(dropped),
        size=_sum_over_districts(totals, input_side, "ids"),
        matched_size=_sum_over_districts(totals, "pairs", "ids"),
        metadata={
            "conflicting_ids": _sum_over_districts(totals, input_side, f"{side.side}_conflicting_ids"),
            **geometry_counts,
        },
    )


def _count_district_ids(inputs: Inputs, totals: JoinCounts) -> dict[str, DistrictIdCounts]:
    target_side = "target" if inputs.mode == "key" else "source"
    return {
        code: DistrictIdCounts(
            *(totals[counted_side, "ids", code] for counted_side in ("source", target_side, "pairs"))
        )
        for code in sorted({district for _, _, district in totals if district is not None})
    }


def _build_empty_join_error(inputs: Inputs, pairing: Pairing) -> InputError:
    sides = inputs.source, inputs.target
    for side, row_counts in zip(sides, (pairing.source, pairing.target), strict=True):
        if not row_counts.size or inputs.mode != "key":
            reasons = format_names(f"{reason}: {count:,}" for reason, count in row_counts.dropped_counts.items())
            return InputError(
                f"{side.name}: none of its {side.read_count:,} rows can be used{f' ({reasons})' if reasons else ''}. "
                "Check the column options, and that the file is complete."
            )
    samples = []
    with database.connect() as connection:
        for side in sides:
            create_rows_view(connection, "side_rows", [side.path])
            keys = [key for (key,) in database.execute_query(connection, "match/join/sample_keys").fetchall()]
            samples.append(f"{side.key_column} in {side.name} has values such as {format_names(keys)}")
    return InputError(
        f"No id with a class is on both sides: {'; '.join(samples)}. "
        "Set the id columns with --key, or --source-key and --target-key, "
        "and check that both files cover the same area."
    )


def pair_rows(inputs: Inputs, work_directory: Path, mapper: Mapper) -> Pairing:
    """Write the pairs of `inputs` to `work_directory/pairs/*.parquet`, and return their paths and row counts.

    Without a weight column, a parcel has weight 1, divided among its distinct class pairs. `mapper` runs the
    partitions.
    """
    sides = [getattr(inputs, name) for name in (SIDES if inputs.mode == "key" else SIDES[:1])]
    partition_count = math.ceil(max(1, *(side.read_count for side in sides)) / PARTITION_ROWS)
    (work_directory / "pairs").mkdir(exist_ok=True)
    paths_by_side = [[side.path] for side in sides]
    if partition_count > 1:
        (work_directory / "split").mkdir(exist_ok=True)
        with log_step(f"Splitting the rows into {partition_count} partitions"):
            paths_by_side = list(
                map_in_threads(
                    partial(
                        write_partitions, partition_count=partition_count, output_directory=work_directory / "split"
                    ),
                    sides,
                )
            )
    partitions = [
        Partition(
            tuple(
                JoinInput(side.side, side_paths[partition_index], _get_required_columns(inputs, side))
                for side, side_paths in zip(sides, paths_by_side, strict=True)
            ),
            inputs.mode == "table",
            "district" in inputs.source.columns,
            work_directory / "pairs" / f"{partition_index:05}.parquet",
        )
        for partition_index in range(partition_count)
    ]
    with ThreadPoolExecutor(1) as executor:  # the spatial extension takes a third of a second to load
        validity_futures = {side.side: executor.submit(count_invalid_geometries, side) for side in sides}
        partition_results = mapper(pair_partition, partitions)
    geometry_counts = {name: future.result() for name, future in validity_futures.items()}
    shutil.rmtree(work_directory / "split", ignore_errors=True)
    totals: JoinCounts = sum((counts for counts, _ in partition_results), Counter())
    with database.connect() as connection:
        source, target = (
            _compute_row_counts(connection, inputs, side, totals, geometry_counts.get(side.side, {}))
            for side in (inputs.source, inputs.target)
        )
    pairing = Pairing(
        pair_paths=tuple(partition.output_path for partition in partitions),
        unit=inputs.weight_column or "count",
        total_weight=math.fsum(weight for _, weight in partition_results),
        source=source,
        target=target,
        has_rows=inputs.mode != "table",
    )
    if not pairing.source.used_count:
        raise _build_empty_join_error(inputs, pairing)
    return replace(pairing, districts=_count_district_ids(inputs, totals))
