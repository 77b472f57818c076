import shutil

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely

from parcelwalk import api
from parcelwalk.core.options import MatchOptions
from parcelwalk.errors import InputError
from parcelwalk.ingest.run import list_match_input_files

CLASS_OPTIONS = {"source_class": "use", "target_class": "category"}


def test_single_input_with_both_classes(run_ingest, write_text_file):
    result = run_ingest(write_text_file("Use,Category,other\na,01,x\n,,\n,,y\nb,,z\nTotal,,3\n"), **CLASS_OPTIONS)
    assert result.inputs.mode == "single"
    assert result.read_rows("row", "source", "target") == [(1, "a", "01"), (2, None, None), (3, "b", None)]
    assert (result.source.read_count, result.source.dropped_counts, result.source.class_column) == (
        4,
        {"total row": 1},
        "Use",
    )


def test_text_ids_keep_leading_zeros(run_ingest, write_text_file):
    result = run_ingest(
        write_text_file("id,use\n01,a\n", "s.csv"),
        write_text_file("lot,category\n1,x\n"),
        source_key="id",
        target_key="lot",
        **CLASS_OPTIONS,
    )
    assert (result.inputs.mode, result.read_rows("key"), result.read_rows("key", side="target")) == (
        "key",
        ["01"],
        ["1"],
    )


def test_numeric_ids_join_zero_padded_text_ids(run_ingest, write_text_file):
    result = run_ingest(
        pd.DataFrame({"id": [7.0, None], "use": [8, 9]}),
        write_text_file("id,category\n007,08\n0a,08\n"),
        key="id",
        **CLASS_OPTIONS,
    )
    assert result.read_rows("key", "source") == [("7", "8"), (None, "9")]
    assert result.read_rows("key", "target", side="target") == [("7", "08"), ("0a", "08")]
    assert (result.source.is_class_numeric, result.target.is_class_numeric) == (True, False)


@pytest.mark.parametrize(
    ("formatted_ids", "expected_ids"),
    [(["12.0", "1234.0"], ["12", "1234"]), (["12", '"1,234"'], ["12", "1234"]), (["12.0", "12.1"], ["12.0", "12.1"])],
)
def test_number_formatting_is_stripped_from_ids(run_ingest, write_text_file, formatted_ids, expected_ids):
    path = write_text_file("id,use,category\n" + "".join(f"{value},a,x\n" for value in formatted_ids))
    assert run_ingest(path, key="id", **CLASS_OPTIONS).read_rows("key") == expected_ids


def test_parts_with_numeric_and_text_class_columns(run_ingest, write_square_layer, tmp_path):
    write_square_layer("in/a.shp", {"use": [8], "category": ["x"], "note": [1.0]})
    write_square_layer("in/b.shp", {"use": ["08"], "category": ["x"], "note": ["n"]})
    assert run_ingest(tmp_path / "in", keep=("note",), **CLASS_OPTIONS).read_rows("row", "source", "note") == [
        (1, "8", "1"),
        (2, "8", "n"),
    ]


