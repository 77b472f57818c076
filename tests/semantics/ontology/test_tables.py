"""Build ontologies from long tables and permitted-use matrices."""

import openpyxl
import pandas as pd
import pytest

from parcelwalk import api
from parcelwalk.errors import InputError

ZONING = {("R-1", "House"): 1, ("R-1", "Shop"): 0.5, ("R-1", "Mill"): 0}
ZONING |= {("C-2", "House"): 0, ("C-2", "Shop"): 1, ("C-2", "Mill"): 1}


def get_stated_links(result):
    return {(row.entity, row.action): row.stated for row in result.table("links").dropna().itertuples()}


def get_parents(result):
    return dict(result.table("concepts").dropna(subset="parent")[["concept", "parent"]].values)


@pytest.mark.parametrize(
    "text",
    [
        "district,House,Shop,Mill\nR-1,yes,conditional,no\nC-2,No,YES,Yes\n",
        "Use,R-1,C-2\nHouse,P,—\nShop,C,P\nMill,—,P\n",
        ",R-1,C-2\nHouse,P,\nShop,CUP,P\nMill,,P\n",
        ",House,Shop,Mill\nR-1,P(1),SP*,X\nC-2,X,P2,P¹\n",
        "Land use;R-1;C-2;Notes\nHouse;✓;✗;see 4.1\nShop;Special permit;✓;\nMill;✗;✓;\n",
        "Table 3: Uses,,,\nSection,Use,R-1,C-2\n4.31,House,P,NP\n4.32,Shop,P/C,P\n4.4,Mill,NP,P\n",
        "Zone,House,Shop,Mill\nR-1,Permitted,Permitted with conditions,Not allowed\nC-2,No,Allowed,By right\n",
        "용도지역,House,Shop,Mill\nR-1,○,△,×\nC-2,×,○,○\n",
        "district;House;Shop;Mill\nR-1;1;0,5;0\nC-2;0;1;1\n",
        "district,House,Shop,Mill\nR-1,100%,50%,0%\nC-2,0%,100%,100%\n",
        "entity,action,probability\n" + "".join(f"{e},{a},{p}\n" for (e, a), p in ZONING.items()),
        "District,Use,Status\n" + "".join(f"{e},{a},{'NCY'[int(2 * p)]}\n" for (e, a), p in ZONING.items()),
    ],
)
def test_equivalent_table_formats_give_the_same_links(build_ontology, text):
    assert get_stated_links(build_ontology(text)) == ZONING


@pytest.mark.parametrize(("name", "file_encoding"), [("uses.txt", "utf-16"), ("uses.tsv", "utf-8-sig")])
def test_tab_separated_text_is_read_as_a_table(build_ontology, name, file_encoding):
    assert (
        get_stated_links(
            build_ontology("Use\tR-1\tC-2\nHouse\tP\tN\nShop\tC\tP\nMill\tN\tP\n", name, file_encoding=file_encoding)
        )
        == ZONING
    )


def test_workbook_and_dataframe_inputs(tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["Use", "R-1", "C-2"], ["House", 1, None], ["Shop", "C", "P"], ["Mill", 0, "P"]):
        workbook.active.append(row)
    workbook.save(tmp_path / "uses.xlsx")
    long_frame = pd.DataFrame(
        [(*pair, probability) for pair, probability in ZONING.items()], columns=["entity", "action", "probability"]
    )
    wide_frame = long_frame.pivot(index="entity", columns="action", values="probability")
    for source in (tmp_path / "uses.xlsx", long_frame, wide_frame):
        assert get_stated_links(api.ontology_build(source, out=tmp_path / "out")) == ZONING


def test_district_named_id_is_not_ignored(build_ontology):
    assert get_stated_links(build_ontology("No,Use,R-1,ID\n1,Mill,N,P\n2,House,P,N\n"))["ID", "Mill"] == 1


def test_x_means_permitted_when_it_is_the_only_mark(build_ontology):
    assert get_stated_links(build_ontology("Use,R-1,C-2\nHouse,X,\nShop,X,X\n"))["R-1", "House"] == 1


def test_custom_marks_and_orientation(build_ontology):
    result = build_ontology(",a,b\nnorth,BA,c\nsouth,yes,no\n", mark={"ba": 0.3}, conditional=0.7, rows="actions")
    assert get_stated_links(result) == {("a", "north"): 0.3, ("b", "north"): 0.7, ("a", "south"): 1, ("b", "south"): 0}
    assert "BA = 0.3" in str(result)


@pytest.mark.parametrize(
    "text",
    [
        "Use,R-1,C-2\nLiving,,\nHouse,P,N\nOther,P,N\nWork,,\nMill,N,P\nOther,N,P\n",
        "Category,Use,R-1,C-2\nLiving,House,P,\n,Other,P,\nWork,Mill,,P\n,Other,,P\n",
    ],
)
def test_groups_of_uses_become_parents(build_ontology, text):
    result = build_ontology(text)
    assert get_parents(result) == {
        "House": "Living",
        "Other (Living)": "Living",
        "Mill": "Work",
        "Other (Work)": "Work",
    }
    assert float(api.ontology_ask(result, "Work", given="C-2")) == 1


def test_use_prohibited_everywhere_is_not_a_subheading(build_ontology):
    result = build_ontology("Use,R-1,C-2\nHouse,P,\nQuarry,,\nMill,,P\n")
    assert get_parents(result) == {}
    assert get_stated_links(result)["R-1", "Quarry"] == 0


