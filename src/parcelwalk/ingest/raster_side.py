"""The description of a raster side: its variable, classes and labels."""

import tempfile
from pathlib import Path
from typing import Any

import pyarrow as pa

from parcelwalk.core.options import SideOptions
from parcelwalk.errors import InputError, format_names
from parcelwalk.io.read.base import InputFile
from parcelwalk.io.read.codes import to_codes
from parcelwalk.io.read.name_lookup import find_name_indices
from parcelwalk.io.read.raster_attributes import read_attribute_table, read_cell_classes
from parcelwalk.io.read.rasters import list_subdatasets, open_raster, read_class_names, write_subdataset_vrt


def select_subdataset(file: InputFile, side: SideOptions, work_directory: Path) -> Path:
    """Return the path to read: `file`, or a VRT of the variable that `side.layer` names if `file` has several."""
    subdatasets = list_subdatasets(file.path)
    if not subdatasets:
        return file.path
    indices = find_name_indices(side.layer, list(subdatasets)) if side.layer else []
    if len(indices) != 1:
        raise InputError(
            f"{file.name} contains {len(subdatasets)} rasters. Name one with --{side.name}-layer. "
            f"Choose from: {format_names(subdatasets)}."
        )
    path = Path(tempfile.mkdtemp(prefix="raster-", dir=work_directory)) / f"{file.path.stem}.vrt"
    write_subdataset_vrt(list(subdatasets.values())[indices[0]], path)
    return path


def describe_classes(path: Path, file_name: str, side: SideOptions) -> dict[str, Any]:
    """Return the fields of `Side` that describe the classes and labels of the raster at `path`."""
    with open_raster(path) as raster:
        labels, attributes = (
            read_class_names(raster),
            read_attribute_table(raster, path, side.encoding, f"--{side.name}-"),
        )
    classes, is_numeric = None, True
    names: dict[float, str] = {}
    if side.class_column:
        classes, is_numeric = read_cell_classes(attributes, side.class_column, file_name, f"--{side.name}-class")
    if side.label_column:
        names, _ = read_cell_classes(attributes, side.label_column, file_name, f"--{side.name}-label")
    elif attributes and attributes.label_column and not labels:
        names, _ = attributes.get_column(attributes.label_column, file_name, "")
    if classes:
        names = {value: name for value, name in names.items() if value in classes}
        labels = {classes[value]: name for value, name in names.items()}
        is_one_name_per_class = all(labels[classes[value]] == name for value, name in names.items())
        labels = labels if side.label_column or (is_numeric and is_one_name_per_class) else {}
    elif names:
        labels = dict(zip(to_codes(pa.array(list(names))).to_pylist(), names.values(), strict=True))
    return {
        "class_column": side.class_column,
        "cell_classes": {repr(value): code for value, code in (classes or {}).items()},
        "is_class_numeric": is_numeric,
        "labels": {code: {"label": name} for code, name in labels.items()},
    }
