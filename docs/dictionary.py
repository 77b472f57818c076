"""Write data-dictionary.md from `schemas/`: python docs/dictionary.py"""

from pathlib import Path

from parcelwalk.operations.job import SUITES
from parcelwalk.schemas import align, classify, estimation, evidence, inspections, match, ontology, operations
from parcelwalk.schemas.model import Check, Table

PAGE_PATH = Path(__file__).with_name("data-dictionary.md")
SCHEMA_MODULES = {
    "match": match,
    "match --evidence": evidence,
    "refresh": operations,
    "record": inspections,
    "estimate": estimation,
    "classify": classify,
    "align": align,
    "ontology": ontology,
}
TYPE_NAMES = {"string": "text", "int64": "integer", "double": "number", "bool": "true/false", "binary": "WKB"}
FAILURE_EFFECTS = {"gate": "stops a refresh", "warning": "warns", "fault": "stops any run"}

INTRODUCTION = """# Data dictionary

`python docs/dictionary.py` writes this page from `schemas/`. Each table is `<name>.parquet` in the result directory.
A column marked ? is present only for some inputs. Every directory also has a `summary.json` with its `format_version`.
"""

CHECKS_HEADER = """## Checks

Each table above is also checked against its columns. A [config](operating.md) changes a bound by the check's name.

| Stage | Check | Metric | Bound | On violation |
|---|---|---|---|---|"""


def format_row(*cells):
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def format_type(data_type):
    return (
        f"list of {format_type(data_type.value_type)}"
        if hasattr(data_type, "value_type")
        else TYPE_NAMES.get(str(data_type), str(data_type))
    )


def iter_table_lines(table: Table):
    yield from (
        f"### `{table.name}`",
        "",
        f"{table.row_description}.",
        "",
        "| Column | Type | Description |",
        "|---|---|---|",
    )
    for column in table.columns:
        yield format_row(f"`{column.name}`{' ?' * column.is_optional}", format_type(column.type), column.description)
    yield ""


def format_bounds(check: Check):
    limits = {"at least": check.minimum, "at most": check.maximum, "warns above": check.warn_above}
    defined_limits = ((label, value) for label, value in limits.items() if value is not None)
    return "; ".join(
        f"{label} {100 * value:g}%" if check.is_share else f"{label} {value:g}" for label, value in defined_limits
    )


def iter_page_lines():
    yield INTRODUCTION
    seen_tables = set()
    for command, module in SCHEMA_MODULES.items():
        yield f"## Tables of `{command}`\n"
        for table in vars(module).values():
            if isinstance(table, Table) and table not in seen_tables and "(intermediate)" not in table.row_description:
                seen_tables.add(table)
                yield from iter_table_lines(table)
    yield CHECKS_HEADER
    for suite in SUITES:
        for check in suite.checks:
            yield format_row(
                suite.stage, f"`{check.name}`", check.description, format_bounds(check), FAILURE_EFFECTS[check.severity]
            )


def render_page():
    return "\n".join(iter_page_lines()) + "\n"


if __name__ == "__main__":
    PAGE_PATH.write_text(render_page(), "utf-8")
