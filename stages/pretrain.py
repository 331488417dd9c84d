"""Pretrain every seed of a run that the store lacks."""

from pathlib import Path

from pipeline.common.files import link_tree
from pipeline.config.folders import building
from pipeline.config.plans import EvaluatePlan, PretrainPlan
from pipeline.training.planned import pretraining_jobs
from stages._run import launch, read_plan
from stages._work import work


def main(path: Path) -> None:
    plan = read_plan(path, PretrainPlan)
    placed = pretraining_jobs(plan) if isinstance(plan, PretrainPlan) else []
    if placed:
        rows = EvaluatePlan.read(path.with_name(f"{plan.run}.evaluate.json"))  # for MLflow alone, so no dependency
        work(f"Pretraining {plan.run}", placed, path.parent, rows)
    with building(plan.folders / "models" / plan.run) as folder:
        for each in placed:
            link_tree(each.job.folder, folder / f"seed-{each.seed}")


if __name__ == "__main__":
    launch(main)
