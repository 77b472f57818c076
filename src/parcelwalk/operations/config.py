"""Parse `parcelwalk.toml`: the workspace, the runtime settings, and each province's overrides of the defaults."""

import os
import re
import tomllib
from annotationlib import Format
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import wraps
from inspect import signature
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from parcelwalk.core.options import MatchOptions
from parcelwalk.core.validation import parse_options, to_tuple, validate_value
from parcelwalk.errors import InputError, format_names, reject_unknown_names
from parcelwalk.operations.workspace import ProvinceDirectory

ProvinceCodes = str | int | Iterable[object] | None
"""One province code, several, or None for all provinces."""

CONFIG_FILE = "parcelwalk.toml"
_WEBHOOK_VARIABLE = "PARCELWALK_WEBHOOK"

NESTED_TABLES = ("checks", "classify", "align")
"""The TOML tables of a province that are merged with the top-level tables key by key."""

PROVINCE_KEYS = ("name", "inspected", *(option.name for option in fields(MatchOptions)), *NESTED_TABLES)


@dataclass(frozen=True, kw_only=True)
class RuntimeSettings:
    """The top-level keys that control execution. None of them affects a result."""

    workspace: str = "workspace"
    memory_gb: Annotated[float, Field(ge=1, le=4096)] = 7
    at_once: Annotated[int, Field(ge=1)] | None = None
    settle_seconds: Annotated[float, Field(ge=0, le=3600)] = 5
    stale_days: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 3
    dask: str | None = None
    webhook: Annotated[str, Field(pattern=r"^https?://\S+$")] | None = field(default=None, repr=False)


@dataclass(frozen=True, kw_only=True)
class Config:
    """A parsed config file. `operations.job` converts the values of a province into validated options."""

    path: Path
    runtime: RuntimeSettings
    provinces: dict[str, dict[str, Any]]
    defaults: dict[str, Any] = field(default_factory=dict)
    """The top-level province keys, which are already merged into `provinces`."""

    @property
    def workspace(self) -> Path:
        return (self.path.parent / expand_user(self.runtime.workspace)).resolve()

    @property
    def dashboard(self) -> Path:
        return self.workspace / "dashboard.html"

    @property
    def webhook(self) -> str | None:
        """The webhook URL. It is often a secret, so `PARCELWALK_WEBHOOK` takes precedence over the config key."""
        return os.environ.get(_WEBHOOK_VARIABLE) or self.runtime.webhook

    def get_province_directory(self, code: str) -> ProvinceDirectory:
        return ProvinceDirectory(self.workspace / code)

    def get_name(self, code: str) -> str:
        return str(self.provinces[code].get("name", code))

    def format_title(self, code: str) -> str:
        """Return the code and name of province `code`, such as `11 Seoul`, or only the code if it has no name."""
        return code if self.get_name(code) == code else f"{code} {self.get_name(code)}"

    def select_provinces(self, codes: ProvinceCodes = None) -> list[str]:
        """Return `codes` as unique strings, or all codes if it is empty. Raise `InputError` for an unknown code."""
        selected_codes = [str(code) for code in to_tuple(codes)] or list(self.provinces)
        if unknown_codes := [code for code in selected_codes if code not in self.provinces]:
            raise InputError(
                f"{self.path.name} has no province {format_names(unknown_codes)}. "
                f"Choose from: {format_names(self.provinces)}."
            )
        return list(dict.fromkeys(selected_codes))


def expand_user(path: str | Path) -> Path:
    """Expand a leading `~` in `path`. Unlike `Path.expanduser`, accept a file name such as `~old.csv`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def _resolve_config_path(path: str | Path) -> Path:
    path = expand_user(path).absolute()
    return path / CONFIG_FILE if path.is_dir() else path


def validate_arguments[**Arguments, Record](command: Callable[Arguments, Record]) -> Callable[Arguments, Record]:
    """Wrap `command` so that an argument that violates its annotation, or an unknown keyword, raises `InputError`."""
    command_signature = signature(command, annotation_format=Format.FORWARDREF)

    @wraps(command)
    def call_validated(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Record:
        if all(parameter.kind != parameter.VAR_KEYWORD for parameter in command_signature.parameters.values()):
            reject_unknown_names(kwargs, command_signature.parameters, command.__name__, "option")
        try:
            bound_arguments = command_signature.bind(*args, **kwargs)
        except TypeError as error:
            raise InputError(f"{command.__name__}: {error}. See help(api.{command.__name__}).") from None
        for name, value in bound_arguments.arguments.items():
            builtin_value = os.fspath(value) if isinstance(value, os.PathLike) else value
            bound_arguments.arguments[name] = validate_value(
                command_signature.parameters[name].annotation, builtin_value, f"{command.__name__}: {name}"
            )
        return command(*bound_arguments.args, **bound_arguments.kwargs)

    return call_validated


def merge_settings(defaults: Mapping[str, Any], overrides: Mapping[str, Any], location: str) -> dict[str, Any]:
    """Return `defaults` updated with `overrides`, merging `NESTED_TABLES` by key. `location` prefixes errors."""
    reject_unknown_names(overrides, PROVINCE_KEYS, location)
    for table in NESTED_TABLES:
        if not isinstance(overrides.get(table, {}), Mapping):
            raise InputError(f"{location}: {table} must be a table. Write its keys under [{table}].")
    return {
        **defaults,
        **overrides,
        **{table: {**defaults.get(table, {}), **overrides.get(table, {})} for table in NESTED_TABLES},
    }


def read_config(path: str | Path) -> Config:
    """Return the parsed config at `path`, a file or its directory. Raise `InputError` for an invalid key."""
    path = _resolve_config_path(path)
    values = _read_toml(path)
    runtime_keys = [setting.name for setting in fields(RuntimeSettings)]
    reject_unknown_names(values, [*runtime_keys, *PROVINCE_KEYS, "provinces"], path.name)
    province_tables = values.pop("provinces", None)
    if (
        not isinstance(province_tables, dict)
        or not province_tables
        or not all(isinstance(province_values, dict) for province_values in province_tables.values())
    ):
        raise InputError(f"{path.name} lists no provinces. Add a table per province, such as [provinces.11].")
    runtime = parse_options(RuntimeSettings, {key: values.pop(key) for key in runtime_keys if key in values}, path.name)
    defaults = merge_settings({}, values, path.name)
    provinces = {}
    for code, province_values in province_tables.items():
        location = f"{path.name}, [provinces.{code}]"
        if not re.fullmatch(r"\w[\w-]*", code):
            raise InputError(f"{location}: the code is not a valid directory name. Use letters, digits, _ and -.")
        if misplaced_keys := [key for key in province_values if key in runtime_keys]:
            raise InputError(f"{location}: {misplaced_keys[0]} is a top-level key. Move it above the first table.")
        provinces[code] = merge_settings(defaults, province_values, location)
    return Config(path=path, runtime=runtime, provinces=provinces, defaults=defaults)


def read_webhook_url(path: Path) -> str | None:
    """Return the webhook URL of the config at `path`, or None, without validating the other keys."""
    url = os.environ.get(_WEBHOOK_VARIABLE)
    with suppress(InputError, OSError):
        url = url or _read_toml(_resolve_config_path(path)).get("webhook")
    return url if isinstance(url, str) else None


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Pass a config with --config, or create one with `init`.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path.name} is not UTF-8 text. Save it again as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path.name} is not valid TOML: {error}. Text needs quotes, and a path with backslashes single quotes."
        ) from None
