"""Command-line options from their declarations, and the options that several commands share."""

from collections.abc import Callable
from dataclasses import Field, fields
from typing import Any, get_args

import click

from parcelwalk.core.option_fields import format_flag
from parcelwalk.core.validation import is_numeric_list, list_leaf_types, validate_option
from parcelwalk.errors import InputError

type Command = Callable[..., None]

output_directory_option = click.option("--out", required=True, metavar="DIR", help="The output directory.")
overwrite_option = click.option("--overwrite", is_flag=True, help="Overwrite the --out file if it exists.")


class _OptionType(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    """Validates command-line text with the validator of the Python keywords and the config."""

    name = "value"

    def __init__(self, field: Field[Any], *, is_repeatable: bool) -> None:
        self.field, self.is_repeatable = field, is_repeatable

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            converted = validate_option(self.field, value, _get_flag(self.field))
        except InputError as error:
            raise click.UsageError(str(error), ctx) from None
        return converted[0] if self.is_repeatable else converted


def _get_flag(field: Field[Any]) -> str:
    return str(field.metadata.get("flag", format_flag(field.name)))


def _get_click_settings(field: Field[Any]) -> dict[str, Any]:
    if field.default is False:
        return {"is_flag": True}
    choices = [choice for leaf in list_leaf_types(field.type) for choice in get_args(leaf)]
    is_repeatable = field.default == () and not is_numeric_list(field)
    default_settings = {} if field.default == () else {"default": field.default, "show_default": True}
    return {
        "type": _OptionType(field, is_repeatable=is_repeatable),
        "metavar": f"[{'|'.join(choices)}]" if choices else field.metadata["metavar"],
        "multiple": is_repeatable,
        **({"required": True} if field.metadata.get("is_required") else default_settings),
    }


def add_options(options_class: type, *, exclude: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Return a decorator that adds a click option for each field of `options_class`, except those in `exclude`."""

    def decorate_command(command: Command) -> Command:
        for field in reversed(fields(options_class)):
            if field.name not in exclude:
                settings = _get_click_settings(field)
                command = click.option(_get_flag(field), field.name, help=field.metadata["help"], **settings)(command)
        return command

    return decorate_command
