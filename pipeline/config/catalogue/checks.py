"""Check the catalogue's tasks, and refuse an entry that would be read wrongly."""

from pipeline.common.errors import one_of, require
from pipeline.config import registry
from pipeline.config.catalogue.entries import Catalogue, Task

REQUIRED_FIELDS = {
    "classification": {"first", "label"},
    "entailment": {"first", "second", "label"},
    "similarity": {"first", "second", "label"},
    "choice": {"first", "choices", "label"},
}


def check_tasks(catalogue: Catalogue) -> None:
    task_key_by_column: dict[str, str] = {}
    for name, task in catalogue.tasks.items():
        key = f"tasks.{name}"
        require(task.columns, f"{key}.columns", "is empty. Name at least one column and its metric.")
        for label, column in task.columns.items():
            first_key = task_key_by_column.setdefault(label, key)
            require(first_key == key, f"{key}.columns", f"has '{label}', and so has {first_key}. Rename one.")
            one_of(column.metric, metrics_of(task), f"{key}.columns.{label}.metric", "a metric for these labels")
        if not task.probe:
            _check_files(catalogue, task, key)


def metrics_of(task: Task) -> list[str]:
    """Return the names of the metrics that suit a task."""
    return [name for name, metric in registry.records("METRICS").items() if metric.suits(task)]


def _check_files(catalogue: Catalogue, task: Task, key: str) -> None:
    one_of(task.source, catalogue.sources, f"{key}.source", "a source")
    if task.prompted:
        require(task.test or task.dev, f"{key}.test", "is empty. Name the file to score.")
    else:
        require(task.train, f"{key}.train", "is empty. Name the file to train on.")
    for split in task.train + task.dev + task.test:
        one_of(split.file, catalogue.sources[task.source].files, f"A file of {key}", f"a file of {task.source}")
    require(task.kind != "cloze", f"{key}.kind", "is cloze, which only a probe can be.")
    problem = "must be squad for the kind extraction, and for no other."
    require((task.kind == "extraction") == (task.reader == "squad"), f"{key}.reader", problem)
    if task.reader in ("tsv", "csv", "zhang"):
        _check_fields(task, key)


def _check_fields(task: Task, key: str) -> None:
    """Check that a task in a delimited file maps that file's columns to the fields that its kind needs."""
    required = REQUIRED_FIELDS[task.kind]
    optional = {"group", "second"} if task.kind == "choice" else {"group"}
    for field in task.fields:
        one_of(field, required | optional, f"A key of {key}.fields", f"a field of a {task.kind} task")
    for field in sorted(required):
        require(task.fields.get(field), f"{key}.fields.{field}", "is missing. List the file's columns for it.")
    if task.kind == "choice":
        require(task.labels, f"{key}.labels", "is missing. List one label for each choice.")
