import geopandas as gpd
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyproj
import pytest
import shapely
from overlay_inputs import Layer, OverlayRun, convert_to_crs
from shapely import box

from parcelwalk.errors import InputError
from parcelwalk.geometry.projection import compute_areas_m2
from parcelwalk.io import database

LOCAL_CRS = 'LOCAL_CS["site",LOCAL_DATUM["none",0],UNIT["foot",0.3048],AXIS["X",EAST],AXIS["Y",NORTH]]'


def compute_geodesic_area(geometry, crs):
    dense = shapely.segmentize(geometry, geometry.length / 4000)
    lonlat = pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform(*dense.exterior.xy)
    return abs(pyproj.Geod(ellps="WGS84").polygon_area_perimeter(*lonlat)[0])


AREA_CASES = {
    "a continent in degrees": (4326, shapely.Polygon([(-10, 35), (40, 30), (30, 72)])),
    "degrees past 180": (4326, box(170, -20, 190, -10)),
    "Web Mercator, north to south": (3857, shapely.Polygon([(0, 0), (3e6, 1e6), (1e6, 1.3e7)])),
    "feet": (2263, box(980_000, 190_000, 990_000, 200_000)),
    "far outside a UTM zone": (32652, box(-900_000, 3e6, 0, 4e6)),
    "around the pole": (3031, box(-2e6, -2e6, 2e6, 1e6)),
    "across the 180th meridian": (3832, box(3e6, -3e6, 4e6, -2e6)),
    "grads from Paris": (4807, box(0, 50, 1, 51)),
    "mirrored axes": (2065, box(1_000_000, 700_000, 1_050_000, 750_000)),
    "with heights": ("EPSG:4326+5773", box(127, 37, 127.01, 37.01)),
}


@pytest.mark.parametrize("name", AREA_CASES)
def test_areas_match_geodesic_areas(name):
    crs, geometry = AREA_CASES[name]
    expected = compute_geodesic_area(geometry, crs)
    assert compute_areas_m2(pa.array([geometry.wkb]), pyproj.CRS(crs))[0] == pytest.approx(expected, rel=3e-3)
    layer = Layer([geometry], crs=crs)
    assert OverlayRun(layer, layer).pairing.total_weight == pytest.approx(expected, rel=3e-3)


def test_area_is_nan_without_a_polygon_or_a_valid_crs():
    values = pa.array([convert_to_crs(box(0, 0, 10, 10)).wkb, None, shapely.Point(0, 0).wkb])
    np.testing.assert_allclose(compute_areas_m2(values, "EPSG:5186"), [100, np.nan, np.nan])
    assert np.isnan([compute_areas_m2(values, None), compute_areas_m2(values, "EPSG:4326")]).all()


@pytest.mark.parametrize("crs_pair", [(4326, 3857), (5174, 5179), (5186, 4326), (32652, 5186)])
def test_touching_polygons_in_different_crs_do_not_overlap(crs_pair):
    source = Layer(convert_to_crs([box(0, 0, 30, 20)], crs_pair[0]), ["a"], crs_pair[0])
    target = Layer(convert_to_crs([box(-9, -9, 10, 50), box(30, 0, 60, 20)], crs_pair[1]), list("xy"), crs_pair[1])
    cells = OverlayRun(source, target).cells
    assert cells.pop(("a", "x")) == pytest.approx(200, rel=3e-3)
    assert sum(cells.values()) < (0.2 if 5174 in crs_pair else 1e-30)  # an old datum's round trip is not exact


def test_explicit_towgs84_is_preserved():
    bound_crs = "+proj=longlat +ellps=bessel +towgs84=-115.8,474.99,674.11,1.16,-2.31,-1.63,6.43"
    layers = [Layer(convert_to_crs([box(0, 0, 1000, 1000)], crs), ["a"], crs) for crs in (bound_crs, 4326)]
    assert OverlayRun(*layers).pairing.total_weight == pytest.approx(1e6, rel=1e-3)


