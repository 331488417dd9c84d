"""A sweep's report: its column at each point, and the paired gap to the study's own point."""

import math
from collections.abc import Container
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.common.files import write_json
from pipeline.config.cost import training_flops
from pipeline.config.plans import SweepPlan
from pipeline.config.settings import Model, Pretrain
from pipeline.config.sweeps import Point, describe
from pipeline.config.window import quotas
from pipeline.reporting.captions import caption, notes, scale
from pipeline.reporting.cells import Cell
from pipeline.reporting.claims import why_withheld
from pipeline.reporting.compute import jobs_of
from pipeline.reporting.measurement import Measurement
from pipeline.reporting.pages import Exhibit, Page
from pipeline.reporting.published import in_print, published
from pipeline.reporting.render import Entry, Grid, Table, write_csv
from pipeline.reporting.report import provenance_of
from pipeline.reporting.results import Results
from pipeline.reporting.statistics import combine, judge
from pipeline.reporting.sweep_figure import GAPS, draw_sweep, settings_of
from pipeline.reporting.tuning import best_trial, edge_warnings, importance, space_in_words, write_searches

Found = dict[int, tuple[Point, Results]]  # by the number of the trial


def measure_point(results: Results, point: Point) -> Measurement:
    if column := results.plan.layout.perplexities.get(point.column):
        released = next(iter(results.runs.values())).released
        return results.perplexity(point.row, column, length=0 if released else point.length)
    return results.row(point.row, point.column)


def _line(plan: SweepPlan, number: int, point: Point, results: Results) -> dict[str, Any]:
    """What a point is."""
    record, layout = results.pretraining(results.plan.runs[0])[0], results.plan.layout
    identity, label = record["identity"], plan.papers.get(number, "")
    flops, rate = math.nan, identity.get("pretrain", {}).get("lr", math.nan)
    if "pretrain" in identity:
        flops = training_flops(Model(**identity["model"]), Pretrain(**identity["pretrain"]), record["parameters"])
    table, column = layout.place(layout.ablation, plan.sweep.paper_column or point.column)
    line = {"trial": number + 1, "line": point.pretraining.run, "parameters": record["parameters"], "flops": flops}
    return line | {"rate": rate, "study_row": label, "paper": published(results.plan.paper, table, label, column)}


def _base(plan: SweepPlan, found: Found, point: Point) -> int:
    """The point that is its run's own row, or else the first. In a plain grid each run has its own."""
    own = [n for n in found if plan.sweep.points or found[n][0].pretraining.run == point.pretraining.run]
    rows = plan.settings["studies"][plan.study]["rows"]
    labels = {n: rows.get(found[n][0].row, {}).get("label") or found[n][0].row for n in own}
    return next((n for n in own if plan.papers.get(n) == labels[n]), own[0])


def _importance(plan: SweepPlan, record: dict[str, Any], points: pd.DataFrame) -> list[str]:
    """In a full grid, the share of the variance that each setting explains alone."""
    if plan.space:
        return [f"Importance by PED-ANOVA: {importance(record)}."] * (len(plan.space) > 1)
    names = [name for name in ["line", *settings_of(points)] if points[name].nunique(dropna=False) > 1]
    if plan.sweep.points or len(points) < len(plan.points) or len(names) < 2 or not points.value.var():
        return []
    means = {name: points.groupby(name, dropna=False).value.transform("mean") for name in names}
    shares = (f"{name.replace('line', 'run')} {each.var() / points.value.var():.0%}" for name, each in means.items())
    return [f"Importance, as the share of the variance that each setting explains alone: {', '.join(shares)}."]


def target_notes(config: Pretrain, swept: Container[str]) -> list[str]:
    """A window has a whole number of targets, so a point may not get the K or the span that it names."""
    said, targets, longest = [], sum(quotas(config)), max(quotas(config))
    if "pretrain.k" in swept and targets and not math.isclose(k := config.length / targets, config.k):
        said.append(f"K = {config.k:g} gives {targets} targets in {config.length} tokens, or one in {k:.3g}.")
    if "pretrain.span" in swept and config.span > longest:
        said.append(f"A span of {config.span} is cut to {longest}, the most targets that half a window has.")
    return said


def _points(plan: SweepPlan, record: dict[str, Any], found: Found, cells: dict[int, Cell]) -> pd.DataFrame:
    lines = []
    for number, (point, results) in found.items():
        base = _base(plan, found, point)
        ours, theirs = cells[number].measurement, cells[base].measurement
        gap = judge(combine([ours.scores, theirs.scores], [ours.direction, -ours.direction]))
        verdict = "base" if number == base else "withheld" if why_withheld(ours, theirs) else gap.verdict
        gaps = {"gap": gap.difference, "gap_low": gap.low, "gap_high": gap.high}
        gaps["against_base"] = {"holds": "better", "reversed": "worse"}.get(verdict, verdict)  # type: ignore[assignment]
        settings = {name: value for name, value in record["trials"][number]["settings"].items() if name != "run"}
        lines.append(_line(plan, number, point, results) | settings | gaps | cells[number].record())
    return pd.DataFrame(lines)


