"""Labels, regions and masks on the scene's grid, read from categorical rasters or rasterized from geometries."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely
from rasterio import Affine
from rasterio.features import rasterize
from rasterio.transform import array_bounds

from parcelwalk.classify.engine.arrays import Array
from parcelwalk.classify.engine.categories import factorize_texts, sort_categories
from parcelwalk.classify.engine.rules import MAX_REGION_VALUES
from parcelwalk.classify.images.imagery import MAX_VALID_MAGNITUDE, RasterReader, Scene
from parcelwalk.classify.result import build_row_counts
from parcelwalk.core.options import Source
from parcelwalk.core.progress import log
from parcelwalk.core.transforms import create_transformer
from parcelwalk.errors import InputError, format_names
from parcelwalk.geometry.grid import RasterGrid, Window
from parcelwalk.io.read.antimeridian import get_x_period, split_geometries
from parcelwalk.io.read.arrays import is_numeric_type
from parcelwalk.io.read.codes import to_codes
from parcelwalk.io.read.crs import parse_crs_option
from parcelwalk.io.read.loading import LoadedTable, read_table
from parcelwalk.io.read.name_lookup import find_column_index, require_column_index
from parcelwalk.io.read.numbers import parse_numbers
from parcelwalk.io.read.raster_attributes import read_attribute_table
from parcelwalk.io.read.rasters import is_raster, read_class_names
from parcelwalk.io.read.spellings import count_codes, find_spelling_variants, replace_spellings

NO_VALUE, CONFLICT = -1, -2
_GEOGRAPHIC_COLUMN_PAIRS = (
    ("lon", "lat"),
    ("longitude", "latitude"),
    ("lng", "lat"),
    ("long", "lat"),
    ("경도", "위도"),
)
_COORDINATE_COLUMN_PAIRS = (*_GEOGRAPHIC_COLUMN_PAIRS, ("x", "y"), ("easting", "northing"))


class CategoricalLayer(ABC):
    """A source of one category per pixel. `values` lists the categories."""

    name: str
    values: tuple[str, ...]
    is_numeric = True
    """Whether the values were stored as numbers."""

    @abstractmethod
    def read_codes(self, window: Window) -> Array:
        """Return each pixel's index in `values`, `NO_VALUE`, or `CONFLICT` where different values overlap."""

    def may_intersect(self, window: Window) -> bool:
        """Return False only if `window` certainly has no value."""
        return True


def _wrap_to_grid(geometries: Array, grid: RasterGrid, period: float) -> Array:
    """Return `geometries` with x in the longitude range of `grid`, which may extend past the antimeridian."""
    left, _, right, _ = array_bounds(grid.height, grid.width, grid.transform)
    if max(abs(left), abs(right)) <= period / 2:
        return split_geometries(geometries, period)
    center_x = (left + right) / 2

    def wrap_x(x: Array, y: Array) -> tuple[Array, Array]:
        with np.errstate(invalid="ignore"):
            return x - period * np.round((x - center_x) / period) * (abs(x) <= period), y

    return split_geometries(shapely.transform(geometries, wrap_x, interleaved=False), period, center_x)


