"""Metrics of classes, choices and real-valued labels, from scikit-learn and SciPy."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from pipeline.config.catalogue.entries import Task
from pipeline.evaluation.metrics import Metric, stored

if TYPE_CHECKING:
    import pandas as pd


def best_constant_answer(predictions: pd.DataFrame, task: Task, metric: Metric) -> float:
    """Return the figure of always giving the same class, or of a random pick among an example's choices."""
    if task.kind in ("choice", "blank"):
        return float(100 * (1 / predictions.choices).mean())
    figures = [metric.compute(predictions.assign(prediction=float(label))) for label in range(len(task.labels))]
    return max(figures) if metric.higher_is_better else min(figures)


def _scaled(function: Callable[[np.ndarray, np.ndarray], float], pairs: np.ndarray) -> float:
    """Return 100 * function(labels, predictions). A correlation with a constant counts as 0."""
    with warnings.catch_warnings(action="ignore"):
        return 100 * float(np.nan_to_num(function(pairs[:, 1], pairs[:, 0])))


# scikit-learn and SciPy take a second to import, so each function imports what it needs.
def _f1(pairs: np.ndarray) -> float:
    from sklearn.metrics import f1_score

    return _scaled(f1_score, pairs)


def _matthews(pairs: np.ndarray) -> float:
    from sklearn.metrics import matthews_corrcoef

    return _scaled(matthews_corrcoef, pairs)


def _pearson(pairs: np.ndarray) -> float:
    return _scaled(lambda labels, predictions: np.corrcoef(labels, predictions)[0, 1], pairs)


def _spearman(pairs: np.ndarray) -> float:
    from scipy.stats import spearmanr

    return _scaled(lambda labels, predictions: spearmanr(labels, predictions).statistic, pairs)


def _correlation(unit: str, aggregate: Callable[[np.ndarray], float]) -> Metric:
    return Metric(
        unit=unit,
        higher_is_better=True,
        values=stored("prediction", "label"),
        aggregate=aggregate,
        suits=lambda task: task.regression,
        chance=lambda predictions, task, metric: 0.0,
        bounds=(-100, 100),
    )


METRICS = {
    "accuracy": Metric(
        unit="accuracy_pct",
        higher_is_better=True,
        values=lambda predictions: 100.0 * (predictions.prediction == predictions.label).to_numpy(),
        suits=lambda task: task.has_classes or task.kind == "choice",
        chance=best_constant_answer,
        bounds=(0, 100),
    ),
    "f1": Metric(
        unit="f1_pct",
        higher_is_better=True,
        values=stored("prediction", "label"),
        aggregate=_f1,
        suits=lambda task: task.has_classes and len(task.labels) == 2,
        chance=best_constant_answer,
        bounds=(0, 100),
    ),
    "matthews": Metric(
        unit="matthews_x100",
        higher_is_better=True,
        values=stored("prediction", "label"),
        aggregate=_matthews,
        suits=lambda task: task.has_classes,
        chance=best_constant_answer,
        bounds=(-100, 100),
    ),
    "pearson": _correlation("pearson_x100", _pearson),
    "spearman": _correlation("spearman_x100", _spearman),
}
