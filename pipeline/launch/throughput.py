"""Count a model's parameters, and time its pretraining step on random tokens."""

from functools import cache
from typing import NamedTuple

import numpy as np

from pipeline.common.allocator import keep_freed_memory
from pipeline.config import registry
from pipeline.config.settings import ComputeConfig
from pipeline.config.window import NUM_SPECIAL_TOKENS
from pipeline.data.random_text import random_text
from pipeline.jobs.store import JobContext
from pipeline.launch.workload import Shape
from pipeline.models.attention_inputs import Memory
from pipeline.models.base import build_model, count_parameters, model_without_weights
from pipeline.objectives.base import build_objective
from pipeline.training.devices import (
    mixed_precision,
    peak_flops,
    precision_name,
    prepare_device,
    synchronized_time,
    training_dtype,
)
from pipeline.training.lean_updates import clip_gradients
from pipeline.training.module import Pretraining
from pipeline.training.optimiser import pretraining_optimiser

LIGHTNING_SECONDS = 1.5e-3  # that Lightning's own loop adds to a step
TIMED_STEPS = 4  # after one to warm up


class Parameters(NamedTuple):
    total: int
    active: int  # those that most tokens pass through: an adaptive softmax's later bins are rarely read


class Peak(NamedTuple):
    """A device's floating-point operations per second, in large matrix products."""

    training: float  # in the precision of training
    float32: float
    is_cpu: bool


@cache
def parameters(shape: Shape) -> Parameters:
    network = model_without_weights(shape.model, shape.vocabulary)
    rare = sum(tensor.numel() for name, tensor in network.named_parameters() if name.startswith("words.later"))
    return Parameters(count_parameters(network), count_parameters(network) - rare)


def measure_peak(compute: ComputeConfig, threads: int) -> Peak:
    device = prepare_device(JobContext(compute), threads)
    float32 = peak_flops(device, ComputeConfig(precision="float32"))
    training = peak_flops(device, compute) if precision_name(device, compute) != "float32" else float32
    return Peak(training, float32, device.type == "cpu")


def micro_batch_rows(shape: Shape) -> int:
    """Return the rows of the micro-batch that is timed. The number is even, because XLNet reverses half of them."""
    rows = shape.pretrain.batch // shape.pretrain.accumulate
    return rows + rows % 2


def seconds_per_token(shape: Shape, compute: ComputeConfig, threads: int, slot: int) -> float:
    keep_freed_memory()
    device, rows = prepare_device(JobContext(compute, slot), threads), micro_batch_rows(shape)
    config = shape.pretrain.model_copy(update={"batch": rows, "accumulate": 1})
    network = build_model(shape.model, shape.vocabulary, 0).to(device)
    special_tokens = 0 if registry.family(shape.model.family).causal else NUM_SPECIAL_TOKENS
    text = random_text(shape.vocabulary - special_tokens, 20 * rows * config.length)
    module = Pretraining(network, build_objective(text, config, 0), config, 0)
    module.capture_loss(training_dtype(device, compute))
    optimiser, _ = pretraining_optimiser(network, config)
    memory, seconds = Memory(), []
    for step in range(1 + TIMED_STEPS):
        started = synchronized_time(device)
        optimiser.zero_grad()
        with mixed_precision(device, compute):
            loss, memory = module.training_loss(module.objective.batch(step), memory)
        loss.backward()
        clip_gradients(module.weights, config.clip)
        optimiser.step()
        seconds.append(synchronized_time(device) - started)
    return (float(np.median(seconds[1:])) + LIGHTNING_SECONDS) / (rows * config.length)
