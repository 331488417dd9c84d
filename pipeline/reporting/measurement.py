"""One column of one row, over its seeds, and how its figures are stated."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from statistics import median_low
from typing import Literal

import numpy as np

from pipeline.common.files import read_json
from pipeline.reporting.statistics import Scores, interval, lower_end

# A perplexity or a ratio is held as its logarithm. A length is a point on a grid, and a count is made on the data
# alone; neither has an interval.
Form = Literal["score", "perplexity", "bits", "nats", "ratio", "length", "count"]


def job_keys(folders: Iterable[Path]) -> list[str]:
    return [read_json(folder / "job.json")["key"] for folder in folders]


@dataclass(frozen=True)
class Measurement:
    scores: Scores
    seeds: list[int]
    examples: int
    unit: str
    protocol: str
    flags: frozenset[str]
    jobs: list[str]  # their keys in the store and in provenance.json
    form: Form = "score"
    chance: float = math.nan
    truncated: float = 0  # the share of the examples
    collapsed: list[str] = field(default_factory=list)  # which seeds, on which columns
    constant: bool = False  # pretrained, yet every seed gives one answer to everything

    @property
    def at_chance(self) -> bool:
        return not math.isnan(self.chance) and lower_end(self.scores, np.arange(len(self.seeds))) <= self.chance + 1e-9

    @cached_property
    def _interval(self) -> tuple[float, float]:
        return interval(self.scores)

    @property
    def without_spread(self) -> bool:
        """As with no right answer to five questions. An interval of no width would claim certainty."""
        return self.form == "score" and self._interval[1] - self.scores.mean < 1e-9

    @property
    def models(self) -> int:
        """How many different ones were scored. The seeds of a released model share all but its fine-tuning."""
        return min(len(self.seeds), len(set(self.jobs)))

    @property
    def logarithmic(self) -> bool:
        return self.form in ("perplexity", "ratio")

    @property
    def direction(self) -> int:
        """1 where higher is better, and else -1."""
        return -1 if self.form in ("perplexity", "bits", "nats") else 1

    @property
    def statistic(self) -> str:
        return "lower median" if self.form == "length" else "geometric mean" if self.logarithmic else "mean"

    @property
    def digits(self) -> int:
        if self.form == "perplexity" and self.scores.mean > math.log(1000):
            return 0
        return {"perplexity": 2, "bits": 3, "nats": 3, "count": 2}.get(self.form, 1)

    @property
    def median(self) -> float:
        return float(np.median(self.by_seed))

    @property
    def by_seed(self) -> np.ndarray:
        return np.exp(self.scores.seeds) if self.logarithmic else self.scores.seeds

    def summary(self) -> tuple[float, float, float]:
        """The value, and the ends of its interval."""
        if self.form == "length":
            return float(median_low(self.by_seed)), math.nan, math.nan
        if self.without_spread:
            return self.scores.mean, math.nan, math.nan
        figures = (self.scores.mean, *self._interval)
        value, low, high = np.exp(figures).tolist() if self.logarithmic else figures
        return value, low, high

    def text(self) -> str:
        value, low, high = self.summary()
        if self.form == "length":
            least, most = self.by_seed.min(), self.by_seed.max()
            return f"{value:.0f}" + (f", range {least:.0f} to {most:.0f}" if least < most else "")
        digits = self.digits
        if math.isnan(low):
            return f"{value:.{digits}f}"
        digits = next((n for n in range(digits, digits + 3) if round(value - low, n)), digits)
        if self.logarithmic:
            return f"{value:.{digits}f} +{high - value:.{digits}f}/-{value - low:.{digits}f}"
        return f"{value:.{digits}f} ± {high - value:.{digits}f}"
