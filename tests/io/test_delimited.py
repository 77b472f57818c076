import csv
import gzip
import io
import random
import subprocess
import sys

import pytest

from parcelwalk.errors import InputError
from parcelwalk.io.read import delimited
from parcelwalk.io.read.base import InputFile, ReadOptions
from parcelwalk.io.read.loading import read_table

CLEAN_CSV = "id,use,category\n001,Forêt,01\n002,NA,02\n003,Pré,\n"
EXPECTED_COLUMNS = {"id": ["001", "002", "003"], "use": ["Forêt", "NA", "Pré"], "category": ["01", "02", None]}

CSV_VARIANTS = {
    "semicolons": CLEAN_CSV.replace(",", ";"),
    "tabs": CLEAN_CSV.replace(",", "\t"),
    "pipes": CLEAN_CSV.replace(",", "|"),
    "separator line": "sep=;\n" + CLEAN_CSV.replace(",", ";"),
    "windows": CLEAN_CSV.replace("\n", "\r\n") + "\x1a",
    "CR line ends": CLEAN_CSV.replace("\n", "\r"),
    "CR CR LF line ends": CLEAN_CSV.replace("\n", "\r\r\n"),
    "no last line end": CLEAN_CSV.rstrip(),
    "titles": "Land register, May\nExported:,2026-05-01\n\n" + CLEAN_CSV,
    "padded title": "Land register,,\n,,\n" + CLEAN_CSV,
    "commas in the title": "Seoul, Gangnam, May, 2026\n\n" + CLEAN_CSV.replace(",", ";"),
    "blank rows": CLEAN_CSV.replace("\n", "\n\n,,\n , ,\n"),
    "spaces": CLEAN_CSV.replace(",", " , "),
    "space before a quote": CLEAN_CSV.replace(",NA,", ', "NA",'),
    "header case": CLEAN_CSV.replace("use,category", " USE ,Category"),
    "decomposed": CLEAN_CSV.replace("ê", "e\u0302"),
    "total": CLEAN_CSV + "Total,,3\n",
    "total and note": CLEAN_CSV + "합계,3,3\n\nSource: the land office\n",
    "concatenated files": CLEAN_CSV.replace("002", "\ufeffid,use,category\n002"),
    "trailing blanks omitted": CLEAN_CSV.replace("Pré,", "Pré"),
    "trailing separators": CLEAN_CSV.replace("\n", ",,\n"),
    "escaped leading zeros": CLEAN_CSV.replace("001", '="001"'),
    "zero padding": CLEAN_CSV.replace("NA", "NA\0\0"),
}


@pytest.mark.parametrize("content", CSV_VARIANTS.values(), ids=CSV_VARIANTS)
@pytest.mark.parametrize("names", [list(EXPECTED_COLUMNS), None])
def test_variants_equal_clean_file(write_text_file, content, names):
    table = read_table(write_text_file(content), names).table
    assert table.rename_columns([name.lower() for name in table.column_names]).to_pydict() == EXPECTED_COLUMNS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_encodings(write_text_file, encoding):
    assert read_table(write_text_file(CLEAN_CSV, encoding=encoding)).table.to_pydict() == EXPECTED_COLUMNS


@pytest.mark.parametrize(
    ("word", "encoding"),
    [("대", "cp949"), ("m²±5°", "utf-8"), ("Äcker", "cp1252"), ("HABITAÇÃO Ação", "cp1252")],
)
def test_encoding_is_detected_from_one_word(write_text_file, word, encoding):
    assert read_table(write_text_file(f"id,use\n1,{word}\n", encoding=encoding)).table["use"].to_pylist() == [word]


@pytest.mark.parametrize("words", ["Owner’s lot", "Open\xa0space", "1–4 family", "Viñedo Olivar Almacén", "HABITAÇÃO"])
def test_cp1252_is_detected(write_text_file, words):
    path = write_text_file(f"id,use\n1,{words}\n", encoding="cp1252")
    assert read_table(path).table["use"].to_pylist() == [words.replace("\xa0", " ")]


@pytest.mark.parametrize("words", ["37-13도 37-14대 37-15대", "1광 2철", "김영철 정민철", "A동 제1종 ㎡"])
def test_cp949_is_detected_from_short_text(write_text_file, words):
    assert read_table(write_text_file(f"id,use\n1,{words}\n", encoding="cp949")).table["use"].to_pylist() == [words]


