"""A cell of a table: what it says in a CSV file, and in print."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.reporting.results import Measurement
from pipeline.reporting.statistics import interval

# The columns of results.csv. A table's own CSV file has more.
FIELDS = [
    "table",
    "row",
    "column",
    "value",
    "low",
    "high",
    "seeds",
    "examples",
    "unit",
    "protocol",
    "flags",
    "published",
]
# flag: its mark in print, and what it means
FLAGS = {
    "stand-in": ("s", "made from files that differ from the published data set: not comparable with the paper"),
    "probe": ("", ""),
    "at-chance": ("c", "not told apart from chance"),
    "not-learnt": ("n", "a seed's pretraining did not beat the unigram model"),
    "truncated": ("t", "some examples were cut to fit"),
    "collapsed": ("x", "a seed gave one answer to every example, while the others learnt"),
    "missing-seed": ("m", "the results of a planned seed are missing"),
}


@dataclass(frozen=True)
class Cell:
    table: str
    row: str
    column: str
    run: str
    measurement: Measurement
    published: float = math.nan

    @property
    def flags(self) -> list[str]:
        raised = self.measurement.flags | ({"at-chance"} if self.measurement.at_chance else set())
        return [flag for flag in FLAGS if flag in raised]

    def record(self) -> dict[str, Any]:
        m = self.measurement
        low, high = interval(m.scores)
        return {
            "table": self.table,
            "row": self.row,
            "column": self.column,
            "value": m.scores.mean,
            "low": low,
            "high": high,
            "seeds": len(m.seeds),
            "examples": m.examples,
            "unit": m.unit,
            "protocol": f"{m.protocol}; mean of {len(m.seeds)} seeds",
            "flags": ";".join(self.flags),
            "published": self.published,
            "median": float(np.median(m.scores.seeds)),
            "chance": m.chance,
            "share_truncated": m.truncated,
            "run": self.run,
            "by_seed": ";".join(f"{seed}:{value:.2f}" for seed, value in zip(m.seeds, m.scores.seeds, strict=True)),
            "jobs": ";".join(m.jobs),
        }

    def text(self) -> str:
        m = self.measurement
        half = interval(m.scores)[1] - m.scores.mean
        marks = [FLAGS[flag][0] for flag in self.flags if FLAGS[flag][0]]
        marks += [f"{len(m.seeds)} seeds"] if "missing-seed" in m.flags else []
        return (
            f"{m.scores.mean:.1f}"
            + ("" if math.isnan(half) else f" ± {half:.1f}")
            + (f" [{', '.join(marks)}]" if marks else "")
            + ("" if math.isnan(self.published) else f" ({self.published:.1f})")
        )
