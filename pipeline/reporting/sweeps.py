"""A sweep's report: its column at each point, and each point's paired gap to the base point."""

import math
from collections.abc import Container
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from pipeline.common.files import write_json
from pipeline.config.plans import SweepPlan
from pipeline.config.search_spaces import describe
from pipeline.config.settings import PretrainConfig
from pipeline.config.tuning_results import SearchRecord
from pipeline.config.window import targets_per_half
from pipeline.evaluation.cells import Cell
from pipeline.evaluation.measurement import Measurement, shared_seeds
from pipeline.evaluation.results import Results
from pipeline.evaluation.statistics import judge
from pipeline.planning.flops import training_flops
from pipeline.planning.sweeps import ATTENTION_LENGTH, Point
from pipeline.reporting.captions import caption, scale
from pipeline.reporting.claims import clip_interval, paired_gaps, why_withheld
from pipeline.reporting.names import printed_name
from pipeline.reporting.notes import notes
from pipeline.reporting.provenance import compute_of, provenance_of
from pipeline.reporting.published import in_print, published
from pipeline.reporting.render.pages import Exhibit, Page
from pipeline.reporting.render.sweep_figure import GAP_UNITS, draw_sweep, settings_of
from pipeline.reporting.render.table import Entry, Grid, Table, write_csv
from pipeline.reporting.tuning import edge_warnings, importance, space_in_words, write_searches


class FinishedPoint(NamedTuple):
    point: Point
    results: Results  # of a study that has this point as its one run and row

    @property
    def run(self) -> str:
        """Its name in `results`, such as trial-3."""
        return self.results.plan.runs[0]


Points = dict[int, FinishedPoint]  # by the number of the trial


def measure_point(finished: FinishedPoint, seeds: tuple[int, ...] | None = None) -> Measurement:
    point, results = finished
    at_own_length = point.column in point.evaluation.perplexities and not point.evaluation.released
    return results.row(point.row, point.column, seeds, point.length if at_own_length else None)


def write_sweep_report(plan: SweepPlan, record: SearchRecord, points: Points, folder: Path) -> None:
    cells = {}
    for number, finished in points.items():
        measurement = measure_point(finished)
        if ATTENTION_LENGTH in record.trials[number].settings:
            measurement = replace(measurement, remark="here at each point's attention length")
        label = finished.results.plan.rows[finished.point.row].label
        cells[number] = Cell(plan.name, label, finished.point.column, finished.run, measurement)
    lines = pd.DataFrame([_line(plan, record, points, number) | cell.record() for number, cell in cells.items()])
    together = _as_one_study(points)
    grid, footnotes = _grid(lines, list(cells.values()), points), _notes(plan, record, points, cells, lines)
    table = Table("Sweep", plan.name, caption(together, list(cells.values())), [grid], footnotes, list(cells.values()))

    draw_sweep(plan, lines, table, folder / table.stem)
    write_searches({plan.name: record}, folder / "history")
    provenance = provenance_of(together)
    page = Page(
        name=plan.name,
        title=f"Sweep {plan.name}",
        scale=scale(together, brief=True),
        made=provenance["made"],
        accepted=provenance["accepted"],
        exhibits=[Exhibit.with_figure("Sweeps", table), Exhibit(section="History", figure="history", title="History")],
    )
    page.write(f"Study `{plan.study}`, profile `{plan.profile}`.", folder)
    write_json(folder / "provenance.json", provenance)
    write_csv(folder / f"{table.stem}.csv", lines)  # in place of the table's own, which has only its cells
    write_csv(folder / "compute.csv", compute_of(together))


def _as_one_study(points: Points) -> Results:
    """Return the results of a study that has every point as a run, for the captions."""
    first = next(iter(points.values())).results
    fresh = [run for finished in points.values() for run in finished.results.plan.fresh]
    own_data = {run: own for finished in points.values() for run, own in finished.results.plan.own_data.items()}
    runs = [finished.run for finished in points.values()]
    plan = first.plan.model_copy(update={"runs": runs, "fresh": fresh, "own_data": own_data})
    return Results(plan, first.folder, first.sources)


def _base_of(plan: SweepPlan, points: Points, number: int) -> int:
    """Return the point that a point is compared with: its run's own row if that is a point, or else the first.

    In a plain grid each run has its own base. A list of `points` has one for all runs.
    """
    run = points[number].point.pretraining.run
    candidates = [n for n, other in points.items() if plan.sweep.points or other.point.pretraining.run == run]
    rows = plan.settings["studies"][plan.study]["rows"]
    for candidate in candidates:
        row = points[candidate].point.row
        if plan.study_rows.get(candidate) == (rows.get(row, {}).get("label") or row):
            return candidate
    return candidates[0]


def _line(plan: SweepPlan, record: SearchRecord, points: Points, number: int) -> dict[str, Any]:
    """Return what a point is, and its gap to its base, for the sweep's CSV file."""
    point, results = finished = points[number]
    model, layout = results.pretraining(finished.run)[0], results.plan.layout
    study_row = plan.study_rows.get(number, "")
    printed_in, printed_as = layout.place(layout.ablation, plan.sweep.paper_column or point.column)
    base = _base_of(plan, points, number)
    measured, of_base = measure_point(finished), measure_point(points[base])
    if seeds := shared_seeds([measured, of_base]):  # one may have diverged
        measured, of_base = measure_point(finished, seeds), measure_point(points[base], seeds)
    gap = judge(paired_gaps(measured, of_base))
    if number == base:
        against_base = "base"
    elif why_withheld(measured, of_base):
        against_base = "withheld"
    else:
        against_base = {"holds": "better", "reversed": "worse"}.get(gap.verdict, gap.verdict)
    low, high = clip_interval(gap.low, gap.high, measured.metric)
    return {
        "trial": number + 1,
        "line": point.pretraining.run,
        "parameters": model.parameters,
        "flops": training_flops(model.model, model.pretrain, model.parameters) if model.pretrain else math.nan,
        "rate": model.pretrain.lr if model.pretrain else math.nan,
        "study_row": study_row,
        "paper": published(results.plan.paper, printed_in, study_row, printed_as),
        **{name: value for name, value in record.trials[number].settings.items() if name != "run"},
        "gap": gap.difference,
        "gap_low": low,
        "gap_high": high,
        "against_base": against_base,
    }


