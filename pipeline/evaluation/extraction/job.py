"""Fine-tune one model to extract answers from a passage, and score it as SQuAD does."""

import math
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pipeline.common.files import write_json
from pipeline.config.catalogue.entries import Task
from pipeline.config.settings import FinetuneConfig, ModelConfig
from pipeline.data.tasks.answers import answer_scores, best_threshold
from pipeline.data.tasks.examples import NO_ANSWER, Example, hold_out, read_examples, sample
from pipeline.data.tokenizers.tokenizer import Tokenizer
from pipeline.evaluation.baselines.quoting import column_of_scores, quotes_by_overlap
from pipeline.evaluation.extraction.head import NO_ANSWER_COLUMN, SPAN_SCORE_COLUMN, SpanExtractor
from pipeline.evaluation.extraction.windows import Window, sliding_windows
from pipeline.evaluation.finetuning.classifier import transfer_weights
from pipeline.evaluation.finetuning.job import fit, micro_batch_size, predict
from pipeline.evaluation.inference.predictions import prediction_table
from pipeline.jobs.store import JobContext
from pipeline.models.encoder import Encoder
from pipeline.models.weights import load_model
from pipeline.training.devices import precision_name, prepare_device
from pipeline.training.meter import require_finite

METRICS = ["answer-f1", "exact"]  # `answer_scores` returns them in this order.


def extraction(
    folder: Path,
    context: JobContext,
    *,
    model: ModelConfig,
    config: FinetuneConfig,
    task: Task,
    seed: int,
    threads: int,
    pretrained: Path,
    data: Path,
) -> None:
    """Write predictions.parquet, with the trivial baseline's scores too, and the training history as finetuning.json.

    If the task has unanswerable questions, a tenth of the training split is held out to choose the no-answer threshold.
    """
    device = prepare_device(context, threads, varying_shapes=model, length=config.length)
    tokenizer = Tokenizer(pretrained / "tokenizer")
    train = read_examples(data / "train.parquet")
    test = read_examples(data / "test.parquet")
    valid: list[Example] = []
    if task.unanswerable:
        train, valid = hold_out(train, "threshold", parts=10)
    train = sample(train, config.examples, seed)
    network = transfer_weights(load_model(model, pretrained / "model.safetensors"), config.transfer, seed)
    extractor = SpanExtractor(network, config.head_dropout, seed).to(device)

    def windows_by_example(examples: list[Example]) -> list[list[Window]]:
        for_encoder = isinstance(network, Encoder)
        return [sliding_windows(example, tokenizer, config.length, for_encoder) for example in examples]

    train_windows = sample(list(chain(*windows_by_example(train))), config.windows, seed)
    labels = torch.tensor([window.gold for window in train_windows], device=device)
    history = fit(extractor, train_windows, labels, config, seed, context, folder)

    def predict_spans(examples: list[Example]) -> pd.DataFrame:
        windows = windows_by_example(examples)
        outputs = predict(extractor, list(chain(*windows)), micro_batch_size(config))
        require_finite(float(outputs[:, NO_ANSWER_COLUMN].sum()), int(history[-1]["step"]), "finetune")
        return decode_spans(examples, windows, outputs)

    threshold = _best_threshold(predict_spans(valid), "answer-f1") if valid else math.inf
    table = apply_threshold(predict_spans(test), threshold, task.unanswerable)
    quotes = zip(quotes_by_overlap(train, test), test, strict=True)
    table[list(map(column_of_scores, METRICS))] = [answer_scores(quote, example.answers) for quote, example in quotes]
    table.to_parquet(folder / "predictions.parquet", index=False)
    summary = {
        "examples": len(train),
        "windows": len(train_windows),
        "threshold": str(threshold),  # JSON has no number for infinity.
        "history": history,
        "precision": precision_name(device, context.compute),
    }
    write_json(folder / "finetuning.json", summary)


def decode_spans(examples: list[Example], windows: list[list[Window]], outputs: Tensor) -> pd.DataFrame:
    """Return a row for each question, with the likeliest span and the lowest no-answer logit of its windows.

    The row also holds the scores of three possible answers: that span, abstaining, and the whole passage.
    """
    rows = []
    answer_starts = []
    outputs_by_example = outputs.split([len(example_windows) for example_windows in windows])
    for example, example_windows, example_outputs in zip(examples, windows, outputs_by_example, strict=True):
        best = int(example_outputs[:, SPAN_SCORE_COLUMN].argmax())
        window = example_windows[best]
        start, end, span_score, _ = example_outputs[best].tolist()
        span = window.span_text(example.first, int(start), int(end)) if span_score > -math.inf else ""
        answer_starts.append(window.first_character(int(start)) if span else NO_ANSWER)
        row = {"span": span, "answers": example.answers, "no_answer": float(example_outputs[:, NO_ANSWER_COLUMN].min())}
        for name, answer in (("span", span), ("abstaining", ""), ("passage", example.first)):
            for metric, score in zip(METRICS, answer_scores(answer, example.answers), strict=True):
                row[f"{metric} of {name}"] = score
        row["truncated"] = window.truncated
        rows.append(row)
    return prediction_table(examples, answer_starts).join(pd.DataFrame(rows))


def _best_threshold(table: pd.DataFrame, metric: str) -> float:
    gain_from_answering = table[f"{metric} of span"] - table[f"{metric} of abstaining"]
    return best_threshold(table.no_answer.to_numpy(), gain_from_answering)


def apply_threshold(table: pd.DataFrame, threshold: float, unanswerable: bool) -> pd.DataFrame:
    """Abstain where the no-answer logit reaches the threshold, and add a column for each metric.

    The `-on-test` columns use the threshold that is best on this very table, as the XLNet paper's figures do.
    """
    scores = {}
    for metric in METRICS:
        test_threshold = _best_threshold(table, metric) if unanswerable else threshold
        span_scores = table[f"{metric} of span"]
        abstaining_scores = table[f"{metric} of abstaining"]
        scores[metric] = np.where(table.no_answer < threshold, span_scores, abstaining_scores)
        scores[f"{metric}-on-test"] = np.where(table.no_answer < test_threshold, span_scores, abstaining_scores)
    return table.assign(prediction=table.prediction.where(table.no_answer < threshold, NO_ANSWER), **scores)
