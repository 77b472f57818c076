"""The estimates of one run of `estimate`, before they are written."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from parcelwalk.core.formatting import format_percent
from parcelwalk.errors import format_names
from parcelwalk.quality.survey.estimator import BoolArray
from parcelwalk.quality.survey.measures import ClassArray, Measures, estimate_class_measures, estimate_error_matrix
from parcelwalk.quality.survey.strata import StratifiedSample
from parcelwalk.schemas.estimation import ERROR_MATRIX, STRATA, UNLISTED_STRATUM
from parcelwalk.schemas.model import Table


@dataclass
class Findings:
    """The estimates, the other tables, the warnings and the entries of `summary.json`."""

    input_name: str
    summary: dict[str, Any] = field(default_factory=dict)
    measures: Measures = field(default_factory=dict)
    tables: dict[Table, pa.Table] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add_input(self, name: str, noun: str, is_used: BoolArray, reason: str, **dropped_counts: int) -> None:
        """Record the row counts of the input `name`. A row that is not `is_used` is dropped for `reason`."""
        dropped_counts |= {reason: int((~is_used).sum())} if not is_used.all() else {}
        entry = {"name": name, "noun": noun, "used": int(is_used.sum()), "dropped": dropped_counts}
        self.summary.setdefault("inputs", []).append(entry)

    def _add_sample(self, sample: StratifiedSample, is_success: BoolArray, column: str, measure: str) -> None:
        """Describe `sample`. If units lack their `column`, warn with the range of `measure` that they leave open."""
        self.tables.setdefault(STRATA, sample.count_by_stratum())
        self.notes += [note for note in sample.format_warnings() if note not in self.notes]
        if not sample.is_observed.all():
            lower, upper = map(format_percent, sample.compute_nonresponse_bounds(is_success))
            self.notes.append(
                f"No {column} for {(~sample.is_observed).sum():,} of the {len(sample.is_observed):,} sampled units. "
                "The estimates assume that they are like the others of their stratum, as when the sheet is filled in "
                f"from the top. If they are not, the estimated {measure} could be anywhere from {lower} to {upper}."
            )

    def add_class_estimates(self, sample: StratifiedSample, mapped: ClassArray, reference: ClassArray) -> None:
        """Add the accuracies and areas, from the `mapped` and the `reference` class of each unit of `sample`."""
        self._add_sample(sample, mapped == reference, "reference class", "overall accuracy")
        self.measures |= estimate_class_measures(sample, mapped, reference)
        self.tables[ERROR_MATRIX] = estimate_error_matrix(sample, mapped, reference)
        if unmapped_classes := sorted(set(reference) - {None, *mapped}):
            self.notes.append(
                f"These reference classes are not the map_class of any row, and count as errors of the map: "
                f"{format_names(unmapped_classes, 12)}. Check their spelling."
            )

    def add_discrepancy_estimates(self, sample: StratifiedSample, is_confirmed: BoolArray) -> None:
        """Add the measures of a register and its worklist, from whether each parcel of `sample` `is_confirmed`."""
        self._add_sample(sample, is_confirmed, "decided outcome", "share of discrepant parcels")
        design, is_real = sample.design, is_confirmed[sample.is_observed]
        unlisted_strata = np.array(sample.strata["stratum"].to_pylist()) == UNLISTED_STRATUM
        listed_strata, is_unlisted = ~unlisted_strata, unlisted_strata[design.stratum_indices]
        self.measures["discrepancy_rate", None] = rate = design.estimate_ratio(is_real, ~is_real)
        self.measures["discrepancies", None] = rate.scale(design.unit_counts.sum())
        if unlisted_strata.any():
            self.measures["unlisted_discrepancies", None] = design.estimate_ratio(
                is_unlisted & is_real, is_unlisted & ~is_real, unlisted_strata, unlisted_strata
            ).scale(design.unit_counts[unlisted_strata].sum())
        if listed_strata.any():
            self.measures["worklist_precision", None] = design.estimate_ratio(
                ~is_unlisted & is_real, ~is_unlisted & ~is_real, listed_strata, listed_strata
            )
            self.measures["worklist_recall", None] = design.estimate_ratio(
                ~is_unlisted & is_real, is_unlisted & is_real, listed_strata, unlisted_strata
            )
        self.summary["unlisted_sample"] = {
            "decided": int(is_unlisted.sum()),
            "confirmed": int((is_unlisted & is_real).sum()),
        }
