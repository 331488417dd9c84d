"""Lay cells out by row and column, with each column's best in bold."""

import math
from dataclasses import replace

from pipeline.evaluation.cells import Cell
from pipeline.reporting.render.table import Entry, Grid

BOLD_NOTE = "Bold is the best figure of a column, which may not be told apart from the next."


def grid_of(
    cells: list[Cell],
    corner: str,
    columns: list[str] | None = None,
    median: bool = False,
    ranked: list[str] | None = None,
) -> Grid:
    """`corner` heads the rows' names. `ranked` are the columns in which one row can be better than another."""
    rows = list(dict.fromkeys(cell.row for cell in cells))
    columns = columns or list(dict.fromkeys(cell.column for cell in cells))
    entries: dict[tuple[str, str], Entry] = {}
    for column in columns:
        in_column = [cell for cell in cells if cell.column == column]
        ours, papers = _best_rows(in_column, median) if in_column and column in (ranked or []) else ([], [])
        for cell in in_column:
            entries[cell.row, column] = replace(
                Entry.of(cell, median), best=cell.row in ours, paper_best=cell.row in papers
            )
    return [[corner, *columns], *([row, *(entries.get((row, column), "") for column in columns)] for row in rows)]


def _best_rows(cells: list[Cell], median: bool) -> tuple[list[str], list[str]]:
    """Return the best rows by our figures and by the paper's. Figures that print alike tie, and chance never wins."""
    direction = cells[0].measurement.metric.direction
    figures = {}
    for cell in cells:
        measured = cell.measurement
        figure = (
            round(measured.median, measured.min_digits) if median else round(measured.summary()[0], measured.digits)
        )
        figures[cell.row] = direction * figure
    at_chance = {cell.row for cell in cells if "at-chance" in cell.flags}
    published = {cell.row: direction * cell.published for cell in cells if not math.isnan(cell.published)}
    return [row for row in _highest(figures) if row not in at_chance], _highest(published)


def _highest(figures: dict[str, float]) -> list[str]:
    """If all figures are alike, no row is the best."""
    if len(set(figures.values())) < 2:
        return []
    return [row for row, figure in figures.items() if figure == max(figures.values())]


def bold_note(grids: list[Grid]) -> list[str]:
    entries = [entry for grid in grids for line in grid for entry in line if isinstance(entry, Entry)]
    return [BOLD_NOTE] if any(entry.best or entry.paper_best for entry in entries) else []
