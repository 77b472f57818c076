"""Opening of an input, which may consist of many files, as the parts of one table."""

import filecmp
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from parcelwalk.core.options import Source
from parcelwalk.core.progress import log
from parcelwalk.core.transforms import are_datums_unrelated
from parcelwalk.errors import InputError, format_names
from parcelwalk.io.read.archives import extract_archives
from parcelwalk.io.read.base import BATCH_ROWS, InputFile, Part, ReadOptions
from parcelwalk.io.read.columnar import FramePart, open_parquet
from parcelwalk.io.read.conversion import convert_to_simple_features
from parcelwalk.io.read.crs import parse_crs_option, parse_declared_crs, transform_wkb
from parcelwalk.io.read.delimited import DelimitedPart
from parcelwalk.io.read.files import get_format, list_sidecars, resolve_paths
from parcelwalk.io.read.name_lookup import find_name_indices, normalize_name
from parcelwalk.io.write.tables import MAX_SHEET_ROWS

_COPY_SUFFIX_PATTERN = re.compile(r"( \(\d+\)| - Copy| copy| - 복사본)+$")
"""The suffix that a browser or file manager appends to the stem of a duplicate file."""


def get_source_name(source: Source) -> str:
    """Return the name of `source` for messages."""
    return Path(source).name or str(source) if isinstance(source, str | os.PathLike) else f"the {type(source).__name__}"


def resolve_files(source: Source | list[InputFile], temporary_directory: Path) -> list[InputFile] | Source:
    """Return the data files of the path `source`, extracting archives into `temporary_directory`.

    A DataFrame or a list of `InputFile` is returned unchanged.
    """
    if isinstance(source, str | os.PathLike):
        return _collect_files(source, temporary_directory)
    is_file_list = isinstance(source, list) and source and isinstance(source[0], InputFile)
    if not is_file_list and not (hasattr(source, "iloc") and hasattr(source, "columns")):
        raise InputError(
            f"Cannot read {get_source_name(source)}. Pass a path, a DataFrame or a GeoDataFrame; "
            "a directory or glob for several files."
        )
    return source


def _collect_files(source: str | os.PathLike[str], temporary_directory: Path) -> list[InputFile]:
    """Return the data files of `source`, with archives extracted and duplicate files skipped."""
    files: list[InputFile] = []
    files_by_stem: dict[str, list[InputFile]] = {}
    for file in extract_archives(resolve_paths(source), temporary_directory):
        if get_format(file.path) == "unread":
            raise InputError(
                f"{file.name}: this is an unfinished download, or an archive other than a zip. Unpack or remove it."
            )
        same_stem_files = files_by_stem.setdefault(_COPY_SUFFIX_PATTERN.sub("", file.path.stem), [])
        if original := next(
            (candidate for candidate in same_stem_files if _are_identical_files(file.path, candidate.path)), None
        ):
            log.warning(f"{file.name} is a copy of {original.name}, and is read once.")
        else:
            files.append(file)
            same_stem_files.append(file)
    return files


def _are_identical_files(path: Path, other_path: Path) -> bool:
    pairs = zip([path, *list_sidecars(path)], [other_path, *list_sidecars(other_path)], strict=False)
    return all(filecmp.cmp(*pair, shallow=False) for pair in pairs)


def _detect_format(file: InputFile) -> str:
    """Return the format of `file` from its content if that is conclusive, otherwise from its suffix."""
    if file.path.is_dir():
        return "vector"
    with file.path.open("rb") as stream:
        header = stream.read(512)
    suffix_format = get_format(file.path)
    if not header:
        raise InputError(f"{file.name}: the file is empty. Export or download it again.")
    if header.startswith(b"PAR1"):
        return "parquet"
    if header.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")) and suffix_format != "vector":
        return "workbook"
    is_markup = header.lstrip(b"\xef\xbb\xbf \r\n\t").startswith((b"{", b"<?xml", b"<!", b"<html", b"<OGR", b"<table"))
    if suffix_format == "workbook" and file.path.suffix.lower() == ".xls" and not is_markup:
        return "text"  # many systems export delimited text under this name
    if is_markup and suffix_format in ("text", "workbook"):
        raise InputError(f"{file.name}: this is a web page, XML or JSON under another name. Export the table as CSV.")
    if suffix_format is None:
        is_binary = b"\0" in header and not header.startswith((b"\xff\xfe", b"\xfe\xff"))
        return "vector" if is_markup or is_binary or file.path.suffix.lower() not in ("", ".dat", ".tmp") else "text"
    return "vector" if file.path.suffix.lower() == ".vrt" and b"<VRTDataset" not in header else suffix_format