def test_rare_syllable_is_read_in_the_profile_encoding(write_text_file):
    path = write_text_file("id,use\n1,똠\n", encoding="cp949")
    assert read_table(path, legacy_encoding="cp949").table["use"].to_pylist() == ["똠"]


def test_ambiguous_encoding_logs_both_readings_and_only_existing_options(write_text_file, caplog):
    read_table(write_text_file("id,use\n1,宅地 山林 原野 雑種地 墓地 牧場\n", encoding="euc_jp"))
    assert all(part in caplog.text for part in ("euc_jis_2004", "宅地 山林", "save it as UTF-8"))
    assert "--encoding" not in caplog.text


def test_explicit_encoding(write_text_file):
    path = write_text_file("id|use\n1|宅地ポ\n", encoding="shift_jis")  # the last byte of ポ equals "|"
    assert read_table(path, encoding="shift_jis").table["use"].to_pylist() == ["宅地ポ"]
    with pytest.raises(InputError, match="'klingon' is not an encoding"):
        read_table(path, encoding="klingon")


@pytest.mark.parametrize(
    ("words", "encoding"),
    [
        ("宅地 山林 雑種地", "cp932"),
        ("耕地 园地 林地 草地", "gb18030"),
        ("Пашня Лес", "cp1251"),
        ("zemljišče močvirje", "cp1250"),
        ("Bağ Bahçe Çayır Yerleşim Tarım Ağaçlık", "cp1254"),
        ("Grünland Gewässer Straße", "mac-roman"),
    ],
)
def test_another_encoding_is_detected_and_logged(write_text_file, caplog, words, encoding):
    path = write_text_file("id,use\n" + "".join(f"1,{word}\n" for word in words.split()), encoding=encoding)
    assert read_table(path, option_prefix="--source-").table["use"].to_pylist() == words.split()
    assert all(part in caplog.text for part in (f"read as {encoding}", words.split()[0], "--source-encoding"))
    assert read_table(path, encoding=encoding).table["use"].to_pylist() == words.split()


@pytest.mark.parametrize(
    ("words", "encoding"),
    [
        ("Forêt Prairie", "cp1252"),
        ("Sø Græs Äng", "cp1252"),
        ("£100 lot façade", "cp1252"),
        ("대", "cp949"),
        ("논 밭", "cp949"),
    ],
)
def test_encoding_is_detected_from_few_class_names(write_text_file, words, encoding):
    path = write_text_file("id,use\n" + "".join(f"1,{word}\n" for word in words.split()), encoding=encoding)
    assert read_table(path).table["use"].to_pylist() == words.split()


def test_short_last_row_is_accepted_only_in_small_file(write_text_file, caplog):
    rows = "source,target,note\n" + "110,08,checked\n"
    assert read_table(write_text_file(rows + "120,01")).table["target"].to_pylist() == ["08", "01"]
    assert "1 row ends before the last column" in caplog.text
    with pytest.raises(InputError, match="truncated"):
        read_table(write_text_file(rows + "110,08,checked\n" * 2000 + "120,01"))


def test_row_count_at_sheet_limit_logs_warning(write_text_file, caplog):
    assert read_table(write_text_file("id,use\n" + "1,a\n" * 1_048_575), ["use"]).table.num_rows == 1_048_575
    assert "as many as a sheet holds" in caplog.text


def test_cp949_is_detected_after_long_ascii_prefix(write_text_file):
    path = write_text_file("id,use\n" + "1,a\n" * 200_000 + "2,과수원\n" + "1,a\n" * 20_000, encoding="cp949")
    assert read_table(path).table["use"].unique().to_pylist() == ["a", "과수원"]


def test_mixed_encodings_fail_only_in_requested_columns(write_text_file):
    path = write_text_file(b"id,use\n" + "1,과수원\n".encode() * 30_000 + "2,과수원\n".encode("cp949"))
    assert read_table(path, ["id"]).table.num_rows == 30_001
    with pytest.raises(InputError, match=r"not valid utf-8.*--encoding"):
        read_table(path, ["use"], option_prefix="--")


def test_dropped_rows_are_counted(write_text_file):
    loaded = read_table(write_text_file(CLEAN_CSV + "id,use,category\nTotal,,3\n\nMade by the land office\n"))
    assert loaded.dropped == {"repeated header": 1, "total row": 1, "note": 1}


def test_class_named_total_is_not_dropped(write_text_file):
    assert read_table(write_text_file("use,category\nTotal,01\nSUM,summer\n")).table["use"].to_pylist() == [
        "Total",
        "SUM",
    ]


