"""The `inspect` command."""

import click

from parcelwalk import api
from parcelwalk.cli.options import add_options
from parcelwalk.core.command_options import InspectOptions


@click.command()
@click.argument("file")
@add_options(InspectOptions)
def inspect(file: str, layer: str | None, encoding: str | None) -> None:
    """Describe a file, zip, directory or glob.

    Prints its product, encoding, CRS and row count, and its likely id and class columns with sample values.
    """
    click.echo(api.inspect(file, layer=layer, encoding=encoding))
