"""The HTML report of `match`, rendered in a browser."""

import re

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from browser import open_in_browser

from benchmarks.planted import make_block_table
from parcelwalk import api

MARKUP = '</script><b id="x">창고</b>'
CHARTS = ["crosstab", "hierarchy", "embedding", "flows"]


def match_weight_matrix(tmp_path, weights, **options):
    table = pd.DataFrame(weights).rename(index="s{}".format, columns="t{}".format)
    table.stack().rename_axis(["source", "target"]).rename("parcels").to_csv(tmp_path / "counts.csv")
    return api.match(table=tmp_path / "counts.csv", out=tmp_path / "out", **options)


def test_report_shows_results_and_controls_work(tmp_path):
    pairs = (
        [("주택", "대")] * 90 + [("상가", "대")] * 30 + [("논", "답")] * 50 + [(MARKUP, "답")] * 25 + [("논", "대")] * 5
    )
    geometries = [shapely.box(index % 20, index // 20, index % 20 + 1, index // 20 + 1) for index in range(len(pairs))]
    parcels = gpd.GeoDataFrame(pairs, columns=["use", "category"], geometry=geometries, crs=5186)
    allowed = pd.DataFrame({"source": ["주택", "상가", "논"], "target": ["대", "대", "답"]})
    overrides = pd.DataFrame({"source": ["상가"], "target": ["답"], "action": ["pin"]})
    result = api.match(
        parcels, source_class="use", target_class="category", expect=allowed, overrides=overrides, out=tmp_path / "out"
    )
    assert result.report.stat().st_size < 8e6

    with open_in_browser(result.report) as browser:
        lead = browser.page.inner_text(".lead")
        assert all(
            expected_text in lead
            for expected_text in ("2 groups", "cover 97.5% of 200", "agree on 85% of 200 parcels", "30 parcels", MARKUP)
        )
        assert browser.page.locator("#x").count() == 0
        assert f"but listed: {MARKUP} → 답 (25 parcels)" in browser.text
        assert "pinned" in browser.page.inner_text('figure[data-name="overrides"]')
        for name in [*CHARTS, "hotspots"]:
            assert browser.page.locator(f'figure[data-name="{name}"] .main-svg').count()
            assert len(browser.download_csv(name).splitlines()) > 2

        def count_highlighted_points():
            return browser.page.evaluate("getChart('hierarchy').data[1].x.length")

        assert browser.page.inner_text("#threshold p").startswith("2 matches")
        before = count_highlighted_points()
        browser.page.fill("#threshold input", "1")
        assert browser.page.inner_text("#threshold p").startswith("1 match, with 4 of 4 source classes")
        assert count_highlighted_points() > before

        for name, button, trace_key in (("crosstab", "target class", "z"), ("hotspots", "Share of", "z")):
            read_expression = f"JSON.stringify(getChart('{name}').data[0].{trace_key})"
            before = browser.page.evaluate(read_expression)
            browser.page.locator(f'figure[data-name="{name}"] .updatemenu-button', has_text=button).click()
            assert browser.page.evaluate(read_expression) != before


def test_report_with_300_classes_per_side_is_truncated(tmp_path):
    report = match_weight_matrix(tmp_path, make_block_table(300, 3, 0.1)).report
    assert report.stat().st_size < 8e6
    with open_in_browser(report) as browser:
        assert "100 groups" in browser.page.inner_text(".lead")
        assert "The heaviest 120 of 600 classes" in browser.text
        assert len(browser.download_csv("hierarchy").splitlines()) == 600


def test_report_renders_single_cell_table(tmp_path):
    with open_in_browser(match_weight_matrix(tmp_path, [[5]]).report) as browser:
        assert "One side has a single class" in browser.page.inner_text(".lead")


@pytest.mark.parametrize(
    ("weights", "expected_text"),
    [
        ([[90, 1], [2, 80]], "2 groups of classes"),
        (np.full((3, 3), 50), "no more than chance"),
        ([[5500, 4500], [4500, 5500]], "too slightly"),
        (np.kron(np.eye(3), np.full((4, 1), 9)), "agree on all 108 parcels"),
    ],
)
def test_lead_paragraph_states_fit_status(tmp_path, weights, expected_text):
    page = match_weight_matrix(tmp_path, weights).report.read_text("utf-8")
    assert expected_text in re.search(r'<p class="lead">(.*?)</p>', page)[1]
    assert re.findall(r'<figure class="chart" data-name="(\w+)"', page) == CHARTS


def test_two_rasters_get_a_map(tmp_path):
    before = np.repeat([1, 2], 200).reshape(20, 20).astype("uint8")
    after = before.copy()
    after[:2, :3] = 2
    transform = rasterio.Affine(100, 0, 200_000, 0, -100, 550_000)
    for name, cells in (("a.tif", before), ("b.tif", after)):
        with rasterio.open(tmp_path / name, "w", "GTiff", 20, 20, 1, "EPSG:5186", transform, "uint8") as raster:
            raster.write(cells, 1)
    with open_in_browser(api.match(tmp_path / "a.tif", tmp_path / "b.tif", out=tmp_path / "out").report) as browser:
        rows = browser.page.evaluate("getChart('hotspots').data[0].z")
        assert np.array_equal(np.flipud(rows), before != after)
