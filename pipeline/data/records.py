"""JSON, JSON Lines and Parquet as typed records. A faulty one is named by its place."""

import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, TypeVar

import pandas as pd
from pydantic import BaseModel, StringConstraints, ValidationError

from pipeline.common.errors import UserError
from pipeline.data.packed import open_bytes
from pipeline.data.text import read_text

Words = Annotated[str, StringConstraints(pattern=r"\S")]
Record = TypeVar("Record", bound=BaseModel)


def typed(kind: type[Record], value: Any, where: str, whose: str) -> Record:
    try:
        return kind.model_validate(value)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the top level"
        problem = {"string_pattern_mismatch": "it is blank", "model_type": "it is no JSON object"}.get(first["type"])
        raise UserError(
            f"{where}, at {place}: this is not {whose} layout ({problem or first['msg']}). Mend or remove it."
        ) from None


def from_json(kind: type[Record], text: str, path: Path, whose: str, line: int = 0) -> Record:
    try:
        return typed(kind, json.loads(text), f"{path}, line {line}" if line else str(path), whose)
    except RecursionError:
        raise UserError(f"{path}, line {line or 1}: this is nested too deeply to be {whose} layout.") from None
    except json.JSONDecodeError as error:
        raise UserError(
            f"{path}, line {line or error.lineno}: this is not JSON ({error.msg}). Use a whole copy."
        ) from None


def read_parquet(path: Path) -> pd.DataFrame:
    try:
        with open_bytes(path) as file:
            return pd.read_parquet(io.BytesIO(file.read()))
    except ValueError:
        raise UserError(f"{path} is not a whole Parquet file. Replace it with a whole copy.") from None


def read_records(kind: type[Record], path: Path, whose: str) -> Iterator[Record]:
    """The rows of a Parquet file, or else a JSON object on each line that is not blank."""
    if ".parquet" in path.suffixes:
        rows = enumerate(read_parquet(path).to_dict("records"), 1)
        return (typed(kind, row, f"{path}, row {n}", whose) for n, row in rows)
    lines = enumerate(read_text(path).split("\n"), 1)
    return (from_json(kind, line, path, whose, n) for n, line in lines if line.strip())
