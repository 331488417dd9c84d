"""One zero-shot task for any model, outside the pipeline."""

from dataclasses import dataclass
from functools import partial

import pandas as pd
from tqdm import tqdm

from pipeline.common.errors import one_of, require
from pipeline.config.catalogue import catalogue
from pipeline.config.catalogue.entries import Task
from pipeline.config.columns import optional_files, source_of
from pipeline.config.settings import Prompting
from pipeline.data.examples import Example, sample
from pipeline.data.sources import fetch
from pipeline.data.tasks import read_task
from pipeline.evaluation.prompted import predict
from pipeline.evaluation.trained import Trained
from pipeline.evaluation.zero_shot import guess
from pipeline.models import onednn
from pipeline.reporting.metrics import score
from pipeline.reporting.protocols import protocol_of


@dataclass(frozen=True)
class Evaluation:
    examples: int
    metrics: dict[str, float]  # by the names of a report's columns
    protocols: dict[str, str]
    stand_in: bool  # the files differ from the published set
    truncated: float  # the share of the examples that were cut to fit
    lossless: bool | None  # of a text or a last word: if not, the tokenizer simplified it
    predictions: pd.DataFrame


@dataclass(frozen=True)
class Benchmark:
    task: Task
    splits: dict[str, list[Example]]
    stand_in: bool

    @classmethod
    def read(cls, name: str) -> "Benchmark":
        tasks = {key: t for key, t in catalogue().tasks.items() if t.source and (t.prompted or t.heuristic)}
        one_of(name, tasks, "The task", "a zero-shot task with files of its own")
        task = tasks[name].model_copy(update={"train": []}) if tasks[name].prompted else tasks[name]
        splits, about = read_task(task, fetch(source_of([task], task.source), optional_files([task])))
        return cls(task, splits, bool(about["differs"]))

    def evaluate(self, model: Trained, limit: int | None = None, stride: float = 1) -> Evaluation:
        """`limit` takes the first examples; of a task of GPT-1, which may be sorted by label, a fixed sample."""
        model.require_causal()
        require(limit is None or limit >= 1, "The limit", "must be 1 or more.")
        require(0 < stride <= 1, "The stride", "is a share of the window: above 0, and at most 1.")
        slides = self.task.kind == "text" and not model.network.config.memory
        require(slides or stride == 1, "The stride", "has an effect only on a text, and with no memory. Leave it out.")
        with onednn.using(onednn.suits_ragged(model.network.config.width)):
            if self.task.prompted:
                test, bar = self.splits["test"][:limit], partial(tqdm, disable=None, leave=False)
                table = predict(model, self.task, test, Prompting(stride=stride), bar)
            else:
                test = sample(self.splits["test"], limit, 0)
                train = sample(self.splits["train"], limit and 20 + limit, 0)
                table = guess(model.network, model.tokenizer, model.length, self.task, test, train)
        columns = {n: c for n, c in self.task.columns.items() if not c.subset or c.subset in set(table.subset)}
        return Evaluation(
            examples=len(test),
            metrics={name: score(table, column) for name, column in columns.items()},
            protocols={name: protocol_of(self.task, column, table) for name, column in columns.items()},
            stand_in=self.stand_in,
            truncated=float(table.truncated.mean()),
            lossless=not table.simplified.any() if "simplified" in table else None,
            predictions=table,
        )
