"""Score the parcels that may be mismatches, and select those to list."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import expit

from parcelwalk.core.records import Inputs
from parcelwalk.io import database
from parcelwalk.review.pair_assessment import BoolArray, PairAssessment
from parcelwalk.review.scoring.context_model import to_log_odds
from parcelwalk.review.scoring.error_model import FloatArray, IntArray
from parcelwalk.review.scoring.neighbourhoods import NEIGHBOUR_COUNT, ContextEvidence, compute_context_evidence
from parcelwalk.review.scoring.outcomes import fit_outcome_shifts

MIN_PART_SHARE = 0.2
"""In an overlay of polygons, a parcel is judged on its largest part, and on each other part of at least this share."""

_FULL_PART_SHARE = 0.5
"""Below this share of the parcel, a part's score is reduced in proportion."""
_MIN_CANDIDATE_SCORE = 0.05
"""Below this score of its pair, a parcel is not listed for its context."""
_MAX_CANDIDATE_COUNT = 200_000
"""The most parcels of unlisted pairs whose context is examined. The pairs of the highest scores come first."""
_NO_PREDICTIONS = pa.schema({"key": pa.string(), "predicted": pa.string()}).empty_table()


def _select_candidate_pairs(assessment: PairAssessment, has_context: bool) -> BoolArray:
    """Return whether each pair's parcels may be listed, by their context or by the outcomes of others."""
    is_candidate = assessment.is_listed
    if has_context or assessment.criteria.outcomes.num_rows:
        indices = np.flatnonzero(assessment.is_scored & ~is_candidate & (assessment.scores >= _MIN_CANDIDATE_SCORE))
        indices = indices[np.argsort(-assessment.scores[indices], kind="stable")]
        is_candidate[indices[np.cumsum(assessment.counts.counts[indices]) <= _MAX_CANDIDATE_COUNT]] = True
    return is_candidate


def _describe_parcels(
    is_scored: BoolArray, same_pair_counts: IntArray, shares: FloatArray, is_confirmed: BoolArray
) -> pa.Array:
    """Return the sentences that follow the pair's reason. A rule's reason stands alone."""
    neighbour_sentences = [
        f" None of the {NEIGHBOUR_COUNT} nearest parcels has this pair.",
        f" One of the {NEIGHBOUR_COUNT} nearest parcels has this pair too.",
        *(
            f" {count} of the {NEIGHBOUR_COUNT} nearest parcels have this pair too."
            for count in range(2, NEIGHBOUR_COUNT + 1)
        ),
    ]
    share_sentences = [f" It covers {percent}% of the parcel." for percent in range(101)]
    sentences = (
        pa.array(neighbour_sentences).take(pa.array(same_pair_counts, mask=same_pair_counts < 0)),
        pa.array(share_sentences).take(pa.array(np.rint(100 * shares).astype(int), mask=shares >= 0.95)),
        pc.if_else(is_confirmed, " A visit confirmed it.", ""),
    )
    return pc.if_else(is_scored, pc.binary_join_element_wise(*sentences, "", null_handling="replace"), "")


def _list_lapsed_visits(outcomes: pa.Table, class_pairs: pa.Table, outcome: str, current_pairs: IntArray) -> IntArray:
    """Return the pair of each visit with `outcome` whose parcel has changed since. `current_pairs` has the others'.

    Confirmed parcels get corrected and dismissed ones do not, so a fit without these would understate every score.
    """
    if not outcomes.num_rows:
        return current_pairs[:0]
    visits = outcomes.filter(pc.field("outcome") == outcome).join(class_pairs, ["source", "target"], join_type="inner")
    visit_counts, current_counts = (
        np.bincount(indices, minlength=class_pairs.num_rows) for indices in (visits["pair"].to_numpy(), current_pairs)
    )
    return np.repeat(np.arange(class_pairs.num_rows), np.maximum(visit_counts - current_counts, 0))