def _together(found: Found) -> Results:
    """For the captions: every point as a run and a row of one study."""
    first = next(iter(found.values()))[1]
    runs = [results.plan.runs[0] for _, results in found.values()]
    fresh = [run for _, results in found.values() for run in results.plan.fresh]
    return Results(first.plan.model_copy(update={"runs": runs, "fresh": fresh}), first.folder)


def _table(
    plan: SweepPlan, record: dict[str, Any], found: Found, cells: dict[int, Cell], points: pd.DataFrame
) -> Table:
    listed, form = list(cells.values()), next(iter(cells.values())).measurement.form
    digits, paper = {"score": 1, "perplexity": 4}.get(form, 3), plan.sweep.paper_column or listed[0].column
    sizes = points.parameters.nunique() > 1
    grid: Grid = [["Point", *["Parameters", "FLOPs"] * sizes, listed[0].column, "Gap to the base", "The paper's point"]]
    for cell, p in zip(listed, points.itertuples(), strict=True):
        span = "" if math.isnan(p.gap_low) else f" [{p.gap_low:+.{digits}f}, {p.gap_high:+.{digits}f}]"
        gap = "base" if p.against_base == "base" else f"{p.gap:+.{digits}f}{span} {p.against_base}"
        row = p.study_row + ("" if math.isnan(p.paper) else f" ({in_print(p.paper)})")
        grid.append([cell.row, *[f"{p.parameters:,}", f"{p.flops:.2e}"] * sizes, Entry.of(cell), gap, row])
    base = "the base" if (points.against_base == "base").sum() == 1 else "its own run's base"
    rates = {
        line: " and ".join(f"{rate:.3g}" for rate in own.dropna().unique())
        for line, own in points.groupby("line", sort=False).rate
    }
    remarks = [
        f"A gap is paired, in {GAPS[form]}, and above 0 where the point is better than {base}. These "
        "comparisons are exploratory: they were not declared as claims, and are not corrected for their number.",
    ]
    if "pretrain.lr" not in points and all(rates.values()):
        each_rate = "; ".join(f"{line} {rate}" for line, rate in rates.items())
        remarks.append(f"No point was tuned for itself. Each has its run's pretraining rate: {each_rate}.")
    if any(point.evaluation.tuned for point, _ in found.values()):
        remarks.append(
            "The study tunes each of its runs, so a point of the paper's may differ from the study's row for it."
        )
    remarks += [f"In parentheses is the paper's {paper} for that row."] * bool(points.paper.notna().any())
    remarks += ["FLOPs are pretraining's, estimated from the parameters, keys and tokens."] * sizes
    if plan.space:
        best = describe(best_trial(record)["settings"])
        remarks.append(
            f"TPE searched {space_in_words(record)}. Its best, {best}, was chosen on the data that is shown."
        )
    remarks += dict.fromkeys(
        note for point, _ in found.values() for note in target_notes(point.pretraining.pretrain, points.columns)
    )
    remarks += _importance(plan, record, points)
    remarks += edge_warnings({"this sweep": record})
    remarks += [f"Failed: {describe(t['settings'])}. {t['reason']}" for t in record["trials"] if t["state"] == "failed"]
    each = [notes(results, [cells[number]]) for number, (_, results) in found.items()]
    fixed = "perplexity.length" in points  # so the column's own length does not apply
    said = [note for own in each for note in own if not (fixed and note.startswith(f"{listed[0].column}: at"))]
    remarks += [f"{listed[0].column}: here at each point's attention length."] * fixed + list(dict.fromkeys(said))
    if len({results.pretraining(results.plan.runs[0])[0].get("tokens") for _, results in found.values()}) > 1:
        remarks.append("These points were pretrained on different numbers of tokens.")
    return Table("Sweep", plan.name, caption(_together(found), listed), [grid], remarks, listed)


def write_sweep_report(plan: SweepPlan, record: dict[str, Any], found: Found, folder: Path) -> None:
    cells = {
        number: Cell(
            plan.name,
            results.plan.rows[point.row].label,
            point.column,
            results.plan.runs[0],
            measure_point(results, point),
        )
        for number, (point, results) in found.items()
    }
    points = _points(plan, record, found, cells)
    table = _table(plan, record, found, cells, points)
    draw_sweep(plan, points, table, folder / table.stem)
    write_searches({plan.name: record}, folder / "history")
    write_json(folder / "provenance.json", provenance := provenance_of(together := _together(found)))
    page = Page(
        name=plan.name,
        title=f"Sweep `{plan.name}`",
        settings=plan.digest,
        scale=scale(together, brief=True),
        made=provenance["made"],
        exhibits=[Exhibit.drawn("Sweeps", table), Exhibit(section="History", figure="history", title="History")],
    )
    page.write(f"Study `{plan.study}`, profile `{plan.profile}`. Generated by `dvc repro sweep@{plan.name}`", folder)
    write_csv(folder / f"{table.stem}.csv", points)  # with more than its cells
    write_csv(folder / "compute.csv", jobs_of(together))
