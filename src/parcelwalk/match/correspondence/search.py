"""Local search for the grouping with the highest `likelihood` score."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from parcelwalk.match.correspondence.blocks import build_block_matrix
from parcelwalk.match.correspondence.contingency import Array, ContingencyTable, find_components, sum_by_key
from parcelwalk.match.correspondence.likelihood import GroupFit
from parcelwalk.match.correspondence.moves import Moves, compute_link_partitions, find_moves

TEMPERING_EXPONENT = 2 / 3
"""Cells are scored by this power of their weight. Real cells are overdispersed, the largest ones most. A power
reduces that, and preserves independence in any unit.
"""
NEIGHBOUR_SHARE = 0.6
"""Under the neighbour model, the share of a group's errors that go to its neighbour."""
MIN_NEIGHBOUR_EVIDENCE = 0.55
"""Choosing a neighbour per group always gains something. This exceeds the gain from uneven independent errors."""
_MIN_ODDS_RATIO = 2.0
"""Neighbours with a lower odds ratio are two halves of one group, and are no evidence for the neighbour model."""
_MIN_GAIN = 1e-12
_MAX_ROUNDS = 200
_BULK_MOVE_THRESHOLD = 20
_BORDERLINE_Z = 10.0
_LARGE_CLASS_COUNT = 800
_TRIAL_TOLERANCE = 1e-3
"""On a large table, a neighbour-model trial stops when a round gains less. The selected model runs to convergence."""


@dataclass(frozen=True)
class ErrorModel:
    """The distribution of errors: independent, or with `neighbour_share` of each group's going to one neighbour.

    The neighbour is that of the group's sources or, if `is_by_target`, of its targets.
    """

    neighbour_share: float = 0.0
    is_by_target: bool = False

    def prepare_table(self, counts: ContingencyTable, is_included: Array) -> ContingencyTable:
        """Return the cells of the included classes, tempered, normalized to 1, and transposed if `is_by_target`."""
        table = counts if is_included.all() else counts.filter_within_groups(is_included.astype(np.intp) - 1)
        if table.is_large:
            from parcelwalk.match.correspondence.kernels import raise_to_power

            raise_to_power(table.weight, TEMPERING_EXPONENT, weight := np.empty(len(table.weight)))
        else:
            weight = table.weight**TEMPERING_EXPONENT
        if table.replicate_count == 1:
            weight /= weight.sum() or 1
        else:
            replicate = table.class_replicates[table.source]
            weight /= sum_by_key(replicate, weight, table.replicate_count)[replicate]
        return replace(table.swap_sides() if self.is_by_target else table, weight=weight)


def renumber_groups(groups: Array, replicate_count: int = 1) -> Array:
    """Renumber the `groups` of each replicate consecutively from 0. −1 (no group) is preserved."""
    rows, replicate_groups = np.arange(replicate_count)[:, None], groups.reshape(replicate_count, -1)
    is_used = np.zeros((replicate_count, groups.max() + 2), bool)
    is_used[rows, replicate_groups] = True
    return np.where(replicate_groups >= 0, is_used.cumsum(axis=1)[rows, replicate_groups] - 1, -1).ravel()


def _score_groups(table: ContingencyTable, groups: Array, model: ErrorModel) -> GroupFit:
    width = int(groups.max()) + 2
    rows = np.where(groups >= 0, table.class_replicates * width + groups, -1)
    return GroupFit(
        build_block_matrix(table, rows[None], groups, (table.replicate_count * width, width)), model.neighbour_share
    )


