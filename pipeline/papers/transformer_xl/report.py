"""What only Transformer-XL's report shows: the effective context length (Table 8) and evaluation speed (Table 9)."""

from pathlib import Path
from statistics import median_low

import numpy as np
import pandas as pd

from pipeline.common.files import read_json
from pipeline.config.plans import HELD_OUT
from pipeline.evaluation.cells import Cell
from pipeline.evaluation.context.evaluator import context_unit
from pipeline.evaluation.measurement import Measurement
from pipeline.evaluation.metrics import Metric, metric
from pipeline.evaluation.results import NotMeasured, Results
from pipeline.evaluation.speed.evaluator import speed_unit
from pipeline.evaluation.statistics import Scores
from pipeline.jobs.outcomes import job_keys
from pipeline.papers.transformer_xl.recl import recl
from pipeline.reporting.captions import scale
from pipeline.reporting.notes import learning_rate_notes, notes
from pipeline.reporting.published import published
from pipeline.reporting.render.grids import grid_of
from pipeline.reporting.render.table import Table
from pipeline.reporting.report import PaperReport
from pipeline.reporting.tables import as_published

RECL, SPEED = "Table 8", "Table 9"
HARDEST_SHARES = {"r=0.1": 0.1, "r=0.5": 0.5, "r=1.0": 1.0}  # of the tokens, in each column of Table 8
LOWEST_LOSS = "Lowest loss at"  # our own column of Table 8
SPEED_UP = Metric(unit="ratio", higher_is_better=True, form="ratio")


def recl_table(results: Results) -> Table | None:
    settings, layout = results.plan.recl, results.plan.layout.tables[RECL]
    groups = [_recl_cells(results, group) for group in settings.groups if group]
    if not groups:
        return None
    cells = [cell for group in groups for cell in group]
    text = (
        "Tokens of context, as the lower median of the seeds, with the paper's figure in parentheses. The search "
        f"starts at {settings.first}, in steps of {settings.step} up to {settings.longest}, on the hardest share r "
        f"of {cells[0].measurement.examples:,} tokens. Figures compare only within a group. {scale(results)}"
    )
    grids = [grid_of(group, f"Group {n}") for n, group in enumerate(groups, 1)]
    footnotes = [
        layout.note,
        "A model with absolute positions is given at most the context that it was trained on.",
        "RECL keeps each token's better loss, so mere noise between two lengths counts as a gain. "
        f'"{LOWEST_LOSS}" is the context at which the mean loss is lowest, and no model gains from a longer one.',
    ]
    footnotes += learning_rate_notes(results, {row: row for group in settings.groups for row in group})
    footnotes += notes(results, cells)
    return Table(RECL, layout.title, text, grids, footnotes, cells)


def _token_losses(folder: Path, lengths: list[int]) -> np.ndarray:
    """Return [lengths, tokens]. A model that cannot take a longer context keeps the losses of its longest."""
    table = pd.read_parquet(folder / "losses.parquet").drop(columns="group")
    longest = max(map(int, table.columns))  # the columns are named by their context lengths
    return table[[str(min(length, longest)) for length in lengths]].to_numpy(float).T


