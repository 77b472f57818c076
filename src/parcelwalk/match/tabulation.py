"""The tabulate stage: pair the rows by the input mode, then aggregate the pairs by class."""

import math
import shutil
from dataclasses import replace
from pathlib import Path

from parcelwalk.core.parallel import Mapper
from parcelwalk.core.records import DistrictIdCounts, Inputs, Pairing, Tabulation
from parcelwalk.errors import InputError
from parcelwalk.ingest.views import create_rows_view, define_exact_sum
from parcelwalk.io import database
from parcelwalk.match.join import pairing as join
from parcelwalk.match.location_sample import write_locations
from parcelwalk.sql import load_query

_MAX_TOTAL_WEIGHT = 1e30


def _pair_rows(inputs: Inputs, work_directory: Path, mapper: Mapper) -> Pairing:
    if inputs.mode != "overlay":
        return join.pair_rows(inputs, work_directory, mapper)
    from parcelwalk.match.overlay import run as overlay  # deferred: importing numba is slow

    return overlay.run_overlay(inputs, work_directory, mapper)


def _attach_pairs(connection: database.Connection, inputs: Inputs, pairing: Pairing) -> Pairing:
    """Create the view `pairs` with a `district` column, and return `pairing` with its district counts.

    The pairs of a join already have a district. Those of an overlay take the district of their source parcel.
    """
    if inputs.mode != "overlay":
        database.create_views(connection, pairs=pairing.pair_paths)
        return pairing
    database.create_views(connection, overlay_pairs=pairing.pair_paths)
    if "district" not in inputs.source.columns:
        connection.table("overlay_pairs").project("*, null::varchar as district").create_view("pairs")
        return pairing
    create_rows_view(connection, "source_rows", [inputs.source.path])
    if inputs.target.kind == "raster":
        connection.table("source_rows").limit(0).create_view("target_rows")
    else:
        create_rows_view(connection, "target_rows", [inputs.target.path])
    connection.sql(load_query("match/pairs_with_district")).create_view("pairs")
    rows = database.execute_query(connection, "match/overlay_districts").fetchall()
    return replace(pairing, districts={code: DistrictIdCounts(*counts) for code, *counts in rows})


def _get_max_sample_size(inputs: Inputs, pairing: Pairing) -> float:
    """Return the upper bound on the sample size.

    Two polygon layers have more intersections than features, but only features are independent observations.
    """
    is_polygon_overlay = inputs.mode == "overlay" and inputs.source.kind == inputs.target.kind == "polygons"
    return max(pairing.source.used_count, pairing.target.used_count) if is_polygon_overlay else math.inf


def cross_tabulate(inputs: Inputs, work_directory: Path, mapper: Mapper) -> Tabulation:
    """Write the pairs, the cross-tabulation and the location sample of `inputs` to `work_directory`."""
    shutil.rmtree(work_directory / "pairs", ignore_errors=True)
    pairing = _pair_rows(inputs, work_directory, mapper)
    if not pairing.total_weight <= _MAX_TOTAL_WEIGHT:
        raise InputError(
            f"{inputs.source.name}: the sum of the weights exceeds {_MAX_TOTAL_WEIGHT:g}. "
            "Replace any sentinel for a missing value with an empty cell."
        )
    with database.connect() as connection:
        scale_parameter = {"scale": define_exact_sum(connection, pairing.total_weight)}
        tabulation = Tabulation(
            inputs=inputs, pairing=_attach_pairs(connection, inputs, pairing), work_directory=work_directory
        )
        database.write_query_result(
            connection,
            "match/cells",
            tabulation.cells_path,
            scale_parameter | {"max_parcels": _get_max_sample_size(inputs, pairing)},
        )
        database.create_views(connection, cells=tabulation.cells_path)
        if not (
            cell_count := database.write_query_result(
                connection, "match/crosstab", tabulation.crosstab_path, scale_parameter
            )
        ):
            raise InputError(f"{inputs.source.name}: every class pair has weight 0. Check the weight column.")
        write_locations(connection, tabulation, cell_count)
    return tabulation
