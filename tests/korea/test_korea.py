import pandas as pd
import pyarrow as pa
import pytest

from parcelwalk.errors import InputError
from parcelwalk.io.read.base import ReadOptions
from parcelwalk.io.read.encodings import detect_encoding
from parcelwalk.korea import codes, pnu

KOREA_OPTIONS = {"profile": "korea"}
PNUS = ["1168010800100370013", "1168010800200090009", "1168010800101040000"]
CATEGORIES = ["08", "05", "09"]
LOTS_WITH_SYMBOLS = ["37-13 대", "산9-9임", "104장"]
D195_COLUMNS = {"고유번호": PNUS, "토지이용상황코드": ["110", "720", "410"]}


@pytest.fixture
def write_cp949_csv(write_text_file):
    return lambda name, columns: write_text_file(pd.DataFrame(columns).to_csv(index=False), name, "cp949")


@pytest.mark.parametrize(
    ("product", "columns"),
    [
        ("AL_D194", {"A0": [1, 2, 3], "A1": PNUS, "A5": ["일반", "산", "일반"], "A10": CATEGORIES}),
        ("AL_D194", {"A1": PNUS, "A11": ["대", "임야", "공장용지"]}),
        ("AL_D194", {"A1": PNUS, "A7": LOTS_WITH_SYMBOLS}),
        ("AL_D002", {"A0": [1, 2, 3], "A1": PNUS, "A5": LOTS_WITH_SYMBOLS, "A7": ["11680"] * 3}),
        (
            "AL_D150",
            {"A0": PNUS, "A1": ["1168010800"] * 3, "A10": ["1", "1", "1"], "A11": CATEGORIES, "A17": [110] * 3},
        ),
        ("AL_D150", {"A0": PNUS, "A12": ["대", "임야", "공장용지"]}),
        ("LSMD_CONT_LDREG", {"pnu": PNUS, "jibun": LOTS_WITH_SYMBOLS}),
        ("AL_D003", {"고유번호": PNUS, "지목코드": [8, 5, 9]}),
        ("AL_D003", {"parcel": PNUS, "지목코드": [None] * 3, "지목명": ["대", "임", "공장용지"]}),
    ],
)
def test_products_are_detected_by_content(run_ingest, write_cp949_csv, write_square_layer, product, columns):
    result = run_ingest(
        write_cp949_csv("a.csv", D195_COLUMNS),
        write_square_layer("renamed.shp", columns, encoding="cp949"),
        **KOREA_OPTIONS,
    )
    assert (result.inputs.mode, result.source.metadata["product"], result.target.metadata["product"]) == (
        "key",
        "AL_D195",
        product,
    )
    assert result.read_rows("key", "target", side="target") == list(zip(PNUS, CATEGORIES, strict=True))
    assert result.target.labels["09"] == {"label": "공장용지", "label_en": "Factory site"}


def test_real_parcels(run_ingest, data):
    result = run_ingest(data / "gangnam/Parcels.shp", characteristics=True, **KOREA_OPTIONS)
    first_row = result.read_rows("source", "target", "법정동명", "지번", "area_m2", "price", "zoning", "terrain")[0]
    assert first_row == ("910", "14", "서울특별시 강남구 논현동", "37-13", 77.9, 3_282_000, "제3종일반주거지역", None)
    assert result.inputs.districts == {"11680": "서울특별시 강남구"}
    for use, category in (("A18", "A11"), ("A17", "A7")):
        explicit_result = run_ingest(data / "gangnam", source_class=use, target_class=category, **KOREA_OPTIONS)
        assert explicit_result.read_rows("source", "target") == result.read_rows("source", "target")


def test_parse_category_symbols():
    lot_numbers = [
        "104-44대",
        "435-3 과",
        "산9-9 임",
        "산43-4",
        "201-13?？",
        "0-1가",
        "1장",
        "1차",
        "1천",
        "1원",
        "8",
        None,
    ]
    expected = ["08", "03", "05", None, None, None, "09", "11", "17", "24", None, None]
    assert codes.parse_category_symbols(pa.array(lot_numbers)).to_pylist() == expected


