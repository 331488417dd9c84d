"""Read or build a study's tasks, and set aside the text for perplexity. This is the work of the `tasks` stage.

Each task gets a folder with train.parquet, test.parquet and about.json. The keys of about.json are:

    split         a description of the scored split, for people to read
    development   whether the scored split is a development set that stands in for a test set
    train, test   the numbers of examples
    differs       the files that are not the published ones
    unverified    the files that have the published number of rows, but no known checksum
    overlap       how many 8-grams of the scored split are in the pretraining text

A published task also has `rows`, the number read for each split, and may have `own_overlap`, the overlap with its own
training text. A user's task has `task` (its settings), `labels` (its class counts) and `notes` (what was left out or
inferred, where that bears on the score).
"""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from itertools import cycle, zip_longest
from pathlib import Path
from typing import Any

from rbloom import Bloom

from pipeline.common.errors import UserError, require
from pipeline.common.files import fresh_folder, write_json, write_record
from pipeline.config.catalogue.entries import Split, Task
from pipeline.config.fingerprints import workspace_path
from pipeline.config.folders import store_folder
from pipeline.config.plans import HELD_OUT, DownloadPlan, TasksPlan
from pipeline.data.corpora.held_out import read_held_out, write_held_out
from pipeline.data.corpora.splits import documents
from pipeline.data.io.downloads import SourceFile, describe_source, fetch
from pipeline.data.overlap import build_ngram_filter, overlap
from pipeline.data.tasks.examples import Example, hold_out, write_examples
from pipeline.data.tasks.probes import build_probe, held_out_documents, held_out_passages
from pipeline.data.tasks.readers import READERS
from pipeline.data.user import tasks as user_tasks
from pipeline.data.user.notes import Notes
from pipeline.data.user.records import Record

Splits = dict[str, list[Example]]  # The keys are "train" and "test".


@dataclass(frozen=True)
class LoadedTask:
    task: Task
    splits: Splits
    about: dict[str, Any]  # The part of about.json that depends on where the examples came from.


def build_tasks(plan: TasksPlan, corpus: Path, folder: Path) -> None:
    """Write a folder for each of the plan's tasks, and one for the held-out text if perplexity is measured."""
    # The user's files are read first, so that a mistake in one is reported before the slow steps.
    loaded_user_tasks = {name: _load_user_task(name, plan, corpus) for name in plan.own}
    pretraining_ngrams = build_ngram_filter(lambda: ([document.text] for document in documents(corpus, "train")))
    passages = {}
    if any(task.probe for task in plan.tasks.values()):
        passages = held_out_passages(corpus, plan.probes.words, max(plan.probes.train, plan.probes.test))

    for name, task in plan.tasks.items():
        if task.own:
            loaded = loaded_user_tasks[name]
        elif task.probe:
            splits = build_probe(task.probe, passages, plan.probes)
            loaded = LoadedTask(task, splits, _about_without_published_files("held-out documents"))
        else:
            loaded = _load_published_task(task, plan)
        _write_task(name, loaded, plan, pretraining_ngrams, fresh_folder(folder / name))
    if plan.held_out:
        _write_perplexity_text(plan, corpus, pretraining_ngrams, fresh_folder(folder / HELD_OUT))


def build_published_tasks(plan: TasksPlan, download: DownloadPlan, names: list[str]) -> Path:
    """Prepare some published tasks in the store, with no corpus. Return the folder with tasks/ and sources.json."""
    folder = fresh_folder(store_folder() / "published-tasks" / plan.profile / plan.study)
    sources = {}
    for name in names:
        task = plan.tasks[name]
        source = download.sources[task.source]
        sources[task.source] = describe_source(source, fetch(source, plan.optional))
        _write_task(name, _load_published_task(task, plan), plan, None, fresh_folder(folder / "tasks" / name))
    write_json(folder / "sources.json", sources)
    return folder


def _write_task(name: str, loaded: LoadedTask, plan: TasksPlan, pretraining_ngrams: Bloom | None, folder: Path) -> None:
    if plan.pilot:
        about = loaded.about | {"split": "a fifth of the training data", "development": False}
        loaded = LoadedTask(loaded.task, pilot_splits(loaded.task, loaded.splits["train"]), about)
    check_size(name, loaded.task, loaded.splits)
    about = dict(loaded.about)
    for split, examples in loaded.splits.items():
        write_examples(examples, folder / f"{split}.parquet")
        about[split] = len(examples)
    if pretraining_ngrams is not None:
        about["overlap"] = asdict(overlap(pretraining_ngrams, _as_documents(loaded.task, loaded.splits["test"])))
    write_record(folder / "about.json", about)


