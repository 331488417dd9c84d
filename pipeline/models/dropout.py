"""Dropout with cheap masks. On a CPU, drawing PyTorch's own takes up to a third of a step."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from pipeline.models.hardware import by_hand

LEVELS = 2**16  # the rate is rounded to a multiple of one over this


def draw_mask(shape: torch.Size, rate: float) -> tuple[Tensor, float]:
    """A byte for each entry, 1 where it is kept, and the scale that keeps the mean. It follows from torch's seed."""
    count, dropped = math.prod(shape), min(round(rate * LEVELS), LEVELS - 1)
    bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(-(-count // 4))  # four entries from each draw
    kept = bits.view(np.uint16)[:count] >= dropped
    return torch.from_numpy(kept.view(np.uint8)).reshape(shape), LEVELS / (LEVELS - dropped)


def masked(x: Tensor, mask: Tensor, scale: float) -> Tensor:
    return torch.addcmul(x.new_zeros(()), x, mask, value=scale)


class Dropout(nn.Dropout):
    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.p):
            return x
        return masked(x, *draw_mask(x.shape, self.p)) if by_hand(x) else super().forward(x)
