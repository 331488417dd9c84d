"""The evaluator that records an encoder's attention weights on two of the cloze passages."""

from collections.abc import Iterator
from pathlib import Path

from pipeline.common.errors import one_of, require
from pipeline.config.plans import EvaluatePlan, EvalUnit
from pipeline.config.settings import Profile
from pipeline.config.sizes import DataSizes
from pipeline.evaluation.base import Cost, Evaluator, JobRequest, JobSpec, LoggedValue
from pipeline.evaluation.task_evaluator import task_key


class AttentionMaps(Evaluator):
    job = "pipeline.evaluation.attention_maps.job:attention_maps"

    def check(self, profile: Profile, name: str) -> None:
        study, key = profile.studies[name], f"studies.{name}.attention_maps"
        for row in study.attention_maps:
            one_of(row, study.rows, f"An entry of {key}", "an enabled row")
            require("cloze" in study.tasks, key, "draws on the cloze passages. Add cloze to `tasks`.")

    def units(self, plan: EvaluatePlan) -> list[EvalUnit]:
        return [attention_unit(name) for name, row in plan.rows.items() if row.attention]

    def job_spec(self, request: JobRequest) -> JobSpec:
        settings = {"length": request.plan.finetune_of(request.unit).length}
        task = request.plan.tasks[request.unit.task]
        return JobSpec(settings | {"data": request.data}, settings | {"task": task_key(task)})

    def cost(self, plan: EvaluatePlan, unit: EvalUnit, sizes: DataSizes) -> Cost:
        return Cost()

    def logged_values(self, plan: EvaluatePlan, unit: EvalUnit, folder: Path) -> Iterator[LoggedValue]:
        return iter(())


def attention_unit(row: str) -> EvalUnit:
    return EvalUnit(evaluator="attention-maps", kind="attention", row=row, task="cloze")


EVALUATORS = {"attention-maps": AttentionMaps}
