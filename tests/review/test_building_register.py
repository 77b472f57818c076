"""Test `--evidence` with synthetic Korean registers."""

import zipfile

import geopandas as gpd
import pandas as pd
import pytest
import shapely

from parcelwalk.errors import InputError

VILLAGE = "4825025021"
LOT_COLUMNS = ["시군구코드", "법정동코드", "대지구분코드", "번", "지"]
HOUSE, SHED, FACTORY = ("01000", "단독주택"), ("21000", "동물및식물관련시설"), ("17000", "공장")


def make_pnu(main_number, village=VILLAGE, sub_number=0):
    return f"{village}1{main_number:04}{sub_number:04}"


def make_lot(main_number, village=VILLAGE, lot_type=0):
    return [village[:5], village[5:], str(lot_type), f"{main_number:04}", "0000"]


def format_bulk_line(field_count, values_by_index):
    fields = [""] * field_count
    for index, values in values_by_index.items():
        fields[index : index + len(values)] = values
    return "|".join(fields) + "\r\n"


def format_building(record_id, lot, use=HOUSE, date="19980316", name='"행복'):
    return format_bulk_line(77, {0: [record_id], 7: [name], 8: lot, 34: use, 60: [date]})


def format_further_lot(record_id, main_lot, lot=(), text=""):
    return format_bulk_line(33, {0: [record_id], 8: main_lot, 23: lot, 31: [text]})


@pytest.fixture
def match_houses(match, tmp_path):
    """A function that matches houses on dry fields with the ids `pnus`, and returns the result and its rows by id."""

    def run_match(pnus, *evidence, extra_rows=()):
        rows = [(pnu, "단독", "전") for pnu in pnus] + list(extra_rows)
        rows += [
            (make_pnu(5000 + index, pnus[0][:10]), *[("단독", "대"), ("전", "전")][index % 2]) for index in range(60)
        ]
        pd.DataFrame(rows, columns=["고유번호", "토지이용상황", "지목명"]).to_csv(tmp_path / "parcels.csv", index=False)
        result = match(tmp_path / "parcels.csv", profile="korea", evidence=evidence)
        for entry in result.summary["mismatches"]["evidence"]:
            assert entry["read"] == entry["used"] + sum(entry["dropped"].values())
        return result, result.table("mismatches").set_index("key").astype(object).fillna("")

    return run_match


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp949"])
def test_zipped_bulk_text_gives_each_case_type_in_order(match_houses, tmp_path, encoding):
    buildings = [
        format_building("a", make_lot(1), SHED, "19700101"),
        format_building("b", make_lot(2), HOUSE, "1959"),
        format_building("b2", make_lot(2), FACTORY, "20050101"),
        format_building("c", make_lot(3), SHED, "19600101"),
        format_building("c2", make_lot(3), FACTORY, "19730101"),
        format_building("forest", make_lot(4, lot_type=1)),
        format_building("block", make_lot(4, lot_type=2)),
        format_building("main", make_lot(900), FACTORY, "20100505"),
        format_building("older", make_lot(900), HOUSE, "19500101"),
        format_building("pipe", make_lot(8), name="가|나"),
    ]
    further_lots = [
        format_further_lot("main", make_lot(900), make_lot(5)),
        format_further_lot("a site", make_lot(900), text="36-6"),
    ]
    sites = [
        format_bulk_line(64, {0: [record_id], 10: make_lot(main_number), 30: HOUSE, 49: [date]})
        for record_id, main_number, date in (("s", 7, "20010203"), ("s2", 1, "19990101"))
    ]
    with zipfile.ZipFile(tmp_path / "register.zip", "w") as archive:
        for number, lines in (("03", buildings), ("05", further_lots), ("02", sites)):
            archive.writestr(f"mart_djy_{number}.txt", "".join(lines).encode(encoding))
    uncovered_pnu, text_pnu = make_pnu(1, "4831025021"), make_pnu(36, sub_number=6)
    pnus = [*map(make_pnu, (1, 2, 3, 4, 5, 7, 8)), text_pnu, uncovered_pnu]

    result, rows = match_houses(pnus, tmp_path / "register.zip")

    assert list(rows[["case_type", "building_use", "building_approved_on", "building_main_lot"]].itertuples()) == [
        (make_pnu(4), "no_building_record", "", "", ""),
        (make_pnu(3), "registered_building", "공장", "1973-01-01", ""),
        (make_pnu(5), "registered_building", "공장", "2010-05-05", make_pnu(900)),
        (make_pnu(7), "registered_building", "단독주택", "2001-02-03", ""),
        (make_pnu(8), "registered_building", "", "", ""),
        (make_pnu(2), "built_before_1973", "단독주택", "1959", ""),
        (text_pnu, "built_before_1973", "단독주택", "1950-01-01", make_pnu(900)),
        (uncovered_pnu, "", "", "", ""),
        (make_pnu(1), "farm_facility", SHED[1], "1970-01-01", ""),
    ]
    assert "Evidence register.zip: 14 rows read, 12 used; left out: 1 not on a listed parcel, 1 without" in str(result)
    assert "1 with no building record, 4 with a registered building" in (result.report).read_text("utf-8")


