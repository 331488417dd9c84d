"""The jobs of a workspace's runs. As a command it prints their keys: python -m tests.planning.stored_jobs"""

import json

from pipeline.config.plans import PretrainPlan
from pipeline.evaluation.jobs_of_plan import evaluation_jobs
from pipeline.planning.planner import make_plans
from pipeline.training.jobs_of_plan import pretraining_jobs


def jobs_of(run, plans):
    """Yield a run's pretraining, and then its evaluations. The caller must have finished the first by then."""
    (pretraining,) = pretraining_jobs(plans[f"pretrain@{run}"])
    yield pretraining
    plan = plans[f"evaluate@{run}"]
    yield from evaluation_jobs(plan, {pretraining.seed: pretraining.job.folder}, plan.folders.work / "tasks")


def keys_of_pretrained_runs():
    plans = make_plans().graph.plans
    keys = []
    for plan in plans.values():
        if isinstance(plan, PretrainPlan):
            (pretraining,) = pretraining_jobs(plan)
            if pretraining.job.done:
                keys += [output.job.key for output in jobs_of(plan.run, plans)]
    return keys


if __name__ == "__main__":
    print(json.dumps(keys_of_pretrained_runs()))
