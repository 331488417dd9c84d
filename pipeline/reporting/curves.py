"""GPT-1's Figure 2 as numbers: scores against layers transferred, and zero-shot scores along pretraining."""

from dataclasses import dataclass

from pipeline.config.columns import column_of
from pipeline.config.parts import parts_of
from pipeline.reporting.captions import caption, notes
from pipeline.reporting.cells import Cell
from pipeline.reporting.grids import grid_of
from pipeline.reporting.render import Table, panels
from pipeline.reporting.results import Results

LEFT, RIGHT = "Figure 2 (left)", "Figure 2 (right)"


@dataclass(frozen=True)
class Curves:
    table: Table
    axis: str
    x: list[int]  # of each of the table's cells; a run's cells of one column make a line


def _curves(results: Results, title: str, axis: str, points: list[tuple[int, Cell]], note: str) -> Curves | None:
    if not points:
        return None
    cells = [cell for _, cell in points]
    grids, remarks = panels(grid_of(cells, axis)), [note, *notes(results, cells)]
    table = Table(cells[0].table, title, caption(results, cells), grids, remarks, cells)
    return Curves(table, axis, [x for x, _ in points])


def layer_curves(results: Results) -> Curves | None:
    points = []
    for run, plan in results.runs.items():
        for part in (part for part in parts_of(plan) if part.kind == "layers"):
            column = column_of(part.task, plan.tasks, results.plan.layout)
            cell = Cell(LEFT, str(part.transfer), column, run, results.column(run, part, column))
            points.append((part.transfer if isinstance(part.transfer, int) else -1, cell))
    note = "With 0 only the embeddings are transferred. The other layers start afresh, and all are trained."
    return _curves(results, "Layers transferred", "Layers transferred", points, note)


def zero_shot_curves(results: Results) -> Curves | None:
    points = []
    for run, plan in results.runs.items():
        for step in map(int, results.pretraining(run)[0]["weights"]):
            for part in (part for part in parts_of(plan) if part.kind == "zero-shot"):
                column = plan.tasks[part.task].main_column
                points.append(
                    (step, Cell(RIGHT, f"{run}, {step}", column, run, results.column(run, part, column, step)))
                )
    note = "Plain scores, with no fine-tuning. The paper rescales them and tabulates none."
    return _curves(results, "Zero-shot heuristics along pretraining", "Pretraining updates", points, note)
