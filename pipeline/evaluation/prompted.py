"""Score a pretrained model, as it is, on one of GPT-2's tasks."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.config.catalogue.entries import Task
from pipeline.config.settings import Model, Prompting
from pipeline.data.examples import Example, read_examples
from pipeline.data.tokenizer import Tokenizer
from pipeline.evaluation import likelihood, writing
from pipeline.evaluation.predictions import prediction_table
from pipeline.evaluation.scoring import Track
from pipeline.evaluation.trained import Trained
from pipeline.models.weights import load_model
from pipeline.training.devices import prepare_device
from pipeline.training.jobs import Context, Update

KINDS = {
    "last-word": likelihood.last_word,
    "blank": likelihood.blank,
    "text": likelihood.text,
    "dialogue": writing.dialogue,
    "question": writing.question,
    "summary": writing.summary,
    "translation": writing.translation,
}


def predict(
    model: Trained, task: Task, examples: list[Example], config: Prompting, track: Track = iter
) -> pd.DataFrame:
    records = pd.DataFrame(KINDS[task.kind](model, task, examples, config, track))
    repeated = [example for example in examples for _ in range(len(records) // len(examples))]
    table = prediction_table(repeated, [0] * len(repeated)).drop(columns="prediction")
    return table.assign(truncated=False).assign(**records)


def prompted(
    folder: Path,
    context: Context,
    *,
    model: Model,
    task: Task,
    first: int | None,
    stride: float,
    length: int,
    threads: int,
    pretrained: Path,
    data: Path,
) -> None:
    def track(items: Sequence[Any]) -> Iterator[Any]:
        for done, item in enumerate(items):
            context.send(Update(done, len(items)))
            yield item

    network = load_model(model, pretrained / "model.safetensors").to(prepare_device(context, threads, ragged=model))
    trained = Trained(network, Tokenizer(pretrained / "tokenizer"), length)
    table = predict(trained, task, read_examples(data / "test.parquet")[:first], Prompting(stride=stride), track)
    table.to_parquet(folder / "predictions.parquet", index=False)
