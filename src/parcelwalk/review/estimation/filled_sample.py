"""Estimates from a sample file in which reference classes or outcomes were filled in."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from parcelwalk.core.options import Source
from parcelwalk.errors import InputError, format_names
from parcelwalk.io.read.codes import normalize_codes, to_codes
from parcelwalk.io.read.loading import LoadedTable, read_table
from parcelwalk.io.read.numbers import parse_numbers
from parcelwalk.quality.survey.estimator import FloatArray
from parcelwalk.quality.survey.measures import ClassArray
from parcelwalk.quality.survey.strata import StratifiedSample, index_strata
from parcelwalk.review.estimation.findings import Findings
from parcelwalk.review.field_sheets.translations import LANGUAGES, get_heading, parse_outcome
from parcelwalk.schemas.inspections import OUTCOMES

_COLUMN_NAMES = ("stratum", "map_class", "reference_class", "outcome", "area_m2", "target_label", "key", "key_backup")


def _read_sample(source: Source) -> LoadedTable:
    """Read the columns of the sample at `source`, under their English names."""
    headings = {get_heading(name, language): name for language in LANGUAGES for name in _COLUMN_NAMES}
    loaded = read_table(source, [], optional=list(headings))
    columns = {headings.get(name, name): loaded.table[name] for name in reversed(loaded.table.column_names)}
    if "stratum" not in columns:
        raise InputError(f"{loaded.name} has no column stratum. A sample has stratum, map_class and reference_class.")
    if "key_backup" in columns:  # A spreadsheet may have rounded `key`.
        columns["key"] = columns.pop("key_backup")
    return replace(loaded, table=pa.table(columns))


def _read_texts(loaded: LoadedTable, name: str) -> list[str | None]:
    if name not in loaded.table.column_names:
        return [None] * loaded.table.num_rows
    texts: list[str | None] = to_codes(loaded.table[name], column_label=f"{loaded.name}: {name}").to_pylist()
    return texts


def _resolve_classes(texts: list[str | None], aliases: Iterable[tuple[str | None, str | None]]) -> ClassArray:
    """Return the class of each of `texts`, given `aliases` as (spelling, class). An unknown text is unchanged.

    Letter case and leading zeros are ignored where only one class matches.
    """
    classes_by_spelling = defaultdict(set)
    for spelling, name in aliases:
        if spelling and name:
            classes_by_spelling[spelling.casefold()].add(name)
    known_classes = set().union(*classes_by_spelling.values())
    resolved = []
    for text in normalize_codes(pa.array(texts, pa.string()), known_classes, is_numeric=True).to_pylist():
        matches = classes_by_spelling.get((text or "").casefold(), set())
        resolved.append(next(iter(matches)) if len(matches) == 1 and text not in known_classes else text)
    return np.array(resolved, object)


def _read_classes(loaded: LoadedTable, strata: pa.Table) -> tuple[ClassArray, ClassArray]:
    """Return the map class and the reference class of each row. A reference class may be given by its label."""
    stratum_names = strata["stratum"].to_pylist()
    mapped = _resolve_classes(_read_texts(loaded, "map_class"), zip(stratum_names, stratum_names, strict=True))
    aliases = [*zip(mapped, mapped, strict=True), *zip(_read_texts(loaded, "target_label"), mapped, strict=True)]
    reference = _resolve_classes(_read_texts(loaded, "reference_class"), aliases)
    if len(row_indices := np.flatnonzero(reference.astype(bool) & ~mapped.astype(bool))):
        raise InputError(
            f"{loaded.name}: map_class is blank in the data rows {format_names(row_indices + 1, 8)}. "
            "Fill in the class that the map gives each unit."
        )
    return mapped, reference


def _read_outcomes(loaded: LoadedTable) -> ClassArray:
    texts = _read_texts(loaded, "outcome")
    if unknown_texts := sorted({text for text in texts if text and not parse_outcome(text)}):
        raise InputError(
            f"{loaded.name}: unknown outcome {format_names(unknown_texts, 8)}. Choose from: {format_names(OUTCOMES)}."
        )
    return np.array([parse_outcome(text or "") for text in texts], object)


def _read_areas(loaded: LoadedTable, strata: pa.Table) -> FloatArray | None:
    """Return the area of each row, or None unless both the sample and `strata` have areas."""
    if "area_m2" not in set(loaded.table.column_names) & set(strata.column_names):
        return None
    areas = parse_numbers(loaded.table["area_m2"], f"{loaded.name}: area_m2", separator=loaded.separator)
    values: FloatArray = areas.to_numpy(zero_copy_only=False)
    if len(row_indices := np.flatnonzero(~(np.isfinite(values) & (values > 0)))):
        raise InputError(
            f"{loaded.name}: area_m2 must be above 0, and is not in the data rows {format_names(row_indices + 1, 8)}. "
            "Fill it in, or remove the column if all units have the same area."
        )
    return values


def estimate_from_sample(source: Source, strata: pa.Table) -> Findings:
    """Return the findings of the sample at `source`, whose `STRATA` table is `strata`."""
    loaded = _read_sample(source)
    if repeated_keys := [key for key, count in Counter(_read_texts(loaded, "key")).items() if key and count > 1]:
        raise InputError(
            f"{loaded.name} has more than one row for the key {format_names(repeated_keys, 8)}. Keep one row per unit."
        )
    stratum_indices = index_strata(strata, loaded.table["stratum"], loaded.name)
    (mapped, reference), outcomes = _read_classes(loaded, strata), _read_outcomes(loaded)
    has_reference, is_decided = reference.astype(bool), (outcomes == "confirmed") | (outcomes == "dismissed")
    if not (has_reference | is_decided).any():
        raise InputError(f"{loaded.name}: no row has a reference_class or a decided outcome. Fill in the sample first.")
    findings = Findings(loaded.name)
    if is_decided.any():
        counted_strata = strata.select(["stratum", "unit_count"])
        sample = StratifiedSample(counted_strata, stratum_indices, is_decided)
        findings.add_discrepancy_estimates(sample, outcomes == "confirmed")
    if has_reference.any():
        sample = StratifiedSample(strata, stratum_indices, has_reference, _read_areas(loaded, strata))
        findings.add_class_estimates(sample, mapped, reference)
    findings.add_input(f"Sample {loaded.name}", "row", has_reference | is_decided, "not observed", **loaded.dropped)
    return findings
