"""Check the nested grids and search spaces of params.yaml, and convert them to dotted setting names."""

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
    """Return the values of the setting `key`, after checking that they are a list of distinct scalars."""
    is_list_of_scalars = isinstance(values, list) and not any(isinstance(value, dict | list) for value in values)
    require(is_list_of_scalars and values, key, f"should be a list of values, such as [1, 2], not {values!r}.")
    require(all(values.count(value) == 1 for value in values), key, "lists a value twice.")
    return values


def parse_grid(nested: dict[str, Any], key: str) -> dict[str, list[Any]]:
    """Return the values of each setting in a grid, by the setting's dotted name."""
    return {name: choices_of(values, f"{key}.{name}") for name, values in flatten(nested).items()}


def space_of(nested: dict[str, Any], key: str) -> Space:
    """Return the range or the choices of each setting in a search space, by the setting's dotted name."""
    space: Space = {}
    for name, value in nested.items():
        value_key = f"{key}.{name}"
        if not isinstance(value, dict):
            space[str(name)] = choices_of(value, value_key)
        elif value.keys() & Range.model_fields:
            space[str(name)] = _range_of(value, value_key)
        else:
            for inner_name, domain in space_of(value, value_key).items():
                space[f"{name}.{inner_name}"] = domain
    return space


def _range_of(value: dict[str, Any], key: str) -> Range:
    try:
        bounds = Range.model_validate(value)
    except ValidationError as error:
        raise UserError(f"{key}: {explain(error.errors(), Range)}") from None
    require(bounds.low < bounds.high, f"{key}.low", "must be below `high`.")
    if bounds.log:
        require(bounds.low > 0, f"{key}.low", "must be above 0 with `log`.")
    return bounds


def every_point(space: Space, trials: int) -> list[Changes]:
    """Return all points of a space, or [] if it has a range or more points than there are trials.

    Random sampling of so small a space would repeat some points and miss others.
    """
    choice_lists = [domain for domain in space.values() if isinstance(domain, list)]
    has_range = len(choice_lists) < len(space)
    if has_range or math.prod(len(choices) for choices in choice_lists) > trials:
        return []
    return [dict(zip(space, values, strict=True)) for values in product(*choice_lists)]


def extreme_settings(space: Space) -> list[Changes]:
    """Return points that change one setting each, to either end of its range or to one of its choices."""
    points: list[Changes] = []
    for name, domain in space.items():
        values = [domain.low, domain.high] if isinstance(domain, Range) else domain
        points += [{name: value} for value in values]
    return points


def describe(changes: Changes) -> str:
    """Return a point in words, such as "txl, model.memory 8"."""
    words = []
    for name, value in changes.items():
        text = f"{value:.3g}" if isinstance(value, float) else str(value)
        words.append(text if name == "run" else f"{name} {text}")
    return ", ".join(words)
