"""Opening of rasters, restricted to local files."""

import os
import re
import sqlite3
import warnings
from contextlib import closing
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from parcelwalk.errors import InputError
from parcelwalk.io.read.files import get_format, resolve_paths
from parcelwalk.io.read.name_lookup import normalize_name
from parcelwalk.io.read.offline import GDAL_SETTINGS, reject_external_references

_DRIVERS = """
    GTiff HFA JP2OpenJPEG AAIGrid EHdr ENVI PNG JPEG GPKG netCDF AIG RST GIF BIGGIF BMP PNM WEBP PCRaster SAGA GSAG GSBG
    GS7BG RRASTER GRASSASCIIGrid GRIB HDF5 HDF5Image LAN LCP ILWIS RMF HF2 BT ZMap GXF NWT_GRC NWT_GRD GenBin PAux KRO
    SIGDEM MBTiles NITF MiraMonRaster VICAR ISCE ROI_PAC MFF CTG NSIDCbin SNODAS Zarr ERS PCIDSK ISIS3 PDS4
""".split()  # noqa: SIM905
"""The drivers that read local files. The others are clients of a server, or indexes that may name one."""
_LINKING_DRIVERS = ("ERS", "PCIDSK", "ISIS3", "PDS4")
"""Their headers may name another dataset that holds the cells."""
_SUBDATASET_PATTERN = re.compile(r'(?:NETCDF|HDF5|GPKG):"?(?P<path>.+?)"?:/*(?P<name>[^:"]+)', re.IGNORECASE)
_TILE_DATA_TYPES = frozenset({"tiles", "2d-gridded-coverage"})
_MRF_REFERENCE_PATTERN = re.compile(rb"CachedSource|DataFile|IndexFile", re.IGNORECASE)
"""Without these elements, an MRF's cells are in the files next to its header."""
_DRIVER_BY_SUFFIX = {".xyz": "XYZ", ".mrf": "MRF"}
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

warnings.filterwarnings("ignore", "Dataset has no geotransform")  # callers that need one reject the missing CRS


def _read_header(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1024)


def is_raster(source: object, layer: str | None = None) -> bool:
    """Return True if `source` is the path of a single raster file, or of a GeoPackage whose `layer` is a raster."""
    if not isinstance(source, str | os.PathLike) or not (path := Path(source)).is_file():
        return False
    if path.suffix.lower() == ".vrt":
        return b"<VRTDataset" in _read_header(path)
    if get_format(path) == "raster" or _read_header(path).startswith(_TIFF_SIGNATURES):
        return True
    if path.suffix.lower() == ".gpkg":
        return _selects_tiles(path, layer)
    return get_format(path) is None and _is_recognized(path)


def read_geopackage_contents(path: Path) -> dict[str, str]:
    """Return the data type of each table of the GeoPackage at `path`, by normalized name. Other files have none."""
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)) as connection:
            rows = connection.execute("SELECT table_name, data_type FROM gpkg_contents")
            return {normalize_name(name): data_type for name, data_type in rows}
    except sqlite3.Error:
        return {}


def _selects_tiles(path: Path, layer: str | None) -> bool:
    """Return True if `layer` is a raster of the GeoPackage at `path`, or if that has rasters and no features."""
    data_types = read_geopackage_contents(path)
    if layer and (data_type := data_types.get(normalize_name(layer))):
        return data_type in _TILE_DATA_TYPES
    return "features" not in data_types.values() and not _TILE_DATA_TYPES.isdisjoint(data_types.values())


def _is_recognized(path: Path) -> bool:
    """Return True if one of `_DRIVERS` opens `path`."""
    try:
        open_raster(path).close()
    except InputError:
        return False
    return True


