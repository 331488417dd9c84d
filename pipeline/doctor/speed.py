"""Time a few steps of pretraining, beside transformers if it is installed. `python -m benchmarks` is more exact."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, NamedTuple

import pytorch_lightning as pl
import torch

from pipeline.config import registry
from pipeline.config.settings import ComputeConfig
from pipeline.config.window import NUM_SPECIAL_TOKENS
from pipeline.data.random_text import random_text
from pipeline.doctor.shapes import Shape
from pipeline.models.base import build_model
from pipeline.models.kernels import onednn
from pipeline.objectives.base import build_objective
from pipeline.training.devices import synchronized_time, training_dtype
from pipeline.training.module import Pretraining
from pipeline.training.pretrain import fit

CPU_SHAPE = Shape()
GPU_SHAPE = Shape(layers=6, width=512, heads=8, dropout=0.1, length=256, vocabulary=16384)  # it needs under 8 GB
UNTIMED_STEPS = 3  # which fill the memory, and build the kernels
TIMED_STEPS = {"cpu": 3, "cuda": 20, "mps": 5}


class Speed(NamedTuple):
    """Tokens per second."""

    ours: float
    transformers: float | None


class _Clock(pl.Callback):
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.times: list[float] = []

    def on_train_batch_end(self, trainer: pl.Trainer, *_: Any) -> None:
        if trainer.global_step in (UNTIMED_STEPS, trainer.max_steps):
            self.times.append(synchronized_time(self.device))


def shape_for(device: torch.device) -> Shape:
    return CPU_SHAPE if device.type == "cpu" else GPU_SHAPE


def measure_speed(family: str, device: torch.device) -> Speed:
    shape, timed_steps = shape_for(device), TIMED_STEPS[device.type]
    config = shape.pretrain_config(family, UNTIMED_STEPS + timed_steps)
    timed_tokens = timed_steps * shape.batch * shape.length
    objective = build_objective(random_text(shape.vocabulary, 4 * config.steps * shape.batch * shape.length), config, 0)
    vocabulary = shape.vocabulary + (0 if registry.family(family).causal else NUM_SPECIAL_TOKENS)
    module = Pretraining(build_model(shape.model_config(family), vocabulary, 0), objective, config, 0)
    clock = _Clock(device)
    fit(module, device, [clock], None, training_dtype(device, ComputeConfig()))
    ours = timed_tokens / (clock.times[1] - clock.times[0])
    if not find_spec("transformers"):
        return Speed(ours, None)

    from pipeline.doctor.peer import Peer

    peer = Peer(family, shape, config, shape.vocabulary, device)
    batches = [peer.inputs(objective.batch(step)) for step in range(config.steps)]
    with onednn.using(False):  # the peer has PyTorch's default kernels, as its users do
        _seconds(peer.step, batches[:UNTIMED_STEPS], device)
        return Speed(ours, timed_tokens / _seconds(peer.step, batches[UNTIMED_STEPS:], device))


def _seconds(step: Callable[[Any], None], batches: list[Any], device: torch.device) -> float:
    start_time = synchronized_time(device)
    for batch in batches:
        step(batch)
    return synchronized_time(device) - start_time
