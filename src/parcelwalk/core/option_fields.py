"""Declare a command's options once, as dataclass fields, for both the command line and the Python API."""

from annotationlib import Format
from collections.abc import Callable
from dataclasses import field, fields
from functools import wraps
from inspect import Parameter, getdoc, signature
from typing import Any

from parcelwalk.core.validation import validate_option
from parcelwalk.errors import reject_unknown_names


def declare_option(metavar: str, help_text: str, *, default: Any = None, **metadata: Any) -> Any:
    """Return a dataclass field for an option with `help_text`. Its annotation gives the type, choices and range.

    A `metavar` of FILE or DIR marks a path. A `default` of False makes a flag. A `default` of () accepts several
    values: comma-separated numbers, or strings by repeating the option. `metadata` is stored on the field for the
    command.
    """
    return field(default=default, metadata={"metavar": metavar, "help": help_text, **metadata})


def format_flag(name: str) -> str:
    """Return the command-line flag for the keyword `name`: `--source-class` for `source_class`."""
    return f"--{name.replace('_', '-')}"


def validate_keywords[**Arguments, Result](
    options_class: type,
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Return a decorator that validates and converts the keywords that the dataclass `options_class` declares."""

    def decorate_function(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        parameter_names = signature(function, annotation_format=Format.FORWARDREF).parameters

        @wraps(function)
        def call_validated(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            reject_unknown_names(kwargs, parameter_names, function.__name__, "option")
            for option_field in fields(options_class):
                if option_field.name in kwargs:
                    kwargs[option_field.name] = validate_option(
                        option_field, kwargs[option_field.name], f"{function.__name__}: {option_field.name}"
                    )
            return function(*args, **kwargs)

        return call_validated

    return decorate_function


def document_options[Function: Callable[..., Any]](options_class: type) -> Callable[[Function], Function]:
    """Return a decorator that expands `**options` in a function's signature and docstring.

    The fields of the dataclass `options_class` become keyword-only parameters, for `help` and notebook completion.
    """

    def expand_signature(function: Function) -> Function:
        original_signature = signature(function)
        explicit_parameters = [
            parameter for parameter in original_signature.parameters.values() if parameter.kind != parameter.VAR_KEYWORD
        ]
        option_fields = [
            option_field
            for option_field in fields(options_class)
            if option_field.name not in original_signature.parameters
        ]
        option_parameters = [
            Parameter(option_field.name, Parameter.KEYWORD_ONLY, default=option_field.default)
            for option_field in option_fields
        ]
        function.__signature__ = original_signature.replace(parameters=[*explicit_parameters, *option_parameters])  # type: ignore[attr-defined]
        help_lines = (f"{option_field.name}: {option_field.metadata['help']}" for option_field in option_fields)
        function.__doc__ = "\n".join([getdoc(function) or "", "", *help_lines])
        return function

    return expand_signature
