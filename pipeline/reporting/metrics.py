"""The papers' metrics, from scikit-learn, SciPy and NumPy. All but a loss are scaled to 100."""

import math
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd

from pipeline.config.catalogue.entries import Column, Metric, Task

UNITS: dict[Metric, str] = {
    "accuracy": "accuracy_pct",
    "f1": "f1_pct",
    "matthews": "matthews_x100",
    "pearson": "pearson_x100",
    "spearman": "spearman_x100",
    "loss": "nats_per_token",
    "answer-f1": "f1_pct",
    "answer-f1-on-test": "f1_pct",
    "exact": "exact_match_pct",
    "exact-on-test": "exact_match_pct",
}


def by_example(predictions: pd.DataFrame, metric: Metric) -> np.ndarray | None:
    """Each example's own score, if the metric is their mean. The evaluation stores those that need the text."""
    if metric == "accuracy":
        return 100.0 * (predictions.prediction == predictions.label).to_numpy()
    return predictions[metric].to_numpy() if metric in predictions else None


def metric_function(metric: Metric) -> Callable[[np.ndarray], float]:
    """A function of the rows [prediction, label]. A correlation with a constant counts as 0."""
    from scipy.stats import spearmanr  # these two take a second to import
    from sklearn.metrics import f1_score, matthews_corrcoef

    function = {
        "f1": f1_score,
        "matthews": matthews_corrcoef,
        "pearson": lambda labels, predictions: np.corrcoef(labels, predictions)[0, 1],
        "spearman": lambda labels, predictions: spearmanr(labels, predictions).statistic,
    }[metric]

    def apply(rows: np.ndarray) -> float:
        with warnings.catch_warnings(action="ignore"):
            return 100 * float(np.nan_to_num(function(rows[:, 1], rows[:, 0])))

    return apply


def subset(predictions: pd.DataFrame, column: Column) -> pd.DataFrame:
    return predictions[predictions.subset == column.subset] if column.subset else predictions


def score(predictions: pd.DataFrame, column: Column) -> float:
    table = subset(predictions, column)
    if (own := by_example(table, column.metric)) is not None:
        return float(own.mean())
    return metric_function(column.metric)(table[["prediction", "label"]].to_numpy())


def chance(predictions: pd.DataFrame, task: Task, column: Column) -> float:
    """The best score of an answer that ignores the input: one in k choices, or always the same class.

    In extraction that is never to answer, or to quote the whole passage.
    """
    if task.regression or task.kind == "cloze":
        return 0.0 if task.regression else math.nan
    table = subset(predictions, column)
    if task.kind == "extraction":
        metric = column.metric.removesuffix("-on-test")
        return float(table[[f"{metric} of abstaining", f"{metric} of passage"]].mean().max())
    if task.kind == "choice":
        return float(100 * (1 / table.choices).mean())
    return max(score(table.assign(prediction=float(label)), column) for label in range(len(task.labels)))
