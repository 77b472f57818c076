"""Validation of an overlay's inputs, and the errors that explain why two sides cannot be overlaid."""

from collections.abc import Mapping

from parcelwalk.core.options import SideName
from parcelwalk.core.records import Inputs, Side
from parcelwalk.core.transforms import are_datums_unrelated
from parcelwalk.errors import InputError
from parcelwalk.geometry import crs, projection


def validate_overlay_inputs(inputs: Inputs) -> None:
    """Raise `InputError` unless the sides of `inputs` have compatible CRSs, and at least one has areas.

    A weight column on polygons is rejected if the other side holds points.
    """
    source, target = inputs.source, inputs.target
    for side in (source, target):
        if not side.crs:
            raise InputError(
                f"{side.name} declares no coordinate system, which an overlay requires. "
                f"Specify it with --{side.side}-crs, such as EPSG:5186."
            )
    for side in (source, target):
        if crs.is_local(str(side.crs)) and not crs.is_equivalent(str(source.crs), str(target.crs)):
            raise InputError(
                f"{side.name} is in a local grid that is not georeferenced. "
                f"Specify its coordinate system with --{side.side}-crs, such as EPSG:5186."
            )
    if are_datums_unrelated(str(source.crs), str(target.crs)):
        datums = [f"{side.name} ({crs.parse_crs(str(side.crs)).geodetic_crs.datum.name})" for side in (source, target)]  # type: ignore[union-attr]
        raise InputError(
            f"{' and '.join(datums)}: no shift is known between these datums, so the maps could be offset by hundreds "
            "of metres. Specify the incomplete CRS by its code with --source-crs or --target-crs, such as EPSG:5174."
        )
    if source.kind == target.kind == "points":
        raise InputError(
            f"{source.name} and {target.name} both hold points, which cannot overlap. "
            "Join them by id with --key, or use polygons or a raster for one side."
        )
    for side, other in ((source, target), (target, source)):
        if "weight" in side.columns and other.kind == "points":
            raise InputError(
                f"--weight: {inputs.weight_column} is a column of the polygons in {side.name}, and their values cannot "
                f"be distributed over the points of {other.name}. Specify a column of the points, or omit --weight."
            )


def validate_extent(side: Side, extent: projection.Extent) -> None:
    """Raise `InputError` if `extent`, that of `side`, is outside the domain of its declared CRS."""
    if not extent.is_valid:
        left, bottom, right, top = extent.box
        raise InputError(
            f"{side.name}: x ranges from {left:,.0f} to {right:,.0f} and y from {bottom:,.0f} to {top:,.0f}, which is "
            f"out of range for {crs.parse_crs(extent.crs).name}. Specify the correct CRS with --{side.side}-crs."
        )


def create_no_overlap_error(inputs: Inputs, extents: Mapping[SideName, projection.Extent]) -> InputError:
    """Return the error for disjoint `inputs`. It states both `extents`, which reveals a wrong CRS."""
    descriptions = []
    for side in (inputs.source, inputs.target):
        extent = extents[side.side]
        is_local = crs.is_local(extent.crs)
        left, bottom, right, top = extent.box if is_local else extent.get_lonlat_bounds()
        x, y = ("x", "y") if is_local else ("longitude", "latitude")
        descriptions.append(f"{side.name} spans {x} {left:.3f} to {right:.3f} and {y} {bottom:.3f} to {top:.3f}")
    return InputError(
        f"{inputs.source.name} and {inputs.target.name} do not overlap where both have a class: "
        f"{'; '.join(descriptions)}. "
        "Check that they cover the same region, or correct the coordinate system with --source-crs or --target-crs."
    )
