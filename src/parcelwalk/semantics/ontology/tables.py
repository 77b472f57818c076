"""Build an ontology from a table: long format with a row per link, or a permitted-use matrix."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from parcelwalk.core.options import Source
from parcelwalk.errors import InputError, format_names
from parcelwalk.io.read.applicability import create_unused_option_error
from parcelwalk.io.read.codes import to_codes
from parcelwalk.io.read.loading import read_table
from parcelwalk.io.read.name_lookup import normalize_name
from parcelwalk.io.read.spellings import find_spelling_variants
from parcelwalk.semantics.ontology.model import ConceptKind, Link, Node, Ontology, validate_size
from parcelwalk.semantics.ontology.permission_values import MarkParser

type Cells = list[str | None]

_HEADING_PATTERN_BY_ROLE = {
    "entity": r"entit(y|ies)|(zoning|zone)?(districts?|zones?)(code|name)?|zoning|용도지역",
    "action": r"actions?|activit(y|ies)|(land|principal|specific|permitted|typeof)?uses?(type|name)?|용도",
    "value": r"probability|prob|permission|permitted|allowed|status|value",
    "parent": r"(entity)?parent|(district|zone)(group|category)",
    "action_parent": r"actionparent|(use)?(category|group)",
    "note": r"no\.?|#|id|code|.*(notes?|comments?|remarks?|sections?|references?|standards?|regulations?|conditions"
    r"|descriptions?|definitions?|requirements?)|§|ref\.?|sec\.?|(district|zone)?(name|label)|비고",
}
_DISTRICT_CODE = re.compile(r"[A-Z]{1,4}([-/ .]?\d[\w.-]*|[-/][A-Z]{1,3})?")
_NOTE_PREFIX = re.compile(r"(?i)(key|legend|notes?|sources?)\s*\d*:|\S{1,4} ?= ?\w|(\*+|\(\d+\)|\[\d+\]) ?\w|※")
"""Matches the start of a footnote, or of a row that explains the marks."""
_MAX_MARKS_IN_SUMMARY = 30


class NotAMatrixError(InputError):
    """A table that was read as a matrix has no recognized mark."""


@dataclass
class _OntologyBuilder:
    """Accumulates a table's concepts and unparsed `(entity, action, cell)` triples."""

    name: str
    dropped_counts: Counter[str]
    parents: dict[ConceptKind, dict[str, str | None]] = field(default_factory=lambda: {"entity": {}, "action": {}})
    cells: list[tuple[str, str, str]] = field(default_factory=list)
    used_count: int = 0
    metadata: dict[str, object] = field(default_factory=dict)

    def add_concept(self, kind: ConceptKind, name: str, parent: str | None = None) -> None:
        parent_by_name = self.parents[kind]
        if parent is None or parent == name:
            parent_by_name.setdefault(name, None)
        elif parent_by_name.get(name) not in (None, parent):
            raise InputError(
                f"{self.name}: {name!r} is under both {parent_by_name[name]!r} and {parent!r}. Give it one parent."
            )
        else:
            parent_by_name.setdefault(parent, None)
            parent_by_name[name] = parent

    def build_ontology(self, mark_parser: MarkParser, separator: str | None) -> Ontology:
        validate_size(self.name, *map(len, self.parents.values()))
        probabilities = mark_parser.parse_cells(dict.fromkeys(cell for _, _, cell in self.cells), self.name, separator)
        cell_by_pair: dict[tuple[str, str], str] = {}
        for entity, action, cell in self.cells:
            if probabilities[previous_cell := cell_by_pair.setdefault((entity, action), cell)] != probabilities[cell]:
                raise InputError(
                    f"{self.name}: {entity!r} and {action!r} have both {previous_cell} and {cell}. Keep one."
                )
        entities, actions = (
            [Node(name=name, parent=parent) for name, parent in parent_by_name.items()]
            for parent_by_name in self.parents.values()
        )
        non_numeric_marks = {
            cell: probability for cell, probability in probabilities.items() if not re.match(r"[\d.,]", cell)
        }
        row_counts = {
            "read": self.used_count + self.dropped_counts.total(),
            "used": self.used_count,
            "dropped": dict(+self.dropped_counts),
        }
        return Ontology(
            name=self.name,
            entities=entities,
            actions=actions,
            links=[Link(*pair, probabilities[cell]) for pair, cell in cell_by_pair.items()],
            inherits_links=True,
            metadata={
                **self.metadata,
                **row_counts,
                "marks": dict(sorted(non_numeric_marks.items())[:_MAX_MARKS_IN_SUMMARY]),
            },
        )


def _classify_heading(heading: str) -> str | None:
    return next(
        (role for role, pattern in _HEADING_PATTERN_BY_ROLE.items() if re.fullmatch(pattern, normalize_name(heading))),
        None,
    )


