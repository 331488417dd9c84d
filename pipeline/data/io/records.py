"""Read published JSON, JSON Lines and Parquet files as pydantic records. An error names the faulty record's place.

These readers are strict, since a published file has one known layout. `pipeline.data.user` has the lenient readers,
which infer a file's encoding and layout. In each function, `layout` completes a message, as "SQuAD's" does in
"this is not SQuAD's layout".
"""

import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, TypeVar

import pandas as pd
from pydantic import BaseModel, StringConstraints, ValidationError

from pipeline.common.errors import UserError
from pipeline.data.io.archives import open_bytes
from pipeline.data.text import read_text

NonBlank = Annotated[str, StringConstraints(pattern=r"\S")]
Schema = TypeVar("Schema", bound=BaseModel)


def read_records(schema: type[Schema], path: Path, layout: str) -> Iterator[Schema]:
    """Yield the rows of a Parquet file, or else the JSON object on each line that is not blank."""
    if ".parquet" in path.suffixes:
        for number, row in enumerate(read_parquet(path).to_dict("records"), 1):
            yield _validate(schema, row, f"{path}, row {number}", layout)
    else:
        for number, line in enumerate(read_text(path).split("\n"), 1):
            if line.strip():
                yield _parse_json(schema, line, path, layout, number)


def read_json_document(schema: type[Schema], path: Path, layout: str) -> Schema:
    """Read a file that is a single JSON document."""
    return _parse_json(schema, read_text(path), path, layout)


def read_parquet(path: Path) -> pd.DataFrame:
    try:
        with open_bytes(path) as file:
            return pd.read_parquet(io.BytesIO(file.read()))
    except ValueError:
        raise UserError(f"{path} is not a whole Parquet file. Replace it with a whole copy.") from None


def read_text_column(path: Path) -> Iterator[str]:
    """Yield the column `text` of a Parquet file that may be too large for memory."""
    import pyarrow
    from pyarrow.parquet import ParquetFile

    try:
        with open_bytes(path) as file:
            table = ParquetFile(file)
            column_types = {field.name: field.type for field in table.schema_arrow}
            if column_types.get("text") not in (pyarrow.string(), pyarrow.large_string()):
                raise UserError(f"{path} has no column of strings that is named 'text'. Use the published file.")
            for batch in table.iter_batches(1024, columns=["text"]):
                yield from batch.column("text").fill_null("").to_pylist()
    except (pyarrow.ArrowException, OSError, ValueError):
        raise UserError(f"{path} is not a whole Parquet file. Replace it with a whole copy.") from None


def _parse_json(schema: type[Schema], text: str, path: Path, layout: str, line: int = 0) -> Schema:
    """Parse and validate one record. `line` is 0 if the text is the whole file."""
    try:
        return _validate(schema, json.loads(text), f"{path}, line {line}" if line else str(path), layout)
    except RecursionError:
        raise UserError(f"{path}, line {line or 1}: this is nested too deeply to be {layout} layout.") from None
    except json.JSONDecodeError as error:
        raise UserError(
            f"{path}, line {line or error.lineno}: this is not JSON ({error.msg}). Use a whole copy."
        ) from None


def _validate(schema: type[Schema], value: Any, where: str, layout: str) -> Schema:
    try:
        return schema.model_validate(value)
    except ValidationError as error:
        first_error = error.errors()[0]
        field = ".".join(map(str, first_error["loc"])) or "the top level"
        plainer_words = {"string_pattern_mismatch": "it is blank", "model_type": "it is no JSON object"}
        problem = plainer_words.get(first_error["type"], first_error["msg"])
        raise UserError(f"{where}, at {field}: this is not {layout} layout ({problem}). Mend or remove it.") from None
