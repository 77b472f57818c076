import numpy as np
import pyproj
import pytest
import rasterio
import shapely
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st
from overlay_inputs import (
    Layer,
    OverlayRun,
    Raster,
    X,
    Y,
    assert_weights_close,
    convert_to_crs,
    make_star_polygon,
    make_voronoi_parcels,
    overlay_with_geos,
    write_inputs,
)
from shapely import box

from parcelwalk.errors import InputError
from parcelwalk.geometry.raster import alignment
from parcelwalk.geometry.raster.disagreement import write_mismatch_raster
from parcelwalk.geometry.raster.writers import reclassify_raster
from parcelwalk.match.overlay import raster_statistics, tiles

seeds = st.integers(0, 10**6)


def make_random_raster(rng, shape=(10, 12), dtype="uint8", **options):
    return Raster(rng.integers(0, 5, shape).astype(dtype), nodata=4, **options)


@settings(max_examples=10)
@given(seeds)
def test_cell_fractions_agree_with_geos(seed):
    rng = np.random.default_rng(seed)
    rotated = Affine.translation(X, Y + 100) @ Affine.rotation(rng.choice([0, 0, 20])) @ Affine.scale(10, -8)
    raster = make_random_raster(rng, dtype=rng.choice(["uint8", "int16"]), transform=rotated)
    geometries = [make_star_polygon(rng, rng.choice([4, 80]), size, rng.random(2) * 100) for size in (2, 3, 30, 60)]
    layer = Layer(convert_to_crs([*geometries, box(10, 20, 40, 60).difference(box(20, 30, 25, 50))]))
    assert_weights_close(OverlayRun(layer, raster).cells, overlay_with_geos(layer, raster.to_layer()))


def test_a_raster_may_be_the_source_across_tiles_and_windows(monkeypatch):
    monkeypatch.setattr(tiles, "TILE_LOAD", 15_000)
    cells = np.repeat(np.repeat(np.arange(9, dtype="uint8").reshape(3, 3), 800, 0), 800, 1)
    fine, coarse = Affine(0.25, 0, X, 0, -0.25, Y + 600), Affine(200, 0, X, 0, -200, Y + 600)
    layer = Layer(convert_to_crs(make_voronoi_parcels(30, 1, 700)))
    result = OverlayRun(Raster(cells, fine), layer)
    assert_weights_close(result.cells, overlay_with_geos(Raster(cells[::800, ::800], coarse).to_layer(), layer))
    assert not result.pairing.has_rows
    assert result.source.used_count == cells.size
    assert sum(result.sum_by_class_pair("parcels").values()) == pytest.approx(10_000, rel=0.05)  # and not 5,760,000


def test_polygons_are_reprojected_and_distant_ones_dropped():
    layer = Layer([convert_to_crs(box(5, 82, 20, 98), 4326), box(-60, 0, -50, 10)], list("ab"), 4326)
    result = OverlayRun(layer, Raster(np.array([[1, 2], [1, 2]], "uint8")))
    assert result.cells == pytest.approx({("a", "1"): 80, ("a", "2"): 160}, rel=1e-4)
    assert result.source.dropped_counts == {"no overlap": 1}


@settings(max_examples=10)
@given(seeds)
def test_parallel_grids_are_exact(seed):
    rng = np.random.default_rng(seed)
    size, (right, up) = rng.choice([3, 10, 17.5]), rng.choice([0, 4.2, 10], 2)
    transform = (
        Affine(size, 0, X + right, 0, size, Y + 20) if seed % 3 else Affine(size, 0, X + right, 0, -size, Y + 100 + up)
    )
    source, target = make_random_raster(rng), make_random_raster(rng, transform=transform)
    assert_weights_close(OverlayRun(source, target).cells, overlay_with_geos(source.to_layer(), target.to_layer()))


def test_rasters_in_different_crs_are_within_half_a_percent():
    rng = np.random.default_rng(0)
    corner = convert_to_crs(shapely.Point(7, 93), 4326)
    source, target = (
        make_random_raster(rng),
        make_random_raster(rng, transform=Affine(1.3e-4, 0, corner.x, 0, -1e-4, corner.y), crs=4326),
    )
    assert OverlayRun(source, target).cells == pytest.approx(OverlayRun(source, target.to_layer()).cells, rel=5e-3)


@pytest.mark.parametrize(
    ("crs", "transform"), [(4326, Affine(1, 0, 0, 0, -1, 80)), (3031, Affine(1e5, 0, 0, 0, -1e5, 0))]
)
def test_cells_are_weighted_by_ellipsoidal_area(crs, transform):
    raster = make_random_raster(np.random.default_rng(0), (30, 20), crs=crs, transform=transform)
    layer = raster.to_layer()
    expected = OverlayRun(layer, layer).cells
    assert OverlayRun(raster, raster).cells == pytest.approx(expected, rel=1e-3)
    assert OverlayRun(layer, raster).cells == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("crs", [5186, 3857])
def test_global_raster_overlays_a_small_extent(crs):
    world = Raster(np.arange(72, dtype="uint8").reshape(6, 12), Affine(30, 0, -180, 0, -30, 90), 4326)
    result = OverlayRun(Layer(convert_to_crs([box(0, 0, 100, 100)], crs), ["a"], crs), world)
    assert result.cells == pytest.approx({("a", "22"): 10_000}, rel=3e-3)
    small = Raster(np.ones((10, 10), "uint8"))
    assert OverlayRun(small, world).cells == pytest.approx({("1", "22"): 10_000}, rel=3e-3)
    assert OverlayRun(world, small).cells == pytest.approx({("22", "1"): 10_000}, rel=5e-3)


