"""The rule-based classifier: a decision list, in which the first matching rule determines the class."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from parcelwalk.classify.engine.arrays import Array, Float64Array, Int64Array, count_pairs, normalize_rows

MAX_RULES = 300
MAX_REGION_VALUES = 2_000
MAX_REGION_COMBINATIONS = 20_000
"""The limit on combinations of region values in the compiled lookup table."""

PRIOR_PSEUDOCOUNT = 5.0
"""The prior weight, in samples, of the more general rule within one cell (a cluster and its region values)."""


@dataclass(frozen=True)
class Region:
    """A categorical layer or column that rules may test. Field names are keys of `model.json`.

    A value's code is its index in `values`. An unknown or missing value has the code `len(values)`.
    """

    name: str
    values: tuple[str, ...]
    breaks: tuple[float, ...] | None = None
    """For an elevation region, the elevation thresholds between consecutive `values`."""


@dataclass(frozen=True)
class Rule:
    """IF the cluster is one of `clusters` AND each region has one of its values THEN `label`.

    Clusters are 1-based, and an empty tuple matches any cluster. Field names are keys of `model.json`.
    """

    label: str
    clusters: tuple[int, ...] = ()
    regions: dict[str, tuple[str, ...]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """The training samples, reduced to the inputs of rule induction. Field names are keys of `model.json`."""

    classes: tuple[str, ...]
    regions: tuple[Region, ...]
    units: Int64Array
    """Each sample's 0-based best-matching unit."""
    labels: Int64Array
    """Each sample's index in `classes`."""
    codes: Int64Array
    """Region codes, with shape (regions, samples)."""
    stands_for: Float64Array
    """The sampling weight of each class: the number of labelled pixels or parcels per sample."""
    leanings: Int64Array
    """The default class of each unit, which is the prior in rule induction. −1 for an idle unit, which needs no
    rule.
    """


def count_combinations(regions: Iterable[Region]) -> int:
    """Return the number of combinations of the values of `regions`, including the unknown value of each."""
    return math.prod(len(region.values) + 1 for region in regions)


def encode_cells(units: Array, region_codes: Array, regions: Sequence[Region], region_indices: Sequence[int]) -> Array:
    """Return each sample's cell: a mixed-radix index of its unit and its codes in the regions at `region_indices`."""
    cells = units.astype(np.int64)
    for region_index in region_indices:
        cells = cells * (len(regions[region_index].values) + 1) + region_codes[region_index]
    return cells


