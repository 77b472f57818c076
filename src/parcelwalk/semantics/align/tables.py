"""Convert an alignment to the tables declared in `schemas.align`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from parcelwalk.core.options import SIDES
from parcelwalk.schemas import align as schemas
from parcelwalk.semantics.align.area_overlap import AreaOverlap
from parcelwalk.semantics.align.arrays import IntArray, Pairs, rank_within_groups, select_one_to_one
from parcelwalk.semantics.align.measures import MIN_ANCHOR_OVERLAP
from parcelwalk.semantics.align.pipeline import Alignment
from parcelwalk.semantics.align.ranking import select_review_rows
from parcelwalk.semantics.align.scoring import DEFAULT_WEIGHTS
from parcelwalk.semantics.align.selection import has_support

CONFLICT_SHARE_THRESHOLD = 0.5
"""A pair with matching names is a conflict if it shares less than this of each class's area."""


def _build_class_columns(alignment: Alignment, pairs: Pairs, fields: Sequence[str] = ("label",)) -> dict[str, Any]:
    """Return the code columns of `pairs`, and a column per side for each of `fields`, such as `source_label`."""
    columns = {}
    for side, legend, class_indices in zip(SIDES, alignment.legends, pairs, strict=True):
        for name, texts in (
            (side, legend.codes),
            *((f"{side}_{field}", getattr(legend, f"{field}s")) for field in fields),
        ):
            columns[name] = [texts[index] for index in class_indices.tolist()]
    return columns


def collect_measures(alignment: Alignment, rows: IntArray) -> dict[str, Any]:
    """Return the values of every available measure at `rows`, in schema order."""
    comparison, computed = alignment.comparison, alignment.scores.values
    return {
        name: computed[name][rows] if name in computed else comparison.compute_measure(name, alignment.pairs.take(rows))
        for name in (column.name for column in schemas.MEASURES)
        if name in computed or name in comparison.available_measures
    }


def build_candidates_table(alignment: Alignment) -> pa.Table:
    """Return each source's best targets, with every measure."""
    rows, scores = alignment.candidate_rows, alignment.scores
    return schemas.CANDIDATES.to_arrow(
        {
            **_build_class_columns(alignment, alignment.pairs.take(rows)),
            "rank": alignment.rank[rows],
            "score": alignment.score[rows],
            "equivalence": scores.equivalence[rows],
            "subsumption": scores.subsumption[rows],
            **collect_measures(alignment, rows),
        }
    )


def _format_reasons(alignment: Alignment) -> list[str]:
    """Return the `reason` of each accepted pair.

    It lists the measures' largest contributions to an equivalence, or else their largest differences from the
    runner-up.
    """
    scores, pairs = alignment.scores, alignment.pairs
    contributions = {
        question: utility.compute_contributions(scores.values) for question, utility in scores.utilities.items()
    }
    rejected_rows = alignment.select_sorted_rows(~alignment.is_accepted & (alignment.score >= 0))[::-1]
    runner_up_rows = dict(zip(pairs.sources[rejected_rows].tolist(), rejected_rows.tolist(), strict=True))
    ranked_pairs = {pair for ranking in alignment.constraints.rankings.values() for pair in ranking.pairs.to_tuples()}
    reasons = []
    for row, pair in zip(alignment.accepted_rows, pairs.take(alignment.accepted_rows).to_tuples(), strict=True):
        is_equivalent = alignment.is_equivalent[row]
        runner_up = None if is_equivalent else runner_up_rows.get(pair[0])
        pair_contributions = contributions["equivalence" if is_equivalent else "subsumption"]
        gains = {
            name: contribution[row] - (0 if runner_up is None else contribution[runner_up])
            for name, contribution in pair_contributions.items()
        }
        top_measures = [
            name for name in sorted(gains, key=lambda name: -abs(gains[name]))[:3] if abs(gains[name]) >= 5e-4
        ]
        prefix = "Equivalence" if is_equivalent else "Subsumption"
        if runner_up is not None:
            prefix = f"Against “{alignment.evidence.target.labels[pairs.targets[runner_up]]}”"
        reason = f"{prefix}: {', '.join(f'{name} {gains[name]:+.3f}' for name in top_measures) or 'a tie'}."
        reasons.append(
            "Pinned." if alignment.is_pinned[row] else reason + " Ranked by the expert." * (pair in ranked_pairs)
        )
    return reasons


def build_crosswalk_table(alignment: Alignment) -> pa.Table:
    """Return the accepted pairs."""
    rows = alignment.accepted_rows
    return schemas.CROSSWALK.to_arrow(
        {
            **_build_class_columns(alignment, alignment.pairs.take(rows)),
            "relation": alignment.relations,
            "score": alignment.score[rows],
            "margin": alignment.margin[rows],
            "is_pinned": alignment.is_pinned[rows],
            "reason": _format_reasons(alignment),
        }
    )


