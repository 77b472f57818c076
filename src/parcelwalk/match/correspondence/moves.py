"""Candidate moves of the local search: a class, a linked subset of a group or a whole group changes its group."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from parcelwalk.match.correspondence.blocks import BlockMatrix, build_block_matrix, find_argmax_by_key
from parcelwalk.match.correspondence.contingency import (
    Array,
    ContingencyTable,
    find_components,
    get_class_hashes,
    sum_by_key,
)
from parcelwalk.match.correspondence.likelihood import GroupFit, MoveWindow

type Flows = tuple[BlockMatrix, BlockMatrix, Array, Array, Array]

_MIN_LINK_RATIO = 0.08
"""A destination must share at least this fraction of the weight that a set shares with its current group."""
_MAX_FULL_WINDOW_GROUPS = 14
"""Up to this group count, a move is scored against all groups; above it, against the most strongly linked ones."""


@dataclass(frozen=True)
class Moves:
    """Candidate moves, each of a set of classes from one group to another.

    The other arrays have one item per move. `groups`, of shape (moves, 2), has the origin and the destination. The last
    group index means a new group.
    """

    members: Array
    starts: Array
    """Set i is `members[starts[i]:starts[i + 1]]`."""
    set_indices: Array
    replicates: Array
    groups: Array
    score_changes: Array
    sizes: Array
    weights: Array

    def get_classes(self, move: int) -> Array:
        """Return the class indices of the move at index `move`."""
        return self.members[self.starts[self.set_indices[move]] : self.starts[self.set_indices[move] + 1]]


def compute_link_partitions(table: ContingencyTable, groups: Array) -> list[Array]:
    """Return three partitions of each group: the components when each class is linked to its most associated
    partner.

    A cell's association is N log(N / expected) within its group. The errors of a large class can outweigh a small
    class, so the second and third partitions divide it by the weight of the source and of the target partner.
    """
    inner = table.filter_within_groups(groups)
    group = table.offset_groups(groups)[inner.source]
    row_totals, column_totals = inner.totals[inner.source], inner.totals[inner.target]
    association = inner.weight * np.log(
        inner.weight * sum_by_key(group, inner.weight, table.class_count)[group] / (row_totals * column_totals)
    )

    argmax_by_class = partial(find_argmax_by_key, size=table.class_count)
    best_source_cells, best_target_cells = (
        argmax_by_class(inner.source, association),
        argmax_by_class(inner.target, association),
    )
    link_choices = (
        (best_source_cells, best_target_cells),
        (best_source_cells, argmax_by_class(inner.target, association / row_totals)),
        (argmax_by_class(inner.source, association / column_totals), best_target_cells),
    )
    return [
        find_components(table.class_count, inner.source[cells], inner.target[cells])
        for cells in map(np.concatenate, link_choices)
    ]


def _enumerate_sets(table: ContingencyTable, groups: Array, is_active: Array) -> Array:
    """Return the set index (or −1) of each class in each partition, with shape (layers, classes).

    The sets are distinct, contain an active class, and leave their group either empty or with both sides.
    """
    class_count = table.class_count
    layers = np.stack([table.offset_groups(groups), np.arange(class_count), *compute_link_partitions(table, groups)])
    is_member = np.broadcast_to(groups >= 0, layers.shape)
    keys, classes = (layers + class_count * np.arange(len(layers))[:, None])[is_member], np.nonzero(is_member)[1]
    set_hashes, origin_groups = np.zeros(layers.size, np.uint64), np.zeros(layers.size, np.intp)
    np.add.at(set_hashes, keys, get_class_hashes(class_count)[classes])
    origin_groups[keys] = layers[0, classes]
    source_counts, target_counts = (
        sum_by_key(keys, is_on_side[classes], layers.size) for is_on_side in (table.is_source, ~table.is_source)
    )
    is_candidate = (
        (source_counts[origin_groups] > source_counts) == (target_counts[origin_groups] > target_counts)
    ) & (sum_by_key(keys, is_active[classes], layers.size) > 0)
    candidates = np.flatnonzero(is_candidate)
    candidates = np.sort(candidates[np.unique(set_hashes[candidates], return_index=True)[1]])
    set_numbers, sets = np.full(layers.size, -1), np.full(layers.shape, -1)
    set_numbers[candidates] = np.arange(len(candidates))
    sets[is_member] = set_numbers[keys]
    return sets[(sets >= 0).any(axis=1)]


def _compute_flows(
    table: ContingencyTable, groups: Array, sets: Array, width: int
) -> tuple[BlockMatrix, BlockMatrix, Array]:
    """Return each set's weight from its sources to each group, from each group to its targets, and within itself."""
    shape, within_groups = (int(sets.max()) + 1, width), table.filter_within_groups(groups)
    rows, columns = sets[:, within_groups.source] + 1, sets[:, within_groups.target] + 1
    inner = sum_by_key((rows * (rows == columns)).ravel(), np.tile(within_groups.weight, len(sets)), shape[0] + 1)[1:]
    return (
        build_block_matrix(table, sets, groups, shape),
        build_block_matrix(table.swap_sides(), sets, groups, shape),
        inner,
    )