class PixelGeometries:
    """Geometries in the pixel coordinates of a grid."""

    def __init__(self, geometries: Array, crs: str | None, grid: RasterGrid, name: str = "The layer") -> None:
        if crs and grid.crs and grid.crs != crs:
            transformer = create_transformer(crs, grid.crs.to_wkt(), name)
            geometries = shapely.transform(geometries, transformer.transform, interleaved=False)
        if grid.crs and (period := get_x_period(grid.crs.to_wkt())):
            geometries = _wrap_to_grid(geometries, grid, period)

        def to_pixels(x: Array, y: Array) -> Any:
            with np.errstate(invalid="ignore"):
                return np.nan_to_num(~grid.transform @ (x, y), nan=-1, posinf=-1, neginf=-1)

        self.geometries = shapely.transform(geometries, to_pixels, interleaved=False)
        self.bounds = shapely.bounds(self.geometries)
        self._is_point = shapely.get_type_id(self.geometries) == shapely.GeometryType.POINT

    def query_window(self, window: Window) -> Array:
        """Return the indices of the geometries whose bounding boxes intersect `window`."""
        ((top, bottom), (left, right)), (x0, y0, x1, y1) = window.ranges, self.bounds.T
        return np.flatnonzero((x1 >= left) & (x0 < right) & (y1 >= top) & (y0 < bottom))

    def rasterize_window(self, window: Window, draw_order: Array, priorities: Array | None = None) -> Array:
        """Return the index of the geometry at each pixel of `window`, or `NO_VALUE`.

        Later entries of `draw_order` overwrite earlier ones. Points are drawn last, except over a geometry with a
        higher value in `priorities`.
        """
        geometry_indices = np.full((window.height, window.width), NO_VALUE, np.int32)
        point_indices = draw_order[self._is_point[draw_order]]
        non_point_indices = draw_order[~self._is_point[draw_order]]
        if len(non_point_indices):
            window_transform = Affine.translation(window.left, window.top)
            rasterize(
                zip(self.geometries[non_point_indices], non_point_indices.tolist(), strict=True),
                out=geometry_indices,
                transform=window_transform,
            )
        columns, rows = (np.floor(self.bounds[point_indices, :2]).astype(np.int64) - (window.left, window.top)).T
        existing_indices = geometry_indices[rows, columns]
        overwrites = (
            np.ones(len(point_indices), bool)
            if priorities is None
            else (existing_indices < 0) | (priorities[point_indices] >= priorities[existing_indices])
        )
        geometry_indices[rows[overwrites], columns[overwrites]] = point_indices[overwrites]
        return geometry_indices


class VectorLayer(CategoricalLayer):
    """Geometries with a category each. `codes` holds each geometry's index in `values`, or −1 if blank."""

    def __init__(self, loaded: LoadedTable, column: str | None, grid: RasterGrid, crs: str | None) -> None:
        self.name, table = loaded.name, loaded.table
        geometries, crs = _extract_geometries(loaded, crs)
        texts = to_codes(table[column], column_label=f"{self.name}: {column}") if column else pa.repeat("1", len(table))
        variants = find_spelling_variants(count_codes(texts), f"{self.name}: column {column!r}")
        self.values, self.codes = factorize_texts(replace_spellings(texts, variants))
        self.geometries, self.has_crs = PixelGeometries(geometries, crs, grid, self.name), crs is not None
        self.drop_counts, self.is_numeric = loaded.dropped, bool(column) and is_numeric_type(table[column].type)

    def may_intersect(self, window: Window) -> bool:
        return bool(len(self.geometries.query_window(window)))

    def read_geometry_indices(self, window: Window) -> Array:
        """Return the index of the geometry at each pixel of `window`, `NO_VALUE` or `CONFLICT`."""
        candidates = self.geometries.query_window(window)
        candidates = candidates[self.codes[candidates] >= 0]
        draw_order = candidates[np.argsort(self.codes[candidates], kind="stable")]
        geometry_indices = self.geometries.rasterize_window(window, draw_order, self.codes)
        if len(draw_order) and self.codes[draw_order[0]] != self.codes[draw_order[-1]]:
            reversed_indices = self.geometries.rasterize_window(window, draw_order[::-1], -self.codes)
            overlap_pixels = np.flatnonzero(reversed_indices != geometry_indices)
            geometry_indices.flat[
                overlap_pixels[
                    self.codes[reversed_indices.flat[overlap_pixels]]
                    != self.codes[geometry_indices.flat[overlap_pixels]]
                ]
            ] = CONFLICT
        return geometry_indices

    def read_codes(self, window: Window) -> Array:
        return self.look_up_codes(self.read_geometry_indices(window))

    def look_up_codes(self, geometry_indices: Array) -> Array:
        """Convert the output of `read_geometry_indices` to that of `read_codes`."""
        return np.asarray(np.append(self.codes, np.array([CONFLICT, NO_VALUE], np.int32))[geometry_indices])

    def count_geometries(self, grid: RasterGrid, is_used: Array) -> dict[str, Any]:
        """Return the read, used and dropped geometry counts. `is_used` marks those that contributed a pixel."""
        indices_on_grid = self.geometries.query_window(grid.full_window)
        masks_by_reason = {
            "blank label": self.codes < 0,
            "no shape": np.isnan(self.geometries.bounds[:, 0]),
            "outside the image": ~np.isin(np.arange(len(is_used)), indices_on_grid),
            "no usable pixel of its own": ~is_used,
        }
        drop_counts, is_uncounted = dict(self.drop_counts), ~is_used
        for reason, reason_mask in masks_by_reason.items():
            drop_counts[reason], is_uncounted = (is_uncounted & reason_mask).sum(), is_uncounted & ~reason_mask
        return build_row_counts(is_used.sum(), drop_counts)


