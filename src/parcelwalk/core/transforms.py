"""The only module that builds coordinate transformers, so that none silently omits a datum shift."""

from functools import lru_cache
from typing import TYPE_CHECKING

from parcelwalk.errors import InputError

if TYPE_CHECKING:
    from pyproj import CRS, Transformer

_ELLIPSOID_TOLERANCE_M = 5


@lru_cache(maxsize=64)
def are_datums_unrelated(source_crs: str | CRS, target_crs: str | CRS) -> bool:
    """Return whether PROJ would assume a zero shift between two datums whose ellipsoids differ.

    A sphere is treated as WGS 84, as in the MODIS grid.
    """
    import pyproj

    crs_pair = [pyproj.CRS(crs).to_2d() for crs in (source_crs, target_crs)]
    semi_major_axes = [
        ellipsoid.semi_major_metre for crs in crs_pair if (ellipsoid := crs.ellipsoid) and ellipsoid.inverse_flattening
    ]
    if len(semi_major_axes) < 2 or abs(semi_major_axes[0] - semi_major_axes[1]) < _ELLIPSOID_TOLERANCE_M:
        return False
    try:
        pyproj.Transformer.from_crs(crs_pair[0], crs_pair[1], allow_ballpark=False)
    except pyproj.exceptions.ProjError:
        return True
    return False


def check_datum_shift(source_crs: str | CRS, target_crs: str | CRS, input_name: str = "The input") -> None:
    """Raise `InputError`, naming `input_name`, if the datum shift is unknown. Call this before GDAL reprojects."""
    import pyproj

    if are_datums_unrelated(source_crs, target_crs):
        source_datum, target_datum = (getattr(pyproj.CRS(crs).datum, "name", crs) for crs in (source_crs, target_crs))
        raise InputError(
            f"{input_name}: no shift is known from the datum {source_datum!r} to {target_datum!r}, so coordinates "
            "could be wrong by hundreds of metres. Declare the incomplete CRS by its code, such as EPSG:5174."
        )


def create_transformer(source_crs: str | CRS, target_crs: str | CRS, input_name: str = "The input") -> Transformer:
    """Return a transformer with x, y axis order. Raise `InputError`, naming `input_name`, if the shift is unknown."""
    import pyproj

    check_datum_shift(source_crs, target_crs, input_name)
    return pyproj.Transformer.from_crs(source_crs, target_crs, always_xy=True)
