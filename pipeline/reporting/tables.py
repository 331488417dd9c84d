"""The paper's tables, filled with our results, and the tables of claims and of pretraining."""

import math
from statistics import mean

import pandas as pd

from pipeline.config.columns import available_columns, column_of
from pipeline.reporting.captions import caption, notes, rate_notes, scale
from pipeline.reporting.cells import Cell
from pipeline.reporting.published import published, published_rows
from pipeline.reporting.render import Grid, Table, panels
from pipeline.reporting.results import Results


def grid_of(cells: list[Cell], corner: str) -> Grid:
    rows, columns = (list(dict.fromkeys(getattr(cell, axis) for cell in cells)) for axis in ("row", "column"))
    texts = {(cell.row, cell.column): cell.text() for cell in cells}
    return [[corner, *columns], *([row, *(texts.get((row, column), "") for column in columns)] for row in rows)]


def _number(value: float, form: str = ".1f") -> str:
    return "" if math.isnan(value) else format(value, form)


def paper_table(results: Results, name: str) -> Table | None:
    """None if the study fills none of its cells. The ablation table also gets every task that it lacks."""
    plan = results.plan
    layout, ablation = plan.layout.tables[name], name == plan.layout.ablation
    columns = [column for column in layout.columns if column in available_columns(plan.tasks, plan.layout)]
    lacking = [column for column in layout.columns if column not in columns]
    if ablation:
        labels = {key: row.label for key, row in plan.rows.items()}
        claimed = [claim.column for claim in plan.claims.values()]
        columns = list(
            dict.fromkeys(columns + [column_of(c, plan.tasks, plan.layout) for c in [*plan.tasks, *claimed]])
        )
    else:
        labels = {key: label for key, label in layout.rows.items() if key in plan.rows}
    cells = [
        Cell(name, label, c, plan.rows[row].run, results.row(row, c), published(plan.paper, name, label, c))
        for row, label in labels.items()
        for c in columns
    ]
    if not cells:
        return None

    grid, remarks = grid_of(cells, "Method"), notes(results, cells)
    if ablation:
        counts = [f"{results.pretraining(row.run)[0]['parameters']:,}" for row in plan.rows.values()]
        grid = [[line[0], count, *line[1:]] for line, count in zip(grid, ["Parameters", *counts], strict=True)]
        remarks += rate_notes(results)
    grids = panels(grid)
    if lacking:
        rows = published_rows(plan.paper, name)
        body = [[row, *(_number(published(plan.paper, name, row, c)) for c in lacking)] for row in rows]
        grids.append([["As published", *lacking], *body])
        remarks.append('"As published" holds the paper\'s figures for the columns that this profile does not fill.')
    return Table(name, layout.title, caption(results, cells), grids, remarks, cells)


def claims_table(results: Results, claims: pd.DataFrame) -> Table:
    grid = [["Claim", "Column", "Our gap [95% interval]", "p", "Holm p", "Verdict", "Paper's gap"]]
    for c in claims.itertuples():
        span = "" if math.isnan(c.low) else f" [{c.low:+.1f}, {c.high:+.1f}]"
        grid.append(
            [
                c.claim,
                c.column + " (stand-in data)" * c.stand_in,
                f"{c.difference:+.1f}{span}",
                _number(c.p_value, ".2g"),
                _number(c.p_adjusted, ".2g"),
                c.verdict + (f": {c.reason}" if c.reason else ""),
                "" if math.isnan(c.paper_gap) else f"{c.paper_gap:+.1f} on {c.paper_column}",
            ]
        )
    meanings = [f'{c.claim}: "{c.better}" beats "{c.worse}".' for c in claims.itertuples()]
    text = "A verdict follows the 95% interval of the paired gap, and speaks of this scale alone. "
    return Table("Claims", f"Verdicts on {results.plan.layout.ablation}", text + scale(results), [grid], meanings)


def pretraining_summary(results: Results) -> pd.DataFrame:
    lines = []
    for run in results.plan.runs:
        seeds = results.pretraining(run)
        losses = [seed["held_out_loss"] for seed in seeds]
        line = {"run": run} | {key: seeds[0][key] for key in ("parameters", "vocabulary", "tokens", "unigram_loss")}
        line |= {"held_out_loss": mean(losses), "lowest": min(losses), "highest": max(losses)}
        lines.append(line | {"seeds": len(seeds), "learnt": results.learnt(run), "stand_in": results.corpus["differs"]})
    return pd.DataFrame(lines)


def pretraining_table(results: Results, summary: pd.DataFrame) -> Table:
    grid = [["Run", "Parameters", "Tokens", "Held-out loss", "Range of seeds", "Unigram loss", "Learnt"]]
    for r in summary.itertuples():
        losses = [f"{r.held_out_loss:.3f}", f"{r.lowest:.3f} to {r.highest:.3f}", f"{r.unigram_loss:.3f}"]
        grid.append([r.run, f"{r.parameters:,}", f"{r.tokens:,}", *losses, "yes" if r.learnt else "no"])
    text = "Nats per token on the same windows of the validation documents, as the mean over seeds. "
    return Table("Pretraining", "Held-out loss", text + scale(results), [grid])
