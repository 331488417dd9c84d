"""The papers' metrics, from scikit-learn, SciPy and NumPy. Each is scaled to 100."""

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
}


def metric_function(metric: Metric) -> Callable[[np.ndarray], float]:
    """A function of the rows [prediction, label]. A correlation with a constant counts as 0."""
    from scipy.stats import spearmanr  # these two take a second to import
    from sklearn.metrics import accuracy_score, f1_score, matthews_corrcoef

    function = {
        "accuracy": accuracy_score,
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
    return metric_function(column.metric)(subset(predictions, column)[["prediction", "label"]].to_numpy())


def chance(predictions: pd.DataFrame, task: Task, column: Column) -> float:
    """The best score of an answer that ignores the input: one in k choices, or always the same class."""
    if task.regression:
        return 0.0
    table = subset(predictions, column)
    if task.kind == "choice":
        return float(100 * (1 / table.choices).mean())
    return max(score(table.assign(prediction=float(label)), column) for label in range(len(task.labels)))
