"""A stratified random sample of a result's parcels. The strata are the worklist's priorities, and the unlisted."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from parcelwalk.crosswalk.stored import translate_read_errors
from parcelwalk.errors import InputError
from parcelwalk.review.estimation.allocation import IntArray, allocate_sample, draw_ranks, shuffle_units
from parcelwalk.review.estimation.unlisted import POPULATION_KEY, compute_result_id
from parcelwalk.schemas.estimation import STRATA, UNLISTED, UNLISTED_STRATUM


def _read_rows(path: Path, column_names: list[str], row_indices: IntArray) -> pa.Table:
    """Return the rows at the ascending `row_indices` of the Parquet file `path`, holding one batch at a time."""
    with pq.ParquetFile(path) as file:
        tables, offset = [file.schema_arrow.empty_table().select(column_names)], 0
        for batch in file.iter_batches(columns=column_names):
            start, stop = np.searchsorted(row_indices, [offset, offset + batch.num_rows])
            tables.append(pa.table(batch.take(row_indices[start:stop] - offset)))
            offset += batch.num_rows
    return pa.concat_tables(tables)


class ParcelFrame:
    """The listed parcels of a result, and the stored subset of its unlisted parcels."""

    def __init__(self, result_directory: Path) -> None:
        self._listed_path = result_directory / "mismatches.parquet"
        unlisted_path = result_directory / f"{UNLISTED.name}.parquet"
        if not unlisted_path.is_file():
            raise InputError(
                f"{result_directory} has no {unlisted_path.name}, because an earlier version wrote it. "
                "Run match again, or refresh --force."
            )
        with translate_read_errors(unlisted_path), pq.ParquetFile(unlisted_path) as file:
            self._unlisted, self._unlisted_count = file.read(), int(file.schema_arrow.metadata[POPULATION_KEY])
        self.result_id = compute_result_id(result_directory)

    def draw_sample(self, size: int, seed: int) -> tuple[pa.Table, pa.Table]:
        """Return `size` parcels with their `stratum`, and the `STRATA` table.

        The draw depends on the result as well as `seed`, so that successive releases get independent samples.
        """
        with translate_read_errors(self._listed_path), pq.ParquetFile(self._listed_path) as file:
            priorities, listed_names = file.read(["priority"])[0].to_numpy(), file.schema_arrow.names
        distinct_priorities, listed_counts = np.unique(priorities, return_counts=True)
        names = np.array([*(f"priority {priority}" for priority in distinct_priorities), UNLISTED_STRATUM])
        unit_counts = np.append(listed_counts, self._unlisted_count)
        available_counts = np.append(listed_counts, self._unlisted.num_rows)
        rng = np.random.default_rng([seed, int(self.result_id, 16)])
        *listed_ranks, unlisted_ranks = draw_ranks(
            rng, available_counts, allocate_sample(size, unit_counts, available_counts)
        )
        column_names = [name for name in self._unlisted.column_names if name in listed_names]
        # A refresh renames a `--keep` column of the mismatches that has the name of a history column.
        renamed_names = set(listed_names) - set(column_names)
        stored_names = [f"kept_{name}" if f"kept_{name}" in renamed_names else name for name in column_names]
        row_indices = np.empty(0, np.int64)
        for priority, ranks in zip(distinct_priorities, listed_ranks, strict=True):
            row_indices = np.union1d(row_indices, np.flatnonzero(priorities == priority)[ranks])
        units = pa.concat_tables(
            [
                _read_rows(self._listed_path, stored_names, row_indices).rename_columns(column_names),
                self._unlisted.select(column_names).take(unlisted_ranks),
            ]
        )
        stratum_indices = np.append(
            np.searchsorted(distinct_priorities, priorities[row_indices]), np.full(len(unlisted_ranks), -1)
        )
        strata = STRATA.to_arrow({"stratum": names, "unit_count": unit_counts}).filter(unit_counts > 0)
        return shuffle_units(rng, add_columns(units, stratum=pa.array(names[stratum_indices]))), strata


def add_columns(units: pa.Table, **columns: pa.Array | pa.ChunkedArray) -> pa.Table:
    """Return `units` with `columns` appended. A `--keep` column of the same name gets the prefix `kept_`."""
    units = units.rename_columns([f"kept_{name}" if name.lower() in columns else name for name in units.column_names])
    for name, values in columns.items():
        units = units.append_column(name, values)
    return units
