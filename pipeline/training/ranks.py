"""The ranks: the processes that train one model together. Every function here also works in a single process."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

# The Gloo group for messages between steps, which must not wait for a GPU. It is None in a single process.
_cpu_group: Any = None


def world_size() -> int:
    return 1 if _cpu_group is None else dist.get_world_size()


def rank() -> int:
    return 0 if _cpu_group is None else dist.get_rank()


def local_world_size() -> int:
    """Return the number of ranks on this machine."""
    return 1 if _cpu_group is None else int(os.environ["LOCAL_WORLD_SIZE"])


def all_gather_object(value: Any) -> list[Any]:
    """Return every rank's value, in the order of the ranks. Every rank must call this."""
    values = [value] * world_size()
    if _cpu_group is not None:
        dist.all_gather_object(values, value, _cpu_group)
    return values


def any_rank(condition: bool) -> bool:
    """Return whether `condition` is true on any rank. Every rank must call this."""
    if _cpu_group is None:
        return condition
    votes = torch.tensor(int(condition))
    dist.all_reduce(votes, group=_cpu_group)
    return bool(votes)


def local_rank() -> int:
    """Return this process's rank on its machine. Under `srun`, first set the variables that torchrun would set."""
    if "RANK" not in os.environ and int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        from submitit.helpers import TorchDistributedEnvironment

        os.environ.setdefault("SUBMITIT_EXECUTOR", "slurm")  # submitit needs this, and a plain srun does not set it
        TorchDistributedEnvironment().export(set_cuda_visible_devices=False)
    return int(os.environ.get("LOCAL_RANK", 0))


@contextmanager
def process_group(device: torch.device) -> Iterator[None]:
    """Join the process group of this launch for the length of the context. A single process joins nothing."""
    global _cpu_group
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    # The timeout is long because the other ranks wait while rank 0 waits for a job's lock.
    _cpu_group = dist.new_group(backend="gloo", timeout=timedelta(days=365))
    try:
        yield
    finally:
        _cpu_group = None
        dist.destroy_process_group()
