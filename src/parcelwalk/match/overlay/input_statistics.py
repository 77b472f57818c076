"""Row counts and area totals of a vector side after an overlay."""

from collections.abc import Iterable, Sequence

import numpy as np

from parcelwalk.core.records import RowCounts, Side
from parcelwalk.geometry.arrays import BoolArray, IntArray
from parcelwalk.match.overlay.chunks import Chunk
from parcelwalk.match.overlay.tiles import TileResult


def compute_layer_statistics(
    side: Side, chunks: Sequence[Chunk], results: Sequence[TileResult], has_points: bool
) -> RowCounts:
    """Return the statistics of `side` from all `chunks` and tile `results`. If `has_points`, polygons are sized in
    rows.

    A row with several classes is counted once, under the first status that any of them has: used, no overlap, or
    dropped.
    """
    side_chunks = [chunk for chunk in chunks if chunk.side.side == side.side]
    rows_by_status = {
        "used": [result.matched_rows[side.side] for result in results],
        "no overlap": [chunk.rows for chunk in side_chunks],
    }
    rows_by_status |= {
        reason: [chunk.dropped_rows[reason] for chunk in side_chunks] for reason in side_chunks[0].dropped_rows
    }
    is_seen = np.zeros(
        max(int(rows.max(initial=0)) for row_arrays in rows_by_status.values() for rows in row_arrays) + 1, bool
    )
    counts = {status: _count_new_rows(is_seen, row_arrays) for status, row_arrays in rows_by_status.items()}
    used_count = counts.pop("used")
    dropped = {
        reason: side.dropped_counts.get(reason, 0) + counts.get(reason, 0) for reason in [*side.dropped_counts, *counts]
    }
    size = sum(chunk.size for chunk in side_chunks) - sum(result.duplicate_size[side.side] for result in results)
    matched = sum(result.shared_size for result in results)
    metadata: dict[str, float] = {}
    if side.kind == "polygons":
        metadata["repaired"] = _count_new_rows(np.zeros_like(is_seen), (chunk.repaired_rows for chunk in side_chunks))
        metadata["covered_twice_m2"] = round(max(sum(result.overlapped_m2[side.side] for result in results), 0.0), 2)
        if has_points:
            size, matched = used_count + counts["no overlap"], used_count
        else:
            metadata["alone_m2"] = round(max(size - matched, 0.0), 2)
    return RowCounts(
        read_count=side.read_count,
        used_count=used_count,
        dropped_counts={reason: count for reason, count in dropped.items() if count},
        size=size,
        matched_size=min(matched, size),
        metadata=metadata,
    )


def _count_new_rows(is_seen: BoolArray, row_arrays: Iterable[IntArray]) -> int:
    """Set `is_seen` for the rows in `row_arrays`, and return how many were not yet set."""
    previous_count = np.count_nonzero(is_seen)
    for rows in row_arrays:
        is_seen[rows] = True
    return int(np.count_nonzero(is_seen) - previous_count)
