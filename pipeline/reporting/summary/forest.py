"""Draw the scoreboard as a forest plot. Each verdict has its own marker, so the plot can be read without colour."""

import textwrap
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pipeline.reporting.claims import NOT_TESTABLE
from pipeline.reporting.render.figures import save
from pipeline.reporting.render.sweep_figure import GAP_UNITS
from pipeline.reporting.summary.scoreboard import fails_holm, group_headings, headline, printed_verdict, with_studies

VERDICT_STYLES: dict[str, dict[str, Any]] = {
    "holds": {"color": "#0b5394", "marker": "o"},
    "reversed": {"color": "#b3400a", "marker": "s"},
    "unresolved": {"color": "0.3", "marker": "o", "markerfacecolor": "white"},
    "withheld": {"color": "0.55", "marker": "x"},
}
PAPER_STYLE: dict[str, Any] = {"color": "black", "marker": "d", "markerfacecolor": "none", "markeredgewidth": 0.7}
UNITS = GAP_UNITS | {"perplexity": "ln(perplexity)"}
LEGEND_STYLE: dict[str, Any] = {"ncols": 5, "frameon": False, "fontsize": 8, "handletextpad": 0.1, "columnspacing": 0.8}


def draw_forest(claims: pd.DataFrame, profile: str, stem: Path) -> None:
    """Draw every claim's gap and interval, in one panel for each paper, kind and unit."""
    claims = claims.assign(label=_labels(with_studies(claims)), paper=group_headings(claims))
    panels = list(claims.groupby(["paper", "form"], sort=False))
    figure = Figure(figsize=(8.5, 1.3 + 0.28 * len(claims) + 0.42 * len(panels)), layout="constrained")
    heights = [len(panel_claims) for _, panel_claims in panels]
    panel_axes = figure.subplots(len(panels), squeeze=False, height_ratios=heights)[:, 0]
    for axes, ((paper, form), panel_claims) in zip(panel_axes, panels, strict=True):
        _draw_panel(axes, f"{paper}: gap in {UNITS[form]}", panel_claims)
    styles = VERDICT_STYLES | {"the paper's gap": PAPER_STYLE}
    handles = [Line2D([], [], linestyle="none", label=name, **style) for name, style in styles.items()]
    panel_axes[0].legend(handles=handles, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=1.8, **LEGEND_STYLE)
    caption = (
        f"{headline(claims)} Lines are 95% intervals; right of 0 favours a claim that one row leads. The paper's gap "
        "has its own scale and data, and is drawn only for a claim that is judged in the paper's own column."
    )
    if any(fails_holm(claim) for claim in claims.itertuples()):
        caption += " * Not resolved after Holm's correction within its study."
    save(figure, f"Which claims hold at the scale of the profile {profile}", caption, stem)


def _labels(claims: pd.DataFrame) -> pd.Series:
    """Return each claim in words. The label also names the column if that is a probe, or if two claims read alike."""
    needs_column = claims.duplicated(["paper", "says"], keep=False) | claims.probe
    return claims.says.mask(needs_column, claims.says + " (" + claims.column + ")")


def _draw_panel(axes: Axes, title: str, claims: pd.DataFrame) -> None:
    """Draw one line for each claim, with its label on the left and its verdict on the right."""
    axes.axvline(0, color="0.3", linewidth=0.8)
    verdict_labels = []
    for y, claim in enumerate(claims.itertuples()):
        axes.axhspan(y - 0.5, y + 0.5, color="white" if y % 2 else "0.95", linewidth=0, zorder=0)
        style = VERDICT_STYLES.get("withheld" if claim.verdict == NOT_TESTABLE else claim.verdict)
        if style and not claim.stale:
            axes.hlines(y, claim.low, claim.high, color=style["color"], linewidth=1.5)
            axes.plot(claim.difference, y, markersize=4.5, **style)
        if claim.kind == "paper" and claim.paper_form == claim.form:
            axes.plot(claim.published_difference, y, markersize=6, **PAPER_STYLE)
        verdict = printed_verdict(claim)
        verdict_labels.append(f"{verdict}*" if fails_holm(claim) else verdict)
    positions = range(len(claims))
    axes.set_yticks(positions, [textwrap.fill(label, 62) for label in claims.label])
    verdict_axis = axes.secondary_yaxis("right")
    verdict_axis.set_yticks(positions, verdict_labels)
    for side in (axes, verdict_axis):
        side.tick_params(axis="y", length=0, labelsize=8.5)
        side.spines[["top", "left", "right"]].set_visible(False)
    axes.tick_params(axis="x", labelsize=7, length=2, pad=1)
    axes.set_ylim(len(claims) - 0.5, -0.5)
    axes.set_title(title, loc="left", fontsize=9, fontweight="bold", pad=3)
