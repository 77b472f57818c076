"""Rule induction from the cross-tabulation of clusters, regions and labels.

Every cluster gets a rule. Each region then adds exception rules for the combinations whose samples contradict the more
general rule, so an unseen combination falls back to that rule. If the first region predicts the label better than the
clusters do, as a legal category may, it also gets general rules, which precede the cluster rules.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from parcelwalk.classify.engine.arrays import Array, count_pairs, normalize_rows
from parcelwalk.classify.engine.hyperparameters import Hyperparameters
from parcelwalk.classify.engine.rules import MAX_RULES, PRIOR_PSEUDOCOUNT, Evidence, Rule, RuleSet, encode_cells

_DEFAULT_CLASS_PSEUDOCOUNT = 2.0
"""The prior weight of a unit's default class (`Evidence.leanings`), in samples."""
_PURITY_THRESHOLDS = (0.6, 0.85)
"""Clusters of one class share a rule only within a purity tier, so that impure clusters get separate rules."""


class _CandidateRule(NamedTuple):
    rule: Rule
    gain: float
    """The net weight of the samples that the rule corrects."""


def compute_class_weights(labels: Array, sampling_weights: Array, balance: float) -> Array:
    """Return the weight of one sample of each class, normalized to a mean of 1 over `labels`.

    `sampling_weights` is each class's population size per sample. `balance` ranges from 0 (classes keep their
    frequencies) to 1 (classes have equal total weight).
    """
    weights = (
        sampling_weights
        * np.maximum(np.bincount(labels, minlength=len(sampling_weights)) * sampling_weights, 1) ** -balance
    )
    return np.asarray(weights / weights[labels].mean())


def induce_rules(evidence: Evidence, hyperparameters: Hyperparameters) -> RuleSet:
    """Induce at most `MAX_RULES` rules from `evidence`, ordered from most specific to most general."""
    class_count = len(evidence.classes)
    class_weights = compute_class_weights(evidence.labels, evidence.stands_for, hyperparameters.balance)
    sample_weights = class_weights[evidence.labels]
    unit_counts = count_pairs(evidence.units, evidence.labels, (len(evidence.leanings), class_count), sample_weights)
    unit_probabilities = normalize_rows(
        unit_counts + _DEFAULT_CLASS_PSEUDOCOUNT * np.diag(class_weights)[evidence.leanings]
    )
    cluster_rules = _build_cluster_rules(
        evidence, unit_probabilities.argmax(1), normalize_rows(unit_counts / class_weights * evidence.stands_for)
    )
    region_indices = [[region.name for region in evidence.regions].index(name) for name in hyperparameters.regions]
    sample_probabilities, predictions = unit_probabilities[evidence.units], unit_probabilities.argmax(1)[evidence.units]
    class_priors = normalize_rows(unit_counts.sum(0)) + 1e-9
    candidates: list[_CandidateRule] = []
    has_region_values = np.ones(len(sample_weights), bool)
    for depth, region_index in enumerate(region_indices, 1):
        region = evidence.regions[region_index]
        region_counts = count_pairs(
            evidence.codes[region_index], evidence.labels, (len(region.values) + 1, class_count), sample_weights
        )
        has_region_values &= evidence.codes[region_index] < len(region.values)
        if depth == 1 and hyperparameters.method == "som" and region_counts.max(1).sum() > unit_counts.max(1).sum():
            candidates = _build_region_rules(evidence, region_index, region_counts)
            predictions = np.where(
                has_region_values, region_counts.argmax(1)[evidence.codes[region_index]], predictions
            )
        _, first_samples, cells = np.unique(
            encode_cells(evidence.units, evidence.codes, evidence.regions, region_indices[:depth]),
            return_index=True,
            return_inverse=True,
        )
        cell_counts = count_pairs(cells, evidence.labels, (len(first_samples), class_count), sample_weights)
        cell_priors = (sample_probabilities[first_samples] + 0.02 * class_priors) * normalize_rows(
            region_counts + PRIOR_PSEUDOCOUNT * class_priors
        )[evidence.codes[region_index, first_samples]]
        cell_probabilities = normalize_rows(
            cell_counts
            + (PRIOR_PSEUDOCOUNT if hyperparameters.method == "som" else 1e-6)
            * normalize_rows(cell_priors / class_priors)
        )
        cell_labels, cell_indices = cell_probabilities.argmax(1), np.arange(len(first_samples))
        gains = cell_counts[cell_indices, cell_labels] - cell_counts[cell_indices, predictions[first_samples]]
        # The paper keeps every cell.
        is_exception = has_region_values[first_samples] & ((gains > 0) | (hyperparameters.method != "som"))
        candidates = (
            _build_exception_rules(
                evidence,
                region_indices[:depth],
                first_samples[is_exception],
                cell_labels[is_exception],
                gains[is_exception],
            )
            + candidates
        )
        sample_probabilities = cell_probabilities[cells]
        predictions = np.where(is_exception[cells], cell_labels[cells], predictions)
    selected_indices = sorted(range(len(candidates)), key=lambda index: -candidates[index].gain)[
        : MAX_RULES - len(cluster_rules)
    ]
    return RuleSet((*(candidates[index].rule for index in sorted(selected_indices)), *cluster_rules), evidence)


