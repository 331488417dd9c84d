"""Learning curves: a panel for each run, in which a seed that did not learn stands out."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from pipeline.reporting.captions import scale
from pipeline.reporting.figures import PANELS_ACROSS, STYLES, save
from pipeline.reporting.results import Results


def draw_learning(results: Results, stem: Path) -> None:
    count = len(results.trained)
    down = -(-count // PANELS_ACROSS)
    across = -(-count // down)
    figure = Figure(figsize=(max(6.0, 2.6 * across), 2.0 * down + 1.5), layout="constrained")
    for place, run in enumerate(results.trained):
        axes = figure.add_subplot(down, across, place + 1, sharey=figure.axes[0] if place else None)
        records = results.pretraining(run)
        for record in records:
            history = pd.DataFrame(record["history"], columns=["step", "loss", "held_out_loss"]).set_index("step")
            axes.plot(history.loss.dropna(), color="0.6", linewidth=0.5)
            axes.plot(history.held_out_loss.dropna(), "o", color=STYLES[0][0], markersize=3)
        axes.axhline(records[0]["unigram_loss"], color="black", linestyle=":", linewidth=1)
        axes.set_title(run, fontsize=9)
        axes.set(xlabel="step" * (place >= count - across), ylabel="nats" * (place % across == 0))
        axes.spines[["top", "right"]].set_visible(False)
    caption = (
        "Each seed's training loss is a line, and its held-out losses are dots. The dotted line is the unigram "
        "model. Losses of different objectives cannot be compared. "
    )
    save(figure, "Learning curves", caption + scale(results), stem)