def open_part(file: InputFile, options: ReadOptions, temporary_directory: Path) -> Part:
    """Return the reader for the format of `file`, with its header parsed according to `options`."""
    file_format = _detect_format(file)
    if file_format == "text":
        return DelimitedPart(file, options, temporary_directory)
    if file_format == "parquet":
        return open_parquet(file)
    if file_format == "workbook":
        from parcelwalk.io.read.workbooks import SheetPart

        return SheetPart(file, options)
    if file_format == "raster":
        raise InputError(f"{file.name}: this is a raster, and a table or layer is needed here. Choose another file.")
    from parcelwalk.io.read.vectors import VectorPart

    return VectorPart(file, options)


def open_parts(source: Source | list[InputFile], options: ReadOptions, temporary_directory: Path) -> list[Part]:
    """Return one part per data file of `source`, extracting archives into `temporary_directory`.

    If there are several files, `options.layer` may select one by name. Unreadable text, JSON and workbook files that
    accompany data in another format are skipped with a warning.
    """
    files = resolve_files(source, temporary_directory)
    if not isinstance(files, list):
        return [FramePart(files)]
    if options.layer and len(files) > 1:
        for names in ([file.path.name for file in files], [file.path.stem for file in files]):
            if indices := find_name_indices(options.layer, names):
                files, options = [files[index] for index in indices], replace(options, layer=None)
                break
        else:
            if all(
                file.path.suffix.lower() == ".shp" or get_format(file.path) in ("text", "parquet") for file in files
            ):
                choices = format_names(file.path.name for file in files)
                raise InputError(
                    f"{files[0].name_chain[0]}: there is no layer {options.layer!r}. Choose from: {choices}."
                )
    files = [file for file in files if get_format(file.path) != "raster"] or files
    parts, errors = [], {}
    for file in files:
        try:
            parts.append(open_part(file, options, temporary_directory))
        except InputError as open_error:
            errors[file] = open_error
    suffixes = {part.file.path.suffix.lower() for part in parts}
    for file, error in errors.items():
        suffix = file.path.suffix.lower()
        is_document = suffix in (".txt", ".json") or get_format(file.path) == "workbook"
        if not parts or not is_document or suffix in suffixes:
            raise error
        log.warning(f"{error} It is assumed to be a document that came with the data, and is not read.")
    return parts


def select_table_parts(parts: Sequence[Part], options: ReadOptions) -> list[Part]:
    """Return the `parts` that form one table, skipping formats in which no part has any of `options.columns`.

    Raises:
        InputError: The parts have different columns, or the same table is present in two formats.
    """

    def has_requested_columns(part: Part) -> bool:
        return any(find_name_indices(name, part.columns) for name in options.columns)

    def get_suffix(part: Part) -> str:
        return part.file.path.suffix.lower()

    data_suffixes = {get_suffix(part) for part in parts if has_requested_columns(part)}
    selected_parts = [part for part in parts if get_suffix(part) in data_suffixes or not data_suffixes]
    for part in parts:
        if data_suffixes and get_suffix(part) not in data_suffixes:
            log.warning(f"{part.name} has none of the columns, and is not read.")
    first_part = selected_parts[0]
    layer_hint = f"{options.option_prefix}layer or " if options.option_prefix else ""
    for part in selected_parts[1:]:
        first_names, part_names = (
            {normalize_name(name): name for name in candidate.columns if name} for candidate in (first_part, part)
        )
        if mismatched_names := [
            name for key, name in (first_names | part_names).items() if (key in first_names) != (key in part_names)
        ]:
            raise InputError(
                f"{part.name}: its columns differ from those of {first_part.name} "
                f"({format_names(mismatched_names, 8)}), so they are not parts of one table. "
                f"Make the columns the same, or choose one file with {layer_hint}a glob."
            )
        if get_suffix(part) != get_suffix(first_part) and any(
            part.file.path.stem == other_part.file.path.stem for other_part in selected_parts if other_part is not part
        ):
            raise InputError(
                f"{part.name}: the same table seems to be there in another format too, and would count twice. "
                + options.format_layer_fix(candidate.file.path.name for candidate in selected_parts)
            )
    return selected_parts


