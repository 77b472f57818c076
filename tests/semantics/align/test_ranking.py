import pandas as pd
import pytest
from align_helpers import WITHOUT_RESOURCES, get_rows, write_text

from parcelwalk import api
from parcelwalk.errors import InputError

HEADER = "source,target,equivalence_rank,subsumption_rank\n"


def test_review_file_survives_a_spreadsheet_round_trip(legend_paths, tmp_path):
    first = api.align(*legend_paths, out=tmp_path / "first", **WITHOUT_RESOURCES)
    review = pd.read_csv(first.directory / "review.csv")  # this drops the targets' leading zeros, as Excel does
    review["subsumption_rank"] = review.source.str[0].map({"F": 1, "W": 2, "G": 3}).ne(review.target) + 1
    review.to_excel(tmp_path / "ranked.xlsx", index=False)
    second = api.align(*legend_paths, ranking=tmp_path / "ranked.xlsx", out=tmp_path / "second", **WITHOUT_RESOURCES)
    scored = second.table("ranked").merge(second.table("candidates"), on=["source", "target"])
    assert len(scored) == 20
    assert scored.query("rank_x == 1").subsumption.min() > scored.query("rank_x == 2").subsumption.max()
    assert pd.read_csv(second.directory / "review.csv").subsumption_rank.count() == 20


def test_ranking_rescores_unranked_classes(tmp_path):
    source = pd.DataFrame({"code": list("abc"), "label": [f"Wooded dune heath {n}" for n in (1, 2, 3)]})
    target = pd.DataFrame({"code": list("xy"), "label": ["Dune grounds", "Heath grounds"]})
    before = (
        api.align(source, target, out=tmp_path / "a", **WITHOUT_RESOURCES)
        .table("candidates")
        .query("source == 'c'")
        .target
    )
    best, second = before
    ranking = write_text(tmp_path / "r.csv", f"{HEADER}a,{second},,1\nb,{second},,1\na,{best},,2\nb,{best},,2\n")
    after = api.align(source, target, ranking=ranking, out=tmp_path / "b", **WITHOUT_RESOURCES).table("candidates")
    assert list(after.query("source == 'c'").target) == [second, best]


def test_an_inconsistent_ranking_is_reported(legend_paths, tmp_path):
    duplicate_labels = pd.DataFrame({"code": list("abc"), "label": ["Forest", "Forest", "Pine forest"]})
    ranking = write_text(tmp_path / "r.csv", HEADER + "a,01,1,\nc,01,2,\nb,01,3,\n")
    result = api.align(duplicate_labels, legend_paths[1], ranking=ranking, out=tmp_path / "out", **WITHOUT_RESOURCES)
    fit_summary = result.summary["rankings"]["equivalence"]
    assert not fit_summary["is_consistent"]
    assert fit_summary["kendall_tau"] < 1
    assert "a → 01" in fit_summary["reconsider"]
    assert "Kendall's tau" in str(result)
    assert ("a", "01") in get_rows(result.table("ranked").query("error > 0"), "source", "target")


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (HEADER + "F,01,,\n", "no mapping is ranked"),
        (HEADER + "F,01,1,\nG,03,1,\n", "only one distinct rank"),
        (HEADER + "F,01,good,\nG,03,1,\n", "holds 'good'"),
        (HEADER + "F,01,1,\nF,01,2,\n", "F → 01 has two ranks"),
        (HEADER + "01,F,1,\n03,G,2,\n", "source 01 is not in habitats.csv"),
        ("source,source_label,target,equivalence_rank\nF,Waters,01,1\n", "source F is not Waters"),
    ],
)
def test_invalid_ranking_is_rejected(legend_paths, tmp_path, text, expected_message):
    with pytest.raises(InputError, match=f"r.csv.*{expected_message}"):
        api.align(
            *legend_paths, ranking=write_text(tmp_path / "r.csv", text), out=tmp_path / "out", **WITHOUT_RESOURCES
        )


def test_truncated_code_is_resolved_by_label(tmp_path):
    source = write_text(tmp_path / "s.csv", "code,label\n1.1,Forest\n1.10,Other\n2.1,Other\n")
    target = write_text(tmp_path / "t.csv", "code,label\na,Forest\nb,Other\n")
    ranking = write_text(
        tmp_path / "r.csv", "source,source_label,target,subsumption_rank\n1.1,Other,b,1\n2.1,Other,a,2\n"
    )
    result = api.align(source, target, ranking=ranking, out=tmp_path / "out", **WITHOUT_RESOURCES)
    assert get_rows(result.table("ranked"), "source", "target") == [("1.10", "b"), ("2.1", "a")]
