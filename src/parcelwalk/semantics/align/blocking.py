"""Blocking: compare classes only within matched fuzzy clusters, if that saves work and loses little recall."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from parcelwalk.semantics.align.arrays import BoolArray, FloatArray, IntArray, Pairs, normalize_rows_l1
from parcelwalk.semantics.align.candidates import Block, compute_block_similarities, split_blocks
from parcelwalk.semantics.align.comparison import Evidence
from parcelwalk.semantics.align.fuzzy import Clusters, fit_c_medoids, make_context_distance
from parcelwalk.semantics.align.graph import ClassGraph
from parcelwalk.semantics.align.measures import compute_synset_overlap
from parcelwalk.semantics.align.words import normalize_text

MIN_PAIR_COUNT = 50_000_000
"""With fewer class pairs than this, clustering costs more time than it can save."""
MIN_RECALL, MAX_COMPARED_SHARE = 0.9, 0.5
"""`auto` uses blocking only within these limits on the estimated recall and on the share of pairs compared."""
RECALL_SAMPLE_SIZE = 400
EQUIVALENT_TOKEN_OVERLAP = 0.75
MIN_MEMBERSHIP = 0.15
"""The membership at which a class also belongs to a cluster other than its highest."""
MIN_VOTE_SHARE = 0.005
"""The share of a source cluster's exact name matches above which it is matched to a target cluster."""
_MAX_PROPAGATION_STEPS = 30


@dataclass(frozen=True)
class BlockingPlan:
    """The blocks to compare, and the statistics stored under `blocking` in `summary.json`."""

    blocks: list[Block]
    metadata: dict[str, Any]


def propagate_memberships(graph: ClassGraph, clusters: Clusters) -> FloatArray:
    """Return memberships of shape (class count, cluster count), propagated along the links of `graph`.

    A class whose context intersects no medoid's context is equidistant from all medoids, so it takes the mean of its
    neighbours' memberships. A class with no path to a medoid gets a zero row.
    """
    memberships = (clusters.memberships - clusters.memberships.min(axis=0)).T.astype(np.float32)
    is_assigned = memberships.sum(axis=1) > 1e-9
    neighbour_weights = normalize_rows_l1(graph.neighbours)
    for _ in range(_MAX_PROPAGATION_STEPS):
        memberships /= np.maximum(memberships.sum(axis=1, keepdims=True), 1e-12)
        frontier = np.flatnonzero(~is_assigned & (neighbour_weights @ is_assigned > 0))
        if not len(frontier):
            break
        memberships[frontier], is_assigned[frontier] = neighbour_weights[frontier] @ memberships, True
    smoothed: FloatArray = (memberships + neighbour_weights @ memberships) / 2
    return smoothed


def _compute_medoid_similarity(evidence: Evidence, source_medoids: IntArray, target_medoids: IntArray) -> FloatArray:
    """Return the synset overlap of each source medoid with each target medoid, as in the paper cited in `fuzzy`.

    Edit similarity breaks the many ties, and is the only term without WordNet.
    """
    labels = evidence.source.preferred_labels, evidence.target.preferred_labels
    source_labels, target_labels = (
        [normalize_text(side_labels[index]) for index in medoids]
        for side_labels, medoids in zip(labels, (source_medoids, target_medoids), strict=True)
    )
    similarity: FloatArray = process.cdist(source_labels, target_labels, scorer=Levenshtein.normalized_similarity) / 100
    if evidence.wordnet:
        all_pairs = Pairs(*np.indices(similarity.shape).reshape(2, -1))
        similarity += compute_synset_overlap(evidence, source_labels, target_labels, all_pairs).reshape(
            similarity.shape
        )
    return similarity


