import json
import shutil
import sqlite3
import struct

import geopandas as gpd
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio.raw
import pyproj
import pytest
import shapely

from parcelwalk.errors import InputError
from parcelwalk.io.read.loading import read_table

COLUMNS = {"lot": ["001", "002", "003"], "use": ["대", "과수원", None]}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.shp", {}),
        ("a.shp", {"encoding": "cp949"}),
        ("a.gpkg", {}),
        ("a.geojson", {}),
        ("a.fgb", {"SPATIAL_INDEX": "NO"}),
        ("a.gdb", {"driver": "OpenFileGDB"}),
        ("a.gml", {}),
        ("a.sqlite", {}),
        ("a.parquet", {}),
        ("a.parquet", {"geometry_encoding": "geoarrow"}),
        ("[2026] a.parquet", {"write_covering_bbox": True}),
    ],
)
def test_vector_formats(write_square_layer, tmp_path, name, options):
    path = write_square_layer(name, COLUMNS, **options)
    before = sorted(tmp_path.rglob("*"))
    loaded = read_table(path, ["LOT", "use"], geometry=True)
    frame = loaded.to_dataframe()
    assert loaded.table.drop_columns("geometry").to_pydict() == {"LOT": COLUMNS["lot"], "use": COLUMNS["use"]}
    assert frame.crs.to_epsg() == 5186
    assert list(frame.area) == pytest.approx([100] * 3)
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("name", ["a.shp", "a.gpkg", "a.parquet"])
def test_empty_layer(write_square_layer, name):
    table = read_table(write_square_layer(name, {"use": pd.Series([], dtype=str)}), geometry=True).table
    assert (table.num_rows, table.column_names) == (0, ["use", "geometry"])


@pytest.mark.parametrize("cpg", [None, "UTF-8", "949", "ISO-8859-1", "nonsense"])
def test_cp949_is_detected_regardless_of_cpg(write_square_layer, cpg):
    path = write_square_layer("a.shp", {"지목": ["a"] * 3000 + ["과수원"]}, encoding="cp949")
    path.with_suffix(".cpg").write_text(cpg) if cpg else path.with_suffix(".cpg").unlink()
    assert read_table(path).table["지목"][-1].as_py() == "과수원"


@pytest.mark.parametrize(("word", "encoding", "cpg"), [("과수원", "utf-8", "949"), ("Пашня", "cp1251", "1251")])
def test_other_shapefile_encodings(write_square_layer, word, encoding, cpg):
    path = write_square_layer("a.shp", {"use": [word]}, encoding=encoding)
    path.with_suffix(".cpg").write_text(cpg)
    assert read_table(path).table["use"].to_pylist() == [word]


def test_standalone_dbf_is_read_as_table(write_square_layer, tmp_path):
    dbf_path = write_square_layer("in/a.shp", COLUMNS, encoding="cp949").with_suffix(".dbf").rename(tmp_path / "a.dbf")
    assert read_table(dbf_path, geometry=True).table.to_pydict() == COLUMNS


def test_upper_case_suffixes(write_square_layer, tmp_path):
    for path in list(write_square_layer("in/a.shp", COLUMNS).parent.iterdir()):
        path.rename(path.with_name(path.name.upper()))
    assert read_table(tmp_path / "in").table.to_pydict() == COLUMNS


def test_19_digit_shapefile_integer_is_exact(write_square_layer):
    path = write_square_layer("a.shp", {"pnu": [1168010800100370013]})
    assert read_table(path).table["pnu"].to_pylist() == [1168010800100370013]


def test_deleted_records_are_counted(write_square_layer):
    dbf = write_square_layer("a.shp", COLUMNS).with_suffix(".dbf")
    content = bytearray(dbf.read_bytes())
    content[struct.unpack_from("<H", content, 8)[0]] = ord("*")
    dbf.write_bytes(content)
    loaded = read_table(dbf)
    assert (loaded.table["lot"].to_pylist(), loaded.dropped) == (["002", "003"], {"marked as deleted": 1})


