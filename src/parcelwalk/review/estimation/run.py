"""The `estimate` command."""

import os
from pathlib import Path

from parcelwalk.core.command_options import EstimateOptions
from parcelwalk.core.option_fields import validate_keywords
from parcelwalk.core.options import Source
from parcelwalk.core.progress import log
from parcelwalk.errors import InputError
from parcelwalk.io.read.datasets import get_source_name
from parcelwalk.io.write.staging import stage_directory
from parcelwalk.io.write.tables import write_json, write_parquet
from parcelwalk.quality.survey.estimator import CONFIDENCE_LEVEL
from parcelwalk.quality.survey.measures import to_estimates_table
from parcelwalk.quality.survey.strata import find_strata_file, get_strata_path, read_strata
from parcelwalk.review.estimation.filled_sample import estimate_from_sample
from parcelwalk.review.estimation.findings import Findings
from parcelwalk.review.estimation.report import write_report
from parcelwalk.review.estimation.result import Estimation
from parcelwalk.review.estimation.visits import estimate_from_ledger
from parcelwalk.review.listing import Listing
from parcelwalk.schemas.estimation import ESTIMATES
from parcelwalk.schemas.match import FORMAT_VERSION


def _compute_findings(data: Source, strata: Source | None, ledger: str | Path | None, out: Path) -> Findings:
    path = Path(data) if isinstance(data, str | os.PathLike) else None
    if path and any((path / name).is_file() for name in ("summary.json", "current.json")):
        if strata is not None:
            raise InputError(f"--strata is for a sample file, and {path} is a result. Leave it out.")
        if any((path / name).is_file() for name in ("landuse.tif", "mismatches.tif")):
            raise InputError(f"{path} is a map, and has no ledger. Draw a sample of it, fill that in, and pass it.")
        listing = Listing.from_result(path)
        if out.resolve() == listing.directory.resolve():
            raise InputError(f"{out} is the result itself, which --out would replace. Choose another --out.")
        return estimate_from_ledger(listing, listing.resolve_ledger(ledger), path.resolve().name)
    if ledger is not None:
        raise InputError(f"--ledger is for a result, and {get_source_name(data)} is not one. Leave it out.")
    strata = find_strata_file(data) if strata is None else strata
    if strata is None:
        if path and not path.is_file():
            raise InputError(f"{path} is neither a sample file nor a result. Check the path.")
        default_name = f", and there is no {get_strata_path(path).name} beside it" if path else ""
        raise InputError(f"{get_source_name(data)} needs its strata table{default_name}. Pass it as --strata.")
    return estimate_from_sample(data, read_strata(strata))


@validate_keywords(EstimateOptions)
def estimate(
    data: Source, *, out: str | Path, strata: Source | None = None, ledger: str | Path | None = None
) -> Estimation:
    """Estimate accuracies, areas and discrepancies with confidence intervals, and write them to the directory `out`.

    `data` is a filled-in sample, as a file or DataFrame, whose `strata` default to the table beside the file. Or it is
    a result, whose ledger gives the share of visits that confirm and, after a sample, the unlisted discrepancies.

        estimate("sample.csv", strata="strata.csv", out="accuracy").table("estimates")
        estimate("result", out="quality")
    """
    findings = _compute_findings(data, strata, ledger, Path(out))
    with stage_directory(out) as directory:
        for table, rows in {ESTIMATES: to_estimates_table(findings.measures), **findings.tables}.items():
            write_parquet(directory, table, rows)
        summary = {"format_version": FORMAT_VERSION, "input": findings.input_name, "confidence_level": CONFIDENCE_LEVEL}
        write_json(directory / "summary.json", summary | findings.summary | {"notes": findings.notes})
        write_report(directory)
    for note in findings.notes:
        log.warning("%s", note)
    return Estimation(Path(out))
