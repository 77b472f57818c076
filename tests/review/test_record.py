"""Field sheets: their export, and their import by `record` as Excel and QField save them."""

import datetime
import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote

import geopandas as gpd
import numpy as np
import openpyxl
import pandas as pd
import pyarrow.parquet as pq
import pytest

from parcelwalk import api
from parcelwalk.errors import InputError
from parcelwalk.review.field_sheets.dates import DateParser
from parcelwalk.review.ledger import locate_ledger, read_inspections

TODAY = datetime.date(2026, 10, 20)
VILLAGES = {"4211010100": "강원도 춘천시 봉의동", "4211010200": "강원도 춘천시 요선동"}
LISTED_PNUS = [f"{prefix}1{lot:04}0003" for prefix in VILLAGES for lot in (1, 2)]


def make_register(listed_pnus=LISTED_PNUS):
    """Return a synthetic Korean register in which `listed_pnus` are houses on paddy fields."""
    pnus = [*listed_pnus, *(f"{listed_pnus[0][:10]}1{lot:04}0000" for lot in range(1, 101))]
    return pd.DataFrame(
        {
            "고유번호": pnus,
            "법정동명": [VILLAGES.get(pnu[:10], "강원특별자치도 춘천시 봉의동") for pnu in pnus],
            "토지이용상황코드": ["110"] * (len(listed_pnus) + 50) + ["610"] * 50,
            "지목코드": ["02"] * len(listed_pnus) + ["08"] * 50 + ["02"] * 50,
        }
    )


@pytest.fixture(scope="module")
def stored_results(synthetic_parcels, tmp_path_factory):
    directory = tmp_path_factory.mktemp("results")
    api.match(make_register(), profile="korea", out=directory / "korean")
    options = {"source_class": "use", "target_class": "category", "key": "pnu", "keep": ["note", "last_outcome"]}
    api.match(synthetic_parcels.assign(note="mine", last_outcome="sold"), **options, out=directory / "layer")
    return directory


@pytest.fixture
def korean_result(stored_results, tmp_path):
    return shutil.copytree(stored_results / "korean", tmp_path / "result")


@pytest.fixture
def layer_result(stored_results, tmp_path):
    return shutil.copytree(stored_results / "layer", tmp_path / "result")


def export_csv(result, **options):
    path = api.worklist(result, out=Path(result).parent / "visits.csv", overwrite=True, **options).path
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def record_csv(result, rows, csv_options=None, **options):
    path = Path(result).parent / "returned.csv"
    pd.DataFrame(rows).to_csv(path, index=False, **(csv_options or {}))
    return api.record(result, path, **options)


def read_entries(result, *names):
    return [tuple(row[name] for name in names) for row in read_inspections(locate_ledger(result)).to_pylist()]


@pytest.mark.parametrize("language", ["en", "ko"])
@pytest.mark.parametrize(
    "csv_options", [{}, {"sep": ";", "encoding": "cp949"}, {"sep": "\t", "encoding": "utf-16"}], ids=str
)
def test_outcomes_apply_to_the_next_worklist(korean_result, language, csv_options):
    visits = export_csv(korean_result, language=language)
    outcomes = {"en": ["Confirmed", "dismissed ", "revisit", ""], "ko": ["불일치 확인", "이상없음", "재조사", ""]}
    visits["outcome" if language == "en" else "조사결과"] = outcomes[language]
    first, second = (record_csv(korean_result, visits, csv_options) for _ in range(2))
    assert (first.recorded, first.errors) == ({"confirmed": 1, "dismissed": 1, "revisit": 1}, [])
    assert "1 not visited" in str(first)
    assert (sum(second.recorded.values()), second.duplicates) == (0, 3)
    expected = dict(zip(visits.iloc[[0, 2, 3], 0], ["confirmed", "revisit", ""], strict=True))
    assert export_csv(korean_result).set_index("key").last_outcome.to_dict() == expected
    assert "Left out: 1 dismissed." in str(api.worklist(korean_result, out=korean_result.parent / "next.parquet"))