@pytest.mark.parametrize("suffix", [".shp", ".shx", ".dbf"])
def test_incomplete_shapefile_is_rejected(write_square_layer, suffix):
    path = write_square_layer("in/a.shp", COLUMNS)
    component_path = path.with_suffix(suffix)
    component_path.write_bytes(component_path.read_bytes()[:-12])
    with pytest.raises(InputError, match=f"a{suffix} is truncated"):
        read_table(path)
    component_path.unlink()
    with pytest.raises(InputError, match=f"a{suffix} is missing"):
        read_table(path.parent)


@pytest.mark.parametrize("name", ["a.gpkg", "a.geojson", "a.geojsonl", "a.fgb", "a.parquet", "a.gml"])
def test_truncated_layer_is_rejected(write_square_layer, name):
    path = write_square_layer(name, {"use": ["a"] * 2000})
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4 + 7])
    with pytest.raises(InputError, match=f"{name}: .*truncated"):
        read_table(path, geometry=True)


def test_multiple_layers_require_layer_option(write_square_layer):
    for year in ("y2020", "y2026"):
        path = write_square_layer("two.gpkg", {"use": [year]}, layer=year)
    assert read_table(path, layer="Y2026").table["use"].to_pylist() == ["y2026"]
    with pytest.raises(InputError, match=r"--source-layer\. Choose from: y2020, y2026"):
        read_table(path, option_prefix="--source-")
    with pytest.raises(InputError, match="no layer 'y1999'"):
        read_table(path, layer="y1999")


def test_primary_key_is_readable_as_column(write_square_layer):
    path = write_square_layer("a.gpkg", {"lot": [7, 9], "use": ["a", "b"]}, FID="lot")
    assert read_table(path, ["lot", "use"], geometry=True).table["lot"].to_pylist() == [7, 9]


def test_arcs_are_linearized(tmp_path):
    ring = struct.pack("<BII10d", 1, 8, 5, 0, 0, 1, 1, 2, 0, 1, -1, 0, 0)
    table = pa.table({"use": ["a"], "geometry": [struct.pack("<BII", 1, 10, 1) + ring]})
    pyogrio.raw.write_arrow(
        table, tmp_path / "a.gpkg", geometry_name="geometry", geometry_type="Unknown", crs="EPSG:5186"
    )
    assert read_table(tmp_path / "a.gpkg", geometry=True).to_dataframe().area[0] == pytest.approx(3.14, abs=0.01)


@pytest.mark.parametrize("variant", ["a", "b"])
def test_both_korean_prj_files(write_square_layer, data, variant):
    path = write_square_layer("a.shp", COLUMNS)
    path.with_suffix(".prj").write_bytes((data / f"korea/epsg5186_{variant}.prj").read_bytes())
    assert pyproj.CRS(read_table(path, geometry=True).crs) == pyproj.CRS(5186)


def test_parts_are_reprojected_to_common_crs(write_square_layer, tmp_path):
    write_square_layer("in/a.shp", COLUMNS)
    write_square_layer("in/a(2).shp", COLUMNS, crs=5174)
    bounds = read_table(tmp_path / "in", geometry=True).to_dataframe().bounds.to_numpy()
    assert bounds[3:] == pytest.approx(bounds[:3], abs=0.05)


def test_undefined_crs_is_none(write_square_layer):
    path = write_square_layer("a.gpkg", COLUMNS)
    with sqlite3.connect(path) as database:
        database.executescript("update gpkg_geometry_columns set srs_id = 0; update gpkg_contents set srs_id = 0")
    database.close()
    assert read_table(path, geometry=True).crs is None
    assert "Central Belt" in read_table(path, geometry=True, crs="5186").crs
    with pytest.raises(InputError, match="--crs: 'Seoul' is not a coordinate system"):
        read_table(path, geometry=True, crs="Seoul")


def build_geojson(*properties):
    features = [
        {"type": "Feature", "properties": feature_properties, "geometry": {"type": "Point", "coordinates": [1, 2]}}
        for feature_properties in properties
    ]
    return json.dumps({"type": "FeatureCollection", "features": features})


def test_geojson_with_text_and_numbers_in_one_column(write_text_file):
    path = write_text_file(build_geojson(*({"use": use} for use in (1, "a", "07", None))), "a.geojson")
    assert read_table(path).table["use"].to_pylist() == ["1", "a", "07", None]


