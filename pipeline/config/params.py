"""Read params.yaml, and say exactly what is wrong with it."""

from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent

from pipeline.common.errors import UserError, nearest, require
from pipeline.common.files import check_format
from pipeline.config.settings import Params

MOST_BYTES, MOST_LEVELS = 2**18, 32


def load_params(path: Path) -> Params:
    tree = check_format(parse(path), path)
    try:
        return Params.model_validate(tree)
    except ValidationError as error:
        raise UserError(f"{path}: {explain(error.errors(), Params)}") from None


def parse(path: Path) -> Any:
    """YAML 1.2, as DVC reads it: `1e-4` is a number and `off` is text."""
    try:
        require(path.stat().st_size <= MOST_BYTES, str(path), "is over the limit of 256 KB. Take something out.")
        text = path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise UserError(f"{path} is not here. Run this in the folder that holds dvc.yaml.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text, which DVC needs. Save it as UTF-8.") from None
    try:
        with suppress(YAMLError):  # the C parser is much faster, but says less of what is wrong
            return _load(text, path, pure=False)
        return _load(text, path, pure=True)
    except (YAMLError, ValueError, TypeError, KeyError) as error:  # the last three from a value that belies its type
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else str(path)
        advice = " Indent with spaces, not tabs." * ("'\\t'" in str(error))
        raise UserError(f"{where}: not valid YAML: {getattr(error, 'problem', error)}.{advice}") from None


def _load(text: str, path: Path, pure: bool) -> Any:
    levels = 0
    for event in YAML(typ="safe", pure=pure).parse(text):
        levels += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
        where = f"{path}, line {event.start_mark.line + 1}:"
        require(levels <= MOST_LEVELS, where, f"this is nested over the limit of {MOST_LEVELS} levels.")
        if isinstance(event, AliasEvent):
            raise UserError(
                f"{where} write the values out in place of *{event.anchor}. "
                "`dvc exp run -S` gives wrong results with YAML aliases."
            )
    return YAML(typ="safe", pure=pure).load(text)


def explain(errors: list[ErrorDetails], root: type[BaseModel]) -> str:
    """The first fault in words. A key that takes several types has one error for each."""
    first = errors[0]
    keys, owner = locate(first["loc"], root)
    key = ".".join(keys) or "the top level"
    if first["type"] in ("extra_forbidden", "invalid_key"):
        hint = " Write nested keys, not dotted ones." if "." in keys[-1] else ""
        hint += " If this is the end of a number, write it with a point: 0.001." * keys[-1].isdigit()
        return f"unknown key {key}. {nearest(keys[-1], owner.model_fields)}{hint}"
    if first["type"] in ("model_type", "dict_type"):
        return f"{key} should hold `key: value` pairs ({{}} for none), not {first['input']!r}."
    if first["type"] == "missing":
        return f"{key} is missing."
    if first["type"] == "string_pattern_mismatch":
        return f"{key}: a name may hold only letters, digits, - and _, and starts with a letter or digit (100 at most)."
    wishes = [e["msg"].removeprefix("Input should be ") for e in errors if locate(e["loc"], root)[0] == keys]
    quote = " Put it in quotation marks." * (first["type"] == "string_type" and type(first["input"]) in (int, float))
    return f"{key} should be {' or '.join(dict.fromkeys(wishes))}, not {first['input']!r}.{quote}"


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
