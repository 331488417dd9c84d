"""Metrics of how likely a model finds a text, a last word or a filled blank."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from pipeline.evaluation.metrics import Metric, stored
from pipeline.evaluation.metrics.classification import best_constant_answer

if TYPE_CHECKING:
    import numpy as np


def ratio_of_sums(pairs: np.ndarray) -> float:
    """Return the sum of the first column over that of the second, such as all nats over all words."""
    return float(pairs[:, 0].sum() / pairs[:, 1].sum())


def _last_word_accuracy(name: str, answers: str, protocol: str, per_token: bool = False) -> Metric:
    """`answers` is the column of right answers. Chance is always to give the most common one."""
    return Metric(
        unit="accuracy_pct",
        higher_is_better=True,
        values=stored(name),
        suits=lambda task: task.kind == "last-word",
        chance=lambda predictions, task, metric: 100 * predictions[answers].value_counts(normalize=True).max(),
        bounds=(0, 100),
        per_token=per_token,
        protocol=protocol,
    )


def _blank_accuracy(name: str, protocol: str) -> Metric:
    return Metric(
        unit="accuracy_pct",
        higher_is_better=True,
        values=stored(name),
        suits=lambda task: task.kind == "blank",
        chance=best_constant_answer,
        bounds=(0, 100),
        protocol=protocol,
    )


METRICS = {
    "loss": Metric(
        unit="nats_per_token",
        higher_is_better=False,
        values=stored("loss"),
        suits=lambda task: task.kind == "cloze",
        form="nats",
        bounds=(0, math.inf),
        per_token=True,
    ),
    "token-loss": Metric(
        unit="nats_per_token",
        higher_is_better=False,
        values=stored("nll", "units"),
        aggregate=ratio_of_sums,
        form="nats",
        bounds=(0, math.inf),
        per_token=True,
    ),
    "perplexity": Metric(
        unit="perplexity_per_word",
        higher_is_better=False,
        values=stored("nll", "units"),
        aggregate=ratio_of_sums,
        suits=lambda task: task.kind in ("last-word", "text"),
        form="perplexity",
        bounds=(0, math.inf),
    ),
    "token-perplexity": Metric(
        unit="perplexity_per_token",
        higher_is_better=False,
        values=stored("nll", "units"),
        aggregate=ratio_of_sums,
        form="perplexity",
        bounds=(0, math.inf),
        per_token=True,
    ),
    "bits": Metric(
        unit="bits_per_byte",
        higher_is_better=False,
        values=stored("nll", "units"),
        aggregate=lambda pairs: ratio_of_sums(pairs) / math.log(2),
        suits=lambda task: task.kind == "text",
        form="bits",
        bounds=(0, math.inf),
    ),
    # An attention length or a context length
    "length": Metric(unit="tokens", higher_is_better=True, form="length", bounds=(0, math.inf)),
    "last-word": _last_word_accuracy(
        "last-word", "answer", "every token of the last word is the likeliest, with no filter"
    ),
    "last-token": _last_word_accuracy(
        "last-token",
        "last token",
        "only the word's last token is checked, with its earlier ones revealed",
        per_token=True,
    ),
    "stop-word-filter": _last_word_accuracy(
        "stop-word-filter",
        "answer",
        "every token of the last word is the likeliest, once scikit-learn's English stop words are forbidden as "
        "its first",
    ),
    "full": _blank_accuracy("full", "the candidate that makes itself and the rest of the sentence likeliest"),
    "partial": _blank_accuracy("partial", "the candidate that makes the rest of the sentence likeliest"),
    "partial-two-spaces": _blank_accuracy(
        "partial-two-spaces", "partial scoring with two spaces before the rest, as in lm-evaluation-harness"
    ),
}
