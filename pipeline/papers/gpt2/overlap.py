"""GPT-2's Table 6: how much of each evaluation set is in a training text."""

import math

import numpy as np

from pipeline.config.columns import column_of
from pipeline.config.plans import HELD_OUT
from pipeline.evaluation.cells import Cell
from pipeline.evaluation.measurement import Measurement
from pipeline.evaluation.metrics import Metric
from pipeline.evaluation.results import Overlap, Results
from pipeline.evaluation.statistics import Scores
from pipeline.reporting.published import published
from pipeline.reporting.render.grids import grid_of
from pipeline.reporting.render.table import Table, panels
from pipeline.reporting.tables import as_published

OVERLAP = "Table 6"
DATASET_TRAIN, OUR_CORPUS = "Dataset train", "Our corpus"  # the rows
SHARE_FOUND = Metric(unit="overlap_pct", higher_is_better=False, form="count")


def _cell(results: Results, row: str, column: str, overlap: Overlap, stand_in: bool) -> Cell:
    measurement = Measurement(
        scores=Scores(np.array([100 * overlap.found / overlap.ngrams]), {}),
        metric=SHARE_FOUND,
        seeds=[],
        examples=overlap.ngrams,
        protocol="8-grams of lower-case words, with punctuation as spaces, across lines; each occurrence counts",
        flags=frozenset(["stand-in"] if stand_in else []),
        jobs=[],
    )
    in_paper = published(results.plan.paper, OVERLAP, row, column) if row == DATASET_TRAIN else math.nan
    return Cell(OVERLAP, row, column, "", measurement, in_paper)


def overlap_table(results: Results) -> Table | None:
    plan, cells = results.plan, []
    for name, task in results.tasks.items():
        column = "held-out text" if name == HELD_OUT else name
        if name in plan.tasks and len(plan.tasks[name].columns) == 1:
            column = column_of(name, plan.tasks, plan.layout)
        if task.own_overlap.ngrams:
            stand_in = bool(task.differs) or task.own_overlap.differs
            cells.append(_cell(results, DATASET_TRAIN, column, task.own_overlap, stand_in))
        if task.overlap.ngrams and results.trained:
            stand_in = bool(task.differs) or results.corpus.differs
            cells.append(_cell(results, OUR_CORPUS, column, task.overlap, stand_in))
    if not cells:
        return None
    text = (
        "Counted with a Bloom filter on the whole of each set. Words are lower-case runs of letters and digits, an "
        "8-gram may cross lines, and each occurrence counts; the paper leaves these open. Its figure is in parentheses."
    )
    footnotes = [f'"{OUR_CORPUS}" is the pretraining text: {plan.corpus}.'] if results.trained else []
    if any(cell.flags for cell in cells):
        footnotes.append("[s] counted on files that differ from the published set.")
    layout = plan.layout.tables[OVERLAP]
    grids = [*panels(grid_of(cells, "Training set")), as_published(plan.paper, OVERLAP, layout.columns)]
    return Table(OVERLAP, layout.title, text, grids, footnotes, cells)
