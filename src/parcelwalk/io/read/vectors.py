"""Reader of vector layers through GDAL."""

import codecs
import json
import re
import shutil
import tempfile
import threading
import warnings
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyogrio
import pyogrio.raw
from pyogrio.errors import DataLayerError, DataSourceError
from pyogrio.util import vsi_path

from parcelwalk.errors import InputError, format_names
from parcelwalk.io.read import encodings, shapefiles
from parcelwalk.io.read.arrays import is_string_type, map_distinct_values
from parcelwalk.io.read.base import BATCH_ROWS, Batch, InputFile, Part, ReadOptions
from parcelwalk.io.read.conversion import polygonize_closed_lines
from parcelwalk.io.read.name_lookup import find_name_indices
from parcelwalk.io.read.offline import GDAL_SETTINGS, reject_external_references
from parcelwalk.io.read.wkb_headers import to_binary_array

_NO_TYPE_INFERENCE_OPTIONS = {"OGR_GEOJSON_DATE_AS_STRING": "YES", "GML_FIELDTYPES": "ALWAYS_STRING"}
"""With type inference, GDAL parses the id `12-01-03` as a date, and the class `1.10` as the number 1.1."""
_TYPE_INFERRING_DRIVERS = ("TopoJSON", "GeoJSONSeq")
_QGIS_TABLES = {"layer_styles", "qgis_projects"}
"""Tables that QGIS adds to a GeoPackage."""


