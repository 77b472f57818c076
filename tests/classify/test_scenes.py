import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pytest
import rasterio
import shapely
from browser import open_in_browser
from rasterio.warp import Resampling, calculate_default_transform, reproject

from parcelwalk import api
from parcelwalk.classify.images import imagery, sampling
from parcelwalk.errors import InputError

PER_PIXEL_OPTIONS = {"neighbourhood": "none", "smoothing": 1}
TRANSFORM = rasterio.Affine(10, 0, 500_000, 0, -10, 4_000_000)


def create_pixel_box(top, left, bottom, right):
    return shapely.box(*(TRANSFORM @ (left, bottom)), *(TRANSFORM @ (right, top)))


def test_elevation_separates_spectrally_identical_classes(synthetic_scene, trained_result):
    assert (synthetic_scene.read_map(trained_result) == synthetic_scene.true_labels).mean() > 0.95
    assert trained_result.summary["recipe"]["regions"] == ["elevation"]
    assert trained_result.table("rules").description.str.contains("nir").any()


def test_accuracy_excludes_training_pixels(synthetic_scene, trained_result):
    train, test = synthetic_scene.sample_points(600, 0), synthetic_scene.sample_points(2000, 1)
    held_out = test[~test.geometry.isin(train.geometry)]
    rows, columns = rasterio.transform.rowcol(TRANSFORM, held_out.geometry.x, held_out.geometry.y)
    assert trained_result.summary["test"]["dropped"] == {"also a training label": 2000 - len(held_out)}
    assert trained_result.summary["accuracy"]["overall"] == pytest.approx(
        (synthetic_scene.read_map(trained_result)[rows, columns] == held_out.use).mean()
    )


def test_training_labels_are_rejected_as_test_labels(synthetic_scene, trained_result, tmp_path):
    with pytest.raises(InputError, match="never measured"):
        synthetic_scene.apply_model(trained_result, tmp_path / "out", test=synthetic_scene.sample_points(600, 0))
    with pytest.raises(InputError, match="never measured"):
        synthetic_scene.train_model(tmp_path / "out", test=synthetic_scene.sample_points(600, 0), **PER_PIXEL_OPTIONS)


def test_window_size_does_not_affect_maps_or_model(synthetic_scene, trained_result, tmp_path, monkeypatch):
    monkeypatch.setattr(imagery, "_MAX_WINDOW_WIDTH", 77)
    monkeypatch.setattr(imagery, "_MIN_WINDOW_HEIGHT", 13)
    monkeypatch.setattr(imagery, "VALUES_PER_WINDOW", 1000)
    tiled_result = synthetic_scene.train_model(tmp_path / "out", neighbourhood="wide", smoothing=5)
    for name in ("model.json", "landuse.tif", "clusters.tif"):
        assert (tiled_result.directory / name).read_bytes() == (trained_result.directory / name).read_bytes(), name


def test_map_is_cog_with_colours_and_names(trained_result):
    legend = trained_result.table("legend")
    with rasterio.open(trained_result.directory / "landuse.tif") as file:
        assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert (file.nodata, file.transform, file.crs) == (0, TRANSFORM, "EPSG:32652")
        assert [file.tags(1)[f"CLASS_{value}"] for value in legend.value] == list(legend.label)
        assert ["#" + bytes(file.colormap(1)[value][:3]).hex() for value in legend.value] == list(legend.colour)
        assert np.bincount(file.read(1).ravel())[1:].tolist() == list(legend.pixels)
    assert "<Category>water</Category>" in (trained_result.directory / "landuse.tif.aux.xml").read_text()


def test_report_has_all_sections_and_images(trained_result):
    with open_in_browser(trained_result.report) as rendered:
        assert all(
            phrase in rendered.text for phrase in ("Optimum Index Factor", "U-matrix", "confusion", "elevation I")
        )
        assert rendered.page.locator("img").count() == 2


