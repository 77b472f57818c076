"""Fixtures for tests that run `match`."""

import itertools

import geopandas as gpd
import pytest
import shapely

from parcelwalk import api


@pytest.fixture
def write(tmp_path):
    """A function that writes a text file in `tmp_path`, and returns its path."""

    def write_text_file(name, text):
        (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / name

    return write_text_file


@pytest.fixture
def match(tmp_path):
    """A function that runs `api.match` on the columns `use` and `category`, and asserts that row counts are
    conserved.
    """
    run_counter = itertools.count()

    def run_match(*inputs, **options):
        if "table" not in options and "profile" not in options:
            options = {"source_class": "use", "target_class": "category"} | options
        result = api.match(*inputs, out=tmp_path / f"result{next(run_counter)}", **options)
        for side in ("source", "target"):
            row_counts = result.summary[side]
            assert row_counts["read"] == row_counts["used"] + sum(row_counts["dropped"].values())
        return result

    return run_match


@pytest.fixture(scope="session")
def synthetic_parcels():
    """Synthetic parcels: 320 with corresponding classes, then nine mismatches. The area increases with the row
    index.
    """
    pairs = (
        [("house", "site")] * 120
        + [("shop", "site")] * 60
        + [("rice", "paddy")] * 100
        + [("road", "way")] * 40
        + [("house", "paddy")] * 5
        + [("rice", "site")] * 3
        + [("road", "paddy")]
    )
    return gpd.GeoDataFrame(
        {
            "pnu": [f"p{index:03}" for index in range(len(pairs))],
            "use": [use for use, _ in pairs],
            "category": [category for _, category in pairs],
            "owner": [f"=owner {index}" for index in range(len(pairs))],
        },
        geometry=[
            shapely.box(x := 200_000 + 20 * (index % 20), y := 550_000 + 400 * (index // 20), x + 10, y + 1 + index)
            for index in range(len(pairs))
        ],
        crs=5186,
    )
