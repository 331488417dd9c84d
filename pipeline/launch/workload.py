"""The jobs that some stages have to do, with the tokens of each, as nearly as is known before any data is read."""

from collections.abc import Container
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pipeline.common.hashing import digest
from pipeline.config import registry
from pipeline.config.plans import EvaluatePlan, Plan, PretrainPlan, RowPlan, SweepPlan
from pipeline.config.settings import ModelConfig, PretrainConfig, ZeroShotConfig
from pipeline.config.sizes import DataSizes, known_sizes
from pipeline.config.window import NUM_SPECIAL_TOKENS
from pipeline.evaluation.base import Cost, evaluator, units_of
from pipeline.evaluation.jobs_of_plan import evaluation_jobs, with_inputs_read
from pipeline.jobs.activity import group_of
from pipeline.jobs.outcomes import divergence
from pipeline.planning.planner import Planned
from pipeline.planning.sweeps import point_of
from pipeline.planning.tuning import TUNING_SEEDS
from pipeline.training.jobs_of_plan import PRETRAIN_JOB, RELEASED_JOB, pretraining_jobs

SCORING_SHARE = 1 / 3  # a forward pass, as a share of a training step


class Shape(NamedTuple):
    """A model and a batch shape. All the jobs of one run are taken to go at the speed of its pretraining step."""

    model_json: str  # as JSON, so that it can be a key
    pretrain_json: str
    vocabulary: int

    @property
    def model(self) -> ModelConfig:
        return ModelConfig.model_validate_json(self.model_json)

    @property
    def pretrain(self) -> PretrainConfig:
        return PretrainConfig.model_validate_json(self.pretrain_json)


class Workload(NamedTuple):
    """One job."""

    key: str  # equal work has one key, and is done once
    group: str  # as `activity.group_of` names it
    shape: Shape
    cost: Cost
    snapshots: int = 0  # copies of the weights that it stores
    shards: int = 1


def _released_shape(name: str) -> Shape:
    """A released model's shape is not known before it has been read. One that sizes.yaml lacks counts as the first."""
    known = known_sizes()["released"]
    settings = dict(known.get(name.partition("@")[0], next(iter(known.values()))))
    vocabulary, model = settings.pop("vocabulary"), ModelConfig(**settings)
    return Shape(model.model_dump_json(), PretrainConfig(batch=1, length=model.context).model_dump_json(), vocabulary)


def shape_of(plan: PretrainPlan, sizes: DataSizes) -> Shape:
    if plan.released:
        return _released_shape(plan.released)
    bear_on_speed = {"objective", "batch", "accumulate", "length", "loss", "k", "reuse", "bidirectional"}
    bear_on_speed |= {"optimizer", "options"}
    special_tokens = 0 if registry.family(plan.model.family).causal else NUM_SPECIAL_TOKENS
    pretrain = plan.pretrain.model_dump_json(include=bear_on_speed)
    return Shape(plan.model.model_dump_json(), pretrain, sizes.vocabulary + special_tokens)


def sizes_of(planned: Planned, plan: Plan) -> DataSizes:
    """Return the sizes of a study's data, as the tokenizer of the plan's run cuts it."""
    study, run = planned.profile.studies[plan.study], planned.profile.runs.get(plan.run)
    if run and run.has_own_tokenizer:
        study = study.model_copy(update={"tokenizer": run.tokenizer})
    return DataSizes(planned.profile, study)


def stage_workloads(planned: Planned, stale: list[str]) -> dict[str, list[Workload]]:
    """Return the jobs of each stale stage, without those that are done, or that an earlier stale stage has."""
    seen: set[str] = set()
    for stage, plan in planned.graph.plans.items():
        if isinstance(plan, PretrainPlan):
            for pretraining, evaluation in _scales(planned, plan.run):
                if stage not in stale:
                    seen |= {_model_key(pretraining, seed) for seed in plan.seeds}
                if f"evaluate@{plan.run}" in stale and f"tokenize@{plan.study}" not in stale:
                    with_tasks = f"tasks@{plan.study}" not in stale
                    seen |= _keys_in_store(pretraining, evaluation, sizes_of(planned, plan), with_tasks)
    workloads = {}
    for stage in stale:
        distinct = {work.key: work for work in workloads_of(planned, stage) if work.key not in seen}
        seen |= distinct.keys()
        workloads[stage] = list(distinct.values())
    return workloads


def every_workload(planned: Planned, stages: list[str]) -> list[Workload]:
    return list({work.key: work for stage in stages for work in workloads_of(planned, stage)}.values())


def _scales(planned: Planned, run: str) -> list[tuple[PretrainPlan, EvaluatePlan]]:
    pretraining, evaluation = (planned.graph.plans[f"{kind}@{run}"] for kind in ("pretrain", "evaluate"))
    assert isinstance(pretraining, PretrainPlan) and isinstance(evaluation, EvaluatePlan)
    return list(zip(pretraining.at_every_scale(), evaluation.at_every_scale(), strict=True))