def _extract_geometries(loaded: LoadedTable, crs: str | None) -> tuple[Array, str | None]:
    """Return a layer's geometries and CRS. For a table without geometry, build points from its coordinate columns."""
    table, column_names = loaded.table, loaded.table.column_names
    if "geometry" in column_names and table["geometry"].type == pa.binary():
        return shapely.from_wkb(table["geometry"].to_numpy(), on_invalid="fix"), loaded.crs
    for pair in _COORDINATE_COLUMN_PAIRS:
        column_indices = [find_column_index(name, column_names, loaded.name) for name in pair]
        if None not in column_indices:
            x, y = (
                parse_numbers(table.column(column_index), f"{loaded.name}: {name}", separator=loaded.separator)
                for column_index, name in zip(column_indices, pair, strict=True)
            )
            points = shapely.points(*(pc.fill_null(coordinates, 0).to_numpy() for coordinates in (x, y)))
            points[pc.is_null(pc.add(x, y)).to_numpy(zero_copy_only=False)] = None
            return points, parse_crs_option(
                crs, "--crs"
            ) if crs else "EPSG:4326" if pair in _GEOGRAPHIC_COLUMN_PAIRS else None
    raise InputError(
        f"{loaded.name}: there are no shapes, and no columns lon,lat or x,y among {format_names(column_names)}. "
        "Add them, or pass a layer or raster."
    )


