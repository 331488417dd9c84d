"""Cut a rehearsal's tasks and held-out text down to a few examples, once they have been built at their real sizes."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

import pandas as pd

from pipeline.config.catalogue.entries import Task
from pipeline.config.plans import HELD_OUT, EvaluatePlan, TasksPlan
from pipeline.data.corpora.held_out import Excerpt, excerpt, read_held_out
from pipeline.data.tasks.examples import Example, read_examples, sample, write_examples
from pipeline.launch.rehearsal_settings import STEPS

LEAST_TRAINING_EXAMPLES = 64
SCORED_EXAMPLES = 16  # of each subset of a task
PROMPTED_EXAMPLES = 2  # Each may take a hundred forward passes. An interval needs two.
BENCHMARK_CHARACTERS = 5000  # of an article or a section, which fills a window of 1,024 tokens
HELD_OUT_DOCUMENTS = 2
# A sliding window costs a forward pass for each scored token, so most of a document is only read as context.
CONTEXT_CHARACTERS = 2500
SCORED_CHARACTERS = 200
FOR_SLICES = (6, 2000)  # documents and scored characters, since a slice must find its tokens in two documents


def cut_tasks(plan: TasksPlan, evaluations: list[EvaluatePlan]) -> None:
    """Rewrite the output of a `tasks` stage. `evaluations` holds the plans of the study's runs."""
    folder = plan.folders.work / "tasks"
    batch = max(row.finetune.batch for evaluation in evaluations for row in evaluation.rows.values())
    training_examples = max(LEAST_TRAINING_EXAMPLES, (STEPS + 1) * batch)  # Tuning holds some of them out.
    for name, task in plan.tasks.items():
        _cut_task(folder / name, task, training_examples, evaluations[0].prompting.shards.get(name, 1))
    documents, scored = FOR_SLICES if evaluations[0].slices else (HELD_OUT_DOCUMENTS, SCORED_CHARACTERS)
    if plan.held_out:
        for path in (folder / HELD_OUT).glob("*.parquet"):
            excerpts = [_cut_excerpt(whole, plan.line_ends, scored) for whole in read_held_out(path)[:documents]]
            pd.DataFrame(map(asdict, excerpts)).to_parquet(path, index=False)


def _cut_task(folder: Path, task: Task, training_examples: int, shards: int) -> None:
    train, test = read_examples(folder / "train.parquet"), read_examples(folder / "test.parquet")
    if task.prompted:
        test = _across_groups(test)[: max(PROMPTED_EXAMPLES, shards)]
    else:
        subsets = dict.fromkeys(example.subset for example in test)
        by_subset = [[example for example in test if example.subset == subset] for subset in subsets]
        test = [example for members in by_subset for example in _few_of(members, SCORED_EXAMPLES)]
    if task.kind == "text":
        test = [replace(example, first=example.first[:BENCHMARK_CHARACTERS]) for example in test]
    write_examples(_few_of(train, training_examples), folder / "train.parquet")
    write_examples(test, folder / "test.parquet")


def _few_of(examples: list[Example], count: int) -> list[Example]:
    """Return a sample with as many groups as it can have. It is random, since a file may be sorted by label."""
    spread = _across_groups(examples)
    groups = len({example.group for example in examples})
    return sample(spread[: max(groups, count)], count, seed=0)


def _across_groups(examples: list[Example]) -> list[Example]:
    """Return the first example of each group, then the second of each, and so on."""
    counters: dict[str, Iterator[int]] = defaultdict(itertools.count)
    return sorted(examples, key=lambda example: next(counters[example.group]))


def _cut_excerpt(whole: Excerpt, line_ends: bool, scored: int) -> Excerpt:
    text = (whole.before + whole.text)[: CONTEXT_CHARACTERS + scored]
    start = max(0, len(text) - scored)
    start = max(start, text.find(" ", start, start + scored // 2))  # between words, if it has spaces
    return excerpt(text[start:], line_ends, before=text[:start])
