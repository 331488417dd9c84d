"""A plugin's own settings. They are the further arguments of its class or function, typed by their annotations."""

import inspect
import json
from collections.abc import Callable
from typing import Any

from pydantic import TypeAdapter, ValidationError

from pipeline.common.errors import UserError, require

Options = dict[str, Any]
Declared = dict[str, inspect.Parameter]


def declared_options(plugin: Callable[..., Any], fixed_arguments: int) -> Declared:
    """Return a plugin's settings: its arguments after the first few, which lm-ablate itself passes."""
    parameters = list(inspect.signature(plugin, eval_str=True).parameters.values())[fixed_arguments:]
    return {p.name: p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


def checked_options(declared: Declared, stated: Options, key: str) -> Options:
    """Return the value of every declared setting, as its annotation types it. Other stated settings are left out."""
    values = {}
    for name, parameter in declared.items():
        if name in stated:
            values[name] = _checked(parameter, stated[name], f"{key}.{name}")
        else:
            require(parameter.default is not parameter.empty, f"{key}.{name}", "is missing, and has no default.")
            values[name] = parameter.default
    return values


def _checked(parameter: inspect.Parameter, value: Any, key: str) -> Any:
    """A setting with no annotation has the type of its default. Going through JSON lets a list fill a tuple."""
    annotation = parameter.annotation
    if annotation is parameter.empty:
        annotation = Any if parameter.default in (None, parameter.empty) else type(parameter.default)
    try:
        return TypeAdapter(annotation).validate_json(json.dumps(value, default=str, allow_nan=False), strict=True)
    except ValidationError as error:
        expected = dict.fromkeys(details["msg"].removeprefix("Input should be ") for details in error.errors())
        raise UserError(f"{key} should be {' or '.join(expected)}, not {value!r}.") from None
    except ValueError:
        raise UserError(f"{key} should be finite, not {value!r}.") from None


def changed_options(declared: Declared, stated: Options, key: str) -> Options:
    """Return the stated settings that a plugin takes and that differ from their defaults, as a job's key holds them."""
    values = checked_options(declared, stated, key)
    return {name: stated[name] for name in declared if name in stated and values[name] != declared[name].default}
