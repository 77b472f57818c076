import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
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
from shapely import box

from parcelwalk.core import job_mapping
from parcelwalk.geometry.rtree import RTree
from parcelwalk.geometry.wkb import decode_wkb
from parcelwalk.match.overlay import chunks, tiles

seeds = st.integers(0, 10**6)
ENCLOSING_LAYER = Layer(convert_to_crs([box(-900, -900, 2000, 2000)]), ["x"])


def assert_matches_geos(source, target):
    result = OverlayRun(source, target)
    assert_weights_close(result.cells, overlay_with_geos(source, target))
    return result


def make_irregular_polygon(rng):
    geometry = make_star_polygon(rng, rng.choice([3, 5, 12, 60, 400]), 100, rng.random(2) * 150)
    for _ in range(rng.integers(4)):
        geometry = geometry.symmetric_difference(make_star_polygon(rng, 7, 30, rng.random(2) * 200))
    return geometry.reverse() if rng.random() < 0.5 else geometry


@settings(max_examples=10)
@given(seeds)
def test_holes_parts_windings_and_overlaps_agree_with_geos(seed):
    rng = np.random.default_rng(seed)
    assert_matches_geos(
        *(Layer(convert_to_crs([make_irregular_polygon(rng) for _ in range(rng.integers(2, 5))])) for _ in range(2))
    )


@settings(max_examples=10)
@given(seeds)
def test_shared_and_vertical_edges_agree_with_geos(seed):
    rng = np.random.default_rng(seed)

    def make_layer():
        hulls = shapely.convex_hull(shapely.multipoints(rng.integers(0, 5, (8, 4, 2)) * 10.0))
        return Layer(convert_to_crs([*hulls[shapely.area(hulls) > 0], box(0, 0, 20, 20)]))

    source, target = make_layer(), make_layer()
    result = assert_matches_geos(source, target)
    assert result.cells.keys() == {pair for pair, area in overlay_with_geos(source, target).items() if area > 1e-6}
    overlapped_area = sum(face.area * share for _, face, share in compute_faces(source) if share < 1)
    assert result.source.metadata["covered_twice_m2"] == pytest.approx(overlapped_area, abs=0.01)
    assert result.source.size == pytest.approx(shapely.union_all(source.geometries).area)


def test_every_wkb_variant_has_the_same_area():
    geometry = convert_to_crs(box(0, 0, 30, 20).difference(box(5, 5, 10, 10)))
    geometry_z = shapely.force_3d(geometry, 7)
    geometry_m = shapely.from_wkt(geometry_z.wkt.replace("POLYGON Z", "POLYGON M"))
    line = shapely.LineString(geometry.exterior.coords)
    nested = shapely.GeometryCollection(
        [line, shapely.GeometryCollection([shapely.MultiPolygon([geometry])]), geometry]
    )
    values = [
        shapely.to_wkb(geometry_z, flavor="iso"),
        shapely.to_wkb(geometry_m, flavor="iso"),
        shapely.to_wkb(shapely.set_srid(geometry_z, 5186), include_srid=True),
        shapely.to_wkb(geometry, byte_order=0),
        shapely.MultiPolygon([geometry.reverse()]).wkb,
        shapely.segmentize(geometry, 0.7).wkb,
        nested.wkb,
    ]
    decoded = decode_wkb(pa.array([b"", *values]).slice(1))
    assert decoded.geometries.compute_measures().areas == pytest.approx([575] * len(values))
    assert not decoded.is_repaired.any()


@given(seeds)
def test_exactly_the_invalid_geometries_are_repaired(seed):
    rng = np.random.default_rng(seed)
    geometries = convert_to_crs(
        shapely.polygons(rng.integers(0, rng.choice([4, 50]), (100, rng.integers(3, 8), 2)).astype(float))
    )
    decoded = decode_wkb(pa.array(shapely.to_wkb(geometries)))
    assert (decoded.is_repaired == ~shapely.is_valid(geometries)).all()
    assert decoded.geometries.compute_measures().areas == pytest.approx(
        shapely.area(shapely.make_valid(geometries, method="structure"))
    )


def test_corrupt_wkb_has_no_area():
    wkb = convert_to_crs(box(0, 0, 1, 1)).wkb
    values = [wkb[:length] for length in range(len(wkb))] + [wkb[:9] + b"\xff" * 84, wkb[:5] + b"\xff" * 88]
    assert not decode_wkb(pa.array(values)).geometries.compute_measures().areas.any()


