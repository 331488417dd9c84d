"""Read params.yaml, and say exactly what is wrong with it."""

from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.events import AliasEvent

from pipeline.common.errors import UserError, nearest
from pipeline.config.settings import Params


def load_params(path: Path) -> Params:
    tree = parse(path)
    try:
        return Params.model_validate(tree)
    except ValidationError as error:
        raise UserError(f"{path}: {explain(error.errors(), Params)}") from None


def parse(path: Path) -> Any:
    """YAML 1.2, as DVC reads it: `1e-4` is a number and `off` is text."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise UserError(f"{path} is not here. Run this in the folder that holds dvc.yaml.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text, which DVC needs. Save it as UTF-8.") from None
    try:
        for event in YAML(typ="safe", pure=True).parse(text):
            if isinstance(event, AliasEvent):
                raise UserError(
                    f"{path}, line {event.start_mark.line + 1}: write the values out in place of "
                    f"*{event.anchor}. `dvc exp run -S` gives wrong results with YAML aliases."
                )
        return YAML(typ="safe", pure=True).load(text)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        raise UserError(f"{where}: not valid YAML: {getattr(error, 'problem', error)}.") from None


def explain(errors: list[ErrorDetails], root: type[BaseModel]) -> str:
    """The first fault in words. A key that takes several types has one error for each."""
    first = errors[0]
    keys, owner = locate(first["loc"], root)
    key = ".".join(keys) or "the top level"
    if first["type"] in ("extra_forbidden", "invalid_key"):
        hint = " Write nested keys, not dotted ones." if "." in keys[-1] else ""
        return f"unknown key {key}. {nearest(keys[-1], owner.model_fields)}{hint}"
    if first["type"] in ("model_type", "dict_type"):
        return f"{key} should hold `key: value` pairs ({{}} for none), not {first['input']!r}."
    if first["type"] == "missing":
        return f"{key} is missing."
    if first["type"] == "string_pattern_mismatch":
        return f"{key}: a name may hold only letters, digits, - and _, and starts with a letter or digit."
    wishes = [e["msg"].removeprefix("Input should be ") for e in errors if locate(e["loc"], root)[0] == keys]
    return f"{key} should be {' or '.join(wishes)}, not {first['input']!r}."


def locate(location: tuple[int | str, ...], root: type[BaseModel]) -> tuple[list[str], type[BaseModel]]:
    """The keys that lead to an error, without pydantic's own labels, and the group that holds the last."""
    keys: list[str] = []
    owner = root
    kind: Any = root
    for part in location:
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            owner, field = kind, kind.model_fields.get(str(part))
            kind = field.annotation if field else None
        elif getattr(kind, "__origin__", None) in (dict, list):
            kind = get_args(kind)[-1]
        else:
            break
        keys.append(str(part))
    return [key for key in keys if key != "[key]"], owner
