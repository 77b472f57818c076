"""A legend's class graph as sparse adjacency matrices."""

from functools import cached_property

import numpy as np
from scipy import sparse

from parcelwalk.semantics.align.arrays import SparseMatrix, binarize_matrix, build_binary_matrix, normalize_rows_l1
from parcelwalk.semantics.legends.model import Legend


class ClassGraph:
    """Adjacency matrices of shape (class count, class count). Row i describes class i."""

    def __init__(self, legend: Legend) -> None:
        self.legend = legend
        self.identity = sparse.eye_array(len(legend), dtype=np.float32, format="csr")

    @cached_property
    def out_edges(self) -> SparseMatrix:
        """1 for each parent, and for each class that an object property links to."""
        return binarize_matrix(build_binary_matrix(self.legend.parents) + build_binary_matrix(self.legend.related))

    @cached_property
    def two_hop_out_edges(self) -> SparseMatrix:
        """1 for each class within two steps along `out_edges`."""
        return binarize_matrix(self.out_edges + self.out_edges @ self.out_edges)

    @cached_property
    def neighbours(self) -> SparseMatrix:
        """1 for each adjacent class, in either direction."""
        return binarize_matrix(self.out_edges + self.out_edges.T)

    @cached_property
    def context(self) -> SparseMatrix:
        """The relational context: 1 for the class itself and its neighbours."""
        return binarize_matrix(self.identity + self.neighbours)

    @cached_property
    def parent_weights(self) -> SparseMatrix:
        """Weights that average over a class's parents. A root counts as its own parent."""
        return normalize_rows_l1(
            build_binary_matrix([parents or (index,) for index, parents in enumerate(self.legend.parents)])
        )

    @cached_property
    def child_weights(self) -> SparseMatrix:
        """Weights that average over a class's children. A leaf counts as its own child."""
        return normalize_rows_l1(
            build_binary_matrix([children or (index,) for index, children in enumerate(self.legend.children)])
        )

    @cached_property
    def ancestors(self) -> SparseMatrix:
        """1 for the class itself and all its ancestors."""
        ancestor_sets: list[set[int]] = [{index} for index in range(len(self.legend))]
        for index in self.legend.topological_order:
            ancestor_sets[index].update(*(ancestor_sets[parent] for parent in self.legend.parents[index]))
        return build_binary_matrix(ancestor_sets)
