"""A cell of a table: what it says in a CSV file, and in print."""

import math
from dataclasses import dataclass
from typing import Any

from pipeline.reporting.measurement import Measurement
from pipeline.reporting.published import in_print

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
    "not-learnt": ("n", "a seed's pretraining did not clearly beat the unigram model"),
    "truncated": ("t", "some examples were cut to fit"),
    "simplified": ("l", "the tokenizer does not spell the text exactly, so an easier one was scored"),
    "collapsed": ("x", "a seed gave one answer to every example, while the others learnt"),
    "missing-seed": ("m", "the results of a planned seed are missing"),
    "lower-bound": ("b", "a seed's search reached the end of the grid, so its figure is a lower bound"),
    "no-spread": ("z", "the interval would have no width, which is false certainty, so none is given"),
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
        m = self.measurement
        measured = {"at-chance": m.at_chance, "no-spread": m.without_spread}
        return [flag for flag in FLAGS if flag in m.flags or measured.get(flag)]

    def record(self) -> dict[str, Any]:
        m = self.measurement
        value, low, high = m.summary()
        return {
            "table": self.table,
            "row": self.row,
            "column": self.column,
            "value": value,
            "low": low,
            "high": high,
            "seeds": m.models,
            "examples": m.examples,
            "unit": m.unit,
            "protocol": m.protocol + f"; {m.statistic} of {m.models} seeds" * (m.models > 1),
            "flags": ";".join(self.flags),
            "published": self.published,
            "median": m.median,
            "chance": m.chance,
            "share_truncated": m.truncated,
            "run": self.run,
            "by_seed": ";".join(f"{seed}:{each:.5g}" for seed, each in zip(m.seeds, m.by_seed, strict=False)),
            "jobs": ";".join(m.jobs),
        }

    @property
    def marks(self) -> list[str]:
        marks = [FLAGS[flag][0] for flag in self.flags if FLAGS[flag][0]]
        return marks + [f"{len(self.measurement.seeds)} seeds"] * ("missing-seed" in self.flags)

    @property
    def paper(self) -> str:
        digits = {"score": 1, "perplexity": 2, "bits": 2, "count": 2}.get(self.measurement.form, 0)
        return in_print(self.published, digits)
