"""A cell of a table, with its flags, and its line in a CSV file."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from pipeline.evaluation.measurement import Measurement

# The columns of results.csv. A table's own CSV file has more.
FIELDS = [
    *("table", "row", "column", "value", "low", "high"),
    *("seeds", "examples", "unit", "protocol", "flags", "published", "baseline", "baseline_name"),
]


class Flag(NamedTuple):
    mark: str  # the letter that stands beside the figure
    meaning: str


FLAGS = {
    "stand-in": Flag("s", "made from files that differ from the published data set: not comparable with the paper"),
    "probe": Flag("", "one of this project's own tasks"),
    "in-domain": Flag("i", "in-domain, not zero-shot: the model was pretrained on this benchmark's training text"),
    "at-chance": Flag("c", "not told apart from chance"),
    "at-floor": Flag("w", "not shown to beat the best trivial baseline"),
    "not-learnt": Flag("n", "a seed's pretraining did not clearly beat the unigram model"),
    "truncated": Flag("t", "some examples were cut to fit"),
    "simplified": Flag("l", "the tokenizer does not spell the text exactly, so an easier one was scored"),
    "collapsed": Flag("x", "a seed gave one answer to every example, while the others learnt"),
    "failed-seed": Flag("f", "a pretrained seed stayed at chance, while another learnt"),
    "diverged": Flag("d", "a seed's loss was not finite, so it is left out"),
    "missing-seed": Flag("m", "the results of a planned seed are missing"),
    "lower-bound": Flag("b", "a seed's search reached the end of the grid, so its figure is a lower bound"),
    "no-gain": Flag("g", "the model does no better with so long a context, so this figure reflects noise"),
    "no-spread": Flag("z", "the interval would have no width, which is false certainty, so none is given"),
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
        measurement = self.measurement
        at_chance = measurement.at_chance
        from_interval = {
            "at-chance": at_chance,
            "at-floor": not at_chance and measurement.at_floor,
            "no-spread": measurement.without_spread,
        }
        return [flag for flag in FLAGS if flag in measurement.flags or from_interval.get(flag)]

    @property
    def marks(self) -> list[str]:
        marks = [FLAGS[flag].mark for flag in self.flags if FLAGS[flag].mark]
        if "missing-seed" in self.flags or "diverged" in self.flags:
            count = len(self.measurement.seeds)
            marks.append("1 seed" if count == 1 else f"{count} seeds")
        return marks

    def record(self) -> dict[str, Any]:
        """Return its line in the table's CSV file."""
        measurement = self.measurement
        value, low, high = measurement.summary()
        protocol = measurement.protocol
        if measurement.models > 1:
            protocol += f"; {measurement.statistic} of {measurement.models} seeds"
        by_seed = zip(measurement.seeds, measurement.by_seed, strict=False)
        return {
            "table": self.table,
            "row": self.row,
            "column": self.column,
            "value": value,
            "low": low,
            "high": high,
            "seeds": measurement.models,
            "examples": measurement.examples,
            "unit": measurement.metric.unit,
            "protocol": protocol,
            "flags": ";".join(self.flags),
            "published": self.published,
            "median": measurement.median,
            "chance": measurement.chance,
            "share_truncated": measurement.truncated,
            "run": self.run,
            "by_seed": ";".join(f"{seed}:{figure:.5g}" for seed, figure in by_seed),
            "jobs": ";".join(measurement.jobs),
            "baseline": measurement.floor_figure,
            "baseline_name": measurement.floor.name if measurement.floor else "",
        }
