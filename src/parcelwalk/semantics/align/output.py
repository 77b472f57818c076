"""Write an alignment's output files, except the report."""

from collections import Counter
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from parcelwalk.core.options import SIDES
from parcelwalk.crosswalk.exports import write_exports
from parcelwalk.io.write.tables import write_csv, write_json
from parcelwalk.schemas.match import FORMAT_VERSION
from parcelwalk.semantics.align import tables
from parcelwalk.semantics.align.oaei import write_alignment
from parcelwalk.semantics.align.pipeline import Alignment
from parcelwalk.semantics.align.properties import find_equivalent_properties
from parcelwalk.semantics.align.uta import Utility

_OPTIONAL_TABLES = ("proposals", "conflicts", "properties")


def _serialize_curves(utility: Utility) -> dict[str, list[list[float]]]:
    return {name: [axis.round(6).tolist() for axis in utility.curves[name]] for name in utility.weights}


def _summarize_rankings(alignment: Alignment, ranked_table: pa.Table) -> dict[str, Any]:
    inconsistent_rows = [row for row in ranked_table.to_pylist() if row["error"]]
    return {
        question: {
            "mappings": len(fit.errors),
            "breakpoints": fit.breakpoint_count,
            "is_consistent": fit.is_consistent,
            "kendall_tau": round(fit.tau, 4),
            "reconsider": [
                f"{row['source']} → {row['target']}" for row in inconsistent_rows if row["question"] == question
            ],
            "curves": _serialize_curves(fit.utility),
        }
        for question, fit in alignment.scores.fits.items()
    }


def _build_summary(alignment: Alignment, output_tables: dict[str, pa.Table]) -> dict[str, Any]:
    evidence = alignment.evidence
    sides = zip(SIDES, alignment.legends, alignment.pairs.take(alignment.accepted_rows), strict=True)
    return {
        "format_version": FORMAT_VERSION,
        **{
            side: {
                "name": legend.name,
                "read": len(legend) + sum(legend.dropped.values()),
                "used": len(legend),
                "dropped": dict(legend.dropped),
                "aligned": len(set(class_indices.tolist())),
                "is_class_numeric": legend.is_code_numeric,
                "only_on_ground": evidence.area_overlap.unknown_codes[side] if evidence.area_overlap else [],
            }
            for side, legend, class_indices in sides
        },
        "pairs": len(alignment.accepted_rows),
        "relations": dict(Counter(alignment.relations).most_common()),
        **{name: output_tables[name].num_rows for name in _OPTIONAL_TABLES if name in output_tables},
        "target_leaves": alignment.constraints.target_leaves,
        "model": evidence.encoder and evidence.encoder.name,
        "embedded": evidence.encoder and ("words" if evidence.is_large_and_similar else "sentences"),
        "has_wordnet": evidence.wordnet is not None,
        "not_in_english": list(evidence.non_english_names),
        "blocking": alignment.blocking_metadata,
        "equivalence_bar": round(alignment.scores.threshold, 6),
        "utilities": {question: _serialize_curves(utility) for question, utility in alignment.scores.utilities.items()},
        "rankings": _summarize_rankings(alignment, output_tables["ranked"]) if "ranked" in output_tables else {},
    }


def write_result(output_directory: Path, alignment: Alignment, *, rare_parcel_threshold: int) -> dict[str, Any]:
    """Write the tables, the exports and `summary.json` to `output_directory`, and return the summary.

    A class with fewer parcels than `rare_parcel_threshold` counts as rare in `proposals` and `conflicts`.
    """
    source, target = alignment.legends
    output_tables = {
        "candidates": tables.build_candidates_table(alignment),
        "crosswalk": tables.build_crosswalk_table(alignment),
        "classes": tables.build_classes_table(alignment),
    }
    if alignment.constraints.rankings:
        output_tables["ranked"] = tables.build_ranked_table(alignment)
    if area_overlap := alignment.evidence.area_overlap:
        output_tables["proposals"] = tables.build_proposals_table(alignment, area_overlap, rare_parcel_threshold)
        output_tables["conflicts"] = tables.build_conflicts_table(alignment, area_overlap, rare_parcel_threshold)
    if source.properties and target.properties:
        output_tables["properties"] = find_equivalent_properties(alignment)
        write_alignment(output_directory / "properties.rdf", output_tables["properties"], source, target)
    for name, table in output_tables.items():
        pq.write_table(table, output_directory / f"{name}.parquet")
    write_csv(output_directory / "review.csv", tables.build_review_table(alignment))
    sheets = {name.capitalize(): output_tables[name] for name in _OPTIONAL_TABLES if name in output_tables}
    write_exports(
        output_directory, output_tables["crosswalk"], sheets=sheets, source_name=source.name, target_name=target.name
    )
    write_alignment(output_directory / "alignment.rdf", output_tables["crosswalk"], source, target)
    summary = _build_summary(alignment, output_tables)
    write_json(output_directory / "summary.json", summary)
    return summary
