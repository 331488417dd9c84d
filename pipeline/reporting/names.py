"""Print a row that is labelled with the size of a paper's model under its real size, as in "703k for 1542M".

The CSV files keep the plain label, by which the paper's figures are found.
"""

from dataclasses import replace

from pipeline.evaluation.results import Results
from pipeline.reporting.render.table import Grid, Table

AS_PUBLISHED = "As published"  # heads a grid of the paper's own models
NAMES_NOTE = 'A name such as "{}" gives the parameters of our model, and then the paper\'s model that it stands for.'


def rounded_size(parameters: int) -> str:
    """Return a number of parameters to three digits, as in 703k or 1.54B."""
    rounded = float(f"{parameters:.3g}")
    for suffix, unit in (("B", 1e9), ("M", 1e6), ("k", 1e3)):
        if rounded >= unit:
            return f"{rounded / unit:g}{suffix}"
    return str(parameters)


def printed_name(results: Results, run: str, label: str) -> str:
    if run not in results.trained or not any(word in label for word in results.plan.layout.size_words):
        return label
    return f"{rounded_size(results.pretraining(run)[0].parameters)} for {label}"


def row_name(results: Results, row: str) -> str:
    return printed_name(results, results.plan.rows[row].run, results.plan.rows[row].label)


def with_real_sizes(results: Results, table: Table) -> Table:
    """Return a table whose rows have their printed names."""
    runs = {row.label: row.run for row in results.plan.rows.values()} | {cell.row: cell.run for cell in table.cells}
    names: dict[object, str] = {label: printed_name(results, run, label) for label, run in runs.items()}
    used: list[str] = []

    def renamed(grid: Grid) -> Grid:
        header, *lines = grid
        if header[0] == AS_PUBLISHED:
            return grid
        used.extend(names[line[0]] for line in lines if names.get(line[0], line[0]) != line[0])
        return [header, *([names.get(line[0], line[0]), *line[1:]] for line in lines)]

    grids = [renamed(grid) for grid in table.grids]
    return replace(table, grids=grids, notes=[NAMES_NOTE.format(used[0]), *table.notes]) if used else table
