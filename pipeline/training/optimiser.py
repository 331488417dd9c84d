"""Adam with decoupled weight decay, and the papers' schedules."""

import math
from collections.abc import Callable

from torch import nn
from torch.optim import AdamW
from torch.optim.lr_scheduler import LambdaLR

from pipeline.config.settings import Optimisation


def cosine(progress: float) -> float:
    return 0.5 * (1 + math.cos(math.pi * progress))


def build_optimiser(
    model: nn.Module, config: Optimisation, steps: int, decay: Callable[[float], float]
) -> tuple[AdamW, LambdaLR]:
    """The rate rises linearly through the warm-up, then decays to zero. Biases and gains are not decayed."""
    groups = [
        {"params": [p for p in model.parameters() if p.dim() > 1], "weight_decay": config.weight_decay},
        {"params": [p for p in model.parameters() if p.dim() <= 1], "weight_decay": 0.0},
    ]
    optimiser = AdamW(groups, lr=config.lr, fused=True)
    warmup = int(config.warmup * steps)

    def factor(step: int) -> float:
        return (step + 1) / warmup if step < warmup else decay((step - warmup) / (steps - warmup))

    return optimiser, LambdaLR(optimiser, factor)
