"""A pool of worker processes that fills the job store. The process that owns it only watches, and needs no torch."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from queue import SimpleQueue
from threading import Lock
from typing import Protocol, Self

from pipeline.config.settings import ComputeConfig
from pipeline.jobs.gpus import find_gpus, warn_of_fallback
from pipeline.jobs.placement import Placement, worker_layout
from pipeline.jobs.store import Job, ProgressUpdate, missing_jobs
from pipeline.jobs.worker import Worker, stop_workers


class Observer(Protocol):
    def updated(self, job: Job, update: ProgressUpdate) -> None: ...
    def finished(self, job: Job) -> None: ...


class JobRunner(Protocol):
    def run(self, jobs: Sequence[Job], observers: Sequence[Observer] = ()) -> None:
        """Return once the store holds every one of these jobs."""


class Cancelled(Exception):
    """The pool has been closed, or the job's caller has given up."""


class MissingJob(Exception):
    """A result is missing, and running jobs is not allowed."""


class StoreOnly:
    """A runner that runs nothing. It is for callers that may use stored results but must not train."""

    def run(self, jobs: Sequence[Job], observers: Sequence[Observer] = ()) -> None:
        if missing := missing_jobs(jobs):
            raise MissingJob(missing[0].label)


def note_lost_work(stop: SystemExit, jobs: Iterable[Job]) -> None:
    """Name the stopped jobs that have no checkpoint. A Slurm job that loses the same work twice gives up."""
    lost = sorted(job.label for job in jobs if not job.done and not job.has_checkpoint)
    stop.add_note(", ".join(lost))


class _Call:
    """The state of one call of `Pool.run`."""

    def __init__(self) -> None:
        # Each job sends its updates, and then None if it has finished or else an exception.
        self.events: SimpleQueue[tuple[Job, ProgressUpdate | Exception | None]] = SimpleQueue()
        self.busy: dict[Worker, Job] = {}
        self.cancelled = False


class Pool:
    """Use it as a context manager. Several threads may call `run` at once, and their jobs then share the workers."""

    def __init__(self, compute: ComputeConfig, threads: int) -> None:
        self.compute, self.threads = compute, threads
        self._lock = Lock()
        self._closed = False
        self._placement: Placement | None = None
        self._executor: ThreadPoolExecutor | None = None  # it has one thread for each worker

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop every worker. A pretraining that is under way writes a checkpoint first."""
        with self._lock:
            self._closed = True
        if self._placement:
            stop_workers(self._placement.workers)
        if self._executor:
            self._executor.shutdown()

    def run(self, jobs: Sequence[Job], observers: Sequence[Observer] = ()) -> None:
        """Return once every job has finished or diverged. The observers are called in the caller's thread.

        Any other failure, or an exception in an observer, stops this call's other jobs. They keep their checkpoints.
        """
        waiting, call = missing_jobs(jobs), _Call()
        with self._lock:
            if self._closed:
                raise Cancelled
            futures = [self._ensure_executor().submit(self._execute, job, call) for job in waiting]
        try:
            remaining = len(waiting)
            while remaining:
                job, event = call.events.get()
                if isinstance(event, Exception):
                    raise event
                for observer in observers:
                    if event:
                        observer.updated(job, event)
                    else:
                        observer.finished(job)
                if not event:
                    remaining -= 1
        except BaseException as error:
            with self._lock:
                call.cancelled = True
                busy = dict(call.busy)
            stop_workers(list(busy))
            wait([future for future in futures if not future.cancel()])
            if isinstance(error, SystemExit):
                note_lost_work(error, busy.values())
            raise

    def _ensure_executor(self) -> ThreadPoolExecutor:
        if not self._executor:
            compute = self.compute
            if compute.device == "auto":  # it is decided once, so that no worker leaves a busy GPU for the CPU
                gpus = find_gpus()
                if gpus.problem:
                    warn_of_fallback(gpus.problem)
                if gpus.problem or gpus.memory:
                    compute = compute.model_copy(update={"device": "cuda" if gpus.memory else "cpu"})
            layout = worker_layout(compute, self.threads)
            self._placement = Placement(compute, layout)
            self._executor = ThreadPoolExecutor(layout.workers)
        return self._executor

    def _execute(self, job: Job, call: _Call) -> None:
        assert self._placement
        worker = self._placement.take(job, is_cancelled=lambda: self._closed or call.cancelled)
        if not worker:
            call.events.put((job, Cancelled()))
            return
        outcome: Exception | None = None
        try:
            with self._lock:
                if self._closed or call.cancelled:
                    raise Cancelled
                worker.start(job)
                call.busy[worker] = job
            for update in worker.updates(job):
                call.events.put((job, update))
        except Exception as error:
            outcome = error
        with self._lock:
            call.busy.pop(worker, None)
            if call.cancelled:  # the caller may be about to stop this worker, so no other job may get it
                stop_workers([worker])
            if self._closed and outcome:
                outcome = Cancelled()
        self._placement.give_back(worker)
        call.events.put((job, outcome))
