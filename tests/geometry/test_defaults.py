"""Antimeridian, curves, M coordinates, datum shifts and sidecar files. All inputs are synthetic."""

import re
from pathlib import Path

import geopandas as gpd
import numpy as np
import pyarrow as pa
import pyproj
import pytest
import rasterio
import shapely

import parcelwalk
from parcelwalk.classify.images.layers import PixelGeometries
from parcelwalk.errors import InputError
from parcelwalk.geometry.grid import RasterGrid, Window
from parcelwalk.geometry.projection import compute_areas_m2
from parcelwalk.io.read.antimeridian import join_wkb, split_wkb
from parcelwalk.io.read.conversion import convert_to_simple_features, polygonize_closed_lines
from parcelwalk.io.read.geometry_columns import _parse_wkt
from parcelwalk.io.write.layers import write_layer
from parcelwalk.io.write.staging import stage_file

RING = [(179.99, -17), (-179.99, -17), (-179.99, -16.99), (179.99, -16.99)]
BESSEL = "+proj=tmerc +lat_0=38 +lon_0=127 +x_0=200000 +y_0=500000 +ellps=bessel +units=m"


def test_only_one_module_builds_transformers():
    root = Path(parcelwalk.__file__).parent
    pattern = re.compile(
        r"Transformer(Group)?(\.from_|\()|\bProj\(|\.to_crs\(|(from|import) rasterio\.warp|import warp"
    )
    assert [path.name for path in root.rglob("*.py") if pattern.search(path.read_text())] == ["transforms.py"]


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857", "EPSG:3460"])
@pytest.mark.parametrize("use_kernels", [True, False])
def test_area_across_antimeridian(crs, use_kernels):
    polygon = gpd.GeoSeries([shapely.Polygon(RING)], crs=4326).to_crs(crs)[0]
    expected = abs(pyproj.Geod(ellps="WGS84").polygon_area_perimeter(*zip(*RING, strict=True))[0])
    areas = compute_areas_m2(split_wkb(pa.array([polygon.wkb]), crs), crs, use_kernels=use_kernels)
    assert areas == pytest.approx([expected], rel=3e-3)


def test_split_keeps_holes_and_join_restores_the_polygon():
    hole = [(-179.998, -16.998), (-179.996, -16.998), (-179.996, -16.996), (-179.998, -16.996)]
    split = split_wkb(pa.array([shapely.Polygon(RING, [hole]).wkb, None]), "EPSG:4326")
    joined = shapely.from_wkb(join_wkb(split, "EPSG:4326")[0].as_py())
    assert joined.area == pytest.approx(2e-4 - 4e-6)
    assert joined.bounds == pytest.approx((179.99, -17, 180.01, -16.99))


@pytest.mark.parametrize("bounds", [(-180, -90, 180, 90), (-180, 0, 180, 10), (-179, -60, 179, 80), (-100, 0, 100, 5)])
def test_wide_planar_boxes_are_unchanged(bounds):
    wkb = pa.array([shapely.box(*bounds).wkb])
    assert split_wkb(wkb, "EPSG:4326") == wkb


def test_labels_across_antimeridian_cover_their_pixels():
    grid = RasterGrid(rasterio.CRS.from_epsg(4326), rasterio.Affine(0.01, 0, 179.98, 0, -0.01, -16.99), 1, 4)
    geometries = shapely.from_wkb(split_wkb(pa.array([shapely.Polygon(RING).wkb]), "EPSG:4326").to_pylist())
    assert PixelGeometries(geometries, "EPSG:4326", grid).rasterize_window(
        Window(left=0, top=0, right=4, bottom=1), np.array([0])
    ).tolist() == [[-1, 0, 0, -1]]


def test_unknown_datum_shift_is_rejected(tmp_path):
    grid, point = RasterGrid(rasterio.CRS.from_epsg(5186), rasterio.Affine.identity(), 1, 1), shapely.Point(2e5, 5e5)
    with pytest.raises(InputError, match="no shift is known"):
        PixelGeometries(np.array([point]), BESSEL, grid)
    with pytest.raises(InputError, match="no shift is known"):
        write_layer(tmp_path / "a.geojson", pa.table({"geometry": [point.wkb]}), crs=BESSEL)


def test_curves_in_wkt_and_wkb_are_linearized():
    geometries = _parse_wkt(pa.array(["CURVEPOLYGON(CIRCULARSTRING(0 0,2 0,0 0))", "POINT (1 2)"]))
    assert shapely.area(geometries) == pytest.approx([np.pi, 0], rel=2e-3)
    arc = bytes.fromhex("010800000003000000") + np.array([0, 0, 1, 1, 2, 0], "<f8").tobytes()
    lengths = shapely.length(shapely.from_wkb(convert_to_simple_features(pa.array([None, arc])).to_pylist()))
    assert lengths == pytest.approx([np.nan, np.pi], rel=2e-3, nan_ok=True)


@pytest.mark.parametrize("flavor", ["iso", "extended"])
def test_m_coordinates_are_removed(flavor):
    wkb = pa.array(shapely.to_wkb(shapely.from_wkt(["POINT M (1 2 9)", "POINT ZM (1 2 3 9)", None]), flavor=flavor))
    converted = shapely.from_wkb(convert_to_simple_features(wkb).to_pylist())
    assert shapely.to_wkt(converted).tolist() == ["POINT (1 2)", "POINT Z (1 2 3)", None]


def test_only_closed_lines_become_polygons():
    lines = shapely.from_wkt(["LINESTRING (0 0, 1 0, 1 1, 0 0)", "LINESTRING (0 0, 1 0, 1 1)"])
    converted = shapely.from_wkb(polygonize_closed_lines(pa.array(shapely.to_wkb(lines))).to_pylist())
    assert [geometry.geom_type for geometry in converted] == ["Polygon", "LineString"]


def test_overwrite_removes_only_stale_sidecars(tmp_path):
    for name in ("a.gpkg", "a.gpkg-wal", "a.gpkg-shm", "a.gpkg.ovr", "a.gpkg.bak", "a.qml"):
        (tmp_path / name).write_text("old")
    with stage_file(tmp_path / "a.gpkg") as path:
        path.write_text("new")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.gpkg", "a.gpkg.bak", "a.qml"]
