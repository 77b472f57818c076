"""Small frozen records that are passed between the stages of `match`. Row data stays in Parquet files."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from parcelwalk.core.options import SideName

Mode = Literal["key", "single", "overlay", "table"]
InputKind = Literal["rows", "polygons", "points", "raster"]

MAX_CLASS_COUNT = 5000
"""The limit on the classes of one side."""


@dataclass(frozen=True, kw_only=True)
class Side:
    """The source or target input after ingest.

    `path` is a raster, or a Parquet file whose columns are described by `schemas.ingest`. It still contains rows with a
    blank class or id, which tabulation counts. In the modes `single` and `table`, both sides have the same `path`.
    """

    side: SideName
    name: str
    """The input's name for messages, without its directory."""
    kind: InputKind
    path: Path
    columns: tuple[str, ...] = ()
    """The column names of the Parquet file."""
    keep_columns: tuple[str, ...] = ()
    """The subset of `columns` that is copied unchanged to the mismatches, under the original names."""
    class_column: str | None = None
    key_column: str | None = None
    """The original names of the class and id columns, for messages."""
    crs: str | None = None
    """WKT of the geometry column or the raster."""
    read_count: int = 0
    """The number of rows in the input; 0 for a raster."""
    dropped_counts: dict[str, int] = field(default_factory=dict)
    """The number of rows that were read but not written to `path`, by reason."""
    is_class_numeric: bool = False
    """Whether the class column is numeric, in which case leading zeros in a legend or override are ignored."""
    is_key_numeric: bool = False
    """Whether the id column is numeric, in which case leading zeros in the ids of a joined table are ignored."""
    cell_classes: dict[str, str] = field(default_factory=dict)
    """For a raster whose classes are a column of its attribute table: the class of each cell value."""
    labels: dict[str, dict[str, str]] = field(default_factory=dict)
    """The profile's complete code list, mapping each code to `label` and `label_en`."""
    parents: dict[str, str] = field(default_factory=dict)
    """The parent of each code in `labels` that has one."""
    metadata: dict[str, Any] = field(default_factory=dict)
    """Additional JSON values for the summary, such as `product`, `encoding` and `files`."""


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """Both ingested sides, and the pairing mode."""

    mode: Mode
    source: Side
    target: Side
    districts: dict[str, str] = field(default_factory=dict)
    """The name of each code in the `district` column, if that column exists."""
    weight_column: str | None = None
    """The original name of the column that is summed as the weight."""


@dataclass(frozen=True, kw_only=True)
class RowCounts:
    """Row or raster cell counts of one side: `read_count = used_count + sum(dropped_counts.values())`."""

    read_count: int
    used_count: int
    dropped_counts: dict[str, int]
    """Counts by reason, including the rows that ingest dropped."""
    size: float
    """The number of distinct ids, rows or square metres that have a class."""
    matched_size: float
    """The part of `size` that was paired with the other side."""
    metadata: dict[str, Any] = field(default_factory=dict)
    """Additional values for the summary, such as `conflicting_ids`, `repaired` or `covered_twice_m2`."""


class DistrictIdCounts(NamedTuple):
    """The number of a district's parcel ids that have a class in the source, in the target, and in both."""

    source: int
    target: int
    matched: int


@dataclass(frozen=True, kw_only=True)
class Pairing:
    """The result of pairing the rows of the two sides."""

    pair_paths: tuple[Path, ...]
    """One Parquet file per partition, with the columns of `schemas.match.PAIRS`."""
    unit: str
    """`count`, `m2`, or the name of the weight column."""
    total_weight: float
    """The expected sum of the pair weights, computed from the inputs for the `total_conserved` check."""
    source: RowCounts
    target: RowCounts
    has_rows: bool = True
    """Whether the pairs reference source rows, which is required to list mismatches."""
    districts: dict[str, DistrictIdCounts] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Tabulation:
    """The files of the cross-tabulation, with the inputs and pairing that produced them."""

    inputs: Inputs
    pairing: Pairing
    work_directory: Path

    @property
    def crosstab_path(self) -> Path:
        """The Parquet file with the columns of `schemas.match.CROSSTAB`."""
        return self.work_directory / "crosstab.parquet"

    @property
    def locations_path(self) -> Path:
        """The Parquet file of sampled pairs and their coordinates. It is absent if the inputs have no location."""
        return self.work_directory / "locations.parquet"

    @property
    def cells_path(self) -> Path:
        """The Parquet file with the cross-tabulation by district, including pairs of weight 0."""
        return self.work_directory / "cells.parquet"
