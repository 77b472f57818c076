"""Association and agreement measures of a table and its groups. Values are shares of the weight unless stated."""

import numpy as np

from parcelwalk.match.correspondence.contingency import Array, ContingencyTable


def _compute_entropy(weights: Array) -> float:
    shares = weights[weights > 0] / weights.sum()
    return float(-shares @ np.log(shares))


def _compute_side_entropies(counts: ContingencyTable) -> tuple[float, float]:
    return _compute_entropy(counts.totals[: counts.source_count]), _compute_entropy(
        counts.totals[counts.source_count :]
    )


def compute_v_measure(counts: ContingencyTable) -> dict[str, float]:
    """Return the V-measure, homogeneity and completeness of `counts`, each from 0 to 1 and independent of the
    groups.

    With I the mutual information and H the entropy: homogeneity = I / H(source), completeness = I / H(target), and the
    V-measure is their harmonic mean. A ratio whose entropy is 0 is defined as 1.
    """
    source_entropy, target_entropy = _compute_side_entropies(counts)
    information = max(0.0, source_entropy + target_entropy - _compute_entropy(counts.weight))
    homogeneity, completeness = (
        min(1.0, information / entropy) if entropy > 0 else 1.0 for entropy in (source_entropy, target_entropy)
    )
    denominator = homogeneity + completeness
    return {
        "v_measure": 2 * homogeneity * completeness / denominator if denominator else 0.0,
        "homogeneity": homogeneity,
        "completeness": completeness,
    }


def _aggregate_by_group(counts: ContingencyTable, groups: Array) -> Array:
    """Return the group-by-group matrix of shares. The ungrouped classes of each side form a separate category."""
    width = int(groups.max()) + 3
    category = np.where(groups >= 0, groups, width - 1 - counts.is_source)
    return counts.sum_blocks(category, category, (width, width)) / counts.total


def compute_retained_information(counts: ContingencyTable, groups: Array) -> float:
    """Return the share of the mutual information that is retained when each class is replaced by its group."""
    blocks = _aggregate_by_group(counts, groups)
    group_information = (
        _compute_entropy(blocks.sum(axis=1)) + _compute_entropy(blocks.sum(axis=0)) - _compute_entropy(blocks)
    )
    return group_information / max(sum(_compute_side_entropies(counts)) - _compute_entropy(counts.weight), 1e-300)


def compute_agreement(counts: ContingencyTable, groups: Array) -> dict[str, float]:
    """Return the agreement of `groups`, and the components of their disagreement.

    With M the table aggregated by group, and R and C its margins:
    explained = Σ M[g, g], chance = Σ R[g] C[g], and kappa = (explained − chance) / (1 − chance).
    The disagreement, 1 − explained, is the sum of quantity = Σ |R[g] − C[g]| / 2,
    exchange = Σ min(M[g, h], M[h, g]) over g ≠ h, and shift, the remainder.
    """
    blocks = _aggregate_by_group(counts, groups)
    row_totals, column_totals, explained = blocks.sum(axis=1), blocks.sum(axis=0), blocks.trace()
    chance, quantity = row_totals @ column_totals, np.abs(row_totals - column_totals).sum() / 2
    exchange = np.minimum(blocks, blocks.T).sum() - explained
    return {
        "explained": explained,
        "chance": chance,
        "kappa": (explained - chance) / (1 - chance) if chance < 1 - 1e-12 else 0.0,
        "quantity": quantity,
        "exchange": max(0.0, exchange),
        "shift": max(0.0, 1 - explained - quantity - exchange),
    }