def _read_long_table(builder: _OntologyBuilder, columns: dict[str, Cells], heading_by_role: dict[str, str]) -> None:
    unclassified_headings = [heading for heading in columns if _classify_heading(heading) is None]
    value_heading = heading_by_role.get("value") or next(iter(unclassified_headings), None)
    for heading in (heading_by_role["entity"], heading_by_role["action"]):
        variants = find_spelling_variants(
            Counter(filter(None, columns[heading])), f"{builder.name}: column {heading!r}"
        )
        columns[heading] = [name and variants.get(name, name) for name in columns[heading]]
    empty_column: Cells = [None] * len(columns[heading_by_role["entity"]])
    concept_columns = (
        columns[heading_by_role[role]] if role in heading_by_role else empty_column
        for role in ("entity", "action", "parent", "action_parent")
    )
    cells = columns[value_heading] if value_heading else ["yes"] * len(empty_column)
    for entity, action, parent, action_parent, cell in zip(*concept_columns, cells, strict=True):
        if entity:
            builder.add_concept("entity", entity, parent)
        if action:
            builder.add_concept("action", action, action_parent)
        if entity and action and cell:
            builder.cells.append((entity, action, cell))
        elif cell and not (entity and action) and value_heading:
            raise InputError(
                f"{builder.name}: a row with {entity or action or cell!r} has no {'action' if entity else 'entity'}. "
                "Fill in that cell."
            )
        elif not (parent or action_parent):
            builder.dropped_counts["row without a probability"] += 1
            continue
        builder.used_count += 1
    ignored_columns = [
        heading for heading in columns if heading != value_heading and heading not in heading_by_role.values()
    ]
    builder.metadata = {"input": "table", "ignored_columns": ignored_columns}


def _compute_code_share(names: Iterable[str | None]) -> float:
    is_code = [bool(_DISTRICT_CODE.fullmatch(name)) for name in names if name]
    return sum(is_code) / max(len(is_code), 1)


def _has_action_rows(corner_heading: str, row_names: Cells, column_names: Sequence[str]) -> bool:
    """Infer the matrix orientation from `corner_heading`, or else from the axis that has more district codes."""
    corner_role = _classify_heading(re.split(r"[\\/]", corner_heading)[0])
    if corner_role in {"entity", "action"} and not re.search(r"[\\/]", corner_heading):
        return corner_role == "action"
    code_share_difference = _compute_code_share(column_names) - _compute_code_share(row_names)
    return code_share_difference > 0 if abs(code_share_difference) > 0.3 else corner_role == "action"


def _flatten_two_row_header(
    columns: dict[str, Cells], mark_parser: MarkParser
) -> tuple[dict[str, Cells], dict[str, str]]:
    """Return the columns keyed by the second header row, and each one's group from the merged cells of the first.

    If the header has one row, return `columns` unchanged and no groups.
    """
    second_row = [cells[0] for cells in columns.values()][1:]
    subheadings = [cell for cell in second_row if cell]
    is_merged = any(re.fullmatch(r"column_\d+|.+_\d", heading) for heading in list(columns)[1:])
    if not is_merged or len(set(subheadings)) < max(len(subheadings), 2):
        return columns, {}
    if all(map(mark_parser.can_parse, subheadings)) and next(iter(columns.values()))[0]:
        return columns, {}
    renamed_columns, group_by_column, group = {}, {}, None
    for heading, cells in columns.items():
        group = group if re.fullmatch(r"column_\d+", heading) else re.sub(r"_\d+$", "", heading)
        renamed_columns[cells[0] or heading] = cells[1:]
        if cells[0] and group and len(renamed_columns) > 1:
            group_by_column[cells[0]] = group
    return renamed_columns, group_by_column


def _is_ignorable_column(heading: str, cells: Cells, mark_parser: MarkParser) -> bool:
    """Return True for notes, section numbers, or an empty unnamed column. A column `ID` of marks is a district."""
    distinct_cells = {cell for cell in cells if cell}
    has_marks = bool(distinct_cells) and all(
        mark_parser.can_parse(cell) and not cell[0].isdigit() for cell in distinct_cells
    )
    return (_classify_heading(heading) == "note" and not has_marks) or (
        heading.startswith("column_") and not distinct_cells
    )


