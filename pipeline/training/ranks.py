"""The processes that train one model together. With none beside it, each function here does the obvious."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

_on_hosts: list[Any] = []  # the group for what is said between steps, which must not wait for a GPU


def count() -> int:
    return dist.get_world_size() if _on_hosts else 1


def rank() -> int:
    return dist.get_rank() if _on_hosts else 0


def local_count() -> int:
    return int(os.environ["LOCAL_WORLD_SIZE"]) if _on_hosts else 1


def gathered(value: Any) -> list[Any]:
    """Every rank's value, in their order. Each must call this."""
    values = [value] * count()
    if _on_hosts:
        dist.all_gather_object(values, value, _on_hosts[0])
    return values


def any_of(wish: bool) -> bool:
    if not _on_hosts:
        return wish
    dist.all_reduce(votes := torch.tensor(int(wish)), group=_on_hosts[0])
    return bool(votes)


def local_rank() -> int:
    """Also turns what `srun` says of this process into what torchrun would have said."""
    if "RANK" not in os.environ and int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        from submitit.helpers import TorchDistributedEnvironment

        os.environ.setdefault("SUBMITIT_EXECUTOR", "slurm")  # also under a plain srun
        TorchDistributedEnvironment().export(set_cuda_visible_devices=False)
    return int(os.environ.get("LOCAL_RANK", 0))


@contextmanager
def joined(device: torch.device) -> Iterator[None]:
    """With the other processes of this launch, if there are any."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    _on_hosts.append(dist.new_group(backend="gloo", timeout=timedelta(days=365)))  # the first may wait for a job's lock
    try:
        yield
    finally:
        _on_hosts.clear()
        dist.destroy_process_group()