def _keys_in_store(pretraining: PretrainPlan, plan: EvaluatePlan, sizes: DataSizes, with_tasks: bool) -> set[str]:
    """Return the keys of a run's workloads that are done. Those that rest on tuning are not known."""
    if pretraining.tuning or not all(map(Path.exists, plan.folders.training_data(plan.own_data).values())):
        return set()
    models = {output.seed: output.job.folder for output in pretraining_jobs(pretraining) if output.job.done}
    keys = {_model_key(pretraining, seed) for seed in models}
    tasks = plan.folders.work / "tasks"
    if with_tasks and tasks.exists() and not plan.tuning and not all(map(divergence, models.values())):
        outputs = evaluation_jobs(with_inputs_read(plan, models), models, tasks)
        paths = {output.unit.path(output.seed) for output in outputs}
        done = paths - {output.unit.path(output.seed) for output in outputs if not output.job.done}
        keys |= {work.key for work in evaluation_work(pretraining, plan, sizes, done)}
    return keys


def pretraining_trials(plan: PretrainPlan, sizes: DataSizes) -> list[Workload]:
    one_seed = plan.model_copy(update={"seeds": TUNING_SEEDS[:1]})
    return _repeated(pretraining_work(one_seed, sizes), plan.tuning.trials if plan.tuning else 0)


def workloads_of(planned: Planned, stage: str) -> list[Workload]:
    plan = planned.graph.plans[stage]
    workloads: list[Workload] = []
    if isinstance(plan, PretrainPlan | EvaluatePlan):
        sizes = sizes_of(planned, plan)
        for pretraining, evaluation in _scales(planned, plan.run):
            if isinstance(plan, PretrainPlan):
                workloads += pretraining_work(pretraining, sizes) + pretraining_trials(pretraining, sizes)
            else:
                workloads += evaluation_work(pretraining, evaluation, sizes) + finetuning_trials(evaluation, sizes)
    if not isinstance(plan, SweepPlan):
        return workloads
    for changes in plan.points or [{"run": plan.first_run}]:  # each trial of a search counts as its run
        point = point_of(plan, changes)
        sizes = sizes_of(planned, point.pretraining)
        workloads += pretraining_work(point.pretraining, sizes) + evaluation_work(
            point.pretraining, point.evaluation, sizes
        )
    return workloads if plan.points else _repeated(workloads, plan.sweep.trials)


def _repeated(workloads: list[Workload], trials: int) -> list[Workload]:
    return [work._replace(key=f"{work.key}, trial {n}") for n in range(trials) for work in workloads]


def _model_key(plan: PretrainPlan, seed: int) -> str:
    return digest(
        plan.model_dump(include={"study", "model", "pretrain", "released", "own_data"}), 0 if plan.released else seed
    )


def pretraining_work(plan: PretrainPlan, sizes: DataSizes) -> list[Workload]:
    config = plan.pretrain
    if plan.released:
        return [
            Workload(
                _model_key(plan, 0), group_of(plan.place, RELEASED_JOB), shape_of(plan, sizes), Cost(), snapshots=1
            )
        ]
    per_step, snapshots = config.batch * config.length, config.snapshots + 1
    cost = Cost(trained=config.steps * per_step, scored=snapshots * config.valid_batches * per_step)
    group, shape = group_of(plan.place, PRETRAIN_JOB), shape_of(plan, sizes)
    return [Workload(_model_key(plan, seed), group, shape, cost, snapshots) for seed in plan.seeds]


def evaluation_work(
    pretraining: PretrainPlan, plan: EvaluatePlan, sizes: DataSizes, places: Container[Path] | None = None
) -> list[Workload]:
    """With `places`, only the results that have one of these paths count."""
    shape = shape_of(pretraining, sizes)
    if plan.released:
        sizes = replace(sizes, released=True)
        plan = plan.model_copy(update={"model": shape.model, "trained_length": shape.model.context})
    workloads = []
    for unit in units_of(plan):
        cost = evaluator(unit.evaluator).cost(plan, unit, sizes)
        settings = {}
        if unit.row and unit.task:
            settings = plan.finetune_of(unit).model_dump()
        elif unit.row:
            settings = plan.rows[unit.row].model_dump(include={"scoring", "lengths"})
        for seed in plan.seeds:
            if places is not None and unit.path(seed) not in places:
                continue
            key = digest(
                _model_key(pretraining, seed), seed if cost.trained else 0, unit.evaluator, unit.task, settings, cost
            )
            group = group_of(plan.place, evaluator(unit.evaluator).job)
            workloads.append(Workload(key, group, shape, cost, shards=plan.prompting.shards.get(unit.task, 1)))
    return workloads


def finetuning_trials(plan: EvaluatePlan, sizes: DataSizes) -> list[Workload]:
    if not plan.tuning:
        return []
    tuned = plan.tuning.tasks
    rows = {
        name: RowPlan(finetune=row.finetune, tasks=[task for task in row.tasks if task in tuned])
        for name, row in plan.rows.items()
    }
    trial = plan.model_copy(update={"rows": rows, "seeds": TUNING_SEEDS, "zero_shot": ZeroShotConfig(), "columns": []})
    model = [] if "pretrain" in plan.tuned else pretraining_work(plan.tuning.pretraining, sizes)
    return model + _repeated(evaluation_work(plan.tuning.pretraining, trial, sizes), plan.tuning.trials)
