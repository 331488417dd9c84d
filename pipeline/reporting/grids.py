"""Cells laid out by row and column, with each column's best in bold."""

import math
from dataclasses import replace

from pipeline.reporting.cells import Cell
from pipeline.reporting.render import Entry, Grid

BOLD = "Bold is the best figure of a column, which may not be told apart from the next."


def _best(figures: dict[str, float], direction: int) -> list[str]:
    """None if all are alike."""
    best = max(direction * figure for figure in figures.values()) if len(set(figures.values())) > 1 else math.nan
    return [row for row, figure in figures.items() if direction * figure == best]


def _with_bold(cells: list[Cell], entries: list[Entry]) -> list[Entry]:
    """Of one column. Figures that print alike tie, and a score at chance is nobody's best."""
    direction = cells[0].measurement.direction
    ours = _best({entry.row: float(entry.text.split()[0].rstrip(",")) for entry in entries}, direction)
    ours = [cell.row for cell in cells if cell.row in ours and "at-chance" not in cell.flags]
    theirs = _best({cell.row: cell.published for cell in cells if cell.paper}, direction)
    return [replace(each, best=each.row in ours, paper_best=each.row in theirs) for each in entries]


def grid_of(
    cells: list[Cell],
    corner: str,
    columns: list[str] | None = None,
    median: bool = False,
    ranked: list[str] | None = None,
) -> Grid:
    """`ranked` are the columns in which one row can be better than another."""
    rows, own = (list(dict.fromkeys(getattr(cell, axis) for cell in cells)) for axis in ("row", "column"))
    found: dict[tuple[str, str], Entry] = {}
    for column in own:
        below = [cell for cell in cells if cell.column == column]
        entries = [Entry.of(cell, median) for cell in below]
        entries = _with_bold(below, entries) if column in (ranked or []) else entries
        found |= {(entry.row, column): entry for entry in entries}
    columns = columns or own
    return [[corner, *columns], *([row, *(found.get((row, column), "") for column in columns)] for row in rows)]


def bold_note(grids: list[Grid]) -> list[str]:
    entries = (entry for grid in grids for row in grid for entry in row if isinstance(entry, Entry))
    return [BOLD] * any(entry.best or entry.paper_best for entry in entries)
