"""Infer a task's kind from its labels, and turn the labels into the numbers that a model is trained on."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from string import ascii_lowercase

from pipeline.common.errors import UserError, nearest, require
from pipeline.config.settings import UserTask
from pipeline.data.tasks.examples import NO_ANSWER
from pipeline.data.user.cells import (
    Choices,
    as_label,
    as_text,
    get_cell,
    is_number,
    read_answers,
    read_choices,
    read_label_cell,
    read_scores,
    read_text_cell,
)
from pipeline.data.user.encodings import normalise_text
from pipeline.data.user.notes import Notes
from pipeline.data.user.records import Record, is_blank
from pipeline.data.user.roles import SCORE_NAMES, Roles

MAX_CLASSES = 1000
NO_LABEL = "-1"  # Data sets on the Hugging Face hub give this label to a row that has none.
YES_NO_ANSWERS = {"yes", "no", "maybe", "true", "false", "0", "1", NO_LABEL}
NO_MATCH = -1  # In place of a choice's index, where a label names no choice.


def stated_labels(task: UserTask) -> list[str]:
    """Return the setting `labels`, normalised as the labels of a file are."""
    labels = [as_label(label, "`labels`") for label in task.labels]
    require(len(set(labels)) == len(labels), "`labels`", "lists one twice. Case and spaces make no difference.")
    return labels


def infer_kind(records: list[Record], roles: Roles, task: UserTask, file_name: str) -> str:
    """Return the stated kind of task, or else the kind that the columns and labels show."""
    if task.kind:
        return task.kind
    if roles.choices:
        return "choice"
    if roles.second and _looks_like_extraction(records, roles):
        return "extraction"

    kind_with_classes = "pairs" if roles.second else "classification"
    labels = {read_label_cell(record, roles.label) for record in records} - {""}
    numbers = [label for label in labels if is_number(label)]
    if task.labels or len(numbers) <= len(labels) / 2:
        return kind_with_classes
    if any(not number.lstrip("-").isdigit() for number in numbers):
        return "regression"
    named_like_a_score = roles.label.rpartition(".")[2] in SCORE_NAMES
    too_many_for_classes = len(labels) > min(20, max(5, len(records) / 3))
    if len(labels) > 2 and (named_like_a_score or too_many_for_classes):
        raise UserError(
            f"{file_name}: the whole numbers in '{roles.label}' may be classes or scores. Set `kind` to "
            f"{kind_with_classes} or regression."
        )
    return kind_with_classes


def _looks_like_extraction(records: list[Record], roles: Roles) -> bool:
    cells = [get_cell(record, roles.label) for record in records]
    if roles.start or any(isinstance(cell, dict | list) for cell in cells):
        return True
    if not any(step.startswith("answer") for step in roles.label.split(".")):
        return False
    return any(str(cell).strip().casefold() not in YES_NO_ANSWERS for cell in cells)


def _read_labels(records: list[Record], path: str) -> list[str]:
    labels = [read_label_cell(record, path) for record in records]
    for record, label in zip(records, labels, strict=True):
        require(label, record.where, "has no label. Mend the row, or leave such rows out with `skip_labels: ['']`.")
    return labels


def _no_label_error(record: Record, *, could_be_meant: bool = True) -> UserError:
    advice = " If -1 is a class or a score, list it in `labels`, with any other classes." if could_be_meant else ""
    return UserError(
        f"{record.where}: the label is -1, which often marks a row with no label. To leave such rows out, set "
        f"`skip_labels: [-1]`.{advice}"
    )


def classification_labels(
    records: list[Record], path: str, task: UserTask, train_count: int, notes: Notes
) -> tuple[list[str], list[int]]:
    """Return the classes in order, and the index of each record's class.

    The first `train_count` records come from the training file. Unless the classes are stated, they are its labels.
    """
    labels = _read_labels(records, path)
    classes = stated_labels(task) or _infer_classes(records, labels, train_count, notes)
    if len(classes) > MAX_CLASSES:
        file_name = records[0].where.rpartition(",")[0]
        raise UserError(
            f"The column '{path}' of {file_name} has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. "
            "Check `columns.label` and `kind`."
        )
    class_index = {label: index for index, label in enumerate(classes)}
    for record, label in zip(records, labels, strict=True):
        if label not in class_index:
            source = "`labels`" if task.labels else "the training file"
            raise UserError(
                f"{record.where}: the label '{label}' is not in {source}. {nearest(label, classes)} "
                "To leave such rows out, list it in `skip_labels`."
            )
    return classes, [class_index[label] for label in labels]


def _infer_classes(records: list[Record], labels: list[str], train_count: int, notes: Notes) -> list[str]:
    """Return the sorted labels of the training file, after refusing those that look like mistakes."""
    counts = Counter(labels[:train_count])
    if NO_LABEL in labels and not _minus_one_is_a_class(counts):
        raise _no_label_error(records[labels.index(NO_LABEL)])
    if set(labels[train_count:]) == {NO_LABEL}:
        raise _no_label_error(records[train_count])

    words = [label for label in counts if not is_number(label)]
    numeric_classes = len(counts) - len(words)
    rows_with_words = sum(counts[word] for word in words)
    if words and numeric_classes >= 2 and rows_with_words < train_count / 2:
        raise UserError(
            f"{records[labels.index(words[0])].where}: the label '{words[0]}' stands among numbers. If it is a "
            "class, list them all in `labels`; to leave such rows out, list it in `skip_labels`."
        )
    for label in counts:
        if label[-1] in ".,;" and label[:-1] in counts:
            raise UserError(
                f"{records[labels.index(label)].where}: the label '{label}' is nearly '{label[:-1]}'. Mend it, or "
                "list both in `labels`."
            )

    classes = sorted(counts, key=_class_order)
    for label in classes:
        if counts[label] == 1 and train_count >= 20:
            notes.add(f"rows in the class '{label[:40]}' (a slip of the pen?)")
    return classes


def _class_order(label: str) -> tuple[int, str]:
    """Sort whole numbers by value, so that 10 follows 9, and other labels alphabetically."""
    value = int(label) if re.fullmatch(r"-?\d{1,18}", label) else 0
    return value, label


def _minus_one_is_a_class(counts: Counter[str]) -> bool:
    """Return whether -1 is clearly a class.

    It is one as the opposite of 1, as a step of a scale that has -2, or beside 0 and 1 if it is about as frequent.
    """
    if NO_LABEL not in counts:
        return False
    other_labels = counts.keys() - {NO_LABEL}
    if other_labels == {"1"} or "-2" in other_labels:
        return True
    rarer, commoner = sorted([counts["0"], counts["1"]])
    return other_labels == {"0", "1"} and 2 / 3 * rarer <= counts[NO_LABEL] <= 3 / 2 * commoner


def regression_labels(records: list[Record], path: str, task: UserTask, train_count: int) -> list[float]:
    """Return each record's score. The first `train_count` records come from the training file."""
    scores = read_scores(records, path, task.decimal)
    if NO_LABEL not in stated_labels(task):
        if set(scores[train_count:]) == {-1}:
            raise _no_label_error(records[train_count])
        if -1 in scores and not _minus_one_is_a_score(scores):
            raise _no_label_error(records[scores.index(-1)])
    return scores


