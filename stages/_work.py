"""Run a stage's jobs, with progress bars and MLflow looking on."""

import sys
from pathlib import Path

from pipeline.config.plans import EvaluatePlan
from pipeline.config.settings import Compute
from pipeline.tracking.live import tracking
from pipeline.training.jobs import Placed, why_not_resumed
from pipeline.training.progress import Progress
from pipeline.training.workers import run_jobs, unfinished


def work(title: str, placed: list[Placed], plans: Path, plan: EvaluatePlan) -> None:
    """No stage depends on compute.json, which says only how to work."""
    compute = Compute.model_validate_json((plans / "compute.json").read_bytes())
    jobs = [each.job for each in placed]
    for reason in filter(None, map(why_not_resumed, jobs)):
        print(reason, file=sys.stderr)
    progress = Progress(title, len({job.key for job in jobs}), len(unfinished(jobs)))
    timed = [each.job for each in placed if each.part.kind == "speed"]  # with nothing beside them, not even MLflow
    run_jobs(timed, compute.model_copy(update={"workers": 1}), plan.threads, [progress])
    with tracking(plan, placed) as tracker:
        run_jobs(jobs, compute, plan.threads, [progress, tracker])
