"""What tuning chose, and the history of any search."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pipeline.config.search_spaces import every_point
from pipeline.config.settings import Range
from pipeline.config.tuning_results import Searches, SearchRecord, tuning_file
from pipeline.evaluation.results import Results
from pipeline.reporting.render.figures import PANELS_ACROSS, STYLES, save
from pipeline.reporting.render.table import Grid, Table, write_csv

EDGE = 0.1  # the outer share of a range, on its own scale, in which a winner is suspect


def searches_of(results: Results) -> dict[str, SearchRecord]:
    """Return the searches that tuned a study's runs, by a label for each."""
    searches = {}
    for run, plan in results.runs.items():
        for group in plan.tuned:
            for search in Searches.read(tuning_file(results.run_folder(run), group)).searches:
                row = results.plan.rows.get(search.row)
                searches[f"{row.label}, {search.task}" if row else f"{run}, pretraining"] = search
    return searches


def on_edge(value: Any, values: Range | list[Any]) -> bool:
    if isinstance(values, list):
        is_ordered = len(values) > 2 and all(type(choice) in (int, float) for choice in values)
        return is_ordered and value in (min(values), max(values))
    low, here, high = (math.log(x) if values.log else x for x in (values.low, value, values.high))
    return not EDGE < (here - low) / (high - low) < 1 - EDGE


def edge_warnings(searches: dict[str, SearchRecord]) -> list[str]:
    return [
        f"Warning: for {label} the best {name}, {value:.3g}, lies on the edge of its range. Widen it if you can."
        for label, search in searches.items()
        for name, value in search.best.settings.items()
        if name in search.space and on_edge(value, search.space[name])
    ]


def importance(search: SearchRecord) -> str:
    return ", ".join(f"{name} {share:.0%}" for name, share in search.importance.items()) or "too few trials"


def space_in_words(search: SearchRecord) -> str:
    parts = []
    for name, values in search.space.items():
        if isinstance(values, list):
            parts.append(f"{name} {' or '.join(map(str, values))}")
        else:
            parts.append(f"{name} {values.low:g} to {values.high:g}{' (log)' if values.log else ''}")
    return "; ".join(parts)


def _is_grid(search: SearchRecord) -> bool:
    return bool(every_point(search.space, search.count))


def tuning_table(searches: dict[str, SearchRecord]) -> Table:
    grid: Grid = [["Search", "Chosen", "Its value", "Complete / pruned / failed", "Importance"]]
    methods = []
    for label, search in searches.items():
        states = [trial.state for trial in search.trials]
        chosen = ", ".join(f"{name} {value:.3g}" for name, value in search.best.settings.items())
        counts = " / ".join(str(sum(state == kind for state in states)) for kind in ("complete", "pruned", "failed"))
        grid.append([label, chosen, f"{search.metric} {search.best.value:.4g}", counts, importance(search)])
        method = "Every point of" if _is_grid(search) else f"{search.count} trials each, by TPE with median pruning, in"
        methods.append(f"{method}: {space_in_words(search)}.")
    text = (
        "The trials have seeds that no table reports. Pretraining is chosen by its loss on the validation "
        "documents, and fine-tuning on a fifth of the task's training data. A winner's own value flatters it."
    )
    if all(map(_is_grid, searches.values())):
        grid = [line[:-1] for line in grid]
    else:
        text += " Importance is PED-ANOVA's, from ten complete trials or more."
    return Table("Tuning", "What was chosen", text, [grid], [*dict.fromkeys(methods), *edge_warnings(searches)])


def write_searches(searches: dict[str, SearchRecord], stem: Path) -> None:
    """Write every trial as a line of a CSV file, and draw each search's history as a panel."""
    lines = [
        {"search": label, "trial": trial.number + 1, "state": trial.state, "value": trial.value, "reason": trial.reason}
        | trial.settings
        for label, search in searches.items()
        for trial in search.trials
    ]
    table = pd.DataFrame(lines).astype({"value": float})
    write_csv(stem.with_suffix(".csv"), table)
    across = min(len(searches), PANELS_ACROSS)
    down = math.ceil(len(searches) / across)
    figure = Figure(figsize=(max(6.0, 3.3 * across), 2.5 * down + 1), layout="constrained")
    for place, (label, search) in enumerate(searches.items(), 1):
        axes, trials = figure.add_subplot(down, across, place), table[table.search == label]
        best_so_far = (np.fmax if search.maximise else np.fmin).accumulate(trials.value.to_numpy())
        axes.step(trials.trial, best_so_far, where="post", color="0.4", linewidth=1)
        axes.plot(trials.trial, trials.value, "o", color=STYLES[0][0])
        for state, marker in (("pruned", "v"), ("failed", "x")):
            ended = trials.trial[trials.state == state]
            axes.plot(ended, [0.03] * len(ended), marker, color=STYLES[1][0], transform=axes.get_xaxis_transform())
        axes.set_title(label, fontsize=9, parse_math=False)
        axes.set(xlabel="trial", ylabel=search.metric)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.spines[["top", "right"]].set_visible(False)
    caption = "The line is the best so far. At the foot, a triangle is a pruned trial and a cross a failed one."
    save(figure, "History", caption, stem)
