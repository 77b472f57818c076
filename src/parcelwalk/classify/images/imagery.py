"""Windowed reading of rasters of any grid, dtype and nodata value, resampled to the first raster's grid."""

import math
import re
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.vrt import WarpedVRT

from parcelwalk.classify.engine.arrays import Array
from parcelwalk.core.jit import jit
from parcelwalk.core.parallel import map_in_threads
from parcelwalk.core.transforms import check_datum_shift
from parcelwalk.errors import InputError, format_names
from parcelwalk.geometry.grid import RasterGrid, Window
from parcelwalk.io.read.name_lookup import deduplicate_names
from parcelwalk.io.read.rasters import describe_read_error, open_raster

MAX_BANDS = 400
MAX_VALID_MAGNITUDE = 1e15
VALUES_PER_WINDOW = 6_000_000
_MIN_WINDOW_HEIGHT = 48
_MAX_WINDOW_WIDTH = 16_384
_CACHE_BYTES = 600_000_000
"""GDAL's cache size: two rows of a Sentinel-2 tile's blocks, so that each block is decoded once."""
_MAX_WORKERS = 4
_MAX_OVERVIEW_SIDE = 800
_MAX_OVERVIEW_VALUES = 10_000_000


@jit
def _scale_band(values: Array, nodata: float, scale: float, offset: float) -> None:
    """Apply `scale` and `offset` to the 2-D `values` in place. `nodata` and huge values, such as 1e20, become NaN."""
    for y in range(len(values)):
        row = values[y]
        for x in range(len(row)):
            value = row[x]
            row[x] = (
                np.float32(np.nan)
                if (value == nodata) | (abs(value) > np.float32(MAX_VALID_MAGNITUDE))
                else value * scale + offset
            )


@jit
def _combine_validity(planes: Array, fill_values: Array, non_fill_counts: Array) -> None:
    """Clear the validity plane, the last of `planes`, where any band is NaN, and zero all bands at invalid pixels.

    A pixel that equals `fill_values` in every band is also invalid. `non_fill_counts` is a scratch buffer of one row.
    """
    for y in range(planes.shape[1]):
        validity = planes[len(planes) - 1, y]
        for x in range(len(non_fill_counts)):
            non_fill_counts[x] = 0
        for band in range(len(planes) - 1):
            row, fill_value = planes[band, y], fill_values[band]
            for x in range(len(row)):
                validity[x] *= np.float32(row[x] == row[x])
                non_fill_counts[x] += np.float32(row[x] != fill_value)
        for x in range(len(validity)):
            validity[x] *= np.float32(non_fill_counts[x] > 0)
        for band in range(len(planes) - 1):
            row = planes[band, y]
            for x in range(len(row)):
                row[x] = (row[x] if row[x] > -np.inf else np.float32(0)) * validity[x]


