"""`--keep` with the columns of `--source-table` and `--target-table`."""

import pandas as pd
import pytest

from parcelwalk.errors import InputError

RULES = pd.DataFrame({"source": ["house", "shop", "rice", "road"], "target": ["site", "site", "paddy", "way"]})


@pytest.mark.parametrize("input_count", [1, 2])
def test_keep_copies_columns_of_both_lookup_tables(match, synthetic_parcels, input_count):
    parcels = synthetic_parcels.assign(value=synthetic_parcels.index, zone="z" + synthetic_parcels.pnu)
    uses = pd.DataFrame(parcels[["pnu", "use", "value"]]).assign(owner="not the layer's", weight="heavy")
    uses = pd.concat([uses[::-1], uses.assign(value=-1)])
    layer = parcels[["pnu", "owner", "geometry"]]
    result = match(
        *[layer] * input_count,
        key="pnu",
        source_table=uses,
        target_table=pd.DataFrame(parcels[["pnu", "category", "zone"]]),
        keep=["value", "zone", "owner", "weight"],
        expect=RULES,
    )
    actual = result.table("mismatches").sort_values("key")
    columns = ["value", "zone", "owner"]
    assert actual[columns].values.tolist() == parcels[columns][320:].values.tolist()
    assert set(actual.input_weight) == {"heavy"}
    assert result.summary["total"] == len(parcels)


def test_kept_value_is_that_of_the_listed_class(match, synthetic_parcels):
    uses = pd.DataFrame(synthetic_parcels[["pnu", "use"]]).assign(unit="first")
    uses.loc[len(uses)] = "p000", "rice", "second"
    layer = synthetic_parcels.drop(columns="use")
    listed = match(layer, key="pnu", source_table=uses, keep="unit", expect=RULES).table("mismatches")
    assert listed.set_index("key").loc["p000", ["source", "unit"]].tolist() == ["rice", "second"]


def test_unknown_keep_column_error_lists_lookup_columns(match, synthetic_parcels):
    uses = pd.DataFrame(synthetic_parcels[["pnu", "use"]]).assign(unit=1)
    with pytest.raises(InputError, match=r"no column 'units' for --keep.*unit"):
        match(synthetic_parcels.drop(columns="use"), key="pnu", source_table=uses, keep="units")
