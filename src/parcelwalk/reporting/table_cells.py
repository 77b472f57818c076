"""Render an Arrow table as HTML cells and as an embedded CSV download."""

import base64
import gzip
import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from markupsafe import Markup, escape

from parcelwalk.core.formatting import format_number, format_percent
from parcelwalk.io.write.tables import to_csv_bytes
from parcelwalk.reporting.style import get_colour

MAX_DOWNLOAD_ROWS = 50_000
MAX_DOWNLOAD_BYTES = 600_000
"""The maximum compressed size of one download. A larger table is truncated, and its button label says so."""

VISIBLE_ITEM_COUNT = 12
"""The number of list items that a collapsed cell displays."""


@dataclass(frozen=True)
class Download:
    """A CSV download. `payload` is gzipped and Base64-encoded, and `label` is the button text."""

    file_name: str
    label: str
    payload: str


def create_download(table: pa.Table, name: str) -> Download:
    """Return `table`, without its binary columns, as the Excel-compatible download `<name>.csv`."""
    export_table = table.select([index for index, field in enumerate(table.schema) if not _is_binary(field.type)])
    row_count = min(
        export_table.num_rows,
        MAX_DOWNLOAD_ROWS,
        max(1, export_table.num_rows * 10 * MAX_DOWNLOAD_BYTES // max(export_table.nbytes, 1)),
    )
    while (
        len(compressed := gzip.compress(to_csv_bytes(export_table.slice(0, row_count)), 4, mtime=0))
        > MAX_DOWNLOAD_BYTES
        and row_count > 1
    ):
        row_count //= 2
    label = (
        "Download CSV"
        if row_count >= export_table.num_rows
        else f"Download CSV (first {row_count:,} of {export_table.num_rows:,} rows)"
    )
    return Download(re.sub(r"[^\w.-]+", "_", name) + ".csv", label, base64.b64encode(compressed).decode())


def _is_binary(data_type: pa.DataType) -> bool:
    return bool(pa.types.is_binary(data_type) or pa.types.is_large_binary(data_type))


def _render_list(values: list[Any]) -> Markup:
    items = [Markup('<span class="chip">{}</span>').format(_format_value(value)) for value in values]
    if len(items) <= VISIBLE_ITEM_COUNT + 2:
        return Markup(" ").join(items)
    return Markup("{} <details><summary>{} more</summary>{}</details>").format(
        Markup(" ").join(items[:VISIBLE_ITEM_COUNT]),
        len(items) - VISIBLE_ITEM_COUNT,
        Markup(" ").join(items[VISIBLE_ITEM_COUNT:]),
    )


def _format_value(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    return format_number(value) if isinstance(value, float) else str(value)


def _render_cell(value: Any, *, is_share: bool, is_bar: bool, is_swatch: bool) -> str:
    if isinstance(value, list):
        return f"<td>{_render_list(value)}</td>"
    if isinstance(value, bool) or not isinstance(value, int | float):
        return f"<td>{escape(_format_value(value))}</td>"
    if math.isnan(value):
        return "<td></td>"
    text: str = escape(format_percent(value) if is_share else f"{value:.3f}" if is_bar else _format_value(value))
    if is_bar:
        text = f'<span class="bar"><i style="width:{min(max(value, 0), 1):.0%}"></i></span>{text}'
    if is_swatch:
        text = f'<span class="swatch" style="background:{get_colour(int(value))}">{text}</span>'
    return f'<td class="number" data-value="{value}">{text}</td>'


def render_table(
    table: pa.Table,
    columns: Mapping[str, str] | None,
    *,
    percent_columns: Collection[str],
    bar_columns: Collection[str],
    swatch_columns: Collection[str],
) -> tuple[list[tuple[str, bool]], list[Markup]]:
    """Return `(heading, is_numeric)` for each column, and the escaped `<td>` elements of each row.

    The parameters are those of `Page.add_table`.
    """
    if columns is None:
        names = [field.name for field in table.schema if not _is_binary(field.type)]
        columns = {name: name.replace("_", " ").capitalize() for name in names}
    headings, cells = [], []
    for name, heading in columns.items():
        column = table[name].cast(pa.float64()) if pa.types.is_decimal(table[name].type) else table[name]
        headings.append((heading, pa.types.is_integer(column.type) or pa.types.is_floating(column.type)))
        format_flags = {
            "is_share": name in percent_columns,
            "is_bar": name in bar_columns,
            "is_swatch": name in swatch_columns,
        }
        cells.append([_render_cell(value, **format_flags) for value in column.to_pylist()])
    return headings, [Markup("".join(row)) for row in zip(*cells, strict=True)]
