"""Write a study's report, and the metrics and plots that DVC shows."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.common.files import file_stem, read_json, write_json
from pipeline.config import registry
from pipeline.config.papers import paper_folders
from pipeline.config.plans import ReportPlan
from pipeline.evaluation import cells
from pipeline.evaluation.attention_maps.evaluator import attention_unit
from pipeline.evaluation.results import NotMeasured, Results
from pipeline.reporting import claims, scales, tables, tuning
from pipeline.reporting.captions import evidence, scale
from pipeline.reporting.curves import Curves, layer_curves, learning_curves, length_curves, zero_shot_curves
from pipeline.reporting.findings import findings
from pipeline.reporting.methods import methods
from pipeline.reporting.missing import missing_results
from pipeline.reporting.names import printed_name, row_name, with_real_sizes
from pipeline.reporting.paste import write_for_pasting
from pipeline.reporting.provenance import compute_of, provenance_of
from pipeline.reporting.render.figures import draw_attention, draw_curves, draw_lengths
from pipeline.reporting.render.learning_curves import draw_learning_curves
from pipeline.reporting.render.pages import Exhibit, Page
from pipeline.reporting.render.scale_figure import draw_scales
from pipeline.reporting.render.table import Table, write_csv
from pipeline.reporting.verdict_text import claims_table

# The stems of these figures' files
ATTENTION_MAPS, LEARNING_CURVES, SCALES = "attention-maps", "learning-curves", "scales"


@dataclass(frozen=True)
class PaperReport:
    """What only one paper shows. A paper's report.py ends with `REPORT = PaperReport(...)`."""

    # By name, the tables that are no grid of the study's rows and columns. Each gives None if the study cannot fill it.
    tables: dict[str, Callable[[Results], Table | None]] = field(default_factory=dict)
    # Draws more figures into the report's folder. It is also given the study's own table.
    figures: Callable[[Results, Table, Path], Iterable[Exhibit]] | None = None
    # Returns more footnotes for the study's own table.
    notes: Callable[[Results], list[str]] | None = None


def write_report(results: Results, folder: Path, plots: Path) -> dict[str, Any]:
    """Write the report and the plots, and return the metrics."""
    plan = results.plan
    module = paper_folders()[plan.paper].report_module
    special: PaperReport = registry.load(f"{module}:REPORT") if module else PaperReport()
    other_tables, lacking = {}, missing_results(results)
    for name in plan.layout.tables:
        try:
            other_tables[name] = (
                special.tables[name](results) if name in special.tables else tables.paper_table(results, name)
            )
        except NotMeasured as error:
            lacking.append(f"{name}: {error}")
    ablation = other_tables.pop(plan.layout.ablation)
    assert ablation
    if special.notes:
        ablation = replace(ablation, notes=ablation.notes + special.notes(results))
    verdicts, pretraining = claims.judge_claims(results), tables.pretraining_summary(results)
    zero_shot, curves, scaled = zero_shot_curves(results), learning_curves(results), scales.across_scales(results)
    trends = {across.claim: across.trend for across in scaled}
    verdicts = [replace(verdict, trend=trends.get(verdict.claim, "")) for verdict in verdicts]

    exhibits = [Exhibit(section="Tables", table=ablation)]
    if verdicts:
        exhibits.append(Exhibit(section="Claims", table=claims_table(results, verdicts)))
    exhibits += _scale_exhibits(results, scaled, folder)
    exhibits += [Exhibit(section="Tables", table=table) for table in other_tables.values() if table]
    exhibits += _length_figure(results, folder)
    if special.figures:
        exhibits += special.figures(results, ablation, folder)
    exhibits += _task_figures(results, zero_shot, folder)
    exhibits += _training_figures(results, pretraining, curves, folder)

    for exhibit in exhibits:
        exhibit.table = exhibit.table and with_real_sizes(results, exhibit.table)

    lacking += [f"{name}: no result of this study fills it." for name, table in other_tables.items() if not table]
    lacking += [f"{task}: its files are not in LM_ABLATE_DATA." for task in plan.left_out]
    for name, of_scale in results.by_scale.items():
        if of_scale is not results:
            lacking += [f"At the scale {name}: {line}" for line in missing_results(of_scale)]
    provenance = provenance_of(results)
    page = Page(
        name=plan.study,
        title=plan.layout.title,
        scale=scale(results, brief=True),
        made=provenance["made"],
        accepted=provenance["accepted"],
        lacking=lacking,
        exhibits=exhibits,
        findings=findings(results, verdicts, scaled),
        evidence=evidence(results),
        methods=methods(results, ablation.cells),
        leading_figures=[LEARNING_CURVES, SCALES],
    )
    write_for_pasting(results, ablation, verdicts, page.methods, folder)
    page.write(f"Study `{plan.study}`, profile `{plan.profile}`.", folder)
    write_json(folder / "provenance.json", provenance)
    records = [cell.record() for exhibit in exhibits if exhibit.table for cell in exhibit.table.cells]
    write_csv(folder / "results.csv", pd.DataFrame(records, columns=cells.FIELDS))
    write_csv(folder / "claims.csv", claims.as_frame(verdicts)[claims.FIELDS])
    write_csv(folder / "verdicts.csv", claims.as_frame(verdicts))
    write_csv(folder / "pretraining.csv", pretraining)
    write_csv(folder / "curves.csv", curves)
    write_csv(folder / "compute.csv", compute_of(results))
    _write_plots(results, zero_shot, plots)
    return _metrics(plan, ablation, pretraining)


