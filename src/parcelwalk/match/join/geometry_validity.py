"""Count the invalid geometries of a joined layer. A join does not measure them, but the worklist exports them."""

import math

from parcelwalk.core.records import Side
from parcelwalk.ingest.views import create_rows_view
from parcelwalk.io import database

VALIDITY_SAMPLE_SIZE = 10_000
"""Estimates the invalid share within half a percentage point. Testing every geometry is slower than the join."""


def count_invalid_geometries(side: Side) -> dict[str, int]:
    """Return the counts of checked and invalid geometries of `side`. A large layer is sampled deterministically."""
    if "geometry" not in side.columns:
        return {}
    with database.connect(spatial=True) as connection:
        create_rows_view(connection, "side_rows", [side.path])
        sample_interval = math.ceil(max(1, side.read_count) / VALIDITY_SAMPLE_SIZE)
        ((checked_count, invalid_count),) = database.execute_query(
            connection, "match/join/geometry_validity", sample_interval=sample_interval
        ).fetchall()
    return {"checked_shapes": checked_count, "invalid_shapes": invalid_count}