def test_novel_scene_is_classified_only_with_extrapolate(synthetic_scene, trained_result, tmp_path, caplog):
    hazy = synthetic_scene.write_raster(tmp_path / "hazy.tif", synthetic_scene.bands + 900)
    result = synthetic_scene.apply_model(
        trained_result, tmp_path / "out", hazy, test=synthetic_scene.sample_points(50, 1)
    )
    assert result.summary["outside"]["is_outside"] and "outside what the model learnt" in caplog.text
    assert (synthetic_scene.read_map(result) == "").all() and result.summary["accuracy"] is None
    assert (
        synthetic_scene.read_map(synthetic_scene.apply_model(trained_result, tmp_path / "out", hazy, extrapolate=True))
        != ""
    ).all()


def test_unmasked_cloud_gives_same_map_as_masked_cloud(synthetic_scene, trained_result, tmp_path):
    cloud = np.zeros((120, 300), "uint8")
    cloud[10:40, 40:90] = 1
    path = synthetic_scene.write_raster(tmp_path / "cloudy.tif", synthetic_scene.bands + cloud * np.uint16(4000))
    result = synthetic_scene.apply_model(trained_result, tmp_path / "out", path)
    masked = synthetic_scene.apply_model(
        trained_result, tmp_path / "masked", path, mask=synthetic_scene.write_raster(tmp_path / "mask.tif", cloud)
    )
    assert (synthetic_scene.read_map(result) == synthetic_scene.read_map(masked)).all()
    assert "36,000 pixels read, 34,500 used; left out: 1,500 unlike the training data." in str(result)


def test_training_labels_are_detected_on_another_grid(synthetic_scene, trained_result, tmp_path):
    wider = np.pad(synthetic_scene.bands, ((0, 0), (3, 0), (5, 0)))
    path = synthetic_scene.write_raster(
        tmp_path / "wider.tif", wider, transform=TRANSFORM @ TRANSFORM.translation(-5, -3)
    )
    with pytest.raises(InputError, match="never measured"):
        synthetic_scene.apply_model(trained_result, tmp_path / "out", path, test=synthetic_scene.sample_points(600, 0))


def test_every_test_geometry_is_counted(synthetic_scene, trained_result, tmp_path):
    geometries = [create_pixel_box(0, 0, 10, 10), create_pixel_box(0, 60, 5, 65), create_pixel_box(-9, -9, -5, -5)]
    test = gpd.GeoDataFrame({"use": ["water", None, "cane"]}, geometry=geometries, crs=32652)
    printed = str(synthetic_scene.apply_model(trained_result, tmp_path / "out", test=test))
    assert "3 shapes read, 1 used; left out: 1 blank label, 1 outside the image." in printed
    assert printed.endswith(f"\n\nReport: {tmp_path / 'out' / 'report.html'}")


@pytest.mark.parametrize(
    ("names", "first_band"),
    [
        (("b04", "B03", "SR_B8"), 1),
        (("green", "red", "nir"), 0),
        (None, 0),
        (("B4", "B8", "B11"), None),
        (("B2", "B4", "B8"), None),
    ],
)
def test_bands_match_by_position_unless_names_conflict(synthetic_scene, tmp_path, names, first_band):
    with imagery.open_scene(
        [synthetic_scene.write_raster(tmp_path / "a.tif", synthetic_scene.bands, names=names)]
    ) as scene:
        if first_band is None:
            with pytest.raises(InputError, match="needs the bands B3, B4, B8"):
                scene.align_bands(["B3", "B4", "B8"])
        else:
            scene.align_bands(["B3", "B4", "B8"])
            assert (scene.read_overview()[0] == synthetic_scene.bands[first_band]).all()


def test_zero_fill_is_nodata_regardless_of_offset(synthetic_scene, tmp_path):
    with rasterio.open(
        synthetic_scene.write_raster(tmp_path / "a.tif", synthetic_scene.bands * (np.arange(300) >= 9)), "r+"
    ) as file:
        file.scales, file.offsets = [0.0001] * 3, [-0.1] * 3
    with imagery.open_scene([tmp_path / "a.tif"]) as scene:
        assert (scene.read_overview()[-1] == (np.arange(300) >= 9)).all()


