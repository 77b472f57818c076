"""Supervised tuning: discriminant axes, a class for each unit, and gradient descent on the axes and weights.

The method is soft learning vector quantisation with a learned metric. It maximizes log(p + `_PROBABILITY_OFFSET`),
where
p is the softmax of −½|z − w|² summed over the units of the sample's class.
"""

from typing import NamedTuple

import numpy as np

from parcelwalk.classify.engine.arrays import Array, count_pairs, normalize_rows
from parcelwalk.classify.engine.som import FINAL_RADIUS, compute_neighbourhood_kernel, find_nearest_rows, sum_by_group

BATCH_SIZE = 256
_NOISE_ROW_COUNT = 2048
_COVARIANCE_SHRINKAGE = 0.3
_PROBABILITY_OFFSET = 0.7
"""Bounds the gradient of a sample that lies deep inside another class, such as a mislabelled one."""
_RESERVED_UNIT_SHARE = 0.7
_BASE_LEARNING_RATE = 0.25
"""Divided by the square root of the step count, so that a longer run takes smaller steps."""
_UNIT_RATE_FACTOR = 3
_INITIAL_SOFTMAX_SCALE = 0.7


def compute_principal_axes(points: Array) -> Array:
    """Return the orthogonal matrix whose columns are the principal axes of `points`, by decreasing variance."""
    centred = points - points.mean(0)
    return np.ascontiguousarray(np.linalg.eigh(centred.T @ centred)[1][:, ::-1], np.float32)


def compute_discriminant_axes(points: Array, labels: Array, max_axes: int) -> Array:
    """Return up to `max_axes` of Fisher's discriminant axes, with shrinkage, as the columns of a matrix.

    Axes beyond those that separate the class means follow the total variance of `points`.
    """
    class_count = int(labels.max()) + 1
    means = sum_by_group(labels, points, class_count) / np.maximum(np.bincount(labels), 1)[:, None]
    residuals, centred = points - means[labels], points - points.mean(0, np.float64)
    within_covariance, total_covariance = residuals.T @ residuals / len(points), centred.T @ centred / len(points)
    eigenvalues, eigenvectors = np.linalg.eigh(
        within_covariance + _COVARIANCE_SHRINKAGE * np.eye(len(within_covariance))
    )
    whitening = eigenvectors / np.sqrt(eigenvalues)
    objective_matrix = (
        total_covariance
        - within_covariance
        + 0.5 * total_covariance @ total_covariance / max(np.trace(total_covariance), 1e-9)
    )
    axes = whitening @ np.linalg.eigh(whitening.T @ objective_matrix @ whitening)[1][:, ::-1][:, :max_axes]
    return np.ascontiguousarray(axes, np.float32)


