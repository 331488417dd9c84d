"""The evaluator that fine-tunes a classifier."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.common.errors import require
from pipeline.common.files import flatten, read_json
from pipeline.config import registry
from pipeline.config.catalogue.entries import Column
from pipeline.config.columns import prompted_tasks
from pipeline.config.merge import row_finetune
from pipeline.config.parts import positions_of
from pipeline.config.plans import EvaluatePlan, EvalUnit
from pipeline.config.settings import FinetuneConfig, Profile, Run
from pipeline.config.sizes import DataSizes
from pipeline.config.validation import check_batch, check_finetuning_fits
from pipeline.evaluation.base import Cost, JobRequest, JobSpec, LoggedValue
from pipeline.evaluation.results import Results
from pipeline.evaluation.task_evaluator import ROWS, TaskEvaluator, task_key
from pipeline.jobs.store import non_default_settings


class Finetuning(TaskEvaluator):
    job = "pipeline.evaluation.finetuning.job:finetune"
    task_kinds: tuple[str, ...] = ("classification", "entailment", "similarity", "choice")
    fits_baselines = True
    unused_settings: tuple[str, ...] = ("windows",)

    def check(self, profile: Profile, name: str) -> None:
        study = profile.studies[name]
        if not set(study.tasks + study.optional_tasks) - set(prompted_tasks(study)):
            return
        for row_name, row in study.rows.items():
            run, key = profile.runs[row.run], f"studies.{name}.rows.{row_name}:"
            _check_settings(run, row_finetune(profile, row), key)
            check_can_be_padded(run, f"runs.{row.run}")

    def job_spec(self, request: JobRequest) -> JobSpec:
        config, task = request.plan.finetune_of(request.unit), request.plan.tasks[request.unit.task]
        return JobSpec(
            arguments={"config": config, "task": task, "seed": request.seed, "data": request.data},
            identity={"finetune": non_default_settings(config), "task": task_key(task), "seed": request.seed},
            trains=True,
        )

    def cost(self, plan: EvaluatePlan, unit: EvalUnit, sizes: DataSizes) -> Cost:
        config, task, family = plan.finetune_of(unit), plan.tasks[unit.task], registry.family(plan.model.family)
        size = sizes.task(unit.task, task)
        sequences = 1.0  # for each example
        if task.kind == "choice":  # a GPT reads the passage once for all choices
            sequences = 1.2 if family.causal and positions_of(plan.model) == "learned" else max(2, len(task.labels))
        elif task.kind == "similarity" and family.causal:
            sequences = 2
        tokens = sequences * min(size.tokens, config.length)
        examples = min(size.train, config.examples or size.train)
        return Cost(trained=config.epochs * examples * tokens, scored=size.test * tokens)

    def protocol(self, plan: EvaluatePlan, unit: EvalUnit, column: Column, folder: Path, table: pd.DataFrame) -> str:
        return f"fine-tuned on {read_json(folder / 'finetuning.json')['examples']} examples"

    def subset_note(self, results: Results, run: str, unit: EvalUnit, column: Column, scored: int) -> str:
        limits = self.training_limits(results.runs[run].finetune_of(unit), results.tasks[unit.task].train)
        return f"fine-tuned on {', and on '.join(limits)}" if limits else ""

    def training_limits(self, config: FinetuneConfig, available: int) -> list[str]:
        if config.examples and config.examples < available:
            return [f"{config.examples:,} of its {available:,} training examples"]
        return []

    def logged_values(self, plan: EvaluatePlan, unit: EvalUnit, folder: Path) -> Iterator[LoggedValue]:
        yield from super().logged_values(plan, unit, folder)
        if unit.kind == ROWS:
            for line in read_json(folder / "finetuning.json")["history"]:
                yield from self.logged_progress(unit, line["step"], line)

    def logged_progress(self, unit: EvalUnit, step: int, metrics: dict[str, float]) -> list[LoggedValue]:
        if unit.kind != ROWS or "loss" not in metrics:
            return []
        return [LoggedValue(f"finetune/{unit.task}/loss", step, metrics["loss"])]

    def logged_settings(self, plan: EvaluatePlan, unit: EvalUnit) -> dict[str, Any]:
        row = plan.rows[unit.row]
        tuned = row.chosen.get(unit.task, {})
        unused = {
            *self.unused_settings,
            *tuned,
            "summary" if registry.family(plan.model.family).causal else "lm_weight",
        }
        values = row.finetune.model_dump()
        values |= {"examples": row.finetune.examples or "all", "windows": row.finetune.windows or "all"}
        used = {name: value for name, value in values.items() if name not in unused}
        return flatten({"finetune": used, "tuned": {unit.task: tuned}})


def _check_settings(run: Run, config: FinetuneConfig, key: str) -> None:
    check_batch(config, f"{key} finetune")
    if registry.family(run.model.family).causal:
        require(config.summary == "last", f"{key} finetune.summary", "must be last for a causal model.")
        longest = run.trained_length
    else:
        require(not config.lm_weight, f"{key} finetune.lm_weight", "must be 0 for a model that sees the next token.")
        longest = run.pretrain.length  # in pretraining, the memory never lies to a token's right
    if not run.released:
        check_finetuning_fits(config, longest, run.model, key)


def check_can_be_padded(run: Run, key: str) -> None:
    require(
        run.model.positions not in registry.POSITIONS_FROM_THE_END and not run.model.adaptive.cutoffs,
        key,
        "has absolute positions that padding would move, or an adaptive softmax, so it cannot run tasks.",
    )


EVALUATORS = {"finetuning": Finetuning}
