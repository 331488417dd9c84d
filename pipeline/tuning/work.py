"""Run a trial's jobs."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from optuna import TrialPruned

from pipeline.common.errors import Diverged
from pipeline.config.folders import plan_folder
from pipeline.config.plans import Plan
from pipeline.config.settings import Compute
from pipeline.training.jobs import Placed
from pipeline.training.progress import Progress
from pipeline.training.workers import Observer, run_jobs, unfinished

MODULES = [f"pipeline.{name}" for name in ("training.pretrain", "evaluation.finetune", "evaluation.perplexity")]


def compute_of(plan: Plan) -> Compute:
    return Compute.model_validate_json((plan_folder(plan.profile) / "compute.json").read_bytes())


def work(plan: Plan, placed: list[Placed], threads: int, observers: Sequence[Observer] = ()) -> dict[int, Path]:
    """Returns each seed's folder. What is pruned or diverges is never resumed, so its checkpoints go."""
    jobs = [each.job for each in placed]
    if waiting := unfinished(jobs):
        progress = Progress("Jobs", len({job.key for job in jobs}), len(waiting))
        try:
            run_jobs(jobs, compute_of(plan), threads, [progress, *observers], MODULES)
        except (TrialPruned, Diverged):
            for job in waiting:
                shutil.rmtree(job.unfinished, ignore_errors=True)
            raise
    return {each.seed: each.job.folder for each in placed}