def test_two_row_header_defines_parents(build_ontology):
    result = build_ontology("Use,Homes,,Trade\n,R-1,R-2,C-2\nHouse,P,P,N\nMill,N,C,P\n")
    assert get_parents(result) == {"R-1": "Homes", "R-2": "Homes", "C-2": "Trade"}
    assert get_stated_links(result)["R-2", "Mill"] == 0.5


def test_missing_link_is_inherited_from_the_parent(build_ontology):
    result = build_ontology(
        "entity,action,probability,parent,action_parent\n"
        "road,drive,1,,\nroad,walk,0.6,,\nmotorway,walk,0,road,\nlane,drive,0.2,road,\nlane,race,0,,drive\n"
    )
    links = result.table("links").set_index(["entity", "action"]).probability
    assert [links["motorway", action] for action in ("drive", "walk", "race")] == [1, 0, 1]
    assert links["lane", "walk"] == 0.6
    assert links["road", "walk"] == pytest.approx(0.4)


def test_summary_counts_used_and_dropped_rows(build_ontology):
    summary = build_ontology("entity,action,probability,source\na,x,1,p. 3\na,x,1,\nb,x,,\n").summary
    assert (summary["read"], summary["used"], summary["dropped"]) == (3, 2, {"row without a probability": 1})
    assert summary["ignored_columns"] == ["source"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("entity,action,probability\na,x,80\n", "80 is not a probability"),
        ("entity,action,probability\na,x,-0.1\n", "not a probability"),
        ("entity,action,probability\na,x,1\na,x,0\n", "'a' and 'x' have both 1 and 0"),
        ("entity,action,probability\n,x,1\n", "has no entity"),
        ("entity,action,probability\n", "no rows"),
        ("entity,thing,probability\na,x,1\n", "no column action"),
        ("entity,action,probability,parent\na,x,1,b\nb,x,1,a\n", "cycle"),
        ("entity,action,probability,parent\na,x,1,b\na,y,1,c\n", "under both 'b' and 'c'"),
        ("entity,action,probability,category\na,x,1,y\na,y,0.2,\n", "allows 'y' with probability 0.2"),
        ("Use,R-1,C-2\nHouse,P,ZZ\nMill,N,P\n", "'ZZ'.*--mark"),
        ("Use,R-1,C-2\nHouse,X,C\nMill,,X\n", "ambiguous: 'X'"),
        ("owner,town\nKim,Naju\nLee,Mokpo\n", "neither.*owner, town"),
        ("entity,action,probability\n" + "".join(f"e{n},x,1\n" for n in range(5001)), "limit is 5,000"),
    ],
    ids=lambda value: value[-30:],
)
def test_invalid_table_is_rejected(build_ontology, tmp_path, text, message):
    with pytest.raises(InputError, match=f"uses.csv: .*{message}"):
        build_ontology(text)
    assert not (tmp_path / "uses").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"entities": "road"}, "--entities is for a text"),
        ({"conditional": 2}, "conditional cannot be 2"),
        ({"rows": "x"}, "rows cannot be 'x'"),
    ],
)
def test_invalid_option_is_rejected(build_ontology, options, message):
    with pytest.raises(InputError, match=message):
        build_ontology("Use,R-1\nHouse,P\n", **options)


@pytest.mark.parametrize(
    ("mark", "expected"),
    [
        ("Unrestricted", 1),
        ("Unconditional", 1),
        ("No restrictions", 1),
        ("Permitted without review", 1),
        ("P (see note 4)", 1),
        ("P (no special permit)", 1),
        ("P (conditional)", 0.5),
        ("P (with special permit)", 0.5),
        ("Permitted subject to standards", 0.5),
        ("No (except with CUP)", 0.5),
        ("Not permitted without a licence", 0.5),
        ("Not permitted (4)", 0),
        ("Disallowed", 0),
    ],
)
def test_textual_mark_is_parsed(build_ontology, mark, expected):
    assert get_stated_links(build_ontology(f"Use,R-1,C-2\nHouse,{mark},P\n"))["R-1", "House"] == expected


def test_note_rows_are_dropped_and_blank_last_row_is_not_a_subheading(build_ontology):
    result = build_ontology(
        "Use,R-1,C-2\nHouse,P,N\nCasino,,\nKey: P is permitted,,\nN = Not permitted,,\n* See 4.1,,\n"
    )
    assert get_stated_links(result) == {
        ("R-1", "House"): 1,
        ("C-2", "House"): 0,
        ("R-1", "Casino"): 0,
        ("C-2", "Casino"): 0,
    }
    assert result.summary["dropped"] == {"note": 3}


@pytest.mark.parametrize(
    ("options", "message"),
    [({"conditonal": 0.3}, "Did you mean conditional"), ({"conditional": "half"}, "a number"), ({"mark": "BA"}, "SP=")],
)
def test_invalid_keyword_is_rejected(build_ontology, options, message):
    with pytest.raises(InputError, match=message):
        build_ontology("Use,R-1\nHouse,P\n", **options)


@pytest.mark.parametrize("options", [{"rows": "actions"}, {"conditional": 0.3}, {"mark": "S=0.2"}])
def test_option_without_effect_on_a_long_table_is_rejected(tmp_path, options):
    path = tmp_path / "uses.csv"
    path.write_text("entity,action,probability\npark,walk,1\npark,drive,0\n")
    with pytest.raises(InputError, match=f"--{next(iter(options))} .* has no effect"):
        api.ontology_build(path, out=tmp_path / "out", **options)
