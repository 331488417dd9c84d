"""Baselines for a fine-tuned task that ignore the order of words, or a part of the input. They are not tuned."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import Ridge
from threadpoolctl import threadpool_limits

from pipeline.config.catalogue.entries import Task
from pipeline.data.corpora.own_text import WORD
from pipeline.data.tasks.examples import Example
from pipeline.evaluation.baselines import BASELINE_PREFIX, WORD_OVERLAP

Features = Callable[[list[Example]], sparse.csr_matrix]


def baseline_predictions(task: Task, train: list[Example], test: list[Example]) -> dict[str, np.ndarray]:
    """Return each baseline's predictions for `test`, by its column in predictions.parquet."""
    if task.kind == "choice":
        predictions = _for_choices(train, test)
    else:
        features: dict[str, Features] = {"bag of words": _both_texts}
        if task.kind != "classification":
            features |= {"hypothesis only": _second_text, WORD_OVERLAP: _overlap_of_texts}
        predictions = {name: _fit_and_predict(task, of, train, test) for name, of in features.items()}
    return {BASELINE_PREFIX + name: np.asarray(values, float) for name, values in predictions.items()}


def _bags_of_words(texts: list[str]) -> sparse.csr_matrix:
    """Return for each text a vector of length 1 that says which lower-cased words it has."""
    vectorizer = HashingVectorizer(token_pattern=WORD.pattern, binary=True, alternate_sign=False, n_features=2**18)
    return vectorizer.transform(texts)


def _cosines(texts: list[str], others: list[str]) -> np.ndarray:
    return np.asarray(_bags_of_words(texts).multiply(_bags_of_words(others)).sum(1))  # [N, 1]


def _second_text(examples: list[Example]) -> sparse.csr_matrix:
    return _bags_of_words([example.second for example in examples])


def _both_texts(examples: list[Example]) -> sparse.csr_matrix:
    return sparse.hstack([_bags_of_words([example.first for example in examples]), _second_text(examples)], "csr")


def _overlap_of_texts(examples: list[Example]) -> sparse.csr_matrix:
    return sparse.csr_matrix(
        _cosines([example.first for example in examples], [example.second for example in examples])
    )


def _ridge(train: sparse.csr_matrix, targets: np.ndarray, test: sparse.csr_matrix) -> np.ndarray:
    used = np.union1d(train.indices, [0])  # Leaving out the words that training lacks only saves time.
    with threadpool_limits(1, "blas"):  # The other cores belong to other jobs.
        return Ridge(solver="lsqr").fit(train[:, used], targets).predict(test[:, used])


def _fit_and_predict(task: Task, features: Features, train: list[Example], test: list[Example]) -> np.ndarray:
    """Fit a ridge regression to the labels, or to each class against the others."""
    labels = np.array([example.label for example in train])
    if task.regression:
        return _ridge(features(train), labels, features(test))
    is_class = labels[:, None] == np.arange(len(task.labels))
    return _ridge(features(train), is_class.astype(float), features(test)).argmax(1)


def _for_choices(train: list[Example], test: list[Example]) -> dict[str, np.ndarray]:
    """Give each choice a score, and pick each example's highest."""
    train_choices = [choice for example in train for choice in example.choices]
    is_right = [index == example.label for example in train for index in range(len(example.choices))]
    choices = [choice for example in test for choice in example.choices]
    passages = [f"{example.first} {example.second}" for example in test for _ in example.choices]
    scores = {
        "bag of words": _ridge(_bags_of_words(train_choices), np.array(is_right, float), _bags_of_words(choices)),
        "longest option": np.array([len(choice) for choice in choices]),
        WORD_OVERLAP: _cosines(choices, passages)[:, 0],
    }
    ends = np.cumsum([len(example.choices) for example in test])[:-1]
    return {name: np.array([part.argmax() for part in np.split(values, ends)]) for name, values in scores.items()}
