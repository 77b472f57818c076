"""Parsing, formatting and transformation of coordinate reference systems, which are passed as WKT."""

from functools import cache
from pathlib import Path

import pyarrow as pa

from parcelwalk.core.transforms import create_transformer
from parcelwalk.errors import InputError


@cache
def parse_declared_crs(crs: str | None) -> str | None:
    """Return a file's `crs` as WKT, or None if it is absent, invalid or a placeholder such as `Undefined SRS`."""
    if not crs:
        return None
    import pyproj

    try:
        parsed_crs = pyproj.CRS.from_user_input(crs)
    except pyproj.exceptions.CRSError:
        return None
    return None if parsed_crs.is_engineering or parsed_crs.name.lower().startswith("undefined") else parsed_crs.to_wkt()


def parse_crs_option(crs: object, option: str) -> str:
    """Return the WKT of `crs`, the value of `option`: an authority code, WKT, a PROJ string or a .prj path."""
    text = str(crs).strip()
    if text.lower().endswith(".prj") and Path(text).is_file():
        text = Path(text).read_text("utf-8", "replace")
    wkt = parse_declared_crs(f"EPSG:{text}" if text.isdigit() else text)
    if wkt is None:
        raise InputError(f"{option}: {str(crs)[:80]!r} is not a coordinate system. Give one such as EPSG:5186.")
    return wkt


def format_crs(wkt: str) -> str:
    """Return a display name for `wkt`, such as `EPSG:5186 (KGD2002 / Central Belt 2010)`."""
    import pyproj

    crs = pyproj.CRS(wkt)
    code = crs.to_authority(min_confidence=90)
    return f"{':'.join(code)} ({crs.name})" if code else crs.name


def transform_wkb(wkb: pa.Array, source_crs: str, target_crs: str) -> pa.Array:
    """Return `wkb` transformed from `source_crs` to `target_crs`."""
    import shapely

    transform = create_transformer(source_crs, target_crs).transform
    geometries = shapely.transform(shapely.from_wkb(wkb.to_pylist(), on_invalid="fix"), transform, interleaved=False)
    return pa.array(list(shapely.to_wkb(geometries)), pa.binary())


def find_out_of_range_coordinate(wkb: pa.Array, wkt: str) -> float | None:
    """Return the largest absolute coordinate in `wkb` if it exceeds 400 and `wkt` is geographic, otherwise None."""
    import pyproj

    if not len(wkb) or not pyproj.CRS(wkt).is_geographic:
        return None
    import shapely

    coordinates = abs(shapely.get_coordinates(shapely.from_wkb(wkb.to_pylist(), on_invalid="ignore")))
    max_magnitude = float(coordinates.max(initial=0))
    return max_magnitude if max_magnitude > 400 else None
