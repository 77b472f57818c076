"""Synthetic maps for the overlay benchmarks.

Each `write_*` function writes `source.*` and `target.*` to `directory`. Its docstring is printed as the case's title.
"""

from pathlib import Path

import geopandas
import numpy as np
import rasterio
import shapely
from affine import Affine

ORIGIN = np.array([190_000, 540_000])
PARCEL_SIDE_M = 26.5
"""The side length of a typical parcel."""


def _compute_side_m(count: int) -> float:
    return round(count**0.5) * PARCEL_SIDE_M


def make_cadastre(count: int, seed: int, *, extra_vertices: int = 2) -> np.ndarray:
    """Return gap-free parcels in random order: a jittered grid with `extra_vertices` on every edge."""
    rng, cells_per_side, steps = np.random.default_rng(seed), round(count**0.5), extra_vertices + 1
    corners = np.stack(np.meshgrid(*[np.arange(cells_per_side + 1.0)] * 2, indexing="ij"), axis=-1)
    corners += rng.uniform(-0.3, 0.3, corners.shape) + rng.random(2)
    fractions = np.arange(steps + 1)[:, None] / steps

    def interpolate_edges(start: np.ndarray, end: np.ndarray) -> np.ndarray:
        line = start[:, :, None] * (1 - fractions) + end[:, :, None] * fractions
        line[:, :, 1:-1] += rng.uniform(-0.08, 0.08, line[:, :, 1:-1].shape) / steps
        return line * PARCEL_SIDE_M + ORIGIN

    east, north = interpolate_edges(corners[:-1], corners[1:]), interpolate_edges(corners[:, :-1], corners[:, 1:])
    ring = [east[:, :-1, :-1], north[1:, :, :-1], east[:, 1:, :0:-1], north[:-1, :, :0:-1]]
    return rng.permutation(shapely.polygons(np.concatenate(ring, axis=2).reshape(cells_per_side**2, -1, 2)))


def _sample_classes(x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return twenty classes in patches of 400 m, with 10% of the values random."""
    patch = (x // 400 * 3 + y // 400 * 7).astype(int) % 20
    return np.where(rng.random(patch.shape) < 0.1, rng.integers(20, size=patch.shape), patch)


def _write_layer(path: Path, geometries: np.ndarray) -> None:
    x, y = shapely.bounds(geometries)[:, :2].T
    classes = _sample_classes(x, y, np.random.default_rng(len(path.name) + int(x[0]))).astype(str)
    geopandas.GeoDataFrame({"class": classes}, geometry=geometries, crs=5186).to_parquet(path, row_group_size=50_000)


def _write_with_parcels(directory: Path, count: int, geometries: np.ndarray) -> None:
    _write_layer(directory / "source.parquet", make_cadastre(count, 1))
    _write_layer(directory / "target.parquet", geometries)


def write_parcels(directory: Path, count: int) -> None:
    """Two unrelated cadastres."""
    _write_with_parcels(directory, count, make_cadastre(count, 2))


def write_zones(directory: Path, count: int) -> None:
    """Parcels against 16 zones of 100,000 vertices each."""
    rng, angles, half_width = (
        np.random.default_rng(2),
        np.linspace(0, 2 * np.pi, 100_000, endpoint=False),
        _compute_side_m(count) / 8,
    )
    geometries = []
    for grid_index in np.ndindex(4, 4):
        waves = np.fft.irfft(np.exp(2j * np.pi * rng.random(50_001)) / np.arange(3, 50_004) ** 1.2)
        radii = half_width * (0.85 + 0.15 * waves / abs(waves).max())
        centre = ORIGIN + (2 * np.array(grid_index) + 1) * half_width
        geometries.append(shapely.Polygon(centre + radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])))
    _write_with_parcels(directory, count, np.array(geometries))


def write_roads(directory: Path, count: int) -> None:
    """Parcels against sinusoidal roads, 6 m wide and 40 m apart, that cross the whole map diagonally."""
    side = _compute_side_m(count)
    x = np.linspace(0, side, 200)
    lines = [np.column_stack([x, x + start + 60 * np.sin(x / 300)]) for start in np.arange(-side, side, 56)]
    strips = shapely.buffer(shapely.linestrings(np.array(lines) + ORIGIN), 3, cap_style="flat", join_style="mitre")
    _write_with_parcels(directory, count, strips)


def write_holes(directory: Path, count: int) -> None:
    """Parcels against one polygon with a hole for every ten of them."""
    sampled_parcels = np.random.default_rng(2).choice(make_cadastre(count, 2), count // 10, replace=False)
    hole_rings = shapely.get_exterior_ring(shapely.buffer(shapely.centroid(sampled_parcels), 6, quad_segs=3))
    extent = shapely.box(*(ORIGIN - 50), *(ORIGIN + _compute_side_m(count) + 50))
    _write_with_parcels(directory, count, np.array([shapely.Polygon(extent.exterior, hole_rings)]))


def write_editions(directory: Path, count: int) -> None:
    """Two editions of one cadastre, in which one vertex in twenty has moved by up to 5 cm."""

    def perturb_vertices(xy: np.ndarray) -> np.ndarray:
        coordinate_hash = np.sin(xy @ [12.9, 78.2])[:, None] * [4e4, 7e4] % 1  # equal for shared vertices
        return xy + np.where(coordinate_hash[:, :1] < 0.05, (coordinate_hash - [0.025, 0.5]) * [2, 0.1], 0)

    _write_with_parcels(directory, count, shapely.transform(make_cadastre(count, 1), perturb_vertices))


def _write_raster(path: Path, cells_per_side: int, cell_m: float, seed: int) -> None:
    """Write classes in blocks of 12 × 12 cells, whose offset depends on `seed`."""
    rng, top = np.random.default_rng(seed), ORIGIN[1] + cells_per_side * cell_m
    blocks = np.arange(cells_per_side // 12 + 2) * 12 * cell_m
    coarse = _sample_classes(ORIGIN[0] + blocks, top - blocks[:, None], rng).astype("uint8")
    block_indices = (np.arange(cells_per_side) + 5 * seed % 12) // 12
    grid = {
        "width": cells_per_side,
        "height": cells_per_side,
        "crs": "EPSG:5186",
        "transform": Affine(cell_m, 0, ORIGIN[0], 0, -cell_m, top),
    }
    layout = {"tiled": True, "blockxsize": 512, "blockysize": 512, "compress": "deflate"}
    with rasterio.open(path, "w", "GTiff", count=1, dtype="uint8", nodata=255, **grid, **layout) as raster:
        raster.write(coarse[:, block_indices][block_indices], 1)


def write_rasters(directory: Path, count: int) -> None:
    """Two rasters on one grid of 2 m cells."""
    for seed, name in enumerate(("source", "target")):
        _write_raster(directory / f"{name}.tif", round(count**0.5), 2, seed)


def write_cells(directory: Path, count: int) -> None:
    """Parcels against a raster of 5 m cells."""
    _write_layer(directory / "source.parquet", make_cadastre(count, 1))
    _write_raster(directory / "target.tif", int(_compute_side_m(count) / 5), 5, 1)
