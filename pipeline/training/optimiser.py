"""Adam with decoupled weight decay, and the papers' schedules."""

import math
from collections.abc import Callable

from torch import nn
from torch.optim import AdamW
from torch.optim.lr_scheduler import LambdaLR

from pipeline.config.settings import Optimisation


def cosine(progress: float) -> float:
    return 0.5 * (1 + math.cos(math.pi * progress))


def linear(progress: float) -> float:
    return 1 - progress


SCHEDULES = {"cosine": cosine, "linear": linear}


def build_optimiser(
    model: nn.Module,
    config: Optimisation,
    steps: int,
    decay: Callable[[float], float],
    share: Callable[[str], float] = lambda name: 1,
) -> tuple[AdamW, LambdaLR]:
    """The rate rises linearly through the warm-up, then decays to zero. Biases and gains are not decayed.

    `share` gives each parameter's part of the rate, by its name.
    """
    alike: dict[tuple[float, float], list[nn.Parameter]] = {}
    for name, parameter in model.named_parameters():
        alike.setdefault((config.lr * share(name), config.weight_decay * (parameter.dim() > 1)), []).append(parameter)
    groups = [{"params": each, "lr": lr, "weight_decay": weight_decay} for (lr, weight_decay), each in alike.items()]
    optimiser = AdamW(groups, eps=config.epsilon, fused=True)
    warmup = int(config.warmup * steps)

    def factor(step: int) -> float:
        return (step + 1) / warmup if step < warmup else decay((step - warmup) / (steps - warmup))

    return optimiser, LambdaLR(optimiser, factor)
