"""The stages of `match`. `run.match` calls them in order, and the refresh flow has a task for each.

They write to two directories. `work_directory` is temporary, and its contents depend only on the inputs and the
options up to tabulation. `output_directory` becomes the result. A stage may be retried after a failure.
"""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa

from parcelwalk.core.options import SIDES, MatchOptions
from parcelwalk.core.parallel import Mapper, map_sequentially
from parcelwalk.core.records import Inputs, Tabulation
from parcelwalk.crosswalk.exports import write_exports
from parcelwalk.crosswalk.overrides import read_overrides
from parcelwalk.ingest.modes import select_mode
from parcelwalk.ingest.run import ingest_sides
from parcelwalk.io.write.tables import read_json, read_parquet, write_json
from parcelwalk.match.classes import complete_classes, label_classes, load_legend_codes, read_vocabulary
from parcelwalk.match.correspondence import stages as correspondence
from parcelwalk.match.overlay.preload import preload_kernels
from parcelwalk.match.report.render import write_report
from parcelwalk.match.review_sheet import build_review_sheet
from parcelwalk.match.summary import build_summary, write_row_counts
from parcelwalk.match.tabulation import cross_tabulate
from parcelwalk.match.worklist_criteria import build_worklist_criteria, validate_rule_files
from parcelwalk.review.criteria import OUTCOME_SCHEMA
from parcelwalk.review.estimation.unlisted import write_unlisted_parcels
from parcelwalk.review.evidence.run import attach_evidence
from parcelwalk.review.evidence.sources import Evidence
from parcelwalk.review.run import write_worklist
from parcelwalk.schemas import match

_NO_OUTCOMES = OUTCOME_SCHEMA.empty_table()
_MAX_SHEET_ROWS = 20_000
"""A table with more rows is omitted from the workbook. Its Parquet file is always complete."""


def ingest_inputs(options: MatchOptions, work_directory: Path, *, characteristics: bool = False) -> Inputs:
    """Read both sides and their legends into `work_directory`, and return their description.

    If `characteristics`, also read the columns that `classify` trains on. Check suite: `INGEST`, on `work_directory`.
    """
    work_directory.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(1) as executor:
        if select_mode(options) == "overlay":
            executor.submit(preload_kernels)
        inputs = ingest_sides(
            options,
            work_directory,
            include_characteristics=characteristics,
            load_legend_codes=partial(load_legend_codes, options),
        )
    inputs = label_classes(inputs, options, work_directory)
    validate_rule_files(inputs, options, work_directory)
    return inputs


def tabulate_inputs(inputs: Inputs, work_directory: Path, mapper: Mapper = map_sequentially) -> Tabulation:
    """Pair the rows of `inputs`, running partitions through `mapper`, and return their cross-tabulation.

    Check suite: `TABULATE`, on `work_directory`.
    """
    tabulation = cross_tabulate(inputs, work_directory, mapper)
    write_row_counts(tabulation)
    return tabulation


def embed_classes(tabulation: Tabulation) -> Path:
    """Compute the spectral embedding of the classes, and return the path of its file.

    Check suite: `EMBED`, on the work directory of `tabulation`.
    """
    return correspondence.write_embedding(tabulation.crosstab_path, tabulation.work_directory)


def cluster_classes(
    tabulation: Tabulation, embedding_path: Path, options: MatchOptions, output_directory: Path
) -> Path:
    """Write the cross-tabulation and the class hierarchy to `output_directory`, and return the hierarchy's path.

    Check suite: `CLUSTER`, on `output_directory`.
    """
    shutil.copyfile(tabulation.crosstab_path, output_directory / tabulation.crosstab_path.name)
    return correspondence.write_hierarchy(
        tabulation.crosstab_path,
        embedding_path,
        output_directory,
        locations=tabulation.locations_path,
        resamples=options.resamples,
        seed=options.seed,
    )


def group_classes(tabulation: Tabulation, embedding_path: Path, options: MatchOptions, output_directory: Path) -> None:
    """Write the groups, classes, crosswalk and summary to `output_directory`. Call after `cluster_classes`.

    Check suite: `GROUP`, on `output_directory`.
    """
    sources, targets = (read_vocabulary(tabulation, side, options, paired_only=True) for side in SIDES)
    overrides = read_overrides(options.overrides, sources, targets)
    evidence = correspondence.write_groups(
        tabulation.crosstab_path,
        embedding_path,
        output_directory,
        labels={"source": tabulation.inputs.source.labels, "target": tabulation.inputs.target.labels},
        locations=tabulation.locations_path,
        pins=overrides.pins,
        forbids=overrides.forbids,
        f_threshold=options.f_threshold,
        resamples=options.resamples,
        seed=options.seed,
    )
    complete_classes(tabulation, output_directory)
    write_json(output_directory / "summary.json", build_summary(tabulation, options, evidence, overrides))


def list_mismatches(
    tabulation: Tabulation,
    options: MatchOptions,
    output_directory: Path,
    *,
    outcomes: pa.Table = _NO_OUTCOMES,
    evidence: Evidence,
    predictions_path: Path | None = None,
) -> None:
    """Write the worklist to `output_directory`, and add its totals to the summary.

    `outcomes`, with the columns of `OUTCOME_SCHEMA`, and `predictions_path`, the `predictions.parquet` of a
    classification of the same parcels, inform the scores. `evidence` is the opened `options.evidence`, whose
    predictions take precedence.
    Check suites: `RESULT` and, against a previous release, `DRIFT`, on `output_directory`.
    """
    criteria = build_worklist_criteria(tabulation, options, output_directory)
    criteria = replace(criteria, outcomes=outcomes, predictions_path=evidence.predictions_path or predictions_path)
    totals = write_worklist(tabulation, criteria, output_directory)
    totals["evidence"] = attach_evidence(evidence, tabulation.inputs, output_directory)
    write_json(output_directory / "summary.json", read_json(output_directory / "summary.json") | {"mismatches": totals})
    write_unlisted_parcels(tabulation, output_directory)


def write_report_and_exports(output_directory: Path) -> None:
    """Write the exports and `report.html` from the files in `output_directory`, including `checks.json`."""
    summary = read_json(output_directory / "summary.json")
    tables = {
        "Groups": match.GROUPS,
        "Classes": match.CLASSES,
        "Mismatches by pair": match.MISMATCH_PAIRS,
        "Districts": match.DISTRICTS,
        "Cross-tabulation": match.CROSSTAB,
    }
    sheets = {
        title: read_parquet(output_directory, schema)
        for title, schema in tables.items()
        if (output_directory / f"{schema.name}.parquet").exists()
    }
    sheets = {"Review": build_review_sheet(output_directory, summary["overrides"]), **sheets}
    sheets["Classes"] = sheets["Classes"].drop_columns("embedding")
    write_exports(
        output_directory,
        read_parquet(output_directory, match.CROSSWALK),
        sheets={title: sheet for title, sheet in sheets.items() if sheet.num_rows <= _MAX_SHEET_ROWS},
        source_name=summary["source"]["class_column"] or summary["source"]["name"],
        target_name=summary["target"]["class_column"] or summary["target"]["name"],
    )
    write_report(output_directory)
