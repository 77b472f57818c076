"""Pair the rows of one partition.

The rows of each side are first reduced to weighted keys: distinct (id, class) tuples, each with its share of the
parcel.
"""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from parcelwalk.core.options import SideName
from parcelwalk.ingest.views import create_rows_view
from parcelwalk.io import database
from parcelwalk.io.write.pairs import write_pairs
from parcelwalk.sql import load_query


@dataclass(frozen=True)
class JoinInput:
    """The rows of one side in a partition, and the columns that must be non-null."""

    side: SideName
    path: Path
    required_columns: dict[str, bool]
    """Whether each of `key`, `source`, `target` and `weight` is required."""


@dataclass(frozen=True)
class Partition:
    """One independent join job: both sides, or only the source if each row has both classes."""

    join_inputs: tuple[JoinInput, ...]
    is_table: bool
    """The input is a precomputed cross-tabulation. A cell's parcel count then defaults to its weight."""
    has_district: bool
    output_path: Path


type HashArray = NDArray[np.uint64]

type JoinCounts = Counter[tuple[str, str, str | None]]
"""Counts keyed by (side or `pairs`, count name, district)."""


def _attach_complete_rows(connection: database.Connection, join_input: JoinInput, is_table: bool) -> HashArray:
    """Create the view `complete_rows` in a database schema for the side, and return the sorted hashes of its ids."""
    connection.execute(f"create schema {join_input.side}_side; use {join_input.side}_side")
    create_rows_view(connection, "side_rows", [join_input.path])
    not_null_condition = " and ".join(
        f"{name} is not null" for name, is_required in join_input.required_columns.items() if is_required
    )
    weight_expression = "weight" if join_input.required_columns["weight"] else "null::double"
    parcels_expression = "coalesce(parcels, weight)" if is_table else "1::double"
    columns = f"* replace ({weight_expression} as weight, {parcels_expression} as parcels)"
    connection.table("side_rows").filter(not_null_condition).project(columns).create_view("complete_rows")
    return np.sort(database.execute_query(connection, "match/join/key_hashes").fetchnumpy()["key_hash"])


def _find_duplicates(sorted_hashes: HashArray) -> HashArray:
    duplicates: HashArray = sorted_hashes[1:][sorted_hashes[1:] == sorted_hashes[:-1]]
    return duplicates


def _create_weighted_keys(connection: database.Connection, partition: Partition) -> list[HashArray]:
    """Create the view `weighted_keys` for each side, and return the sorted id hashes of each side.

    Few ids repeat, so only those are grouped. Sorting the hashes finds them in a third of the time of a GROUP BY.
    """
    hashes_by_side = [
        _attach_complete_rows(connection, join_input, partition.is_table) for join_input in partition.join_inputs
    ]
    connection.execute("use main")
    repeated_hashes = pa.table({"key_hash": np.concatenate([_find_duplicates(hashes) for hashes in hashes_by_side])})
    connection.from_arrow(repeated_hashes).distinct().to_table("repeated_hashes")
    for join_input in partition.join_inputs:
        connection.execute(f"use {join_input.side}_side")
        database.create_table_from_query(connection, "match/join/repeated_keys", "repeated_keys")
        for view in ("unique_keys", "weighted_keys"):
            connection.execute(f"create view {view} as\n{load_query(f'match/join/{view}')}")
    return hashes_by_side


def _accumulate_counts(totals: JoinCounts, side: str, result: database.Connection) -> None:
    names = [column[0] for column in result.description[1:]]
    for district, *counts in result.fetchall():
        totals.update({(side, name, district): count for name, count in zip(names, counts, strict=True)})


def _compute_expected_weight(
    connection: database.Connection, hashes_by_side: list[HashArray], weight_side: SideName | None
) -> float:
    """Return the expected total weight of the pairs, computed independently of them for the conservation check."""
    distinct_hashes = np.concatenate(
        [part for hashes in hashes_by_side for part in (hashes[:1], hashes[1:][hashes[1:] != hashes[:-1]])]
    )
    distinct_hashes.sort(kind="stable")  # merges two sorted runs in one pass
    shared_hashes = _find_duplicates(distinct_hashes)
    if len(hashes_by_side) == 2 and not weight_side:
        return len(shared_hashes)
    connection.execute(f"use {weight_side or 'source'}_side")
    connection.register("shared_hashes", pa.table({"key_hash": shared_hashes}))
    ((weight,),) = database.execute_query(
        connection, "match/join/matched_weight", is_join=len(hashes_by_side) == 2
    ).fetchall()
    return float(weight)


def pair_partition(partition: Partition) -> tuple[JoinCounts, float]:
    """Write the pairs of `partition` to its `output_path`. Return its counts and the expected total pair weight."""
    totals: JoinCounts = Counter()
    weight_side = next(
        (join_input.side for join_input in partition.join_inputs if join_input.required_columns["weight"]), None
    )
    with database.connect() as connection:
        connection.execute("set preserve_insertion_order = false")
        hashes_by_side = _create_weighted_keys(connection, partition)
        for join_input in partition.join_inputs:
            connection.execute(f"use {join_input.side}_side")
            _accumulate_counts(
                totals, join_input.side, database.execute_query(connection, "match/join/weighted_key_totals")
            )
            _accumulate_counts(
                totals, join_input.side, database.execute_query(connection, "match/join/conflicting_ids")
            )
        if len(hashes_by_side) == 2:
            parameters = {"weight_side": weight_side, "has_district": partition.has_district}
            write_pairs(connection, "match/join/joined_pairs", partition.output_path, parameters)
        else:
            write_pairs(connection, "match/join/single_input_pairs", partition.output_path)
        database.create_views(connection, pairs=partition.output_path)
        _accumulate_counts(totals, "pairs", database.execute_query(connection, "match/pair_totals"))
        return totals, _compute_expected_weight(connection, hashes_by_side, weight_side)
