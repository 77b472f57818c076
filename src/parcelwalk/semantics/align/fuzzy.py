"""Fuzzy c-medoids clustering of a legend's classes.

Follows *Fuzzy Clustering based Approach for Ontology Alignment*, with fuzziness m = 2.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from parcelwalk.semantics.align.arrays import FloatArray, IntArray
from parcelwalk.semantics.align.graph import ClassGraph

type DistanceFunction = Callable[[IntArray], FloatArray]
"""Maps class indices to their distances from all classes, of shape (len(indices), class count)."""

MAX_ITERATIONS = 10
MEDOID_CANDIDATE_COUNT = 4
"""Only this many of a cluster's highest-membership classes may replace its medoid, so an iteration takes linear
time.
"""


def make_context_distance(graph: ClassGraph) -> DistanceFunction:
    """Return the distance 1 - 2 |Ci ∩ Cj| / (|Ci| + |Cj|), where the context C is a class and its neighbours."""
    context = graph.context
    sizes = context.sum(axis=1)
    return lambda indices: 1 - 2 * (context[indices] @ context).toarray() / (sizes[indices, None] + sizes)


def make_depth_distance(graph: ClassGraph) -> DistanceFunction:
    """Return the paper's baseline distance, 1 - 2 depth(deepest common ancestor) / (depth(ci) + depth(cj))."""
    depths = np.array(graph.legend.depths, np.float32)
    ancestors, descendants = graph.ancestors.tolil().rows, graph.ancestors.T.tolil().rows

    def compute_distances(indices: IntArray) -> FloatArray:
        common_depths = np.zeros((len(indices), len(depths)), np.float32)
        for row, class_index in zip(common_depths, indices, strict=True):
            for ancestor in sorted(ancestors[class_index], key=lambda index: graph.legend.depths[index]):
                row[descendants[ancestor]] = depths[ancestor]
        distances: FloatArray = 1 - 2 * common_depths / (depths[indices, None] + depths)
        return distances

    return compute_distances


def compute_memberships(distances: FloatArray) -> FloatArray:
    """Return memberships proportional to 1 / distance, from `distances` of shape (medoids, classes).

    Each column sums to 1. A class at distance 0 from a medoid has no membership in more distant clusters.
    """
    inverse_distances = np.where((distances <= 0).any(axis=0), distances <= 0, 1 / np.maximum(distances, 1e-12))
    memberships: FloatArray = inverse_distances / inverse_distances.sum(axis=0)
    return memberships


@dataclass(frozen=True)
class Clusters:
    """Medoid class indices, and `memberships` of shape (clusters, classes), whose columns sum to 1."""

    medoids: IntArray
    memberships: FloatArray

    @property
    def partition_coefficient(self) -> float:
        """Σ u² / n: 1 for a crisp partition, and 1 / c for a uniform one."""
        return float((self.memberships**2).sum(axis=0).mean())

    @property
    def partition_entropy(self) -> float:
        """-Σ u log u / n: 0 for a crisp partition, and log c for a uniform one."""
        return float(-(self.memberships * np.log(np.maximum(self.memberships, 1e-30))).sum(axis=0).mean())


def _choose_initial_medoids(graph: ClassGraph, compute_distances: DistanceFunction, cluster_count: int) -> IntArray:
    """Greedily choose classes with many neighbours that are far from those already chosen."""
    context_sizes = graph.context.sum(axis=1).astype(np.float64)
    min_distances = np.ones(len(context_sizes))
    medoids: list[int] = []
    while len(medoids) < cluster_count and min_distances.max() > 0:
        medoids.append(int(np.argmax(context_sizes * min_distances**4)))
        min_distances = np.minimum(min_distances, compute_distances(np.array(medoids[-1:]))[0])
    return np.array(medoids)


def fit_c_medoids(graph: ClassGraph, compute_distances: DistanceFunction, cluster_count: int) -> Clusters:
    """Return at most `cluster_count` clusters that locally minimise Σ u² × distance.

    Memberships u and medoids are updated alternately until the medoids converge, or for `MAX_ITERATIONS`.
    """
    medoids = _choose_initial_medoids(graph, compute_distances, cluster_count)
    for _ in range(MAX_ITERATIONS):
        previous_medoids = medoids.copy()
        for cluster, cluster_memberships in enumerate(compute_memberships(compute_distances(medoids))):
            top_members = np.argpartition(
                -cluster_memberships, min(MEDOID_CANDIDATE_COUNT, len(cluster_memberships) - 1)
            )[: MEDOID_CANDIDATE_COUNT + 1]
            candidates = np.r_[medoids[cluster], np.setdiff1d(top_members, medoids)]
            medoids[cluster] = candidates[np.argmin((compute_distances(candidates) @ cluster_memberships**2).round(6))]
        if np.array_equal(previous_medoids, medoids):
            break
    return Clusters(medoids, compute_memberships(compute_distances(medoids)))
