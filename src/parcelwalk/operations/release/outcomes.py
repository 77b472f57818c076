"""Collect the outcomes that apply to a release, from the province's ledger and the `inspected` file."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from parcelwalk.core.records import Side, Tabulation
from parcelwalk.errors import InputError, format_names
from parcelwalk.io import database
from parcelwalk.io.read.arrays import map_distinct_values
from parcelwalk.io.read.codes import to_codes
from parcelwalk.io.read.loading import read_table
from parcelwalk.io.write.tables import read_parquet
from parcelwalk.match.worklist_criteria import read_source_outcomes
from parcelwalk.operations.release import parcel_views
from parcelwalk.operations.release.staged_release import StagedRelease
from parcelwalk.review.criteria import OUTCOME_SCHEMA
from parcelwalk.review.field_sheets.translations import LANGUAGES, get_heading, parse_outcome
from parcelwalk.schemas.inspections import OUTCOMES
from parcelwalk.schemas.operations import RELEASE_OUTCOMES


def write_outcomes(staged: StagedRelease, tabulation: Tabulation) -> pa.Table:
    """Write `outcomes.parquet` and, if there is an `inspected` file, `inspected.parquet`. Return the former's rows."""
    job, source, directory = staged.job, tabulation.inputs.source, staged.output_directory
    if not parcel_views.has_parcel_ids(tabulation):
        if job.inspected_path:
            raise InputError(
                f"{job.inspected_path.name} lists parcel ids, but {source.name} has no id column. Set source_key."
            )
        return OUTCOME_SCHEMA.empty_table()
    with database.connect() as connection:
        if job.inspected_path:
            views = {
                "inspected_input": connection.from_arrow(_read_inspected(job.inspected_path, source)),
                "previous_inspected": parcel_views.read_optional_table(
                    connection, staged.previous_directory, "inspected"
                ),
            }
            parcel_views.create_parcel_views(connection, tabulation)
            parcel_views.create_renumbered_views(connection, views, is_korean=job.options.profile == "korea")
            parcel_views.create_parts_table(connection, tabulation, connection.table("inspected_input"))
            database.write_query_result(connection, "operations/inspected", directory / "inspected.parquet")
        parcel_views.read_optional_table(connection, directory, "inspected").create_view("inspected")
        connection.register("ledger", read_source_outcomes(job.province_directory.ledger_path, source))
        database.write_query_result(
            connection, "operations/outcomes", directory / "outcomes.parquet", {"outcomes": list(OUTCOMES)}
        )
    return read_parquet(directory, RELEASE_OUTCOMES)


def _read_inspected(path: Path, source: Side) -> pa.Table:
    """Read the visited parcels at `path`. The id column is `key`, as in a worklist, or the key column of `source`.

    Headings and outcomes may be in either language. If there is an `outcome` column, a blank in it means not visited.
    """
    headings = {name: [get_heading(name, language) for language in LANGUAGES] for name in OUTCOME_SCHEMA.names}
    headings["key"] = list(dict.fromkeys(filter(None, ["key", source.key_column, *headings["key"]])))
    table = read_table(path, [], optional=[heading for choices in headings.values() for heading in choices]).table
    columns = {
        name: to_codes(table[heading])
        for name, choices in headings.items()
        if (heading := next((choice for choice in choices if choice in table.column_names), None))
    }
    if "key" not in columns:
        raise InputError(f"{path.name} has no column of parcel ids. Name it one of: {format_names(headings['key'])}.")
    rows = dict.fromkeys(headings, pa.nulls(table.num_rows, pa.string())) | columns
    rows["outcome"] = map_distinct_values(rows["outcome"], lambda text: parse_outcome(text) or text)
    visits = pa.table(rows | {"row_index": pa.arange(0, table.num_rows)})
    return visits.filter(pc.is_valid(visits["outcome"])) if "outcome" in columns else visits