def test_every_row_is_used_or_dropped_with_a_reason():
    bow_tie = shapely.Polygon([(0, 0), (20, 20), (20, 0), (0, 20)])
    overlapping_parts = shapely.MultiPolygon([box(30, 0, 50, 10), box(40, 0, 60, 10)])
    line, distant, touching = shapely.LineString([(0, 0), (5, 5)]), box(5000, 0, 5010, 10), box(2000, 0, 2010, 10)
    geometries = convert_to_crs(
        [bow_tie, overlapping_parts, box(0, 50, 9, 59), None, line, shapely.Polygon(), distant, touching]
    )
    result = OverlayRun(Layer(geometries, ["a", "b", None, *"ccccc"]), ENCLOSING_LAYER)
    assert result.cells == pytest.approx({("a", "x"): 200, ("b", "x"): 300})
    assert result.source.dropped_counts == {"blank class": 1, "no geometry": 1, "no area": 2, "no overlap": 2}
    assert result.source.metadata == {"repaired": 2, "covered_twice_m2": 0, "alone_m2": 200}
    assert result.target.metadata["alone_m2"] == 2900**2 - 500


def test_row_with_two_classes_divides_its_area_and_counts_once():
    source = Layer(
        convert_to_crs([box(0, 0, 10, 10), box(10, 0, 20, 10), box(10, 0, 20, 10)]), list("aab"), rows=[1, 2, 2]
    )
    result = OverlayRun(source, ENCLOSING_LAYER)
    assert result.cells == pytest.approx({("a", "x"): 150, ("b", "x"): 50})
    assert (result.source.read_count, result.source.used_count) == (2, 2)


def test_identical_geometries_on_both_sides_count_as_one_parcel():
    duplicates = Layer(convert_to_crs([box(0, 0, 30, 30)] * 600), [index % 3 == 0 for index in range(600)])
    result = OverlayRun(duplicates, duplicates)
    assert result.cells["False", "True"] == pytest.approx(900 * 2 / 9)
    assert sum(result.sum_by_class_pair("parcels").values()) == pytest.approx(1)
    assert result.source.metadata["covered_twice_m2"] == 900


def test_district_polygon_over_its_parcels_gets_half_the_area():
    source = Layer(
        convert_to_crs([*make_voronoi_parcels(2000, 1), box(0, 0, 1000, 1000)]), ["parcel"] * 2000 + ["district"]
    )
    result = OverlayRun(source, Layer(convert_to_crs(make_voronoi_parcels(500, 2)), ["x"] * 500))
    assert result.cells == pytest.approx({("parcel", "x"): 5e5, ("district", "x"): 5e5}, rel=1e-9)


def make_large_geometries():
    rng, angles = np.random.default_rng(0), np.linspace(0, 80 * np.pi, 2000)
    rings = shapely.buffer(shapely.Point(500, 500), np.arange(480, 0, -8.0))
    return {
        "ragged": [make_star_polygon(rng, 5000, 500, (500, 500), 0.2)],
        "holes": [
            shapely.Polygon(
                box(0, 0, 990, 990).exterior,
                [hole.exterior for hole in shapely.buffer(make_voronoi_parcels(300, 5, 990), -4)],
            )
        ],
        "roads": shapely.buffer(shapely.linestrings(rng.random((12, 2, 2)) * 1000), 2, cap_style="flat"),
        "spiral": [shapely.LineString(500 + 2 * angles[:, None] * np.c_[np.cos(angles), np.sin(angles)]).buffer(3, 2)],
        "nested": [shapely.MultiPolygon(list(shapely.difference(rings[::2], rings[1::2])))],
    }


@pytest.mark.parametrize("name", ["ragged", "holes", "roads", "spiral", "nested"])
def test_large_geometries_agree_with_geos_on_either_side(name, monkeypatch):
    monkeypatch.setattr(tiles, "TILE_LOAD", 4000)
    large, parcels = (
        Layer(convert_to_crs(make_large_geometries()[name])),
        Layer(convert_to_crs(make_voronoi_parcels(60, 1))),
    )
    expected = overlay_with_geos(large, parcels)
    assert_weights_close(OverlayRun(large, parcels).cells, expected)
    assert_weights_close(
        OverlayRun(parcels, large).cells,
        {(target_class, source_class): area for (source_class, target_class), area in expected.items()},
    )


