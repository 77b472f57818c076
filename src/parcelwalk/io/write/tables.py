"""Writers of Parquet, Excel-compatible CSV, XLSX and JSON files."""

import codecs
import datetime
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from parcelwalk.core.progress import log
from parcelwalk.errors import InputError
from parcelwalk.io.write.cell_values import to_scalar_column, to_sheet_column
from parcelwalk.io.write.forms import Form, add_worksheet_form
from parcelwalk.schemas.model import Table

MAX_SHEET_ROWS = 1_048_575
"""Excel's row limit, excluding the header row."""
_MAX_SHEET_COLUMNS = 16_384
_MAX_CELL_LENGTH = 32_767
_NUMBER_PATTERN = r"^-?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?$"


def write_parquet(directory: Path, table: Table, values: Mapping[str, Any] | pa.Table) -> Path:
    """Write `values` to `<directory>/<table.name>.parquet` with the schema of `table`, and return the path."""
    path = directory / f"{table.name}.parquet"
    pq.write_table(table.to_arrow(values), path)
    return path


def read_parquet(directory: Path, table: Table) -> pa.Table:
    """Return the content of `<directory>/<table.name>.parquet`."""
    with pq.ParquetFile(directory / f"{table.name}.parquet") as file:
        return file.read()


def write_json(path: Path, value: object) -> None:
    """Write `value` to `path` as indented UTF-8 JSON. NaN and infinity raise `ValueError`."""
    path.write_text(json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n", "utf-8")


def read_json(path: Path) -> Any:
    """Return the parsed content of the UTF-8 JSON file at `path`."""
    return json.loads(path.read_text("utf-8"))


def escape_formulas(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return `column` with an apostrophe before each string that a spreadsheet would evaluate as a formula."""
    if not pa.types.is_string(column.type):
        return column
    return pc.replace_substring_regex(column, r"^([=+\-@\t\r])", r"'\1")


def _is_numeric_text(column: pa.ChunkedArray) -> bool:
    return pa.types.is_string(column.type) and bool(pc.all(pc.match_substring_regex(column, _NUMBER_PATTERN)).as_py())


def to_csv_bytes(table: pa.Table, *, is_copy: bool = False) -> bytes:
    """Return `table` as UTF-8 CSV with formulas escaped, and with the byte order mark that Excel needs for Korean.

    `is_copy` marks a copy of the user's rows. All columns of a CSV input are read as strings, so a string column that
    contains only numbers is then not escaped.
    """
    names = escape_formulas(pa.chunked_array([table.column_names], pa.string())).to_pylist()
    columns = [
        column if is_copy and _is_numeric_text(column) else escape_formulas(column)
        for column in map(to_scalar_column, table.columns)
    ]
    sink = pa.BufferOutputStream()
    sink.write(codecs.BOM_UTF8)
    pyarrow.csv.write_csv(pa.table(columns, names=names), sink)
    return bytes(sink.getvalue())


def write_csv(path: Path, table: pa.Table, *, is_copy: bool = False) -> None:
    """Write `table` to `path` as CSV. See `to_csv_bytes` for the encoding and `is_copy`."""
    path.write_bytes(to_csv_bytes(table, is_copy=is_copy))


def write_workbook(path: Path, sheets: Mapping[str, pa.Table], *, form: Form | None = None) -> None:
    """Write `sheets`, which maps sheet names to tables, to the XLSX file `path` with frozen, filterable headers.

    Strings are stored as text cells, even if they look like numbers or formulas. `form` applies to the first sheet.
    """
    import xlsxwriter

    for table in sheets.values():
        for dimension, count, max_count in (
            ("rows", table.num_rows, MAX_SHEET_ROWS),
            ("columns", table.num_columns, _MAX_SHEET_COLUMNS),
        ):
            if count > max_count:
                raise InputError(
                    f"{path.name} would need {count:,} {dimension}, and a sheet holds {max_count:,}. "
                    f"Filter the {dimension}, or write .csv, .gpkg or .parquet."
                )
    workbook_options = {
        "constant_memory": True,
        "use_zip64": True,  # used only for a sheet over 2 GB, which would otherwise fail on close
        "nan_inf_to_errors": True,
        "remove_timezone": True,
        "default_date_format": "yyyy-mm-dd",
    }
    with xlsxwriter.Workbook(path, workbook_options) as workbook:
        workbook.set_properties({"created": datetime.datetime(2000, 1, 1)})  # fixed, for byte-identical output
        header_format = workbook.add_format({"bold": True, "bottom": 1})
        time_patterns = {"timestamp": "yyyy-mm-dd hh:mm:ss", "time32": "hh:mm:ss", "time64": "hh:mm:ss"}
        time_formats = {
            type_name: workbook.add_format({"num_format": pattern}) for type_name, pattern in time_patterns.items()
        }
        for sheet_index, (title, table) in enumerate(sheets.items()):
            sheet = workbook.add_worksheet(title)
            columns = [to_sheet_column(column) for column in table.columns]
            writers = [sheet.write_string if pa.types.is_string(column.type) else sheet.write for column in columns]
            formats = [time_formats.get(str(column.type).partition("[")[0]) for column in columns]
            for column_index, (name, column) in enumerate(zip(table.column_names, columns, strict=True)):
                if pa.types.is_string(column.type) and (pc.max(pc.utf8_length(column)).as_py() or 0) > _MAX_CELL_LENGTH:
                    log.warning(
                        "%s: text in %s is truncated to the cell limit of %s characters.",
                        path.name,
                        name,
                        f"{_MAX_CELL_LENGTH:,}",
                    )
                max_width = max(len(str(value).encode()) for value in [name, *column[:200].to_pylist()])
                sheet.set_column(column_index, column_index, min(max_width + 3, 45))
                sheet.write_string(0, column_index, name, header_format)
            sheet.freeze_panes(1, 0)
            if form and not sheet_index:
                for column_index, write_cell in add_worksheet_form(workbook, sheet, table, form).items():
                    writers[column_index] = write_cell
            for row_index, row in enumerate(zip(*(column.to_pylist() for column in columns), strict=True), 1):
                for column_index, value in enumerate(row):
                    if value is not None:
                        writers[column_index](row_index, column_index, value, formats[column_index])
            sheet.autofilter(0, 0, table.num_rows, max(table.num_columns - 1, 0))
