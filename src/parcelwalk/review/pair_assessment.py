"""Assess each class pair that occurs: whether its parcels are listed, and with what score, priority and reason."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from parcelwalk.core.formatting import format_percent
from parcelwalk.crosswalk.pair_files import Pair
from parcelwalk.errors import format_names
from parcelwalk.review.criteria import WorklistCriteria
from parcelwalk.review.rules import RuleSet
from parcelwalk.review.scoring.error_model import FloatArray, IntArray, PairCounts, choose_threshold, score_pairs

type BoolArray = NDArray[np.bool_]

FORBIDDEN_PRIOR, CONDITIONAL_PRIOR = 0.8, 0.4
"""The assumed probability that a parcel is discrepant because a rule forbids its pair, or allows it on a condition."""

MIN_EXPECTED_PARCELS = 3
"""A class is expected only if a rule or a pin names it, or this many parcels have the pair."""
_MAX_EXPECTED_LABELS = 6
_MIN_COUNT = 1e-3
"""The count of a pair that occurs only in slivers or with a weight of 0."""


@dataclass(frozen=True, kw_only=True)
class PairAssessment:
    """The assessment of the pairs of `cells`. Every array has one element per pair, in the order of `cells`."""

    criteria: WorklistCriteria
    cells: pa.Table
    counts: PairCounts
    error_rate: float | None
    model_scores: FloatArray
    """From the error model alone."""
    scores: FloatArray
    """Including the rules and overrides."""
    threshold: float
    """The score from which a parcel is listed, if its pair `is_scored`."""
    is_forbidden: BoolArray
    is_scored: BoolArray
    """No rule or override decides the pair."""
    is_pinned: BoolArray
    is_learnt: BoolArray
    priorities: IntArray | None
    expected_labels: pa.Array
    """One element per source class."""
    rule_reasons: pa.Array

    @property
    def is_listed(self) -> BoolArray:
        """Whether the pair is a mismatch, apart from anything that is known about a single parcel."""
        return self.is_forbidden | (self.is_scored & (self.scores >= self.threshold))

    def get_priorities(self, pair_indices: IntArray, scores: FloatArray) -> IntArray:
        """Return the pairs' priorities by the rules. Without rules: 1 from a score of 0.9, 2 from 0.5, else 3."""
        return 3 - np.digitize(scores, [0.5, 0.9]) if self.priorities is None else self.priorities[pair_indices]

    def describe_pairs(self, pair_indices: IntArray) -> pa.Table:
        """Return the classes, labels, expected classes and reason of the pairs at `pair_indices`."""
        cells, counts = self.cells.take(pair_indices), self.counts
        source_labels = [self.criteria.sources.get_label(code) for code in cells["source"].to_pylist()]
        target_labels = [self.criteria.targets.get_label(code) for code in cells["target"].to_pylist()]
        sources, targets = counts.sources[pair_indices], counts.targets[pair_indices]
        shares = counts.counts[pair_indices] / np.bincount(counts.sources, counts.counts)[sources]
        overall_shares = np.bincount(counts.targets, counts.counts)[targets] / counts.counts.sum()
        frequency_reasons = map(_describe_frequency, source_labels, target_labels, shares, overall_shares, strict=True)
        return pa.table(
            {
                "pair": pair_indices,
                "source": cells["source"],
                "target": cells["target"],
                "source_label": pa.array(source_labels, pa.string()),
                "target_label": pa.array(target_labels, pa.string()),
                "expected": self.expected_labels.take(sources),
                "reason": pc.coalesce(self.rule_reasons.take(pair_indices), pa.array(frequency_reasons, pa.string())),
                "is_learnt": self.is_learnt[pair_indices],
                "cell_weight": cells["weight"],
            }
        )


def _describe_frequency(source_label: str, target_label: str, share: float, overall_share: float) -> str:
    if share >= overall_share:
        return f"{format_percent(share)} of {source_label} is recorded as {target_label}."
    return (
        f"Only {format_percent(share)} of {source_label} is recorded as {target_label}, "
        f"against {format_percent(overall_share)} of all records."
    )


class _PairGrid:
    """Every source class against every target class, each side in order of code. There may be millions of pairs."""

    def __init__(self, criteria: WorklistCriteria, cells: pa.Table) -> None:
        self.named_pairs = criteria.rules.list_named_pairs(criteria.sources.codes) if criteria.rules else []
        self.sources, self.targets = (
            {code: index for index, code in enumerate(sorted({*pc.unique(cells[side]).to_pylist(), *extra_codes}))}
            for side, extra_codes in (("source", ()), ("target", [target for _, target in self.named_pairs]))
        )
        self.rows, self.columns = (
            pc.index_in(cells[side], pa.array(list(codes), pa.string())).to_numpy().astype(np.int64)
            for side, codes in (("source", self.sources), ("target", self.targets))
        )

    def build_mask(self, pairs: Iterable[Pair]) -> BoolArray:
        """Return a source × target matrix that is True at `pairs`."""
        mask = np.zeros((len(self.sources), len(self.targets)), bool)
        for source, target in pairs:
            if source in self.sources and target in self.targets:
                mask[self.sources[source], self.targets[target]] = True
        return mask

    def contains_pairs(self, pairs: Iterable[Pair]) -> BoolArray:
        """Return whether each pair that occurs is among `pairs`."""
        return np.asarray(self.build_mask(pairs)[self.rows, self.columns])

    def is_within_group(self, groups: Mapping[tuple[str, str], int]) -> BoolArray:
        """Return whether both classes of each pair that occurs are in one of `groups`."""
        source_groups = np.array([groups.get(("source", code), -1) for code in self.sources])
        target_groups = np.array([groups.get(("target", code), -2) for code in self.targets])
        return np.asarray(source_groups[self.rows] == target_groups[self.columns])


