"""The counting rules of a join: parcel weights, duplicates and dropped rows."""

import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import pandas as pd
import pytest
import shapely
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from parcelwalk.core.options import MatchOptions
from parcelwalk.errors import InputError
from parcelwalk.match import stages
from parcelwalk.match.join import geometry_validity
from parcelwalk.match.join import pairing as join


def run_tabulation(*inputs, **options):
    """Return the cell weights and the pairing, after asserting that row counts and total weight are conserved."""
    if "table" not in options:
        options = {"source_class": "use", "target_class": "category"} | options
    with tempfile.TemporaryDirectory() as work_directory:
        match_options = MatchOptions(**dict(zip(("source", "target"), inputs, strict=False)), **options)
        tabulation = stages.tabulate_inputs(
            stages.ingest_inputs(match_options, Path(work_directory)), Path(work_directory)
        )
        rows = pd.read_parquet(tabulation.crosstab_path)
    for row_counts in (tabulation.pairing.source, tabulation.pairing.target):
        assert row_counts.read_count == row_counts.used_count + sum(row_counts.dropped_counts.values())
    assert rows.weight.sum() == pytest.approx(tabulation.pairing.total_weight)
    return dict(zip(zip(rows.source, rows.target, strict=True), rows.weight, strict=True)), tabulation.pairing


def test_join_gives_known_weights_and_counts(write):
    source = write("s.csv", "id,use\n1,a\n1,a\n2,a\n2,b\n3,b\n4,\n5,b\n,a\n")
    target = write("t.csv", "id,category\n1,x\n2,x\n2,y\n3,y\n4,y\n")
    cells, pairing = run_tabulation(source, target, key="id")
    assert cells == {("a", "x"): 1.25, ("a", "y"): 0.25, ("b", "x"): 0.25, ("b", "y"): 1.25}
    assert pairing.source.dropped_counts == {"blank class": 1, "blank id": 1, "repeated row": 1, "no partner": 1}
    assert pairing.target.dropped_counts == {"no partner": 1}
    assert (pairing.source.size, pairing.target.size, pairing.source.matched_size) == (4, 4, 3)
    assert pairing.source.metadata["conflicting_ids"] == 1


def test_one_file_without_a_key_counts_rows(write):
    cells, pairing = run_tabulation(write("p.csv", "use,category\na,x\na,x\nb,\n,y\nb,y\n"))
    assert cells == {("a", "x"): 2, ("b", "y"): 1}
    assert pairing.source.dropped_counts == pairing.target.dropped_counts == {"blank class": 1, "blank other class": 1}


def test_one_file_with_a_key_counts_parcels(write):
    cells, _ = run_tabulation(write("p.csv", "id,use,category\n1,a,x\n1,a,x\n2,a,x\n2,b,y\n,b,y\n,b,y\n"), key="id")
    assert cells == {("a", "x"): 1.5, ("b", "y"): 2.5}


def test_one_file_counts_conflicting_ids_for_each_side(write):
    rows = "1,a,x\n1,a,y\n2,a,x\n2,a,y\n3,a,x\n3,b,y\n4,a,x\n4,a,x\n"
    _, pairing = run_tabulation(write("p.csv", "id,use,category\n" + rows), key="id")
    assert (pairing.source.metadata["conflicting_ids"], pairing.target.metadata["conflicting_ids"]) == (1, 3)


@pytest.mark.parametrize("is_on_source", [True, False])
def test_a_weight_that_repeats_on_an_id_counts_once(write, is_on_source):
    rows = "1,a,100\n1,a,100\n2,a,30\n2,b,70\n3,a,8\n3,b,8\n4,a,\n5,a,0\n"
    unweighted_rows = "1,x\n2,x\n3,x\n4,x\n5,x\n"
    if is_on_source:
        files = write("s.csv", "id,use,value\n" + rows), write("t.csv", "id,category\n" + unweighted_rows)
    else:
        files = write("s.csv", "id,use\n" + unweighted_rows), write("t.csv", "id,category,value\n" + rows)
    cells, pairing = run_tabulation(*files, key="id", weight="value")
    assert {"".join(sorted(pair)): weight for pair, weight in cells.items()} == {"ax": 134, "bx": 74}
    assert pairing.unit == "value"
    assert (pairing.source if is_on_source else pairing.target).dropped_counts == {"blank weight": 1, "repeated row": 1}


def test_precomputed_table_sums_repeated_pairs(write):
    cells, pairing = run_tabulation(table=write("t.csv", "source,target,weight\na,x,2\na,x,3.5\nb,y,0\n"))
    assert cells == {("a", "x"): 5.5}
    assert not pairing.has_rows


