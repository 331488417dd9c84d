"""Have a stage's jobs done by Slurm. They only fill the store: DVC and MLflow stay on the machine that submits.

A Slurm job is named by its work, so the queue and its own folder say all that is known of it, to any later command.
"""

import os
import subprocess
import threading
import time

from pipeline.common.errors import UserError, require
from pipeline.common.files import fresh_folder
from pipeline.config.graph import Graph, kind_of
from pipeline.config.plans import EvaluatePlan, PretrainPlan, SweepPlan, TunePlan
from pipeline.config.settings import Profile
from pipeline.launch.calls import Calls, Stopped
from pipeline.launch.node import Order
from pipeline.training.planned import pretraining_jobs

POLL_SECONDS = 5
LATE_SECONDS = 60  # a shared file system may show a file so long after another machine wrote it
WARNING_SECONDS = 900  # before the time limit, to write a checkpoint in; at most a quarter of it


class Cluster:
    def __init__(self, graph: Graph, profile: Profile, calls: Calls) -> None:
        self.graph, self.settings, self.threads, self.calls = graph, profile.compute.slurm, profile.threads, calls
        self.lock, self.asked = threading.Lock(), -float("inf")
        self.queue: dict[str, str] = {}  # name: id
        self.ours: set[str] = set()
        self.turns: dict[str, threading.Lock] = {}
        storage = os.environ.get("LM_ABLATE_STORAGE") or profile.compute.storage
        problem = "is SQLite, which several nodes must not write. Use a journal file or a database server."
        require(not storage.startswith("sqlite"), "Optuna's storage", problem)

    def takes(self, stage: str) -> bool:
        """Not what downloads: a node may have no network."""
        plan = self.graph.plans[stage]
        if isinstance(plan, TunePlan):
            return plan.trials > 0
        return isinstance(plan, EvaluatePlan | SweepPlan) or (isinstance(plan, PretrainPlan) and not plan.released)

    def _orders(self, stage: str) -> list[Order]:
        """One for each seed of a run, to pretrain and evaluate; one for each point of a grid; else one."""
        plan = self.graph.plans[stage]
        if isinstance(plan, PretrainPlan | EvaluatePlan):
            seeds = plan.seeds[:1] if plan.released else plan.seeds
            ranks = self.settings.nodes * max(1, self.settings.gpus)
            return [Order.of(self.graph, f"evaluate@{plan.run}", seed, ranks) for seed in seeds]
        count = len(plan.points) if isinstance(plan, SweepPlan) else 0
        return [Order.of(self.graph, stage, n + 1, 1) for n in range(count or 1)]

    def fill(self, stage: str) -> None:
        """Of two runs with the same pretraining, one waits here and not on its GPUs."""
        plan = self.graph.plans[stage]
        jobs = {each.seed: each.job for each in pretraining_jobs(plan)} if isinstance(plan, PretrainPlan) else {}
        with self.turns.setdefault(min((job.key for job in jobs.values()), default=stage), threading.Lock()):
            lacking = {seed for seed, job in jobs.items() if not job.folder.exists()}
            self._await([order for order in self._orders(stage) if not order.done or order.number in lacking])

    def _await(self, orders: list[Order]) -> None:
        waiting = dict.fromkeys(orders, time.monotonic())
        for order in waiting:
            self._submit(order)
        failures = []
        while waiting:
            if self.calls.stopping.wait(POLL_SECONDS):
                raise Stopped
            queue = self._queued()
            for order, seen in list(waiting.items()):
                if order.name in queue:
                    waiting[order] = time.monotonic()
                elif order.done or order.error or time.monotonic() - seen > LATE_SECONDS:
                    del waiting[order]
                    cause = order.error or "it ended with no result, as when it is cancelled or short of memory."
                    failures += [] if order.done else [f"{order.label}: {cause} Slurm's log is in {order.folder}."]
                    self.calls.say(f"{order.label}: {'done' if order.done else 'failed'}")
        if failures:
            raise UserError(failures[0])

    def _queued(self) -> dict[str, str]:
        """All who wait share one answer. While the controller gives none, the last one stands."""
        with self.lock:
            if time.monotonic() - self.asked >= POLL_SECONDS:
                done = subprocess.run(
                    ["squeue", "--me", "--noheader", "--format=%i %j"], capture_output=True, text=True
                )
                known = self.asked > -float("inf")
                require(known or not done.returncode, "Slurm does not answer:", done.stderr.strip())
                if not done.returncode:
                    self.queue = {line.partition(" ")[2]: line.split()[0] for line in done.stdout.splitlines()}
                self.asked = time.monotonic()
            return self.queue

    def _submit(self, order: Order) -> None:
        import submitit

        self.ours.add(order.name)
        if order.name in self._queued():
            self.calls.say(f"{order.label}: is in the queue already")
            return
        asked, together = self.settings, kind_of(order.stage) == "evaluate"
        nodes, each = (asked.nodes, max(1, asked.gpus)) if together else (1, 1)
        executor = submitit.SlurmExecutor(fresh_folder(order.folder))
        executor.update_parameters(
            job_name=order.name,
            partition=asked.partition or None,
            account=asked.account or None,
            nodes=nodes,
            ntasks_per_node=each,
            gpus_per_node=asked.gpus or None,
            cpus_per_task=(asked.cpus or self.threads) * max(1, asked.gpus) // each,
            mem=f"{asked.memory_gb}G" if asked.memory_gb else None,
            time=asked.minutes,
            signal_delay_s=min(WARNING_SECONDS, asked.minutes * 15),
            setup=asked.setup,
            stderr_to_stdout=True,
            srun_args=["--kill-on-bad-exit"],
            additional_parameters={"requeue": True, **asked.options},
        )
        with self.lock:
            try:
                self.queue[order.name] = executor.submit(order).job_id
            except submitit.core.utils.FailedJobError as error:
                cause = " ".join(str(error).split())
                raise UserError(f"Slurm refuses the job ({cause}). Check compute.slurm.") from None
            self.calls.say(f"{order.label}: is Slurm's job {self.queue[order.name]}")

    def farewell(self) -> str:
        ids = [number for name, number in self.queue.items() if name in self.ours]
        return f"Slurm's jobs go on. To end them: scancel {' '.join(ids)}" if ids else "No job of ours is in the queue."