def test_korean_workbook_round_trip(korean_result, tmp_path):
    path = api.worklist(korean_result, language="ko", out=tmp_path / "visits.xlsx").path
    workbook = openpyxl.load_workbook(path)
    sheet = workbook["조사 대상"]
    cells = {heading.value: cell for heading, cell in zip(sheet[1], sheet[2], strict=True)}
    (validation,) = sheet.data_validations.dataValidation
    assert validation.formula1 == '"불일치 확인,이상 없음,재조사"'
    assert str(validation.sqref) == "{0}2:{0}5".format(cells["조사결과"].column_letter)
    assert cells["선정 사유"].alignment.wrap_text
    assert unquote(cells["지도"].hyperlink.target).endswith("/search/강원도 춘천시 봉의동 1-3")
    values = {"조사결과": "재조사", "조사일": datetime.datetime(2026, 3, 4), "조사자": "김", "비고": "부재\n재방문"}
    for heading, value in (values | {"고유번호": float(cells["고유번호"].value), "대조자료 코드": 2}).items():
        cells[heading].value = value
    workbook.save(path)
    assert api.record(korean_result, path).errors == []
    assert read_entries(korean_result, "key", "target", "outcome", "inspected_on", "inspector", "note") == [
        (LISTED_PNUS[0], "02", "revisit", "2026-03-04", "김", "부재\n재방문")
    ]


def test_geopackage_round_trip_with_uncheckpointed_edits(layer_result, tmp_path):
    path = api.worklist(layer_result, language="ko", out=tmp_path / "visits.gpkg").path
    with closing(sqlite3.connect(path, autocommit=True)) as connection:
        domain = connection.execute(
            "select value, gpkg_data_column_constraints.description from gpkg_data_columns "
            "join gpkg_data_column_constraints using (constraint_name) where column_name = '조사결과'"
        )
        assert dict(domain) == {"confirmed": "불일치 확인", "dismissed": "이상 없음", "revisit": "재조사"}
        for function_name in ("ST_IsEmpty", "ST_MinX", "ST_MaxX", "ST_MinY", "ST_MaxY"):
            connection.create_function(function_name, 1, bool)  # The spatial index's triggers name them.
        connection.execute("pragma journal_mode = wal")
        connection.execute("update visits set 조사결과 = 'dismissed', 조사일 = '2026-03-04' where 고유번호 = 'p328'")
        assert api.record(layer_result, path).errors == []
    assert read_entries(layer_result, "key", "outcome", "inspected_on", "note") == [
        ("p328", "dismissed", "2026-03-04", None)
    ]
    assert gpd.read_file(path)["지도"][0].startswith("https://www.openstreetmap.org/?mlat=37.6")


def test_kept_columns_are_not_read_as_the_form(layer_result):
    row = export_csv(layer_result).iloc[0]
    assert (row.kept_note, row.note, row.kept_last_outcome, row.last_outcome) == ("mine", "", "sold", "")


@pytest.mark.parametrize("key", ["4.21101E+18", "4,21E+18", "4211010100100010000", "4,211,010,100,100,010,000", ""])
def test_rounded_id_is_restored_from_its_backup(korean_result, key):
    assert not record_csv(korean_result, export_csv(korean_result)[:1].assign(key=key, outcome="confirmed")).errors
    assert read_entries(korean_result, "key") == [(LISTED_PNUS[0],)]


@pytest.mark.parametrize(
    ("original", "converted", "has_backup"),
    [("007", "7", False), ("0042", "42.0", False), ("1-12", "12-Jan", True), ("1.100", "1.1", True)],
)
def test_short_converted_id_is_restored(match, synthetic_parcels, original, converted, has_backup):
    result = match(synthetic_parcels.replace({"pnu": {"p328": original}}), key="pnu")
    visits = export_csv(result).query("key == @original").assign(key=converted, outcome="revisit")
    record_csv(result, visits if has_backup else visits.drop(columns="key_backup"))
    assert read_entries(result, "key") == [(original,)]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"outcome": "maybe"}, "unknown outcome 'maybe'"),
        ({"inspected_on": "2026-02-30"}, "not a plausible date"),
        ({"inspected_on": "03/04/2026"}, "may be 2026-03-04 or 2026-04-03"),
        ({"key": "4.21101E+18", "key_backup": ""}, "lost its last digits"),
        ({"key": "typo"}, "the id is unknown"),
        ({"key": "", "key_backup": ""}, "the id is blank"),
        ({"target": "paddy?"}, "no target class 'paddy?'"),
    ],
)
def test_invalid_row_is_named_and_the_others_are_recorded(korean_result, cells, message):
    visits = export_csv(korean_result).assign(outcome="confirmed")
    visits.loc[1, list(cells)] = list(cells.values())
    (error,) = record_csv(korean_result, visits).errors
    assert error.startswith("returned.csv, data row 2 (id ") and message in error
    assert read_entries(korean_result, "key") == [(key,) for key in visits.key[[0, 2, 3]]]


