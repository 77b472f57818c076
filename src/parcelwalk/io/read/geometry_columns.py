"""Geometry from the columns of a non-spatial table: WKT, or longitude and latitude."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from parcelwalk.errors import InputError
from parcelwalk.io.read.arrays import is_string_type
from parcelwalk.io.read.base import BATCH_ROWS, Batch, Part
from parcelwalk.io.read.conversion import linearize_wkt
from parcelwalk.io.read.name_lookup import normalize_name
from parcelwalk.io.read.numbers import NumberParser

_WKT_NAMES = {"wkt", "geometry", "geom", "thegeom", "shape", "wktgeom"}
_CURVE_TYPES = "CIRCULARSTRING|COMPOUNDCURVE|CURVEPOLYGON|MULTICURVE|MULTISURFACE"
_WKT_PATTERN = re.compile(
    rf"\s*(SRID=(?P<srid>\d+);)?((MULTI)?(POINT|POLYGON|LINESTRING)|GEOMETRYCOLLECTION|{_CURVE_TYPES})Z?M?\b",
    re.IGNORECASE,
)
_COORDINATE_NAME_PAIRS = (("lon", "lat"), ("lng", "lat"), ("long", "lat"), ("longitude", "latitude"), ("경도", "위도"))


def _parse_wkt(column: pa.Array) -> NDArray[Any]:
    """Return the geometry of each WKT value in `column`, with arcs approximated by line segments."""
    import shapely

    column = column.cast(pa.string())
    texts = column.to_numpy(zero_copy_only=False)
    is_curved = pc.match_substring_regex(column, _CURVE_TYPES, ignore_case=True).fill_null(False).to_numpy(False)
    geometries: NDArray[Any] = shapely.from_wkt(np.where(is_curved, None, texts))
    if is_curved.any():
        linearized = linearize_wkt(texts[is_curved].tolist())
        if None in linearized:
            raise shapely.errors.ShapelyError(f"invalid curve {texts[is_curved][linearized.index(None)][:40]!r}")
        geometries[is_curved] = shapely.from_wkb(linearized, on_invalid="fix")
    return geometries


class _GeometryColumnPart(Part):
    """Wraps a non-spatial part, and builds geometry from one WKT column or two coordinate columns."""

    has_geometry = True

    def __init__(self, table_part: Part, geometry_indices: list[int], crs: str | None) -> None:
        super().__init__(table_part.file)
        self._table_part, self._geometry_indices, self.crs = table_part, geometry_indices, crs
        self.format, self.columns, self.layer, self.dropped = (
            table_part.format,
            table_part.columns,
            table_part.layer,
            table_part.dropped,
        )
        self.encoding, self.separator, self.mixed_type_indices = (
            table_part.encoding,
            table_part.separator,
            table_part.mixed_type_indices,
        )

    def iter_batches(
        self, column_indices: Sequence[int], *, geometry: bool = False, batch_size: int = BATCH_ROWS
    ) -> Iterator[Batch]:
        requested_indices = sorted({*column_indices, *(self._geometry_indices if geometry else ())})
        parsers = [NumberParser(f"{self.name}: column {self.columns[index]!r}") for index in self._geometry_indices]
        for batch in self._table_part.iter_batches(requested_indices, batch_size=batch_size):
            columns = dict(zip(requested_indices, batch.columns, strict=True))
            wkb = self._build_wkb([columns[index] for index in self._geometry_indices], parsers) if geometry else None
            yield Batch(batch.row_count, [columns[index] for index in column_indices], wkb)

    def _build_wkb(self, columns: list[pa.Array], parsers: list[NumberParser]) -> pa.Array:
        import shapely

        if len(columns) == 2:
            x, y = (
                parser.parse_values(column).to_numpy(False) for parser, column in zip(parsers, columns, strict=True)
            )
            geometries = shapely.points(x, y)
            geometries[(x != x) | (y != y)] = None
        else:
            try:
                texts = columns[0].cast(pa.string())
                if self.crs:  # A value with another SRID keeps its prefix, and fails to parse.
                    texts = pc.replace_substring(
                        texts, f"SRID={self.crs.removeprefix('EPSG:')};", "", max_replacements=1
                    )
                geometries = _parse_wkt(texts)
            except shapely.errors.ShapelyError as error:
                raise InputError(
                    f"{parsers[0].column_label} holds text that is not WKT ({error}); "
                    "a spreadsheet truncates long cells. Export the layer as a GeoPackage."
                ) from None
        return pa.array(shapely.to_wkb(geometries, flavor="iso"), pa.binary())


def add_column_geometry(part: Part) -> Part:
    """Return `part` with geometry from its WKT or coordinate columns, if any. Plain WKT implies no CRS."""
    if part.has_geometry:
        return part
    index_by_name = {normalize_name(name): index for index, name in enumerate(part.columns)}
    for index in (index for name, index in index_by_name.items() if name in _WKT_NAMES):
        values = part.read_sample([index])[0].drop_null()
        if len(values) and is_string_type(values.type) and (match := _WKT_PATTERN.match(values[0].as_py())):
            return _GeometryColumnPart(part, [index], match["srid"] and f"EPSG:{match['srid']}")
    for pair in _COORDINATE_NAME_PAIRS:
        if set(pair) <= set(index_by_name):
            return _GeometryColumnPart(part, [index_by_name[name] for name in pair], "EPSG:4326")
    return part
