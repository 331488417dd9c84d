"""How many workers there are, and which of them gets a job.

On CPUs every job has its own cores. A small model leaves most of a GPU idle, so several small jobs share one,
each in its own worker. A large job has its GPU to itself.
"""

from collections.abc import Callable
from threading import Condition, Lock
from typing import NamedTuple

from joblib import cpu_count

from pipeline.config.settings import ComputeConfig, ModelConfig, OptimiserConfig, SpeedConfig
from pipeline.jobs.gpus import find_gpus
from pipeline.jobs.store import Job
from pipeline.jobs.worker import Worker, stop_workers

MAX_JOBS_PER_GPU = 4
BYTES_PER_SMALL_JOB = 3.5e9  # with CUDA's own context, and a chunk of the loss
MAX_SMALL_PARAMETERS = 5e6  # in the layers
SHARE_FOR_ACTIVATIONS = 1 / 7  # of a worker's part of the GPU, since they are counted only roughly


class Layout(NamedTuple):
    places: int  # how many jobs of any size run at once: each place is a GPU, or the cores of one job
    workers_per_place: int = 1

    @property
    def workers(self) -> int:
        return self.places * self.workers_per_place


def worker_layout(compute: ComputeConfig, threads: int) -> Layout:
    """A stated `compute.workers` is obeyed, whatever the size of the jobs."""
    if compute.workers != "auto":
        return Layout(compute.workers)
    if compute.device == "mps":
        return Layout(1)
    fill_the_cores = max(1, cpu_count() // threads)
    memory = find_gpus().memory if compute.device != "cpu" else []
    if not memory:
        return Layout(fill_the_cores)
    if find_gpus().are_exclusive:
        return Layout(len(memory))
    per_gpu = min(MAX_JOBS_PER_GPU, fill_the_cores // len(memory), int(min(memory) / BYTES_PER_SMALL_JOB))
    return Layout(len(memory), max(1, per_gpu))


def is_small(job: Job, bytes_per_worker: float = BYTES_PER_SMALL_JOB) -> bool:
    """Return whether a job may share a GPU, from a rough count of its weights and of what a training step stores."""
    model, config = job.arguments.get("model"), job.arguments.get("config")
    if not isinstance(model, ModelConfig) or isinstance(config, SpeedConfig):  # a timing needs the whole GPU
        return False
    parameters = model.layers * (4 * model.width**2 + 2 * model.width * model.inner)
    if parameters > MAX_SMALL_PARAMETERS:
        return False
    if not isinstance(config, OptimiserConfig):  # it trains nothing
        return True
    length = getattr(config, "length", 1)
    floats_per_token = 12 * model.width + 2 * model.inner + 3 * model.heads * (length + model.memory)
    tokens = config.batch // config.accumulate * length
    return 4 * model.layers * tokens * floats_per_token <= SHARE_FOR_ACTIVATIONS * bytes_per_worker


class _Device:
    def __init__(self, workers: list[Worker]) -> None:
        self.workers = workers
        self.idle = list(workers)
        self.is_shared = False  # whether its latest job was a small one

    def has_room_for(self, small: bool) -> bool:
        return self.idle == self.workers or (small and self.is_shared and bool(self.idle))


class Placement:
    """Hands out idle workers, in the order in which they are asked for. Its methods may be called from any thread."""

    def __init__(self, compute: ComputeConfig, layout: Layout) -> None:
        self.workers = [Worker(compute, slot) for slot in range(layout.workers)]
        # A worker takes the GPU whose index is its slot, modulo the number of GPUs.
        self._devices = [_Device(self.workers[first :: layout.places]) for first in range(layout.places)]
        shared_memory = find_gpus().memory if layout.workers_per_place > 1 else []
        self._bytes_per_worker = max(BYTES_PER_SMALL_JOB, min(shared_memory, default=0) / layout.workers_per_place)
        self._changed = Condition()
        self._first_in_line = Lock()  # without it, small jobs would keep a large one waiting until the last had ended

    def take(self, job: Job, is_cancelled: Callable[[], bool]) -> Worker | None:
        """Wait for room for the job, and return its worker. Return None if the job is cancelled meanwhile."""
        small = is_small(job, self._bytes_per_worker)
        while not self._first_in_line.acquire(timeout=0.1):
            if is_cancelled():
                return None
        try:
            with self._changed:
                while not (with_room := [device for device in self._devices if device.has_room_for(small)]):
                    if is_cancelled():
                        return None
                    self._changed.wait(timeout=0.1)
                device = max(with_room, key=lambda device: len(device.idle))
                if small != device.is_shared and len(device.workers) > 1:
                    stop_workers(device.workers)  # all are idle, and they still hold memory from their last jobs
                device.is_shared = small
                return device.idle.pop(0)
        finally:
            self._first_in_line.release()

    def give_back(self, worker: Worker) -> None:
        with self._changed:
            device = self._devices[worker.slot % len(self._devices)]
            device.idle = sorted([*device.idle, worker], key=lambda worker: worker.slot)
            self._changed.notify()