def _grid(lines: pd.DataFrame, cells: list[Cell], points: Points) -> Grid:
    digits = {"score": 1, "perplexity": 4}.get(cells[0].measurement.metric.form, 3)
    sizes_differ = lines.parameters.nunique() > 1
    size_headers = ["Parameters", "FLOPs"] if sizes_differ else []
    grid: Grid = [["Point", *size_headers, cells[0].column, "Gap to the base", "The study's row"]]
    for cell, line, finished in zip(cells, lines.itertuples(), points.values(), strict=True):
        if line.against_base == "base" or math.isnan(line.gap):
            gap = line.against_base
        elif math.isnan(line.gap_low):
            gap = f"{line.gap:+.{digits}f} {line.against_base}"
        else:
            gap = (
                f"{line.gap:+.{digits}f} [{line.gap_low:+.{digits}f}, {line.gap_high:+.{digits}f}] {line.against_base}"
            )
        sizes = [f"{line.parameters:,}", f"{line.flops:.2e}"] if sizes_differ else []
        study_row = printed_name(finished.results, finished.run, line.study_row)
        in_paper = study_row if math.isnan(line.paper) else f"{study_row} ({in_print(line.paper)})"
        grid.append([cell.row, *sizes, Entry.of(cell), gap, in_paper])
    return grid


def _notes(
    plan: SweepPlan, record: SearchRecord, points: Points, cells: dict[int, Cell], lines: pd.DataFrame
) -> list[str]:
    first = next(iter(cells.values()))
    base = "the base" if (lines.against_base == "base").sum() == 1 else "its own run's base"
    footnotes = [
        f"A gap is paired, in {GAP_UNITS[first.measurement.metric.form]}, and above 0 where the point is better than "
        f"{base}. These comparisons are exploratory: they were not declared as claims, and are not corrected for their "
        "number."
    ]
    if "pretrain.lr" not in lines and lines.groupby("line").rate.count().all():
        rates = [
            f"{run} {' and '.join(f'{rate:.3g}' for rate in of_run.dropna().unique())}"
            for run, of_run in lines.groupby("line", sort=False).rate
        ]
        footnotes.append(f"No point was tuned for itself. Each has its run's pretraining rate: {'; '.join(rates)}.")
    if any(finished.point.evaluation.tuned for finished in points.values()):
        footnotes.append(
            "The study tunes each of its runs, so a point of the paper's may differ from the study's row for it."
        )
    if lines.paper.notna().any():
        footnotes.append(f"In parentheses is the paper's {plan.sweep.paper_column or first.column} for that row.")
    if lines.parameters.nunique() > 1:
        footnotes.append("FLOPs are pretraining's, estimated from the parameters, keys and tokens.")
    if plan.space:
        best = describe(record.best.settings)
        footnotes.append(
            f"TPE searched {space_in_words(record)}. Its best, {best}, was chosen on the data that is shown."
        )
    for finished in points.values():
        footnotes += target_notes(finished.point.pretraining.pretrain, lines.columns)
    footnotes += _importance(plan, record, lines) + edge_warnings({"this sweep": record})
    footnotes += [
        f"Failed: {describe(trial.settings)}. {trial.reason}" for trial in record.trials if trial.state == "failed"
    ]
    for number, finished in points.items():
        footnotes += notes(finished.results, [cells[number]])
    if len({finished.results.pretraining(finished.run)[0].tokens for finished in points.values()}) > 1:
        footnotes.append("These points were pretrained on different numbers of tokens.")
    return list(dict.fromkeys(footnotes))


def _importance(plan: SweepPlan, record: SearchRecord, lines: pd.DataFrame) -> list[str]:
    """In a full grid, importance is the share of the variance that each setting explains alone."""
    if plan.space:
        return [f"Importance by PED-ANOVA: {importance(record)}."] if len(plan.space) > 1 else []
    names = [name for name in ["line", *settings_of(lines)] if lines[name].nunique(dropna=False) > 1]
    is_full_grid = not plan.sweep.points and len(lines) == len(plan.points)
    if not is_full_grid or len(names) < 2 or not lines.value.var():
        return []
    shares = []
    for name in names:
        means = lines.groupby(name, dropna=False).value.transform("mean")
        shares.append(f"{'run' if name == 'line' else name} {means.var() / lines.value.var():.0%}")
    return [f"Importance, as the share of the variance that each setting explains alone: {', '.join(shares)}."]


def target_notes(config: PretrainConfig, swept: Container[str]) -> list[str]:
    """A window has a whole number of targets, so a point may not get the K or the span that it names."""
    targets, longest = sum(targets_per_half(config)), max(targets_per_half(config))
    footnotes = []
    if "pretrain.k" in swept and targets and not math.isclose(config.length / targets, config.k):
        one_in = config.length / targets
        footnotes.append(f"K = {config.k:g} gives {targets} targets in {config.length} tokens, or one in {one_in:.3g}.")
    if "pretrain.span" in swept and config.span > longest:
        footnotes.append(f"A span of {config.span} is cut to {longest}, the most targets that half a window has.")
    return footnotes