def test_approval_dates_keep_only_their_known_parts(match_houses, write):
    expected = {
        "19980316": "1998-03-16",
        "1998.3.6": "1998-03-06",
        "1998-03-16 00:00": "1998-03-16",
        "199901": "1999-01",
        "20020100": "2002-01",
        "19990231": "1999-02",
        "1990327": "1990",
        "1959080": "1959",
        "00000000": "",
        "": "",
    }
    lines = [format_building(str(index), make_lot(index), date=text) for index, text in enumerate(expected, 1)]
    pnus = [make_pnu(index + 1) for index in range(len(expected))]
    _, rows = match_houses(pnus, write("mart_djy_03.txt", "".join(lines)))
    assert dict(zip(expected, rows.building_approved_on[pnus], strict=True)) == expected


@pytest.mark.parametrize(("parcel_district", "register_district"), [("46230", "12190"), ("12190", "46230")])
def test_downloads_saved_by_a_spreadsheet_join_across_a_renumbering(
    match_houses, tmp_path, parcel_district, register_district
):
    lot = [int(register_district), 25021, 0, 1, 0]
    header = [*LOT_COLUMNS, "관리건축물대장PK"]
    pd.DataFrame([[*lot, 7, 1000, 19980316]], columns=[*header, "주_용도_코드", "사용승인_일"]).to_excel(
        tmp_path / "표제부.xlsx", index=False
    )
    pd.DataFrame([[*lot, 7, *lot[:3], 2, 0]], columns=[*header, *(f"부속{name}" for name in LOT_COLUMNS)]).to_csv(
        tmp_path / "부속지번.csv", index=False, encoding="cp949", sep=";"
    )
    village = f"{parcel_district}25021"
    pnus = [make_pnu(number, village) for number in (1, 2, 3)] + [make_pnu(1, f"{parcel_district}31021")]
    extra_rows = [(make_pnu(4, village), "주거나지", "전"), (make_pnu(5, village), "답", "대")]
    _, rows = match_houses(pnus, tmp_path / "표제부.xlsx", tmp_path / "부속지번.csv", extra_rows=extra_rows)
    assert rows.case_type[pnus].tolist() == ["registered_building", "registered_building", "no_building_record", ""]
    assert rows.building_use[pnus[1]] == "01000"
    assert set(rows.case_type.drop(pnus)) == {""}
    assert rows.priority.is_monotonic_increasing


def test_site_records_alone_never_say_that_a_lot_is_vacant(match_houses, write):
    site = format_bulk_line(64, {0: ["s"], 10: make_lot(1), 30: HOUSE, 49: ["20010203"]})
    _, rows = match_houses([make_pnu(1), make_pnu(2)], write("mart_djy_02.txt", site))
    assert rows.case_type.tolist() == ["registered_building", ""]


def test_download_of_a_single_lot_gives_a_warning(match_houses, write, caplog):
    match_houses([make_pnu(number) for number in range(1, 26)], write("one.txt", format_building("a", make_lot(1))))
    assert "no record for 24 of 25 listed built uses" in caplog.text


def test_gis_buildings_and_planning_zones(match_houses, tmp_path):
    pnus = [make_pnu(number) for number in (1, 2, 3)]
    columns = {f"A{index}": [None] * 3 for index in range(21)} | {
        "A2": pnus,
        "A8": [HOUSE[0], SHED[0], None],
        "A9": [HOUSE[1], SHED[1], None],
        "A13": ["1991-09-02", None, None],
        "A20": ["Y", "N", None],
    }
    layer = gpd.GeoDataFrame(columns, geometry=[shapely.box(0, 0, 1, 1)] * 3, crs=5186)
    layer.to_file(tmp_path / "AL_D010.shp", encoding="cp949")
    zones = [(pnus[0], "농림지역", "포함")] * 2 + [(pnus[0], "도로구역", "저촉"), (pnus[1], "하천구역", "접함")]
    pd.DataFrame(zones, columns=["고유번호", "용도지역지구명", "저촉여부"]).to_csv(
        tmp_path / "AL_D155.csv", index=False, encoding="cp949"
    )
    result, rows = match_houses(pnus, tmp_path / "AL_D010.shp", tmp_path / "AL_D155.csv")
    assert rows.loc[
        pnus, ["case_type", "building_approved_on", "has_building_violation", "planning_zones"]
    ].values.tolist() == [
        ["registered_building", "1991-09-02", True, "농림지역; 도로구역 (저촉)"],
        ["farm_facility", "", False, ""],
        ["no_building_record", "", "", ""],
    ]
    dropped_counts = [entry["dropped"] for entry in result.summary["mismatches"]["evidence"]]
    assert dropped_counts == [{"without a register entry": 1}, {"only adjoining": 1}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (format_building("a", make_lot(1)) + format_building("b", make_lot(2))[:60], "truncated"),
        (",".join([*LOT_COLUMNS, "주용도코드"]) + "\n48250,25021,0,1,0,01000\n", "no column 사용승인일"),
        ("고유번호,용도지역지구명\n4.82503E+18,농림지역\n", "scientific notation"),
        ("owner,tax\nKim,3\n", "parcel id column"),
        ("", "empty"),
    ],
)
def test_invalid_evidence_is_rejected_before_the_inputs_are_read(match, write, tmp_path, text, message):
    with pytest.raises(InputError, match=f"evidence.txt.*{message}"):
        match(tmp_path / "missing.csv", profile="korea", evidence=write("evidence.txt", text))
