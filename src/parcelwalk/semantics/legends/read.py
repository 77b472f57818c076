"""Read a legend from a table, or from an OWL or SKOS file."""

from os import PathLike
from pathlib import Path

import pyarrow as pa

from parcelwalk.core.options import Source
from parcelwalk.errors import InputError, format_names
from parcelwalk.io.read.arrays import is_numeric_type as is_numeric_type
from parcelwalk.io.read.codes import normalize_codes, to_codes
from parcelwalk.io.read.loading import read_table
from parcelwalk.semantics.legends.model import Concept, Legend
from parcelwalk.semantics.legends.rdf import read_rdf
from parcelwalk.semantics.legends.syntax import SUFFIXES

_COLUMN_ALIASES = {
    "code": ("code",),
    "label": ("label", "name"),
    "parent": ("parent", "parent_code", "parent_id", "parents"),
    "definition": ("definition", "description"),
    "synonyms": ("synonyms", "synonym"),
    "label_en": ("label_en", "name_en"),
}
"""The accepted headers of each column, in order of precedence."""
SEPARATOR = "|"
"""The separator between multiple synonyms or parents in one cell."""


def read_legend(source: Source) -> Legend:
    """Return the legend in `source`: an RDF/XML or Turtle file, or a table.

    A table has the columns `code, label[, parent, definition, synonyms, label_en]`.
    """
    if isinstance(source, str | PathLike) and Path(source).suffix.lower() in SUFFIXES:
        if not Path(source).is_file():
            raise InputError(f"{source}: there is no such file. Check the path; URLs are not fetched.")
        return read_rdf(Path(source))
    return _read_legend_table(source)


def _split_cell(cell: str) -> list[str]:
    return [part.strip() for part in cell.split(SEPARATOR) if part.strip()]


def _read_legend_table(source: Source) -> Legend:
    loaded = read_table(source, optional=[alias for aliases in _COLUMN_ALIASES.values() for alias in aliases])
    column_names = loaded.table.column_names
    column_headers = {
        name: matches[0]
        for name, aliases in _COLUMN_ALIASES.items()
        if (matches := [alias for alias in aliases if alias in column_names])
    }
    for name in ("code", "label"):
        if name not in column_headers:
            raise InputError(
                f"{loaded.name}: there is no column {name!r}. Rename one of: {format_names(column_names)}."
            )
    table = loaded.table.select(list(column_headers.values())).rename_columns(list(column_headers))

    def read_cells(name: str) -> list[str]:
        if name not in table.column_names:
            return [""] * table.num_rows
        return [
            cell or "" for cell in to_codes(table[name], column_label=f"{loaded.name}: column {name!r}").to_pylist()
        ]

    def is_numeric_column(name: str) -> bool:
        return name in table.column_names and is_numeric_type(table[name].type)

    rows = [dict(zip(_COLUMN_ALIASES, row, strict=True)) for row in zip(*map(read_cells, _COLUMN_ALIASES), strict=True)]
    nonblank_rows = [row for row in rows if any(row.values())]
    if labels_without_code := [row["label"] or "(no label)" for row in nonblank_rows if not row["code"]]:
        raise InputError(
            f"{loaded.name}: these rows have a blank code: {format_names(labels_without_code, 5)}. Give each a code."
        )
    codes = [row["code"] for row in nonblank_rows]
    known_codes = set(codes)
    parents = [[row["parent"]] if row["parent"] in known_codes else _split_cell(row["parent"]) for row in nonblank_rows]
    parent_codes = sorted({code for row in parents for code in row})
    normalized_codes = normalize_codes(
        pa.array(parent_codes, pa.string()), codes, is_numeric=is_numeric_column("code") or is_numeric_column("parent")
    )
    normalized_by_code = dict(zip(parent_codes, normalized_codes.to_pylist(), strict=True))
    concepts = (
        Concept(
            code=row["code"],
            label=" ".join(row["label"].split()),
            definition=" ".join(row["definition"].split()),
            synonyms=_split_cell(row["synonyms"]),
            parents=[normalized_by_code[code] for code in row_parents],
        )
        for row, row_parents in zip(nonblank_rows, parents, strict=True)
    )
    return Legend.from_concepts(
        loaded.name,
        concepts,
        labels_en=[row["label_en"] for row in nonblank_rows] if "label_en" in table.column_names else (),
        is_code_numeric=is_numeric_column("code"),
        dropped={
            **loaded.dropped,
            **({"blank row": len(rows) - len(nonblank_rows)} if len(nonblank_rows) < len(rows) else {}),
        },
    )
