"""Candidate search: shortlist the plausible targets of each source. This is the only step that visits all pairs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from parcelwalk.core.progress import track_progress
from parcelwalk.semantics.align.arrays import FloatArray, IntArray, Pairs, find_top_columns
from parcelwalk.semantics.align.comparison import Evidence

TEXT_CANDIDATE_COUNT, NAME_CANDIDATE_COUNT = 30, 10
"""The number of targets shortlisted per source by text similarity, and by token overlap."""
CLASS_WEIGHT = 0.4
"""The weight of class-to-class similarity in text similarity. Family similarity has the remaining weight."""
HUBNESS_NEIGHBOUR_COUNT = 10
"""The number of nearest sources from which a target's hubness is computed."""
_MAX_BATCH_CELLS = 2_000_000

type Block = tuple[IntArray, IntArray]
"""Source indices, and the target indices to compare them with."""


@dataclass(frozen=True)
class Shortlist:
    """The candidate pairs, sorted, and the statistics that are by-products of the search."""

    pairs: Pairs
    family_similarity: FloatArray
    """For each pair, the similarity of the two classes' family vectors."""
    hubness: FloatArray
    """For each target, the average of its mean similarity to all sources and to its nearest sources."""


def compute_block_similarities(evidence: Evidence, block: Block) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the text similarity, family similarity and token overlap of `block`, each of shape (sources, targets)."""
    class_matrices, family_matrices = zip(
        *(view.compute_similarity_matrices(*block) for view in evidence.vector_spaces.values()), strict=True
    )
    class_similarity, family_similarity = (
        reduce(np.add, matrices) / len(matrices) for matrices in (class_matrices, family_matrices)
    )
    return (
        CLASS_WEIGHT * class_similarity + (1 - CLASS_WEIGHT) * family_similarity,
        family_similarity,
        evidence.name_index.compute_overlap_matrix(*block),
    )


def split_blocks(blocks: Sequence[Block]) -> Iterator[Block]:
    """Yield `blocks` split by source into batches of about `_MAX_BATCH_CELLS` pairs, to bound memory use."""
    for sources, targets in blocks:
        batch_size = max(_MAX_BATCH_CELLS // len(targets), 64)
        yield from ((sources[start : start + batch_size], targets) for start in range(0, len(sources), batch_size))


def search_candidates(evidence: Evidence, blocks: Sequence[Block], required_pairs: Pairs) -> Shortlist:
    """Return each source's most similar targets within its block, plus `required_pairs`.

    Each source must be in exactly one of `blocks`.
    """
    target_count = len(evidence.target)
    totals, counts, top_similarities = (
        np.zeros(target_count),
        np.zeros(target_count),
        np.zeros((HUBNESS_NEIGHBOUR_COUNT, target_count), np.float32),
    )
    batch_pairs, batch_family_similarities = [], []
    batches = list(split_blocks(blocks))
    for sources, targets in track_progress(batches, "Comparing classes", len(batches)):
        batch_required = required_pairs.take(np.isin(required_pairs.sources, sources))
        block_targets = targets
        targets = np.union1d(block_targets, batch_required.targets)
        similarity, family_similarity, overlap = compute_block_similarities(evidence, (sources, targets))
        is_in_block = np.isin(targets, block_targets)
        totals[block_targets] += similarity.sum(axis=0)[is_in_block]
        counts[block_targets] += len(sources)
        top_similarities[:, block_targets] = np.partition(
            np.vstack([top_similarities[:, block_targets], similarity[:, is_in_block]]),
            -HUBNESS_NEIGHBOUR_COUNT,
            axis=0,
        )[-HUBNESS_NEIGHBOUR_COUNT:]
        similarity[:, ~is_in_block] = overlap[:, ~is_in_block] = -1
        top_pairs = Pairs.from_union(
            [
                find_top_columns(similarity, TEXT_CANDIDATE_COUNT),
                find_top_columns(overlap + similarity / 10, NAME_CANDIDATE_COUNT),
            ]
        )
        local_required = Pairs(
            np.searchsorted(sources, batch_required.sources), np.searchsorted(targets, batch_required.targets)
        )
        selected = Pairs.from_union([top_pairs.take(is_in_block[top_pairs.targets]), local_required])
        batch_pairs.append(Pairs(sources[selected.sources], targets[selected.targets]))
        batch_family_similarities.append(family_similarity[selected.sources, selected.targets])
    pairs = Pairs(*map(np.concatenate, zip(*batch_pairs, strict=True)))
    order = np.argsort(pairs.keys)
    hubness = (totals / np.maximum(counts, HUBNESS_NEIGHBOUR_COUNT) + top_similarities.mean(axis=0)) / 2
    return Shortlist(pairs.take(order), np.concatenate(batch_family_similarities)[order], hubness)
