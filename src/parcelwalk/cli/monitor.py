"""The `status`, `sql` and `dashboard` commands."""

import json
from pathlib import Path

import click

from parcelwalk import api
from parcelwalk.cli.options import overwrite_option
from parcelwalk.cli.refresh import config_option


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON, by province code.")
@config_option
def status(as_json: bool, config: Path) -> None:
    """Show each province's state and current release."""
    workspace_status = api.status(config=config)
    click.echo(json.dumps(workspace_status, indent=2) if as_json else str(workspace_status))


@click.command()
@click.argument("query")
@config_option
def sql(query: str, config: Path) -> None:
    """Query the current releases with DuckDB, and print CSV.

    Each Parquet name is a view, with the column `province`. "show tables" lists them.
    """
    from parcelwalk.operations.config import read_config
    from parcelwalk.operations.monitoring.views import iter_query_csv

    for chunk in iter_query_csv(read_config(config), query):
        click.echo(chunk, nl=False)


@click.command()
@click.option("--out", required=True, type=Path, metavar="FILE", help="The HTML file to write.")
@overwrite_option
@config_option
def dashboard(out: Path, overwrite: bool, config: Path) -> None:
    """Write one offline page that summarizes every province."""
    click.echo(api.dashboard(out=out, config=config, overwrite=overwrite))
