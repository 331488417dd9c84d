"""Which tables and columns a study fills."""

from pipeline.config.catalogue import catalogue
from pipeline.config.catalogue.entries import Paper, PerplexityColumn, Task
from pipeline.config.settings import Study


def layout_of(study: Study) -> Paper:
    """The paper, with the study's own table as its ablation, and only the tables that go beside that."""
    paper = catalogue().papers[study.paper]
    own = study.table or paper.ablation
    tables = {name: table for name, table in paper.tables.items() if own in (name, table.beside)}
    return paper.model_copy(update={"ablation": own, "tables": tables})


def tasks_of(study: Study, names: list[str]) -> dict[str, Task]:
    """With the columns that the study's paper gives them."""
    known, own = catalogue().tasks, catalogue().papers[study.paper].columns
    return {name: known[name].model_copy(update={"columns": own.get(name, known[name].columns)}) for name in names}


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