@pytest.mark.parametrize("name", ["a.geojson", "a.gml"])
def test_strings_are_not_parsed_as_dates_or_numbers(write_square_layer, name):
    columns = {"lot": ["12-01-03", "13-02-04"], "use": ["1.10", "1.1"], "pnu": ["9" * 20, "8" * 20]}
    path = write_square_layer(name, columns)
    path.with_suffix(".xsd").unlink(missing_ok=True)
    assert read_table(path, list(columns)).table.to_pydict() == columns


def test_ids_parsed_as_dates_are_rejected(write_text_file, write_square_layer):
    with pytest.raises(InputError, match="'lot' are taken for dates"):
        read_table(write_square_layer("a.geojsonl", {"lot": ["12-01-03", "13-02-04"]}), ["lot"])
    point = {"type": "Point", "coordinates": [1, 2], "properties": {"lot": "12-01-03"}}
    objects = {"lots": {"type": "GeometryCollection", "geometries": [point]}}
    with pytest.raises(InputError, match="'lot' are taken for dates"):
        read_table(
            write_text_file(json.dumps({"type": "Topology", "arcs": [], "objects": objects}), "a.topojson"), ["lot"]
        )


def test_fields_with_gdal_reserved_names(write_text_file):
    row = {"id": 5, "wkb_geometry": "a", "OGC_FID": "b", "use": "c", "USE": "d"}
    path = write_text_file(build_geojson(row), "a.geojson")
    for name, value in row.items():
        assert read_table(path, [name], geometry=True).table[name].to_pylist() == [value]


def test_non_utf8_layer_requires_encoding_option(write_text_file):
    path = write_text_file(
        build_geojson({"use": "Pre"}, {"use": "Pra"}).replace('Pre"', 'Pré"').replace("Pra", "Prà"), "a.json", "cp1252"
    )
    with pytest.raises(InputError, match=r"not valid utf-8.*--encoding"):
        read_table(path, option_prefix="--")
    assert read_table(path, encoding="cp1252").table["use"].to_pylist() == ["Pré", "Prà"]


def test_coded_domain_returns_codes(write_square_layer):
    path = write_square_layer("a.gpkg", {"use": pd.array([1, 2, 99, None], "Int32")})
    with sqlite3.connect(path) as database:
        database.executescript("""
            create table gpkg_data_columns(
                table_name, column_name, name, title, description, mime_type, constraint_name);
            create table gpkg_data_column_constraints(
                constraint_name, constraint_type, value, min, min_is_inclusive, max, max_is_inclusive, description);
            insert into gpkg_data_columns(table_name, column_name, constraint_name) values ('a', 'use', 'uses');
            insert into gpkg_data_column_constraints(constraint_name, constraint_type, value, description)
            values ('uses', 'enum', '1', 'Forest'), ('uses', 'enum', '3', 'Water')""")
    database.close()
    assert read_table(path).table["use"].to_pylist() == [1, 2, 99, None]


def test_parts_with_unknown_datum_shift_are_rejected(write_square_layer, tmp_path):
    write_square_layer("in/a.shp", COLUMNS)
    write_square_layer(
        "in/a(2).shp", COLUMNS, crs="+proj=tmerc +lat_0=38 +lon_0=127.1 +x_0=200000 +y_0=500000 +ellps=bessel"
    )
    with pytest.raises(InputError, match=r"a\(2\).shp: no shift is known"):
        read_table(tmp_path / "in", geometry=True)


def test_parquet_with_duplicate_column_name_is_rejected(tmp_path):
    pq.write_table(pa.table([["a"], ["b"]], names=["use", "use"]), tmp_path / "a.parquet")
    with pytest.raises(InputError, match="several columns are called use"):
        read_table(tmp_path / "a.parquet")


def test_interval_categories_become_strings():
    frame = pd.DataFrame({"size": pd.cut([1, 7, 99], [0, 5, 10])})
    assert read_table(frame).table["size"].to_pylist() == ["(0, 5]", "(5, 10]", None]


def test_dataframe_input():
    frame = gpd.GeoDataFrame({"use": [1.0, "a", None]}, geometry=[shapely.Point(0, 0)] * 3, crs=4326)
    loaded = read_table(frame.rename_axis("lot"), geometry=True)
    assert loaded.table.drop_columns("geometry").to_pydict() == {"lot": [0, 1, 2], "use": ["1", "a", None]}
    assert loaded.to_dataframe().crs == frame.crs
    for invalid_source in ({"use": [1]}, ["a.csv", "b.csv"]):
        with pytest.raises(InputError, match="Pass a path"):
            read_table(invalid_source)


