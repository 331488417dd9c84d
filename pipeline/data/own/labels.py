"""From a table's labels to the numbers that are trained on."""

import re
from collections import Counter
from string import ascii_lowercase

from pipeline.common.errors import UserError, nearest, require
from pipeline.config.settings import OwnTask
from pipeline.data.examples import NO_ANSWER
from pipeline.data.own.cells import answers_of, cell_of, choices_of, is_number, label_of, text_of
from pipeline.data.own.delimited import is_blank
from pipeline.data.own.encodings import Notes, clean
from pipeline.data.own.roles import SCORES, Roles
from pipeline.data.own.tables import Record

MOST_CLASSES = 1000


def stated_labels(task: OwnTask) -> list[str]:
    labels = [label_of(label, "`labels`") for label in task.labels]
    require(len(set(labels)) == len(labels), "`labels`", "lists one twice. Case and spaces make no difference.")
    return labels


def kind_of(records: list[Record], roles: Roles, task: OwnTask, name: str) -> str:
    """As stated, or as the columns and labels show."""
    if task.kind or roles.choices:
        return task.kind or "choice"
    cells = [cell_of(record, roles.label) for record in records]
    if roles.second and (roles.start or any(isinstance(cell, dict | list) for cell in cells)):
        return "extraction"
    if roles.second and roles.label.startswith("answer"):
        answers = {str(cell).strip().casefold() for cell in cells}
        if not answers <= {"yes", "no", "maybe", "true", "false", "0", "1"}:
            return "extraction"
    labels = {label_of(cell, record.where) for cell, record in zip(cells, records, strict=True)} - {""}
    numbers = [label for label in labels if is_number(label)]
    if not task.labels and 2 * len(numbers) > len(labels):
        if any(not label.lstrip("-").isdigit() for label in numbers):
            return "regression"
        if len(labels) > 2 and (roles.label in SCORES or len(labels) > min(20, max(5, len(records) / 3))):
            raise UserError(
                f"{name}: the whole numbers in '{roles.label}' may be classes or scores. Set `kind` to "
                f"{'pairs' if roles.second else 'classification'} or regression."
            )
    return "pairs" if roles.second else "classification"


def _given(records: list[Record], key: str) -> list[str]:
    labels = [label_of(cell_of(record, key), record.where) for record in records]
    for record, label in zip(records, labels, strict=True):
        require(label, record.where, "has no label. Mend the row, or leave such rows out with `skip_labels: ['']`.")
    return labels


def classes_of(
    records: list[Record], key: str, task: OwnTask, trained: int, notes: Notes
) -> tuple[list[str], list[int]]:
    """The classes in order, and each record's. Unless stated, they are those of the first `trained` records."""
    given, classes = _given(records, key), stated_labels(task)
    if not classes:
        counts = Counter(given[:trained])
        words = [label for label in counts if not is_number(label)]
        if words and len(counts) - len(words) >= 2 and 2 * sum(counts[word] for word in words) < trained:
            raise UserError(
                f"{records[given.index(words[0])].where}: the label '{words[0]}' stands among numbers. If it is a "
                "class, list them all in `labels`; to leave such rows out, list it in `skip_labels`."
            )
        for label in (label for label in counts if label[-1] in ".,;" and label[:-1] in counts):
            where = records[given.index(label)].where
            raise UserError(
                f"{where}: the label '{label}' is nearly '{label[:-1]}'. Mend it, or list both in `labels`."
            )
        classes = sorted(counts, key=lambda label: (int(label) if re.fullmatch(r"-?\d{1,18}", label) else 0, label))
        for label in (label for label in classes if counts[label] == 1 and trained >= 20):
            notes[f"rows in the class '{label[:40]}' (a slip of the pen?)"] += 1
    problem = f"has {len(classes):,} classes, and the limit is {MOST_CLASSES:,}. Check `columns.label` and `kind`."
    require(len(classes) <= MOST_CLASSES, f"The column '{key}' of {records[0].where.rpartition(',')[0]}", problem)
    places = {label: n for n, label in enumerate(classes)}
    for record, label in ((r, label) for r, label in zip(records, given, strict=True) if label not in places):
        raise UserError(
            f"{record.where}: the label '{label}' is not {'in `labels`' if task.labels else 'in the training file'}. "
            f"{nearest(label, classes)} To leave such rows out, list it in `skip_labels`."
        )
    return classes, [places[label] for label in given]


