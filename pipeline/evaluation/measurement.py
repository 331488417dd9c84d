"""One column of one row over its seeds: its value, its interval and its warning flags."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import median_low
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.evaluation.baselines import BASELINE_PREFIX
from pipeline.evaluation.metrics import Metric
from pipeline.evaluation.statistics import Scores, beats, combine, interval, measure


def scores_of(metric: Metric, tables: list[pd.DataFrame], examples: str) -> Scores:
    """Score each seed's predictions. `examples` names the set of examples: sets with one name are paired."""
    assert metric.values
    values = np.stack([metric.values(table) for table in tables])
    return measure(values, tables[0].group.to_numpy(), metric.aggregate, examples)


def baseline_scores(metric: Metric, tables: list[pd.DataFrame], examples: str, column: str) -> dict[str, Scores]:
    """Score each baseline that every seed's table has, by putting its values in the place of the model's `column`."""
    shared = [name for name in tables[0] if name.startswith(BASELINE_PREFIX) and all(name in t for t in tables)]
    scores = {}
    for name in shared:
        as_a_model = [table.assign(**{column: table[name]}) for table in tables]
        scores[name.removeprefix(BASELINE_PREFIX)] = scores_of(metric, as_a_model, examples)
    return scores


class Floor(NamedTuple):
    """The best trivial baseline of a measurement."""

    name: str
    scores: Scores


CHANCE = "chance"  # the name of the baseline that ignores the input


@dataclass(frozen=True)
class Measurement:
    scores: Scores  # logarithms, if the metric is `logarithmic`
    metric: Metric
    seeds: list[int]
    examples: int
    protocol: str  # how it was measured, in words
    flags: frozenset[str]  # see cells.FLAGS
    jobs: list[str]  # their keys in the store and in provenance.json
    evaluators: tuple[str, ...] = ()  # those that measured it, and that write its footnotes
    counted: str = "examples"  # what `examples` counts
    remark: str = ""  # for a footnote on its column
    chance: float = math.nan
    baselines: dict[str, Scores] = field(default_factory=dict)  # by name, fitted on what each seed was trained on
    lacks_baselines: bool = False  # its jobs were stored without the baselines that such a job fits today
    truncated: float = 0  # the share of the examples that were cut to fit
    collapsed_seeds: list[str] = field(
        default_factory=list
    )  # seeds that gave one answer to everything while others learnt
    all_seeds_constant: bool = False  # it was pretrained, and yet every seed gives one answer to everything
    seeds_at_chance: list[str] = field(
        default_factory=list
    )  # pretrained seeds that stayed at chance while others learnt
    precisions: dict[int, frozenset[str]] = field(default_factory=dict)  # of each seed's training
    subset_note: str = ""  # in words, if a setting left some of the task's data out

    @property
    def at_chance(self) -> bool:
        """Whether its interval fails to show that it is better than chance."""
        if math.isnan(self.chance):
            return False
        direction = self.metric.direction
        return not beats(self.scores * direction, np.arange(len(self.seeds)), self.chance * direction)

    @cached_property
    def floor(self) -> Floor | None:
        floors = [Floor(name, scores) for name, scores in self.baselines.items()]
        if not math.isnan(self.chance):
            floors.insert(0, Floor(CHANCE, Scores(np.full(len(self.seeds), self.chance), {})))
        return max(floors, key=lambda floor: floor.scores.mean * self.metric.direction, default=None)

    @property
    def floor_figure(self) -> float:
        if not self.floor:
            return math.nan
        return math.exp(self.floor.scores.mean) if self.metric.logarithmic else self.floor.scores.mean

    def lead_over(self, floor: Floor) -> Scores:
        """Return its paired gap to a baseline, which is above 0 where the model does better."""
        return (self.scores - floor.scores) * self.metric.direction

    def beats_floor(self, floor: Floor) -> bool:
        return beats(self.lead_over(floor), np.arange(len(self.seeds)), 0)

    @property
    def at_floor(self) -> bool:
        """Whether its interval fails to show that it is better than the best trivial baseline."""
        return self.floor is not None and not self.beats_floor(self.floor)

    @cached_property
    def _interval(self) -> tuple[float, float]:
        return interval(self.scores)

    @property
    def without_spread(self) -> bool:
        """Whether its interval would have no width, as with no right answer at all. It is then not printed."""
        return self.metric.form == "score" and self._interval[1] - self.scores.mean < 1e-9

    @property
    def models(self) -> int:
        """How many different models were scored. The seeds of a released model share all but its fine-tuning."""
        return min(len(self.seeds), len(set(self.jobs)))

    @property
    def statistic(self) -> str:
        if self.metric.form == "length":
            return "lower median"
        return "geometric mean" if self.metric.logarithmic else "mean"

    @property
    def median(self) -> float:
        return float(np.median(self.by_seed))

    @property
    def by_seed(self) -> np.ndarray:
        return np.exp(self.scores.seeds) if self.metric.logarithmic else self.scores.seeds

    def summary(self) -> tuple[float, float, float]:
        """Return the figure and the ends of its interval, which are NaN if it has none."""
        if self.metric.form == "length":
            return float(median_low(self.by_seed)), math.nan, math.nan
        if self.without_spread:
            return self.scores.mean, math.nan, math.nan
        figures = [self.scores.mean, *np.clip(self._interval, *self.metric.bounds).tolist()]
        value, low, high = np.exp(figures).tolist() if self.metric.logarithmic else figures
        return value, low, high

    @property
    def min_digits(self) -> int:
        if self.metric.form == "perplexity" and self.scores.mean > math.log(1000):
            return 0
        return {"perplexity": 2, "bits": 3, "nats": 3, "count": 2, "length": 0}.get(self.metric.form, 1)

    @property
    def digits(self) -> int:
        """The decimals with which it is printed: up to two more than usual, if its interval would round to 0."""
        value, low, high = self.summary()
        if math.isnan(low):
            return self.min_digits
        margin = max(value - low, high - value)
        enough = (n for n in range(self.min_digits, self.min_digits + 3) if round(margin, n))
        return next(enough, self.min_digits)

    def figure(self) -> str:
        return f"{self.summary()[0]:.{self.digits}f}"

    def text(self) -> str:
        """Return the figure with its interval."""
        value, low, high = self.summary()
        if self.metric.form == "length":
            least, most = self.by_seed.min(), self.by_seed.max()
            return f"{self.figure()}, range {least:.0f} to {most:.0f}" if least < most else self.figure()
        if math.isnan(low):
            return self.figure()
        if self.metric.logarithmic or (low, high) != self._interval:
            return f"{self.figure()} +{high - value:.{self.digits}f}/-{value - low:.{self.digits}f}"
        return f"{self.figure()} ± {high - value:.{self.digits}f}"


