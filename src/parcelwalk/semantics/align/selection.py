"""Select the pairs of the crosswalk, and assign a relation to each."""

from collections import Counter, defaultdict

import numpy as np

from parcelwalk.semantics.align.area_overlap import HALF_RELIABILITY_PARCEL_COUNT
from parcelwalk.semantics.align.arrays import BoolArray, FloatArray, Pairs, rank_within_groups, select_one_to_one
from parcelwalk.semantics.align.comparison import Evidence
from parcelwalk.semantics.align.names import CONJUNCTION
from parcelwalk.semantics.align.scoring import Scores

SUPPORT_THRESHOLDS = {
    "embedding": 0.3,
    "ngrams": 0.1,
    "tokens": 0.5,
    "family": 0.2,
    "ground": 0.08,
    "affordance": 0.3,
    "precedent": 0.75,
}
"""Every source has a top-ranked target. It is accepted only if one of its measures reaches the threshold here."""
SUPPORT_THRESHOLDS_WITHOUT_MODEL = {**SUPPORT_THRESHOLDS, "ngrams": 0.05, "family": 0.05}
"""Lower thresholds, because related texts have much lower n-gram similarity than embedding similarity."""
NON_TEXT_MEASURES = ("ground", "affordance", "precedent")
NEAR_TIE_MARGIN = 0.025
"""Another target within this margin of a source's best score is also accepted, if that source is its best."""
MIN_CONTAINED_SHARE = 0.8
"""The share of a class's area or label at which it counts as contained in the other class's."""
FINER_SIZE_RATIO = 2
"""Without other evidence, a legend with this many times the other's class count is assumed to be narrower."""


def has_support(evidence: Evidence, pairs: Pairs, scores: Scores) -> BoolArray:
    """Return a mask of the `pairs` that reach a support threshold. Text measures do not count for negated labels."""
    thresholds = SUPPORT_THRESHOLDS if "embedding" in scores.values else SUPPORT_THRESHOLDS_WITHOUT_MODEL
    is_negated = evidence.negations.is_contradictory(pairs)
    masks = [
        (scores.values[name] >= threshold) & (~is_negated | (name in NON_TEXT_MEASURES))
        for name, threshold in thresholds.items()
        if name in scores.values
    ]
    is_supported: BoolArray = np.any(masks, axis=0)
    return is_supported


def _is_inherited(evidence: Evidence, pairs: Pairs, equivalents: Pairs) -> BoolArray:
    """Return a mask of the `pairs` whose target is equivalent to the source or to one of its ancestors."""
    equivalent_sources = np.full(len(evidence.target), -1)
    equivalent_sources[equivalents.targets] = equivalents.sources
    ancestor_pairs = Pairs(*evidence.graphs[0].ancestors.nonzero())
    return (equivalent_sources[pairs.targets] >= 0) & Pairs(
        pairs.sources, equivalent_sources[pairs.targets].clip(0)
    ).is_in(ancestor_pairs)


def select_pairs(
    evidence: Evidence, pairs: Pairs, scores: Scores, score: FloatArray, is_pinned: BoolArray
) -> tuple[BoolArray, BoolArray]:
    """Return masks of the accepted `pairs`, and of those that are equivalent.

    `score` is negative for a disallowed pair. A source with a pinned pair gets only its pinned pairs.
    """
    is_eligible = is_pinned | ((score >= 0) & ~np.isin(pairs.sources, pairs.sources[is_pinned]))
    equivalence_scores = np.where(is_eligible & scores.is_equivalent, scores.equivalence + is_pinned, -1)
    is_equivalent = select_one_to_one(pairs, equivalence_scores, 0)
    is_supported = has_support(evidence, pairs, scores)
    is_eligible &= ~np.isin(pairs.sources, pairs.sources[is_equivalent])
    if evidence.is_large_and_similar and evidence.area_overlap is None:
        # The best of thousands of targets is usually similar in name only, and not a superclass. Keep only the
        # subsumptions that the equivalences imply.
        is_eligible &= _is_inherited(evidence, pairs, pairs.take(is_equivalent))
    is_eligible &= is_supported | ~evidence.negations.is_contradictory(pairs)
    eligible_scores = np.where(is_eligible, score, -1)
    is_best = is_eligible & is_supported & (rank_within_groups(pairs.sources, eligible_scores) == 1)
    best_scores = np.full(pairs.sources.max() + 1, np.inf)
    best_scores[pairs.sources[is_best]] = score[is_best]
    is_target_unused = ~np.isin(pairs.targets, pairs.targets[is_best | is_equivalent | is_pinned])
    is_additional = (
        is_supported
        & (eligible_scores >= best_scores[pairs.sources] - NEAR_TIE_MARGIN)
        & (rank_within_groups(pairs.targets, score) == 1)
    )
    if evidence.area_overlap:
        is_additional |= (evidence.area_overlap.compute_shares(pairs)[1] >= MIN_CONTAINED_SHARE) & (
            evidence.area_overlap.get_min_parcel_counts(pairs) >= HALF_RELIABILITY_PARCEL_COUNT
        )
    return is_pinned | is_equivalent | is_best | (is_additional & is_target_unused & is_eligible), is_equivalent


