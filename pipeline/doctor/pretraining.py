"""The doctor's checks of pretraining: the loss and its gradients, dropout, the update, and resuming."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector
from torch.optim import AdamW

from pipeline.config.settings import ComputeConfig, OptimiserConfig, Precision
from pipeline.doctor.cases import CASES, LENGTH, Case
from pipeline.doctor.errors import gradients_of, relative_error, worst_gradient_error
from pipeline.doctor.reference import reference_of
from pipeline.models.attention import plain_weights
from pipeline.models.attention_inputs import Memory
from pipeline.models.base import LanguageModel
from pipeline.models.kernels.dropout import Dropout
from pipeline.models.kernels.sdpa import attention
from pipeline.objectives.base import count_targets
from pipeline.training import pretrain
from pipeline.training.checkpoint_files import latest_checkpoint
from pipeline.training.checkpoints import Checkpoints
from pipeline.training.devices import loss_scaler, mixed_precision, training_dtype
from pipeline.training.lean_updates import LeanAdamW, clip_gradients
from pipeline.training.module import Pretraining
from pipeline.training.optimiser import parameter_groups

DROPOUT = 0.25


def _loss_and_gradients(
    case: Case, model: LanguageModel, precision: Precision, capture: bool
) -> tuple[Tensor, dict[str, Tensor]]:
    """Take two batches, so that the second has a memory. Return their losses, and the sum of their gradients."""
    module, compute = Pretraining(model, case.objective(), case.config, seed=0), ComputeConfig(precision=precision)
    scale = loss_scaler(model.device, training_dtype(model.device, compute)).get_scale()
    if capture:
        module.capture_loss(training_dtype(model.device, compute))
    memory: Memory = []
    losses = []
    for step in range(2):
        batch = module.objective.batch(step)
        with mixed_precision(model.device, compute):
            loss, memory = module.training_loss(batch, memory)
        (scale * loss / count_targets(batch)).backward()
        losses.append(loss)
    return torch.stack(losses), gradients_of(model, scale)


@cache
def _right_loss_and_gradients(name: str) -> tuple[Tensor, dict[str, Tensor]]:
    return _loss_and_gradients(CASES[name], reference_of(CASES[name].model()), "float32", capture=False)


def gradient_error(name: str, device: torch.device, precision: Precision) -> float:
    """Return the worst error of the loss and of each weight's gradient."""
    losses, gradients = _loss_and_gradients(CASES[name], CASES[name].model().to(device), precision, capture=True)
    right_losses, right_gradients = _right_loss_and_gradients(name)
    return max(relative_error(losses, right_losses), worst_gradient_error(gradients, right_gradients))


def dropout_error(device: torch.device) -> float:
    """Dropout must drop the stated share, and keep the mean."""
    torch.manual_seed(0)
    dropped = Dropout(DROPOUT)(torch.ones(2**20, device=device))
    return max(relative_error((dropped == 0).float().mean(), DROPOUT), relative_error(dropped.mean(), 1.0))


def attention_dropout_error(device: torch.device) -> float:
    """With the identity matrix as values, the output is the attention weights, and so shows which were dropped."""
    torch.manual_seed(0)
    q, k, bias, grad_y = torch.randn(4, 6, 4, LENGTH, LENGTH)
    inputs = [q, k, torch.eye(LENGTH).expand_as(q), bias]
    mask = torch.full((LENGTH, LENGTH), -math.inf).triu(1)
    ours = [tensor.to(device, copy=True).requires_grad_() for tensor in inputs]
    y = attention(ours[0], ours[1], ours[2], ours[3], mask.to(device), DROPOUT)
    y.backward(grad_y.to(device))

    right = [tensor.double().requires_grad_() for tensor in inputs]
    weights, kept = plain_weights(right[0], right[1], right[3], mask), y.detach().cpu() != 0
    right_y = (weights * kept / (1 - DROPOUT)) @ right[2]
    right_y.backward(grad_y.double())
    if abs(float(kept.sum() / (weights > 0).sum()) - (1 - DROPOUT)) > 0.02:
        return math.inf
    gradient_errors = [relative_error(one.grad, other.grad) for one, other in zip(ours, right, strict=True)]
    return max(relative_error(y, right_y), *gradient_errors)


def _weights(model: nn.Module) -> Tensor:
    return parameters_to_vector(model.parameters()).detach().cpu()


def update_error(device: torch.device) -> float:
    """Clip and take steps of AdamW. The reference has PyTorch's plain loops over the weights, in float64."""

    def change(model: nn.Module, optimiser: AdamW, clip: Callable[[list[nn.Parameter], float], object]) -> Tensor:
        weights, before = list(model.parameters()), _weights(model)
        generator = torch.Generator().manual_seed(0)
        for size in (1.0, 1e-3, 0.1, 1e-4):  # only the first and the third step are clipped
            for weight in weights:
                slope = size * torch.randn(weight.shape, generator=generator)
                (weight * slope.to(weight)).sum().backward()
            clip(weights, 1.0)
            optimiser.step()
            optimiser.zero_grad()
        return _weights(model) - before

    ours, right = CASES["gpt2"].model().to(device), CASES["gpt2"].model().double()
    config = OptimiserConfig(lr=0.01, weight_decay=0.5)
    lean = LeanAdamW(parameter_groups(dict(ours.named_parameters()), config), eps=1e-3, betas=(0.8, 0.95))
    plain = AdamW(parameter_groups(dict(right.named_parameters()), config), eps=1e-3, betas=(0.8, 0.95), foreach=False)
    plain_clip = partial(nn.utils.clip_grad_norm_, foreach=False)
    return relative_error(change(ours, lean, clip_gradients), change(right, plain, plain_clip))


class _StopHalfWay(pl.Callback):
    def __init__(self, checkpoints: Checkpoints) -> None:
        self.checkpoints = checkpoints

    def on_train_batch_end(self, trainer: pl.Trainer, *_: Any) -> None:
        self.checkpoints.stop_requested = trainer.global_step == trainer.max_steps // 2


def resumed_pretraining_error(case: Case, device: torch.device, precision: Precision) -> float:
    def train(callbacks: list[pl.Callback], resume: Path | None = None) -> Tensor:
        module = Pretraining(case.model(dropout=0.1), case.objective(), case.config, seed=0)
        before = _weights(module)
        pretrain.fit(module, device, callbacks, resume, getattr(torch, precision))
        return _weights(module) - before

    with TemporaryDirectory() as folder:
        checkpoints = Checkpoints(Path(folder), seconds=math.inf)
        with suppress(SystemExit):
            train([_StopHalfWay(checkpoints), checkpoints])
        checkpoint = latest_checkpoint(Path(folder))
        return relative_error(train([], checkpoint), train([])) if checkpoint else math.inf
