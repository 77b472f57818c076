"""Ingest a precomputed cross-tabulation, wide or long, as rows of `source, target, weight`."""

import math
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from parcelwalk.core.formatting import format_count
from parcelwalk.core.options import SIDES, MatchOptions, SideName
from parcelwalk.core.progress import log
from parcelwalk.core.records import Inputs, Side
from parcelwalk.errors import InputError, format_names
from parcelwalk.ingest.crosstab_layout import (
    clear_blank_labels,
    expand_outline,
    find_count_columns,
    is_text_column,
    normalize_layout,
)
from parcelwalk.ingest.profile import detect_code_list
from parcelwalk.ingest.sample_size import estimate_parcel_counts
from parcelwalk.ingest.second_pass import LegendCodeLoader
from parcelwalk.ingest.selection import Columns
from parcelwalk.ingest.store import write_rows
from parcelwalk.ingest.validation import ClassCounter, validate_weights
from parcelwalk.ingest.wide_crosstab import AMBIGUOUS_TOTAL_LABEL, extract_wide_cells, find_source_column
from parcelwalk.io.read.arrays import is_numeric_type
from parcelwalk.io.read.codes import to_codes
from parcelwalk.io.read.loading import LoadedTable, read_table
from parcelwalk.io.read.name_lookup import find_column_index, normalize_name, require_column_index
from parcelwalk.io.read.numbers import is_number, parse_numbers
from parcelwalk.io.read.row_filter import is_total
from parcelwalk.io.read.spellings import find_spelling_variants, replace_spellings

_WEIGHT_HEADERS = {
    *("weight", "count", "counts", "n", "freq", "frequency", "parcels", "area", "size", "value", "필지수", "건수")
}


def ingest_crosstab(options: MatchOptions, work_directory: Path, load_legend_codes: LegendCodeLoader) -> Inputs:
    """Write the cells of `options.table`, including zeros, to `work_directory`, and return their `Inputs`.

    `load_legend_codes` supplies the legend spellings that take precedence when spelling variants are merged.
    """
    named_columns = [name for name in (options.source_class, options.target_class, options.weight) if name]
    source = options.table
    if hasattr(source, "iloc") and not named_columns:
        source = _name_frame_index(source)
    loaded_table = read_table(
        source,
        optional=[*named_columns] or [*SIDES, "weight"],
        layer=options.source_layer,
        encoding=options.source_encoding,
        legacy_encoding="cp949" if options.profile else None,
        option_prefix="--source-",
        keeps_totals=True,
    )
    if loaded_table.table.num_columns < 2 or not loaded_table.table.num_rows:
        raise InputError(
            f"{loaded_table.name}: this is not a cross-tabulation. Give a row per source class and a column per target "
            "class, or the columns source,target,weight."
        )
    loaded_table, dropped_counts = normalize_layout(loaded_table, named_columns), Counter(loaded_table.dropped)
    long_columns = _find_long_columns(loaded_table, options)
    source_index = 0 if long_columns else find_source_column(loaded_table, options.source_class)
    cells = (
        _extract_long_cells(loaded_table, long_columns, dropped_counts)
        if long_columns
        else extract_wide_cells(loaded_table, source_index, dropped_counts)
    )
    class_columns = {side: long_columns[side] if long_columns else None for side in SIDES}
    class_types = {side: loaded_table.table[column].type for side, column in class_columns.items() if column}
    class_types = class_types or {"source": loaded_table.table.column(source_index).type}
    code_lists = {}
    for side in SIDES:
        description = f"{loaded_table.name}: the {side} side"
        cells[side] = clear_blank_labels(cells[side], description)
        if options.profile:
            code_list = detect_code_list(side, cells[side].drop_null().unique().to_pylist(), roll_up=options.roll_up)
            cells[side], code_lists[side] = code_list.translate_codes(cells[side]), code_list
        ClassCounter(description, f"--{side}-class", loaded_table.table.column_names).add_batch(cells[side])
        if not options.profile:
            load_codes = partial(load_legend_codes, side)
            replacements = find_spelling_variants(_sum_by_class(cells[side], cells["weight"]), description, load_codes)
            cells[side] = replace_spellings(cells[side], replacements)
        if cells[side].null_count == len(cells[side]):
            raise InputError(f"{loaded_table.name}: no {side} class has a name. Fill in the classes.")
    if not pc.sum(cells["weight"]).as_py():
        raise InputError(f"{loaded_table.name}: every count is 0 or blank. Check the file.")
    cell_count, unit = (
        len(cells["weight"]),
        _add_sample_sizes(cells, long_columns["weight"] if long_columns else "weight", loaded_table.name),
    )
    path = work_directory / "both.rows.parquet"
    write_rows(path, [pa.table({"row": pa.arange(1, cell_count + 1), **cells})])

    def create_side(side: SideName) -> Side:
        return Side(
            side=side,
            name=loaded_table.name,
            kind="rows",
            path=path,
            columns=("row", *cells),
            class_column=class_columns[side],
            read_count=cell_count + dropped_counts.total(),
            dropped_counts=dict(+dropped_counts),
            is_class_numeric=side in class_types and is_numeric_type(class_types[side]) and not options.profile,
            labels=code_lists[side].labels if code_lists else {},
            parents=code_lists[side].parents if code_lists else {},
            metadata={"layout": "long" if long_columns else "wide"},
        )

    return Inputs(
        mode="table", source=create_side("source"), target=create_side("target"), weight_column=options.weight or unit
    )