class RasterReader:
    """A thread-safe reader of one file's bands, resampled to `grid` if one is given."""

    def __init__(
        self, path: str | Path, exit_stack: ExitStack, grid: RasterGrid | None = None, *, is_categorical: bool = False
    ):
        self.name, self._lock = Path(path).name, threading.Lock()
        self.file = self._view = file = exit_stack.enter_context(open_raster(path))
        self.band_indexes = [
            index
            for index, interpretation in zip(file.indexes, file.colorinterp, strict=True)
            if interpretation != ColorInterp.alpha
        ]
        if not self.band_indexes or "complex" in file.dtypes[0]:
            raise InputError(f"{self.name}: there are no bands of real numbers. Export the bands as a GeoTIFF.")
        self.grid = grid = grid or RasterGrid(file.crs, file.transform, file.height, file.width)
        self._nodata = [file.nodatavals[index - 1] for index in self.band_indexes]
        self._has_mask = MaskFlags.per_dataset in file.mask_flag_enums[0]
        self.is_finer = False
        file_crs = file.crs or grid.crs or "EPSG:3857"
        crs = grid.crs or file_crs
        if file_crs != crs:
            check_datum_shift(file.crs.to_wkt(), crs.to_wkt(), self.name)  # type: ignore[union-attr]
        relative_transform = ~grid.transform @ file.transform
        if (
            file_crs != crs
            or file.shape != (grid.height, grid.width)
            or not relative_transform.almost_equals(relative_transform.identity(), 1e-7)
        ):
            self.is_finer = file_crs == crs and abs(relative_transform.determinant) < 0.5
            continuous_resampling = Resampling.average if self.is_finer else Resampling.bilinear
            view = WarpedVRT(
                file,
                src_crs=file_crs,
                crs=crs,
                transform=grid.transform,
                width=grid.width,
                height=grid.height,
                resampling=Resampling.nearest if is_categorical else continuous_resampling,
                dtype="float64" if is_categorical else "float32",
                nodata=np.nan,
                tolerance=0.01,
                UNIFIED_SRC_NODATA="NO",
            )
            self._view, self._nodata = exit_stack.enter_context(view), [None] * len(self.band_indexes)
            self._has_mask = len(self.band_indexes) < file.count

    @contextmanager
    def lock_file(self) -> Iterator[None]:
        """Hold the lock on the file handle, and translate read errors to `InputError`."""
        try:
            with self._lock:
                yield
        except rasterio.errors.RasterioIOError as error:
            raise describe_read_error(self.name, error) from error

    def prefetch_window(self, window: Window) -> None:
        """Decode `window` into GDAL's cache, if the file is compressed and needs no resampling."""
        if self._view is self.file and self.file.compression:
            with self.lock_file():
                self.file.read(self.band_indexes, window=window.ranges)

    def read_window(self, window: Window, output: Array, *, apply_scale: bool = True) -> Array:
        """Fill and return `output`, a float array of shape (bands, height, width), with NaN for nodata.

        Pixels of `window` that are outside the grid are undefined.
        """
        clipped, (rows, columns) = self.grid.clip_window(window)
        clipped_output = output[:, rows, columns]
        with self.lock_file():
            self._view.read(self.band_indexes[: len(output)], window=clipped.ranges, out=clipped_output)
            if self._has_mask and len(self.band_indexes) < self.file.count:
                clipped_output[:, ~(self._view.read(self.file.count, window=clipped.ranges) > 0)] = np.nan
            elif self._has_mask:
                clipped_output[:, self._view.read_masks(1, window=clipped.ranges) == 0] = np.nan
        for plane, index, nodata in zip(output, self.band_indexes, self._nodata, strict=False):
            scale, offset = (self.file.scales[index - 1], self.file.offsets[index - 1]) if apply_scale else (1, 0)
            nodata_value = np.nan if nodata is None or abs(nodata) > MAX_VALID_MAGNITUDE else nodata
            _scale_band(plane, *(output.dtype.type(value) for value in (nodata_value, scale, offset)))
        return output


def _derive_band_names(rasters: Sequence[RasterReader]) -> list[str]:
    """Return each band's description, or else the distinguishing part of its file name and its band number."""
    stem_parts = [Path(raster.name).stem.split("_") for raster in rasters]
    while len(stem_parts) > 1 and min(map(len, stem_parts)) > 1 and len({parts[0] for parts in stem_parts}) == 1:
        stem_parts = [parts[1:] for parts in stem_parts]
    names = []
    for raster, stem in zip(rasters, map("_".join, stem_parts), strict=True):
        for index in raster.band_indexes:
            if len(rasters) == 1:
                name = f"band {index}"
            elif len(raster.band_indexes) > 1:
                name = f"{stem} band {index}"
            else:
                name = f"band {stem}" if stem.isdigit() else stem
            names.append(raster.file.descriptions[index - 1] or name)
    return deduplicate_names(names)


def _normalize_band_name(name: str) -> str:
    """Return a key that is equal for all spellings of a band name. A band with only a number gets the prefix "#".

    >>> [_normalize_band_name(name) for name in ("B04", "SR_B4", "T33TVM_B8A_20m", "Near Infrared", "x band 2")]
    ['b4', 'b4', 'b8a', 'nearinfrared', '#x band 2']
    >>> _normalize_band_name("band 2")
    '#band 2'
    """
    name = name.casefold()
    if re.search(r"\bband \d+$", name):
        return f"#{name}"
    number_match = re.search(r"(?<![a-z0-9])b0*(\d+a?)(?![a-z0-9])", name)
    return f"b{number_match[1]}" if number_match else re.sub(r"[\W_]", "", name)


