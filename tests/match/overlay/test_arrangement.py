"""Layers that overlap themselves heavily, against a brute-force GEOS arrangement."""

import numpy as np
import pytest
import shapely
from overlay_inputs import (
    Layer,
    OverlayRun,
    Raster,
    assert_weights_close,
    compute_faces,
    convert_to_crs,
    make_star_polygon,
    make_voronoi_parcels,
    overlay_with_geos,
)

from parcelwalk.errors import InputError
from parcelwalk.match.overlay import arrangement, overlap_corrections, tiles


def make_geometries(name, count=12, seed=0):
    rng = np.random.default_rng(seed)
    centers = rng.random((count, 2)) * 100
    if name == "buffers":
        geometries = shapely.buffer(shapely.points(centers), 60, quad_segs=4)
    elif name == "stack":
        geometries = [shapely.box(index, 0, index + 70, 90) for index in range(count)]
    elif name == "nested":
        geometries = shapely.buffer(shapely.Point(centers[0]), np.linspace(5, 80, count), quad_segs=4)
    elif name == "lattice":
        hulls = shapely.convex_hull(shapely.multipoints(rng.integers(0, 5, (count, 4, 2)) * 20.0))
        geometries = hulls[shapely.area(hulls) > 0]
    else:
        geometries = [
            make_star_polygon(rng, 9, 40, center).difference(make_star_polygon(rng, 4, 9, center))
            for center in centers * (1, 6)
        ]
    return convert_to_crs([*geometries, geometries[0]])


@pytest.fixture
def force_arrangement(monkeypatch):
    monkeypatch.setattr(overlap_corrections, "_MAX_MEAN_OVERLAPS", 0)


@pytest.mark.usefixtures("force_arrangement")
@pytest.mark.parametrize("name", ["buffers", "stack", "nested", "lattice", "holes"])
def test_polygons_and_rasters_match_geos(name, monkeypatch):
    monkeypatch.setattr(tiles, "TILE_LOAD", 400)
    layer, parcels = Layer(make_geometries(name)), Layer(convert_to_crs(make_voronoi_parcels(9, 1, 100)))
    raster = Raster(np.random.default_rng(0).integers(1, 4, (6, 6)).astype("uint8"))
    for other in (parcels, Layer(make_geometries(name, 6, 1)), raster):
        expected = overlay_with_geos(layer, raster.to_layer() if other is raster else other)
        result = OverlayRun(layer, other)
        assert_weights_close(result.cells, expected)
        assert result.cells.keys() == {pair for pair, area in expected.items() if area > 1e-7}
        assert_weights_close(OverlayRun(other, layer).cells, {pair[::-1]: area for pair, area in expected.items()})
    result = OverlayRun(layer, parcels)
    assert result.source.size == pytest.approx(shapely.union_all(layer.geometries).area)
    overlapped_area = sum(face.area * share for _, face, share in compute_faces(layer) if share < 1)
    assert result.source.metadata["covered_twice_m2"] == pytest.approx(overlapped_area, abs=0.01)


def test_points_are_shared_among_the_buffers_that_contain_them():
    buffers = make_geometries("buffers", 60)
    points = convert_to_crs(shapely.points(np.random.default_rng(1).random((40, 2)) * 100))
    contains = shapely.contains(buffers[:, None], points)
    expected = {(str(row), str(column)): 1 / contains[:, column].sum() for row, column in np.argwhere(contains)}
    assert OverlayRun(Layer(buffers), Layer(points, kind="points")).cells == pytest.approx(expected)


@pytest.mark.parametrize("is_reversed", [False, True])
def test_values_and_evidence_equal_those_of_piecewise_corrections(monkeypatch, is_reversed):
    layers = [Layer(make_geometries("buffers", 5), weights=[1, 2, 3, 4, 5, 6]), Layer(make_geometries("buffers", 4, 1))]
    results = []
    for max_mean_overlaps in (1000, 0):
        monkeypatch.setattr(overlap_corrections, "_MAX_MEAN_OVERLAPS", max_mean_overlaps)
        results.append(OverlayRun(*(layers[::-1] if is_reversed else layers)))
    expected, actual = results
    assert_weights_close(actual.cells, expected.cells)
    assert_weights_close(actual.sum_by_class_pair("parcels"), expected.sum_by_class_pair("parcels"))
    assert actual.main_pairs == expected.main_pairs


def test_600_stacked_rectangles_cover_their_union_once():
    stack = Layer(convert_to_crs([shapely.box(index, 0, index + 999, 9) for index in range(600)]))
    result = OverlayRun(stack, Layer(convert_to_crs([shapely.box(-9, -9, 2000, 20)])))
    assert result.pairing.total_weight == pytest.approx(1598 * 9, rel=1e-9)
    assert result.cells["0", "0"] == pytest.approx(9 * (sum(1 / np.arange(1, 600)) + 400 / 600), rel=1e-9)


def test_arrangement_above_the_limit_is_rejected(monkeypatch):
    monkeypatch.setattr(arrangement, "MAX_TRAPEZOIDS", 100)
    with pytest.raises(InputError, match=r"source\.parquet: .* more than 100 trapezoids"):
        OverlayRun(Layer(make_geometries("buffers", 60)), Layer(convert_to_crs(make_voronoi_parcels(9, 1, 100))))