def _recl_cells(results: Results, group: list[str]) -> list[Cell]:
    """The models of a group are compared within each seed."""
    plan, lengths = results.plan, results.plan.recl.grid
    runs = {row: plan.rows[row].run for row in group}
    folders = {row: results.folders(runs[row], context_unit(row)) for row in group}
    seeds = [seed for seed in plan.seeds if all(seed in folders[row] for row in group)]
    if not seeds:
        raise NotMeasured(f"The results of {', '.join(group)} share no seed.")
    # Each column has [seeds, rows].
    by_column: dict[str, list[list[int]]] = {column: [] for column in [*HARDEST_SHARES, LOWEST_LOSS]}
    for seed in seeds:
        losses = np.stack([_token_losses(folders[row][seed], lengths) for row in group])
        for column, share in HARDEST_SHARES.items():
            by_column[column].append(recl(losses, lengths, share))
        by_column[LOWEST_LOSS].append([lengths[best] for best in losses.mean(2).argmin(1)])
    flags = frozenset().union(*(results.run_flags(runs[row], context_unit(row)) for row in group))
    protocol = f"contexts {lengths[0]} to {lengths[-1]} in steps of {plan.recl.step}; group {', '.join(group)}"
    cells = []
    for index, row in enumerate(group):
        label = plan.layout.tables[RECL].rows.get(row, plan.rows[row].label)
        for column, values in by_column.items():
            by_seed = np.array(values, float)[:, index]
            own_flags = {
                "lower-bound": lengths[-1] in by_seed,
                "no-gain": median_low(by_seed) > median_low(of_seed[index] for of_seed in by_column[LOWEST_LOSS]),
            }
            measurement = Measurement(
                scores=Scores(by_seed, {}),
                metric=metric("length"),
                seeds=seeds,
                examples=losses.shape[2],
                protocol=f"{protocol}; scored on {results.tasks[HELD_OUT].split}",
                flags=flags | {flag for flag, raised in own_flags.items() if raised},
                jobs=job_keys(folders[member][seed] for member in group for seed in seeds),
            )
            cells.append(Cell(RECL, label, column, runs[row], measurement, published(plan.paper, RECL, label, column)))
    return cells


def speed_table(results: Results) -> Table | None:
    plan = results.plan
    if not plan.speed.lengths:
        return None
    layout, run, unit = plan.layout.tables[SPEED], plan.rows[plan.speed.row].run, speed_unit(plan.speed.row)
    (column,) = layout.columns
    folders = results.folders(run, unit)
    records = [read_json(folder / "speed.json") for folder in folders.values()]
    device = " and ".join(dict.fromkeys(record["device"] for record in records))
    cells, times = [], [["Memory, µs per token", "Window, µs per token"]]
    for of_seeds in zip(*(record["lengths"] for record in records), strict=True):
        with_memory = np.log([timing["memory_seconds"] for timing in of_seeds])
        with_window = np.log([timing["window_seconds"] for timing in of_seeds])
        first = of_seeds[0]
        batches = f"{first['streams']} segments of {first['segment']} against {first['windows']} windows a batch"
        measurement = Measurement(
            scores=Scores(with_window - with_memory, {}),
            metric=SPEED_UP,
            seeds=list(folders),
            examples=records[0]["repeats"],
            protocol=f"time a token on {device}; {batches}; median of interleaved repeats",
            flags=results.seed_flags(run, unit),
            jobs=job_keys(folders.values()),
        )
        label = f"Attn Len {first['length']}"
        cells.append(Cell(SPEED, label, column, run, measurement, published(plan.paper, SPEED, label, column)))
        times.append([f"{1e6 * np.exp(logs.mean()):,.2f}" for logs in (with_memory, with_window)])
    grid = [[*line, *microseconds] for line, microseconds in zip(grid_of(cells, "Length"), times, strict=True)]
    text = (
        f"How many times faster {run} scores a token from its memory than a Transformer of the same shape that "
        f"reruns a window for each token, on {device}. Each seed times both alternately in one process, with no other "
        f"job running. Cells are the geometric mean over seeds, with its 95% interval. {scale(results)}"
    )
    layers = results.runs[run].model.layers
    footnotes = [f"Of the baseline's {layers} layers the last is computed for one token only, which lowers the ratio."]
    if device != "cpu":
        footnotes.append(
            "On a GPU, a pass of a small model takes about as long at every length. The ratio then mostly counts the "
            "tokens that each method scores in one pass, and says little about attention."
        )
    return Table(SPEED, layout.title, text, [grid, as_published(plan.paper, SPEED, [column])], footnotes, cells)


REPORT = PaperReport(tables={RECL: recl_table, SPEED: speed_table})
