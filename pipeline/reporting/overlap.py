"""How much of each evaluation set is in a training text (GPT-2's Table 6)."""

import math
from typing import Any

import numpy as np

from pipeline.config.columns import column_of
from pipeline.config.plans import HELD_OUT
from pipeline.reporting.cells import Cell
from pipeline.reporting.grids import grid_of
from pipeline.reporting.measurement import Measurement
from pipeline.reporting.published import published
from pipeline.reporting.render import Table, panels
from pipeline.reporting.results import Results
from pipeline.reporting.statistics import Scores
from pipeline.reporting.tables import as_published

OVERLAP, OWN = "Table 6", "Dataset train"


def _cell(results: Results, row: str, column: str, counts: dict[str, Any], stand_in: bool) -> Cell:
    measurement = Measurement(
        scores=Scores(np.array([100 * counts["found"] / counts["ngrams"]]), {}),
        seeds=[],
        examples=counts["ngrams"],
        unit="overlap_pct",
        protocol="8-grams of lower-case words, with punctuation as spaces, across lines; each occurrence counts",
        flags=frozenset(["stand-in"] * stand_in),
        jobs=[],
        form="count",
    )
    paper = published(results.plan.paper, OVERLAP, row, column) if row == OWN else math.nan
    return Cell(OVERLAP, row, column, "", measurement, paper)


def overlap_table(results: Results) -> Table | None:
    plan, cells = results.plan, []
    layout = plan.layout.tables[OVERLAP]
    for name, about in results.tasks.items():
        single = name in plan.tasks and len(plan.tasks[name].columns) == 1
        column = column_of(name, plan.tasks, plan.layout) if single else "held-out text" if name == HELD_OUT else name
        if (own := about.get("own_overlap")) and own["ngrams"]:
            cells.append(_cell(results, OWN, column, own, bool(about["differs"] or own["differs"])))
        if about["overlap"]["ngrams"] and results.trained:
            stand_in = bool(about["differs"] or results.corpus["differs"])
            cells.append(_cell(results, "Our corpus", column, about["overlap"], stand_in))
    if not cells:
        return None
    text = (
        "Counted with a Bloom filter on the whole of each set. Words are lower-case runs of letters and digits, an "
        "8-gram may cross lines, and each occurrence counts; the paper leaves these open. Its figure is in parentheses."
    )
    remarks = [f'"Our corpus" is the pretraining text: {plan.corpus}.'] * bool(results.trained)
    remarks += ["[s] counted on files that differ from the published set."] * any(cell.flags for cell in cells)
    grids = [*panels(grid_of(cells, "Training set")), as_published(plan.paper, OVERLAP, layout.columns)]
    return Table(OVERLAP, layout.title, text, grids, remarks, cells)