def test_missing_and_unknown_codes(run_ingest, write_cp949_csv):
    uses = ["도로등", "유해.혐오시설", "골프장 회원제", "전", "지정되지않음", "000", "999", "999"]
    path = write_cp949_csv("a.csv", {"토지이동상황": uses, "지목": "대"})
    result = run_ingest(path, **KOREA_OPTIONS)
    assert result.read_rows("source") == ["910", "970", "860", "510", None, None, "999", "999"]
    assert result.source.parents["510"] == "500"
    rolled_up = run_ingest(path, roll_up=True, **KOREA_OPTIONS)
    assert (rolled_up.read_rows("source")[:4], len(rolled_up.source.labels)) == (["900", "900", "800", "500"], 9)


def test_counts_and_other_columns_get_official_codes(run_ingest, write_text_file):
    assert run_ingest(table=write_text_file("use,대,5\n단독,1,2\n"), **KOREA_OPTIONS).read_rows("source", "target") == [
        ("110", "08"),
        ("110", "05"),
    ]
    assert codes.to_official_codes(pa.array(["전", "*"]), codes.load_land_use_groups().labels).to_pylist() == [
        "500",
        "*",
    ]
    assert (
        codes.to_official_codes(pa.array(LOTS_WITH_SYMBOLS), codes.load_land_categories().labels).to_pylist()
        == CATEGORIES
    )
    assert codes.to_official_codes(pa.array(["전"]), ["01"]).to_pylist() == ["전"]


def test_newest_year_per_parcel_is_selected(run_ingest, write_cp949_csv):
    rows = [
        (PNUS[0], 2026, 1, "110"),
        (PNUS[0], 2025, 7, "610"),
        (PNUS[1], 2024, 1, "720"),
        (PNUS[2], 2026, 1, "610"),
        (PNUS[2], 2026, 7, None),
    ]
    path = write_cp949_csv(
        "a.csv", pd.DataFrame(rows, columns=["고유번호", "기준년도", "기준월", "토지이용상황코드"]).assign(지목코드="8")
    )
    result = run_ingest(path, **KOREA_OPTIONS)
    assert (result.read_rows("row", "source"), result.source.dropped_counts) == (
        [(1, "110"), (3, "720"), (5, None)],
        {"older year": 2},
    )


def build_delivery(district, use, parcel_count=2, **extra_columns):
    return {
        "고유번호": [f"{district}101001000{n}0001" for n in range(parcel_count)],
        "토지이용상황코드": use,
        "지목코드": "08",
        **extra_columns,
    }


def test_newest_delivery_per_district_is_selected(run_ingest, write_cp949_csv, tmp_path):
    write_cp949_csv(
        "in/AL_D195_46_20260101.csv",
        pd.concat(map(pd.DataFrame, (build_delivery(46230, "610", 3), build_delivery(46110, "120")))),
    )
    write_cp949_csv("in/AL_D195_12_20261101.csv", build_delivery(12190, "110"))
    write_cp949_csv("in/CH_D195_12_20261201.csv", build_delivery(12190, "210"))
    result = run_ingest(tmp_path / "in", **KOREA_OPTIONS)
    assert result.read_rows("district", "source") == [("12190", "110")] * 2 + [("12110", "120")] * 2
    assert (result.source.dropped_counts, result.source.metadata["date"]) == ({"older delivery": 3}, "2026-11-01")


def test_renamed_deliveries_are_dated_by_content(run_ingest, write_cp949_csv, tmp_path):
    write_cp949_csv("in/a.csv", build_delivery(11680, "610", 3, 데이터기준일자="2025-05-01"))
    write_cp949_csv("in/b.csv", build_delivery(11680, "110", 데이터기준일자="2026-05-01"))
    assert run_ingest(tmp_path / "in", **KOREA_OPTIONS).read_rows("source") == ["110"] * 2


def test_one_directory_can_contain_both_products(run_ingest, write_cp949_csv, tmp_path):
    write_cp949_csv("in/AL_D195_11_20260101.csv", D195_COLUMNS | {"지목코드": "01"})
    write_cp949_csv("in/AL_D003_11_20260301.csv", {"고유번호": PNUS, "지목코드": CATEGORIES, "면적": "1,200.5"})
    result = run_ingest(tmp_path / "in", tmp_path / "in", **KOREA_OPTIONS)
    assert result.read_rows("target", "area_m2", side="target") == [(code, 1200.5) for code in CATEGORIES]
    assert result.read_rows("지번") == ["37-13", "산9-9", "104"]


