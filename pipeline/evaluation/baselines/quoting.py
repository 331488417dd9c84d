"""A baseline for extraction that matches words and reads nothing, like the sliding window of Rajpurkar et al. 2016."""

import math
from statistics import median_low

import numpy as np

from pipeline.data.tasks.answers import answer_scores, best_threshold, normalised_words
from pipeline.data.tasks.examples import Example
from pipeline.evaluation.baselines import BASELINE_PREFIX, WORD_OVERLAP

REACH = 5  # how many words on each side of a span are compared with the question


def column_of_scores(metric: str) -> str:
    """Return the column of predictions.parquet that holds this baseline's score on each question."""
    return f"{BASELINE_PREFIX}{WORD_OVERLAP}, {metric}"


def quotes_by_overlap(train: list[Example], test: list[Example]) -> list[str]:
    """Answer each question with as many words as the median training answer has.

    If some training questions have no answer, give none where the overlap is below the threshold that suits them best.
    """
    lengths = [len(normalised_words(example.answers[0])) for example in train if example.answers]
    length, threshold = max(1, median_low(lengths or [1])), math.inf
    if len(lengths) < len(train):
        quotes, overlaps = zip(*(_quote(example, length) for example in train), strict=True)
        gains = [
            answer_scores(quote, example.answers)[0] - answer_scores("", example.answers)[0]
            for quote, example in zip(quotes, train, strict=True)
        ]
        threshold = best_threshold(-np.array(overlaps), np.array(gains))
    return [quote if -overlap < threshold else "" for quote, overlap in (_quote(example, length) for example in test)]


def _quote(example: Example, length: int) -> tuple[str, int]:
    """Return the span with the highest overlap, and that: the question's words around it, less those inside it."""
    words, question = normalised_words(example.first), set(normalised_words(example.second))
    if len(words) <= length:
        return " ".join(words), 0
    is_in_question = np.pad([int(word in question) for word in words], REACH)
    rising = list(range(1, REACH + 1))  # A nearer word counts for more.
    overlaps = np.correlate(is_in_question, rising + [-REACH] * length + rising[::-1])
    start = int(overlaps.argmax())
    return " ".join(words[start : start + length]), int(overlaps[start])
