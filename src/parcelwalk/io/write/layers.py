"""Writing of a table with optional geometry, in the format that the file suffix selects."""

import json
import re
import shutil
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from parcelwalk.core.progress import log
from parcelwalk.core.transforms import check_datum_shift
from parcelwalk.errors import InputError, format_names
from parcelwalk.io.write.cell_values import to_gdal_column
from parcelwalk.io.write.staging import create_temporary_directory
from parcelwalk.io.write.tables import write_csv, write_workbook

DRIVERS = {".gpkg": "GPKG", ".geojson": "GeoJSON", ".fgb": "FlatGeobuf"}
NON_SPATIAL_SUFFIXES = (".csv", ".xlsx")
OUTPUT_SUFFIXES = (*DRIVERS, ".parquet", *NON_SPATIAL_SUFFIXES)
"""Shapefiles are not supported, because they truncate column names and text values."""


def get_output_suffix(path: str | Path) -> str:
    """Return the lowercase suffix of `path`. Raise `InputError` if it is not in `OUTPUT_SUFFIXES`."""
    suffix = Path(path).suffix.lower()
    if suffix not in OUTPUT_SUFFIXES:
        raise InputError(
            f"{Path(path).name}: parcelwalk does not write this format. End --out in {format_names(OUTPUT_SUFFIXES)}."
        )
    return suffix


def build_geoparquet_metadata(crs: str | None) -> dict[str, str]:
    """Return the GeoParquet schema metadata for a WKB column named `geometry` in `crs`."""
    import pyproj

    projjson = pyproj.CRS(crs).to_json_dict() if crs else None
    column_metadata: dict[str, object] = {"encoding": "WKB", "geometry_types": [], "crs": projjson}
    return {
        "geo": json.dumps({"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": column_metadata}})
    }


def get_geoparquet_crs(schema: pa.Schema) -> str | None:
    """Return the CRS that `build_geoparquet_metadata` stored in `schema` as PROJJSON, or None."""
    crs = json.loads(schema.metadata[b"geo"])["columns"]["geometry"]["crs"]
    return json.dumps(crs) if crs else None


def _has_geometry(table: pa.Table) -> bool:
    if "geometry" not in table.column_names:
        return False
    data_type = table["geometry"].type
    return bool(getattr(data_type, "storage_type", data_type) in (pa.binary(), pa.large_binary()))


def make_unique_name(name: str, existing_names: Iterable[str]) -> str:
    """Return `name` with underscores appended until it differs from all `existing_names`, ignoring case."""
    lowercase_names = {existing_name.lower() for existing_name in existing_names}
    while name.lower() in lowercase_names:
        name += "_"
    return name


def write_layer(
    path: Path, table: pa.Table, *, crs: str | None, sheets: Mapping[str, pa.Table] | None = None, title: str = "Rows"
) -> None:
    """Write `table` to `path`, in the format that its suffix selects.

    Args:
        path: The output file.
        table: The rows. An optional `geometry` column holds WKB, and is dropped with a warning for CSV and XLSX.
        crs: The CRS of `geometry`.
        sheets: Additional tables by sheet name, for a workbook only.
        title: The name of the sheet that holds `table`, for a workbook only.
    """
    suffix, has_geometry = get_output_suffix(path), _has_geometry(table)
    if suffix in NON_SPATIAL_SUFFIXES and has_geometry:
        log.warning("%s cannot store geometries, so they are omitted. Write .gpkg or .parquet to keep them.", path.name)
        table = table.drop_columns("geometry")
    if suffix == ".csv":
        write_csv(path, table, is_copy=True)
    elif suffix == ".xlsx":
        write_workbook(path, {title: table, **(sheets or {})})
    elif suffix == ".parquet":
        pq.write_table(table.replace_schema_metadata(build_geoparquet_metadata(crs) if has_geometry else None), path)
    else:
        _write_with_gdal(path, table, DRIVERS[suffix], crs, has_geometry)


def _detect_geometry_type(wkb: pa.ChunkedArray, path: Path, driver: str) -> str:
    """Return the GDAL layer geometry type for `wkb`, which is `Unknown` if types or dimensions are mixed."""
    import shapely

    geometries = shapely.from_wkb(wkb.to_numpy(), on_invalid="ignore")
    geometries = geometries[~shapely.is_missing(geometries)]
    type_ids, has_z_values = set(shapely.get_type_id(geometries).tolist()), set(shapely.has_z(geometries).tolist())
    if len(type_ids) == len(has_z_values) == 1:
        return f"{geometries[0].geom_type}{' Z' * has_z_values.pop()}"
    if True in has_z_values and driver == "FlatGeobuf":
        raise InputError(f"{path.name}: FlatGeobuf drops Z coordinates of mixed geometry types. End --out in .gpkg.")
    return "Unknown"


def _to_gdal_table(table: pa.Table, path: Path) -> pa.Table:
    """Convert the columns of `table` for GDAL, and make their names unique regardless of case.

    GDAL compares names case-insensitively, and crashes on a field with the name of the geometry column.
    """
    names: list[str] = []
    for name in table.column_names:
        names.append(
            name if name == "geometry" else make_unique_name(name, [*names, *{"geometry"} & {*table.column_names}])
        )
        if names[-1] != name:
            log.warning("%s: two columns differ only in case, so %s is written as %s.", path.name, name, names[-1])
    return pa.table([to_gdal_column(column) for column in table.columns], names=names)


def _write_with_gdal(path: Path, table: pa.Table, driver: str, crs: str | None, has_geometry: bool) -> None:
    import pyogrio
    import pyproj

    table, parsed_crs = _to_gdal_table(table, path), pyproj.CRS(crs) if crs and has_geometry else None
    geometry_options = {}
    if has_geometry:
        geometry_type = _detect_geometry_type(table["geometry"], path, driver)
        geometry_options = {
            "geometry_name": "geometry",
            "geometry_type": geometry_type,
            "crs": parsed_crs.to_wkt() if parsed_crs else None,
        }
        if not parsed_crs:
            log.warning("%s: the geometries have no CRS, so a GIS may display them at the wrong location.", path.name)
    has_epsg_code = not parsed_crs or parsed_crs.to_json_dict().get("id", {}).get("authority") == "EPSG"
    if parsed_crs and driver == "GeoJSON" and not has_epsg_code:
        check_datum_shift(parsed_crs, "EPSG:4326", path.name)
    names = table.column_names
    options_by_driver = {
        "GPKG": {"FID": make_unique_name("fid", names), "GEOMETRY_NAME": make_unique_name("geom", names)},
        "FlatGeobuf": {"SPATIAL_INDEX": "NO"},  # the index would reorder the rows, and rejects null geometries
        "GeoJSON": {} if has_epsg_code else {"RFC7946": "YES"},  # a CRS without a code is reprojected to WGS 84
    }
    layer_name = re.sub(r"(?i)^(?=gpkg|sqlite_|rtree_|\W)", "layer_", path.stem)  # GeoPackage rejects these prefixes
    with create_temporary_directory() as temporary_directory, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        temporary_path = temporary_directory / f"layer{path.suffix.lower()}"  # given `a!b`, pyogrio would write to `b`
        try:
            pyogrio.write_arrow(
                table,
                temporary_path,
                layer=layer_name,
                driver=driver,
                layer_options=options_by_driver[driver],
                **geometry_options,
            )
        except (pyogrio.errors.DataLayerError, pyogrio.errors.DataSourceError) as error:
            cause = str(error).rstrip(". ")
            raise InputError(f"{path.name}: it cannot be written ({cause}). End --out in .parquet.") from None
        shutil.move(temporary_path, path)
