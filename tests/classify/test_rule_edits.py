import shutil

import numpy as np
import pytest
import rasterio

from parcelwalk.errors import InputError


def test_unsmoothed_map_equals_rule_output(synthetic_scene, trained_result, tmp_path):
    result = synthetic_scene.apply_model(trained_result, tmp_path / "out", smoothing=1)
    with rasterio.open(result.directory / "clusters.tif") as file:
        clusters = file.read(1)
    expected = np.full(clusters.shape, "", object)
    for rule in result.table("rules").iloc[::-1].itertuples():
        matches = np.isin(clusters, rule.clusters)
        if rule.elevation is not None:
            intervals = [text.replace("below", "-inf to").replace("from ", "").split(" to ") for text in rule.elevation]
            matches &= np.any(
                [
                    (synthetic_scene.elevations >= float(interval[0]))
                    & (synthetic_scene.elevations < float([*interval, "inf"][1]))
                    for interval in intervals
                ],
                0,
            )
        expected[matches] = rule.label
    assert (synthetic_scene.read_map(result) == expected).all()
    assert result.summary["accuracy"] is None and not result.summary["outside"]["is_outside"]


@pytest.mark.parametrize("file", ["rules.txt", "rules.parquet"])
def test_edited_rules_are_applied(synthetic_scene, trained_result, tmp_path, file):
    model = shutil.copytree(trained_result.directory, tmp_path / "model")
    if file == "rules.txt":
        (model / file).write_text((model / file).read_text("utf-8").replace('"water"', '"호수"'), "utf-8-sig")
    else:
        trained_result.table("rules").replace({"label": {"water": "호수"}}).to_parquet(model / file)
    result = synthetic_scene.apply_model(model, tmp_path / "out")
    assert result.summary["is_edited"]
    assert (
        (synthetic_scene.read_map(result) == "호수") == (synthetic_scene.read_map(trained_result) == "water")
    ).mean() > 0.999


def test_rules_with_uncovered_cluster_are_rejected(synthetic_scene, trained_result, tmp_path):
    (tmp_path / "mine.txt").write_text('IF cluster IS 1 THEN "a"')
    with pytest.raises(InputError, match=r"mine\.txt: no rule decides"):
        synthetic_scene.apply_model(trained_result, tmp_path / "out", rules=tmp_path / "mine.txt")


def test_shadowed_rule_edit_is_rejected(synthetic_scene, trained_result, tmp_path):
    text = (trained_result.directory / "rules.txt").read_text("utf-8")
    lake_rule = f'IF elevation IS "{trained_result.table("rules").elevation.dropna().iloc[0][0]}" THEN "lake"\n'
    (tmp_path / "mine.txt").write_text(text + lake_rule, "utf-8")
    with pytest.raises(InputError, match=r'"lake" never applies.*Move your rule above'):
        synthetic_scene.apply_model(trained_result, tmp_path / "out", rules=tmp_path / "mine.txt")
    (tmp_path / "mine.txt").write_text(lake_rule + text + 'ELSE "unknown"', "utf-8")
    assert (
        synthetic_scene.read_map(
            synthetic_scene.apply_model(trained_result, tmp_path / "out", rules=tmp_path / "mine.txt")
        )
        == "lake"
    ).any()
