"""Helpers for the places where a CPU and a GPU need different code."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

GPU_ALIGNMENT = 8  # a GPU's fast kernels need sizes that are multiples of this


def use_cpu_kernels(x: Tensor) -> bool:
    """Return whether to use this package's CPU kernels for x. A GPU, the compiler and autocast use PyTorch's."""
    return x.is_cpu and not torch.compiler.is_compiling() and not torch.is_autocast_enabled("cpu")


def to_device(values: Any, device: torch.device) -> Tensor:
    """Copy to `device`. Only a copy to CUDA does not block: elsewhere its source might be freed before it is read."""
    x = torch.as_tensor(values)
    if x.is_cpu and device.type == "cuda":
        return x.contiguous().pin_memory().to(device, non_blocking=True)
    return x.to(device)


def seed_generators(device: torch.device, seed: int) -> None:
    """Do what `torch.manual_seed` does, for this device alone. That function costs a millisecond in every step."""
    torch.default_generator.manual_seed(seed)
    if device.type in ("cuda", "mps"):
        torch.get_device_module(device).manual_seed(seed)


@contextmanager
def recurrent_precision(device: torch.device, training: bool) -> Iterator[None]:
    """Set the precision of an LSTM layer: float32, or on a GPU TF32 if it is training and the job allows that.

    Under autocast, cuDNN would use float16 even in place of bfloat16, and most CPUs have no such kernel.
    """
    was_allowed = torch.backends.cudnn.allow_tf32
    torch.backends.cudnn.allow_tf32 = was_allowed and training
    try:
        with nullcontext() if device.type == "meta" else torch.autocast(device.type, enabled=False):
            yield
    finally:
        torch.backends.cudnn.allow_tf32 = was_allowed


def pad_to_multiple(x: Tensor, axis: int = -1) -> Tensor:
    """Pad x with zeros to a multiple of `GPU_ALIGNMENT` along `axis`, which must be negative."""
    padding = -x.size(axis) % GPU_ALIGNMENT
    if not padding:
        return x
    later_axes = -1 - axis
    return F.pad(x, (0, 0) * later_axes + (0, padding))
