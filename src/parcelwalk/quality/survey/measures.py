"""The accuracies, proportions and areas of a map's classes, from a stratified sample."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from parcelwalk.core.formatting import format_number, format_percent
from parcelwalk.quality.survey.estimator import Estimate
from parcelwalk.quality.survey.strata import StratifiedSample
from parcelwalk.schemas.estimation import ERROR_MATRIX, ESTIMATES

type Measures = dict[tuple[str, str | None], Estimate]
"""Estimates by measure and class."""
type ClassArray = NDArray[np.object_]

_COUNT_MEASURES = ("discrepancies", "unlisted_discrepancies")


def _get_stratum_classes(sample: StratifiedSample, map_classes: ClassArray) -> ClassArray | None:
    """Return the map class of each stratum, or None unless the strata table determines that of every unit."""
    column = "map_class" if "map_class" in sample.strata.column_names else "stratum"
    classes = np.array(sample.strata[column].to_pylist(), object)
    return classes if all(classes) and (classes[sample.stratum_indices] == map_classes).all() else None


def estimate_class_measures(
    sample: StratifiedSample, map_classes: ClassArray, reference_classes: ClassArray
) -> Measures:
    """Return the overall accuracy, and the measures of each class. Both arrays have one class per unit of `sample`."""
    design, stratum_classes = sample.design, _get_stratum_classes(sample, map_classes)
    mapped, reference = map_classes[sample.is_observed], reference_classes[sample.is_observed]
    classes = {*map_classes, *reference, *(() if stratum_classes is None else stratum_classes)} - {None}
    measures: Measures = {("overall_accuracy", None): design.estimate_ratio(mapped == reference, mapped != reference)}
    for name in sorted(classes):
        is_mapped, is_true = mapped == name, reference == name
        can_be_mapped = True if stratum_classes is None else stratum_classes == name
        can_be_omitted = True if stratum_classes is None else stratum_classes != name
        is_correct = is_mapped & is_true
        measures["users_accuracy", name] = design.estimate_ratio(
            is_correct, is_mapped & ~is_true, can_be_mapped, can_be_mapped
        )
        measures["producers_accuracy", name] = design.estimate_ratio(
            is_correct, is_true & ~is_mapped, can_be_mapped, can_be_omitted
        )
        measures["proportion", name] = design.estimate_ratio(is_true, ~is_true)
        if sample.has_areas:
            measures["area_m2", name] = measures["proportion", name].scale(design.stratum_sizes.sum())
    return measures


def estimate_error_matrix(sample: StratifiedSample, map_classes: ClassArray, reference_classes: ClassArray) -> pa.Table:
    """Return the `ERROR_MATRIX` table, for the arguments of `estimate_class_measures`."""
    design, keys = sample.design, ["map_class", "reference_class"]
    total_size = design.stratum_sizes.sum() if design.observed_counts.all() else math.nan
    columns = [pa.array(classes[sample.is_observed], pa.string()) for classes in (map_classes, reference_classes)]
    units = pa.table([*columns, pa.array(design.weights / total_size, from_pandas=True)], names=[*keys, "share"])
    cells = units.group_by(keys, use_threads=False).aggregate([([], "count_all"), ("share", "sum")])
    cells = cells.rename_columns({"count_all": "sample_count", "share_sum": "proportion"})
    return ERROR_MATRIX.to_arrow(cells.sort_by([(key, "ascending") for key in keys]))


def to_estimates_table(measures: Measures) -> pa.Table:
    """Return `measures` as the `ESTIMATES` table, with null for NaN."""
    rows = [(*key, *estimate) for key, estimate in measures.items()]
    return ESTIMATES.to_arrow(ESTIMATES.transpose_rows(rows))


def format_estimate(row: Mapping[str, Any]) -> str:
    """Format a `row` of `ESTIMATES` as its value and interval.

    >>> format_estimate({"measure": "proportion", "value": 0.35, "lower": 0.2, "upper": 0.525})
    '35% (20% to 52.5%)'
    >>> format_estimate({"measure": "discrepancies", "value": None, "lower": 3.2, "upper": 1200})
    'unknown (3 to 1,200)'
    """

    def format_value(value: float | None) -> str:
        if value is None:
            return "unknown"
        if row["measure"] == "area_m2":
            return f"{format_number(value / 1e6)} km²" if row["upper"] >= 1e6 else f"{format_number(value)} m²"
        if row["measure"] in _COUNT_MEASURES:
            return format_number(round(value))
        return format_percent(value, is_precise=True)

    interval = "" if row["lower"] is None else f" ({format_value(row['lower'])} to {format_value(row['upper'])})"
    return format_value(row["value"]) + interval
