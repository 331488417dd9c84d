"""Have Slurm fill the job store. DVC and MLflow stay on the machine that submits.

A Slurm job is named after its work. So the queue and the job's own folder tell any later command all about it.
"""

import os
import subprocess
import sys
import threading
import time
from collections import defaultdict
from typing import TextIO

from pipeline.common.errors import UserError, require
from pipeline.common.files import fresh_folder
from pipeline.jobs.pool import Cancelled
from pipeline.jobs.store import diverged_seeds
from pipeline.launch.node import SlurmJob
from pipeline.launch.run_jobs import stored_models
from pipeline.planning.planner import Planned
from pipeline.training.jobs_of_plan import pretraining_jobs
from pipeline.tuning.stored import is_tuned, pretraining_tuning

POLL_SECONDS = 5
LATE_SECONDS = 60  # a shared file system may show a file so long after another machine wrote it
WARNING_SECONDS = 900  # before the time limit, to write a checkpoint in; at most a quarter of the limit


class Cluster:
    def __init__(self, planned: Planned, terminal: TextIO) -> None:
        self.graph, self.terminal = planned.graph, terminal
        self.settings, self.threads = planned.profile.compute.slurm, planned.profile.threads
        self.lock, self.leaving = threading.Lock(), threading.Event()
        self.queue: dict[str, str] = {}  # each job's id, by its name
        self.queue_read_at = -float("inf")
        self.submitted: set[str] = set()
        self.pretraining_locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        storage = os.environ.get("LM_ABLATE_STORAGE") or planned.profile.compute.storage
        problem = "is SQLite, which several nodes must not write. Use a journal file or a database server."
        require(not storage.startswith("sqlite"), "Optuna's storage", problem)

    def fill_search(self, stage: str, workers: int = 1) -> None:
        """Have the trials of a sweep or a tuning done, by so many Slurm jobs."""
        jobs = [SlurmJob.of(self.graph, "join", stage, number) for number in range(1, workers + 1)]
        self._await([job for job in jobs if not job.done])

    def fill_run(self, run: str) -> None:
        """Have a run tuned. Then submit one Slurm job for each seed, which pretrains and evaluates it at each scale."""
        stage, scales = f"evaluate@{run}", self.graph.scales_of(run)
        pretraining, evaluation = scales[-1]
        if not all(is_tuned(*plans) for plans in scales):
            self.fill_search(stage if evaluation.tuning else f"pretrain@{run}")
        tuned = [(plan, pretraining_tuning(plan, None)) for plan, _ in scales]
        ranks = self.settings.nodes * max(1, self.settings.gpus)
        seeds = pretraining.seeds[:1] if pretraining.released else pretraining.seeds
        outputs = [pretraining_jobs(plan.with_settings(tuning.chosen)) for plan, tuning in tuned]
        with self.pretraining_locks[outputs[-1][0].job.key]:  # of two runs that share it, one waits here, not on GPUs
            trained = set(seeds).intersection(*(stored_models(plan, tuning) for plan, tuning in tuned))
            jobs = [SlurmJob.of(self.graph, "train", stage, seed, ranks) for seed in seeds]
            self._await([job for job in jobs if not job.done or job.number not in trained])
        for of_scale in outputs:
            diverged_seeds(of_scale)

    def leave(self) -> None:
        """Stop waiting, and say which jobs go on."""
        self.leaving.set()
        ids = [number for name, number in self.queue.items() if name in self.submitted]
        words = (
            f"Slurm's jobs go on. To end them: scancel {' '.join(ids)}" if ids else "No job of ours is in the queue."
        )
        print(words, file=self.terminal)

    def _await(self, jobs: list[SlurmJob]) -> None:
        last_seen = dict.fromkeys(jobs, time.monotonic())
        for job in jobs:
            self._submit(job)
        failures = []
        while last_seen:
            if self.leaving.wait(POLL_SECONDS):
                raise Cancelled
            queue = self._queued()
            for job in list(last_seen):
                if job.name in queue:
                    last_seen[job] = time.monotonic()
                elif job.done or job.error or time.monotonic() - last_seen[job] > LATE_SECONDS:
                    del last_seen[job]
                    print(f"{job.label}: {'done' if job.done else 'failed'}", file=sys.stderr)
                    if not job.done:
                        cause = job.error or "it ended with no result, as when it is cancelled or short of memory."
                        failures.append(f"{job.label}: {cause} Slurm's log is in {job.folder}.")
        if failures:
            raise UserError(failures[0])

    def _queued(self) -> dict[str, str]:
        """All waiting threads share one answer. While the controller gives none, the last one stands."""
        with self.lock:
            if time.monotonic() - self.queue_read_at >= POLL_SECONDS:
                command = ["squeue", "--me", "--noheader", "--format=%i %j"]
                answer = subprocess.run(command, capture_output=True, text=True)
                has_answered = self.queue_read_at > -float("inf")
                require(has_answered or not answer.returncode, "Slurm does not answer:", answer.stderr.strip())
                if not answer.returncode:
                    self.queue = {line.partition(" ")[2]: line.split()[0] for line in answer.stdout.splitlines()}
                self.queue_read_at = time.monotonic()
            return self.queue

    def _submit(self, job: SlurmJob) -> None:
        import submitit

        if self.leaving.is_set():
            raise Cancelled
        self.submitted.add(job.name)
        if job.name in self._queued():
            print(f"{job.label}: is in the queue already", file=sys.stderr)
            return
        settings = self.settings
        ranks_per_node = max(1, settings.gpus) if job.command == "train" else 1
        executor = submitit.SlurmExecutor(fresh_folder(job.folder))
        executor.update_parameters(
            job_name=job.name,
            partition=settings.partition or None,
            account=settings.account or None,
            nodes=settings.nodes if job.command == "train" else 1,
            ntasks_per_node=ranks_per_node,
            gpus_per_node=settings.gpus or None,
            cpus_per_task=(settings.cpus or self.threads) * max(1, settings.gpus) // ranks_per_node,
            mem=f"{settings.memory_gb}G" if settings.memory_gb else None,
            time=settings.minutes,
            signal_delay_s=min(WARNING_SECONDS, settings.minutes * 15),
            setup=settings.setup,
            stderr_to_stdout=True,
            srun_args=["--kill-on-bad-exit"],
            additional_parameters={"requeue": True, **settings.options},
        )
        with self.lock:
            try:
                self.queue[job.name] = executor.submit(job).job_id
            except submitit.core.utils.FailedJobError as error:
                cause = " ".join(str(error).split())
                raise UserError(f"Slurm refuses the job ({cause}). Check compute.slurm.") from None
            print(f"{job.label}: is Slurm's job {self.queue[job.name]}", file=sys.stderr)
