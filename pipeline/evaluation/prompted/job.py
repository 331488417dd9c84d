"""Score a pretrained model on one of GPT-2's tasks, with no fine-tuning."""

from pathlib import Path

import pandas as pd

from pipeline.common.errors import require
from pipeline.config.catalogue.entries import Task
from pipeline.config.settings import ModelConfig, PromptingConfig
from pipeline.data.tasks.examples import Example, read_examples
from pipeline.data.tokenizers.tokenizer import Tokenizer
from pipeline.evaluation.inference.predictions import prediction_table
from pipeline.evaluation.inference.resuming import MapFunction, ResumingMap, plain_map
from pipeline.evaluation.inference.trained import TrainedModel
from pipeline.evaluation.prompted import generation_tasks, likelihood_tasks
from pipeline.jobs.store import JobContext
from pipeline.models.weights import load_model
from pipeline.training.devices import prepare_device

SCORERS_BY_KIND = {
    "last-word": likelihood_tasks.score_last_words,
    "blank": likelihood_tasks.score_blanks,
    "text": likelihood_tasks.score_texts,
    "dialogue": generation_tasks.score_dialogues,
    "question": generation_tasks.score_questions,
    "summary": generation_tasks.score_summaries,
    "translation": generation_tasks.score_translations,
}


def predict(
    model: TrainedModel,
    task: Task,
    examples: list[Example],
    config: PromptingConfig,
    map_batches: MapFunction = plain_map,
) -> pd.DataFrame:
    """Return the prediction table, with a column for each of the task's scores."""
    records = pd.DataFrame(SCORERS_BY_KIND[task.kind](model, task, examples, config, map_batches))
    records_per_example = len(records) // len(examples)  # A summary task has one record for each system.
    row_examples = [example for example in examples for _ in range(records_per_example)]
    table = prediction_table(row_examples, [0] * len(row_examples)).drop(columns="prediction")
    table["truncated"] = False  # The records of most kinds overwrite this.
    return table.assign(**records)


def prompted(
    folder: Path,
    context: JobContext,
    *,
    model: ModelConfig,
    task: Task,
    first: int | None,
    stride: float,
    length: int,
    threads: int,
    pretrained: Path,
    data: Path,
    shard: tuple[int, int] = (1, 1),
) -> None:
    """Write predictions.parquet for the task's test split, or for its `first` examples.

    With the `shard` (i, n), only the i-th of n consecutive parts of those examples is scored.
    """
    network = load_model(model, pretrained / "model.safetensors").to(
        prepare_device(context, threads, varying_shapes=model)
    )
    trained = TrainedModel(network, Tokenizer(pretrained / "tokenizer"), length)
    examples = read_examples(data / "test.parquet")[:first]
    number, count = shard
    require(count <= len(examples), "prompting.shards", f"asks for {count} shards of only {len(examples)} examples.")
    examples = examples[(number - 1) * len(examples) // count : number * len(examples) // count]
    table = predict(trained, task, examples, PromptingConfig(stride=stride), ResumingMap(folder, context))
    table.to_parquet(folder / "predictions.parquet", index=False)
