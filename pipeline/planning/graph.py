"""The graph of dvc.yaml's stages, built from their plans."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pipeline.common.errors import one_of, require
from pipeline.config.folders import plan_folder
from pipeline.config.plans import EvaluatePlan, Plan, PretrainPlan

# The kinds of stage that each kind needs, in an order in which they can run
NEEDS = {
    "download": (),
    "tokenizer": ("download",),
    "tokenize": ("download", "tokenizer"),
    "tasks": ("download",),
    "pretrain": ("tokenizer", "tokenize"),
    "evaluate": ("tokenizer", "tokenize", "tasks", "pretrain"),
    "report": ("download", "evaluate"),
    "sweep": ("download", "tokenize", "tasks", "evaluate"),
}
DATA_STAGES = ("download", "tokenizer", "tokenize", "tasks")


def kind_of(stage: str) -> str:
    """Return "pretrain" for `pretrain@txl`."""
    return stage.partition("@")[0]


def plan_file(profile: str, stage: str) -> Path:
    """Return a stage's plan file. That of `pretrain@txl` is txl.pretrain.json."""
    kind, _, name = stage.partition("@")
    return plan_folder(profile) / f"{name}.{kind}.json"


class Graph:
    def __init__(self, plans: dict[str, Plan]) -> None:
        """`plans` holds each stage's plan by its name in DVC, such as `pretrain@txl`."""
        order = list(NEEDS)
        self.plans = {stage: plans[stage] for stage in sorted(plans, key=lambda stage: order.index(kind_of(stage)))}
        self.needs = {stage: [other for other in self.plans if self._needs(stage, other)] for stage in self.plans}

    def stored(self, stage: str) -> Any:
        """Return a stage's plan as the stage reads it from its file, where 6 and 6.0 are one value."""
        plan = self.plans[stage]
        return type(plan).model_validate_json(plan.model_dump_json())

    def scales_of(self, run: str) -> list[tuple[PretrainPlan, EvaluatePlan]]:
        """Return the stored plans of an enabled run's two stages at each of its scales, smallest first."""
        pretraining, evaluation = self.stored(f"pretrain@{run}"), self.stored(f"evaluate@{run}")
        return list(zip(pretraining.at_every_scale(), evaluation.at_every_scale(), strict=True))

    def _needs(self, stage: str, other: str) -> bool:
        plan, other_plan = self.plans[stage], self.plans[other]
        of_different_runs = plan.run and other_plan.run and plan.run != other_plan.run
        return plan.study == other_plan.study and not of_different_runs and kind_of(other) in NEEDS[kind_of(stage)]

    def upstream(self, stages: Iterable[str]) -> list[str]:
        """Return these stages and all that they need, in an order in which they can run."""
        needed = set(stages)
        for stage in reversed(self.plans):
            if stage in needed:
                needed.update(self.needs[stage])
        return [stage for stage in self.plans if stage in needed]

    def downstream(self, stages: Iterable[str]) -> set[str]:
        """Return these stages and all that need them."""
        affected = set(stages) & self.plans.keys()
        for stage in self.plans:
            if affected.intersection(self.needs[stage]):
                affected.add(stage)
        return affected

    def stages_for(self, names: list[str]) -> list[str]:
        """Return the stages that these studies and sweeps need. With no names, return all."""
        last_stage: dict[str, str] = {}
        for kind in ("sweep", "report"):  # a study comes before a sweep of the same name
            last_stage |= {stage.partition("@")[2]: stage for stage in self.plans if kind_of(stage) == kind}
        for name in names:
            one_of(name, last_stage, "The name", "a study or a sweep in params.yaml")
            plan = self.plans[last_stage[name]]
            require(plan.enabled, name, f"is not enabled under profile {plan.profile}. Set its `enabled: true`.")
        return self.upstream([last_stage[name] for name in names] or self.plans)
