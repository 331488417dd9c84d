"""Draw the figures of a study's report."""

import io
import math
import textwrap
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from PIL import Image

from pipeline.evaluation.cells import Cell
from pipeline.evaluation.metrics import unit_in_words
from pipeline.reporting.curves import Curves
from pipeline.reporting.render.fonts import set_fonts

PANELS_ACROSS = 4
MAX_TICKS = 7
# Each style is a colour, a marker and a line style, so that lines can also be told apart without colour.
STYLES = [("#0b5394", "o", "-"), ("#e07b00", "s", "--"), ("#2e7d32", "^", "-."), ("#7b1fa2", "D", ":")]
PALETTE_COLOURS = 128


def draw_curves(curves: Curves, scale: str, stem: Path) -> None:
    """Draw one panel for each column, with one line for each run. `scale` is the caption's sentence on model size."""
    points = curves.table.records().assign(x=curves.x)
    num_panels = points.column.nunique()
    grid_columns = min(num_panels, PANELS_ACROSS)
    grid_rows = math.ceil(num_panels / PANELS_ACROSS)
    figure = Figure(figsize=(max(6.0, 3.3 * grid_columns), 2.9 * grid_rows + 1.2), layout="constrained")
    for position, (column, panel) in enumerate(points.groupby("column", sort=False), 1):
        axes = figure.add_subplot(grid_rows, grid_columns, position)
        for (run, line), (colour, marker, dashes) in zip(panel.groupby("run", sort=False), cycle(STYLES)):
            axes.plot(line.x, line.value, color=colour, marker=marker, linestyle=dashes, label=run)
            axes.fill_between(line.x, line.low, line.high, color=colour, alpha=0.15, linewidth=0)
        axes.axhline(panel.chance.iloc[0], color="0.4", linestyle=":", linewidth=1, label="chance")
        cells = [cell for cell in curves.table.cells if cell.column == column]
        title = _title_with_flags(column, cells, ["probe", "stand-in"])
        axes.set(title=title, xlabel=curves.axis, ylabel=unit_in_words(panel.unit.iloc[0]))
        x_values = sorted(set(panel.x))
        ticks = x_values[:: math.ceil(len(x_values) / MAX_TICKS)]
        axes.set_xticks(ticks, ["none" if x < 0 else str(x) for x in ticks])
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].legend(frameon=False, fontsize=8)
    save(figure, curves.table.heading, f"Bands are 95% intervals. {scale}", stem)


def _title_with_flags(title: str, cells: list[Cell], flags: list[str]) -> str:
    """Append to a panel's title those of the flags that any of its cells has."""
    raised = [flag for flag in flags if any(flag in cell.flags for cell in cells)]
    return f"{title} ({', '.join(raised)})" if raised else title


def error_bars(values: pd.Series, low: pd.Series, high: pd.Series) -> list[pd.Series]:
    """Return the distances from the values down and up to their intervals' ends. A missing interval gives 0."""
    return [(values - low).fillna(0), (high - values).fillna(0)]


def draw_sizes(
    panels: dict[str, list[Cell]], sizes: dict[str, int], trained: list[str], title: str, caption: str, stem: Path
) -> None:
    """Draw each panel's cells against model size.

    `sizes` gives each run's number of parameters. `trained` names the runs that were trained here.
    """
    grid_columns = min(len(panels), PANELS_ACROSS if len(panels) > 4 else 3)
    grid_rows = math.ceil(len(panels) / grid_columns)
    figure = Figure(figsize=(max(6.0, 3.3 * grid_columns), 2.7 * grid_rows + 1.4), layout="constrained")
    for position, (name, cells) in enumerate(panels.items(), 1):
        _draw_size_panel(figure.add_subplot(grid_rows, grid_columns, position), name, cells, sizes, trained)
    save(figure, title, f"Bars are 95% intervals, and a dotted line is chance. {caption}", stem)


def _draw_size_panel(axes: Axes, name: str, cells: list[Cell], sizes: dict[str, int], trained: list[str]) -> None:
    """Draw a line for each column through the runs that were trained here, and a star for a released model."""
    points = pd.DataFrame([cell.record() for cell in cells])
    points = points.assign(x=points.run.map(sizes)).sort_values("x")
    for (column, line), (colour, marker, dashes) in zip(points.groupby("column", sort=False), cycle(STYLES)):
        is_released = ~line.run.isin(trained) & bool(trained)  # released models alone are joined by the line
        trained_style = {"marker": marker, "label": column}
        for part, style in ((line[~is_released], trained_style), (line[is_released], {"marker": "*"})):
            errors = error_bars(part.value, part.low, part.high)
            axes.errorbar(part.x, part.value, errors, color=colour, linestyle=dashes, capsize=2, **style)
    chance = points.chance.iloc[0]
    if np.isfinite(chance):
        axes.axhline(chance, color="0.4", linestyle=":", linewidth=1)
    axes.set(xscale="log", xlabel="parameters", ylabel=unit_in_words(points.unit.iloc[0]))
    axes.set_title(_title_with_flags(name, cells, ["stand-in"]), fontsize=9)
    if points.value.max() > 10 * points.value.min() and cells[0].measurement.metric.logarithmic:
        axes.set_yscale("log")
    if points.x.max() < 100 * points.x.min():  # So short a log axis has too few ticks, so each size gets one.
        format_size = EngFormatter(places=0, sep="")
        axes.set_xticks(points.x.unique(), [format_size(size) for size in points.x.unique()])
        axes.xaxis.minorticks_off()
    if points.column.nunique() > 1:
        axes.legend(frameon=False, fontsize=8)
    axes.spines[["top", "right"]].set_visible(False)


