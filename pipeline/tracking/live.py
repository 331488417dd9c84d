"""Tell MLflow of a run's jobs while they run.

A background thread of the pool's own process does all of it, so a slow or dead server never holds up or fails a
worker. An MLflow run is RUNNING while it is worked on, SCHEDULED while some of its jobs are still to come, and
FINISHED only with all of its scores.
"""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from queue import SimpleQueue

from pipeline.config.folders import is_rehearsal
from pipeline.config.plans import PRETRAINING, EvaluatePlan
from pipeline.evaluation.base import LoggedValue
from pipeline.evaluation.jobs_of_plan import Models
from pipeline.jobs.outcomes import JobRecord, divergence
from pipeline.jobs.pool import Cancelled
from pipeline.jobs.store import WHOLE, Job, JobOutput, ProgressUpdate
from pipeline.tracking.client import Client, RunLog, first_line, warn
from pipeline.tracking.entries import average_values, progress_values, result_values, run_entry
from pipeline.tracking.models import stored_model

FLUSH_SECONDS = 5.0
PATIENCE_SECONDS = 60.0  # for the last flush

RowSeed = tuple[str, int]  # MLflow has one run for each


class Tracker:
    """An observer of a pool. `models` holds each seed's pretrained folder, if the jobs are evaluations."""

    def __init__(self, plan: EvaluatePlan, outputs: list[JobOutput], models: Models) -> None:
        self.plan, self.models = plan, models
        self.events: SimpleQueue[tuple[str, ProgressUpdate | None]] = SimpleQueue()
        self.ending = threading.Event()
        self.status_if_open = "FAILED"  # for the runs that still lack jobs when the thread ends
        self.outputs_of_job: dict[str, list[tuple[RowSeed, JobOutput]]] = defaultdict(list)
        self.outputs_of_run: dict[RowSeed, list[JobOutput]] = defaultdict(list)
        # A shard has no score of its own. Rows that have shards are logged whole, when the report is made.
        sharded_rows = {output.unit.row for output in outputs if output.shard != WHOLE}
        for output in outputs:
            for row in set(plan.rows_with(output.unit)) - sharded_rows:
                self.outputs_of_job[output.job.key].append(((row, output.seed), output))
                self.outputs_of_run[row, output.seed].append(output)
        self.awaited = {run: {output.job.key for output in of_run} for run, of_run in self.outputs_of_run.items()}
        self.logs: dict[RowSeed, RunLog | None] = {}
        for job in {output.job.key: output.job for output in outputs}.values():
            if job.done:
                self.finished(job)

    def updated(self, job: Job, update: ProgressUpdate) -> None:
        self.events.put((job.key, update))

    def finished(self, job: Job) -> None:
        self.events.put((job.key, None))

    def serve(self) -> None:
        if is_rehearsal():
            return
        try:
            self.client = Client()
            self.client.close_abandoned(self.plan.study)
            while not self.ending.wait(FLUSH_SECONDS):
                self._flush()
            self._flush()
            for log in filter(None, self.logs.values()):
                log.close(self.status_if_open)
        except Exception as error:
            warn(first_line(error))

    def _flush(self) -> None:
        values: dict[RowSeed, list[LoggedValue]] = defaultdict(list)
        for _ in range(self.events.qsize()):
            key, update = self.events.get()
            for run, output in self.outputs_of_job[key]:
                if not self._log(run):
                    continue
                if update:
                    values[run] += progress_values(output.unit, update.step, update.metrics)
                else:
                    values[run] += result_values(self.plan, output.unit, output.job.folder)
                    self.awaited[run].discard(key)
        for run, new in values.items():
            if log := self.logs[run]:
                log.log(new)
                if not self.awaited[run]:
                    log.log(average_values(self.plan, log.latest.values()))
                    diverged = max(divergence(output.job.folder) for output in self.outputs_of_run[run])
                    log.close("FINISHED" if self.models else "SCHEDULED", diverged=diverged)
                    self.logs[run] = None

    def _log(self, run: RowSeed) -> RunLog | None:
        """Return a run's log, which is opened when it is first needed, or None once there is nothing more to say."""
        if run not in self.logs:
            row, seed = run
            jobs = [output.job for output in self.outputs_of_run[run]]
            if self.models:
                record, model = JobRecord.read(self.models[seed]), stored_model(self.models[seed], self.models[seed])
                keys = [job.record.key for job in jobs]
            else:
                record, model, keys = jobs[0].record, jobs[0].folder, []
            log = self.logs[run] = self.client.open(run_entry(self.plan, row, seed, record, model, keys))
            if log and self.models and row in self.plan.rows_with(PRETRAINING):
                log.log(result_values(self.plan, PRETRAINING, self.models[seed]))
        return self.logs[run]


@contextmanager
def tracking(plan: EvaluatePlan, outputs: list[JobOutput], models: Models) -> Iterator[Tracker]:
    tracker = Tracker(plan, outputs, models)
    thread = threading.Thread(target=tracker.serve, daemon=True)
    thread.start()
    try:
        yield tracker
        tracker.status_if_open = "SCHEDULED"
    except (KeyboardInterrupt, Cancelled):
        tracker.status_if_open = "KILLED"
        raise
    finally:
        tracker.ending.set()
        thread.join(PATIENCE_SECONDS)
        if thread.is_alive():
            warn("it does not answer")
