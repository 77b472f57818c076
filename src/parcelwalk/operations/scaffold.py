"""The `init` command, which creates the files of a new project."""

import shlex
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from parcelwalk.errors import InputError
from parcelwalk.io.write.atomic import replace_atomically
from parcelwalk.operations.config import CONFIG_FILE, validate_arguments


def read_template(name: str) -> str:
    """Return the text of the packaged template `name`: `parcelwalk.toml` or `prefect.yaml`."""
    return (files("parcelwalk.operations") / "templates" / name).read_text("utf-8")


@dataclass(frozen=True)
class InitResult:
    """The `path` of the config that `init` wrote. The object itself is path-like."""

    path: Path

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return (
            f"Put the deliveries in {self.path.parent / 'inbox'}, and name their columns in the config.\n\n"
            f"Next: parcelwalk refresh --config {shlex.quote(str(self.path))}\nWritten: {self.path}"
        )


@validate_arguments
def init(folder: str | Path = ".") -> InitResult:
    """Create a commented `parcelwalk.toml`, a `prefect.yaml` and an `inbox` in the directory `folder`.

    Return the config's path, as `.path`. An existing config raises `InputError`.

        config = init("office").path
    """
    directory = Path(folder)
    if directory.is_file() or (directory / CONFIG_FILE).exists():
        existing_path = directory if directory.is_file() else directory / CONFIG_FILE
        raise InputError(f"{existing_path} already exists. Edit it, or choose another directory.")
    (directory / "inbox").mkdir(parents=True, exist_ok=True)
    for name in ("prefect.yaml", CONFIG_FILE):
        if not (directory / name).exists():
            with replace_atomically(directory / name) as temporary_path:
                temporary_path.write_text(read_template(name), "utf-8")
    return InitResult(directory / CONFIG_FILE)
