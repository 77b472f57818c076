"""`inspect`: profile an input as the reader parses it, without running a match."""

import re
import shlex
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from parcelwalk.core.command_options import InspectOptions
from parcelwalk.core.option_fields import validate_keywords
from parcelwalk.core.options import Source
from parcelwalk.core.progress import log_step
from parcelwalk.errors import InputError, format_names
from parcelwalk.ingest.inspection import SAMPLE_ROWS, ColumnProfile, Inspection, TableProfile
from parcelwalk.ingest.validation import IdParser
from parcelwalk.io.read.applicability import reject_unused_reader_options
from parcelwalk.io.read.arrays import is_numeric_type, to_contiguous_array
from parcelwalk.io.read.base import InputFile, Part, ReadOptions
from parcelwalk.io.read.codes import to_codes
from parcelwalk.io.read.crs import format_crs, parse_declared_crs
from parcelwalk.io.read.datasets import get_source_name, open_parts, resolve_files
from parcelwalk.io.read.geometry_columns import add_column_geometry
from parcelwalk.io.read.name_lookup import deduplicate_names, normalize_name
from parcelwalk.io.read.rasters import is_raster, list_subdatasets, open_raster
from parcelwalk.io.read.wkb_headers import get_geometry_families
from parcelwalk.io.write.staging import create_temporary_directory
from parcelwalk.korea import codes
from parcelwalk.korea.products import ColumnSamples, ProductLayout, detect_product, get_header_names

_ID_HEADER = re.compile(r"(id|key|pnu|bbl|apn|pin|번호|parcel|lot|no|nr|number)$")
_CLASS_HEADER = re.compile(r"use|class|cat|zon|type|code|cover|label|kind|지목|용도|이용")
_MEASUREMENT_PATTERN = r"^(-?\d+\.\d+$|\d{4}-\d\d-\d\d)"
_FREE_TEXT_PATTERN = r"(?s)^.{61}| .* "
_KOREAN_ROLES = {"key": "id (PNU)", "use": "class: land use", "category": "class: land category"}


@validate_keywords(InspectOptions)
def inspect(source: Source, *, layer: str | None = None, encoding: str | None = None) -> Inspection:
    """Return an input's product, encoding, CRS, row count, and likely id and class columns with sample values.

    `source` is a file, zip, directory, glob or DataFrame. `layer` selects a layer or sheet, and `encoding` overrides
    the detected text encoding.

        print(inspect("AL_D194_11680_20260520.zip"))
    """
    reject_unused_reader_options(source, layer=layer, encoding=encoding)
    read_options = ReadOptions(columns=get_header_names(), layer=layer, encoding=encoding, option_prefix="--")
    with log_step("Reading the inputs"), create_temporary_directory() as temporary_directory:
        files = resolve_files(source, temporary_directory)
        rasters = [file for file in files if is_raster(file.path, layer)] if isinstance(files, list) else []
        parts_by_columns: dict[frozenset[str], list[Part]] = {}
        if not isinstance(files, list) or len(rasters) < len(files):
            for part in open_parts(files, read_options, temporary_directory):
                parts_by_columns.setdefault(frozenset(map(normalize_name, part.columns)), []).append(
                    add_column_geometry(part)
                )
        tables = (*map(_profile_table, parts_by_columns.values()), *map(_profile_raster, rasters))
    command = _suggest_command(str(source), tables, read_options) if isinstance(source, str | Path) else None
    return Inspection(get_source_name(source), tables, command)


def _suggest_command(path: str, tables: tuple[TableProfile, ...], read_options: ReadOptions) -> str | None:
    """Return a `match` command line for `path`, or None unless it has two likely class columns."""
    class_columns = tables[0].get_likely_columns("class") if len(tables) == 1 else []
    if any(table.product and len(table.get_likely_columns("class")) == 2 for table in tables):
        options = {"--profile": "korea"}
    elif len(class_columns) > 1:
        options = {"--source-class": class_columns[0], "--target-class": class_columns[1]}
    else:
        return None
    value_by_flag = {
        **options,
        "--source-layer": read_options.layer,
        "--source-encoding": read_options.encoding,
        "--out": "result",
    }
    arguments = (argument for option, value in value_by_flag.items() if value for argument in (option, value))
    return shlex.join(["parcelwalk", "match", path, *arguments])


