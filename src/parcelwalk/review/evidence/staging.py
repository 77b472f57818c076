"""What the joins share: evidence rows staged as a Parquet file, and the result of a join."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from parcelwalk.errors import format_names
from parcelwalk.io import database
from parcelwalk.io.read.base import Part


@dataclass(frozen=True, kw_only=True)
class JoinResult:
    """The columns that one kind of evidence adds, with one row per mismatch in file order, and its row counts."""

    name: str
    kind: str
    columns: pa.Table
    used_count: int
    dropped_counts: Mapping[str, int]
    case_counts: Mapping[str, int] = field(default_factory=dict)
    """For a building register, the number of parcels by case type."""
    is_declared: bool = True
    """Whether the column names are those of `EVIDENCE_COLUMNS`, and not the user's."""

    def summarize(self) -> dict[str, Any]:
        """Return this input's entry in the summary."""
        dropped = {reason: count for reason, count in sorted(self.dropped_counts.items()) if count}
        read_count = self.used_count + sum(dropped.values())
        entry = {"name": self.name, "kind": self.kind, "read": read_count, "used": self.used_count, "dropped": dropped}
        return entry | ({"cases": dict(self.case_counts)} if self.case_counts else {})


def stage_tables(connection: database.Connection, tables: Iterable[pa.Table], path: Path) -> None:
    """Stream `tables`, of which there is at least one, to `path`, and create the view `evidence_rows` over it."""
    tables = iter(tables)
    first_table = next(tables)
    with pq.ParquetWriter(path, first_table.schema, write_statistics=False) as writer:
        for table in chain([first_table], tables):
            writer.write_table(table)
    database.create_views(connection, evidence_rows=path)


def iter_named_batches(part: Part, column_indices: Mapping[str, int]) -> Iterator[dict[str, pa.Array]]:
    """Yield the batches of `part` as arrays by the names in `column_indices`."""
    for batch in part.iter_batches(list(column_indices.values())):
        yield dict(zip(column_indices, batch.columns, strict=True))


def count_rows(connection: database.Connection, query_name: str, parts: Iterable[Part]) -> dict[str, Any]:
    """Return `used_count` and `dropped_counts`, from the readers of `parts` and from a query of `reason, row_count`.

    The query gives the used rows a null `reason`.
    """
    counts = dict(database.execute_query(connection, query_name).fetchall())
    used_count = counts.pop(None, 0)
    return {"used_count": used_count, "dropped_counts": sum((part.dropped for part in parts), Counter(counts))}


def format_part_names(parts: Iterable[Part]) -> str:
    """Return the names of the files or archives that contain `parts`."""
    return format_names(dict.fromkeys(part.file.name_chain[0] for part in parts), 3)
