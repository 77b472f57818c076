"""The strata table, and a sample that is validated against it."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from parcelwalk.core.formatting import format_count, format_percent
from parcelwalk.core.options import Source
from parcelwalk.errors import InputError, format_names
from parcelwalk.io.read.codes import normalize_codes, to_codes
from parcelwalk.io.read.loading import read_table
from parcelwalk.io.read.numbers import parse_numbers
from parcelwalk.quality.survey.estimator import BoolArray, Design, FloatArray
from parcelwalk.schemas.estimation import STRATA

_MIN_RECOMMENDED_COUNT = 10


def get_strata_path(sample_path: str | os.PathLike[str]) -> Path:
    """Return the path at which `sample` writes the strata table of `sample_path`."""
    return Path(sample_path).with_name(f"{Path(sample_path).stem}.strata.csv")


def find_strata_file(sample: Source) -> Path | None:
    """Return the strata table beside `sample`, or None if it has none."""
    is_found = isinstance(sample, str | os.PathLike) and Path(sample).is_file() and get_strata_path(sample).is_file()
    return get_strata_path(str(sample)) if is_found else None


def read_strata(source: Source) -> pa.Table:
    """Return the validated `STRATA` table at `source`, without strata of 0 units."""
    loaded = read_table(source, ["stratum", "unit_count"], optional=["area_m2", "map_class"])
    table = loaded.table
    columns = {name: to_codes(table[name]) for name in ("stratum", "map_class") if name in table.column_names}
    names = columns["stratum"].to_pylist()
    if None in names or len(set(names)) < len(names):
        raise InputError(f"{loaded.name}: a stratum is blank or repeated. Give each stratum one row, with its name.")
    for name, requirement in (("unit_count", "a whole number above 0"), ("area_m2", "above 0")):
        if name == "area_m2" and (name not in table.column_names or table[name].null_count == table.num_rows):
            continue
        values = parse_numbers(table[name], f"{loaded.name}: {name}", separator=loaded.separator)
        columns[name] = values = values.to_numpy(zero_copy_only=False)
        is_valid = (values > 0) & (values < 2**62) & ((values == values.round()) | (name == "area_m2"))
        if invalid_names := [names[index] for index in np.flatnonzero(~is_valid & (columns["unit_count"] != 0))]:
            raise InputError(
                f"{loaded.name}: {name} must be {requirement}, and is not in {format_names(invalid_names)}."
            )
    strata = pa.table(columns).filter(columns["unit_count"] != 0)
    if not strata.num_rows:
        raise InputError(f"{loaded.name}: no stratum has a unit_count above 0.")
    return STRATA.to_arrow(strata)


def index_strata(strata: pa.Table, unit_strata: pa.Array | pa.ChunkedArray, sample_name: str) -> NDArray[np.intp]:
    """Return the row of `strata` for each of `unit_strata`. Raise `InputError` if one is unknown or oversampled."""
    names = strata["stratum"].to_pylist()
    # A spreadsheet that saves the sample removes the leading zeros of a name.
    codes = normalize_codes(unit_strata, names, is_numeric=True) if len(unit_strata) else pa.array([], pa.string())
    indices = pc.index_in(codes, pa.array(names, pa.string()))
    if indices.null_count:
        unknown_names = pc.unique(codes.filter(indices.is_null())).fill_null("(blank)").to_pylist()
        raise InputError(
            f"{sample_name}: the stratum of {format_count(indices.null_count, 'row')} is not in the strata table: "
            f"{format_names(unknown_names, 8)}. Choose from: {format_names(names)}."
        )
    is_oversampled = np.bincount(indices.to_numpy(), minlength=len(names)) > strata["unit_count"].to_numpy()
    if is_oversampled.any():
        raise InputError(
            f"{sample_name} has more rows than the unit_count of the strata "
            f"{format_names(strata['stratum'].filter(is_oversampled).to_pylist())}. "
            "Remove repeated rows, or pass the strata table that was written with this sample."
        )
    return np.asarray(indices.to_numpy(), np.intp)


@dataclass(frozen=True)
class StratifiedSample:
    """The drawn units of a sample, some of which may not have been observed."""

    strata: pa.Table
    stratum_indices: NDArray[np.intp]
    is_observed: BoolArray
    unit_areas: FloatArray | None = None
    """The area of each unit, if units differ in area. It is used only if `strata` has areas."""

    @property
    def has_areas(self) -> bool:
        """Whether shares are of area, and not of units."""
        return "area_m2" in self.strata.column_names

    @cached_property
    def design(self) -> Design:
        """The design of the observed units."""
        areas = self.unit_areas if self.has_areas and self.unit_areas is not None else np.ones(len(self.is_observed))
        return Design(
            self.strata["unit_count"].to_numpy().astype(float),
            self.strata["area_m2" if self.has_areas else "unit_count"].to_numpy().astype(float),
            self.stratum_indices[self.is_observed],
            areas[self.is_observed],
        )

    def count_by_stratum(self) -> pa.Table:
        """Return `strata` with `sampled_count` and `observed_count`."""
        sampled_counts = np.bincount(self.stratum_indices, minlength=self.strata.num_rows)
        table = self.strata.append_column("sampled_count", pa.array(sampled_counts))
        return table.append_column("observed_count", pa.array(self.design.observed_counts.astype(int)))

    def compute_nonresponse_bounds(self, is_success: BoolArray) -> tuple[float, float]:
        """Return the estimated share of successes if no unobserved unit is one, and if every one is."""
        design = StratifiedSample(self.strata, self.stratum_indices, np.ones_like(self.is_observed)).design
        successes, failures = (design.weights[self.is_observed & mask].sum() for mask in (is_success, ~is_success))
        return float(successes / design.stratum_sizes.sum()), float(1 - failures / design.stratum_sizes.sum())

    def format_warnings(self) -> Iterator[str]:
        """Yield a warning for the strata with no observed unit, with one, and with few."""
        design, names = self.design, np.array(self.strata["stratum"].to_pylist(), object)
        counts, is_partial = design.observed_counts, design.observed_counts < design.unit_counts
        if (is_empty := counts == 0).any():
            share = format_percent(design.stratum_sizes[is_empty].sum() / design.stratum_sizes.sum())
            yield (
                f"Strata with no observed unit, {share} of the population: {format_names(names[is_empty], 12)}. "
                "Measures that depend on them have no value, and their intervals allow for anything there."
            )
        if (is_single := is_partial & (counts == 1)).any():
            yield (
                f"Strata with one observed unit: {format_names(names[is_single], 12)}. Measures that depend on them "
                "have an interval, but no standard error."
            )
        if (is_small := is_partial & (counts > 1) & (counts < _MIN_RECOMMENDED_COUNT)).any():
            yield (
                f"Strata with fewer than {_MIN_RECOMMENDED_COUNT} observed units: {format_names(names[is_small], 12)}. "
                "Their standard errors are unreliable: use the intervals."
            )
