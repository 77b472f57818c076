"""Synthetic layers and rasters for the overlay tests, and reference results computed with GEOS."""

import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyproj
import rasterio
import shapely
from affine import Affine

from parcelwalk.core.parallel import map_sequentially
from parcelwalk.core.records import Inputs, Side
from parcelwalk.match.overlay.run import run_overlay

X, Y = 200_000, 550_000


def convert_to_crs(geometry, crs=5186):
    """Convert `geometry`, in metres from the origin (X, Y) in Seoul, to `crs`."""
    geometry = shapely.transform(geometry, lambda xy: xy + np.array([X, Y]))
    if crs == 5186:
        return geometry
    return shapely.transform(
        geometry, pyproj.Transformer.from_crs(5186, crs, always_xy=True).transform, interleaved=False
    )


def make_voronoi_parcels(count, seed, side=1000):
    """Return `count` polygons that partition a square of `side` metres."""
    frame, seeds = shapely.box(0, 0, side, side), np.random.default_rng(seed).random((count, 2)) * side
    cells = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(seeds), extend_to=frame))
    return shapely.intersection(cells, frame)


def make_star_polygon(rng, vertex_count, radius, centre=(0, 0), roughness=0.6):
    angles = (np.arange(vertex_count) + rng.random(vertex_count) * 0.9) * 2 * np.pi / vertex_count
    radii = radius * (1 - roughness * rng.random(vertex_count))
    return shapely.Polygon(np.column_stack([radii * np.cos(angles), radii * np.sin(angles)]) + centre)


@dataclass
class Layer:
    """A synthetic vector input. If `classes` is None, each feature's class is its index."""

    geometries: list
    classes: list | None = None
    crs: object = 5186
    rows: list | None = None
    weights: list | None = None
    kind: str = "polygons"

    def write_side(self, name, directory):
        rows = self.rows or list(range(1, len(self.geometries) + 1))
        classes = range(len(rows)) if self.classes is None else self.classes
        columns = {
            "row": rows,
            name: pa.array([code if code is None else str(code) for code in classes], pa.string()),
            "geometry": pa.array([getattr(geometry, "wkb", geometry) for geometry in self.geometries], pa.binary()),
        } | ({"weight": pa.array(self.weights, pa.float64())} if self.weights else {})
        path = directory / f"{name}.parquet"
        pq.write_table(pa.table(columns), path, row_group_size=500)
        crs = self.crs and pyproj.CRS(self.crs).to_wkt()
        return Side(
            side=name, name=path.name, kind=self.kind, path=path, columns=(*columns,), crs=crs, read_count=max(rows)
        )


@dataclass
class Raster:
    cells: np.ndarray
    transform: Affine = Affine(10, 0, X, 0, -10, Y + 100)  # noqa: RUF009
    crs: object = 5186
    nodata: float | None = None
    mask: np.ndarray | None = None

    def write_geotiff(self, path):
        height, width = self.cells.shape
        crs = pyproj.CRS(self.crs).to_wkt()
        with rasterio.open(
            path, "w", "GTiff", width, height, 1, crs, self.transform, self.cells.dtype, self.nodata
        ) as dataset:
            dataset.write(self.cells, 1)
            if self.mask is not None:
                dataset.write_mask(self.mask)
        return path

    def write_side(self, name, directory):
        path = self.write_geotiff(directory / f"{name}.tif")
        return Side(side=name, name=path.name, kind="raster", path=path, crs=pyproj.CRS(self.crs).to_wkt())

    def to_layer(self):
        rows, columns = np.nonzero(self.cells != self.nodata)
        corners = [
            np.column_stack(self.transform @ (columns + x, rows + y)) for x, y in [(0, 0), (1, 0), (1, 1), (0, 1)]
        ]
        return Layer(shapely.polygons(np.stack(corners, axis=1)), self.cells[rows, columns], self.crs)


def write_inputs(source, target, directory):
    return Inputs(
        mode="overlay", source=source.write_side("source", directory), target=target.write_side("target", directory)
    )


class OverlayRun:
    """Runs an overlay and asserts its invariants. `cells` maps each (source class, target class) to its weight."""

    def __init__(self, source, target, mapper=map_sequentially):
        with tempfile.TemporaryDirectory() as directory:
            pairing = run_overlay(write_inputs(source, target, Path(directory)), Path(directory), mapper)
            self.files = [pq.read_table(path).to_pylist() for path in pairing.pair_paths]
        self.pairing, self.source, self.target = pairing, pairing.source, pairing.target
        self.pairs = [row for file in self.files for row in file]
        self.cells = self.sum_by_class_pair("weight")
        assert abs(sum(self.cells.values()) - pairing.total_weight) <= 1e-9 * pairing.total_weight
        for statistics in (self.source, self.target):
            assert statistics.read_count == statistics.used_count + sum(statistics.dropped_counts.values())
        file_counts = Counter(row for file in self.files for row in {pair["source_row"] for pair in file} - {None})
        assert set(file_counts.values()) <= {1}

    def sum_by_class_pair(self, column):
        cells = Counter()
        for row in self.pairs:
            cells[row["source"], row["target"]] += row[column]
        return dict(cells)

    @property
    def main_pairs(self):
        return {(row["source"], row["target"]) for row in self.pairs if row["is_main"]}


def compute_faces(layer):
    """Return the planar faces of `layer` as (class, face, share). Distinct faces do not overlap."""
    geometries = np.array(layer.geometries)
    classes = range(len(geometries)) if layer.classes is None else layer.classes
    if abs(shapely.union_all(geometries).area / shapely.area(geometries).sum() - 1) < 1e-11:
        return [(str(code), geometry, 1) for code, geometry in zip(classes, geometries, strict=True)]
    polygons = shapely.get_parts(shapely.polygonize(shapely.get_parts(shapely.union_all(shapely.boundary(geometries)))))
    face_indices, geometry_indices = shapely.STRtree(geometries).query(shapely.point_on_surface(polygons), "within")
    depths = np.bincount(face_indices)
    return [
        (str(classes[geometry_index]), polygons[face_index], 1 / depths[face_index])
        for face_index, geometry_index in zip(face_indices, geometry_indices, strict=True)
    ]


def overlay_with_geos(source, target):
    source_faces, target_faces, cells = compute_faces(source), compute_faces(target), Counter()
    for i, j in shapely.STRtree([face[1] for face in target_faces]).query([face[1] for face in source_faces]).T:
        cells[source_faces[i][0], target_faces[j][0]] += (
            source_faces[i][1].intersection(target_faces[j][1]).area * source_faces[i][2] * target_faces[j][2]
        )
    return {classes: area for classes, area in cells.items() if area > 0}


def assert_weights_close(actual, expected, tolerance=1e-9):
    """Assert that no weight differs by more than `tolerance` times the largest expected weight."""
    max_error = max(abs(actual.get(key, 0) - expected.get(key, 0)) for key in actual.keys() | expected.keys())
    assert max_error <= tolerance * max(expected.values())
