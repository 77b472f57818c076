"""Stratified sampling of a scene's labelled pixels, and extraction of their features."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from parcelwalk.classify.engine.arrays import Array
from parcelwalk.classify.engine.categories import assign_spatial_blocks, validate_classes
from parcelwalk.classify.engine.hyperparameters import MAX_CLASSES, SMOOTHING_SIZES, Neighbourhood
from parcelwalk.classify.engine.neighbourhood import build_feature_slots, compute_patch_features, list_feature_names
from parcelwalk.classify.engine.training import MAX_SAMPLES, compute_sample_sizes
from parcelwalk.classify.images.imagery import Scene, map_windows
from parcelwalk.classify.images.layers import CONFLICT, NO_VALUE, CategoricalLayer, VectorLayer
from parcelwalk.classify.result import build_row_counts
from parcelwalk.errors import InputError
from parcelwalk.geometry.grid import Window

_MAX_PATCHES = 15_000
_MAX_PATCH_FEATURES = 600_000
"""The limit on patches × features. With many bands, smoothing is evaluated on fewer pixels."""


@dataclass(frozen=True)
class PixelSample:
    """Sampled labelled pixels, in random order. `summary` is the `labels` entry of `summary.json`."""

    classes: tuple[str, ...]
    class_counts: Array
    """The number of usable pixels of each class, sampled or not."""
    rows: Array
    columns: Array
    labels: Array
    blocks: Array
    summary: dict[str, Any]


def _hash_pixel_indices(pixel_indices: Array, seed: int) -> Array:
    """Hash flat `pixel_indices` with SplitMix64, so that the random order is independent of the window layout."""
    hashes = pixel_indices.astype(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        hashes = (hashes ^ (hashes >> np.uint64(shift))) * np.uint64(factor)
    return (hashes >> np.uint64(1)).astype(np.int64)


def _select_lowest_hashes(records: Array, sample_sizes: Array) -> Array:
    """Keep the `sample_sizes` records of each class with the lowest hashes, sorted by hash.

    `records` has shape (4, pixels), with rows for the hash, label, pixel index and geometry index.
    """
    records = records[:, np.argsort(records[0], kind="stable")]
    class_order = np.argsort(records[1], kind="stable")
    labels = records[1, class_order]
    return records[
        :, np.sort(class_order[np.arange(len(labels)) - np.searchsorted(labels, labels) < sample_sizes[labels]])
    ]


def sample_labelled_pixels(scene: Scene, label_layer: CategoricalLayer, seed: int) -> PixelSample:
    """Draw up to `MAX_SAMPLES` valid pixels of `label_layer`, with class sizes as equal as possible.

    Uses bottom-k reservoir sampling per class on a hash of the pixel index and `seed`.
    """
    vector_layer = label_layer if isinstance(label_layer, VectorLayer) else None
    if len(label_layer.values) > MAX_CLASSES:
        validate_classes(label_layer.values, np.zeros(0), f"{label_layer.name}: there are")

    def collect_window_records(window: Window) -> tuple[Array, Counter[str]]:
        label_indices = vector_layer.read_geometry_indices(window) if vector_layer else label_layer.read_codes(window)
        labelled_offsets = np.flatnonzero(label_indices != NO_VALUE)
        label_indices = label_indices.ravel()[labelled_offsets]
        is_valid = (
            scene.read_planes(window)[-1].ravel()[labelled_offsets] > 0 if len(labelled_offsets) else np.zeros(0, bool)
        )
        is_usable = is_valid & (label_indices != CONFLICT)
        window_drop_counts = Counter(
            {"no data or masked": int((~is_valid).sum()), "classes overlap": int((is_valid ^ is_usable).sum())}
        )
        rows, columns = np.divmod(labelled_offsets[is_usable], window.width)
        pixel_indices = (rows + window.top) * scene.grid.width + columns + window.left
        label_indices = label_indices[is_usable]
        return np.stack(
            [
                _hash_pixel_indices(pixel_indices, seed),
                vector_layer.codes[label_indices] if vector_layer else label_indices,
                pixel_indices,
                label_indices,
            ]
        ), window_drop_counts

    reservoir = np.zeros((4, 0), np.int64)
    class_counts = np.zeros(len(label_layer.values), np.int64)
    drop_counts = Counter[str]()
    is_used = np.zeros(len(vector_layer.codes) if vector_layer else len(class_counts), bool)
    max_hashes = np.full(len(class_counts), 2**63 - 1)
    for _, (records, window_drop_counts) in map_windows(
        collect_window_records, filter(label_layer.may_intersect, scene.list_windows())
    ):
        class_counts += np.bincount(records[1], minlength=len(class_counts))
        is_used[records[3]] = True
        drop_counts += window_drop_counts
        reservoir = np.hstack([reservoir, records[:, records[0] <= max_hashes[records[1]]]])
        if reservoir.shape[1] > MAX_SAMPLES:
            # Bounds every class's final sample size.
            max_class_size = compute_sample_sizes(class_counts).max() + len(class_counts)
            reservoir = _select_lowest_hashes(reservoir, np.full(len(class_counts), max_class_size))
            for label in np.flatnonzero(class_counts >= max_class_size):
                max_hashes[label] = reservoir[0, reservoir[1] == label][-1]
    _validate_label_coverage(scene, label_layer, class_counts, drop_counts)
    present_labels = np.flatnonzero(class_counts)
    classes = tuple(label_layer.values[label] for label in present_labels)
    validate_classes(classes, class_counts, f"{label_layer.name}: the labels on {scene.name} have")
    # Shuffle, because in hash order the common classes would come first.
    _, codes, pixel_indices, label_indices = np.random.default_rng(seed).permutation(
        _select_lowest_hashes(reservoir, compute_sample_sizes(class_counts)), axis=1
    )
    rows, columns = np.divmod(pixel_indices, scene.grid.width)
    summary = {
        "name": label_layer.name,
        "pixels": build_row_counts(class_counts.sum(), drop_counts),
        "shapes": vector_layer.count_geometries(scene.grid, is_used) if vector_layer else None,
        "sampled": len(rows),
        "absent_classes": [value for value, count in zip(label_layer.values, class_counts, strict=True) if not count],
    }
    blocks = _assign_pixel_blocks(
        rows, columns, vector_layer.geometries.bounds[label_indices] if vector_layer else None
    )
    return PixelSample(
        classes,
        class_counts[present_labels],
        rows,
        columns,
        np.asarray(np.searchsorted(present_labels, codes)),
        blocks,
        summary,
    )


def _validate_label_coverage(
    scene: Scene, label_layer: CategoricalLayer, class_counts: Array, drop_counts: Counter[str]
) -> None:
    """Raise `InputError`, naming the cause, if `label_layer` labels no usable pixel."""
    if not label_layer.values:
        raise InputError(
            f"{label_layer.name}: every label is blank. Choose the column with the class in --label-class."
        )
    if drop_counts.total() and not class_counts.any():
        raise InputError(
            f"{label_layer.name}: no labelled pixel of {scene.name} can be used ({' and '.join(drop_counts)}). "
            "Check that the bands overlap, and the mask."
        )
    if not class_counts.any():
        lacks_crs = isinstance(label_layer, VectorLayer) and not label_layer.has_crs
        raise InputError(
            f"{label_layer.name}: the labels lie outside {scene.name}, or cover the centre of no pixel. "
            + ("They declare no coordinate system: give it with --crs." if lacks_crs else "Check both files' CRS.")
        )


def _assign_pixel_blocks(rows: Array, columns: Array, bounds: Array | None) -> Array:
    """Return each pixel's spatial block. A polygon stays in one block unless it spans over a quarter of the extent."""
    if bounds is None:
        return assign_spatial_blocks(columns, rows)
    is_small = (bounds[:, 2:] - bounds[:, :2]).max(1) <= max(np.ptp(rows), np.ptp(columns)) / 4
    centres = (bounds[:, :2] + bounds[:, 2:]) / 2
    return assign_spatial_blocks(np.where(is_small, centres[:, 0], columns), np.where(is_small, centres[:, 1], rows))


