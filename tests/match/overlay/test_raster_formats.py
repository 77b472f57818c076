"""Synthetic rasters as other programs export them."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pytest
import rasterio
import rasterio.shutil
from affine import Affine
from overlay_inputs import Layer, OverlayRun, Raster
from scipy.io import netcdf_file
from shapely import Point, box

from parcelwalk import api
from parcelwalk.core.options import MatchOptions
from parcelwalk.errors import InputError
from parcelwalk.geometry.raster import alignment
from parcelwalk.ingest.run import ingest_sides
from parcelwalk.io.read.rasters import is_raster, open_raster

CELLS = np.array([[1, 3], [2, 3]], "uint8")
FIELDS = "".join(
    f'<FieldDefn index="{index}"><Name>{name}</Name><Type>{kind}</Type><Usage>{usage}</Usage></FieldDefn>'
    for index, (name, kind, usage) in enumerate([("Value", 0, 5), ("COVER", 2, 2)])
)
COVERS = {1: "forest", 2: "forest", 3: "water"}
ROWS = "".join(f'<Row index="{value - 1}"><F>{value}</F><F>{name}</F></Row>' for value, name in COVERS.items())
CATEGORIES = "".join(f"<Category>{name}</Category>" for name in COVERS.values())
BAND_METADATA = {
    "table": f"<GDALRasterAttributeTable>{FIELDS}{ROWS}</GDALRasterAttributeTable>",
    "categories": f"<CategoryNames><Category/>{CATEGORIES}</CategoryNames>",
    "flags": '<Metadata><MDI key="flag_values">{1,2,3}</MDI>'
    '<MDI key="flag_meanings">forest forest water</MDI></Metadata>',
}


def write_named_raster(directory, storage, cells=CELLS):
    path = Raster(cells).write_geotiff(directory / "map.tif")
    if storage == "dbf":
        table = pd.DataFrame({"VALUE": list(COVERS), "COUNT": [1, 1, 2], "COVER": list(COVERS.values())})
        pyogrio.write_dataframe(table, directory / "map.tif.vat.dbf", driver="ESRI Shapefile")
    else:
        band = f'<PAMRasterBand band="1">{BAND_METADATA[storage]}</PAMRasterBand>'
        (directory / "map.tif.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")
    return path


def ingest_source(path, **options):
    target = Raster(CELLS).write_geotiff(path.with_name("target.tif"))
    return ingest_sides(MatchOptions(source=path, target=target, **options), path.parent).source


@pytest.mark.parametrize("storage", [*BAND_METADATA, "dbf"])
def test_names_become_labels(tmp_path, storage):
    labels = ingest_source(write_named_raster(tmp_path, storage)).labels
    assert labels == {str(value): {"label": name} for value, name in COVERS.items()}


def test_class_option_selects_an_attribute_column(tmp_path):
    cells = np.random.default_rng(0).permutation(CELLS.repeat(900)).reshape(60, 60)
    source, target = (
        write_named_raster(tmp_path, "table", cells),
        Raster(cells // 3 + 7).write_geotiff(tmp_path / "target.tif"),
    )
    result = api.match(source, target, source_class="cover", out=tmp_path / "out")
    assert result.table("crosstab").set_index(["source", "target"]).weight.to_dict() == {
        ("forest", "7"): 180_000,
        ("water", "8"): 180_000,
    }
    api.apply(result, source, class_column="cover", out=tmp_path / "applied.tif")
    with rasterio.open(tmp_path / "applied.tif") as applied:
        assert (applied.read(1) == cells // 3 + 7).all()


def test_class_option_without_that_column_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"--source-class.*no attribute table"):
        ingest_source(Raster(CELLS).write_geotiff(tmp_path / "plain.tif"), source_class="use")
    with pytest.raises(InputError, match=r"--source-class.*COVER"):
        ingest_source(write_named_raster(tmp_path, "table"), source_class="use")


@pytest.mark.parametrize(
    "format_name",
    [
        "netCDF.nc",
        "GPKG.gpkg",
        "PNG.png",
        "RST.rst",
        "SAGA.sdat",
        "ENVI.dat",
        "PCIDSK.pix",
        "ERS.ers",
        "RRASTER.grd",
        "MRF.mrf",
    ],
)
def test_gdal_formats_are_read(tmp_path, format_name):
    path = tmp_path / format_name
    rasterio.shutil.copy(Raster(CELLS).write_geotiff(tmp_path / "map.tif"), path, driver=path.stem)
    assert is_raster(path)
    with open_raster(ingest_source(path, source_crs="EPSG:5186").path) as raster:
        assert raster.read(1).tolist() == CELLS.tolist()


@pytest.mark.filterwarnings("ignore:Dataset has no geotransform")
def test_layer_option_selects_a_netcdf_variable(tmp_path):
    with netcdf_file(tmp_path / "maps.nc", "w") as file:
        file.createDimension("y", 2)
        file.createDimension("x", 2)
        for name, value in (("cover", 5), ("quality", 6)):
            file.createVariable(name, "i", ("y", "x"))[:] = value
    with pytest.raises(InputError, match=r"--source-layer.*cover, quality"):
        ingest_source(tmp_path / "maps.nc")
    with open_raster(
        ingest_source(tmp_path / "maps.nc", source_layer="quality", source_crs="EPSG:5186").path
    ) as raster:
        assert (raster.read(1) == 6).all()


def test_unsupported_format_is_not_reported_as_damaged(tmp_path):
    (tmp_path / "map.ecw").write_bytes(b"e\2" + bytes(200))
    with pytest.raises(InputError, match="unknown format") as error:
        ingest_source(tmp_path / "map.ecw")
    assert "damaged" not in str(error.value)


def test_mrf_that_names_another_file_is_rejected(tmp_path):
    path, source = tmp_path / "map.mrf", Raster(CELLS).write_geotiff(tmp_path / "map.tif")
    rasterio.shutil.copy(source, path, driver="MRF", cachedsource=str(source))
    with pytest.raises(InputError, match="names other files"):
        ingest_source(path)


@pytest.mark.parametrize("names", [["cover"], ["other", "cover"]])
def test_layer_option_selects_a_raster_or_features_of_one_geopackage(tmp_path, names):
    path = tmp_path / "maps.gpkg"
    gpd.GeoDataFrame({"use": ["a"]}, geometry=[box(0, 0, 1, 1)], crs=5186).to_file(path, layer="parcels")
    for name in names:
        source = Raster(CELLS + len(name) * (name != "cover")).write_geotiff(tmp_path / "map.tif")
        rasterio.shutil.copy(source, path, driver="GPKG", raster_table=name, append_subdataset="YES")
    with open_raster(ingest_source(path, source_layer="cover").path) as raster:
        assert raster.read(1).tolist() == CELLS.tolist()
    assert ingest_source(path, source_layer="parcels", source_class="use").kind == "polygons"
    assert ingest_source(path, source_class="use").kind == "polygons"


def test_cells_missing_from_the_attribute_column_are_counted_as_blank(tmp_path):
    source = write_named_raster(tmp_path, "table", np.array([[1, 3], [9, 9]], "uint8"))
    result = api.match(
        source, Raster(CELLS).write_geotiff(tmp_path / "b.tif"), source_class="cover", out=tmp_path / "out"
    )
    assert result.summary["source"]["dropped"] == {"blank class": 2}


@pytest.mark.parametrize(("option", "value"), [("layer", "cover"), ("encoding", "cp949")])
def test_reader_option_without_effect_on_a_raster_is_rejected(tmp_path, option, value):
    path = Raster(CELLS).write_geotiff(tmp_path / "map.tif")
    with pytest.raises(InputError, match=f"--source-{option} '{value}' has no effect"):
        api.match(path, path, out=tmp_path / "out", **{f"source_{option}": value})
    with pytest.raises(InputError, match=f"--{option} '{value}' has no effect"):
        api.inspect(path, **{option: value})


@pytest.mark.parametrize(
    ("dtype", "nodata", "cell"),
    [("float32", -3.4e38, -3.4028235e38), ("float32", -3.40282e38, -3.4028235e38), ("float64", -9999, -9999.0001)],
)
def test_approximate_nodata_is_missing(dtype, nodata, cell):
    result = OverlayRun(Raster(np.array([[1, cell]], dtype), nodata=nodata), Raster(np.ones((1, 2), "uint8")))
    assert result.cells == {("1", "1"): 100}


def make_hemispheres(west):
    """Return a global raster that starts at longitude `west`: class 1 is the eastern hemisphere, 2 the western."""
    longitudes = west + 5 + 10 * np.arange(36)
    return Raster(np.tile(1 + longitudes % 360 // 180, (18, 1)).astype("uint8"), Affine(10, 0, west, 0, -10, 90), 4326)


@pytest.mark.parametrize("west", [0, -180, -360])
def test_layers_cover_any_longitude_range(west):
    layer = Layer([box(10, 10, 11, 11), box(-100, 10, -99, 11), box(-1, 10, 1, 11)], ["east", "west", "both"], 4326)
    expected = dict.fromkeys([("east", "1"), ("west", "2"), ("both", "1"), ("both", "2")], 1.2108e10)
    assert OverlayRun(layer, make_hemispheres(west)).cells == pytest.approx(expected, rel=5e-3)
    points = Layer([Point(10, 10), Point(-100, 10), Point(260, 10)], ["east", "west", "west"], 4326, kind="points")
    assert OverlayRun(points, make_hemispheres(west)).cells == {("east", "1"): 1, ("west", "2"): 2}


def test_rasters_cover_any_longitude_range(monkeypatch):
    monkeypatch.setattr(alignment, "_MIN_SAMPLE_COUNT", 100_000)
    expected = {("1", "1"): 2.55e14, ("2", "2"): 2.55e14}
    assert OverlayRun(make_hemispheres(0), make_hemispheres(-180)).cells == pytest.approx(expected, rel=5e-3)
    for crs in (32630, 3832, 3031):  # across Greenwich, across the 180th meridian, and around the pole
        x = {32630: 500_000, 3832: 3_200_000, 3031: -200_000}[crs]
        projected = Raster(np.ones((40, 40), "uint8"), Affine(1e4, 0, x, 0, -1e4, 200_000), crs)
        expected = OverlayRun(projected, make_hemispheres(-180))
        assert expected.pairing.total_weight == pytest.approx(expected.source.size, rel=5e-3)
        assert OverlayRun(projected, make_hemispheres(0)).cells == pytest.approx(expected.cells, rel=5e-3)