def _profile_raster(file: InputFile) -> TableProfile:
    if subdatasets := list_subdatasets(file.path):
        description = f"rasters: {', '.join(subdatasets)}"
        return TableProfile(files=(file.name,), format="raster", crs=None, geometry=description, rows=0)
    with open_raster(file.path) as raster:
        wkt = parse_declared_crs(raster.crs.to_wkt() if raster.crs else None)
        geometry = (
            f"raster of {raster.width:,} × {raster.height:,} cells of {raster.res[0]:g} × {raster.res[1]:g}; "
            f"{raster.count} × {raster.dtypes[0]}; nodata {raster.nodata}"
        )
        cell_count = raster.width * raster.height
        return TableProfile(
            files=(file.name,), format=raster.driver, crs=wkt and format_crs(wkt), geometry=geometry, rows=cell_count
        )


def _profile_table(parts: list[Part]) -> TableProfile:
    first_part = parts[0]
    first_batch = next(first_part.iter_batches(range(len(first_part.columns)), geometry=True, batch_size=SAMPLE_ROWS))
    layout = detect_product(first_part, ColumnSamples(first_part))
    columns, error_messages = [], []
    for column_index, (name, values) in enumerate(
        zip(deduplicate_names(first_part.columns), first_batch.columns, strict=True)
    ):
        columns.append(_profile_column(name, to_contiguous_array(values).slice(0, SAMPLE_ROWS), column_index, layout))
        try:
            if columns[-1].role.startswith("id") or _ID_HEADER.search(normalize_name(name)):
                IdParser(f"column {name!r}").parse_ids(values)
        except InputError as error:
            error_messages.append(str(error))
    row_count = sum(batch.row_count for part in parts for batch in part.iter_batches([0] if part.columns else []))
    crs_names = dict.fromkeys(format_crs(wkt) for part in parts if (wkt := parse_declared_crs(part.crs)))
    return TableProfile(
        files=tuple(part.name for part in parts),
        format=first_part.format,
        product=layout.product,
        layer=first_part.layer if first_part.layer != first_part.file.path.stem else None,
        encoding=format_names(dict.fromkeys(part.encoding for part in parts if part.encoding)) or None,
        separator=first_part.separator,
        crs=format_names(crs_names) or None,
        geometry=(format_names(sorted(get_geometry_families(first_batch.geometry))) or "empty")
        if first_batch.geometry is not None
        else None,
        rows=row_count,
        dropped=dict(sum((part.dropped for part in parts), Counter[str]())),
        columns=tuple(columns),
        faults=tuple(error_messages),
    )


def _profile_column(name: str, values: pa.Array, column_index: int, layout: ProductLayout) -> ColumnProfile:
    try:
        present_values = to_codes(values).drop_null()
    except InputError:
        present_values = pa.array([str(value) for value in values.drop_null().to_pylist()], pa.string())
    distinct_values, counts = present_values.value_counts().flatten()
    samples = distinct_values.take(pc.array_sort_indices(counts, order="descending")[:4]).to_pylist()
    if layout.product:
        role = next((text for key, text in _KOREAN_ROLES.items() if layout.column_indices.get(key) == column_index), "")
        code_list = (
            codes.load_land_uses() if layout.column_indices.get("use") == column_index else codes.load_land_categories()
        )
        if role.startswith("class"):
            labels = [
                code_list.labels.get(code_list.get_official_code(text) or "", {}).get("label", text) for text in samples
            ]
            samples = [
                text if text == label else f"{text} ({label})" for text, label in zip(samples, labels, strict=True)
            ]
    elif layout.column_indices.get("key") == column_index:
        role = _KOREAN_ROLES["key"]
    else:
        role = _infer_role(
            normalize_name(name), distinct_values, len(present_values), is_numeric_column=is_numeric_type(values.type)
        )
    return ColumnProfile(
        name,
        role,
        is_numeric_type(values.type),
        len(distinct_values),
        len(values) - len(present_values),
        tuple(samples),
    )


def _infer_role(name: str, distinct_values: pa.Array, row_count: int, *, is_numeric_column: bool) -> str:
    """Return `id`, `class` or an empty string, from a column's `name`, `distinct_values` and non-blank `row_count`."""
    is_measurement = re.search("area|len|value|price|year|date|면적", name)
    if (
        len(distinct_values) < 2
        or is_measurement
        or pc.match_substring_regex(distinct_values, _MEASUREMENT_PATTERN).true_count
    ):
        return ""
    is_free_text = pc.match_substring_regex(distinct_values, _FREE_TEXT_PATTERN).true_count
    if (
        not is_free_text
        and len(distinct_values) > (0.3 if _ID_HEADER.search(name) or len(distinct_values) > 1000 else 0.9) * row_count
    ):
        return "class" if _CLASS_HEADER.search(name) and row_count < 100 else "id"
    max_class_count = 1000 if _CLASS_HEADER.search(name) else 30 if is_numeric_column else 300
    return "class" if len(distinct_values) <= max_class_count and not _ID_HEADER.search(name) else ""
