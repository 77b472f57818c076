"""Fit the groups of corresponding classes, apply the overrides, and estimate bootstrap support."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from parcelwalk.match.correspondence.autocorrelation import Autocorrelation
from parcelwalk.match.correspondence.bootstrap import SupportCounter, map_resamples
from parcelwalk.match.correspondence.contingency import Array, ContingencyTable, sum_by_key
from parcelwalk.match.correspondence.measures import compute_agreement, compute_retained_information
from parcelwalk.match.correspondence.membership import MIN_KAPPA, assign_ungrouped_classes, prune_groups
from parcelwalk.match.correspondence.search import (
    ErrorModel,
    find_borderline_classes,
    optimize_groups,
    renumber_groups,
    search_groups,
)
from parcelwalk.match.correspondence.significance import is_significant, is_spatially_significant

type FitStatus = Literal["learnt", "one_class", "chance", "weak"]
"""`learnt`, or the reason for no groups: a side has one class, the association is not significant, or it is weak."""

NO_PAIRS = np.zeros((0, 2), np.intp)
_MIN_RETAINED_INFORMATION = 0.7


@dataclass(frozen=True)
class GroupAssignment:
    """The 0-based group of each class (−1 for none), the selected error model and the fit status."""

    groups: Array
    model: ErrorModel
    status: FitStatus


def _filter_evidence(counts: ContingencyTable, forbids: Array) -> tuple[ContingencyTable, ContingencyTable]:
    """Return `counts` without slivers, and `counts` without slivers and without the pairs in `forbids`."""
    table = counts.filter_cells(counts.parcels > 0)
    return table, table.filter_cells(~table.is_in_pairs(forbids)) if len(forbids) else table


def _refine_membership(table: ContingencyTable, allowed: ContingencyTable, groups: Array, model: ErrorModel) -> Array:
    """Assign ungrouped classes and prune non-members. Repeat once in replicates where a grouped class was removed."""

    def assign_and_prune(groups: Array) -> Array:
        return prune_groups(
            table, allowed, assign_ungrouped_classes(table, allowed, groups), has_neighbours=model.neighbour_share > 0
        )

    refined = assign_and_prune(groups)
    has_removed_class = table.sum_by_replicate((groups >= 0) & (refined < 0)) > 0
    return (
        np.where(has_removed_class[table.class_replicates], assign_and_prune(refined), refined)
        if has_removed_class.any()
        else refined
    )


def _is_weak_grouping(table: ContingencyTable, groups: Array) -> bool:
    """Return whether `groups` have low kappa and also retain little of the mutual information.

    Unrelated legends give this when the sample size is overstated: by autocorrelation, or by areas given as counts.
    """
    return (
        compute_agreement(table, groups)["kappa"] < MIN_KAPPA
        and compute_retained_information(table, groups) < _MIN_RETAINED_INFORMATION
    )


def fit_groups(
    counts: ContingencyTable, forbids: Array = NO_PAIRS, autocorrelation: Autocorrelation | None = None
) -> GroupAssignment:
    """Fit groups to `counts`. A pair in `forbids` counts towards its classes' totals, but does not link them."""
    table, allowed = _filter_evidence(counts, forbids)
    groups, model = np.full(counts.class_count, -1), ErrorModel()
    if min(counts.source_count, counts.class_count - counts.source_count) == 1:
        return GroupAssignment(groups, model, "one_class")
    if not is_significant(table) or (
        autocorrelation and not is_spatially_significant(table, autocorrelation.effective_size)
    ):
        return GroupAssignment(groups, model, "chance")
    is_included = allowed.totals > 0
    for _ in range(2):  # classes with no counterpart inflate the error rate, so refit without them
        if not is_included.any():
            break
        candidate_groups, model = search_groups(allowed, is_included)
        groups = _refine_membership(table, allowed, candidate_groups, model)
        if allowed.totals[is_included & (groups < 0)].sum() < 0.01 * allowed.total:
            break
        is_included = groups >= 0
    if groups.max() < 0 or _is_weak_grouping(table, groups):
        return GroupAssignment(np.full(counts.class_count, -1), model, "weak")
    return GroupAssignment(groups, model, "learnt")


