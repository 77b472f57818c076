"""The first eigenvectors of a large component, by LOBPCG preconditioned with the inverse of its Laplacian.

A resample differs little from its table, so the table's preconditioner and eigenvectors are reused for every resample.
SciPy's `lobpcg` has one absolute tolerance and requires the whole block to converge; here the guard vectors need not.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy import linalg, sparse
from threadpoolctl import threadpool_limits

from parcelwalk.match.correspondence.component import Component
from parcelwalk.match.correspondence.contingency import Array, sum_by_key
from parcelwalk.match.correspondence.kernels import fill_dense_matrix, multiply_csr

_GUARD_VECTOR_COUNT = 5
_CLUSTERED_RATIO, _SHIFT_FRACTION = 1.3, 0.97
"""Eigenvalues within this ratio converge slowly, unless the preconditioner is shifted by this much of the smallest."""
_MIN_FLOAT32_EIGENVALUE_RATIO = 1e-3
"""Resamples use float32 if the smallest eigenvalue is at least this fraction of the largest degree."""
_MIN_DENSE_FILL = 0.2
"""The share of non-zero cells above which a dense product is faster."""


class _LinearOperator:
    """A dense or sparse matrix A. `matmat(X)` is A X, and `rmatmat(X)` is Aᵀ X."""

    def __init__(self, values: Any, dtype: type) -> None:
        if sparse.issparse(values):
            csr_matrices = values.tocsr(), values.T.tocsr()
            products = [
                partial(multiply_csr, matrix.indptr, matrix.indices.astype(np.uint32), matrix.data.astype(dtype))
                for matrix in csr_matrices
            ]
        else:
            values = values.astype(dtype, copy=False)
            products = [partial(np.matmul, values), partial(np.matmul, values.T)]
        self.matmat, self.rmatmat = products


def _build_adjacency(component: Component, dtype: type) -> tuple[Any, Array]:
    """Return the source-by-target similarity matrix, dense or sparse, and the degrees, of shape (classes, 1)."""
    source_count, target_count = component.shape
    if len(component.rows) > _MIN_DENSE_FILL * source_count * target_count:
        adjacency: Array = np.zeros(component.shape, dtype)
        fill_dense_matrix(
            component.rows,
            component.columns,
            component.similarity,
            adjacency,
            degrees := np.zeros(len(component.classes)),
        )
        return adjacency, degrees[:, None]
    degrees = np.concatenate(
        [
            sum_by_key(component.rows, component.similarity, source_count),
            sum_by_key(component.columns, component.similarity, target_count),
        ]
    )
    row_starts = np.searchsorted(component.rows, np.arange(source_count + 1))
    return sparse.csr_array((component.similarity, component.columns, row_starts), component.shape), degrees[:, None]


class _Laplacian:
    """The graph Laplacian D − W of a component."""

    def __init__(self, component: Component, dtype: type) -> None:
        adjacency, self.degrees = _build_adjacency(component, dtype)
        self._adjacency, self._source_count, self._dtype = (
            _LinearOperator(adjacency, dtype),
            component.source_count,
            dtype,
        )

    def multiply_vectors(self, vectors: Array) -> Array:
        product: Array = self.degrees * vectors
        vectors = vectors.astype(self._dtype, copy=False)
        product[: self._source_count] -= self._adjacency.matmat(vectors[self._source_count :])
        product[self._source_count :] -= self._adjacency.rmatmat(vectors[: self._source_count])
        return product


class _Preconditioner:
    """The inverse of D − W − `shift` I in float32, by block elimination of the larger side."""

    def __init__(self, component: Component, shift: float = 0) -> None:
        adjacency, degrees = _build_adjacency(component, np.float64)
        self.largest_degree = degrees.max()
        degrees = degrees - min(shift, _SHIFT_FRACTION * degrees.min())
        self._larger_side, self._smaller_side = slice(None, component.source_count), slice(component.source_count, None)
        if component.shape[0] < component.shape[1]:
            adjacency, self._larger_side, self._smaller_side = adjacency.T, self._smaller_side, self._larger_side
        self._normalized_adjacency = _LinearOperator(adjacency * (1 / degrees[self._larger_side]), np.float32)
        self._degrees, self._size = degrees[self._larger_side].astype(np.float32), len(degrees)
        # The Schur complement is a Laplacian on the smaller side. Unshifted, it is singular until its mean is fixed.
        scaled_adjacency = adjacency * degrees[self._larger_side] ** -0.5
        schur_complement = -(scaled_adjacency.T @ scaled_adjacency)
        schur_complement = schur_complement.toarray() if sparse.issparse(schur_complement) else schur_complement
        schur_complement[np.diag_indices_from(schur_complement)] += degrees[self._smaller_side, 0] * (1 + 1e-10)
        if not shift:
            schur_complement += schur_complement.diagonal().mean() / len(schur_complement)
        with threadpool_limits(1):  # SciPy's own BLAS was loaded after the stage set its limit
            self._inverse = linalg.inv(schur_complement, overwrite_a=True, check_finite=False).astype(
                np.float32, order="C"
            )

    def apply_inverse(self, residuals: Array, class_indices: Array) -> Array:
        solution = np.zeros((self._size, residuals.shape[1]), np.float32)
        solution[class_indices] = residuals / (np.abs(residuals).max(axis=0) + 1e-300)
        solution[self._smaller_side] = self._inverse @ (
            solution[self._smaller_side] + self._normalized_adjacency.rmatmat(solution[self._larger_side])
        )
        solution[self._larger_side] = solution[self._larger_side] / self._degrees + self._normalized_adjacency.matmat(
            solution[self._smaller_side]
        )
        return solution[class_indices].astype(float)


class EigenSolver:
    """An eigensolver for one component, and for any resampled component whose classes are a subset of it."""

    def __init__(self, component: Component, initial_vectors: Array | None = None) -> None:
        self._classes, self._preconditioner = component.classes, _Preconditioner(component)
        self._dtype: type = np.float64
        self._initial_vectors = np.random.default_rng(0).standard_normal(
            (len(component.classes), component.dimension_count + _GUARD_VECTOR_COUNT)
        )
        if initial_vectors is not None:
            self._initial_vectors[:, : component.dimension_count] = initial_vectors[:, : component.dimension_count]
        values, self._initial_vectors, _ = self._run_lobpcg(component, component.dimension_count + 2, 1e-2, 15)
        if values[0] < _MIN_FLOAT32_EIGENVALUE_RATIO * self._preconditioner.largest_degree:
            return
        if initial_vectors is not None:
            self._dtype = np.float32
        elif values[-1] < _CLUSTERED_RATIO * values[0]:
            self._preconditioner = _Preconditioner(component, _SHIFT_FRACTION * values[0])

    def compute_eigenpairs(
        self, component: Component, count: int, *, tolerance: float, max_iterations: int
    ) -> tuple[Array, Array, bool]:
        """Return the `count` smallest positive eigenvalues, their eigenvectors, and whether they converged.

        They have converged if each residual norm is within `tolerance` × λ.
        """
        values, vectors, is_converged = self._run_lobpcg(component, count, tolerance, max_iterations)
        return values[:count], vectors[:, :count], is_converged

    def _run_lobpcg(
        self, component: Component, count: int, tolerance: float, max_iterations: int
    ) -> tuple[Array, Array, bool]:
        laplacian, class_indices = _Laplacian(component, self._dtype), np.searchsorted(self._classes, component.classes)
        absolute_tolerance = 1e-14 * laplacian.degrees.max()
        basis = _orthonormalize_vectors(_orthonormalize_vectors(self._initial_vectors[class_indices]))
        block_size, product = basis.shape[1], laplacian.multiply_vectors(basis)
        for iteration in range(max_iterations):
            values, rotation = np.linalg.eigh(basis.T @ product)
            values, rotation = values[:block_size], rotation[:, :block_size]
            vectors, images = basis @ rotation, product @ rotation
            residuals = images - vectors * values
            is_unconverged = (
                np.sqrt(np.einsum("ij,ij->j", residuals, residuals)) > tolerance * values + absolute_tolerance
            )
            if not is_unconverged[:count].any():
                return values, vectors, True
            if iteration == max_iterations - 1:
                break
            directions = self._preconditioner.apply_inverse(residuals[:, is_unconverged], class_indices)
            if iteration:
                directions = np.hstack([directions, basis[:, block_size:] @ rotation[block_size:, is_unconverged]])
            for _ in range(2 if tolerance < 1e-6 else 1):
                directions = _orthonormalize_vectors(directions - vectors @ (vectors.T @ directions))
            basis, product = (
                np.hstack([vectors, directions]),
                np.hstack([images, laplacian.multiply_vectors(directions)]),
            )
        return values, vectors, False


def _orthonormalize_vectors(vectors: Array) -> Array:
    """Return an orthonormal basis of `vectors`, without the constant vector and numerically dependent directions."""
    vectors = vectors - np.full(len(vectors), 1 / len(vectors)) @ vectors
    gram_matrix = vectors.T @ vectors
    scale = 1 / np.sqrt(gram_matrix.diagonal() + 1e-300)
    values, rotation = np.linalg.eigh(gram_matrix * scale * scale[:, None])
    is_independent = values > 1e-10 * values[-1]
    basis: Array = vectors @ (scale[:, None] * rotation[:, is_independent] / np.sqrt(values[is_independent]))
    return basis
