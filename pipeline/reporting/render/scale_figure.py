"""Draw each claim's gap against compute."""

import math
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pipeline.reporting.claims import WITHOUT_VERDICT, judged_on
from pipeline.reporting.render.figures import STYLES, save
from pipeline.reporting.render.sweep_figure import GAP_UNITS
from pipeline.reporting.scales import RESOLVED, AcrossScales

PANELS_ACROSS = 3
KEY = (
    "A gap above 0 favours its claim. Bars are 95% intervals. An open circle is unresolved, and a cross has no verdict."
)


def draw_gaps(axes: Axes, flops: Sequence[float], gaps: Sequence[Any], colour: str, **line_style: Any) -> None:
    """Draw one claim as `KEY` describes. Each of `gaps` has a difference, a low and a high end, and a verdict."""
    axes.plot(flops, [gap.difference for gap in gaps], color=colour, linewidth=1, **line_style)
    for x, gap in zip(flops, gaps, strict=True):
        axes.vlines(x, gap.low, gap.high, color=colour)
        marker = "x" if gap.verdict in WITHOUT_VERDICT else "o"
        face = colour if gap.verdict in RESOLVED else "white"
        axes.plot(x, gap.difference, marker, color=colour, markerfacecolor=face, markersize=5)


def draw_scales(claims: list[AcrossScales], stem: Path) -> None:
    grid_columns = min(len(claims), PANELS_ACROSS)
    grid_rows = math.ceil(len(claims) / grid_columns)
    figure = Figure(figsize=(max(6.0, 3.8 * grid_columns), 3.0 * grid_rows + 1.1), layout="constrained")
    for position, across in enumerate(claims, 1):
        axes = figure.add_subplot(grid_rows, grid_columns, position)
        flops = {scale: max(1, size.flops) for scale, size in across.sizes.items()}
        draw_gaps(axes, list(flops.values()), [across.verdicts[scale] for scale in flops], STYLES[0][0])
        axes.axhline(0, color="0.4", linewidth=0.8)
        last = list(across.verdicts.values())[-1]
        unit = "" if last.form == "bits" else f" ({GAP_UNITS[last.form]})"
        label = textwrap.fill(f"gap in {judged_on(last)}{unit}", 36)
        if not math.isnan(last.margin):
            axes.axhspan(-last.margin, last.margin, color="0.92", zorder=0)
        axes.set(xscale="log", xlabel="training FLOPs of one seed", ylabel=label)
        axes.set_xticks(list(flops.values()), [f"{x:.1e}\n{scale}" for scale, x in flops.items()])
        axes.xaxis.minorticks_off()
        axes.set_title(f"{textwrap.fill(last.says or across.claim, 45)}\ntrend: {across.trend}", fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
    caption = KEY
    if any(not math.isnan(gap.margin) for across in claims for gap in across.verdicts.values()):
        caption += " A grey band is the margin of a claim that the rows tie."
    save(figure, "The gap against compute", caption, stem)
