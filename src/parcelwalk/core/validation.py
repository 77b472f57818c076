"""Validation of option values with pydantic, shared by the command line, the Python functions and the config."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import Field, fields
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import ConfigDict, TypeAdapter, ValidationError

from parcelwalk.errors import InputError, reject_unknown_names


def to_tuple(value: Any) -> tuple[Any, ...]:
    """Return `value` as a tuple: empty for None, and of one item for a scalar, a string or a DataFrame."""
    if value is None:
        return ()
    is_scalar = isinstance(value, str) or hasattr(value, "columns") or not isinstance(value, Iterable)
    return (value,) if is_scalar else tuple(value)


def list_leaf_types(annotation: Any) -> list[Any]:
    """Return the types inside unions, tuples and `Annotated`. A `Literal` is returned whole."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is None or origin is Literal:
        return [annotation]
    members = arguments[:1] if origin in (Annotated, tuple) else arguments
    return [leaf for member in members for leaf in list_leaf_types(member)]


def is_numeric_list(field: Field[Any]) -> bool:
    """Return whether the option is a tuple of numbers, which may be written with commas."""
    return field.default == () and list_leaf_types(field.type)[0] in (int, float)


def _create_error(label: str, value: object, reason: str, *, is_secret: bool = False) -> InputError:
    value_text = "this value" if is_secret else "a DataFrame" if hasattr(value, "columns") else f"{value!r:.60}"
    return InputError(f"{label} cannot be {value_text}. {reason}.")


@cache
def _get_adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation, config=ConfigDict(arbitrary_types_allowed=True))


def validate_value(annotation: Any, value: object, label: str, *, is_secret: bool = False) -> Any:
    """Convert `value` to `annotation`, or raise an `InputError` with `label` and, unless `is_secret`, the value."""
    leaf_types = list_leaf_types(annotation)
    if isinstance(value, bool) and bool not in leaf_types and (int in leaf_types or float in leaf_types):
        raise _create_error(label, value, "Input should be a number")
    try:
        return _get_adapter(annotation).validate_python(value)
    except ValidationError as error:
        detail = error.errors()[0]
        raise _create_error(label, detail["input"], detail["msg"], is_secret=is_secret) from None


def _normalize_item(field: Field[Any], value: Any, label: str) -> Any:
    """Convert NumPy scalars, path-like objects, CRS objects and integer names to the types that pydantic expects."""
    metavar = field.metadata.get("metavar", "")
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    if isinstance(value, os.PathLike):
        return os.fspath(value) if list_leaf_types(field.type) == [str] else Path(value)
    if metavar.startswith(("FILE", "DIR")):
        accepts_frame = metavar.startswith("FILE") and Any in list_leaf_types(field.type)
        if not ((isinstance(value, str) and value) or (accepts_frame and hasattr(value, "columns"))):
            raise _create_error(label, value, "Input should be one path. Name several files by a directory or a glob")
        return value
    if metavar == "CRS" and not isinstance(value, bool | float | list):
        return str(value)
    if type(value) is int and str in list_leaf_types(field.type):
        return str(value)
    return value


def validate_option(field: Field[Any], value: Any, label: str) -> Any:
    """Convert `value` to the type of `field`. None means the default, and one item means a tuple of one."""
    if value is None:
        return field.default
    if field.default == ():
        items = value.split(",") if isinstance(value, str) and is_numeric_list(field) else to_tuple(value)
        value = tuple(_normalize_item(field, item, label) for item in items)
    else:
        value = _normalize_item(field, value, label)
    return validate_value(field.type, value, label, is_secret=not field.repr)


def parse_options[Options](
    options_class: type[Options], values: Mapping[str, Any], context: str, noun: str = "key"
) -> Options:
    """Build the dataclass `options_class` from `values`. Messages start with `context` and call a name a `noun`."""
    field_by_name = {field.name: field for field in fields(options_class)}  # type: ignore[arg-type]
    reject_unknown_names(values, field_by_name, context, noun)
    return options_class(
        **{name: validate_option(field_by_name[name], value, f"{context}: {name}") for name, value in values.items()}
    )
