"""Tell MLflow of a stage's jobs while they run.

One background thread of the stage's own process does all of it, so a slow or dead server never holds up or
fails a worker. A run is RUNNING while it is worked on, SCHEDULED between pretraining and fine-tuning, and
FINISHED only with all of its scores.
"""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from queue import SimpleQueue

from pipeline.common.files import read_json
from pipeline.config.plans import PRETRAINING, EvaluatePlan
from pipeline.tracking.client import Client, Point, RunLog, first_line, warn
from pipeline.tracking.entries import average_points, curve_points, entry, result_points
from pipeline.training.jobs import Job, Placed, Update

FLUSH_SECONDS = 5.0
PATIENCE_SECONDS = 60.0  # at the end of a stage

RowSeed = tuple[str, int]


class Tracker:
    def __init__(self, plan: EvaluatePlan, placed: list[Placed]) -> None:
        self.plan = plan
        self.events: SimpleQueue[tuple[str, Update | None]] = SimpleQueue()
        self.ending, self.status = threading.Event(), "FAILED"
        self.places: dict[str, list[tuple[RowSeed, Placed]]] = defaultdict(list)
        self.jobs: dict[RowSeed, list[Placed]] = defaultdict(list)
        for each in placed:
            for row in plan.rows_with(each.part):
                self.places[each.job.key].append(((row, each.seed), each))
                self.jobs[row, each.seed].append(each)
        self.awaited = {run: {each.job.key for each in jobs} for run, jobs in self.jobs.items()}
        self.logs: dict[RowSeed, RunLog | None] = {}
        for job in {each.job.key: each.job for each in placed}.values():
            if job.folder.exists():
                self.finished(job)

    def updated(self, job: Job, update: Update) -> None:
        self.events.put((job.key, update))

    def finished(self, job: Job) -> None:
        self.events.put((job.key, None))

    def serve(self) -> None:
        try:
            self.client = Client()
            self.client.close_stale(self.plan.study)
            while not self.ending.wait(FLUSH_SECONDS):
                self._flush()
            self._flush()
            for log in filter(None, self.logs.values()):
                log.close(self.status)
        except Exception as error:
            warn(first_line(error))

    def _flush(self) -> None:
        points: dict[RowSeed, list[Point]] = defaultdict(list)
        for _ in range(self.events.qsize()):
            key, update = self.events.get()
            for run, each in self.places[key]:
                if not self._log(run):
                    continue
                if update:
                    points[run] += curve_points(each.part, update.step, update.metrics)
                else:
                    points[run] += result_points(self.plan, each.part, each.job.folder)
                    self.awaited[run].discard(key)
        for run, new in points.items():
            if log := self.logs[run]:
                log.log(new)
                if not self.awaited[run]:
                    log.log(average_points(self.plan, log.logged))
                    log.close("SCHEDULED" if self.jobs[run][0].part == PRETRAINING else "FINISHED")
                    self.logs[run] = None

    def _log(self, run: RowSeed) -> RunLog | None:
        """Opened when first needed. None once there is nothing more to say."""
        if run not in self.logs:
            (row, seed), jobs = run, self.jobs[run]
            if jobs[0].part == PRETRAINING:
                self.logs[run] = self.client.open(entry(self.plan, row, seed, jobs[0].job.identity, []))
            else:
                model = self.plan.folders / "models" / self.plan.run / f"seed-{seed}"
                identity = read_json(model / "job.json")["identity"]
                log = self.logs[run] = self.client.open(
                    entry(self.plan, row, seed, identity, (j.job.key for j in jobs))
                )
                if log and row in self.plan.rows_with(PRETRAINING):
                    log.log(result_points(self.plan, PRETRAINING, model))
        return self.logs[run]


@contextmanager
def tracking(plan: EvaluatePlan, placed: list[Placed]) -> Iterator[Tracker]:
    tracker = Tracker(plan, placed)
    thread = threading.Thread(target=tracker.serve, daemon=True)
    thread.start()
    try:
        yield tracker
    except KeyboardInterrupt:
        tracker.status = "KILLED"
        raise
    finally:
        tracker.ending.set()
        thread.join(PATIENCE_SECONDS)
        if thread.is_alive():
            warn("it does not answer")
