"""Which tables and columns a study fills, and from which files."""

from collections.abc import Iterable

from pipeline.config.catalogue import catalogue
from pipeline.config.catalogue.entries import Column, CorpusEntry, Paper, PerplexityColumn, Source, Task
from pipeline.config.folders import own_files
from pipeline.config.plugins import read_plugins
from pipeline.config.settings import Corpus, OwnTask, Profile, Study


def layout_of(study: Study) -> Paper:
    """The paper, with the study's own table as its ablation, and only the tables that go beside that."""
    paper = catalogue().papers[study.paper]
    own = study.table or paper.ablation
    tables = {name: table for name, table in paper.tables.items() if own in (name, table.beside)}
    return paper.model_copy(update={"ablation": own, "tables": tables})


def corpus_of(corpus: Corpus) -> CorpusEntry:
    files = corpus.files if isinstance(corpus.files, str) else ", ".join(corpus.files)
    name = f"{corpus.dataset} at {corpus.revision}" if corpus.dataset else files
    entry = CorpusEntry(title=name) if name else catalogue().corpora[corpus.source]
    return entry.model_copy(update={"title": corpus.title or entry.title})


def own_tasks(profile: Profile) -> dict[str, OwnTask]:
    """A plugin's task needs no entry of its own."""
    return dict.fromkeys(read_plugins(profile.plugins).tasks, OwnTask()) | profile.tasks


def known_tasks(profile: Profile) -> dict[str, Task]:
    return catalogue().tasks | {
        name: Task(own=True, kind="classification", columns={task.title or name: Column(metric="accuracy")})
        for name, task in own_tasks(profile).items()
    }


def tasks_of(profile: Profile, study: Study, names: list[str]) -> dict[str, Task]:
    """With the columns that the study's paper gives them."""
    known, own = known_tasks(profile), catalogue().papers[study.paper].columns
    return {name: known[name].model_copy(update={"columns": own.get(name, known[name].columns)}) for name in names}


def source_of(tasks: Iterable[Task], name: str) -> Source:
    """A source, with only the files that these tasks read. One that serves only to count overlap is not downloaded
    to join a user's own files.
    """
    source, used = catalogue().sources[name], set()
    own = own_files(source)
    for task in (task for task in tasks if task.source == name):
        used |= {split.file for split in task.dev + task.test}
        used |= {split.file for split in task.train if not task.prompted or not own or split.file in own}
    return source.model_copy(update={"files": {file: sha for file, sha in source.files.items() if file in used}})


def optional_files(tasks: Iterable[Task]) -> list[str]:
    """Test sets that a development set can stand in for."""
    files = [(task.dev and task.test, task.train + task.dev) for task in tasks]
    return sorted({s.file for spare, _ in files for s in spare} - {s.file for _, needed in files for s in needed})


def perplexity_columns(layout: Paper) -> dict[str, PerplexityColumn]:
    columns = layout.tables[layout.ablation].columns
    return {name: layout.perplexities[name] for name in columns if name in layout.perplexities}


def available_columns(tasks: dict[str, Task], paper: Paper) -> list[str]:
    """An average exists only when all of its parts do: one over fewer tasks would be another number."""
    columns = [column for task in tasks.values() for column in task.columns]
    for average, parts in paper.averages.items():
        if set(parts) <= set(columns):
            columns.append(average)
    return columns


def column_of(name: str, tasks: dict[str, Task], paper: Paper) -> str:
    """The column that stands for a task. Any other name is taken for a column already."""
    if name not in tasks:
        return name
    columns = list(tasks[name].columns)
    whole = [average for average, parts in paper.averages.items() if parts == columns]
    return columns[0] if tasks[name].columns[columns[0]].main or not whole else whole[0]
