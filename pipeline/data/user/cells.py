"""Interpret a cell of a user's table as a text, a class label, a score, a list of choices or a list of answers."""

import math
import re
import unicodedata
from typing import Any, NamedTuple

from pipeline.common.errors import UserError, require
from pipeline.data.user.encodings import MAX_RECORD_CHARACTERS, normalise_text
from pipeline.data.user.records import MISSING, Record, UnreadableCell, has_column, is_blank, parse_structure, value_at

# How a number is written under each decimal mark. The other mark may separate thousands.
NUMBER_PATTERNS = {
    "point": re.compile(r"[+-]?((\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?|\.\d+)(e[+-]?\d+)?"),
    "comma": re.compile(r"[+-]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)(e[+-]?\d+)?"),
}
THOUSANDS_SPACE = re.compile(r"(?<=\d)[ \xa0\u202f'](?=\d{3})")
WHOLE_NUMBER = re.compile(r"\+?(-?\d+)(,00?|\.0+(e\+00)?)?")
SURROGATE = re.compile("[\ud800-\udfff]")


class Choices(NamedTuple):
    texts: tuple[str, ...]
    labels: list[str]  # The labels that the record itself gives its choices, such as a, b, c. It may give none.


class Answer(NamedTuple):
    text: str
    start: Any  # The cell that says where the answer starts in its passage, or None.


def get_cell(record: Record, path: str) -> Any:
    """Return the cell at a key or dotted path, or None if the record lacks it."""
    cell = value_at(record, path)
    if cell is MISSING:
        return None
    if isinstance(cell, UnreadableCell):
        raise UserError(f"{record.where}: {cell.problem}")
    return list(cell) if isinstance(cell, tuple) else cell


def as_raw_text(cell: Any, where: str) -> str:
    """Return a cell's text as it stands. A number is accepted, because a spreadsheet stores "1984" as one."""
    if isinstance(cell, dict):
        raise UserError(
            f"{where}: expected text, not an object with the keys {', '.join(map(str, cell))[:200]}. Name the one to "
            "read by a dotted path, as in `columns.label: labels.label` or a corpus's `column: meta.body`."
        )
    if isinstance(cell, list | bytes):
        raise UserError(f"{where}: expected text, not {str(cell)[:40]}.")
    if is_blank(cell):
        return ""
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    text = str(cell)
    if len(text) > MAX_RECORD_CHARACTERS:
        raise UserError(f"{where} is over the limit of {MAX_RECORD_CHARACTERS:,} characters.")
    require(not SURROGATE.search(text), where, "holds half of a character (a lone surrogate). Mend it.")
    return text


def as_text(cell: Any, where: str) -> str:
    """Return a cell's text, normalised and stripped."""
    return normalise_text(as_raw_text(cell, where)).strip()


def as_label(cell: Any, where: str) -> str:
    """Return a label in a form that ignores case, character width and spacing, and in which 1.0 equals 1."""
    folded = unicodedata.normalize("NFKC", as_text(cell, where)).casefold()
    label = " ".join(folded.split()).replace("\N{MINUS SIGN}", "-")
    whole_number = WHOLE_NUMBER.fullmatch(label)
    return whole_number[1] if whole_number else label


def read_text_cell(record: Record, path: str) -> str:
    return as_text(get_cell(record, path), record.where)


def read_label_cell(record: Record, path: str) -> str:
    return as_label(get_cell(record, path), record.where)


def _as_number(cell: Any, decimal_mark: str) -> float | None:
    """Return the finite number that a cell holds under this decimal mark, or None."""
    if isinstance(cell, bool):
        return None
    if isinstance(cell, str):
        text = THOUSANDS_SPACE.sub("", cell.strip().lower()).replace("\N{MINUS SIGN}", "-")
        if not NUMBER_PATTERNS[decimal_mark].fullmatch(text):
            return None
        cell = text.replace(",", "") if decimal_mark == "point" else text.replace(".", "").replace(",", ".")
    try:
        number = float(cell)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def is_number(cell: Any) -> bool:
    return any(_as_number(cell, decimal_mark) is not None for decimal_mark in NUMBER_PATTERNS)


