import numpy as np
import pytest
import shapely
from overlay_inputs import Layer, OverlayRun, Raster, convert_to_crs, make_voronoi_parcels
from shapely import box

from parcelwalk.errors import InputError
from parcelwalk.match.overlay import tiles


def make_point_layer(coordinates, classes=None, **options):
    return Layer(convert_to_crs(shapely.points(coordinates)), classes, kind="points", **options)


@pytest.mark.parametrize("is_source", [True, False])
def test_points_on_corners_and_shared_edges_count_once(is_source, monkeypatch):
    monkeypatch.setattr(tiles, "TILE_LOAD", 6000)
    polygons = make_voronoi_parcels(100, 1)
    coordinates = shapely.get_coordinates(shapely.segmentize(polygons, 70))
    sides = make_point_layer(coordinates, ["p"] * len(coordinates)), Layer(convert_to_crs(polygons))
    result = OverlayRun(*(sides if is_source else sides[::-1]))
    assert result.pairing.unit == "count"
    assert sum(result.cells.values()) == len(coordinates)
    assert len(result.files) > 2


def test_point_in_polygon_matches_geos():
    polygons, coordinates = (
        shapely.buffer(make_voronoi_parcels(60, 1), -9),
        np.random.default_rng(0).random((500, 2)) * 1000,
    )
    point_indices, polygon_indices = shapely.STRtree(polygons).query(shapely.points(coordinates), "within")
    result = OverlayRun(make_point_layer(coordinates), Layer(convert_to_crs(polygons, 4326), crs=4326))
    assert (
        result.main_pairs
        == result.cells.keys()
        == {(str(point), str(polygon)) for point, polygon in zip(point_indices, polygon_indices, strict=True)}
    )
    assert result.source.dropped_counts == {"no overlap": 500 - len(point_indices)}


def test_point_weight_is_divided_among_containing_polygons():
    zones = Layer(convert_to_crs([box(0, 0, 20, 20), box(0, 0, 20, 20), box(10, 0, 30, 20)]), list("xxy"))
    result = OverlayRun(make_point_layer([(15, 5), (25, 5)], list("ab"), weights=[6, 5]), zones)
    assert result.cells == pytest.approx({("a", "x"): 4, ("a", "y"): 2, ("b", "y"): 5})


def test_points_get_the_class_of_their_cell():
    raster = Raster(np.array([[1, 2], [3, 9]], "int16"), nodata=9)
    result = OverlayRun(make_point_layer([(5, 95), (10, 95), (5, 85), (15, 85), (50, 50)], list("aabbb")), raster)
    assert result.cells == {("a", "1"): 1, ("a", "2"): 1, ("b", "3"): 1}
    assert result.source.dropped_counts == {"no overlap": 2}


def test_two_point_layers_are_rejected():
    with pytest.raises(InputError, match="--key"):
        OverlayRun(make_point_layer([(0, 0)]), make_point_layer([(0, 0)]))


def test_polygon_weights_are_rejected_against_points():
    with pytest.raises(InputError, match="column of the points"):
        OverlayRun(Layer(convert_to_crs([box(0, 0, 9, 9)]), weights=[6]), make_point_layer([(5, 5)]))
