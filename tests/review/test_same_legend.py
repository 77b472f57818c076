"""`--expect same` pairs the classes of two editions across spelling variants."""

import pandas as pd

from parcelwalk import api
from parcelwalk.io.read.spellings import match_spellings


def test_spelling_variants_across_sides_are_not_mismatches(tmp_path, caplog):
    pairs = [("Forest", "FOREST"), ("Agr.", "Agr"), ("Ｒ１", "r1"), ("water", "water")] * 20 + [("Forest", "water")]
    parcels = pd.DataFrame(pairs, columns=["old", "new"])
    result = api.match(parcels, source_class="old", target_class="new", expect="same", out=tmp_path / "out")
    assert result.table("mismatches")[["source", "target"]].to_numpy().tolist() == [["Forest", "water"]]
    assert caplog.text.count("'Forest' as 'FOREST'") == 1


def test_codes_that_one_side_distinguishes_are_not_matched():
    assert match_spellings(["Qa", "QA", "tb"], ["qa", "Tb", "TB"]) == {}
