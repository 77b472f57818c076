"""Corrections and validations that need the statistics of a complete scan. Most inputs need none."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from parcelwalk.core.options import SideName
from parcelwalk.core.progress import log
from parcelwalk.errors import InputError
from parcelwalk.ingest.scan import Scan
from parcelwalk.ingest.store import rewrite_column, rewrite_rows, write_rows
from parcelwalk.ingest.views import create_rows_view
from parcelwalk.io import database
from parcelwalk.io.read.arrays import to_contiguous_array
from parcelwalk.io.read.base import BATCH_ROWS
from parcelwalk.io.read.codes import strip_zero_padding
from parcelwalk.io.read.spellings import find_spelling_variants, replace_spellings

type LegendCodeLoader = Callable[[SideName], list[str]]
"""Returns the codes of a side's legend, or an empty list if it has none."""


def normalize_leading_zeros(scans: Sequence[Scan], name: str) -> None:
    """Strip leading zeros from the column `name` in `scans`, if any of their parts stores that column as numbers."""
    if any(scan.is_numeric(name) for scan in scans):
        for scan in scans:
            if False in scan.numeric_flags.get(name, ()) or any(
                part.mixed_type_indices for part in scan.selection.indices_by_part
            ):
                rewrite_column(scan.path, name, strip_zero_padding)


def merge_spelling_variants(scan: Scan, side: SideName, load_legend_codes: LegendCodeLoader) -> None:
    """Rewrite the classes of `side` that differ only in letter case, width or a final full stop to one spelling."""
    class_counter = scan.class_counters[side]
    if replacements := find_spelling_variants(
        class_counter.row_counts, class_counter.column_label, partial(load_legend_codes, side)
    ):
        rewrite_column(scan.path, side, partial(replace_spellings, replacements=replacements))


def reject_zeroed_ids(scan: Scan, other_scans: Sequence[Scan]) -> None:
    """Raise `InputError` if a spreadsheet has replaced the digits after the 15th of the ids of `scan` with zeros.

    Valid ids may also end in zeros, but rarely repeat. Fewer repeats suffice if the ids of `other_scans` do not end in
    zeros.
    """
    if not scan.id_parser.has_zeroed_digits:
        return
    with database.connect() as connection:
        database.create_views(connection, rows=scan.path)
        ((row_count, id_count),) = database.execute_query(connection, "ingest/id_counts").fetchall()
    has_unzeroed_counterpart = any(not other_scan.id_parser.has_zeroed_digits for other_scan in other_scans)
    if (has_unzeroed_counterpart and id_count >= 30 and row_count > id_count) or row_count - id_count >= max(
        2 if has_unzeroed_counterpart else 10, row_count / 4
    ):
        raise scan.id_parser.create_rounding_error()


def drop_older_periods(scan: Scan) -> None:
    """Keep only the rows of each parcel's latest year and month in the file of `scan`."""
    keep_mask = np.ones(scan.written_count + scan.dropped_counts.total() + 1, bool)
    with database.connect() as connection:
        database.create_views(connection, rows=scan.path)
        for batch in database.execute_query(connection, "ingest/older_rows").to_arrow_reader(BATCH_ROWS):
            keep_mask[batch.column(0).to_numpy()] = False
    if older_count := len(keep_mask) - int(np.count_nonzero(keep_mask)):
        scan.dropped_counts["older year"] += older_count
        scan.written_count -= older_count
        rewrite_rows(
            scan.path,
            lambda table: table.filter(pa.array(keep_mask[to_contiguous_array(table["row"]).to_numpy()], pa.bool_())),
        )


def join_lookup_classes(layer_scan: Scan, lookup_scan: Scan, side: SideName) -> dict[str, object]:
    """Join the classes of `side` and the `--keep` columns from `lookup_scan` to `layer_scan`, by key.

    Return the lookup's row counts.
    """
    keep_columns = lookup_scan.selection.keep_columns

    def flatten_batch(batch: pa.RecordBatch) -> pa.Table:
        table = pa.table(batch).drop_columns("_kept").rename_columns({"_class": side})
        for name, values in zip(keep_columns, batch["_kept"].flatten() if keep_columns else (), strict=True):
            table = table.append_column(name, values)
        return table

    original_path = layer_scan.path.replace(layer_scan.path.with_suffix(".old"))
    with database.connect() as connection:
        database.create_views(connection, rows=original_path)
        create_rows_view(connection, "lookup_rows", [lookup_scan.path], keep_columns)
        connection.table("lookup_rows").select(f'"row", key, {side} as class, kept').create_view("lookup")
        ((unused_count,),) = database.execute_query(connection, "ingest/unmatched_lookup_count").fetchall()
        lookup_name = lookup_scan.selection.dataset.name
        if unused_count == lookup_scan.written_count:
            raise InputError(
                f"{lookup_name}: none of its ids in {lookup_scan.selection.get_input_column_name('key')!r} is in "
                f"{layer_scan.selection.dataset.name}. Check --{side}-key."
            )
        batches = database.execute_query(connection, "ingest/rows_with_classes").to_arrow_reader(BATCH_ROWS // 2)
        write_rows(layer_scan.path, map(flatten_batch, batches))
    original_path.unlink()
    lookup_scan.path.unlink()
    layer_scan.columns += (side, *keep_columns)
    layer_scan.selection.keep_columns += keep_columns
    if unused_count > lookup_scan.written_count / 5:
        log.warning(
            f"{lookup_name}: {unused_count:,} of its {lookup_scan.written_count:,} rows match no id in "
            f"{layer_scan.selection.dataset.name}."
        )
    dropped_counts = lookup_scan.dropped_counts + Counter({"id not in the layer": unused_count})
    used_count = lookup_scan.written_count - unused_count
    return {
        "name": lookup_name,
        "read": used_count + dropped_counts.total(),
        "used": used_count,
        "dropped": dict(dropped_counts),
    }
