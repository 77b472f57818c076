"""Moving-window kernels: local means and textures (standard deviations), and the majority filter.

`planes` is a float32 array of shape (bands + 1, height, width): the bands, with 0 for nodata, and then a validity plane
of 1 and 0. It includes a margin equal to the largest window radius. Sums are accumulated in a fixed order, so a pixel's
features do not depend on how the scene is tiled.
"""

from collections.abc import Sequence

import numpy as np

from parcelwalk.classify.engine.arrays import Array
from parcelwalk.classify.engine.hyperparameters import NEIGHBOURHOOD_WINDOWS, Neighbourhood
from parcelwalk.classify.engine.nearest import BLOCK_SIZE, PackedSom, allocate_buffers, search_block
from parcelwalk.core.jit import jit


def list_feature_names(bands: Sequence[str], neighbourhood: Neighbourhood) -> list[str]:
    """Return the feature names for `bands`, in the order that the kernels write the features."""
    return [
        *bands,
        *(
            f"{band} {statistic} {size}×{size}"
            for statistic, size in NEIGHBOURHOOD_WINDOWS[neighbourhood]
            for band in bands
        ),
    ]


def build_feature_slots(neighbourhood: Neighbourhood) -> Array:
    """Return a table of shape (2, max radius + 1), indexed by statistic (mean, texture) and window radius.

    An entry is the 1-based slot of that feature group, or 0 if it is unused. A feature's index is slot × bands + band.
    """
    windows = NEIGHBOURHOOD_WINDOWS[neighbourhood]
    slots = np.zeros((2, max((size // 2 for _, size in windows), default=0) + 1), np.int64)
    for slot, (statistic, size) in enumerate(windows, 1):
        slots[int(statistic == "texture"), size // 2] = slot
    return slots


@jit
def _average_columns(
    column_sums: Array, max_radius: int, radius: int, inverse_counts: Array, means: Array, pixel_count: int
) -> None:
    """Write to `means` the sum of the `column_sums` within `radius` of each pixel, times `inverse_counts`."""
    centre = column_sums[max_radius:]
    for i in range(pixel_count):
        means[i] = centre[i]
    for step in range(1, radius + 1):
        left, right = column_sums[max_radius - step :], column_sums[max_radius + step :]
        for i in range(pixel_count):
            means[i] += left[i] + right[i]
    for i in range(pixel_count):
        means[i] *= inverse_counts[i]


@jit
def _compute_row_features(
    planes: Array, y: int, x: int, pixel_count: int, slots: Array, scratch: Array, block: Array
) -> None:
    """Fill `block` with the features of `pixel_count` consecutive pixels of row `y`, starting at column `x`.

    Column sums are extended by one row above and below per radius, and then summed horizontally. Means are over valid
    pixels only. A texture is √(E[v²] − E[v]²), so `slots` must include the mean of the same radius.
    """
    band_count, max_radius = len(planes) - 1, slots.shape[1] - 1
    column_sums, column_squares, ones = scratch[0], scratch[max_radius + 1], scratch[max_radius + 2]
    span, left, max_texture_radius = pixel_count + 2 * max_radius, x - max_radius, 0
    for radius in range(max_radius + 1):
        if slots[1, radius]:
            max_texture_radius = radius
    for band in range(band_count, -1, -1):  # The validity plane is first, because its sums are the divisors.
        row = planes[band, y, left:]
        for i in range(span):
            column_sums[i] = row[i]
            column_squares[i] = row[i] * row[i]
        if band < band_count:
            band_values, feature_values = row[max_radius:], block[band * BLOCK_SIZE :]
            for i in range(pixel_count):
                feature_values[i] = band_values[i]
        for radius in range(1, max_radius + 1):
            above = planes[band, y - radius, left:]
            below = planes[band, y + radius, left:]
            inverse_counts = scratch[radius]
            for i in range(span):
                column_sums[i] += above[i] + below[i]
            if radius <= max_texture_radius:
                for i in range(span):
                    column_squares[i] += above[i] * above[i] + below[i] * below[i]
            if not slots[0, radius]:
                continue
            if band == band_count:
                _average_columns(column_sums, max_radius, radius, ones, inverse_counts, pixel_count)
                for i in range(pixel_count):
                    inverse_counts[i] = np.float32(1) / max(inverse_counts[i], np.float32(1))
                continue
            means = block[(slots[0, radius] * band_count + band) * BLOCK_SIZE :]
            _average_columns(column_sums, max_radius, radius, inverse_counts, means, pixel_count)
            if slots[1, radius]:
                feature_values = block[(slots[1, radius] * band_count + band) * BLOCK_SIZE :]
                _average_columns(column_squares, max_radius, radius, inverse_counts, feature_values, pixel_count)
                for i in range(pixel_count):
                    feature_values[i] = np.sqrt(max(feature_values[i] - means[i] * means[i], np.float32(0)))


def _allocate_scratch(slots: Array) -> Array:
    return np.ones((slots.shape[1] + 2, BLOCK_SIZE + 2 * slots.shape[1]), np.float32)


def compute_patch_features(planes: Array, rows: Array, columns: Array, slots: Array, patches: Array) -> None:
    """Fill `patches[feature, patch, row, column]` for square patches of `planes` centred on `rows` and `columns`."""
    _fill_patches(
        planes, rows, columns, slots, _allocate_scratch(slots), np.zeros(len(patches) * BLOCK_SIZE, np.float32), patches
    )


@jit
def _fill_patches(
    planes: Array, rows: Array, columns: Array, slots: Array, scratch: Array, block: Array, patches: Array
) -> None:
    patch_size = patches.shape[2]
    for patch in range(len(rows)):
        for row in range(patch_size):
            _compute_row_features(
                planes,
                rows[patch] + row - patch_size // 2,
                columns[patch] - patch_size // 2,
                patch_size,
                slots,
                scratch,
                block,
            )
            for feature in range(len(patches)):
                for i in range(patch_size):
                    patches[feature, patch, row, i] = block[feature * BLOCK_SIZE + i]


def cluster_pixels(planes: Array, slots: Array, packed_som: PackedSom, clusters: Array) -> None:
    """Write each valid pixel's 1-based cluster to `clusters`, a zeroed array the size of `planes` without its
    margin.
    """
    _cluster_blocks(planes, slots, packed_som, (_allocate_scratch(slots), *allocate_buffers(packed_som)), clusters)


@jit
def _cluster_blocks(
    planes: Array, slots: Array, packed_som: PackedSom, buffers: tuple[Array, Array, Array, Array], clusters: Array
) -> None:
    max_radius, (window_scratch, block, search_scratch, best_units) = slots.shape[1] - 1, buffers
    for x in range(0, clusters.shape[1], BLOCK_SIZE):  # Column-major block order keeps the preceding rows in the cache.
        for y in range(clusters.shape[0]):
            block_clusters = clusters[y, x : x + BLOCK_SIZE]
            validity = planes[len(planes) - 1, y + max_radius, x + max_radius :]
            valid_count = 0
            for i in range(len(block_clusters)):
                valid_count += validity[i] > 0
            if valid_count:
                _compute_row_features(
                    planes, y + max_radius, x + max_radius, len(block_clusters), slots, window_scratch, block
                )
                search_block(block, packed_som, search_scratch, best_units)
                for i in range(len(block_clusters)):
                    block_clusters[i] = np.int32((best_units[i] + np.float32(1)) * validity[i])


@jit
def _filter_majority(labels: Array, window_size: int, class_count: int, scratch: Array, filtered: Array) -> None:
    """Fill the zeroed array `filtered`, counting each class's votes by column and then across the window.

    A pixel casts two votes. `scratch` is uint8 with shape (3, width of `labels`).
    """
    width, radius = filtered.shape[1], window_size // 2
    column_votes, votes, best_votes = scratch[0], scratch[1], scratch[2]
    for y in range(len(filtered)):
        centre_labels, filtered_row = labels[y + radius, radius:], filtered[y]
        for i in range(width):
            best_votes[i] = 0
        for class_number in range(1, class_count + 1):
            label = np.uint8(class_number)
            for i in range(len(column_votes)):
                column_votes[i] = 0
            for step in range(window_size):
                row = labels[y + step]
                for i in range(len(column_votes)):
                    column_votes[i] += 2 * (row[i] == label)
            for i in range(width):
                votes[i] = centre_labels[i] == label  # One extra vote for the centre pixel's class breaks ties.
            for step in range(window_size):
                shifted = column_votes[step:]
                for i in range(width):
                    votes[i] += shifted[i]
            for i in range(width):
                vote_count, best_count = votes[i], best_votes[i]
                filtered_row[i] = max(
                    filtered_row[i], np.uint8(label * ((vote_count > best_count) & (centre_labels[i] > 0)))
                )
                best_votes[i] = max(vote_count, best_count)


def apply_majority_filter(labels: Array, window_size: int) -> Array:
    """Return the most frequent class in each square window of the uint8 image `labels`, without the margin.

    Nodata (0) is neither counted nor changed. Ties go to the centre pixel's class, and then to the lowest.

    >>> apply_majority_filter(np.array([[1, 1, 1], [1, 2, 0], [2, 0, 0]], np.uint8), 3).tolist()
    [[1]]
    """
    if window_size == 1:
        return labels
    filtered = np.zeros((labels.shape[0] - window_size + 1, labels.shape[1] - window_size + 1), np.uint8)
    _filter_majority(
        np.ascontiguousarray(labels), window_size, int(labels.max()), np.empty((3, labels.shape[1]), np.uint8), filtered
    )
    return filtered
