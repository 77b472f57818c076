"""Apply, compare and export a crosswalk."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import rasterio

from parcelwalk import api
from parcelwalk.crosswalk.sssom import write_sssom
from parcelwalk.errors import InputError

COUNTS = "use,x,y,z\n01,900,300,2\n02,3,1,800\n03,0,0,0\n"


def test_apply_translates_rows_and_counts_untranslated_rows(match, write, tmp_path):
    legend = write("legend.csv", "code,label\n01,House\n02,Rice\n03,Mill\n")
    result = match(table=write("counts.csv", COUNTS), source_legend=legend)
    layer = write("layer.csv", "id,Use\n007,01\n008,Rice\n009,03\n010,1\n011,\n")
    applied = api.apply(result, layer, class_column="use", out=tmp_path / "new.csv")
    rows = pd.read_csv(applied.path, dtype={"id": str})
    assert list(rows.id) == ["007", "008", "009", "010", "011"]
    assert list(rows.target.fillna("")) == ["x", "z", "", "", ""]
    assert list(rows.probability[:2]) == pytest.approx([900 / 1202, 800 / 804])
    assert (applied.translated, applied.blank, applied.without_counterpart, applied.unknown) == (
        2,
        1,
        {"03": 1},
        {"1": 1},
    )


def test_apply_ignores_leading_zeros_for_a_numeric_column(match, write, tmp_path):
    result = match(table=write("counts.csv", COUNTS))
    applied = api.apply(
        result, pd.DataFrame({"use": [1.0, 2.0, None]}), class_column="use", out=tmp_path / "new.parquet"
    )
    assert list(pd.read_parquet(applied.path).target.fillna("")) == ["x", "z", ""]


def test_apply_preserves_columns_geometry_and_crs(match, synthetic_parcels, tmp_path):
    result, layer = match(synthetic_parcels), synthetic_parcels.assign(fid="a", target="mine")
    with pytest.raises(InputError, match="--column"):
        api.apply(result, layer, class_column="use", out=tmp_path / "new.gpkg")
    with pytest.raises(InputError, match="contains none of the classes"):
        api.apply(result, synthetic_parcels, class_column="pnu", out=tmp_path / "new.gpkg")
    assert not (tmp_path / "new.gpkg").exists()
    rows = gpd.read_file(api.apply(result, layer, class_column="use", column="legal", out=tmp_path / "new.gpkg").path)
    assert rows.crs == synthetic_parcels.crs and rows.geom_equals(synthetic_parcels.geometry).all()
    assert rows.iloc[-1][["fid", "target", "legal"]].tolist() == ["a", "mine", "way"]


def test_compare_lists_classes_with_changed_partners(match, write, tmp_path):
    before = match(table=write("a.csv", "use,x,y\na,900,4\nb,3,800\nc,700,5\nd,400,1\n"))
    after = match(table=write("b.csv", "use,x,y\na,900,4\nb,3,800\nc,5,700\ne,1,400\n"))
    comparison = api.compare(before, after.directory, out=tmp_path / "changes")
    rows = pd.read_parquet(comparison.directory / "changes.parquet").query("side == 'source'").set_index("code")
    assert rows.change.to_dict() == {"c": "changed", "d": "only_first", "e": "only_second", "a": "same", "b": "same"}
    assert "c: x  →  y" in str(comparison)
    assert "1 of the 3 source classes" in (comparison.directory / "report.html").read_text("utf-8")
    with pytest.raises(InputError, match="contains one of the results"):
        api.compare(before, after, out=before.directory)


def test_sssom_export_passes_validation(tmp_path):
    from sssom.parsers import parse_sssom_table
    from sssom.validators import validate

    codes = ["08", "대 지", "a#b\t:c", "=1+1", "NA", "http://example.org/land#Forest", "urn:land:1"]
    relations = ["equivalent", "narrower", "broader", "overlaps", "equivalent", "narrower", "narrower"]
    rows = pa.table({"source": codes, "target": codes[::-1], "relation": relations, "source_share": [0.5] * 7})
    write_sssom(tmp_path / "map.sssom.tsv", rows, '이용 "use"', "category")
    mappings = parse_sssom_table(tmp_path / "map.sssom.tsv")
    assert all(not report.results for report in validate(mappings, fail_on_error=True).values())
    assert len(mappings.df) == len(codes)
    predicate_by_iri = dict(
        zip(map(mappings.converter.expand, mappings.df.subject_id), mappings.df.predicate_id, strict=True)
    )
    assert predicate_by_iri["http://example.org/land#Forest"] == "skos:broadMatch"


def test_csv_export_has_a_bom_and_escapes_formulas(match, write):
    path = match(table=write("counts.csv", "use,대,답\n단독,90,1\n-1+1,2,80\n")).directory / "crosswalk.csv"
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    assert set(pd.read_csv(path).source) == {"단독", "'-1+1"}


def test_apply_counts_every_raster_cell(match, write, tmp_path):
    def write_raster(name, cells):
        grid = {"width": len(cells), "height": 1, "crs": 5186, "transform": rasterio.Affine(10, 0, 2e5, 0, -10, 5e5)}
        with rasterio.open(tmp_path / name, "w", count=1, dtype="uint8", nodata=0, **grid) as file:
            file.write(np.array([[cells]], "uint8"))
        return tmp_path / name

    result = match(table=write("counts.csv", COUNTS))
    applied = api.apply(result, write_raster("map.tif", [1, 1, 2, 3, 9, 9, 0]), out=tmp_path / "new.tif")
    assert (applied.translated, applied.blank, applied.without_counterpart, applied.unknown) == (
        3,
        1,
        {"3": 1},
        {"9": 2},
    )
    with pytest.raises(InputError, match="contains none of the classes"):
        api.apply(result, write_raster("other.tif", [7, 8]), out=tmp_path / "wrong.tif")
    assert not list(tmp_path.glob("wrong*"))


def test_compare_rejects_disjoint_or_corrupt_results(match, write):
    first, second = (
        match(table=write("t.csv", f"use,x,y\n{first_code},90,4\n{second_code},3,80\n"))
        for first_code, second_code in ("ab", "cd")
    )
    with pytest.raises(InputError, match="no source class in common"):
        api.compare(first, second)
    for name in ("classes.parquet", "summary.json"):
        (second.directory / name).write_text("{")
        with pytest.raises(InputError, match=f"{name} is damaged"):
            api.compare(first, second)