def test_command_fails_after_recording_the_valid_files(korean_result, write, run_command):
    valid_path = write("a.csv", f"고유번호,outcome\n{LISTED_PNUS[0]},confirmed\n")
    process = run_command(
        "record", korean_result, write("b.csv", "key,result\n1,2\n"), "missing.csv", valid_path, code=1
    )
    assert "Recorded 1 outcome: 1 confirmed." in process.stdout
    assert "b.csv: it needs exactly one column" in process.stderr and "missing.csv: there is no" in process.stderr


def test_conflict_is_reported_and_the_later_visit_applies(korean_result):
    rows = {"key": LISTED_PNUS[0], "outcome": ["confirmed", "dismissed"], "inspected_on": ["2026-03-05", "2026.3.4."]}
    expected = "confirmed (2026-03-05, returned.csv) replaces dismissed (2026-03-04, returned.csv)"
    assert f"{LISTED_PNUS[0]}: {expected}" in str(record_csv(korean_result, rows))
    assert len(read_entries(korean_result, "key")) == 2
    assert export_csv(korean_result).last_outcome[0] == "confirmed"


def test_note_without_an_outcome_is_reported(korean_result, caplog):
    record_csv(korean_result, {"key": LISTED_PNUS[:1], "outcome": "", "note": "gate locked"})
    assert f"no outcome, which counts as not visited: {LISTED_PNUS[0]}" in caplog.text
    assert not locate_ledger(korean_result).exists()


def test_unlisted_parcel_is_recorded_without_a_score(layer_result):
    record_csv(layer_result, {"key": ["p000"], "source": "house", "target": "site", "outcome": "confirmed"})
    assert read_entries(layer_result, "key", "source", "target", "score") == [("p000", "house", "site", None)]


def test_dismissal_survives_renumbering_and_lapses_when_a_class_changes(korean_result, caplog):
    visits = export_csv(korean_result).assign(outcome="dismissed")
    record_csv(korean_result, visits[:2])
    renumbered_pnus = ["51" + pnu[2:] for pnu in LISTED_PNUS]
    register = make_register(renumbered_pnus)
    register.loc[[1, 3], "지목코드"] = "01"
    api.match(register, profile="korea", out=korean_result)
    assert sorted(export_csv(korean_result).key) == renumbered_pnus[1:]
    late_import = record_csv(korean_result, visits)
    assert (late_import.duplicates, late_import.errors) == (2, [])
    assert "other classes than the result has now" in caplog.text
    assert sorted(export_csv(korean_result).key) == [renumbered_pnus[1], renumbered_pnus[3]]


def test_row_numbers_do_not_carry_over_to_other_input(synthetic_parcels, tmp_path, caplog):
    options = {"source_class": "use", "target_class": "category", "out": tmp_path / "result"}
    result = api.match(synthetic_parcels, **options)
    record_csv(result, export_csv(result).assign(outcome="dismissed"))
    assert export_csv(result).empty
    with pytest.raises(InputError, match=r"no parcel ids, only row numbers\. Leave out --prefix"):
        export_csv(result, prefix="32")
    assert len(export_csv(api.match(synthetic_parcels[1:], **options))) == 9
    assert "9 entries cannot be applied" in caplog.text


