"""Apply GPT-1's four zero-shot heuristics (its Figure 2, right) at each snapshot of a pretraining run."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_curve

from pipeline.common.files import read_json
from pipeline.config.catalogue.entries import Task
from pipeline.config.settings import ModelConfig
from pipeline.data.tasks.examples import Example, read_examples, sample
from pipeline.data.tokenizers.tokenizer import Tokenizer
from pipeline.evaluation.inference.predictions import prediction_table
from pipeline.evaluation.inference.resuming import MapFunction, ResumingMap, plain_map
from pipeline.evaluation.inference.scoring import ContinuationScore, score_continuations
from pipeline.jobs.store import JobContext, ProgressUpdate
from pipeline.models.base import LanguageModel
from pipeline.models.weights import load_model
from pipeline.training.devices import prepare_device

Request = tuple[str, str]  # A context and its continuation.
Scorer = Callable[[list[Request]], list[ContinuationScore]]
Predictions = list[tuple[int, bool]]  # Each example's predicted label, and whether its text was truncated.


def predict_acceptability(scorer: Scorer, test: list[Example], train: list[Example]) -> Predictions:
    """Call a sentence acceptable if its mean token log-probability reaches a threshold.

    The threshold is the one with the best balanced accuracy on the training split.
    """
    train_scores = scorer([("", _with_leading_space(example.first)) for example in train])
    false_positive_rates, true_positive_rates, thresholds = roc_curve(
        [example.label for example in train], [score.mean_log_probability for score in train_scores]
    )
    threshold = thresholds[np.argmax(true_positive_rates - false_positive_rates)]
    test_scores = scorer([("", _with_leading_space(example.first)) for example in test])
    return [(int(score.mean_log_probability >= threshold), score.truncated) for score in test_scores]


def predict_sentiment(scorer: Scorer, test: list[Example], train: list[Example]) -> Predictions:
    """Append "very" to the text, and choose the likelier of "negative" and "positive".

    Either word may be several tokens in a small vocabulary, so their log-probabilities are summed.
    """
    options = [[(f"{example.first.strip()} very", word) for word in (" negative", " positive")] for example in test]
    return _choose_best(scorer, options, key=lambda score: score.log_probability)


def predict_answer(scorer: Scorer, test: list[Example], train: list[Example]) -> Predictions:
    """Choose the answer with the highest mean token log-probability, given the document and the question."""
    options = [
        [(f"{example.first} {example.second}", _with_leading_space(choice)) for choice in example.choices]
        for example in test
    ]
    return _choose_best(scorer, options, key=_mean_unless_empty)


def predict_winograd(scorer: Scorer, test: list[Example], train: list[Example]) -> Predictions:
    """Put each referent in the pronoun's place, and compare the mean log-probability of what follows it."""
    options = [[(example.first + choice, example.second) for choice in example.choices] for example in test]
    return _choose_best(scorer, options, key=_mean_unless_empty)


def _with_leading_space(text: str) -> str:
    """Return the text as it would stand in running text: after one space."""
    return f" {text.strip()}"


def _mean_unless_empty(score: ContinuationScore) -> float:
    """Return the mean token log-probability, or -inf for an empty continuation, which would otherwise win with 0."""
    return score.mean_log_probability if score.num_tokens else -np.inf


def _choose_best(
    scorer: Scorer, options: list[list[Request]], key: Callable[[ContinuationScore], float]
) -> Predictions:
    """Score the options of all the examples in one call, and choose for each example the one with the highest key."""
    all_scores = iter(scorer([request for requests in options for request in requests]))
    predictions = []
    for requests in options:
        scores = [next(all_scores) for _ in requests]
        best = int(np.argmax([key(score) for score in scores]))
        predictions.append((best, any(score.truncated for score in scores)))
    return predictions


HEURISTICS = {
    "acceptability": predict_acceptability,
    "sentiment": predict_sentiment,
    "answer": predict_answer,
    "winograd": predict_winograd,
}


def predict_zero_shot(
    model: LanguageModel,
    tokenizer: Tokenizer,
    length: int,
    task: Task,
    test: list[Example],
    train: list[Example],
    map_batches: MapFunction = plain_map,
) -> pd.DataFrame:
    """Return the prediction table of the task's heuristic for one model."""
    scorer = partial(score_continuations, model, tokenizer, length=length, map_batches=map_batches)
    heuristic = HEURISTICS[str(task.heuristic)]
    labels, truncated = zip(*heuristic(scorer, test, train), strict=True)
    return prediction_table(test, labels).assign(truncated=truncated)


def zero_shot(
    folder: Path,
    context: JobContext,
    *,
    model: ModelConfig,
    task: Task,
    examples: int | None,
    length: int,
    threads: int,
    pretrained: Path,
    data: Path,
) -> None:
    """Write predictions.parquet, with a row for each example at each snapshot's `step`."""
    device = prepare_device(context, threads, varying_shapes=model)
    tokenizer = Tokenizer(pretrained / "tokenizer")
    train = sample(read_examples(data / "train.parquet"), examples, seed=0)
    test = sample(read_examples(data / "test.parquet"), examples, seed=0)
    snapshots = read_json(pretrained / "pretraining.json")["weights"]
    map_batches = ResumingMap(folder, context, reports_progress=False)
    tables = []
    for done, (step, file) in enumerate(snapshots.items()):
        context.send(ProgressUpdate(done, len(snapshots)))
        network = load_model(model, pretrained / file).to(device)
        table = predict_zero_shot(network, tokenizer, length, task, test, train, map_batches)
        tables.append(table.assign(step=int(step)))
    pd.concat(tables).to_parquet(folder / "predictions.parquet", index=False)
