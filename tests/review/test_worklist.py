"""The mismatches, what decides them, and their export."""

import geopandas as gpd
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
import shapely

from parcelwalk import api
from parcelwalk.errors import InputError
from parcelwalk.io.read.wkb_headers import read_first_vertices


def list_mismatch_pairs(result):
    rows = result.table("mismatch_pairs")
    return list(zip(rows.source, rows.target, rows.priority, rows.mismatches, strict=True))


@pytest.fixture(scope="module")
def result(synthetic_parcels, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("synthetic_parcels") / "result"
    return api.match(
        synthetic_parcels, source_class="use", target_class="category", key="pnu", keep="owner", out=output_directory
    )


def test_mismatches_are_sorted_by_score_then_area_and_name_the_expected_class(result, synthetic_parcels):
    rows = result.table("mismatches")
    assert list(rows.key) == list(synthetic_parcels.pnu[:-10:-1])
    assert list(rows.area_m2) == pytest.approx(list(synthetic_parcels.area[:-10:-1]), rel=1e-3)
    assert rows.geom_equals(synthetic_parcels.geometry[:-10:-1].reset_index(drop=True)).all()
    assert rows.crs == synthetic_parcels.crs
    assert dict(zip(rows.source, rows.expected, strict=True)) == {"house": "site", "rice": "paddy", "road": "way"}
    assert rows.owner[0] == "=owner 328"
    assert list_mismatch_pairs(result) == [("house", "paddy", 2, 5), ("rice", "site", 2, 3), ("road", "paddy", 2, 1)]
    assert result.table("hotspots")[["parcels", "mismatches"]].sum().tolist() == [329, 9]


def test_a_join_takes_shapes_and_kept_columns_from_the_target(match, synthetic_parcels):
    source, target = (
        pd.DataFrame(synthetic_parcels[["pnu", "use"]]),
        synthetic_parcels.drop(columns="use").rename(columns={"owner": "weight"}),
    )
    rows = match(source, target[::-1], key="pnu", keep=["weight"]).table("mismatches")
    assert (rows.key[0], rows.input_weight[0], rows.weight[0]) == ("p328", "=owner 328", 1)
    assert rows.geometry[0].equals(synthetic_parcels.geometry[328])


def test_an_overlay_judges_a_parcel_by_its_largest_overlap(match, synthetic_parcels):
    zones = synthetic_parcels[["category", "geometry"]].assign(geometry=synthetic_parcels.translate(1, 0))
    match_result = match(synthetic_parcels[["use", "geometry"]], zones)
    rows = match_result.table("mismatches")
    assert "agree on 94.6% of 488,565 m². The other 5.4% are mismatches, 26,325 m² in 9 parcels" in str(match_result)
    assert list(rows.key) == [str(number) for number in range(329, 320, -1)]


def test_an_expectation_replaces_the_groups(match, synthetic_parcels, write):
    rules = "Source;Target;Priority\nhouse;site;\nrice;*;\nroad;way;\n*;paddy;1\nshop;plaza;\n"
    match_result = match(synthetic_parcels, expect=write("allowed.csv", rules))
    assert list_mismatch_pairs(match_result) == [
        ("house", "paddy", 1, 5),
        ("road", "paddy", 1, 1),
        ("shop", "site", 2, 60),
    ]
    common = match_result.table("mismatch_pairs").query("is_learnt")
    assert list(zip(common.source, common.expected, strict=True)) == [("shop", "plaza")]


def test_expect_same_lists_every_change(match):
    rows = pd.DataFrame({"use": [1] * 50 + [2] * 50, "category": ["01"] * 50 + ["03"] * 50})
    assert list_mismatch_pairs(match(rows, expect="same")) == [("2", "03", 1, 50)]


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("source,target,priority\nhouse,paddy,high\n", "priority of house → paddy is high"),
        ("source,target,priority\nhouse,paddy,1\nhouse,paddy,\n", "listed twice"),
        ("source,target\nhouse,\n", "has no target"),
        ("source,target\nsite,house\n", "none of its source classes"),
    ],
)
def test_a_faulty_expectation_is_refused(match, synthetic_parcels, write, rules, message):
    with pytest.raises(InputError, match=message):
        match(synthetic_parcels, expect=write("allowed.csv", rules))


def test_overrides_outrank_what_is_learnt(match, synthetic_parcels, write):
    overrides = write("overrides.csv", "source,target,action\nroad,paddy,PIN\nshop,site,forbid\nmill,site,pin\n")
    match_result = match(synthetic_parcels, overrides=overrides)
    crosswalk = match_result.table("crosswalk").set_index(["source", "target"])
    assert crosswalk.is_pinned["road", "paddy"]
    assert ("shop", "site") not in crosswalk.index
    listed = {(source, target) for source, target, *_ in list_mismatch_pairs(match_result)}
    assert ("shop", "site") in listed and ("road", "paddy") not in listed
    assert match_result.summary["overrides"]["unused"] == [["mill", "site"]]