def test_mask_outside_scene_is_rejected(synthetic_scene, trained_result, tmp_path):
    disjoint_raster = synthetic_scene.write_raster(
        tmp_path / "far.tif", np.ones((9, 9), "uint8"), transform=TRANSFORM @ TRANSFORM.translation(999, 0)
    )
    layer_without_crs = gpd.GeoDataFrame(geometry=[shapely.box(129, 36, 130, 37)])
    for mask in (disjoint_raster, layer_without_crs):
        with pytest.raises(InputError, match=r"lies outside image\.tif"):
            synthetic_scene.apply_model(trained_result, tmp_path / "out", mask=mask)


def test_match_compares_map_by_class_name_not_cell_value(synthetic_scene, tmp_path):
    codes = {"water": 2, "forest": 3, "paddy": 8, "cane": 8}
    labels = synthetic_scene.sample_points(600, 0).assign(use=lambda rows: rows.use.map(codes))
    classification = synthetic_scene.train_model(tmp_path / "map", labels=labels, dem=None, **PER_PIXEL_OPTIONS)
    geometries = [create_pixel_box(0, left, 20, left + 30) for left in range(0, 120, 30)]
    parcels = gpd.GeoDataFrame({"use": [2, 3, 8, 3]}, geometry=geometries, crs=32652)
    match_result = api.match(
        parcels, classification.directory / "landuse.tif", source_class="use", expect="same", out=tmp_path / "out"
    )
    assert list(match_result.table("mismatches").geometry.bounds.minx) == [geometries[3].bounds[0]]


def test_bands_are_matched_by_name_and_scaled(synthetic_scene, trained_result, tmp_path):
    path = synthetic_scene.write_raster(
        tmp_path / "other.tif", (synthetic_scene.bands[::-1] + 1000) * 2, names=("nir", "red", "green")
    )
    with rasterio.open(path, "r+") as file:
        file.scales, file.offsets = [0.5] * 3, [-1000] * 3
    assert (
        synthetic_scene.read_map(synthetic_scene.apply_model(trained_result, tmp_path / "out", path))
        == synthetic_scene.read_map(trained_result)
    ).all()


def test_pixel_size_mismatch_gives_warnings(synthetic_scene, trained_result, tmp_path):
    coarse = synthetic_scene.write_raster(
        tmp_path / "green.tif", synthetic_scene.bands[0, ::2, ::2], transform=TRANSFORM @ TRANSFORM.scale(2)
    )
    result = synthetic_scene.apply_model(
        trained_result,
        tmp_path / "out",
        coarse,
        synthetic_scene.write_raster(tmp_path / "rest.tif", synthetic_scene.bands[1:]),
    )
    assert "name rest.tif first" in result.summary["notes"][0] and "are 20 across" in result.summary["notes"][1]


def test_band_files_differ_in_type_nodata_resolution_and_footprint(synthetic_scene, trained_result, tmp_path):
    green = synthetic_scene.bands[0].astype("float32")
    red = synthetic_scene.bands[1].astype("int16")
    nir = synthetic_scene.bands[2]
    green[:3], green[3:5], red[:, :7] = np.nan, 1e20, -1
    synthetic_scene.write_raster(tmp_path / "b1.tif", green)
    synthetic_scene.write_raster(tmp_path / "b2.tif", red, nodata=-1)
    synthetic_scene.write_raster(tmp_path / "b10.tif", nir[::2, :200:2], transform=TRANSFORM @ TRANSFORM.scale(2))
    actual = synthetic_scene.read_map(
        synthetic_scene.apply_model(trained_result, tmp_path / "out", tmp_path / "b*.tif")
    )
    assert (actual != "").sum() == 115 * 193 and (actual == synthetic_scene.true_labels)[5:, 7:200].mean() > 0.93


