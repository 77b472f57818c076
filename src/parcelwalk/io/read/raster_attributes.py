"""Class labels of a raster's cell values, from its attribute table, category names or CF flag meanings."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pyarrow as pa

from parcelwalk.errors import InputError
from parcelwalk.io.read.codes import to_codes
from parcelwalk.io.read.files import find_sidecar
from parcelwalk.io.read.loading import read_table
from parcelwalk.io.read.name_lookup import require_column_index

_NAME_USAGE, _VALUE_USAGE, _MIN_USAGE, _MAX_USAGE = "2", "5", "3", "4"
"""Members of GDAL's GDALRATFieldUsage."""
_NUMERIC_TYPES = ("0", "1")
_LABEL_COLUMN = re.compile(r"name|label|class|categor|desc|cover|legend|명$", re.IGNORECASE)


@dataclass(frozen=True)
class AttributeTable:
    """A raster attribute table, in which row `i` of `table` describes `cell_values[i]`."""

    cell_values: list[float | None]
    table: pa.Table
    label_column: str | None

    def get_column(self, column: str, file_name: str, option: str) -> tuple[dict[float, str], bool]:
        """Return the non-blank entries of `column` by cell value, and whether the column is numeric."""
        values = self.table.column(
            require_column_index(column, self.table.column_names, f"{file_name} (attribute table)", option)
        )
        entries = zip(self.cell_values, to_codes(values).to_pylist(), strict=True)
        is_numeric = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
        return {value: entry for value, entry in entries if value is not None and entry is not None}, is_numeric


def read_attribute_table(
    raster: Any, path: Path, encoding: str | None = None, option_prefix: str | None = None
) -> AttributeTable | None:
    """Return the attribute table of band 1 of the open dataset `raster`, or None if it has none.

    Category names and CF flag meanings become a table with the columns `value` and `name`.
    `encoding` and `option_prefix` apply to an ArcGIS `.vat.dbf` file.
    """
    if dbf_path := find_sidecar(path, f"{path.suffix}.vat.dbf"):
        return _build_table(read_table(dbf_path, encoding=encoding, option_prefix=option_prefix).table)
    band = _serialize_band(raster, path)
    element = band.find("GDALRasterAttributeTable")
    attributes = _parse_gdal_table(element) if element is not None else None
    if attributes and attributes.label_column:
        return attributes
    names = {float(value): name.text for value, name in enumerate(band.iterfind("CategoryNames/Category")) if name.text}
    tags = raster.tags(1)
    flag_values, meanings = (
        re.findall(r"-?\d+\.?\d*", tags.get("flag_values", "")),
        tags.get("flag_meanings", "").split(),
    )
    if not names and len(flag_values) == len(meanings):
        names = dict(zip(map(float, flag_values), meanings, strict=True))
    if not names:
        return attributes
    if attributes:
        column = pa.array(
            [None if value is None else names.get(value) for value in attributes.cell_values], pa.string()
        )
        return AttributeTable(
            attributes.cell_values, attributes.table.append_column("category_name", column), "category_name"
        )
    return _build_table(pa.table({"value": list(names), "name": list(names.values())}))


def _serialize_band(raster: Any, path: Path) -> ElementTree.Element:
    """Return band 1 as VRT XML. rasterio exposes neither attribute tables nor categories; a VRT copy has both."""
    import rasterio.shutil

    with rasterio.MemoryFile(ext=".vrt") as memory:
        rasterio.shutil.copy(raster, memory.name, driver="VRT")
        text = memory.read().decode("utf-8", "replace")
    try:
        return next(ElementTree.fromstring(text).iter("VRTRasterBand"))
    except ElementTree.ParseError as error:
        raise InputError(f"{path.name}: its metadata cannot be parsed ({error}). Export it as a GeoTIFF.") from None


def _parse_gdal_table(element: ElementTree.Element) -> AttributeTable | None:
    """Parse a `GDALRasterAttributeTable` element. Return None if its rows describe ranges of values."""
    rows = [[field.text for field in row] for row in element.iterfind("Row")]
    columns, column_by_usage = {}, {}
    for index, definition in enumerate(element.iterfind("FieldDefn")):
        name, column = definition.findtext("Name", ""), pa.array([row[index] for row in rows], pa.string())
        columns[name] = column.cast(pa.float64()) if definition.findtext("Type") in _NUMERIC_TYPES else column
        column_by_usage[definition.findtext("Usage")] = name
    minimum, maximum = (columns.get(column_by_usage.get(usage, "")) for usage in (_MIN_USAGE, _MAX_USAGE))
    if not rows or not columns or (minimum is not None and maximum is not None and minimum != maximum):
        return None
    return _build_table(
        pa.table(columns),
        column_by_usage.get(_VALUE_USAGE) or column_by_usage.get(_MIN_USAGE),
        column_by_usage.get(_NAME_USAGE),
        (float(element.get("Row0Min", 0)), float(element.get("BinSize", 1))),
    )


def _build_table(
    table: pa.Table,
    value_column: str | None = None,
    label_column: str | None = None,
    binning: tuple[float, float] = (0, 1),
) -> AttributeTable:
    """Build an `AttributeTable`. Without a value column, row `i` describes the value `binning[0] + i * binning[1]`."""
    value_column = value_column or next((name for name in table.column_names if name.lower() == "value"), None)
    if value_column:
        cell_values = table[value_column].cast(pa.float64()).to_pylist()
    else:
        cell_values = [binning[0] + index * binning[1] for index in range(table.num_rows)]
    text_columns = [field.name for field in table.schema if field.type in (pa.string(), pa.large_string())]
    candidates = [name for name in text_columns if name != value_column]
    label_column = label_column or next(filter(_LABEL_COLUMN.search, candidates), None)
    return AttributeTable(cell_values, table, label_column or (candidates[0] if len(candidates) == 1 else None))


def read_cell_classes(
    attributes: AttributeTable | None, column: str, file_name: str, option: str
) -> tuple[dict[float, str], bool]:
    """Return `attributes.get_column(...)` for a column that the user named with `option`. It must have entries."""
    if attributes is None:
        raise InputError(
            f"{file_name}: {option} {column!r} names a column, but the raster has no attribute table. "
            f"Its cell values are its classes: remove {option}."
        )
    entries, is_numeric = attributes.get_column(column, file_name, option)
    if not entries:
        raise InputError(f"{file_name}: the attribute table's column {column!r} is empty. Choose another for {option}.")
    return entries, is_numeric
