"""Mismatch tracking across releases."""

import json
from unittest.mock import patch

import geopandas as gpd
import pytest
import shapely
from operations.projects import generate_records

from parcelwalk import api
from parcelwalk.operations.monitoring.metrics import format_metrics
from parcelwalk.operations.release import mismatch_history
from parcelwalk.review.ledger import append_inspections


def read_columns_by_key(project, table, *columns):
    return {row["key"]: tuple(row[name] for name in columns) for row in project.read_rows(table)}


def test_first_release_mismatches_are_new_without_cause(published_project):
    assert (
        list(read_columns_by_key(published_project, "mismatches", "status", "cause").values()) == [("new", None)] * 18
    )
    assert published_project.read_rows("resolved") == []


def test_changed_records_get_status_and_cause(published_project):
    records = generate_records()
    records["p25"] = ("shop", "site")  # corrected
    records["p50"] = ("rice", "site")  # still wrong, in another way
    records["p2"] = ("rice", "way")  # newly wrong
    records["new"] = ("house", "way")
    del records["p75"]
    published_project.write_inputs(records)
    published_project.run_refresh()
    mismatches = read_columns_by_key(published_project, "mismatches", "status", "cause", "previous_target")
    assert [mismatches[key] for key in ("p2", "new", "p50", "p125")] == [
        ("new", "record", "paddy"),
        ("new", "parcel", None),
        ("continuing", "record", "way"),
        ("continuing", None, None),
    ]
    assert read_columns_by_key(published_project, "resolved", "status", "cause", "previous_target", "target") == {
        "p25": ("resolved", "record", "paddy", "site"),
        "p75": ("withdrawn", "parcel", "site", None),
    }
    figures = published_project.read_manifest()["figures"]
    assert (figures["new"], figures["continuing"], figures["resolved"], figures["withdrawn"]) == (2, 16, 1, 1)


def test_setting_change_is_distinguished_from_record_change(published_project):
    allowed = "source,target\nhouse,site\nshop,paddy\nrice,paddy\nroad,way\n"
    (published_project.directory / "allowed.csv").write_text(allowed)
    published_project.write_inputs(generate_records() | {"p4": ("shop", "site")})
    published_project.run_refresh(expect="allowed.csv")
    mismatches = read_columns_by_key(published_project, "mismatches", "status", "cause")
    assert (mismatches["p1"], mismatches["p4"]) == (("new", "setting"), ("new", "record"))
    assert (
        list(read_columns_by_key(published_project, "resolved", "cause", "source", "target").values())
        == [("setting", "shop", "paddy")] * 6
    )


def test_blank_missing_and_pinned_parcels_are_withdrawn_in_every_output(published_project):
    project = published_project
    (project.directory / "pins.csv").write_text("source,target,action\nrice,way,pin\n")
    records = generate_records() | {"p25": ("shop", "site"), "p125": ("", "paddy"), "p225": ("shop", "")}
    project.write_inputs(records)
    target_path = project.directory / "klis_11.csv"
    target_path.write_text(target_path.read_text().replace("p75,site\n", ""))
    outcome = project.run_refresh(overrides="pins.csv")
    assert read_columns_by_key(project, "resolved", "status", "cause") == {
        "p25": ("resolved", "record"),
        "p75": ("withdrawn", "parcel"),
        **dict.fromkeys(("p125", "p225"), ("withdrawn", "blank")),
        **{f"p{index}": ("withdrawn", "pin") for index in range(50, 600, 100)},
    }
    assert "mismatches_lost" in [finding["name"] for finding in outcome.findings]
    history = json.loads((project.get_release_directory() / "summary.json").read_text())["history"]
    assert (history["resolved"], history["withdrawn"], history["withdrawn_by_cause"]["pin"]) == (1, 9, 6)
    status = api.status(config=project.config)
    assert (status["11"]["resolved"], status["11"]["withdrawn"]) == (1, 9)
    dashboard = api.dashboard(config=project.config, out=project.directory / "page.html").path.read_text("utf-8")
    assert all("2 because a class is now blank" in text for text in (str(status), dashboard))
    metrics = format_metrics(status).decode()
    assert 'parcelwalk_resolved_mismatches{province="11"} 1.0' in metrics
    assert 'parcelwalk_withdrawn_mismatches{cause="blank",province="11"} 2.0' in metrics

    project.run_refresh()
    assert read_columns_by_key(project, "mismatches", "status", "cause")["p50"] == ("new", "pin")


