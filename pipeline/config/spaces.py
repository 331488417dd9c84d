"""Grids and search spaces, from their nested form in params.yaml to dotted names."""

import math
from itertools import product
from typing import Any

from pydantic import ValidationError

from pipeline.common.errors import UserError, require
from pipeline.common.files import flatten
from pipeline.config.params import explain
from pipeline.config.plans import Changes, Space
from pipeline.config.settings import Range


def choices_of(values: Any, key: str) -> list[Any]:
    plain = isinstance(values, list) and values and not any(isinstance(value, dict | list) for value in values)
    require(plain, key, f"should be a list of values, such as [1, 2], not {values!r}.")
    require(all(values.count(value) == 1 for value in values), key, "lists a value twice.")
    return values


def grid_of(nested: dict[str, Any], key: str) -> dict[str, list[Any]]:
    return {name: choices_of(values, f"{key}.{name}") for name, values in flatten(nested).items()}


def space_of(nested: dict[str, Any], key: str) -> Space:
    space: Space = {}
    for name, value in nested.items():
        if isinstance(value, dict) and not value.keys() & Range.model_fields:
            space |= {f"{name}.{inner}": each for inner, each in space_of(value, f"{key}.{name}").items()}
        else:
            space[str(name)] = (_range_of if isinstance(value, dict) else choices_of)(value, f"{key}.{name}")
    return space


def _range_of(value: dict[str, Any], key: str) -> Range:
    try:
        found = Range.model_validate(value)
    except ValidationError as error:
        raise UserError(f"{key}: {explain(error.errors(), Range)}") from None
    require(found.low < found.high, f"{key}.low", "must be below `high`.")
    require(found.low > 0 or not found.log, f"{key}.low", "must be above 0 with `log`.")
    return found


def every_point(space: Space, trials: int) -> list[Changes]:
    """Of a space of choices, if the trials are enough for them all; draws would repeat some and miss others."""
    lists = [each for each in space.values() if isinstance(each, list)]
    if len(lists) < len(space) or math.prod(map(len, lists)) > trials:
        return []
    return [dict(zip(space, values, strict=True)) for values in product(*lists)]


def ends_of(space: Space) -> list[Changes]:
    """Each setting alone, at each of its ends or choices."""
    values = {name: [each.low, each.high] if isinstance(each, Range) else each for name, each in space.items()}
    return [{name: value} for name, each in values.items() for value in each]
