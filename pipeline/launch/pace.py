"""A short measurement: each kind of work, on random tokens."""

import json
from collections.abc import Callable
from itertools import count
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from pipeline.config import registry
from pipeline.config.catalogue import catalogue
from pipeline.config.settings import Compute, Finetune, Model, Pretrain
from pipeline.config.window import SPECIALS
from pipeline.evaluation.classifier import Classifier
from pipeline.evaluation.finetune import backward
from pipeline.evaluation.inputs import Encoded
from pipeline.launch.loads import Work
from pipeline.models.base import LanguageModel, build_model, count_parameters
from pipeline.models.encoder import Encoder
from pipeline.models.span import Memory, Reach
from pipeline.objectives.base import build_objective
from pipeline.training.devices import finished_at, matrix_peak, mixed_precision, prepare_device, uses_bfloat16
from pipeline.training.jobs import Context
from pipeline.training.module import Pretraining
from pipeline.training.optimiser import build_optimiser, linear
from pipeline.training.workers import keep_freed_memory

LOOP_SECONDS = 1.5e-3  # Lightning's own, a step


def parameters(model: Model, vocabulary: int) -> tuple[int, int]:
    """All of them, and those that a token passes through: an adaptive softmax's later bins are rarely read."""
    with torch.device("meta"):
        network = registry.family(model.family)(model, vocabulary)
    rare = sum(each.numel() for name, each in network.named_parameters() if name.startswith("words.later"))
    return count_parameters(network), count_parameters(network) - rare


def peak(compute: Compute, threads: int) -> tuple[tuple[float, float], bool]:
    """Operations a second in training's precision and in float32, and whether they are a CPU's."""
    device = prepare_device(Context(compute), threads)
    exact = matrix_peak(device, Compute(precision="float32"))
    return (matrix_peak(device, compute) if uses_bfloat16(device, compute) else exact, exact), device.type == "cpu"


def random_text(vocabulary: int, size: int) -> Any:
    tokens, marks = np.random.default_rng(0).integers(vocabulary, size=size), np.arange(vocabulary)
    return SimpleNamespace(
        tokens=tokens,
        split="random",
        counts=np.ones(vocabulary),
        opens_word=marks % 2 == 0,
        ends_sentence=marks % 20 == 0,
        around=lambda places: tokens.take(places, mode="wrap"),
    )


def _stepping(network: torch.nn.Module, config: Any, gradients: Callable[[], object]) -> Callable[[], None]:
    optimiser, _ = build_optimiser(network, config, 100, linear)

    def step() -> None:
        optimiser.zero_grad()
        gradients()
        torch.nn.utils.clip_grad_norm_(network.parameters(), config.clip, foreach=True)
        optimiser.step()

    return step


def _pretraining(network: LanguageModel, work: Work, rows: int, compute: Compute) -> Callable[[], None]:
    config = Pretrain(**json.loads(work.config) | {"length": work.length, "batch": rows, "accumulate": 1})
    pieces = work.vocabulary - SPECIALS * (network.config.family in registry.ENCODERS)
    module = Pretraining(network, build_objective(random_text(pieces, 20 * rows * work.length), config, 0), config, 0)
    steps, memory = count(), Memory()

    def gradients() -> None:
        with mixed_precision(network.device, compute):
            loss, memory[:] = module.loss(module.objective.batch(next(steps)), memory)
        loss.backward()

    return _stepping(network, config, gradients)


def _inputs(network: LanguageModel, rows: int, length: int) -> torch.Tensor:
    tokens = torch.randint(network.vocabulary - SPECIALS, (rows, length))
    if isinstance(network, Encoder):
        tokens[:, -1] = network.specials.cls
    return tokens


def _finetuning(network: LanguageModel, work: Work, rows: int, compute: Compute) -> Callable[[], None]:
    config = Finetune(**json.loads(work.config) | {"batch": rows, "accumulate": 1})
    classifier = Classifier(network, catalogue().tasks["sst2"], 0.1, 0, config.summary).to(network.device)
    batch = [Encoded([row], False) for row in _inputs(network, rows, work.length).tolist()]
    labels, precision = torch.zeros(rows, device=network.device), mixed_precision(network.device, compute)
    return _stepping(classifier, config, lambda: backward(classifier, batch, labels, config, precision))


def _reading(network: LanguageModel, work: Work, rows: int, compute: Compute) -> Callable[[], Any]:
    tokens = _inputs(network, rows, work.length).to(network.eval().device)
    return torch.no_grad()(lambda: network.logits(network.read(tokens, [], Reach())[0][:, -8:]))


def rows_of(work: Work) -> int:
    """Of the piece of a batch that is measured; even, for XLNet's reversed rows."""
    stated = json.loads(work.config or "{}")
    rows = stated["batch"] // stated["accumulate"] if stated else max(1, 1024 // work.length)
    return rows + rows % 2


def seconds_a_token(work: Work, compute: Compute, threads: int, slot: int) -> float:
    keep_freed_memory()
    model, rows = Model.model_validate_json(work.model), rows_of(work)
    device = prepare_device(Context(compute, slot), threads, model if work.kind == "finetune" else None)
    network = build_model(model, work.vocabulary, 0).to(device)
    step = {"pretrain": _pretraining, "finetune": _finetuning, "read": _reading}[work.kind](
        network, work, rows, compute
    )
    times = []
    for _ in range(5):
        started = finished_at(device)
        step()
        times.append(finished_at(device) - started)
    return (float(np.median(times[1:])) + LOOP_SECONDS * (work.kind == "pretrain")) / (rows * work.length)