def test_pair_that_becomes_common_is_withdrawn_for_its_score(published_project):
    changes = {f"p{index}": ("shop", "paddy") for index in range(1, 600, 8)}
    published_project.write_inputs(generate_records() | changes)
    outcome = published_project.run_refresh()
    removed = read_columns_by_key(published_project, "resolved", "status", "cause")
    assert removed == {f"p{index}": ("withdrawn", "score") for index in range(25, 600, 100)}
    assert "mismatches_rescored" in [finding["name"] for finding in outcome.findings]


def test_change_to_an_unknown_class_is_not_resolved(published_project):
    published_project.write_inputs(generate_records() | {"p25": ("shpo", "pady")})
    published_project.run_refresh()
    assert published_project.read_manifest()["figures"]["resolved"] == 0


def test_other_class_column_resolves_nothing(published_project):
    rows = [f"{key},{category},{use}-land\n" for key, (use, category) in generate_records().items()]
    (published_project.directory / "klis_11.csv").write_text("pnu,category,other\n" + "".join(rows))
    assert published_project.run_refresh(target_class="other").ending == "published"
    removed = read_columns_by_key(published_project, "resolved", "status", "cause")
    assert list(removed.values()) == [("withdrawn", "setting")] * 18


def test_returning_parcel_keeps_its_first_date_after_prune(published_project):
    first_date = published_project.read_rows("mismatches")[0]["listed_on"]
    corrected = {"p25": ("shop", "site")}
    for year, changes in enumerate((corrected, corrected | {"p0": ("shop", "site")}, {"p2": ("rice", "way")}), 2100):
        published_project.write_inputs(generate_records() | changes)
        with patch.object(mismatch_history, "get_timestamp", return_value=f"{year}-01-01T00:00:00+00:00"):
            assert published_project.run_refresh().ending == "published"
        api.prune(keep=1, config=published_project.config)
    mismatches = read_columns_by_key(published_project, "mismatches", "status", "listed_on")
    assert (mismatches["p25"], mismatches["p2"]) == (("new", first_date), ("new", "2102-01-01"))


def test_minor_part_of_a_split_lot_is_tracked(project):
    def refresh_with_boundary(x):
        shapes = [shapely.box(0, 0, x, 10), shapely.box(x, 0, 400, 10)]
        gpd.GeoDataFrame({"zone": ["a", "b"]}, geometry=shapes, crs=5186).to_parquet(
            project.directory / "zones.parquet"
        )
        assert project.run_refresh().ending == "published"

    columns = {"id": [f"p{index}" for index in range(40)], "use": ["a"] * 20 + ["b"] * 20}
    lots = [shapely.box(10 * index, 0, 10 * index + 10, 10) for index in range(40)]
    gpd.GeoDataFrame(columns, geometry=lots, crs=5186).to_parquet(project.directory / "lots.parquet")
    project.config.write_text(
        'source = "lots.parquet"\ntarget = "zones.parquet"\nsource_class = "use"\ntarget_class = "zone"\n'
        'source_key = "id"\nexpect = "same"\nsettle_seconds = 0\nclassify.enabled = false\n'
        "checks.learnt_groups = 0\n[provinces.11]"
    )
    for boundary in (197, 196):
        refresh_with_boundary(boundary)
    assert read_columns_by_key(project, "mismatches", "target", "status", "cause") == {"p19": ("b", "continuing", None)}
    refresh_with_boundary(200)
    assert read_columns_by_key(project, "resolved", "status", "target") == {"p19": ("resolved", "a")}


