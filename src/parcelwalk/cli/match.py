"""The `match` command, and the commands that read its result."""

from typing import Any

import click

from parcelwalk import api
from parcelwalk.cli.options import add_options, output_directory_option, overwrite_option
from parcelwalk.core.command_options import ApplyOptions, RecordOptions, WorklistOptions
from parcelwalk.core.options import MatchOptions
from parcelwalk.errors import InputError

_FORMATS = ".xlsx, .gpkg, .csv, .parquet, .geojson or .fgb"


@click.command(short_help="Learn the crosswalk between two classifications, and list the mismatches.")
@click.argument("source", required=False)
@click.argument("target", required=False)
@output_directory_option
@add_options(MatchOptions, exclude=("source", "target"))
def match(**options: Any) -> None:
    """Learn the crosswalk between two classifications of the same land, and list the parcels that disagree.

    SOURCE and TARGET are layers, tables, rasters, zips, directories or globs.

    \b
    By parcel id:   parcelwalk match A B --source-class COL --target-class COL --key COL --out DIR
    By overlay:     parcelwalk match A B --source-class COL --target-class COL --out DIR
    In one file:    parcelwalk match A --source-class COL --target-class COL --out DIR
    From counts:    parcelwalk match --table COUNTS --out DIR
    Korean files:   parcelwalk match A [B] --profile korea --out DIR
    """
    click.echo(api.match(**options))


@click.command(short_help="Export a result's filtered mismatches for field inspection.")
@click.argument("result")
@click.option("--out", required=True, metavar="FILE", help=f"The file to write: {_FORMATS}.")
@add_options(WorklistOptions)
@overwrite_option
def worklist(**options: Any) -> None:
    """Export the mismatches of RESULT, highest priority first, with columns for the outcome of each visit.

    RESULT is the --out of match or classify, or a province's directory in a workspace.
    """
    click.echo(api.worklist(**options))


@click.command(short_help="Import the outcomes of returned worklists into the inspection ledger.")
@click.argument("result")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@add_options(RecordOptions)
def record(result: str, files: tuple[str, ...], **options: Any) -> None:
    """Append the outcomes in each FILE, a worklist that was filled in, to the ledger of RESULT.

    A blank outcome means not visited, and importing a file again changes nothing. If a row or file is rejected, the
    others are still recorded, and the exit code is 1.
    """
    imported = api.record(result, *files, **options)
    click.echo(imported)
    if imported.errors:
        raise InputError(
            "Some input was not recorded. Correct it, and run record again: nothing is recorded twice.\n"
            + "\n".join(f"  {error}" for error in imported.errors)
        )


@click.command(short_help="Translate a layer, table or raster into the target legend.")
@click.argument("result")
@click.argument("data")
@click.option("--out", required=True, metavar="FILE", help=f"The file to write: {_FORMATS}; .tif for a raster.")
@add_options(ApplyOptions)
@overwrite_option
def apply(**options: Any) -> None:
    """Copy DATA, adding each row's most probable target class and its probability.

    RESULT is the --out of match or align, or a province's directory in a workspace.
    """
    click.echo(api.apply(**options))


@click.command(short_help="List the classes whose mapping differs between two results.")
@click.argument("first")
@click.argument("second")
@click.option("--out", metavar="DIR", help="Also write the comparison as tables and a report.")
def compare(**options: Any) -> None:
    """Compare the crosswalks of two results, such as two provinces or two releases."""
    click.echo(api.compare(**options))
