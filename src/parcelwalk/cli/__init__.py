"""The `parcelwalk` command. Its modules import the library only when a command runs, so that `--help` is fast."""

import importlib
import logging
import signal
import sys
import time

import click

from parcelwalk.core.progress import log
from parcelwalk.errors import ParcelwalkError

_COMMANDS_BY_MODULE = {
    "match": ("match", "worklist", "record", "apply", "compare"),
    "estimate": ("sample", "estimate"),
    "inspect": ("inspect",),
    "classify": ("classify",),
    "align": ("align", "download"),
    "ontology": ("ontology",),
    "refresh": ("demo", "init", "refresh", "serve", "rollback", "prune"),
    "monitor": ("status", "sql", "dashboard"),
}
"""The commands that each module of this package defines, in the order of `--help`."""

_PROGRESS_DELAY_SECONDS = 2.0


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in _COMMANDS_BY_MODULE.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for module, names in _COMMANDS_BY_MODULE.items():
            if cmd_name in names:
                command: click.Command = getattr(importlib.import_module(f"{__name__}.{module}"), cmd_name)
                return command
        return None


class _StderrHandler(logging.Handler):
    """Prints every warning to stderr, and progress messages only after `_PROGRESS_DELAY_SECONDS`."""

    def __init__(self) -> None:
        super().__init__()
        self.start_time = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        elapsed_seconds = time.monotonic() - self.start_time
        if record.levelno >= logging.WARNING:
            click.echo(f"{record.levelname.capitalize()}: {record.getMessage()}", err=True)
        elif elapsed_seconds >= _PROGRESS_DELAY_SECONDS:
            click.echo(f"[{elapsed_seconds:4.0f} s] {record.getMessage()}", err=True)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="parcelwalk")
def cli() -> None:
    """Learn how two land classifications correspond, list the parcels that disagree, and keep it current."""


def main() -> None:
    """Run a command. A `ParcelwalkError` or `OSError` becomes one message on stderr and exit code 1."""
    log.addHandler(_StderrHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    # Unwind the stack on SIGTERM, so that temporary files are removed.
    signal.signal(signal.SIGTERM, lambda signal_number, _: sys.exit(128 + signal_number))
    try:
        cli()
    except (ParcelwalkError, OSError) as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(1)