def _format_expected_targets(
    criteria: WorklistCriteria, grid: _PairGrid, counts: FloatArray, is_expected: BoolArray
) -> pa.Array:
    """Return, for each source class, the labels of its expected targets, the most frequent first.

    `is_expected` marks the pairs that occur. The pinned pairs and those that a rule names are added.
    """
    mask = grid.build_mask(grid.named_pairs)
    if criteria.rules:
        mask &= criteria.rules.compute_priorities(grid.sources, grid.targets) == 0
    mask[grid.rows, grid.columns] |= is_expected
    mask = mask & ~grid.build_mask(criteria.overrides.forbids) | grid.build_mask(criteria.overrides.pins)
    labels, texts = [criteria.targets.get_label(code) for code in grid.targets], []
    starts = np.searchsorted(grid.rows, np.arange(len(grid.sources) + 1))
    for row, (start, stop) in enumerate(pairwise(starts)):
        target_counts = np.zeros(len(labels))
        target_counts[grid.columns[start:stop]] = counts[start:stop]
        columns = np.flatnonzero(mask[row])
        ordered_columns = columns[np.argsort(-target_counts[columns], kind="stable")]
        texts.append(format_names((labels[column] for column in ordered_columns), _MAX_EXPECTED_LABELS) or None)
    return pa.array(texts, pa.string())


def _apply_rules(rules: RuleSet | None, grid: _PairGrid) -> tuple[FloatArray, pa.Array]:
    """Return the prior that `rules` give each pair that occurs, and their reason. An allowed pair has 0 and null."""
    if not rules:
        return np.zeros(len(grid.rows)), pa.nulls(len(grid.rows), pa.string())
    indices = rules.select_rules(grid.sources, grid.targets)[grid.rows, grid.columns]
    prior_by_kind = {"allowed": 0, "conditional": CONDITIONAL_PRIOR, "forbidden": FORBIDDEN_PRIOR}
    priors = np.array([prior_by_kind[rule.kind] for rule in rules.all_rules])
    reasons = pa.array([rules.describe_rule(rule) for rule in rules.all_rules], pa.string())
    return priors[indices], reasons.take(indices)


def assess_pairs(criteria: WorklistCriteria, cells: pa.Table) -> PairAssessment:
    """Assess the pairs of `cells`, which has the columns `source, target, weight, parcels` and is sorted by source."""
    grid = _PairGrid(criteria, cells)
    target_indices = np.unique(grid.columns, return_inverse=True)[1]
    counts = PairCounts(grid.rows, target_indices, np.maximum(cells["parcels"].to_numpy(), _MIN_COUNT))
    model_scores, model = score_pairs(counts) if criteria.groups else (np.zeros(len(grid.rows)), None)
    threshold = choose_threshold(model_scores, counts.counts, model.error_rate) if model else 1

    priors, rule_reasons = _apply_rules(criteria.rules, grid)
    if criteria.is_raster_pair and criteria.groups and not criteria.rules:
        priors = np.where(grid.is_within_group(criteria.groups), 0, CONDITIONAL_PRIOR)
    is_pinned, is_overridden = map(grid.contains_pairs, (criteria.overrides.pins, criteria.overrides.forbids))
    priors = np.where(is_overridden, FORBIDDEN_PRIOR, np.where(is_pinned, 0, priors))
    is_forbidden = priors > 0
    is_scored = ~is_pinned & ~is_forbidden & (criteria.rules is None)

    priorities = None
    if rules := criteria.priority_rules:
        priorities = rules.compute_priorities(grid.sources, grid.targets)[grid.rows, grid.columns].astype(np.int64)
        priorities[priorities == 0] = rules.conditional_priority + 1

    is_learnt = grid.contains_pairs(criteria.crosswalk)
    is_main = counts.counts == np.maximum.reduceat(counts.counts, np.unique(grid.rows, return_index=True)[1])[grid.rows]
    is_usual = ~is_forbidden & (bool(criteria.rules) | (is_learnt | is_main) & (model_scores < threshold))
    is_expected = is_usual & (counts.counts > MIN_EXPECTED_PARCELS - 0.5)
    return PairAssessment(
        criteria=criteria,
        cells=cells,
        counts=counts,
        error_rate=model.error_rate if model else None,
        model_scores=model_scores,
        scores=1 - (1 - priors) * (1 - model_scores),
        threshold=threshold,
        is_forbidden=is_forbidden,
        is_scored=is_scored,
        is_pinned=is_pinned,
        is_learnt=is_learnt & is_forbidden,
        priorities=priorities,
        expected_labels=_format_expected_targets(criteria, grid, counts.counts, is_expected),
        rule_reasons=pc.if_else(is_overridden, "The overrides forbid this pair.", rule_reasons),
    )