def plan_fuzzy_blocks(evidence: Evidence, targets: IntArray, *, uses_exact_matches: bool = True) -> BlockingPlan:
    """Cluster both legends, and return one block per source cluster with the `targets` of its matched clusters.

    Clusters are matched by medoid similarity and, if `uses_exact_matches`, by the exact name matches between them.
    """
    clusters = [
        fit_c_medoids(graph, make_context_distance(graph), math.ceil(math.sqrt(len(graph.legend))))
        for graph in evidence.graphs
    ]
    source_memberships, target_memberships = map(propagate_memberships, evidence.graphs, clusters, strict=False)
    similarity = _compute_medoid_similarity(evidence, clusters[0].medoids, clusters[1].medoids)
    is_matched = similarity == similarity.max(axis=1, keepdims=True)
    source_clusters = np.where(source_memberships.any(axis=1), source_memberships.argmax(axis=1), -1)
    is_member = (target_memberships >= MIN_MEMBERSHIP) | (
        target_memberships == target_memberships.max(axis=1, keepdims=True)
    )  # a zero row joins all clusters
    exact_matches = evidence.exact_name_matches
    blocks: list[Block] = []
    for cluster in np.unique(source_clusters):
        votes = (
            source_memberships[exact_matches.sources, cluster]
            @ target_memberships[exact_matches.targets]
            * uses_exact_matches
        )
        is_matched_cluster = is_matched[cluster] | (votes > MIN_VOTE_SHARE * votes.sum())
        block_targets = targets[is_member[targets][:, is_matched_cluster].any(axis=1)]
        needs_all_targets = cluster < 0 or not len(block_targets) or (uses_exact_matches and votes.sum() < 1)
        blocks.append((np.flatnonzero(source_clusters == cluster), targets if needs_all_targets else block_targets))
    metadata = {
        side: {
            "clusters": len(side_clusters.medoids),
            "partition_coefficient": round(side_clusters.partition_coefficient, 4),
            "partition_entropy": round(side_clusters.partition_entropy, 4),
        }
        for side, side_clusters in zip(("source", "target"), clusters, strict=True)
    }
    compared_share = sum(len(sources) * len(block_targets) for sources, block_targets in blocks) / (
        len(source_clusters) * len(targets)
    )
    return BlockingPlan(blocks, {"method": "fuzzy", "compared": compared_share, **metadata})


def is_compared(blocks: list[Block], pairs: Pairs) -> BoolArray:
    """Return a mask of the `pairs` that lie in one of `blocks`."""
    is_in_block: BoolArray = np.any(
        [np.isin(pairs.sources, sources) & np.isin(pairs.targets, targets) for sources, targets in blocks], 0
    )
    return is_in_block


def _estimate_recall(evidence: Evidence, blocks: list[Block], targets: IntArray) -> float:
    """Estimate the share of sources whose best target is in their block, by an exhaustive search on a sample.

    Exact name matches are always retained. If `evidence.is_large_and_similar`, losing a best target that is not an
    equivalent does not count.
    """
    unmatched_sources = np.setdiff1d(np.arange(len(evidence.source)), evidence.exact_name_matches.sources)
    sample = unmatched_sources[:: max(len(unmatched_sources) // RECALL_SAMPLE_SIZE, 1)]
    is_retained: list[bool] = []
    for sources, _ in split_blocks([(sample, targets)]):
        similarity, _, overlap = compute_block_similarities(evidence, (sources, targets))
        best_columns = (similarity + overlap * (overlap >= EQUIVALENT_TOKEN_OVERLAP)).argmax(axis=1)
        is_dispensable = evidence.is_large_and_similar & (overlap.max(axis=1) < EQUIVALENT_TOKEN_OVERLAP)
        is_retained += (is_dispensable | is_compared(blocks, Pairs(sources, targets[best_columns]))).tolist()
    return 1 - is_retained.count(False) / max(len(is_retained), 1) * len(unmatched_sources) / len(evidence.source)


def plan_blocks(evidence: Evidence, targets: IntArray, method: str) -> BlockingPlan:
    """Return the blocks in which to compare all sources with `targets`.

    `method` is `fuzzy`, `none` or `auto`. `auto` uses fuzzy blocks if the input is large and they meet `MIN_RECALL` and
    `MAX_COMPARED_SHARE`.
    """
    single_block: list[Block] = [(np.arange(len(evidence.source)), targets)]
    if method == "none" or (method == "auto" and len(evidence.source) * len(targets) < MIN_PAIR_COUNT):
        return BlockingPlan(single_block, {"method": "none"})
    fuzzy_blocks = plan_fuzzy_blocks(evidence, targets)
    metadata = {**fuzzy_blocks.metadata, "kept": _estimate_recall(evidence, fuzzy_blocks.blocks, targets)}
    if method == "fuzzy" or (metadata["kept"] >= MIN_RECALL and metadata["compared"] <= MAX_COMPARED_SHARE):
        return BlockingPlan(fuzzy_blocks.blocks, metadata)
    return BlockingPlan(single_block, {**metadata, "method": "none"})
