"""Draw the figure of a sweep."""

from itertools import cycle
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pipeline.common.files import flatten
from pipeline.config.plans import SweepPlan
from pipeline.config.search_spaces import describe
from pipeline.evaluation.metrics import unit_in_words
from pipeline.planning.sweeps import GROUPS
from pipeline.reporting.render.figures import STYLES, error_bars, save
from pipeline.reporting.render.table import Table

# The unit of a gap between two figures, by the form of their metric.
GAP_UNITS = {
    "perplexity": "ln of the ratio",
    "nats": "nats",
    "bits": "bits",
    "score": "points",
    "ratio": "ln of the ratio",
}


def settings_of(points: pd.DataFrame) -> list[str]:
    """Return the columns of `points` that hold swept settings, such as "model.memory"."""
    return [name for name in points if name.partition(".")[0] in GROUPS]


def draw_sweep(plan: SweepPlan, points: pd.DataFrame, table: Table, stem: Path) -> None:
    """Draw two panels for each x-axis: the measured value above, and its gap to the base below."""
    x_names = _x_axis_names(plan, points)
    line_labels = _line_labels(plan, points)
    metric = table.cells[0].measurement.metric
    figure = Figure(figsize=(max(7.0, 4.5 * len(x_names)), 7), layout="constrained")
    axes_pairs = figure.subplots(2, len(x_names), sharex="col", squeeze=False).T
    for (value_axes, gap_axes), x_name in zip(axes_pairs, x_names, strict=True):
        is_numeric = points[x_name].dtype.kind in "if" and points[x_name].notna().all()
        x_values = points[x_name] if is_numeric else points[x_name].map(str)
        lines = points.assign(x=x_values).groupby(line_labels, sort=False)
        for (label, line), (colour, marker, dashes) in zip(lines, cycle(STYLES)):
            if is_numeric:
                line = line.sort_values("x")
            linestyle = "none" if plan.space else dashes  # The trials of a search are not joined by lines.
            style = {"label": label, "color": colour, "marker": marker, "linestyle": linestyle, "capsize": 2}
            _draw_line(value_axes, line, ("value", "low", "high"), style)
            _draw_line(gap_axes, line, ("gap", "gap_low", "gap_high"), style)

        x_label = "pretraining FLOPs" if x_name == "flops" else x_name
        gap_axes.set(xlabel=x_label, ylabel=f"gap to the base ({GAP_UNITS[metric.form]})")
        if is_numeric:
            _scale_x_axis(gap_axes, plan, x_name, x_values)
        gap_axes.axhline(0, color="0.4", linewidth=0.8)
        value_axes.set(ylabel=f"{table.cells[0].column}: {unit_in_words(metric.unit)}")
        if metric.logarithmic and points.value.max() > 5 * points.value.min():
            value_axes.set_yscale("log")
        for axes in (value_axes, gap_axes):
            axes.spines[["top", "right"]].set_visible(False)
    if line_labels.nunique() > 1:
        figure.axes[0].legend(frameon=False, fontsize=8)
    key = "Bars are 95% intervals. A ring is a point that the paper has. A gap above 0 is better than the base. "
    save(figure, f"Sweep: {plan.name}", key + table.caption, stem)


def _x_axis_names(plan: SweepPlan, points: pd.DataFrame) -> list[str]:
    """Return the columns to plot against. By default, a search uses all of its settings and a grid its first."""
    if plan.sweep.against:
        return list(plan.sweep.against)
    settings = settings_of(points)
    if not settings:
        return ["trial"]
    return settings if plan.space else settings[:1]


def _line_labels(plan: SweepPlan, points: pd.DataFrame) -> pd.Series:
    """Return the label of each point's line: its run, and its values of the grid's settings that are on no axis."""
    grid_settings = list(flatten(plan.sweep.grid))
    line_settings = grid_settings if plan.sweep.points else grid_settings[1:]

    def label_of(point: pd.Series) -> str:
        return describe({"run": point.line} | {name: point[name] for name in line_settings})

    return points.apply(label_of, axis=1)


def _draw_line(axes: Axes, line: pd.DataFrame, columns: tuple[str, str, str], style: dict[str, Any]) -> None:
    """Draw a line with error bars, and ring the points that are rows of the study.

    `columns` names the plotted value and the two ends of its interval.
    """
    value, low, high = columns
    errors = [distances.abs() for distances in error_bars(line[value], line[low], line[high])]
    axes.errorbar(line.x, line[value], errors, **style)
    ringed = line[line.study_row != ""]
    axes.plot(ringed.x, ringed[value], "o", color="black", markerfacecolor="none", markersize=12)


def _scale_x_axis(axes: Axes, plan: SweepPlan, x_name: str, x_values: pd.Series) -> None:
    """Use a log scale for a wide range of sizes or of log-uniform draws, and put a tick at each value of a grid."""
    is_logarithmic = x_name in ("parameters", "flops") or getattr(plan.space.get(x_name), "log", False)
    if is_logarithmic:
        if x_values.max() > 10 * x_values.min():
            axes.set_xscale("log")
    elif not plan.space:
        axes.set_xticks(x_values.unique())