def draw_lengths(curves: Curves, trained: dict[str, int], names: dict[str, str], scale: str, stem: Path) -> None:
    """Draw perplexity against attention length.

    `trained` gives each run's attention length in training, and `names` each row's name in the legend.
    A second panel shows the change from that length in percent, because small gains cannot be seen in the first.
    """
    points = curves.table.records().assign(length=curves.x)
    figure = Figure(figsize=(11, 5), layout="constrained")
    perplexity_axes, change_axes = figure.subplots(1, 2)
    lowest_change = 0.0
    styles = zip(cycle(colormaps["tab10"](range(10))), cycle("osv^D<>PXh*"), cycle(["-", "--", "-.", ":"]))
    for (label, line), (colour, marker, dashes) in zip(points.groupby("row", sort=False), styles, strict=False):
        style = {"color": colour, "marker": marker, "linestyle": dashes, "markersize": 4, "linewidth": 1.2}
        training_length = trained[line.run.iloc[0]]
        at_training_length = line.value[line.length == training_length].item()
        percent_change = 100 * (line.value / at_training_length - 1)
        perplexity_axes.plot(line.length, line.value, label=label, **style)
        change_axes.plot(line.length, percent_change, **style)
        lowest_change = min(lowest_change, percent_change.min())
    perplexity_axes.set(yscale="log", ylabel="perplexity per token")
    perplexity_axes.yaxis.set_major_formatter("{x:g}")
    perplexity_axes.yaxis.set_minor_formatter("{x:g}")
    highest_change = min(5, change_axes.get_ylim()[1])  # A large loss would otherwise flatten the small gains.
    change_axes.set(ylabel="change from the training length (%)", ylim=(lowest_change - 0.5, highest_change))
    change_axes.axhline(0, color="0.4", linewidth=0.8)
    for axes in (perplexity_axes, change_axes):
        axes.set(xlabel="attention length", xticks=sorted(set(points.length)))
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(
        perplexity_axes.lines,
        [names[row] for row in points.row.unique()],
        loc="outside right center",
        frameon=False,
        fontsize=8,
    )
    save(figure, curves.table.heading, f"Geometric means over seeds; the table has their intervals. {scale}", stem)


def draw_attention(records: dict[str, dict[str, Any]], caption: str, stem: Path) -> None:
    """Draw several rows' attention maps side by side. Each gets a grid with the layers down and the heads across."""
    max_layers, max_heads = np.max([np.shape(record["maps"])[:2] for record in records.values()], 0)
    figure = Figure(figsize=(max(6, 1.3 * max_heads * len(records)), 1.4 * max_layers + 1.5), layout="constrained")
    subfigures = figure.subfigures(1, len(records), squeeze=False, wspace=0.05)[0]
    separator_colour = STYLES[1][0]
    for subfigure, (label, record) in zip(subfigures, records.items(), strict=True):
        maps = np.array(record["maps"])  # [layers, heads, queries, keys]
        subfigure.suptitle(label, fontsize=10, parse_math=False)
        for (layer, head), axes in np.ndenumerate(subfigure.subplots(*maps.shape[:2], squeeze=False)):
            axes.imshow(np.sqrt(maps[layer, head]), cmap="Greys", vmin=0, vmax=1, interpolation="none")
            axes.axhline(record["sep"] + 0.5, color=separator_colour, linewidth=0.5)
            axes.axvline(record["sep"] + 0.5, color=separator_colour, linewidth=0.5)
            axes.set(xticks=[], yticks=[])
            axes.set_title(f"layer {layer + 1}, head {head + 1}", fontsize=7)
    save(figure, "Attention maps", caption, stem)


def save(figure: Figure, title: str, caption: str, stem: Path) -> None:
    """Add a title and a caption, and write the figure as PNG and PDF. The files hold no date or version."""
    figure.suptitle(title)
    figure.supxlabel(textwrap.fill(caption, int(18 * figure.get_figwidth())), fontsize=7)
    set_fonts(figure)
    save_png(figure, stem.with_suffix(".png"), dpi=130)
    with rc_context({"pdf.fonttype": 42}):  # This embeds TrueType fonts. Many venues refuse the default, Type 3.
        figure.savefig(stem.with_suffix(".pdf"), metadata={"CreationDate": None, "Creator": None, "Producer": None})


def save_png(figure: Figure, path: Path, dpi: int) -> None:
    """A palette makes the file about a third as large, which counts because reports are committed."""
    full_colour = io.BytesIO()
    figure.savefig(full_colour, format="png", dpi=dpi)
    image = Image.open(full_colour).convert("RGB")
    image.quantize(PALETTE_COLOURS, Image.Quantize.FASTOCTREE).save(path, optimize=True)
