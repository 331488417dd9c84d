"""Choosing the device of a job, and its precision."""

import time

import torch

from pipeline.common.errors import UserError
from pipeline.config.settings import Compute, Model
from pipeline.models import onednn
from pipeline.training.jobs import Context


def prepare_device(context: Context, threads: int, ragged: Model | None = None) -> torch.device:
    """A CUDA GPU where there is one, dealt out to the workers in turn; else the CPU.

    `ragged` is the model of a job whose batches differ in shape.
    """
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # sharp attention is full of weights below 1e-38, on which Intel's processors crawl
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    name = context.compute.device
    if name == "auto":
        name = "cuda" if present["cuda"] else "cpu"
    if not present[name]:
        raise UserError(f"compute.device is {name}, but PyTorch finds no such device here. Set it to auto.")
    torch.backends.cudnn.allow_tf32 = False  # or the LSTM would keep ten bits of its inputs
    onednn.use(name == "cpu" and (onednn.suits_ragged(ragged.width) if ragged else onednn.suits()))
    return torch.device(name, context.slot % torch.cuda.device_count()) if name == "cuda" else torch.device(name)


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def uses_bfloat16(device: torch.device, compute: Compute) -> bool:
    """Unless stated, only on a GPU that has it in hardware: emulated, it is many times slower than float32."""
    if compute.precision != "auto":
        return compute.precision == "bfloat16"
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def mixed_precision(device: torch.device, compute: Compute) -> torch.autocast:
    """For training's forward passes. Weights stay in float32, and so does all scoring."""
    return torch.autocast(device.type, torch.bfloat16, enabled=uses_bfloat16(device, compute))


def finished_at(device: torch.device) -> float:
    """The time, once the device has done all that it was asked."""
    if device.type != "cpu":
        torch.accelerator.synchronize(device)
    return time.perf_counter()


def matrix_peak(device: torch.device, compute: Compute) -> float:
    """Operations a second: the best of some large matrix products."""
    size, times = 1024 if device.type == "cpu" else 8192, []
    a = torch.randn(size, size, device=device, dtype=torch.bfloat16 if uses_bfloat16(device, compute) else None)
    for _ in range(12):
        started = finished_at(device)
        a @ a
        times.append(finished_at(device) - started)
    return 2 * size**3 / min(times)
