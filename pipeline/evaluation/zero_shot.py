"""GPT-1's four zero-shot heuristics (Figure 2, right), at each snapshot of a pretraining run."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_curve

from pipeline.common.files import read_json
from pipeline.config.catalogue.entries import Task
from pipeline.config.settings import Model
from pipeline.data.examples import Example, read_examples, sample
from pipeline.data.tokenizer import Tokenizer
from pipeline.evaluation.predictions import prediction_table
from pipeline.evaluation.scoring import Score, score_continuations
from pipeline.models.base import LanguageModel
from pipeline.models.weights import load_model
from pipeline.training.devices import prepare_device
from pipeline.training.jobs import Context, Update

Scorer = Callable[[list[tuple[str, str]]], list[Score]]
Answers = list[tuple[int, bool]]  # each example's prediction, and whether its text was cut


def acceptability(score: Scorer, test: list[Example], train: list[Example]) -> Answers:
    """Mean token log-probability against a threshold: the best on the training split by balanced accuracy."""
    means = [each.mean for each in score([("", example.first) for example in train])]
    false_positives, true_positives, thresholds = roc_curve([example.label for example in train], means)
    threshold = thresholds[np.argmax(true_positives - false_positives)]
    return [(int(s.mean >= threshold), s.truncated) for s in score([("", example.first) for example in test])]


def sentiment(score: Scorer, test: list[Example], train: list[Example]) -> Answers:
    """Which word is likelier after "very"? Each may be several pieces here, so their scores are summed."""
    options = [[(f"{example.first.strip()} very", word) for word in ("negative", "positive")] for example in test]
    return _best(score, options, lambda each: each.log_probability)


def answer(score: Scorer, test: list[Example], train: list[Example]) -> Answers:
    """The answer with the highest mean token log-probability, given the document and the question."""
    return _best(score, [[(f"{e.first} {e.second}", choice) for choice in e.choices] for e in test], _mean)


def winograd(score: Scorer, test: list[Example], train: list[Example]) -> Answers:
    """Put each referent in the pronoun's place, and compare the mean log-probability of what follows it."""
    return _best(score, [[(e.first + choice, e.second) for choice in e.choices] for e in test], _mean)


def _mean(score: Score) -> float:
    return score.mean if score.tokens else -np.inf  # an empty answer must not win with log 1


def _best(score: Scorer, options: list[list[tuple[str, str]]], value: Callable[[Score], float]) -> Answers:
    scores = iter(score([request for requests in options for request in requests]))
    grouped = [[next(scores) for _ in requests] for requests in options]
    return [(int(np.argmax([value(s) for s in group])), any(s.truncated for s in group)) for group in grouped]


HEURISTICS = {"acceptability": acceptability, "sentiment": sentiment, "answer": answer, "winograd": winograd}


def guess(
    model: LanguageModel, tokenizer: Tokenizer, length: int, task: Task, test: list[Example], train: list[Example]
) -> pd.DataFrame:
    score = partial(score_continuations, model, tokenizer, length=length)
    predictions, truncated = zip(*HEURISTICS[str(task.heuristic)](score, test, train), strict=True)
    return prediction_table(test, predictions).assign(truncated=truncated)


def zero_shot(
    folder: Path,
    context: Context,
    *,
    model: Model,
    task: Task,
    examples: int | None,
    length: int,
    threads: int,
    pretrained: Path,
    data: Path,
) -> None:
    device = prepare_device(context, threads, ragged=model)
    tokenizer = Tokenizer(pretrained / "tokenizer")
    train, test = (sample(read_examples(data / f"{s}.parquet"), examples, seed=0) for s in ("train", "test"))
    snapshots, tables = read_json(pretrained / "pretraining.json")["weights"], []
    for done, (step, file) in enumerate(snapshots.items()):
        context.send(Update(done, len(snapshots)))
        network = load_model(model, pretrained / file).to(device)
        tables.append(guess(network, tokenizer, length, task, test, train).assign(step=int(step)))
    pd.concat(tables).to_parquet(folder / "predictions.parquet", index=False)