def _read_matrix(
    builder: _OntologyBuilder, columns: dict[str, Cells], mark_parser: MarkParser, orientation: str | None
) -> None:
    columns, column_groups = _flatten_two_row_header(columns, mark_parser)
    role_by_heading = {heading: _classify_heading(heading) for heading in columns}
    group_headings = [heading for heading, role in role_by_heading.items() if role in {"parent", "action_parent"}]
    candidates = [heading for heading, role in role_by_heading.items() if role in {"entity", "action"}]
    candidates += [
        heading for heading, role in role_by_heading.items() if role is None and heading == next(iter(role_by_heading))
    ]
    text_headings = [
        heading for heading, cells in columns.items() if not all(map(mark_parser.can_parse, filter(None, set(cells))))
    ]
    corner_heading = next(
        iter(candidates + [heading for heading in text_headings if role_by_heading[heading] is None] + text_headings),
        next(iter(columns)),
    )
    group_heading = next((heading for heading in group_headings if heading != corner_heading), None)
    ignored_columns = [
        heading
        for heading, cells in columns.items()
        if heading != corner_heading and _is_ignorable_column(heading, cells, mark_parser)
    ]
    headings = [heading for heading in columns if heading not in (corner_heading, group_heading, *ignored_columns)]
    if not any(mark_parser.can_parse(cell) for heading in headings for cell in set(columns[heading]) if cell):
        raise NotAMatrixError(
            f"{builder.name}: it has neither the columns entity, action and probability, nor a matrix of yes, no and "
            f"conditional. Its columns are: {format_names(columns)}."
        )
    has_action_rows = (
        orientation == "actions" if orientation else _has_action_rows(corner_heading, columns[corner_heading], headings)
    )
    row_kind: ConceptKind = "action" if has_action_rows else "entity"
    validate_size(builder.name, *sorted((len(set(columns[corner_heading])), len(headings))))
    for heading in headings:
        builder.add_concept("entity" if has_action_rows else "action", heading, column_groups.get(heading))
    matrix_rows = list(zip(*(columns[heading] for heading in headings), strict=True))
    has_partial_rows = any(any(row) and not all(row) for row in matrix_rows)
    last_nonempty_index = max(row_index for row_index, row in enumerate(matrix_rows) if any(row))
    name_counts, group = Counter(columns[corner_heading]), None
    for row_index, (name, row) in enumerate(zip(columns[corner_heading], matrix_rows, strict=True)):
        group = (columns[group_heading][row_index] if group_heading else None) or group
        if name is None and any(row):
            raise InputError(
                f"{builder.name}: row {row_index + 1} under the header has marks but no {corner_heading!r}. "
                f"Add its name."
            )
        if name and not any(row) and _NOTE_PREFIX.match(name):
            builder.dropped_counts["note"] += 1
            continue
        builder.used_count += 1
        is_heading = row_index < last_nonempty_index and (
            not has_partial_rows or _is_subheading(name or "", columns[corner_heading])
        )
        if name and not any(row) and not group_heading and is_heading:
            group = name
        elif name:
            name = f"{name} ({group})" if name_counts[name] > 1 and group else name
            builder.add_concept(row_kind, name, group)
            for heading, cell in zip(headings, row, strict=True):
                builder.cells.append((heading, name, cell or "0") if has_action_rows else (name, heading, cell or "0"))
    builder.metadata = {
        "input": "matrix",
        "rows": "actions" if has_action_rows else "entities",
        "ignored_columns": ignored_columns,
    }


def _is_subheading(name: str, names: Cells) -> bool:
    """Return True if `name` is formatted as a subheading. Where blank cells mean no, an empty row may also be a use."""
    is_distinctly_uppercase = (
        name.isupper() and sum(other_name.isupper() for other_name in names if other_name) < len(names) / 2
    )
    return is_distinctly_uppercase or name.endswith(":") or name.casefold().endswith((" uses", " districts", " zones"))


def read_table_ontology(
    source: Source,
    *,
    mark_parser: MarkParser,
    rows: str | None = None,
    layer: str | None = None,
    encoding: str | None = None,
) -> Ontology:
    """Return the ontology of the long table or matrix `source`, with its cells parsed by `mark_parser`.

    `rows` ("entities" or "actions") forces a matrix with that orientation.
    """
    loaded = read_table(
        source, optional=("entity", "action", "probability"), layer=layer, encoding=encoding, option_prefix="--"
    )
    if not loaded.table.num_rows:
        raise InputError(f"{loaded.name}: it has no rows. Give a row per entity and action, or a matrix.")
    columns: dict[str, Cells] = {
        heading: [
            cell and " ".join(cell.split())
            for cell in to_codes(cells, column_label=f"{loaded.name}: column {heading!r}").to_pylist()
        ]
        for heading, cells in zip(
            (" ".join(column_name.split()) for column_name in loaded.table.column_names),
            loaded.table.columns,
            strict=True,
        )
    }
    heading_by_role = {
        role: heading for heading in reversed(columns) if (role := _classify_heading(heading)) and role != "note"
    }
    builder = _OntologyBuilder(loaded.name, Counter(loaded.dropped))
    if rows and {"entity", "action", "value"} <= heading_by_role.keys() and all(map(_classify_heading, columns)):
        raise create_unused_option_error("--rows", rows, f"{loaded.name} is a long table, and not a matrix")
    unclassified_count = sum(_classify_heading(heading) is None for heading in columns)
    if (
        rows is None
        and {"entity", "action"} <= heading_by_role.keys()
        and ("value" in heading_by_role or unclassified_count <= 1)
    ):
        _read_long_table(builder, columns, heading_by_role)
    elif rows is None and "value" in heading_by_role and normalize_name(heading_by_role["value"]) == "probability":
        missing_columns = format_names(role for role in ("entity", "action") if role not in heading_by_role)
        raise InputError(f"{loaded.name}: it has no column {missing_columns}. Rename one of: {format_names(columns)}.")
    else:
        _read_matrix(builder, columns, mark_parser, rows)
    for mark in mark_parser.find_unused_marks({cell for _, _, cell in builder.cells}):
        raise create_unused_option_error("--mark", mark, f"no cell of {loaded.name} has that mark")
    return builder.build_ontology(mark_parser, loaded.separator)
