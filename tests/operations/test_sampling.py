"""A sample of a province's release, and its estimates after later refreshes."""

import pandas as pd
import pytest
from operations.projects import generate_records

from parcelwalk import api


def test_sample_outlives_its_release(published_project, tmp_path):
    (province_directory,) = (path.parent for path in published_project.directory.rglob("current.json"))
    path = tmp_path / "sample.csv"
    unit_counts = api.sample(province_directory, size=60, out=path).unit_counts
    pd.read_csv(path, dtype=str).assign(outcome="confirmed").to_csv(path, index=False)
    assert not api.record(province_directory, path).errors
    published_project.write_inputs(generate_records() | {"new": ("house", "way")})
    published_project.run_refresh()
    estimation = api.estimate(province_directory, out=tmp_path / "estimates")
    values = estimation.table("estimates").set_index("measure").value
    assert values["unlisted_discrepancies"] == pytest.approx(unit_counts["unlisted"])
    assert "has changed since the sample was drawn" in estimation.summary["notes"][0]