@dataclass
class Dataset:
    """The parts of one table, read sequentially and reprojected to a common CRS."""

    name: str
    parts: list[Part]
    options: ReadOptions
    dropped: Counter[str] = field(default_factory=Counter)

    @property
    def has_geometry(self) -> bool:
        """Whether any part has geometry."""
        return any(part.has_geometry for part in self.parts)

    @cached_property
    def crs(self) -> str | None:
        """The WKT of `options.crs`, or else of the first part's CRS. None if a part with geometry declares no CRS."""
        if self.options.crs:
            return parse_crs_option(self.options.crs, f"{self.options.option_prefix or '--'}crs")
        declared_wkts = [parse_declared_crs(part.crs) for part in self.parts if part.has_geometry]
        return declared_wkts[0] if declared_wkts and all(declared_wkts) else None

    def _normalize_geometry(self, wkb: pa.Array, part_crs: str | None) -> pa.Array:
        """Return `wkb` as simple features in the dataset's CRS, split at the antimeridian."""
        from parcelwalk.io.read.antimeridian import split_wkb

        wkb = convert_to_simple_features(wkb)
        if part_crs and self.crs and part_crs != self.crs:
            wkb = transform_wkb(wkb, part_crs, self.crs)
        return split_wkb(wkb, self.crs) if self.crs else wkb

    def iter_batches(
        self, part: Part, column_indices: Mapping[str, int], *, geometry: bool, batch_size: int = BATCH_ROWS
    ) -> Iterator[dict[str, pa.Array]]:
        """Yield the rows of `part` as arrays by column name, in batches of approximately `batch_size` rows.

        `column_indices` maps each output name to its index in `part`. If `geometry` is True, a `geometry` array holds
        WKB in
        the dataset's CRS. The part's dropped row counts are added to `dropped` after the last batch.
        """
        unique_indices = sorted(set(column_indices.values()))
        part_crs, dataset_crs = (
            (parse_declared_crs(part.crs), self.crs) if geometry and not self.options.crs else (None, None)
        )
        if part_crs and dataset_crs and part_crs != dataset_crs and are_datums_unrelated(part_crs, dataset_crs):
            raise InputError(
                f"{part.name}: no shift is known from its datum to that of {self.parts[0].name}, so the parts could "
                "lie hundreds of metres apart. Save them in one coordinate system."
            )
        row_count = 0
        for batch in part.iter_batches(unique_indices, geometry=geometry, batch_size=batch_size):
            row_count += batch.row_count
            columns = {name: batch.columns[unique_indices.index(index)] for name, index in column_indices.items()}
            if geometry and batch.geometry is None:
                columns["geometry"] = pa.nulls(batch.row_count, pa.binary())
            elif geometry:
                columns["geometry"] = self._normalize_geometry(batch.geometry, part_crs)
            yield columns
        self.dropped += part.dropped
        if row_count == MAX_SHEET_ROWS and (part.separator or part.format == "workbook"):
            log.warning(
                f"{part.name}: its {row_count:,} rows are just as many as a sheet holds. If it was saved from a "
                "spreadsheet, the rest were lost there: use the original."
            )
