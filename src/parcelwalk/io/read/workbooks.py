"""Reader of Excel and OpenDocument workbooks."""

import datetime
import re
import zipfile
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from parcelwalk.errors import InputError, format_names
from parcelwalk.io.read.base import BATCH_ROWS, Batch, InputFile, Part, ReadOptions
from parcelwalk.io.read.codes import normalize_text, to_codes
from parcelwalk.io.read.name_lookup import find_name_indices
from parcelwalk.io.read.row_filter import (
    HEADER_SEARCH_ROWS,
    RowFilter,
    count_matching_names,
    find_header,
    get_row_width,
)

MAX_EXTRACTED_BYTES = 4 << 30
MAX_CELL_COUNT = 100_000_000
_NUMERIC_TYPES = {int, float}
_EXACT_NUMBER_LIMIT = 1e15
"""A spreadsheet stores 15 significant digits."""


def _format_cell(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, int | float):
        if abs(cell) >= _EXACT_NUMBER_LIMIT:
            return f"{cell:.14E}"
        return str(int(cell)) if cell == int(cell) else repr(cell)
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        return str(cell.date())
    return str(cell)


def _validate_workbook_size(file: InputFile) -> None:
    """Raise `InputError` if `file` exceeds the size limits. A sheet is loaded entirely, including blank cells."""
    if not zipfile.is_zipfile(file.path):
        return
    with zipfile.ZipFile(file.path) as workbook:
        cell_count = 0
        for member in workbook.infolist():
            if member.filename.startswith("xl/worksheets/") and not member.is_dir():
                with workbook.open(member) as sheet:
                    dimension = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', sheet.read(4096))
                if dimension and member.file_size > 0:
                    width = sum(
                        (letter_code - 64) * 26**index for index, letter_code in enumerate(reversed(dimension[1]))
                    )
                    cell_count = max(cell_count, width * int(dimension[2]))
        if cell_count > MAX_CELL_COUNT or sum(member.file_size for member in workbook.infolist()) > MAX_EXTRACTED_BYTES:
            raise InputError(
                f"{file.name}: the workbook exceeds the limit of {MAX_CELL_COUNT:,} cells per sheet, including blanks, "
                f"or {MAX_EXTRACTED_BYTES >> 30} GB uncompressed. Delete stray cells, or save the sheet as CSV."
            )


def _read_cells(workbook: CalamineWorkbook, sheet_name: str) -> list[list[Any]]:
    """Return the cells of `sheet_name` by row. A vertically merged cell repeats its value in each row."""
    try:
        sheet = workbook.get_sheet_by_name(sheet_name, load_merged_cells=True)
        merged_ranges = sheet.merged_cell_ranges or []
    except MergedCellsNotSupported:  # OpenDocument
        sheet, merged_ranges = workbook.get_sheet_by_name(sheet_name, load_merged_cells=False), []
    cells: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in merged_ranges:
        for row in cells[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = cells[top][left]
    first_column = sheet.start[1] if sheet.start else 0
    return [row[first_column:] for row in cells] if first_column else cells


class SheetPart(Part):
    """One worksheet. A column that contains only numbers is numeric; any other is read as strings."""

    format = "workbook"

    def __init__(self, file: InputFile, options: ReadOptions) -> None:
        super().__init__(file)
        self._options = options
        try:
            _validate_workbook_size(file)
            with file.path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as workbook:
                self.layer = self._select_sheet(workbook)
                cells = _read_cells(workbook, self.layer)
        except (CalamineError, zipfile.BadZipFile) as error:
            raise InputError(
                f"{self.name}: the workbook is truncated, damaged or password-protected ({error}). Save it again."
            ) from None
        leading_rows = [[_format_cell(cell) for cell in row] for row in cells[:HEADER_SEARCH_ROWS]]
        header_index = find_header(leading_rows, options.columns)
        if header_index is None:
            raise InputError(f"{self.name}: the sheet {self.layer!r} is empty. Choose another file or sheet.")
        row_filter, body = (
            RowFilter(cells[header_index], self.dropped, keeps_totals=options.keeps_totals),
            cells[header_index + 1 :],
        )
        self._rows = [body[index] for index in row_filter.select_data_rows(body, is_final=True)]
        self.columns = [
            normalize_text(name) or ""
            for name in leading_rows[header_index][: max(map(get_row_width, cells[header_index:]))]
        ]
        self.mixed_type_indices = frozenset(
            index
            for index in range(len(self.columns))
            if not _NUMERIC_TYPES.isdisjoint(map(type, map(itemgetter(index), self._rows)))
        )

    def _select_sheet(self, workbook: CalamineWorkbook) -> str:
        """Return the requested sheet name, else the only sheet with the requested columns, else the only one with a
        table.
        """
        sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        names = [sheet.name for sheet in sheets]
        if self._options.layer:
            for index in find_name_indices(self._options.layer, names):
                return names[index]
            raise InputError(
                f"{self.name}: there is no sheet {self._options.layer!r}. Choose from: {format_names(names)}."
            )
        visible_names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible] or names
        scores = {
            name: self._score_sheet(workbook.get_sheet_by_name(name, load_merged_cells=False))
            if len(visible_names) > 1
            else (0, True)
            for name in visible_names
        }
        best_names = [name for name in visible_names if scores[name] == max(scores.values())]
        if len(best_names) != 1:
            raise InputError(f"{self.name}: there are several sheets. {self._options.format_layer_fix(best_names)}")
        return best_names[0]

    def _score_sheet(self, sheet: CalamineSheet) -> tuple[int, bool]:
        """Return a sort key: the most requested names in one row, and whether `sheet` has several multi-cell rows."""
        rows = [[_format_cell(cell) for cell in row] for row in sheet.to_python(nrows=HEADER_SEARCH_ROWS)]
        match_count = max((count_matching_names(row, self._options.columns) for row in rows), default=0)
        return match_count, sum(sum(map(bool, row)) > 1 for row in rows) > 1

    def iter_batches(
        self, column_indices: Sequence[int], *, geometry: bool = False, batch_size: int = BATCH_ROWS
    ) -> Iterator[Batch]:
        yield Batch(len(self._rows), [self._build_column(index) for index in column_indices])

    def _build_column(self, index: int) -> pa.Array:
        cells = [row[index] for row in self._rows]
        if index in self.mixed_type_indices and not any(
            normalize_text(str(cell)) for cell in cells if type(cell) not in _NUMERIC_TYPES
        ):
            values = np.array([cell if type(cell) in _NUMERIC_TYPES else np.nan for cell in cells], float)
            if not (abs(values) >= _EXACT_NUMBER_LIMIT).any():
                return pa.array(values, from_pandas=True)
        return to_codes(pa.array([cell if type(cell) is str else _format_cell(cell) for cell in cells], pa.string()))