def _write_perplexity_text(plan: TasksPlan, corpus: Path, pretraining_ngrams: Bloom, folder: Path) -> None:
    description = write_held_out(corpus, plan.characters, plan.line_ends, plan.pilot, folder)
    test_documents = ([excerpt.text] for excerpt in read_held_out(folder / "test.parquet"))
    test_overlap = asdict(overlap(pretraining_ngrams, test_documents))
    about = {"split": description, "development": False, "differs": [], "overlap": test_overlap}
    write_record(folder / "about.json", about)


def _about_without_published_files(split_description: str) -> dict[str, Any]:
    return {"split": split_description, "development": False, "differs": [], "unverified": []}


def _load_published_task(task: Task, plan: TasksPlan) -> LoadedTask:
    files = fetch(plan.sources[task.source], plan.optional)
    splits, about = read_task(task, files)
    train_entries = [entry for entry in task.train if entry.file in files]
    if task.prompted and train_entries:
        about["own_overlap"] = _overlap_with_own_training_text(task, train_entries, files, splits["test"])
    return LoadedTask(task, splits, about)


def read_task(task: Task, files: dict[str, SourceFile]) -> tuple[Splits, dict[str, Any]]:
    """Return a published task's splits, and a record of which split is scored and whether its files are as published.

    The scored split is the test set, or else the development set, or else a fifth of the training set.
    """
    entries_by_split = {"train": [] if task.prompted else task.train, "dev": task.dev, "test": task.test}
    examples_by_split: Splits = {split: [] for split in entries_by_split}
    rows: dict[str, int] = {}
    differs = set()
    unverified = set()
    for split, entries in entries_by_split.items():
        by_file = []
        for entry in entries:
            if entry.file not in files:
                continue
            file = files[entry.file]
            examples = _read_split(task, entry, file)
            if file.status == "differs" or len(examples) != entry.rows:
                differs.add(entry.file)
            elif file.status == "unverified":
                unverified.add(entry.file)
            may_be_empty = split == "test" and task.dev
            if not examples and not may_be_empty:
                raise UserError(f"{file.path} holds no {split} examples. Replace it with a whole copy.")
            name = f"{split} {entry.subset}".strip()
            rows[name] = rows.get(name, 0) + len(examples)
            by_file.append(examples)
        in_order = zip_longest(*by_file) if task.interleaved else by_file
        examples_by_split[split] = [example for examples in in_order for example in examples if example]

    train = examples_by_split["train"]
    test = examples_by_split["test"]
    is_development_set = not test and bool(task.dev)
    if test:
        description = "test set"
    elif is_development_set:
        test = examples_by_split["dev"]
        description = "development set"
    else:
        train, test = hold_out(train, "test")
        description = "a fifth of the published training set"
    about = {
        "split": description,
        "development": is_development_set,
        "rows": rows,
        "differs": sorted(differs),
        "unverified": sorted(unverified),
    }
    return {"train": train, "test": test}, about


def _read_split(task: Task, entry: Split, file: SourceFile) -> list[Example]:
    examples = list(READERS[task.reader](file.path, task, entry))
    if file.status == "published" and len(examples) != entry.rows:
        raise UserError(
            f"{file.path} is the published file, but {len(examples)} rows were read in place of "
            f"{entry.rows}. The task's entry in the catalogue, or its reader, is wrong."
        )
    return examples


def _overlap_with_own_training_text(
    task: Task, train_entries: list[Split], files: dict[str, SourceFile], test: list[Example]
) -> dict[str, Any]:
    """Measure a benchmark's test text against its own training text, as a baseline for its overlap with the corpus."""

    def train_examples() -> Iterator[Example]:
        for entry in train_entries:
            yield from READERS[task.reader](files[entry.file].path, task, entry)

    train_ngrams = build_ngram_filter(lambda: _as_documents(task, train_examples()))
    differs = any(files[entry.file].status == "differs" for entry in train_entries)
    return asdict(overlap(train_ngrams, _as_documents(task, test))) | {"differs": differs}


