"""`classify --test` with the stratified sample that `sample` draws."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest

from parcelwalk import api


@pytest.fixture
def labelled_sample(trained_result, tmp_path):
    """A sample in which every point mapped as cane is wrong, so that the accuracy is the share of the other classes."""
    api.sample(trained_result, size=200, out=tmp_path / "sample.gpkg")
    points = gpd.read_file(tmp_path / "sample.gpkg")
    points["reference_class"] = points.map_class.replace("cane", "paddy")
    points.to_file(tmp_path / "sample.gpkg")
    return tmp_path / "sample.gpkg"


def test_test_labels_are_weighted_by_stratum(synthetic_scene, trained_result, labelled_sample, tmp_path):
    result = synthetic_scene.apply_model(trained_result, tmp_path / "tested", test=labelled_sample)
    pixel_counts = trained_result.table("legend").set_index("label").pixels
    accuracy = result.summary["accuracy"]
    assert accuracy["overall"] == pytest.approx(1 - pixel_counts["cane"] / pixel_counts.sum())
    assert accuracy["interval"][0] < accuracy["overall"] < accuracy["interval"][1]
    assert result.table("accuracy").support.sum() == result.summary["test"]["used"]
    assert "95% confidence interval" in str(result)
    expected = api.estimate(labelled_sample, out=tmp_path / "estimated").table("estimates")
    assert np.allclose(result.table("estimates").value, expected.value, equal_nan=True)


def test_unlabelled_stratum_gives_no_accuracy(synthetic_scene, trained_result, labelled_sample, tmp_path):
    points, strata = gpd.read_file(labelled_sample), pd.read_csv(tmp_path / "sample.strata.csv")
    test = points[points.stratum != "water"]
    result = synthetic_scene.apply_model(trained_result, tmp_path / "tested", test=test, strata=strata)
    assert result.summary["accuracy"] is None and "no observed unit" in result.summary["notes"][0]
