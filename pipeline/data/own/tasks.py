"""A user's task: its files, or its plugin's records, as examples and the settings that they imply."""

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
from pipeline.config import plugins
from pipeline.config.catalogue.checks import metrics_of
from pipeline.config.catalogue.entries import Column, Task
from pipeline.config.settings import OwnTask
from pipeline.data.corpus import Document
from pipeline.data.examples import Example
from pipeline.data.own import labels
from pipeline.data.own.cells import cell_of, label_of, scores_of, text_of
from pipeline.data.own.encodings import Notes
from pipeline.data.own.roles import Roles, find_roles, wanted_in
from pipeline.data.own.tables import Record, read_table, record_of
from pipeline.data.packed import saved_files

DOCUMENT = "heldoutdocument"  # the column that a plugin's records are grouped by


@dataclass(frozen=True)
class Read:
    kind: str
    roles: Roles
    classes: list[str]
    parts: list[list[Example]]  # one for each file


def file_records(path: Path, task: OwnTask, notes: Notes) -> list[Record]:
    records = []
    for count, saved in enumerate(saved_files(path)):
        require(not count, str(path), "holds several files. Unpack it, and name one.")
        records = list(read_table(saved, task, partial(wanted_in, task.columns), notes))
    require(records, str(path), "holds no examples.")
    return records


def plugin_records(target: str, documents: Iterable[Document]) -> Iterator[Record]:
    """The function gets one document's text at a time, so that a document can count as one independent unit."""
    function = plugins.load(target)
    for document in documents:
        random.seed(seed := derive_seed(document.text))
        np.random.seed(seed % 2**32)
        for n, row in enumerate(function(document.text) or [], 1):
            where = f"{target}, example {n} of document {document.name}"
            require(isinstance(row, dict), where, 'is no dict such as {"text": "...", "label": 1}.')
            yield record_of(where, (row | {DOCUMENT: document.name}).items())


def _roles(parts: list[list[Record]], task: OwnTask, name: str, notes: Notes) -> Roles:
    keys = dict.fromkeys(key for record in parts[0] for key in record.cells)
    columns = task.columns.model_copy(update={"group": DOCUMENT}) if DOCUMENT in keys else task.columns
    roles = find_roles(keys, columns, task.kind, name)
    for part in parts[1:]:
        for key in (key for key in roles.columns if not any(key in record.cells for record in part)):
            raise UserError(f"{part[0].where} has no column '{key}', as {name} has. Give both the same columns.")
    unused = [key for key in keys if key not in roles.columns]
    notes[f"columns passed over ({', '.join(unused)[:200]})"] += len(unused)
    return roles


def _texts(records: list[Record], roles: Roles, kind: str, notes: Notes) -> tuple[list[str], list[str]]:
    """A large set of pairs has the odd blank side. More than that are merged cells, or a misspelt key."""
    firsts = [" ".join(filter(None, (text_of(cell_of(r, key), r.where) for key in roles.text))) for r in records]
    seconds = [text_of(cell_of(r, roles.second), r.where) if roles.second else "" for r in records]
    halves = []
    for record, first, second in zip(records, firsts, seconds, strict=True):
        require(first or second, record.where, "has no text. Mend or remove the row.")
        halves += [record] * bool(roles.second and not (first and second))
    if halves and (kind == "extraction" or (kind != "choice" and len(halves) > len(records) / 100)):
        raise UserError(f"{halves[0].where} has only one of its two texts. Fill it in; merged cells count as blank.")
    notes["rows with only one of their two texts"] += len(halves)
    return firsts, seconds


def _groups(examples: list[Example], paired: bool) -> list[str]:
    """Copies of a text, questions on one passage, and a pair and its mirror image are one unit."""
    keys = [digest([e.first or e.second, () if paired else sorted(e.choices)]) for e in examples]
    units = DisjointSet(keys)
    key_of = {(e.first, e.second): key for e, key in zip(examples, keys, strict=True) if e.second}
    for (first, second), key in key_of.items():
        units.merge(key, key_of.get((second, first), key))
    least = {key: name for unit in units.subsets() for name in [min(unit)] for key in unit}
    return [least[key] for key in keys]