@pytest.mark.parametrize(
    ("rows", "message"), [("a,x,keep\n", "Write pin or forbid"), ("a,x,pin\na,x,forbid\n", "both pinned and forbidden")]
)
def test_faulty_overrides_are_refused(match, synthetic_parcels, write, rows, message):
    with pytest.raises(InputError, match=message):
        match(synthetic_parcels, overrides=write("overrides.csv", "source,target,action\n" + rows))


def test_chance_agreement_lists_nothing(match):
    match_result = match(pd.DataFrame({"use": list("ab") * 100, "category": list("xxyy") * 50}))
    assert match_result.table("mismatches").empty
    assert "no more than chance" in str(match_result)


def test_a_filtered_workbook(result, tmp_path):
    exported = api.worklist(result, source="house", min_area=3225, out=tmp_path / "visits.xlsx")
    assert (exported.written, exported.total) == (3, 9)
    assert str(exported) == f"Exported 3 of 9 mismatches.\n\nWritten: {exported.path}"
    workbook = openpyxl.load_workbook(exported.path)
    header, first, *_ = workbook["Mismatches"].iter_rows()
    cells = {name.value: cell for name, cell in zip(header, first, strict=True)}
    assert (cells["key"].value, cells["owner"].value, cells["owner"].data_type) == ("p324", "=owner 324", "s")
    assert (cells["longitude"].value, cells["latitude"].value) == pytest.approx((127, 37.6), abs=0.02)
    assert workbook["By pair"].max_row == 2


@pytest.mark.parametrize("suffix", ["gpkg", "geojson", "fgb", "parquet"])
def test_a_layer_keeps_order_and_shapes(result, synthetic_parcels, tmp_path, suffix):
    path = api.worklist(result.directory, prefix=["p32"], limit=4, out=tmp_path / f"visits.{suffix}").path
    rows = gpd.read_parquet(path) if suffix == "parquet" else gpd.read_file(path)
    assert list(rows.key) == ["p328", "p327", "p326", "p325"]
    assert rows.crs == synthetic_parcels.crs and rows.geometry[0].equals(synthetic_parcels.geometry[328])


@pytest.mark.parametrize("suffix", ["gpkg", "xlsx", "csv"])
def test_a_filter_may_leave_nothing(result, tmp_path, suffix):
    assert api.worklist(result, min_area=1e9, out=tmp_path / f"none.{suffix}").written == 0


def test_an_export_refuses_a_wrong_class_and_an_existing_file(result, write):
    existing_file = write("mine.csv", "notes")
    with pytest.raises(InputError, match="already exists"):
        api.worklist(result, out=existing_file)
    with pytest.raises(InputError, match=r"no class hous\. Choose from: house"):
        api.worklist(result, source="hous", out=existing_file, overwrite=True)
    assert existing_file.read_text() == "notes"


def test_decimal_priorities_are_accepted_and_never_allowed_classes_are_reported(
    match, synthetic_parcels, write, caplog
):
    rules = "source,target,priority\nhouse,site,\nshop,Sight,\nrice,paddy,\nroad,way,\n*,paddy,1.0\n"
    assert list_mismatch_pairs(match(synthetic_parcels, expect=write("allowed.csv", rules)))[0] == (
        "house",
        "paddy",
        1,
        5,
    )
    assert "all their parcels are mismatches: shop." in caplog.text


def test_a_results_workbook_is_never_read_by_its_mismatches(result, match, synthetic_parcels):
    with pytest.raises(InputError, match="Crosswalk"):
        match(synthetic_parcels, expect=result.directory / "crosswalk.xlsx")


def test_a_parcel_with_two_classes_in_a_table_is_listed_once(match, synthetic_parcels):
    table = pd.concat([synthetic_parcels[["pnu", "category"]], pd.DataFrame({"pnu": ["p000"], "category": ["way"]})])
    rows = match(synthetic_parcels.drop(columns="category"), key="pnu", target_table=table).table("mismatches")
    assert rows[rows.key == "p000"][["target", "weight"]].values.tolist() == [["way", 0.5]]


def test_small_weights_and_kept_columns_with_reserved_names(match, synthetic_parcels, tmp_path):
    kept = {"longitude": 5, "status": "sold", "is_inspected": True}
    match_result = match(synthetic_parcels.assign(degrees=1e-8, **kept), weight="degrees", keep=list(kept))
    assert match_result.summary["mismatches"]["share"] == pytest.approx(9 / 329)
    assert "3.29e-06 of degrees" in str(match_result)
    rows = pd.read_csv(api.worklist(match_result, out=tmp_path / "all.csv").path)
    assert (len(rows), rows.longitude[0], round(rows.longitude_[0])) == (9, 5, 127)