def test_formula_escapes_are_removed(write_text_file):
    assert read_table(write_text_file("source,target\n'=1+1,'-5\n'a,b\n")).table["source"].to_pylist() == ["=1+1", "'a"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("\n\n", "empty"),
        (CLEAN_CSV + "004,Fo", "line 5 stops after 2 of 3 cells.*truncated"),
        (CLEAN_CSV + '004,Pré,"0', "line 5 opens a quote that is never closed"),
        (CLEAN_CSV + '004,"Pré,01\n005,a,01\n006,"b",01\n', "line 5 opens a quote that runs on"),
        (CLEAN_CSV + "004,Shop, small,01\n", "line 5 has 4 cells.*unquoted"),
        (CLEAN_CSV + "004,Car\npark,01\n", "line 5 is broken in two"),
        (CLEAN_CSV + "\0" * 5000, "line 5 holds a run of zero bytes"),
        ("id,use,use\n1,a,b\n", "2 columns are called 'use'"),
        ("id,kind\n1,a\n", "no column 'use'. Choose from: id, kind"),
        ("<!DOCTYPE html><p>Please log in</p>", "web page"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1", "not text"),
    ],
)
def test_corrupt_files_are_rejected(write_text_file, content, message):
    with pytest.raises(InputError, match=f"t.csv: .*{message}"):
        read_table(write_text_file(content), ["id", "use"])


def test_error_in_later_block_reports_line_number(write_text_file):
    path = write_text_file("id,use\n" + "1,a\n" * 30_000 + "2,b,c\n" + "1,a\n" * 30_000)
    with pytest.raises(InputError, match="line 30,002 has 3 cells"):
        read_table(path)


def test_duplicate_and_blank_headers_get_unique_names(write_text_file):
    assert read_table(write_text_file("id,use,use,\n1,a,b,c\n")).table.column_names == [
        "id",
        "use",
        "use_2",
        "column_4",
    ]


def test_gzip(write_text_file):
    assert (
        read_table(write_text_file(gzip.compress(CLEAN_CSV.encode()), "t.csv.gz")).table.to_pydict() == EXPECTED_COLUMNS
    )


@pytest.mark.parametrize("seed", range(25))
def test_rows_round_trip_for_any_block_boundary(write_text_file, tmp_path, monkeypatch, seed):
    """Read back the written rows through the Arrow parser, the Python parser and the transitions between them."""
    rng = random.Random(seed)
    words = ["a", "답", "", "x,y", 'say "no"', "two\nlines", "5;6"]
    rows = [[str(i), *rng.choices(words, [40, 40, 5, 2, 1, 1, 1], k=2)] for i in range(300)]
    sink = io.StringIO()
    writer = csv.writer(
        sink, delimiter=rng.choice(",;\t"), quoting=rng.choice([0, 1]), lineterminator=rng.choice(["\n", "\r\n"])
    )
    for row in [["id", "use", "note"], *rows]:
        writer.writerows([row, rng.choice([[], ["", "", ""]])] if rng.random() < 0.02 else [row])
    path = write_text_file(sink.getvalue(), encoding=rng.choice(["utf-8", "cp949"]))
    monkeypatch.setattr(delimited, "_TAIL_BYTES", 16)
    part = delimited.DelimitedPart(InputFile(path, (path.name,)), ReadOptions(), tmp_path)
    batches = list(part.iter_batches([0, 1, 2], batch_size=rng.randint(1, 3)))
    actual = [
        list(row) for batch in batches for row in zip(*(column.to_pylist() for column in batch.columns), strict=True)
    ]
    assert len(batches) > 5
    assert actual == [[cell or None for cell in row] for row in rows]


def test_csv_ingest_imports_no_geospatial_library(write_text_file, tmp_path):
    parcels_path, counts_path = write_text_file(CLEAN_CSV), write_text_file("use,x,y\na,1,2", "c.csv")
    script = f"""
import pathlib, sys
from parcelwalk.ingest.run import MatchOptions, ingest_sides
columns = dict(source_class="use", target_class="category", key="id")
ingest_sides(MatchOptions(source={str(parcels_path)!r}, **columns), pathlib.Path({str(tmp_path)!r}))
ingest_sides(MatchOptions(table={str(counts_path)!r}), pathlib.Path({str(tmp_path)!r}))
print(*sorted({{"geopandas", "pyogrio", "rasterio"}} & set(sys.modules)))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "\n"
