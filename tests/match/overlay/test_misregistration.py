"""Interior and boundary mismatches between two synthetic rasters, and their systematic offset."""

import numpy as np
import pytest
import rasterio
from affine import Affine
from overlay_inputs import Raster, X, Y, write_inputs
from scipy.ndimage import gaussian_filter

from parcelwalk import api
from parcelwalk.geometry.raster import alignment
from parcelwalk.geometry.raster.disagreement import write_mismatch_raster

TRANSFORM = Affine(10, 0, X, 0, -10, Y)


def make_patches(seed=0, size=200, sigma=5):
    return (
        gaussian_filter(np.random.default_rng(seed).random((4, size, size)), (0, sigma, sigma)).argmax(0).astype("u1")
    )


def classify_mismatches(directory, source, target):
    is_flagged = {(str(i), str(j)): i != j for i in range(5) for j in range(5)}
    totals = write_mismatch_raster(write_inputs(source, target, directory), is_flagged, directory / "marks.tif")
    with rasterio.open(directory / "marks.tif") as mask:
        return totals, mask.read(1)


@pytest.mark.parametrize(("east", "north", "scale"), [(30, -20, 1), (6, 14, 1), (-25, 0, 2), (40, 40, 0.5)])
def test_offset_is_recovered_and_only_real_change_is_interior(tmp_path, east, north, scale):
    before = make_patches()
    after = before.copy()
    after[90:110, 90:110] = 4
    after = after[::2, ::2] if scale == 0.5 else after.repeat(scale, 0).repeat(scale, 1)
    transform = Affine.translation(east, north) @ TRANSFORM @ Affine.scale(1 / scale)
    if scale == 0.5:
        transform = Affine.translation(-5, 5) @ transform  # centres each coarse cell on the cell that it samples
    totals, mask = classify_mismatches(tmp_path, Raster(before, TRANSFORM), Raster(after, transform))
    assert totals["offset"] == pytest.approx({"east_m": east, "north_m": north}, abs=2)
    assert (mask == 1).sum() == pytest.approx(400, rel=0.1)
    assert (mask == 2).sum() > 2000


def test_offset_below_one_cell_on_the_same_grid(tmp_path):
    fine = make_patches(size=410, sigma=8)
    source, target = Raster(fine[:400:2, :400:2], TRANSFORM), Raster(fine[:400:2, 1:401:2], TRANSFORM)
    totals, _ = classify_mismatches(tmp_path, source, target)
    assert totals["offset"] == pytest.approx({"east_m": -5, "north_m": 0}, abs=1.5)


def test_offset_across_coordinate_systems(tmp_path, monkeypatch):
    monkeypatch.setattr(alignment, "_MIN_SAMPLE_COUNT", 100_000)
    cells = make_patches()
    target = Raster(cells, Affine.translation(30, -100_000) @ TRANSFORM, 5181)  # the false northing is 100 km less
    totals, mask = classify_mismatches(tmp_path, Raster(cells, TRANSFORM), target)
    assert totals["offset"] == pytest.approx({"east_m": 30, "north_m": 0}, abs=2)
    assert not (mask == 1).any()


@pytest.mark.parametrize("seed", range(4))
def test_growth_and_unrelated_maps_have_no_offset(tmp_path, seed):
    before = make_patches(seed)
    grown = np.where(gaussian_filter((before == 0) * 1.0, 2) > 0.2, 0, before).astype("uint8")
    for after in (grown, make_patches(seed + 10)):
        assert classify_mismatches(tmp_path, Raster(before, TRANSFORM), Raster(after, TRANSFORM))[0]["offset"] is None


def test_window_size_does_not_change_the_result(tmp_path, monkeypatch):
    cells = make_patches()
    rasters = Raster(cells, TRANSFORM), Raster(np.roll(cells, (2, 3), (0, 1)), TRANSFORM)
    expected_totals, expected_mask = classify_mismatches(tmp_path, *rasters)
    monkeypatch.setattr(alignment, "WINDOW_SIDE", 64)
    totals, mask = classify_mismatches(tmp_path, *rasters)
    assert (mask == expected_mask).all()
    assert totals["boundary_weights"] == expected_totals["boundary_weights"]
    for (source, target), weight in totals["boundary_weights"].items():
        is_pair = (rasters[0].cells == int(source)) & (rasters[1].cells == int(target))
        assert weight == 100 * (mask[is_pair] == 2).sum()
    assert sum(totals["boundary_weights"].values()) == 100 * (mask == 2).sum() > 0


def test_corine_offset_is_reported(data, tmp_path):
    result = api.match(data / "corine/ls100_06.tif", data / "corine/ls100_12.tif", out=tmp_path / "out")
    totals = result.summary["mismatches"]
    assert totals["interior_weight"] + totals["boundary_weight"] == pytest.approx(totals["weight"])
    assert totals["interior_weight"] < 0.05 * totals["weight"]
    pairs = result.table("mismatch_pairs").sort_values("interior_weight")
    assert pairs.interior_weight.sum() == pytest.approx(totals["interior_weight"])
    largest = pairs.iloc[-1]
    assert largest.weight < pairs.weight.max()
    assert f"commonest in the interior is “{largest.source}” recorded with “{largest.target}”" in str(result)
    for text in (str(result), result.report.read_text("utf-8")):
        assert "along class boundaries" in text
        assert "systematically offset" in text
