"""Build the workbook's Review sheet: the class pairs that an analyst may override, in the overrides file format."""

from collections import Counter
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from parcelwalk.io.write.tables import read_parquet
from parcelwalk.schemas.match import CLASSES, CROSSTAB, CROSSWALK, REVIEW

_MIN_CANDIDATE_SHARE = 0.1
"""The minimum share of its source class at which a pair outside the crosswalk is listed."""


def build_review_sheet(result_directory: Path, overrides: dict[str, Any]) -> pa.Table:
    """Return the Review sheet for `result_directory`, source classes with the most weight outside the crosswalk
    first.

    `overrides` is that key of `summary.json`. The sheet repeats the overrides, so that it can replace their file.
    """
    override_actions = {
        (source, target): action
        for action, pairs in (("pin", overrides["pinned"]), ("forbid", overrides["forbidden"]))
        for source, target in pairs
    }
    override_actions |= {(source, target): action for source, target, action in overrides["unused_actions"]}
    classes = {(row["side"], row["code"]): row for row in read_parquet(result_directory, CLASSES).to_pylist()}
    source_totals = {code: row["weight"] for (side, code), row in classes.items() if side == "source"}
    crosstab = read_parquet(result_directory, CROSSTAB)
    source_indices = pc.index_in(crosstab["source"], pa.array(list(source_totals), pa.string()))
    shares = pc.divide(crosstab["weight"], pa.array(list(source_totals.values()), pa.float64()).take(source_indices))
    has_override = pc.is_in(crosstab["source"], pa.array([source for source, _ in override_actions], pa.string()))
    candidate_rows = crosstab.filter(pc.or_(pc.greater_equal(shares, _MIN_CANDIDATE_SHARE), has_override)).to_pylist()
    crosswalk_weights = {
        (row["source"], row["target"]): row["weight"] for row in read_parquet(result_directory, CROSSWALK).to_pylist()
    }
    weights = dict.fromkeys(override_actions, 0.0) | crosswalk_weights
    for row in candidate_rows:
        if (pair := (row["source"], row["target"])) in override_actions or row[
            "weight"
        ] >= _MIN_CANDIDATE_SHARE * source_totals[row["source"]]:
            weights[pair] = row["weight"]
    residual_weights = Counter(source_totals)
    for (source, _), weight in crosswalk_weights.items():
        residual_weights[source] -= weight

    rows = []
    for source, target in sorted(
        weights, key=lambda pair: (-round(residual_weights[pair[0]], 3), pair[0], -weights[pair], pair)
    ):
        source_class, target_class, weight = (
            classes.get(("source", source), {}),
            classes.get(("target", target), {}),
            weights[source, target],
        )
        codes_and_labels = source, source_class.get("label", source), target, target_class.get("label", target)
        share = round(weight / source_totals[source], 3) if weight else 0.0
        rows.append(
            (
                *codes_and_labels,
                override_actions.get((source, target)),
                (source, target) in crosswalk_weights,
                weight,
                share,
                source_class.get("support"),
            )
        )
    return REVIEW.to_arrow(REVIEW.transpose_rows(rows))