@dataclass(frozen=True)
class RuleSet:
    """A decision list compiled to a lookup table, with each rule's statistics on the training samples."""

    rules: tuple[Rule, ...]
    evidence: Evidence

    @cached_property
    def classes(self) -> tuple[str, ...]:
        """The training classes, followed by any classes that edited rules add."""
        return tuple(dict.fromkeys([*self.evidence.classes, *(rule.label for rule in self.rules)]))

    @cached_property
    def used_region_indices(self) -> list[int]:
        """The indices in `evidence.regions` of the regions that at least one rule tests."""
        used_names = {name for rule in self.rules for name in rule.regions}
        return [region_index for region_index, region in enumerate(self.evidence.regions) if region.name in used_names]

    @cached_property
    def rule_labels(self) -> Array:
        """Each rule's index in `classes`."""
        return np.array([self.classes.index(rule.label) for rule in self.rules])

    def _build_condition_masks(self, rule: Rule) -> list[Array]:
        """Return masks of what `rule` accepts: one over the units, and then one over the codes of each used region."""
        unit_mask = np.full(len(self.evidence.leanings), not rule.clusters)
        unit_mask[np.array(rule.clusters, int) - 1] = True
        masks = [unit_mask]
        for region_index in self.used_region_indices:
            region = self.evidence.regions[region_index]
            values = set(rule.regions.get(region.name, ()))
            masks.append(np.array([not values or value in values for value in (*region.values, None)]))
        return masks

    @cached_property
    def lookup_table(self) -> Array:
        """The index of the first matching rule, or −1. The axes are the unit and the code of each used region."""
        code_counts = [len(self.evidence.regions[region_index].values) + 1 for region_index in self.used_region_indices]
        table = np.full([len(self.evidence.leanings), *code_counts], -1, np.int32)
        for rule_index in reversed(range(len(self.rules))):
            table[np.ix_(*self._build_condition_masks(self.rules[rule_index]))] = rule_index
        return table

    def find_deciding_rules(self, rule: Rule) -> Array:
        """Return the indices of the rules that decide the cells which `rule` matches, excluding idle units."""
        unit_mask, *region_masks = self._build_condition_masks(rule)
        return np.unique(self.lookup_table[np.ix_(unit_mask & (self.evidence.leanings >= 0), *region_masks)])

    def compute_cell_indices(self, units: Array, region_codes: Array) -> Array:
        """Return each sample's index in the flattened `lookup_table`."""
        return encode_cells(units, region_codes, self.evidence.regions, self.used_region_indices)

    def match_rules(self, units: Array, region_codes: Array) -> Array:
        """Return the index of each sample's first matching rule. `region_codes` has shape (regions, samples)."""
        return self.lookup_table.ravel()[self.compute_cell_indices(units, region_codes)]

    @cached_property
    def class_counts(self) -> Array:
        """The labelled pixels or parcels that each rule decides, with shape (rules, classes).

        A fallback rule that decides no training sample gets the counts of the samples that it matches.
        """
        evidence = self.evidence
        weights, shape = evidence.stands_for[evidence.labels], (len(self.rules), len(self.classes))
        counts = count_pairs(self.match_rules(evidence.units, evidence.codes), evidence.labels, shape, weights)
        for rule_index in np.flatnonzero(counts.sum(1) == 0):
            masks = self._build_condition_masks(self.rules[rule_index])
            sample_codes = [evidence.units, *evidence.codes[self.used_region_indices]]
            matches = np.all([mask[codes] for mask, codes in zip(masks, sample_codes, strict=True)], 0)
            counts[rule_index] = np.bincount(evidence.labels, weights * matches, shape[1])
        return counts

    @property
    def support(self) -> Array:
        """Each rule's total of `class_counts`, rounded."""
        return np.asarray(np.rint(self.class_counts.sum(1)), np.int64)

    @property
    def confidence(self) -> Array:
        """The share of each rule's support that has the rule's label."""
        return normalize_rows(self.class_counts)[np.arange(len(self.rules)), self.rule_labels]

    @cached_property
    def _cell_statistics(self) -> tuple[Array, Array, Array]:
        """Each cell's row in two arrays, and those arrays: sample counts and class proportions.

        There is one row per cell with samples, and a last row shared by all empty cells.
        """
        evidence = self.evidence
        observed_cells, sample_rows = np.unique(
            self.compute_cell_indices(evidence.units, evidence.codes), return_inverse=True
        )
        counts = count_pairs(
            sample_rows,
            evidence.labels,
            (len(observed_cells) + 1, len(self.classes)),
            evidence.stands_for[evidence.labels],
        )
        row_by_cell = np.full(self.lookup_table.size, len(observed_cells), np.int32)
        row_by_cell[observed_cells] = np.arange(len(observed_cells))
        return row_by_cell, np.bincount(sample_rows, minlength=len(counts)), normalize_rows(counts)

    @cached_property
    def _rule_probabilities(self) -> Array:
        """Each rule's class proportions, shrunk towards the overall ones so that a rule with few samples is
        uncertain.
        """
        sample_counts = (
            np.bincount(self.match_rules(self.evidence.units, self.evidence.codes), minlength=len(self.rules))[:, None]
            + 1
        )
        return normalize_rows(
            sample_counts * normalize_rows(self.class_counts)
            + PRIOR_PSEUDOCOUNT * normalize_rows(self.class_counts.sum(0))
        )

    def estimate_probabilities(self, units: Array, region_codes: Array, labels: Array) -> Array:
        """Return each sample's probability of its class in `labels`: its cell's proportion, shrunk towards its
        rule's.
        """
        (row_by_cell, sample_counts, proportions) = self._cell_statistics
        cells = self.compute_cell_indices(units, region_codes)
        rows, priors = row_by_cell[cells], self._rule_probabilities[self.lookup_table.ravel()[cells], labels]
        return np.asarray(
            (sample_counts[rows] * proportions[rows, labels] + PRIOR_PSEUDOCOUNT * priors)
            / (sample_counts[rows] + PRIOR_PSEUDOCOUNT)
        )
