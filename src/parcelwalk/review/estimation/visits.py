"""Estimates from the inspection ledger: the share of visits that confirm, and the discrepancies still unlisted."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from parcelwalk.errors import InputError
from parcelwalk.quality.survey.estimator import Estimate
from parcelwalk.quality.survey.strata import StratifiedSample
from parcelwalk.review.estimation.findings import Findings
from parcelwalk.review.estimation.unlisted import compute_result_id
from parcelwalk.review.ledger import Entry, Subject, get_subject, read_inspections, read_sampled_parcels, select_latest
from parcelwalk.review.listing import Listing
from parcelwalk.schemas.estimation import STRATA, UNLISTED_STRATUM, VISITS
from parcelwalk.schemas.inspections import OUTCOMES

_NO_SAMPLE_NOTE = (
    "The discrepancies that are not on the worklist cannot be estimated, because no parcel of a random sample has a "
    "recorded outcome. Visits to listed parcels say nothing about the others. Draw a sample with `parcelwalk sample`, "
    "visit its parcels, and import the sheet with `parcelwalk record`."
)


def _count_outcomes(entries: Iterable[Entry]) -> dict[str, Any]:
    counts = Counter(entry["outcome"] for entry in entries)
    decided_count = counts["confirmed"] + counts["dismissed"]
    rate = counts["confirmed"] / decided_count if decided_count else None
    return {outcome: counts[outcome] for outcome in OUTCOMES} | {"confirmation_rate": rate}


def _summarize_by_pair(entries: list[Entry], listing: Listing) -> pa.Table:
    entries_by_pair = defaultdict(list)
    sources, targets = listing.build_vocabulary("source"), listing.build_vocabulary("target")
    for entry in entries:
        entries_by_pair[entry["source"], entry["target"]].append(entry)
    rows = [
        (source, target, sources.get_label(source), targets.get_label(target), *_count_outcomes(pair_entries).values())
        for (source, target), pair_entries in sorted(entries_by_pair.items(), key=lambda item: (-len(item[1]), item[0]))
    ]
    return VISITS.to_arrow(VISITS.transpose_rows(rows))


def _select_sample(sampled_parcels: list[Entry], latest_entries: Mapping[Subject, Entry]) -> list[Entry]:
    """Return the parcels of the most visited sample of the latest result that has a visited sample, or no parcel.

    A sample is visited if one of its unlisted parcels has an outcome that was recorded after the draw. Its listed
    parcels do not show that, since the worklist also sends inspectors to them.
    """
    parcels_by_sample = defaultdict(list)
    for parcel in sampled_parcels:
        parcels_by_sample[parcel["sample_id"]].append(parcel)
    visited_samples = []
    for parcels in parcels_by_sample.values():
        unlisted_parcels = [parcel for parcel in parcels if parcel["stratum"] == UNLISTED_STRATUM]
        entries = (latest_entries.get(get_subject(parcel)) for parcel in unlisted_parcels or parcels)
        if visit_count := sum(entry["recorded_at"] >= parcels[0]["drawn_at"] for entry in entries if entry):
            visited_samples.append((parcels[0]["result_id"], visit_count, parcels))
    candidates = [sample for sample in visited_samples if sample[0] == visited_samples[-1][0]]
    return max(candidates, key=lambda sample: sample[1])[2] if candidates else []


def _add_sample_estimates(findings: Findings, parcels: list[Entry], latest_entries: Mapping[Subject, Entry]) -> None:
    unit_counts = dict(sorted((parcel["stratum"], parcel["unit_count"]) for parcel in parcels))
    names = list(unit_counts)
    outcomes = np.array([latest_entries.get(get_subject(parcel), {}).get("outcome") for parcel in parcels], object)
    sample = StratifiedSample(
        STRATA.to_arrow({"stratum": names, "unit_count": list(unit_counts.values())}),
        np.array([names.index(parcel["stratum"]) for parcel in parcels]),
        (outcomes == "confirmed") | (outcomes == "dismissed"),
    )
    findings.add_discrepancy_estimates(sample, outcomes == "confirmed")
    findings.add_input(f"Sample of {parcels[0]['drawn_at'][:10]}", "parcel", sample.is_observed, "not decided")


def estimate_from_ledger(listing: Listing, ledger_path: Path, name: str) -> Findings:
    """Return the findings for `listing`, of the result `name`, from its ledger at `ledger_path`."""
    entries = read_inspections(ledger_path).to_pylist()
    if not entries:
        raise InputError(
            f"{name} has no recorded inspections in {ledger_path}. Import a returned worklist or sample with "
            "`parcelwalk record`, or pass a filled sample in place of the result."
        )
    latest_entries, sampled_parcels = select_latest(entries), read_sampled_parcels(ledger_path)
    # A parcel that a sample found is listed afterwards, so its first entry decides whether the worklist led to it.
    first_entries = {get_subject(entry): entry for entry in reversed(entries)}
    unlisted_subjects = {
        subject
        for parcel in sampled_parcels
        if parcel["stratum"] == UNLISTED_STRATUM
        and (subject := get_subject(parcel)) in first_entries
        and first_entries[subject]["recorded_at"] >= parcel["drawn_at"]
    }
    visits = [entry for subject, entry in latest_entries.items() if subject not in unlisted_subjects]
    counts = _count_outcomes(visits)
    findings = Findings(name, {"visits": counts}, tables={VISITS: _summarize_by_pair(visits, listing)})
    findings.add_input("Ledger", "inspection", np.arange(len(entries)) < len(latest_entries), "superseded")
    if counts["confirmation_rate"] is not None:
        findings.measures["confirmation_rate", None] = Estimate(counts["confirmation_rate"], *[math.nan] * 3)
    if not (parcels := _select_sample(sampled_parcels, latest_entries)):
        findings.notes.append(_NO_SAMPLE_NOTE)
        return findings
    if parcels[0]["result_id"] != compute_result_id(listing.directory):
        findings.notes.append(
            f"The result has changed since the sample was drawn on {parcels[0]['drawn_at'][:10]}. The estimates "
            "describe the records and the worklist of that day."
        )
    _add_sample_estimates(findings, parcels, latest_entries)
    return findings
