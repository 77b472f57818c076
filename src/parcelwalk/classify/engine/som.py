"""The self-organising map (SOM), and its unsupervised training."""

from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np

from parcelwalk.classify.engine.arrays import Array, Float32Array
from parcelwalk.classify.engine.nearest import PackedSom, find_best_units, pack_som

PAPER_GRID_SHAPE = (2, 5)
_PAPER_STEP_COUNT = 10_000
_EPOCH_COUNT = 8
FINAL_RADIUS = 0.45


@dataclass(frozen=True, kw_only=True)
class Som:
    """A grid of units. A sample x maps to the unit whose weights are nearest to `standardize_points(x) @
    projection`.

    `mean` and `scale` have shape (features,), `projection` (features, axes) and `weights` (units, axes). Field names
    are keys of `model.json`.
    """

    shape: tuple[int, int]
    mean: Float32Array
    scale: Float32Array
    projection: Float32Array
    weights: Float32Array
    floors: Float32Array = field(default_factory=lambda: np.zeros(0, np.float32))
    """The offsets of `apply_root_transform`. Empty if features are not transformed."""
    idle: tuple[int, ...] = ()
    """The units that are excluded from the best-matching-unit search."""

    def standardize_points(self, points: Array) -> Array:
        """Return the z-scores of `points`, of shape (samples, features), after the root transform."""
        return np.asarray((apply_root_transform(points, self.floors) - self.mean) / self.scale)

    @cached_property
    def packed(self) -> PackedSom:
        """The SOM in the kernels' array layout."""
        packed = pack_som(self.floors, self.mean, self.scale, self.projection, self.weights)
        packed.unit_offsets[list(self.idle)] = -np.inf
        return packed

    def predict_units(self, features: Array) -> Array:
        """Return each sample's 0-based best-matching unit.

        `features` is unscaled, with shape (features, samples). Rows beyond the SOM's feature count are ignored.
        """
        return find_best_units(features[: len(self.mean)], self.packed)

    def compute_u_matrix(self) -> Array:
        """Return each unit's mean distance to its grid neighbours. High values separate dissimilar clusters."""
        is_adjacent = compute_grid_distances(self.shape) == 1
        distances = np.linalg.norm(self.weights[:, None] - self.weights, axis=2)
        mean_distances: Array = (distances * is_adjacent).sum(1) / np.maximum(is_adjacent.sum(1), 1)
        return mean_distances.reshape(self.shape)


def apply_root_transform(points: Array, floors: Array) -> Array:
    """Return the fourth root of max(`points` − `floors`, 0), or `points` if `floors` is empty.

    A floor is slightly below its feature's minimum. Bright surfaces vary far more than dark ones; the transform
    stabilizes the variance much as a logarithm would, but is faster.
    """
    return np.asarray(np.sqrt(np.sqrt(np.maximum(points - floors, 0)))) if len(floors) else points


def invert_root_transform(values: Array, floors: Array) -> Array:
    """Invert `apply_root_transform`. Results within rounding error of 0 are set to 0."""
    if not len(floors):
        return values
    features = values**4 + floors
    return np.where(abs(features) < 1e-5 * abs(floors), 0, features)


def _get_grid_coordinates(shape: tuple[int, int]) -> Array:
    return np.indices(shape).reshape(2, -1).T


@cache
def compute_grid_distances(shape: tuple[int, int]) -> Array:
    """Return the squared distances between the units' grid coordinates, with shape (units, units)."""
    distances: Array = np.square(_get_grid_coordinates(shape)[:, None] - _get_grid_coordinates(shape)).sum(2)
    return distances


def compute_neighbourhood_kernel(shape: tuple[int, int], radius: float) -> Array:
    """Return Kohonen's Gaussian neighbourhood, plus an epsilon so that a unit far from all samples stays defined."""
    return np.asarray(np.exp(-compute_grid_distances(shape) / (2 * radius**2)) + 1e-12)


def find_nearest_rows(points: Array, weights: Array) -> Array:
    """Return the index of the nearest row of `weights` to each row of `points`. For small training samples only."""
    scores = points @ weights.T
    scores -= 0.5 * np.square(weights).sum(1)
    return np.asarray(scores.argmax(1))


def sum_by_group(groups: Array, points: Array, group_count: int) -> Array:
    """Sum the rows of `points` by `groups`, into an array of shape (`group_count`, features)."""
    return np.stack([np.bincount(groups, column, group_count) for column in points.T], 1)


def train_batch_som(points: Array, shape: tuple[int, int]) -> Array:
    """Return unit weights, of shape (units, axes), trained on `points` by Kohonen's batch algorithm.

    The grid of `shape` is initialized linearly along the first two axes of `points`.
    """
    unit_count, initial_axis_count = shape[0] * shape[1], min(2, points.shape[1])
    weights = np.tile(points.mean(0), (unit_count, 1))
    weights[:, :initial_axis_count] += ((_get_grid_coordinates(shape) / (np.array(shape) - 1) - 0.5) * 3)[
        :, :initial_axis_count
    ] * points.std(0)[:initial_axis_count]
    for radius in np.geomspace(max(shape) / 3, FINAL_RADIUS, _EPOCH_COUNT):
        units, kernel = find_nearest_rows(points, weights), compute_neighbourhood_kernel(shape, radius)
        weighted_counts = kernel @ np.bincount(units, minlength=unit_count)
        weights = (kernel @ sum_by_group(units, points, unit_count) / weighted_counts[:, None]).astype(np.float32)
    return weights


def train_online_som(points: Array, seed: int) -> Array:
    """Return the weights of the paper's SOM: ten units trained by MiniSom on one standardized pixel at a time."""
    from minisom import MiniSom

    som = MiniSom(*PAPER_GRID_SHAPE, points.shape[1], sigma=1.0, learning_rate=0.5, random_seed=seed)
    som.random_weights_init(points)
    som.train(points, _PAPER_STEP_COUNT, random_order=True)
    return np.asarray(som.get_weights().reshape(-1, points.shape[1]), np.float32)
