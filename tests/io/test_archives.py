import http.server
import io
import json
import tempfile
import threading
import zipfile

import numpy as np
import pyogrio
import pytest
import rasterio

from parcelwalk.errors import InputError
from parcelwalk.io.read import archives
from parcelwalk.io.read.loading import read_table
from parcelwalk.io.read.rasters import open_raster


def build_zip(members):
    sink = io.BytesIO()
    with zipfile.ZipFile(sink, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return sink.getvalue()


def read_lot_column(source, **options):
    return read_table(source, ["lot"], **options).table["lot"].to_pylist()


@pytest.fixture(autouse=True)
def verify_temporary_files_removed(tmp_path_factory, monkeypatch):
    temporary_directory = tmp_path_factory.mktemp("temporary")
    monkeypatch.setattr(tempfile, "tempdir", str(temporary_directory))
    yield
    assert not list(temporary_directory.iterdir())


def test_parts_in_directories_and_nested_archives(write_text_file):
    nested_archive = build_zip(
        {"a(10).csv": "lot,use\n10,a\n", "a(2).csv": "USE;LOT\na;2\n", "a.csv": "lot,use\n1,a\n"}
    )
    ignored_members = {
        "__MACOSX/._a.csv": "x",
        "readme.txt": "x",
        "terms.pdf": "x",
        "columns.txt": "The lot is a number.",
    }
    assert read_lot_column(
        write_text_file(build_zip({"directory\\inner.zip": nested_archive, **ignored_members}), "outer.zip")
    ) == ["1", "2", "10"]


def test_globs_directories_and_duplicate_files(write_text_file, tmp_path):
    (
        write_text_file("lot\n1\n", "in/a.csv"),
        write_text_file("lot\n1\n", "in/a (1).csv"),
        write_text_file("lot\n2\n", "in/more/b.csv"),
    )
    write_text_file(build_zip({"a.csv": "lot\n1\n"}), "in/a.zip")
    assert read_lot_column(tmp_path / "in") == ["1", "2"]
    assert read_lot_column(tmp_path / "in/**/b*.csv") == read_lot_column(tmp_path / "in", layer="b") == ["2"]


def test_cp949_member_names(write_text_file):
    content = build_zip({"XXXX.csv": "lot\n1\n", "b.csv": "lot\n2\n"}).replace(b"XXXX", "토지".encode("cp949"))
    assert read_lot_column(write_text_file(content, "a.zip"), layer="토지") == ["1"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            build_zip({"a.csv": "lot,use\n1,a\n", "b.csv": "lot,zone\n1,a\n"}),
            "b.csv in a.zip: its columns differ.*use, zone",
        ),
        (build_zip({"a.csv": "lot,use\n1,a\n", "a.tsv": "lot\tuse\n1\ta\n"}), "would count twice"),
        (build_zip({"a.csv": "lot\n1\n"})[:-30], "truncated"),
        (build_zip({"a.pdf": "x"}), "no table"),
        (build_zip({"a.csv": "lot\n1\n", "b.7z": "x"}), "b.7z in a.zip"),
        (build_zip({"../a.csv": "lot\n1\n"}), "leads outside"),
        (build_zip({"b\\..\\..\\a.csv": "lot\n1\n"}), "leads outside"),
        (
            build_zip({"1.zip": build_zip({"2.zip": build_zip({"3.zip": build_zip({"4.zip": build_zip({})})})})}),
            "4 deep",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_archives_are_rejected(write_text_file, content, message):
    with pytest.raises(InputError, match=message):
        read_lot_column(write_text_file(content, "a.zip"))


def test_member_with_absolute_path_is_not_extracted(write_text_file, tmp_path):
    with pytest.raises(InputError, match="leads outside"):
        read_lot_column(write_text_file(build_zip({str(tmp_path / "escaped.csv"): "lot\n1\n"}), "a.zip"))
    assert not (tmp_path / "escaped.csv").exists()


def test_limits_apply_across_nested_archives(write_text_file, monkeypatch):
    monkeypatch.setattr(archives, "RATIO_EXEMPT_BYTES", 3_000_000)
    nested_archive = build_zip({"a.csv": "0" * 2_000_000})
    with pytest.raises(InputError, match="500 times its own size"):
        read_lot_column(write_text_file(build_zip({"a.zip": nested_archive, "b.zip": nested_archive}), "a.zip"))
    monkeypatch.setattr(archives, "MAX_MEMBER_COUNT", 2)
    with pytest.raises(InputError, match="limit of 2 files"):
        read_lot_column(write_text_file(build_zip(dict.fromkeys("abc", "")), "a.zip"))


def test_missing_paths_are_rejected(tmp_path):
    for name, message in (("a.csv", "no such file"), ("*.csv", "no file matches"), ("", "no table")):
        with pytest.raises(InputError, match=message):
            read_lot_column(tmp_path / name)


@pytest.fixture
def server_url():
    """Yield the URL of a loopback test server, and assert that it received no request."""
    requests = []

    class Recorder(http.server.BaseHTTPRequestHandler):
        def handle(self):
            requests.append(self.rfile.readline())

    with http.server.HTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/a"
        server.shutdown()
    assert not requests


def test_url_input_is_rejected(server_url):
    for read in (read_table, open_raster):
        with pytest.raises(InputError, match="never fetched"):
            read(server_url)


@pytest.mark.parametrize("name", ["a.vrt", "a.geojson", "a.gpkg"])
def test_virtual_layer_is_rejected_for_any_suffix(write_text_file, server_url, name):
    source = f"<SrcDataSource>{server_url}</SrcDataSource>"
    with pytest.raises(InputError, match="never followed"):
        read_table(
            write_text_file(f'<OGRVRTDataSource><OGRVRTLayer name="a">{source}</OGRVRTLayer></OGRVRTDataSource>', name)
        )


@pytest.mark.parametrize(("crs_type", "member"), [("link", "href"), ("URL", "url")])
@pytest.mark.parametrize("is_escaped", [False, True])
def test_linked_crs_is_rejected(write_text_file, server_url, crs_type, member, is_escaped):
    feature = {"type": "Feature", "properties": {"type": "link"}, "geometry": None}
    content = {"type": "FeatureCollection", "features": [feature]}
    assert read_table(write_text_file(json.dumps(content), "a.geojson")).table["type"].to_pylist() == ["link"]
    serialized = json.dumps(content | {"crs": {"properties": {member: server_url}, "type": crs_type}})
    if is_escaped:
        serialized = serialized.replace(f'"{crs_type}"', f'"\\u{ord(crs_type[0]):04x}{crs_type[1:]}"').replace(
            '"crs"', '"\\u0063rs"'
        )
    with pytest.raises(InputError, match="never fetched"):
        read_table(write_text_file(serialized, "a.geojson"), geometry=True)


def test_remote_gml_schema_is_not_fetched(write_square_layer, server_url):
    path = write_square_layer("a.gml", {"lot": ["x"]})
    path.with_suffix(".xsd").unlink()
    schema = f"{server_url}?SERVICE=WFS&amp;REQUEST=DescribeFeatureType&amp;TYPENAME=a"
    path.write_text(path.read_text().replace("a.xsd", schema).replace("ogr:FeatureCollection", "wfs:FeatureCollection"))
    assert read_lot_column(path) == ["x"]
    assert pyogrio.get_gdal_config_option("GML_DOWNLOAD_SCHEMA") is None


def test_gml_schema_with_remote_include_is_rejected(write_square_layer, server_url):
    path = write_square_layer("a.gml", {"lot": ["x"]})
    schema = path.with_suffix(".xsd")
    schema.write_text(
        schema.read_text().replace("<xs:import", f'<xs:include schemaLocation="{server_url}"/><xs:import', 1)
    )
    with pytest.raises(InputError, match="never fetched"):
        read_lot_column(path)


def test_vrt_sources_must_be_local(write_text_file, tmp_path, server_url):
    def write_vrt(source, name="a.vrt"):
        band = f'<SimpleSource><SourceFilename relativeToVRT="1">{source}</SourceFilename></SimpleSource>'
        geotransform = "<GeoTransform>0,2,0,0,0,-2</GeoTransform>"
        return write_text_file(
            f'<VRTDataset rasterXSize="1" rasterYSize="1">{geotransform}'
            f"<VRTRasterBand>{band}</VRTRasterBand></VRTDataset>",
            name,
        )

    with rasterio.open(
        tmp_path / "a.tif", "w", "GTiff", 1, 1, 1, "EPSG:5186", rasterio.Affine.scale(2), "uint8"
    ) as file:
        file.write(np.full((1, 1, 1), 7))
    with open_raster(write_vrt("a.tif")) as raster:
        assert raster.read(1).item() == 7
    with pytest.raises(InputError, match="never fetched"):
        open_raster(write_vrt(f"/vsicurl/{server_url}"))
    with pytest.raises(InputError, match="unknown format"):
        open_raster(write_vrt(f"/vsicurl/{server_url}", "b.tif"))
