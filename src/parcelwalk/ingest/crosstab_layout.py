"""Normalize a cross-tabulation as ArcGIS, QGIS, R, pandas or a spreadsheet's pivot table exports it."""

import re
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from parcelwalk.core.progress import log
from parcelwalk.errors import InputError
from parcelwalk.io.read.arrays import is_numeric_type, map_distinct_values
from parcelwalk.io.read.codes import to_codes
from parcelwalk.io.read.loading import LoadedTable
from parcelwalk.io.read.name_lookup import deduplicate_names, normalize_name
from parcelwalk.io.read.numbers import is_number
from parcelwalk.io.read.row_filter import is_total

CLASS_HEADERS = {"source", "use", "class", "code", "record"}
_OBJECT_ID_HEADER = re.compile(r"(objectid|oid|fid|ogcfid|rowid)\d?\*?")
_INDEX_HEADER = re.compile(r"|unnamed:0(\.\d)?|\.\.\.1|x(\.\d)?|index|id|no\.?|nr\.?|#|row|번호|순번|연번")
_COUNT_HEADER = re.compile(
    r"(freq|frequency|counts?|weight|anzahl|필지수|건수)$|(count|sum) of |(sum|count|cnt)_[^\W\d]|(anzahl|summe) von "
    r"|(nombre|somme|cuenta|suma|contagem|soma) de |(conteggio|somma) di |(aantal|som) van "
    r"|(개수|합계|计数项|求和项|個数|合計) ?[:/] ?\S",
    re.IGNORECASE,
)
_ROW_LABEL_HEADERS = {
    *map(
        normalize_name, ("Row Labels", "행 레이블", "Zeilenbeschriftungen", "Étiquettes de lignes", "Etiquetas de fila")
    ),
    *map(
        normalize_name, ("Rótulos de Linha", "Etichette di riga", "Rijlabels", "行ラベル", "行标签", "Названия строк")
    ),
}
_BLANK_LABELS = {
    *(f"({word})" for word in ("blank", "empty", "비어있음", "leer", "vide", "enblanco", "vacío", "vazio", "embranco")),
    *(f"({word})" for word in ("vuoto", "leeg", "空白", "пусто", "puste", "boş", "tom", "tyhjä", "prázdné", "üres")),
    *("<null>", "<na>"),
}
_SUBTOTAL_AFFIX = re.compile(
    r"^(?:total|totaal|totale) | (?:total|totale|result|ergebnis|summe|요약|합계|소계|集計|汇总|合計|итог)$",
    re.IGNORECASE,
)
_ZONAL_HEADER = re.compile(r"(?:VALUE|HISTO)_(-?\d+|NODATA)", re.IGNORECASE)


def is_text_column(values: pa.Array | pa.ChunkedArray) -> bool:
    """Return whether most distinct `values` are non-numeric text, so that the column has labels and not counts."""
    distinct_values = [] if is_numeric_type(values.type) else to_codes(values).drop_null().unique().to_pylist()
    return 2 * sum(any(map(str.isalpha, text)) and not is_number(text) for text in distinct_values) > len(
        distinct_values
    )


def normalize_layout(loaded_table: LoadedTable, named_columns: list[str]) -> LoadedTable:
    """Return the table with one header row and no row-number column. `named_columns` are never removed."""
    while _has_outer_header(loaded_table):
        headers = [to_codes(column.slice(0, 1))[0].as_py() or "" for column in loaded_table.table.columns]
        headers[-1] = headers[-1] or loaded_table.headers[-1]  # The label of the totals may stay in the outer row.
        loaded_table = replace(
            loaded_table,
            table=loaded_table.table.slice(1).rename_columns(deduplicate_names(headers)),
            headers=tuple(headers),
        )
    protected_names = set(map(normalize_name, named_columns))
    while normalize_name(loaded_table.table.column_names[0]) not in protected_names and _has_row_numbers(loaded_table):
        loaded_table = replace(
            loaded_table, table=loaded_table.table.remove_column(0), headers=loaded_table.headers[1:]
        )
    if len(loaded_table.headers) == 2 and (
        _COUNT_HEADER.match(loaded_table.headers[1]) or (normalize_name(loaded_table.headers[0]) in _ROW_LABEL_HEADERS)
    ):
        raise InputError(
            f"{loaded_table.name}: the only class column is {loaded_table.headers[0]!r}, and a cross-tabulation "
            "needs two classes per count. In a pivot table, put one field in Rows and the other in Columns, "
            "or use the tabular layout."
        )
    return loaded_table


