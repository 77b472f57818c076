"""The `sample` and `estimate` commands."""

from typing import Any

import click

from parcelwalk import api
from parcelwalk.cli.options import add_options, output_directory_option, overwrite_option
from parcelwalk.core.command_options import EstimateOptions, SampleOptions


@click.command(short_help="Draw a stratified random sample of parcels or map cells.")
@click.argument("result")
@click.option("--out", required=True, metavar="FILE", help="The file to write: .xlsx, .gpkg, .csv or .parquet.")
@add_options(SampleOptions)
@overwrite_option
def sample(**options: Any) -> None:
    """Draw a stratified random sample, and write its strata table beside it.

    RESULT is the --out of match or classify, a province's directory in a workspace, or a categorical raster. A sample
    of parcels includes unlisted ones, and is a field sheet that record reads back.
    """
    click.echo(api.sample(**options))


@click.command(short_help="Estimate accuracies, areas and unlisted discrepancies, with confidence intervals.")
@click.argument("data", metavar="SAMPLE|RESULT")
@output_directory_option
@add_options(EstimateOptions)
def estimate(**options: Any) -> None:
    """Estimate how accurate a map or register is, from a stratified random sample.

    \b
    From a filled-in sample:  parcelwalk estimate SAMPLE [--strata FILE] --out DIR
    From the ledger:          parcelwalk estimate RESULT --out DIR
    """
    click.echo(api.estimate(**options))
