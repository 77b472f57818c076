import pickle

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import shapely
from browser import open_in_browser

from parcelwalk import api
from parcelwalk.classify import stages
from parcelwalk.classify.images.imagery import open_scene
from parcelwalk.classify.parcels import columns
from parcelwalk.classify.parcels.shape_measures import measure_shapes
from parcelwalk.classify.parcels.zonal import compute_zonal_statistics
from parcelwalk.classify.settings import ClassifySettings
from parcelwalk.core.options import MatchOptions
from parcelwalk.errors import InputError
from parcelwalk.quality.evaluation import evaluate_checks
from parcelwalk.quality.metrics import measure_suite
from parcelwalk.schemas.classify import RULES_SUITE, SOM_SUITE

FAST_OPTIONS = {"label_class": "use", "map_size": 4, "tuning": "full"}


@pytest.fixture(scope="module")
def parcel_result(labelled_parcels, tmp_path_factory):
    return api.classify(labelled_parcels[0], out=tmp_path_factory.mktemp("lots") / "out", **FAST_OPTIONS)


def test_blank_labels_are_filled_and_wrong_labels_rank_first(labelled_parcels, parcel_result):
    (frame, true_labels), predictions = labelled_parcels, parcel_result.table("predictions")
    assert list(predictions.key) == list(frame.parcel_id) and list(predictions.filled) == [
        *true_labels[:30],
        *frame.use[30:],
    ]
    assert (
        predictions.predicted == parcel_result.table("rules").set_index("rule").label[predictions.rule].to_numpy()
    ).all()
    assert (
        set(parcel_result.table("suspects").row[:10]) == set(range(31, 41))
        and parcel_result.summary["strong_suspects"] == 10
    )
    assert parcel_result.table("confusion")["count"].sum() == 1170 and parcel_result.summary["filled"] == 30


def test_report_lists_suspects(parcel_result):
    with open_in_browser(parcel_result.report) as rendered:
        assert "P35" in rendered.text and "parcel_id (an id)" in rendered.text


def test_utf16_semicolon_csv_gives_same_predictions(labelled_parcels, parcel_result, tmp_path):
    labelled_parcels[0].to_csv(tmp_path / "lots.csv", sep=";", decimal=",", index=False, encoding="utf-16")
    csv_result = api.classify(tmp_path / "lots.csv", out=tmp_path / "out", **FAST_OPTIONS)
    pd.testing.assert_frame_equal(csv_result.table("predictions"), parcel_result.table("predictions"))


def test_saved_model_classifies_new_rows_and_rejects_outliers(labelled_parcels, parcel_result, tmp_path):
    unlabelled = labelled_parcels[0].drop(columns="use")
    applied_result = api.classify(unlabelled, model=parcel_result, out=tmp_path / "out")
    assert list(applied_result.table("predictions").predicted) == list(parcel_result.table("predictions").predicted)
    assert applied_result.summary["accuracy"] is None and not applied_result.summary["outside"]["is_outside"]
    with_outliers = unlabelled.assign(floors=np.where(unlabelled.index < 200, 40, unlabelled.floors))
    outlier_result = api.classify(with_outliers, model=parcel_result, out=tmp_path / "out")
    assert outlier_result.summary["outside"]["is_outside"] and outlier_result.summary["filled"] == 1000
    assert list(outlier_result.table("predictions").filled.isna()) == list(unlabelled.index < 200)
    assert (
        api.classify(with_outliers, model=parcel_result, extrapolate=True, out=tmp_path / "out").summary["filled"]
        == 1200
    )
    with pytest.raises(InputError, match="no column 'area'"):
        api.classify(unlabelled.drop(columns="area"), model=parcel_result, out=tmp_path / "out")


def test_accuracy_on_noise_is_no_better_than_chance(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(200, 30))).add_prefix("x").assign(use=rng.choice(["a", "b"], 200))
    result = api.classify(frame, out=tmp_path / "out", **FAST_OPTIONS)
    summary = result.summary
    assert result.table("predictions").confidence.max() < 0.65 and not summary["strong_suspects"]
    assert summary["accuracy"]["overall"] < 0.62 and "little better than chance" in summary["notes"][-1]


