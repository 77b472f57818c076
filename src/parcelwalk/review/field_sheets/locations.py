"""The coordinates and the map link of each parcel of a field sheet."""

from urllib.parse import quote

import numpy as np
import pyarrow as pa

from parcelwalk.core.progress import log
from parcelwalk.core.transforms import are_datums_unrelated
from parcelwalk.ingest.profile import LOCALITY_COLUMN, LOT_COLUMN
from parcelwalk.review.ledger import is_pnu


def compute_coordinates(geometries: pa.ChunkedArray, crs: str | None, *, should_warn: bool) -> dict[str, pa.Array]:
    """Return a point inside each geometry: `longitude` and `latitude` if `crs` can be transformed, else `x` and `y`."""
    import shapely

    from parcelwalk.geometry.crs import get_transformer, is_local

    points = shapely.point_on_surface(shapely.make_valid(shapely.from_wkb(geometries.to_numpy(), on_invalid="ignore")))
    names, coordinates = ("x", "y"), shapely.bounds(points).T[:2]
    if crs and are_datums_unrelated(crs, "EPSG:4326"):
        if should_warn:
            log.warning(
                "No shift is known from the parcels' datum to WGS 84, so x and y are written in their own CRS. For "
                "longitude and latitude, match again with the CRS code, such as --source-crs EPSG:5174."
            )
    elif crs and not is_local(crs):
        names, coordinates = (
            ("longitude", "latitude"),
            np.array(get_transformer(crs, "EPSG:4326").transform(*coordinates)),
        )
    return {
        name: pa.array(values, mask=~np.isfinite(values))
        for name, values in zip(names, coordinates.round(6), strict=True)
    }


def _format_map_url(
    key: str | None, longitude: float | None, latitude: float | None, locality: object, lot: object
) -> str | None:
    is_korean = is_pnu(key or "")
    if longitude is None or latitude is None:
        has_address = is_korean and locality and lot
        return f"https://map.kakao.com/link/search/{quote(f'{locality} {lot}', safe='')}" if has_address else None
    if is_korean and 124 < longitude < 132 and 33 < latitude < 39:
        return f"https://map.kakao.com/link/map/{key},{latitude:.6f},{longitude:.6f}"
    return f"https://www.openstreetmap.org/?mlat={latitude:.6f}&mlon={longitude:.6f}&zoom=18"


def build_map_urls(table: pa.Table, coordinates: dict[str, pa.Array]) -> pa.Array:
    """Return a web map URL per row of `table`, from `coordinates` or else a Korean address. Null if it has neither."""
    columns = dict(zip(table.column_names, table.columns, strict=True))
    arguments = [
        columns.get("key"),
        coordinates.get("longitude"),
        coordinates.get("latitude"),
        columns.get(LOCALITY_COLUMN),
        columns.get(LOT_COLUMN),
    ]
    values = ([None] * table.num_rows if column is None else column.to_pylist() for column in arguments)
    return pa.array(map(_format_map_url, *values, strict=True), pa.string())
