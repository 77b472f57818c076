"""Synthetic tables in the layouts that other programs export."""

import pandas as pd
import pytest

from parcelwalk.errors import InputError
from parcelwalk.io.read.loading import read_table

EXPECTED_CELLS = {("1", "11"): 9, ("1", "21"): 2, ("2", "11"): 3, ("2", "21"): 8}
EXPORTS = {
    "tabulate area": "OBJECTID,VALUE,VALUE_11,VALUE_21\n1,1,9,2\n2,2,3,8\n",
    "tabulate area, dbf": "OID_,LU,VALUE_11,VALUE_21\n-1,1,9,2\n-1,2,3,8\n",
    "frequency": "OID,FREQUENCY,lu,cat\n1,9,1,11\n2,2,1,21\n3,3,2,11\n4,8,2,21\n",
    "R table": '"","11","21"\n"1",9,2\n"2",3,8\n',
    "R write.table": '"11"\t"21"\n"1"\t9\t2\n"2"\t3\t8\n',
    "R addmargins": '"","11","21","Sum"\n"1",9,2,11\n"2",3,8,11\n"Sum",12,10,22\n',
    "R dcast": '"","lu","11","21"\n"1",1,9,2\n"2",2,3,8\n',
    "R filtered data frame": '"","a","b","Freq"\n"1",1,11,9\n"3",1,21,2\n"4",2,11,3\n"7",2,21,8\n',
    "pandas margins_name": "lu,11,21,Both\n1,9,2,11\n2,3,8,11\nBoth,12,10,22\n",
    "pandas dropna=False": "lu,11,21,nan\n1,9,2,1\n2,3,8,0\nNaN,0,4,0\n",
    "pandas MultiIndex": ",sum,sum,sum\n,m2,m2,m2\ncat,11,21,All\nlu,,,\n1,9,2,11\n2,3,8,11\nAll,12,10,22\n",
    "pandas stack": "lu,cat,0\n1,11,9\n1,21,2\n1,All,11\n2,11,3\n2,21,8\n2,All,11\nAll,11,12\nAll,21,10\nAll,All,22\n",
    "pivot": "Count of id,Column Labels,,,\nRow Labels,11,21,(blank),Grand Total\n1,9,2,1,12\n2,3,8,,11\n"
    "(blank),,4,,4\nGrand Total,12,14,1,27\n",
    "pivot without totals": "Count of id,Column Labels,\nRow Labels,11,21\n1,9,2\n2,3,8\n",
    "pivot, Korean": "개수 : id,열 레이블,,,\n행 레이블,11,21,(비어 있음),총합계\n1,9,2,1,12\n2,3,8,,11\n"
    "총합계,12,10,1,23\n",
    "pivot, German": "Anzahl von id;Spaltenbeschriftungen;;;\nZeilenbeschriftungen;11;21;(Leer);Gesamtergebnis\n"
    "1;9;2;1;12\n2;3;8;;11\nGesamtergebnis;12;10;1;23\n",
    "pivot, tabular": "lu,cat,Count of id\n1,11,9\n,21,2\n1 Total,,11\n2,11,3\n,21,8\n2 Total,,11\nGrand Total,,22\n",
    "pivot, outline": "lu,cat,Count of id\n1,,11\n,11,9\n,21,2\n2,,11\n,11,3\n,21,8\nGrand Total,,22\n",
}


def get_cells(ingested):
    return {
        (source, target): count
        for source, target, count in ingested.read_rows("source", "target", "weight")
        if source and target
    }


@pytest.mark.parametrize("content", EXPORTS.values(), ids=EXPORTS)
def test_exported_cross_tabulation(run_ingest, write_text_file, content):
    assert get_cells(run_ingest(table=write_text_file(content))) == EXPECTED_CELLS


def test_data_frame_with_column_levels(run_ingest):
    rows = pd.DataFrame([(*pair, count) for pair, count in EXPECTED_CELLS.items()], columns=["lu", "cat", "n"])
    table = rows.pivot_table(["n"], "lu", "cat", aggfunc=["sum"], margins=True)
    assert get_cells(run_ingest(table=table)) == EXPECTED_CELLS


def test_nested_pivot_rows_are_rejected(run_ingest, write_text_file):
    with pytest.raises(InputError, match="only class column"):
        run_ingest(table=write_text_file("Row Labels,Count of id\nhouse,5\nsite,3\npaddy,2\n"))


@pytest.mark.parametrize(
    ("classes", "legend", "expected"),
    [
        ("site Site site. ｓｉｔｅ site", None, {"site"}),
        ("site site Site", "Site", {"Site"}),
        ("site site Site", "site Site", {"site", "Site"}),
        ("Qa QA Qa.", None, {"Qa", "QA"}),
        ("R1 r1", "R1", {"R1"}),
    ],
)
def test_spelling_variants(run_ingest, write_text_file, caplog, classes, legend, expected):
    path = write_text_file("a,b\n" + "".join(f"{code},x\n" for code in classes.split()))
    legend_path = legend and write_text_file(
        "code,label\n" + "".join(f"{code},y\n" for code in legend.split()), "legend.csv"
    )
    ingested = run_ingest(path, source_class="a", target_class="b", source_legend=legend_path)
    assert set(ingested.read_rows("source")) == expected
    assert ("differ only in letter case" in caplog.text) == (legend != "site Site")


@pytest.mark.parametrize("row_count", [12, 20_000])
@pytest.mark.parametrize("later_name", ["house", '"Elm house', 'pipe 12"'])
def test_literal_quote(write_text_file, row_count, later_name):
    names = ["house"] * row_count
    names[3], names[7] = '"Oak house', later_name
    path = write_text_file("id|name|use\n" + "".join(f"k{index}|{name}|shop\n" for index, name in enumerate(names)))
    assert read_table(path).table["name"].to_pylist() == names


@pytest.mark.parametrize("row_count", [12, 20_000])
def test_quoted_word_within_an_unquoted_value(write_text_file, row_count):
    names = [*["house"] * row_count, '"Big" lot']
    path = write_text_file("id,name,use\n" + "".join(f"k{index},{name},shop\n" for index, name in enumerate(names)))
    assert read_table(path).table["name"].to_pylist() == names


def test_multi_line_value_with_separator(write_text_file):
    assert read_table(write_text_file('code,label\na,"Forest\nbroad, leaved"\nb,Water\n')).table.num_rows == 2


def test_class_named_na_is_kept_with_a_warning(run_ingest, write_text_file, caplog):
    assert get_cells(run_ingest(table=write_text_file('"","x","y"\n"a",5,1\nNA,2,7\n')))["NA", "y"] == 7
    assert "the source side has the class 'NA'" in caplog.text
