"""SQuAD's official scores for an answer (Rajpurkar et al., 2016 and 2018). The empty text means "no answer"."""

import re
import string
from collections import Counter
from collections.abc import Sequence

import numpy as np

PUNCTUATION = str.maketrans("", "", string.punctuation)
ARTICLES = re.compile(r"\b(a|an|the)\b")


def words_of(answer: str) -> list[str]:
    return ARTICLES.sub(" ", answer.lower().translate(PUNCTUATION)).split()


def answer_scores(prediction: str, answers: Sequence[str]) -> tuple[float, float]:
    """F1 and exact match, each out of 100 and against the gold answer that suits it best."""
    ours, golds = words_of(prediction), [words for words in map(words_of, answers) if words] or [[]]
    return 100 * max(_f1(ours, gold) for gold in golds), 100.0 * (ours in golds)


def _f1(ours: list[str], gold: list[str]) -> float:
    if not ours or not gold:
        return float(ours == gold)
    return 2 * (Counter(ours) & Counter(gold)).total() / (len(ours) + len(gold))


def best_threshold(no_answer: np.ndarray, gains: np.ndarray) -> float:
    """Answer where `no_answer` is below this. `gains` is what answering each question scores above abstaining."""
    levels, level_of = np.unique(no_answer, return_inverse=True)
    totals = np.concatenate([[0], np.bincount(level_of, gains).cumsum()])
    return float(np.concatenate([[-np.inf], (levels[:-1] + levels[1:]) / 2, [np.inf]])[totals.argmax()])
