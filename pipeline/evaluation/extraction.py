"""Fine-tune one model to quote answers from a passage, and score it as SQuAD does."""

import math
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pipeline.common.files import write_json
from pipeline.config.catalogue.entries import Task
from pipeline.config.settings import Finetune, Model
from pipeline.data.answers import answer_scores, best_threshold
from pipeline.data.examples import NO_ANSWER, Example, hold_out, read_examples, sample
from pipeline.data.tokenizer import Tokenizer
from pipeline.evaluation.classifier import transferred
from pipeline.evaluation.extractor import Extractor
from pipeline.evaluation.finetune import fit, predict
from pipeline.evaluation.predictions import prediction_table
from pipeline.evaluation.windows import Window, windows_of
from pipeline.models.encoder import Encoder
from pipeline.models.weights import load_model
from pipeline.training.devices import prepare_device
from pipeline.training.jobs import Context
from pipeline.training.meter import require_finite

METRICS = ["answer-f1", "exact"]  # in the order of `answer_scores`


def extraction(
    folder: Path,
    context: Context,
    *,
    model: Model,
    config: Finetune,
    task: Task,
    seed: int,
    threads: int,
    pretrained: Path,
    data: Path,
) -> None:
    device, tokenizer = prepare_device(context, threads, ragged=model), Tokenizer(pretrained / "tokenizer")
    train, test = read_examples(data / "train.parquet"), read_examples(data / "test.parquet")
    train, valid = hold_out(train, "threshold", parts=10) if task.unanswerable else (train, [])
    network = transferred(load_model(model, pretrained / "model.safetensors"), config.transfer, seed)
    extractor = Extractor(network, config.head_dropout, seed).to(device)

    def windows(examples: list[Example]) -> list[list[Window]]:
        return [windows_of(example, tokenizer, config.length, isinstance(network, Encoder)) for example in examples]

    train = sample(train, config.examples, seed)
    inputs = sample(list(chain(*windows(train))), config.windows, seed)
    labels = torch.tensor([window.gold for window in inputs], device=device)
    history = fit(extractor, inputs, labels, config, seed, context)

    def answer(examples: list[Example]) -> pd.DataFrame:
        each = windows(examples)
        outputs = predict(extractor, list(chain(*each)), config.batch // config.accumulate)
        require_finite(float(outputs[:, 3].sum()), int(history[-1]["step"]), "finetune")
        return decode(examples, each, outputs)

    threshold = _threshold(answer(valid), "answer-f1") if valid else math.inf
    table = with_scores(answer(test), threshold, task.unanswerable)
    table.to_parquet(folder / "predictions.parquet", index=False)
    about = {"examples": len(train), "windows": len(inputs), "threshold": str(threshold), "history": history}
    write_json(folder / "finetuning.json", about)


def decode(examples: list[Example], windows: list[list[Window]], outputs: Tensor) -> pd.DataFrame:
    """Each question's likeliest span over its windows, its least no-answer logit, and what either choice scores."""
    lines, starts = [], []
    for example, own, rows in zip(examples, windows, outputs.split([len(each) for each in windows]), strict=True):
        best = int(rows[:, 2].argmax())
        window, (start, end, score, _) = own[best], rows[best].tolist()
        span = window.quote(example.first, int(start), int(end)) if score > -math.inf else ""
        starts.append(window.characters[int(start) - window.first, 0] if span else NO_ANSWER)
        line = {"span": span, "answers": example.answers, "no_answer": float(rows[:, 3].min())}
        for choice, text in (("span", span), ("abstaining", ""), ("passage", example.first)):
            line |= {f"{m} of {choice}": s for m, s in zip(METRICS, answer_scores(text, example.answers), strict=True)}
        lines.append(line | {"truncated": window.truncated})
    return prediction_table(examples, starts).join(pd.DataFrame(lines))


def _threshold(table: pd.DataFrame, metric: str) -> float:
    return best_threshold(table.no_answer.to_numpy(), table[f"{metric} of span"] - table[f"{metric} of abstaining"])


def with_scores(table: pd.DataFrame, threshold: float, unanswerable: bool) -> pd.DataFrame:
    """A column for each metric. The paper's own figures use the threshold that is best on the reported split."""
    scores = {}
    for metric in METRICS:
        best = _threshold(table, metric) if unanswerable else threshold
        for name, limit in ((metric, threshold), (f"{metric}-on-test", best)):
            scores[name] = np.where(
                table.no_answer < limit, *(table[f"{metric} of {c}"] for c in ("span", "abstaining"))
            )
    return table.assign(prediction=table.prediction.where(table.no_answer < threshold, NO_ANSWER), **scores)
