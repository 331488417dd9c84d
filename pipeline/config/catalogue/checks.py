"""Refuse a task's entry that would be read wrongly."""

from typing import get_args

from pipeline.common.errors import one_of, require
from pipeline.config.catalogue.entries import AnswerMetric, Catalogue, Task

FIELDS = {
    "classification": {"first", "label"},
    "entailment": {"first", "second", "label"},
    "similarity": {"first", "second", "label"},
    "choice": {"first", "choices", "label"},
}
PROMPTED = {
    "last-word": ["perplexity", "last-word", "last-token", "stop-word-filter"],
    "text": ["perplexity", "bits"],
    "blank": ["partial", "full", "partial-two-spaces"],
    "dialogue": ["answer-f1", "exact"],
    "question": ["answer-f1", "exact", "confident-exact"],
    "summary": ["rouge1", "rouge2", "rougeLsum", "rouge-mean"],
    "translation": ["bleu"],
}


def check_tasks(known: Catalogue) -> None:
    owners = {average: "an average" for paper in known.papers.values() for average in paper.averages}
    for name, task in known.tasks.items():
        key = f"tasks.{name}"
        require(task.columns, f"{key}.columns", "is empty. Name at least one column and its metric.")
        for label, column in task.columns.items():
            owner = owners.setdefault(label, key)
            require(owner == key, f"{key}.columns", f"has '{label}', and so has {owner}. Rename one.")
            one_of(column.metric, metrics_of(task), f"{key}.columns.{label}.metric", "a metric for these labels")
        if not task.probe:
            _check_files(known, task, key)


def metrics_of(task: Task) -> list[str]:
    if task.prompted:
        return PROMPTED[task.kind]
    if task.kind in ("extraction", "cloze"):
        return list(get_args(AnswerMetric)) if task.kind == "extraction" else ["loss"]
    if task.regression:
        return ["pearson", "spearman"]
    return ["accuracy"] if task.kind == "choice" else ["accuracy", "matthews"] + ["f1"] * (len(task.labels) == 2)


def _check_files(known: Catalogue, task: Task, key: str) -> None:
    one_of(task.source, known.sources, f"{key}.source", "a source")
    if task.prompted:
        require(task.test or task.dev, f"{key}.test", "is empty. Name the file to score.")
    else:
        require(task.train, f"{key}.train", "is empty. Name the file to train on.")
    for split in task.train + task.dev + task.test:
        one_of(split.file, known.sources[task.source].files, f"A file of {key}", f"a file of {task.source}")
    require(task.kind != "cloze", f"{key}.kind", "is cloze, which only a probe can be.")
    problem = "must be squad for the kind extraction, and for no other."
    require((task.kind == "extraction") == (task.reader == "squad"), f"{key}.reader", problem)
    if task.reader in ("tsv", "csv", "zhang"):
        needed = FIELDS[task.kind]
        for field in task.fields:
            valid = needed | {"group"} | ({"second"} if task.kind == "choice" else set())
            one_of(field, valid, f"A key of {key}.fields", f"a field of a {task.kind} task")
        for field in sorted(needed):
            require(task.fields.get(field), f"{key}.fields.{field}", "is missing. List the file's columns for it.")
        require(task.labels or task.kind != "choice", f"{key}.labels", "is missing. List one label for each choice.")
