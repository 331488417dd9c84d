"""Tables that are drawn as curves: scores against layers transferred, pretraining steps or attention length."""

from dataclasses import dataclass, replace

import pandas as pd

from pipeline.config.columns import column_of
from pipeline.evaluation.cells import Cell
from pipeline.evaluation.perplexity.evaluator import PER_TOKEN, measure_perplexity, perplexity_unit
from pipeline.evaluation.results import Results
from pipeline.evaluation.task_evaluator import LAYERS
from pipeline.evaluation.zero_shot.evaluator import ZERO_SHOT
from pipeline.reporting.captions import caption
from pipeline.reporting.notes import notes
from pipeline.reporting.render.grids import grid_of
from pipeline.reporting.render.table import Table, panels

ATTENTION_LENGTH = "Attention length"
LEARNING_CURVE_FIELDS = ["run", "scale", "seed", "step", "tokens", "loss", "held_out_loss"]


@dataclass(frozen=True)
class Curves:
    table: Table
    axis: str
    x: list[int]  # of each of the table's cells. A run's cells of one column make a line


def _curves(results: Results, title: str, axis: str, points: list[tuple[int, Cell]], note: str) -> Curves | None:
    if not points:
        return None
    cells = [cell for _, cell in points]
    grids, footnotes = panels(grid_of(cells, axis)), [note, *notes(results, cells)]
    table = Table(cells[0].table, title, caption(results, cells), grids, footnotes, cells)
    return Curves(table, axis, [x for x, _ in points])


def layer_curves(results: Results) -> Curves | None:
    name, points = results.plan.layout.curves.get("layers", "Layer transfer"), []
    for run, plan in results.runs.items():
        for unit in results.units[run]:
            if unit.kind == LAYERS:
                column = column_of(unit.task, plan.tasks, results.plan.layout)
                cell = Cell(name, str(unit.transfer), column, run, results.measure(run, [unit], column))
                points.append((unit.transfer if isinstance(unit.transfer, int) else -1, cell))
    note = "With 0 only the embeddings are transferred. The other layers start afresh, and all are trained."
    return _curves(results, "Layers transferred", "Layers transferred", points, note)


def zero_shot_curves(results: Results) -> Curves | None:
    name, points = results.plan.layout.curves.get("zero-shot", "Zero-shot"), []
    for run, plan in results.runs.items():
        units = [unit for unit in results.units[run] if unit.kind == ZERO_SHOT]
        for step in results.pretraining(run)[0].weights:
            for unit in units:
                column = plan.tasks[unit.task].main_column
                measurement = results.measure(run, [unit], column, point=step)
                points.append(
                    (step, Cell(name, plan.released.partition("@")[0] or f"{run}, {step}", column, run, measurement))
                )
    note = "These are plain scores, with no fine-tuning. The paper rescales them and tabulates none."
    if not results.trained:
        return _curves(results, "Zero-shot heuristics", "Model", points, note)
    return _curves(results, "Zero-shot heuristics along pretraining", "Pretraining updates", points, note)


def length_curves(results: Results) -> Curves | None:
    """Return perplexity against attention length, if the rows are scored at more than one. Its columns are lengths."""
    plan = results.plan
    by_row = {
        name: results.runs[row.run].rows[name].lengths
        for name, row in plan.rows.items()
        if row.shown and perplexity_unit(name) in results.units[row.run]
    }
    lengths = sorted({length for of_row in by_row.values() for length in of_row})
    has_a_curve = max(map(len, by_row.values()), default=0) > 1
    if len(lengths) < 2 or (plan.layout.rows_differ_in_size and not has_a_curve):
        return None
    cells, x = [], []
    for name, of_row in by_row.items():
        run, unit = plan.rows[name].run, perplexity_unit(name)
        for length in of_row:
            measurement = measure_perplexity(results, run, unit, PER_TOKEN, tuple(results.folders(run, unit)), length)
            cells.append(
                Cell(ATTENTION_LENGTH, plan.rows[name].label, str(length), run, replace(measurement, remark=""))
            )
            x.append(length)
    grid = grid_of(cells, ATTENTION_LENGTH, list(map(str, lengths)))
    title = "Perplexity per token against the number of keys that a token sees"
    table = Table(ATTENTION_LENGTH, title, caption(results, cells), panels(grid), notes(results, cells), cells)
    return Curves(table, "attention length", x)


def learning_curves(results: Results) -> pd.DataFrame:
    """Return the content of curves.csv: every seed's training and validation losses, at every scale."""
    lines = []
    for name, of_scale in results.by_scale.items():
        for run in of_scale.trained:
            for seed, record in of_scale.pretraining_by_seed(run).items():
                assert record.pretrain
                per_step = record.pretrain.batch * record.pretrain.length
                about = {"run": run, "scale": name, "seed": seed}
                lines += [about | line | {"tokens": line["step"] * per_step} for line in record.history]
    # At a snapshot, the two losses were logged apart.
    return (
        pd.DataFrame(lines, columns=LEARNING_CURVE_FIELDS)
        .groupby(LEARNING_CURVE_FIELDS[:5], sort=False, as_index=False)
        .first()
    )
