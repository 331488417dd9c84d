"""Fine-tune and score every row, task and seed of a run that the store lacks."""

from pathlib import Path

from pipeline.common.files import fresh_folder
from pipeline.config.folders import building
from pipeline.config.plans import EvaluatePlan
from pipeline.evaluation.planned import evaluation_jobs, settled, write_results
from stages._run import launch, read_plan
from stages._work import work


def main(path: Path) -> None:
    plan = read_plan(path, EvaluatePlan)
    folder = plan.folders / "results" / plan.run
    if not isinstance(plan, EvaluatePlan):
        fresh_folder(folder)
        return
    models = {seed: plan.folders / "models" / plan.run / f"seed-{seed}" for seed in plan.seeds}
    plan = settled(plan, models[plan.seeds[0]])
    placed = evaluation_jobs(plan, models, plan.folders / "tasks")
    work(f"Evaluating {plan.run}", placed, path.parent, plan)
    with building(folder) as results:
        write_results(plan, models, placed, results)


if __name__ == "__main__":
    launch(main)
