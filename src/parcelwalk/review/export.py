"""Export a filtered worklist for field inspection."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from parcelwalk.core.command_options import WorklistOptions
from parcelwalk.core.formatting import format_count, join_blocks
from parcelwalk.core.option_fields import validate_keywords
from parcelwalk.core.progress import log
from parcelwalk.crosswalk.class_lookup import Vocabulary, to_strings
from parcelwalk.crosswalk.stored import translate_read_errors
from parcelwalk.errors import InputError, format_names
from parcelwalk.ingest.profile import LOCALITY_COLUMN
from parcelwalk.io import database
from parcelwalk.io.read.conversion import convert_to_simple_features
from parcelwalk.io.read.wkb_headers import to_binary_array
from parcelwalk.io.write.layers import get_output_suffix, make_unique_name
from parcelwalk.io.write.staging import stage_file
from parcelwalk.korea.pnu import expand_prefixes
from parcelwalk.review.field_sheets.translations import Language
from parcelwalk.review.field_sheets.write import write_field_sheet
from parcelwalk.review.ledger import VILLAGE_DIGITS, is_pnu, read_inspections
from parcelwalk.review.listing import Listing


@dataclass(frozen=True)
class ExportResult:
    """The exported files, and how many of the `total` listed parcels were `written` to them."""

    path: Path
    """`out`. With `by_village` it is not written itself, and gives the `paths` their names."""
    paths: tuple[Path, ...]
    written: int
    total: int
    inspected: int
    """The number of parcels that were omitted because the `inspected` file names them, without an outcome."""
    dismissed: int
    """The number of parcels that were omitted because a visit dismissed them."""
    is_classification: bool

    def __str__(self) -> str:
        nouns = ("suspect", "suspects") if self.is_classification else ("mismatch", "mismatches")
        omitted_counts = {"dismissed": self.dismissed, "already inspected": self.inspected}
        omitted = ", ".join(f"{count:,} {reason}" for reason, count in omitted_counts.items() if count)
        return join_blocks(
            [f"Exported {self.written:,} of {format_count(self.total, *nouns)}."],
            [f"Left out: {omitted}."] if omitted else [],
            (f"Written: {path}" for path in self.paths),
        )


def _resolve_class_codes(names: str | Sequence[str], lookup: Vocabulary, option: str) -> list[str]:
    code_by_name = lookup.build_code_mapping(to_strings(names))
    if unknown := [text for text, code in code_by_name.items() if code not in lookup.codes]:
        choices = (
            code if lookup.get_label(code) == code else f"{code} {lookup.get_label(code)}"
            for code in sorted(lookup.codes)
        )
        raise InputError(
            f"{option}: the result has no class {format_names(unknown)}. Choose from: {format_names(choices, 60)}."
        )
    return list(code_by_name.values())


def _normalize_stored_geometry(table: pa.Table, crs: str | None) -> pa.Table:
    """Remove M coordinates and split at the antimeridian, since a result of an earlier version may need both."""
    from parcelwalk.io.read.antimeridian import split_wkb

    wkb = convert_to_simple_features(to_binary_array(table["geometry"]))
    return table.set_column(table.column_names.index("geometry"), "geometry", split_wkb(wkb, crs) if crs else wkb)


def _summarize_by_pair(table: pa.Table, listing: Listing) -> pa.Table:
    if listing.is_classification:
        totals = table.group_by(["source", "target"], use_threads=False).aggregate([([], "count_all")])
        return totals.rename_columns({"count_all": "mismatches"}).sort_by([("mismatches", "descending")])
    keys = ["priority", "source", "source_label", "target", "target_label", "expected"]
    totals = table.group_by(keys, use_threads=False).aggregate([([], "count_all"), ("area_m2", "sum")])
    totals = totals.rename_columns({"count_all": "mismatches", "area_m2_sum": "area_m2"})
    return totals.sort_by([("priority", "ascending"), ("mismatches", "descending")])


def _validate_areas(listing: Listing) -> None:
    """Reject `--min-area` if every area is null, and warn about the parcels that it omits if some are."""
    with translate_read_errors(listing.path), pq.ParquetFile(listing.path) as file:
        areas = file.read(["area_m2"])[0]
    if 0 < areas.null_count == len(areas):
        raise InputError(
            f"{listing.directory} has no parcel areas, because its inputs had no polygons. Remove --min-area."
        )
    if areas.null_count:
        log.warning(
            "--min-area leaves out %s with no known area.", format_count(areas.null_count, "mismatch", "mismatches")
        )


def _validate_options(listing: Listing, options: WorklistOptions) -> None:
    if listing.is_classification and (options.priority or options.min_area):
        raise InputError(
            f"{listing.directory} lists suspects, which have no priority or area. Use --limit for the most doubtful."
        )
    if options.min_area:
        _validate_areas(listing)
    if options.status and not listing.has_history:
        raise InputError(f"{listing.directory} is not a release, so its mismatches have no status. Leave out --status.")
    if (options.prefix or options.by_village) and not listing.key_column:
        option = "--prefix" if options.prefix else "--by-village"
        raise InputError(
            f"{listing.directory} has no parcel ids, only row numbers. Leave out {option}, or run again with the "
            "id column as --key."
        )
    if options.ledger and not Path(options.ledger).is_file():
        raise InputError(f"{options.ledger}: there is no such ledger. Check --ledger.")


def _read_outcomes(listing: Listing, ledger_path: Path) -> pa.Table:
    """Return the outcomes for `listing`, and warn about the entries whose row numbers are those of another one."""
    if ledger_path.exists():
        numberings = read_inspections(ledger_path)["row_numbering"].to_pylist()
        if stale_count := sum(numbering != listing.row_numbering for numbering in numberings):
            log.warning(
                "%s: %s cannot be applied, because the worklist has changed and row numbers do not identify its "
                "parcels. Give --key to follow parcels from one result to the next.",
                ledger_path.name,
                format_count(stale_count, "entry", "entries"),
            )
    return listing.read_outcomes(ledger_path)


def _create_indexed_view(connection: database.Connection, listing: Listing) -> None:
    """Create the view `indexed`: the listing, its row index, and a private copy of each column that it may lack."""
    listing.create_view(connection)
    listed = connection.table("listed")
    has_last_outcome = listing.has_history and "last_outcome" in listed.columns
    optional_columns = {
        "priority": ("bigint", not listing.is_classification),
        "area_m2": ("double", not listing.is_classification),
        "status": ("varchar", listing.has_history),
        "is_inspected": ("boolean", listing.has_history),
        "last_outcome": ("varchar", has_last_outcome),
    }
    kept_name = make_unique_name("kept_last_outcome", listed.columns)
    columns = [
        f"{database.quote_identifier(name)} as {kept_name}"
        if name.lower() == "last_outcome"
        else database.quote_identifier(name)
        for name in listed.columns
        if not (has_last_outcome and name == "last_outcome")
    ]
    columns += [
        f"{name if is_present else 'null'}::{data_type} as _{name}"
        for name, (data_type, is_present) in optional_columns.items()
    ]
    listed.project(", ".join([*columns, "row_number() over () as _index"])).create_view("indexed")


def _select_rows(listing: Listing, options: WorklistOptions) -> tuple[pa.Table, pa.Table]:
    """Return the rows to export, and the `last_outcome` of each parcel that is omitted because it was inspected."""
    prefixes = to_strings(options.prefix)
    with database.connect() as connection:
        _create_indexed_view(connection, listing)
        connection.register("outcomes", _read_outcomes(listing, listing.resolve_ledger(options.ledger)))
        database.create_table_from_query(connection, "review/inspected_rows", "inspected_rows")
        table = database.execute_query(
            connection,
            "review/exported",
            sources=_resolve_class_codes(options.source, listing.build_vocabulary("source"), "--source"),
            targets=_resolve_class_codes(options.target, listing.build_vocabulary("target"), "--target"),
            prefixes=sorted(expand_prefixes(prefixes)) if "district" in listing.schema.names else prefixes,
            priority=options.priority,
            min_area=options.min_area or None,
            status=options.status,
            max_rows=options.limit,
        ).to_arrow_table()
        return table, connection.table("inspected_rows").filter("_is_omitted").to_arrow_table()


def _split_by_village(table: pa.Table, path: Path) -> Iterator[tuple[str, pa.Table]]:
    """Yield the file name and the rows of each village. The name is that of `path` with the village's code and name."""
    indices_by_village: dict[str, list[int]] = {}
    for index, key in enumerate(table["key"].to_pylist()):
        indices_by_village.setdefault(key[:VILLAGE_DIGITS] if is_pnu(key or "") else "other", []).append(index)
    if list(indices_by_village) == ["other"]:
        raise InputError("The parcel ids are not PNUs, so they name no village. Leave out --by-village.")
    table = table.combine_chunks()
    for code, indices in sorted(indices_by_village.items()):
        rows = table.take(indices)
        has_locality = code != "other" and LOCALITY_COLUMN in rows.column_names
        words = re.findall(r"\w{1,20}", str(rows[LOCALITY_COLUMN][0].as_py() or "")) if has_locality else []
        yield "-".join([path.stem, code, *words[-1:]]) + path.suffix, rows