def _minus_one_is_a_score(scores: list[float]) -> bool:
    """Return whether -1 clearly belongs to the scale: beside other negative scores, or as its lowest step."""
    other_scores = sorted(set(scores) - {-1})
    if not other_scores:
        return False
    if other_scores[0] < 0 or other_scores == [1]:
        return True
    widest_step = max((high - low for low, high in pairwise(other_scores)), default=0)
    mean_count = len(scores) / (len(other_scores) + 1)
    return other_scores[0] + 1 <= widest_step and scores.count(-1) >= mean_count / 2


def choice_labels(records: list[Record], roles: Roles, task: UserTask) -> tuple[list[tuple[str, ...]], list[int]]:
    """Return each record's choices, and the index of its right choice.

    A label may be a letter, a number from 0 or from 1, the name of a choice's column, or a choice's text. Each reading
    is tried on the whole file, and those that fit every row must agree.
    """
    all_choices = [read_choices(record, roles.choices) for record in records]
    labels = _read_labels(records, roles.label)
    choice_count = len(all_choices[0].texts)
    for record, choices in zip(records, all_choices, strict=True):
        if len(choices.texts) != choice_count:
            raise UserError(
                f"{record.where} has {len(choices.texts)} choices, and the first row has {choice_count}. A task has "
                "the same number throughout."
            )
    stated = stated_labels(task)
    if stated and len(stated) != choice_count:
        raise UserError(f"`labels` has {len(stated)} entries for {choice_count} choices. List one for each.")

    readings = _choice_readings(records, roles, all_choices, labels, stated)
    complete_readings = [reading for reading in readings if NO_MATCH not in reading]
    if not complete_readings:
        if NO_LABEL in labels:
            raise _no_label_error(records[labels.index(NO_LABEL)], could_be_meant=False)
        best_reading = min(readings, key=lambda reading: reading.count(NO_MATCH))
        index = best_reading.index(NO_MATCH)
        raise UserError(
            f"{records[index].where}: '{labels[index]}' names none of the choices. Mend it, or set `labels`."
        )
    if any(reading != complete_readings[0] for reading in complete_readings):
        raise UserError(
            f"{records[0].where}: the label '{labels[0]}' may count from 0 or from 1, or be a choice's text. List the "
            f"choices' labels in order, as in `labels: [{', '.join(numbered_labels(choice_count, first=1))}]`."
        )
    return [choices.texts for choices in all_choices], complete_readings[0]


