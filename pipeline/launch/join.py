"""`lm-ablate join`: work on the trials of a sweep or a tuning. It fills the store, and writes no stage's outputs."""

from pipeline.common.errors import one_of, require
from pipeline.config.plans import EvaluatePlan, PretrainPlan, SweepPlan
from pipeline.jobs.pool import Pool
from pipeline.planning.graph import kind_of, plan_file
from pipeline.planning.planner import make_plans
from pipeline.tuning.stored import finetuning_tuning, pretraining_tuning
from pipeline.tuning.sweep import search


def join(stage: str) -> int:
    """Return the number of trials, once all have ended."""
    planned = make_plans()
    stages = [name for name in planned.graph.plans if kind_of(name) in ("sweep", "pretrain", "evaluate")]
    one_of(stage, stages, "The stage", "a sweep, or the `pretrain` or `evaluate` stage of a tuned run")
    path, plan = plan_file(planned.name, stage), planned.graph.plans[stage]
    require(path.exists(), str(path), "is missing. `dvc repro plan` writes it.")
    require(isinstance(plan, SweepPlan) or getattr(plan, "tuning", None), stage, "has no trials in this profile.")
    with Pool(planned.profile.compute, planned.profile.threads) as pool:
        if isinstance(plan, SweepPlan):
            return search(SweepPlan.read(path), pool).count
        pretraining = PretrainPlan.read(plan_file(planned.name, f"pretrain@{plan.run}"))
        tunings = [pretraining_tuning(of_scale, pool) for of_scale in pretraining.at_every_scale()]
        if isinstance(plan, EvaluatePlan):
            scales = zip(EvaluatePlan.read(path).at_every_scale(), tunings, strict=True)
            tunings = [finetuning_tuning(of_scale, tuning, pool) for of_scale, tuning in scales]
    return sum(record.count for tuning in tunings for record in tuning.searches)