def _as_documents(task: Task, examples: Iterable[Example]) -> Iterator[Iterable[str]]:
    """Yield each example with its right answer as one document. The sections of a running text form a single one."""
    if task.kind == "text" and task.layout.reader != "wikitext":
        yield (example.first for example in examples)
        return
    answer_fills_a_gap = task.kind == "blank" or task.heuristic == "winograd"
    for example in examples:
        if example.choices:
            answer = example.choices[int(example.label)]
        else:
            answer = example.answers[0] if example.answers else ""
        if answer_fills_a_gap:
            yield [example.first + answer + example.second]
        else:
            yield [example.first, example.second, answer]


def _load_user_task(name: str, plan: TasksPlan, corpus: Path) -> LoadedTask:
    stated = plan.own[name]
    notes = Notes()
    if name in plan.plugins:
        records_by_file = _plugin_records(plan.plugins[name], corpus)
    else:
        paths = [workspace_path(file) for file in (stated.file, stated.test) if file]
        records_by_file = [user_tasks.file_records(path, stated, notes) for path in paths]
    parsed = user_tasks.parse_task(records_by_file, stated, stated.file or plan.plugins[name], notes)
    task = user_tasks.catalogue_entry(parsed, stated, name)
    splits = user_tasks.split_task(parsed, stated)
    train_count = len(splits["train"])
    test_count = len(splits["test"])

    if name in plan.plugins:
        description = "held-out documents"
    elif stated.test:
        description = "its test file"
    else:
        description = f"{test_count / (train_count + test_count):.0%} of its file, drawn with seed {stated.seed}"
    notes.add("scored examples that are among the training examples too", _count_test_examples_in_train(splits))
    print(f"{name}: {parsed.kind}, {train_count:,} to train on, {test_count:,} to score", file=sys.stderr)
    notes.print(name)
    about = _about_without_published_files(description) | {
        "task": task.model_dump(),
        "notes": notes.counts_without_routine(),
        "labels": user_tasks.label_counts(parsed),
    }
    return LoadedTask(task, splits, about)


def _plugin_records(target: str, corpus: Path) -> list[list[Record]]:
    """Return the records that a plugin makes from the validation documents, and those from the test documents."""
    records_by_split = [list(user_tasks.plugin_records(target, split)) for split in held_out_documents(corpus).values()]
    require(all(records_by_split), target, "makes no example of the validation or of the test documents.")
    return records_by_split


def _count_test_examples_in_train(splits: Splits) -> int:
    def texts_of(example: Example) -> frozenset[str]:
        return frozenset((example.first, example.second, *example.choices))

    train_texts = {texts_of(example) for example in splits["train"]}
    return sum(texts_of(example) in train_texts for example in splits["test"])


def pilot_splits(task: Task, examples: list[Example]) -> Splits:
    """Split the training examples for a pilot, which must not see the real test set.

    If only the real scored split has subsets, as in MNLI, the held-out groups are assigned to those subsets in turn.
    """
    train, test = hold_out(examples, "pilot")
    subsets = [entry.subset for entry in task.test or task.dev if entry.subset]
    if subsets and not any(example.subset for example in test):
        groups = dict.fromkeys(example.group for example in test)
        subset_by_group = dict(zip(groups, cycle(subsets)))
        test = [replace(example, subset=subset_by_group[example.group]) for example in test]
    return {"train": train, "test": test}


def check_size(name: str, task: Task, splits: Splits) -> None:
    """Refuse a task that has too few examples to train on, or too few independent groups for an interval."""
    train_groups = {example.group for example in splits["train"]}
    if task.unanswerable and len(train_groups) < 3:
        raise UserError(
            f"The task {name} has {len(train_groups)} independent passages or sections to train on. It needs three, "
            "since two are held out for the no-answer threshold: give it more data."
        )
    lacks_training_data = not splits["train"] and not task.prompted
    for title, column in task.columns.items():
        scored = splits["test"]
        if column.subset and not task.prompted:
            scored = [example for example in scored if example.subset == column.subset]
        scored_groups = {example.group for example in scored}
        if len(scored_groups) < 2 or lacks_training_data:
            raise UserError(
                f"The task {name} has {len(splits['train'])} training examples, and {len(scored_groups)} independent "
                f"ones to score for {title}. It needs at least one and two: give it more data."
            )