PNUS = [1168010800100000000 + 10_000 * (index // 3 + 1) + index % 3 for index in range(90)]


@pytest.mark.parametrize(
    "ids",
    [
        ["1.16801E+18"] * 90,
        [*map(str, PNUS[1:]), "1,16801E+18"],
        [str(pnu // 10_000 * 10_000) for pnu in PNUS],
        [f"{float(pnu):.0f}" for pnu in PNUS],
        [float(pnu) for pnu in PNUS],
    ],
    ids=["scientific", "one scientific", "zeroed", "float as text", "float"],
)
def test_rounded_ids_are_rejected(run_ingest, ids):
    with pytest.raises(InputError, match=r"column 'pnu' .*as text"):
        run_ingest(pd.DataFrame({"pnu": ids, "use": "a", "category": "x"}), key="pnu", **CLASS_OPTIONS)


def test_long_ids_in_a_workbook(run_ingest, tmp_path):
    frame = pd.DataFrame({"pnu": PNUS, "use": "a", "category": "x"})
    frame.to_excel(tmp_path / "numbers.xlsx", index=False)
    frame.astype(str).to_excel(tmp_path / "text.xlsx", index=False)
    assert run_ingest(tmp_path / "text.xlsx", key="pnu", **CLASS_OPTIONS).read_rows("key") == list(map(str, PNUS))
    with pytest.raises(InputError, match="scientific"):
        run_ingest(tmp_path / "numbers.xlsx", key="pnu", **CLASS_OPTIONS)


def test_valid_ids_may_end_in_zeros(run_ingest):
    assert (
        run_ingest(
            pd.DataFrame({"pnu": PNUS[::3], "use": "a", "category": "x"}), key="pnu", **CLASS_OPTIONS
        ).source.read_count
        == 30
    )


def test_id_column_is_rejected_as_class(run_ingest, write_square_layer):
    frame = pd.DataFrame({"id": [f"p{index}" for index in range(6000)], "use": "a", "category": "x"})
    options = {"source_class": "id", "target_class": "category"}
    for row_count, extra_options, message in (
        (6000, {}, "limit is 5,000"),
        (60, {}, "60 distinct values in 60"),
        (3, {"key": "id"}, "is the id"),
    ):
        with pytest.raises(InputError, match=f"{message}.*--source-class"):
            run_ingest(frame[:row_count], **options, **extra_options)
    dissolved = write_square_layer("zones.gpkg", frame[:60].to_dict("list"))
    assert run_ingest(dissolved, dissolved, **options).source.kind == "polygons"


def test_weight_and_kept_columns_come_from_either_side(run_ingest, write_text_file):
    source, target = (
        write_text_file("id,use,owner\n1,a,Kim\n", "s.csv"),
        write_text_file("id;category;owner;Area;row\n1;x;Lee;1.234,5;r\n"),
    )
    result = run_ingest(source, target, key="id", weight="area", keep=("owner", "row"), **CLASS_OPTIONS)
    assert (result.source.keep_columns, result.read_rows("owner")) == (("owner",), ["Kim"])
    assert result.read_rows("weight", "input_row", side="target") == [(1234.5, "r")]


def test_prefix_filters_rows(run_ingest, write_text_file):
    result = run_ingest(
        write_text_file("id,use,category\n111,a,x\n211,a,x\n,a,x\n312,a,x\n"),
        key="id",
        prefix=("11", "3"),
        **CLASS_OPTIONS,
    )
    assert (result.read_rows("row"), result.source.dropped_counts) == ([1, 4], {"outside the prefix": 2})


def test_classes_from_lookup_table(run_ingest, write_text_file, write_square_layer):
    lots, zones = write_square_layer("s.gpkg", {"lot": [1, 2, 3]}), write_square_layer("t.gpkg", {"category": ["x"]})
    uses = write_text_file("lot,use\n01,a\n02,b\n02,a\n02,a\n02,\n09,a\n")
    result = run_ingest(lots, zones, source_table=uses, source_key="lot", **CLASS_OPTIONS)
    assert (result.inputs.mode, result.source.read_count) == ("overlay", 3)
    assert result.read_rows("row", "source") == [(1, "a"), (2, "a"), (2, "b"), (3, None)]
    assert result.source.metadata["table"] == {
        "name": "t.csv",
        "read": 6,
        "used": 5,
        "dropped": {"id not in the layer": 1},
    }
    with pytest.raises(InputError, match="none of its ids"):
        run_ingest(lots, zones, source_table=write_text_file("lot,use\n8,a\n"), source_key="lot", **CLASS_OPTIONS)


def test_geometry_from_wkt_or_coordinate_columns(run_ingest, write_text_file, write_square_layer):
    zones = write_square_layer("t.gpkg", {"category": ["x"]})
    points = run_ingest(write_text_file("use,Lat,Lon\na,37.5,127\nb,,\n"), zones, **CLASS_OPTIONS)
    assert (points.source.kind, points.read_rows("geometry")) == ("points", [shapely.Point(127, 37.5).wkb, None])
    box = shapely.box(0, 0, 1, 1)
    assert run_ingest(
        write_text_file(f'WKT,use\n"{box}",a\n'), zones, source_crs="EPSG:5186", **CLASS_OPTIONS
    ).read_rows("geometry") == [box.wkb]


def test_overlay_requires_valid_geometry_and_crs(run_ingest, write_text_file, write_square_layer):
    zones, layer_without_crs = (
        write_square_layer("t.gpkg", {"category": ["x"]}),
        write_square_layer("bare.shp", {"use": ["a"]}),
    )
    layer_without_crs.with_suffix(".prj").unlink()
    roads = gpd.GeoDataFrame({"use": ["a"]}, geometry=[shapely.LineString([(0, 0), (1, 1)])], crs=5186)
    mislabelled = gpd.read_file(layer_without_crs).set_crs(4326)
    for source, message in (
        (layer_without_crs, "--source-crs"),
        (write_text_file("id,use\n1,a\n"), "--key"),
        (roads, "lines"),
        (mislabelled, "550,010"),
    ):
        with pytest.raises(InputError, match=message):
            run_ingest(source, zones, **CLASS_OPTIONS)


def test_zipped_raster_outlives_the_extraction_directory(run_ingest, write_square_layer, tmp_path):
    (tmp_path / "in").mkdir()
    with rasterio.open(
        tmp_path / "in/a.tif", "w", "GTiff", 1, 1, 1, "EPSG:5186", rasterio.Affine.scale(2), "uint8"
    ) as file:
        file.write(np.ones((1, 1, 1)))
    result = run_ingest(
        write_square_layer("s.gpkg", {"use": ["a"]}),
        shutil.make_archive(tmp_path / "a", "zip", tmp_path / "in"),
        source_class="use",
    )
    assert (result.target.kind, result.target.path.read_bytes()) == ("raster", (tmp_path / "in/a.tif").read_bytes())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target_class": None}, "--target-class. Choose from: id, use, category, blank, size"),
        ({"source_class": "blank"}, "blank in every row"),
        ({"weight": "size"}, "-3, which is negative"),
        ({"keep": ("owner",)}, "no column 'owner' for --keep"),
        ({"prefix": ("1",)}, "--key"),
        ({"prefix": ("9",), "key": "id"}, "no id starts with 9"),
        ({"roll_up": True}, "--profile korea"),
        ({"overlay": True}, "needs a second input"),
        ({"table": "counts.csv"}, "SOURCE cannot be used with --table"),
        ({"source_table": "uses.csv"}, "needs --source-key"),
    ],
)
def test_invalid_options_are_rejected(run_ingest, write_text_file, options, message):
    with pytest.raises(InputError, match=message):
        run_ingest(write_text_file("id,use,category,blank,size\n1,a,x,,-3\n"), **CLASS_OPTIONS | options)


CROSSTAB_TEXTS = {
    "wide": "use,x,y\na,1200,3\nb,0,40\n",
    "blank corner and cells": 'Parcels by use\n\n,x,y\na,"1,200",3\nb,,40\n',
    "totals": "use,x,y,Total\na,1200,3,1203\nb,-,40,40\nTotal,1200,43,1243\n",
    "totals first": "use,계,x,y\n계,1243,1200,43\na,1203,1200,3\nb,40,0,40\n",
    "margins": "use,x,y,All\na,1200,3,1203\nb,0,40,40\nAll,1200,43,1243\n",
    "unnamed totals": "use,x,y,\na,1200,3,1203\nb,0,40,40\n,1200,43,1243\n",
    "pivot": "category,x,y\nuse,,\na,1200,3\nb,0,40\n",
    "numbered rows": ",use,x,y\n0,a,1200,3\n1,b,0,40\n",
    "classes last": "x,y,use\n1200,3,a\n0,40,b\n",
    "decimal commas": "use;x;y\na;1.200;3,0\nb;0;40\n",
    "long": "weight,Target,source,note\n1200,x,a,\n3,y,a,\n0,x,b,\n40,y,b,\n",
    "long, other names": "use,category,n\na,x,1200\na,y,3\na,Total,1203\nb,x,0\nb,y,40\nTotal,,1243\n",
}
EXPECTED_CELLS = [("a", "x", 1200), ("a", "y", 3), ("b", "x", 0), ("b", "y", 40)]


@pytest.mark.parametrize("content", CROSSTAB_TEXTS.values(), ids=CROSSTAB_TEXTS)
def test_crosstab_layouts(run_ingest, write_text_file, content):
    assert run_ingest(table=write_text_file(content)).read_rows("source", "target", "weight") == EXPECTED_CELLS


def test_crosstab_in_a_data_frame(run_ingest):
    frame = pd.DataFrame({"x": [1200, 0], "y": [3, 40]}, ["a", "b"])
    for table in (frame, frame.rename_axis("use"), frame.reset_index(), frame.stack().reset_index()):
        assert run_ingest(table=table).read_rows("source", "target", "weight") == EXPECTED_CELLS


def test_class_equal_to_the_sum_of_others_is_kept(run_ingest, write_text_file):
    assert set(run_ingest(table=write_text_file("use,x,y,z\na,1,2,3\nb,2,4,6\nc,3,6,9\n")).read_rows("source")) == set(
        "abc"
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("use,x,y\na,5,-3\n", "-3, which is negative"),
        ("use,x,y\na,5,many\nb,1,2\n", "'many', which is not a number"),
        ("use,x,y,remark\na,5,3,checked\n", "'remark' contains text"),
        ("use,x,x\na,5,3\n", "more than one column is called 'x'"),
        ("use,x,y\na,5,3\na,1,2\n", "more than one row is called 'a'"),
        ("use,x,y\na,0,0\n", "every count is 0"),
        ("source,target\na,x\n", "--weight"),
        ("a,x,5\nb,y,3\n", "Add the header"),
        ("use\na\n", "not a cross-tabulation"),
    ],
)
def test_invalid_crosstab_is_rejected(run_ingest, write_text_file, content, message):
    with pytest.raises(InputError, match=message):
        run_ingest(table=write_text_file(content))


def test_input_files(write_square_layer, write_text_file):
    source = write_square_layer("in/s.shp", {"use": ["a"]})
    options = MatchOptions(
        source=source.parent,
        target=write_text_file(b"", "t.zip"),
        overrides=write_text_file("", "o.csv"),
        expect="korea",
    )
    names = {path.name for path in list_match_input_files(options)}
    assert names == {"s.shp", "s.shx", "s.dbf", "s.prj", "s.cpg", "t.zip", "o.csv", "expect.csv"}


def test_inspect(write_text_file, run_command):
    rows = "".join(f"p{index};{'답전'[index % 2]};{index}.5\n" for index in range(200))
    path = write_text_file(f"lot;use;area\n{rows}Total;;9\n", encoding="cp949")
    (table,) = api.inspect(path).tables
    assert (table.encoding, table.rows, table.get_likely_columns("id"), table.get_likely_columns("class")) == (
        "cp949",
        200,
        ["lot"],
        ["use"],
    )
    assert "답, 전" in run_command("inspect", path).stdout
    assert "scientific" in str(api.inspect(write_text_file("pnu,use\n1.16801E+18,a\n")))


def test_inspect_real_files(data):
    (gangnam,), (lots,) = api.inspect(data / "gangnam").tables, api.inspect(data / "pluto/lots.shp").tables
    assert (gangnam.product, gangnam.crs[:9], gangnam.get_likely_columns("class")) == (
        "AL_D194",
        "EPSG:5186",
        ["A10", "A17"],
    )
    assert (lots.get_likely_columns("id"), lots.get_likely_columns("class")) == (
        ["BBL"],
        ["LandUse", "BldgClass", "ZoneDist1"],
    )


def test_inspect_suggests_a_match_command(write_text_file):
    rows = "".join(f"p{index},{'ab'[index % 2]},{'xyz'[index % 3]}\n" for index in range(200))
    first_line, *_, last_line = str(api.inspect(write_text_file(f"lot,land use,zone\n{rows}"))).splitlines()
    assert first_line == "t.csv holds 200 rows."
    assert last_line.endswith("t.csv --source-class 'land use' --target-class zone --out result")
