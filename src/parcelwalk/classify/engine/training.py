"""Fit a SOM to labelled samples, and collect the evidence for rule induction."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from parcelwalk.classify.engine import tuning
from parcelwalk.classify.engine.arrays import Array, count_pairs
from parcelwalk.classify.engine.hyperparameters import NEIGHBOURHOOD_WINDOWS, Hyperparameters, Neighbourhood
from parcelwalk.classify.engine.induction import compute_class_weights
from parcelwalk.classify.engine.isodata import fit_isodata
from parcelwalk.classify.engine.rules import Evidence, Region
from parcelwalk.classify.engine.som import (
    PAPER_GRID_SHAPE,
    Som,
    apply_root_transform,
    find_nearest_rows,
    train_batch_som,
    train_online_som,
)

MAX_SAMPLES = 30_000
_ORDERING_SAMPLE_COUNT = 3_000
"""The sample size of the unsupervised ordering phase, which precedes tuning."""


@dataclass(frozen=True, kw_only=True)
class TrainingSamples:
    """Labelled pixels or parcels, in random order. Feature arrays have shape (features, samples)."""

    features: Array
    feature_counts: dict[Neighbourhood, int]
    """The number of leading rows of `features` that each neighbourhood uses."""
    classes: tuple[str, ...]
    labels: Array
    sampling_weights: Array
    """By class: the number of labelled pixels or parcels per sample."""
    regions: tuple[Region, ...]
    region_codes: Array
    blocks: Array
    """Each sample's spatial block. Cross-validation holds out whole blocks."""
    min_scale: Array | float = 0.0
    """A lower bound on each feature's scale, so that a rare indicator does not dominate after standardization."""
    background: Array | None = None
    """Features sampled from the whole input, labelled or not, for the unsupervised methods."""
    patches: Array | None = None
    """For the leading samples, the features of the surrounding pixels, indexed [feature, sample, row, column].

    The last feature is the validity mask.
    """
    _unsupervised_cache: dict[tuple[str, int], Som] = field(default_factory=dict, init=False)

    @cached_property
    def floors(self) -> Array:
        """The offsets of the root transform. Empty for a table, whose columns are transformed individually."""
        features = self.features if self.patches is not None else self.features[:0]
        return np.asarray(features.min(1) - 0.1 * features.std(1), np.float32)

    @cached_property
    def scaling(self) -> tuple[Array, Array]:
        """Each feature's mean and scale."""
        return _fit_scaler(apply_root_transform(self.features.T, self.floors).T, self.min_scale)

    @cached_property
    def points(self) -> Array:
        """The standardized features, with shape (samples, features)."""
        mean, scale = self.scaling
        return np.ascontiguousarray((apply_root_transform(self.features.T, self.floors) - mean) / scale, np.float32)

    def fit_unsupervised(self, method: str, seed: int) -> Som:
        """Fit and cache the paper's SOM or ISODATA. Neither uses labels, so one fit serves every fold."""
        if (method, seed) not in self._unsupervised_cache:
            features = (self.features if self.background is None else self.background)[: self.feature_counts["none"]]
            mean, scale = _fit_scaler(features, self.min_scale)
            points = (features.T - mean) / scale
            weights = train_online_som(points, seed) if method == "paper" else fit_isodata(points)
            shape = PAPER_GRID_SHAPE if method == "paper" else (1, len(weights))
            identity = np.eye(len(mean), dtype=np.float32)
            som = Som(shape=shape, mean=mean, scale=scale, projection=identity, weights=weights)
            self._unsupervised_cache[method, seed] = som
        return self._unsupervised_cache[method, seed]


def _fit_scaler(features: Array, min_scale: Array | float) -> tuple[Array, Array]:
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler().fit(features.T)
    return scaler.mean_.astype(np.float32), np.maximum(scaler.scale_, min_scale).astype(np.float32)


def compute_sample_sizes(class_counts: Array, max_total: int = MAX_SAMPLES) -> Array:
    """Return each class's sample size: its count, capped at one common limit so that the sum is at most `max_total`.

    >>> compute_sample_sizes(np.array([5, 100, 1000]), 105).tolist()
    [5, 50, 50]
    """
    sorted_counts = np.sort(class_counts)
    caps = (max_total - (np.cumsum(sorted_counts) - sorted_counts)) // np.arange(len(class_counts), 0, -1)
    return np.asarray(np.minimum(class_counts, caps.max()))


