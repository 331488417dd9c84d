"""What only GPT-2's report shows: the sizes (Table 2), summaries (Table 4), and figures against size (1 and 4)."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pipeline.config.plans import PRETRAINING
from pipeline.evaluation.cells import Cell
from pipeline.evaluation.measurement import Measurement
from pipeline.evaluation.metrics import metric
from pipeline.evaluation.results import Results
from pipeline.evaluation.statistics import Scores
from pipeline.jobs.outcomes import job_keys
from pipeline.papers.gpt2.overlap import OVERLAP, overlap_table
from pipeline.reporting.captions import caption, chosen_on_this_text, scale
from pipeline.reporting.notes import notes
from pipeline.reporting.published import in_print, published
from pipeline.reporting.render.figures import draw_sizes
from pipeline.reporting.render.grids import bold_note, grid_of
from pipeline.reporting.render.pages import Exhibit
from pipeline.reporting.render.table import Grid, Table
from pipeline.reporting.report import PaperReport
from pipeline.reporting.tables import as_published

SIZES, SUMMARIES, LOSSES = "Table 2", "Table 4", "Figure 4"
# The summaries that a model writes: how the catalogue's columns begin, and how the paper's rows end
GENERATED = {"TL;DR": "TL;DR:", "No hint": "no hint"}
BASELINES = ["Lede-3", "Random-3"]  # these copy sentences of the article, and no model has a part in them


def size_table(results: Results) -> Table:
    plan = results.plan
    layout = plan.layout.tables[SIZES]
    grid: Grid = [["Model", *layout.columns]]
    for row in plan.rows.values():
        if row.shown:
            record = results.pretraining(row.run)[0]
            ours = [f"{record.parameters:,}", str(record.model.layers), str(record.model.width)]
            line = [row.label]
            for figure, column, unit in zip(ours, layout.columns, (" million", "", ""), strict=True):
                in_paper = in_print(published(plan.paper, SIZES, row.label, column), 0)
                line.append(f"{figure} ({in_paper}{unit})" if in_paper else figure)
            grid.append([*line])
    text = "The paper's figure is in parentheses. It miscounts: its smallest model has 124 million parameters."
    return Table(SIZES, layout.title, text, [grid])


def summary_table(results: Results) -> Table | None:
    plan = results.plan
    if not any(task.kind == "summary" for task in plan.tasks.values()):
        return None
    layout = plan.layout.tables[SUMMARIES]
    shown = [name for name, row in plan.rows.items() if row.shown]
    lines = [
        (name, f"{layout.rows.get(name, plan.rows[name].label)} {ending}", system)
        for name in shown
        for system, ending in GENERATED.items()
    ]
    lines += [(shown[0], system, system) for system in BASELINES]
    cells, means = [], []
    for name, label, system in lines:
        run = plan.rows[name].run
        for column in layout.columns:
            in_paper = published(plan.paper, SUMMARIES, label, column)
            cells.append(Cell(SUMMARIES, label, column, run, results.row(name, f"{system} {column}"), in_paper))
        # The footnotes find a task by the catalogue's name for its column.
        means.append(Cell(SUMMARIES, label, f"{system} R-AVG", run, results.row(name, f"{system} R-AVG")))
    grids = [grid_of(cells, "Method", ranked=layout.columns), as_published(plan.paper, SUMMARIES, layout.columns)]
    footnotes = [layout.note, *bold_note(grids), *notes(results, means)]
    return Table(SUMMARIES, layout.title, caption(results, cells), grids, footnotes, cells)


def loss_table(results: Results) -> Table | None:
    cells = []
    for row in results.plan.rows.values():
        if row.shown and row.run in results.trained:
            cells += [
                Cell(LOSSES, row.label, column, row.run, loss) for column, loss in _losses(results, row.run).items()
            ]
    if not cells:
        return None
    text = (
        "Nats per token, as the mean over seeds ± its 95% interval over seeds alone. The training loss is that of "
        "the last tenth of the steps; the held-out loss is the final model's, on other documents. "
        f"{chosen_on_this_text(results)}{scale(results)}"
    )
    return Table(LOSSES, "Loss against size", text, [grid_of(cells, "Model")], notes(results, cells), cells)


def _losses(results: Results, run: str) -> dict[str, Measurement]:
    folders, records = results.folders(run, PRETRAINING), results.pretraining(run)
    config = records[0].pretrain
    assert config
    tokens_per_batch = config.batch * config.length

    def over_seeds(losses: np.ndarray, batches: int, how: str) -> Measurement:
        return Measurement(
            scores=Scores(losses, {}),
            metric=metric("loss"),
            seeds=list(folders),
            examples=batches * tokens_per_batch,
            protocol=f"{how}; the interval covers seeds alone",
            flags=results.run_flags(run),
            jobs=job_keys(folders.values()),
        )

    late = [
        [line["loss"] for line in record.history if "loss" in line and line["step"] > 0.9 * config.steps]
        for record in records
    ]
    held_out = np.array([record.held_out_loss for record in records])
    return {
        "training loss": over_seeds(np.mean(late, 1), config.steps // 10, "over the last tenth of the steps"),
        "held-out loss": over_seeds(held_out, config.valid_batches, "on validation text"),
    }


def figures_against_size(results: Results, ablation: Table, folder: Path) -> Iterator[Exhibit]:
    sizes = {run: results.pretraining(run)[0].parameters for run in results.plan.runs}
    if len({sizes[cell.run] for cell in ablation.cells}) < 2:
        return
    panels: dict[str, list[Cell]] = {}
    for cell in ablation.cells:
        panels.setdefault(cell.column, []).append(cell)
    title = "Figure 1: Each task against size"
    draw_sizes(panels, sizes, results.trained, title, scale(results), folder / "figure1")
    yield Exhibit(section="Figures", figure="figure1", title=title)
    if losses := loss_table(results):
        draw_sizes({"": losses.cells}, sizes, results.trained, losses.heading, scale(results), folder / losses.stem)
        yield Exhibit.with_figure("Figures", losses)


def lambada_note(results: Results) -> list[str]:
    if "lambada" not in results.plan.tasks:
        return []
    return [
        "The paper's LAMBADA ACC stands beside the filter, which the paper says it used; it gives no word list. "
        "Others think that it checked the last token alone."
    ]


REPORT = PaperReport(
    tables={SIZES: size_table, SUMMARIES: summary_table, OVERLAP: overlap_table},
    figures=figures_against_size,
    notes=lambada_note,
)
