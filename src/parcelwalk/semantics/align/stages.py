"""Run an alignment and write its output, for the `align` command and for the align stage of a refresh."""

from pathlib import Path
from typing import Any

from parcelwalk.core.options import SIDES, MatchOptions, Source
from parcelwalk.core.progress import log_step
from parcelwalk.crosswalk.class_lookup import Vocabulary
from parcelwalk.crosswalk.overrides import Overrides, read_overrides
from parcelwalk.crosswalk.stored import resolve_result_directory
from parcelwalk.io.write.tables import read_json, read_parquet
from parcelwalk.quality.evaluation import enforce_checks, evaluate_checks, write_checks
from parcelwalk.quality.metrics import measure_suite
from parcelwalk.schemas.align import SUITE
from parcelwalk.schemas.match import CLASSES
from parcelwalk.semantics.align.area_overlap import build_class_lookup, read_area_overlap
from parcelwalk.semantics.align.arrays import FloatArray, Pairs
from parcelwalk.semantics.align.comparison import Evidence
from parcelwalk.semantics.align.languages import PreparedLegends, prepare_legends
from parcelwalk.semantics.align.output import write_result
from parcelwalk.semantics.align.pipeline import Constraints, align_legends
from parcelwalk.semantics.align.ranking import read_rankings
from parcelwalk.semantics.align.report import write_report
from parcelwalk.semantics.align.settings import AlignOptions, AlignSettings
from parcelwalk.semantics.legends.model import Concept, Legend
from parcelwalk.semantics.legends.read import read_legend


def _index_overrides(overrides: Overrides, source: Legend, target: Legend) -> tuple[Pairs, Pairs]:
    pinned_pairs, forbidden_pairs = (
        Pairs.from_tuples(
            sorted(
                (source.code_to_index[source_code], target.code_to_index[target_code])
                for source_code, target_code in code_pairs
            )
        )
        for code_pairs in (overrides.pins, overrides.forbids)
    )
    return pinned_pairs, forbidden_pairs


def run_alignment(
    output_directory: Path,
    prepared: PreparedLegends,
    affordances: FloatArray | None,
    overrides: Overrides,
    options: AlignOptions,
) -> None:
    """Align the `prepared` legends, and write the tables, the checks and the report to `output_directory`."""
    legends = prepared.source, prepared.target
    pinned_pairs, forbidden_pairs = _index_overrides(overrides, *legends)
    constraints = Constraints(
        target_leaves=options.target_leaves,
        blocking=options.blocking,
        pinned_pairs=pinned_pairs,
        forbidden_pairs=forbidden_pairs,
        rankings={} if options.ranking is None else read_rankings(options.ranking, legends),
    )
    area_overlap = (
        None if options.overlap is None else read_area_overlap(resolve_result_directory(options.overlap), *legends)
    )
    alignment = align_legends(
        Evidence(**prepared._asdict(), area_overlap=area_overlap, affordances=affordances), constraints
    )
    with log_step("Writing the report"):
        write_result(output_directory, alignment, rare_parcel_threshold=AlignSettings.rare_parcels)
        check_records = evaluate_checks(measure_suite(SUITE, output_directory))
        write_checks(output_directory, check_records)
        enforce_checks(check_records, enforce_gates=False)
        write_report(output_directory)


def _build_release_legend(
    side: str, class_rows: list[dict[str, Any]], legend_source: Source | None, is_numeric: bool
) -> Legend:
    """Return a legend of the delivery's `class_rows` and the classes in `legend_source`, with the delivery's codes."""
    concepts = {row["code"]: Concept(code=row["code"], label=row["label"]) for row in class_rows}
    english_labels = {row["code"]: row.get("label_en") or "" for row in class_rows}
    name = f"the {side} legend"
    if legend_source is not None:
        legend = read_legend(legend_source)
        normalized_codes = Vocabulary(set(concepts), is_numeric).build_code_mapping(
            legend.codes, is_numeric=legend.is_code_numeric
        )
        codes, name = [normalized_codes[code] for code in legend.codes], legend.name
        english_labels |= {code: label for code, label in zip(codes, legend.labels_en, strict=False) if label}
        for index, code in enumerate(codes):
            concepts[code] = Concept(
                code=code,
                label=legend.labels[index],
                definition=legend.definitions[index],
                synonyms=legend.synonyms[index],
                parents=[codes[linked_index] for linked_index in legend.parents[index]],
                related=[codes[linked_index] for linked_index in legend.related[index]],
            )
    labels_en = [english_labels.get(code, "") for code in concepts]
    return Legend.from_concepts(name, concepts.values(), labels_en=labels_en, is_code_numeric=is_numeric)


def align_release(
    match_directory: Path, output_directory: Path, *, options: MatchOptions, settings: AlignSettings
) -> dict[str, Any]:
    """Align the classes of the result in `match_directory`, and write an `align` result to `output_directory`.

    `options` supplies the legends and overrides, and `settings` the language resources. Return the counts of `pairs`,
    `proposals` and `conflicts`. If the stage is disabled or a side has no labels, write nothing, and return the reason
    under `skipped`.
    """
    if not settings.enabled:
        return {"skipped": "it is switched off"}
    rows = read_parquet(match_directory, CLASSES).to_pylist()
    summary = read_json(match_directory / "summary.json") if (match_directory / "summary.json").is_file() else {}
    legends = []
    for side in SIDES:
        class_rows = [row for row in rows if row["side"] == side]
        if (
            all(row["label"] == row["code"] and not row.get("label_en") for row in class_rows)
            and options.get_side(side).legend is None
        ):
            return {"skipped": f"the {side} classes have no labels: set {side}_legend"}
        is_numeric = summary.get(side, {}).get("is_class_numeric", False)
        legends.append(_build_release_legend(side, class_rows, options.get_side(side).legend, is_numeric))
    source, target = legends
    area_overlap = read_area_overlap(match_directory, source, target)
    # The match stage has validated the file and reported its unmatched rows, against the complete legends.
    overrides = read_overrides(
        options.overrides, build_class_lookup(source), build_class_lookup(target), validate=False, warn=False
    )
    pinned_pairs, forbidden_pairs = _index_overrides(overrides, source, target)
    uses_parents = any(
        parcel_count and children
        for parcel_count, children in zip(area_overlap.target_parcel_counts, target.children, strict=True)
    )
    requested_resources = {"wordnet": "To do without it, set wordnet = false."} if settings.wordnet else {}
    if settings.embeddings or settings.model:
        requested_resources["model"] = "To do without it, set embeddings = false."
    prepared = prepare_legends(
        legends, requested_resources=requested_resources, model_directory=settings.model, has_other_evidence=True
    )
    constraints = Constraints(
        target_leaves=not uses_parents, pinned_pairs=pinned_pairs, forbidden_pairs=forbidden_pairs
    )
    alignment = align_legends(Evidence(**prepared._asdict(), area_overlap=area_overlap), constraints)
    output_directory.mkdir(parents=True, exist_ok=True)
    alignment_summary = write_result(output_directory, alignment, rare_parcel_threshold=settings.rare_parcels)
    write_report(output_directory)
    return {"skipped": None, **{name: alignment_summary[name] for name in ("pairs", "proposals", "conflicts")}}
