"""The `classify` command."""

from typing import Any

import click

from parcelwalk import api
from parcelwalk.classify.options import ClassifyOptions
from parcelwalk.cli.options import add_options, output_directory_option


@click.command(short_help="Map land use, or fill in parcels' records, with a SOM and readable rules.")
@click.argument("inputs", nargs=-1, required=True, metavar="IMAGE...|PARCELS")
@output_directory_option
@add_options(ClassifyOptions)
def classify(inputs: tuple[str, ...], **options: Any) -> None:
    """Classify imagery or parcels with a self-organising map and IF-THEN rules that you can read and edit.

    IMAGE is a multiband raster, or one file per band. PARCELS is a table or layer, in which some labels may be blank.

    \b
    Imagery:       parcelwalk classify IMAGE... --labels FILE --label-class COL [--dem FILE] --out DIR
    Saved model:   parcelwalk classify IMAGE... --model DIR [--dem FILE] --out DIR2
    Parcels:       parcelwalk classify PARCELS --label-class COL [--region COL] --out DIR
    Korean files:  parcelwalk classify DELIVERY --profile korea --out DIR
    """
    click.echo(api.classify(*inputs, **options))
