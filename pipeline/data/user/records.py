"""One row of a user's table, and how a column of it is found by name or by a dotted path such as `question.stem`."""

import ast
import json
import math
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pipeline.data.user.encodings import normalise_text

MISSING = object()  # The value of a column that a record lacks. None is the value of a blank cell.
MAX_STRUCTURE_CHARACTERS = 2**16
NUMPY_ARRAY = re.compile(r"array\((\[.*?\]),\s+dtype=\w+\)|array\((\[.*?\])\)", re.DOTALL)
# A string literal, and then the white space between it and the next one, if no comma separates them.
STRING_AND_GAP = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(\s+(?=['"]))?""")


@dataclass(frozen=True)
class Record:
    """One row of a table."""

    where: str  # The file and the line, for messages.
    cells: dict[str, Any]  # The keys are made by `column_key`.
    delimiter: str = ""  # The separator of the file, if that is CSV or TSV.


@dataclass(frozen=True)
class UnreadableCell:
    """Stands in for a cell that cannot be read. It causes an error only if its column is used."""

    problem: str


def column_key(name: Any) -> str:
    """Return a column's name without case, spaces or punctuation, so that `Gold Label` matches `gold_label`."""
    text = normalise_text("" if name is None else str(name)).casefold()
    return re.sub(r"[\W_]", "", text) or text.strip()


def make_record(where: str, named_cells: Iterable[tuple[Any, Any]], delimiter: str = "") -> Record:
    """Make a record from pairs of a column's name and its cell."""
    cells: dict[str, Any] = {}
    for name, cell in named_cells:
        key = column_key(name)
        if key in cells:
            cells[key] = UnreadableCell(f"there are several columns '{key}'. Rename or remove one.")
        else:
            cells[key] = cell
    return Record(where, cells, delimiter)


def is_blank(cell: Any) -> bool:
    """Return whether a cell is None, white space or NaN."""
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or (isinstance(cell, float) and math.isnan(cell))


def parse_structure(cell: Any) -> Any:
    """Return the list or object that a cell's text spells, or else the cell unchanged.

    A CSV file holds a list or an object as JSON, or as Python or NumPy prints it.
    """
    if not isinstance(cell, str) or not cell.lstrip().startswith(("[", "{")) or len(cell) >= MAX_STRUCTURE_CHARACTERS:
        return cell
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.literal_eval(_numpy_to_python(cell))
    return cell


def _numpy_to_python(printed: str) -> str:
    """Remove NumPy's `array(...)` wrappers, and add the commas that it leaves out between strings."""
    unwrapped = NUMPY_ARRAY.sub(lambda match: match[1] or match[2], printed)
    return STRING_AND_GAP.sub(lambda match: f"{match[1]}," if match[2] else match[1], unwrapped)


def value_at(record: Record, path: str) -> Any:
    """Return the record's value at a key or dotted path, or MISSING.

    A flat column may itself have a dot in its name. Such a column takes precedence over a nested value.
    """
    if path in record.cells:
        return record.cells[path]
    if "." not in path:
        return MISSING
    if column_key(path) in record.cells:
        return record.cells[column_key(path)]
    column, *steps = path.split(".")
    return _descend(parse_structure(record.cells.get(column, MISSING)), steps)


def _descend(value: Any, steps: list[str]) -> Any:
    """Follow the steps of a path. In a list, a number picks one item, and a name is looked up in every item."""
    if not steps or isinstance(value, UnreadableCell):
        return value
    step, *later_steps = steps
    if isinstance(value, dict):
        matches = [inner for name, inner in value.items() if column_key(name) == step]
        if len(matches) > 1:
            return UnreadableCell(f"there are several keys '{step}'. Rename or remove one.")
        return _descend(matches[0], later_steps) if matches else MISSING
    if isinstance(value, list) and step.isdecimal():
        return _descend(value[int(step)], later_steps) if int(step) < len(value) else MISSING
    if isinstance(value, list):
        items = [_descend(item, steps) for item in value]
        return MISSING if any(item is MISSING for item in items) else items
    return MISSING


def has_column(record: Record, path: str) -> bool:
    return value_at(record, path) is not MISSING


def find_column(records: Sequence[Record], name: str) -> str | None:
    """Return the key or path of the column that a user names, or None if no record has it."""
    dotted_path = ".".join(column_key(step) for step in name.split("."))
    for path in (column_key(name), dotted_path):
        if any(has_column(record, path) for record in records):
            return path
    return None


def all_paths(records: Sequence[Record]) -> list[str]:
    """List every column, and the paths inside the first record's objects. Error messages offer these to the user."""
    paths = list(dict.fromkeys(key for record in records for key in record.cells))
    for key, cell in records[0].cells.items():
        paths.extend(_inner_paths(key, parse_structure(cell)))
    return paths


def _inner_paths(path: str, value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for name, inner in value.items():
            inner_path = f"{path}.{column_key(name)}"
            yield inner_path
            yield from _inner_paths(inner_path, inner)
