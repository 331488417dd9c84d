"""Draw the rows' learning curves over each other, each with the range of its seeds."""

import math
from itertools import cycle
from pathlib import Path

import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from pipeline.common.hashing import digest
from pipeline.evaluation.results import Results
from pipeline.reporting.captions import scale
from pipeline.reporting.names import printed_name
from pipeline.reporting.render.figures import save

DASHES = ["-", "--", "-.", ":"]


def draw_learning_curves(results: Results, curves: pd.DataFrame, stem: Path) -> None:
    """Draw the training and the validation loss side by side. Runs whose losses do not compare get panels apart."""
    groups = _comparable_runs(results)
    height = sum(max(3.0, 0.22 * len(runs)) for runs in groups)
    figure = Figure(figsize=(11, height + 1.2), layout="constrained")
    styles = dict(zip(results.trained, zip(cycle(colormaps["tab10"](range(10))), cycle(DASHES)), strict=False))
    curves = curves[curves.scale == results.scale]
    for runs, (training, validation) in zip(groups, figure.subplots(len(groups), 2, squeeze=False), strict=True):
        unigram = results.pretraining(runs[0])[0].unigram_loss
        for run in runs:
            colour, dashes = styles[run]
            of_run = curves[curves.run == run]
            _draw_run(training, of_run, "loss", color=colour, linestyle=dashes, linewidth=1)
            _draw_run(validation, of_run[of_run.step > 0], "held_out_loss", color=colour, linestyle=dashes, marker="o")
        training.axhline(unigram, color="black", linestyle=":", linewidth=1)
        of_group = curves[curves.run.isin(runs)]
        later_losses = of_group.loss[of_group.step > of_group.step.max() / 5]
        top, bottom = max(unigram, later_losses.max()), min(unigram, of_group.loss.min())
        if math.isfinite(top - bottom) and top > bottom:  # the first steps would flatten all that follows
            training.set_ylim(bottom - 0.05 * (top - bottom), top + 0.1 * (top - bottom))
        for axes, name in ((training, "training"), (validation, "validation")):
            axes.set(xlabel="tokens", ylabel=f"{name} loss (nats)")
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            axes.spines[["top", "right"]].set_visible(False)
        labels = [_label_of(results, run) for run in runs]
        validation.legend(validation.lines, labels, frameon=False, fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
    caption = "A line is the mean over seeds, and its band their range. The black dotted line is the unigram model. "
    if len(groups) > 1:
        caption += "Losses of different objectives or tokenizers cannot be compared, so they are drawn apart. "
    save(figure, "Learning curves", caption + scale(results), stem)


def _draw_run(axes: Axes, curves: pd.DataFrame, column: str, **style: object) -> None:
    by_tokens = curves.dropna(subset=column).groupby("tokens")[column].agg(["mean", "min", "max"])
    axes.plot(by_tokens.index, by_tokens["mean"], markersize=3, **style)  # type: ignore[arg-type]
    if len(by_tokens) > 1:
        axes.fill_between(by_tokens.index, by_tokens["min"], by_tokens["max"], color=style["color"], alpha=0.2, lw=0)
    else:
        axes.vlines(by_tokens.index, by_tokens["min"], by_tokens["max"], color=style["color"])


def _comparable_runs(results: Results) -> list[list[str]]:
    groups: dict[str, list[str]] = {}
    for run in results.trained:
        config = results.pretraining(run)[0].pretrain
        assert config
        objective = "causal" if config.objective == "segments" else config.objective
        targets = config.model_dump(include={"loss", "k", "span", "next_sentence"})
        groups.setdefault(digest(objective, targets, results.tokenizer_of(run)), []).append(run)
    return list(groups.values())


def _label_of(results: Results, run: str) -> str:
    """A run that has several rows, or none, goes by its own name."""
    labels = [row.label for row in results.plan.rows.values() if row.run == run]
    return printed_name(results, run, labels[0]) if len(labels) == 1 else run
