"""What decides whether a parcel is a mismatch."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from parcelwalk.crosswalk.class_lookup import Vocabulary
from parcelwalk.crosswalk.overrides import Overrides
from parcelwalk.crosswalk.pair_files import Pair
from parcelwalk.review.rules import RuleSet

OUTCOME_SCHEMA = pa.schema(dict.fromkeys(("key", "source", "target", "outcome"), pa.string()))


@dataclass(frozen=True, kw_only=True)
class WorklistCriteria:
    """In order of precedence: the overrides, a confirming visit, the rules and, without rules, the score."""

    sources: Vocabulary
    targets: Vocabulary
    overrides: Overrides
    rules: RuleSet | None
    priority_rules: RuleSet | None
    """The rules that give the priorities: `rules`, or the profile's default. Without them, the score does."""
    groups: Mapping[tuple[str, str], int]
    """By side and code. Empty if the legends agree only by chance: no pair is then unusual, and no model is fitted."""
    is_raster_pair: bool
    """Between two rasters, a pair outside the groups is a mismatch too: one changed patch can be much of a class."""
    crosswalk: Collection[Pair]
    outcomes: pa.Table = field(default_factory=OUTCOME_SCHEMA.empty_table)
    """The latest outcome of each inspected parcel and class pair, with the ids spelt as in the source."""
    predictions_path: Path | None = None
    """`predictions.parquet` of a classification of the source's parcels."""
