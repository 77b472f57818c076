"""The options of `match`, declared once for the command, the Python function, the config and the flow."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from parcelwalk.core.option_fields import declare_option
from parcelwalk.core.validation import to_tuple
from parcelwalk.errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame

    type Source = str | Path | DataFrame
else:
    Source = Any  # a path, directory, glob or (Geo)DataFrame; pandas is too slow to import for `--help`

SideName = Literal["source", "target"]
SIDES: tuple[SideName, SideName] = ("source", "target")


@dataclass(frozen=True, kw_only=True)
class MatchOptions:
    """The inputs and settings of `match`. An option marked `is_method` does not affect the cross-tabulation."""

    source: Source | None = declare_option(
        "FILE", "The layer, table, raster, zip, directory or glob with the source classes."
    )
    target: Source | None = declare_option("FILE", "The input with the target classes. Omit if SOURCE has both.")
    table: Source | None = declare_option(
        "FILE", "A precomputed cross-tabulation: wide, or long as source,target,weight."
    )
    source_class: str | None = declare_option("COL", "The source class column.")
    target_class: str | None = declare_option("COL", "The target class column.")
    key: str | None = declare_option("COL", "Join on this parcel id column. Without a key, two layers are overlaid.")
    source_key: str | None = declare_option("COL", "The source's id column, if it differs from --key.")
    target_key: str | None = declare_option("COL", "The target's id column, if it differs from --key.")
    source_layer: str | None = declare_option("NAME", "The source's layer or sheet, if the file has several.")
    target_layer: str | None = declare_option("NAME", "The target's layer or sheet, if the file has several.")
    source_crs: str | None = declare_option("CRS", "The source's coordinate system, such as EPSG:5186.")
    target_crs: str | None = declare_option("CRS", "The target's coordinate system.")
    source_encoding: str | None = declare_option(
        "NAME", "The source's text encoding, such as cp949. Detected by default."
    )
    target_encoding: str | None = declare_option("NAME", "The target's text encoding.")
    source_table: Source | None = declare_option("FILE", "A lookup table of source classes, joined on --source-key.")
    target_table: Source | None = declare_option("FILE", "A lookup table of target classes, joined on --target-key.")
    weight: str | None = declare_option("COL", "Sum this column instead of counting parcels.")
    keep: tuple[str, ...] = declare_option("COL", "Copy this column to the mismatches. Repeatable.", default=())
    profile: Literal["korea"] | None = declare_option("", "Detect the columns and codes of Korean files.")
    overlay: bool = declare_option("", "Overlay two layers that the profile would join by id.", default=False)
    roll_up: bool = declare_option(
        "", "With the Korean profile, use the 9 land-use groups, not the 58 codes.", default=False
    )
    prefix: tuple[str, ...] = declare_option("DIGITS", "Select only ids with this prefix. Repeatable.", default=())
    source_legend: Source | None = declare_option("FILE", "The source's legend: code,label.")
    target_legend: Source | None = declare_option("FILE", "The target's legend: code,label.")
    source_label: str | None = declare_option("COL", "The column with the label of each source class.")
    target_label: str | None = declare_option("COL", "The column with the label of each target class.")
    expect: Source | None = declare_option(
        "FILE",
        "What decides the mismatches: a rule file (source,target[,priority][,reason]), a permitted-use matrix, 'same', "
        "'korea' or 'learned'. The default is 'korea' under --profile korea, and else 'learned'.",
        is_method=True,
    )
    overrides: Source | None = declare_option(
        "FILE", "Pairs to pin or forbid: source,target,action, as in the Review sheet.", is_method=True
    )
    evidence: tuple[Source, ...] = declare_option(
        "FILE",
        "A third record to show beside each mismatch: the building register, AL_D010, AL_D155, a table with the "
        "parcel id, a polygon layer, or a classify result. Repeatable.",
        default=(),
        is_method=True,
    )
    evidence_layer: str | None = declare_option(
        "NAME", "The layer or sheet of the evidence files that have several.", is_method=True
    )
    evidence_encoding: str | None = declare_option(
        "NAME", "The text encoding of the evidence. Detected by default.", is_method=True
    )
    f_threshold: Annotated[float, Field(ge=0, le=1)] = declare_option(
        "F", "The minimum F-measure for a merge of the hierarchy to be a match.", default=0.7, is_method=True
    )
    resamples: Annotated[int, Field(ge=100, le=10_000)] = declare_option(
        "N", "The number of bootstrap resamples used to estimate support.", default=100, is_method=True
    )
    seed: Annotated[int, Field(ge=0)] = declare_option(
        "N", "The random seed of the bootstrap.", default=0, is_method=True
    )

    def __post_init__(self) -> None:
        for name in ("keep", "prefix", "evidence"):  # accept a single string or a list as well as a tuple
            object.__setattr__(self, name, to_tuple(getattr(self, name)))
        for side in map(self.get_side, SIDES):
            if side.label_column is not None and (side.legend is not None or self.profile):
                conflicting_flag = "--profile" if self.profile else f"--{side.name}-legend"
                raise InputError(
                    f"--{side.name}-label and {conflicting_flag} both give the labels. Remove one of them."
                )

    def get_side(self, name: SideName) -> SideOptions:
        """Return the options of the side `name`."""
        return self.source_side if name == "source" else self.target_side

    @property
    def source_side(self) -> SideOptions:
        """The options of the source."""
        return SideOptions(
            name="source",
            data=self.source,
            class_column=self.source_class,
            key=self.source_key or self.key,
            layer=self.source_layer,
            crs=self.source_crs,
            encoding=self.source_encoding,
            table=self.source_table,
            legend=self.source_legend,
            label_column=self.source_label,
        )

    @property
    def target_side(self) -> SideOptions:
        """The options of the target."""
        return SideOptions(
            name="target",
            data=self.target,
            class_column=self.target_class,
            key=self.target_key or self.key,
            layer=self.target_layer,
            crs=self.target_crs,
            encoding=self.target_encoding,
            table=self.target_table,
            legend=self.target_legend,
            label_column=self.target_label,
        )


@dataclass(frozen=True, kw_only=True)
class SideOptions:
    """The fields of `MatchOptions` that apply to one side."""

    name: SideName
    data: Source | None
    class_column: str | None
    key: str | None
    layer: str | None
    crs: str | None
    encoding: str | None
    table: Source | None
    legend: Source | None
    label_column: str | None = None


def is_expect_keyword(value: object) -> bool:
    """Return whether `value` names built-in criteria for `--expect`, and not a rule file."""
    return isinstance(value, str) and value in ("same", "korea", "learned")
