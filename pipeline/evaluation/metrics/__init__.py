"""The `Metric` record, and a module for each group of metrics. Scores are scaled to 100, as the papers print them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Literal

from pipeline.config import registry
from pipeline.config.catalogue.entries import Column, Task
from pipeline.config.options import Declared, checked_options, declared_options

if TYPE_CHECKING:  # every stage that reads the catalogue imports this module, and most of them need no pandas
    import numpy as np
    import pandas as pd

# How a figure is averaged over seeds and printed. A "perplexity" or a "ratio" is held as its logarithm, so its mean
# is geometric. A "length" is a point on a grid and a "count" is made on the data alone, so neither has an interval.
Form = Literal["score", "perplexity", "bits", "nats", "ratio", "length", "count"]


@dataclass(frozen=True, kw_only=True)
class Metric:
    """How a figure is computed from an evaluation's table of predictions, which has one row for each example."""

    unit: str  # as results.csv gives it, such as accuracy_pct
    higher_is_better: bool
    # Returns each example's own value [N], or for a metric with `aggregate` the numbers that it needs [N, fields].
    # Any further arguments are the metric's own settings, which a task states under `options`.
    # A figure that no table of predictions holds, such as a speed-up, has none.
    values: Callable[..., np.ndarray] | None = None
    # Turns the `values` of any subset of the examples into the figure. Without it, the figure is their mean.
    aggregate: Callable[[np.ndarray], float] | None = None
    # Whether a task may name this metric.
    suits: Callable[[Task], bool] = lambda task: False
    # Returns the figure of the best answer that ignores the input, if there is one.
    chance: Callable[[pd.DataFrame, Task, Metric], float] | None = None
    form: Form = "score"
    bounds: tuple[float, float] = (-math.inf, math.inf)  # an interval is cut to these
    per_token: bool = False  # if so, the figures of models with different tokenizers cannot be compared
    tuned_on_test: bool = False  # it uses a threshold that was chosen on the reported split
    protocol: str = ""  # how it is scored, in words, if its name leaves that open

    @property
    def direction(self) -> int:
        return 1 if self.higher_is_better else -1

    @property
    def logarithmic(self) -> bool:
        return self.form in ("perplexity", "ratio")

    def declared_options(self) -> Declared:
        return declared_options(self.values, 1) if self.values else {}

    def compute(self, predictions: pd.DataFrame) -> float:
        """Return the figure of one model, as it is printed."""
        assert self.values
        values = self.values(predictions)
        figure = self.aggregate(values) if self.aggregate else float(values.mean())
        return math.exp(figure) if self.logarithmic else figure

    def chance_level(self, predictions: pd.DataFrame, task: Task) -> float:
        return self.chance(predictions, task, self) if self.chance else math.nan


def metric(name: str) -> Metric:
    return registry.record("METRICS", name)


def metric_of(column: Column) -> Metric:
    """Return a column's metric, with the column's values for the metric's own settings."""
    general = metric(column.metric)
    if not (column.options and general.values):
        return general
    options = checked_options(general.declared_options(), column.options, "options")
    return replace(general, values=partial(general.values, **options))


def stored(*names: str) -> Callable[[pd.DataFrame], np.ndarray]:
    """Return `values` for a metric that reads columns of the predictions as they are: [N] of one, or [N, fields]."""
    return lambda predictions: predictions[names[0] if len(names) == 1 else list(names)].to_numpy()


def examples_of(predictions: pd.DataFrame, column: Column) -> pd.DataFrame:
    """Return the predictions that a table's column covers, such as MNLI's matched ones."""
    return predictions[predictions.subset == column.subset] if column.subset else predictions


def score(predictions: pd.DataFrame, column: Column) -> float:
    return metric_of(column).compute(examples_of(predictions, column))


def unit_in_words(unit: str) -> str:
    """Return "accuracy (%)" for "accuracy_pct"."""
    return unit.replace("_pct", " (%)").replace("_", " ")
