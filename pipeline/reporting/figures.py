"""The figures of a report."""

import textwrap
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps, rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from pipeline.reporting.cells import Cell
from pipeline.reporting.curves import Curves
from pipeline.reporting.fonts import set_fonts
from pipeline.reporting.render import Table

PANELS_ACROSS = 4
STYLES = [("#0b5394", "o", "-"), ("#e07b00", "s", "--"), ("#2e7d32", "^", "-."), ("#7b1fa2", "D", ":")]


def draw(curves: Curves, scale: str, stem: Path) -> None:
    """A panel for each column and a line for each run."""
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
    save(figure, f"{curves.table.name}: {curves.table.title}", f"Bands are 95% intervals. {scale}", stem)


def draw_sizes(panels: dict[str, list[Cell]], sizes: dict[str, int], title: str, caption: str, stem: Path) -> None:
    """A line for each column through the runs that were trained here, and a star for a released one."""
    across = min(len(panels), PANELS_ACROSS if len(panels) > 4 else 3)
    down = -(-len(panels) // across)
    figure = Figure(figsize=(max(6.0, 3.3 * across), 2.7 * down + 1.4), layout="constrained")
    for place, (name, cells) in enumerate(panels.items(), 1):
        axes, points = figure.add_subplot(down, across, place), pd.DataFrame([cell.record() for cell in cells])
        points = points.assign(x=points.run.map(sizes)).sort_values("x")
        for (column, line), (colour, marker, dashes) in zip(points.groupby("column", sort=False), cycle(STYLES)):
            alone = (line.seeds == 1) & (line.seeds.max() > 1 or len(line) == 1)
            for part, style in ((line[~alone], {"marker": marker, "label": column}), (line[alone], {"marker": "*"})):
                errors = [(part.value - part.low).fillna(0), (part.high - part.value).fillna(0)]
                axes.errorbar(part.x, part.value, errors, color=colour, linestyle=dashes, capsize=2, **style)
        if np.isfinite(chance := points.chance.iloc[0]):
            axes.axhline(chance, color="0.4", linestyle=":", linewidth=1)
        unit = points.unit.iloc[0].replace("_pct", " (%)").replace("_", " ")
        title_of = name + " (stand-in)" * bool(points["flags"].str.contains("stand-in").any())
        axes.set(xscale="log", xlabel="parameters", ylabel=unit)
        axes.set_title(title_of, fontsize=9)
        if points.value.max() > 10 * points.value.min() and "perplexity" in unit:
            axes.set_yscale("log")
        if points.x.max() < 100 * points.x.min():
            axes.set_xticks(points.x.unique(), [EngFormatter(places=0, sep="")(x) for x in points.x.unique()])
            axes.xaxis.minorticks_off()
        if points.column.nunique() > 1:
            axes.legend(frameon=False, fontsize=8)
        axes.spines[["top", "right"]].set_visible(False)
    save(figure, title, f"Bars are 95% intervals, and a dotted line is chance. {caption}", stem)


def draw_lengths(table: Table, trained: dict[str, int], scale: str, stem: Path) -> None:
    """Perplexity, and beside it the change from each row's training length, where small gains can be seen."""
    points = pd.DataFrame([cell.record() for cell in table.cells]).astype({"column": int})
    figure = Figure(figsize=(11, 5), layout="constrained")
    (whole, change), lowest = figure.subplots(1, 2), 0.0
    styles = zip(cycle(colormaps["tab10"](range(10))), cycle("osv^D<>PXh*"), cycle(["-", "--", "-.", ":"]))
    for (label, line), (colour, marker, dashes) in zip(points.groupby("row", sort=False), styles, strict=False):
        style = {"color": colour, "marker": marker, "linestyle": dashes, "markersize": 4, "linewidth": 1.2}
        start = line.value[line.column == trained[line.run.iloc[0]]].item()
        whole.plot(line.column, line.value, label=label, **style)
        change.plot(line.column, percent := 100 * (line.value / start - 1), **style)
        lowest = min(lowest, percent.min())
    whole.set(yscale="log", ylabel="perplexity per token")
    whole.yaxis.set_major_formatter("{x:g}")
    whole.yaxis.set_minor_formatter("{x:g}")
    change.set(ylabel="change from the training length (%)", ylim=(lowest - 0.5, min(5, change.get_ylim()[1])))
    change.axhline(0, color="0.4", linewidth=0.8)
    for axes in (whole, change):
        axes.set(xlabel="attention length", xticks=sorted(set(points.column)))
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(whole.lines, list(points.row.unique()), loc="outside right center", frameon=False, fontsize=8)
    save(
        figure,
        f"{table.name}: {table.title}",
        f"Geometric means over seeds; the table has their intervals. {scale}",
        stem,
    )


def draw_attention(records: dict[str, dict[str, Any]], caption: str, stem: Path) -> None:
    """Rows side by side; in each, a line of maps for each layer and a map for each head."""
    layers, heads = np.max([np.shape(record["maps"])[:2] for record in records.values()], 0)
    figure = Figure(figsize=(max(6, 1.3 * heads * len(records)), 1.4 * layers + 1.5), layout="constrained")
    parts = figure.subfigures(1, len(records), squeeze=False, wspace=0.05)[0]
    for part, (label, record) in zip(parts, records.items(), strict=True):
        maps = np.array(record["maps"])
        part.suptitle(label, fontsize=10, parse_math=False)
        for (layer, head), axes in np.ndenumerate(part.subplots(*maps.shape[:2], squeeze=False)):
            axes.imshow(np.sqrt(maps[layer, head]), cmap="Greys", vmin=0, vmax=1, interpolation="none")
            for line in (axes.axhline, axes.axvline):
                line(record["sep"] + 0.5, color=STYLES[1][0], linewidth=0.5)
            axes.set(xticks=[], yticks=[])
            axes.set_title(f"layer {layer + 1}, head {head + 1}", fontsize=7)
    save(figure, "Attention maps", caption, stem)


def save(figure: Figure, title: str, caption: str, stem: Path) -> None:
    figure.suptitle(title)
    figure.supxlabel(textwrap.fill(caption, int(18 * figure.get_figwidth())), fontsize=7)
    set_fonts(figure)
    figure.savefig(stem.with_suffix(".png"), dpi=130, metadata={"Software": None})
    with rc_context({"pdf.fonttype": 42}):  # many venues refuse the default, Type 3
        figure.savefig(stem.with_suffix(".pdf"), metadata={"CreationDate": None, "Creator": None, "Producer": None})
