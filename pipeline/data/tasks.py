"""Read or build each task once, as train.parquet, test.parquet and about.json; and the text for perplexity."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from itertools import cycle
from pathlib import Path
from typing import Any

from pipeline.common.errors import UserError, require
from pipeline.common.files import fresh_folder, write_record
from pipeline.config.catalogue.entries import Task
from pipeline.config.fingerprints import own_path
from pipeline.config.plans import HELD_OUT, TasksPlan
from pipeline.data.corpus import documents
from pipeline.data.examples import Example, hold_out, write_examples
from pipeline.data.held_out import read_held_out, write_held_out
from pipeline.data.overlap import overlap, remember
from pipeline.data.own import tasks as own
from pipeline.data.own.encodings import Notes, say
from pipeline.data.probes import build_probe, held_out_documents, held_out_passages
from pipeline.data.readers import READERS
from pipeline.data.sources import File, fetch

REPEATED = "scored examples that are among the training examples too"
Splits = dict[str, list[Example]]


def build_tasks(plan: TasksPlan, corpus: Path, folder: Path) -> None:
    users = {name: _read_own(name, plan, corpus) for name in plan.own}  # first, so that a faulty file costs no wait
    seen = remember(lambda: ([document.text] for document in documents(corpus, "train")))
    any_probe, most = any(task.probe for task in plan.tasks.values()), max(plan.probes.train, plan.probes.test)
    passages = held_out_passages(corpus, plan.probes.words, most) if any_probe else {}
    for name, task in plan.tasks.items():
        if task.own:
            task, splits, about = users[name]
        elif task.probe:
            splits = build_probe(task.probe, passages, plan.probes)
            about = {"split": "held-out documents", "differs": [], "unverified": []}
        else:
            files = fetch(plan.sources[task.source], plan.optional)
            splits, about = read_task(task, files)
            about |= _own_overlap(task, files, splits["test"])
        if plan.pilot:
            splits = _pilot_splits(task, splits["train"])
            about["split"] = "a fifth of the training data"
        _check_size(name, task, splits)
        fresh_folder(folder / name)
        for split, examples in splits.items():
            write_examples(examples, folder / name / f"{split}.parquet")
        about |= {split: len(examples) for split, examples in splits.items()}
        write_record(
            folder / name / "about.json", about | {"overlap": asdict(overlap(seen, _texts(task, splits["test"])))}
        )
    if plan.held_out:
        scored = write_held_out(corpus, plan.characters, plan.line_ends, plan.pilot, fresh_folder(folder / HELD_OUT))
        found = overlap(seen, ([excerpt.text] for excerpt in read_held_out(folder / HELD_OUT / "test.parquet")))
        write_record(folder / HELD_OUT / "about.json", {"split": scored, "differs": [], "overlap": asdict(found)})


def _pilot_splits(task: Task, examples: list[Example]) -> Splits:
    """Where only the scored split has subsets, as MNLI's does, the held-out groups are dealt among them."""
    train, test = hold_out(examples, "pilot")
    subsets = [part.subset for part in task.test or task.dev if part.subset]
    if subsets and not any(example.subset for example in test):
        dealt = dict(zip(dict.fromkeys(example.group for example in test), cycle(subsets)))
        test = [replace(example, subset=dealt[example.group]) for example in test]
    return {"train": train, "test": test}


def _read_own(name: str, plan: TasksPlan, corpus: Path) -> tuple[Task, Splits, dict[str, Any]]:
    stated, notes = plan.own[name], Notes()
    if name in plan.plugins:
        parts = [list(own.plugin_records(plan.plugins[name], part)) for part in held_out_documents(corpus).values()]
        require(all(parts), plan.plugins[name], "makes no example of the validation or of the test documents.")
        scored = "held-out documents"
    else:
        parts = [own.file_records(own_path(file), stated, notes) for file in (stated.file, stated.test) if file]
        scored = "its test file"
    read = own.read_examples(parts, stated, stated.file or plan.plugins[name], notes)
    task, splits = own.settle(read, stated, name), own.split(read, stated)
    if len(parts) == 1:
        scored = f"{len(splits['test']) / len(read.parts[0]):.0%} of its file, drawn with seed {stated.seed}"
    train, test = ([frozenset((e.first, e.second, *e.choices)) for e in part] for part in splits.values())
    notes[REPEATED] += sum(map(set(train).__contains__, test))
    print(
        f"{name}: {read.kind}, {len(splits['train']):,} to train on, {len(splits['test']):,} to score", file=sys.stderr
    )
    say(name, notes)
    about = {"split": scored, "differs": [], "unverified": [], "task": task.model_dump(), "notes": dict(+notes)}
    return task, splits, about | {"labels": own.label_counts(read)}