def _has_band_conflict(model_keys: Sequence[str], scene_keys: Sequence[str]) -> bool:
    """Return True if both lists use one naming convention, and have different bands at the same index."""
    if len(set(model_keys)) < len(model_keys) or len(set(scene_keys)) < len(
        scene_keys
    ):  # For example, a multi-date stack.
        return False
    differing_pairs = [
        pair for pair in zip(model_keys, scene_keys, strict=True) if pair[0] != pair[1] and "#" not in "".join(pair)
    ]
    return any(
        scene_key in model_keys or model_key in scene_keys or re.fullmatch(r"(b\d+a?){2}", scene_key + model_key)
        for model_key, scene_key in differing_pairs
    )


class Scene:
    """The bands of one or more raster files. A pixel is valid if every band has data and it is not masked."""

    def __init__(self, paths: Sequence[str | Path], exit_stack: ExitStack) -> None:
        first_raster = RasterReader(paths[0], exit_stack)
        self.name, self.grid, self.exit_stack = first_raster.name, first_raster.grid, exit_stack
        self.rasters = [first_raster, *(RasterReader(path, exit_stack, self.grid) for path in paths[1:])]
        self.read_mask: Callable[[Window], Array] | None = None
        """Returns the mask of the excluded pixels in a window."""
        self.outlier_detector: Callable[[Array], Array] | None = None
        """Maps an array of shape (bands, pixels) to a mask of further pixels to exclude."""
        self.bands = _derive_band_names(self.rasters)
        self._plane_order: list[int] | None = None
        if len(self.bands) > MAX_BANDS:
            raise InputError(f"{self.name}: {len(self.bands)} bands are more than {MAX_BANDS}. Select fewer.")
        # Landsat's and Sentinel-2's files mark the edge of the swath with zeros, and often do not declare it.
        zeros_are_fill = len(self.bands) >= 3 and all(
            raster.file.nodata is None and "float" not in raster.file.dtypes[0] for raster in self.rasters
        )
        offsets = [raster.file.offsets[index - 1] for raster in self.rasters for index in raster.band_indexes]
        self._fill_values = np.where(zeros_are_fill, offsets, np.nan).astype(np.float32)
        overview_side = min(_MAX_OVERVIEW_SIDE, math.sqrt(_MAX_OVERVIEW_VALUES / len(self.bands)))
        self.overview_stride = math.ceil(max(self.grid.height, self.grid.width) / overview_side)
        """The interval, in pixels, between the rows and columns of the overview."""

    def align_bands(self, model_bands: Sequence[str]) -> None:
        """Match the scene's bands to `model_bands` by name, or else by position. Raise `InputError` if names
        conflict.
        """
        if len(model_bands) != len(self.bands):
            raise InputError(
                f"{self.name}: the model needs {len(model_bands)} bands ({', '.join(model_bands)}), and there are "
                f"{len(self.bands)}. Pass the same bands, in the same order."
            )
        to_key = str if set(model_bands) == set(self.bands) else _normalize_band_name
        model_keys, scene_keys = [to_key(name) for name in model_bands], [to_key(name) for name in self.bands]
        if len(set(model_keys)) == len(model_keys) and set(model_keys) == set(scene_keys):
            self._plane_order = (
                None if model_keys == scene_keys else [*map(scene_keys.index, model_keys), len(model_bands)]
            )
        elif _has_band_conflict(model_keys, scene_keys):
            raise InputError(
                f"{self.name}: the model needs the bands {format_names(model_bands)}, "
                f"and these are {format_names(self.bands)}. "
                "Pass the same bands, or give these the model's names."
            )
        self.bands = list(model_bands)

    def list_windows(self) -> list[Window]:
        """Return windows that tile the grid in row-major order."""
        width = min(
            self.grid.width, _MAX_WINDOW_WIDTH, max(4 * VALUES_PER_WINDOW // (_MIN_WINDOW_HEIGHT * len(self.bands)), 1)
        )
        height = max(VALUES_PER_WINDOW // (width * (len(self.bands) + 1)), _MIN_WINDOW_HEIGHT)
        rows, columns = range(0, self.grid.height, height), range(0, self.grid.width, width)
        return [
            self.grid.clip_window(Window(column, row, column + width, row + height))[0]
            for row in rows
            for column in columns
        ]

    def read_planes(self, window: Window) -> Array:
        """Return an array of shape (bands + 1, height, width): the bands, 0 at invalid pixels, then the validity
        plane.
        """
        planes, band_offset = np.empty((len(self.bands) + 1, window.height, window.width), np.float32), 0
        for raster in self.rasters:
            raster.read_window(window, planes[band_offset : band_offset + len(raster.band_indexes)])
            band_offset += len(raster.band_indexes)
        clipped, clipped_slices = self.grid.clip_window(window)
        planes[-1] = 0
        planes[-1][clipped_slices] = ~self.read_mask(clipped) if self.read_mask else 1
        _combine_validity(planes, self._fill_values, np.empty(window.width, np.float32))
        planes = planes[self._plane_order] if self._plane_order else planes
        if self.outlier_detector:
            planes *= ~self.outlier_detector(planes[:-1].reshape(len(self.bands), -1)).reshape(planes.shape[1:])
        return planes

    @contextmanager
    def prefetch_in_background(self) -> Iterator[None]:
        """Decode the first windows into GDAL's cache on another thread, for the duration of the `with` block."""
        stop_event = threading.Event()
        bytes_per_pixel = sum(np.dtype(dtype).itemsize for raster in self.rasters for dtype in raster.file.dtypes)

        def prefetch_windows() -> None:
            for window in self.list_windows():
                if stop_event.is_set() or window.ranges[0][1] * self.grid.width * bytes_per_pixel > _CACHE_BYTES / 2:
                    return
                for raster in self.rasters:
                    raster.prefetch_window(window)

        with ThreadPoolExecutor(1) as pool:
            pool.submit(prefetch_windows)  # A read error is ignored here: it is raised again when the window is read.
            try:
                yield
            finally:
                stop_event.set()

    def allocate_overview(self, *leading_shape: int, dtype: type = np.float32) -> Array:
        """Return a zeroed array for `add_to_overview` to fill."""
        return np.zeros(
            (*leading_shape, -(-self.grid.height // self.overview_stride), -(-self.grid.width // self.overview_stride)),
            dtype,
        )

    def add_to_overview(self, overview: Array, window: Window, values: Array) -> None:
        """Copy the pixels of `values`, which cover `window`, that fall on the overview's grid."""
        subsample = values[
            ...,
            -window.top % self.overview_stride :: self.overview_stride,
            -window.left % self.overview_stride :: self.overview_stride,
        ]
        top, left = -(-window.top // self.overview_stride), -(-window.left // self.overview_stride)
        overview[..., top : top + subsample.shape[-2], left : left + subsample.shape[-1]] = subsample

    def read_overview(self) -> Array:
        """Return the planes of the whole scene, subsampled by `overview_stride`."""
        overview = self.allocate_overview(len(self.bands) + 1)
        for window, planes in map_windows(self.read_planes, self.list_windows()):
            self.add_to_overview(overview, window, planes)
        return overview


def sample_valid_pixels(overview: Array, max_count: int = 20_000) -> Array:
    """Return a systematic sample of at most `max_count` valid pixels of `overview`, with shape (bands, pixels)."""
    valid_indices = np.flatnonzero(overview[-1])
    return overview[:-1].reshape(len(overview) - 1, -1)[:, valid_indices[:: len(valid_indices) // max_count + 1]]


@contextmanager
def open_scene(paths: Sequence[str | Path]) -> Iterator[Scene]:
    """Open `paths` as a scene, and close the files on exit."""
    with warnings.catch_warnings(), rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES), ExitStack() as exit_stack:
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        yield Scene(paths, exit_stack)


def map_windows[Outcome](
    function: Callable[[Window], Outcome], windows: Iterable[Window]
) -> Iterator[tuple[Window, Outcome]]:
    """Apply `function` to `windows` in parallel, and yield (window, result) in order. Few results are held at a
    time.
    """
    windows = list(windows)
    return zip(windows, map_in_threads(function, windows, _MAX_WORKERS), strict=True)