def build_rows_strategy(classes):
    ids = st.sampled_from([None, *(f"p{index}" for index in range(8))])
    return st.lists(st.tuples(ids, st.sampled_from([None, *classes])), min_size=3, max_size=25)


@settings(max_examples=10)
@given(build_rows_strategy("abc"), build_rows_strategy("xyz"), st.sampled_from([4, 1000]))
def test_join_equals_reference_for_any_partition_count(source, target, partition_rows):
    classes = [defaultdict(set), defaultdict(set)]
    for codes_by_key, rows in zip(classes, (source, target), strict=True):
        for key, code in rows:
            if key and code:
                codes_by_key[key].add(code)
    expected = Counter()
    for key in classes[0].keys() & classes[1].keys():
        pairs = [(use, category) for use in classes[0][key] for category in classes[1][key]]
        expected.update(dict.fromkeys(pairs, 1 / len(pairs)))
    assume(expected)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(join, "PARTITION_ROWS", partition_rows)
        frames = pd.DataFrame(source, columns=["id", "use"]), pd.DataFrame(target, columns=["id", "category"])
        cells, pairing = run_tabulation(*frames, key="id")
    assert cells == pytest.approx(dict(expected))
    assert pairing.source.used_count == sum(len(codes) for key, codes in classes[0].items() if key in classes[1])


def test_weight_sum_is_independent_of_row_order():
    rows = pd.DataFrame(
        {"use": "a", "category": "x", "value": [0.1 * index + 1e7 * (index % 7 == 0) for index in range(5000)]}
    )
    assert (
        len(
            {run_tabulation(rows.sample(frac=1, random_state=index), weight="value")[0]["a", "x"] for index in range(3)}
        )
        == 1
    )


def test_disjoint_ids_error_shows_sample_ids(write):
    with pytest.raises(
        InputError, match=r"pnu in s\.csv has values such as q1, q2; pnu in t\.csv has values such as p1"
    ):
        run_tabulation(write("s.csv", "pnu,use\nq1,a\nq2,a\n"), write("t.csv", "pnu,category\np1,x\n"), key="pnu")


def test_all_zero_weights_are_rejected(write):
    with pytest.raises(InputError, match="has weight 0"):
        run_tabulation(write("p.csv", "use,category,value\na,x,0\nb,y,0\n"), weight="value")


def test_very_small_weights_keep_precision():
    cells, _ = run_tabulation(pd.DataFrame({"use": "a", "category": "x", "value": [1.1e-13] * 10}), weight="value")
    assert cells["a", "x"] * 1e12 == pytest.approx(1.1, rel=1e-12)


def test_sentinel_weight_is_rejected():
    with pytest.raises(InputError, match="sum of the weights exceeds"):
        run_tabulation(pd.DataFrame({"use": "a", "category": "x", "value": [1, 3.4e38]}), weight="value")


@pytest.mark.parametrize("is_join", [True, False])
def test_row_with_several_classes_is_counted_once(write, is_join):
    layer = write("layer.csv", "id,category\n1,x\n1,x\n2,y\n3,\n")
    uses = write("uses.csv", "id,use\n1,a\n1,b\n1,c\n2,b\n3,a\n3,b\n")
    cells, pairing = run_tabulation(*[layer] * (1 + is_join), key="id", source_table=uses)
    assert cells == pytest.approx({("a", "x"): 1 / 3, ("b", "x"): 1 / 3, ("c", "x"): 1 / 3, ("b", "y"): 1})
    assert (pairing.source.read_count, pairing.source.used_count) == (4, 2)
    assert pairing.source.dropped_counts == {"repeated row": 1, "no partner" if is_join else "blank other class": 1}


def test_join_counts_invalid_geometries(synthetic_parcels, monkeypatch):
    self_intersecting = shapely.Polygon([(0, 0), (1, 1), (1, 0), (0, 1)])
    invalid_parcels = synthetic_parcels.set_geometry(
        [None, *[self_intersecting] * 164, *synthetic_parcels.geometry[165:]], crs=synthetic_parcels.crs
    )
    metadata = run_tabulation(pd.DataFrame(synthetic_parcels[["pnu", "use"]]), invalid_parcels, key="pnu")[
        1
    ].target.metadata
    assert (metadata["checked_shapes"], metadata["invalid_shapes"]) == (328, 164)
    monkeypatch.setattr(geometry_validity, "VALIDITY_SAMPLE_SIZE", 110)
    metadata = run_tabulation(invalid_parcels)[1].source.metadata
    assert (metadata["checked_shapes"], metadata["invalid_shapes"]) == pytest.approx((110, 55), abs=25)