def _texts(task: Task, examples: Iterable[Example]) -> Iterator[Iterable[str]]:
    """Each example with its right answer as one document; the sections of a running text together."""
    if task.kind == "text" and task.layout.reader != "wikitext":
        yield (example.first for example in examples)
        return
    for e in examples:
        right = e.choices[int(e.label)] if e.choices else "".join(e.answers[:1])
        gap = task.kind == "blank" or task.heuristic == "winograd"
        yield [e.first + right + e.second] if gap else [e.first, e.second, right]


def _own_overlap(task: Task, files: dict[str, File], test: list[Example]) -> dict[str, Any]:
    """Of a benchmark's test text with its own training text, where that is at hand."""
    parts = [part for part in task.train if task.prompted and part.file in files]
    if not parts:
        return {}
    seen = remember(lambda: _texts(task, (e for p in parts for e in READERS[task.reader](files[p.file].path, task, p))))
    differs = any(files[part.file].status == "differs" for part in parts)
    return {"own_overlap": asdict(overlap(seen, _texts(task, test))) | {"differs": differs}}


def read_task(task: Task, files: dict[str, File]) -> tuple[Splits, dict[str, Any]]:
    """The splits to train on and to report, and how the files compare with the published ones."""
    read: Splits = {"train": []}
    rows: dict[str, int] = {}
    differs, unverified = set(), set()
    for name, parts in (("train", [] if task.prompted else task.train), ("dev", task.dev), ("test", task.test)):
        for part in (part for part in parts if part.file in files):
            file = files[part.file]
            examples = list(READERS[task.reader](file.path, task, part))
            if file.status == "published" and len(examples) != part.rows:
                raise UserError(
                    f"{file.path} is the published file, but {len(examples)} rows were read in place of "
                    f"{part.rows}. The task's entry in the catalogue, or its reader, is wrong."
                )
            if file.status == "differs" or len(examples) != part.rows:
                differs.add(part.file)
            elif file.status == "unverified":
                unverified.add(part.file)
            if not examples and not (name == "test" and task.dev):
                raise UserError(f"{file.path} holds no {name} examples. Replace it with a whole copy.")
            rows[f"{name} {part.subset}".strip()] = len(examples)
            read.setdefault(name, []).extend(examples)
    if read.get("test"):
        train, test, split = read["train"], read["test"], "test set"
    elif task.dev:
        train, test, split = read["train"], read["dev"], "development set"
    else:
        (train, test), split = hold_out(read["train"], "test"), "a fifth of the published training set"
    about = {"split": split, "rows": rows, "differs": sorted(differs), "unverified": sorted(unverified)}
    return {"train": train, "test": test}, about


def _check_size(name: str, task: Task, splits: Splits) -> None:
    if task.unanswerable and (count := len({example.group for example in splits["train"]})) < 3:
        raise UserError(
            f"The task {name} has {count} independent passages or sections to train on. It needs three, since two "
            "are held out for the no-answer threshold: give it more data."
        )
    for label, column in task.columns.items():
        groups = {e.group for e in splits["test"] if task.prompted or column.subset in ("", e.subset)}
        if len(groups) < 2 or not (splits["train"] or task.prompted):
            raise UserError(
                f"The task {name} has {len(splits['train'])} training examples, and {len(groups)} independent "
                f"ones to score for {label}. It needs at least one and two: give it more data."
            )
