"""A paper's tables filled with our results, and the table of pretraining losses."""

from statistics import mean

import pandas as pd

from pipeline.config.columns import column_metrics, column_of
from pipeline.evaluation.cells import Cell
from pipeline.evaluation.results import Results
from pipeline.reporting.captions import caption, chosen_on_this_text, scale
from pipeline.reporting.claims import tokenizers_differ
from pipeline.reporting.floors import FLOOR_LABEL, columns_at_floor, floor_entries, floor_notes
from pipeline.reporting.missing import missing_results
from pipeline.reporting.names import AS_PUBLISHED, printed_name
from pipeline.reporting.notes import encoder_notes, fresh_seed_notes, learning_rate_notes, notes
from pipeline.reporting.published import in_print, published, published_columns, published_parameters, published_rows
from pipeline.reporting.render.grids import bold_note, grid_of
from pipeline.reporting.render.table import Grid, Table, panels
from pipeline.reporting.sizes import against, differ, size_of


def paper_table(results: Results, name: str) -> Table | None:
    """Return one of the paper's tables, or None if it is not the study's own and none of its cells is filled."""
    plan, layout = results.plan, results.plan.layout.tables[name]
    is_ablation = name == plan.layout.ablation
    if is_ablation:
        labels = {key: row.label for key, row in plan.rows.items() if row.shown}
    else:
        labels = {key: label for key, label in layout.rows.items() if key in plan.rows}
    columns = columns_of(results, name)
    cells = [
        _cell(results, name, row, label, column)
        for row, label in labels.items()
        for column in columns
        if results.fills(row, column)
    ]
    labels = {row: label for row, label in labels.items() if any(cell.row == label for cell in cells)}
    missing = missing_results(results) if is_ablation else []
    incomplete = [f"This table is incomplete. {' '.join(missing)}"] if missing else []
    if is_ablation and not cells:
        names: Grid = [["Method"]]
        names += [[row.label] for row in plan.rows.values() if row.shown]
        return Table(name, layout.title, scale(results), [names], incomplete)
    if not cells or (layout.equal_memory and labels != layout.rows):
        return None
    columns = [column for column in columns if any(cell.column == column for cell in cells)]
    left_out = columns_at_floor(results, cells)
    shown = [cell for cell in cells if cell.column not in left_out]
    shown_columns = [column for column in columns if column not in left_out]
    labels = {row: label for row, label in labels.items() if any(cell.row == label for cell in shown)}

    ranked = [column for column in columns if can_be_ranked(results, [c for c in cells if c.column == column])]
    facts = [_facts(results, name, row, labels) for row in labels]
    fact_lines = [list(facts[0]), *(list(of_row.values()) for of_row in facts)]
    lines = zip(grid_of(shown, "Method", shown_columns, ranked=ranked), fact_lines, strict=True)
    grid: Grid = [[line[0], *fact_line, *line[1:]] for line, fact_line in lines]
    if any(floors := floor_entries(shown, shown_columns, ranked)):
        grid.append([FLOOR_LABEL, *[""] * len(facts[0]), *floors])
    grids = panels(grid)
    if is_ablation and plan.layout.median:
        grids += panels(grid_of(shown, "Median of seeds", shown_columns, median=True, ranked=ranked))

    footnotes = [*incomplete, layout.note] if layout.note else incomplete
    footnotes += floor_notes(shown, left_out) + bold_note(grids) + notes(results, shown)
    printed = {row: printed_name(results, plan.rows[row].run, label) for row, label in labels.items()}
    footnotes += learning_rate_notes(results, printed) + encoder_notes(results, printed)
    places = [plan.layout.place(name, column) for column in layout.columns if column not in columns]
    if unfilled := [
        column for table, column in places if table == name and column in published_columns(plan.paper, name)
    ]:
        grids.append(as_published(plan.paper, name, unfilled))
        footnotes.append('"As published" holds the paper\'s figures for the columns that are not filled here.')
    return Table(name, layout.title, caption(results, shown), grids, footnotes, cells)