class RasterLayer(CategoricalLayer):
    """The first band of a categorical raster. If it has an attribute table, `column` selects the categories."""

    def __init__(
        self,
        path: str | Path,
        scene: Scene,
        *,
        zero_is_nodata: bool = False,
        column: str | None = None,
        encoding: str | None = None,
    ) -> None:
        self._raster = raster = RasterReader(path, scene.exit_stack, scene.grid, is_categorical=True)
        self.name, file = raster.name, raster.file
        cell_values, rows_per_strip = np.empty(0), max(1, 4_000_000 // file.width)
        for row in range(0, file.height, rows_per_strip):
            with raster.lock_file():
                cells = file.read(1, window=((row, min(row + rows_per_strip, file.height)), (0, file.width))).ravel()
            run_values = cells[np.append(True, cells[1:] != cells[:-1])]
            cell_values = np.union1d(cell_values, run_values[np.isfinite(run_values) & (run_values != file.nodata)])
            cell_values = cell_values[abs(cell_values) < MAX_VALID_MAGNITUDE]
            if len(cell_values) > MAX_REGION_VALUES or (cell_values % 1).any():
                raise InputError(
                    f"{self.name}: the cells are fractions, or have over {MAX_REGION_VALUES:,} values. "
                    "Pass a categorical raster; an elevation model goes in --dem."
                )
        if zero_is_nodata and file.nodata is None and 0 in cell_values:
            log.warning(
                "%s declares no nodata, so 0 is taken as unlabelled. If 0 is a class, declare another.", self.name
            )
            cell_values = cell_values[cell_values != 0]
        self.cell_values, names_by_value = cell_values, read_class_names(file)
        texts: list[str | None] = [names_by_value.get(f"{value:.0f}", f"{value:.0f}") for value in cell_values]
        if column and (attributes := read_attribute_table(file, Path(path), encoding, "--")):
            class_by_value, self.is_numeric = attributes.get_column(column, self.name, "--label-class")
            texts = [class_by_value.get(value) for value in cell_values.tolist()]
            if blank_values := [f"{value:.0f}" for value in cell_values.tolist() if value not in class_by_value]:
                log.warning(f"{self.name}: {column!r} is blank for {format_names(blank_values)}, which are unlabelled.")
        self.values = sort_categories([text for text in texts if text is not None])
        codes = [NO_VALUE if text is None else self.values.index(text) for text in texts]
        self._codes = np.array([*codes, NO_VALUE], np.int32)

    @property
    def intersects_grid(self) -> bool:
        """Whether the file's extent intersects the scene's."""
        file, grid = self._raster.file, self._raster.grid
        grid_bounds = array_bounds(grid.height, grid.width, grid.transform)
        if grid.crs and file.crs:
            grid_bounds = create_transformer(grid.crs.to_wkt(), file.crs.to_wkt(), self.name).transform_bounds(
                *grid_bounds
            )
        return bool(shapely.box(*grid_bounds).intersects(shapely.box(*file.bounds)))

    def find_categories(self, cell_values: Sequence[float]) -> Array:
        """Return a mask over `values` of the categories that have one of `cell_values`."""
        return np.isin(np.arange(len(self.values)), self._codes[:-1][np.isin(self.cell_values, cell_values)])

    def read_codes(self, window: Window) -> Array:
        cells = self._raster.read_window(window, np.empty((1, window.height, window.width)), apply_scale=False)[0]
        indices = np.searchsorted(self.cell_values, cells)
        return np.where(np.append(self.cell_values, np.nan)[indices] == cells, self._codes[indices], NO_VALUE)


def open_labels(
    source: Source, column: str | None, scene: Scene, *, layer: str | None, crs: str | None, encoding: str | None
) -> CategoricalLayer:
    """Open `source` as training or test labels on the grid of `scene`. A vector source has its classes in `column`."""
    if is_raster(source):
        return RasterLayer(source, scene, zero_is_nodata=True, column=column, encoding=encoding)
    loaded = read_table(
        source,
        optional=[column] if column else [],
        geometry=True,
        layer=layer,
        crs=crs,
        encoding=encoding,
        option_prefix="--",
    )
    column_names = [name for name in loaded.table.column_names if name != "geometry"]
    if column is None:
        raise InputError(
            f"{loaded.name}: name the column with the class in --label-class. "
            f"Choose from: {format_names(column_names)}."
        )
    return VectorLayer(loaded, column_names[require_column_index(column, column_names, loaded.name)], scene.grid, crs)


def open_region(specification: str, scene: Scene) -> tuple[str, CategoricalLayer]:
    """Return the name and layer of a `--region` value, which has the form `RASTER` or `FILE:COL`."""
    if is_raster(specification):
        return Path(specification).stem, RasterLayer(specification, scene)
    parts = None if Path(specification).exists() else re.fullmatch(r"(.{2,}):([^:/\\]+)", specification)
    path, column = parts.groups() if parts else (specification, None)
    if is_raster(path) and column:
        return column, RasterLayer(path, scene)
    loaded = read_table(path, geometry=True)
    column_names = [name for name in loaded.table.column_names if name != "geometry"]
    if column is None:
        raise InputError(
            f"{loaded.name}: name the region's column, as --region FILE:COL. Choose from: {format_names(column_names)}."
        )
    column = column_names[require_column_index(column, column_names, loaded.name)]
    layer = VectorLayer(loaded, column, scene.grid, None)
    if len(layer.values) > MAX_REGION_VALUES:
        raise InputError(f"{loaded.name}: {column} has over {MAX_REGION_VALUES:,} values. Choose a coarser column.")
    return column, layer


def apply_mask(scene: Scene, source: Source | None, mask_values: Sequence[int]) -> None:
    """Exclude from `scene` the pixels that `source` covers, if it is a vector layer, or where it has `mask_values`.

    For a raster, `mask_values` defaults to its only nonzero value.
    """
    if source is None:
        return
    layer: CategoricalLayer
    is_masked: Iterable[bool]
    if is_raster(source):
        layer = raster = RasterLayer(source, scene)
        if not mask_values and np.count_nonzero(raster.cell_values) > 1:
            raise InputError(
                f"{layer.name}: pass the values to exclude as --mask-values (for Sentinel-2's SCL, 3,8,9,10). "
                f"Choose from: {format_names(raster.cell_values.astype(int))}."
            )
        if not raster.intersects_grid:
            raise InputError(f"{layer.name}: the mask lies outside {scene.name}. Check its extent and CRS.")
        is_masked = raster.find_categories(mask_values or raster.cell_values[raster.cell_values != 0].tolist())
    else:
        layer, is_masked = VectorLayer(read_table(source, geometry=True), None, scene.grid, None), [True]
        if mask_values:
            raise InputError(f"{layer.name}: --mask-values is for a raster, and this mask is a vector layer. Omit it.")
        if not layer.has_crs and layer.values and not any(map(layer.may_intersect, scene.list_windows())):
            raise InputError(f"{layer.name}: the mask declares no CRS, and lies outside {scene.name}. Declare its CRS.")
    lookup_table = np.array([*is_masked, False, False])
    scene.read_mask = lambda window: lookup_table[layer.read_codes(window)]
