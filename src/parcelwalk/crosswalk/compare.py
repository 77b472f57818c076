"""Compare two crosswalks, and list the classes whose mapped classes (partners) differ."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from parcelwalk.core.options import SIDES, SideName
from parcelwalk.crosswalk.stored import StoredCrosswalk, resolve_result_directory
from parcelwalk.errors import InputError, format_names
from parcelwalk.io.write.staging import stage_directory
from parcelwalk.io.write.tables import write_csv, write_json, write_parquet
from parcelwalk.reporting.page import Page
from parcelwalk.schemas.match import CHANGES, FORMAT_VERSION

_CHANGE_ORDER = ("changed", "only_first", "only_second", "same")


def _compute_class_shares(crosswalk: StoredCrosswalk, side: SideName) -> dict[str, float | None]:
    """Return the weight share of each class of `side` that occurs, or None per class for a result of `align`."""
    rows = [row for row in crosswalk.classes if row["side"] == side and row.get("weight") != 0]
    return {row["code"]: row["weight"] / crosswalk.summary["total"] if "weight" in row else None for row in rows}


def _compare_side(first: StoredCrosswalk, second: StoredCrosswalk, side: SideName) -> list[dict[str, Any]]:
    """Return a `CHANGES` row per class of `side`, with the codes of `second` normalized to those of `first`."""
    other_side: SideName = "target" if side == "source" else "source"
    first_vocabulary, second_vocabulary = first.build_vocabulary(side), second.build_vocabulary(side)
    first_code_of, first_partner_code_of = (
        first.build_vocabulary(side_name).build_code_mapping(list(vocabulary.codes), is_numeric=vocabulary.is_numeric)
        for side_name, vocabulary in ((side, second_vocabulary), (other_side, second.build_vocabulary(other_side)))
    )
    first_partners = {
        code: [partner for partner, _ in partners] for code, partners in first.get_mapped_classes(side).items()
    }
    second_partners = {
        first_code_of[code]: [first_partner_code_of[partner] for partner, _ in partners]
        for code, partners in second.get_mapped_classes(side).items()
    }
    shares = (
        _compute_class_shares(first, side),
        {first_code_of[code]: share for code, share in _compute_class_shares(second, side).items()},
    )
    rows = []
    for code in sorted(shares[0].keys() | shares[1].keys()):
        if code in shares[0] and code in shares[1]:
            change = "same" if set(first_partners.get(code, ())) == set(second_partners.get(code, ())) else "changed"
        else:
            change = "only_first" if code in shares[0] else "only_second"
        label = (
            first_vocabulary.get_label(code) if code in first_vocabulary.codes else second_vocabulary.get_label(code)
        )
        values = (
            side,
            code,
            label,
            change,
            first_partners.get(code, []),
            second_partners.get(code, []),
            *(share_by_code.get(code) for share_by_code in shares),
        )
        rows.append(dict(zip((column.name for column in CHANGES.columns), values, strict=True)))
    return rows


def compute_partner_changes(first: str | os.PathLike[str], second: str | os.PathLike[str]) -> pa.Table:
    """Return the `schemas.match.CHANGES` table for the result directories `first` and `second`."""
    crosswalks = StoredCrosswalk.from_result(first), StoredCrosswalk.from_result(second)
    rows = [row for side in SIDES for row in _compare_side(*crosswalks, side)]
    rows.sort(key=lambda row: (_CHANGE_ORDER.index(row["change"]), row["side"], -(row["second_share"] or 0)))
    return CHANGES.to_arrow({column.name: [row[column.name] for row in rows] for column in CHANGES.columns})


@dataclass(frozen=True)
class Comparison:
    """The return value of `compare`: the `names` of two results, and the `changes` table of their classes."""

    names: tuple[str, str]
    changes: pa.Table
    directory: Path | None = None

    def select_changes(self, change: str, side: str | None = None) -> pa.Table:
        """Return the rows of type `change`, for one `side` or both, with partner codes replaced by labels."""
        rows = self.changes.to_pylist()
        labels = {(row["side"], row["code"]): row["label"] for row in rows}
        selected_rows = [row for row in rows if row["change"] == change and side in (None, row["side"])]
        for row in selected_rows:
            other_side = "target" if row["side"] == "source" else "source"
            for column_name in ("first_partners", "second_partners"):
                row[column_name] = [labels.get((other_side, code), code) for code in row[column_name]]
        return pa.Table.from_pylist(selected_rows, self.changes.schema)

    @property
    def summary_line(self) -> str:
        """One sentence with the number of source classes whose partners changed."""
        changed_count, same_count = (self.select_changes(change, "source").num_rows for change in ("changed", "same"))
        return (
            f"{changed_count:,} of the {changed_count + same_count:,} source classes in both results have "
            f"other partners in {self.names[1]} than in {self.names[0]}."
        )

    def __str__(self) -> str:
        lines = [self.summary_line]
        for row in self.select_changes("changed", "source").to_pylist():
            first_partners, second_partners = (
                format_names(row[f"{ordinal}_partners"], 6) or "none" for ordinal in ("first", "second")
            )
            lines.append(f"  {row['label']}: {first_partners}  →  {second_partners}")
        for change, name in zip(("only_first", "only_second"), self.names, strict=True):
            for side in SIDES:
                if labels := self.select_changes(change, side)["label"].to_pylist():
                    lines.append(f"{side.capitalize()} classes only in {name}: {format_names(labels, 12)}")
        return "\n".join(lines + ([f"Report: {self.directory / 'report.html'}"] if self.directory else []))


def _write_report(comparison: Comparison, path: Path) -> None:
    first_name, second_name = comparison.names
    page = Page(f"{first_name} against {second_name}").add_lead(comparison.summary_line)
    columns = {
        "side": "Side",
        "code": "Code",
        "label": "Class",
        "first_partners": f"Partners in {first_name}",
        "second_partners": f"Partners in {second_name}",
        "first_share": f"Share of {first_name}",
        "second_share": f"Share of {second_name}",
    }
    titles = ("Changed partners", f"Only in {first_name}", f"Only in {second_name}", "Unchanged")
    for change, title in zip(_CHANGE_ORDER, titles, strict=True):
        rows = comparison.select_changes(change)
        page.add_section(title).add_table(
            rows, name=change, columns=columns, percent_columns=("first_share", "second_share"), visible_row_count=30
        )
    page.write_html(path)


def compare(
    first: str | os.PathLike[str], second: str | os.PathLike[str], *, out: str | Path | None = None
) -> Comparison:
    """Compare `first` and `second`, two results of `match` or `align`, and return each class's partners in both.

    With `out`, also write `changes.parquet`, `changes.csv`, `summary.json` and `report.html` to that directory.

        print(compare("workspace/11", "workspace/46"))
    """
    result_directories = resolve_result_directory(first), resolve_result_directory(second)
    base_names = [Path(result).resolve().name for result in (first, second)]
    names = (base_names[0], base_names[1]) if base_names[0] != base_names[1] else ("the first", "the second")
    changes = compute_partner_changes(*result_directories)
    shared_sides = changes.filter(pc.is_in(changes["change"], pa.array(["changed", "same"])))["side"].to_pylist()
    if disjoint_sides := [side for side in SIDES if side not in shared_sides]:
        raise InputError(
            f"{names[0]} and {names[1]} have no {disjoint_sides[0]} class in common. "
            f"Compare results with the same legends."
        )
    comparison = Comparison(names, changes, Path(out) if out else None)
    if out is not None:
        if any(directory.resolve().is_relative_to(Path(out).resolve()) for directory in result_directories):
            raise InputError(f"--out {out} contains one of the results to compare. Choose another --out.")
        with stage_directory(out) as staging_directory:
            write_parquet(staging_directory, CHANGES, changes)
            write_csv(staging_directory / "changes.csv", changes)
            counts = {change: comparison.select_changes(change).num_rows for change in _CHANGE_ORDER}
            write_json(
                staging_directory / "summary.json",
                {"format_version": FORMAT_VERSION, "results": names, "classes": counts},
            )
            _write_report(comparison, staging_directory / "report.html")
    return comparison