def _has_outer_header(loaded_table: LoadedTable) -> bool:
    """Return whether the header is one label that spans the columns, above a row with the target classes."""
    # pandas names the outer level after the aggregation, which may be `sum`.
    labels = [
        header for header in loaded_table.headers[1:] if header == loaded_table.headers[1] or not is_total(header)
    ]
    if len(labels) < 2 or loaded_table.table.num_rows < 2 or not labels[0]:
        return False
    next_row = [to_codes(column.slice(0, 1))[0].as_py() for column in loaded_table.table.columns[1 : len(labels) + 1]]
    is_spanning = set(labels[1:]) in ({labels[0]}, {""}) and not is_number(labels[0])
    return is_spanning and all(next_row)


def _has_row_numbers(loaded_table: LoadedTable) -> bool:
    """Return whether the first column numbers the rows. Classes may be numbered too, so the header decides."""
    if len(loaded_table.headers) < 3:
        return False
    header, second_header, *other_headers = map(normalize_name, loaded_table.headers)
    is_object_id = bool(_OBJECT_ID_HEADER.fullmatch(header))
    if not (is_object_id or _INDEX_HEADER.fullmatch(header)):
        return False
    values = [value for value in to_codes(loaded_table.table.column(0)).to_pylist() if value and not is_total(value)]
    if not all(re.fullmatch(r"-?\d+", value) for value in values):
        return False
    if second_header in CLASS_HEADERS | {"value", "var1"} or is_text_column(loaded_table.table.column(1)):
        return len(set(values)) == len(values) or is_object_id
    has_numbered_targets = all(
        re.search(r"\d$", other_header) or is_total(other_header) for other_header in other_headers
    )
    prefixes = {re.sub(r"[\d.]+$", "", other_header) for other_header in other_headers}
    is_second_a_class = has_numbered_targets and re.sub(r"[\d.]+$", "", second_header) not in {*prefixes, ""}
    is_long = len(other_headers) > 1 and any(map(_COUNT_HEADER.match, [*loaded_table.headers[1:]]))
    is_long = is_long or (len(other_headers) == 2 and other_headers[1] in ("n", "0", "area", "size", "value"))
    is_sequence = any(values == [str(start + index) for index in range(len(values))] for start in (0, 1))
    return is_object_id or is_long or (is_sequence and is_second_a_class)


def find_count_columns(loaded_table: LoadedTable) -> list[int]:
    """Return the indices of the numeric columns whose header marks a long table, such as `FREQUENCY`."""
    indices = [index for index, header in enumerate(loaded_table.headers) if _COUNT_HEADER.match(header)]
    if indices == [0] and any(map(is_number, loaded_table.headers)):
        return []  # The corner cell of a wide table with numeric classes.
    return [index for index in indices if not is_text_column(loaded_table.table.column(index))]


def parse_target_headers(headers: list[str]) -> list[str | None]:
    """Return the class of each column of a wide table: `11` for the `VALUE_11` of a zonal tabulation."""
    matches = [match for header in headers if (match := _ZONAL_HEADER.fullmatch(header))]
    if len(matches) == len(headers):
        return ["(blank)" if match[1].upper() == "NODATA" else match[1] for match in matches]
    return [header or None for header in headers]


def clear_blank_labels(classes: pa.Array, description: str) -> pa.Array:
    """Replace each placeholder for an empty cell, such as `(blank)`, with null. `description` is for the log."""
    if pc.equal(classes, "NA").true_count:
        log.warning(f"{description} has the class 'NA'. If that is R's missing value, export the table without it.")
    return map_distinct_values(
        classes, lambda label: None if label in ("nan", "NaN") or normalize_name(label) in _BLANK_LABELS else label
    )


def expand_outline(outer: pa.Array, inner: pa.Array, count_header: str) -> tuple[pa.Array, pa.Array]:
    """Return the `outer` classes of a long pivot table with omitted labels repeated, and a mask of its subtotal rows.

    A pivot table is recognized by its subtotals, its grand total or `count_header`. Other tables keep their blanks.
    """
    labels = set(outer.drop_null().unique().to_pylist())
    subtotals = [label for label in labels if (base := _SUBTOTAL_AFFIX.sub("", label)) != label and base in labels]
    is_subtotal = pc.and_(pc.is_in(outer, value_set=pa.array(subtotals, pa.string())), inner.is_null())
    has_pivot_header = " " in count_header and _COUNT_HEADER.match(count_header)
    is_detail = pc.and_(inner.is_valid(), outer.is_valid())
    has_unique_labels = pc.count_distinct(outer.filter(is_detail)).as_py() == is_detail.true_count
    is_pivot = is_subtotal.true_count or has_pivot_header or any(map(is_total, [*labels, count_header]))
    if not (is_pivot and has_unique_labels and outer.null_count):
        return outer, is_subtotal
    if not is_detail.true_count:  # The outline layout has each outer label, and its subtotal, on a row of its own.
        is_subtotal = inner.is_null()
    return pc.fill_null_forward(outer), is_subtotal
