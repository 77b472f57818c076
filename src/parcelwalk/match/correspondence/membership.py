"""Decide which classes have a counterpart, and so belong to a group.

A class's agreement with a group is κ = (its share in the group − chance) / (1 − chance), where chance is the group's
share of the other side. It is 0 for an independent class, and 1 for a class that is entirely within the group.
A class is retained if its share is likelier under the table's mean κ than under independence, if it alone gives a
retained class such a share, or if most of its weight is in a dominant group.

In every function, `allowed` is `table` without the forbidden pairs, and −1 in `groups` means no group.
"""

import numpy as np

from parcelwalk.match.correspondence.contingency import Array, ContingencyTable, sum_by_key
from parcelwalk.match.correspondence.search import renumber_groups

MIN_KAPPA = 0.2
"""Agreement below this is not a correspondence, at any sample size."""
_MAX_EXPECTED_KAPPA = 0.5
"""The cap on the κ expected of a member, even in a clean table, because rare classes are the least reliable."""
_MAJORITY_SHARE = 0.75
"""A dominant group depresses κ, so half of `MIN_KAPPA` suffices for a class with this share in its group."""


def _compute_kappa(share: Array, chance: Array) -> Array:
    kappa: Array = (share - chance) / np.maximum(1 - chance, 1e-13)
    return kappa


def _is_likely_member(share: Array, chance: Array, expected_kappa: Array) -> Array:
    chance = np.clip(chance, 1e-15, 1)
    log_likelihood_ratio = share * np.log1p(expected_kappa * (1 - chance) / chance) + (1 - share) * np.log1p(
        -expected_kappa
    )
    is_likely_member: Array = (log_likelihood_ratio > 0) & (_compute_kappa(share, chance) >= MIN_KAPPA)
    return is_likely_member


def _compute_chance_shares(table: ContingencyTable, groups: Array) -> tuple[Array, Array]:
    """Return each group's share of each side, and for each class the row of its opposite side.

    The shares have shape (2 × replicates, groups + 1). The last column is for ungrouped classes.
    """
    width, side = int(groups.max()) + 2, 2 * table.class_replicates + table.is_source
    return sum_by_key(side * width + groups % width, table.shares, 2 * table.replicate_count * width).reshape(
        -1, width
    ), side ^ 1


def _compute_profiles(
    table: ContingencyTable, allowed: ContingencyTable, groups: Array, classes: Array
) -> tuple[Array, Array]:
    """Return the observed and the expected share of each of `classes` in each group."""
    chance_shares, other_side = _compute_chance_shares(table, groups)
    shape = len(classes), chance_shares.shape[1]
    rows = np.full(table.class_count, -1)
    rows[classes] = np.arange(len(classes))
    weights = allowed.sum_blocks(rows, groups, shape) + allowed.swap_sides().sum_blocks(rows, groups, shape)
    return weights[:, :-1] / table.totals[classes, None], chance_shares[other_side[classes], :-1]


def _drop_incomplete_groups(table: ContingencyTable, groups: Array) -> Array:
    """Return `groups` renumbered, without zero-weight classes and without groups that lack a source or a target."""
    group_keys = table.offset_groups(np.where(table.totals > 0, groups, -1)) + 1
    source_counts, target_counts = (
        sum_by_key(group_keys, is_on_side, table.class_count + 1) for is_on_side in (table.is_source, ~table.is_source)
    )
    return renumber_groups(
        np.where((group_keys > 0) & (np.minimum(source_counts, target_counts)[group_keys] > 0), groups, -1),
        table.replicate_count,
    )


def assign_ungrouped_classes(table: ContingencyTable, allowed: ContingencyTable, groups: Array) -> Array:
    """Return `groups` with each ungrouped class assigned to the group of highest κ, if that reaches `MIN_KAPPA`."""
    groups = _drop_incomplete_groups(allowed, groups)
    ungrouped = np.flatnonzero((groups < 0) & (allowed.totals > 0))
    if len(ungrouped) and groups.max() >= 0:
        kappa = _compute_kappa(*_compute_profiles(table, allowed, groups, ungrouped))
        groups[ungrouped] = np.where(kappa.max(axis=1) >= MIN_KAPPA, kappa.argmax(axis=1), -1)
    return groups


def prune_groups(table: ContingencyTable, allowed: ContingencyTable, groups: Array, *, has_neighbours: bool) -> Array:
    """Return `groups` without the classes that have no counterpart.

    If `has_neighbours`, a rejected class is tested again, ignoring the other group in which it has the largest excess.
    """
    groups = _drop_incomplete_groups(allowed, groups)
    while groups.max() >= 0:
        inner = allowed.filter_within_groups(groups)
        totals = np.maximum(table.totals, 1e-300)
        chance_shares, other_side = _compute_chance_shares(table, groups)
        chance = chance_shares[other_side, groups]
        kappa, is_member = _compute_kappa(inner.totals / totals, chance), groups >= 0
        kappa_weights = totals * (1 - chance) * is_member
        mean_kappa = table.sum_by_replicate(kappa * kappa_weights) / np.maximum(
            table.sum_by_replicate(kappa_weights), 1e-300
        )
        expected_kappa = mean_kappa.clip(MIN_KAPPA, _MAX_EXPECTED_KAPPA)[table.class_replicates]
        is_retained = is_member & _is_likely_member(inner.totals / totals, chance, expected_kappa)
        is_mostly_in = (inner.totals >= _MAJORITY_SHARE * totals) & (kappa >= MIN_KAPPA / 2)
        is_retained |= is_mostly_in & (mean_kappa >= MIN_KAPPA)[table.class_replicates]
        if has_neighbours and len(rejected := np.flatnonzero(is_member & ~is_retained & (kappa > 0))):
            shares, chance_shares = _compute_profiles(table, allowed, groups, rejected)
            rows, rejected_groups = np.arange(len(rejected)), groups[rejected]
            excess = shares - chance_shares
            excess[rows, rejected_groups] = -np.inf
            share_scale, chance_scale = (
                1 - profile[rows, excess.argmax(axis=1)] + 1e-13 for profile in (shares, chance_shares)
            )
            is_likely_member = _is_likely_member(
                shares[rows, rejected_groups] / share_scale,
                chance_shares[rows, rejected_groups] / chance_scale,
                expected_kappa[rejected],
            )
            is_retained[rejected] = is_likely_member & (
                shares[rows, rejected_groups] > 2 * chance_shares[rows, rejected_groups]
            )
        is_needed = np.zeros(table.class_count, bool)
        for classes, partners in ((inner.source, inner.target), (inner.target, inner.source)):
            is_main = _is_likely_member(inner.weight / totals[classes], table.shares[partners], expected_kappa[classes])
            is_needed[partners[is_main & is_retained[classes]]] = True
        is_retained |= is_needed
        if is_retained[is_member].all():
            break
        groups = _drop_incomplete_groups(allowed, np.where(is_retained, groups, -1))
    return groups