def _add_sample_sizes(cells: Columns, weight_name: str, file_name: str) -> str | None:
    """Add an estimated `parcels` column to `cells` if it is absent and the weights are not parcel counts.

    Return `weight_name` as the unit, or None if the weights are parcel counts.
    """
    if "parcels" in cells:
        if blank_count := int((cells["weight"].filter(cells["parcels"].is_null()).fill_null(0).to_numpy() > 0).sum()):
            raise InputError(
                f"{file_name}: column 'parcels' is blank in {format_count(blank_count, 'row')} with a weight. "
                "Fill it in, or remove the column."
            )
        return None if cells["parcels"].equals(cells["weight"]) else weight_name
    if (parcels := estimate_parcel_counts(cells, weight_name)) is None:
        return None
    cells["parcels"] = parcels
    log.warning(
        f"{file_name}: the cells do not look like numbers of parcels, so significance and support assume a "
        f"conservative {format_count(round(pc.sum(parcels).as_py()), 'parcel')}. "
        "For exact values, give source,target,weight,parcels."
    )
    return weight_name


def _name_frame_index(frame: Any) -> Any:
    """Name the index of a wide DataFrame, so that it is read as the source classes, unless it only numbers the rows."""
    while frame.columns.nlevels > 1 and frame.columns.get_level_values(0).nunique() == 1:
        frame = frame.droplevel(0, axis="columns")
    if frame.columns.nlevels > 1:
        raise InputError(
            f"The DataFrame has {frame.columns.nlevels} column levels, and a cross-tabulation has one. "
            f"Select one of {format_names(frame.columns.unique(0))}."
        )
    index, dtypes = frame.index, frame.dtypes
    is_row_number_index = type(index).__name__ == "RangeIndex" or (
        index.dtype.kind == "i" and dtypes.iloc[0].kind not in "iuf"
    )
    is_long = {*SIDES} <= {normalize_name(str(name)) for name in dtypes.index}
    if any(index.names) or is_row_number_index or is_long:
        return frame
    return frame.rename_axis([f"index_{level}" for level in range(index.nlevels)])


