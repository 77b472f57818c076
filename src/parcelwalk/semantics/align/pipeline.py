"""Compute an alignment in memory: search for candidates, score them, and select the accepted pairs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from parcelwalk.core.progress import log_step
from parcelwalk.semantics.align import blocking, scoring, selection
from parcelwalk.semantics.align.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    Pairs,
    find_top_columns,
    rank_within_groups,
)
from parcelwalk.semantics.align.candidates import search_candidates
from parcelwalk.semantics.align.comparison import Evidence
from parcelwalk.semantics.align.measures import Comparison
from parcelwalk.semantics.align.scoring import Ranking, Scores
from parcelwalk.semantics.legends.model import Legend

CANDIDATE_COUNT = 10


@dataclass(frozen=True, kw_only=True)
class Constraints:
    """The user's options, overrides and rankings, with classes as indices."""

    target_leaves: bool = False
    blocking: str = "auto"
    pinned_pairs: Pairs = field(default_factory=lambda: Pairs.from_tuples([]))
    forbidden_pairs: Pairs = field(default_factory=lambda: Pairs.from_tuples([]))
    rankings: Mapping[str, Ranking] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Alignment:
    """The scored shortlist and the accepted pairs. Each array has one entry, called a row, per shortlisted pair."""

    comparison: Comparison
    constraints: Constraints
    scores: Scores
    score: FloatArray
    """`scores.score`, except 1 for a pinned pair, and -1 for a forbidden pair or a disallowed target."""
    is_pinned: BoolArray
    is_accepted: BoolArray
    is_equivalent: BoolArray
    blocking_metadata: dict[str, Any]

    @property
    def evidence(self) -> Evidence:
        """The legends and resources."""
        return self.comparison.evidence

    @property
    def legends(self) -> tuple[Legend, Legend]:
        """The source and the target."""
        return self.evidence.source, self.evidence.target

    @property
    def pairs(self) -> Pairs:
        """The shortlisted pairs."""
        return self.comparison.shortlist.pairs

    @cached_property
    def rank(self) -> IntArray:
        """Each pair's rank among the pairs of its source, starting at 1."""
        return rank_within_groups(self.pairs.sources, self.score + self.is_pinned)

    @cached_property
    def margin(self) -> FloatArray:
        """Each pair's score minus the highest score among its source's rejected pairs."""
        best_rejected_scores = np.zeros(len(self.evidence.source))
        np.maximum.at(best_rejected_scores, self.pairs.sources[~self.is_accepted], self.score[~self.is_accepted])
        return (self.score - best_rejected_scores[self.pairs.sources]).round(6)

    def select_sorted_rows(self, mask: BoolArray) -> IntArray:
        """Return the rows where `mask` is True, sorted by source and then rank."""
        rows = np.flatnonzero(mask)
        return rows[np.lexsort((self.rank[rows], self.pairs.sources[rows]))]

    @cached_property
    def candidate_rows(self) -> IntArray:
        """The rows of each source's `CANDIDATE_COUNT` best allowed targets."""
        return self.select_sorted_rows((self.rank <= CANDIDATE_COUNT) & (self.score >= 0))

    @cached_property
    def accepted_rows(self) -> IntArray:
        """The rows of the crosswalk."""
        return self.select_sorted_rows(self.is_accepted)

    @cached_property
    def relations(self) -> list[str]:
        """The relation of each row of the crosswalk."""
        return selection.infer_relations(
            self.evidence, self.pairs.take(self.accepted_rows), self.is_equivalent[self.accepted_rows]
        )


def _collect_required_pairs(evidence: Evidence, constraints: Constraints) -> Pairs:
    """Return the pairs that must be shortlisted regardless of their text similarity."""
    parts = [
        evidence.exact_name_matches,
        constraints.pinned_pairs,
        *(ranking.pairs for ranking in constraints.rankings.values()),
    ]
    if evidence.area_overlap:
        parts.append(evidence.area_overlap.find_largest_overlaps(CANDIDATE_COUNT))
    if evidence.affordances is not None:
        parts.append(find_top_columns(evidence.affordances, CANDIDATE_COUNT))
    return Pairs.from_union(parts)


def align_legends(evidence: Evidence, constraints: Constraints) -> Alignment:
    """Return the alignment of the two legends in `evidence`, subject to `constraints`."""
    targets = np.flatnonzero([not (constraints.target_leaves and children) for children in evidence.target.children])
    with log_step("Comparing the names and definitions"):
        _ = evidence.vector_spaces
    with log_step("Searching for candidates"):
        plan = blocking.plan_blocks(evidence, targets, constraints.blocking)
        comparison = Comparison(
            evidence, search_candidates(evidence, plan.blocks, _collect_required_pairs(evidence, constraints))
        )
    with log_step("Scoring the candidates"):
        scores = scoring.score_shortlist(comparison, constraints.rankings)
    pairs = comparison.shortlist.pairs
    is_pinned = pairs.is_in(constraints.pinned_pairs)
    is_allowed = np.isin(pairs.targets, targets) & ~pairs.is_in(constraints.forbidden_pairs)
    score = np.where(is_pinned, 1, np.where(is_allowed, scores.score, -1))
    is_accepted, is_equivalent = selection.select_pairs(evidence, pairs, scores, score, is_pinned)
    return Alignment(
        comparison=comparison,
        constraints=constraints,
        scores=scores,
        score=score,
        is_pinned=is_pinned,
        is_accepted=is_accepted,
        is_equivalent=is_equivalent,
        blocking_metadata=plan.metadata,
    )
