"""The `sample` command: draw a stratified random sample, and write it with its strata table."""

import hashlib
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from parcelwalk.core.command_options import SampleOptions
from parcelwalk.core.formatting import align_columns, format_count, join_blocks
from parcelwalk.core.option_fields import validate_keywords
from parcelwalk.core.progress import log
from parcelwalk.crosswalk.stored import resolve_result_directory
from parcelwalk.errors import InputError
from parcelwalk.io.read.rasters import is_raster
from parcelwalk.io.write.layers import NON_SPATIAL_SUFFIXES, get_output_suffix, write_layer
from parcelwalk.io.write.staging import stage_file
from parcelwalk.io.write.tables import write_csv
from parcelwalk.quality.survey.strata import get_strata_path
from parcelwalk.review.estimation.parcels import ParcelFrame, add_columns
from parcelwalk.review.field_sheets.locations import compute_coordinates
from parcelwalk.review.field_sheets.translations import Language
from parcelwalk.review.field_sheets.write import write_field_sheet
from parcelwalk.review.ledger import append_sampled_parcels
from parcelwalk.review.listing import Listing
from parcelwalk.schemas.estimation import CONSISTENT, DISCREPANT

_MAX_PRINTED_STRATA = 15
_DISAGREEMENT_STRATA = {"0": "agreement", "1": "interior mismatch", "2": "boundary mismatch"}
"""The stratum of each cell value of `mismatches.tif`."""


@dataclass(frozen=True)
class SampleResult:
    """The written sample at `path`, and its strata. It is accepted wherever a path is."""

    path: Path
    strata_path: Path
    unit_counts: dict[str, int]
    sampled_counts: dict[str, int]
    """The population's and the sample's number of units, by stratum."""
    unit: str
    """`parcel` or `cell`."""
    instructions: str

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        rows = [[name, f"{count:,}", f"{self.sampled_counts[name]:,}"] for name, count in self.unit_counts.items()]
        lines = align_columns([["Stratum", f"{self.unit.capitalize()}s", "Sampled"], *rows[:_MAX_PRINTED_STRATA]])
        if len(rows) > _MAX_PRINTED_STRATA:
            lines.append(f"and {len(rows) - _MAX_PRINTED_STRATA:,} more")
        population = format_count(sum(self.unit_counts.values()), self.unit)
        return join_blocks(
            [f"Sampled {sum(self.sampled_counts.values()):,} of {population}."],
            (f"  {line}" for line in lines),
            [self.instructions, "The rows are in random order: if you cannot finish, work from the top."],
            [f"Written: {self.path}", f"Strata: {self.strata_path}"],
        )


def _find_raster(result: Path) -> Path | None:
    """Return the raster whose cells are the population of `result`, or None if its parcels are."""
    if is_raster(result):
        return result
    if (result / "clusters.parquet").is_file():
        if not (result / "landuse.tif").is_file():
            raise InputError(f"{result} classifies parcels, and has no map to sample. Sample a match of these parcels.")
        return result / "landuse.tif"
    path = resolve_result_directory(result) / "mismatches.tif"
    return path if path.is_file() else None


def _write_cell_sample(raster_path: Path, path: Path, size: int, seed: int) -> tuple[pa.Table, pa.Table, str]:
    """Write a sample of the cells of `raster_path` to `path`. Return its units, its strata and the instructions."""
    from parcelwalk.review.estimation.cells import CellFrame  # deferred: importing numba is slow

    is_disagreement = raster_path.name == "mismatches.tif"
    frame = CellFrame(raster_path, _DISAGREEMENT_STRATA if is_disagreement else None)
    units, strata = frame.draw_sample(size, seed)
    map_classes, choices = units["stratum"], "the true class"
    if is_disagreement:
        map_classes, stratum_classes = (
            pc.if_else(pc.equal(table["stratum"], _DISAGREEMENT_STRATA["0"]), CONSISTENT, DISCREPANT)
            for table in (units, strata)
        )
        strata, choices = strata.append_column("map_class", stratum_classes), f"{DISCREPANT} or {CONSISTENT}"
    columns = {
        "key": np.arange(units.num_rows) + 1,
        "stratum": units["stratum"],
        "map_class": map_classes,
        "reference_class": pa.nulls(units.num_rows, pa.string()),
        **({"area_m2": units["area_m2"]} if frame.crs else {}),
    }
    if path.suffix.lower() in NON_SPATIAL_SUFFIXES:
        columns |= compute_coordinates(units["geometry"], frame.crs, should_warn=True)
    else:
        columns["geometry"] = units["geometry"]
    write_layer(path, pa.table(columns), crs=frame.crs, title="Sample")
    return units, strata, f"Fill in reference_class with {choices}, and pass the file to estimate."