def choices_and_answers(records: list[Record], roles: Roles, task: OwnTask) -> tuple[list[tuple[str, ...]], list[int]]:
    """A label may be a letter, a number from 0 or from 1, or the choice or its column. Only one reading may fit."""
    choices, own_names = zip(*(choices_of(record, roles.choices) for record in records), strict=True)
    given, count = _given(records, roles.label), len(choices[0])
    for record, own in zip(records, choices, strict=True):
        problem = f"has {len(own)} choices, and the first row has {count}. A task has the same number throughout."
        require(len(own) == count, record.where, problem)
    if stated := stated_labels(task):
        require(len(stated) == count, "`labels`", f"has {len(stated)} entries for {count} choices. List one for each.")
    numbers = [[str(n + first) for n in range(count)] for first in (0, 1)]
    names = [stated] if stated else [list(ascii_lowercase[:count]), *numbers, roles.choices[: count * (count > 1)]]
    readings = [[each.index(label) if label in each else -1 for label in given] for each in names]
    if all(own_names):
        readings = [[own.index(label) if label in own else -1 for own, label in zip(own_names, given, strict=True)]]
    if not stated and (-1 in readings[0] or not all(own_names)):
        readings.append([_spelt(record, roles.label, own) for record, own in zip(records, choices, strict=True)])
    whole = [reading for reading in readings if -1 not in reading]
    if not whole:
        n = min(readings, key=lambda reading: reading.count(-1)).index(-1)
        raise UserError(f"{records[n].where}: '{given[n]}' names none of the choices. Mend it, or set `labels`.")
    if any(reading != whole[0] for reading in whole):
        raise UserError(
            f"{records[0].where}: the label '{given[0]}' may count from 0 or from 1, or be a choice's text. List the "
            f"choices' labels in order, as in `labels: [{', '.join(numbers[1])}]`."
        )
    return list(choices), whole[0]


def _spelt(record: Record, key: str, choices: tuple[str, ...]) -> int:
    """The choice that the label spells: exactly, or else alone in doing so but for case and spaces."""
    if (text := text_of(cell_of(record, key), record.where)) in choices:
        return choices.index(text)
    alike = [n for n, choice in enumerate(choices) if label_of(choice, "") == label_of(text, "")]
    return alike[0] if len(alike) == 1 else -1


def answer_span(record: Record, roles: Roles, passage: str, notes: Notes) -> tuple[int, tuple[str, ...]]:
    """Where the first answer starts in the cleaned passage, and all the answers."""
    answers = answers_of(record, roles.label, roles.start)
    if not answers:
        return NO_ANSWER, ()
    texts = tuple(text_of(text, record.where) for text, _ in answers)
    problem = f"the answer {texts[0][:60]!r} is not in its passage. Mend it, or leave it blank if there is none."
    require(texts[0] in passage, f"{record.where}:", problem)
    first, at = passage.find(texts[0]), answers[0][1]
    if first == passage.rfind(texts[0]):
        return first, texts
    if is_blank(at):
        notes["answers that occur twice and have no start, for which the first place is taken"] += 1
        return first, texts
    # It was counted in the passage as it stands, or before its line ends or accents were rewritten.
    raw, stated = str(cell_of(record, roles.text[0])), label_of(at, record.where)
    if stated.isdecimal():
        start = int(stated) + len(answers[0][0]) - len(answers[0][0].lstrip())
        for place in (len(clean(raw[:start]).lstrip()), len(clean(raw)[:start].lstrip())):
            if passage.startswith(texts[0], place):
                return place, texts
    raise UserError(f"{record.where}: the answer {texts[0][:60]!r} is not at character {stated}. Mend its start.")
