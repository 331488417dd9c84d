"""The evaluator that scores a pretrained model, as it is, on tasks that are posed as prompts."""

from dataclasses import replace
from pathlib import Path
from typing import get_args

import pandas as pd

from pipeline.common.errors import UserError, one_of, require
from pipeline.config.catalogue import catalogue
from pipeline.config.catalogue.entries import Column, Prompted, Task
from pipeline.config.columns import layout_of, prompted_tasks
from pipeline.config.in_domain import is_in_domain
from pipeline.config.merge import row_finetune
from pipeline.config.plans import EvaluatePlan, EvalUnit
from pipeline.config.settings import Profile
from pipeline.config.sizes import DataSizes
from pipeline.config.validation import require_causal_runs
from pipeline.evaluation.base import Cost, JobRequest, JobSpec
from pipeline.evaluation.cells import Cell
from pipeline.evaluation.measurement import Measurement
from pipeline.evaluation.prompted.protocols import describe_protocol
from pipeline.evaluation.results import Results
from pipeline.evaluation.statistics import Scores
from pipeline.evaluation.task_evaluator import TaskEvaluator, left_at_chance, task_key


class PromptedTasks(TaskEvaluator):
    job = "pipeline.evaluation.prompted.job:prompted"
    task_kinds = get_args(Prompted)
    uses_transfer = False

    def check(self, profile: Profile, name: str) -> None:
        study, key = profile.studies[name], f"studies.{name}"
        prompted = prompted_tasks(study)
        for task_name in study.prompting.first:
            one_of(task_name, prompted, f"A key of {key}.prompting.first", "one of the prompted tasks in this study")
        for task_name in study.prompting.shards:
            divisible = [name for name in prompted if _can_be_divided(catalogue().tasks[name])]
            one_of(task_name, divisible, f"A key of {key}.prompting.shards", "a prompted task of separate examples")
        if not prompted:
            return
        for task_name in prompted:
            task = catalogue().tasks[task_name]
            require(
                task.probe or not profile.pilot,
                f"{key}.tasks",
                f"has {task_name}, which has no training data for a pilot to score. Take it out, or set pilot: false.",
            )
            if clashing := sorted(task.columns.keys() & layout_of(study).perplexities.keys()):
                raise UserError(
                    f"{key}.tasks has {task_name}, but in this paper's tables {clashing[0]} is a corpus. Take it out."
                )
        for row_name, row in study.rows.items():
            require(
                row_finetune(profile, row).transfer == "all",
                f"{key}.rows.{row_name}: finetune.transfer",
                f"must be all, since {prompted[0]} is scored on the pretrained model.",
            )
        require_causal_runs(profile, name)

    def job_spec(self, request: JobRequest) -> JobSpec:
        plan, task = request.plan, request.plan.tasks[request.unit.task]
        settings = {
            "first": plan.prompting.first.get(request.unit.task),
            "length": plan.trained_length,
            "stride": plan.prompting.stride if task.kind == "text" else 1,
        }
        return JobSpec(
            arguments=settings | {"task": task, "data": request.data},
            identity=settings | {"task": task_key(task)},
            shards=plan.prompting.shards.get(request.unit.task, 1),
        )

    def cost(self, plan: EvaluatePlan, unit: EvalUnit, sizes: DataSizes) -> Cost:
        """A generated answer counts as one reading of its prompt."""
        task = plan.tasks[unit.task]
        size = sizes.task(unit.task, task)
        examples = min(size.test, plan.prompting.first.get(unit.task, size.test))
        return Cost(scored=examples * (size.tokens if task.kind == "text" else min(size.tokens, plan.trained_length)))

    def measure(
        self, results: Results, run: str, unit: EvalUnit, column: str, seeds: tuple[int, ...], point: int | None
    ) -> Measurement:
        measurement, plan = super().measure(results, run, unit, column, seeds, point), results.runs[run]
        if is_in_domain(plan.tasks[unit.task], plan.corpus):
            protocol = f"in-domain, not de-tokenised, {measurement.protocol}"
            return replace(measurement, protocol=protocol, flags=measurement.flags | {"in-domain"})
        return measurement

    def protocol(self, plan: EvaluatePlan, unit: EvalUnit, column: Column, folder: Path, table: pd.DataFrame) -> str:
        return describe_protocol(plan.tasks[unit.task], column, table)

    def subset_note(self, results: Results, run: str, unit: EvalUnit, column: Column, scored: int) -> str:
        available = results.tasks[unit.task].test
        return f"scored on {scored:,} of its {available:,} examples" if scored < available else ""

    def scored_on(self, results: Results, unit: EvalUnit, column: Column, scored: int) -> str:
        summary = results.tasks[unit.task]
        return f"{summary.split} (the first {scored:,} of {summary.test:,})" if scored < summary.test else summary.split

    def count(self, table: pd.DataFrame, task: Task, column: Column) -> int:
        if task.kind == "text":
            return int(table.units.sum())
        return int(table.confident.sum()) if column.metric == "confident-exact" else len(table)

    def failures(
        self, scores: Scores, tables: list[pd.DataFrame], chance: float, pretrained: bool
    ) -> tuple[list[int], list[int]]:
        """Nothing is fine-tuned, so no seed can collapse."""
        return [], left_at_chance(scores, chance)

    def notes(self, results: Results, cells: list[Cell]) -> list[str]:
        """Give each column's protocol, row by row where the rows' windows differ."""
        rows_by_protocol: dict[tuple[str, str], list[str]] = {}
        for cell in cells:
            rows_by_protocol.setdefault((cell.column, cell.measurement.protocol), []).append(cell.row)
        notes = []
        for (column, protocol), rows in rows_by_protocol.items():
            in_every_row = len(rows) == sum(cell.column == column for cell in cells)
            notes.append(f"{column}: {protocol}." if in_every_row else f"{column} ({', '.join(rows)}): {protocol}.")
        return notes


def _can_be_divided(task: Task) -> bool:
    """A running text is read as a whole, and the questions of a set are ranked against each other."""
    return task.layout.reader == "wikitext" if task.kind == "text" else task.kind != "question"


EVALUATORS = {"prompted": PromptedTasks}