def assign_unit_classes(points: Array, labels: Array, weights: Array, shape: tuple[int, int]) -> tuple[Array, Array]:
    """Return new unit weights and each unit's class, after assigning every class, rarest first, its quota of units.

    A unit whose class changes is moved to the mean of the nearest points of its new class.
    """
    class_sizes = np.bincount(labels)
    hit_counts = count_pairs(find_nearest_rows(points, weights), labels, (len(weights), len(class_sizes)))
    affinities = normalize_rows(compute_neighbourhood_kernel(shape, FINAL_RADIUS) @ hit_counts)
    quotas = np.maximum(
        class_sizes > 0, normalize_rows(class_sizes**0.75) * len(weights) * _RESERVED_UNIT_SHARE
    ).astype(int)
    weights, unit_classes, is_unassigned = weights.copy(), affinities.argmax(1), np.ones(len(weights), bool)
    for label in np.argsort(class_sizes, kind="stable"):
        order = np.argsort(-affinities[:, label], kind="stable")
        assigned_units, class_points = order[is_unassigned[order]][: quotas[label]], points[labels == label]
        is_unassigned[assigned_units] = False
        for unit in assigned_units[unit_classes[assigned_units] != label]:
            nearest_indices = np.argsort(np.square(class_points - weights[unit]).sum(1), kind="stable")
            weights[unit] = class_points[nearest_indices[: max(3, len(class_points) // quotas[label])]].mean(0)
            unit_classes[unit] = label
    return weights, unit_classes


class Augmentation(NamedTuple):
    """Additive noise and sample mixing, applied to each batch to reduce overfitting."""

    noise: Array
    mixing_fractions: Array
    """For each row of a batch, the fraction of another sample that is mixed in."""

    def augment_batch(self, points: Array, step: int) -> Array:
        """Return the batch `points` with mixing applied, plus a slice of `noise` that depends on `step`."""
        noise_offset = step * 101 % (len(self.noise) - BATCH_SIZE)
        return np.asarray(
            points
            + self.mixing_fractions * (points[::-1] - points)
            + self.noise[noise_offset : noise_offset + BATCH_SIZE]
        )


def create_augmentation(
    sample_count: int, block_count: int, noise_groups: Array, is_strong: bool, rng: np.random.Generator
) -> Augmentation:
    """Create noise that keeps the axes from relying on a single feature. It decreases with `sample_count`.

    If `is_strong`, features with the same `noise_groups` entry also get a common offset, which decreases with
    `block_count`: a band and its local means vary together between locations. Half of each batch then also becomes
    mixed pixels, so that the boundary between well-separated classes falls midway.
    """
    noise = rng.standard_normal((_NOISE_ROW_COUNT, len(noise_groups))) * (4 if is_strong else 1.5) / sample_count**0.25
    mixing_fractions = np.zeros((BATCH_SIZE, 1), np.float32)
    if is_strong:
        noise += rng.standard_normal(noise.shape)[:, noise_groups] / block_count**0.5
        mixing_fractions[: BATCH_SIZE // 2, 0] = np.linspace(0, 0.5, BATCH_SIZE // 2, endpoint=False)
    return Augmentation(noise.astype(np.float32), mixing_fractions)


def tune_som(
    points: Array,
    labels: Array,
    batches: Array,
    augmentation: Augmentation,
    axes: Array,
    weights: Array,
    unit_classes: Array,
) -> tuple[Array, Array]:
    """Return `axes` and `weights` after one Adam step per row of `batches`.

    `points` has shape (samples, features), `axes` (features, axes) and `weights` (units, axes). `batches` holds indices
    of `points`, with shape (steps, `BATCH_SIZE`). The learning rate decays linearly to 0.
    """
    initial_points = points[batches[:4].ravel()] @ axes
    quantization_error = np.square(initial_points - weights[find_nearest_rows(initial_points, weights)]).sum(1).mean()
    parameters = np.concatenate([axes, weights]) * np.float32(
        _INITIAL_SOFTMAX_SCALE * np.sqrt(axes.shape[1] / max(quantization_error, 0.05))
    )
    axes, weights = parameters[: len(axes)], parameters[len(axes) :]
    learning_rates = np.repeat(
        np.array([1, _UNIT_RATE_FACTOR], np.float32) * (_BASE_LEARNING_RATE / len(batches) ** 0.5),
        [len(axes), len(weights)],
    )[:, None]
    first_moment, second_moment = np.zeros_like(parameters), np.zeros_like(parameters)
    unit_labels, labels = unit_classes.astype(np.uint8)[:, None], labels.astype(np.uint8)
    for step, batch in enumerate(batches):
        is_same_class = (unit_labels == labels[batch]).astype(np.float32)
        gradient = _compute_gradient(
            augmentation.augment_batch(points.take(batch, 0), step), is_same_class, axes, weights
        )
        first_moment += 0.1 * (gradient - first_moment)
        second_moment += 0.01 * (gradient * gradient - second_moment)
        parameters -= (
            first_moment
            / (np.sqrt(second_moment / (1 - 0.99 ** (step + 1))) + 1e-4)
            * learning_rates
            * (1 - step / len(batches))
        )
    return axes, weights


def _compute_gradient(points: Array, is_same_class: Array, axes: Array, weights: Array) -> Array:
    """Return the gradient of the mean of −log(p + `_PROBABILITY_OFFSET`): the rows for `axes`, then for `weights`.

    `is_same_class` has shape (units, samples). One array holds the logits, their exponentials and their gradients in
    turn.
    """
    projected = points @ axes
    activations = weights @ projected.T
    activations -= 0.5 * np.square(weights).sum(1)[:, None]
    activations -= activations.max(0)
    np.exp(np.maximum(activations, -25, out=activations), out=activations)  # Clip to avoid slow subnormals.
    normalizers = activations.sum(0)
    class_probabilities = np.einsum("ij,ij->j", activations, is_same_class) / normalizers
    activations *= class_probabilities - is_same_class
    activations *= 1 / (normalizers * (class_probabilities + _PROBABILITY_OFFSET) * len(points))
    return np.concatenate(
        [points.T @ (activations.T @ weights), activations @ projected - activations.sum(1)[:, None] * weights]
    )
