"""Write a bounded sample of the pairs with their positions, from which spatial autocorrelation is estimated."""

import pyarrow.parquet as pq

from parcelwalk.core.records import Side, Tabulation
from parcelwalk.ingest.views import create_rows_view
from parcelwalk.io import database

SAMPLE_SIZE = 30_000
_MAX_CELL_QUOTA = 200
_PNU_PATTERN = "[1-9][0-9]{18}"


def _has_pnu_keys(connection: database.Connection, side: Side) -> bool:
    """Return whether most of the first 1,000 keys of `side` have the 19 digits of a PNU."""
    if "key" not in side.columns:
        return False
    create_rows_view(connection, "key_rows", [side.path])
    keys = connection.table("key_rows").filter("key is not null").limit(1000)
    ((share,),) = keys.aggregate(f"avg(regexp_full_match(key, '{_PNU_PATTERN}')::int)").fetchall()
    return bool(share and share > 0.5)


def _attach_locations(connection: database.Connection, tabulation: Tabulation) -> Side | None:
    """Define the view `row_locations` and the macros `get_x` and `get_y`. Return their side, or None without one."""
    source, target = tabulation.inputs.source, tabulation.inputs.target
    if layers := [side for side in (source, target) if "geometry" in side.columns]:
        side, column = max(layers, key=lambda layer: layer.read_count), "geometry"
        database.load_spatial_extension(connection)
        for axis in "xy":
            connection.execute(f"create macro get_{axis}(wkb) as try(st_{axis}(st_centroid(st_geomfromwkb(wkb))))")
    elif _has_pnu_keys(connection, source):
        side, column = source, "key"
        # Village codes are hierarchical, so the magnitude of their difference gives the shared administrative level.
        connection.execute("create macro get_x(pnu) as try_cast(pnu[:10] as double); create macro get_y(pnu) as 0e0")
    else:
        return None
    create_rows_view(connection, "location_rows", [side.path])
    connection.table("location_rows").project(f'"row", {column} as location').create_view("row_locations")
    return side


def write_locations(connection: database.Connection, tabulation: Tabulation, cell_count: int) -> None:
    """Write `tabulation.locations_path` (source, target, parcels, x, y), or remove it if the inputs have no location.

    `connection` has the view `pairs`, and `cell_count` is the row count of `tabulation.crosstab_path`.
    """
    inputs = tabulation.inputs
    tabulation.locations_path.unlink(missing_ok=True)
    if inputs.source.kind == inputs.target.kind == "raster":
        from parcelwalk.match.overlay.lattice_sample import sample_raster_pairs

        pq.write_table(sample_raster_pairs(inputs, 2 * SAMPLE_SIZE), tabulation.locations_path)
    elif inputs.mode != "table" and (side := _attach_locations(connection, tabulation)):
        database.create_views(connection, crosstab=tabulation.crosstab_path)
        cell_quota = min(_MAX_CELL_QUOTA, SAMPLE_SIZE / cell_count)
        parameters = {"side": side.side, "sample_size": SAMPLE_SIZE, "cell_quota": cell_quota}
        database.write_query_result(connection, "match/location_sample", tabulation.locations_path, parameters)
