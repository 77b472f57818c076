"""Exit codes of the installed command, as a subprocess: 0 for success, 1 for bad input and 2 for an unknown option.

The successful runs of `demo` and `serve` start servers, so their exit codes are tested in `operations/`.
"""

import shlex

import pytest
from align_helpers import require_model
from docs_samples import write_samples
from resources import require_wordnet
from test_conventions import COMMANDS

CLASS_OPTIONS = "--source-class use --target-class category"
CONFIG_TEXT = """\
source = "uis.csv"
target = "klis.gpkg"
source_class = "use"
target_class = "category"
key = "pnu"
settle_seconds = 0
[provinces.11]
"""
# In order: a command line may read the output of an earlier one.
SUCCESSFUL_COMMAND_LINES = {
    "match": f"match uis.csv klis.gpkg {CLASS_OPTIONS} --key pnu --out result",
    "match_overlay": "match parcels.gpkg zoning.shp --source-class use --target-class zone --out overlaid",
    "worklist": "worklist result --out visits.gpkg",
    "record": "record result visits.gpkg",
    "sample": "sample result --size 40 --out sample.xlsx",
    "estimate": "estimate filled.csv --strata strata.csv --out estimated",
    "apply": "apply result uis.csv --class use --out translated.csv",
    "compare": "compare result overlaid --out changes",
    "inspect": "inspect lots.shp",
    "classify": "classify scene.tif --labels train.gpkg --label-class label --out map",
    "download": "download",
    "align": "align habitats.csv cover.csv --out aligned",
    "ontology_build": "ontology build uses.csv --out town",
    "ontology_ask": "ontology ask town Bakery --given R-2",
    "ontology_similar": "ontology similar town C-1",
    "ontology_compare": "ontology compare town town --out pairs.parquet",
    "init": "init office",
    "refresh": "refresh",
    "refresh_forced": "refresh --force",
    "status": "status",
    "sql": "sql 'select count(*) from mismatches'",
    "dashboard": "dashboard --out dashboard.html",
    "rollback": "rollback 11",
    "prune": "prune --keep 1",
}
BAD_INPUT_COMMAND_LINES = {
    "match": f"match uis.csv {CLASS_OPTIONS} --out result",
    "worklist": "worklist missing --out visits.xlsx",
    "record": "record missing visits.xlsx",
    "sample": "sample missing --size 40 --out sample.xlsx",
    "estimate": "estimate uis.csv --out estimated",
    "apply": "apply missing uis.csv --class use --out translated.csv",
    "compare": "compare missing missing --out changes",
    "inspect": "inspect missing.shp",
    "classify": "classify scene.tif --labels train.gpkg --label-class missing --out map",
    "align": "align habitats.csv missing.csv --out aligned",
    "ontology_build": "ontology build missing.csv --out town",
    "ontology_ask": "ontology ask missing Bakery",
    "ontology_similar": "ontology similar missing C-1",
    "ontology_compare": "ontology compare missing --out pairs.parquet",
    "demo": "demo --out uis.csv",
    "init": "init uis.csv",
    "refresh": "refresh --province 99",
    "serve": "serve --config missing.toml",
    "status": "status --config missing.toml",
    "sql": "sql 'select * from missing'",
    "dashboard": "dashboard --out dashboard.html --config missing.toml",
    "rollback": "rollback 99",
    "prune": "prune --keep 1 --province 99",
}


@pytest.fixture
def run_command_line(run_command, tmp_path, monkeypatch):
    write_samples(tmp_path)
    (tmp_path / "parcelwalk.toml").write_text(CONFIG_TEXT)
    (tmp_path / "uses.csv").write_text("Use,R-2,C-1\nBakery,C,P\nDwelling,P,P\nFactory,N,C\n")
    (tmp_path / "filled.csv").write_text("stratum,map_class,reference_class\nA,A,A\nA,A,B\n")
    (tmp_path / "strata.csv").write_text("stratum,unit_count\nA,100\n")
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "prefect"))
    monkeypatch.delenv("PREFECT_API_URL", raising=False)
    return lambda command_line, exit_code: run_command(*shlex.split(command_line), code=exit_code, cwd=tmp_path)


def test_every_command_is_covered():
    assert set(COMMANDS) - set(SUCCESSFUL_COMMAND_LINES) == {"demo", "serve"}
    assert set(COMMANDS) - set(BAD_INPUT_COMMAND_LINES) == {"download"}  # it reads no input


def test_success_exits_with_code_0(run_command_line):
    require_wordnet()
    require_model()
    for command_line in SUCCESSFUL_COMMAND_LINES.values():
        assert run_command_line(command_line, 0).stdout


@pytest.mark.parametrize("name", BAD_INPUT_COMMAND_LINES)
def test_bad_input_exits_with_code_1(run_command_line, name):
    assert "Error: " in run_command_line(BAD_INPUT_COMMAND_LINES[name], 1).stderr


@pytest.mark.parametrize("command_line", ["match --missing", "download missing", "missing"])
def test_unknown_option_or_command_exits_with_code_2(run_command, command_line):
    assert "missing" in run_command(*command_line.split(), code=2).stderr
