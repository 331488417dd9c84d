"""Evaluate any loaded model on one zero-shot task, outside the pipeline. `api.evaluate` calls this."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from tqdm import tqdm

from pipeline.common.errors import UserError, one_of, require
from pipeline.config.catalogue import catalogue
from pipeline.config.catalogue.entries import Task
from pipeline.config.columns import optional_files, source_of
from pipeline.config.settings import PromptingConfig
from pipeline.data.io.downloads import fetch
from pipeline.data.tasks.build import read_task
from pipeline.data.tasks.examples import Example, sample
from pipeline.evaluation.inference.trained import TrainedModel
from pipeline.evaluation.metrics import score
from pipeline.evaluation.prompted.job import predict
from pipeline.evaluation.prompted.protocols import describe_protocol
from pipeline.evaluation.zero_shot.job import predict_zero_shot
from pipeline.models.kernels import onednn

# With a limit, a heuristic that fits a threshold gets this many more training examples than test examples.
EXTRA_TRAINING_EXAMPLES = 20


@dataclass(frozen=True)
class Evaluation:
    """The result of one model on one task."""

    examples: int
    metrics: dict[str, float]  # The keys are the names of a report's columns.
    protocols: dict[str, str]  # How each metric was measured, in words.
    stand_in: bool  # Whether the task's files differ from the published set.
    truncated: float  # The share of the examples that were cut to fit the model's window.
    lossless: bool | None  # False if the tokenizer simplified a scored text or last word. None for other tasks.
    predictions: pd.DataFrame


@dataclass(frozen=True)
class Benchmark:
    """A zero-shot task with its examples."""

    task: Task
    splits: dict[str, list[Example]]
    stand_in: bool  # Whether the task's files differ from the published set.

    @classmethod
    def read(cls, name: str) -> "Benchmark":
        """Fetch the files of a task in the catalogue, and read its examples."""
        zero_shot_tasks = {
            task_name: task
            for task_name, task in catalogue().tasks.items()
            if task.source and (task.prompted or task.heuristic)
        }
        one_of(name, zero_shot_tasks, "The task", "a zero-shot task with files of its own")
        task = zero_shot_tasks[name]
        if task.prompted:  # It needs no training split, so none is fetched.
            task = task.model_copy(update={"train": []})
        splits, metadata = read_task(task, fetch(source_of([task], task.source), optional_files([task])))
        return cls(task, splits, bool(metadata["differs"]))

    def evaluate(self, model: TrainedModel, limit: int | None = None, stride: float = 1) -> Evaluation:
        """Score the model on the test split, or on at most `limit` of its examples."""
        model.require_causal()
        require(limit is None or limit >= 1, "The limit", "must be 1 or more.")
        require(0 < stride <= 1, "The stride", "is a share of the window: above 0, and at most 1.")
        uses_sliding_window = self.task.kind == "text" and not model.network.config.memory
        if stride != 1 and not uses_sliding_window:
            raise UserError("The stride has an effect only on a text, and with no memory. Leave it out.")

        with onednn.using(onednn.is_faster_on_varying_shapes(model.network.config.width)):
            if self.task.prompted:
                test = self.splits["test"][:limit]
                table = predict(model, self.task, test, PromptingConfig(stride=stride), _map_with_progress_bar)
            else:  # GPT-1's tasks may be sorted by label, so the limit takes a fixed sample, not the first examples.
                test = sample(self.splits["test"], limit, 0)
                train_limit = None if limit is None else limit + EXTRA_TRAINING_EXAMPLES
                train = sample(self.splits["train"], train_limit, 0)
                table = predict_zero_shot(model.network, model.tokenizer, model.length, self.task, test, train)

        subsets = set(table.subset)
        columns = {
            name: column for name, column in self.task.columns.items() if not column.subset or column.subset in subsets
        }
        return Evaluation(
            examples=len(test),
            metrics={name: score(table, column) for name, column in columns.items()},
            protocols={name: describe_protocol(self.task, column, table) for name, column in columns.items()},
            stand_in=self.stand_in,
            truncated=float(table.truncated.mean()),
            lossless=not table.simplified.any() if "simplified" in table else None,
            predictions=table,
        )


def _map_with_progress_bar(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    return [function(item) for item in tqdm(items, disable=None, leave=False)]
