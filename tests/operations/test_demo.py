from collections import Counter

import numpy as np
import pandas as pd
import pytest
from operations.projects import Project

from parcelwalk.errors import InputError
from parcelwalk.operations.config import read_config
from parcelwalk.operations.demo.months import run_months
from parcelwalk.operations.demo.parcels import generate_parcels, load_paper_counts
from parcelwalk.operations.demo.project import write_project
from parcelwalk.operations.monitoring.refresh_result import RefreshResult
from parcelwalk.review.ledger import read_inspections


@pytest.mark.parametrize("region", ["seoul", "jeonnam"])
def test_packaged_counts_match_the_paper(data, region):
    assert (load_paper_counts(region) == pd.read_csv(data / f"paper/{region}.csv", index_col=0).to_numpy()).all()


def test_generated_parcels_reproduce_seoul_counts():
    counts = load_paper_counts("seoul")
    parcels = generate_parcels(counts, seed=0)
    actual = np.zeros_like(counts)
    np.add.at(actual, (parcels.use[parcels.use >= 0], parcels.category[parcels.use >= 0]), 1)
    assert (actual == counts).all() and actual.sum() == 832_303


def test_the_demo_runs_every_branch_with_its_checks(tmp_path):
    project = Project(write_project(tmp_path / "demo", scale=0.01).config_path.parent)
    steps = []
    assert project.run_refresh(before_task=steps.append).ending == "published"
    counts = np.rint(load_paper_counts("seoul") * 0.01)
    assert sorted(row["weight"] for row in project.read_rows("crosstab")) == sorted(counts[counts > 0])
    assert {"check-som", "check-rules", "check-align"} <= set(steps)
    stages = project.read_manifest()["stages"]
    assert stages["rules"]["filled"] > 0 and stages["align"]["skipped"] is None
    assert "geometry" in project.read_rows("mismatches")[0] and len(project.read_rows("districts")) == 25
    assert project.read_rows("mismatches")[0]["case_type"] == "no_building_record"


def test_the_demo_follows_visits_to_corrections_and_can_be_repeated(tmp_path):
    project = Project(tmp_path / "demo")

    def refresh_jeonnam(config_path):
        return RefreshResult(read_config(config_path), {"46": project.run_refresh("46")}).raise_for_failure()

    output = str(run_months(write_project(project.directory, scale=0.01), refresh_jeonnam))
    assert "two synthetic months" in output and len(project.list_releases("46")) == 2
    visits = read_inspections(project.get_province_directory("46").ledger_path).to_pylist()
    outcomes = {visit["key"]: visit["outcome"] for visit in visits}
    confirmed_count = list(outcomes.values()).count("confirmed")
    removed = Counter((row["cause"], outcomes.get(row["key"])) for row in project.read_rows("resolved", "46"))
    assert removed == {("record", "confirmed"): round(0.75 * confirmed_count), ("blank", "revisit"): 2}
    assert project.get_status("46")["inspected"] == list(outcomes.values()).count("dismissed") > 0

    repeated = run_months(write_project(project.directory, scale=0.01), refresh_jeonnam)
    assert repeated.outcomes["46"].ending == "unchanged", "the same demo gives the same bytes"


def test_demo_rejects_directory_with_other_files(project):
    with pytest.raises(InputError, match="non-demo files"):
        write_project(project.directory, scale=1)
