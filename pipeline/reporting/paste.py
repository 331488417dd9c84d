"""The study's own table as it goes into a paper: the chosen columns, a short caption, and no footnotes."""

from pathlib import Path

from pipeline.common.files import write_text
from pipeline.config.columns import column_of
from pipeline.config.papers import SIZE_COLUMNS
from pipeline.evaluation.cells import FLAGS
from pipeline.evaluation.results import Results
from pipeline.reporting.captions import meaning
from pipeline.reporting.claims import WITHOUT_VERDICT, ClaimResult, judged_on, tokenizers_differ
from pipeline.reporting.missing import missing_results
from pipeline.reporting.names import NAMES_NOTE, printed_name
from pipeline.reporting.notes import development_notes
from pipeline.reporting.render.grids import bold_note, grid_of
from pipeline.reporting.render.latex import latex_paragraph, single_column_latex
from pipeline.reporting.render.table import Grid, Table, markdown, markdown_text
from pipeline.reporting.sizes import differ, size_of
from pipeline.reporting.tables import can_be_ranked
from pipeline.reporting.verdict_text import our_gap

PASTE, METHODS = "paste", "methods"  # the stems of the files


def write_for_pasting(
    results: Results, ablation: Table, verdicts: list[ClaimResult], methods: str, folder: Path
) -> None:
    if not ablation.cells:
        return
    table = _paste_table(results, ablation, verdicts)
    write_text(folder / f"{PASTE}.md", f"**{markdown_text(table.title)}**\n\n{markdown(table, level=0)}")
    write_text(folder / f"{PASTE}.tex", single_column_latex(table, f"tab:{results.plan.study}"))
    write_text(folder / f"{METHODS}.md", f"{markdown_text(methods)}\n")
    write_text(folder / f"{METHODS}.tex", latex_paragraph(methods))


def _paste_table(results: Results, ablation: Table, verdicts: list[ClaimResult]) -> Table:
    plan = results.plan
    sizes = {cell.row: size_of(results, cell.run) for cell in ablation.cells}
    names = {cell.row: printed_name(results, cell.run, cell.row) for cell in ablation.cells}
    of_size = dict(
        zip(SIZE_COLUMNS, ([s.parameters for s in sizes.values()], [s.flops for s in sizes.values()]), strict=True)
    )
    filled = list(dict.fromkeys(cell.column for cell in ablation.cells))
    chosen = [column_of(name, plan.tasks, plan.layout) for name in plan.paste_columns]
    columns = chosen or [*(name for name, values in of_size.items() if differ(values)), *filled]
    cells = [cell for cell in ablation.cells if cell.column in columns]
    ranked = [column for column in filled if can_be_ranked(results, [cell for cell in cells if cell.column == column])]

    lines = {line[0]: line[1:] for line in grid_of(cells, "Model", columns, ranked=ranked)[1:]}
    grid: Grid = [["Model", *columns]]
    for row, size in sizes.items():
        printed = dict(
            zip(SIZE_COLUMNS, (f"{size.parameters:,}", f"{size.flops:.2e}" if size.flops else ""), strict=True)
        )
        entries = zip(columns, lines.get(row, [""] * len(columns)), strict=True)
        grid.append([names[row], *(printed.get(column, entry) for column, entry in entries)])

    sentences = [meaning(cells), *development_notes(results, cells), *bold_note([grid])]
    sentences += [NAMES_NOTE.format(name) for row, name in names.items() if name != row][:1]
    if results.trained:
        at_scale = f", at the scale {results.scale}" if results.scale else ""
        sentences.append(f"Text: {plan.corpus}{at_scale}. Seeds: {len(plan.seeds)}.")
    judged = [
        v
        for v in verdicts
        if judged_on(v) in columns and v.verdict not in WITHOUT_VERDICT and {v.better, v.worse} <= sizes.keys()
    ]
    if gaps := [f"{names[v.better]} over {names[v.worse]} in {v.column}: {our_gap(v, most_digits=3)}" for v in judged]:
        sentences.append(f"Paired gaps are more precise than these cells. {'; '.join(gaps)}.")
    sentences += [
        f"[{mark}] {words}." for flag, (mark, words) in FLAGS.items() if mark and any(flag in c.flags for c in cells)
    ]
    of_columns = {column: {cell.run: cell.measurement for cell in cells if cell.column == column} for column in columns}
    if incomparable := [column for column, by_run in of_columns.items() if tokenizers_differ(results, by_run)]:
        sentences.append(f"The tokenizers differ, so the rows do not compare in {', '.join(incomparable)}.")
    if missing_results(results):
        sentences.append("This table is incomplete.")
    if plan.pilot:
        sentences.append("This is a pilot run.")
    return Table(ablation.name, ablation.title, " ".join(filter(None, sentences)), [grid])
