"""The `demo`, `init`, `refresh`, `serve`, `rollback` and `prune` commands."""

import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from parcelwalk import api
from parcelwalk.cli.options import output_directory_option

config_option = click.option(
    "--config", type=Path, default="parcelwalk.toml", show_default=True, metavar="FILE", help="The config file."
)
_province_option = click.option("--province", multiple=True, metavar="CODE", help="Only this province. Repeatable.")


def _parse_overrides(_context: click.Context, _option: click.Parameter, settings: tuple[str, ...]) -> dict[str, Any]:
    """Parse `settings` such as `checks.match_rate=0.7` into the config's nested keys. A non-TOML value is a string."""
    overrides: dict[str, Any] = {}
    for setting in settings:
        key, separator, text = (part.strip() for part in setting.partition("="))
        if key in ("province", "force", "accept", "config"):
            raise click.BadParameter(f"{key} is not a key of the config. Use --{key}.")
        if not separator:
            raise click.BadParameter(f"{setting} has no value. Write KEY=VALUE.")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text
        table, _, name = key.rpartition(".")
        if table and not isinstance(overrides.get(table, {}), dict):
            raise click.BadParameter(f"{table} is given both a value and the key {name}. Remove one.")
        (overrides.setdefault(table, {}) if table else overrides)[name] = value
    return overrides


def _run_and_print(run_refresh: Callable[[], object]) -> None:
    """Call `run_refresh` and print every province's outcome, even if it raises `RefreshError`."""
    from parcelwalk.operations.monitoring.refresh_result import RefreshError

    try:
        click.echo(str(run_refresh()))
    except RefreshError as error:
        click.echo(str(error.refreshed))
        raise


@click.command()
@output_directory_option
@click.option("--scale", default=1.0, metavar="SHARE", help="The share of the demo's parcels to generate.")
def demo(out: str, scale: float) -> None:
    """Run two synthetic months: refresh, visit, correct, refresh."""
    _run_and_print(lambda: api.demo(out=out, scale=scale))


@click.command()
@click.argument("directory", type=Path, default=".", metavar="DIR")
def init(directory: Path) -> None:
    """Write a commented parcelwalk.toml, and prefect.yaml."""
    click.echo(api.init(directory))


@click.command(short_help="Check and publish each province that has changed.")
@_province_option
@click.option("--force", is_flag=True, help="Run everything again, even if nothing changed or it was rolled back.")
@click.option("--accept", metavar="REASON", help="Publish one province despite a large change, and record why.")
@click.option(
    "--set",
    "changes",
    multiple=True,
    callback=_parse_overrides,
    metavar="KEY=VALUE",
    help="Override a setting for this run, such as f_threshold=0.8 or checks.match_rate=0.7. Repeatable.",
)
@config_option
def refresh(province: tuple[str, ...], force: bool, accept: str | None, changes: dict[str, Any], config: Path) -> None:
    """Check and publish each province whose inputs or settings changed."""
    _run_and_print(lambda: api.refresh(config=config, province=list(province), force=force, accept=accept, **changes))


@click.command()
@click.option("--port", default=4200, metavar="N", show_default=True, help="The server's port. 0 picks a free port.")
@click.option("--cron", metavar="CRON", help='The refresh schedule.  [default: "0 3 * * *"]')
@click.option("--timezone", metavar="ZONE", help="The schedule's time zone.  [default: Asia/Seoul]")
@config_option
def serve(port: int, cron: str | None, timezone: str | None, config: Path) -> None:
    """Run a Prefect server, the schedule and a worker, until stopped."""
    api.serve(config=config, port=port, cron=cron, timezone=timezone, on_ready=click.echo)


@click.command()
@click.argument("province", metavar="CODE")
@config_option
def rollback(province: str, config: Path) -> None:
    """Make the previous release current."""
    click.echo(api.rollback(province, config=config))


@click.command()
@click.option(
    "--keep", required=True, type=int, metavar="N", help="Releases to keep per province, the current included."
)
@_province_option
@click.option("--dry-run", is_flag=True, help="List what would be removed, without removing it.")
@config_option
def prune(keep: int, province: tuple[str, ...], dry_run: bool, config: Path) -> None:
    """Remove old and rolled-back releases. The current release is always kept."""
    click.echo(str(api.prune(keep=keep, province=list(province), config=config, dry_run=dry_run)))