def _classify_containment(is_source_within: bool, is_target_within: bool) -> str | None:
    return None if is_source_within == is_target_within else "narrower" if is_source_within else "broader"


def _infer_relations_from_area(evidence: Evidence, pairs: Pairs) -> list[str | None]:
    if evidence.area_overlap is None:
        return [None] * len(pairs.sources)
    shares_and_reliability = zip(
        *evidence.area_overlap.compute_shares(pairs),
        evidence.area_overlap.get_min_parcel_counts(pairs) >= HALF_RELIABILITY_PARCEL_COUNT,
        strict=True,
    )
    return [
        _classify_containment(source_share >= MIN_CONTAINED_SHARE, target_share >= MIN_CONTAINED_SHARE)
        or ("equivalent" if source_share >= MIN_CONTAINED_SHARE else "overlaps")
        if is_reliable
        else None
        for source_share, target_share, is_reliable in shares_and_reliability
    ]


def _infer_relations_from_cardinality(evidence: Evidence, pairs: Pairs) -> list[str | None]:
    """Infer each relation from the cardinality of the mapping.

    A source is narrower if unrelated sources map to its target, and broader if it or its descendants also map outside
    it.
    """
    source_ancestors, target_ancestors = (graph.ancestors.tolil().rows for graph in evidence.graphs)
    subtree_targets: dict[int, set[int]] = defaultdict(set)
    subtree_counts: Counter[tuple[int, int]] = Counter()
    for source, target in pairs.to_tuples():
        for ancestor in source_ancestors[source]:
            subtree_targets[ancestor].add(target)
            subtree_counts[ancestor, target] += 1
    source_counts, accepted = Counter(pairs.targets.tolist()), set(pairs.to_tuples())
    inferred = []
    for source, target in pairs.to_tuples():
        ancestor_count = sum(
            (ancestor, target) in accepted for ancestor in source_ancestors[source] if ancestor != source
        )
        is_many_to_one = source_counts[target] > subtree_counts[source, target] + ancestor_count
        is_one_to_many = any(target not in target_ancestors[other_target] for other_target in subtree_targets[source])
        inferred.append(
            "overlaps" if is_many_to_one and is_one_to_many else _classify_containment(is_many_to_one, is_one_to_many)
        )
    return inferred


def _infer_relations_from_labels(evidence: Evidence, pairs: Pairs) -> list[str | None]:
    """Infer each relation from the labels.

    A label is narrower than a list that includes it. Otherwise the label with extra words is narrower: `rain forest`.
    """

    def is_list_member(label: str, list_label: str) -> bool:
        return evidence.tokenize(label) in map(evidence.tokenize, CONJUNCTION.split(list_label))

    source_labels, target_labels = evidence.source.preferred_labels, evidence.target.preferred_labels
    return [
        _classify_containment(
            is_list_member(source_labels[source], target_labels[target]),
            is_list_member(target_labels[target], source_labels[source]),
        )
        or _classify_containment(target_covered >= MIN_CONTAINED_SHARE, source_covered >= MIN_CONTAINED_SHARE)
        for (source, target), source_covered, target_covered in zip(
            pairs.to_tuples(), *evidence.name_index.compute_label_coverage(pairs), strict=True
        )
    ]


def infer_relations(evidence: Evidence, pairs: Pairs, is_equivalent: BoolArray) -> list[str]:
    """Return the relation of each pair's source to its target.

    After `is_equivalent`, the first rule that applies decides: area overlap, an ancestor's equivalence, mapping
    cardinality, labels, legend sizes.
    """
    sizes = len(evidence.source), len(evidence.target)
    by_size = (
        _classify_containment(sizes[0] >= FINER_SIZE_RATIO * sizes[1], sizes[1] >= FINER_SIZE_RATIO * sizes[0])
        or "overlaps"
    )
    is_inherited = _is_inherited(evidence, pairs, pairs.take(is_equivalent))
    has_equivalent = np.isin(pairs.targets, pairs.targets[is_equivalent]) | np.isin(
        pairs.sources, pairs.sources[is_equivalent]
    )
    by_area, by_cardinality, by_label = (
        rule(evidence, pairs)
        for rule in (_infer_relations_from_area, _infer_relations_from_cardinality, _infer_relations_from_labels)
    )

    def choose_relation(row: int) -> str:
        if is_equivalent[row]:
            return "equivalent"
        if (area_relation := by_area[row]) and not (area_relation == "equivalent" and has_equivalent[row]):
            return area_relation
        return "narrower" if is_inherited[row] else by_cardinality[row] or by_label[row] or by_size

    return list(map(choose_relation, range(len(is_equivalent))))
