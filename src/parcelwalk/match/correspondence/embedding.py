"""The Laplacian embedding of "Hierarchical Semantic Correspondence Analysis on Feature Classes between Two
Geospatial Datasets".

The similarity of two classes is N(i ∩ j) / min(N(i), N(j)). Of the bipartite graph's Laplacian D − W, the
k = ⌈log₂ min(n, m)⌉ eigenvectors with the smallest eigenvalues above 0, each divided by √λ, are the coordinates.
The paper assumes a connected graph with distinct eigenvalues. Here each component is embedded separately, k is at
least 1, and an eigenvalue that ties with the k-th is kept too, so that distances do not depend on a choice of basis.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from parcelwalk.match.correspondence.component import Component
from parcelwalk.match.correspondence.contingency import Array, ContingencyTable, find_components

MAX_DIRECT_RESAMPLE_CLASSES = 300
"""Resamples of a component with more classes are solved iteratively."""
MAX_DIRECT_CLASSES = 800
"""A component of the original table with more classes is solved iteratively."""
MAX_STORED_DIMENSIONS = 32
"""Tied eigenvalues can give as many dimensions as classes. A result stores only this many."""


def _compute_similarities(counts: ContingencyTable, local_indices: Array) -> list[Array]:
    """Return the row and column within its component, and the similarity, of each cell."""
    if not counts.is_large:
        min_totals = np.minimum(counts.totals[counts.source], counts.totals[counts.target])
        return [local_indices[counts.source], local_indices[counts.target], counts.weight / min_totals]
    from parcelwalk.match.correspondence.kernels import fill_similarities

    cells = np.empty_like(counts.source), np.empty_like(counts.target), np.empty_like(counts.weight)
    fill_similarities(counts.source, counts.target, counts.weight, counts.totals, local_indices, cells)
    return list(cells)


class ClassGraph:
    """The connected components of a table. A star (a component with one class on a side) has a closed-form
    embedding.
    """

    def __init__(self, counts: ContingencyTable) -> None:
        self.counts = counts
        self.roots = find_components(counts.class_count, counts.source, counts.target)
        self.source_counts = np.bincount(self.roots[counts.is_source], minlength=counts.class_count)
        self.target_counts = np.bincount(self.roots[~counts.is_source], minlength=counts.class_count)

    @cached_property
    def _cell_roots(self) -> Array:
        roots: Array = self.roots[self.counts.source]
        return roots

    def iter_components(self) -> Iterator[Component]:
        """Yield the components that are not stars."""
        counts, roots = self.counts, np.flatnonzero(np.minimum(self.source_counts, self.target_counts) > 1)
        if not len(roots):
            return
        classes, sizes = np.argsort(self.roots, kind="stable"), self.source_counts + self.target_counts
        offsets = np.cumsum(sizes) - sizes
        local_indices = np.argsort(classes) - offsets[self.roots] - self.source_counts[self.roots] * ~counts.is_source
        cells, cell_ranges = _compute_similarities(counts, local_indices), [(0, len(counts.weight))]
        if np.count_nonzero(sizes > 1) > 1:
            order = np.argsort(self._cell_roots.astype(np.uint16), kind="stable")
            cells = [cell_values[order] for cell_values in cells]
            cell_ranges = np.searchsorted(self._cell_roots[order], np.column_stack([roots, roots + 1])).tolist()
        for root, (start, end) in zip(roots.tolist(), cell_ranges, strict=True):
            members = classes[offsets[root] : offsets[root] + sizes[root]]
            yield Component(members, int(self.source_counts[root]), *(cell_values[start:end] for cell_values in cells))

    def compute_star_edges(self) -> tuple[Array, Array, Array]:
        """Return the source, target and embedding distance of each cell that is in a star.

        Every similarity in a star is 1. With n > 1 leaves, λ = 1 has multiplicity n − 1: the centre is at the origin,
        and the leaves are √(1 − 1/n) from it and √2 from each other. The two classes of an isolated pair are 1 apart.
        """
        is_star = np.minimum(self.source_counts, self.target_counts) == 1
        cells = np.flatnonzero(is_star[self._cell_roots]) if is_star.any() else np.zeros(0, np.intp)
        leaf_counts = np.maximum(self.source_counts, self.target_counts)[self._cell_roots[cells]]
        return (
            self.counts.source[cells],
            self.counts.target[cells],
            np.sqrt(np.where(leaf_counts > 1, 1 - 1 / leaf_counts, 1)),
        )

    def iter_stars(self) -> Iterator[tuple[Array, Array]]:
        """Yield the class indices of each star, and their first coordinates in the Helmert basis."""
        for root in np.flatnonzero(np.minimum(self.source_counts, self.target_counts) == 1):
            classes = np.flatnonzero(self.roots == root)
            if len(classes) == 2:
                yield classes, np.array([[0.5], [-0.5]])
                continue
            leaf, axis = (
                np.arange(len(classes) - 1)[:, None],
                np.arange(1, min(len(classes) - 1, MAX_STORED_DIMENSIONS + 1)),
            )
            leaves = ((leaf < axis) - axis * (leaf == axis)) / np.sqrt(axis * (axis + 1))
            yield classes, np.insert(leaves, 0 if self.source_counts[root] == 1 else len(leaves), 0, axis=0)


def _is_tied(eigenvalues: Array, threshold: float) -> Array:
    return eigenvalues <= threshold * (1 + 1e-8) + 1e-13


def scale_eigenvectors(eigenvalues: Array, eigenvectors: Array) -> Array:
    """Return the columns of `eigenvectors` divided by √λ, each signed so that its largest entry is positive."""
    largest = eigenvectors[np.abs(eigenvectors).astype(np.float32).argmax(axis=0), np.arange(len(eigenvalues))]
    points: Array = eigenvectors * np.sign(largest) / np.sqrt(np.maximum(eigenvalues, 1e-15))
    return points


def embed_directly(component: Component) -> Array:
    """Return the coordinates, of shape (classes, dimensions), of `component` from a full eigendecomposition."""
    size = len(component.classes)
    laplacian = np.zeros((size, size))
    laplacian[component.rows, component.columns + component.source_count] = -component.similarity
    laplacian[component.columns + component.source_count, component.rows] = -component.similarity
    degrees = -laplacian.sum(axis=1)
    np.fill_diagonal(laplacian, degrees)
    # Shift the constant eigenvector to the top of the spectrum: a very weak edge gives an eigenvalue numerically at 0.
    eigenvalues, eigenvectors = np.linalg.eigh(laplacian + 3 * degrees.max() / size)
    is_selected = _is_tied(eigenvalues, eigenvalues[component.dimension_count - 1])
    return scale_eigenvectors(eigenvalues[is_selected], eigenvectors[:, is_selected])


def compute_embedding(counts: ContingencyTable) -> list[Array]:
    """Return the coordinates of each class of `counts` within its component."""
    graph = ClassGraph(counts)
    points: list[Array] = [np.zeros(0)] * counts.class_count
    for classes, coordinates in [
        *graph.iter_stars(),
        *((component.classes, _embed_component(component)) for component in graph.iter_components()),
    ]:
        for class_index, point in zip(classes, coordinates, strict=True):
            points[class_index] = point
    return points


def _embed_component(component: Component) -> Array:
    if len(component.classes) > MAX_DIRECT_CLASSES:
        from parcelwalk.match.correspondence.lobpcg import EigenSolver

        eigenvalues, eigenvectors, is_converged = EigenSolver(component).compute_eigenpairs(
            component, component.dimension_count + 1, tolerance=1e-10, max_iterations=300
        )
        if is_converged and not _is_tied(eigenvalues, eigenvalues[-2])[-1]:
            return scale_eigenvectors(eigenvalues[:-1], eigenvectors[:, :-1])
    return embed_directly(component)
