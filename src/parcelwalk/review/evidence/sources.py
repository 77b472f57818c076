"""Open the `--evidence` files, and detect the kind of each from its header. No file is read in full."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow.parquet as pq

from parcelwalk.core.options import MatchOptions, Source
from parcelwalk.core.progress import log
from parcelwalk.core.records import Inputs
from parcelwalk.core.transforms import are_datums_unrelated
from parcelwalk.errors import InputError, format_names
from parcelwalk.ingest.validation import IdParser
from parcelwalk.io.read.base import InputFile, Part, ReadOptions
from parcelwalk.io.read.crs import find_out_of_range_coordinate
from parcelwalk.io.read.datasets import (
    Dataset,
    get_source_name,
    open_part,
    open_parts,
    resolve_files,
    select_table_parts,
)
from parcelwalk.io.read.files import get_format
from parcelwalk.io.read.name_lookup import find_column_index
from parcelwalk.io.write.staging import create_temporary_directory
from parcelwalk.korea.bulk_text import open_bulk_text
from parcelwalk.korea.products import ColumnSamples, detect_product
from parcelwalk.korea.registers import REGISTER_HEADER_NAMES, RegisterLayout, detect_register
from parcelwalk.review.evidence.classified_map import MAP_NAME, PREDICTIONS_NAME, find_classification_file
from parcelwalk.review.mismatches import get_geometry_side


@dataclass(frozen=True)
class GenericEvidence:
    """A table or layer that is no known register."""

    dataset: Dataset
    key_column: str | None
    is_polygon_layer: bool

    def is_overlaid(self, inputs: Inputs) -> bool:
        """Return whether the join is spatial. That is preferred, because a layer's own ids may share the key's name."""
        geometry_side = get_geometry_side(inputs)
        return self.is_polygon_layer and bool(geometry_side and geometry_side.crs and self.dataset.crs)


@dataclass(frozen=True)
class Evidence:
    """The opened evidence, by kind."""

    building_parts: dict[Part, RegisterLayout] = field(default_factory=dict)
    zone_parts: dict[Part, RegisterLayout] = field(default_factory=dict)
    generic: list[GenericEvidence] = field(default_factory=list)
    classification_paths: list[Path] = field(default_factory=list)
    """The `predictions.parquet` or `landuse.tif` of each `classify` result."""

    @property
    def predictions_path(self) -> Path | None:
        """The predictions of the first classification of parcels."""
        return next((path for path in self.classification_paths if path.name == PREDICTIONS_NAME), None)


@contextmanager
def open_evidence(options: MatchOptions) -> Iterator[Evidence]:
    """Yield `options.evidence`, whose archives stay extracted until exit. Raise `InputError` for an unusable file."""
    evidence = Evidence()
    key_names = tuple(dict.fromkeys(filter(None, (options.source_key, options.key, options.target_key, "key"))))
    read_options = ReadOptions(
        columns=(*key_names, *REGISTER_HEADER_NAMES),
        layer=options.evidence_layer,
        encoding=options.evidence_encoding,
        legacy_encoding="cp949" if options.profile == "korea" else None,
        option_prefix="--evidence-",
    )
    with create_temporary_directory() as temporary_directory:
        for source in options.evidence:
            if isinstance(source, str | os.PathLike) and (path := find_classification_file(Path(source))):
                if path.name == PREDICTIONS_NAME and "key" not in pq.read_schema(path).names:
                    raise InputError(f"{path.parent.name}: its predictions have no parcel ids. Classify with --key.")
                evidence.classification_paths.append(path)
                continue
            parts = _open_source(source, read_options, temporary_directory)
            layouts = {part: layout for part in parts if (layout := detect_register(part))}
            for part, layout in layouts.items():
                _reject_rounded_ids(part, layout.column_indices.get("고유번호"))
                (evidence.zone_parts if layout.kind == "AL_D155" else evidence.building_parts)[part] = layout
            other_parts = [part for part in parts if part not in layouts]
            if not layouts:
                dataset = Dataset(get_source_name(source), select_table_parts(parts, read_options), read_options)
                evidence.generic.append(_describe_generic(dataset, key_names, is_korean=options.profile == "korea"))
            elif other_parts:
                log.warning(
                    f"{get_source_name(source)}: only its registers are read, and not "
                    f"{format_names((part.name for part in other_parts), 5)}. Give any other table its own --evidence."
                )
        yield evidence


def _open_source(source: Source, options: ReadOptions, temporary_directory: Path) -> list[Part]:
    """Return the parts of `source`. `options.layer` applies only to a single file of a format that has layers."""
    files = resolve_files(source, temporary_directory)
    if not isinstance(files, list):
        return open_parts(files, options, temporary_directory)
    if (
        len(files) == 1
        and files[0].path.suffix.lower() != ".shp"
        and get_format(files[0].path) in ("vector", "workbook")
    ):
        return [open_part(files[0], options, temporary_directory)]
    bulk_parts: dict[InputFile, Part] = {
        file: part for file in files if get_format(file.path) == "text" and (part := open_bulk_text(file, options))
    }
    other_files = [file for file in files if file not in bulk_parts]
    other_parts = open_parts(other_files, replace(options, layer=None), temporary_directory) if other_files else []
    return [*bulk_parts.values(), *other_parts]


def _reject_rounded_ids(part: Part, column_index: int | None) -> None:
    """Raise `InputError` if the first ids in the column at `column_index`, if any, have lost their last digits."""
    if column_index is not None:
        id_parser = IdParser(f"{part.name}: the column {part.columns[column_index]!r}")
        id_parser.parse_ids(part.read_sample([column_index])[0])
        id_parser.reject_float_rounding()


def _describe_generic(dataset: Dataset, key_names: Sequence[str], *, is_korean: bool) -> GenericEvidence:
    """Find the id column and geometry type of `dataset`. Raise `InputError` if it has neither ids nor polygons."""
    part = dataset.parts[0]
    key_indices = [find_column_index(name, part.columns, part.name) for name in key_names]
    if is_korean:
        key_indices.insert(0, detect_product(part, ColumnSamples(part)).column_indices.get("key"))
    key_index = next((index for index in key_indices if index is not None), None)
    key_column = None if key_index is None else part.columns[key_index]
    is_polygon_layer = False
    if part.has_geometry:
        import shapely

        sample = next(dataset.iter_batches(part, {}, geometry=True, batch_size=2000))["geometry"]
        is_polygon_layer = 2 in shapely.get_dimensions(shapely.from_wkb(sample.to_pylist(), on_invalid="fix"))
        if dataset.crs and find_out_of_range_coordinate(sample, dataset.crs):
            raise InputError(f"{part.name}: its CRS is in degrees, and its coordinates are not. Correct its CRS.")
    if not is_polygon_layer:
        _reject_rounded_ids(part, key_index)
    if key_column is None and not is_polygon_layer:
        names = format_names([*key_names, *(["고유번호", "PNU"] if is_korean else [])])
        raise InputError(
            f"{part.name}: --evidence needs a known register, a polygon layer, a classify result, or a table with a "
            f"parcel id column named one of: {names}. Its columns are: {format_names(part.columns, 12)}."
        )
    return GenericEvidence(dataset, key_column, is_polygon_layer)


def validate_evidence(evidence: Evidence, inputs: Inputs) -> None:
    """Raise `InputError` if the ingested `inputs` lack the ids or geometries that a join with `evidence` needs."""
    geometry_side = get_geometry_side(inputs)
    parcel_crs = geometry_side.crs if geometry_side else None
    keyed_names = [part.name for part in (*evidence.building_parts, *evidence.zone_parts)]
    spatial_names: list[str] = []
    for path in evidence.classification_paths:
        (spatial_names if path.name == MAP_NAME else keyed_names).append(path.parent.name)
    for generic in evidence.generic:
        name, crs = generic.dataset.name, generic.dataset.crs
        is_spatial = generic.is_overlaid(inputs) or generic.key_column is None
        (spatial_names if is_spatial else keyed_names).append(name)
        if is_spatial and crs is None:
            raise InputError(f"{name}: it declares no CRS, so it cannot be overlaid. Save it with its CRS.")
        if is_spatial and crs and parcel_crs and are_datums_unrelated(parcel_crs, crs):
            raise InputError(f"{name}: no shift is known between its datum and the parcels'. Save it in their CRS.")
    if (names := keyed_names + spatial_names) and (inputs.mode == "table" or inputs.source.kind == "raster"):
        raise InputError(f"{names[0]}: --evidence describes listed parcels, and {inputs.source.name} has none.")
    if keyed_names and "key" not in inputs.source.columns:
        raise InputError(
            f"{keyed_names[0]} is joined by parcel id, and {inputs.source.name} has no id column. Set --source-key."
        )
    if spatial_names and parcel_crs is None:
        raise InputError(
            f"{spatial_names[0]} is overlaid on the parcels, and {inputs.source.name} has no geometry with a CRS. "
            "Give the parcels as a layer, with --source-crs if it declares none."
        )