def _register_parcels(ledger_path: Path, listing: Listing, result_id: str, units: pa.Table, strata: pa.Table) -> None:
    """Store the sampled `units` in the ledger, since the outcomes alone do not show how parcels were selected."""
    parcels = units.select(["key", "source", "target", "stratum"]).to_pylist()
    unit_counts = dict(zip(strata["stratum"].to_pylist(), strata["unit_count"].to_pylist(), strict=True))
    sample_id = hashlib.sha256(repr((result_id, parcels)).encode()).hexdigest()[:16]
    common_values = {"sample_id": sample_id, "result_id": result_id, "row_numbering": listing.row_numbering}
    append_sampled_parcels(
        ledger_path, [parcel | common_values | {"unit_count": unit_counts[parcel["stratum"]]} for parcel in parcels]
    )


@validate_keywords(SampleOptions)
def sample(
    result: str | os.PathLike[str],
    *,
    size: int,
    out: str | Path,
    seed: int = 0,
    language: Language = "en",
    ledger: str | Path | None = None,
    overwrite: bool = False,
) -> SampleResult:
    """Write a stratified random sample of `size` units to `out`, and its strata table to `<out's stem>.strata.csv`.

    The units are the listed and unlisted parcels of a match; or the cells of a classified map, of a match of two
    rasters, or of a categorical raster file. A sample of parcels is a field sheet, and is registered in the ledger.

        sample("result", size=400, out="sample.xlsx")
    """
    get_output_suffix(out)
    raster_path, strata_path = _find_raster(Path(result)), get_strata_path(out)
    if raster_path and (language != "en" or ledger is not None):
        raise InputError(f"--language and --ledger are for a sample of parcels, and {Path(result)} has cells.")
    result_path = raster_path or resolve_result_directory(result)
    if Path(out).resolve() == result_path.resolve() or (
        Path(out).exists() and Path(out).resolve().is_relative_to(Path(result).resolve())
    ):
        raise InputError(f"{out} is part of the result. Choose another --out.")
    with stage_file(out, replace=overwrite) as path, stage_file(strata_path, replace=overwrite) as staged_strata_path:
        if raster_path:
            units, strata, instructions = _write_cell_sample(raster_path, path, size, seed)
        else:
            listing, frame = Listing.from_result(result_path), ParcelFrame(result_path)
            units, strata = frame.draw_sample(size, seed)
            sheet = add_columns(units, map_class=units["target"], reference_class=pa.nulls(len(units), pa.string()))
            write_field_sheet(path, sheet, crs=listing.crs, language=language, title="Sample")
            _register_parcels(listing.resolve_ledger(ledger), listing, frame.result_id, units, strata)
            instructions = "Fill in each outcome, import the file with record, and run estimate on the result."
        write_csv(staged_strata_path, strata)
    unit_counts = dict(zip(strata["stratum"].to_pylist(), strata["unit_count"].to_pylist(), strict=True))
    if units.num_rows < size:
        log.warning("--size is %s, but the result holds only %s units to draw.", f"{size:,}", f"{units.num_rows:,}")
    sampled_counts = Counter(units["stratum"].to_pylist())
    unit = "cell" if raster_path else "parcel"
    return SampleResult(Path(out), strata_path, unit_counts, dict(sampled_counts), unit, instructions)
