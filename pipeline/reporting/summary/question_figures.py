"""Draw the leading claims of the five questions against compute: a small figure for each, and one of them all."""

import textwrap
from itertools import cycle
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from pipeline.reporting.render.figures import STYLES, save, save_png
from pipeline.reporting.render.fonts import set_fonts
from pipeline.reporting.render.scale_figure import KEY, draw_gaps
from pipeline.reporting.render.sweep_figure import GAP_UNITS
from pipeline.reporting.render.table import read_csv
from pipeline.reporting.summary.questions import Answer

ALL_QUESTIONS = "questions"  # the stem of the figure that has every question
UNITS = GAP_UNITS | {"perplexity": "nats"}  # the logarithm of a ratio of perplexities is a difference in nats
PANEL_INCHES = (2.7, 2.2)


def figure_of(answer: Answer) -> str:
    return f"question-{answer.name}.png"


def draw_questions(answers: list[Answer], folder: Path) -> None:
    """Draw the questions that have been measured at several scales."""
    drawn = [(answer, lines) for answer in answers if (lines := _lines(answer))]
    for answer, lines in drawn:
        figure = Figure(figsize=PANEL_INCHES, layout="constrained")
        _draw_panel(figure.add_subplot(), lines)
        set_fonts(figure)
        save_png(figure, folder / figure_of(answer), dpi=170)
    if drawn:
        width, height = PANEL_INCHES
        figure = Figure(figsize=(max(6, width * len(drawn)), height + 1.1), layout="constrained")
        for axes, (answer, lines) in zip(figure.subplots(1, len(drawn), squeeze=False)[0], drawn, strict=True):
            _draw_panel(axes, lines)
            axes.set_title(textwrap.fill(answer.question.title, 28), fontsize=9)
        save(figure, "The gap against compute", KEY, folder / ALL_QUESTIONS)


def _lines(answer: Answer) -> dict[str, pd.DataFrame]:
    """Return the gap of each leading claim at every measured scale, by what the claim says."""
    lines = {}
    for claim, finding in zip(answer.leading.itertuples(), answer.found, strict=True):
        if finding.report and not claim.stale and (finding.report.folder / "scales.csv").exists():
            scales = read_csv(finding.report.folder / "scales.csv")
            points = scales[scales.claim == claim.claim].dropna(subset="difference")
            if not points.empty:
                lines[claim.says] = points.assign(flops=points.flops.astype(float).clip(1), unit=UNITS[claim.form])
    return lines


def _draw_panel(axes: Axes, lines: dict[str, pd.DataFrame]) -> None:
    axes.axhline(0, color="0.4", linewidth=0.8)
    for (says, points), (colour, _, dashes) in zip(lines.items(), cycle(STYLES)):
        label = textwrap.fill(says, 42)
        draw_gaps(axes, list(points.flops), list(points.itertuples()), colour, linestyle=dashes, label=label)
    units = dict.fromkeys(points.unit.iloc[0] for points in lines.values())
    axes.set_xscale("log")
    axes.set_xlabel("training FLOPs", fontsize=8, labelpad=1)
    axes.set_ylabel(f"gap ({', '.join(units)})", fontsize=8, labelpad=1)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3), numticks=5))
    axes.xaxis.set_major_formatter(lambda flops, _: f"{flops:.0e}".replace("e+", "e"))
    axes.xaxis.minorticks_off()
    axes.tick_params(labelsize=7.5)
    axes.legend(loc="upper left", bbox_to_anchor=(-0.25, -0.3), frameon=False, fontsize=7, handlelength=1.5)
    axes.spines[["top", "right"]].set_visible(False)
