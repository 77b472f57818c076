"""Encode table columns as SOM features: imputation, skew correction and one-hot encoding."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from parcelwalk.classify.engine.arrays import Array
from parcelwalk.classify.engine.categories import encode_categories, factorize_texts
from parcelwalk.classify.engine.features import Feature

_TAIL_QUANTILE, _KNOT_COUNT = 0.002, 24
_MAX_SKEWNESS, _MAX_Z_SCORE, _MAX_RANGE_RATIO = 1.5, 8.0, 10
_MAX_CATEGORIES = 30
_MIN_CATEGORY_SHARE = 0.002


def define_features(
    numeric_columns: Mapping[str, Array], categorical_columns: Mapping[str, pa.Array], rows: Array
) -> list[Feature]:
    """Return feature definitions fitted to the columns' values at `rows`. A constant column yields no feature."""
    features = []
    for name, values in numeric_columns.items():
        valid_values = values[rows][~np.isnan(values[rows])]
        if len(valid_values) and np.ptp(valid_values) > 0:
            features.append(_define_numeric_feature(name, valid_values))
            if len(valid_values) < 0.99 * len(rows):
                features.append(Feature(name=f"no {name}", source=name, kind="blank"))
    for name, column in categorical_columns.items():
        categories, codes = factorize_texts(column.take(rows))
        counts = np.bincount(codes + 1, minlength=len(categories) + 1)[1:]
        for code in sorted(np.argsort(-counts, kind="stable")[:_MAX_CATEGORIES]):
            if max(2, _MIN_CATEGORY_SHARE * len(rows)) <= counts[code] < len(rows):
                features.append(
                    Feature(name=f"{name} {categories[code]}", source=name, kind="value", value=categories[code])
                )
    return features


def _define_numeric_feature(name: str, valid_values: Array) -> Feature:
    """Define a numeric feature, with an arcsinh transform if `valid_values` are skewed or have outliers.

    Areas and prices span orders of magnitude. Untransformed, all but the largest would fall in one cluster.
    """
    z_scores, median = (valid_values - valid_values.mean()) / valid_values.std(), float(np.median(valid_values))
    skew, tail_quantiles = np.mean(z_scores**3), np.quantile(valid_values, (_TAIL_QUANTILE, 1 - _TAIL_QUANTILE))
    has_wide_range = skew > _MAX_SKEWNESS / 3 and 0 < _MAX_RANGE_RATIO * tail_quantiles[0] < tail_quantiles[1]
    if tail_quantiles[0] == tail_quantiles[1] or not (
        has_wide_range or abs(skew) > _MAX_SKEWNESS or abs(z_scores).max() > _MAX_Z_SCORE
    ):
        return Feature(name=name, source=name, fill=median)
    centre = 0 if skew > 0 and tail_quantiles[0] >= 0 else median
    width = np.quantile(abs(valid_values[valid_values != centre] - centre), 0.1)
    low, high = np.arcsinh((tail_quantiles - centre) / width)  # Like a logarithm, but defined for values ≤ 0.
    scores = np.linspace(low, high, _KNOT_COUNT)
    knots = centre + width * np.sinh(scores)
    return Feature(name=name, source=name, fill=median, knots=tuple(knots.tolist()), scores=tuple(scores.tolist()))


def encode_features(
    features: Sequence[Feature],
    numeric_columns: Mapping[str, Array],
    categorical_columns: Mapping[str, pa.Array],
    rows: Array | slice,
) -> Array:
    """Return the values of `features` for the table's `rows`, as float32 with shape (features, rows)."""
    encoded, codes = None, {}
    for feature_index, feature in enumerate(features):
        if feature.kind == "value":
            if feature.source not in codes:
                values = [indicator.value or "" for indicator in features if indicator.source == feature.source]
                column = categorical_columns[feature.source]
                selected_values = column[rows] if isinstance(rows, slice) else column.take(rows)
                # A column's indicators are adjacent.
                codes[feature.source] = encode_categories(selected_values, values, -1) + feature_index
            feature_values = codes[feature.source] == feature_index
        else:
            feature_values = numeric_columns[feature.source][rows]
            feature_values = (
                np.isnan(feature_values)
                if feature.kind == "blank"
                else np.where(np.isnan(feature_values), feature.fill, feature_values)
            )
            feature_values = (
                np.interp(feature_values, feature.knots, feature.scores) if feature.knots else feature_values
            )
        encoded = np.empty((len(features), len(feature_values)), np.float32) if encoded is None else encoded
        encoded[feature_index] = feature_values
    assert encoded is not None
    return encoded
