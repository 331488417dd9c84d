"""The evaluator that applies a task's zero-shot heuristic to each snapshot of pretraining."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from pipeline.config.catalogue.entries import Column
from pipeline.config.merge import runs_of
from pipeline.config.plans import EvaluatePlan, EvalUnit
from pipeline.config.settings import Profile
from pipeline.config.sizes import DataSizes
from pipeline.config.validation import require_causal_runs
from pipeline.evaluation.base import Cost, JobRequest, JobSpec, LoggedValue
from pipeline.evaluation.finetuning.evaluator import check_can_be_padded
from pipeline.evaluation.metrics import score
from pipeline.evaluation.prompted.protocols import describe_protocol
from pipeline.evaluation.results import Results
from pipeline.evaluation.statistics import Scores
from pipeline.evaluation.task_evaluator import TaskEvaluator, task_key

ZERO_SHOT = "zero-shot"


class ZeroShot(TaskEvaluator):
    job = "pipeline.evaluation.zero_shot.job:zero_shot"
    uses_transfer = False

    def check(self, profile: Profile, name: str) -> None:
        if profile.studies[name].zero_shot.tasks:
            require_causal_runs(profile, name)
            for run_name, run in runs_of(profile, name).items():
                check_can_be_padded(run, f"runs.{run_name}")

    def units(self, plan: EvaluatePlan) -> list[EvalUnit]:
        return [EvalUnit(evaluator=self.name, kind=ZERO_SHOT, task=task) for task in plan.zero_shot.tasks]

    def job_spec(self, request: JobRequest) -> JobSpec:
        task = request.plan.tasks[request.unit.task]
        settings = {"examples": request.plan.zero_shot.examples, "length": request.pretrained.segment_length}
        return JobSpec(settings | {"task": task, "data": request.data}, settings | {"task": task_key(task)})

    def cost(self, plan: EvaluatePlan, unit: EvalUnit, sizes: DataSizes) -> Cost:
        size = sizes.task(unit.task, plan.tasks[unit.task])
        examples = min(size.test, plan.zero_shot.examples or size.test)
        snapshots = 1 if plan.released else sizes.profile.runs[plan.run].pretrain.snapshots + 1
        return Cost(scored=snapshots * examples * 2 * min(size.tokens, plan.trained_length))

    def protocol(self, plan: EvaluatePlan, unit: EvalUnit, column: Column, folder: Path, table: pd.DataFrame) -> str:
        return describe_protocol(plan.tasks[unit.task], column, table)

    def subset_note(self, results: Results, run: str, unit: EvalUnit, column: Column, scored: int) -> str:
        available = results.tasks[unit.task].test
        is_sample = scored < available and not column.subset
        return f"scored on {scored:,} of its {available:,} examples" if is_sample else ""

    def failures(
        self, scores: Scores, tables: list[pd.DataFrame], chance: float, pretrained: bool
    ) -> tuple[list[int], list[int]]:
        """An early snapshot is expected to be at chance, so no seed counts as failed."""
        return [], []

    def logged_values(self, plan: EvaluatePlan, unit: EvalUnit, folder: Path) -> Iterator[LoggedValue]:
        for step, table in pd.read_parquet(folder / "predictions.parquet").groupby("step"):
            for name, column in plan.tasks[unit.task].columns.items():
                yield LoggedValue(f"zero-shot/{name}", int(step), score(table, column))


EVALUATORS = {"zero-shot": ZeroShot}