def _iter_proposals(
    table: ContingencyTable, groups: Array, moves: Moves, ranked_moves: Array, new_group: int
) -> Iterator[Array]:
    """Yield groupings that apply progressively fewer of one replicate's `ranked_moves`, which are sorted best first."""
    pairs = dict(zip(ranked_moves.tolist(), moves.groups[ranked_moves].tolist(), strict=True))

    def apply_moves(selected_moves: list[int]) -> Array:
        proposal = groups.copy()
        for move_offset, move in enumerate(reversed(selected_moves)):
            proposal[moves.get_classes(move) % len(groups)] = pairs[move][1] + move_offset * (
                pairs[move][1] == new_group
            )
        return proposal

    single_class_moves = ranked_moves[moves.sizes[ranked_moves] == 1].tolist()
    if len(single_class_moves) > _BULK_MOVE_THRESHOLD:
        proposal = apply_moves(single_class_moves)
        if set(proposal[: table.source_count].tolist()) ^ set(proposal[table.source_count :].tolist()) <= {-1}:
            yield proposal
    disjoint_moves, affected_groups = [], set[int]()
    for move, pair in pairs.items():
        if affected_groups.isdisjoint(pair):
            disjoint_moves.append(move)
            affected_groups.update(group for group in pair if group != new_group)
    while len(disjoint_moves) > 1:
        yield apply_moves(disjoint_moves)
        disjoint_moves = disjoint_moves[: len(disjoint_moves) // 2]
    for move in ranked_moves[:5].tolist():
        yield apply_moves([move])


def _apply_best_proposals(
    table: ContingencyTable, groups: Array, fit: GroupFit, moves: Moves, model: ErrorModel
) -> tuple[Array, Array, GroupFit | None]:
    """Apply the first improving proposal of each replicate.

    Return the groups, the gain of each replicate, and the new fit if one trial improved all replicates (otherwise
    None).
    """
    ranked_moves = np.flatnonzero(moves.score_changes > _MIN_GAIN)
    ranked_moves = ranked_moves[np.lexsort((-moves.score_changes[ranked_moves], moves.replicates[ranked_moves]))]
    replicates, starts = np.unique(moves.replicates[ranked_moves], return_index=True)
    rows, gains, new_group = (
        groups.reshape(table.replicate_count, -1).copy(),
        np.zeros(table.replicate_count),
        int(groups.max()) + 1,
    )
    pending_proposals = {
        replicate: _iter_proposals(table, rows[replicate], moves, replicate_moves, new_group)
        for replicate, replicate_moves in zip(replicates.tolist(), np.split(ranked_moves, starts)[1:], strict=True)
    }
    while proposals := {
        replicate: proposal
        for replicate, remaining_proposals in pending_proposals.items()
        if (proposal := next(remaining_proposals, None)) is not None
    }:
        replicates, proposed = (
            np.array(list(proposals)),
            renumber_groups(np.concatenate(list(proposals.values())), len(proposals)),
        )
        trial_fit = _score_groups(
            table.filter_replicates(np.bincount(replicates, minlength=table.replicate_count) > 0), proposed, model
        )
        gain = trial_fit.score - fit.score[replicates]
        is_better = gain > _MIN_GAIN
        rows[replicates[is_better]] = proposed.reshape(len(proposals), -1)[is_better]
        gains[replicates[is_better]] = gain[is_better]
        if is_better.sum() == table.replicate_count:
            return proposed, gains, trial_fit
        pending_proposals = {replicate: pending_proposals[replicate] for replicate in replicates[~is_better].tolist()}
    return rows.ravel(), gains, None


def _find_affected_classes(table: ContingencyTable, groups: Array, moves: Moves) -> Array:
    """Return a mask of the classes whose group is in an improving move, or has any move into such a group."""
    new_group = int(groups.max()) + 1
    is_affected_group = np.zeros((table.replicate_count, new_group + 1), bool)
    is_improving = moves.score_changes > _MIN_GAIN
    is_affected_group[moves.replicates[is_improving, None], moves.groups[is_improving]] = True
    is_affected_group[:, new_group] = False
    enters_affected_group = is_affected_group[moves.replicates, moves.groups[:, 1]]
    is_affected_group[moves.replicates[enters_affected_group], moves.groups[enters_affected_group, 0]] = True
    is_affected: Array = is_affected_group[table.class_replicates, groups]
    return is_affected


def optimize_groups(
    table: ContingencyTable, groups: Array, model: ErrorModel, is_active: Array | None = None, *, tolerance: float = 0
) -> Array:
    """Return `groups` after hill climbing until no move raises the score, or a round gains at most `tolerance`.

    With the mask `is_active`, only those classes move; after the first round, only those affected by the previous
    round.
    """
    groups, running_classes, fit = groups.copy(), np.arange(table.class_count), None
    is_movable = groups >= 0 if is_active is None else is_active.copy()
    for _ in range(_MAX_ROUNDS):
        fit = fit or _score_groups(table, groups[running_classes], model)
        if not (moves := find_moves(table, groups[running_classes], fit, is_movable[running_classes])):
            break
        if is_active is not None:
            is_movable[running_classes] = is_active[running_classes] & _find_affected_classes(
                table, groups[running_classes], moves
            )
        groups[running_classes], gains, fit = _apply_best_proposals(table, groups[running_classes], fit, moves, model)
        is_improving = gains > tolerance
        if not is_improving.any():
            break
        if not is_improving.all():
            table, running_classes, fit = (
                table.filter_replicates(is_improving),
                running_classes[is_improving[table.class_replicates]],
                None,
            )
    return groups


def _compute_neighbour_evidence(
    table: ContingencyTable, groups: Array, fit: GroupFit, independent_fit: GroupFit
) -> float:
    """Return the neighbour model's gain per error, plus the mean share of a group's errors that go to its neighbour.

    Both terms are corrected for sampling error. The second weights all groups equally, and so detects groups that are
    confused in pairs, which the independent model fits well by merging them.
    """
    (rows, columns, weight), column_totals = fit.blocks.find_cells(), fit.column_totals[0, :-1]
    errors = np.zeros((len(column_totals), len(column_totals)))
    errors[rows, columns] = weight
    diagonal = errors.diagonal().copy()
    np.fill_diagonal(errors, 0)
    error_cells = table.filter_cells(groups[table.source] != groups[table.target])
    parcels = sum_by_key(groups[error_cells.source], error_cells.parcels, len(errors)) + 1e-9
    excess = errors / (errors.sum(axis=1, keepdims=True) + 1e-30) - column_totals / (1 - column_totals[:, None] + 1e-15)
    group_indices, neighbours = np.arange(len(errors)), excess.argmax(axis=1)
    is_distinct = (
        diagonal[group_indices] * diagonal[neighbours]
        > _MIN_ODDS_RATIO * errors[group_indices, neighbours] * errors[neighbours, group_indices]
    )
    mean_excess = (np.maximum(excess[group_indices, neighbours] - parcels**-0.5, 0) * is_distinct).mean()
    selection_penalty = len(errors) * np.log(len(errors)) / parcels.sum()
    return float(mean_excess + (fit.score - independent_fit.score)[0] / max(fit.errors[0], 1e-9) - selection_penalty)


def search_groups(counts: ContingencyTable, is_included: Array) -> tuple[Array, ErrorModel]:
    """Return the best grouping of the included classes from several starts, and the error model that fits `counts`."""
    independent_model, is_large = ErrorModel(), counts.is_large or counts.class_count > _LARGE_CLASS_COUNT
    table = independent_model.prepare_table(counts, is_included)

    def partition_groups(groups: Array) -> list[Array]:
        return [
            renumber_groups(np.where(table.totals > 0, partition, -1))
            for partition in compute_link_partitions(table, groups)
        ]

    initial_groupings = partition_groups(np.zeros(counts.class_count, np.intp))

    def optimize_starts(model: ErrorModel, *initial_candidates: Array) -> tuple[Array, GroupFit, ErrorModel]:
        model_table = model.prepare_table(counts, is_included)
        distinct_starts = {start.tobytes(): start for start in initial_candidates}.values()
        tolerance = _TRIAL_TOLERANCE if is_large and model.neighbour_share else 0
        local_optima = (optimize_groups(model_table, start, model, tolerance=tolerance) for start in distinct_starts)
        return max(
            ((optimum, _score_groups(model_table, optimum, model), model) for optimum in local_optima),
            key=lambda candidate: candidate[1].score[0],
        )

    refined_start = partition_groups(initial_groupings[0])[0]
    component_groups = renumber_groups(
        np.where(table.totals > 0, find_components(counts.class_count, table.source, table.target), -1)
    )
    groups, fit, model = max(
        optimize_starts(ErrorModel(NEIGHBOUR_SHARE), initial_groupings[1], refined_start),
        optimize_starts(ErrorModel(NEIGHBOUR_SHARE, is_by_target=True), initial_groupings[2], refined_start),
        key=lambda candidate: candidate[1].score[0],
    )
    independent_groups, independent_fit, _ = optimize_starts(
        independent_model, initial_groupings[0], groups, component_groups if component_groups.max() else groups
    )
    if groups.max() > independent_groups.max():  # split groups mimic neighbours, and no single merge improves them
        groups, fit, _ = optimize_starts(model, groups, independent_groups)
    model_table = model.prepare_table(counts, is_included)
    if (
        fit.score[0] > independent_fit.score[0]
        and _compute_neighbour_evidence(model_table, groups, fit, independent_fit) > MIN_NEIGHBOUR_EVIDENCE
    ):
        return optimize_groups(model_table, groups, model) if is_large else groups, model
    return independent_groups, independent_model


def find_borderline_classes(counts: ContingencyTable, groups: Array, model: ErrorModel) -> Array:
    """Return a mask of the classes in a move whose loss is small enough that a resample might make it.

    A move's score change per unit of weight moved varies by about 1/√n between resamples of its n parcels.
    """
    is_borderline = np.zeros(counts.class_count, bool)
    table = model.prepare_table(counts, groups >= 0)
    if moves := find_moves(table, groups, _score_groups(table, groups, model), groups >= 0):
        parcels = np.add.reduceat(counts.sum_by_class(counts.parcels)[moves.members], moves.starts[:-1])[
            moves.set_indices
        ]
        for move in np.flatnonzero(-moves.score_changes * np.sqrt(parcels) < _BORDERLINE_Z * moves.weights).tolist():
            is_borderline[moves.get_classes(move)] = True
    return is_borderline
