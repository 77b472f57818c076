"""Novelty detection: whether an input lies outside the training distribution, and which samples are outliers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from parcelwalk.classify.engine.arrays import Array, Float64Array
from parcelwalk.core.formatting import format_count, format_percent

_ENVELOPE_QUANTILE = 0.99
_MAX_OUTSIDE_SHARE = 0.1
"""Ten times the share of the training data that lies outside the envelope."""
_OUTLIER_RADIUS_FACTOR = 2
"""In envelope radii. Another cloud-free acquisition stays within this; cloud and data in other units do not."""
_MAX_OUTLIER_SHARE = 0.02
"""Above the outlier share possible in the training data, so that a model always reproduces its own result."""
_RIDGE = 0.01


@dataclass(frozen=True)
class Envelope:
    """The Mahalanobis ellipsoid that contains 99% of the training input. Field names are keys of `model.json`."""

    centre: Float64Array
    whitening: Float64Array
    radius: float

    @classmethod
    def from_features(cls, features: Array) -> Envelope:
        """Fit the envelope to `features`, of shape (features, samples)."""
        centre, deviations = features.mean(1, np.float64), features.std(1, np.float64)
        deviations = np.where(deviations > 0, deviations, 1)
        scaled = (features.T - centre) / deviations
        variances, axes = np.linalg.eigh(scaled.T @ scaled / len(scaled))
        whitening = axes / np.sqrt(variances + _RIDGE) / deviations[:, None]
        return cls(
            centre,
            whitening,
            float(np.quantile(cls(centre, whitening, 0)._compute_distances(features), _ENVELOPE_QUANTILE)),
        )

    def _compute_distances(self, features: Array) -> Array:
        return np.asarray(np.linalg.norm((features.T - self.centre) @ self.whitening, axis=1))

    def find_outliers(self, features: Array, cluster_profiles: Array, radius_factor: float) -> Array:
        """Return a mask of the samples farther than `radius_factor` radii from the centre and from all outer
        clusters.

        An outer cluster lies outside the envelope: it is rare in the training data, like a pond, but known to the
        model. `features` has shape (features, samples), and `cluster_profiles` (features, clusters).
        """
        max_distance, profiles = radius_factor * self.radius * (1 + 1e-6), cluster_profiles[: len(self.centre)]
        points = (features.T - self.centre) @ self.whitening
        outlier_indices = np.flatnonzero(np.linalg.norm(points, axis=1) > max_distance)
        for cluster in (profiles.T[self._compute_distances(profiles) > self.radius] - self.centre) @ self.whitening:
            outlier_indices = outlier_indices[np.linalg.norm(points[outlier_indices] - cluster, axis=1) > max_distance]
        return np.bincount(outlier_indices, minlength=len(points)) > 0


@dataclass(frozen=True)
class Novelty:
    """The comparison of an input with a saved model's training distribution."""

    outside_share: float
    """The share of the samples that lie outside the envelope."""
    outlier_detector: Callable[[Array], Array] | None
    """Maps features to a mask of the outliers, which get no class. None if outliers are few, or under extrapolation."""

    @classmethod
    def from_features(
        cls, features: Array, envelope: Envelope, cluster_profiles: Array, *, extrapolate: bool
    ) -> Novelty:
        """Measure the novelty of `features`, a systematic sample of the input with shape (features, samples)."""
        outlier_detector = partial(
            envelope.find_outliers, cluster_profiles=cluster_profiles, radius_factor=_OUTLIER_RADIUS_FACTOR
        )
        rejects_outliers = not extrapolate and outlier_detector(features).mean() > _MAX_OUTLIER_SHARE
        return cls(
            float(envelope.find_outliers(features, cluster_profiles, 1).mean()),
            outlier_detector if rejects_outliers else None,
        )

    @property
    def summary(self) -> dict[str, Any]:
        """The `outside` entry of `summary.json`."""
        return {"share": self.outside_share, "is_outside": self.outside_share > _MAX_OUTSIDE_SHARE}

    def format_warnings(self, input_name: str, sample_noun: str, outlier_count: int) -> list[str]:
        """Return a warning if the input is novel or has outliers. `sample_noun` is "pixel" or "row"."""
        is_outside = self.outside_share > _MAX_OUTSIDE_SHARE
        if not (is_outside or outlier_count):
            return []
        if sample_noun == "pixel":
            cause, consequence = "cloud, or another season, sensor or scaling", "no class"
        else:
            cause, consequence = "other units, or another location", "no prediction"
        message = (
            f"{input_name} lies {'' if is_outside else 'partly '}outside what the model learnt: "
            f"{format_percent(self.outside_share)} of its {sample_noun}s are unlike the training data, "
            "where 1% is usual. "
        )
        if outlier_count:
            outliers = format_count(outlier_count, sample_noun)
            message += f"{outliers} far outside got {consequence}; --extrapolate gives one. "
        return [f"{message}The cause may be {cause}. Train on labels from this input."]