def list_vrt_sources(path: Path, *, depth: int = 0) -> list[Path]:
    """Return the source files of the VRT at `path`, recursively, or an empty list for any other raster.

    Raises:
        InputError: A source is not a local raster, the VRT is not a simple mosaic, or an overview or mask is not a
            TIFF.
    """
    for sidecar_path in (path.with_name(path.name + suffix) for suffix in (".ovr", ".OVR", ".msk", ".MSK")):
        if sidecar_path.is_file() and not _read_header(sidecar_path).startswith(_TIFF_SIGNATURES):
            raise InputError(f"{sidecar_path.name}: this is not a TIFF, and may reference remote data. Remove it.")
    if path.suffix.lower() != ".vrt":
        return []
    unsupported_error = InputError(
        f"{path.name}: only a simple mosaic of local rasters is read. Export it as a GeoTIFF."
    )
    try:
        root = ElementTree.parse(path).getroot()
    except ElementTree.ParseError:
        raise unsupported_error from None
    if depth > 3 or any(name.lower() == "subclass" for element in root.iter() for name in element.attrib):
        raise unsupported_error
    source_paths = []
    for element in root.iter():
        attributes = {name.lower(): value for name, value in element.attrib.items()}
        if "sourcefilename" in attributes:
            raise unsupported_error
        if element.tag.lower().endswith("sourcefilename"):
            subdataset = _SUBDATASET_PATTERN.fullmatch(element.text or "")
            file_name = subdataset["path"] if subdataset else element.text or ""
            source_path = (path.parent if attributes.get("relativetovrt") == "1" else Path()) / file_name
            if "://" in file_name or not source_path.is_file():
                raise InputError(f"{path.name}: {element.text} is not a local file, and URLs are never fetched.")
            if source_path.suffix.lower() != ".vrt":
                open_raster(source_path).close()
            source_paths += [source_path, *list_vrt_sources(source_path, depth=depth + 1)]
    return source_paths


def read_class_names(raster: Any) -> dict[str, str]:
    """Return the class names by cell value that `classify` and `apply` store in the band tags of `raster`."""
    return {tag[6:]: name for tag, name in raster.tags(1).items() if re.fullmatch(r"CLASS_[0-9]+", tag)}


def open_raster(path: str | Path) -> Any:
    """Return an open rasterio dataset for the local file `path`. The caller must close it."""
    import rasterio

    path = Path(path).absolute() if Path(path).exists() else resolve_paths(path)[0]
    driver = "VRT" if list_vrt_sources(path) else _DRIVER_BY_SUFFIX.get(path.suffix.lower())
    if driver == "MRF" and _MRF_REFERENCE_PATTERN.search(path.read_bytes()):
        raise InputError(f"{path.name}: it names other files, which can be remote data. Export it as a GeoTIFF.")
    drivers = [driver] if driver else _DRIVERS
    try:
        with rasterio.Env(**GDAL_SETTINGS):
            raster = rasterio.io.DatasetReader(path, driver=drivers)
            linked_names = raster.files if raster.driver in _LINKING_DRIVERS else []
    except rasterio.errors.RasterioIOError as error:
        raise describe_read_error(path.name, error) from None
    for name in linked_names:
        if not Path(name).exists():
            raise InputError(f"{path.name}: {name} is not a local file, and URLs are never fetched.")
        reject_external_references(Path(name), path.name)
    return raster


def describe_read_error(file_name: str, error: Exception) -> InputError:
    """Convert rasterio's `error` to a message that reports damage only if GDAL supports the format and compression."""
    cause = re.sub(rf"[^\s'\"`]*{re.escape(file_name)}", lambda _: file_name, str(error.__cause__ or error)).rstrip(
        ". "
    )
    if re.search(
        "not recognized as|codec|not configured|not supported|unsupported|not implemented", cause, re.IGNORECASE
    ):
        return InputError(
            f"{file_name}: the raster has an unknown format or compression, or one that can refer to remote data "
            f"({cause}). Export it as a GeoTIFF."
        )
    if "permission denied" in cause.lower():
        return InputError(f"{file_name}: permission to read the raster is denied. Check the file's permissions.")
    return InputError(f"{file_name}: the raster is truncated or damaged ({cause}). Copy or export it again.")


def list_subdatasets(path: Path) -> dict[str, str]:
    """Return GDAL's dataset name by variable or table name, if `path` contains several rasters and no band."""
    with open_raster(path) as raster:
        names = [] if raster.count else raster.tags(ns="SUBDATASETS").values()
    return {match["name"]: match[0] for match in map(_SUBDATASET_PATTERN.fullmatch, names) if match}


def write_subdataset_vrt(dataset_name: str, path: Path) -> None:
    """Write a VRT at `path` that refers to `dataset_name`, a value of `list_subdatasets`."""
    import rasterio.shutil

    with rasterio.Env(**GDAL_SETTINGS), rasterio.io.DatasetReader(dataset_name) as raster:
        rasterio.shutil.copy(raster, path, driver="VRT")
