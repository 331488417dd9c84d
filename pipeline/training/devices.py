"""Choosing the device of a job."""

import torch

from pipeline.common.errors import UserError
from pipeline.training.jobs import Context


def prepare_device(context: Context, threads: int) -> torch.device:
    """A CUDA GPU where there is one, dealt out to the workers in turn; else the CPU."""
    torch.set_num_threads(threads)
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    name = context.compute.device
    if name == "auto":
        name = "cuda" if present["cuda"] else "cpu"
    if not present[name]:
        raise UserError(f"compute.device is {name}, but PyTorch finds no such device here. Set it to auto.")
    return torch.device(name, context.slot % torch.cuda.device_count()) if name == "cuda" else torch.device(name)
