"""Metrics of answers, summaries and translations. Evaluation scores each text, and stores what is needed here."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pipeline.config.catalogue.entries import Task
from pipeline.evaluation.metrics import Metric, stored
from pipeline.evaluation.metrics.likelihood import ratio_of_sums

if TYPE_CHECKING:
    import pandas as pd


def _no_chance(predictions: pd.DataFrame, task: Task, metric: Metric) -> float:
    """A model that writes its answer is taken to get nothing right by chance."""
    return 0.0


def _answer_score(name: str, unit: str, tuned_on_test: bool = False) -> Metric:
    """Return SQuAD's F1 or exact match."""

    def chance(predictions: pd.DataFrame, task: Task, metric: Metric) -> float:
        if task.kind != "extraction":
            return 0.0
        # The better of never answering, and of quoting the whole passage.
        return float(predictions[[f"{name} of abstaining", f"{name} of passage"]].mean().max())

    kinds = ("extraction",) if tuned_on_test else ("extraction", "dialogue", "question")
    return Metric(
        unit=unit,
        higher_is_better=True,
        values=stored(f"{name}-on-test" if tuned_on_test else name),
        suits=lambda task: task.kind in kinds,
        chance=chance,
        bounds=(0, 100),
        tuned_on_test=tuned_on_test,
    )


def _rouge(name: str) -> Metric:
    return Metric(
        unit="rouge_f1_pct",
        higher_is_better=True,
        values=stored(name),
        suits=lambda task: task.kind == "summary",
        bounds=(0, 100),
    )


def _bleu(counts: np.ndarray) -> float:
    """`counts` has, for each sentence, both lengths and then the matches and the totals of the four n-gram orders."""
    from sacrebleu import BLEU

    system_length, reference_length, *ngrams = counts.sum(0).tolist()
    return BLEU.compute_bleu(ngrams[:4], ngrams[4:], system_length, reference_length, smooth_method="exp").score


METRICS = {
    "answer-f1": _answer_score("answer-f1", "f1_pct"),
    "exact": _answer_score("exact", "exact_match_pct"),
    "answer-f1-on-test": _answer_score("answer-f1", "f1_pct", tuned_on_test=True),
    "exact-on-test": _answer_score("exact", "exact_match_pct", tuned_on_test=True),
    "confident-exact": Metric(
        unit="exact_match_pct",
        higher_is_better=True,
        values=lambda predictions: np.stack([predictions.exact * predictions.confident, predictions.confident], 1),
        aggregate=ratio_of_sums,
        suits=lambda task: task.kind == "question",
        chance=_no_chance,
        bounds=(0, 100),
        protocol="exact match on the 1% of the greedy answers that are likeliest, and at least two",
    ),
    "rouge1": _rouge("rouge1"),
    "rouge2": _rouge("rouge2"),
    "rougeLsum": _rouge("rougeLsum"),
    "rouge-mean": _rouge("rouge-mean"),
    "bleu": Metric(
        unit="bleu",
        higher_is_better=True,
        values=lambda predictions: np.stack(predictions["bleu counts"]),
        aggregate=_bleu,
        suits=lambda task: task.kind == "translation",
        chance=_no_chance,
        bounds=(0, 100),
    ),
}