def test_nodata_nan_and_masks_are_missing_and_zero_is_a_class():
    source = Raster(np.array([[0, -0.0, 1, 2, np.nan, -9999, 0.1, 1]], "float32"), nodata=-9999)
    target = Raster(np.array([[-3, -3, 7, 7, 7, 7, 7, 7]], "int8"), mask=np.arange(8)[None] < 7)
    result = OverlayRun(source, target)
    assert result.cells == {("0", "-3"): 200, ("1", "7"): 100, ("2", "7"): 100, ("0.1", "7"): 100}
    assert result.source.dropped_counts == {"nodata": 2, "no overlap": 1}
    assert result.target.dropped_counts == {"nodata": 1, "no overlap": 2}


def test_only_the_overlap_of_a_large_raster_is_read(monkeypatch):
    monkeypatch.setattr(raster_statistics, "MAX_FULL_READ_CELLS", 10)
    result = OverlayRun(Layer(convert_to_crs([box(25, 50, 40, 70)]), ["a"]), Raster(np.ones((10, 10), "uint8")))
    assert result.cells == pytest.approx({("a", "1"): 300})
    assert result.target.size == 400


@pytest.mark.parametrize(
    ("raster", "message"),
    [
        (Raster(np.random.default_rng(0).random((80, 80))), "measurements"),
        (Raster(np.array([[1, -3.4e38]], "float32")), "nodata value"),
        (Raster(np.zeros((2, 2), "uint8"), nodata=0), "do not overlap"),
        (Raster(np.ones((2, 2), "uint8"), Affine(10, 0, 0, 0, -10, 0)), "do not overlap"),
    ],
)
def test_unusable_rasters_are_rejected(raster, message):
    for other in (Raster(np.ones((2, 2), "uint8")), Layer(convert_to_crs([box(0, 0, 100, 100)]))):
        with pytest.raises(InputError, match=message):
            OverlayRun(other, raster)


@pytest.mark.parametrize("subdivisions", [1, 3])
def test_the_mismatch_raster_is_on_the_source_grid(tmp_path, subdivisions):
    source = Raster(np.array([[1, 1, 2, 9, 2]], "uint8"), nodata=9)
    cells = np.kron([[5, 6, 6, 6, 0]], np.ones((subdivisions, subdivisions))).astype("float32")
    cells[subdivisions // 2, : subdivisions - 1] = 6  # a minority of the first cell
    target = Raster(cells, source.transform @ Affine.scale(1 / subdivisions), nodata=0)
    write_mismatch_raster(
        write_inputs(source, target, tmp_path), {("1", "5"): False, ("1", "6"): True}, tmp_path / "out.tif"
    )
    with rasterio.open(tmp_path / "out.tif") as dataset:
        assert (dataset.read(1).tolist(), dataset.nodata, dataset.transform) == (
            [[0, 1, 0, 255, 255]],
            255,
            source.transform,
        )


@pytest.mark.parametrize(
    ("mapping", "cells"),
    [({"0": "311", "1": "0"}, [311, 0, None, None, None]), ({"0": "wood", "1": "town"}, [2, 1, None, None, None])],
)
def test_reclassify_writes_targets_and_counts_unmapped_cells(tmp_path, mapping, cells):
    path = Raster(np.array([[0, 1, 2, 2, np.nan]], "float32")).write_geotiff(tmp_path / "in.tif")
    assert reclassify_raster(path, mapping, tmp_path / "out.tif") == {"2": 2}
    with rasterio.open(tmp_path / "out.tif") as dataset:
        assert dataset.read(1, masked=True).tolist() == [cells]
    if "wood" in mapping.values():
        assert '2,"wood"' in (tmp_path / "out.tif.csv").read_text("utf-8-sig")


@pytest.mark.parametrize(("dtype", "nodata"), [("uint8", None), ("uint8", 9), ("int16", None), ("float32", None)])
def test_transparent_cells_are_missing(tmp_path, dtype, nodata):
    template = Raster(np.ones((1, 3), "uint8"))
    grid = {"width": 3, "height": 1, "crs": "EPSG:5186", "transform": template.transform, "nodata": nodata}
    with rasterio.open(tmp_path / "clipped.tif", "w", count=2, dtype=dtype, alpha="yes", **grid) as dataset:
        dataset.write(np.array([[[0, 0, 5]], [[0, 255, 255]]], dtype))
    assert reclassify_raster(tmp_path / "clipped.tif", {}, tmp_path / "out.tif") == {"0": 1, "5": 1}


def test_wide_raster_is_resampled_accurately_across_crs(monkeypatch):
    monkeypatch.setattr(alignment, "_MIN_SAMPLE_COUNT", 1)
    stripes = Raster(
        np.arange(200, dtype="uint8")[:, None].repeat(2400, 1), Affine(3e-4, 0, 126.6, 0, -3e-4, 37.58), 4326
    )
    transform = Affine(25, 0, X - 25_000, 0, -25, Y)
    centres = transform @ np.meshgrid(np.arange(2000) + 0.5, np.arange(20) + 0.5)
    _, rows = ~stripes.transform @ pyproj.Transformer.from_crs(5186, 4326, always_xy=True).transform(*centres)
    result = OverlayRun(Raster(rows.astype("uint8"), transform), stripes)
    assert (
        sum(area for (source_class, target_class), area in result.cells.items() if source_class != target_class)
        < 0.005 * result.pairing.total_weight
    )


def test_raster_with_the_maximum_class_count_is_overlaid():
    cells = np.arange(5100, dtype="uint16").clip(max=5000).reshape(51, 100)
    result = OverlayRun(Layer(convert_to_crs([box(-2000, -2000, 2000, 2000)]), ["a"]), Raster(cells, nodata=5000))
    assert result.cells == pytest.approx({("a", str(value)): 100 for value in range(5000)})
