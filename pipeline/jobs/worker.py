"""One worker process of the pool: how it is started and stopped, and the loop that it runs."""

import gc
import multiprocessing
import os
import re
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import suppress
from multiprocessing import forkserver, resource_tracker
from multiprocessing.connection import Connection, wait
from typing import Any

from pipeline.common.allocator import keep_freed_memory
from pipeline.common.errors import UserError, error_message
from pipeline.config.modules import is_ours
from pipeline.config.settings import ComputeConfig
from pipeline.jobs.store import Job, JobContext, ProgressUpdate, execute

GRACE_SECONDS = 120  # for a stopped worker to end its step and write a checkpoint
OUT_OF_MEMORY_ADVICE = "lower compute.workers or raise `accumulate`. The same command takes the work up again."


class Worker:
    """The pool's handle on a process. The process is started for the first job, and again after it has been stopped."""

    def __init__(self, compute: ComputeConfig, slot: int) -> None:
        self.compute, self.slot = compute, slot
        self.process: Any = None
        self.pipe: Any = None

    def start(self, job: Job) -> None:
        if not (self.process and _is_running(self.process)):
            context: Any = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
            start_fork_server(job.target)
            self.pipe, child_end = context.Pipe()
            process = context.Process(target=_serve, args=(child_end, self.compute, self.slot, dict(os.environ)))
            process.start()
            child_end.close()
            self.process = process
        with suppress(ConnectionError):  # `updates` reports a worker that has died
            self.pipe.send(job)

    def updates(self, job: Job) -> Iterator[ProgressUpdate]:
        """Yield what the job says until it ends, and raise its error if it has one."""
        while True:
            try:
                message = self.pipe.recv()
            except (EOFError, ConnectionError):
                stop_workers([self])
                raise UserError(
                    f"{job.label}: its worker was killed. If memory ran out, {OUT_OF_MEMORY_ADVICE}"
                ) from None
            if isinstance(message, Exception):
                raise message
            if message is None:
                return
            yield message


def _is_running(process: Any) -> bool:
    """Unlike `is_alive`, this may be asked from several threads at once."""
    return not wait([process.sentinel], timeout=0)


def stop_workers(workers: Sequence[Worker]) -> None:
    """Send SIGTERM and wait. After GRACE_SECONDS, send SIGKILL."""
    deadline = time.monotonic() + GRACE_SECONDS
    processes = [worker.process for worker in workers if worker.process]
    while running := [process for process in processes if _is_running(process)]:
        for process in running:
            if time.monotonic() < deadline:
                process.terminate()  # repeated each second, because a job that is just ending can swallow the signal
            else:
                process.kill()
        wait([running[0].sentinel], timeout=1)


def start_fork_server(target: str) -> None:
    """On Linux, start the process that workers are forked from, unless it runs already. `target` is that of a job.

    It imports torch once for all of them. It inherits a blocked SIGINT, so that Ctrl-C does not end it.
    A plugin's module is left to the worker, which notes the files that it reads and reports its errors.
    """
    if sys.platform != "linux":
        return
    module = target.partition(":")[0]
    forkserver.set_forkserver_preload([module, "torch._dynamo"] if is_ours(module) else ["torch._dynamo"])
    resource_tracker.ensure_running()  # first, since this unblocks the signal
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        forkserver.ensure_running()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def _serve(pipe: Connection, compute: ComputeConfig, slot: int, environment: dict[str, str]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which stops the workers in order
    threading.Thread(target=_die_with_parent, daemon=True).start()
    os.environ.clear()  # the fork server's environment is as old as the server
    os.environ.update(environment)
    keep_freed_memory()
    gc.freeze()  # so that a collection need not visit what the imports made
    with suppress(EOFError, ConnectionError):
        while True:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a failed job may have left its own handler
            job = pipe.recv()
            try:
                execute(job, JobContext(compute, slot, pipe.send))
                pipe.send(None)
            except Exception as error:
                pipe.send(_for_the_user(job, error))
            gc.collect()  # Lightning's trainer and module refer to each other, and would keep the model in memory


def _for_the_user(job: Job, error: Exception) -> Exception:
    if isinstance(error, UserError | OSError):
        return UserError(f"{job.label}: {error_message(error)}")
    # On a CPU, PyTorch has no type of exception for this.
    if isinstance(error, MemoryError) or re.search("out of memory|can't allocate memory", str(error)):
        return UserError(f"{job.label}: memory ran out. Use a smaller model, or {OUT_OF_MEMORY_ADVICE}")
    return RuntimeError(f"{job.label} failed in its worker:\n{traceback.format_exc()}")


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