def _find_long_columns(loaded_table: LoadedTable, options: MatchOptions) -> dict[str, str] | None:
    """Return the column name for each of `source`, `target` and `weight` in a long table, or None for a wide table."""
    names = loaded_table.table.column_names
    requested_names = {"source": options.source_class, "target": options.target_class, "weight": options.weight}
    index_by_role = {
        role: require_column_index(name, names, loaded_table.name)
        if name
        else find_column_index(role, names, loaded_table.name)
        for role, name in requested_names.items()
    }
    count_columns = find_count_columns(loaded_table)
    if index_by_role["weight"] is None and len(count_columns) == 1 and len(names) == 3:
        index_by_role["weight"] = count_columns[0]
    if index_by_role["target"] is None and not options.weight and not count_columns:
        if len(names) != 3:
            return None
        has_repeated_classes = (
            pc.count_distinct(to_codes(loaded_table.table.column(0))).as_py() < loaded_table.table.num_rows - 1
        )
        has_weight_header = (
            normalize_name(names[2]) in _WEIGHT_HEADERS
            and len(names[1]) > 1
            and (has_repeated_classes or len(names[2]) > 1)
        )
        # pandas names an unnamed Series 0.
        has_weight_header = has_weight_header or (names[2] == "0" and has_repeated_classes)
        if not (has_weight_header or is_text_column(loaded_table.table.column(1))):
            return None
    unassigned_indices = [index for index in range(len(names)) if index not in index_by_role.values()]
    if index_by_role["weight"] is None:
        candidate_indices = [index for index in unassigned_indices if normalize_name(names[index]) in _WEIGHT_HEADERS]
        index_by_role["weight"] = candidate_indices[0] if len(candidate_indices) == 1 else None
    unassigned_indices = [index for index in unassigned_indices if index != index_by_role["weight"]]
    missing_roles = [role for role, index in index_by_role.items() if index is None]
    if missing_roles and len(unassigned_indices) != len(missing_roles):
        option = "--weight" if missing_roles[-1] == "weight" else f"--{missing_roles[-1]}-class"
        raise InputError(
            f"{loaded_table.name}: which column is the {missing_roles[-1]}? Name it with {option}. "
            f"Choose from: {format_names(names)}."
        )
    return {role: names[unassigned_indices.pop(0) if index is None else index] for role, index in index_by_role.items()}


def _parse_weights(loaded_table: LoadedTable, values: pa.Array | pa.ChunkedArray, column_label: str) -> pa.Array:
    return validate_weights(parse_numbers(values, column_label, separator=loaded_table.separator), column_label)


def _sum_by_class(classes: pa.Array, weights: pa.Array) -> dict[str, float]:
    """Return the total weight of each class that is not blank."""
    totals: dict[str, float] = {}
    for code, weight in zip(classes.to_pylist(), weights.to_pylist(), strict=True):
        if code is not None:
            totals[code] = totals.get(code, 0) + (weight or 0)
    return totals


def _is_total_label(classes: pa.Array) -> pa.Array:
    return pc.is_in(
        classes,
        value_set=pa.array([text for text in classes.drop_null().unique().to_pylist() if is_total(text)], pa.string()),
    )


def _extract_long_cells(
    loaded_table: LoadedTable, column_by_role: dict[str, str], dropped_counts: Counter[str]
) -> Columns:
    """Return the cells of a long table without its total rows, which are counted in `dropped_counts`."""
    cells: Columns = {
        side: to_codes(
            loaded_table.table[column_by_role[side]],
            column_label=f"{loaded_table.name}: column {column_by_role[side]!r}",
        )
        for side in SIDES
    }
    if is_number(column_by_role["weight"]) and column_by_role["weight"] != "0":  # pandas names an unnamed column 0.
        raise InputError(
            f"{loaded_table.name}: the first row contains a count, not column names. "
            "Add the header source,target,weight."
        )
    parcels_index = find_column_index("parcels", loaded_table.table.column_names, loaded_table.name)
    if parcels_index is not None and loaded_table.table.column_names[parcels_index] not in column_by_role.values():
        column_by_role = column_by_role | {"parcels": loaded_table.table.column_names[parcels_index]}
    for role in sorted(column_by_role.keys() - set(SIDES), reverse=True):
        cells[role] = _parse_weights(
            loaded_table,
            loaded_table.table[column_by_role[role]],
            f"{loaded_table.name}: column {column_by_role[role]!r}",
        )
    outer_side, inner_side = sorted(SIDES, key=lambda side: loaded_table.table.column_names.index(column_by_role[side]))
    cells[outer_side], is_margin = expand_outline(cells[outer_side], cells[inner_side], column_by_role["weight"])
    for side in SIDES:
        is_margin = pc.or_(is_margin, _is_total_label(cells[side]))
    for side in SIDES:
        totals = _sum_by_class(cells[side].filter(pc.invert(is_margin)), cells["weight"].filter(pc.invert(is_margin)))
        for label in filter(AMBIGUOUS_TOTAL_LABEL.search, totals):
            if len(totals) > 2 and math.isclose(2 * totals[label], sum(totals.values()), rel_tol=1e-6):
                is_margin = pc.or_(is_margin, pc.equal(cells[side], label).fill_null(False))
    keep_mask = pc.invert(is_margin)
    dropped_counts["total"] += keep_mask.false_count
    return {name: values.filter(keep_mask) for name, values in cells.items()}
