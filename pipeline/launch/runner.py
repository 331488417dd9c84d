"""Bring stale stages up to date: the data, then the runs, and then the sweeps and the reports.

DVC runs one stage at a time, on one core. So while the workers fill the job store, the main thread has DVC prepare the
data of later studies, record the runs that have ended, and make the reports.
"""

import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from threading import Lock

from pipeline.config.plans import SweepPlan
from pipeline.evaluation.base import evaluator, units_of
from pipeline.jobs.activity import mark_stage
from pipeline.jobs.placement import worker_layout
from pipeline.jobs.pool import Cancelled, Pool
from pipeline.jobs.worker import start_fork_server
from pipeline.launch import dvc
from pipeline.launch.log import LOG
from pipeline.launch.run_jobs import PretrainedRun, evaluate_run, pretrain_run
from pipeline.launch.slurm import Cluster
from pipeline.measurements.recorder import Recorder
from pipeline.planning.graph import DATA_STAGES, kind_of
from pipeline.planning.planner import Planned
from pipeline.planning.staleness import stale_stages
from pipeline.training.jobs_of_plan import PRETRAIN_JOB

SECONDS_BETWEEN_RECORDINGS = 120  # DVC takes seconds to start, so it records several runs at a time


class Runner:
    def __init__(self, planned: Planned, stale: list[str], at_once: int | None, cluster: Cluster | None) -> None:
        self.planned, self.cluster = planned, cluster
        self.pending = list(stale)  # in an order in which they can run
        self.changing_pending = Lock()
        self.errors: list[str] = []
        compute, threads = planned.profile.compute, planned.profile.threads
        # One more than fills the workers, so that the next run's jobs are waiting when a run ends.
        enough = len(stale) + 1 if cluster else 2 + worker_layout(compute, threads).workers // planned.profile.seeds
        self.at_once = at_once or enough

    def bring_up_to_date(self) -> list[str]:
        """Return a message for each failure. A failure stops only the stages that need what failed."""
        if self._enabled(self._pending("evaluate")) and not self.cluster:
            start_fork_server(PRETRAIN_JOB)  # It imports torch while the first data is prepared.
        with self._workers() as (threads, pool):
            runs = {}
            for studies in self._studies_in_turn():
                self._record(self._pending(*DATA_STAGES, of=studies))
                self._restore(self._pending("pretrain", of=studies))
                self._restore(self._pending("evaluate", of=studies))
                for stage in self._enabled(self._pending("evaluate", of=studies)):
                    runs[stage] = threads.submit(self._fill_run, stage, pool)
            if not self.cluster:
                self._record(self._switched_off_runs())
            self._record_as_they_end(runs, SECONDS_BETWEEN_RECORDINGS)
        self._record(self._pending("pretrain", "evaluate"))

        with self._workers() as (threads, pool):
            sweeps = {
                stage: threads.submit(self._fill_sweep, stage, pool) for stage in self._enabled(self._pending("sweep"))
            }
            if sweeps and not self.cluster:
                self._record(self._pending("report"))
            # A sweep's stage takes much longer than DVC's start, so none should be left for the end.
            self._record_as_they_end(sweeps, seconds_between=0)
        self._record(self._pending("report", "sweep"))
        return self.errors

    def _studies_in_turn(self) -> list[set[str]]:
        """Return the first study that has jobs to do, so that those can start early, and then all the others."""
        plans = self.planned.graph.plans
        first = {plans[stage].study for stage in self._enabled(self._pending("evaluate"))[:1]}
        others = {plans[stage].study for stage in self.pending} - first
        return [first | others] if self.cluster else [first, others]

    def _pending(self, *kinds: str, of: set[str] | None = None) -> list[str]:
        """Return the pending stages of these kinds, of all studies or of some."""
        plans = self.planned.graph.plans
        return [stage for stage in self.pending if kind_of(stage) in kinds and (of is None or plans[stage].study in of)]

    def _enabled(self, stages: list[str]) -> list[str]:
        return [stage for stage in stages if self.planned.graph.plans[stage].enabled]

    def _switched_off_runs(self) -> list[str]:
        """Return the stages of runs that have no work and wait for none. DVC can record them beside the jobs."""
        stages = self._pending("pretrain", "evaluate")
        waiting = self.planned.graph.downstream(self._enabled(stages))
        return [stage for stage in stages if stage not in waiting]

    def _drop(self, stages: set[str]) -> None:
        with self.changing_pending:
            self.pending = [stage for stage in self.pending if stage not in stages]

    def _give_up(self, stage: str, error: str) -> None:
        self.errors.append(error)
        blocked = self.planned.graph.downstream([stage])
        for other in blocked:
            mark_stage(other, "ended")
        self._drop(blocked)

    def _record(self, stages: list[str]) -> None:
        """Have DVC run these stages. Where the store has been filled, they only link their jobs."""
        if not dvc.repro(stages):
            still_stale = stale_stages(self.planned.graph, stages)
            for stage in stages:
                if stage in still_stale and stage in self.pending:
                    self._give_up(stage, f"The stage {stage} failed. {LOG} says why.")
        self._drop(set(stages))

    def _restore(self, stages: list[str]) -> None:
        """Record the stages that DVC has in its run cache, so that their jobs are not done again for the store."""
        if ready := [stage for stage in stages if set(self.planned.graph.needs[stage]).isdisjoint(self.pending)]:
            self._record(dvc.restore_from_run_cache(ready))

    @contextmanager
    def _workers(self) -> Iterator[tuple[ThreadPoolExecutor, Pool]]:
        """Yield the threads that each work on a run or a sweep, and the pool that does their jobs."""
        profile = self.planned.profile
        # The pool is closed first, which ends the threads.
        with ThreadPoolExecutor(self.at_once) as threads, Pool(profile.compute, profile.threads) as pool:
            try:
                yield threads, pool
            except BaseException:
                threads.shutdown(wait=False, cancel_futures=True)
                if self.cluster:
                    self.cluster.leave()
                raise

    def _record_as_they_end(self, futures: dict[str, Future[None]], seconds_between: float) -> None:
        """Wait for these stages to be filled, and have DVC record them, at least `seconds_between` apart.

        The caller records the last ones, and those that need a quiet machine.
        """
        filled, last_recording = [], time.monotonic()
        stages = {future: stage for stage, future in futures.items()}
        for future in as_completed(stages):
            stage = stages[future]
            try:
                future.result()
            except Exception as error:  # such as a fault in a plugin, which must not stop the other runs
                self._give_up(stage, str(error))
            if not self._measures_time(stage):
                filled.append(stage)
            is_due = time.monotonic() - last_recording >= seconds_between
            if is_due and not self.cluster and not all(other.done() for other in futures.values()):
                ready = self.planned.graph.upstream(set(filled).intersection(self.pending))
                self._record([other for other in ready if other in self.pending])
                last_recording = time.monotonic()

    def _measures_time(self, stage: str) -> bool:
        if kind_of(stage) != "evaluate":
            return False
        plans = self.planned.graph.stored(stage).at_every_scale()
        return any(evaluator(unit.evaluator).runs_alone for plan in plans for unit in units_of(plan))

    def _fill_run(self, evaluate_stage: str, pool: Pool) -> None:
        run = self.planned.graph.plans[evaluate_stage].run
        pretrain_stage, scales = f"pretrain@{run}", self.planned.graph.scales_of(run)
        recorder = Recorder.of_plan(scales[0][0], is_current=True)
        try:
            if pretrain_stage not in self.pending:
                models = [PretrainedRun.from_output(pretraining) for pretraining, _ in scales]
            elif self.cluster and not scales[0][0].released:  # a released model is fetched here: a node may be offline
                self.cluster.fill_run(run)
                return
            else:
                models = [pretrain_run(pretraining, evaluation, pool, recorder) for pretraining, evaluation in scales]
        except Exception as error:
            self._give_up(pretrain_stage, str(error))
            return
        mark_stage(pretrain_stage, "filled")
        if self.cluster:
            self.cluster.fill_run(run)
            return
        for (_, evaluation), pretrained in zip(scales, models, strict=True):
            # What measures time is left to the stage, which has the machine to itself.
            evaluate_run(evaluation, pretrained, pool, recorder, exclusive_machine=False)

    def _fill_sweep(self, stage: str, pool: Pool) -> None:
        from pipeline.tuning.sweep import search  # here, because it imports Optuna

        plan: SweepPlan = self.planned.graph.stored(stage)
        if self.cluster:
            self.cluster.fill_search(stage, workers=len(plan.points) or 1)
        else:
            with suppress(Cancelled):
                search(plan, pool, Recorder.of_plan(plan, is_current=True))
        mark_stage(stage, "filled")
