"""Aggregation of piece intersections into a weight and an observation count per source geometry and target class.

An intersection is a sliver if shifting one map by `MISREGISTRATION_M` could have created it: such a shift sweeps at
most that distance times half a perimeter. An intersection that contains nearly all of a feature is never a sliver.
A sliver keeps its weight, but counts as no observation. Any other intersection counts as its fraction of the smaller
feature, so each parcel of the finer side counts 1. A geometry's main class is the one that covers most of it,
excluding slivers.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from parcelwalk.core.jit import jit
from parcelwalk.geometry.arrays import Array, FloatArray, IntArray, compute_offsets, retry_with_larger_buffer
from parcelwalk.match.overlay.features import Features
from parcelwalk.match.overlay.intersection import Intersections
from parcelwalk.match.overlay.tile_layer import AREA_ONLY_CORRECTION

MISREGISTRATION_M = 0.75
"""Half a metre in both x and y, rounded up."""

MAX_SLIVER_FRACTION = 0.9

KEY_COLUMNS = ("source_geometry", "target_class", "target_row", "main_class")
SUM_COLUMNS = ("weight", "parcels")
_MAX_WEIGHT, _NON_SLIVER_WEIGHT = 2, 3
"""Extra accumulator rows in the kernel: the largest single intersection, and the weight excluding slivers."""


class ClassAggregator:
    """Holds the geometry attributes of both sides and the kernel's work arrays, and aggregates batches with them."""

    def __init__(self, source: Features, target: Features) -> None:
        self.source_thresholds, self.target_thresholds = _compute_thresholds(source), _compute_thresholds(target)
        self.classes: pa.Array = target.table["class"].unique().sort()
        class_indices = pc.index_in(target.table["class"], self.classes)
        feature_order = np.argsort(target.geometry_indices, kind="stable")
        self.feature_offsets = compute_offsets(np.bincount(target.geometry_indices, minlength=len(target)))
        rows = target.table["row"].fill_null(0).to_numpy()
        self.target_features = np.column_stack([class_indices.to_numpy(), rows])[feature_order]
        self.densities = target.table["density"].to_numpy()[feature_order]
        self.geometry_sums, self.row_by_class = np.zeros((len(target), 3)), np.full(len(self.classes), -1)

    def aggregate_intersections(self, intersections: Intersections) -> pa.StructArray:
        """Return a row of `KEY_COLUMNS` and `SUM_COLUMNS` per source geometry and target class.

        The source must be the query side of `intersections`, and each geometry's intersections must be contiguous.
        """

        def run_kernel(capacity: int) -> pa.StructArray | None:
            keys, sums = np.empty((len(KEY_COLUMNS), capacity), np.int64), np.empty((len(SUM_COLUMNS) + 2, capacity))
            arguments = (
                *intersections.arrays,
                self.source_thresholds,
                self.target_thresholds,
                self.feature_offsets,
                self.target_features,
                self.densities,
            )
            count = _aggregate_by_class(*arguments, self.geometry_sums, self.row_by_class, keys, sums)
            if count < 0:
                return None
            return pa.StructArray.from_arrays(
                [pa.array(column[:count]) for column in (*keys, *sums[: len(SUM_COLUMNS)])], KEY_COLUMNS + SUM_COLUMNS
            )

        return retry_with_larger_buffer(run_kernel, len(intersections.query_geometries) + len(self.classes))


def _compute_thresholds(features: Features) -> FloatArray:
    """Return each geometry's sliver threshold and observation size, with shape (n, 2)."""
    swept_areas = features.get_geometry_values("perimeter_m") * MISREGISTRATION_M / 2
    max_sliver_areas = features.get_geometry_values("size") * MAX_SLIVER_FRACTION
    return np.column_stack(
        [np.minimum(swept_areas, max_sliver_areas), features.get_geometry_values("observation_size")]
    )


