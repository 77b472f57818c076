"""Resolution of a path, directory or glob to data files. No file is opened."""

import glob
import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from parcelwalk.errors import InputError
from parcelwalk.io.write.staging import MANIFEST_NAME

SUFFIXES_BY_FORMAT = {
    "text": ".csv .tsv .txt .psv",
    "workbook": ".xlsx .xlsm .xlsb .xls .ods",
    "parquet": ".parquet .geoparquet .pq",
    "vector": ".shp .dbf .gpkg .geojson .json .geojsonl .geojsons .topojson .fgb .gdb .gml .kml .kmz .sqlite .tab .mif",
    "raster": ".tif .tiff .img .jp2 .asc .vrt .bil .bsq .bip .flt .nc .nc4 .h5 .hdf .grd .sdat .pix "
    ".ecw .sid .kea .mrf",
    "archive": ".zip .gz",
    "unread": ".7z .rar .tar .tgz .egg .alz .z01 .crdownload .part",
}
"""The suffixes that are searched for in a directory or archive. A file passed explicitly may have any suffix."""

_FORMAT_BY_SUFFIX = {suffix: name for name, suffixes in SUFFIXES_BY_FORMAT.items() for suffix in suffixes.split()}
_SIDECAR_SUFFIXES = {
    ".shp": ".shx .dbf .prj .cpg",
    ".dbf": ".cpg",
    ".tab": ".dat .map .id .ind",
    ".mif": ".mid",
    ".gml": ".xsd .gfs",
    ".gpkg": ".gpkg-wal",
    ".tif": ".tfw .prj .tif.aux.xml .tif.msk .tif.vat.dbf",
    ".tiff": ".tfw .prj .tiff.aux.xml .tiff.msk .tiff.vat.dbf",
    ".img": ".ige .img.aux.xml .img.vat.dbf",
    ".jp2": ".j2w .jp2.aux.xml",
    ".asc": ".prj .asc.aux.xml",
    ".bil": ".hdr .prj .bil.aux.xml .bil.vat.dbf",
    ".sdat": ".sgrd .prj .sdat.aux.xml",
    ".mrf": ".idx .ppg .pjg .ptf .pzp .til .lrc .mrf.aux.xml",
    ".grd": ".gri .grd.aux.xml",
    **{suffix: f".hdr .prj {suffix}.aux.xml" for suffix in (".bsq", ".bip", ".flt")},
}
_DOCUMENTATION_PATTERN = re.compile(
    r"(read_?me|licen[cs]e|copyright|metadata|changelog)\b.*\.(txt|json)$", re.IGNORECASE
)


def get_format(path: Path) -> str | None:
    """Return the key of `SUFFIXES_BY_FORMAT` for the name of `path`, or None."""
    if path.name.lower() == "hdr.adf":  # the header of an Esri grid directory
        return "raster"
    return _FORMAT_BY_SUFFIX.get(path.suffix.lower())


def is_system_file(name: str) -> bool:
    """Return True if `name` is a hidden file, an Office lock file or the macOS archive metadata directory."""
    return name.startswith((".", "~$")) or name == "__MACOSX"


def find_sidecar(path: Path, suffix: str) -> Path | None:
    """Return the existing file with the stem of `path` and `suffix` in lower or upper case, or None."""
    candidates = (path.with_name(path.stem + suffix_variant) for suffix_variant in (suffix, suffix.upper()))
    return next((sidecar_path for sidecar_path in candidates if sidecar_path.is_file()), None)


def list_sidecars(path: Path) -> list[Path]:
    """Return the existing sidecar files that are read together with `path`."""
    candidates = (find_sidecar(path, suffix) for suffix in _SIDECAR_SUFFIXES.get(path.suffix.lower(), "").split())
    return [sidecar_path for sidecar_path in candidates if sidecar_path]


def sort_naturally(paths: Iterable[Path]) -> list[Path]:
    """Return `paths` with digit runs compared numerically: `name`, `name(2)`, `name(10)`."""

    def get_sort_key(path: Path) -> tuple[list[str], str]:
        return [
            re.sub(r"\d+", lambda digits: digits[0].zfill(20), text) for text in path.with_suffix("").parts
        ], path.name

    return sorted(paths, key=get_sort_key)


def find_data_files(paths: Iterable[Path]) -> list[Path]:
    """Return the data files among `paths`, searching directories recursively. Sidecars and documentation are
    excluded.
    """
    file_paths: list[Path] = []
    for path in paths:
        if path.is_dir() and get_format(path) != "vector":
            for directory, subdirectories, names in os.walk(path):
                file_paths += [
                    Path(directory, name) for name in (*names, *(name for name in subdirectories if _is_gdb(name)))
                ]
                subdirectories[:] = [
                    name
                    for name in subdirectories
                    if not (is_system_file(name) or _is_gdb(name) or _is_result_directory(directory, name))
                ]
        else:
            file_paths.append(path)
    file_paths = [
        path for path in file_paths if not is_system_file(path.name) and not _DOCUMENTATION_PATTERN.match(path.name)
    ]
    for path in file_paths:
        if path.suffix.lower() == ".shx" and not find_sidecar(path, ".shp"):
            raise InputError(
                f"{path.stem}.shp is missing beside {path.name}. Copy or download the complete shapefile again."
            )
    sidecar_paths = {sidecar_path for path in file_paths for sidecar_path in list_sidecars(path)}
    return sort_naturally({path for path in file_paths if get_format(path) and path not in sidecar_paths})


def _is_gdb(name: str) -> bool:
    return name.lower().endswith(".gdb")


def _is_result_directory(directory: str, name: str) -> bool:
    """Return True if `directory/name` is an earlier parcelwalk result, which must not be read as input."""
    return Path(directory, name, MANIFEST_NAME).exists()


def resolve_paths(source: str | os.PathLike[str]) -> list[Path]:
    """Return the absolute paths of the data files and archives in `source`, which is a file, directory or glob."""
    text = os.fspath(source)
    if re.match(r"[a-z][a-z0-9+]+://|/vsi", text, re.IGNORECASE):
        raise InputError(f"{text}: URLs are never fetched. Download the file, and pass its path.")
    normalized_paths = [Path(unicodedata.normalize(form, text)).expanduser() for form in ("NFC", "NFD")]
    path = next((path for path in (Path(text), *normalized_paths) if text and path.exists()), None)
    if path and (not path.is_dir() or _is_gdb(path.name)):
        is_sidecar = path.suffix.lower() in (".shx", ".prj", ".cpg", ".dbf")
        return [((is_sidecar and find_sidecar(path, ".shp")) or path).absolute()]
    matches = [path] if path else [Path(name) for name in glob.glob(str(normalized_paths[0]), recursive=True) if text]  # noqa: PTH207
    if not matches:
        cause = "no file matches" if re.search(r"[*?]", text) else "there is no such file or directory"
        raise InputError(f"{text}: {cause}. Check the path.")
    file_paths = find_data_files(match.absolute() for match in matches)
    if not file_paths:
        raise InputError(f"{text}: there is no table, layer or raster there. Check the path.")
    return file_paths


def list_input_files(source: str | os.PathLike[str]) -> list[Path]:
    """Return every file on disk that reading `source` may open, including sidecars."""
    file_paths: list[Path] = []
    for path in resolve_paths(source):
        file_paths += sorted(member for member in path.rglob("*") if member.is_file()) if path.is_dir() else [path]
        file_paths += list_sidecars(path)
    return file_paths