@pytest.fixture
def write_workbook_file(tmp_path):
    def write_file(merged_range=None, **sheets):
        workbook = openpyxl.Workbook()
        workbook.remove(workbook.active)
        for title, rows in sheets.items():
            sheet = workbook.create_sheet(title)
            for row in rows:
                sheet.append(row)
        if merged_range:
            sheet.merge_cells(merged_range)
        workbook.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    return write_file


def test_sheet_with_title_margin_merged_cells_and_total(write_workbook_file):
    rows = [[None, "Parcels"], [], [None, "lot", "use"], [None, 1, "a"], [None, "02", None], [], [None, "Total", 2]]
    loaded = read_table(write_workbook_file(merged_range="C4:C5", Notes=[["Read me first"]], Empty=[], Data=rows))
    assert loaded.table.to_pydict() == {"lot": ["1", "02"], "use": ["a", "a"]}
    assert loaded.dropped == {"total row": 1}


def test_sheet_selection(write_workbook_file):
    path = write_workbook_file(
        A=[["lot", "use"], [1, "a"]], B=[["lot", "use"], [2, "b"]], C=[["code", "label"], [1, "c"]]
    )
    assert read_table(path, ["code"]).table["code"].to_pylist() == [1]
    assert read_table(path, ["use"], layer="b").table["use"].to_pylist() == ["b"]
    with pytest.raises(InputError, match=r"several sheets. Name one with --layer. Choose from: A, B."):
        read_table(path, ["use"], option_prefix="--")
    with pytest.raises(InputError, match=r"several sheets. Pass one as a file of its own"):
        read_table(path, ["use"])


def test_corrupt_and_oversized_workbooks_are_rejected(write_workbook_file):
    path = write_workbook_file(A=[["lot", "use"], [1, "a"]])
    workbook = openpyxl.load_workbook(path)
    workbook.active["XFD1000000"] = 1
    workbook.save(path)
    with pytest.raises(InputError, match="exceeds the limit"):
        read_table(path)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(InputError, match=r"t.xlsx: the workbook is truncated"):
        read_table(path)


def test_geodatabase_zipped_without_its_directory(write_square_layer, tmp_path):
    archive = shutil.make_archive(
        tmp_path / "download", "zip", write_square_layer("a.gdb", COLUMNS, driver="OpenFileGDB")
    )
    assert read_table(archive).table.to_pydict() == COLUMNS


def test_documents_next_to_layer_are_skipped(
    write_square_layer, write_workbook_file, write_text_file, tmp_path, caplog
):
    (
        write_square_layer("a.shp", COLUMNS),
        write_text_file("{}", "about.json"),
        write_workbook_file(A=[[1, 2], [3, 4]], B=[[1, 2], [3, 4]]),
    )
    assert read_table(tmp_path, ["lot", "use"]).table.to_pydict() == COLUMNS
    assert "t.xlsx" in caplog.text


def test_character_truncated_by_field_width_is_dropped(write_square_layer):
    dbf = write_square_layer("a.shp", {"use": [*map(chr, range(0xAC00, 0xAC40)), "과수원"]}).with_suffix(".dbf")
    dbf.write_bytes(dbf.read_bytes().replace("원".encode(), "원".encode()[:2] + b" "))
    assert read_table(dbf).table["use"][-1].as_py() == "과수"


def test_opendocument(tmp_path):
    pyogrio.write_dataframe(pd.DataFrame(COLUMNS), tmp_path / "a.ods", driver="ODS")
    assert read_table(tmp_path / "a.ods").table.to_pydict() == COLUMNS


@pytest.mark.parametrize("name", ["a!b.gpkg", "a;b.shp", "new!/b.shp"])
def test_path_is_not_parsed_as_uri(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    for stem, use in (("made", "meant"), ("b", "other")):
        gpd.GeoDataFrame({"use": [use]}, geometry=[shapely.Point(0, 0)], crs=5186).to_file(stem + path.suffix)
    for created_path in list(tmp_path.glob("made.*")):
        created_path.rename(path.with_suffix(created_path.suffix))
    assert read_table(path, ["use"]).table["use"].to_pylist() == ["meant"]
