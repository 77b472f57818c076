"""Readers of Parquet, GeoParquet and (Geo)DataFrames."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from parcelwalk.errors import InputError, format_names
from parcelwalk.io.read.arrays import to_contiguous_array
from parcelwalk.io.read.base import BATCH_ROWS, Batch, InputFile, Part
from parcelwalk.io.read.wkb_headers import to_binary_array

_READ_ERRORS = (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError)
_DEFAULT_CRS = "OGC:CRS84"
"""The CRS that the GeoParquet specification implies if the metadata has no `crs` key."""


class ParquetPart(Part):
    """A Parquet file, with or without geometry."""

    format = "Parquet"

    def __init__(self, file: InputFile) -> None:
        super().__init__(file)
        with self._open_file() as parquet:
            names, metadata = parquet.schema_arrow.names, parquet.metadata.metadata or {}
            logical_types = {column.path: json.loads(column.logical_type.to_json()) for column in parquet.schema}
        try:
            geo_metadata = json.loads(metadata.get(b"geo", b"{}"))
        except ValueError as error:
            raise self._build_corruption_error(error) from None
        if len(set(names)) < len(names):
            duplicate_names = format_names(name for name, count in Counter(names).items() if count > 1)
            raise InputError(
                f"{self.name}: several columns are called {duplicate_names}. Rename or remove all but one."
            )
        geometry_columns = geo_metadata.get("columns") or {
            name: logical_type
            for name, logical_type in logical_types.items()
            if logical_type.get("Type") in ("Geometry", "Geography")
        }
        self._geometry_column = geo_metadata.get("primary_column") or next(iter(geometry_columns), None)
        self.has_geometry = self._geometry_column in names
        column_metadata = geometry_columns.get(self._geometry_column, {})
        self.is_wkb = column_metadata.get("encoding", "WKB").upper() == "WKB"
        if self.has_geometry:
            crs = column_metadata.get("crs", _DEFAULT_CRS)
            self.format, self.crs = "GeoParquet", json.dumps(crs) if isinstance(crs, dict) else crs
        excluded_names = {
            *geometry_columns,
            "__index_level_0__",
            *column_metadata.get("covering", {}).get("bbox", {}).get("xmin", [])[:1],
        }
        self.columns = [name for name in names if name not in excluded_names]

    def _open_file(self) -> pq.ParquetFile:
        try:
            return pq.ParquetFile(self.file.path, pre_buffer=False, buffer_size=1 << 20)
        except _READ_ERRORS as error:
            raise self._build_corruption_error(error) from None

    def _build_corruption_error(self, error: Exception) -> InputError:
        return InputError(f"{self.name}: the Parquet file is truncated or damaged ({error}). Copy or export it again.")

    def iter_batches(
        self, column_indices: Sequence[int], *, geometry: bool = False, batch_size: int = BATCH_ROWS
    ) -> Iterator[Batch]:
        names, geometry = [self.columns[index] for index in column_indices], geometry and self.has_geometry
        requested_names = [*names, self._geometry_column] if geometry else names
        with self._open_file() as parquet:
            batches = parquet.iter_batches(
                min(batch_size, BATCH_ROWS // 2) if geometry else batch_size, columns=requested_names
            )
            try:
                for batch in batches if parquet.metadata.num_rows else [parquet.read(requested_names)]:
                    wkb = to_binary_array(batch.column(self._geometry_column)) if geometry else None
                    yield Batch(batch.num_rows, [to_contiguous_array(batch.column(name)) for name in names], wkb)
            except _READ_ERRORS as error:
                raise self._build_corruption_error(error) from None


class FramePart(Part):
    """A DataFrame or GeoDataFrame. A named index counts as a column."""

    format = "DataFrame"

    def __init__(self, frame: Any, file: InputFile | None = None) -> None:
        super().__init__(file or InputFile(Path(), (f"the {type(frame).__name__}",)))
        index_levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        self._frame = frame.reset_index(index_levels) if index_levels else frame
        geometry_indices = [index for index, dtype in enumerate(self._frame.dtypes) if dtype.name == "geometry"]
        self._attribute_indices = [index for index in range(self._frame.shape[1]) if index not in geometry_indices]
        self.columns = [str(self._frame.columns[index]) for index in self._attribute_indices]
        self.has_geometry = bool(geometry_indices)
        if geometry_indices:
            active_column = getattr(frame, "active_geometry_name", None) or self._frame.columns[geometry_indices[0]]
            self._geometries = self._frame[active_column].array
            self.crs = self._geometries.crs.to_wkt() if self._geometries.crs else None

    def iter_batches(
        self, column_indices: Sequence[int], *, geometry: bool = False, batch_size: int = BATCH_ROWS
    ) -> Iterator[Batch]:
        columns = [_convert_series(self._frame.iloc[:, self._attribute_indices[index]]) for index in column_indices]
        for start in range(0, max(len(self._frame), 1), batch_size):
            wkb = None
            if geometry and self.has_geometry:
                import shapely

                wkb = pa.array(shapely.to_wkb(self._geometries[start : start + batch_size], flavor="iso"), pa.binary())
            row_count = min(batch_size, len(self._frame) - start)
            yield Batch(row_count, [to_contiguous_array(column.slice(start, row_count)) for column in columns], wkb)


def _convert_series(series: Any) -> pa.Array | pa.ChunkedArray:
    """Convert `series` to Arrow. Mixed types, periods and intervals have no native type, and become strings."""
    with suppress(pa.ArrowException, OverflowError):
        values = pa.array(series, from_pandas=True)
        value_type = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
        if not isinstance(value_type, pa.ExtensionType):
            return values

    def format_value(value: object) -> str:
        return str(int(value)) if isinstance(value, float) and abs(value) < 2**53 and value % 1 == 0 else str(value)

    return pa.array(series.astype(object).map(format_value, na_action="ignore"), pa.string(), from_pandas=True)


def open_parquet(file: InputFile) -> Part:
    """Return the reader for the Parquet `file`. GeoArrow-encoded geometry is read through GeoPandas."""
    part = ParquetPart(file)
    if part.is_wkb:
        return part
    import geopandas

    return FramePart(geopandas.read_parquet(file.path), file)
