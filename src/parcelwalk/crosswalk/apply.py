"""Translate a layer, table or raster into the target legend."""

import os
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from parcelwalk.core.command_options import ApplyOptions
from parcelwalk.core.option_fields import validate_keywords
from parcelwalk.core.options import Source
from parcelwalk.core.progress import log
from parcelwalk.crosswalk.class_lookup import Vocabulary
from parcelwalk.crosswalk.stored import StoredCrosswalk
from parcelwalk.errors import InputError, format_names
from parcelwalk.io.read.applicability import create_unused_option_error, reject_unused_reader_options
from parcelwalk.io.read.codes import to_codes
from parcelwalk.io.read.loading import read_table
from parcelwalk.io.read.name_lookup import require_column_index
from parcelwalk.io.read.raster_attributes import read_attribute_table, read_cell_classes
from parcelwalk.io.read.rasters import is_raster, open_raster
from parcelwalk.io.write.layers import get_output_suffix, write_layer
from parcelwalk.io.write.staging import stage_file


@dataclass(frozen=True)
class ApplyResult:
    """The output `path` of `apply`, with counts by outcome. `unit` is "rows" or "cells"."""

    path: Path
    unit: str
    translated: int
    blank: int
    """The number of rows or cells with no source class."""
    without_counterpart: dict[str, int]
    """Counts by class, for source classes of the result that are mapped to no target class."""
    unknown: dict[str, int]
    """Counts by class, for classes that are absent from the result."""

    def __str__(self) -> str:
        lines = [f"Translated {self.translated:,} {self.unit}."]
        if self.blank:
            lines.append(f"Left blank: {self.blank:,} {self.unit} with no class.")
        for counts, reason in ((self.without_counterpart, "has no counterpart"), (self.unknown, "is unknown")):
            if counts:
                classes = format_names((f"{code} ({count:,})" for code, count in Counter(counts).most_common()), 12)
                lines.append(f"Left blank: {sum(counts.values()):,} {self.unit} whose class {reason}: {classes}.")
        return "\n".join([*lines, f"Written: {self.path}"])


def _partition_unmapped_counts(
    unmapped_counts: dict[str, int], source_vocabulary: Vocabulary
) -> tuple[dict[str, int], dict[str, int]]:
    """Split `unmapped_counts` into the classes that are in `source_vocabulary` and those that are not."""
    known_counts = {code: count for code, count in unmapped_counts.items() if code in source_vocabulary.codes}
    return known_counts, {code: count for code, count in unmapped_counts.items() if code not in known_counts}


def _reject_unknown_classes(
    data_codes: Collection[str], known_codes: Collection[str], input_description: str, remediation: str
) -> None:
    """Raise `InputError` if `data_codes` is not empty and is disjoint from `known_codes`."""
    if data_codes and not any(code in known_codes for code in data_codes):
        raise InputError(
            f"{input_description}: the crosswalk contains none of the classes ({format_names(data_codes, 5)}); "
            f"its source classes are {format_names(sorted(known_codes), 5)}. {remediation}."
        )


def _count_cells(raster_path: Path) -> tuple[int, int]:
    """Return the total cell count and the count of cells that are not nodata, for a raster written by `reclassify`."""
    with open_raster(raster_path) as dataset:
        blocks = (dataset.read(1, window=window) for _, window in dataset.block_windows(1))
        return dataset.width * dataset.height, sum(int((block != dataset.nodata).sum()) for block in blocks)


def _apply_to_raster(
    crosswalk: StoredCrosswalk, raster_path: Path, output_path: Path, staged_path: Path, class_column: str | None
) -> ApplyResult:
    """Write the reclassified raster to `staged_path`, which the caller moves to `output_path`.

    With `class_column`, the source classes are read from that column of the raster attribute table.
    """
    from parcelwalk.geometry.raster.writers import reclassify_raster

    source_vocabulary = crosswalk.build_vocabulary("source")
    # Cell values are numeric, so codes lose their leading zeros.
    value_by_code = {code: str(int(code)) if code.isdecimal() else code for code in source_vocabulary.codes}
    mapping = {
        value_by_code[code]: mapped_classes[0][0]
        for code, mapped_classes in crosswalk.get_mapped_classes("source").items()
    }
    known_values = set(value_by_code.values())
    if class_column:
        with open_raster(raster_path) as dataset:
            attributes = read_attribute_table(dataset, raster_path)
        class_by_cell, _ = read_cell_classes(attributes, class_column, raster_path.name, "--class")
        cell_codes = to_codes(pa.array(list(class_by_cell))).to_pylist()
        value_by_cell = {
            cell: value_by_code[code]
            for cell, code in zip(cell_codes, class_by_cell.values(), strict=True)
            if code in value_by_code
        }
        mapping, known_values = (
            {cell: mapping[code] for cell, code in value_by_cell.items() if code in mapping},
            set(value_by_cell),
        )
    unmapped_counts = reclassify_raster(raster_path, mapping, staged_path)
    cell_count, translated_count = _count_cells(staged_path)
    if not translated_count:
        _reject_unknown_classes(unmapped_counts, known_values, raster_path.name, "Pass a raster in the source legend")
    return ApplyResult(
        output_path,
        "cells",
        translated_count,
        cell_count - translated_count - sum(unmapped_counts.values()),
        *_partition_unmapped_counts(unmapped_counts, Vocabulary(known_values)),
    )


