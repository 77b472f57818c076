"""The `ontology` command group: `build`, `ask`, `similar` and `compare`."""

from typing import Any

import click

from parcelwalk import api
from parcelwalk.cli.options import add_options, output_directory_option, overwrite_option
from parcelwalk.core.command_options import SimilarOptions
from parcelwalk.semantics.ontology.options import BuildOptions

_same_actions_option = click.option(
    "--same-actions", metavar="FILE", help="Actions that the two ontologies name differently: source,target."
)


@click.group(short_help="Compare classes by what they allow.")
def ontology() -> None:
    """Compare classes by what they allow, and ask how likely one is given another."""


@ontology.command()
@click.argument("source", metavar="INPUT")
@output_directory_option
@add_options(BuildOptions)
def build(**options: Any) -> None:
    """Build a Bayesian network of entities and the actions that they allow.

    INPUT is a rule text (.txt, .md), a table of entity,action,probability, a permitted-use matrix, the directory of a
    match result, or an edited ontology.ttl.
    """
    click.echo(api.ontology_build(**options))


@ontology.command()
@click.argument("ontology", metavar="DIR")
@click.argument("concept")
@click.option("--given", multiple=True, metavar="CONCEPT", help="A concept observed to be true. Repeatable.")
@click.option("--given-not", multiple=True, metavar="CONCEPT", help="A concept observed to be false. Repeatable.")
def ask(**options: Any) -> None:
    """Print the probability of CONCEPT. 0 means unsatisfiable.

    Where an entity and an action have one name, write entity:NAME or action:NAME.
    """
    click.echo(api.ontology_ask(**options))


@ontology.command()
@click.argument("ontology", metavar="DIR")
@click.argument("concept")
@click.option("--other", metavar="DIR2", help="Rank the entities of this ontology instead.")
@_same_actions_option
@add_options(SimilarOptions)
def similar(**options: Any) -> None:
    """List the concepts most and least similar to CONCEPT."""
    click.echo(api.ontology_similar(**options))


@ontology.command()
@click.argument("ontology", metavar="DIR")
@click.argument("other", metavar="[DIR2]", required=False)
@click.option("--out", required=True, metavar="FILE", help="The file for the pairs: .parquet or .csv.")
@_same_actions_option
@overwrite_option
def compare(**options: Any) -> None:
    """Write the overlap and similarity of every pair of entities, within one ontology or across two."""
    click.echo(api.ontology_compare(**options))