@pytest.mark.parametrize(
    ("old_prefix", "new_prefix"),
    [("4211010100", "5111010100"), ("4623010100", "1219010100"), ("4772038031", "2772037031")],
)
def test_ids_join_across_a_renumbering(run_ingest, write_cp949_csv, old_prefix, new_prefix):
    old_path, new_path = (
        write_cp949_csv(f"{file_prefix}.csv", build_delivery(0, "110", 1) | {"고유번호": [f"{file_prefix}100010001"]})
        for file_prefix in (old_prefix, new_prefix)
    )
    for prefix in ((), (old_prefix[:5],), (new_prefix[:5],), (new_prefix[:2],)):
        result = run_ingest(old_path, new_path, prefix=prefix, **KOREA_OPTIONS)
        assert (
            result.read_rows("key", "district")
            == result.read_rows("key", "district", side="target")
            == [(f"{new_prefix}100010001", new_prefix[:5])]
        )
    assert run_ingest(old_path, old_path, **KOREA_OPTIONS).read_rows("key") == [f"{old_prefix}100010001"]


def test_old_province_prefix_filters_merged_province(run_ingest, write_cp949_csv):
    path = write_cp949_csv(
        "a.csv", pd.concat(map(pd.DataFrame, (build_delivery(12190, "110"), build_delivery(12210, "120"))))
    )
    assert run_ingest(path, prefix=("46",), **KOREA_OPTIONS).read_rows("source") == ["110"] * 2
    assert run_ingest(path, prefix=("29",), **KOREA_OPTIONS).read_rows("source") == ["120"] * 2


def test_delivery_without_profile_suggests_profile_option(run_ingest, write_cp949_csv):
    with pytest.raises(InputError, match="Korean AL_D195: add --profile korea"):
        run_ingest(write_cp949_csv("a.csv", D195_COLUMNS))


def test_district_names():
    assert pnu.get_district_name("41111", "경기도 수원시 장안구 파장동") == "경기도 수원시 장안구"
    assert (
        pnu.get_district_name("12190", None)
        == pnu.get_district_name("12190", "전라남도 광양시 중동")
        == "전남광주통합특별시 광양시"
    )
    assert pnu.get_district_name("27720", None) == "대구광역시 군위군"
    assert pnu.get_district_name("51110", "강원도 춘천시 봉의동") == "강원특별자치도 춘천시"
    assert pnu.get_district_name("11680", None) == "서울특별시 11680"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"CH_D195_11_20260101.csv": build_delivery(11680, "110")}, "changes only"),
        ({"a.csv": build_delivery(11680, "110"), "a(3).csv": build_delivery(11650, "110")}, r"part \(2\) is missing"),
        ({"a.csv": build_delivery(11680, "110"), "a(2).csv": D195_COLUMNS}, r"a\(2\).csv: .*land category"),
        ({"a.csv": {"고유번호": PNUS, "지목코드": CATEGORIES}}, "this is AL_D003, and no column contains the land use"),
        ({"a.csv": {"id": [1], "use": ["a"]}}, "--source-class. Choose from: id, use"),
        ({"a.csv": build_delivery(11680, "110") | {"고유번호": ["1.16801E+18"] * 2}}, "scientific"),
    ],
)
def test_invalid_deliveries_are_rejected(run_ingest, write_cp949_csv, tmp_path, files, message):
    for name, columns in files.items():
        write_cp949_csv(f"in/{name}", columns)
    with pytest.raises(InputError, match=message):
        run_ingest(tmp_path / "in", **KOREA_OPTIONS)


def test_encoding_is_detected_from_any_single_korean_name():
    names = {
        text
        for code_list in (codes.load_land_uses(), codes.load_land_categories())
        for text in code_list.code_by_spelling
        if not text.isascii()
    }
    for encoding in ("cp949", "utf-8"):
        for name in names - set("창천철체"):  # their CP949 bytes are also the UTF-8 of â, õ, ö and ü
            assert detect_encoding(name.encode(encoding), "a.csv", ReadOptions(legacy_encoding="cp949")) == encoding