def columns_of(results: Results, table: str) -> list[str]:
    """Return the paper's columns that the study fills. Its own table also gets every other task and claimed column."""
    plan = results.plan
    filled = column_metrics(plan.tasks, plan.layout).keys() | plan.layout.perplexities.keys()
    of_paper = [column for column in plan.layout.tables[table].columns if column in filled]
    if table != plan.layout.ablation:
        return of_paper
    columns = list(of_paper)
    for name in [*plan.tasks, *(claim.column for claim in plan.claims.values())]:
        of_task = plan.tasks[name].columns if name in plan.tasks else {}
        if main := [label for label, column in of_task.items() if column.main]:
            columns += main
        elif not of_task or not of_task.keys() <= set(of_paper):
            columns.append(column_of(name, plan.tasks, plan.layout))
    return list(dict.fromkeys(columns))


def _cell(results: Results, table: str, row: str, label: str, column: str) -> Cell:
    """A column that the paper has in its running text is recorded under that section."""
    plan = results.plan
    printed_in, printed_as = plan.layout.place(table, column)
    figure = published(plan.paper, printed_in, label, printed_as)
    recorded_in = printed_in if printed_as == column else table
    return Cell(recorded_in, label, column, plan.rows[row].run, results.row(row, column), figure)


def _facts(results: Results, table: str, row: str, labels: dict[str, str]) -> dict[str, str]:
    """Return the columns that say how large a row is, and by how much it differs from the table's first."""
    record = results.pretraining(results.plan.rows[row].run)[0]
    if results.plan.layout.tables[table].equal_memory and record.pretrain:
        return {"Segment": str(record.segment_length), "Activations, MB": f"{record.activation_bytes / 1e6:.1f}"}
    if table != results.plan.layout.ablation:
        return {}
    sizes = {name: size_of(results, results.plan.rows[name].run) for name in labels}
    size, first = sizes[row], next(iter(sizes.values()))
    in_paper = published_parameters(results.plan.paper, table, labels[row])
    remark = f" ({in_paper})" if in_paper else against(size.parameters, first.parameters)
    facts = {"Parameters": f"{size.parameters:,}{remark}"}
    if differ([other.flops for other in sizes.values()]):
        facts["FLOPs"] = f"{size.flops:.2e}{against(size.flops, first.flops)}" if size.flops else ""
    return facts


def can_be_ranked(results: Results, cells: list[Cell]) -> bool:
    """Return whether one of a column's cells can be called the best."""
    if not cells or cells[0].measurement.metric.form == "length":
        return False
    return not tokenizers_differ(results, {cell.run: cell.measurement for cell in cells})


def as_published(paper: str, table: str, columns: list[str]) -> Grid:
    grid: Grid = [[AS_PUBLISHED, *columns]]
    for row in published_rows(paper, table):
        grid.append([row, *(in_print(published(paper, table, row, column)) for column in columns)])
    return grid


def pretraining_summary(results: Results) -> pd.DataFrame:
    """Return the content of pretraining.csv."""
    lines = []
    for run in results.trained:
        records = results.pretraining(run)
        losses = [record.held_out_loss for record in records]
        line = {
            "run": run,
            "parameters": records[0].parameters,
            "vocabulary": records[0].vocabulary,
            "tokens": records[0].tokens,
            "unigram_loss": records[0].unigram_loss,
            "held_out_loss": mean(losses),
            "lowest": min(losses),
            "highest": max(losses),
            "seeds": len(records),
            "learnt": results.learnt(run),
            "stand_in": results.corpus.differs,
        }
        lines.append(line)
    return pd.DataFrame(lines) if lines else pd.DataFrame(columns=["run", "held_out_loss"])


def pretraining_table(results: Results, summary: pd.DataFrame) -> Table:
    grid: Grid = [["Run", "Parameters", "Tokens", "Held-out loss", "Range of seeds", "Unigram loss", "Learnt"]]
    for line in summary.itertuples():
        losses = [f"{line.held_out_loss:.3f}", f"{line.lowest:.3f} to {line.highest:.3f}", f"{line.unigram_loss:.3f}"]
        learnt = "yes" if line.learnt else "no"
        if diverged := results.diverged(line.run):
            learnt += f"; left out, as diverged: seed {', '.join(map(str, diverged))}"
        grid.append([line.run, f"{line.parameters:,}", f"{line.tokens:,}", *losses, learnt])
    text = (
        "Nats per token on validation text, as the mean over seeds. It is read and scored as in training, so only "
        "runs with the same unigram loss have been scored on the same tokens. "
    )
    text += chosen_on_this_text(results) + scale(results)
    return Table("Pretraining", "Held-out loss", text, [grid], fresh_seed_notes(results, results.trained))
