"""Single-linkage clustering of the embedded classes.

Distances are compared in single precision, so that theoretical ties are exact; classes with more weight merge first
in a tie. Components merge last, by descending weight, at twice the largest distance within any component.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from parcelwalk.match.correspondence.component import Component
from parcelwalk.match.correspondence.contingency import Array, ContingencyTable, sum_by_key
from parcelwalk.match.correspondence.embedding import MAX_DIRECT_CLASSES, MAX_DIRECT_RESAMPLE_CLASSES, ClassGraph
from parcelwalk.match.correspondence.union_find import merge_edges


@dataclass(frozen=True)
class Tree:
    """The merges, in order. Merge i joins `order[starts[i]:middles[i]]` to `order[middles[i]:ends[i]]`."""

    order: Array
    starts: Array
    middles: Array
    ends: Array
    distances: Array
    children: Array
    """Shape (merges, 2). A child is a class index, or the class count plus the index of an earlier merge."""


def _compute_tolerance(points: Array) -> float:
    """Return the squared distance up to which a difference between `points` is rounding error."""
    return float(np.abs(points).max() * 1e-9) ** 2


def _build_spanning_trees(point_sets: list[Array]) -> list[tuple[Array, Array]]:
    """Return the minimum spanning tree of each point set, as `kernels.build_spanning_tree` does.

    Prim's algorithm is vectorized across the point sets.
    """
    sizes, tolerances = (
        np.array([len(points) for points in point_sets]),
        np.array([[_compute_tolerance(points)] for points in point_sets]),
    )
    axes = np.zeros((max(points.shape[1] for points in point_sets), len(point_sets), sizes.max()))
    for set_index, points in enumerate(point_sets):
        axes[: points.shape[1], set_index, : len(points)] = points.T
    rows, point, is_pending = (
        np.arange(len(point_sets)),
        np.zeros(len(point_sets), np.intp),
        np.arange(sizes.max()) < sizes[:, None],
    )
    parents, nearest_distances = np.zeros(is_pending.shape, np.intp), np.full(is_pending.shape, np.inf, np.float32)
    for _ in range(sizes.max() - 1):
        is_pending[rows, point] = False
        offsets = axes - axes[:, rows, point, None]
        exact_distances = np.einsum("ijk,ijk->jk", offsets, offsets)
        squared_distances = (exact_distances * (exact_distances > tolerances)).astype(np.float32)
        is_nearer = (squared_distances < nearest_distances) & is_pending
        np.copyto(parents, point[:, None], where=is_nearer)
        np.copyto(nearest_distances, squared_distances, where=is_nearer)
        point = np.where(is_pending, nearest_distances, np.inf).argmin(axis=1)
    return [
        (parents[set_index, 1:size], nearest_distances[set_index, 1:size])
        for set_index, size in enumerate(sizes.tolist())
    ]


def _iter_spanning_edges(components: list[tuple[Array, Array]]) -> Iterator[tuple[Array, Array, Array]]:
    """Yield the endpoints and lengths of the minimum spanning tree edges of each (classes, points) component."""
    size_buckets = defaultdict(list)
    for classes, points in components:
        size_buckets[len(points).bit_length(), points.shape[1].bit_length()].append((classes, points))
    for bucket in size_buckets.values():
        point_sets = [points for _, points in bucket]
        if max(map(len, point_sets)) > MAX_DIRECT_RESAMPLE_CLASSES:
            from parcelwalk.match.correspondence.kernels import build_spanning_tree

            trees = [
                build_spanning_tree(np.ascontiguousarray(points.T), _compute_tolerance(points)) for points in point_sets
            ]
        else:
            trees = _build_spanning_trees(point_sets)
        for (classes, _), (parents, squared_distances) in zip(bucket, trees, strict=True):
            yield classes[parents], classes[1:], np.sqrt(squared_distances.astype(float))


def compute_linkage(counts: ContingencyTable, embed_component: Callable[[Component], Array]) -> Tree:
    """Return the tree of the classes with positive weight. In a batch, the replicates are merged last.

    `embed_component` returns the coordinates of a component's classes.
    """
    graph, components = ClassGraph(counts), []
    rank = np.argsort(np.argsort(-counts.totals.astype(np.float32), kind="stable"))
    for component in graph.iter_components():
        weight_order = np.argsort(rank[component.classes])
        components.append((component.classes[weight_order], embed_component(component)[weight_order]))
    first, second, distances = map(
        np.concatenate, zip(graph.compute_star_edges(), *_iter_spanning_edges(components), strict=True)
    )
    order = np.lexsort((np.minimum(rank[first], rank[second]), np.maximum(rank[first], rank[second]), distances))

    weights = sum_by_key(graph.roots, counts.totals, counts.class_count)
    roots = np.flatnonzero(weights)
    roots = roots[np.lexsort((-weights[roots].astype(np.float32), counts.class_replicates[roots]))]
    merge_order = np.argsort(np.diff(counts.class_replicates[roots]), kind="stable")
    first, second = np.append(first[order], roots[merge_order]), np.append(second[order], roots[merge_order + 1])
    return _build_tree(
        counts, first, second, np.append(distances[order], np.full(len(merge_order), 2 * distances.max()))
    )


def _build_tree(counts: ContingencyTable, first: Array, second: Array, distances: Array) -> Tree:
    class_count, node_count = counts.class_count, counts.class_count + len(first)
    nodes = (
        np.arange(node_count),
        np.resize(counts.totals, node_count),
        np.ones(node_count, np.intp),
        np.zeros(node_count, np.intp),
    )
    arrays: list[Any] = [first.astype(np.intp), second.astype(np.intp), *nodes, *np.zeros((2, len(first)), np.intp)]
    if len(counts.codes) > MAX_DIRECT_CLASSES:
        from parcelwalk.match.correspondence.kernels import merge_edges as merge
    else:
        arrays, merge = [array.tolist() for array in arrays], merge_edges
    merge(arrays[0], arrays[1], tuple(arrays[2:6]), *arrays[6:])
    sizes, node_starts, lefts, rights = map(np.asarray, arrays[4:])
    present_classes = np.flatnonzero(counts.totals)
    order, starts = present_classes[np.argsort(node_starts[present_classes])], node_starts[class_count:]
    return Tree(
        order, starts, node_starts[rights], starts + sizes[class_count:], distances, np.column_stack([lefts, rights])
    )
