"""The papers' metrics, from scikit-learn, SciPy and sacreBLEU. All but losses are scaled to 100."""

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
    "confident-exact": "exact_match_pct",
    "perplexity": "perplexity_per_word",
    "bits": "bits_per_byte",
    "bleu": "bleu",
    **dict.fromkeys(("last-word", "last-token", "stop-word-filter"), "accuracy_pct"),
    **dict.fromkeys(("partial", "full", "partial-two-spaces"), "accuracy_pct"),
    **dict.fromkeys(("rouge1", "rouge2", "rougeLsum", "rouge-mean"), "rouge_f1_pct"),
}


def by_example(predictions: pd.DataFrame, metric: Metric) -> np.ndarray | None:
    """Each example's own score, if the metric is their mean. The evaluation stores those that need the text."""
    if metric == "accuracy":
        return 100.0 * (predictions.prediction == predictions.label).to_numpy()
    return predictions[metric].to_numpy() if metric in predictions else None


def rows_for(predictions: pd.DataFrame, metric: Metric) -> np.ndarray:
    """[N, fields]: what a metric that is no mean reads of each example."""
    if metric == "bleu":
        return np.stack(predictions["bleu counts"])
    if metric == "confident-exact":
        return np.stack([predictions.exact * predictions.confident, predictions.confident], 1)
    return predictions[["nll", "units"] if metric in ("perplexity", "bits") else ["prediction", "label"]].to_numpy()


def _bleu(rows: np.ndarray) -> float:
    from sacrebleu import BLEU

    ours, theirs, *counts = rows.sum(0).tolist()
    return BLEU.compute_bleu(counts[:4], counts[4:], ours, theirs, smooth_method="exp").score


def metric_function(metric: Metric) -> Callable[[np.ndarray], float]:
    """A function of `rows_for`. A perplexity is left as its logarithm, and a correlation with a constant is 0."""
    if metric == "bleu":
        return _bleu
    if metric in ("perplexity", "bits", "confident-exact"):
        return lambda rows: float(rows[:, 0].sum() / rows[:, 1].sum()) / (math.log(2) if metric == "bits" else 1)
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
    value = metric_function(column.metric)(rows_for(table, column.metric))
    return math.exp(value) if column.metric == "perplexity" else value


def chance(predictions: pd.DataFrame, task: Task, column: Column) -> float:
    """The best score of an answer that ignores the input: one in k choices, or always the same class.

    In extraction that is never to answer, or to quote the whole passage. Where the model writes, it is taken as 0.
    """
    if column.metric in ("loss", "perplexity", "bits") or task.kind == "summary":
        return math.nan
    if task.regression or task.kind in ("dialogue", "question", "translation"):
        return 0.0
    table = subset(predictions, column)
    if task.kind == "last-word":
        return 100 * table["last token" if column.metric == "last-token" else "answer"].value_counts(True).max()
    if task.kind == "extraction":
        metric = column.metric.removesuffix("-on-test")
        return float(table[[f"{metric} of abstaining", f"{metric} of passage"]].mean().max())
    if task.kind in ("choice", "blank"):
        return float(100 * (1 / table.choices).mean())
    return max(score(table.assign(prediction=float(label)), column) for label in range(len(task.labels)))
