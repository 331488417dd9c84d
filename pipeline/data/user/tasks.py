"""Turn a user's task files, or the records of a plugin, into examples and the task's settings."""

import random
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from pipeline.common.errors import UserError, one_of, require
from pipeline.common.hashing import derive_seed, digest
from pipeline.config import plugins, registry
from pipeline.config.catalogue.checks import metrics_of
from pipeline.config.catalogue.entries import Column, Task
from pipeline.config.settings import UserTask
from pipeline.data.corpora.splits import Document
from pipeline.data.io.archives import unpacked_files
from pipeline.data.tasks.examples import Example
from pipeline.data.user import labels
from pipeline.data.user.cells import as_label, get_cell, read_label_cell, read_text_cell
from pipeline.data.user.notes import Notes
from pipeline.data.user.records import Record, has_column, make_record
from pipeline.data.user.roles import Roles, find_roles, score_header
from pipeline.data.user.tables import read_table

DOCUMENT_COLUMN = "heldoutdocument"  # It is added to a plugin's records, which are grouped by it.


@dataclass(frozen=True)
class ParsedTask:
    """A user's task as it was read, before it is split."""

    kind: str
    roles: Roles
    classes: list[str]
    examples_by_file: list[list[Example]]  # Those of the training file, and then those of the test file, if any.


def file_records(path: Path, task: UserTask, notes: Notes) -> list[Record]:
    """Read the records of a task's file, which may be compressed or the only member of an archive."""
    records = []
    for index, file in enumerate(unpacked_files(path)):
        require(index == 0, str(path), "holds several files. Unpack it, and name one.")
        records = list(read_table(file, task, partial(score_header, task.columns), notes))
    require(records, str(path), "holds no examples.")
    return records


def plugin_records(target: str, documents: Iterable[Document]) -> Iterator[Record]:
    """Call a plugin's function on one document at a time, so that each document is one independent group."""
    make_rows = plugins.load(target)
    for document in documents:
        seed = derive_seed(document.text)
        random.seed(seed)
        np.random.seed(seed % 2**32)
        for number, row in enumerate(make_rows(document.text) or [], 1):
            where = f"{target}, example {number} of document {document.name}"
            require(isinstance(row, dict), where, 'is no dict such as {"text": "...", "label": 1}.')
            yield make_record(where, (row | {DOCUMENT_COLUMN: document.name}).items())


def parse_task(records_by_file: list[list[Record]], task: UserTask, file_name: str, notes: Notes) -> ParsedTask:
    """Turn the records of the training file and any test file into examples. Both are interpreted in the same way."""
    roles = _find_shared_roles(records_by_file, task, file_name, notes)
    records_by_file = _drop_skipped_labels(records_by_file, roles, task, file_name, notes)
    records = [record for file in records_by_file for record in file]
    train_count = len(records_by_file[0])
    kind = labels.infer_kind(records, roles, task, file_name)
    _note_unused_settings(task, kind, notes)
    firsts, seconds = _read_texts(records, roles, kind, notes)

    classes: list[str] = []
    targets: list[Any]
    choices: list[tuple[str, ...]] = [()] * len(records)
    answers: list[tuple[str, ...]] = [()] * len(records)
    if kind == "regression":
        targets = labels.regression_labels(records, roles.label, task, train_count)
    elif kind == "choice":
        choices, targets = labels.choice_labels(records, roles, task)
        classes = labels.numbered_labels(len(choices[0]), first=1)
    elif kind == "extraction":
        rows = zip(records, firsts, strict=True)
        spans = [labels.extraction_label(record, roles, passage, notes) for record, passage in rows]
        targets = [start for start, _ in spans]
        answers = [texts for _, texts in spans]
    else:
        classes, targets = labels.classification_labels(records, roles.label, task, train_count, notes)

    examples = [
        Example(firsts[index], targets[index], seconds[index], choices[index], answers=answers[index])
        for index in range(len(records))
    ]
    examples = _assign_groups(examples, records, roles)
    examples_by_file = [examples[:train_count]]
    if len(records_by_file) == 2:
        examples_by_file.append(examples[train_count:])
    return ParsedTask(kind, roles, classes, examples_by_file)


def _find_shared_roles(records_by_file: list[list[Record]], task: UserTask, file_name: str, notes: Notes) -> Roles:
    """Find the roles of the training file's columns, and check that any test file has those columns too."""
    train_records, *other_files = records_by_file
    keys = dict.fromkeys(key for record in train_records for key in record.cells)
    columns = task.columns
    if DOCUMENT_COLUMN in keys:
        columns = columns.model_copy(update={"group": DOCUMENT_COLUMN})
    roles = find_roles(train_records, columns, task.kind, file_name)
    for records in other_files:
        for path in roles.columns:
            if not any(has_column(record, path) for record in records):
                raise UserError(
                    f"{records[0].where} has no column '{path}', as {file_name} has. Give both the same columns."
                )
    used_keys = {path.partition(".")[0] for path in roles.columns}
    unused_keys = [key for key in keys if key not in used_keys]
    notes.add(f"columns passed over ({', '.join(unused_keys)[:200]})", len(unused_keys), routine=True)
    return roles


def _drop_skipped_labels(
    records_by_file: list[list[Record]], roles: Roles, task: UserTask, file_name: str, notes: Notes
) -> list[list[Record]]:
    skipped = {as_label(label, "`skip_labels`") for label in task.skip_labels}

    def is_kept(record: Record) -> bool:
        cell = get_cell(record, roles.label)
        return isinstance(cell, dict | list) or as_label(cell, record.where) not in skipped

    kept = [list(filter(is_kept, records)) for records in records_by_file]
    notes.add("rows left out by `skip_labels`", sum(map(len, records_by_file)) - sum(map(len, kept)))
    require(kept[0], f"{file_name}:", "`skip_labels` leaves no example.")
    require(
        kept[-1], f"{file_name}:", "`skip_labels` leaves no example to score. Use a `test` file with labels, or none."
    )
    return kept


