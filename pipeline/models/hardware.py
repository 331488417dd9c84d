"""What a CPU and a GPU want differently."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


def by_hand(x: Tensor) -> bool:
    """Whether our own kernels are the fast way. A GPU and the compiler have fused ones."""
    return x.is_cpu and not torch.compiler.is_compiling() and not torch.is_autocast_enabled("cpu")


def sent(values: Any, device: torch.device) -> Tensor:
    """With no wait for the device, which a copy from pageable memory may have."""
    x = torch.as_tensor(values)
    return (x.contiguous().pin_memory() if x.is_cpu and device.type == "cuda" else x).to(device, non_blocking=True)


def aligned(x: Tensor, axis: int = -1) -> Tensor:
    """With zeros up to a multiple of 8 along an axis, which a GPU's fast kernels need."""
    return F.pad(x, (0, 0) * (-1 - axis) + (0, -x.size(axis) % 8)) if x.size(axis) % 8 else x
