"""Detection of reader options that have no effect on an input's format."""

import os
import zipfile
from pathlib import Path

from parcelwalk.core.options import Source
from parcelwalk.errors import InputError
from parcelwalk.io.read.files import find_sidecar
from parcelwalk.io.read.name_lookup import find_name_indices
from parcelwalk.io.read.rasters import is_raster, list_subdatasets, read_geopackage_contents

_SINGLE_TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".geoparquet")
_UNICODE_SUFFIXES = (".parquet", ".geoparquet", ".xlsx")


def _find_unused_raster_options(path: Path, layer: str | None, encoding: str | None) -> dict[str, str]:
    reasons = {}
    names = [path.name, path.stem, *read_geopackage_contents(path)]
    if layer is not None and not find_name_indices(layer, names) and not list_subdatasets(path):
        reasons["layer"] = f"{path.name} contains one raster"
    if encoding is not None and not find_sidecar(path, f"{path.suffix}.vat.dbf"):
        reasons["encoding"] = f"{path.name} is a raster without a .vat.dbf attribute table"
    return reasons


def find_unused_reader_options(source: Source, *, layer: str | None, encoding: str | None) -> dict[str, str]:
    """Return the reason, by option name, why `layer` or `encoding` has no effect on the file or DataFrame `source`."""
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        if not path.is_file():
            return {}
        name, suffix = path.name, path.suffix.lower()
        is_single_table = suffix in _SINGLE_TABLE_SUFFIXES and not zipfile.is_zipfile(path)
        ignores_layer = is_single_table and layer not in (path.name, path.stem)
        ignores_encoding = suffix in _UNICODE_SUFFIXES
        if (layer is not None or encoding is not None) and is_raster(path, layer):
            return _find_unused_raster_options(path, layer, encoding)
    else:
        name, ignores_layer, ignores_encoding = "a DataFrame", True, True
    reasons = {}
    if layer is not None and ignores_layer:
        reasons["layer"] = f"{name} has no layers or sheets"
    if encoding is not None and ignores_encoding:
        reasons["encoding"] = f"the text of {name} is always Unicode"
    return reasons


def create_unused_option_error(label: str, value: object, reason: str) -> InputError:
    """Return the error for the option `label`, whose `value` has no effect because of `reason`."""
    return InputError(f"{label} {value!r} has no effect: {reason}. Leave it out.")


def reject_unused_reader_options(source: Source, *, layer: str | None, encoding: str | None) -> None:
    """Raise an `InputError` if `--layer` or `--encoding` has no effect on `source`."""
    for name, reason in find_unused_reader_options(source, layer=layer, encoding=encoding).items():
        raise create_unused_option_error(f"--{name}", layer if name == "layer" else encoding, reason)
