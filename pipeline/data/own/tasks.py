"""A user's task: its files, or its plugin's records, as examples and the settings that they imply."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pipeline.common.errors import UserError, one_of, require
from pipeline.common.hashing import digest
from pipeline.config import plugins
from pipeline.config.catalogue.checks import metrics_of
from pipeline.config.catalogue.entries import Column, Task
from pipeline.config.settings import OwnTask
from pipeline.data.corpus import Document
from pipeline.data.examples import Example
from pipeline.data.own import labels
from pipeline.data.own.cells import cell_of, choices_of, label_of, scores_of, text_of
from pipeline.data.own.encodings import Notes
from pipeline.data.own.roles import Roles, find_roles, wanted_in
from pipeline.data.own.tables import Record, read_table, record_of
from pipeline.data.packed import saved_files

SKIPPED = "rows left out by `skip_labels`"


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
        for n, row in enumerate(function(document.text) or [], 1):
            where = f"{target}, example {n} of document {document.name}"
            require(isinstance(row, dict), where, 'is no dict such as {"text": "...", "label": 1}.')
            yield record_of(where, (row | {"group": document.name}).items())


def read_examples(parts: list[list[Record]], task: OwnTask, name: str, notes: Notes) -> Read:
    """The training file and any test file together, so that both are read in one way."""
    roles = find_roles(dict.fromkeys(key for record in parts[0] for key in record.cells), task.columns, task.kind, name)
    for part in parts[1:]:
        for key in (key for key in roles.columns if not any(key in record.cells for record in part)):
            raise UserError(f"{part[0].where} has no column '{key}', as {name} has. Give both the same columns.")
    skipped = {label_of(label, "`skip_labels`") for label in task.skip_labels}
    kept = [
        [r for r in part if not skipped or label_of(cell_of(r, roles.label), r.where) not in skipped] for part in parts
    ]
    records = [record for part in kept for record in part]
    notes[SKIPPED] += sum(map(len, parts)) - len(records)
    require(all(kept), f"{name}:", "`skip_labels` leaves no example.")
    kind = labels.kind_of(records, roles, task, name)
    firsts = [" ".join(filter(None, (text_of(cell_of(r, key), r.where) for key in roles.text))) for r in records]
    seconds = [text_of(cell_of(r, roles.second), r.where) if roles.second else "" for r in records]
    for record, first, second in zip(records, firsts, seconds, strict=True):
        whole = first and second if kind == "extraction" else first or second
        require(whole, record.where, "has no text. Mend or remove the row.")

    classes: list[str] = []
    values: list[Any]
    choices: list[tuple[str, ...]] = [()] * len(records)
    answers: list[tuple[str, ...]] = [()] * len(records)
    if kind == "regression":
        values = scores_of(records, roles.label, task.decimal)
    elif kind == "choice":
        choices = [choices_of(record, roles.choices) for record in records]
        values = labels.right_choices(records, roles, choices, task)
        classes = [str(n + 1) for n in range(len(choices[0]))]
    elif kind == "extraction":
        spans = [labels.answer_span(record, roles, first, notes) for record, first in zip(records, firsts, strict=True)]
        values, answers = [start for start, _ in spans], [own for _, own in spans]
    else:
        classes, values = labels.classes_of(records, roles.label, task, len(kept[0]), notes)

    def example(n: int) -> Example:
        """Copies of a text, and questions on one passage, are one unit: a split never parts them."""
        stated = label_of(cell_of(records[n], roles.group), records[n].where) if roles.group else ""
        group = digest(stated or [firsts[n] or seconds[n], () if roles.second else sorted(choices[n])])
        return Example(firsts[n], values[n], seconds[n], choices[n], group, answers=answers[n])

    examples = list(map(example, range(len(records))))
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
