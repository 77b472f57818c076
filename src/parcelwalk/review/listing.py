"""The parcels that a stored result lists: the mismatches of `match`, or the suspects of `classify`."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from parcelwalk.core.options import SideName
from parcelwalk.crosswalk.class_lookup import Vocabulary
from parcelwalk.crosswalk.stored import StoredCrosswalk, resolve_result_directory, translate_read_errors
from parcelwalk.errors import InputError
from parcelwalk.io import database
from parcelwalk.io.write.layers import get_geoparquet_crs
from parcelwalk.review.ledger import locate_ledger, read_latest_outcomes

_KNOWN_PARCEL_SCHEMA = pa.schema(dict.fromkeys(("key", "source", "target"), pa.string()))


@dataclass(frozen=True)
class Listing:
    """A result's `mismatches.parquet` or `suspects.parquet`, with its `schema` and `row_count`."""

    path: Path
    schema: pa.Schema
    row_count: int

    @classmethod
    def from_result(cls, result: str | os.PathLike[str]) -> Listing:
        """Open the listing of the result directory, release or province directory `result`."""
        if (Path(result) / "clusters.parquet").is_file():
            path = Path(result) / "suspects.parquet"
            if not path.is_file():
                raise InputError(
                    f"{Path(result)} lists no suspects. Only a classification that was trained on parcels has them. "
                    "To check parcels against a classified map, match them with its landuse.tif."
                )
        else:
            directory = resolve_result_directory(result)
            path = directory / "mismatches.parquet"
            if (directory / "mismatches.tif").is_file():
                raise InputError(
                    f"{directory} is from two rasters, and lists no parcels. Open its mismatches.tif in a GIS."
                )
            if not path.is_file():
                raise InputError(f"{directory} lists no parcels. Only a match of parcel files has a worklist.")
        with translate_read_errors(path), pq.ParquetFile(path) as file:
            return cls(path, file.schema_arrow, file.metadata.num_rows)

    @property
    def directory(self) -> Path:
        return self.path.parent

    @property
    def is_classification(self) -> bool:
        return self.path.stem == "suspects"

    @property
    def crs(self) -> str | None:
        return get_geoparquet_crs(self.schema) if "geometry" in self.schema.names else None

    @cached_property
    def _stored(self) -> StoredCrosswalk:
        return StoredCrosswalk.from_result(self.directory)

    @property
    def key_column(self) -> str | None:
        """The name of the input's id column, or None if the keys are row numbers."""
        if self.is_classification:
            return "key" if "key" in self.schema.names else None
        key_column: str | None = self._stored.summary["source"]["key_column"]
        return key_column

    @property
    def has_history(self) -> bool:
        """Whether a refresh added the history columns. `--keep` can add columns with the same names."""
        return b"marked" in (self.schema.metadata or {})

    @property
    def _records_path(self) -> Path:
        return self.directory / ("predictions.parquet" if self.is_classification else "records.parquet")

    @property
    def has_all_parcels(self) -> bool:
        """Whether the result stores its unlisted parcels too, so that any id can be verified."""
        return self._records_path.is_file()

    @cached_property
    def row_numbering(self) -> str | None:
        """None if the parcels have ids. Otherwise a digest of the listing, to which its row numbers are tied."""
        if self.key_column:
            return None
        with database.connect() as connection:
            self.create_view(connection)
            return str(database.execute_query(connection, "review/listing_digest").fetchall()[0][0])

    def build_vocabulary(self, side: SideName) -> Vocabulary:
        """Return the classes of `side`. In a classification, `source` is the recorded and `target` the predicted."""
        if not self.is_classification:
            return self._stored.build_vocabulary(side)
        with translate_read_errors(self.path):
            return Vocabulary(set(pq.read_table(self.directory / "accuracy.parquet")["label"].to_pylist()))

    def create_view(self, connection: database.Connection) -> None:
        """Create the view `listed`, which has `key`, `source` and `target`, in the listing's order."""
        if self.is_classification:
            database.create_views(connection, suspects=self.path)
            reason = "'Recorded as ' || recorded || ', but its features are those of ' || predicted || '.' as reason"
            geometry = ", geometry" if "geometry" in self.schema.names else ""
            columns = f"{self._suspect_columns}, {reason}, rank, doubt{geometry}"
            connection.table("suspects").project(columns).create_view("listed")
        else:
            database.create_views(connection, listed=self.path)

    @property
    def _suspect_columns(self) -> str:
        key = 'coalesce(key, "row"::varchar)' if self.key_column else '"row"::varchar'
        return f"{key} as key, recorded as source, predicted as target"

    def resolve_ledger(self, ledger: str | Path | None) -> Path:
        """Return the path of `ledger`, or of the default ledger if it is None."""
        if ledger is None:
            return locate_ledger(self.directory)
        if Path(ledger).resolve().is_relative_to(self.directory.resolve()):
            raise InputError(f"{ledger} is inside the result, which a later run replaces. Choose another --ledger.")
        return Path(ledger)

    def read_outcomes(self, ledger_path: Path) -> pa.Table:
        """Return the ledger's effective entries that can apply to this result, with ids spelt as it spells them."""
        if not ledger_path.exists():
            return read_latest_outcomes(ledger_path)
        if not self.key_column:
            return read_latest_outcomes(ledger_path, row_numbering=self.row_numbering)
        with translate_read_errors(self.path), pq.ParquetFile(self.path) as file:
            keys = file.read(["key"])["key"]
        return read_latest_outcomes(ledger_path, keys)

    def find_parcels(self, unpadded_keys: Collection[str]) -> list[dict[str, Any]]:
        """Return the rows of `sql/review/known_parcels.sql` for `unpadded_keys`, which have no leading zeros."""
        with database.connect() as connection:
            self.create_view(connection)
            score = "score" if "reason" in self.schema.names and "score" in self.schema.names else "null"
            connection.table("listed").project(
                f"key, source, target, try_cast({score} as double) as score"
            ).create_view("scored")
            for name, path, columns in (
                ("records", self._records_path, self._suspect_columns if self.is_classification else "*"),
                ("unlisted", self.directory / "unlisted.parquet", "key, source, target"),
                ("listing_dates", self.directory / "listing_dates.parquet", "key"),
            ):
                rows = (
                    connection.read_parquet(database.escape_glob(path), hive_partitioning=False).project(columns)
                    if path.is_file()
                    else connection.from_arrow(_KNOWN_PARCEL_SCHEMA.empty_table())
                )
                rows.create_view(name)
            connection.register("requested", pa.table({"key": pa.array(list(unpadded_keys), pa.string())}))
            parcels: list[dict[str, Any]] = (
                database.execute_query(connection, "review/known_parcels").to_arrow_table().to_pylist()
            )
        return parcels
