"""A permitted-use matrix as `--expect`."""

import pandas as pd
import pytest

from parcelwalk.errors import InputError

USES = {"101": "House", "316": "Store", "340": "Mill"}
PARCELS = pd.DataFrame(
    [(code, name, zone) for code, name in USES.items() for zone in ("R-1", "C-1")] * 5,
    columns=["use", "name", "category"],
)


def get_priorities(result):
    pairs = result.table("mismatch_pairs")
    return {(row.source, row.target): row.priority for row in pairs.itertuples()}


@pytest.mark.parametrize(
    "text",
    [
        "Use,R-1,C-1\n101,P,P\n316,SP,P\n340,-,-\n",
        "District,House,Store,Mill\nR-1,yes,conditional,no\nC-1,yes,yes,no\n",
        ",101,316,340\nR-1,1,0.5,0\nC-1,1,1,0\n",
        "Use;R-1;C-1;Notes\nRESIDENTIAL USES;;;\nHouse;P;P (2);see 4.3\nBUSINESS USES;;;\nStore;C;P;\nMill;N;N;\n",
        "Zone,101,316,3*\nR-1,Y,C,N\nC-1,Y,Y,N\n",
    ],
)
def test_matrix_is_read_in_either_orientation(match, write, text):
    result = match(PARCELS, source_label="name", expect=write("uses.csv", text))
    assert get_priorities(result) == {("340", "C-1"): 1, ("340", "R-1"): 1, ("316", "R-1"): 3}
    reasons = result.table("mismatch_pairs").reason
    assert reasons.str.startswith("uses.csv does not permit").tolist() == [True, True, False]
    assert reasons[2].endswith("with R-1 only on a condition.")


def test_rows_are_source_classes_if_both_sides_share_a_legend(match, write):
    parcels = pd.DataFrame({"use": ["forest", "urban"] * 10, "category": ["forest", "urban", "urban", "forest"] * 5})
    result = match(parcels, expect=write("changes.csv", "source,forest,urban\nforest,yes,yes\nurban,no,yes\n"))
    assert list(get_priorities(result)) == [("urban", "forest")]


def test_absent_headings_are_reported_once_and_absent_uses_are_listed(match, write):
    result = match(PARCELS, expect=write("uses.csv", "Use,R-1,C-1,I-9\n101,P,P,P\n316,P,P,N\n999,P,N,P\n"))
    assert result.summary["mismatches"]["unmatched_rules"] == [["999", "*"], ["*", "I-9"]]
    assert set(result.table("mismatches").source) == {"340"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("from,to\nHouse,R-1\n", "both columns 'source' and 'target'.*or a matrix"),
        ("from,to\n101,C-1\n316,R-1\n", "both columns 'source' and 'target'.*or a matrix"),
        ("from,to,priority\n101,C-1,1\n316,R-1,2\n", "no column 'source'"),
        ("Use,A,B\nFarm,P,N\n", "both columns 'source' and 'target'.*or a matrix"),
        ("Use,R-1,C-1\n101,P,Q\n", r"'Q'\. Write yes, no or conditional, or give each a probability\.$"),
        ("Use,R-1,C-1\nHuose,P,P\nStore,P,N\n", "did you mean 'House'"),
    ],
)
def test_invalid_matrix_is_rejected(match, write, text, message):
    with pytest.raises(InputError, match=message):
        match(PARCELS, source_label="name", expect=write("uses.csv", text))