def apply_pins(groups: Array, pins: Array) -> Array:
    """Return `groups` with each ungrouped class in `pins` added to its partner's group. Pins never merge groups."""
    groups = groups.copy()
    pairs = pins.tolist()
    while pairs := [pair for pair in pairs if min(groups[pair]) < 0]:
        half_assigned = [pair for pair in pairs if max(groups[pair]) >= 0]
        for pair in half_assigned:
            if min(groups[pair]) < 0:
                groups[pair] = max(groups[pair])
        if not half_assigned:
            groups[pairs[0]] = groups.max() + 1
    return groups


def sort_groups_by_weight(counts: ContingencyTable, groups: Array) -> Array:
    """Renumber `groups` by descending within-group weight."""
    group_count = int(groups.max()) + 1
    order = np.argsort(-sum_within_groups(counts, groups).astype(np.float32), kind="stable")
    sorted_groups: Array = np.append(np.argsort(order), -1)[groups] if group_count else groups
    return sorted_groups


def sum_within_groups(counts: ContingencyTable, groups: Array) -> Array:
    """Return the total weight of the pairs within each group."""
    inner = counts.filter_within_groups(groups)
    return sum_by_key(groups[inner.source], inner.weight, int(groups.max()) + 1)


def to_group_slices(groups: Array) -> tuple[Array, Array, Array]:
    """Return the class indices sorted by group, and the start and end of each group in that order."""
    order = np.argsort(groups, kind="stable")
    boundaries = np.append(np.flatnonzero(np.diff(groups[order], prepend=-1)), len(groups))
    return order, boundaries[:-1], boundaries[1:]


def _find_main_partners(counts: ContingencyTable, groups: Array) -> Array:
    """Return, for each class, the class in its group with which it shares the most weight, or itself if none."""
    inner = counts.filter_within_groups(groups)
    endpoints, opposite_endpoints = (
        np.concatenate([inner.source, inner.target]),
        np.concatenate([inner.target, inner.source]),
    )
    order = np.argsort(-np.tile(inner.weight, 2), kind="stable")
    classes, first_indices = np.unique(endpoints[order], return_index=True)
    partners = np.arange(counts.class_count)
    partners[classes] = opposite_endpoints[order[first_indices]]
    return partners


def estimate_support(
    counts: ContingencyTable,
    assignment: GroupAssignment,
    groups: Array,
    *,
    pins: Array,
    forbids: Array,
    resamples: int,
    seed: int,
    autocorrelation: Autocorrelation | None = None,
) -> tuple[dict[str, Array], Array]:
    """Return the support columns of `groups`, and the support of each class.

    A class's support is the share of resamples in which it stays with its main partner, or stays ungrouped. The search
    on each resample starts from the groups of `assignment`, and uses its error model.
    """
    has_groups, model = assignment.status == "learnt", assignment.model
    support_counter, partners = SupportCounter(*to_group_slices(groups)), _find_main_partners(counts, groups)
    if not has_groups:
        support_counter.add_batch(np.ones((1, counts.class_count), bool), *to_group_slices(groups))
        return support_counter.get_columns(), np.full(counts.class_count, np.nan)
    is_borderline = find_borderline_classes(_filter_evidence(counts, forbids)[1], assignment.groups, model)

    def refit_groups(batch: ContingencyTable) -> Array:
        table, allowed = _filter_evidence(batch, forbids)
        initial_groups = np.tile(assignment.groups, batch.replicate_count)
        resample_groups = np.where(initial_groups >= 0, assign_ungrouped_classes(table, allowed, initial_groups), -1)
        if is_borderline.any() and resample_groups.max() >= 0:
            tempered = model.prepare_table(allowed, resample_groups >= 0)
            resample_groups = optimize_groups(
                tempered,
                renumber_groups(resample_groups, batch.replicate_count),
                model,
                np.tile(is_borderline, batch.replicate_count),
            )
        resample_groups = _refine_membership(table, allowed, resample_groups, model).reshape(batch.replicate_count, -1)
        return batch.offset_groups(
            np.concatenate([apply_pins(replicate_groups, pins) for replicate_groups in resample_groups])
        ).reshape(resample_groups.shape)

    stable_counts = np.zeros(counts.class_count)
    for is_drawn, resample_groups in map_resamples(
        counts, refit_groups, resamples=resamples, seed=seed, autocorrelation=autocorrelation
    ):
        support_counter.add_batch(is_drawn | (resample_groups >= 0), *to_group_slices(resample_groups.ravel()))
        stable_counts += np.where(
            groups >= 0, (resample_groups >= 0) & (resample_groups == resample_groups[:, partners]), resample_groups < 0
        ).sum(axis=0)
    return support_counter.get_columns(), stable_counts / resamples