def test_ids_codes_and_copies_are_never_features():
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=600)
    table = {
        "OBJECTID": rng.random(600),
        "n": rng.permutation(600),
        "lot": 1.0e9 + rng.integers(10**7, size=600),
        "ZipCode": rng.integers(5, size=600),
        "padded": [f"0{n}" for n in rng.integers(9, size=600)],
        "again": labels * 0.5,
        "finer": labels * 100 + rng.integers(3, size=600),
        "nearly": np.where(rng.random(600) < 0.02, 0, labels),
        "owner": ["Kim"] * 600,
        "band": labels * 60 + rng.integers(40, size=600),
        "num_floors": rng.integers(1, 9, 600),
        "price": rng.integers(1000, 9999, 600) * 1000,
    }
    selection = columns.select_features(pa.table(table), labels, "t.csv", None, is_requested=False)
    assert list(selection.numeric_columns) == ["band", "num_floors", "price"]
    assert [reason.split()[1] for reason in selection.exclusions.values()] == ["id"] * 3 + ["code"] * 2 + [
        "copy"
    ] * 3 + ["a"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"feature": "parcel_id"}, "is an id"),
        ({"feature": "again"}, "is a copy of the label"),
        ({"region": "Use"}, "is the label"),
        ({"feature": "height"}, "no column 'height'"),
        ({"feature": "same"}, "no features"),
        ({"label_class": None}, "Choose from: parcel_id, use"),
        ({"label_class": "same"}, "only one class"),
        ({"dem": "dem.tif"}, "--dem is for images"),
    ],
)
def test_invalid_input_is_rejected(labelled_parcels, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        api.classify(
            labelled_parcels[0].assign(again=labelled_parcels[0].use + "!", same=1),
            out=tmp_path / "out",
            **FAST_OPTIONS | options,
        )


def test_shape_measures_are_invariant_to_rotation_and_crs():
    strip = shapely.affinity.rotate(shapely.box(500_000, 4e6, 500_080, 4e6 + 20), 30)
    for crs in ("EPSG:32652", "EPSG:4326"):
        geometries = gpd.GeoSeries([strip, None], crs=32652).to_crs(crs)
        measures, centroids = measure_shapes(pa.array(geometries.to_wkb(), pa.binary()), crs)
        assert [values[0] for values in measures.values()] == pytest.approx([1600, 0.16 * np.pi, 4, 1, 4], rel=0.01)
        assert all(np.isnan(values[1]) for values in measures.values())
        assert centroids[:, 0] == pytest.approx(geometries[0].centroid.coords[0])


def test_zonal_statistics_of_large_subpixel_and_outside_parcels(synthetic_scene):
    x, y = 500_000, 4_000_000
    geometries = [
        shapely.box(x, y - 300, x + 400, y),
        shapely.box(x + 901, y - 3, x + 903, y - 1),
        shapely.box(0, 0, 9, 9),
    ]
    with open_scene([synthetic_scene.directory / "image.tif"]) as scene:
        statistics = compute_zonal_statistics(
            scene, pa.array(shapely.to_wkb(geometries), pa.binary()), "EPSG:32652", "lots"
        )
    nir = synthetic_scene.bands[2]
    assert statistics["nir zonal mean"] == pytest.approx([nir[:30, :40].mean(), nir[0, 90], np.nan], nan_ok=True)
    assert statistics["nir zonal spread"][0] == pytest.approx(nir[:30, :40].std())


def test_imagery_and_region_classify_congruent_parcels(synthetic_scene, tmp_path):
    layer = synthetic_scene.sample_points(400, 2).assign(
        legal=lambda rows: np.where(rows.geometry.y > 3_999_500, "답", "전")
    )
    layer = layer.set_geometry(layer.buffer(4, cap_style="square"))
    result = api.classify(
        layer, image=synthetic_scene.directory / "image.tif", region="legal", out=tmp_path / "out", **FAST_OPTIONS
    )
    assert result.summary["accuracy"]["overall"] > 0.97 and result.summary["recipe"]["regions"] == ["legal"]
    assert result.table("predictions").geometry.equals(layer.geometry)
    with pytest.raises(InputError, match="--image"):
        api.classify(layer, model=result, out=tmp_path / "again")


def test_korean_delivery_trains_and_reapplies(data, tmp_path):
    path = data / "gangnam/Parcels.shp"
    result = api.classify(path, profile="korea", map_size=5, all_regions=True, out=tmp_path / "out")
    assert {"area", "price", "shape compactness", "zoning", "terrain", "road"} <= set(result.summary["features"])
    assert result.summary["names"]["110"] == "단독" and len(result.table("predictions").key[0]) == 19
    applied_result = api.classify(path, model=result, out=tmp_path / "again")
    assert list(applied_result.table("predictions").predicted) == list(result.table("predictions").predicted)


def write_province_inputs(labelled_parcels, directory, columns):
    frame, true_labels = labelled_parcels
    frame[["parcel_id", "use", *columns]].to_csv(directory / "uis.csv", index=False)
    pd.DataFrame({"parcel_id": frame.parcel_id, "legal": true_labels + "!"})[::-1].to_csv(
        directory / "klis.csv", index=False
    )
    return MatchOptions(
        source=directory / "uis.csv",
        target=directory / "klis.csv",
        source_class="use",
        target_class="legal",
        key="parcel_id",
    )


def test_refresh_stages_pass_their_checks(labelled_parcels, tmp_path):
    som_result = stages.train_som(
        write_province_inputs(labelled_parcels, tmp_path, ["floors"]), ClassifySettings(), tmp_path / "som"
    )
    metadata = stages.make_rules(pickle.loads(pickle.dumps(som_result)), tmp_path / "out")
    assert (metadata["filled"], metadata["suspects"]) == (30, 10)  # Only the joined category predicts the label.
    check_records = evaluate_checks(
        [*measure_suite(SOM_SUITE, som_result.directory), *measure_suite(RULES_SUITE, tmp_path / "out")]
    )
    assert {record["status"] for record in check_records} == {"passed"}


@pytest.mark.parametrize(
    ("settings", "reason"), [(ClassifySettings(), "no features"), (ClassifySettings(enabled=False), "off")]
)
def test_skipped_province_reports_reason(labelled_parcels, tmp_path, settings, reason):
    som_result = stages.train_som(write_province_inputs(labelled_parcels, tmp_path, []), settings, tmp_path / "som")
    assert reason in stages.make_rules(som_result, tmp_path / "out")["skipped"] and not (tmp_path / "out").exists()


def test_crs_without_geometry_is_rejected(labelled_parcels, tmp_path):
    with pytest.raises(InputError, match="--crs 'EPSG:5186' has no effect"):
        api.classify(labelled_parcels[0], crs="EPSG:5186", out=tmp_path / "out", **FAST_OPTIONS)
