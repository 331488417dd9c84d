"""Read params.yaml, and say exactly what is wrong with it."""

from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from pipeline.common.errors import UserError, nearest, require
from pipeline.common.files import check_format
from pipeline.config.settings import Params

PARAMS_FORMAT = 2  # Format 1 is still read. profiles.py says how the two differ.
MAX_FILE_BYTES = 2**18
MAX_NESTING_DEPTH = 32


def load_params(path: Path) -> Params:
    tree = check_format(parse(path), path, PARAMS_FORMAT)
    try:
        return Params.model_validate(tree)
    except ValidationError as error:
        raise UserError(f"{path}: {explain(error.errors(), Params)}") from None


def parse(path: Path) -> Any:
    """Parse a file as YAML 1.2, as DVC reads it: `1e-4` is a number and `off` is text."""
    from ruamel.yaml import YAMLError  # here and below, so that the doctor runs without it

    try:
        require(path.stat().st_size <= MAX_FILE_BYTES, str(path), "is over the limit of 256 KB. Take something out.")
        text = path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise UserError(f"{path} is not here. Run this in the folder that holds dvc.yaml.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text, which DVC needs. Save it as UTF-8.") from None
    try:
        with suppress(YAMLError):  # The C parser is much faster, but the Python parser's errors say more.
            return _load(text, path, pure=False)
        return _load(text, path, pure=True)
    except (YAMLError, ValueError, TypeError, KeyError) as error:
        # The last three come from a value that does not fit its type, such as the date 2020-13-45.
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else str(path)
        message = f"{where}: not valid YAML: {getattr(error, 'problem', error)}."
        if "'\\t'" in str(error):  # The parser reports the offending character only in its message.
            message += " Indent with spaces, not tabs."
        raise UserError(message) from None


def _load(text: str, path: Path, pure: bool) -> Any:
    """Load YAML that has no aliases and is not nested too deeply. `pure` selects the parser written in Python."""
    from ruamel.yaml import YAML
    from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent

    depth = 0
    for event in YAML(typ="safe", pure=pure).parse(text):
        if isinstance(event, CollectionStartEvent):
            depth += 1
        elif isinstance(event, CollectionEndEvent):
            depth -= 1
        where = f"{path}, line {event.start_mark.line + 1}:"
        require(depth <= MAX_NESTING_DEPTH, where, f"this is nested over the limit of {MAX_NESTING_DEPTH} levels.")
        if isinstance(event, AliasEvent):
            raise UserError(
                f"{where} write the values out in place of *{event.anchor}. "
                "`dvc exp run -S` gives wrong results with YAML aliases."
            )
    return YAML(typ="safe", pure=pure).load(text)


def explain(errors: list[ErrorDetails], root: type[BaseModel]) -> str:
    """Return a message for the user about the first of pydantic's errors. `root` is the model that was validated."""
    first = errors[0]
    keys, parent_model = _locate(first["loc"], root)
    key = ".".join(keys) or "the top level"
    if first["type"] in ("extra_forbidden", "invalid_key"):
        message = f"unknown key {key}. {nearest(keys[-1], parent_model.model_fields)}"
        if "." in keys[-1]:
            message += " Write nested keys, not dotted ones."
        if keys[-1].isdigit():  # YAML reads {lr: 0,001} as the two keys `lr` and `001`.
            message += " If this is the end of a number, write it with a point: 0.001."
        return message
    if first["type"] in ("model_type", "dict_type"):
        return f"{key} should hold `key: value` pairs ({{}} for none), not {first['input']!r}."
    if first["type"] == "missing":
        return f"{key} is missing."
    if first["type"] == "string_pattern_mismatch":
        return f"{key}: a name may hold only letters, digits, - and _, and starts with a letter or digit (100 at most)."

    # If a key accepts several types, pydantic reports one error for each type.
    errors_of_key = [error for error in errors if _locate(error["loc"], root)[0] == keys]
    expected = dict.fromkeys(error["msg"].removeprefix("Input should be ") for error in errors_of_key)
    message = f"{key} should be {' or '.join(expected)}, not {first['input']!r}."
    if first["type"] == "string_type" and type(first["input"]) in (int, float):
        message += " Put it in quotation marks."
    return message


def _locate(location: tuple[int | str, ...], root: type[BaseModel]) -> tuple[list[str], type[BaseModel]]:
    """Return the keys that lead to an error, without pydantic's own labels, and the model that holds the last key."""
    keys: list[str] = []
    parent_model = root
    annotation: Any = root
    for part in location:
        if isinstance(annotation, type) and issubclass(annotation, BaseModel):
            parent_model = annotation
            field = parent_model.model_fields.get(str(part))
            annotation = field.annotation if field else None
        elif getattr(annotation, "__origin__", None) in (dict, list):
            annotation = get_args(annotation)[-1]
        else:
            break
        keys.append(str(part))
    return [key for key in keys if key != "[key]"], parent_model
