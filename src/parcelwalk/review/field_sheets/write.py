"""Write parcels as a field sheet: with columns to fill in, drop-downs, a map link and translated headings."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from parcelwalk.ingest.profile import LOCALITY_COLUMN, LOT_COLUMN
from parcelwalk.io.read.name_lookup import normalize_name
from parcelwalk.io.write.forms import Form, add_coded_value_domain
from parcelwalk.io.write.layers import NON_SPATIAL_SUFFIXES, get_output_suffix, make_unique_name, write_layer
from parcelwalk.io.write.tables import write_workbook
from parcelwalk.review.field_sheets.locations import build_map_urls, compute_coordinates
from parcelwalk.review.field_sheets.translations import (
    KEY_BACKUP_PREFIX,
    LANGUAGES,
    OUTCOME_LABELS,
    Language,
    get_heading,
)
from parcelwalk.schemas.inspections import FORM_COLUMNS, WORKLIST_COLUMNS

_INPUT_WIDTHS = dict(zip((column.name for column in FORM_COLUMNS), (14, 15, 12, 30), strict=True))
_FORM_SUFFIXES = (".xlsx", ".gpkg")
_LEADING_COLUMNS = (
    *("key", LOCALITY_COLUMN, LOT_COLUMN, "source_label", "target_label", "reason", "case_type", "map_url"),
    *("last_outcome", *_INPUT_WIDTHS),
)
"""In `_FORM_SUFFIXES`, these columns come first, so that an inspector sees them without scrolling."""


def _rename_reserved_columns(table: pa.Table, language: Language) -> pa.Table:
    """Prefix `kept_` to a column of the user's whose name is the heading of another column.

    The outcome's heading is reserved in every language, because `record` detects the language by it.
    """
    added_names = [column.name for column in WORKLIST_COLUMNS.columns if column.name != "last_outcome"]
    headings = {*added_names, *(get_heading(name, language) for name in (*added_names, "last_outcome"))}
    headings |= {get_heading("outcome", candidate) for candidate in LANGUAGES}
    headings |= {
        heading
        for name in (*table.column_names, "longitude", "latitude")
        if (heading := get_heading(name, language)) != name
    }
    reserved_names = set(map(normalize_name, headings))
    return table.rename_columns(
        [
            make_unique_name(f"kept_{name}", table.column_names)
            if name != "last_outcome" and normalize_name(name) in reserved_names
            else name
            for name in table.column_names
        ]
    )


def _build_columns(table: pa.Table, crs: str | None, suffix: str, language: Language) -> pa.Table:
    """Return `table` with the columns of `WORKLIST_COLUMNS`, and with coordinates for geometry in a tabular format."""
    is_tabular = suffix in NON_SPATIAL_SUFFIXES
    columns = dict(zip(table.column_names, table.columns, strict=True))
    geometries, last_outcomes = columns.pop("geometry", None), columns.pop("last_outcome", None)
    coordinates = {} if geometries is None else compute_coordinates(geometries, crs, should_warn=is_tabular)
    if is_tabular:
        for name, values in coordinates.items():
            columns[make_unique_name(name, columns)] = values
    if (map_urls := build_map_urls(table, coordinates)).null_count < table.num_rows:
        columns["map_url"] = map_urls
    if last_outcomes is not None:
        labels = OUTCOME_LABELS["en" if suffix == ".gpkg" else language]  # A GeoPackage's domain holds the labels.
        columns["last_outcome"] = pa.array(labels.values()).take(pc.index_in(last_outcomes, pa.array(list(labels))))
    columns |= {name: pa.nulls(table.num_rows, pa.string()) for name in _INPUT_WIDTHS}
    if suffix in _FORM_SUFFIXES:
        columns["inspected_on"] = pa.nulls(table.num_rows, pa.date32())
        columns = {name: columns[name] for name in _LEADING_COLUMNS if name in columns} | columns
    if is_tabular:
        columns["key_backup"] = pc.binary_join_element_wise(KEY_BACKUP_PREFIX, table["key"].cast(pa.string()), "")
    elif geometries is not None:
        columns["geometry"] = geometries
    return pa.table(columns)


def _translate_headings(table: pa.Table, language: Language) -> pa.Table:
    return table.rename_columns([get_heading(name, language) for name in table.column_names])


def write_field_sheet(
    path: Path,
    table: pa.Table,
    *,
    crs: str | None,
    language: Language = "en",
    title: str = "Mismatches",
    sheets: Mapping[str, pa.Table] | None = None,
) -> None:
    """Write `table` to `path` with the columns that `record` reads back, in the format that its suffix selects.

    Args:
        path: The output file.
        table: The parcels, with `key`, `source` and `target`, and optionally `last_outcome` and WKB `geometry`.
        crs: The CRS of `geometry`.
        language: The language of the headings and the outcomes.
        title: The name of the sheet that holds `table`, for a workbook only.
        sheets: Additional tables by sheet name, for a workbook only.
    """
    suffix, labels = get_output_suffix(path), OUTCOME_LABELS[language]
    table = _build_columns(_rename_reserved_columns(table, language), crs, suffix, language)
    headings = {name: get_heading(name, language) for name in table.column_names}
    if suffix == ".xlsx":
        form = Form(
            input_widths={headings[name]: width for name, width in _INPUT_WIDTHS.items()},
            choices={headings["outcome"]: labels.values()},
            link_columns=[headings["map_url"]] if "map_url" in headings else [],
            wrapped_columns=[headings["reason"]]
            if "reason" in headings and table["reason"].type == pa.string()
            else [],
        )
        translated_sheets = {
            get_heading(name, language): _translate_headings(rows, language)
            for name, rows in {title: table, **(sheets or {})}.items()
        }
        write_workbook(path, translated_sheets, form=form)
        return
    write_layer(path, _translate_headings(table, language), crs=crs)
    if suffix == ".gpkg":
        outcome_headings = [headings[name] for name in ("last_outcome", "outcome") if name in headings]
        add_coded_value_domain(path, "outcome", outcome_headings, labels)
