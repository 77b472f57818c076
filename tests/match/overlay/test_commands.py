import geopandas
import numpy as np
import pytest
import rasterio
from overlay_inputs import Raster, convert_to_crs, make_voronoi_parcels
from shapely import box

from parcelwalk import api
from parcelwalk.errors import InputError


def test_a_half_metre_misregistration_makes_no_groups_or_mismatches(tmp_path):
    parcels = make_voronoi_parcels(1500, 1, 600)
    classes = np.random.default_rng(0).choice(list("abcde"), 1500)
    sea, shore = [box(600, y, 640, y + 6) for y in range(0, 600, 6)], [box(-40, y, 0, y + 6) for y in range(0, 600, 6)]
    source = geopandas.GeoDataFrame(
        {"use": [*classes, *["sea"] * 100]}, geometry=convert_to_crs([*parcels, *sea]), crs=5186
    )
    target = geopandas.GeoDataFrame(
        {"kind": [*classes, *["shore"] * 100]}, geometry=convert_to_crs([*parcels, *shore]), crs=5186
    )
    target.geometry = target.translate(0.5, 0.5)
    result = api.match(source, target, source_class="use", target_class="kind", out=tmp_path / "out")
    groups = {(*row.sources, *row.targets) for row in result.table("groups").itertuples()}
    assert groups == {(code, code) for code in "abcde"}
    assert len(result.table("crosswalk")) == 5
    assert len(result.table("crosstab")) > 30
    assert result.table("mismatches").empty


def test_the_sample_is_no_larger_than_the_finer_layer(tmp_path):
    layers = [
        geopandas.GeoDataFrame(
            {"use": np.arange(count) % 3}, geometry=convert_to_crs(make_voronoi_parcels(count, count)), crs=5186
        )
        for count in (200, 190)
    ]
    result = api.match(*layers, source_class="use", target_class="use", out=tmp_path / "out")
    assert result.table("crosstab").parcels.sum() == pytest.approx(200)


def test_two_rasters_give_a_mismatch_raster_and_a_crosswalk_to_apply(tmp_path):
    before = np.repeat(np.arange(4, dtype="uint8"), 25)[:, None] * np.ones(100, "uint8")
    after = before + 10
    after[3:6, 3:6] = 12
    files = Raster(before).write_geotiff(tmp_path / "before.tif"), Raster(after).write_geotiff(tmp_path / "after.tif")
    result = api.match(*files, out=tmp_path / "out")
    api.apply(result, files[0], out=tmp_path / "applied.tif")
    with (
        rasterio.open(result.directory / "mismatches.tif") as mask,
        rasterio.open(tmp_path / "applied.tif") as applied,
    ):
        assert (mask.read(1) == (after != before + 10)).all()
        assert (applied.read(1) == before + 10).all()


def test_rgb_and_truncated_rasters_are_rejected(tmp_path):
    valid_path = Raster(np.ones((300, 300), "uint8")).write_geotiff(tmp_path / "good.tif")
    with (
        rasterio.open(valid_path) as template,
        rasterio.open(tmp_path / "rgb.tif", "w", **template.profile | {"count": 3}),
    ):
        pass
    (tmp_path / "cut.tif").write_bytes(valid_path.read_bytes()[:40_000])
    for name, cause in (("rgb.tif", "3 band"), ("cut.tif", "truncated")):
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            api.match(valid_path, tmp_path / name, out=tmp_path / "out")
