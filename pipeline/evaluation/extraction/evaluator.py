"""The evaluator that fine-tunes a model to quote answers from a passage."""

from pathlib import Path

import pandas as pd

from pipeline.config.catalogue.entries import Column
from pipeline.config.plans import EvaluatePlan, EvalUnit
from pipeline.config.settings import FinetuneConfig
from pipeline.config.sizes import DataSizes
from pipeline.evaluation.base import Cost
from pipeline.evaluation.baselines import WORD_OVERLAP
from pipeline.evaluation.baselines.quoting import column_of_scores
from pipeline.evaluation.cells import Cell
from pipeline.evaluation.finetuning.evaluator import Finetuning
from pipeline.evaluation.measurement import scores_of
from pipeline.evaluation.metrics import metric
from pipeline.evaluation.results import Results
from pipeline.evaluation.statistics import Scores


class Extraction(Finetuning):
    job = "pipeline.evaluation.extraction.job:extraction"
    task_kinds = ("extraction",)
    unused_settings = ()

    def cost(self, plan: EvaluatePlan, unit: EvalUnit, sizes: DataSizes) -> Cost:
        config, size = plan.finetune_of(unit), sizes.task(unit.task, plan.tasks[unit.task])
        windows = 1 + 4 * max(0, size.tokens / config.length - 1)  # a window advances by a quarter of its length
        train_windows = windows * min(size.train, config.examples or size.train)
        train_windows = min(train_windows, config.windows or train_windows)
        length = min(size.tokens, config.length)
        return Cost(trained=config.epochs * train_windows * length, scored=size.test * windows * length)

    def protocol(self, plan: EvaluatePlan, unit: EvalUnit, column: Column, folder: Path, table: pd.DataFrame) -> str:
        words = super().protocol(plan, unit, column, folder, table)
        if most := plan.finetune_of(unit).windows:
            words += f" (at most {most} of their windows)"
        if plan.tasks[unit.task].unanswerable:
            chosen_on = "the reported split" if metric(column.metric).tuned_on_test else "held-out training data"
            words += f"; no-answer threshold chosen on {chosen_on}"
        return words

    def baselines(self, column: Column, tables: list[pd.DataFrame], examples: str) -> dict[str, Scores]:
        stored = column_of_scores(column.metric.removesuffix("-on-test"))
        if not all(stored in table for table in tables):
            return {}
        as_a_model = [table.assign(**{column.metric: table[stored]}) for table in tables]
        return {WORD_OVERLAP: scores_of(metric(column.metric), as_a_model, examples)}

    def training_limits(self, config: FinetuneConfig, available: int) -> list[str]:
        limits = super().training_limits(config, available)
        return [*limits, f"at most {config.windows:,} windows"] if config.windows else limits

    def notes(self, results: Results, cells: list[Cell]) -> list[str]:
        tasks = results.tasks_behind(cells)
        abstaining = [name for name, task in tasks.items() if task.unanswerable]
        if not abstaining:
            return []
        notes = [f"{', '.join(abstaining)}: the no-answer threshold is chosen on held-out training data."]
        if on_test := sorted({cell.column for cell in cells if cell.measurement.metric.tuned_on_test}):
            notes.append(
                f"{', '.join(on_test)}: it is chosen on the reported split, as it was for the published figures."
            )
        return notes


EVALUATORS = {"extraction": Extraction}