def compute_sample_windows(scene: Scene, pixel_sample: PixelSample) -> list[Window]:
    """Return the bounding window of the sampled pixels within each of the scene's windows."""
    windows = []
    for window in scene.list_windows():
        if len(contained_indices := window.find_contained(pixel_sample.rows, pixel_sample.columns)):
            rows, columns = pixel_sample.rows[contained_indices], pixel_sample.columns[contained_indices]
            windows.append(Window(int(columns.min()), int(rows.min()), int(columns.max()) + 1, int(rows.max()) + 1))
    return windows


def extract_features(scene: Scene, pixel_sample: PixelSample, neighbourhood: Neighbourhood) -> tuple[Array, Array]:
    """Return `TrainingSamples.features` and `TrainingSamples.patches` for the pixels of `pixel_sample`."""
    slots = build_feature_slots(neighbourhood)
    feature_count = len(list_feature_names(scene.bands, neighbourhood))
    patch_size = max(SMOOTHING_SIZES)
    margin = slots.shape[1] - 1 + patch_size // 2
    patch_count = min(len(pixel_sample.rows), _MAX_PATCHES, _MAX_PATCH_FEATURES // feature_count)
    features = np.empty((feature_count, len(pixel_sample.rows)), np.float32)
    patches = np.empty((feature_count + 1, patch_count, patch_size, patch_size), np.float32)

    def extract_window(window: Window) -> None:
        planes = scene.read_planes(window.add_margin(margin))
        contained_indices = window.find_contained(pixel_sample.rows, pixel_sample.columns)
        for sample_indices, side in (
            (contained_indices[contained_indices >= patch_count], 1),
            (contained_indices[contained_indices < patch_count], patch_size),
        ):
            rows = pixel_sample.rows[sample_indices] - window.top + margin
            columns = pixel_sample.columns[sample_indices] - window.left + margin
            patch_features = np.empty((feature_count, len(sample_indices), side, side), np.float32)
            compute_patch_features(planes, rows, columns, slots, patch_features)
            features[:, sample_indices] = patch_features[:, :, side // 2, side // 2]
        offsets = np.arange(patch_size) - patch_size // 2
        patches[:-1, sample_indices] = patch_features
        patches[-1, sample_indices] = planes[
            -1, rows[:, None, None] + offsets[:, None], columns[:, None, None] + offsets
        ]

    for _ in map_windows(extract_window, compute_sample_windows(scene, pixel_sample)):
        pass
    return features, patches
