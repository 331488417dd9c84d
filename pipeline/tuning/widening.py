"""Widen a grid of learning rates for as long as the best rate lies on its edge."""

import math
from dataclasses import replace

from pipeline.config.plans import Plan
from pipeline.config.search_spaces import every_point
from pipeline.config.tuning_results import SearchRecord
from pipeline.jobs.pool import JobRunner
from pipeline.tuning.search import Search

MOST_NEW_RATES = 3
LEAST_RATES = 3  # Of two rates, the better is always on an edge.


def run_and_widen(search: Search, plan: Plan, runner: JobRunner) -> SearchRecord:
    """Return the record of the widest grid. Each grid is a new search, whose earlier points come from the job store."""
    record = search.run(plan, runner)
    for _ in range(MOST_NEW_RATES if search.points else 0):
        rates = wider_rates(record)
        if not rates:
            break
        space = record.space | {"lr": rates}
        trials = math.prod(len(choices) for choices in space.values() if isinstance(choices, list))
        record = replace(search, space=space, trials=trials, points=every_point(space, trials)).run(plan, runner)
    return record


def wider_rates(record: SearchRecord) -> list[float]:
    """Return the grid's rates with one more beyond the winner, or [] unless an edge beats every other rate."""
    rates = record.space.get("lr")
    if not isinstance(rates, list) or len(rates) < LEAST_RATES:
        return []
    rates = sorted(rates)
    winners = {trial.settings["lr"] for trial in record.trials if trial.value == record.best.value}
    if winners == {rates[0]}:
        return [_next_rate(rates[1], rates[0]), *rates]
    if winners == {rates[-1]}:
        return [*rates, _next_rate(rates[-2], rates[-1])]
    return []


def _next_rate(inner: float, edge: float) -> float:
    """Go on by the ratio of the last two rates."""
    return float(f"{edge * edge / inner:.6g}")