def _validate_output_options(data: Source, output_path: Path, *, column: str, crs: str | None) -> None:
    if isinstance(data, str | os.PathLike) and output_path.resolve() == Path(data).resolve():
        raise InputError(f"--out {output_path.name} is the input file. Choose another --out.")
    if column.strip().lower() in ("", "geometry"):
        raise InputError(f"--column cannot be {column!r}. Give the new column another name.")
    is_tiff = output_path.suffix.lower() in (".tif", ".tiff")
    if not is_raster(data):
        if is_tiff:
            raise InputError(
                f"{output_path.name}: GeoTIFF output requires raster input. Pass an unzipped raster as the data."
            )
        get_output_suffix(output_path)
    elif not is_tiff:
        raise InputError(f"{output_path.name}: a raster is written as GeoTIFF. Use the suffix .tif for --out.")
    elif crs:
        raise InputError(f"--crs {crs} applies only to layers: a raster keeps its grid and CRS. Omit --crs.")


@validate_keywords(ApplyOptions)
def apply(
    result: str | os.PathLike[str],
    data: Source,
    *,
    class_column: str | None = None,
    out: str | Path,
    column: str = "target",
    layer: str | None = None,
    crs: str | None = None,
    encoding: str | None = None,
    overwrite: bool = False,
) -> ApplyResult:
    """Copy `data` with three more columns: each row's most probable target class, its label and its probability.

    The probability is the share of the source class that `match` observed in that target class. A result of `align` has
    no shares, so its `score` is written. A raster is reclassified to a GeoTIFF.

        apply("result", "parcels.gpkg", class_column="use", out="translated.gpkg")

    Args:
        result: A result of `match` or `align`, or a province directory.
        data: The layer, table or raster to translate.
        class_column: The source class column of `data`, or of a raster's attribute table.
        out: The output file. Its suffix selects the format.
        column: The name of the new target class column.
        layer: The layer or sheet of `data` to read.
        crs: The coordinate reference system of a layer.
        encoding: The text encoding of `data`. Detected by default.
        overwrite: Whether to replace an existing `out`.

    Returns:
        The output path, and the counts of translated and untranslated rows or cells.
    """
    crosswalk, out = StoredCrosswalk.from_result(result), Path(out)
    _validate_output_options(data, out, column=column, crs=crs)
    reject_unused_reader_options(data, layer=layer, encoding=encoding)
    if is_raster(data):
        table_options = {"--layer": layer, "--encoding": encoding}
        for label, value in (table_options | {"--column": None if column == "target" else column}).items():
            if value is not None:
                raise create_unused_option_error(label, value, f"{Path(data).name} is a raster")
    with stage_file(out, replace=overwrite) as staged_path:
        if is_raster(data):
            return _apply_to_raster(crosswalk, Path(data), out, staged_path, class_column)
        requested_columns = [class_column] if class_column else []
        loaded = read_table(
            data, optional=requested_columns, geometry=True, layer=layer, crs=crs, encoding=encoding, option_prefix="--"
        )
        table = loaded.table
        if crs and "geometry" not in table.column_names:
            raise create_unused_option_error("--crs", crs, f"{loaded.name} has no geometry")
        if class_column is None:
            raise InputError(
                f"{loaded.name}: name its class column with --class. Choose from: {format_names(table.column_names)}."
            )
        source_vocabulary, target_vocabulary = (
            crosswalk.build_vocabulary("source"),
            crosswalk.build_vocabulary("target"),
        )
        codes = source_vocabulary.resolve_codes(
            table.column(require_column_index(class_column, table.column_names, loaded.name))
        )
        best_target_by_code = {
            code: mapped_classes[0] for code, mapped_classes in crosswalk.get_mapped_classes("source").items()
        }
        mapping_indices = pc.index_in(codes, pa.array(list(best_target_by_code), pa.string()))
        measure = "probability" if "total" in crosswalk.summary else "score"
        new_columns = {
            column: pa.array([code for code, _ in best_target_by_code.values()], pa.string()),
            f"{column}_label": pa.array(
                [target_vocabulary.get_label(code) for code, _ in best_target_by_code.values()], pa.string()
            ),
            measure if column == "target" else f"{column}_{measure}": pa.array(
                [probability for _, probability in best_target_by_code.values()], pa.float64()
            ),
        }
        if conflicting_columns := [name for name in table.column_names if name.lower() in map(str.lower, new_columns)]:
            raise InputError(
                f"{loaded.name} already has the column {format_names(conflicting_columns)}. "
                f"Name the new one with --column."
            )
        counts = {entry["values"]: entry["counts"] for entry in pc.value_counts(codes.drop_null()).to_pylist()}
        _reject_unknown_classes(
            counts, source_vocabulary.codes, f"{loaded.name}, {class_column}", "Name the right column with --class"
        )
        for name, values in new_columns.items():
            table = table.append_column(name, values.take(mapping_indices))
        write_layer(staged_path, table, crs=loaded.crs)
    for reason, count in loaded.dropped.items():
        log.warning("%s: %s rows are not copied (%s).", loaded.name, f"{count:,}", reason)
    unmapped_counts = {code: count for code, count in counts.items() if code not in best_target_by_code}
    return ApplyResult(
        out,
        "rows",
        len(mapping_indices) - mapping_indices.null_count,
        codes.null_count,
        *_partition_unmapped_counts(unmapped_counts, source_vocabulary),
    )