def read_scores(records: list[Record], path: str, stated_decimal_mark: str) -> list[float]:
    """Read a column of scores, all with the same decimal mark.

    If both marks fit the whole column, a point is assumed. But 1,234 is refused as ambiguous, and so is 1.234 in a
    file that is separated by semicolons.
    """
    cells = [get_cell(record, path) for record in records]
    decimal_marks = [stated_decimal_mark] if stated_decimal_mark else list(NUMBER_PATTERNS)
    readings: list[list[Any]] = [[_as_number(cell, mark) for cell in cells] for mark in decimal_marks]
    complete_readings = [numbers for numbers in readings if None not in numbers]
    if not complete_readings:
        best_reading = min(readings, key=lambda numbers: numbers.count(None))
        index = best_reading.index(None)
        raise UserError(
            f"{records[index].where}: the score {cells[index]!r} is not a number as the others are written. Mend it, "
            "or list it in `skip_labels` to leave such rows out."
        )
    scores = complete_readings[0]
    for record, cell, score, alternative in zip(records, cells, scores, complete_readings[-1], strict=True):
        if score != alternative and ("," in cell or record.delimiter == ";"):
            raise UserError(
                f"{record.where}: the score {cell!r} may be {score:g} or {alternative:g}. Set `decimal` to point or "
                "comma."
            )
    return scores


def read_choices(record: Record, paths: list[str]) -> Choices:
    """Read the choices from one column each, or from a single column that holds them all."""
    cells = [get_cell(record, path) for path in paths]
    labels: list[Any] = []
    if len(paths) == 1:
        cells, labels = _unpack_choices(parse_structure(cells[0]), record.where)
    texts = [as_text(cell.get("text", cell) if isinstance(cell, dict) else cell, record.where) for cell in cells]
    while texts and not texts[-1]:
        texts.pop()
    require(len(texts) > 1 and all(texts), f"{record.where}:", "a choice is blank or missing. Mend the row.")
    labels = [as_label(label, record.where) for label in labels]
    return Choices(tuple(texts), labels[: len(texts)])


def _unpack_choices(cell: Any, where: str) -> tuple[list[Any], list[Any]]:
    """Return the choices in one cell, and their labels if the cell has any."""
    choices = cell
    labels = None
    if isinstance(cell, dict) and "text" in cell:  # {"text": ["yes", "no"], "label": ["A", "B"]}
        choices = cell["text"]
        labels = cell.get("label")
    elif isinstance(cell, dict):  # {"A": "yes", "B": "no"}
        choices = list(cell.values())
        labels = list(cell)
    elif isinstance(cell, list) and all(isinstance(choice, dict) and "label" in choice for choice in cell):
        labels = [choice["label"] for choice in cell]  # [{"label": "A", "text": "yes"}, ...]
    if not isinstance(choices, list):
        raise UserError(
            f'{where}: expected a list of choices, such as ["yes", "no"]; or name a column for each in '
            "`columns.choices`."
        )
    return choices, labels if isinstance(labels, list) else []


def read_answers(record: Record, path: str, start_path: str) -> list[Answer]:
    """Read the answers to an extraction question. A blank cell or an empty list means that it has none."""
    require(has_column(record, path), record.where, f"has no '{path}'. For a question with no answer, leave it blank.")
    cell = get_cell(record, path)
    if not _is_quoted_from_another_cell(cell, record, path):  # An answer such as [1] only looks like a list.
        cell = parse_structure(cell)
    answers = []
    for item in _as_list(cell):
        texts = item
        starts = parse_structure(get_cell(record, start_path)) if start_path else None
        if isinstance(item, dict):
            require("text" in item, f"{record.where}:", "an answer has no 'text'. Mend it.")
            texts = item["text"]
            starts = item.get("answer_start")
        starts = _as_list(starts)
        for index, text in enumerate(_as_list(texts)):
            start = starts[index] if index < len(starts) else None
            answers.append(Answer(as_raw_text(text, record.where), start))
    return [answer for answer in answers if answer.text]


def _is_quoted_from_another_cell(cell: Any, record: Record, path: str) -> bool:
    if not isinstance(cell, str) or not cell.strip():
        return False
    return any(cell in str(other_cell) for key, other_cell in record.cells.items() if key != path)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