@pytest.mark.parametrize(
    "option",
    [
        {"limit": -1},
        {"limit": 1e400},
        {"priority": 0},
        {"priority": 1.5},
        {"min_area": "big"},
        {"status": "old"},
        {"source": 7},
    ],
)
def test_invalid_filter_is_rejected(result, tmp_path, option):
    with pytest.raises(InputError, match=str(*option.values())):
        api.worklist(result, out=tmp_path / "visits.csv", **option)


def test_an_area_filter_needs_areas(match, synthetic_parcels, tmp_path):
    with pytest.raises(InputError, match="--min-area"):
        api.worklist(
            match(pd.DataFrame(synthetic_parcels[["use", "category"]])), min_area=5, out=tmp_path / "visits.csv"
        )


@pytest.mark.parametrize("wkb_options", [{}, {"byte_order": 0}, {"flavor": "iso"}, {"include_srid": True}])
def test_first_vertex_is_read_from_any_wkb(wkb_options):
    texts = [
        "POLYGON EMPTY",
        "POINT (1 2)",
        "LINESTRING Z (3 4 9, 0 0 9)",
        None,
        "POINT EMPTY",
        "POLYGON ((5 6, 0 0, 0 1, 5 6))",
        "MULTIPOLYGON Z (((7 8 9, 0 0 9, 0 1 9, 7 8 9)))",
        "GEOMETRYCOLLECTION (POLYGON EMPTY, POINT (0 0))",
        "GEOMETRYCOLLECTION (MULTIPOINT ((9 10)))",
    ]
    geometries = pa.array(shapely.to_wkb(shapely.set_srid(shapely.from_wkt(texts), 5186), **wkb_options), pa.binary())
    expected = [[np.nan] * 2, [1, 2], [3, 4], [np.nan] * 2, [np.nan] * 2, [5, 6], [7, 8], [np.nan] * 2, [9, 10]]
    np.testing.assert_array_equal(read_first_vertices(geometries), expected)
    assert np.isnan(read_first_vertices(geometries[3:4])).all()


def test_a_district_is_found_under_its_old_code_and_its_new(match, tmp_path):
    rows = pd.DataFrame(
        {
            "고유번호": [f"46230101001{number:04}0000" for number in range(1, 103)],
            "토지이용상황코드": ["110"] * 52 + ["610"] * 50,
            "지목코드": ["08"] * 50 + ["02"] * 52,
        }
    )
    match_result = match(rows, profile="korea")
    written = [
        api.worklist(match_result, prefix=code, out=tmp_path / f"{code}.csv").written
        for code in ("46230", "12190", "11")
    ]
    assert written == [2, 2, 0]


@pytest.mark.parametrize("geometry_side", ["both", "source", "target"])
def test_a_parcel_in_several_rows_is_listed_whole(match, synthetic_parcels, geometry_side):
    first = synthetic_parcels.iloc[[320]]
    far = first.assign(geometry=first.translate(0, 5000))
    rows = pd.concat([synthetic_parcels, far, first], ignore_index=True)
    sides = [rows.drop(columns="category"), rows.drop(columns="use")]
    tabular_index = int(geometry_side == "source")
    sides[tabular_index] = pd.DataFrame(sides[tabular_index].drop(columns="geometry")).drop_duplicates()
    listed = match(*([rows] if geometry_side == "both" else sides), key="pnu").table("mismatches")
    listed = listed.set_index("key")
    assert len(listed) == 9
    assert listed.area_m2["p320"] == pytest.approx(2 * synthetic_parcels.area[320], rel=1e-3)
    assert listed.geometry["p320"].equals(synthetic_parcels.geometry[320].union(far.geometry[320]))


def test_recorded_areas_of_a_parcels_rows_add_up_unless_they_repeat(match):
    rows = pd.DataFrame(
        {
            "고유번호": [f"11680101001{number:04}0000" for number in [*range(1, 103), 51, 52]],
            "토지이용상황코드": ["110"] * 52 + ["610"] * 50 + ["110"] * 2,
            "지목코드": ["08"] * 50 + ["02"] * 54,
            "토지면적": [100] * 103 + [30],
        }
    )
    assert list(match(rows, profile="korea").table("mismatches").area_m2) == [130, 100]


def test_a_site_grid_is_exported_as_x_and_y(match, synthetic_parcels, tmp_path):
    site = synthetic_parcels.set_crs('LOCAL_CS["site",UNIT["metre",1]]', allow_override=True)
    site.loc[327, "geometry"] = None
    rows = pd.read_csv(api.worklist(match(site, key="pnu"), out=tmp_path / "visits.csv").path, index_col="key")
    assert synthetic_parcels.geometry[328].contains(shapely.Point(rows.x["p328"], rows.y["p328"]))
    assert list(rows.index[rows.x.isna()]) == ["p327"]
