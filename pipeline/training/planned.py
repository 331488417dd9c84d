"""The jobs that a pretraining plan asks for."""

from pipeline.common.files import read_json, user_path
from pipeline.common.hashing import folder_digest
from pipeline.config.folders import anchor
from pipeline.config.plans import PRETRAINING, PretrainPlan
from pipeline.config.registry import RELEASED
from pipeline.training.jobs import Job, Placed


def pretraining_jobs(plan: PretrainPlan) -> list[Placed]:
    if plan.released:
        return _released_jobs(plan)
    plan = with_tuned(plan)
    inputs = {name: (plan.folders / name).resolve() for name in ("tokenizer", "tokens")}
    identity = plan.model_dump(include={"model", "pretrain", "threads", "code"})
    identity |= {name: folder_digest(folder) for name, folder in inputs.items()}
    arguments = {"model": plan.model, "config": plan.pretrain, "threads": plan.threads, **inputs}
    return [
        Placed(
            Job(
                f"{plan.profile} {plan.run} seed {seed}",
                "pipeline.training.pretrain:pretrain",
                arguments | {"seed": seed},
                identity | {"seed": seed},
            ),
            seed,
            PRETRAINING,
        )
        for seed in plan.seeds
    ]


def _released_jobs(plan: PretrainPlan) -> list[Placed]:
    """One job for all seeds, which then differ in fine-tuning alone."""
    folder = anchor() / user_path(plan.released)
    arguments = {"name": str(folder) if folder.exists() else plan.released, "family": plan.model.family}
    identity = plan.model_dump(include={"released", "fingerprint", "code"}) | {"family": plan.model.family}
    return [Placed(Job(plan.run, RELEASED, arguments, identity), seed, PRETRAINING) for seed in plan.seeds]


def with_tuned(plan: PretrainPlan) -> PretrainPlan:
    """With the winners of the `tune` stage."""
    if not plan.tuned:
        return plan
    chosen = read_json(plan.folders.tuned(plan.run, "pretrain"))["chosen"]
    return plan.model_copy(update={"pretrain": plan.pretrain.model_copy(update=chosen), "tuned": False})
