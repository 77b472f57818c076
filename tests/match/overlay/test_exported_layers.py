"""Synthetic layers as PostGIS and CAD programs export them."""

import geopandas as gpd
import pytest
import shapely

from parcelwalk import api
from parcelwalk.errors import InputError

LOT = shapely.box(200_000, 500_000, 200_010, 500_010)
ZONES = gpd.GeoDataFrame({"zone": ["z"]}, geometry=[LOT.buffer(50)], crs=5186)


def test_extended_wkt_declares_its_crs(tmp_path):
    path, options = tmp_path / "lots.csv", {"source_class": "use", "target_class": "zone"}
    path.write_text(f'use,geom\na,"SRID=5186;{LOT}"\n')
    assert api.match(path, ZONES, out=tmp_path / "out", **options).summary["total"] == pytest.approx(100)
    path.write_text(f'use,geom\na,"SRID=5186;{LOT}"\nb,"SRID=5174;{LOT}"\n')
    with pytest.raises(InputError, match="SRID=5174"):
        api.match(path, ZONES, out=tmp_path / "mixed", **options)


def test_text_labels_of_a_drawing_are_counted_and_not_overlaid(tmp_path):
    vertices = " ".join(f"10 {x} 20 {y}" for x, y in LOT.exterior.coords[:4])
    entities = f"0 LWPOLYLINE 8 farm 90 4 70 1 {vertices} 0 TEXT 8 label 10 200005 20 500005 40 1 1 lot"
    path = tmp_path / "lots.dxf"
    path.write_text("\n".join(f"0 SECTION 2 ENTITIES {entities} 0 ENDSEC 0 EOF".split()) + "\n")
    result = api.match(
        path, ZONES, source_class="Layer", target_class="zone", source_crs="EPSG:5186", out=tmp_path / "out"
    )
    assert result.summary["total"] == pytest.approx(100)
    assert (result.summary["source"]["used"], sum(result.summary["source"]["dropped"].values())) == (1, 1)
