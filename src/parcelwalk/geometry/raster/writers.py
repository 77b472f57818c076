"""GeoTIFF output, and reclassification of a categorical raster into the target legend."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import rasterio

from parcelwalk.core.parallel import get_cpu_count, map_in_threads
from parcelwalk.geometry.arrays import Array
from parcelwalk.geometry.grid import Window
from parcelwalk.geometry.raster.class_raster import split_window, validate_class_band
from parcelwalk.geometry.raster.coded_window import convert_to_class_codes, read_coded_window
from parcelwalk.io.read.rasters import open_raster
from parcelwalk.io.write.tables import write_csv


def reclassify_raster(raster_path: Path, mapping: Mapping[str, str], output_path: Path) -> dict[str, int]:
    """Write the raster at `raster_path` to `output_path`, with each class replaced by its target in `mapping`.

    Integer targets are written as cell values. Others are numbered from 1, and listed in `<output_path>.csv`.
    Return the cell count of each class that is not in `mapping`. Those cells become nodata.
    """
    targets = sorted(set(mapping.values()))
    cell_values = _parse_cell_values(targets)
    if cell_values is None:
        cell_values = list(range(1, len(targets) + 1))
        write_csv(output_path.with_name(f"{output_path.name}.csv"), pa.table({"value": cell_values, "target": targets}))
    dtype = np.min_scalar_type(max(cell_values, default=0) + 1)
    nodata, value_by_target = np.iinfo(dtype).max, dict(zip(targets, cell_values, strict=True))

    def reclassify_window(window: Window) -> tuple[Array, dict[str, int]]:
        with open_raster(raster_path) as source:
            coded = read_coded_window(source, window, raster_path.name)
        counts = np.bincount(coded.codes.ravel(), minlength=len(coded.values))
        present_indices = np.flatnonzero((counts > 0) & ~np.isnan(coded.values))
        lookup_table, window_unmapped = np.full(len(counts), nodata, dtype), {}
        for index, code in zip(
            present_indices,
            convert_to_class_codes(coded.values[present_indices], raster_path.name).to_pylist(),
            strict=True,
        ):
            if code in mapping:
                lookup_table[index] = value_by_target[mapping[code]]
            else:
                window_unmapped[code] = int(counts[index])
        return lookup_table[coded.codes], window_unmapped

    unmapped_counts: Counter[str] = Counter()
    with (
        open_raster(raster_path) as template,
        create_geotiff(output_path, template, template.crs, nodata, "deflate") as output,
    ):
        validate_class_band(template, raster_path.name)
        output.update_tags(1, **{f"CLASS_{value}": target for target, value in value_by_target.items()})
        windows = split_window(Window(0, 0, template.width, template.height), template.block_shapes[0])
        for window, (cells, window_unmapped) in zip(windows, map_in_threads(reclassify_window, windows), strict=True):
            output.write(cells[None], window=window.ranges)
            unmapped_counts.update(window_unmapped)
    return dict(unmapped_counts)


def _parse_cell_values(codes: Iterable[str]) -> list[int] | None:
    """Return `codes` as integers, or None unless they are all distinct non-negative integers."""
    values = [int(code) if code.isascii() and code.isdecimal() and len(code) < 10 else -1 for code in codes]
    return values if -1 not in values and len(set(values)) == len(values) else None


def create_geotiff(path: Path, template: Any, crs: object, nodata: int, compression: str) -> Any:
    """Open a single-band GeoTIFF at `path` for writing, on the grid of the open dataset `template`.

    The dtype is the smallest that holds `nodata`. The file is tiled if `template` is, so that windows align with
    blocks.
    """
    is_tiled = template.block_shapes[0][1] < template.width
    layout = {"tiled": True, "blockxsize": 512, "blockysize": 512} if is_tiled else {"blockysize": 16}
    grid = {"width": template.width, "height": template.height, "transform": template.transform, "crs": crs}
    storage = {"compress": compression, "num_threads": get_cpu_count(), "bigtiff": "if_safer"}
    return rasterio.open(
        path, "w", "GTiff", count=1, dtype=np.min_scalar_type(nodata), nodata=nodata, **grid, **layout, **storage
    )
