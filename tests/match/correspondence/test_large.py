"""The compiled kernels for large tables give the same results as the NumPy implementations."""

import numpy as np
import pytest

from benchmarks.planted import build_contingency_table, make_block_table
from parcelwalk.match.correspondence import bootstrap, contingency, embedding, grouping, hierarchy


@pytest.mark.parametrize(("group_size", "errors"), [(1, 3), (4, 0.1), (4, 0)])
def test_kernels_give_the_same_groups_and_tree(monkeypatch, group_size, errors):
    def compute_groups_and_tree():
        counts = build_contingency_table(make_block_table(60, group_size, errors))
        tree = hierarchy.build_hierarchy(counts, embedding.compute_embedding(counts))
        groups = grouping.sort_groups_by_weight(counts, grouping.fit_groups(counts).groups)
        return groups.tolist(), tree.children.tolist()

    expected = compute_groups_and_tree()
    monkeypatch.setattr(contingency, "MIN_COMPILED_CELLS", 0)
    assert compute_groups_and_tree() == expected


def test_a_large_resample_is_multinomial_and_keeps_slivers(monkeypatch):
    monkeypatch.setattr(contingency, "MIN_COMPILED_CELLS", 0)
    parcels = np.array([[1, 3, 40, 510], [511, 2000, 2.5, 0], [0.5, 7, 100, 900]])
    counts = build_contingency_table(parcels, 2 * parcels + 7 * (parcels == 0))
    rng, is_sliver, draws = np.random.default_rng(0), counts.parcels == 0, np.zeros((3000, 12))
    for row in draws:
        resample = bootstrap.resample_parcels(counts, rng)
        cells = resample.source * 4 + resample.target - 3
        row[cells] = resample.parcels
        assert (resample.weight == 2 * resample.parcels + 7 * is_sliver[cells]).all()
        assert np.count_nonzero(resample.weight == 7) == 1
    variance = counts.parcels * (1 - counts.parcels / parcels.sum())
    assert (draws.sum(axis=1) == parcels.sum()).all()
    assert (abs(draws.mean(axis=0) - counts.parcels) <= 4 * np.sqrt(variance / len(draws))).all()
    assert draws.var(axis=0) == pytest.approx(variance, rel=0.15)


def test_lobpcg_converges_on_clustered_eigenvalues(monkeypatch):
    counts = build_contingency_table(make_block_table(410, 1, 3))
    direct = embedding.embed_directly(next(embedding.ClassGraph(counts).iter_components()))
    monkeypatch.delattr(embedding, "embed_directly")
    assert np.array(embedding.compute_embedding(counts)) == pytest.approx(direct, abs=1e-6)
