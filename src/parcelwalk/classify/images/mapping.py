"""Apply a classifier to a whole scene window by window, and compare the result with test labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from parcelwalk.classify.engine.arrays import Array, count_pairs
from parcelwalk.classify.engine.hyperparameters import Hyperparameters
from parcelwalk.classify.engine.neighbourhood import apply_majority_filter, build_feature_slots, cluster_pixels
from parcelwalk.classify.engine.rules import RuleSet
from parcelwalk.classify.engine.som import Som
from parcelwalk.classify.images.geotiff import open_temporary_raster
from parcelwalk.classify.images.imagery import Scene, map_windows
from parcelwalk.classify.images.layers import CONFLICT, NO_VALUE, CategoricalLayer, VectorLayer
from parcelwalk.classify.images.regions import RegionReader
from parcelwalk.classify.result import build_row_counts
from parcelwalk.core.jit import jit
from parcelwalk.core.progress import track_progress
from parcelwalk.geometry.grid import Window


@jit
def _look_up_labels(clusters: Array, combinations: Array, lookup_table: Array, labels: Array) -> None:
    """Set each of `labels` to `lookup_table[combination, cluster]`. `combinations` is empty if no region is used."""
    for i in range(len(clusters)):
        labels[i] = lookup_table[combinations[i] if len(combinations) else 0, clusters[i]]


@jit
def _count_labels(labels: Array, counts: Array) -> None:
    """Add the histogram of the flat array `labels` to `counts`, of shape (4, classes + 1). The caller sums the rows."""
    for i in range(len(labels)):
        counts[i & 3, labels[i]] += 1  # Four histograms avoid a store dependency within runs of one class.


def _crop_margin(values: Array, margin: int) -> Array:
    return values[..., margin : values.shape[-2] - margin, margin : values.shape[-1] - margin]


class SceneClassifier:
    """A SOM and its rules, bound to a scene and its region readers."""

    def __init__(
        self,
        scene: Scene,
        som: Som,
        rule_set: RuleSet,
        hyperparameters: Hyperparameters,
        region_readers: Mapping[str, RegionReader],
    ):
        self.scene, self._som, self.rule_set, self._smoothing = scene, som, rule_set, hyperparameters.smoothing
        self._slots = build_feature_slots(hyperparameters.neighbourhood)
        used_regions = [rule_set.evidence.regions[region_index] for region_index in rule_set.used_region_indices]
        self._regions = [(len(region.values), region_readers[region.name]) for region in used_regions]
        labels = rule_set.rule_labels[rule_set.lookup_table.reshape(len(som.weights), -1)] + 1
        self._lookup_table = np.ascontiguousarray(np.pad(labels.T, ((0, 0), (1, 0))), np.uint8)

    def classify_window(self, window: Window) -> tuple[Array, Array, Array]:
        """Return the planes of `window`, and its 1-based clusters and classes, with 0 for nodata."""
        smoothing_margin, feature_margin = self._smoothing // 2, self._slots.shape[1] - 1
        padded_window = window.add_margin(smoothing_margin)
        planes = self.scene.read_planes(padded_window.add_margin(feature_margin))
        clusters = np.zeros((padded_window.height, padded_window.width), np.uint8)
        cluster_pixels(planes, self._slots, self._som.packed, clusters)
        combinations = np.zeros(clusters.shape if self._regions else 0, np.int32)
        clipped, clipped_slices = self.scene.grid.clip_window(padded_window)
        for value_count, read_codes in self._regions:
            combinations[clipped_slices] = combinations[clipped_slices] * (value_count + 1) + read_codes(clipped)
        labels = np.empty_like(clusters)
        _look_up_labels(clusters.ravel(), combinations.ravel(), self._lookup_table, labels.ravel())
        return (
            _crop_margin(planes, smoothing_margin + feature_margin),
            _crop_margin(clusters, smoothing_margin),
            apply_majority_filter(labels, self._smoothing),
        )


@dataclass(frozen=True)
class MapStatistics:
    """The pixel counts and overviews collected while the map was written."""

    pixel_counts: Array
    """The pixel count of each map value, including 0."""
    overview: Array
    label_overview: Array
    """The map, subsampled like `overview`."""


def write_temporary_maps(classifier: SceneClassifier, landuse_path: Path, clusters_path: Path) -> MapStatistics:
    """Write the land-use and cluster maps as uncompressed GeoTIFFs, and return their statistics."""
    scene, windows = classifier.scene, classifier.scene.list_windows()
    overview, label_overview = scene.allocate_overview(len(scene.bands) + 1), scene.allocate_overview(dtype=np.uint8)

    def process_window(window: Window) -> tuple[Array, Array, Array]:
        planes, clusters, labels = classifier.classify_window(window)
        scene.add_to_overview(overview, window, planes)
        scene.add_to_overview(label_overview, window, labels)
        counts = np.zeros((4, len(classifier.rule_set.classes) + 1), np.int64)
        _count_labels(labels.ravel(), counts)
        return clusters, labels, counts.sum(0)

    pixel_counts = np.zeros(len(classifier.rule_set.classes) + 1, np.int64)
    with (
        open_temporary_raster(landuse_path, scene.grid) as landuse_file,
        open_temporary_raster(clusters_path, scene.grid) as clusters_file,
    ):
        for window, (clusters, labels, counts) in track_progress(
            map_windows(process_window, windows), "Labelling windows", len(windows)
        ):
            landuse_file.write(labels[None], window=window.ranges)
            clusters_file.write(clusters[None], window=window.ranges)
            pixel_counts += counts
    return MapStatistics(pixel_counts, overview, label_overview)


def compare_with_test_labels(
    classifier: SceneClassifier,
    test_layer: CategoricalLayer,
    training_layer: CategoricalLayer | None,
    training_indices: Array,
) -> tuple[Array, dict[str, Any]]:
    """Return the confusion matrix (`test_layer` values × predicted classes), and the summary's `test` entry.

    Pixels that `training_layer` labels, and those at the flat `training_indices`, are excluded.
    """
    grid, vector_layer = classifier.scene.grid, test_layer if isinstance(test_layer, VectorLayer) else None
    shape = (len(test_layer.values), len(classifier.rule_set.classes) + 1)
    (rows, columns) = np.divmod(training_indices, grid.width)
    is_used = np.zeros(len(vector_layer.codes) if vector_layer else len(test_layer.values), bool)

    def compare_window(window: Window) -> tuple[Array, Array]:
        label_indices = vector_layer.read_geometry_indices(window) if vector_layer else test_layer.read_codes(window)
        true_codes = vector_layer.look_up_codes(label_indices) if vector_layer else label_indices
        is_training = training_layer.read_codes(window) >= 0 if training_layer else np.zeros(true_codes.shape, bool)
        contained_indices = window.find_contained(rows, columns)
        is_training[rows[contained_indices] - window.top, columns[contained_indices] - window.left] = True
        is_testable = (true_codes >= 0) & ~is_training
        labels = classifier.classify_window(window)[2][is_testable] if is_testable.any() else np.zeros(0, np.uint8)
        is_used[label_indices[is_testable][labels > 0]] = True
        drop_counts = (true_codes == CONFLICT).sum(), ((true_codes > NO_VALUE) & is_training).sum()
        return count_pairs(true_codes[is_testable], labels, shape), np.array(drop_counts)

    confusion_matrix, drop_counts = np.zeros(shape, np.int64), np.zeros(2, np.int64)
    for _, (counts, window_drop_counts) in map_windows(
        compare_window, filter(test_layer.may_intersect, classifier.scene.list_windows())
    ):
        confusion_matrix, drop_counts = confusion_matrix + counts, drop_counts + window_drop_counts
    reasons = {
        "classes overlap": drop_counts[0],
        "also a training label": drop_counts[1],
        "no class in the map": confusion_matrix[:, 0].sum(),
    }
    geometry_counts = vector_layer.count_geometries(grid, is_used) if vector_layer else None
    return confusion_matrix[:, 1:], {
        "name": test_layer.name,
        **build_row_counts(confusion_matrix[:, 1:].sum(), reasons),
        "shapes": geometry_counts,
    }
