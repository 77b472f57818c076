"""Test the `match` command and its output files."""

import datetime
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest

from parcelwalk import api
from parcelwalk.errors import InputError

CLASS_ARGUMENTS = ("--source-class", "use", "--target-class", "category")


def get_imported_modules(script):
    process = subprocess.run(
        [sys.executable, "-c", f"{script}\nimport sys; print(*sys.modules)"], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return set(process.stdout.splitlines()[-1].split())


def test_help_imports_no_library():
    modules = get_imported_modules("from parcelwalk.cli import cli; cli(['--help'], standalone_mode=False)")
    assert not modules & {"numpy", "pyarrow", "duckdb", "prefect"}


def test_match_needs_neither_prefect_nor_great_expectations(write, tmp_path):
    table = write("counts.csv", "use,x,y\na,50,1\nb,2,70\n")
    modules = get_imported_modules(
        f"from parcelwalk import api; api.match(table={str(table)!r}, out={str(tmp_path / 'out')!r})"
    )
    assert not modules & {"prefect", "great_expectations", "sklearn"}


def test_apply_command_copies_nanosecond_timestamps(run_command, match, synthetic_parcels, tmp_path):
    timestamp = pd.Timestamp("2026-05-01 09:30:00.000000001")
    rows = pd.DataFrame(
        {
            "use": ["rice"],
            "seen": timestamp,
            "zoned": timestamp.tz_localize("Asia/Seoul"),
            "since": pd.Timedelta(90 * 10**9 + 1),
        }
    )
    rows.to_parquet(tmp_path / "times.parquet")
    arguments = "apply", match(synthetic_parcels).directory, "times.parquet", "--class", "use", "--out", "times.xlsx"
    run_command(*arguments, cwd=tmp_path)
    _, row = openpyxl.load_workbook(tmp_path / "times.xlsx").active.values
    assert row[:5] == ("rice", *[datetime.datetime(2026, 5, 1, 9, 30)] * 2, "0:01:30", "paddy")


def test_match_prints_groups_and_warns_of_dropped_rows(run_command, synthetic_parcels, tmp_path):
    synthetic_parcels[["pnu", "use"]][::2].to_csv(tmp_path / "uis.csv")
    synthetic_parcels[["pnu", "category"]].to_csv(tmp_path / "klis.csv")
    stdout = run_command(
        "match", "uis.csv", "klis.csv", *CLASS_ARGUMENTS, "--key", "pnu", "--out", "out", cwd=tmp_path
    ).stdout
    assert "house, shop ↔ site" in stdout
    assert "329 rows read, 165 used; left out: 164 no partner" in stdout
    assert "49.8% of the target was left out" in stdout


def test_bad_input_prints_one_message_and_writes_no_output(run_command, write, tmp_path):
    write("p.csv", "kind,category\na,x\n")
    (message,) = run_command(
        "match", "p.csv", *CLASS_ARGUMENTS, "--out", "out", code=1, cwd=tmp_path
    ).stderr.splitlines()
    assert all(word in message for word in ("p.csv", "use", "kind, category"))
    assert [path.name for path in tmp_path.iterdir()] == ["p.csv"]


def test_output_is_byte_for_byte_reproducible(match, synthetic_parcels):
    first, second = match(synthetic_parcels).directory, match(synthetic_parcels).directory
    assert [path.name for path in first.iterdir() if path.read_bytes() != (second / path.name).read_bytes()] == []


def test_only_an_unmodified_result_is_replaced(write, tmp_path):
    table, output_directory = write("counts.csv", "use,x,y\na,50,1\nb,2,70\n"), tmp_path / "out [1]"
    api.match(table=table, out=output_directory)
    api.match(table=table, out=output_directory)
    (output_directory / "crosswalk.csv").write_text("my edits")
    (output_directory / "notes.txt").write_text("my notes")
    with pytest.raises(InputError, match=r"crosswalk\.csv, notes\.txt"):
        api.match(table=table, out=output_directory)
    assert (output_directory / "crosswalk.csv").read_text() == "my edits"


def test_legend_labels_classes_and_reports_unknown_codes(match, write, caplog):
    rows = pd.DataFrame({"use": [1] * 50 + [2] * 50 + [9, 7], "category": ["x"] * 50 + ["y"] * 51 + [None]})
    result = match(rows, source_legend=write("legend.csv", "code,label,parent\n00,Land,\n01,House,00\n02,Rice,00\n"))
    classes = result.table("classes").set_index("code")
    assert (classes.label["1"], classes.label["9"], classes.weight["7"]) == ("House", "9", 0)
    assert result.summary["source"]["unknown_classes"] == {"7": 1, "9": 1}
    assert result.table("legends").set_index("code").parent["2"] == "00"
    assert "not in its legend" in caplog.text


@pytest.mark.parametrize("options", [{"f_threshold": 2}, {"resamples": 5}, {"profile": "mars"}, {"seed": -1}])
def test_out_of_range_options_are_rejected(match, synthetic_parcels, options):
    with pytest.raises(InputError, match=str(*options.values())):
        match(synthetic_parcels, **options)


def test_real_parcels(match, data):
    result = match(data / "gangnam/Parcels.shp", profile="korea", expect="korea")
    assert result.summary["total"] == 235
    assert result.table("districts")[["district", "matched_ids", "match_rate"]].values.tolist() == [["11680", 235, 1]]
    assert {"district", "법정동명", "지번", "area_m2"} <= set(result.table("mismatches").columns)


@pytest.mark.parametrize(
    "options", [{"sorce_key": "pnu"}, {"resamples": "many"}, {"seed": 1.5}, {"key": ["pnu"]}, {"expect": [("a", "x")]}]
)
def test_error_names_the_invalid_keyword(match, synthetic_parcels, options):
    with pytest.raises(InputError, match=str(*options)):
        match(synthetic_parcels, **options)


def test_numpy_and_crs_options_and_case_distinct_classes(match, synthetic_parcels, write):
    legend = write("legend.csv", "code,label\nhouse,H\nshop,S\nrice,R\nroad,W\n")
    options = {"seed": np.int64(3), "keep": None, "source_crs": synthetic_parcels.crs, "source_legend": legend}
    summary = match(synthetic_parcels.assign(use=["x", "X", *synthetic_parcels.use[2:]]), **options).summary
    assert (summary["settings"]["seed"], summary["source"]["unknown_classes"]) == (3, {"X": 1, "x": 1})