def test_result_is_independent_of_tiling_and_execution_order(monkeypatch):
    def map_reversed_and_repeated(function, partitions):
        with ThreadPoolExecutor(2) as pool:
            unpickled = pickle.loads(pickle.dumps([*partitions, *partitions][::-1]))
            return pickle.loads(pickle.dumps(list(pool.map(function, unpickled))[::-1][: len(partitions)]))

    rng = np.random.default_rng(0)
    source = Layer(
        convert_to_crs([*make_voronoi_parcels(1200, 1), *shapely.buffer(make_voronoi_parcels(40, 3), -30)]),
        rng.integers(4, size=1240),
    )
    target = Layer(convert_to_crs(make_voronoi_parcels(900, 2), 5179), rng.integers(4, size=900), 5179)
    untiled = OverlayRun(source, target)
    monkeypatch.setattr(tiles, "TILE_LOAD", 12_000)
    monkeypatch.setattr(chunks, "CHUNK_ROWS", 500)
    monkeypatch.setattr(job_mapping, "JOBS_PER_PARTITION", 2)
    tiled = OverlayRun(source, target)
    assert len(tiled.files) > 4
    assert tiled.cells == pytest.approx(untiled.cells, rel=1e-6)
    assert tiled.sum_by_class_pair("parcels") == pytest.approx(untiled.sum_by_class_pair("parcels"), rel=1e-6)
    main_rows = [
        {(row["source_row"], row["target_row"]) for row in run.pairs if row["is_main"]} for run in (untiled, tiled)
    ]
    assert main_rows[0] == main_rows[1]
    assert tiled.source.metadata == pytest.approx(untiled.source.metadata, abs=1)
    assert OverlayRun(source, target, map_reversed_and_repeated).files == tiled.files


def test_finer_side_determines_the_sample_size():
    parcels, zones = (
        Layer(convert_to_crs(make_voronoi_parcels(400, 1)), ["a"] * 400),
        Layer(convert_to_crs(make_voronoi_parcels(3, 2)), ["x"] * 3),
    )
    for sides in ((parcels, zones), (zones, parcels)):
        assert sum(OverlayRun(*sides).sum_by_class_pair("parcels").values()) == pytest.approx(400, rel=0.005)


def test_slivers_keep_their_area_and_count_as_no_observation():
    geometries = make_voronoi_parcels(300, 1, 500)
    shifted = shapely.transform(geometries, lambda xy: xy + 0.5)
    result = OverlayRun(Layer(convert_to_crs([*geometries, box(500, 0, 530, 30)])), Layer(convert_to_crs(shifted)))
    assert sum(result.cells.values()) > 499.5**2
    assert result.main_pairs == {(str(index), str(index)) for index in range(300)}
    assert {pair for pair, parcels in result.sum_by_class_pair("parcels").items() if parcels} == result.main_pairs


def test_main_class_has_the_largest_total_overlap():
    target = Layer(convert_to_crs([box(0, 0, 40, 50), box(40, 0, 65, 50), box(65, 0, 100, 50)]), list("xyy"))
    result = OverlayRun(Layer(convert_to_crs([box(0, 0, 100, 50), box(1, 1, 1.5, 1.5)]), list("ab")), target)
    assert {(row["target"], row["target_row"]) for row in result.pairs if row["is_main"]} == {("y", 3), ("x", 1)}


def test_weight_is_distributed_by_area():
    source = Layer(convert_to_crs([box(0, 0, 40, 10), box(0, 20, 9, 29)]), list("ab"), weights=[80, None])
    result = OverlayRun(source, Layer(convert_to_crs([box(0, 0, 10, 30), box(10, 0, 30, 30)]), list("xy")))
    assert result.cells == pytest.approx({("a", "x"): 20, ("a", "y"): 40})
    assert result.source.dropped_counts == {"blank weight": 1}


@pytest.mark.parametrize("load", [10, 10**6])
def test_overlapping_features_keep_their_values(monkeypatch, load):
    monkeypatch.setattr(tiles, "TILE_LOAD", load)
    duplicated, overlapping = box(0, 0, 60, 100), box(40, 0, 100, 100)
    geometries, rows = (
        convert_to_crs([duplicated, duplicated, duplicated, overlapping]),
        [1, 2, 2, 3],
    )  # row 2 has two classes
    weighted = Layer(geometries, list("aabc"), rows=rows, weights=[6, 24, 24, 60])
    zones = Layer(convert_to_crs([box(0, 0, 50, 100), box(50, 0, 100, 100), box(90, 0, 100, 100)]), list("xyz"))
    expected = {("a", "x"): 15, ("a", "y"): 3, ("b", "x"): 10, ("b", "y"): 2, ("c", "x"): 10, ("c", "y"): 45}
    expected["c", "z"] = 5
    result = OverlayRun(weighted, zones)
    assert result.cells == pytest.approx(expected)
    assert result.source.matched_size == pytest.approx(10_000)
    assert OverlayRun(zones, weighted).cells == pytest.approx({pair[::-1]: value for pair, value in expected.items()})
    assert OverlayRun(weighted, Raster(np.ones((10, 10), "uint8"))).pairing.total_weight == pytest.approx(90)


def test_distant_rtree_queries_are_not_batched():
    coordinates = np.random.default_rng(0).random((100_000, 2))
    boxes = np.hstack([coordinates, coordinates + 1e-3])
    index, seconds = RTree(boxes), []
    for queries in (index.boxes[:1], index.boxes, boxes):
        start = time.thread_time()
        index.find_candidates(queries)
        seconds.append(time.thread_time() - start)
    assert seconds[2] < 40 * seconds[1]