def _find_destinations(
    outward: BlockMatrix, inward: BlockMatrix, origin_groups: Array, group_weights: Array, replicate: Array
) -> Array:
    """Return three destinations per set: the two with the most shared weight, and the best relative to its own
    weight.

    Missing destinations are the last (empty) group.
    """
    width = outward.shape[1]
    origin_indices = np.arange(len(origin_groups)) * width + origin_groups
    min_weights = _MIN_LINK_RATIO * (outward.get_weights(origin_indices) + inward.get_weights(origin_indices))
    candidate_cells = [
        rows * width + columns
        for rows, columns, _ in (outward.find_cells(min_weights / 2), inward.find_cells(min_weights / 2))
    ]
    cells = np.sort(np.concatenate(candidate_cells))
    (sets, groups), shared_weights = np.divmod(cells, width), outward.get_weights(cells) + inward.get_weights(cells)
    is_candidate = (
        (np.diff(cells, prepend=-1) > 0) & (shared_weights >= min_weights[sets]) & (groups != origin_groups[sets])
    )
    sets, groups, shared_weights = sets[is_candidate], groups[is_candidate], shared_weights[is_candidate]
    destinations, remaining_weights = np.full((len(origin_groups), 3), width - 1), shared_weights.copy()
    for column, values in enumerate(
        (remaining_weights, remaining_weights, shared_weights / (group_weights[replicate[sets], groups] + 1e-30))
    ):
        best = find_argmax_by_key(sets, values, len(origin_groups))
        best = best[values[best] > 0]
        destinations[sets[best], column], values[best] = groups[best], 0
    return destinations


def _find_window_groups(fit: GroupFit, replicate: Array, pairs: Array, destinations: Array) -> Array:
    """Return the groups that each move may affect besides its two. Duplicates are replaced by the empty group."""
    empty_group = fit.width - 1
    if empty_group <= _MAX_FULL_WINDOW_GROUPS:
        others = np.tile(np.arange(empty_group), (len(pairs), 1))
    else:
        involved, inverse_indices = np.unique(replicate[:, None] * fit.width + pairs, return_inverse=True)
        linked_groups = fit.blocks.find_most_linked(involved, 3)[inverse_indices].reshape(len(pairs), -1)
        others = np.sort(np.hstack([destinations, linked_groups]), axis=1)
        others[:, 1:][others[:, 1:] == others[:, :-1]] = empty_group
    others[(others == pairs[:, :1]) | (others == pairs[:, 1:])] = empty_group
    return others