def fit_som(
    samples: TrainingSamples,
    sample_indices: Array,
    hyperparameters: Hyperparameters,
    seed: int,
    iteration_multiplier: int = 1,
) -> tuple[Som, Evidence]:
    """Train on the `samples` at `sample_indices`, and return the SOM and the evidence for its rules.

    `iteration_multiplier` scales the number of tuning steps. More steps make the result less dependent on `seed`.
    """
    labels = samples.labels[sample_indices]
    if hyperparameters.method == "som":
        som, unit_classes = _train_supervised_som(samples, sample_indices, hyperparameters, seed, iteration_multiplier)
    else:
        som, unit_classes = samples.fit_unsupervised(hyperparameters.method, seed), None
    units = som.predict_units(samples.features)[sample_indices]
    if unit_classes is None:
        weights = compute_class_weights(labels, samples.sampling_weights, hyperparameters.balance)[labels]
        counts = count_pairs(units, labels, (len(som.weights), len(samples.classes)), weights)
        occupied_units = np.flatnonzero(counts.any(1))
        unit_classes = counts.argmax(1)[
            np.where(counts.any(1), np.arange(len(counts)), _find_nearest_candidates(som.weights, occupied_units))
        ]
    if hyperparameters.method == "som":
        # Exclude units without samples: they would assign an unsupported class to surfaces that were never labelled.
        is_idle = np.bincount(units, minlength=len(unit_classes)) == 0
        som = replace(som, idle=tuple(np.flatnonzero(is_idle).tolist()))
        unit_classes = np.where(is_idle, -1, unit_classes)
    evidence = Evidence(
        classes=samples.classes,
        regions=samples.regions,
        units=units,
        labels=labels,
        codes=samples.region_codes[:, sample_indices],
        stands_for=samples.sampling_weights,
        leanings=unit_classes,
    )
    return som, evidence


def _find_nearest_candidates(weights: Array, candidate_units: Array) -> Array:
    """Return, for every unit, the nearest of `candidate_units` in weight space."""
    return np.asarray(candidate_units[find_nearest_rows(weights, weights[candidate_units])])


def _train_supervised_som(
    samples: TrainingSamples,
    sample_indices: Array,
    hyperparameters: Hyperparameters,
    seed: int,
    iteration_multiplier: int,
) -> tuple[Som, Array | None]:
    """Project, order and tune a SOM. Return it with each unit's class, or with None unless tuning is "full"."""
    rng = np.random.default_rng(seed)
    feature_count = samples.feature_counts[hyperparameters.neighbourhood]
    shape = (hyperparameters.side, hyperparameters.side)
    points, labels = samples.points[sample_indices, :feature_count], samples.labels[sample_indices]
    sample_weights = compute_class_weights(labels, samples.sampling_weights, hyperparameters.balance)[labels]
    class_representatives = np.unique(labels, return_index=True)[1]
    ordering_indices = np.concatenate(
        [class_representatives, _sample_systematically(sample_weights, _ORDERING_SAMPLE_COUNT, rng)]
    )
    if hyperparameters.tuning == "none":
        axes = tuning.compute_principal_axes(points[ordering_indices])
    else:
        axes = tuning.compute_discriminant_axes(
            points[ordering_indices],
            labels[ordering_indices],
            16 if max(hyperparameters.side, len(class_representatives)) > 9 else 8,
        )
    projected = points[ordering_indices] @ axes
    weights, unit_classes = train_batch_som(projected, shape), None
    if hyperparameters.tuning == "full":
        weights, unit_classes = tuning.assign_unit_classes(projected, labels[ordering_indices], weights, shape)
        batches = _sample_systematically(
            sample_weights, iteration_multiplier * (50 + len(weights) * 3 // 2) * tuning.BATCH_SIZE, rng
        ).reshape(-1, tuning.BATCH_SIZE)
        band_count = samples.feature_counts["none"]
        statistics = ["mean", *(statistic for statistic, _ in NEIGHBOURHOOD_WINDOWS[hyperparameters.neighbourhood])]
        noise_groups = np.arange(feature_count) % np.repeat(
            [band_count if statistic == "mean" else feature_count for statistic in statistics], band_count
        )
        augmentation = tuning.create_augmentation(
            len(sample_indices),
            len(np.unique(samples.blocks[sample_indices])),
            noise_groups,
            hyperparameters.is_cautious,
            rng,
        )
        axes, weights = tuning.tune_som(points, labels, batches, augmentation, axes, weights, unit_classes)
    floors, mean, scale = (values[:feature_count] for values in (samples.floors, *samples.scaling))
    return Som(shape=shape, floors=floors, mean=mean, scale=scale, projection=axes, weights=weights), unit_classes


def _sample_systematically(sample_weights: Array, draw_count: int, rng: np.random.Generator) -> Array:
    """Draw shuffled indices by systematic sampling, so that each occurs as close to its expected count as possible."""
    cumulative_weights = np.cumsum(sample_weights)
    return rng.permutation(
        np.searchsorted(
            cumulative_weights, (np.arange(draw_count) + rng.random()) * (cumulative_weights[-1] / (draw_count + 1e-6))
        )
    )
