"""The options of the commands that read a result or a single file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from parcelwalk.core.option_fields import declare_option
from parcelwalk.core.options import Source

PositiveCount = Annotated[int, Field(ge=1, lt=10**18)]

_LEDGER_HELP = "The inspection ledger. By default, the province's, or RESULT.inspections.sqlite."


@dataclass(frozen=True, kw_only=True)
class WorklistOptions:
    """The filters and the layout of `worklist`."""

    source: tuple[str, ...] = declare_option(
        "CLASS", "Select this source class, by code or label. Repeatable.", default=()
    )
    target: tuple[str, ...] = declare_option("CLASS", "Select this target class. Repeatable.", default=())
    prefix: tuple[str, ...] = declare_option("DIGITS", "Select ids with this prefix. Repeatable.", default=())
    priority: PositiveCount | None = declare_option("N", "Select priorities 1 to N.")
    min_area: Annotated[float, Field(ge=0)] | None = declare_option("M2", "The minimum parcel area, in m².")
    status: Literal["new", "continuing"] | None = declare_option(
        "", "In a release, select mismatches with this status."
    )
    limit: PositiveCount | None = declare_option("N", "Export only the first N rows.")
    language: Literal["en", "ko"] = declare_option("", "The language of the headings and outcomes.", default="en")
    by_village: bool = declare_option("", "Write one file per village (법정동·리), named after --out.", default=False)
    ledger: str | Path | None = declare_option("FILE", _LEDGER_HELP)


@dataclass(frozen=True, kw_only=True)
class SampleOptions:
    """The design and the layout of `sample`."""

    size: Annotated[int, Field(ge=1, le=100_000)] = declare_option(
        "N", "The number of parcels or cells, at most 100,000.", is_required=True
    )
    seed: Annotated[int, Field(ge=0, lt=2**32)] = declare_option("N", "The seed of the draw.", default=0)
    language: Literal["en", "ko"] = declare_option("", "The language of a sheet of parcels.", default="en")
    ledger: str | Path | None = declare_option("FILE", _LEDGER_HELP)


@dataclass(frozen=True, kw_only=True)
class EstimateOptions:
    """The further inputs of `estimate`."""

    strata: Source | None = declare_option(
        "FILE", "The table of stratum, unit_count and optionally area_m2. By default, the one beside SAMPLE."
    )
    ledger: str | Path | None = declare_option("FILE", _LEDGER_HELP)


@dataclass(frozen=True, kw_only=True)
class InspectOptions:
    """The reader options of `inspect`."""

    layer: str | None = declare_option("NAME", "The layer or sheet, if the file has several.")
    encoding: str | None = declare_option("NAME", "The text encoding, such as cp949. Detected by default.")


@dataclass(frozen=True, kw_only=True)
class RecordOptions(InspectOptions):
    """The reader options of `record`, and its ledger."""

    date_order: Literal["ymd", "dmy", "mdy"] | None = declare_option(
        "", "The order of ambiguous dates, such as 03/04/2026. Inferred from each file by default."
    )
    ledger: str | Path | None = declare_option("FILE", _LEDGER_HELP)


@dataclass(frozen=True, kw_only=True)
class ApplyOptions(InspectOptions):
    """The reader options of `apply`, and the name of its output column."""

    class_column: str | None = declare_option("COL", "The source class column. Omit for a raster.", flag="--class")
    column: str = declare_option("NAME", "The name of the new column.", default="target")
    crs: str | None = declare_option("CRS", "The coordinate system, such as EPSG:5186.")


@dataclass(frozen=True, kw_only=True)
class SimilarOptions:
    """The length of the ranking of `ontology similar`."""

    top: PositiveCount = declare_option("N", "How many most and least similar concepts to list.", default=5)
