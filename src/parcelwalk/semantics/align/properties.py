"""Match the properties of two OWL ontologies by name, and by the alignment of their domains and ranges."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from parcelwalk.schemas.align import PROPERTIES
from parcelwalk.semantics.align.arrays import Pairs, find_top_columns, select_one_to_one
from parcelwalk.semantics.align.candidates import split_blocks
from parcelwalk.semantics.align.comparison import Evidence
from parcelwalk.semantics.align.measures import MIN_ANCHOR_OVERLAP
from parcelwalk.semantics.align.pipeline import CANDIDATE_COUNT, Alignment
from parcelwalk.semantics.align.words import normalize_text
from parcelwalk.semantics.legends.model import Concept, Legend, Property

EQUIVALENT_AGREEMENT, SUBSUMED_AGREEMENT, UNKNOWN_AGREEMENT, NO_AGREEMENT = 1.0, 0.75, 0.5, 0.0
"""The agreement scores of two domains, or of two ranges."""
NAME_WEIGHT = 0.6
"""The weight of token overlap in the score. Domain and range agreement has the remaining weight."""


def _build_property_legend(properties: Sequence[Property]) -> Legend:
    """Return a legend with one class per property, without leading auxiliary verbs: `has a title` matches `title`."""
    labels = (re.sub(r"^(has|have|is|was) ", "", normalize_text(owl_property.label)) for owl_property in properties)
    return Legend.from_concepts(
        "",
        (Concept(code=owl_property.code, label=label) for owl_property, label in zip(properties, labels, strict=True)),
    )


def _has_inverse_label(owl_property: Property) -> bool:
    """Return True for a label such as `author of` or `reviewed by`, the inverses of `has author` and `reviews`."""
    return normalize_text(owl_property.label).endswith((" of", " by"))


class _ClassAgreement:
    """Scores the agreement of two domains or two ranges, using the class alignment."""

    def __init__(self, alignment: Alignment) -> None:
        self.legends = alignment.legends
        self.equivalents = set(alignment.pairs.take(alignment.is_equivalent).to_tuples())
        self.targets_by_source: dict[int, set[int]] = defaultdict(set)
        for source_index, target_index in alignment.pairs.take(alignment.accepted_rows).to_tuples():
            self.targets_by_source[source_index].add(target_index)
        self.ancestors = [graph.ancestors.tolil().rows for graph in alignment.evidence.graphs]

    def _score_class_pair(self, source_index: int, target_index: int) -> float:
        if (source_index, target_index) in self.equivalents:
            return EQUIVALENT_AGREEMENT
        is_subsumed = any(
            target_index in self.targets_by_source[ancestor] for ancestor in self.ancestors[0][source_index]
        )
        return (
            SUBSUMED_AGREEMENT
            if is_subsumed or self.targets_by_source[source_index].intersection(self.ancestors[1][target_index])
            else NO_AGREEMENT
        )

    def compute_agreement(self, source_codes: Sequence[str], target_codes: Sequence[str]) -> float:
        source, target = self.legends
        return max(
            (
                self._score_class_pair(source.code_to_index[source_code], target.code_to_index[target_code])
                for source_code in source_codes
                for target_code in target_codes
            ),
            default=UNKNOWN_AGREEMENT,
        )


def _match_properties(
    alignment: Alignment, source_properties: Sequence[Property], target_properties: Sequence[Property]
) -> list[dict[str, Any]]:
    name_index = Evidence(
        source=_build_property_legend(source_properties),
        target=_build_property_legend(target_properties),
        wordnet=alignment.evidence.wordnet,
    ).name_index
    class_agreement, rows, index_pairs = _ClassAgreement(alignment), [], []
    for sources, targets in split_blocks([(np.arange(len(source_properties)), np.arange(len(target_properties)))]):
        overlaps = name_index.compute_overlap_matrix(sources, targets).round(5)
        for row, column in find_top_columns(overlaps, CANDIDATE_COUNT).to_tuples():
            if (token_overlap := float(overlaps[row, column])) < MIN_ANCHOR_OVERLAP:
                continue
            source, target = source_properties[sources[row]], target_properties[column]
            agreements = (
                class_agreement.compute_agreement(source.domain, target.domain),
                class_agreement.compute_agreement(source.range, target.range),
            )
            is_inverse = _has_inverse_label(source) != _has_inverse_label(target) and (
                min(agreements) < EQUIVALENT_AGREEMENT or source.domain == source.range
            )
            if NO_AGREEMENT not in agreements and not is_inverse:
                index_pairs.append((sources[row], column))
                pair = {
                    "source": source.code,
                    "source_label": source.label,
                    "target": target.code,
                    "target_label": target.label,
                }
                score = round(NAME_WEIGHT * token_overlap + (1 - NAME_WEIGHT) * sum(agreements) / 2, 5)
                rows.append(
                    pair | {"kind": source.kind, "score": score, "domain": agreements[0], "range": agreements[1]}
                )
    if not rows:
        return []
    is_selected = select_one_to_one(Pairs.from_tuples(index_pairs), np.array([row["score"] for row in rows]), 0)
    return [rows[index] for index in np.flatnonzero(is_selected)]


def find_equivalent_properties(alignment: Alignment) -> pa.Table:
    """Return the `properties` table: one-to-one matches among object properties, and among data properties."""
    rows = []
    for kind in ("object", "data"):
        source_properties, target_properties = (
            [owl_property for owl_property in legend.properties if owl_property.kind == kind]
            for legend in alignment.legends
        )
        rows += (
            _match_properties(alignment, source_properties, target_properties)
            if source_properties and target_properties
            else []
        )
    rows = [row | {"relation": "equivalent"} for row in rows]
    return PROPERTIES.to_arrow({column.name: [row[column.name] for row in rows] for column in PROPERTIES.columns})
