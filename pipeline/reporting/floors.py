"""Show each column's best trivial baseline, and find the columns that no row lifts above it."""

from pipeline.config.columns import column_of
from pipeline.evaluation.cells import Cell
from pipeline.evaluation.results import Results
from pipeline.reporting.render.table import Line

FLOOR_LABEL = "Best trivial baseline"


def floor_entries(cells: list[Cell], columns: list[str], comparable: list[str]) -> Line:
    """Return each column's baseline with its name. Each row has its own fit of it, and the best of those is shown.

    Only in the `comparable` columns do the rows' figures, and so their baselines', have one unit.
    """
    entries: Line = []
    for column in columns:
        measurements = [cell.measurement for cell in cells if cell.column == column and cell.measurement.floor]
        best = max(measurements, key=lambda side: side.floor_figure * side.metric.direction, default=None)
        if best and best.floor and column in comparable:
            entries.append(f"{best.floor_figure:.{best.min_digits}f}, {best.floor.name}")
        else:
            entries.append("")
    return entries


def columns_at_floor(results: Results, cells: list[Cell]) -> list[str]:
    """Return the columns to leave out of a table, because no row's figure is better than its baseline's.

    A table keeps its columns if that is true of all of them. A released model's figure is of interest even so,
    and so is a column that a claim is judged on.
    """
    plan = results.plan
    gaps = [gap for claim in plan.claims.values() for gap in (*claim.gaps, *claim.preconditions)]
    judged = {column_of(name, plan.tasks, plan.layout) for gap in gaps for name in (gap.column, gap.worse_column)}

    def shows_something(cell: Cell) -> bool:
        floor = cell.measurement.floor
        is_above = floor is None or cell.measurement.lead_over(floor).mean > 0
        return is_above or cell.run not in results.trained or cell.column in judged

    columns = list(dict.fromkeys(cell.column for cell in cells))
    at_floor = [column for column in columns if not any(shows_something(c) for c in cells if c.column == column)]
    return at_floor if at_floor != columns else []


def floor_notes(cells: list[Cell], left_out: list[str]) -> list[str]:
    notes = []
    if left_out:
        notes.append(
            f"Left out, because no row does better than a trivial baseline: {', '.join(left_out)}. "
            "The CSV files have the figures."
        )
    unfitted = [cell.column for cell in cells if cell.measurement.lacks_baselines]
    if unfitted:
        notes.append(f"Measured before baselines were fitted, so without them: {', '.join(dict.fromkeys(unfitted))}.")
    return notes
