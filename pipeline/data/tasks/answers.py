"""SQuAD's official scores for an answer (Rajpurkar et al., 2016 and 2018). The empty text means "no answer"."""

import re
import string
from collections import Counter
from collections.abc import Sequence

import numpy as np

REMOVE_PUNCTUATION = str.maketrans("", "", string.punctuation)
ARTICLES = re.compile(r"\b(a|an|the)\b")


def normalised_words(answer: str) -> list[str]:
    """Return an answer's words in lower case, without punctuation and articles."""
    return ARTICLES.sub(" ", answer.lower().translate(REMOVE_PUNCTUATION)).split()


def answer_scores(prediction: str, answers: Sequence[str]) -> tuple[float, float]:
    """Return F1 and exact match, each out of 100 and against the gold answer that suits the prediction best."""
    predicted = normalised_words(prediction)
    gold_answers = [words for words in map(normalised_words, answers) if words]
    if not gold_answers:
        gold_answers = [[]]  # The question has no answer, so only the empty prediction is right.
    f1 = 100 * max(_f1(predicted, gold) for gold in gold_answers)
    exact_match = 100.0 if predicted in gold_answers else 0.0
    return f1, exact_match


def _f1(predicted: list[str], gold: list[str]) -> float:
    if not predicted or not gold:
        return float(predicted == gold)
    shared_words = (Counter(predicted) & Counter(gold)).total()
    return 2 * shared_words / (len(predicted) + len(gold))


def best_threshold(no_answer: np.ndarray, gains: np.ndarray) -> float:
    """Return the threshold that scores best, if a question is answered when its `no_answer` score is below it.

    `gains` holds, for each question, how much more answering it scores than abstaining.
    """
    levels, level_index = np.unique(no_answer, return_inverse=True)
    thresholds = np.concatenate([[-np.inf], (levels[:-1] + levels[1:]) / 2, [np.inf]])
    total_gains = np.concatenate([[0], np.bincount(level_index, gains).cumsum()])
    return float(thresholds[total_gains.argmax()])
