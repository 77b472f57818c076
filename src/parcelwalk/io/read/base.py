"""The interface of the format readers: one file, layer or sheet, read in Arrow batches."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from parcelwalk.errors import format_names

BATCH_ROWS = 122_880
"""DuckDB's row group size. Each batch becomes one row group, which is DuckDB's unit of parallelism."""


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The user's options for reading an input."""

    columns: tuple[str, ...] = ()
    """The requested column names, which are also used to locate the header row and the sheet."""
    layer: str | None = None
    encoding: str | None = None
    legacy_encoding: str | None = None
    """The encoding of text that is not UTF-8, if a profile specifies it. None means that it is detected."""
    crs: str | None = None
    option_prefix: str | None = None
    """The prefix of option names in messages: `--source-` gives `--source-layer`. None if the input has none."""
    keeps_totals: bool = False
    """Whether to retain total rows, for a caller that verifies them."""

    def format_layer_fix(self, names: Iterable[str]) -> str:
        """Return the instruction to select one of the layers, sheets or files `names`."""
        fix = f"Name one with {self.option_prefix}layer" if self.option_prefix else "Pass one as a file of its own"
        return f"{fix}. Choose from: {format_names(names)}."


@dataclass(frozen=True)
class InputFile:
    """A file on disk, which may have been extracted from an archive."""

    path: Path
    name_chain: tuple[str, ...]
    """The names of the enclosing archives, outermost first, followed by the file name."""

    @property
    def name(self) -> str:
        """The name for messages, which includes the outermost archive."""
        return self.name_chain[-1] if len(self.name_chain) == 1 else f"{self.name_chain[-1]} in {self.name_chain[0]}"


@dataclass(frozen=True)
class Batch:
    """A batch of rows: one array per requested column, and WKB if geometry was requested."""

    row_count: int
    columns: list[pa.Array]
    geometry: pa.Array | None = None


class Part(ABC):
    """One file, layer or sheet of a dataset: a table with optional geometry."""

    format: str
    columns: list[str]
    """The column names in the file, excluding the geometry. They may be blank or duplicated."""
    has_geometry = False
    crs: str | None = None
    """The declared CRS, in any form that pyproj accepts."""
    encoding: str | None = None
    separator: str | None = None
    layer: str | None = None
    mixed_type_indices: frozenset[int] = frozenset()
    """The indices of the string columns in which some cells were stored as numbers."""

    def __init__(self, file: InputFile) -> None:
        self.file = file
        self.name = file.name
        self.dropped = Counter[str]()
        """The number of rows that the last `iter_batches` call dropped, by reason."""

    @abstractmethod
    def iter_batches(
        self, column_indices: Sequence[int], *, geometry: bool = False, batch_size: int = BATCH_ROWS
    ) -> Iterator[Batch]:
        """Yield at least one batch of the distinct `column_indices`. `batch_size` is an approximate row count."""

    def read_sample(self, column_indices: Sequence[int]) -> list[pa.Array]:
        """Return the first few thousand values of each of `column_indices`."""
        return next(batch for batch in self.iter_batches(column_indices, batch_size=2000)).columns
