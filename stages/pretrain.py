"""Pretrain every seed of a run that the store lacks."""

from pathlib import Path

from pipeline.common.files import fresh_folder, link_tree
from pipeline.common.hashing import folder_digest
from pipeline.config.plans import PRETRAINING, PretrainPlan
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


def main(path: Path) -> None:
    plan = read_plan(path, PretrainPlan)
    placed = pretraining_jobs(plan) if isinstance(plan, PretrainPlan) else []
    if placed:
        work(f"Pretraining {plan.run}", placed, path.parent, plan.run)
    folder = fresh_folder(plan.folders / "models" / plan.run)
    for each in placed:
        link_tree(each.job.folder, folder / f"seed-{each.seed}")


if __name__ == "__main__":
    launch(main)
