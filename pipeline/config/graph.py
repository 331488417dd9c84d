"""dvc.yaml's graph, as the plans give it."""

from collections.abc import Iterable, Mapping

from pipeline.common.errors import one_of, require
from pipeline.config.plans import Plan
from pipeline.config.settings import Frozen

NEEDS = {  # in an order in which they can run
    "download": (),
    "tokenizer": ("download",),
    "tokenize": ("download", "tokenizer"),
    "tasks": ("download",),
    "tune": ("tokenizer", "tokenize"),
    "tune-tasks": ("tune", "tokenizer", "tokenize", "tasks"),
    "pretrain": ("tune", "tokenizer", "tokenize"),
    "evaluate": ("tune", "tune-tasks", "pretrain", "tasks"),
    "report": ("download", "evaluate"),
    "sweep": ("download", "tokenize", "tasks", "evaluate"),
}


def kind_of(stage: str) -> str:
    return stage.partition("@")[0]


def stem_of(stage: str) -> str:
    """Of its plan file."""
    return ".".join(reversed(stage.split("@")))


class Graph:
    def __init__(self, files: Mapping[str, Frozen]) -> None:
        named = {"@".join(reversed(stem.split("."))): plan for stem, plan in files.items() if isinstance(plan, Plan)}
        self.plans = {stage: named[stage] for stage in sorted(named, key=lambda s: list(NEEDS).index(kind_of(s)))}
        self.needs = {stage: [other for other in self.plans if self._needs(stage, other)] for stage in self.plans}

    def _needs(self, stage: str, other: str) -> bool:
        ours, theirs = self.plans[stage], self.plans[other]
        same_run = ours.run == theirs.run or not (ours.run and theirs.run)
        return ours.study == theirs.study and same_run and kind_of(other) in NEEDS[kind_of(stage)]

    def upstream(self, stages: Iterable[str]) -> list[str]:
        """These and all that they need, in an order in which they can run."""
        found = set(stages)
        for stage in reversed(self.plans):
            found.update(self.needs[stage] if stage in found else ())
        return [stage for stage in self.plans if stage in found]

    def downstream(self, stages: Iterable[str]) -> set[str]:
        found = set(stages)
        for stage in self.plans:
            found.update([stage] if found.intersection(self.needs[stage]) else ())
        return found & self.plans.keys()

    def wanted(self, names: Iterable[str]) -> list[str]:
        """The stages for these studies and sweeps; with none named, all."""
        ends = {
            stage.partition("@")[2]: stage for stage in reversed(self.plans) if kind_of(stage) in ("report", "sweep")
        }
        for name in (names := list(names)):
            one_of(name, ends, "The name", "a study or a sweep in params.yaml")
            plan = self.plans[ends[name]]
            require(plan.enabled, name, f"is not enabled under profile {plan.profile}. Set its `enabled: true`.")
        return self.upstream([ends[name] for name in names] or self.plans)
