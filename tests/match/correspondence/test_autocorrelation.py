"""The significance test accounts for spatial autocorrelation."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest

from benchmarks.chance import KINDS, generate_pair, has_groups
from parcelwalk import api


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("is_related", [False, True])
def test_only_related_maps_get_groups(kind, is_related):
    maps = generate_pair(np.random.default_rng(0), 6, 4, is_related=is_related)
    assert has_groups(kind, *maps) == is_related


@pytest.mark.parametrize("location", ["geometry", "pnu"])
def test_unrelated_clustered_parcels_get_no_groups(tmp_path, location):
    indices = np.arange(10_000)
    villages = indices // 250
    source, target = np.random.default_rng(0).choice(list("abcde"), (2, 40))[:, villages]
    parcels, options = pd.DataFrame({"use": source, "category": target}), {}
    if location == "pnu":
        parcels["pnu"] = [f"{1168010100 + village * 100}1{index:04}0000" for index, village in enumerate(villages)]
        options = {"key": "pnu"}
    else:
        x, y = villages % 8 * 100 + indices % 16, villages // 8 * 100 + indices % 250 // 16
        parcels = gpd.GeoDataFrame(parcels, geometry=gpd.points_from_xy(x + 2e5, y + 5e5), crs=5186)
    result = api.match(parcels, source_class="use", target_class="category", out=tmp_path / "out", **options)
    assert result.summary["evidence"]["verdict"] == "chance"
    assert 20 < result.summary["evidence"]["effective_sample_size"] < 80