@validate_keywords(WorklistOptions)
def worklist(
    result: str | os.PathLike[str],
    *,
    out: str | Path,
    source: str | Sequence[str] = (),
    target: str | Sequence[str] = (),
    prefix: str | Sequence[str] = (),
    priority: int | None = None,
    min_area: float | None = None,
    status: Literal["new", "continuing"] | None = None,
    limit: int | None = None,
    language: Language = "en",
    by_village: bool = False,
    ledger: str | Path | None = None,
    overwrite: bool = False,
) -> ExportResult:
    """Write a result's mismatches or suspects, the most urgent first, in the format that `out` ends in.

    `source` and `target` keep those classes, by code or label; `prefix` those ids; `priority` that one and the more
    urgent. `status` (`new` or `continuing`) is for a release. A parcel that `ledger` has as dismissed is left out
    until its classes change. `record` imports the file once it is filled in.

        worklist("result", priority=1, min_area=100, out="visits.xlsx")
    """
    listing, path = Listing.from_result(result), Path(out)
    get_output_suffix(path)
    if path.resolve() == listing.path.resolve():
        raise InputError(f"{out} is the result's own {listing.path.name}. Choose another --out.")
    options = WorklistOptions(
        source=tuple(source),
        target=tuple(target),
        prefix=tuple(prefix),
        priority=priority,
        min_area=min_area,
        status=status,
        limit=limit,
        by_village=by_village,
        ledger=ledger,
    )
    _validate_options(listing, options)
    with stage_file(out, replace=overwrite) as staged_path:
        table, omitted = _select_rows(listing, options)
        if "geometry" in table.column_names:
            table = _normalize_stored_geometry(table, listing.crs)
        tables = dict(_split_by_village(table, path)) if by_village else {staged_path.name: table}
        for name, rows in tables.items():
            sheets = {"By pair": _summarize_by_pair(rows, listing)}
            write_field_sheet(staged_path.with_name(name), rows, crs=listing.crs, language=language, sheets=sheets)
    dismissed_count = pc.sum(pc.equal(omitted["last_outcome"], "dismissed"), min_count=0).as_py()
    return ExportResult(
        path=path,
        paths=tuple(map(path.with_name, tables)) if by_village else (path,),
        written=table.num_rows,
        total=listing.row_count,
        inspected=omitted.num_rows - dismissed_count,
        dismissed=dismissed_count,
        is_classification=listing.is_classification,
    )