def shared_seeds(measurements: list[Measurement]) -> tuple[int, ...]:
    return tuple(seed for seed in measurements[0].seeds if all(seed in other.seeds for other in measurements))


def average(parts: list[Measurement], names: list[str]) -> Measurement:
    """Return the plain mean of several columns over the same seeds, such as GLUE's average."""
    first, metrics = parts[0], [part.metric for part in parts]
    distinct = {tuple(part.scores.groups): part for part in parts}.values()  # two metrics may share their examples
    examples = sum(part.examples for part in distinct)
    metric = replace(
        first.metric,
        unit=first.metric.unit if len({metric.unit for metric in metrics}) == 1 else "score",
        bounds=(min(metric.bounds[0] for metric in metrics), max(metric.bounds[1] for metric in metrics)),
    )
    weights, floors = [1 / len(parts)] * len(parts), [part.floor for part in parts if part.floor]
    baselines = {}
    if len(floors) == len(parts) and any(part.baselines for part in parts):
        baselines["each part's best"] = combine([floor.scores for floor in floors], weights)
    return Measurement(
        scores=combine([part.scores for part in parts], weights),
        baselines=baselines,
        lacks_baselines=any(part.lacks_baselines for part in parts),
        metric=metric,
        seeds=first.seeds,
        examples=examples,
        protocol=f"plain mean of {', '.join(names)}",
        flags=frozenset().union(*(part.flags for part in parts)),
        jobs=list(dict.fromkeys(job for part in parts for job in part.jobs)),
        evaluators=tuple(dict.fromkeys(name for part in parts for name in part.evaluators)),
        chance=float(np.mean([part.chance for part in parts])),
        truncated=sum(part.truncated * part.examples for part in distinct) / examples,
        collapsed_seeds=[seed for part in parts for seed in part.collapsed_seeds],
        all_seeds_constant=all(part.all_seeds_constant for part in parts),
        seeds_at_chance=[seed for part in parts for seed in part.seeds_at_chance],
        precisions={seed: frozenset().union(*(part.precisions[seed] for part in parts)) for seed in first.seeds},
        subset_note="some of its parts use only some of their data" if any(part.subset_note for part in parts) else "",
    )
