"""The evaluator that has an encoder fill gaps in held-out text."""

from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.common.errors import require
from pipeline.config import registry
from pipeline.config.catalogue.entries import Column
from pipeline.config.merge import runs_of
from pipeline.config.plans import EvaluatePlan, EvalUnit
from pipeline.config.settings import Profile
from pipeline.config.sizes import DataSizes
from pipeline.evaluation.base import Cost, JobRequest, JobSpec
from pipeline.evaluation.cells import Cell
from pipeline.evaluation.results import Results
from pipeline.evaluation.task_evaluator import TaskEvaluator, task_key

READS_PER_PASSAGE = 6.75  # one for each token of its three gaps


class Cloze(TaskEvaluator):
    job = "pipeline.evaluation.cloze.job:cloze"
    task_kinds = ("cloze",)

    def check(self, profile: Profile, name: str) -> None:
        if "cloze" not in profile.studies[name].tasks:
            return
        for run_name, run in runs_of(profile, name).items():
            require(
                not registry.family(run.model.family).causal,
                f"runs.{run_name} is of the family {run.model.family},",
                f"which cannot fill a gap. Take cloze out of studies.{name}.tasks.",
            )

    def other_code(self, objective: str) -> list[str]:
        return [registry.target_of("OBJECTIVES", objective)]

    def job_spec(self, request: JobRequest) -> JobSpec:
        config = request.plan.finetune_of(request.unit)
        settings = {"objective": request.pretrained.objective, "transfer": config.transfer, "length": config.length}
        identity = settings | {"task": task_key(request.plan.tasks[request.unit.task])}
        if config.transfer != "all":  # then the seed initialises the other layers
            identity["seed"] = request.seed
        return JobSpec(settings | {"seed": request.seed, "data": request.data}, identity)

    def cost(self, plan: EvaluatePlan, unit: EvalUnit, sizes: DataSizes) -> Cost:
        size = sizes.task(unit.task, plan.tasks[unit.task])
        return Cost(scored=size.test * READS_PER_PASSAGE * min(size.tokens, plan.finetune_of(unit).length))

    def protocol(self, plan: EvaluatePlan, unit: EvalUnit, column: Column, folder: Path, table: pd.DataFrame) -> str:
        return "gaps filled from the left, with no memory"

    def notes(self, results: Results, cells: list[Cell]) -> list[str]:
        rows = "every row" if len(results.trained) == len(results.runs) else "every row that was pretrained here"
        return [
            f"cloze: the same gaps for {rows}, of one token or of two to five, with no fine-tuning and no memory. "
            "That is nearer to the pretraining of a row without memory, or with single targets."
        ]

    def logged_settings(self, plan: EvaluatePlan, unit: EvalUnit) -> dict[str, Any]:
        config = plan.rows[unit.row].finetune
        return {"finetune.length": config.length, "finetune.transfer": config.transfer}


EVALUATORS = {"cloze": Cloze}
