"""Parse a wide cross-tabulation, which has a row per source class and a column per target class."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from parcelwalk.core.progress import log
from parcelwalk.core.records import MAX_CLASS_COUNT
from parcelwalk.errors import InputError, format_names
from parcelwalk.ingest.crosstab_layout import CLASS_HEADERS, is_text_column, parse_target_headers
from parcelwalk.ingest.selection import Columns
from parcelwalk.ingest.validation import validate_weights
from parcelwalk.io.read.arrays import is_numeric_type, to_contiguous_array
from parcelwalk.io.read.codes import to_codes
from parcelwalk.io.read.loading import LoadedTable
from parcelwalk.io.read.name_lookup import normalize_name, require_column_index
from parcelwalk.io.read.numbers import parse_numbers
from parcelwalk.io.read.row_filter import is_total

AMBIGUOUS_TOTAL_LABEL = re.compile(r"^$|^(all|sum|σ|∑|전체)\b|total|계$", re.IGNORECASE)
"""Labels that may also be class names. Such a row or column is a total only if it is the sum of the others."""


def find_source_column(loaded_table: LoadedTable, column_name: str | None) -> int:
    """Return the source class column's index: `column_name`, or the first, unless only the last has labels."""
    if column_name:
        return require_column_index(column_name, loaded_table.table.column_names, loaded_table.name, "--source-class")
    last_index = len(loaded_table.headers) - 1
    is_last = normalize_name(loaded_table.headers[last_index]) in CLASS_HEADERS and is_text_column(
        loaded_table.table.column(last_index)
    )
    return last_index if is_last and not is_text_column(loaded_table.table.column(0)) else 0


def extract_wide_cells(loaded_table: LoadedTable, source_index: int, dropped_counts: Counter[str]) -> Columns:
    """Return the cells as `source`, `target` and `weight` (0 if blank), and count totals in `dropped_counts`."""
    table, name = loaded_table.table, loaded_table.name
    if max(table.shape) > MAX_CLASS_COUNT + 2:
        raise InputError(
            f"{name}: it has {table.num_rows:,} rows and {table.num_columns:,} columns, and the limit is "
            f"{MAX_CLASS_COUNT:,} classes per side. If its rows are parcels, pass it as SOURCE, without --table."
        )
    sources = to_codes(table.column(source_index)).to_pylist()
    targets = parse_target_headers(
        [header for index, header in enumerate(loaded_table.headers) if index != source_index]
    )
    matrix = _parse_matrix(loaded_table, table.remove_column(source_index))
    # A pivot table may have a label-only first row.
    is_data_row = (matrix >= 0).any(axis=1) | (np.arange(len(matrix)) > 0)
    matrix = np.maximum(matrix, 0)
    if sources[-1] == targets[-1] and _has_margins(matrix):
        sources[-1] = targets[-1] = "Total"  # The label may be in any language, or be pandas' margins_name.
    row_mask = _compute_class_mask(sources, matrix, name, "row") & is_data_row
    column_mask = _compute_class_mask(targets, matrix[row_mask].T, name, "column")
    dropped_counts["total"] += int(is_data_row.sum() * len(column_mask) - row_mask.sum() * column_mask.sum())
    keep_mask = pa.array(np.outer(row_mask, column_mask).ravel(), pa.bool_())
    row_indices, column_indices = (pa.array(indices.ravel()).filter(keep_mask) for indices in np.indices(matrix.shape))
    return {
        "source": pa.array(sources, pa.string()).take(row_indices),
        "target": pa.array(targets, pa.string()).take(column_indices),
        "weight": pa.array(matrix.ravel(), from_pandas=True).filter(keep_mask),
    }


def _has_margins(matrix: NDArray[np.float64]) -> bool:
    """Return whether the last row and the last column of `matrix` are each the sum of at least two others."""
    return min(matrix.shape) > 2 and all(
        oriented_matrix[-1].any() and np.allclose(oriented_matrix[-1], oriented_matrix[:-1].sum(axis=0), rtol=1e-6)
        for oriented_matrix in (matrix, matrix.T)
    )


def _parse_matrix(loaded_table: LoadedTable, cells: pa.Table) -> NDArray[np.float64]:
    """Return `cells` as a matrix, with -1 for a blank. All text columns share one inferred decimal separator."""
    columns = [to_contiguous_array(column) for column in cells.columns]
    table_label = f"{loaded_table.name}: the table"
    text_columns = [column for column in columns if not is_numeric_type(column.type)]
    try:
        parsed_values = parse_numbers(
            pa.chunked_array(map(to_codes, text_columns), pa.string()), table_label, separator=loaded_table.separator
        )
    except InputError as error:
        for target, column in zip(cells.column_names, columns, strict=True):
            if is_text_column(column):
                raise InputError(
                    f"{loaded_table.name}: column {target!r} contains text, not counts. Remove it; or, for a long "
                    "table, name the columns with --source-class, --target-class and --weight. "
                    f"Choose from: {format_names(loaded_table.headers)}."
                ) from error
        raise
    parsed_columns = (
        parsed_values.slice(start, cells.num_rows) for start in range(0, len(parsed_values), cells.num_rows)
    )
    weights = pa.concat_arrays(
        [parse_numbers(column) if is_numeric_type(column.type) else next(parsed_columns) for column in columns]
    )
    return np.asarray(validate_weights(weights, table_label).fill_null(-1)).reshape(len(columns), -1).T


def _compute_class_mask(
    names: Sequence[str | None], matrix: NDArray[np.float64], file_name: str, axis_name: str
) -> NDArray[np.bool_]:
    """Return a mask of the rows of `matrix`, labelled by `names`, that are classes and not totals."""
    is_class = np.array([not (name and is_total(name)) or normalize_name(name) == "sum" for name in names])
    for index in sorted({0, len(names) - 1}, reverse=True):
        sum_of_others = matrix[is_class].sum(axis=0) - matrix[index] * is_class[index]
        is_sum = matrix[index].any() and np.allclose(matrix[index], sum_of_others, rtol=1e-6)
        if (
            not is_class[index]
            and matrix[index].any()
            and not np.allclose(matrix[index].sum(), sum_of_others.sum(), rtol=0.01)
        ):
            log.warning(f"{file_name}: the {axis_name} {names[index]!r} is left out, but is not the sum of the others.")
        elif is_sum and is_class.sum() > 2 and AMBIGUOUS_TOTAL_LABEL.search(names[index] or ""):
            is_class[index] = False
        elif is_sum and is_class[index] and is_class.sum() > 3:
            log.warning(
                f"{file_name}: the {axis_name} {names[index]!r} is the sum of the others. If it is a total, remove it."
            )
    name_counts = Counter(name for name, is_class_name in zip(names, is_class, strict=True) if is_class_name and name)
    if repeated_names := [name for name, count in name_counts.items() if count > 1]:
        raise InputError(
            f"{file_name}: more than one {axis_name} is called {format_names(map(repr, repeated_names), 5)}. "
            "Merge them; or, for a long table, call its columns source,target,weight."
        )
    return is_class