@pytest.mark.parametrize("mask_type", ["zeros", "alpha", "internal", "raster", "values", "polygons"])
def test_masked_pixels_get_no_class(synthetic_scene, trained_result, tmp_path, mask_type):
    cloud, path, options = np.zeros((120, 300), "uint8"), tmp_path / "image.tif", {}
    cloud[10:30, 40:90] = 1
    if mask_type == "alpha":
        with rasterio.open(
            synthetic_scene.write_raster(path, np.vstack([synthetic_scene.bands, [(1 - cloud) * np.uint16(65535)]])),
            "r+",
        ) as file:
            file.colorinterp = [*file.colorinterp[:3], rasterio.enums.ColorInterp.alpha]
    else:
        synthetic_scene.write_raster(
            path, synthetic_scene.bands * (1 - cloud) if mask_type == "zeros" else synthetic_scene.bands
        )
    if mask_type == "internal":
        with rasterio.open(path, "r+") as file:
            file.write_mask(cloud == 0)
    elif mask_type == "raster":
        options = {"mask": synthetic_scene.write_raster(tmp_path / "mask.tif", cloud, nodata=0)}
    elif mask_type == "values":
        coarse = synthetic_scene.write_raster(
            tmp_path / "scl.tif", 4 + 5 * cloud[::2, ::2], transform=TRANSFORM @ TRANSFORM.scale(2)
        )
        options = {"mask": coarse, "mask_values": [8, 9]}
        with pytest.raises(InputError, match="Choose from: 4, 9"):
            synthetic_scene.apply_model(trained_result, tmp_path / "out", mask=coarse)
    elif mask_type == "polygons":
        options = {"mask": gpd.GeoDataFrame(geometry=[create_pixel_box(10, 40, 30, 90)], crs=32652).to_crs(4326)}
    assert (
        (synthetic_scene.read_map(synthetic_scene.apply_model(trained_result, tmp_path / "out", path, **options)) == "")
        == cloud
    ).all()


def test_csv_points_and_dem_in_geographic_crs(synthetic_scene, tmp_path):
    points = synthetic_scene.sample_points(600, 0).to_crs(4326)
    pd.DataFrame({"Lon": points.geometry.x, "Lat": points.geometry.y, "Use": points.use}).to_csv(tmp_path / "field.csv")
    dem_transform, width, height = calculate_default_transform(
        "EPSG:32652", "EPSG:4326", 300, 120, *create_pixel_box(0, 0, 120, 300).bounds
    )
    dem = np.full((height, width), -9999, "float32")
    warp_options = {
        "src_transform": TRANSFORM,
        "src_crs": "EPSG:32652",
        "dst_transform": dem_transform,
        "dst_crs": "EPSG:4326",
    }
    reproject(synthetic_scene.elevations, dem, dst_nodata=-9999, resampling=Resampling.bilinear, **warp_options)
    path = synthetic_scene.write_raster(
        tmp_path / "dem.tif", dem, transform=dem_transform, crs="EPSG:4326", nodata=-9999
    )
    result = synthetic_scene.train_model(tmp_path / "out", labels=tmp_path / "field.csv", dem=path, **PER_PIXEL_OPTIONS)
    assert (synthetic_scene.read_map(result) == synthetic_scene.true_labels).mean() > 0.97


