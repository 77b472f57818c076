"""Collect the criteria that define a mismatch: the crosswalk, `--expect` and the overrides."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from parcelwalk.core.options import MatchOptions, is_expect_keyword
from parcelwalk.core.progress import log
from parcelwalk.core.records import Inputs, Side, Tabulation
from parcelwalk.crosswalk.class_lookup import Vocabulary
from parcelwalk.crosswalk.overrides import Overrides, read_overrides
from parcelwalk.crosswalk.pair_files import warn_unmatched_rows
from parcelwalk.errors import InputError, format_names
from parcelwalk.io.write.tables import read_json, read_parquet
from parcelwalk.korea.codes import load_land_categories, load_land_use_groups
from parcelwalk.korea.expect import DEFAULT_EXPECT, DEFAULT_EXPECT_GROUPS
from parcelwalk.match.classes import read_ingested_vocabulary, read_vocabulary
from parcelwalk.review.criteria import OUTCOME_SCHEMA, WorklistCriteria
from parcelwalk.review.ledger import read_latest_outcomes
from parcelwalk.review.rules import RuleSet, build_identity_rules, read_rules
from parcelwalk.schemas.match import CLASSES, CROSSWALK


def _read_korean_expectation(options: MatchOptions, sources: Vocabulary, targets: Vocabulary) -> RuleSet | None:
    """Return the built-in Korean rules, or None unless the legends are the official land use and category lists."""
    if not (
        load_land_use_groups().labels.keys() <= sources.labels.keys()
        and load_land_categories().labels.keys() <= targets.labels.keys()
    ):
        return None
    path = DEFAULT_EXPECT_GROUPS if options.roll_up else DEFAULT_EXPECT
    return read_rules(path, sources, targets, built_in_name="the model-drafted Korean rules")


def _resolve_expectation(options: MatchOptions, sources: Vocabulary, targets: Vocabulary) -> RuleSet | None:
    if options.expect is None:
        return _read_korean_expectation(options, sources, targets) if options.profile == "korea" else None
    keyword = options.expect if isinstance(options.expect, str) else None
    if keyword == "learned":
        return None
    if keyword == "same":
        return build_identity_rules(sources, targets)
    if keyword != "korea":
        expectation = read_rules(options.expect, sources, targets)
    elif korean_expectation := _read_korean_expectation(options, sources, targets):
        expectation = korean_expectation
    else:
        raise InputError(
            "--expect korea needs --profile korea, with the land use as source and the category as target."
        )
    return expectation


def _warn_ineffective_rules(expectation: RuleSet, sources: Vocabulary, targets: Vocabulary) -> None:
    warn_unmatched_rows(expectation.name, expectation.unmatched_rows)
    if never_allowed_codes := expectation.list_never_allowed_sources(sources.codes, targets.codes):
        log.warning(
            "%s allows no target class in the data for these source classes, so all their parcels are mismatches: %s.",
            expectation.name,
            format_names(never_allowed_codes, 12),
        )


def validate_rule_files(inputs: Inputs, options: MatchOptions, work_directory: Path) -> None:
    """Raise `InputError` for an invalid `options.expect` or `options.overrides`, before the inputs are tabulated."""
    if options.expect is None and options.overrides is None:
        return
    sources, targets = (
        read_ingested_vocabulary(side, options, work_directory) for side in (inputs.source, inputs.target)
    )
    read_overrides(options.overrides, sources, targets, warn=False)
    if _is_same_legend(options):
        if sources.codes and targets.codes:
            build_identity_rules(sources, targets, warn=False)  # raises if no class is shared
    elif expectation := _resolve_expectation(options, sources, targets):
        source_indices, target_indices = (
            {code: index for index, code in enumerate(side.codes)} for side in (sources, targets)
        )
        expectation.compute_priorities(source_indices, target_indices)  # raises for rows that conflict


def _is_same_legend(options: MatchOptions) -> bool:
    return isinstance(options.expect, str) and options.expect == "same"


def read_source_outcomes(ledger_path: Path, source: Side) -> pa.Table:
    """Return the latest outcomes at `ledger_path`, with ids spelt as in `source`. Without ids, return no rows."""
    if "key" not in source.columns or not ledger_path.exists():
        return OUTCOME_SCHEMA.empty_table()
    with pq.ParquetFile(source.path) as file:
        return read_latest_outcomes(ledger_path, file.read(["key"])["key"]).select(OUTCOME_SCHEMA.names)


def build_worklist_criteria(tabulation: Tabulation, options: MatchOptions, result_directory: Path) -> WorklistCriteria:
    """Return the mismatch criteria, from the group stage's files in `result_directory` and `options.expect`."""
    sources, targets = read_vocabulary(tabulation, "source", options), read_vocabulary(tabulation, "target", options)
    summary = read_json(result_directory / "summary.json")
    pins, forbids = (frozenset(map(tuple, summary["overrides"][name])) for name in ("pinned", "forbidden"))
    classes = read_parquet(result_directory, CLASSES).select(["side", "code", "group"]).drop_null().to_pylist()
    expectation = _resolve_expectation(options, sources, targets)
    if expectation and options.expect is not None and not is_expect_keyword(options.expect):
        _warn_ineffective_rules(expectation, sources, targets)
    return WorklistCriteria(
        sources=sources,
        targets=targets,
        overrides=Overrides(pins, forbids),
        rules=expectation,
        priority_rules=expectation or _read_korean_expectation(options, sources, targets),
        groups={(row["side"], row["code"]): row["group"] for row in classes if summary["evidence"]["has_groups"]},
        is_raster_pair=tabulation.inputs.source.kind == tabulation.inputs.target.kind == "raster",
        crosswalk={(row["source"], row["target"]) for row in read_parquet(result_directory, CROSSWALK).to_pylist()},
    )
