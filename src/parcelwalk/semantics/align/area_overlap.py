"""The area that source and target classes share, from the cross-tabulation of a `match` result."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import sparse

from parcelwalk.core.options import SIDES
from parcelwalk.core.progress import log
from parcelwalk.crosswalk.class_lookup import Vocabulary
from parcelwalk.errors import InputError, format_names
from parcelwalk.io.write.tables import read_json, read_parquet
from parcelwalk.schemas.match import CROSSTAB
from parcelwalk.semantics.align.arrays import FloatArray, Pairs, SparseMatrix, rank_within_groups
from parcelwalk.semantics.legends.model import Legend

HALF_RELIABILITY_PARCEL_COUNT = 10
"""The parcel count at which a class's area shares have reliability 0.5."""


@dataclass(frozen=True)
class AreaOverlap:
    """Cross-tabulation weights, indexed by source and target class index.

    The per-class totals include overlap with classes that are missing from the other legend.
    """

    weights: SparseMatrix
    source_weights: FloatArray
    target_weights: FloatArray
    source_parcel_counts: FloatArray
    target_parcel_counts: FloatArray
    unknown_codes: dict[str, list[str]]
    """For each side, the codes in the cross-tabulation that are missing from the legend."""

    def compute_shares(self, pairs: Pairs) -> tuple[FloatArray, FloatArray]:
        """Return each pair's weight as a share of its source's total, and as a share of its target's total."""
        pair_weights = self.weights[pairs.sources, pairs.targets] if len(pairs.sources) else np.zeros(0)
        return (
            pair_weights / np.maximum(self.source_weights[pairs.sources], 1e-300),
            pair_weights / np.maximum(self.target_weights[pairs.targets], 1e-300),
        )

    def get_min_parcel_counts(self, pairs: Pairs) -> FloatArray:
        """Return the sample size of each pair: the parcel count of its rarer class."""
        return np.minimum(self.source_parcel_counts[pairs.sources], self.target_parcel_counts[pairs.targets])

    def find_largest_overlaps(self, count: int) -> Pairs:
        """Return the `count` pairs with the largest weight for each source class."""
        cells = self.weights.tocoo()
        return Pairs(cells.row, cells.col).take(rank_within_groups(cells.row, cells.data) <= count)


def compute_reliability(parcel_counts: FloatArray) -> FloatArray:
    """Return the reliability, from 0 to 1, of shares estimated from `parcel_counts` parcels."""
    return parcel_counts / (parcel_counts + HALF_RELIABILITY_PARCEL_COUNT)


def build_class_lookup(legend: Legend) -> Vocabulary:
    """Return a lookup that resolves references to the classes of `legend` by code, or else by label."""
    labels = {code: {"label": label} for code, label in zip(legend.codes, legend.labels, strict=True)}
    return Vocabulary(set(legend.codes), legend.is_code_numeric, labels, has_legend=True)


def read_area_overlap(match_directory: Path, source: Legend, target: Legend) -> AreaOverlap:
    """Return the cross-tabulation in `match_directory`, indexed by the classes of `source` and `target`.

    Raise `InputError` if a legend has none of its side's classes.
    """
    if not (match_directory / "crosstab.parquet").is_file():
        raise InputError(f"{match_directory} has no crosstab.parquet. --overlap takes the --out directory of match.")
    table = read_parquet(match_directory, CROSSTAB)
    summary = read_json(match_directory / "summary.json") if (match_directory / "summary.json").is_file() else {}
    weights, parcel_counts = table["weight"].to_numpy(), table["parcels"].to_numpy()
    indices_by_side, totals = [], []
    unknown_codes: dict[str, list[str]] = {}
    for side, legend in zip(SIDES, (source, target), strict=True):
        codes = table[side].to_pylist()
        normalized_codes = build_class_lookup(legend).build_code_mapping(
            sorted(set(codes)), is_numeric=summary.get(side, {}).get("is_class_numeric", False)
        )
        unknown_codes[side] = [
            code for code, legend_code in normalized_codes.items() if legend_code not in legend.code_to_index
        ]
        if len(unknown_codes[side]) == len(normalized_codes):
            raise InputError(
                f"{match_directory.name}: none of its {side} classes "
                f"({format_names(normalized_codes, 5)}) is a code of {legend.name} "
                f"({format_names(legend.codes, 5)}). "
                "Pass the legends in the same order as in the match, with the same codes."
            )
        if unknown_codes[side]:
            log.warning(
                "%s lacks these classes of %s: %s.",
                legend.name,
                match_directory.name,
                format_names(unknown_codes[side], 10),
            )
        class_indices = np.array([legend.code_to_index.get(normalized_codes[code], len(legend)) for code in codes])
        indices_by_side.append(class_indices)
        totals.append(
            [
                np.bincount(class_indices, values, len(legend) + 1)[:-1].astype(float)
                for values in (weights, parcel_counts)
            ]
        )
    matrix = sparse.csr_array((weights, indices_by_side), shape=(len(source) + 1, len(target) + 1))[:-1, :-1]
    return AreaOverlap(matrix, totals[0][0], totals[1][0], totals[0][1], totals[1][1], unknown_codes)
