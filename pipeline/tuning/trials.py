"""Run the jobs of one trial."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from optuna import TrialPruned

from pipeline.jobs.pool import JobRunner, Observer, Pool
from pipeline.jobs.progress import Progress
from pipeline.jobs.store import JobOutput, diverged_seeds, missing_jobs


def run_trial(runner: JobRunner, outputs: list[JobOutput], observers: Sequence[Observer] = ()) -> dict[int, Path]:
    """Return each seed's folder. Raise Diverged if no seed finished."""
    jobs = [output.job for output in outputs]
    if waiting := missing_jobs(jobs):
        if isinstance(runner, Pool):
            observers = [Progress("Jobs", len({job.key for job in jobs}), len(waiting)), *observers]
        try:
            runner.run(jobs, observers)
        except TrialPruned:  # it is never resumed, so its checkpoints can go
            for job in waiting:
                shutil.rmtree(job.work_folder, ignore_errors=True)
            raise
    diverged_seeds(outputs)
    return {output.seed: output.job.folder for output in outputs}
