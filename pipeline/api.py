"""The Python interface."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pipeline.common.errors import UserError
from pipeline.reporting.render import read_csv
from pipeline.reporting.statistics import Comparison, judge, measure

if TYPE_CHECKING:
    from pipeline.evaluation.trained import Trained
    from pipeline.exchange.evaluating import Evaluation

__all__ = ["Comparison", "UserError", "compare", "evaluate", "load", "results"]


def load(model: str | Path) -> "Trained":
    """A trained seed's folder, a Hugging Face folder or a name on the hub. It offers `score` and `generate`."""
    from pipeline.exchange import loading  # here, so that the rest needs no torch

    return loading.load(loading.find(model), str(model))


def evaluate(model: "str | Path | Trained", task: str, limit: int | None = None, stride: float = 1) -> "Evaluation":
    """One zero-shot task of the catalogue: its `metrics`, and each example's `predictions`."""
    from pipeline.exchange import evaluating

    benchmark = evaluating.Benchmark.read(task)  # first, so that a wrong name costs no download
    return benchmark.evaluate(load(model) if isinstance(model, str | Path) else model, limit, stride)


def compare(
    a: ArrayLike,
    b: ArrayLike,
    groups: ArrayLike | None = None,
    metric: Callable[[np.ndarray], float] | None = None,
) -> Comparison:
    """The verdict on "a beats b", with a 95% interval that covers the noise of both seeds and examples.

    `a` and `b` are [seeds, examples], paired on both axes. `groups` gives each example's independent unit,
    such as its document. `metric` scores one seed's examples, in any order and with any of them left out;
    higher is better, and the default is their mean. With a metric an example may be several numbers, such as
    prediction and label: [seeds, examples, 2].
    """
    first, second = np.asarray(a, float), np.asarray(b, float)
    if first.shape != second.shape or first.ndim < 2 or (first.ndim > 2 and not metric) or not first.size:
        raise ValueError(f"a and b must both be [seeds, examples], not {first.shape} and {second.shape}.")
    if not (np.isfinite(first).all() and np.isfinite(second).all()):
        raise ValueError("a and b must hold finite numbers only.")
    if groups is not None and np.shape(groups) != first.shape[1:2]:
        raise ValueError(f"groups must have one entry for each of the {first.shape[1]} examples.")
    if not metric:
        return judge(measure(first - second, groups, None))
    difference = measure(first, groups, metric) - measure(second, groups, metric)
    if not all(np.isfinite(values).all() for values in difference.units.values()):
        raise ValueError("metric must give a finite number, also with any one example or group left out.")
    return judge(difference)


def results(profile: str = "quick") -> pd.DataFrame:
    """The results.csv of each of the profile's reports in the current folder, with a `study` column."""
    paths = sorted(Path("reports", profile).glob("*/results.csv"))
    if not paths:
        raise UserError(f"reports/{profile} holds no report. `dvc repro` with that profile makes them.")
    tables = map(read_csv, paths)
    return pd.concat([t.assign(study=p.parent.name) for t, p in zip(tables, paths, strict=True)], ignore_index=True)