def select_parcels(
    connection: database.Connection, assessment: PairAssessment, inputs: Inputs, position_side: str | None
) -> pa.Table:
    """Return the listed parts of parcels: `source_row, target_row, pair, weight, share, score, priority, detail`.

    `connection` has the views `pairs`, `source_rows` and `positions`, whose rows are those of `position_side`.
    `detail` is the text that follows the pair's reason.
    """
    criteria, is_overlay = assessment.criteria, inputs.mode == "overlay"
    has_context = bool(assessment.error_rate and (position_side or criteria.predictions_path))
    class_pairs = assessment.cells.select(["source", "target"])
    class_pairs = class_pairs.append_column("pair", pa.array(np.arange(class_pairs.num_rows)))
    is_candidate = _select_candidate_pairs(assessment, has_context)
    connection.register("class_pairs", class_pairs.append_column("is_candidate", pa.array(is_candidate)))
    connection.register("outcomes", criteria.outcomes)
    has_parts = is_overlay and inputs.source.kind == inputs.target.kind == "polygons"
    candidates = database.execute_query(
        connection, "review/candidates", has_parts=has_parts, min_part_share=MIN_PART_SHARE
    ).to_arrow_table()
    rows, pairs, shares = (candidates[name].to_numpy() for name in ("source_row", "pair", "share"))

    context = ContextEvidence(np.zeros(len(rows)), np.full(len(rows), -1))
    if has_context and assessment.error_rate and len(rows):
        if criteria.predictions_path:
            database.create_views(connection, predictions=criteria.predictions_path)
        else:
            connection.register("predictions", _NO_PREDICTIONS)
        parcels = database.execute_query(connection, "review/population", is_target=position_side == "target")
        context = compute_context_evidence(
            parcels.to_arrow_table(), assessment.counts, assessment.model_scores, assessment.error_rate, rows, pairs
        )
    scores = expit(to_log_odds(assessment.scores)[pairs] + context.shifts) * np.minimum(1, shares / _FULL_PART_SHARE)

    is_confirmed, is_dismissed = (
        pc.equal(candidates["outcome"], outcome).fill_null(False).to_numpy() for outcome in ("confirmed", "dismissed")
    )
    is_decided, log_odds = is_confirmed | is_dismissed, to_log_odds(scores, limit=np.inf)
    lapsed_confirmed = _list_lapsed_visits(criteria.outcomes, class_pairs, "confirmed", pairs[is_confirmed])
    lapsed_dismissed = _list_lapsed_visits(criteria.outcomes, class_pairs, "dismissed", pairs[is_dismissed])
    lapsed_pairs = np.concatenate([lapsed_confirmed, lapsed_dismissed])
    pair_shifts, overall_shift = fit_outcome_shifts(
        np.concatenate([pairs[is_decided], lapsed_pairs]),
        np.concatenate([log_odds[is_decided], to_log_odds(assessment.scores[lapsed_pairs], limit=np.inf)]),
        np.concatenate([is_confirmed[is_decided], np.ones(len(lapsed_confirmed)), np.zeros(len(lapsed_dismissed))]),
        class_pairs.num_rows,
    )
    # The overall shift calibrates the scores to the office's confirmation rate. It changes no order, and lists nothing.
    is_above_threshold = expit(log_odds + np.where(is_decided, 0, pair_shifts[pairs])) >= assessment.threshold
    scores = np.where(is_confirmed, 1, expit(log_odds + pair_shifts[pairs] + overall_shift)).round(4)
    is_listed = assessment.is_forbidden[pairs] | ((assessment.is_scored & is_candidate)[pairs] & is_above_threshold)
    is_listed |= is_confirmed & ~assessment.is_pinned[pairs]
    details = _describe_parcels(~assessment.is_forbidden[pairs], context.same_pair_counts, shares, is_confirmed)
    columns = {name: candidates[name] for name in ("source_row", "target_row", "pair", "weight", "share")}
    columns |= {"score": scores, "priority": assessment.get_priorities(pairs, scores), "detail": details}
    return pa.table(columns).filter(is_listed)
