"""Data entry forms: drop-downs, input cells and hyperlinks in a workbook, and coded-value domains in a GeoPackage."""

import sqlite3
from collections.abc import Callable, Collection, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

_MAX_HYPERLINKS = 65_530
"""Excel's limit per sheet. URLs below this row are written as text."""
_INPUT_FORMAT = {"bg_color": "#FFF6D5", "border": 1, "border_color": "#D9D9D9"}
_LINK_WIDTH = 14
_WRAPPED_WIDTH = 60
_MAX_WRAPPED_LINES = 5
_LINE_HEIGHT = 15

_SCHEMA_EXTENSION_DDL = """
create table if not exists gpkg_extensions (
    table_name TEXT, column_name TEXT, extension_name TEXT NOT NULL, definition TEXT NOT NULL, scope TEXT NOT NULL,
    constraint ge_tce unique (table_name, column_name, extension_name));
create table if not exists gpkg_data_columns (
    table_name TEXT NOT NULL, column_name TEXT NOT NULL, name TEXT, title TEXT, description TEXT, mime_type TEXT,
    constraint_name TEXT, constraint pk_gdc primary key (table_name, column_name),
    constraint gdc_tn unique (table_name, name));
create table if not exists gpkg_data_column_constraints (
    constraint_name TEXT NOT NULL, constraint_type TEXT NOT NULL, value TEXT, min NUMERIC, min_is_inclusive BOOLEAN,
    max NUMERIC, max_is_inclusive BOOLEAN, description TEXT,
    constraint gdcc_ntv unique (constraint_name, constraint_type, value));
delete from gpkg_extensions where extension_name = 'gpkg_schema';
insert into gpkg_extensions
    select name, null, 'gpkg_schema', 'http://www.geopackage.org/spec/#extension_schema', 'read-write'
    from sqlite_schema where name in ('gpkg_data_columns', 'gpkg_data_column_constraints');
"""
"""The tables of the GeoPackage standard's Schema extension, which pyogrio has no interface for."""


@dataclass(frozen=True, kw_only=True)
class Form:
    """The columns of a sheet that are filled in, and those that are hyperlinks."""

    input_widths: Mapping[str, int]
    """The width in characters of each input column."""
    choices: Mapping[str, Collection[str]]
    """The values of the drop-down, for each input column that has one."""
    link_columns: Collection[str]
    wrapped_columns: Collection[str]
    """The columns of prose, which wrap so that no text is hidden."""


def add_worksheet_form(workbook: Any, sheet: Any, table: pa.Table, form: Form) -> dict[int, Callable[..., object]]:
    """Format the input columns of the XlsxWriter `sheet`. Return a cell writer for each link column, by index."""
    for name, width in form.input_widths.items():
        index, is_date = table.column_names.index(name), pa.types.is_date(table[name].type)
        # The text format stops Excel from converting a note such as `1-2` to a date.
        cell_format = workbook.add_format(_INPUT_FORMAT | {"num_format": "yyyy-mm-dd" if is_date else "@"})
        sheet.set_column(index, index, width, cell_format)
        if name in form.choices:
            validation = {"validate": "list", "source": list(form.choices[name])}
            sheet.data_validation(1, index, max(table.num_rows, 1), index, validation)
    for index in map(table.column_names.index, form.wrapped_columns):
        sheet.set_column(index, index, _WRAPPED_WIDTH, workbook.add_format({"text_wrap": True}))
    # LibreOffice does not fit the row height to wrapped text when it opens a file.
    max_length = max((pc.max(pc.binary_length(table[name])).as_py() or 0 for name in form.wrapped_columns), default=0)
    sheet.set_default_row(_LINE_HEIGHT * min(max_length // _WRAPPED_WIDTH + 1, _MAX_WRAPPED_LINES))
    sheet.freeze_panes(1, 1)
    link_format = workbook.add_format({"hyperlink": True, "align": "fill"})

    def write_link(row_index: int, column_index: int, url: str, _: object) -> None:
        write_cell = sheet.write_url if row_index <= _MAX_HYPERLINKS else sheet.write_string
        write_cell(row_index, column_index, url, link_format)

    link_indices = [table.column_names.index(name) for name in form.link_columns]
    for index in link_indices:
        sheet.set_column(index, index, _LINK_WIDTH)
    return dict.fromkeys(link_indices, write_link)


def add_coded_value_domain(path: Path, name: str, columns: Collection[str], labels: Mapping[str, str]) -> None:
    """Give `columns` of the only layer in the GeoPackage `path` the domain `name`, with `labels` by stored code.

    QGIS and QField show it as a drop-down. It adds no trigger, so the file stays safe to synchronize.
    """
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.executescript(_SCHEMA_EXTENSION_DDL)
        connection.executemany(
            "insert into gpkg_data_column_constraints (constraint_name, constraint_type, value, description) "
            "values (?, 'enum', ?, ?)",
            [(name, code, label) for code, label in labels.items()],
        )
        connection.executemany(
            "insert into gpkg_data_columns (table_name, column_name, constraint_name) "
            "select table_name, ?, ? from gpkg_contents",
            [(column, name) for column in columns],
        )