def _scale_exhibits(results: Results, scaled: list[scales.AcrossScales], folder: Path) -> Iterator[Exhibit]:
    if not results.plan.scales:
        return
    cells = scales.cells_by_scale(results)
    write_csv(folder / "scales.csv", scales.as_frame(scaled))
    write_csv(folder / "results-by-scale.csv", cells.drop(columns="printed"))
    table = scales.scales_table(scaled, cells)
    if drawn := [across for across in scaled if across.sizes]:
        draw_scales(drawn, folder / SCALES)
        yield Exhibit(section="Figures", table=table, figure=SCALES, title="The gap against compute")
    else:
        yield Exhibit(section="Tables", table=table)


def _length_figure(results: Results, folder: Path) -> Iterator[Exhibit]:
    if curves := length_curves(results):
        trained_lengths = {run: plan.trained_length for run, plan in results.runs.items()}
        names = {cell.row: printed_name(results, cell.run, cell.row) for cell in curves.table.cells}
        draw_lengths(curves, trained_lengths, names, scale(results), folder / curves.table.stem)
        yield Exhibit.with_figure("Figures", curves.table)


def _task_figures(results: Results, zero_shot: Curves | None, folder: Path) -> Iterator[Exhibit]:
    for curves in filter(None, (layer_curves(results), zero_shot)):
        if len(set(curves.x)) > 1:
            draw_curves(curves, scale(results), folder / curves.table.stem)
            yield Exhibit.with_figure("Figures", curves.table)
        else:
            yield Exhibit(section="Tables", table=curves.table)
    if results.plan.attention_maps:
        with suppress(NotMeasured):  # the report's list of what is missing names it
            _draw_attention(results, folder / ATTENTION_MAPS)
            yield Exhibit(section="Figures", figure=ATTENTION_MAPS, title="Attention maps")


def _training_figures(
    results: Results, pretraining: pd.DataFrame, curves: pd.DataFrame, folder: Path
) -> Iterator[Exhibit]:
    if results.trained:
        draw_learning_curves(results, curves, folder / LEARNING_CURVES)
        table = tables.pretraining_table(results, pretraining)
        yield Exhibit(section="Learning curves", table=table, figure=LEARNING_CURVES, title="Learning curves")
    if searches := tuning.searches_of(results):
        table = tuning.tuning_table(searches)
        tuning.write_searches(searches, folder / table.stem)
        yield Exhibit.with_figure("Learning curves", table)


def _draw_attention(results: Results, stem: Path) -> None:
    records = {}
    for name in results.plan.attention_maps:
        row = results.plan.rows[name]
        folders, unlearnt = results.folders(row.run, attention_unit(name)), results.unlearnt(row.run)
        seed = next((seed for seed in folders if seed not in unlearnt), min(folders))
        label = f"{row_name(results, name)}, seed {seed}" + (" (did not learn)" if seed in unlearnt else "")
        records[label] = read_json(folders[seed] / "attention.json")
    caption = (
        "The pretrained content stream of the first seed that learnt, on two held-out passages, as A SEP B SEP CLS; "
        "a line marks the first SEP. "
        "Each line of a map is a query, and its darkness is the square root of the weight on each key. "
    )
    draw_attention(records, caption + scale(results), stem)


def _metrics(plan: ReportPlan, ablation: Table, pretraining: pd.DataFrame) -> dict[str, Any]:
    row_names = {row.label: name for name, row in plan.rows.items()}
    # A user's task goes by its name, since its title may have no letter to make a key from.
    user_tasks = {task.main_column: name for name, task in plan.tasks.items() if task.own}
    rows: dict[str, dict[str, float]] = {name: {} for name, row in plan.rows.items() if row.shown}
    for cell in ablation.cells:
        key = user_tasks.get(cell.column) or file_stem(cell.column)
        rows[row_names[cell.row]][key] = round(cell.measurement.summary()[0], 3)
    metrics = {
        "rows": rows,
        "held_out_loss": pretraining.set_index("run").held_out_loss.astype(float).round(4).to_dict(),
    }
    if stand_ins := dict.fromkeys(file_stem(cell.column) for cell in ablation.cells if "stand-in" in cell.flags):
        metrics["stand_in"] = ", ".join(stand_ins)
    return metrics


def _write_plots(results: Results, zero_shot: Curves | None, folder: Path) -> None:
    """Write a file for each curve, with the mean over seeds at each step."""
    for run in results.trained:
        history = pd.DataFrame(line for record in results.pretraining(run) for line in record.history)
        for name, values in history.groupby("step").mean().items():
            write_csv(folder / f"{run}-{name}.csv", values.dropna().rename("value").reset_index())
    if zero_shot:
        for (run, column), line in zero_shot.table.records().assign(step=zero_shot.x).groupby(["run", "column"]):
            write_csv(folder / f"{run}-zero-shot-{file_stem(column)}.csv", line[["step", "value"]])
