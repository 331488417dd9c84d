"""What the evaluators of labelled tasks share: a unit for each row and task, and scores from stored predictions."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from pipeline.common.errors import UserError
from pipeline.config.catalogue.entries import Column, Task
from pipeline.config.plans import EvaluatePlan, EvalUnit
from pipeline.evaluation.base import Evaluator, LoggedValue
from pipeline.evaluation.baselines import BASELINE_PREFIX
from pipeline.evaluation.measurement import Measurement, baseline_scores, scores_of
from pipeline.evaluation.metrics import examples_of, metric_of, score
from pipeline.evaluation.results import Results
from pipeline.evaluation.statistics import Scores, beats
from pipeline.jobs.outcomes import job_keys
from pipeline.jobs.store import non_default

ROWS, LAYERS = "rows", "layers"  # the kinds of unit: a cell of the table, or a point on the curve of layers transferred


class TaskEvaluator(Evaluator):
    task_kinds: tuple[str, ...] = ()  # it evaluates a row's tasks of these kinds
    fits_baselines = False  # whether its job stores the predictions of trivial baselines beside the model's
    uses_transfer = True  # whether `finetune.transfer` says how much of the pretrained model it gets

    def units(self, plan: EvaluatePlan) -> list[EvalUnit]:
        transfers: list[Literal["none"] | int] = ["none", *range(plan.model.layers + 1)]
        units = []
        for name, row in plan.rows.items():
            units += [EvalUnit(evaluator=self.name, kind=ROWS, row=name, task=task) for task in row.tasks]
            for task in row.layer_tasks:
                units += [
                    EvalUnit(evaluator=self.name, kind=LAYERS, row=name, task=task, transfer=transfer)
                    for transfer in transfers
                ]
        return [unit for unit in units if plan.tasks[unit.task].kind in self.task_kinds]

    def fills(self, plan: EvaluatePlan, unit: EvalUnit, column: str) -> bool:
        return column in plan.tasks[unit.task].columns

    def protocol(self, plan: EvaluatePlan, unit: EvalUnit, column: Column, folder: Path, table: pd.DataFrame) -> str:
        """Return in words how one job's predictions were made."""
        raise NotImplementedError

    def subset_note(self, results: Results, run: str, unit: EvalUnit, column: Column, scored: int) -> str:
        """Return in words how a setting cut the task's data down, or "" if all of it was used."""
        return ""

    def scored_on(self, results: Results, unit: EvalUnit, column: Column, scored: int) -> str:
        summary = results.tasks[unit.task]
        return f"{summary.split} (a sample)" if scored < summary.test and not column.subset else summary.split

    def count(self, table: pd.DataFrame, task: Task, column: Column) -> int:
        """Return how many examples, words or bytes a figure rests on."""
        return len(table)

    def baselines(self, column: Column, tables: list[pd.DataFrame], examples: str) -> dict[str, Scores]:
        """Score the trivial baselines that the jobs have stored. `examples` names the set of examples."""
        return baseline_scores(metric_of(column), tables, examples, "prediction")

    def failures(
        self, scores: Scores, tables: list[pd.DataFrame], chance: float, pretrained: bool
    ) -> tuple[list[int], list[int]]:
        """Return the positions of the seeds that collapsed, and of those that stayed at chance while others learnt.

        `scores` and `chance` have been turned so that higher is better.
        """
        varied = np.flatnonzero([table.prediction.nunique() > 1 for table in tables])
        if 0 < len(varied) < len(tables) and beats(scores, varied, chance):
            return [n for n in range(len(tables)) if n not in varied], []
        return [], left_at_chance(scores, chance) if pretrained else []

    def measure(
        self, results: Results, run: str, unit: EvalUnit, column: str, seeds: tuple[int, ...], point: int | None
    ) -> Measurement:
        plan = results.runs[run]
        task = plan.tasks[unit.task]
        spec = task.columns[column]
        folders = [results.folders(run, unit)[seed] for seed in seeds]
        tables = [examples_of(pd.read_parquet(folder / "predictions.parquet"), spec) for folder in folders]
        if point is not None:
            tables = [table[table.step == point] for table in tables]
        first = tables[0]
        if first.group.nunique() < 2:
            raise UserError(f"{column} has one independent example. Raise zero_shot.examples or prompting.first.")

        measured = metric_of(spec)
        scores = scores_of(measured, tables, f"{unit.task} {spec.subset}")
        baselines = self.baselines(spec, tables, f"{unit.task} {spec.subset}")
        has_baselines = all(table.columns.str.startswith(BASELINE_PREFIX).any() for table in tables)
        chance = measured.chance_level(first, task)
        pretrained = not self.uses_transfer or plan.finetune_of(unit).transfer != "none"
        collapsed, failed = self.failures(scores * measured.direction, tables, chance * measured.direction, pretrained)
        on_our_corpus = (pretrained and run in results.trained) or task.probe
        flags = {
            "stand-in": results.tasks[unit.task].differs or (results.rests_on_stand_in(run) and on_our_corpus),
            "probe": task.probe,
            "not-learnt": pretrained and not results.learnt(run),
            "truncated": first.truncated.any(),
            "simplified": "simplified" in first and first.simplified.any(),
            "collapsed": collapsed,
            "failed-seed": failed,
        }
        how = self.protocol(plan, unit, spec, folders[0], first)
        is_constant = "prediction" in first and all(table.prediction.nunique() == 1 for table in tables)
        return Measurement(
            scores=scores,
            metric=measured,
            seeds=list(seeds),
            examples=self.count(first, task, spec),
            protocol=f"{how}; scored on {self.scored_on(results, unit, spec, len(first))}",
            flags=results.seed_flags(run, unit) | {flag for flag, raised in flags.items() if raised},
            jobs=job_keys(folders),
            chance=chance,
            baselines=baselines,
            lacks_baselines=self.fits_baselines and not has_baselines,
            truncated=float(first.truncated.mean()),
            collapsed_seeds=[f"seed {seeds[n]} on {column}" for n in collapsed],
            seeds_at_chance=[f"seed {seeds[n]} on {column}" for n in failed],
            all_seeds_constant=pretrained and is_constant,
            precisions=results.precisions(run, unit, seeds, pretrained),
            subset_note=self.subset_note(results, run, unit, spec, len(first)),
        )

    def logged_values(self, plan: EvaluatePlan, unit: EvalUnit, folder: Path) -> Iterator[LoggedValue]:
        """On the curve of layers transferred, the step is the number of layers, and -1 is none."""
        predictions = pd.read_parquet(folder / "predictions.parquet")
        prefix = "score" if unit.kind == ROWS else unit.kind
        step = -1 if unit.transfer == "none" else unit.transfer or 0
        for name, column in plan.tasks[unit.task].columns.items():
            yield LoggedValue(f"{prefix}/{name}", step, score(predictions, column))


def left_at_chance(scores: Scores, chance: float) -> list[int]:
    """Return the positions of the seeds that are not told apart from chance, if another is. Each is judged alone."""
    learnt = np.array([beats(scores, np.array([n]), chance) for n in range(len(scores.seeds))])
    return np.flatnonzero(~learnt).tolist() if learnt.any() else []


def task_key(task: Task) -> dict[str, Any]:
    """Return what a job's result depends on in a task's entry. Its files count through the checksum of the data."""
    unused: dict[str, Any] = dict.fromkeys(("source", "train", "dev", "test"), True)
    # What is fine-tuned does not follow from the columns, and no job reads a metric's options.
    unused["columns"] = {"__all__": {"options"}} if task.prompted else True
    return non_default(Task, task.model_dump(exclude=unused))