class _SharedGdalConfig:
    """Sets GDAL's process-wide options while any thread is reading, and then restores the previous values."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._reader_count = 0
        self._previous_options: dict[str, Any] = {}

    def __enter__(self) -> None:
        with self._lock:
            if not self._reader_count:
                reader_options = GDAL_SETTINGS | _NO_TYPE_INFERENCE_OPTIONS
                self._previous_options = {name: pyogrio.get_gdal_config_option(name) for name in reader_options}
                pyogrio.set_gdal_config_options(reader_options)
            self._reader_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._reader_count -= 1
            if not self._reader_count:
                pyogrio.set_gdal_config_options(self._previous_options)


_GDAL_CONFIG = _SharedGdalConfig()

_IGNORED_WARNINGS = (
    r"Measured \(M\) geometry types",  # measures are not used
    "One or several characters couldn't be converted",  # the field width truncated a character
    "Several features with id",  # only GDAL's feature ids change
    "Non closed ring detected",
    ".* rings with invalid winding order",
)
warnings.filterwarnings("ignore", "|".join(_IGNORED_WARNINGS))


def _is_truncated(path: Path) -> bool:
    """Return True if an XML or JSON Lines file is truncated, which GDAL does not report."""
    with path.open("rb") as file:
        header = file.read(1 << 16)
        file.seek(max(path.stat().st_size - (1 << 22), 0))
        tail = file.read().rstrip()
    if root_element := re.match(rb"(?:\xef\xbb\xbf)?(?:\s|<\?.*?\?>|<!--.*?-->)*+<([\w:.-]+)", header, re.DOTALL):
        return not re.search(rb"</%b\s*>" % re.escape(root_element[1]), tail)
    if path.suffix.lower() in (".geojsonl", ".geojsons") and b"\n" in tail:
        try:
            json.loads(tail[max(tail.rfind(b"\x1e") + 1, tail.rfind(b"\n{") + 1) :])
        except ValueError:
            return True
    return False


class VectorPart(Part):
    """One layer of a vector dataset."""

    def __init__(self, file: InputFile, options: ReadOptions) -> None:
        super().__init__(file)
        self._read_options = options
        self._open_options: dict[str, Any] = {}
        self._dbf_record_count: int | None = None
        self._path = file.path if vsi_path(file.path) == str(file.path) else self._create_symlinks(file.path)
        reject_external_references(file.path, self.name)
        if file.path.is_file() and _is_truncated(file.path):
            raise InputError(f"{self.name}: the file is truncated. Copy or download it again.")
        if file.path.suffix.lower() in (".shp", ".dbf"):
            dbf = shapefiles.validate_shapefile(file)
            self._dbf_record_count = dbf.record_count
            self.encoding = shapefiles.detect_dbf_encoding(file, dbf, options)
            self._open_options = {"encoding": self.encoding.upper().replace("ISO8859", "ISO-8859").replace("_", "-")}
            if dbf.has_long_integers:
                self._open_options["ADJUST_TYPE"] = "YES"
        elif file.path.suffix.lower() in (".gml", ".xml"):
            self._open_options = {"WRITE_GFS": "NO"}
        with self._use_gdal():
            self.layer = self._select_layer()
            info = pyogrio.read_info(self._path, layer=self.layer, **self._open_options)
        self.format = info["driver"]
        self.crs = info["crs"]
        self.has_geometry = info["geometry_type"] is not None
        self._declared_row_count = info["features"]
        self.columns = list(info["fields"])
        self._field_count = len(self.columns)
        if (
            (fid_column := info["fid_column"])
            and find_name_indices(fid_column, options.columns)
            and fid_column not in self.columns
        ):
            self.columns.append(fid_column)  # a table's primary key, such as OBJECTID, is not among GDAL's fields
        for name, field_type in zip(info["fields"], info["ogr_types"], strict=True):
            if (
                self.format in _TYPE_INFERRING_DRIVERS
                and field_type in ("OFTDate", "OFTTime")
                and find_name_indices(name, options.columns)
            ):
                raise InputError(
                    f"{self.name}: in this format, values of {name!r} are taken for dates or times, and rewritten. "
                    "Export the layer from its source as GeoJSON or a GeoPackage."
                )

    def _create_symlinks(self, path: Path) -> Path:
        """Return a symlink to `path` with a safe name, and link its sidecars. pyogrio parses `a!b` as a URI for `b`."""
        directory = Path(tempfile.mkdtemp(prefix="parcelwalk-"))
        weakref.finalize(self, shutil.rmtree, directory, ignore_errors=True)
        for sibling in path.parent.iterdir():
            if sibling.name.startswith(f"{path.stem}."):
                (directory / f"layer{sibling.name.removeprefix(path.stem)}").symlink_to(sibling.absolute())
        return directory / f"layer{path.suffix}"

    @contextmanager
    def _use_gdal(self) -> Iterator[None]:
        """Apply the reader's GDAL options, and translate read errors to `InputError`."""
        try:
            with _GDAL_CONFIG:
                yield
        except UnicodeDecodeError:
            raise InputError(f"{self.name}: the names in it are not UTF-8. Export it again, as UTF-8.") from None
        except (DataSourceError, DataLayerError, OSError, pa.ArrowInvalid) as error:
            cause = str(error).replace(str(self._path), self.file.path.name).split(";")[0].rstrip(". ")
            raise InputError(
                f"{self.name}: the file is truncated, damaged or of an unknown format ({cause}). "
                "Copy or export it again."
            ) from None

    def _select_layer(self) -> str:
        if self._dbf_record_count is not None and not self._read_options.layer:
            return self._path.stem
        names = [str(name) for name, _ in pyogrio.list_layers(self._path)]
        if self._read_options.layer:
            for index in find_name_indices(self._read_options.layer, names):
                return names[index]
            raise InputError(
                f"{self.name}: there is no layer {self._read_options.layer!r}. Choose from: {format_names(names)}."
            )
        names = [name for name in names if name not in _QGIS_TABLES]
        if not names:
            raise InputError(f"{self.name}: there is no vector layer or table in it. Choose another file.")
        if len(names) > 1:
            raise InputError(f"{self.name}: there are several layers. {self._read_options.format_layer_fix(names)}")
        return names[0]

    def iter_batches(
        self, column_indices: Sequence[int], *, geometry: bool = False, batch_size: int = BATCH_ROWS
    ) -> Iterator[Batch]:
        self.dropped.clear()
        geometry, row_count = geometry and self.has_geometry, 0
        requested_names = {self.columns[index].lower() for index in column_indices}
        with (
            self._use_gdal(),
            pyogrio.raw.open_arrow(
                self._path,
                layer=self.layer,
                columns=[name for name in self.columns if name.lower() in requested_names],  # GDAL ignores case
                read_geometry=geometry,
                return_fids=True,
                batch_size=min(batch_size, BATCH_ROWS // 2 if geometry else batch_size),
                use_pyarrow=True,
                **self._open_options,
            ) as (metadata, reader),
        ):
            stream_indices = [self._get_stream_index(reader.schema, index) for index in column_indices]
            for batch in reader:
                row_count += batch.num_rows
                wkb = self._extract_wkb(batch, metadata) if geometry else None
                yield Batch(
                    batch.num_rows, [self._normalize_column(batch.column(index)) for index in stream_indices], wkb
                )
            if not row_count:
                empty_columns = [
                    self._normalize_column(pa.nulls(0, reader.schema.field(index).type)) for index in stream_indices
                ]
                yield Batch(0, empty_columns, pa.array([], pa.binary()) if geometry else None)
        if self._dbf_record_count is not None and row_count < self._dbf_record_count:
            self.dropped["marked as deleted"] = self._dbf_record_count - row_count
        elif row_count < self._declared_row_count:
            raise InputError(
                f"{self.name}: the file is truncated: {row_count:,} of its {self._declared_row_count:,} rows "
                "can be read. Copy or download it again."
            )

    def _get_stream_index(self, stream_schema: pa.Schema, column_index: int) -> int:
        """Return the index of a column in `stream_schema`.

        The feature id is first and the geometry last, and a field may have the same name as either.
        """
        name = self.columns[column_index]
        matching_indices = [
            index for index, field_name in enumerate(stream_schema.names) if index and field_name == name
        ]
        return matching_indices[self.columns[:column_index].count(name)] if column_index < self._field_count else 0

    def _extract_wkb(self, batch: pa.RecordBatch, metadata: dict[str, Any]) -> pa.Array:
        wkb = to_binary_array(
            batch.column(max(batch.schema.get_all_field_indices(metadata["geometry_name"] or "wkb_geometry")))
        )
        return polygonize_closed_lines(wkb) if self.format == "DXF" else wkb

    def _normalize_column(self, values: pa.Array) -> pa.Array:
        """Decode strings that are not valid UTF-8, and restore the codes that GDAL replaces by domain descriptions."""
        if pa.types.is_dictionary(values.type):
            return values.indices
        if is_string_type(values.type):
            try:
                values.validate(full=True)
            except pa.ArrowInvalid:
                return map_distinct_values(values.cast(pa.binary()), self._decode_value)
        return values

    def _decode_value(self, value: bytes) -> str:
        """Decode `value`. In a shapefile, drop a final character that the field width truncated."""
        encoding = self.encoding or encodings.resolve_encoding(self._read_options.encoding or "utf-8", self.name)
        try:
            return codecs.getincrementaldecoder(encoding)().decode(value, final=self._dbf_record_count is None)
        except UnicodeDecodeError:
            raise encodings.build_decode_error(self.name, encoding, value, self._read_options) from None
