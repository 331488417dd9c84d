"""The work that stale stages have left to do: tokens by their pace, and bytes on disk."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from pipeline.common.hashing import digest
from pipeline.config.cost import training_flops
from pipeline.config.graph import Graph, kind_of
from pipeline.config.parts import finetune_of, parts_of
from pipeline.config.plans import EvaluatePlan, PretrainPlan, SweepPlan, TunePlan, TuneTasksPlan
from pipeline.config.settings import Profile
from pipeline.config.sweeps import point_of
from pipeline.launch.loads import Loader, Loads, Work
from pipeline.training.planned import pretraining_jobs

RESULT_BYTES, RELEASED_BYTES = 1e5, 1.5e9
COPIES = 2  # an output, and DVC's cache


class Tally:
    def __init__(
        self, graph: Graph, profile: Profile, stale: set[str], parameters: Callable[[str, int], tuple[int, int]]
    ) -> None:
        self.graph, self.profile, self.stale, self.parameters = graph, profile, stale, parameters
        self.tokens: dict[tuple[str, Work], float] = defaultdict(float)  # by the run or sweep that it is for
        self.bytes, self.megabytes = 0.0, 0.0  # to write, and of corpora to prepare
        self.seen = {  # equal work is done once: a sweep's point may be a run
            self._trained(plan, seed)
            for stage, plan in graph.plans.items()
            if isinstance(plan, PretrainPlan) and stage not in stale
            for seed in plan.seeds
        }

    def about(self, plan: PretrainPlan) -> dict[str, Any]:
        """A released model's size is not known before it is read."""
        config, counts = plan.pretrain, self._count(plan)
        sizes = {"tokens": config.steps * config.batch * config.length, "parameters": counts[0]}
        sizes["flops"] = training_flops(plan.model, config, counts[1])
        return {"name": plan.run, "seeds": len(plan.seeds)} | (dict.fromkeys(sizes, 0) if plan.released else sizes)

    def _count(self, plan: PretrainPlan) -> tuple[int, int]:
        loads = Loader(self.profile, plan.study).pretraining(plan)
        return self.parameters(loads[0][0].model, loads[0][0].vocabulary) if loads else (0, 0)

    def add(self, stage: str) -> None:
        plan, owner = self.graph.plans[stage], stage.partition("@")[2]
        if kind_of(stage) == "tokenize" and plan.enabled:
            self.megabytes += (megabytes := Loader(self.profile, plan.study).corpus["megabytes"])
            self.bytes += 1e6 * megabytes * (0.4 + COPIES * 1.6)  # the download; the text, and its tokens
        elif isinstance(plan, PretrainPlan):
            self._pretrain(owner, plan)
        elif isinstance(plan, EvaluatePlan):
            self._evaluate(owner, self.graph.plans[f"pretrain@{owner}"], plan)
        elif isinstance(plan, TuneTasksPlan) and plan.trials:
            self._pretrain(owner, plan.pretraining)
            self._evaluate(owner, plan.pretraining, plan.evaluation, plan.trials)
        elif isinstance(plan, TunePlan) and plan.trials:
            self._pretrain(owner, plan.pretraining, plan.trials)
        elif isinstance(plan, SweepPlan):
            run = plan.sweep.run if isinstance(plan.sweep.run, str) else plan.sweep.run[0]
            for changes in plan.points or [{}]:  # each trial of a search counts as its run
                point, times = point_of(plan, {"run": run} | changes), 1 if plan.points else plan.sweep.trials
                self._pretrain(stage, point.pretraining, times)
                self._evaluate(stage, point.pretraining, point.evaluation, times)

    def _trained(self, plan: PretrainPlan, seed: int) -> str:
        return digest(plan.model_dump(include={"study", "model", "pretrain", "released"}), 0 if plan.released else seed)

    def _take(self, owner: str, key: str, loads: Loads, size: float, times: int) -> None:
        if key not in self.seen or times > 1:
            self.seen.add(key)
            self.bytes += times * size
            for work, tokens in loads:
                self.tokens[owner, work] += times * tokens

    def _pretrain(self, owner: str, plan: PretrainPlan, times: int = 1) -> None:
        """Where its inputs stand, the store says which seeds are done."""
        inputs = [f"tokenize@{plan.study}", *[f"tune@{plan.run}"] * plan.tuned]
        known = not self.stale.intersection(inputs) and (plan.folders / "tokens").exists()
        done = {each.seed for each in pretraining_jobs(plan) if each.job.folder.exists()} if known else set()
        size = RELEASED_BYTES if plan.released else 4 * self._count(plan)[0] * (plan.pretrain.snapshots + 1) * COPIES
        for seed in set(plan.seeds) - done:
            self._take(
                owner, self._trained(plan, seed), Loader(self.profile, plan.study).pretraining(plan), size, times
            )

    def _evaluate(self, owner: str, pretraining: Any, plan: EvaluatePlan, times: int = 1) -> None:
        for part in parts_of(plan):
            loads = Loader(self.profile, plan.study).evaluation(plan, part, pretraining.pretrain.snapshots)
            settings: Any = finetune_of(plan, part).model_dump() if part.task and part.row else part.kind
            if part.kind in ("perplexity", "context"):
                settings = part.kind, plan.rows[part.row].model_dump(include={"scoring", "lengths", "contexts"})
            for seed in plan.seeds:
                own = seed if any(work.kind == "finetune" for work, _ in loads) else 0
                key = digest(self._trained(pretraining, seed), own, part.task, settings, loads)
                self._take(owner, key, loads, RESULT_BYTES * COPIES, times)
