"""Dense and sparse block matrices give the same results."""

import numpy as np
import pytest

from benchmarks.planted import build_contingency_table, make_block_table
from parcelwalk.match.correspondence import blocks, grouping, search


@pytest.mark.parametrize("cell_count", [0, 1, 300])
def test_sparse_blocks_equal_dense_blocks(cell_count):
    rng, shape = np.random.default_rng(0), (180, 90)
    flat_indices, weight = rng.integers(180 * 90, size=cell_count).repeat(2), rng.random(2 * cell_count)
    dense = blocks.DenseBlocks(np.bincount(flat_indices, weight, 180 * 90).reshape(shape))
    sparse, row_thresholds = blocks.SparseBlocks(flat_indices, weight, shape), rng.random(180)
    for method, arguments in (
        ("find_cells", [None]),
        ("find_cells", [row_thresholds]),
        ("sum_rows", []),
        ("sum_columns", []),
        ("find_most_linked", [np.arange(0, 180, 2), 3]),
        ("get_weights", [np.arange(180 * 90).reshape(3, -1)]),
    ):
        np.testing.assert_allclose(getattr(sparse, method)(*arguments), getattr(dense, method)(*arguments))


def _fit_groups_and_supports(counts):
    assignment, no_pairs = grouping.fit_groups(counts), grouping.NO_PAIRS
    return assignment.groups, grouping.estimate_support(
        counts, assignment, assignment.groups, pins=no_pairs, forbids=no_pairs, resamples=20, seed=0
    )[1]


@pytest.fixture(scope="module")
def small_sample_table():
    """Forty small groups, with so few parcels that resamples move classes."""
    return build_contingency_table(np.random.default_rng(0).poisson(make_block_table(80, 2, 1) / 40))


def test_groups_and_supports_are_equal_with_dense_and_sparse_blocks(monkeypatch, small_sample_table):
    monkeypatch.setattr(blocks, "_MIN_SPARSITY", 0)
    groups, supports = _fit_groups_and_supports(small_sample_table)
    assert supports.min() < 0.9
    monkeypatch.setattr(blocks, "_MIN_SPARSITY", np.inf)
    np.testing.assert_array_equal(_fit_groups_and_supports(small_sample_table), (groups, supports))


def test_skipping_unaffected_groups_has_little_effect_on_support(monkeypatch, small_sample_table):
    supports = _fit_groups_and_supports(small_sample_table)[1]
    monkeypatch.setattr(search, "_find_affected_classes", lambda table, groups, moves: groups >= 0)
    assert abs(_fit_groups_and_supports(small_sample_table)[1] - supports).mean() < 0.01
