"""Curves as figures: a panel for each column and a line for each run."""

import textwrap
from itertools import cycle
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from pipeline.reporting.curves import Curves

PANELS_ACROSS = 4
STYLES = [("#0b5394", "o", "-"), ("#e07b00", "s", "--"), ("#2e7d32", "^", "-."), ("#7b1fa2", "D", ":")]


def draw(curves: Curves, scale: str, stem: Path) -> None:
    points = pd.DataFrame([cell.record() for cell in curves.table.cells]).assign(x=curves.x)
    count = points.column.nunique()
    across, down = min(count, PANELS_ACROSS), -(-count // PANELS_ACROSS)
    width = max(6.0, 3.3 * across)
    figure = Figure(figsize=(width, 2.9 * down + 1.2), layout="constrained")
    for place, (column, panel) in enumerate(points.groupby("column", sort=False), 1):
        axes = figure.add_subplot(down, across, place)
        for (run, line), (colour, marker, dashes) in zip(panel.groupby("run", sort=False), cycle(STYLES)):
            axes.plot(line.x, line.value, color=colour, marker=marker, linestyle=dashes, label=run)
            axes.fill_between(line.x, line.low, line.high, color=colour, alpha=0.15, linewidth=0)
        axes.axhline(panel.chance.iloc[0], color="0.4", linestyle=":", linewidth=1, label="chance")
        remarks = [flag for flag in ("probe", "stand-in") if panel["flags"].str.contains(flag).any()]
        title = column + (f" ({', '.join(remarks)})" if remarks else "")
        axes.set(title=title, xlabel=curves.axis, ylabel=panel.unit.iloc[0].replace("_pct", " (%)").replace("_", " "))
        ticks = sorted(set(panel.x))
        ticks = ticks[:: -(-len(ticks) // 7)]
        axes.set_xticks(ticks, ["none" if x < 0 else str(x) for x in ticks])
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].legend(frameon=False, fontsize=8)
    figure.suptitle(f"{curves.table.name}: {curves.table.title}")
    figure.supxlabel(textwrap.fill(f"Bands are 95% intervals. {scale}", int(18 * width)), fontsize=7)
    figure.savefig(stem.with_suffix(".png"), dpi=130, metadata={"Software": None})
    figure.savefig(stem.with_suffix(".pdf"), metadata={"CreationDate": None, "Creator": None, "Producer": None})
