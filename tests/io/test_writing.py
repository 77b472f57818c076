"""Writers preserve values and geometries in every format, and never overwrite the user's files."""

import datetime
import decimal
from pathlib import Path

import geopandas as gpd
import openpyxl
import pandas as pd
import pyarrow as pa
import pyogrio
import pytest
import shapely

from parcelwalk.errors import InputError
from parcelwalk.io.write.layers import write_layer
from parcelwalk.io.write.staging import MANIFEST_NAME, stage_directory, stage_file

EDGE_CASE_TABLE = pa.table(
    {
        "pnu": [1168010100100010001],
        "unsigned": pa.array([2**63 + 1], pa.uint64()),
        "decimal": [decimal.Decimal(1168010100100010001)],
        "surveyed": [datetime.date(1850, 1, 2)],
        "duration": [datetime.timedelta(hours=2)],
        "list_with_null": [[1, None, 2]],
        "tags": [["a", "b"]],
        "owner": [{"name": "김"}],
        "bytes": [b"\xff\x00"],
        "view": pa.array(["=1"], pa.string_view()),
        "all_null": pa.nulls(1),
        "nan": [float("nan")],
        "timestamp": [datetime.datetime(2020, 1, 2, 3, 4, 5)],
    }
)
EXPECTED_STRINGS = [
    *("1168010100100010001", "9223372036854775809", "1168010100100010001", "1850-01-02", "2:00:00"),
    *("[1, null, 2]", "a; b", '{"name": "김"}', "ff00"),
]


def build_layer_table(*geometries, **columns):
    return pa.table({**columns, "geometry": pa.array(shapely.to_wkb(geometries), pa.binary())})


def test_workbook_preserves_values(tmp_path):
    write_layer(tmp_path / "values.xlsx", EDGE_CASE_TABLE, crs=None)
    *cells, string_view_cell, null_cell, nan_cell, timestamp_cell = openpyxl.load_workbook(
        tmp_path / "values.xlsx"
    ).active[2]
    assert [cell.value for cell in cells] == EXPECTED_STRINGS
    assert (string_view_cell.value, string_view_cell.data_type, null_cell.value, nan_cell.value) == (
        "=1",
        "s",
        None,
        None,
    )
    assert (timestamp_cell.value, timestamp_cell.number_format) == (
        EDGE_CASE_TABLE["timestamp"][0].as_py(),
        "yyyy-mm-dd hh:mm:ss",
    )


def test_csv_preserves_values(tmp_path):
    write_layer(tmp_path / "values.csv", EDGE_CASE_TABLE, crs=None)
    assert pd.read_csv(tmp_path / "values.csv", dtype=str).iloc[0].tolist()[:10] == [*EXPECTED_STRINGS, "'=1"]


def test_negative_numeric_strings_are_not_escaped(tmp_path):
    write_layer(tmp_path / "p.csv", pa.table({"lon": ["-73.9", None, "2"], "note": ["-1", "-1+1", "a"]}), crs=None)
    rows = pd.read_csv(tmp_path / "p.csv")
    assert (rows.lon[0], list(rows["note"])) == (-73.9, ["'-1", "'-1+1", "a"])


@pytest.mark.parametrize("suffix", ["gpkg", "fgb", "geojson"])
def test_layer_preserves_values_and_z_coordinates(tmp_path, suffix):
    columns = {name: EDGE_CASE_TABLE[name] for name in EDGE_CASE_TABLE.column_names if name != "nan"}
    write_layer(
        tmp_path / f"values.{suffix}", build_layer_table(shapely.Point(1, 2, 3), **columns, PNU=[7]), crs="EPSG:5186"
    )
    (row,) = pyogrio.read_arrow(tmp_path / f"values.{suffix}")[1].to_pylist()
    assert [str(row[name]) for name in ("pnu", "unsigned", "decimal", "PNU_")] == [*EXPECTED_STRINGS[:3], "7"]
    assert "0" not in str(row["list_with_null"])
    assert shapely.from_wkb(list(row.values())[-1]).z == 3