def numbered_labels(count: int, first: int) -> list[str]:
    return [str(number) for number in range(first, first + count)]


def _choice_readings(
    records: list[Record], roles: Roles, all_choices: list[Choices], labels: list[str], stated: list[str]
) -> list[list[int]]:
    """Return, for each way to read the labels, the index of the choice that each label names."""
    if all(choices.labels for choices in all_choices):
        reading = [_index_of(label, choices.labels) for label, choices in zip(labels, all_choices, strict=True)]
        readings = [reading]
        if NO_MATCH not in reading:
            return readings
    else:
        count = len(all_choices[0].texts)
        letters = list(ascii_lowercase[:count])
        usual_schemes = [
            letters,
            numbered_labels(count, first=0),
            numbered_labels(count, first=1),
            roles.choices[:count],
        ]
        schemes = [stated] if stated else usual_schemes
        readings = [[_index_of(label, scheme) for label in labels] for scheme in schemes]
    if not stated:
        rows = zip(records, all_choices, strict=True)
        readings.append(
            [_index_by_text(read_text_cell(record, roles.label), choices.texts) for record, choices in rows]
        )
    return readings


def _index_of(label: str, labels: Sequence[str]) -> int:
    return labels.index(label) if label in labels else NO_MATCH


def _index_by_text(text: str, choices: tuple[str, ...]) -> int:
    """Return the index of the choice that equals `text`, or else of the only one that differs in case or spacing."""
    if text in choices:
        return choices.index(text)
    similar = [index for index, choice in enumerate(choices) if as_label(choice, "") == as_label(text, "")]
    return similar[0] if len(similar) == 1 else NO_MATCH


def extraction_label(record: Record, roles: Roles, passage: str, notes: Notes) -> tuple[int, tuple[str, ...]]:
    """Return where the first answer starts in the normalised passage, and the texts of all the answers."""
    answers = read_answers(record, roles.label, roles.start)
    if not answers:
        return NO_ANSWER, ()
    texts = tuple(as_text(answer.text, record.where) for answer in answers)
    first_occurrence = passage.find(texts[0])
    if first_occurrence < 0:
        raise UserError(
            f"{record.where}: the answer {texts[0][:60]!r} is not in its passage. Mend it, or leave it blank if there "
            "is none."
        )
    if first_occurrence == passage.rfind(texts[0]):
        return first_occurrence, texts
    answer = answers[0]
    if is_blank(answer.start):
        notes.add("answers that occur twice and have no start, for which the first place is taken")
        return first_occurrence, texts

    raw_passage = str(get_cell(record, roles.text[0]))
    stated_start = as_label(answer.start, record.where)
    if stated_start.isdecimal():
        leading_spaces = len(answer.text) - len(answer.text.lstrip())
        raw_start = int(stated_start) + leading_spaces
        # The start was counted either in the passage as it is saved, or before saving changed line ends or accents.
        for text_before in (normalise_text(raw_passage[:raw_start]), normalise_text(raw_passage)[:raw_start]):
            start = len(text_before.lstrip())
            if passage.startswith(texts[0], start):
                return start, texts
    raise UserError(f"{record.where}: the answer {texts[0][:60]!r} is not at character {stated_start}. Mend its start.")
