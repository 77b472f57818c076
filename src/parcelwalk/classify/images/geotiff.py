"""Cloud Optimized GeoTIFFs with a colour table and class names."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import rasterio
import rasterio.shutil

from parcelwalk.geometry.grid import RasterGrid


def open_temporary_raster(path: Path, grid: RasterGrid) -> Any:
    """Open an uncompressed uint8 raster for writing. GDAL creates a COG only by copying a complete raster."""
    profile = {"height": grid.height, "width": grid.width, "count": 1, "dtype": "uint8", "blockysize": 16}
    return rasterio.open(path, "w", driver="GTiff", crs=grid.crs, transform=grid.transform, nodata=0, **profile)


def convert_to_cog(temporary_path: Path, output_path: Path, names: Sequence[str], colours: Sequence[str]) -> None:
    """Convert the raster at `temporary_path` to a COG at `output_path`, and delete the former.

    Cell values, from 1, get `names` and `colours`. The names are written to the band's metadata, and to the `.aux.xml`
    sidecar from which a GIS builds its legend.
    """
    names = [re.sub(r"[\x00-\x1f]", " ", name) for name in names]
    palette = {value: (*bytes.fromhex(colour[1:]), 255) for value, colour in enumerate(colours, 1)}
    with rasterio.open(temporary_path, "r+") as file:
        file.write_colormap(1, {0: (0, 0, 0, 0), **palette})
        file.update_tags(1, **{f"CLASS_{value}": name for value, name in enumerate(names, 1)})
        file.set_band_description(1, output_path.stem)
    rasterio.shutil.copy(
        temporary_path, output_path, driver="COG", compress="deflate", level=1, resampling="nearest", bigtiff="if_safer"
    )
    temporary_path.unlink()
    root = ElementTree.Element("PAMDataset")
    band = ElementTree.SubElement(root, "PAMRasterBand", band="1")
    categories = ElementTree.SubElement(band, "CategoryNames")
    table = ElementTree.SubElement(band, "GDALRasterAttributeTable", tableType="thematic")
    # Name, GDAL field type, GDAL field usage.
    columns = (
        ("Value", 0, 5),
        ("Class", 2, 2),
        ("Red", 0, 6),
        ("Green", 0, 7),
        ("Blue", 0, 8),
    )
    for index, column in enumerate(columns):
        definition = ElementTree.SubElement(table, "FieldDefn", index=str(index))
        for tag, text in zip(("Name", "Type", "Usage"), column, strict=True):
            ElementTree.SubElement(definition, tag).text = str(text)
    ElementTree.SubElement(categories, "Category")
    for value, name in enumerate(names, 1):
        ElementTree.SubElement(categories, "Category").text = name
        row = ElementTree.SubElement(table, "Row", index=str(value - 1))
        for cell in (value, name, *palette[value][:3]):
            ElementTree.SubElement(row, "F").text = str(cell)
    ElementTree.ElementTree(root).write(f"{output_path}.aux.xml", "utf-8")
