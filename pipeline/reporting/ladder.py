"""GPT-2's other tables: the sizes (Table 2), summaries (Table 4), and losses against size (Figure 4)."""

import numpy as np

from pipeline.config.plans import PRETRAINING
from pipeline.reporting.captions import caption, chosen_on, notes, scale
from pipeline.reporting.cells import Cell
from pipeline.reporting.grids import bold_note, grid_of
from pipeline.reporting.measurement import Measurement, job_keys
from pipeline.reporting.published import in_print, published
from pipeline.reporting.render import Grid, Table
from pipeline.reporting.results import Results
from pipeline.reporting.statistics import Scores
from pipeline.reporting.tables import as_published

SIZES, SUMMARIES, LOSSES = "Table 2", "Table 4", "Figure 4"
WRITTEN = {"TL;DR": "TL;DR:", "No hint": "no hint"}  # how their columns begin: how the paper's rows end
COPIED = ["Lede-3", "Random-3"]


def size_table(results: Results) -> Table:
    plan = results.plan
    layout = plan.layout.tables[SIZES]
    grid: Grid = [["Model", *layout.columns]]
    for row in (row for row in plan.rows.values() if row.shown):
        model = results.runs[row.run].model
        ours = [f"{results.pretraining(row.run)[0]['parameters']:,}", str(model.layers), str(model.width)]
        theirs = [in_print(published(plan.paper, SIZES, row.label, column), 0) for column in layout.columns]
        pairs = zip(ours, theirs, (" million", "", ""), strict=True)
        grid.append([row.label, *(f"{our} ({their}{unit})" if their else our for our, their, unit in pairs)])
    text = "The paper's figure is in parentheses. It miscounts: its smallest model has 124 million parameters."
    return Table(SIZES, layout.title, text, [grid])


def summary_table(results: Results) -> Table | None:
    plan = results.plan
    if not any(task.kind == "summary" for task in plan.tasks.values()):
        return None
    layout, shown = plan.layout.tables[SUMMARIES], [name for name, row in plan.rows.items() if row.shown]
    lines = [
        (name, f"{layout.rows.get(name, plan.rows[name].label)} {ending}", system)
        for name in shown
        for system, ending in WRITTEN.items()
    ]
    lines += [(shown[0], system, system) for system in COPIED]  # no model has a part in these
    cells = [
        Cell(SUMMARIES, label, c, plan.rows[row].run, results.row(row, f"{system} {c}"), paper)
        for row, label, system in lines
        for c in layout.columns
        for paper in [published(plan.paper, SUMMARIES, label, c)]
    ]
    grids = [grid_of(cells, "Method", ranked=layout.columns), as_published(plan.paper, SUMMARIES, layout.columns)]
    means = [
        Cell(SUMMARIES, label, f"{s} R-AVG", plan.rows[r].run, results.row(r, f"{s} R-AVG")) for r, label, s in lines
    ]
    remarks = [layout.note, *bold_note(grids), *notes(results, means)]
    remarks += dict.fromkeys(f"{cell.row}: {cell.measurement.protocol}." for cell in cells[-16:])
    return Table(SUMMARIES, layout.title, caption(results, cells), grids, remarks, cells)


def loss_table(results: Results) -> Table | None:
    cells = []
    for row in (row for row in results.plan.rows.values() if row.shown and row.run in results.trained):
        folders, records = results.folders(row.run, PRETRAINING), results.pretraining(row.run)
        config = records[0]["identity"]["pretrain"]
        late = [
            [at["loss"] for at in r["history"] if "loss" in at and at["step"] > 0.9 * config["steps"]] for r in records
        ]
        for column, values, batches, how in (
            ("training loss", np.mean(late, 1), config["steps"] // 10, "over the last tenth of the steps"),
            ("held-out loss", [r["held_out_loss"] for r in records], config["valid_batches"], "on validation text"),
        ):
            measurement = Measurement(
                scores=Scores(np.array(values), {}),
                seeds=list(folders),
                examples=batches * config["batch"] * config["length"],
                unit="nats_per_token",
                protocol=f"{how}; the interval covers seeds alone",
                flags=results.run_flags(row.run, list(folders)),
                jobs=job_keys(folders.values()),
                form="nats",
            )
            cells.append(Cell(LOSSES, row.label, column, row.run, measurement))
    if not cells:
        return None
    text = (
        "Nats per token, as the mean over seeds ± its 95% interval over seeds alone. The training loss is that of "
        f"the last tenth of the steps; the held-out loss is the final model's, on other documents. "
        f"{chosen_on(results)}{scale(results)}"
    )
    return Table(LOSSES, "Loss against size", text, [grid_of(cells, "Model")], notes(results, cells), cells)
