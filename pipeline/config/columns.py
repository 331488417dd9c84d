"""Which tables and columns a study fills, and from which files."""

from collections.abc import Iterable

from pipeline.config import registry
from pipeline.config.catalogue import catalogue
from pipeline.config.catalogue.entries import Column, CorpusEntry, Source, Task
from pipeline.config.data_folder import files_in_data_folder
from pipeline.config.papers import HELD_OUT_COLUMNS, Paper, PerplexityColumn, paper
from pipeline.config.plugins import read_plugins
from pipeline.config.settings import CorpusConfig, Profile, Study, UserTask

SLICE_METRIC = "token-loss"


def layout_of(study: Study) -> Paper:
    """Return the paper with the study's own table as its ablation, and with only the tables that go beside that."""
    whole = paper(study.paper)
    main = study.table or whole.ablation
    tables = {name: table for name, table in whole.tables.items() if main in (name, table.beside)}
    columns = list(dict.fromkeys([*tables[main].columns, *study.columns, *study.slices]))
    if not study.perplexity.enabled:
        columns = [column for column in columns if column not in whole.perplexities]
    title, note = study.title or tables[main].title, f"{tables[main].note} {study.note}".strip()
    tables[main] = tables[main].model_copy(update={"columns": columns, "title": title, "note": note})
    perplexities = {name: HELD_OUT_COLUMNS[name] for name in columns if name in HELD_OUT_COLUMNS} | whole.perplexities
    changes = {"title": study.title or whole.title, "ablation": main, "tables": tables, "perplexities": perplexities}
    return whole.model_copy(update=changes | {"slices": study.slices})


def has_papers_perplexity(study: Study) -> bool:
    """Return whether the study's table holds a perplexity even without the `columns` that the study adds."""
    return bool(perplexity_columns(layout_of(study.model_copy(update={"columns": []}))))


def corpus_of(corpus: CorpusConfig) -> CorpusEntry:
    files = corpus.files if isinstance(corpus.files, str) else ", ".join(corpus.files)
    name = f"{corpus.dataset} at {corpus.revision}" if corpus.dataset else files
    entry = CorpusEntry(title=name) if name else catalogue().corpora[corpus.source]
    return entry.model_copy(update={"title": corpus.title or entry.title})


def user_tasks(profile: Profile) -> dict[str, UserTask]:
    """Return the tasks of params.yaml and of its plugins. A plugin's task needs no entry in params.yaml."""
    return dict.fromkeys(read_plugins(profile.plugins)["TASKS"], UserTask()) | profile.tasks


def known_tasks(profile: Profile) -> dict[str, Task]:
    """Return the catalogue's tasks, and a placeholder for each of the user's, whose file has not been read yet."""
    tasks = dict(catalogue().tasks)
    for name, task in user_tasks(profile).items():
        column = Column(metric=task.metric or "accuracy", options=task.options)
        tasks[name] = Task(own=True, kind="classification", columns={task.title or name: column})
    return tasks


def tasks_of(profile: Profile, study: Study, names: list[str]) -> dict[str, Task]:
    """Return these tasks, with the columns that the study's paper gives them."""
    known, columns = known_tasks(profile), paper(study.paper).columns
    return {name: known[name].model_copy(update={"columns": columns.get(name, known[name].columns)}) for name in names}


def prompted_tasks(study: Study) -> list[str]:
    """Return the study's tasks that are answered from a prompt, with no fine-tuning."""
    known = catalogue().tasks
    return [name for name in study.tasks + study.optional_tasks if name in known and known[name].prompted]


def source_of(tasks: Iterable[Task], name: str) -> Source:
    """Return a source with only the files that these tasks read.

    A prompted task's training file serves only to count overlap, so it is not downloaded to join the user's own files.
    """
    source = catalogue().sources[name]
    at_hand = files_in_data_folder(source)
    used = set()
    for task in tasks:
        if task.source == name:
            used |= {split.file for split in task.dev + task.test}
            used |= {split.file for split in task.train if not task.prompted or not at_hand or split.file in at_hand}
    return source.model_copy(update={"files": {file: sha for file, sha in source.files.items() if file in used}})


def optional_files(tasks: Iterable[Task]) -> list[str]:
    """Return the test files for which a development set can stand in."""
    replaceable, needed = set(), set()
    for task in tasks:
        needed |= {split.file for split in task.train + task.dev}
        if task.dev:
            replaceable |= {split.file for split in task.test}
    return sorted(replaceable - needed)


def perplexity_columns(layout: Paper) -> dict[str, PerplexityColumn]:
    columns = layout.tables[layout.ablation].columns
    return {name: layout.perplexities[name] for name in columns if name in layout.perplexities}


def evaluator_columns() -> dict[str, str]:
    """Return the columns that a study can ask an evaluator for under `columns`, with the name of each one's metric."""
    evaluators = registry.records("EVALUATORS").values()
    return {column: metric for evaluator in evaluators for column, metric in evaluator.columns.items()}


def column_metrics(tasks: dict[str, Task], layout: Paper) -> dict[str, str]:
    """Return every column that a study with these tasks fills, with the name of its metric.

    An average exists only when all of its parts do, since one over fewer tasks would be another number.
    """
    metrics = {name: column.metric for task in tasks.values() for name, column in task.columns.items()}
    for average, parts in layout.averages.items():
        if set(parts) <= metrics.keys():
            metrics[average] = metrics[parts[0]]
    metrics |= {name: column.metric for name, column in perplexity_columns(layout).items()}
    metrics |= dict.fromkeys(layout.slices, SLICE_METRIC)
    offered = evaluator_columns()
    return metrics | {name: offered[name] for name in layout.tables[layout.ablation].columns if name in offered}


def comparable_columns(tasks: dict[str, Task], layout: Paper) -> list[str]:
    """Return the names that a claim or a sweep may give as its column: the tasks, and all columns but lengths."""
    metrics = column_metrics(tasks, layout)
    return [*tasks, *(name for name in metrics if registry.record("METRICS", metrics[name]).form != "length")]


def column_of(name: str, tasks: dict[str, Task], layout: Paper) -> str:
    """Return the column that stands for a task. Any other name is taken to be a column already."""
    if name not in tasks:
        return name
    columns = tasks[name].columns
    first = next(iter(columns))
    averages = [average for average, parts in layout.averages.items() if parts == list(columns)]
    return first if columns[first].main or not averages else averages[0]


def with_parts_of_averages(columns: Iterable[str], layout: Paper) -> set[str]:
    expanded = set(columns)
    for average, parts in reversed(layout.averages.items()):
        if average in expanded:
            expanded.update(parts)
    return expanded