def test_split_by_village_is_recorded_from_its_directory(korean_result, tmp_path):
    paths = api.worklist(korean_result, by_village=True, out=tmp_path / "sheets/visits.csv").paths
    assert [path.name for path in paths] == ["visits-4211010100-봉의동.csv", "visits-4211010200-요선동.csv"]
    for path in paths:
        pd.read_csv(path, dtype=str).assign(outcome="revisit").to_csv(path, index=False)
    with pytest.raises(InputError, match="already exists"):
        api.worklist(korean_result, by_village=True, out=tmp_path / "sheets/visits.csv")
    assert api.record(korean_result, tmp_path / "sheets").recorded["revisit"] == 4


def test_explicit_ledger(korean_result, tmp_path):
    rows, ledger_path = {"key": LISTED_PNUS[:1], "outcome": "dismissed"}, tmp_path / "office.sqlite"
    with pytest.raises(InputError, match="no such ledger"):
        export_csv(korean_result, ledger=ledger_path)
    with pytest.raises(InputError, match="inside the result"):
        record_csv(korean_result, rows, ledger=korean_result / "office.sqlite")
    record_csv(korean_result, rows, ledger=ledger_path)
    assert (len(export_csv(korean_result, ledger=ledger_path)), len(export_csv(korean_result))) == (3, 4)


def test_release_of_an_earlier_version(tmp_path):
    with zipfile.ZipFile(Path(__file__).parents[1] / "operations/workspace_v1.zip") as archive:
        archive.extractall(tmp_path)
    province_directory = next(tmp_path.rglob("current.json")).parent
    visits = export_csv(province_directory)
    assert "score" not in visits and len(visits) > 1
    imported = record_csv(province_directory, {"key": [visits.key[0], "unknown"], "outcome": "dismissed"})
    assert imported.ledger == province_directory / "inspections.sqlite"
    assert "no parcel with this id" in imported.errors[0]
    assert list(export_csv(province_directory).key) == list(visits.key[1:])


def test_suspects_of_a_classification(tmp_path):
    labels = np.repeat(["house", "field"], 150)
    rows = pd.DataFrame({"id": [f"p{index}" for index in range(300)], "use": labels})
    rows["height"] = np.random.default_rng(0).normal(10 * (labels == "house"))
    rows.loc[[3, 4], "use"] = "field"
    rows.to_csv(tmp_path / "parcels.csv", index=False)
    result = api.classify(tmp_path / "parcels.csv", label_class="use", key="id", out=tmp_path / "result")
    visits = export_csv(result, source="field")
    assert list(visits.key) == pq.read_table(result.directory / "suspects.parquet")["key"].to_pylist()
    assert set(visits.key) == {"p3", "p4"} and set(visits.target) == {"house"}
    assert not record_csv(result, {"key": ["p3"], "outcome": "dismissed"}).errors
    assert "Exported 1 of 2 suspects" in str(api.worklist(result, out=tmp_path / "visits.xlsx"))


@pytest.mark.parametrize(
    "text",
    [
        *("2026-03-04", "2026. 3. 4.", "2026/3/4", "20260304", "260304", "26.3.4", "2026년 3월 4일 수요일", "46085"),
        *("04.03.2026", "4 March 2026", "Wed, Mar 4th, 2026", "4-Mar-26", "2026-03-04T09:30:00Z", "2026.3.4(수)"),
        *("2026-03-04 오후 2:10", "２０２６－０３－０４"),
    ],
)
def test_date_spellings(text):
    assert DateParser([text], None, TODAY).parse_date(text) == datetime.date(2026, 3, 4)


@pytest.mark.parametrize(
    ("texts", "date_order", "expected_month"),
    [(["3/4/2026", "3/14/2026"], None, 3), (["3/4/26", "14/3/26"], None, 4), (["3/4/2026", "2026-03-14"], "dmy", 4)],
)
def test_ambiguous_date_takes_the_order_of_the_file(texts, date_order, expected_month):
    assert DateParser(texts, date_order, TODAY).parse_date(texts[0]).month == expected_month


@pytest.mark.parametrize("texts", [["3/4/2026", "2026-03-14"], ["3/4/2026", "3/14/2026", "14/3/2026"], ["3월 4일"]])
def test_undecidable_date_is_rejected(texts):
    with pytest.raises(InputError, match="YYYY-MM-DD"):
        DateParser(texts, None, TODAY).parse_date(texts[0])
