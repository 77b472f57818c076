"""Agreement is the complement of the mismatches in every output of `match`. The parcels are synthetic."""

import json
import re

import pandas as pd
import pyarrow.parquet as pq
import pytest

from parcelwalk.match.report.headline import format_shares
from parcelwalk.match.report.render import write_report

PAIRS = [("110", "08")] * 120 + [("610", "02")] * 68 + [("110", "02")] * 8 + [("610", "08")] * 4
PARCELS = pd.DataFrame(PAIRS, columns=["토지이용상황코드", "지목코드"]).assign(
    고유번호=[f"{('11680', '11650', '11650')[index % 3]}101001{index + 1:04}0000" for index in range(len(PAIRS))]
)


def read_lead(path):
    return re.search(r'<p class="lead">(.*?)</p>', path.read_text("utf-8"))[1]


@pytest.mark.parametrize(("action", "expected_count"), [(None, 12), ("pin", 4)])
def test_agreement_and_mismatches_add_up(match, action, expected_count):
    overrides = action and pd.DataFrame({"source": ["110"], "target": ["02"], "action": [action]})
    result = match(PARCELS, profile="korea", overrides=overrides)
    percent = expected_count // 2
    sentence = (
        f"agree on {100 - percent}% of 200 parcels. The other {percent}% are mismatches, {expected_count} parcels."
    )
    assert sentence in str(result)
    assert sentence in read_lead(result.report)
    assert result.summary["mismatches"]["share"] == expected_count / 200
    sheets = pd.read_excel(result.directory / "crosswalk.xlsx", sheet_name=None, engine="openpyxl")
    assert sheets["Mismatches by pair"].mismatches.sum() == len(result.table("mismatches")) == expected_count
    for districts in (sheets["Districts"], result.table("districts")):
        assert len(districts) == 2
        assert ((1 - districts.agreement) * districts.matched_ids).sum() == pytest.approx(expected_count)


def test_rounded_shares_add_up():
    for count in range(1, 2000):
        texts = format_shares(count / 2000)
        assert texts[0][0] in "<>" or sum(float(text[:-1]) for text in texts) == pytest.approx(100)


def test_unrelated_legends_have_no_agreement(match):
    result = match(pd.DataFrame({"use": list("aabb") * 50, "category": list("xyxy") * 50}))
    assert "records agree" not in str(result)
    assert "Agreement" not in result.report.read_text("utf-8")


def test_pair_with_a_count_of_zero_is_not_listed(match):
    table = pd.DataFrame({"source": list("aabb"), "target": list("abab"), "parcels": [50, 0, 3, 47]})
    assert match(table=table, expect="same").table("mismatch_pairs").weight.tolist() == [3]


def test_effective_sample_size_is_shown(match, synthetic_parcels):
    result = match(synthetic_parcels)
    size = round(result.summary["evidence"]["effective_sample_size"])
    assert f"329 parcels count as about {size} independent ones" in str(result)
    assert "Effective sample size" in result.report.read_text("utf-8")


def test_result_without_scores_opens(match, synthetic_parcels):
    result = match(synthetic_parcels)
    summary, pairs_path = result.summary, result.directory / "mismatch_pairs.parquet"
    del summary["mismatches"]["error_rate"], summary["mismatches"]["threshold"]
    del summary["evidence"]["effective_sample_size"]
    summary["mismatches"]["basis"] = "groups"
    (result.directory / "summary.json").write_text(json.dumps(summary), "utf-8")
    pq.write_table(pq.read_table(pairs_path).drop_columns(["score", "reason"]), pairs_path)
    assert "The other 2.7% are mismatches, 9 parcels." in str(result)
    assert "lies in no group" in write_report(result.directory).read_text("utf-8")
