"""The scoreboard as a forest plot. A verdict has its own shape, so colour is not needed."""

import textwrap
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pipeline.reporting.figures import save
from pipeline.reporting.summary.scoreboard import added, fails_holm, headline
from pipeline.reporting.sweep_figure import GAPS

VERDICTS: dict[str, dict[str, Any]] = {
    "holds": {"color": "#0b5394", "marker": "o"},
    "reversed": {"color": "#b3400a", "marker": "s"},
    "unresolved": {"color": "0.3", "marker": "o", "markerfacecolor": "white"},
    "withheld": {"color": "0.55", "marker": "x"},
}
PAPER: dict[str, Any] = {"color": "black", "marker": "d", "markerfacecolor": "none", "markeredgewidth": 0.7}
UNITS = GAPS | {"perplexity": "ln(perplexity)"}
LEGEND: dict[str, Any] = {"ncols": 5, "frameon": False, "fontsize": 8, "handletextpad": 0.1, "columnspacing": 0.8}


def _panel(axes: Axes, title: str, claims: pd.DataFrame) -> None:
    axes.axvline(0, color="0.3", linewidth=0.8)
    for y, claim in enumerate(claims.itertuples()):
        axes.axhspan(y - 0.5, y + 0.5, color="white" if y % 2 else "0.95", linewidth=0, zorder=0)
        if style := VERDICTS.get(claim.verdict):
            axes.hlines(y, claim.low, claim.high, color=style["color"], linewidth=1.5)
            axes.plot(claim.difference, y, markersize=4.5, **style)
        if claim.paper_form == claim.form:
            axes.plot(claim.paper_gap, y, markersize=6, **PAPER)
    rows = range(len(claims))
    axes.set_yticks(rows, [textwrap.shorten(label, 70, placeholder=" ...") for label in claims.label])
    verdicts = axes.secondary_yaxis("right")
    verdicts.set_yticks(rows, [claim.verdict + "*" * fails_holm(claim) for claim in claims.itertuples()])
    for each in (axes, verdicts):
        each.tick_params(axis="y", length=0, labelsize=8.5)
        each.spines[["top", "left", "right"]].set_visible(False)
    axes.tick_params(axis="x", labelsize=7, length=2, pad=1)
    axes.set_ylim(len(claims) - 0.5, -0.5)
    axes.set_title(title, loc="left", fontsize=9, fontweight="bold", pad=3)


def draw_forest(claims: pd.DataFrame, profile: str, stem: Path) -> None:
    """A panel for each paper and unit."""
    unclear = claims.duplicated(["paper", "says"], keep=False) | claims.probe
    labels = claims.says.mask(unclear, claims.says + " (" + claims.column + ")")
    claims = claims.assign(
        label=labels.mask(added(claims), labels + "†"),
        paper=claims.paper.mask(claims.control != "", "Controls"),
    )
    panels = list(claims.groupby(["paper", "form"], sort=False))
    figure = Figure(figsize=(8.5, 1.3 + 0.18 * len(claims) + 0.42 * len(panels)), layout="constrained")
    ratios = [len(own) for _, own in panels]
    column = figure.subplots(len(panels), squeeze=False, height_ratios=ratios)[:, 0]
    for axes, ((paper, form), own) in zip(column, panels, strict=True):
        _panel(axes, f"{paper}: gap in {UNITS[form]}", own)
    styles = VERDICTS | {"the paper's gap": PAPER}
    handles = [Line2D([], [], linestyle="none", label=name, **style) for name, style in styles.items()]
    column[0].legend(handles=handles, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=1.8, **LEGEND)
    caption = (
        f"{headline(claims)} Lines are 95% intervals; right of 0 favours the claim. The paper's gap is at its own "
        "scale, and may be on another column, which the scoreboard names."
        + " * Not resolved after Holm's correction within its study." * any(map(fails_holm, claims.itertuples()))
        + " † Added here." * bool(added(claims).any())
    )
    save(figure, f"Which claims hold at the scale of the profile {profile}", caption, stem)