def _build_cluster_rules(evidence: Evidence, labels: Array, purity: Array) -> list[Rule]:
    """Return one rule per class and purity tier. `labels` is each unit's class, and `purity` its class proportions."""
    tiers = np.digitize(purity[np.arange(len(labels)), labels], _PURITY_THRESHOLDS)
    for unit in np.flatnonzero(purity.sum(1) == 0):  # A cluster without samples joins its class's lowest tier.
        tiers[unit] = min(tiers[(labels == labels[unit]) & (purity.sum(1) > 0)], default=0)
    clusters_by_rule = defaultdict(list)
    for cluster, (label, tier) in enumerate(zip(labels.tolist(), tiers.tolist(), strict=True), 1):
        if evidence.leanings[cluster - 1] >= 0:
            clusters_by_rule[label, -tier].append(cluster)
    return [Rule(evidence.classes[label], tuple(clusters)) for (label, _), clusters in sorted(clusters_by_rule.items())]


def _build_region_rules(evidence: Evidence, region_index: int, counts: Array) -> list[_CandidateRule]:
    """Return rules that give each region value its majority class. `counts` has shape (values + 1, classes)."""
    region, values_by_label = evidence.regions[region_index], defaultdict(list)
    for value, class_counts in zip(region.values, counts, strict=False):
        if class_counts.any():
            values_by_label[int(class_counts.argmax())].append(value)
    return [
        _CandidateRule(Rule(evidence.classes[label], (), {region.name: tuple(values)}), np.inf)
        for label, values in sorted(values_by_label.items())
    ]


def _build_exception_rules(
    evidence: Evidence, region_indices: list[int], sample_indices: Array, labels: Array, gains: Array
) -> list[_CandidateRule]:
    """Return rules for the cells of `sample_indices`, merged over clusters and then over the last region's values."""
    gains_by_region: dict[tuple[int, ...], dict[int, float]] = defaultdict(dict)
    keys = np.vstack([labels, evidence.codes[region_indices][:, sample_indices]]).T.tolist()
    for key, unit, gain in zip(keys, evidence.units[sample_indices].tolist(), gains.tolist(), strict=True):
        gains_by_region[tuple(key)][unit + 1] = gain
    gains_by_clusters: dict[tuple[tuple[int, ...], tuple[int, ...]], dict[int, float]] = defaultdict(dict)
    for key, cluster_gains in sorted(gains_by_region.items()):
        gains_by_clusters[key[:-1], tuple(cluster_gains)][key[-1]] = sum(cluster_gains.values())
    *leading_regions, last_region = (evidence.regions[region_index] for region_index in region_indices)
    candidates = []
    for ((label, *codes), clusters), value_gains in gains_by_clusters.items():
        regions: dict[str, tuple[str, ...]] = {
            region.name: (region.values[code],) for region, code in zip(leading_regions, codes, strict=True)
        }
        regions[last_region.name] = tuple(last_region.values[code] for code in value_gains)
        candidates.append(_CandidateRule(Rule(evidence.classes[label], clusters, regions), sum(value_gains.values())))
    return candidates