def find_moves(table: ContingencyTable, groups: Array, fit: GroupFit, is_active: Array) -> Moves | None:
    """Return the candidate moves of sets with an active class, with their estimated score changes, or None if none."""
    sets = _enumerate_sets(table, groups, is_active)
    if not sets.size:
        return None
    new_group = fit.width - 1
    outward, inward, inner = _compute_flows(table, groups, sets, new_group + 1)
    member_sets, classes = sets[sets >= 0], np.nonzero(sets >= 0)[1]
    sizes, members = np.bincount(member_sets), classes[np.argsort(member_sets, kind="stable")]
    starts = np.append(0, np.cumsum(sizes))
    first_members, unique_groups = members[starts[:-1]], table.offset_groups(groups)
    origin_groups, replicate = groups[first_members], table.class_replicates[first_members]

    row_totals, column_totals = outward.sum_rows(), inward.sum_rows()
    destinations = _find_destinations(outward, inward, origin_groups, fit.row_totals + fit.column_totals, replicate)
    is_valid = destinations != new_group
    is_valid[:, 2] &= (destinations[:, 2:] != destinations[:, :2]).all(axis=1)
    can_form_group = (inner > 0) & (sizes < np.bincount(unique_groups[groups >= 0])[unique_groups[first_members]])
    set_indices, choice = np.nonzero(np.column_stack([is_valid, can_form_group]))
    if not len(set_indices):
        return None
    pairs = np.column_stack(
        [
            origin_groups[set_indices],
            np.column_stack([destinations, np.full(len(origin_groups), new_group)])[set_indices, choice],
        ]
    )
    replicate = replicate[set_indices]
    others = _find_window_groups(fit, replicate, pairs, destinations[set_indices])

    score_changes = _estimate_score_changes(
        fit,
        replicate,
        pairs.T.copy(),
        others.T.copy(),
        set_indices,
        (outward, inward, inner, row_totals, column_totals),
    )
    return Moves(
        members,
        starts,
        set_indices,
        replicate,
        pairs,
        score_changes,
        sizes[set_indices],
        (row_totals + column_totals)[set_indices],
    )


def _estimate_score_changes(
    fit: GroupFit, replicate: Array, pairs: Array, others: Array, set_indices: Array, flows: Flows
) -> Array:
    """Return the score change of each move. Moves are on the last axis, where NumPy's inner loop is fastest."""
    outward, inward, inner, row_totals, column_totals = flows
    width, sign = fit.width, np.array([[-1.0], [1.0]])
    pair_indices, other_indices = replicate * width + pairs, replicate * width + others
    before = MoveWindow(
        core=fit.blocks.get_weights(pair_indices[:, None] * width + pairs),
        outward=fit.blocks.get_weights(pair_indices[:, None] * width + others),
        inward=fit.blocks.get_weights(other_indices * width + pairs[:, None]),
        row_totals=fit.row_totals.take(pair_indices),
        column_totals=fit.column_totals.take(pair_indices),
    )
    pair_indices, other_indices = set_indices * width + pairs, set_indices * width + others
    core_change = (
        sign[:, None] * (outward.get_weights(pair_indices) + sign * inner[set_indices])
        + inward.get_weights(pair_indices)[:, None] * sign
    )
    after = MoveWindow(
        core=_add_with_cancellation(before.core, core_change),
        outward=_add_with_cancellation(before.outward, sign[:, None] * outward.get_weights(other_indices)),
        inward=_add_with_cancellation(before.inward, sign[:, None] * inward.get_weights(other_indices)),
        row_totals=_add_with_cancellation(before.row_totals, sign * row_totals[set_indices]),
        column_totals=_add_with_cancellation(before.column_totals, sign * column_totals[set_indices]),
    )
    return fit.estimate_score_change(replicate, pairs, others, before, after)


def _add_with_cancellation(weight: Array, delta: Array) -> Array:
    """Return `weight + delta`, with results that are 0 up to rounding error set to exactly 0."""
    total: Array = weight + delta
    total *= total > 1e-11 * weight
    return total
