"""The likelihood score of a grouping of the classes.

Within a group, source and target are independent, at a rate specific to the group. Weight outside the groups is error.
Errors are proportional to the product of the margins, at one background rate. Under a neighbour model, a fixed share
of each group's errors goes to one other group. The score is the log-likelihood ratio against independence, per unit
of weight:

    Σ over pairs of groups (g, h) of  M[g, h] × log(rate of the pair / R[g] C[h])

where M is the share of weight in the pair, and R and C are its margins. A split is penalized for the weight that it
turns into errors, and a merge for the association that it loses, so the group count is not a parameter. The penalty of
an error is capped at `MAX_ERROR_PENALTY` nats above its cost at its pair's own rate, so that rare classes that are
sometimes confused stay in separate groups.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from parcelwalk.match.correspondence.blocks import BlockMatrix, find_top_k_by_key
from parcelwalk.match.correspondence.contingency import Array, sum_by_key

MAX_ERROR_PENALTY = 2.0
_EPSILON = 1e-30


def _compute_log_ratio(weight: Array, expected: Array) -> Array:
    gain: Array = weight * np.log((weight + _EPSILON) / (expected + _EPSILON))
    return gain


def _select_capped_weight(weight: Array, cap_gain: Array, neighbour_gain: Array) -> Array:
    """Return `weight` where the capped penalty scores higher than both error rates, and 0 elsewhere."""
    capped_weight: Array = weight * ((cap_gain > 0) & (neighbour_gain == 0))
    return capped_weight


@dataclass(frozen=True)
class ErrorRates:
    """Error rates per replicate.

    `background` is a multiple of the weight expected under independence. `neighbour` is the error share that goes to
    neighbours, to be divided by the neighbour's column total.
    """

    background: Array
    neighbour: Array

    @classmethod
    def from_errors(cls, errors: Array, chance_errors: Array, neighbour_share: float) -> ErrorRates:
        """Compute the rates. `errors` is the share outside the groups, and `chance_errors` that under independence."""
        errors = np.maximum(errors, 1e-15)
        return cls((1 - neighbour_share) * errors / np.maximum(chance_errors, 1e-15), neighbour_share * errors)

    def select_replicates(self, replicates: Array) -> ErrorRates:
        """Return the rates at the indices `replicates`."""
        return ErrorRates(self.background[replicates], self.neighbour[replicates])

    def compute_gains(self, weight: Array, row_totals: Array, column_totals: Array) -> tuple[Array, Array]:
        """Return the gain of off-diagonal blocks over the background rate: from the cap, and further as neighbours."""
        cap_gain = np.maximum(
            _compute_log_ratio(weight, self.background * row_totals * column_totals) - MAX_ERROR_PENALTY * weight, 0
        )
        if not self.neighbour.any():
            return cap_gain, np.zeros(())
        return cap_gain, np.maximum(
            weight * np.log1p(self.neighbour / (self.background * column_totals + _EPSILON)) - cap_gain, 0
        )


class GroupFit:
    """The score of a grouping, for each replicate of a table.

    `blocks` stacks one square group-by-group matrix per replicate. Each sums to 1, and its last group is empty.
    """

    def __init__(self, blocks: BlockMatrix, neighbour_share: float) -> None:
        self.blocks, self.neighbour_share = blocks, neighbour_share
        row_count, self.width = blocks.shape
        self.row_totals, self.column_totals = blocks.sum_rows().reshape(-1, self.width), blocks.sum_columns()
        diagonal = blocks.get_weights(np.arange(row_count) * self.width + np.arange(row_count) % self.width).reshape(
            -1, self.width
        )
        self.errors, self.chance_errors = (
            1 - diagonal.sum(axis=1),
            1 - (self.row_totals * self.column_totals).sum(axis=1),
        )
        self.rates = ErrorRates.from_errors(self.errors, self.chance_errors, neighbour_share)
        self._diagonal_score = _compute_log_ratio(diagonal, self.row_totals * self.column_totals).sum(axis=1)

    @cached_property
    def _gains(self) -> tuple[Array, Array, Array]:
        """The cap gain and capped weight of each replicate, and the neighbour gain of each non-zero block."""
        # Without neighbours only capped blocks matter, and a block below its row's threshold is never capped.
        min_column_total = self.column_totals.min(axis=1, where=self.column_totals > 0, initial=1)
        row_thresholds = (
            self.row_totals * (self.rates.background * np.exp(MAX_ERROR_PENALTY) * min_column_total)[:, None]
        ).ravel()
        rows, columns, weight = self.blocks.find_cells(None if self.neighbour_share else row_thresholds)
        replicate, replicate_count = rows // self.width, len(self.row_totals)
        columns = replicate * self.width + columns
        weight = weight * (rows != columns)
        cap_gain, neighbour_gain = self.rates.select_replicates(replicate).compute_gains(
            weight, self.row_totals.take(rows), self.column_totals.take(columns)
        )
        capped_blocks = np.flatnonzero(cap_gain > 0)
        capped_weight = _select_capped_weight(weight, cap_gain, neighbour_gain)[capped_blocks]
        return (
            sum_by_key(replicate[capped_blocks], cap_gain[capped_blocks], replicate_count),
            sum_by_key(replicate[capped_blocks], capped_weight, replicate_count),
            neighbour_gain,
        )

    @cached_property
    def score(self) -> Array:
        """The log-likelihood ratio of each replicate, in nats per unit of weight."""
        (cap_gains, _, neighbour_gain), best_neighbour_gains = self._gains, np.zeros(self.row_totals.shape)
        if self.neighbour_share:
            np.maximum.at(best_neighbour_gains.ravel(), self.blocks.find_cells()[0], neighbour_gain)
        score: Array = (
            self._diagonal_score
            + self.errors * np.log(self.rates.background)
            + cap_gains
            + best_neighbour_gains.sum(axis=1)
        )
        return score

    def estimate_score_change(
        self, replicate: Array, groups: Array, others: Array, before: MoveWindow, after: MoveWindow
    ) -> Array:
        """Estimate the score change of each move, from the windows `before` and `after` it.

        `groups` (2, moves) has the origin and destination, and `others` (n, moves) the other groups in the window.
        """
        errors, old_chance_errors, old_rates = (
            self.errors[replicate],
            self.chance_errors[replicate],
            self.rates.select_replicates(replicate),
        )
        diagonal_change = after.core.trace() - before.core.trace()
        chance_errors = old_chance_errors - (
            after.row_totals * after.column_totals - before.row_totals * before.column_totals
        ).sum(axis=0)
        rates = ErrorRates.from_errors(errors - diagonal_change, chance_errors, self.neighbour_share)
        baseline_gain, neighbour_correction, other_rows = (
            np.zeros(others.shape),
            np.zeros(len(replicate)),
            replicate * self.width + others,
        )
        if self.neighbour_share:
            # All neighbour gains depend on the chance error share. The windows use its old value, corrected here.
            rates = ErrorRates(rates.background, rates.background * old_rates.neighbour / old_rates.background)
            (rows, columns, weight), neighbour_gain = self.blocks.find_cells(), self._gains[2]
            best = find_top_k_by_key(rows, neighbour_gain, np.ones(self.row_totals.size, bool), 2).T
            gains, neighbour_weights, neighbours = (
                np.append(values, 0)[best] for values in (neighbour_gain, weight, columns)
            )
            neighbour_totals = neighbour_weights[0].reshape(self.row_totals.shape).sum(axis=1)
            neighbour_correction = neighbour_totals[replicate] * np.log(
                (chance_errors.clip(0) + 1e-15) / (abs(old_chance_errors) + 1e-15)
            )
            for rank in range(2):  # each other group's best neighbour that is not part of the move
                neighbour = neighbours[rank].take(other_rows)
                is_unaffected = (neighbour != groups[0]) & (neighbour != groups[1])
                baseline_gain = np.maximum(baseline_gain, is_unaffected * gains[rank].take(other_rows))
        margins = self.row_totals.take(other_rows), self.column_totals.take(other_rows)
        (old_score, capped_weight), (new_score, _) = (
            before.compute_score(old_rates, *margins, baseline_gain),
            after.compute_score(rates, *margins, baseline_gain),
        )
        # Assume that capped errors outside the window stay capped, so that the new rate does not affect them.
        uncapped_errors = errors - (self._gains[1][replicate] - capped_weight)
        rate_correction = uncapped_errors * np.log(rates.background / old_rates.background) - diagonal_change * np.log(
            rates.background
        )
        change: Array = new_score - old_score + rate_correction + neighbour_correction
        return change


@dataclass(frozen=True)
class MoveWindow:
    """The blocks that a batch of moves can change. Axes of length 2 are the origin and destination groups.

    `core` has shape (2, 2, moves). `outward` and `inward`, the blocks to and from other groups, have shape (2, others,
    moves). The totals have shape (2, moves).
    """

    core: Array
    outward: Array
    inward: Array
    row_totals: Array
    column_totals: Array

    def compute_score(
        self, rates: ErrorRates, other_row_totals: Array, other_column_totals: Array, baseline_gain: Array
    ) -> tuple[Array, Array]:
        """Return the score terms that involve the two groups, and the capped weight among them."""
        row_totals, column_totals = self.row_totals[:, None], self.column_totals[:, None]
        error_blocks = (
            (self.core[[0, 1], [1, 0], None], row_totals, column_totals[::-1]),
            (self.outward, row_totals, other_column_totals),
            (self.inward, other_row_totals, column_totals),
        )
        score, capped_weight, neighbour_gains = (
            _compute_log_ratio(self.core[[0, 1], [0, 1]], self.row_totals * self.column_totals).sum(axis=0),
            0,
            [],
        )
        for weight, *margins in error_blocks:
            cap_gain, neighbour_gain = rates.compute_gains(weight, *margins)
            score += cap_gain.sum(axis=(0, 1))
            capped_weight += _select_capped_weight(weight, cap_gain, neighbour_gain).sum(axis=(0, 1))
            neighbour_gains.append(neighbour_gain)
        if rates.neighbour.any():
            mutual, outward, inward = neighbour_gains
            score += np.maximum(mutual[:, 0], outward.max(axis=1)).sum(axis=0)
            score += np.maximum(inward.max(axis=0), baseline_gain).sum(axis=0)
        return score, np.asarray(capped_weight)
