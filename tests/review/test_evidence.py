"""Test `--evidence` with any table, layer or classification, and matching against a classified map."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import rasterio
import shapely

from parcelwalk.classify.images.geotiff import convert_to_cog
from parcelwalk.errors import InputError
from parcelwalk.match import stages

WEST, SOUTH = 200_000, 550_000


def make_box(left, right, height=30):
    return shapely.box(WEST + left, SOUTH, WEST + right, SOUTH + height)


@pytest.fixture
def parcels():
    """A row of 40 parcels, each 30 m wide. The first three are mismatches under `expect="same"`."""
    uses = ["house"] * 20 + ["field"] * 20
    columns = {"id": [f"{index + 1:03}" for index in range(40)], "use": uses, "category": ["field"] * 3 + uses[3:]}
    return gpd.GeoDataFrame(columns, geometry=[make_box(30 * index, 30 * index + 30) for index in range(40)], crs=5186)


def write_classified_map(directory, values, labels, recalls):
    """Write the files of a `classify` result whose map has three rows of 10 m pixels, each with `values`."""
    directory.mkdir()
    grid = {"transform": rasterio.Affine(10, 0, WEST, 0, -10, SOUTH + 30), "crs": "EPSG:5186", "nodata": 0}
    with rasterio.open(directory / "draft.tif", "w", "GTiff", len(values), 3, 1, dtype="uint8", **grid) as file:
        file.write(np.tile(np.array(values, np.uint8), (1, 3, 1)))
    convert_to_cog(directory / "draft.tif", directory / "landuse.tif", labels, ["#000000"] * len(labels))
    (directory / "model.json").write_text("{}")
    pq.write_table(pa.table({"value": range(1, len(labels) + 1), "label": labels}), directory / "legend.parquet")
    pq.write_table(pa.table({"label": list(recalls), "recall": list(recalls.values())}), directory / "accuracy.parquet")
    return directory


def get_rows(result, *columns):
    return result.table("mismatches").sort_values("key")[list(columns)].astype(object).fillna("").values.tolist()


def test_keyed_tables_add_their_columns(match, parcels, write):
    permits = write("permits.csv", "Permits\n\nID;permit;score;note\n001;B;1;x\n001;A;1;\n002;;2;\n040;C;3;\n;D;4;\n")
    numeric_ids = pd.DataFrame({"id": [3] * 25, "unit": range(10, 35)})
    evidence = [permits, numeric_ids, write("exempt.csv", "id\n002\n")]
    result = match(parcels, key="id", expect="same", evidence=evidence)
    assert get_rows(result, "permit", "permits_score", "permits_note", "unit", "is_in_exempt") == [
        ["A; B", "1", "x", "", False],
        ["", "2", "", "", True],
        ["", "", "", "; ".join([*map(str, range(10, 30)), "…"]), False],
    ]
    assert result.summary["mismatches"]["evidence"][0]["dropped"] == {"blank id": 1, "not on a listed parcel": 1}
    assert result.summary["settings"]["evidence"] == ["permits.csv", "a data frame", "exempt.csv"]
    assert gpd.read_parquet(result.directory / "mismatches.parquet").crs == parcels.crs


def test_zero_padding_is_ignored_if_the_parcel_ids_are_numeric(match, parcels, write):
    evidence = write("tax.csv", "id,tax\n002,5\n")
    result = match(parcels.astype({"id": int}), key="id", expect="same", evidence=evidence)
    assert get_rows(result, "tax") == [[""], ["5"], [""]]


def test_polygon_layer_in_another_crs_gives_the_largest_overlap(match, parcels, tmp_path):
    geometries = [make_box(0, 10), make_box(10, 45), make_box(0, 10), make_box(89.9, 200), None]
    zones = gpd.GeoDataFrame({"id": ["003"] * 5, "zone": list("abcde")}, geometry=geometries, crs=5186).to_crs(4326)
    zones.to_file(tmp_path / "plan.gpkg", layer="zones")
    zones.to_file(tmp_path / "plan.gpkg", layer="old")
    options = {"key": "id", "expect": "same", "evidence": tmp_path / "plan.gpkg"}
    result = match(parcels, **options, evidence_layer="zones")
    assert get_rows(result, "zone", "plan_share") == [["b", 1], ["b", 0.5], ["", 0]]
    assert result.summary["mismatches"]["evidence"][0]["dropped"] == {"no geometry": 1, "not on a listed parcel": 1}
    with pytest.raises(InputError, match="--evidence-layer"):
        match(parcels, **options)


def test_evidence_for_an_empty_worklist_adds_empty_columns(match, parcels, write, tmp_path):
    register = write("buildings.csv", "시군구코드,법정동코드,대지구분코드,번,지,주용도코드,사용승인일\n")
    zones = gpd.GeoDataFrame({"zone": ["a"]}, geometry=[make_box(0, 10)], crs=5186).to_crs(4326)
    classified_map = write_classified_map(tmp_path / "map", [1], ["house"], {"house": 1})
    evidence = [register, zones, write("tax.csv", "id,tax\n"), classified_map]
    mismatches = match(parcels[3:], key="id", expect="same", evidence=evidence).table("mismatches")
    assert mismatches.empty and {"case_type", "zone", "tax", "predicted"} <= set(mismatches)


def test_evidence_that_cannot_be_joined_is_rejected(match, parcels, write):
    zones = gpd.GeoDataFrame({"zone": ["a"]}, geometry=[make_box(0, 10)])
    with pytest.raises(InputError, match="declares no CRS"):
        match(parcels, evidence=zones)
    with pytest.raises(InputError, match="no geometry with a CRS"):
        match(pd.DataFrame(parcels.drop(columns="geometry")), evidence=zones.set_crs(5186))
    with pytest.raises(InputError, match="has no id column"):
        match(parcels, evidence=write("tax.csv", "key,tax\n1,2\n"))


def test_predictions_are_shown_and_passed_to_the_scores(match, parcels, tmp_path, monkeypatch):
    (directory := tmp_path / "classified").mkdir()
    (directory / "model.json").write_text("{}")
    predictions = pa.table({"key": ["002", "040"], "predicted": ["field", "field"], "confidence": [0.75, 1.0]})
    pq.write_table(predictions, directory / "predictions.parquet")
    paths, write_worklist = [], stages.write_worklist

    def record_path(tabulation, criteria, output_directory):
        paths.append(criteria.predictions_path)
        return write_worklist(tabulation, criteria, output_directory)

    monkeypatch.setattr(stages, "write_worklist", record_path)
    result = match(parcels, key="id", expect="same", evidence=directory)
    assert get_rows(result, "predicted", "predicted_confidence") == [["", ""], ["field", 0.75], ["", ""]]
    assert paths == [directory / "predictions.parquet"]


def test_classified_map_as_evidence_gives_the_majority_class(match, parcels, tmp_path):
    directory = write_classified_map(tmp_path / "map", [1, 1, 1, 1, 2, 2], ["field", "house"], {"field": 1})
    result = match(parcels.to_crs(4326), key="id", expect="same", evidence=directory)
    assert get_rows(result, "predicted", "predicted_share") == [["field", 1], ["house", 0.6667], ["", ""]]


@pytest.mark.parametrize("names", [("house", "field", "scrub", "pond"), ("H", "F", "S", "P")])
def test_parcels_that_a_classified_map_cannot_judge_are_counted_and_not_listed(match, tmp_path, write, names):
    labels = ["house", "field", "scrub", "pond"]
    recalls = {"house": 0.9, "field": 0.9, "scrub": 0.2}
    directory = write_classified_map(tmp_path / "map", [2] * 15 + [1, 3, 4], labels, recalls)
    geometries = [make_box(0, 30), make_box(30, 39, 9), make_box(60, 90), make_box(90, 120), make_box(120, 150)]
    geometries += [make_box(left, left + 10) for left in (150, 160, 170)]
    geometries += [make_box(-2, 3), make_box(40, 50), *[make_box(0, 30)] * 10]
    uses = [names[index] for index in (0, 0, 2, 3, 1, 0, 2, 3, 0)] + ["quarry", *[names[1]] * 10]
    parcels = gpd.GeoDataFrame({"use": uses}, geometry=geometries, crs=5186)
    rules = write("rules.csv", "source,target\n" + "".join(f"{a},{b}\n" for a, b in zip(names, labels, strict=True)))
    options = {"target_class": None, "expect": "same" if names[0] == "house" else rules}

    result = match(parcels, directory / "landuse.tif", **options)

    assert get_rows(result, "key") == [["1"]] and result.summary["mismatches"]["count"] == 1
    assert result.summary["mismatches"]["unjudged"] == {
        "of a class that the map seldom finds": 1,
        "of a class that the map was not tested on": 1,
        "of a class that the map does not have": 1,
        "covering under a pixel of the map": 2,
    }
    assert "5 more parcels disagree with the map" in str(result)
    (directory / "model.json").unlink()
    assert match(parcels, directory / "landuse.tif", **options).summary["mismatches"]["count"] == 6
