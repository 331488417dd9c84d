"""What a cell says: a text, a class, a score, a list of choices, or answers."""

import ast
import json
import math
import re
import unicodedata
import warnings
from contextlib import suppress
from typing import Any

from pipeline.common.errors import UserError, require
from pipeline.data.own.delimited import is_blank
from pipeline.data.own.encodings import MOST_CHARACTERS, clean
from pipeline.data.own.tables import Fault, Record

NUMBERS = {
    "point": re.compile(r"[+-]?((\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?|\.\d+)(e[+-]?\d+)?"),
    "comma": re.compile(r"[+-]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)(e[+-]?\d+)?"),
}


def cell_of(record: Record, key: str) -> Any:
    cell = record.cells.get(key)
    if isinstance(cell, Fault):
        raise UserError(f"{record.where}: {cell.problem}")
    return list(cell) if isinstance(cell, tuple) else cell


def raw_text(cell: Any, where: str) -> str:
    """A spreadsheet stores a text such as 1984 as a number."""
    require(not isinstance(cell, dict | list | bytes), f"{where}:", f"expected text, not {str(cell)[:40]}.")
    text = "" if is_blank(cell) else str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
    require(len(text) <= MOST_CHARACTERS, where, f"is over the limit of {MOST_CHARACTERS:,} characters.")
    require(not re.search("[\ud800-\udfff]", text), where, "holds half of a character (a lone surrogate). Mend it.")
    return text


def text_of(cell: Any, where: str) -> str:
    return clean(raw_text(cell, where)).strip()


def label_of(cell: Any, where: str) -> str:
    """Case, width and spaces make no difference, nor does the way in which a whole number is written."""
    text = " ".join(unicodedata.normalize("NFKC", text_of(cell, where)).casefold().split()).replace("\u2212", "-")
    whole = re.fullmatch(r"\+?(-?\d+)(,00?|\.0+(e\+00)?)?", text)
    return whole[1] if whole else text


def _number(cell: Any, mark: str) -> float | None:
    if isinstance(cell, str):
        text = re.sub(r"(?<=\d)[ \xa0\u202f'](?=\d{3})", "", cell.strip().lower()).replace("\u2212", "-")
        if not NUMBERS[mark].fullmatch(text):
            return None
        cell = text.replace(",", "") if mark == "point" else text.replace(".", "").replace(",", ".")
    with suppress(TypeError, ValueError, OverflowError):
        return float(cell) if math.isfinite(float(cell)) and not isinstance(cell, bool) else None
    return None


def is_number(cell: Any) -> bool:
    return any(_number(cell, mark) is not None for mark in NUMBERS)


def scores_of(records: list[Record], key: str, decimal: str) -> list[float]:
    """A column has one decimal mark. 1,234 alone does not say which, nor does 1.234 between semicolons."""
    cells = [cell_of(record, key) for record in records]
    read: dict[str, Any] = {
        mark: [_number(cell, mark) for cell in cells] for mark in ([decimal] if decimal else NUMBERS)
    }
    whole = [numbers for numbers in read.values() if None not in numbers]
    if not whole:
        n = min(read.values(), key=lambda numbers: numbers.count(None)).index(None)
        raise UserError(
            f"{records[n].where}: the score {cells[n]!r} is not a number as the others are written. Mend it, or list "
            "it in `skip_labels` to leave such rows out."
        )
    for record, cell, one, other in zip(records, cells, whole[0], whole[-1], strict=True):
        doubt = f"the score {cell!r} may be {one:g} or {other:g}. Set `decimal` to point or comma."
        require(one == other or ("," not in cell and record.delimiter != ";"), f"{record.where}:", doubt)
    return list(whole[0])


def structure_of(cell: Any) -> Any:
    """A CSV file holds a list or an object as JSON, or as Python or NumPy prints it."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")) and len(cell) < 2**16:
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            plain = re.sub(
                r"array\((\[.*?\]),\s+dtype=\w+\)|array\((\[.*?\])\)", lambda m: m[1] or m[2], cell, flags=re.S
            )
            quoted = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""  # NumPy leaves out the commas between these
            return ast.literal_eval(re.sub(rf"""({quoted})(\s+(?=['"]))?""", lambda m: m[1] + "," * bool(m[2]), plain))
    return cell


def choices_of(record: Record, keys: list[str]) -> tuple[tuple[str, ...], list[str]]:
    """The choices, and the labels that the record itself gives them, if it does."""
    cells = [cell_of(record, key) for key in keys]
    names: Any = []
    if len(keys) == 1:
        cells = structure_of(cells[0])
        if isinstance(cells, dict):
            cells, names = (cells["text"], cells.get("label")) if "text" in cells else ([*cells.values()], [*cells])
        elif isinstance(cells, list) and all(isinstance(cell, dict) and "label" in cell for cell in cells):
            names = [cell["label"] for cell in cells]
        advice = 'expected a list of choices, such as ["yes", "no"]; or name a column for each in `columns.choices`.'
        require(isinstance(cells, list), f"{record.where}:", advice)
    choices = [text_of(cell.get("text", cell) if isinstance(cell, dict) else cell, record.where) for cell in cells]
    while choices and not choices[-1]:
        choices.pop()
    require(len(choices) > 1 and all(choices), f"{record.where}:", "a choice is blank or missing. Mend the row.")
    return tuple(choices), [label_of(name, record.where) for name in (names if isinstance(names, list) else [])][
        : len(choices)
    ]


def answers_of(record: Record, key: str, start: str) -> list[tuple[str, Any]]:
    """Each with its start, if that is given. A blank cell or an empty list means that there is no answer."""
    require(key in record.cells, record.where, f"has no '{key}'. For a question with no answer, leave it blank.")
    cell = cell_of(record, key)
    if not (
        isinstance(cell, str) and cell.strip() and any(cell in str(c) for k, c in record.cells.items() if k != key)
    ):
        cell = structure_of(cell)  # unless it is itself a quotation, such as [1]
    items = cell if isinstance(cell, list) else [cell]
    found = []
    for item in items:
        texts, starts = item, structure_of(cell_of(record, start)) if start else None
        if isinstance(item, dict):
            require("text" in item, f"{record.where}:", "an answer has no 'text'. Mend it.")
            texts, starts = item["text"], item.get("answer_start")
        starts = starts if isinstance(starts, list) else [starts]
        for n, text in enumerate(texts if isinstance(texts, list) else [texts]):
            found.append((raw_text(text, record.where), starts[n] if n < len(starts) else None))
    return [(text, at) for text, at in found if text]
