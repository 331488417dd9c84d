"""The paper's tables, filled with our results, and the table of pretraining."""

from statistics import mean

import pandas as pd

from pipeline.config.columns import available_columns, column_of
from pipeline.reporting.captions import (
    caption,
    chosen_on,
    encoder_notes,
    fresh_notes,
    notes,
    prompted_notes,
    rate_notes,
    scale,
)
from pipeline.reporting.cells import Cell
from pipeline.reporting.claims import unlike_tokens
from pipeline.reporting.grids import bold_note, grid_of
from pipeline.reporting.published import in_print, published, published_columns, published_parameters, published_rows
from pipeline.reporting.render import Grid, Table, panels
from pipeline.reporting.results import Results


def as_published(paper: str, table: str, columns: list[str]) -> Grid:
    rows = published_rows(paper, table)
    body: Grid = [[row, *(in_print(published(paper, table, row, column)) for column in columns)] for row in rows]
    return [["As published", *columns], *body]


def _facts(results: Results, table: str, row: str, label: str) -> dict[str, str]:
    """The columns that say what a row is."""
    record = results.pretraining(results.plan.rows[row].run)[0]
    if results.plan.layout.tables[table].all_rows and "pretrain" in record["identity"]:
        segment = record["identity"]["pretrain"]["length"]
        return {"Segment": str(segment), "Activations, MB": f"{record['activation_bytes'] / 1e6:.1f}"}
    if table != results.plan.layout.ablation:
        return {}
    paper = published_parameters(results.plan.paper, table, label)
    return {"Parameters": f"{record['parameters']:,}" + (f" ({paper})" if paper else "")}


def _columns(name: str, shown: list[str], results: Results) -> list[str]:
    """What a task, or a column, adds to the table."""
    tasks, whole = results.plan.tasks, column_of(name, results.plan.tasks, results.plan.layout)
    if name not in tasks:
        return [whole]
    main = [label for label, column in tasks[name].columns.items() if column.main]
    return main or ([] if set(tasks[name].columns) <= set(shown) else [whole])


def _cell(results: Results, table: str, row: str, label: str, column: str) -> Cell:
    """A column that the paper has in its running text is recorded under that section."""
    plan = results.plan
    where, spelt = plan.layout.place(table, column)
    paper = published(plan.paper, where, label, spelt)
    return Cell(where if spelt == column else table, label, column, plan.rows[row].run, results.row(row, column), paper)


def _can_be_ranked(results: Results, cells: list[Cell]) -> bool:
    """Of one column's cells."""
    if not cells or cells[0].measurement.form == "length":
        return False
    return not unlike_tokens(results, cells[0].column, {cell.run: cell.measurement for cell in cells})


def paper_table(results: Results, name: str) -> Table | None:
    """None if the study fills none of its cells. The study's own table also gets every task that it lacks."""
    plan = results.plan
    layout, own = plan.layout.tables[name], name == plan.layout.ablation
    available = [*available_columns(plan.tasks, plan.layout), *plan.layout.perplexities]
    columns = [column for column in layout.columns if column in available]
    places = (plan.layout.place(name, column) for column in layout.columns if column not in columns)
    lacking = [column for table, column in places if table == name and column in published_columns(plan.paper, name)]
    if own:
        labels = {key: row.label for key, row in plan.rows.items() if row.shown}
        wanted = [*plan.tasks, *(claim.column for claim in plan.claims.values())]
        columns = list(dict.fromkeys(columns + [c for each in wanted for c in _columns(each, columns, results)]))
    else:
        labels = {key: label for key, label in layout.rows.items() if key in plan.rows}
    cells = [_cell(results, name, r, label, c) for r, label in labels.items() for c in columns if results.fills(r, c)]
    if not cells or (layout.all_rows and labels != layout.rows):
        return None

    facts = [_facts(results, name, row, label) for row, label in labels.items()]
    added = [list(facts[0]), *(list(each.values()) for each in facts)]
    ranked = [column for column in columns if _can_be_ranked(results, [c for c in cells if c.column == column])]
    lines = zip(grid_of(cells, "Method", ranked=ranked), added, strict=True)
    grids = panels([[line[0], *more, *line[1:]] for line, more in lines])
    if own and plan.layout.median:
        grids += panels(grid_of(cells, "Median of seeds", median=True, ranked=ranked))
    remarks = [*filter(None, [layout.note]), *bold_note(grids), *notes(results, cells), *rate_notes(results, labels)]
    remarks += encoder_notes(results, labels) + prompted_notes(results, cells)
    if lacking:
        grids.append(as_published(plan.paper, name, lacking))
        remarks.append('"As published" holds the paper\'s figures for the columns that this profile does not fill.')
    return Table(name, layout.title, caption(results, cells), grids, remarks, cells)


def pretraining_summary(results: Results) -> pd.DataFrame:
    lines = []
    for run in results.trained:
        seeds = results.pretraining(run)
        losses = [seed["held_out_loss"] for seed in seeds]
        line = {"run": run} | {key: seeds[0][key] for key in ("parameters", "vocabulary", "tokens", "unigram_loss")}
        line |= {"held_out_loss": mean(losses), "lowest": min(losses), "highest": max(losses)}
        lines.append(line | {"seeds": len(seeds), "learnt": results.learnt(run), "stand_in": results.corpus["differs"]})
    return pd.DataFrame(lines) if lines else pd.DataFrame(columns=["run", "held_out_loss"])


def pretraining_table(results: Results, summary: pd.DataFrame) -> Table:
    grid: Grid = [["Run", "Parameters", "Tokens", "Held-out loss", "Range of seeds", "Unigram loss", "Learnt"]]
    for r in summary.itertuples():
        losses = [f"{r.held_out_loss:.3f}", f"{r.lowest:.3f} to {r.highest:.3f}", f"{r.unigram_loss:.3f}"]
        grid.append([r.run, f"{r.parameters:,}", f"{r.tokens:,}", *losses, "yes" if r.learnt else "no"])
    text = (
        "Nats per token on validation text, as the mean over seeds. It is read and scored as in training, so only "
        "runs with the same unigram loss have been scored on the same tokens. "
    )
    text += chosen_on(results) + scale(results)
    return Table("Pretraining", "Held-out loss", text, [grid], fresh_notes(results, results.trained))
