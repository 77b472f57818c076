"""The single-linkage hierarchy of the classes, with an F-measure and a bootstrap support for each merge."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from parcelwalk.match.correspondence.autocorrelation import Autocorrelation
from parcelwalk.match.correspondence.bootstrap import SupportCounter, map_resamples
from parcelwalk.match.correspondence.component import Component
from parcelwalk.match.correspondence.contingency import Array, ContingencyTable
from parcelwalk.match.correspondence.embedding import (
    MAX_DIRECT_RESAMPLE_CLASSES,
    ClassGraph,
    embed_directly,
    scale_eigenvectors,
)
from parcelwalk.match.correspondence.linkage import Tree, compute_linkage

_RESAMPLE_TOLERANCE = 0.03
_RESAMPLE_STEPS = 8
"""A large resample is solved approximately. The effect on support is far below the sampling error."""


def _gather_points(points: list[Array], component: Component) -> Array:
    return np.array([points[class_index] for class_index in component.classes])


def build_hierarchy(counts: ContingencyTable, points: list[Array]) -> Tree:
    """Return the single-linkage tree of the classes of `counts`, whose coordinates are `points`."""
    return compute_linkage(counts, lambda component: _gather_points(points, component))


def compute_f_measures(counts: ContingencyTable, tree: Tree) -> Array:
    """Return, for each merge, 2 × shared weight / (source weight + target weight), or NaN if a side is empty."""
    is_source = counts.is_source[tree.order]
    rows, columns = (np.concatenate([[0], np.cumsum(is_on_side)]) for is_on_side in (is_source, ~is_source))
    side_indices = np.empty(counts.class_count, np.intp)
    side_indices[tree.order] = np.where(is_source, rows[:-1], columns[:-1])
    table = np.zeros((rows[-1], columns[-1]))
    table[side_indices[counts.source], side_indices[counts.target]] = counts.weight
    shared_weights, weights = [0.0] * counts.class_count, counts.totals.tolist()
    for (left, right), start, middle, end in zip(tree.children, tree.starts, tree.middles, tree.ends, strict=True):
        cross_weight = table[rows[start] : rows[middle], columns[middle] : columns[end]].sum()
        cross_weight += table[rows[middle] : rows[end], columns[start] : columns[middle]].sum()
        shared_weights.append(shared_weights[left] + shared_weights[right] + cross_weight)
        weights.append(weights[left] + weights[right])
    has_both_sides = (rows[tree.ends] > rows[tree.starts]) & (columns[tree.ends] > columns[tree.starts])
    return np.where(has_both_sides, np.round(2 * np.divide(shared_weights, weights)[counts.class_count :], 12), np.nan)


def find_minimal_matches(counts: ContingencyTable, tree: Tree, threshold: float) -> list[int]:
    """Return the 0-based merges whose F-measure reaches `threshold` and that contain no other such merge."""
    contains_match, matches = [False] * counts.class_count, []
    for merge, (f_measure, (left, right)) in enumerate(
        zip(compute_f_measures(counts, tree), tree.children, strict=True)
    ):
        is_covered = contains_match[left] or contains_match[right]
        if f_measure >= threshold and not is_covered:
            matches.append(merge)
        contains_match.append(is_covered or f_measure >= threshold)
    return matches


def _estimate_merge_support(
    counts: ContingencyTable,
    points: list[Array],
    tree: Tree,
    resamples: int,
    seed: int,
    autocorrelation: Autocorrelation | None,
) -> dict[str, Array]:
    graph, solvers = ClassGraph(counts), {}
    for component in graph.iter_components():
        if len(component.classes) > MAX_DIRECT_RESAMPLE_CLASSES:
            from parcelwalk.match.correspondence.lobpcg import EigenSolver

            solvers[component.classes[0]] = EigenSolver(component, _gather_points(points, component))

    def embed_component(component: Component) -> Array:
        if len(component.classes) <= MAX_DIRECT_RESAMPLE_CLASSES:
            return embed_directly(component)
        component = replace(component, classes=component.classes % counts.class_count)
        solver = solvers[graph.roots[component.classes[0]]]
        eigenvalues, eigenvectors, _ = solver.compute_eigenpairs(
            component, component.dimension_count, tolerance=_RESAMPLE_TOLERANCE, max_iterations=_RESAMPLE_STEPS
        )
        return scale_eigenvectors(eigenvalues, eigenvectors).astype(np.float32)

    support_counter = SupportCounter(tree.order, tree.starts, tree.ends)
    for is_drawn, resample_tree in map_resamples(
        counts,
        lambda batch: compute_linkage(batch, embed_component),
        resamples=resamples,
        seed=seed,
        autocorrelation=autocorrelation,
    ):
        support_counter.add_batch(is_drawn, resample_tree.order, resample_tree.starts, resample_tree.ends)
    return support_counter.get_columns()


def build_member_columns(counts: ContingencyTable, order: Array, starts: Array, ends: Array) -> dict[str, pa.Array]:
    """Return the list columns `sources` and `targets`: the codes in each slice of `order`, by descending weight."""
    codes, columns = pa.array(counts.codes, pa.string()), {}
    for name, is_on_side in (("sources", counts.is_source[order]), ("targets", ~counts.is_source[order])):
        side_classes, prefix_counts = order[is_on_side].astype(np.int32), np.concatenate([[0], np.cumsum(is_on_side)])
        lists = [
            np.sort(side_classes[prefix_counts[start] : prefix_counts[end]])
            for start, end in zip(starts, ends, strict=True)
        ]
        offsets = np.concatenate([[0], np.cumsum(prefix_counts[ends] - prefix_counts[starts])]).astype(np.int32)
        columns[name] = pa.ListArray.from_arrays(offsets, codes.take(np.concatenate([side_classes[:0], *lists])))
    return columns


def build_hierarchy_columns(
    counts: ContingencyTable,
    points: list[Array],
    *,
    resamples: int,
    seed: int,
    autocorrelation: Autocorrelation | None = None,
) -> dict[str, Any]:
    """Return the columns of `hierarchy.parquet`."""
    tree = build_hierarchy(counts, points)
    node_names = [
        f"{'source' if index < counts.source_count else 'target'}:{code}" for index, code in enumerate(counts.codes)
    ]
    node_names += [f"merge:{merge}" for merge in range(1, counts.class_count)]
    return {
        "merge": np.arange(1, counts.class_count),
        **build_member_columns(counts, tree.order, tree.starts, tree.ends),
        "distance": tree.distances,
        "f_measure": compute_f_measures(counts, tree),
        **_estimate_merge_support(counts, points, tree, resamples, seed, autocorrelation),
        "first_part": [node_names[node] for node in tree.children[:, 0]],
        "second_part": [node_names[node] for node in tree.children[:, 1]],
    }
