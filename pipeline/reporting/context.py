"""What a longer context gives and costs: perplexity by attention length, RECL (Table 8) and speed (Table 9)."""

from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.common.errors import UserError
from pipeline.common.files import read_json
from pipeline.config.catalogue.entries import PerplexityColumn
from pipeline.config.plans import HELD_OUT, Part
from pipeline.reporting.captions import caption, notes, rate_notes, scale
from pipeline.reporting.cells import Cell
from pipeline.reporting.grids import bold_note, grid_of
from pipeline.reporting.measurement import Measurement, job_keys
from pipeline.reporting.published import published
from pipeline.reporting.recl import recl
from pipeline.reporting.render import Table, panels
from pipeline.reporting.results import Results
from pipeline.reporting.statistics import Scores
from pipeline.reporting.tables import as_published

LENGTHS, RECL, SPEED = "Attention length", "Table 8", "Table 9"


def length_table(results: Results) -> Table | None:
    """Its columns are the lengths."""
    plan = results.plan
    rows = {name: results.runs[row.run].rows[name].lengths for name, row in plan.rows.items() if row.shown}
    lengths = sorted({length for each in rows.values() for length in each})
    if len(lengths) < 2 or (plan.layout.ladder and max(map(len, rows.values())) < 2):
        return None
    at = PerplexityColumn(at="trained")
    cells = [
        Cell(LENGTHS, plan.rows[row].label, str(n), plan.rows[row].run, results.perplexity(row, at, length=n))
        for row, own in rows.items()
        for n in own
    ]
    grid = grid_of(cells, "Attention length", list(map(str, lengths)))
    title = "Perplexity per token against the number of keys that a token sees"
    return Table(LENGTHS, title, caption(results, cells), panels(grid), notes(results, cells), cells)


def _losses(folder: Path, grid: list[int]) -> np.ndarray:
    """[lengths, tokens]. A model that cannot take a longer context keeps the losses of its longest."""
    table = pd.read_parquet(folder / "losses.parquet").drop(columns="group")
    return table[[str(min(length, int(table.columns[-1]))) for length in grid]].to_numpy(float).T


def _recl_cells(results: Results, group: list[str]) -> list[Cell]:
    """The group's models are compared within each seed."""
    plan, layout, settings = results.plan, results.plan.layout.tables[RECL], results.plan.recl
    folders = {row: results.folders(plan.rows[row].run, Part(kind="context", row=row)) for row in group}
    seeds = [seed for seed in plan.seeds if all(seed in each for each in folders.values())]
    if not seeds:
        raise UserError(f"The results of {', '.join(group)} share no seed. Run `dvc repro`.")
    grid = settings.grid
    found: dict[str, list[list[int]]] = {column: [] for column in layout.columns}
    for seed in seeds:
        losses = np.stack([_losses(folders[row][seed], grid) for row in group])
        for column in found:
            found[column].append(recl(losses, grid, float(column.removeprefix("r="))))
    flags = frozenset().union(*(results.run_flags(plan.rows[row].run, seeds) for row in group))
    protocol = f"contexts {grid[0]} to {grid[-1]} in steps of {settings.step}; group {', '.join(group)}"
    cells = []
    for index, row in enumerate(group):
        label = layout.rows.get(row, plan.rows[row].label)
        for column, values in found.items():
            lengths = np.array(values, float)[:, index]
            measurement = Measurement(
                scores=Scores(lengths, {}),
                seeds=seeds,
                examples=losses.shape[2],
                unit="tokens",
                protocol=f"{protocol}; scored on {results.tasks[HELD_OUT]['split']}",
                flags=flags | ({"lower-bound"} if grid[-1] in lengths else set()),
                jobs=job_keys(folders[member][seed] for member in group for seed in seeds),
                form="length",
            )
            paper = published(plan.paper, RECL, label, column)
            cells.append(Cell(RECL, label, column, plan.rows[row].run, measurement, paper))
    return cells


def recl_table(results: Results) -> Table | None:
    settings = results.plan.recl
    groups = [_recl_cells(results, group) for group in settings.groups if group]
    if not groups:
        return None
    layout, cells = results.plan.layout.tables[RECL], [cell for group in groups for cell in group]
    text = (
        "Tokens of context, as the lower median of the seeds, with the paper's figure in parentheses. The search "
        f"starts at {settings.first}, in steps of {settings.step} up to {settings.longest}, on the hardest share r "
        f"of {cells[0].measurement.examples:,} tokens. Figures compare only within a group. {scale(results)}"
    )
    remarks = [
        layout.note,
        "A model with absolute positions is given at most the context that it was trained on.",
        "RECL keeps each token's better loss, so mere noise between two lengths counts as a gain.",
    ]
    remarks += rate_notes(results, {row: row for group in settings.groups for row in group})
    grids = [grid_of(group, f"Group {n}", ranked=layout.columns) for n, group in enumerate(groups, 1)]
    return Table(RECL, layout.title, text, grids, remarks + bold_note(grids) + notes(results, cells), cells)


def speed_table(results: Results) -> Table | None:
    plan, row = results.plan, results.plan.speed.row
    if not plan.speed.lengths:
        return None
    layout, run = plan.layout.tables[SPEED], plan.rows[row].run
    folders = results.folders(run, Part(kind="speed", row=row))
    records = [read_json(folder / "speed.json") for folder in folders.values()]
    device, (column,) = " and ".join(dict.fromkeys(record["device"] for record in records)), layout.columns
    cells, times = [], [["Memory, µs a token", "Window, µs a token"]]
    for lines in zip(*(record["lengths"] for record in records), strict=True):
        fast, slow = (np.log([line[f"{method}_seconds"] for line in lines]) for method in ("memory", "window"))
        line, label = lines[0], f"Attn Len {lines[0]['length']}"
        batches = f"{line['streams']} segments of {line['segment']} against {line['windows']} windows a batch"
        measurement = Measurement(
            scores=Scores(slow - fast, {}),
            seeds=list(folders),
            examples=records[0]["repeats"],
            unit="ratio",
            protocol=f"time a token on {device}; {batches}; median of interleaved repeats",
            flags=frozenset(["missing-seed"] * (len(folders) < len(plan.seeds))),
            jobs=job_keys(folders.values()),
            form="ratio",
        )
        cells.append(Cell(SPEED, label, column, run, measurement, published(plan.paper, SPEED, label, column)))
        times.append([f"{1e6 * np.exp(each.mean()):,.1f}" for each in (fast, slow)])
    grid = [[*line, *more] for line, more in zip(grid_of(cells, "Length"), times, strict=True)]
    text = (
        f"How many times faster {run} scores a token from its memory than a Transformer of the same shape that "
        f"reruns a window for each token, on {device}. Each seed times both in turns in one process, with no other "
        f"job running. Cells are the geometric mean over seeds, with its 95% interval. {scale(results)}"
    )
    layers = results.runs[run].model.layers
    remarks = [f"Of the baseline's {layers} layers the last is computed for one token only, which lowers the ratio."]
    return Table(SPEED, layout.title, text, [grid, as_published(plan.paper, SPEED, [column])], remarks, cells)
