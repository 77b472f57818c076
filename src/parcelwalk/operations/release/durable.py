"""Atomic, versioned JSON records: after a kill, power failure or full disk, a reader sees the old or the new file."""

import json
import shutil
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from parcelwalk.errors import InputError
from parcelwalk.io.write.atomic import replace_atomically

FORMAT_VERSION = 1
"""The format version of a workspace's records."""


class DamagedRecordError(InputError):
    """A JSON record does not parse, or does not match its type."""


def save_record(path: Path, record: object) -> None:
    """Write `record`, a dictionary or dataclass, to `path` atomically as JSON."""
    values = {"format_version": FORMAT_VERSION, **to_jsonable_python(record)}
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(values, indent=2, ensure_ascii=False, allow_nan=False) + "\n", "utf-8")


def load_record[Record](path: Path, record_type: type[Record]) -> Record | None:
    """Return the record at `path` as `record_type`, ignoring unknown keys, or None if the file does not exist.

    Raise `DamagedRecordError` if it is invalid, and `InputError` if its format version is unsupported.
    """
    try:
        values = json.loads(path.read_text("utf-8-sig"))
        version = values.pop("format_version", FORMAT_VERSION) if isinstance(values, dict) else FORMAT_VERSION
        if version != FORMAT_VERSION:
            raise InputError(
                f"{path}: format_version {version} is not the supported {FORMAT_VERSION}. Upgrade parcelwalk."
            )
        record: Record = _get_type_adapter(record_type).validate_python(values)  # type: ignore[arg-type]
    except FileNotFoundError:
        return None
    except (ValueError, RecursionError) as error:
        first_error = error.errors()[0] if isinstance(error, ValidationError) else None
        cause = f"{'.'.join(map(str, first_error['loc'])) or 'content'}: {first_error['msg']}" if first_error else error
        raise DamagedRecordError(f"{path} is damaged ({cause}). Restore it from a backup, or delete it.") from error
    return record


def load_cached_record[Record](path: Path, record_type: type[Record]) -> Record | None:
    """Return the recomputable record at `path` as `record_type`, or None if it is missing or invalid."""
    with suppress(InputError):
        return load_record(path, record_type)
    return None


@cache
def _get_type_adapter(record_type: type) -> TypeAdapter[Any]:
    return TypeAdapter(record_type)


def remove_directories(*directories: Path) -> None:
    """Delete the temporary `directories`, ignoring errors: the next run deletes whatever remains."""
    for directory in directories:
        shutil.rmtree(directory, ignore_errors=True)
