"""The figure of a sweep."""

from itertools import cycle
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from pipeline.common.files import flatten
from pipeline.config.plans import SweepPlan
from pipeline.config.sweeps import GROUPS, describe
from pipeline.reporting.figures import STYLES, save
from pipeline.reporting.render import Table

GAPS = {"perplexity": "ln of the ratio", "nats": "nats", "bits": "bits", "score": "points"}


def settings_of(points: pd.DataFrame) -> list[str]:
    return [name for name in points if name.partition(".")[0] in GROUPS]


def draw_sweep(plan: SweepPlan, points: pd.DataFrame, table: Table, stem: Path) -> None:
    """A column of panels for each axis: the figure above, and the gap below."""
    names, grid = settings_of(points), list(flatten(plan.sweep.grid))
    against = list(plan.sweep.against) or (names if plan.space else names[:1]) or ["trial"]
    others = grid if plan.sweep.points else grid[1:]  # their values make lines too
    series = points.apply(lambda p: describe({"run": p.line} | {name: p[name] for name in others}), axis=1)
    figure = Figure(figsize=(max(7.0, 4.5 * len(against)), 7), layout="constrained")
    measurement = table.cells[0].measurement
    for (above, below), name in zip(
        figure.subplots(2, len(against), sharex="col", squeeze=False).T, against, strict=True
    ):
        xs = points[name] if points[name].dtype.kind in "if" and points[name].notna().all() else points[name].map(str)
        for (label, line), (colour, marker, dashes) in zip(
            points.assign(x=xs).groupby(series, sort=False), cycle(STYLES)
        ):
            line = line.sort_values("x") if xs.dtype.kind in "if" else line
            style = {"color": colour, "marker": marker, "linestyle": "none" if plan.space else dashes, "capsize": 2}
            for axes, (value, low, high) in (
                (above, ("value", "low", "high")),
                (below, ("gap", "gap_low", "gap_high")),
            ):
                errors = [(line[value] - line[low]).fillna(0).abs(), (line[high] - line[value]).fillna(0).abs()]
                axes.errorbar(line.x, line[value], errors, label=label, **style)
                marked = line[line.study_row != ""]
                axes.plot(marked.x, marked[value], "o", color="black", markerfacecolor="none", markersize=12)
        logarithmic = name in ("parameters", "flops") or getattr(plan.space.get(name), "log", False)
        below.set(
            xlabel=name.replace("flops", "pretraining FLOPs"), ylabel=f"gap to the base ({GAPS[measurement.form]})"
        )
        if logarithmic and xs.dtype.kind in "if" and xs.max() > 10 * xs.min():
            below.set_xscale("log")
        elif not logarithmic and not plan.space and xs.dtype.kind in "if":
            below.set_xticks(xs.dropna().unique())
        below.axhline(0, color="0.4", linewidth=0.8)
        above.set(ylabel=f"{table.cells[0].column} ({measurement.unit.replace('_pct', ', %').replace('_', ' ')})")
        if measurement.logarithmic and points.value.max() > 5 * points.value.min():
            above.set_yscale("log")
        for axes in (above, below):
            axes.spines[["top", "right"]].set_visible(False)
    if series.nunique() > 1:
        figure.axes[0].legend(frameon=False, fontsize=8)
    text = "Bars are 95% intervals. A ring is a point that the paper has. A gap above 0 is better than the base. "
    save(figure, f"Sweep: {plan.name}", text + table.caption, stem)
