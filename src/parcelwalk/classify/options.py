"""The options of `classify`, declared once for the command and the Python function."""

import os
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from parcelwalk.classify.engine.hyperparameters import (
    MAX_MAP_SIZE,
    NEIGHBOURHOOD_WINDOWS,
    SMOOTHING_SIZES,
    Hyperparameters,
)
from parcelwalk.core.option_fields import declare_option, format_flag
from parcelwalk.core.options import Source
from parcelwalk.core.validation import to_tuple
from parcelwalk.errors import InputError, format_names

type InputKind = Literal["images", "parcels"]

if TYPE_CHECKING:
    Neighbourhood = str
else:
    Neighbourhood = Literal[*NEIGHBOURHOOD_WINDOWS]


@dataclass(frozen=True, kw_only=True)
class ClassifyOptions:
    """The inputs and training settings of `classify`.

    In a field's metadata, `input_kind` restricts the option to images or parcels, and `training_only` makes it
    incompatible with `model`.
    """

    labels: Source | None = declare_option(
        "FILE", "Training points, polygons or a label raster.", input_kind="images", training_only=True
    )
    label_class: str | None = declare_option("COL", "The column with the class.")
    test: Source | None = declare_option(
        "FILE", "Labels to measure accuracy on, and not to learn from.", input_kind="images"
    )
    strata: Source | None = declare_option(
        "FILE",
        "The strata of a stratified --test. By default, the table that sample wrote beside it.",
        input_kind="images",
    )
    dem: Source | None = declare_option("FILE", "An elevation model, for elevation regions.", input_kind="images")
    region: tuple[str, ...] = declare_option(
        "FILE:COL|COL",
        "A categorical layer or raster (images), or column (parcels), for rules. Repeatable.",
        default=(),
    )
    mask: Source | None = declare_option("FILE", "A raster or polygons of clouds and other pixels to leave out.")
    mask_values: tuple[int, ...] = declare_option(
        "N,N", "The mask's values to leave out. By default, any but 0.", default=()
    )
    feature: tuple[str, ...] = declare_option(
        "COL",
        "A column to learn from, or 'geometry' for shape. Repeatable.",
        default=(),
        input_kind="parcels",
        training_only=True,
    )
    image: tuple[Source, ...] = declare_option(
        "FILE",
        "Imagery whose statistics within each parcel are features. Repeatable.",
        default=(),
        input_kind="parcels",
    )
    key: str | None = declare_option("COL", "The parcel id, to carry into the results.", input_kind="parcels")
    profile: Literal["korea"] | None = declare_option(
        "", "Find the land use, category and features of a Korean delivery.", input_kind="parcels"
    )
    layer: str | None = declare_option("NAME", "The layer or sheet of the labels or parcels, where there are several.")
    test_layer: str | None = declare_option("NAME", "The same for --test.", input_kind="images")
    crs: str | None = declare_option("CRS", "The coordinate system of the labels, test labels or parcels.")
    encoding: str | None = declare_option("NAME", "Their text encoding. Detected by default.")
    model: Source | None = declare_option("DIR", "Apply this earlier result, with any edits to its rules.")
    rules: Source | None = declare_option("FILE", "With --model: use this edited copy of rules.txt.")
    extrapolate: bool = declare_option(
        "", "With --model: also classify what is unlike the training data.", default=False
    )
    recipe: Literal["auto", "paper"] = declare_option(
        "",
        "Choose by cross-validation, or run the paper's method.",
        default="auto",
        training_only=True,
    )
    baseline: Literal["isodata"] | None = declare_option("", "Also score this method.", training_only=True)
    neighbourhood: Neighbourhood | None = declare_option(
        "", "Fix the neighbourhood features.", input_kind="images", training_only=True
    )
    map_size: Annotated[int, Field(ge=2, le=MAX_MAP_SIZE)] | None = declare_option(
        "N", f"Fix the map at N×N units, from 2 to {MAX_MAP_SIZE}.", training_only=True
    )
    tuning: Literal["none", "discriminant", "full"] | None = declare_option(
        "", "Fix the supervised tuning.", training_only=True
    )
    smoothing: int | None = declare_option(
        "N", "Fix the majority vote at N×N pixels: 1 (none), 3 or 5.", input_kind="images"
    )
    all_regions: bool = declare_option(
        "", "Use every region, even if it does not improve the score.", default=False, training_only=True
    )
    elevation_breaks: tuple[float, ...] = declare_option(
        "F,F", "The thresholds between elevation regions.", default=(), input_kind="images", training_only=True
    )
    seed: Annotated[int, Field(ge=0, lt=2**32)] = declare_option(
        "N", "The seed of the samples and the training.", default=0, training_only=True
    )

    def validate_for_input(self, kind: InputKind) -> None:
        """Raise `InputError` for an option that would have no effect on an input of `kind`, or with the other
        options.
        """
        for option_field in fields(self):
            value = getattr(self, option_field.name)
            name = format_flag(option_field.name)
            metadata = option_field.metadata
            if value is None or (isinstance(value, str | int | tuple) and value == option_field.default):
                continue
            if metadata.get("input_kind") not in (None, kind):
                raise InputError(f"{name} is for {metadata['input_kind']}, and the input is {kind}. Leave it out.")
            if metadata.get("training_only") and self.model is not None:
                raise InputError(f"{name} is for training, and --model is already trained. Leave one of them out.")
        for name in ("dem", "model", "rules", "region", "image"):
            if not all(isinstance(source, str | os.PathLike) for source in to_tuple(getattr(self, name))):
                raise InputError(f"{format_flag(name)} takes a path, and not a DataFrame. Save it, and pass the file.")
        violations = {
            "--rules needs --model, the result directory that the rules came from.": self.rules and self.model is None,
            "--extrapolate needs --model.": self.extrapolate and self.model is None,
            "--mask-values needs --mask.": self.mask_values and self.mask is None,
            "--mask needs --image.": kind == "parcels" and self.mask is not None and not self.image,
            "--elevation-breaks needs --dem.": self.elevation_breaks and self.dem is None,
            f"--smoothing is {self.smoothing}, and must be one of {format_names(SMOOTHING_SIZES)}.": self.smoothing
            not in (None, *SMOOTHING_SIZES),
            "--strata needs --test.": self.strata is not None and self.test is None,
            "--test-layer needs --test.": self.test_layer is not None and self.test is None,
            "--all-regions needs --region or --dem.": self.all_regions
            and not (self.region or self.profile or self.dem is not None),
            "--recipe paper is the published method, and takes no --neighbourhood, --map-size, --tuning or "
            "--smoothing.": self.recipe == "paper" and self.get_fixed_hyperparameters(()).keys() - {"regions"},
        }
        if kind == "images" and self.model is not None:
            violations["--layer is for --labels, which --model does not read. Use --test-layer."] = (
                self.layer is not None
            )
            for name, value in (
                ("--label-class", self.label_class),
                ("--crs", self.crs),
                ("--encoding", self.encoding),
            ):
                violations[f"{name} {value!r} has no effect with --model and no --test."] = value and self.test is None
        for message, is_violated in violations.items():
            if is_violated:
                raise InputError(message)

    def get_fixed_hyperparameters(self, region_names: tuple[str, ...]) -> dict[str, Any]:
        """Return the `Hyperparameters` fields that these options fix, and that the search must not vary."""
        values = {
            "neighbourhood": self.neighbourhood,
            "side": self.map_size,
            "tuning": self.tuning,
            "smoothing": self.smoothing,
            "regions": region_names if self.all_regions else None,
        }
        return {name: value for name, value in values.items() if value is not None}


def create_paper_hyperparameters(method: Literal["paper", "isodata"], region_names: tuple[str, ...]) -> Hyperparameters:
    """Return the paper's settings for `method`: no neighbourhood features, tuning or class balancing, and all
    regions.
    """
    return Hyperparameters(method=method, tuning="none", balance=0, regions=region_names)
