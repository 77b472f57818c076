"""ISODATA (Ball and Hall), the paper's baseline: k-means that drops, splits and merges clusters between iterations."""

import numpy as np

from parcelwalk.classify.engine.arrays import Array
from parcelwalk.classify.engine.som import find_nearest_rows, sum_by_group

_ITERATION_COUNT = 20
_FINAL_KMEANS_ITERATIONS = 4
_MIN_CLUSTER_SHARE = 0.005
_SPLIT_DEVIATION = 0.6
_MERGE_DISTANCE = 0.5


def fit_isodata(points: Array, max_clusters: int = 10) -> Array:
    """Return at most `max_clusters` centroids for standardized `points` of shape (samples, bands).

    Half as many initial centroids are spaced along the diagonal of the feature space.
    """
    centroids = points.mean(0) + np.linspace(-1, 1, max(max_clusters // 2, 2))[:, None] * points.std(0)
    for iteration in range(_ITERATION_COUNT):
        cluster_sizes = np.bincount(find_nearest_rows(points, centroids), minlength=len(centroids))
        centroids = centroids[cluster_sizes >= max(1, _MIN_CLUSTER_SHARE * len(points))]
        assignments = find_nearest_rows(points, centroids)
        cluster_sizes = np.bincount(assignments, minlength=len(centroids))
        centroids = sum_by_group(assignments, points, len(centroids)) / cluster_sizes[:, None]
        if iteration >= _ITERATION_COUNT - _FINAL_KMEANS_ITERATIONS:
            continue
        if iteration % 2:
            centroids = _merge_closest_clusters(centroids, cluster_sizes)
        else:
            variances = (
                sum_by_group(assignments, np.square(points - centroids[assignments]), len(centroids))
                / cluster_sizes[:, None]
            )
            centroids = _split_clusters(centroids, np.sqrt(variances), max_clusters)
    return np.asarray(centroids, np.float32)


def _split_clusters(centroids: Array, deviations: Array, max_clusters: int) -> Array:
    """Split the clusters with the largest standard deviation along that band, up to `max_clusters` in total."""
    max_deviations = deviations.max(1)
    split_indices = np.argsort(-max_deviations, kind="stable")[
        : min(max_clusters - len(centroids), int((max_deviations > _SPLIT_DEVIATION).sum()))
    ]
    offsets = np.eye(centroids.shape[1])[deviations[split_indices].argmax(1)] * max_deviations[split_indices, None] / 2
    return np.concatenate(
        [np.delete(centroids, split_indices, 0), centroids[split_indices] - offsets, centroids[split_indices] + offsets]
    )


def _merge_closest_clusters(centroids: Array, cluster_sizes: Array) -> Array:
    """Merge the two closest clusters if their distance is below `_MERGE_DISTANCE`."""
    distances = np.linalg.norm(centroids[:, None] - centroids, axis=2) + np.diag(np.full(len(centroids), np.inf))
    if distances.min() >= _MERGE_DISTANCE:
        return centroids
    pair = list(divmod(int(distances.argmin()), len(centroids)))
    return np.vstack([np.delete(centroids, pair, 0), np.average(centroids[pair], 0, cluster_sizes[pair])])