def read_examples(parts: list[list[Record]], task: OwnTask, name: str, notes: Notes) -> Read:
    """The training file and any test file together, so that both are read in one way."""
    roles = _roles(parts, task, name, notes)
    skipped = {label_of(label, "`skip_labels`") for label in task.skip_labels}

    def is_kept(record: Record) -> bool:
        cell = cell_of(record, roles.label)
        return isinstance(cell, dict | list) or label_of(cell, record.where) not in skipped

    kept = [list(filter(is_kept, part)) for part in parts]
    records = [record for part in kept for record in part]
    notes["rows left out by `skip_labels`"] += sum(map(len, parts)) - len(records)
    require(all(kept), f"{name}:", "`skip_labels` leaves no example.")
    kind = labels.kind_of(records, roles, task, name)
    firsts, seconds = _texts(records, roles, kind, notes)

    classes: list[str] = []
    values: list[Any]
    choices: list[tuple[str, ...]] = [()] * len(records)
    answers: list[tuple[str, ...]] = [()] * len(records)
    if kind == "regression":
        values = scores_of(records, roles.label, task.decimal)
    elif kind == "choice":
        choices, values = labels.choices_and_answers(records, roles, task)
        classes = [str(n + 1) for n in range(len(choices[0]))]
    elif kind == "extraction":
        spans = [labels.answer_span(record, roles, first, notes) for record, first in zip(records, firsts, strict=True)]
        values, answers = [start for start, _ in spans], [own for _, own in spans]
    else:
        classes, values = labels.classes_of(records, roles.label, task, len(kept[0]), notes)

    examples = [Example(firsts[n], values[n], seconds[n], choices[n], answers=answers[n]) for n in range(len(records))]
    for n, (record, group) in enumerate(zip(records, _groups(examples, bool(roles.second)), strict=True)):
        stated = label_of(cell_of(record, roles.group), record.where) if roles.group else ""
        examples[n] = replace(examples[n], group=digest(stated) if stated else group)
    return Read(kind, roles, classes, [examples[: len(kept[0])], examples[len(kept[0]) :]][: len(parts)])


def split(read: Read, task: OwnTask) -> dict[str, list[Example]]:
    if len(read.parts) == 2:
        return dict(zip(("train", "test"), read.parts, strict=True))
    (examples,) = read.parts
    groups = sorted({example.group for example in examples}, key=lambda group: digest(task.seed, group))
    held = set(groups[: max(2, round(task.held_out * len(groups)))])
    return {"train": [e for e in examples if e.group not in held], "test": [e for e in examples if e.group in held]}


def label_counts(read: Read) -> dict[str, int]:
    examples = [example for part in read.parts for example in part]
    if read.kind == "extraction":
        return dict(Counter("answerable" if example.answers else "unanswerable" for example in examples))
    counts = Counter(example.label for example in examples)
    return {label: counts[n] for n, label in enumerate(read.classes)}


def settle(read: Read, stated: OwnTask, name: str) -> Task:
    pair = {"regression": "similarity"}.get(read.kind, "entailment") if read.roles.second else "classification"
    task = Task.model_validate(
        {
            "own": True,
            "kind": read.kind if read.kind in ("choice", "extraction") else pair,
            "labels": read.classes,
            "unanswerable": "unanswerable" in label_counts(read) and read.kind == "extraction",
            "columns": {},
        }
    )
    scored = {example.label for example in split(read, stated)["test"]}
    require(read.kind == "extraction" or len(scored) > 1, f"tasks.{name}", "has one label throughout its scored part.")
    valid = [metric for metric in metrics_of(task) if not metric.endswith("-on-test")]
    one_of(metric := stated.metric or valid[0], valid, f"tasks.{name}.metric", f"a metric for this {read.kind} task")
    return task.model_copy(update={"columns": {stated.title or name: Column.model_validate({"metric": metric})}})