def build_classes_table(alignment: Alignment) -> pa.Table:
    """Return both legends' classes, with the number of accepted pairs of each."""
    sides = zip(SIDES, alignment.legends, alignment.pairs.take(alignment.accepted_rows), strict=True)
    return pa.concat_tables(
        schemas.CLASSES.to_arrow(
            {
                "side": [side] * len(legend),
                "code": legend.codes,
                "label": legend.labels,
                "partners": np.bincount(class_indices, minlength=len(legend)),
            }
        )
        for side, legend, class_indices in sides
    )


def build_review_table(alignment: Alignment) -> pa.Table:
    """Return the mappings that are already ranked, with their ranks, followed by those to rank next."""
    ranks = {
        question: dict(zip(ranking.pairs.to_tuples(), ranking.ranks, strict=True))
        for question, ranking in alignment.constraints.rankings.items()
    }
    review_pairs = sorted({pair for question_ranks in ranks.values() for pair in question_ranks})
    review_pairs += alignment.pairs.take(select_review_rows(alignment)).to_tuples()
    return schemas.REVIEW.to_arrow(
        {
            **_build_class_columns(alignment, Pairs.from_tuples(review_pairs), ("label", "definition")),
            **{
                f"{question}_rank": [ranks.get(question, {}).get(pair) for pair in review_pairs]
                for question in DEFAULT_WEIGHTS
            },
        }
    )


def build_ranked_table(alignment: Alignment) -> pa.Table:
    """Return the expert's ranks with the fitted utilities and errors."""
    parts = []
    for question, ranking in alignment.constraints.rankings.items():
        fit = alignment.scores.fits[question]
        utility = fit.utility(collect_measures(alignment, alignment.comparison.find_rows(ranking.pairs)))
        columns = {"rank": ranking.ranks, "utility": utility.round(6), "error": fit.errors.round(7)}
        values = {"question": [question] * len(utility), **_build_class_columns(alignment, ranking.pairs), **columns}
        parts.append(schemas.RANKED.to_arrow(values).sort_by("rank"))
    return pa.concat_tables(parts)


def build_proposals_table(alignment: Alignment, area_overlap: AreaOverlap, rare_parcel_threshold: int) -> pa.Table:
    """Return the best supported pair of each class with fewer parcels than `rare_parcel_threshold`.

    A class with children and no parcels is only a grouping, and gets no proposal.
    """
    is_supported = has_support(alignment.evidence, alignment.pairs, alignment.scores)
    eligible_scores = np.where(is_supported | alignment.is_pinned, alignment.score, -1)
    sides = zip(
        SIDES,
        alignment.legends,
        alignment.pairs,
        (area_overlap.source_parcel_counts, area_overlap.target_parcel_counts),
        strict=True,
    )
    parts = []
    for side, legend, class_indices, parcel_counts in sides:
        is_leaf = np.array([not children for children in legend.children])
        is_rare = (parcel_counts < rare_parcel_threshold) & (is_leaf | (parcel_counts > 0))
        is_best = rank_within_groups(class_indices, eligible_scores + alignment.is_accepted) == 1
        rows = np.flatnonzero(is_rare[class_indices] & is_best & (eligible_scores >= 0))
        columns = {
            "side": [side] * len(rows),
            "parcels": parcel_counts[class_indices[rows]],
            "score": eligible_scores[rows],
        }
        parts.append(
            schemas.PROPOSALS.to_arrow({**_build_class_columns(alignment, alignment.pairs.take(rows)), **columns})
        )
    return pa.concat_tables(parts)


def build_conflicts_table(alignment: Alignment, area_overlap: AreaOverlap, rare_parcel_threshold: int) -> pa.Table:
    """Return the pairs of common classes whose names match but which share little area, except overridden pairs."""
    pairs = alignment.pairs.take(
        select_one_to_one(alignment.pairs, alignment.comparison.token_overlaps.round(5), MIN_ANCHOR_OVERLAP)
    )
    is_overridden = pairs.is_in(
        Pairs.from_union([alignment.constraints.pinned_pairs, alignment.constraints.forbidden_pairs])
    )
    has_low_overlap = (np.maximum(*area_overlap.compute_shares(pairs)) < CONFLICT_SHARE_THRESHOLD) & (
        area_overlap.get_min_parcel_counts(pairs) >= max(rare_parcel_threshold, 1)
    )
    pairs = pairs.take(has_low_overlap & ~is_overridden)
    dominant_targets = dict(area_overlap.find_largest_overlaps(1).to_tuples())
    labels = alignment.evidence.target.labels
    return schemas.CONFLICTS.to_arrow(
        {
            **_build_class_columns(alignment, pairs),
            **dict(zip(("source_share", "target_share"), area_overlap.compute_shares(pairs), strict=True)),
            "usual_target": [
                labels[dominant_targets[source]] if source in dominant_targets else None
                for source in pairs.sources.tolist()
            ],
        }
    )