def _note_unused_settings(task: UserTask, kind: str, notes: Notes) -> None:
    is_unused = {
        "decimal": task.decimal and kind != "regression",
        "labels": kind in ("regression", "extraction") and set(labels.stated_labels(task)) - {labels.NO_LABEL},
        "columns.choices": task.columns.choices and kind != "choice",
        "columns.start": task.columns.start and kind != "extraction",
    }
    for setting, unused in is_unused.items():
        if unused:
            notes.add(f"settings that do not apply to {kind} (`{setting}`)")


def _read_texts(records: list[Record], roles: Roles, kind: str, notes: Notes) -> tuple[list[str], list[str]]:
    """Return each record's first and second text.

    A large set of pairs may have a few rows with one side blank. More than 1% points to merged cells or a misspelt
    key, and is refused.
    """
    firsts = []
    for record in records:
        texts = [read_text_cell(record, path) for path in roles.text]
        firsts.append(" ".join(text for text in texts if text))
    seconds = [read_text_cell(record, roles.second) if roles.second else "" for record in records]

    one_sided = []
    for record, first, second in zip(records, firsts, seconds, strict=True):
        require(first or second, record.where, "has no text. Mend or remove the row.")
        if roles.second and not (first and second):
            one_sided.append(record)
    allowed = 0 if kind == "extraction" else len(records) / 100
    if kind != "choice" and len(one_sided) > allowed:
        raise UserError(f"{one_sided[0].where} has only one of its two texts. Fill it in; merged cells count as blank.")
    notes.add("rows with only one of their two texts", len(one_sided))
    return firsts, seconds


def _assign_groups(examples: list[Example], records: list[Record], roles: Roles) -> list[Example]:
    """Give each example the group that its record states, or else the group that its text implies."""
    grouped = []
    inferred_groups = _infer_groups(examples, has_second_text=bool(roles.second))
    for example, record, inferred_group in zip(examples, records, inferred_groups, strict=True):
        stated_group = read_label_cell(record, roles.group) if roles.group else ""
        grouped.append(replace(example, group=digest(stated_group) if stated_group else inferred_group))
    return grouped


def _infer_groups(examples: list[Example], has_second_text: bool) -> list[str]:
    """Put copies of a text, questions on one passage, and a pair and its mirror image into one group each."""
    keys = []
    for example in examples:
        choices = () if has_second_text else sorted(example.choices)
        keys.append(digest([example.first or example.second, choices]))
    groups = DisjointSet(keys)
    key_by_pair = {
        (example.first, example.second): key for example, key in zip(examples, keys, strict=True) if example.second
    }
    for (first, second), key in key_by_pair.items():
        if (second, first) in key_by_pair:
            groups.merge(key, key_by_pair[second, first])
    group_by_key: dict[str, str] = {}
    for members in groups.subsets():
        group_by_key.update(dict.fromkeys(members, min(members)))
    return [group_by_key[key] for key in keys]


def split_task(parsed: ParsedTask, task: UserTask) -> dict[str, list[Example]]:
    """Return the `train` and `test` splits. Without a test file, whole groups are held out, chosen by the seed."""
    if len(parsed.examples_by_file) == 2:
        train, test = parsed.examples_by_file
        return {"train": train, "test": test}
    (examples,) = parsed.examples_by_file
    groups = sorted({example.group for example in examples}, key=lambda group: digest(task.seed, group))
    test_groups = set(groups[: max(2, round(task.held_out * len(groups)))])
    return {
        "train": [example for example in examples if example.group not in test_groups],
        "test": [example for example in examples if example.group in test_groups],
    }


def label_counts(parsed: ParsedTask) -> dict[str, int]:
    """Count the examples of each class, or the answerable and unanswerable ones. Regression gives no counts."""
    examples = [example for file in parsed.examples_by_file for example in file]
    if parsed.kind == "extraction":
        return dict(Counter("answerable" if example.answers else "unanswerable" for example in examples))
    counts = Counter(example.label for example in examples)
    return {label: counts[index] for index, label in enumerate(parsed.classes)}


def catalogue_entry(parsed: ParsedTask, stated: UserTask, name: str) -> Task:
    """Describe a user's task as the catalogue describes a published one, with its kind, classes and metric."""
    is_extraction = parsed.kind == "extraction"
    task = Task.model_validate(
        {
            "own": True,
            "kind": _catalogue_kind(parsed),
            "labels": parsed.classes,
            "unanswerable": is_extraction and "unanswerable" in label_counts(parsed),
            "columns": {},
        }
    )
    test_labels = {example.label for example in split_task(parsed, stated)["test"]}
    require(is_extraction or len(test_labels) > 1, f"tasks.{name}", "has one label throughout its scored part.")

    metric = stated.metric or _default_metric(task)
    allowed = [candidate for candidate in metrics_of(task) if not registry.record("METRICS", candidate).tuned_on_test]
    one_of(metric, allowed, f"tasks.{name}.metric", f"a metric for this {parsed.kind} task")
    return task.model_copy(update={"columns": {stated.title or name: Column.model_validate({"metric": metric})}})


def _catalogue_kind(parsed: ParsedTask) -> str:
    """Return the catalogue's kind, which says how the texts are put before the model."""
    if parsed.kind in ("choice", "extraction"):
        return parsed.kind
    if not parsed.roles.second:
        return "classification"
    return "similarity" if parsed.kind == "regression" else "entailment"


def _default_metric(task: Task) -> str:
    if task.regression:
        return "pearson"
    return "answer-f1" if task.kind == "extraction" else "accuracy"
