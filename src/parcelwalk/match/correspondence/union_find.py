"""Union-find over spanning tree edges. `linkage` interprets it for small tables, and `kernels` compiles it."""

from typing import Any


def merge_edges(first: Any, second: Any, nodes: tuple[Any, ...], lefts: Any, rights: Any) -> None:
    """Merge the endpoints of each edge (`first[i]`, `second[i]`) in order, with the heavier subtree on the left.

    `nodes` is (parents, weights, sizes, starts), each with one item per class and per merge, and is updated in place.
    `starts` becomes each node's offset in the leaf order. `lefts` and `rights` receive the children of each merge. The
    arguments are lists when interpreted, and arrays when compiled.
    """
    parents, weights, sizes, starts = nodes
    class_count = len(parents) - len(first)
    for merge in range(len(first)):
        left, right, node = first[merge], second[merge], class_count + merge
        while parents[left] != left:
            parents[left] = left = parents[parents[left]]
        while parents[right] != right:
            parents[right] = right = parents[parents[right]]
        if weights[left] < weights[right]:
            left, right = right, left
        parents[left] = parents[right] = node
        sizes[node], weights[node] = sizes[left] + sizes[right], weights[left] + weights[right]
        lefts[merge], rights[merge] = left, right
    for merge in range(len(first) - 1, -1, -1):
        start = starts[lefts[merge]] = starts[class_count + merge]
        starts[rights[merge]] = start + sizes[lefts[merge]]
