"""The optimisers, and the learning-rate schedules."""

import inspect
import math
from collections.abc import Callable
from functools import partial
from typing import Any

from torch import nn
from torch.optim import SGD, AdamW, Optimizer
from torch.optim.lr_scheduler import LambdaLR

from pipeline.config import registry
from pipeline.config.parts import OPTIMISER_ARGUMENTS, Part
from pipeline.config.settings import OptimiserConfig, PretrainConfig
from pipeline.training.lean_updates import LeanAdamW

NamedParameters = dict[str, nn.Parameter]
# A decay maps the progress after warm-up, from 0 to 1, to a factor for the learning rate.
Decay = Callable[[float], float]


def cosine(progress: float) -> float:
    return 0.5 * (1 + math.cos(math.pi * progress))


def linear(progress: float) -> float:
    return 1 - progress


def constant(progress: float) -> float:
    return 1.0


def stable_then_linear(progress: float, cooldown: float) -> float:
    """The end of warmup-stable-decay (Hu et al., 2024). The last share `cooldown` decays to zero."""
    return min(1.0, (1 - progress) / cooldown)


def decay_of(config: PretrainConfig) -> Decay:
    wsd = partial(stable_then_linear, cooldown=config.cooldown / (1 - config.warmup))
    decays: dict[str, Decay] = {"cosine": cosine, "linear": linear, "constant": constant, "wsd": wsd}
    return decays[config.schedule]


def build_schedule(optimiser: Optimizer, warmup: float, steps: int, decay: Decay) -> LambdaLR:
    """Return a schedule in which the learning rate warms up linearly, and then follows `decay`."""
    warmup_steps = int(warmup * steps)

    def lr_factor(step: int) -> float:
        if step < warmup_steps:
            return (step + 1) / warmup_steps
        return decay((step - warmup_steps) / (steps - warmup_steps))

    return LambdaLR(optimiser, lr_factor)


def parameter_groups(
    parameters: NamedParameters, config: OptimiserConfig, share: Callable[[str], float] = lambda name: 1
) -> list[dict[str, Any]]:
    """Biases and the gains of norms have no weight decay. `share` maps a name to a factor for its learning rate."""
    grouped_parameters: dict[tuple[float, float], list[nn.Parameter]] = {}
    for name, parameter in parameters.items():
        lr = config.lr * share(name)
        weight_decay = config.weight_decay if parameter.dim() > 1 else 0.0
        grouped_parameters.setdefault((lr, weight_decay), []).append(parameter)
    return [
        {"params": members, "lr": lr, "weight_decay": weight_decay}
        for (lr, weight_decay), members in grouped_parameters.items()
    ]


def adamw(parameters: NamedParameters, config: PretrainConfig) -> Optimizer:
    betas = (config.betas[0], config.betas[1])
    return LeanAdamW(parameter_groups(parameters, config), betas=betas, eps=config.epsilon)


def sgd(parameters: NamedParameters, config: PretrainConfig) -> Optimizer:
    return SGD(parameter_groups(parameters, config), momentum=config.betas[0])


def pretraining_optimiser(model: nn.Module, config: PretrainConfig) -> tuple[Optimizer, LambdaLR]:
    part, parameters = Part("optimizer", config.optimizer), dict(model.named_parameters())
    if part.is_plugin:
        arguments = inspect.signature(registry.load(part.target)).parameters
        supplied = {name: getattr(config, name) for name in OPTIMISER_ARGUMENTS if name in arguments}
        optimiser = part.build(config.options, parameter_groups(parameters, config), **supplied)
    else:
        optimiser = part.build({}, parameters, config)
    return optimiser, build_schedule(optimiser, config.warmup, config.steps, decay_of(config))


def build_optimiser(
    model: nn.Module, config: OptimiserConfig, steps: int, decay: Decay, share: Callable[[str], float] = lambda name: 1
) -> tuple[AdamW, LambdaLR]:
    """Return AdamW with its usual betas, as fine-tuning uses it, and its schedule."""
    optimiser = LeanAdamW(parameter_groups(dict(model.named_parameters()), config, share), eps=config.epsilon)
    return optimiser, build_schedule(optimiser, config.warmup, steps, decay)
