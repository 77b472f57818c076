"""The `align` and `download` commands."""

from typing import Any

import click

from parcelwalk import api
from parcelwalk.cli.options import add_options, output_directory_option
from parcelwalk.semantics.align.settings import RESOURCES, AlignOptions


@click.command()
@click.argument("source")
@click.argument("target")
@output_directory_option
@add_options(AlignOptions)
def align(**options: Any) -> None:
    """Align two legends by their names, meaning and structure.

    SOURCE and TARGET are tables (code,label[,parent,definition]), OWL or SKOS files, or `ontology build` results.
    """
    click.echo(api.align(**options))


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(RESOURCES))
def download(names: tuple[str, ...]) -> None:
    """Install the sentence model and WordNet, which align uses.

    The model is downloaded from Hugging Face and WordNet from Princeton, to your cache directory. Installed resources
    are skipped. No other command downloads anything.
    """
    click.echo(api.download(*names))
