"""Run jobs side by side in worker processes. This process only watches, and never imports torch."""

import ctypes
import gc
import multiprocessing
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from itertools import cycle
from multiprocessing import forkserver, resource_tracker
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, Protocol

from filelock import FileLock, Timeout
from joblib import cpu_count

from pipeline.common.errors import Diverged, UserError, in_words
from pipeline.config.settings import Compute
from pipeline.training.jobs import Context, Job, Update, execute

SEATS = "LM_ABLATE_SEATS"  # `lm-ablate run` names a folder in this variable
GRACE_SECONDS = 120  # for a stopped worker to end its step and write a checkpoint
LESS_MEMORY = "lower compute.workers or raise `accumulate`. The same command takes the work up again."


class Observer(Protocol):
    def updated(self, job: Job, update: Update) -> None: ...
    def finished(self, job: Job) -> None: ...


def unfinished(jobs: Sequence[Job]) -> list[Job]:
    """What the store lacks, each piece of work once."""
    first = {job.key: job for job in reversed(jobs)}
    return [job for job in jobs if first[job.key] is job and not job.folder.exists()]


def worker_count(compute: Compute, threads: int) -> int:
    """Unless stated: one for each GPU, or else as many as fill the cores."""
    if compute.workers != "auto":
        return compute.workers
    return (compute.device in ("auto", "cuda") and _gpu_count()) or max(1, cpu_count() // threads)


@cache
def _gpu_count() -> int:
    """Those that PyTorch can use. To ask takes seconds, so not where there is no driver."""
    if not (shutil.which("nvidia-smi") or shutil.which("rocm-smi")):
        return 0
    asked = [sys.executable, "-c", "import torch; print(torch.cuda.device_count())"]
    return int(subprocess.run(asked, capture_output=True, text=True).stdout.strip() or 0)


def run_jobs(
    jobs: Sequence[Job], compute: Compute, threads: int, observers: Sequence[Observer] = (), later: Sequence[str] = ()
) -> None:
    """Return once every job's folder exists. The first failure stops the rest, which keep their checkpoints.

    `later` names the modules of this process's later jobs, so that they too are imported only once.
    """
    waiting = unfinished(jobs)
    count = worker_count(compute, threads) if waiting else 0
    modules = sorted({job.target.partition(":")[0] for job in waiting}.union(later))
    with _workers(min(count, len(waiting)), compute.model_copy(update={"workers": count}), modules) as idle:
        busy: dict[Any, Job] = {}
        while waiting or busy:
            while waiting and idle:
                pipe = idle.pop()
                busy[pipe] = waiting.pop(0)
                with suppress(ConnectionError):  # its death is reported below
                    pipe.send(busy[pipe])
            for pipe in wait(busy):
                job, update = busy[pipe], _receive(pipe, busy[pipe])
                for observer in observers:
                    observer.updated(job, update) if update else observer.finished(job)
                if not update:
                    del busy[pipe]
                    idle.append(pipe)


def _receive(pipe: Any, job: Job) -> Update | None:
    """An update, or None when the job is done."""
    try:
        message = pipe.recv()
    except (EOFError, ConnectionError):
        raise UserError(f"{job.label}: its worker was killed. If memory ran out, {LESS_MEMORY}") from None
    if isinstance(message, Exception):
        raise message
    return message


@contextmanager
def _workers(count: int, compute: Compute, modules: list[str]) -> Iterator[list[Any]]:
    """A pipe to each of `count` workers; none of them outlives the block."""
    starter: Any = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
    if sys.platform == "linux" and count:
        _start_fork_server(modules)
    processes, pipes = [], []
    try:
        for slot in range(count):
            ours, theirs = starter.Pipe()
            process = starter.Process(target=_serve, args=(theirs, compute, slot, dict(os.environ)))
            process.start()
            theirs.close()
            processes.append(process)
            pipes.append(ours)
        yield list(pipes)
    finally:
        deadline = time.monotonic() + GRACE_SECONDS
        while (alive := [process for process in processes if process.is_alive()]) and time.monotonic() < deadline:
            for process in alive:
                process.terminate()  # again and again: a job that ends just then takes the signal with it
            alive[0].join(1)
        for process in alive:
            process.kill()


def _start_fork_server(modules: list[str]) -> None:
    """It imports once, and has computed nothing when it forks. It inherits a blocked Ctrl-C, so as not to answer it."""
    forkserver.set_forkserver_preload([*modules, "torch._dynamo"])
    resource_tracker.ensure_running()  # first, since this unblocks the signal
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        forkserver.ensure_running()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _serve(pipe: Connection, compute: Compute, slot: int, environment: dict[str, str]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which stops us in good order
    threading.Thread(target=_die_with_parent, daemon=True).start()
    os.environ.clear()  # the fork server's is as old as the server
    os.environ.update(environment)
    keep_freed_memory()
    with suppress(EOFError, ConnectionError):
        while True:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a failed job may have left its own handler
            job = pipe.recv()
            try:
                with _seat(slot, int(compute.workers)) as seat:
                    execute(job, Context(compute, seat, pipe.send))
                    _vacate_gpu()
                pipe.send(None)
            except (UserError, OSError) as error:
                pipe.send((Diverged if isinstance(error, Diverged) else UserError)(f"{job.label}: {in_words(error)}"))
            except Exception as error:
                if isinstance(error, MemoryError) or re.search("out of memory|can't allocate memory", str(error)):
                    pipe.send(UserError(f"{job.label}: memory ran out. Use a smaller model, or {LESS_MEMORY}"))
                else:
                    pipe.send(RuntimeError(f"{job.label} failed in its worker:\n{traceback.format_exc()}"))


@contextmanager
def _seat(slot: int, count: int) -> Iterator[int]:
    """Stages that run side by side share `count` seats, so that together they have no more jobs at work than one."""
    if not (folder := os.environ.get(SEATS)):
        yield slot
        return
    for seat in cycle(range(count)):
        try:
            held = FileLock(Path(folder, str(seat))).acquire(blocking=False)
        except Timeout:
            time.sleep(0.05 / count)
            continue
        with held:
            yield seat
        return


def _vacate_gpu() -> None:
    """Another process may have the seat next."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.empty_cache()


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def keep_freed_memory() -> None:
    """Or else glibc hands each step's tensors back to the system, and the next step faults their pages in."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # mallopt(3)
        ctypes.CDLL(None).mallopt(trim_threshold, 2**30)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)
