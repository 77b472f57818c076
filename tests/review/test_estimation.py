"""`sample` and `estimate` on synthetic registers and rasters."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
from docs_samples import write_samples

from parcelwalk import api
from parcelwalk.errors import InputError
from parcelwalk.review.estimation import unlisted

COLUMNS = {"source_class": "use", "target_class": "category"}
PARCEL_COUNT = 8_000


def read_csv(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def get_estimate(estimation, measure, name=""):
    return estimation.table("estimates").fillna({"class": ""}).set_index(["measure", "class"]).loc[measure, name]


def create_register():
    """Return parcels of which 160 have a wrong category. A tenth of the ids have two rows."""
    indices = np.arange(PARCEL_COUNT)
    frame = pd.DataFrame({"id": indices.astype(str), "use": indices % 4, "address": [f"Lot {n}" for n in indices]})
    frame["category"] = np.array(["01", "02", "03", "04"])[(indices + (indices % 50 == 0) * (1 + indices % 3)) % 4]
    return pd.concat([frame, frame[1::10]])


def fill_outcomes(path, row_count=None):
    """Confirm half of the listed parcels, and the unlisted ones whose id ends in 1."""
    sheet = read_csv(path)
    is_real = (sheet.key.astype(int) % 100 == 0) | sheet.key.str.endswith("1")
    sheet["outcome"] = pd.Series(np.where(is_real, "confirmed", "dismissed"))[:row_count]
    sheet.to_csv(path, index=False)
    return sheet


@pytest.fixture(scope="module")
def register_result(tmp_path_factory):
    return api.match(
        create_register(), key="id", keep="address", out=tmp_path_factory.mktemp("m") / "result", **COLUMNS
    )


@pytest.fixture(scope="module")
def sample_directory(tmp_path_factory):
    write_samples(directory := tmp_path_factory.mktemp("samples"))
    return directory


def test_result_stores_a_bounded_subset_of_unlisted_parcels(register_result):
    stored = register_result.table("unlisted")
    assert len(stored) == pytest.approx(unlisted.STORED_PARCEL_COUNT, abs=200) and stored.key.is_unique
    assert not set(stored.key) & set(register_result.table("mismatches").key)
    assert stored.key.str.endswith("1").mean() == pytest.approx(800 / 7840, abs=0.01)  # repeated rows count once


def test_parcel_sample_is_seeded_and_stratified(register_result, tmp_path):
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        api.sample(register_result, size=200, seed=seed, out=tmp_path / f"{name}.csv", ledger=tmp_path / "ledger")
    first, repeated, reseeded = (read_csv(tmp_path / f"{name}.csv") for name in "abc")
    assert first.equals(repeated) and set(first.key) != set(reseeded.key) and first.key.nunique() == 200
    assert (first.address == "Lot " + first.key).all() and first.map_class.equals(first.target.rename("map_class"))
    assert ((first.stratum == "unlisted") == (first.key.astype(int) % 50 > 0)).all()
    unit_counts = pd.read_csv(tmp_path / "a.strata.csv").set_index("stratum").unit_count
    assert (unit_counts["unlisted"], unit_counts.sum()) == (7840, PARCEL_COUNT)


def test_ledger_and_sheet_give_the_same_estimates(register_result, tmp_path):
    path, ledger = tmp_path / "sample.csv", tmp_path / "ledger"
    api.sample(register_result, size=600, out=path, ledger=ledger)
    sheet = fill_outcomes(path, 500)
    api.record(register_result, path, ledger=ledger)
    api.sample(register_result, size=900, seed=1, out=tmp_path / "unused.csv", ledger=ledger)
    from_ledger = api.estimate(register_result, out=tmp_path / "from_ledger", ledger=ledger)
    from_sheet = api.estimate(path, out=tmp_path / "from_sheet")
    for measure, expected in {"unlisted_discrepancies": 800, "discrepancies": 880, "worklist_recall": 80 / 880}.items():
        actual = get_estimate(from_ledger, measure)
        assert actual.lower < expected < actual.upper and actual.equals(get_estimate(from_sheet, measure))
    listed_outcomes = sheet[sheet.stratum != "unlisted"].outcome.dropna()
    assert get_estimate(from_ledger, "confirmation_rate").value == (listed_outcomes == "confirmed").mean()
    assert "No decided outcome for 100 of the 600" in from_ledger.summary["notes"][-1]


def test_worklist_visits_alone_estimate_nothing_unlisted(register_result, tmp_path):
    path, ledger = tmp_path / "visits.csv", tmp_path / "ledger"
    with pytest.raises(InputError, match="no recorded inspections"):
        api.estimate(register_result, out=tmp_path / "out", ledger=ledger)
    api.sample(register_result, size=100, out=tmp_path / "unvisited.csv", ledger=ledger)
    api.worklist(register_result, out=path)
    fill_outcomes(path)
    api.record(register_result, path, ledger=ledger)
    estimation = api.estimate(register_result, out=tmp_path / "out", ledger=ledger)
    assert estimation.table("estimates")[["measure", "value"]].values.tolist() == [["confirmation_rate", 0.5]]
    assert "cannot be estimated" in estimation.summary["notes"][0]


def test_korean_geopackage_of_an_overlay_without_ids(sample_directory, tmp_path):
    layers = sample_directory / "parcels.gpkg", sample_directory / "zoning.shp"
    result = api.match(*layers, source_class="category", target_class="zone", out=tmp_path / "result")
    api.sample(result, size=1000, language="ko", out=tmp_path / "sample.gpkg")
    sheet = gpd.read_file(tmp_path / "sample.gpkg")
    assert len(sheet) == 400 and sheet.area.sum() == pytest.approx(400 * 900)
    sheet["조사결과"] = np.where(np.arange(400) < 30, "confirmed", "dismissed")
    sheet.to_file(tmp_path / "returned.gpkg")
    api.record(result, tmp_path / "returned.gpkg")
    for estimation in (
        api.estimate(result, out=tmp_path / "from_ledger"),
        api.estimate(tmp_path / "returned.gpkg", strata=tmp_path / "sample.strata.csv", out=tmp_path / "from_sheet"),
    ):
        assert get_estimate(estimation, "discrepancies").tolist() == pytest.approx([30, 0, 30, 30])


def test_cells_are_sampled_across_windows(tmp_path):
    cells = np.random.default_rng(0).choice(np.array([0, 1, 2], "uint8"), (2100, 2100), p=[0.3, 0.699, 0.001])
    grid = {"transform": rasterio.Affine(0.01, 0, 0, 0, -0.01, 70), "crs": "EPSG:4326", "height": 2100, "width": 2100}
    with rasterio.open(tmp_path / "map.tif", "w", count=1, dtype="uint8", nodata=0, tiled=True, **grid) as file:
        file.write(cells, 1)
    api.sample(tmp_path / "map.tif", size=2000, out=tmp_path / "sample.csv")
    sheet = pd.read_csv(tmp_path / "sample.csv")
    rows, columns = ((70 - sheet.latitude) * 100).astype(int), (sheet.longitude * 100).astype(int)
    assert (cells[rows, columns] == sheet.map_class).all() and len(set(zip(rows, columns, strict=True))) == 2000
    assert rows.mean() == pytest.approx(1050, abs=50) and min(rows.max(), columns.max()) > 2048
    assert pd.read_csv(tmp_path / "sample.strata.csv").unit_count.tolist() == np.bincount(cells.ravel())[1:].tolist()
    sheet["reference_class"] = np.where(sheet.latitude > 59.5, "north", "south")
    estimation = api.estimate(sheet, strata=tmp_path / "sample.strata.csv", out=tmp_path / "out")
    north, middle, south = np.sin(np.radians([70, 59.5, 49]))
    actual = get_estimate(estimation, "proportion", "north")
    assert actual.lower < (north - middle) / (north - south) < actual.upper < 0.5


def test_two_rasters_are_stratified_by_disagreement(sample_directory, tmp_path):
    (tmp_path / "rules.csv").write_text("source,target\n2,10\n3,20\n4,30\n")
    rasters = sample_directory / "cover_2006.tif", sample_directory / "cover_2012.tif"
    result = api.match(*rasters, expect=tmp_path / "rules.csv", out=tmp_path / "result")
    api.sample(result, size=60, out=tmp_path / "sample.csv")
    sheet = read_csv(tmp_path / "sample.csv")
    sheet.assign(reference_class=sheet.map_class).to_csv(tmp_path / "sample.csv", index=False)
    estimation = api.estimate(tmp_path / "sample.csv", out=tmp_path / "out")
    expected = result.summary["mismatches"]["weight"]
    assert expected > 0 and get_estimate(estimation, "area_m2", "discrepant").value == pytest.approx(expected, 1e-3)


def test_spreadsheet_spellings_give_the_same_estimates(tmp_path):
    strata = pd.DataFrame({"stratum": ["01", "Forest"], "unit_count": [900, 100]})
    (tmp_path / "clean.csv").write_text(
        "stratum,map_class,reference_class\n01,01,01\n01,01,Forest\nForest,Forest,Forest\n"
    )
    (tmp_path / "saved.csv").write_text(
        "Stratum;Map_Class;Reference_Class\n1;1;1\n;;\n1;1; forest\nForest;Forest;FOREST\n"
    )
    clean, saved = (
        api.estimate(tmp_path / f"{name}.csv", strata=strata, out=tmp_path / name) for name in ("clean", "saved")
    )
    pd.testing.assert_frame_equal(saved.table("estimates"), clean.table("estimates"))


@pytest.mark.parametrize(
    ("sample_rows", "strata_rows", "message"),
    [
        ("1,A,A,A\n2,C,A,A", "A,5", "not in the strata table: C"),
        ("1,A,A,A\n2,A,A,A", "A,1", "more rows than the unit_count"),
        ("1,A,A,A\n1,A,A,B", "A,5", "more than one row for the key 1"),
        ("1,A,A,\n2,A,A,", "A,5", "no row has a reference_class"),
        ("1,A,,A\n2,A,A,A", "A,5", "map_class is blank"),
        ("1,A,A,A", "A,0.4", "unit_count must be a whole number"),
        ("1,A,A,A", "A,5\nA,6", "blank or repeated"),
    ],
)
def test_invalid_sample_is_rejected(tmp_path, sample_rows, strata_rows, message):
    (tmp_path / "sample.csv").write_text(f"key,stratum,map_class,reference_class\n{sample_rows}\n")
    (tmp_path / "sample.strata.csv").write_text(f"stratum,unit_count\n{strata_rows}\n")
    with pytest.raises(InputError, match=message):
        api.estimate(tmp_path / "sample.csv", out=tmp_path / "out")


def test_size_below_two_per_stratum_is_rejected(sample_directory, tmp_path):
    with pytest.raises(InputError, match="Pass at least 8"):
        api.sample(sample_directory / "landcover.tif", size=7, out=tmp_path / "sample.csv")
    assert not list(tmp_path.iterdir())