def test_label_raster_with_vector_and_raster_regions(synthetic_scene, tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "MAX_SAMPLES", 500)
    monkeypatch.setattr(sampling, "compute_sample_sizes", lambda counts: np.minimum(counts, 250))
    monkeypatch.setattr(imagery, "VALUES_PER_WINDOW", 50_000)
    class_values = np.unique(synthetic_scene.true_labels, return_inverse=True)[1].astype("uint8") + 1
    labels = synthetic_scene.write_raster(
        tmp_path / "labels.tif", class_values * (np.arange(300) < 200).astype("uint8")
    )
    halves = {
        "water": ["irrigated", "dry"],
        "geometry": [create_pixel_box(0, 0, 50, 300), create_pixel_box(50, 0, 120, 300)],
    }
    gpd.GeoDataFrame(halves, crs=32652).to_file(tmp_path / "canals.gpkg")
    uninformative_region = synthetic_scene.write_raster(
        tmp_path / "stripes.tif", np.indices((120, 300), "uint8")[1] % 2
    )
    regions = [f"{tmp_path / 'canals.gpkg'}:water", uninformative_region]
    result = synthetic_scene.train_model(tmp_path / "out", labels=labels, dem=None, region=regions, **PER_PIXEL_OPTIONS)
    assert (synthetic_scene.read_map(result) == class_values.astype(str)).mean() > 0.99
    assert result.summary["unused_regions"] == ["stripes"] and result.summary["labels"]["sampled"] == 1000
    assert result.table("clusters").support.sum() == pytest.approx(24_000, abs=10)
    with pytest.raises(InputError, match="--region FILE:water"):
        synthetic_scene.apply_model(result, tmp_path / "again")


def test_every_training_label_is_counted(synthetic_scene, tmp_path):
    geometries = [
        create_pixel_box(0, 0, 10, 10),
        create_pixel_box(0, 30, 10, 40),
        create_pixel_box(8, 30, 12, 40),
        create_pixel_box(0, 60, 5, 65),
        create_pixel_box(-9, -9, -5, -5),
        None,
    ]
    labels = gpd.GeoDataFrame(
        {"use": ["water", "forest", "water", None, "cane", "water"]}, geometry=geometries, crs=32652
    )
    summary = synthetic_scene.train_model(tmp_path / "out", labels=labels, dem=None, **PER_PIXEL_OPTIONS).summary
    assert summary["labels"]["pixels"] == {"read": 220, "used": 200, "dropped": {"classes overlap": 20}}
    assert summary["labels"]["shapes"]["dropped"] == {"blank label": 1, "no shape": 1, "outside the image": 1}
    assert any("cane" in note for note in summary["notes"])


def test_paper_method_and_isodata_baseline(synthetic_scene, tmp_path):
    result = synthetic_scene.train_model(tmp_path / "out", recipe="paper", baseline="isodata", elevation_breaks=[100])
    assert result.summary["clusters"] == 10 and result.summary["features"] == ["green", "red", "nir"]
    assert result.table("rules").conditions[0].count(" AND elevation ") == 1
    assert min(result.summary["accuracy"]["overall"], result.summary["baseline"]["overall"]) > 0.97


@pytest.mark.parametrize(
    ("make_options", "message"),
    [
        (lambda points: {"labels": points.assign(use="water")}, "only one class"),
        (lambda points: {"labels": points.set_geometry(points.translate(1e5))}, "lie outside image.tif"),
        (lambda points: {"labels": points.to_crs(4326).set_crs(None, allow_override=True)}, "--crs"),
        (lambda points: {"labels": points.assign(use=range(600))}, "at most 200"),
        (lambda points: {"labels": pd.DataFrame(points[["use"]])}, "no shapes"),
        (lambda points: {"label_class": "kind"}, "Choose from: use"),
        (lambda points: {"label_class": None}, "--label-class"),
        (lambda points: {"labels": None}, "Pass --labels"),
        (lambda points: {"feature": "area"}, "--feature is for parcels"),
        (lambda points: {"model": "earlier"}, "already trained"),
        (lambda points: {"dem": points}, "--dem takes a path"),
        (lambda points: {"map_size": 99}, "map_size cannot be 99.*equal to 15"),
    ],
)
def test_invalid_input_is_rejected_without_output(synthetic_scene, tmp_path, make_options, message):
    with pytest.raises(InputError, match=message):
        synthetic_scene.train_model(tmp_path / "out", **make_options(synthetic_scene.sample_points(600, 0)))
    assert not list(tmp_path.iterdir())


