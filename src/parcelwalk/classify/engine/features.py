"""Feature definitions, and text descriptions of clusters in terms of their features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from parcelwalk.classify.engine.arrays import Array
from parcelwalk.classify.engine.som import Som, apply_root_transform, invert_root_transform, sum_by_group
from parcelwalk.core.formatting import format_number

_SLIGHT_Z_SCORE, _MODERATE_Z_SCORE, _EXTREME_Z_SCORE = 0.25, 0.5, 1.5
"""Thresholds for the adverbs of a description, in standard deviations."""
_MAX_DESCRIBED_FEATURES = 3


@dataclass(frozen=True, kw_only=True)
class Feature:
    """One input of the SOM, derived from the band or column `source`. Field names are keys of `model.json`."""

    name: str
    source: str
    kind: Literal["number", "derived", "value", "blank"] = "number"
    """number: the source value. derived: a neighbourhood statistic. value: an indicator of `value`. blank: of null."""
    value: str | None = None
    fill: float = 0.0
    """The value imputed for a missing number."""
    knots: tuple[float, ...] = ()
    scores: tuple[float, ...] = ()
    """A skewed feature is transformed by linear interpolation from `knots` to `scores`, clamped at both ends."""

    def describe_deviation(self, mean: float, z_score: float) -> str | None:
        """Describe a cluster whose `mean` is `z_score` standard deviations from the overall mean; None if typical."""
        if self.kind in ("value", "blank"):
            return self.name if mean > 0.6 and z_score > _SLIGHT_Z_SCORE else None
        if abs(z_score) < _SLIGHT_Z_SCORE:
            return None
        source_value = float(np.interp(mean, self.scores, self.knots)) if self.knots else mean
        adverb = (
            "very " if abs(z_score) >= _EXTREME_Z_SCORE else "" if abs(z_score) >= _MODERATE_Z_SCORE else "slightly "
        )
        return f"{adverb}{'high' if z_score > 0 else 'low'} {self.name} ({format_number(source_value)})"


def compute_unit_profiles(som: Som, features: Array, units: Array) -> Array:
    """Return each unit's mean feature vector, with shape (units, features).

    `features` has shape (features, samples), and `units` is each sample's best-matching unit. Means are taken after the
    root transform. A unit without samples gets the mean of the five nearest among the first 3,000.
    """
    points = apply_root_transform(features[: len(som.mean)].T, som.floors)
    sample_counts = np.bincount(units, minlength=len(som.weights))
    profiles = sum_by_group(units, points, len(sample_counts)) / np.maximum(sample_counts, 1)[:, None]
    candidates = points[:3000]
    projected = (candidates - som.mean) / som.scale @ som.projection
    for unit in np.flatnonzero(sample_counts == 0):
        profiles[unit] = candidates[
            np.argsort(np.square(projected - som.weights[unit]).sum(1), kind="stable")[:5]
        ].mean(0)
    return invert_root_transform(profiles, som.floors).astype(np.float32)


def describe_profile(profile: Array, som: Som, features: Sequence[Feature]) -> str:
    """Describe the features of `profile` that deviate most from the mean, at most one per band or column."""
    z_scores = som.standardize_points(profile)
    priorities = abs(z_scores) * [0.6 if feature.kind == "derived" else 1 for feature in features]
    phrases: dict[str, str] = {}
    for index in np.argsort(-priorities, kind="stable"):
        if phrase := features[index].describe_deviation(float(profile[index]), float(z_scores[index])):
            phrases.setdefault(features[index].source, phrase)
        if len(phrases) == _MAX_DESCRIBED_FEATURES:
            break
    return ", ".join(phrases.values()) or "near the average in everything"
