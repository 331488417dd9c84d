"""What tuning chose, and any search's history."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pipeline.common.files import read_json
from pipeline.config.spaces import every_point
from pipeline.reporting.figures import PANELS_ACROSS, STYLES, save
from pipeline.reporting.render import Grid, Table, write_csv
from pipeline.reporting.results import Results

EDGE = 0.1  # of a range, on its own scale
Record = dict[str, Any]


def searches_of(results: Results) -> dict[str, Record]:
    """By label."""
    found = {}
    for run, plan in results.runs.items():
        for group in plan.tuned:
            for search in read_json(results.folder / run / f"tuning-{group}.json")["searches"]:
                row = results.plan.rows.get(search["row"])
                found[f"{row.label}, {search['task']}" if row else f"{run}, pretraining"] = search
    return found


def best_trial(search: Record) -> Record:
    """Of equally good ones, the first."""
    complete = (trial for trial in search["trials"] if trial["state"] == "complete")
    return (max if search["maximise"] else min)(complete, key=lambda trial: trial["value"])


def on_edge(value: Any, space: Any) -> bool:
    if isinstance(space, list):
        numbers = len(space) > 2 and all(type(each) in (int, float) for each in space)
        return numbers and value in (min(space), max(space))
    low, here, high = (math.log(x) if space["log"] else x for x in (space["low"], value, space["high"]))
    return not EDGE < (here - low) / (high - low) < 1 - EDGE


def edge_warnings(searches: dict[str, Record]) -> list[str]:
    return [
        f"Warning: for {label} the best {name}, {value:.3g}, lies on the edge of its range. Widen it if you can."
        for label, search in searches.items()
        for name, value in best_trial(search)["settings"].items()
        if name in search["space"] and on_edge(value, search["space"][name])
    ]


def importance(search: Record) -> str:
    return ", ".join(f"{name} {share:.0%}" for name, share in search["importance"].items()) or "too few trials"


def _range(space: Any) -> str:
    if isinstance(space, list):
        return " or ".join(map(str, space))
    return f"{space['low']:g} to {space['high']:g}" + " (log)" * space["log"]


def space_in_words(search: Record) -> str:
    return "; ".join(f"{name} {_range(each)}" for name, each in search["space"].items())


def is_grid(search: Record) -> bool:
    return bool(every_point(search["space"], search["count"]))


def tuning_table(searches: dict[str, Record]) -> Table | None:
    if not searches:
        return None
    grid: Grid = [["Search", "Chosen", "Its value", "Complete / pruned / failed", "Importance"]]
    for label, search in searches.items():
        best, states = best_trial(search), [trial["state"] for trial in search["trials"]]
        chosen = ", ".join(f"{name} {value:.3g}" for name, value in best["settings"].items())
        counts = " / ".join(str(states.count(state)) for state in ("complete", "pruned", "failed"))
        grid.append([label, chosen, f"{search['metric']} {best['value']:.4g}", counts, importance(search)])
    text = (
        "The trials have seeds that no table reports. Pretraining is chosen by its loss on the validation "
        "documents, and fine-tuning on a fifth of the task's training data. A winner's own value flatters it."
    )
    if all(map(is_grid, searches.values())):
        grid = [row[:-1] for row in grid]
    else:
        text += " Importance is PED-ANOVA's, from ten complete trials or more."
    spaces = dict.fromkeys(
        ("Every point of" if is_grid(each) else f"{each['count']} trials each, by TPE with median pruning, in")
        + f": {space_in_words(each)}."
        for each in searches.values()
    )
    return Table("Tuning", "What was chosen", text, [grid], [*spaces, *edge_warnings(searches)])


def write_searches(searches: dict[str, Record], stem: Path) -> None:
    """Every trial as a line of a CSV file, and each search's history as a panel."""
    lines = [
        {"search": label, "trial": t["number"] + 1, "state": t["state"], "value": t["value"], "reason": t["reason"]}
        | t["settings"]
        for label, search in searches.items()
        for t in search["trials"]
    ]
    write_csv(stem.with_suffix(".csv"), table := pd.DataFrame(lines).astype({"value": float}))
    across = min(len(searches), PANELS_ACROSS)
    down = -(-len(searches) // across)
    figure = Figure(figsize=(max(6.0, 3.3 * across), 2.5 * down + 1), layout="constrained")
    for place, (label, search) in enumerate(searches.items(), 1):
        axes, own = figure.add_subplot(down, across, place), table[table.search == label]
        best = (np.fmax if search["maximise"] else np.fmin).accumulate(own.value.to_numpy())
        axes.step(own.trial, best, where="post", color="0.4", linewidth=1)
        axes.plot(own.trial, own.value, "o", color=STYLES[0][0])
        for state, marker in (("pruned", "v"), ("failed", "x")):
            ended = own.trial[own.state == state]
            axes.plot(ended, [0.03] * len(ended), marker, color=STYLES[1][0], transform=axes.get_xaxis_transform())
        axes.set_title(label, fontsize=9, parse_math=False)
        axes.set(xlabel="trial", ylabel=search["metric"])
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.spines[["top", "right"]].set_visible(False)
    save(
        figure,
        "History",
        "The line is the best so far. At the foot, a triangle is a pruned trial and a cross a failed one.",
        stem,
    )
