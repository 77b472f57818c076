"""`sql "copy ..."` keeps the CRS and never modifies a release. All inputs are synthetic."""

from types import SimpleNamespace

import geopandas as gpd
import pyarrow as pa
import pytest
import shapely

from parcelwalk.errors import InputError
from parcelwalk.io import database
from parcelwalk.io.write.layers import write_layer
from parcelwalk.operations.monitoring import views
from parcelwalk.operations.monitoring.statements import execute_script
from parcelwalk.operations.workspace import ProvinceDirectory


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "workspace/11/releases/r").mkdir(parents=True)
    return SimpleNamespace(
        provinces=["11"], get_province_directory=lambda code: ProvinceDirectory(tmp_path / "workspace" / code)
    )


@pytest.mark.parametrize("target", ["'a.parquet'", "'a.gpkg' (format gdal, driver 'GPKG')"])
def test_copy_writes_all_provinces_in_one_declared_crs(config, tmp_path, monkeypatch, target):
    point = gpd.GeoSeries([shapely.Point(200_000, 500_000)], crs=5186)
    paths = {crs: tmp_path / f"{crs}.parquet" for crs in ("5186", "5179")}
    for crs, path in paths.items():
        write_layer(path, pa.table({"geometry": [point.to_crs(int(crs))[0].wkb]}), crs=f"EPSG:{crs}")
    monkeypatch.setattr(views, "_find_view_files", lambda _: {"mismatches": paths})
    with views.execute_query(
        config, f"copy (select '논; to' as note, * from mismatches) to {target}; -- export"
    ) as rows:
        assert rows.read_all()[0].to_pylist() == [2]
    layer = gpd.read_parquet("a.parquet") if "parquet" in target else gpd.read_file("a.gpkg")
    assert layer.crs.to_json_dict()["id"] == {"authority": "EPSG", "code": 5186}
    assert layer.distance(point[0]).max() < 0.001


@pytest.mark.parametrize(
    "script",
    [
        "copy (select 1) to 'workspace/11/releases/r/a.csv'",
        "copy (select 1) to 'link/a.csv'; select 1",
        "copy (select 1) to ('link' || '/a.csv')",
        "explain analyze copy (select 1) to 'link/a.csv'",
        "copy (select 1 a, 2 b) to 'workspace' (partition_by a, overwrite)",
        "export database 'link'",
        "attach 'link/a.db'",
    ],
)
def test_script_cannot_write_into_a_release(config, tmp_path, script):
    (tmp_path / "link").symlink_to(tmp_path / "workspace/11/releases/r")
    with database.connect() as connection, pytest.raises(InputError, match=r"published release|quoted path"):
        execute_script(connection, script, config)
    assert list((tmp_path / "link").iterdir()) == []