@jit
def _aggregate_by_class(
    source_geometries: IntArray,
    target_geometries: IntArray,
    weights: FloatArray,
    kinds: Array,
    source_thresholds: FloatArray,
    target_thresholds: FloatArray,
    feature_offsets: IntArray,
    target_features: IntArray,
    densities: FloatArray,
    geometry_sums: FloatArray,
    row_by_class: IntArray,
    keys: IntArray,
    sums: FloatArray,
) -> int:
    """Sum each source geometry's intersections by target geometry, and then by target class.

    Args:
        source_geometries: Shape (n,). With the next three arrays, the fields of `Intersections`, grouped by source.
        target_geometries: Shape (n,).
        weights: Shape (n,), in m² or points.
        kinds: Shape (n,).
        source_thresholds: The output of `_compute_thresholds` for the source.
        target_thresholds: The same for the target.
        feature_offsets: Each target geometry's range in `target_features` and `densities`.
        target_features: Shape (f, 2). Each target feature's class index and row.
        densities: Shape (f,). Each target feature's weight per m² or point.
        geometry_sums: Work array of shape (target geometries, 3), all 0 on entry and on return.
        row_by_class: Work array of shape (classes,), all -1 on entry and on return.
        keys: Output of shape (4, capacity), for `KEY_COLUMNS`.
        sums: Output of shape (4, capacity), for `SUM_COLUMNS` and two accumulators.

    Returns:
        The number of output rows, or -1 if the capacity is too small.
    """
    row_count = start = 0
    while start < len(source_geometries):
        if row_count + len(row_by_class) > keys.shape[1]:
            return -1
        source, stop, first_row = source_geometries[start], start, row_count
        while stop < len(source_geometries) and source_geometries[stop] == source:
            # Columns: with all overlap corrections, with none, and with those that also subtract value.
            geometry_sums[target_geometries[stop], 0] += weights[stop]
            geometry_sums[target_geometries[stop], 1] += weights[stop] * (kinds[stop] == 0)
            geometry_sums[target_geometries[stop], 2] += weights[stop] * (kinds[stop] < AREA_ONLY_CORRECTION)
            stop += 1
        for index in range(start, stop):
            target = target_geometries[index]
            copies = feature_offsets[target + 1] - feature_offsets[target]
            weight, value_weight = geometry_sums[target, 0] / copies, geometry_sums[target, 2] / copies
            non_sliver = weight * (
                geometry_sums[target, 1] >= min(source_thresholds[source, 0], target_thresholds[target, 0])
            )
            geometry_sums[target, 0] = geometry_sums[target, 1] = geometry_sums[target, 2] = 0.0
            for feature in range(feature_offsets[target], feature_offsets[target + 1] if weight > 0 else 0):
                class_index = target_features[feature, 0]
                if row_by_class[class_index] < 0:
                    row_by_class[class_index], keys[0, row_count], keys[1, row_count] = row_count, source, class_index
                    sums[0, row_count] = sums[1, row_count] = sums[2, row_count] = sums[3, row_count] = 0.0
                    row_count += 1
                row = row_by_class[class_index]
                if weight > sums[_MAX_WEIGHT, row]:
                    sums[_MAX_WEIGHT, row], keys[2, row] = weight, target_features[feature, 1]
                sums[0, row] += value_weight * densities[feature]
                sums[1, row] += non_sliver / min(source_thresholds[source, 1], target_thresholds[target, 1])
                sums[_NON_SLIVER_WEIGHT, row] += non_sliver
        main_class, max_weight = -1, 0.0
        for row in range(first_row, row_count):
            non_sliver = sums[_NON_SLIVER_WEIGHT, row]
            if non_sliver > max_weight * (1 + 1e-9) or (
                non_sliver > max_weight * (1 - 1e-9) and keys[1, row] < main_class
            ):  # lowest index on ties
                main_class, max_weight = keys[1, row], non_sliver
        for row in range(first_row, row_count):
            row_by_class[keys[1, row]], keys[3, row] = -1, main_class
        start = stop
    return row_count
