"""Which columns of a table a study's tasks can fill."""

from pipeline.config.catalogue.entries import Paper, Task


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