def test_saved_model_rejects_incompatible_or_corrupt_input(synthetic_scene, trained_result, tmp_path):
    with pytest.raises(InputError, match="needs 3 bands"):
        synthetic_scene.apply_model(trained_result, tmp_path / "out", synthetic_scene.directory / "dem.tif")
    with pytest.raises(InputError, match="--dem"):
        synthetic_scene.apply_model(trained_result, tmp_path / "out", dem=None)
    raster_bytes = (synthetic_scene.write_raster(tmp_path / "whole.tif", synthetic_scene.bands)).read_bytes()
    (tmp_path / "cut.tif").write_bytes(raster_bytes[: len(raster_bytes) // 2])
    with pytest.raises(InputError, match=r"cut\.tif: the raster is truncated"):
        synthetic_scene.apply_model(trained_result, tmp_path / "out", tmp_path / "cut.tif")
    (tmp_path / "rules.parquet").write_text("label,clusters")
    with pytest.raises(InputError, match="not a Parquet file"):
        synthetic_scene.apply_model(trained_result, tmp_path / "out", rules=tmp_path / "rules.parquet")
    (tmp_path / "model.json").write_text('{"format_version": 1, "kind": "images"}')
    with pytest.raises(InputError, match="damaged"):
        synthetic_scene.apply_model(tmp_path, tmp_path / "out")


def test_default_options_on_real_scenes(data, tmp_path):
    scene = data / "imagery/slovenia_sentinel2"
    options = {"labels": scene / "train.gpkg", "label_class": "label", "test": scene / "test.gpkg"}
    result = api.classify(scene / "image.tif", out=tmp_path / "out", **options)
    assert result.summary["accuracy"]["overall"] > 0.91 and result.table("trials").is_chosen.sum() == 1
    assert "B10" not in result.summary["display"]["bands"]
    cloudy, later = (
        api.classify(scene / f"image_{name}.tif", model=result, out=tmp_path / name).summary
        for name in ("cloudy", "other_date")
    )
    assert cloudy["outside"]["is_outside"]
    assert (cloudy["pixels"]["labelled"], later["pixels"]["labelled"]) == (0, 10_100)


def test_command_applies_model_and_validates_options(synthetic_scene, trained_result, run_command, tmp_path):
    arguments = (
        "classify",
        synthetic_scene.directory / "image.tif",
        "--model",
        trained_result.directory,
        "--dem",
        synthetic_scene.directory / "dem.tif",
    )
    assert "36,000 pixels of image.tif" in run_command(*arguments, "--out", tmp_path / "out").stdout
    assert (
        "--mask-values cannot be 'a'"
        in run_command(*arguments, "--mask-values", "a", "--out", tmp_path / "out", code=2).stderr
    )


def test_spelling_variants_of_labels_are_merged(synthetic_scene, tmp_path):
    labels, test = synthetic_scene.sample_points(600, 0), synthetic_scene.sample_points(500, 1)
    labels.loc[::5, "use"] = labels.use[::5].str.title()
    test["use"] = test.use.str.upper()
    result = synthetic_scene.train_model(tmp_path / "out", labels=labels, test=test, **PER_PIXEL_OPTIONS)
    assert sorted(result.table("legend").label) == ["cane", "forest", "paddy", "water"]
    assert result.summary["accuracy"]["overall"] > 0.9


def test_label_class_selects_an_attribute_column_of_raster_labels(synthetic_scene, tmp_path):
    cells = np.where(synthetic_scene.true_labels == "water", 1, 2).astype("uint8")
    cells[(cells == 2) & (synthetic_scene.elevations > 100)], cells[0] = 3, 4
    path = synthetic_scene.write_raster(tmp_path / "labels.tif", cells)
    attributes = pd.DataFrame({"VALUE": [1, 2, 3], "USE": ["water", "land", "land"]})
    pyogrio.write_dataframe(attributes, tmp_path / "labels.tif.vat.dbf", driver="ESRI Shapefile")
    result = synthetic_scene.train_model(tmp_path / "out", labels=path, **PER_PIXEL_OPTIONS)
    assert sorted(result.table("legend").label) == ["land", "water"]