def test_datums_with_no_known_shift_are_rejected():
    unknown_datum = "+proj=tmerc +lat_0=38 +lon_0=127.00289 +x_0=200000 +y_0=500000 +ellps=bessel"
    modis, grs80 = "+proj=sinu +R=6371007.181", "+proj=utm +zone=52 +ellps=GRS80"
    layers = {
        crs: Layer(convert_to_crs([box(0, 0, 100, 100)], crs), ["a"], crs)
        for crs in (unknown_datum, modis, grs80, 5186)
    }
    with pytest.raises(InputError, match=r"source\.parquet.*Bessel.*no shift is known.*--source-crs"):
        OverlayRun(layers[unknown_datum], layers[5186])
    for pair in ((unknown_datum, unknown_datum), (modis, 5186), (grs80, 5186)):
        assert OverlayRun(*map(layers.get, pair)).pairing.total_weight == pytest.approx(10_000, rel=5e-3)


def test_parcel_overlays_a_global_layer():
    world = Layer([box(-180, -90, 0, 90), box(0, -90, 180, 90)], ["west", "east"], 4326)
    result = OverlayRun(Layer(convert_to_crs([box(0, 0, 100, 100)]), ["a"]), world)
    assert result.cells == pytest.approx({("a", "east"): 10_000}, rel=1e-4)
    assert result.target.size == pytest.approx(5.10066e14, rel=1e-4)


def test_shared_local_crs_is_accepted():
    layer = Layer([box(0, 0, 100, 100)], crs=LOCAL_CRS)
    assert OverlayRun(layer, layer).pairing.total_weight == pytest.approx(30.48**2)


@pytest.mark.parametrize(
    ("crs", "message"),
    [
        (None, r"target\.parquet declares no coordinate system.*--target-crs"),
        (4326, r"target\.parquet: x ranges from 200,000.*--target-crs"),
        (LOCAL_CRS, r"target\.parquet is in a local grid.*--target-crs"),
        (5187, r"do not overlap.*longitude 127\.000.*longitude 129\.000.*--target-crs"),
    ],
)
def test_missing_or_wrong_crs_is_rejected(crs, message):
    geometries = convert_to_crs([box(0, 0, 10, 10)])
    with pytest.raises(InputError, match=message):
        OverlayRun(Layer(geometries), Layer(geometries, crs=crs))


def test_areas_can_be_computed_on_duckdb_threads(tmp_path):
    path = tmp_path / "shapes.parquet"
    pq.write_table(pa.table({"shape": [convert_to_crs(box(0, 0, 10, 10)).wkb] * 40_000}), path, row_group_size=2000)
    with database.connect(threads=4) as connection:
        connection.create_function(
            "area", lambda wkb: pa.array(compute_areas_m2(wkb, 5186)), ["blob"], "double", type="arrow"
        )
        database.create_views(connection, shapes=path)
        assert connection.sql("select sum(area(shape)) from shapes").fetchall() == [(4_000_000,)]


@pytest.mark.parametrize("crs", ["EPSG:5186", "EPSG:4326", "EPSG:3857"])
def test_geos_and_kernel_areas_agree(crs):
    corners = [(0, 0), (200, 200), (200, 0), (0, 200)]
    bow_tie = shapely.Polygon([(200_000 + x, 550_000 + y) for x, y in corners])
    geometries = [bow_tie, shapely.box(200_000, 550_000, 203_000, 551_000), bow_tie.centroid, shapely.Polygon(), None]
    wkb = pa.array(gpd.GeoSeries(geometries, crs=5186).to_crs(crs).to_wkb(), pa.binary())
    assert compute_areas_m2(wkb, crs, use_kernels=False) == pytest.approx(
        compute_areas_m2(wkb, crs), rel=1e-5, nan_ok=True
    )
    assert compute_areas_m2(wkb, crs, use_kernels=False)[:2] == pytest.approx([20_000, 3_000_000], rel=1e-4)