def test_inspection_persists_until_record_changes(published_project):
    (published_project.directory / "inspected.csv").write_text("PNU,note\np25,lawful\np50,lawful\nelsewhere,\n")
    published_project.run_refresh(inspected="inspected.csv")
    assert {row["key"] for row in published_project.read_rows("mismatches") if row["is_inspected"]} == {"p25", "p50"}
    published_project.write_inputs(generate_records() | {"p50": ("rice", "site")})
    published_project.run_refresh(inspected="inspected.csv")
    assert {row["key"] for row in published_project.read_rows("mismatches") if row["is_inspected"]} == {"p25"}

    (published_project.directory / "inspected.csv").write_text("key,source,target\np50,rice,site\np25,shop,pady\n")
    outcome = published_project.run_refresh(inspected="inspected.csv")
    assert {row["key"] for row in published_project.read_rows("mismatches") if row["is_inspected"]} == {"p50"}
    assert [finding["name"] for finding in outcome.findings] == ["inspected_unknown_classes"]


def test_inspected_file_without_ids_is_rejected(published_project):
    (published_project.directory / "inspected.csv").write_text("parcel,note\np25,lawful\n")
    assert (
        "inspected.csv has no column of parcel ids" in published_project.run_refresh(inspected="inspected.csv").message
    )


@pytest.mark.parametrize("key", ['key = "pnu"\n', ""])
def test_geometry_and_user_columns_are_preserved_and_history_requires_key(project, key):
    rows = [
        (name, *pair, "user value", shapely.box(index, 0, index + 1, 1))
        for index, (name, pair) in enumerate(generate_records().items())
    ]
    layer = gpd.GeoDataFrame(rows, columns=["pnu", "use", "category", "status", "geometry"], crs=5186)
    layer.to_parquet(project.directory / "both.parquet")
    project.config.write_text(
        f'source = "both.parquet"\nsource_class = "use"\ntarget_class = "category"\nkeep = ["status"]\n{key}'
        "settle_seconds = 0\nclassify.enabled = false\n[provinces.11]"
    )
    assert project.run_refresh().ending == "published"
    mismatches = gpd.read_parquet(project.get_release_directory() / "mismatches.parquet")
    assert (len(mismatches), mismatches.crs.to_epsg()) == (18, 5186)
    if key:
        assert (set(mismatches.status), set(mismatches.kept_status)) == ({"new"}, {"user value"})
    else:
        assert set(mismatches.status) == {"user value"} and project.read_manifest()["stages"]["remember"]["skipped"]


def test_unaccounted_mismatch_blocks_release(published_project):
    def overwrite_resolved(step):
        if step == "check-remember":
            (path,) = published_project.get_province_directory().temporary_directory.glob("*/release/resolved.parquet")
            path.write_bytes((published_project.get_release_directory() / "resolved.parquet").read_bytes())

    published_project.write_inputs(generate_records() | {"p25": ("shop", "site")})
    assert "mismatches_accounted" in published_project.run_refresh(before_task=overwrite_resolved).message


def test_parcel_is_tracked_through_district_renumbering(project):
    codes = {"house": "110", "shop": "210", "rice": "610", "road": "910", "site": "08", "paddy": "02", "way": "14"}
    project.config.write_text(
        'profile = "korea"\nsource = "uis.csv"\ntarget = "klis.csv"\ninspected = "inspected.csv"\n'
        "settle_seconds = 0\n[provinces.11]"
    )
    (project.directory / "inspected.csv").write_text("key\n4623010100100250000\n")
    for district in ("46230", "12190"):
        for side_index, (name, column) in enumerate((("uis", "토지이용상황코드"), ("klis", "지목코드"))):
            rows = [
                f"{district}101001{index:04}0000,{codes[pair[side_index]]}\n"
                for index, pair in enumerate(generate_records().values())
            ]
            (project.directory / f"{name}.csv").write_text(f"고유번호,{column}\n" + "".join(rows), "cp949")
        assert project.run_refresh().ending == "published"
        visit = {"key": "4623010100100500000", "source": "610", "target": "14", "outcome": "dismissed"}
        append_inspections(project.get_province_directory().ledger_path, [visit])
    mismatches = read_columns_by_key(project, "mismatches", "status", "is_inspected")
    assert mismatches.pop("1219010100100250000") == mismatches.pop("1219010100100500000") == ("continuing", True)
    assert (set(mismatches.values()), project.read_rows("resolved")) == ({("continuing", False)}, [])
