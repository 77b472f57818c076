"""Sidecar files that would corrupt or mask a new file written to the same path."""

from collections.abc import Collection
from pathlib import Path

_SQLITE_SUFFIXES = ("-wal", "-shm", "-journal")
_GDAL_SUFFIXES = (".aux.xml", ".ovr", ".ovr.aux.xml", ".msk", ".msk.ovr", ".vat.dbf", ".vat.cpg")
_SHAPEFILE_EXTENSIONS = (".prj", ".cpg", ".qix", ".sbn", ".sbx")


def remove_stale_sidecars(path: Path, new_names: Collection[str] = ()) -> None:
    """Delete the journals, overviews, masks and indexes of `path`, except for the file names in `new_names`."""
    names = [path.name + suffix for suffix in (*_SQLITE_SUFFIXES, *_GDAL_SUFFIXES)]
    if path.suffix.lower() == ".shp":
        names += [path.stem + extension for extension in _SHAPEFILE_EXTENSIONS]
    for name in names:
        if name not in new_names and (sidecar := path.with_name(name)).is_file():
            sidecar.unlink()
