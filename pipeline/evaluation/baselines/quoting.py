"""A baseline for extraction that matches words and reads nothing, like the sliding window of Rajpurkar et al. 2016."""

from statistics import median_low

import numpy as np

from pipeline.data.tasks.answers import normalised_words
from pipeline.data.tasks.examples import Example
from pipeline.evaluation.baselines import BASELINE_PREFIX

WORD_OVERLAP = "word overlap"
REACH = 5  # how many words on each side of a span are compared with the question


def column_of_scores(metric: str) -> str:
    """Return the column of predictions.parquet that holds this baseline's score on each question."""
    return f"{BASELINE_PREFIX}{WORD_OVERLAP}, {metric}"


def quotes_by_overlap(train: list[Example], test: list[Example]) -> list[str]:
    """Answer each question with as many words as the median training answer has."""
    lengths = [len(normalised_words(example.answers[0])) for example in train if example.answers]
    length = max(1, median_low(lengths or [1]))
    return [_quote(example, length) for example in test]


def _quote(example: Example, length: int) -> str:
    """Return the span that has most words of the question around it, less those inside it."""
    words, question = normalised_words(example.first), set(normalised_words(example.second))
    if len(words) <= length:
        return " ".join(words)
    is_in_question = np.pad([int(word in question) for word in words], REACH)
    weights = np.array([1] * REACH + [-1] * length + [1] * REACH)
    start = int(np.correlate(is_in_question, weights).argmax())
    return " ".join(words[start : start + length])