def test_column_named_geometry_is_renamed(tmp_path):
    write_layer(tmp_path / "p.gpkg", build_layer_table(shapely.Point(1, 2), Geometry=["flat"]), crs="EPSG:5186")
    assert gpd.read_file(tmp_path / "p.gpkg").iloc[0].to_dict() == {
        "Geometry_": "flat",
        "geometry": shapely.Point(1, 2),
    }


def test_geopackage_column_limit_is_reported(tmp_path):
    with pytest.raises(InputError, match=r"2000 columns.*\.parquet"):
        write_layer(tmp_path / "p.gpkg", pa.table({f"c{number}": [1] for number in range(2001)}), crs=None)


def test_flatgeobuf_rejects_mixed_z_coordinates(tmp_path):
    with pytest.raises(InputError, match="Z coordinates"):
        write_layer(tmp_path / "p.fgb", build_layer_table(shapely.Point(1, 2, 3), shapely.Point(1, 2)), crs="EPSG:5186")


def test_geojson_without_epsg_code_is_reprojected(tmp_path):
    crs = "+proj=tmerc +lat_0=38 +lon_0=127.1 +x_0=200000 +y_0=500000 +ellps=GRS80"
    write_layer(tmp_path / "p.geojson", build_layer_table(shapely.Point(200_000, 500_000)), crs=crs)
    point = gpd.read_file(tmp_path / "p.geojson").to_crs(4326).geometry[0]
    assert (point.x, point.y) == pytest.approx((127.1, 38))


@pytest.mark.parametrize("name", ["go!mine.gpkg", "gpkg_list.gpkg", "(new) it's #1.gpkg"])
def test_output_path_with_special_characters(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write_layer(tmp_path / name, build_layer_table(shapely.Point(1, 2)), crs="EPSG:5186")
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_sidecar_does_not_overwrite_existing_file(write, tmp_path):
    existing_path = write("map.tif.csv", "mine")
    with (
        pytest.raises(InputError, match=r"map\.tif\.csv already"),
        stage_file(tmp_path / "map.tif", replace=False) as path,
    ):
        path.write_text("cells")
        path.with_name(existing_path.name).write_text("legend")
    assert (list(tmp_path.iterdir()), existing_path.read_text()) == ([existing_path], "mine")


def write_result(output_directory, content=b"result"):
    with stage_directory(output_directory) as staged_directory:
        (staged_directory / "file").write_bytes(content)


def test_edit_in_middle_of_large_file_is_detected(tmp_path):
    write_result(tmp_path / "out", bytes(10_000_000))
    (tmp_path / "out/file").write_bytes(bytes(5_000_000) + b"1" + bytes(4_999_999))
    with pytest.raises(InputError, match="edited"):
        write_result(tmp_path / "out")


def test_corrupt_manifest_prevents_replacement(tmp_path):
    write_result(tmp_path / "out")
    (tmp_path / "out" / MANIFEST_NAME).write_text("{")
    with pytest.raises(InputError, match="did not write"):
        write_result(tmp_path / "out")


def test_failure_removes_created_parent_directories(tmp_path):
    with pytest.raises(TypeError):
        write_result(tmp_path / "a/b/out", None)
    with pytest.raises(InputError, match="Cannot write"):
        write_result(tmp_path / ("x" * 300))
    assert not list(tmp_path.iterdir())


def test_interrupt_between_renames_restores_previous_result(tmp_path, monkeypatch):
    write_result(tmp_path / "out", b"old")
    rename = Path.rename

    def interrupt_rename(path, destination):
        if path.name == "new":
            raise KeyboardInterrupt
        return rename(path, destination)

    monkeypatch.setattr(Path, "rename", interrupt_rename)
    with pytest.raises(KeyboardInterrupt):
        write_result(tmp_path / "out")
    assert (tmp_path / "out/file").read_bytes() == b"old"
