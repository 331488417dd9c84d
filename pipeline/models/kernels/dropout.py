"""Dropout with masks that are cheap to draw. On a CPU, drawing PyTorch's masks takes up to a third of a step."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from pipeline.models.kernels.devices import use_cpu_kernels

LEVELS = 2**16  # each entry takes 16 random bits, so the dropout rate is rounded to a multiple of 1 / LEVELS


def _random_mask(seed: Tensor, entries: int, threshold: int) -> Tensor:
    bits = np.random.SFC64(int(seed)).random_raw(math.ceil(entries / 4))  # each 64-bit draw serves four entries
    keep = bits.view(np.uint16)[:entries] >= threshold
    return torch.from_numpy(keep.view(np.uint8))


# NumPy's part is declared as one of PyTorch's kernels, so that a tape records it.
torch.library.define("lm_ablate::random_mask", "(Tensor seed, int entries, int threshold) -> Tensor")
torch.library.impl("lm_ablate::random_mask", "CPU", _random_mask)


def draw_mask(shape: torch.Size, rate: float) -> tuple[Tensor, float]:
    """Return a uint8 mask that is 1 where an entry is kept, and the scale that preserves the mean.

    The generator is seeded from PyTorch's, so `torch.manual_seed` determines the mask.
    """
    threshold = min(round(rate * LEVELS), LEVELS - 1)
    keep = torch.ops.lm_ablate.random_mask(torch.randint(2**62, ()), math.prod(shape), threshold)
    return keep.reshape(shape), LEVELS / (LEVELS - threshold)


def apply_mask(x: Tensor, mask: Tensor, scale: float) -> Tensor:
    """Return x * mask * scale, in one pass over the data."""
    return torch.addcmul(x.new_zeros(()), x, mask, value=scale)


class Dropout(nn.Dropout):
    """nn.Dropout with faster masks on a CPU."""

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.p:
            return x
        if not use_cpu_kernels(x):
            return super().forward(x)
        mask, scale = draw_mask(x.shape, self.p)
        return apply_mask(x, mask, scale)
