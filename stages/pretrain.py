"""Pretrain every seed of a run that the store lacks."""

from pathlib import Path

from pipeline.common.files import fresh_folder, link_tree, user_path
from pipeline.common.hashing import folder_digest
from pipeline.config.folders import anchor
from pipeline.config.plans import PRETRAINING, EvaluatePlan, PretrainPlan
from pipeline.config.registry import RELEASED
from pipeline.tracking.live import Placed
from pipeline.training.jobs import Job
from stages._run import launch, read_plan
from stages._work import work


def pretraining_jobs(plan: PretrainPlan) -> list[Placed]:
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


def released_jobs(plan: PretrainPlan) -> list[Placed]:
    """One job for all seeds, which then differ in fine-tuning alone."""
    folder = anchor() / user_path(plan.released)
    arguments = {"name": str(folder) if folder.exists() else plan.released, "family": plan.model.family}
    identity = plan.model_dump(include={"released", "fingerprint", "code"}) | {"family": plan.model.family}
    return [Placed(Job(plan.run, RELEASED, arguments, identity), seed, PRETRAINING) for seed in plan.seeds]


def main(path: Path) -> None:
    plan = read_plan(path, PretrainPlan)
    placed = (released_jobs if plan.released else pretraining_jobs)(plan) if isinstance(plan, PretrainPlan) else []
    if placed:
        rows = EvaluatePlan.read(path.with_name(f"{plan.run}.evaluate.json"))  # for MLflow alone, so no dependency
        work(f"Pretraining {plan.run}", placed, path.parent, rows)
    folder = fresh_folder(plan.folders / "models" / plan.run)
    for each in placed:
        link_tree(each.job.folder, folder / f"seed-{each.seed}")


if __name__ == "__main__":
    launch(main)
