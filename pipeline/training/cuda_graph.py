"""Replay the forward and backward pass of a small model as one CUDA graph.

Such a pass is a few hundred kernels, and Python takes far longer to launch each than the GPU takes to run it.
A graph holds the same kernels and draws the same dropout masks, but is launched in one call.
"""

import gc
from functools import cache
from typing import Any

import torch
from torch import Tensor

from pipeline.config import registry
from pipeline.config.modules import is_ours
from pipeline.config.parts import plugin_parts
from pipeline.config.settings import PretrainConfig
from pipeline.models.attention_inputs import Memory
from pipeline.models.base import LanguageModel
from pipeline.models.kernels.devices import to_device
from pipeline.objectives.base import Batch, Objective

# A graph keeps its activations for the whole run, and a pass that needs more than this keeps the GPU busy anyway.
MAX_ACTIVATION_BYTES = 2e9


def can_be_captured(model: LanguageModel, config: PretrainConfig, dtype: torch.dtype) -> bool:
    """A graph runs no Python, so nothing but the tensors' values may differ from step to step."""
    return (
        model.device.type == "cuda"
        and dtype != torch.float16  # its gradients need the step's loss scale
        and not model.config.adaptive.cutoffs  # the targets decide the size of each bin
        and not plugin_parts(model.config)  # a plugin may branch or count
        and is_ours(registry.target_of("OBJECTIVES", config.objective))
        and not model.compiled
        and not any(getattr(layer, "recompute", False) for layer in model.layers)  # which resets the random generator
    )


@cache
def _capture_stream(device: torch.device) -> torch.cuda.Stream:
    """There is only one, since cuBLAS keeps a workspace for every stream that it has seen."""
    return torch.cuda.Stream(device)


def _shapes(memory: Memory) -> list[torch.Size]:
    return [layer.shape for layer in memory]


class CapturedLoss:
    """An objective's loss and its gradients, for batches like `example` and a full memory."""

    def __init__(self, model: LanguageModel, objective: Objective, example: Batch, dtype: torch.dtype) -> None:
        self.model, self.objective, self.dtype = model, objective, dtype
        self.weights = [weight for weight in model.parameters() if weight.requires_grad]
        # The loss branches on these entries. It would read the targets only for an adaptive softmax.
        self.on_host = set(objective.on_host) - {"targets"}
        # The graph always reads and writes the same tensors.
        self.batch = {
            name: tensor if name in self.on_host else to_device(tensor, model.device)
            for name, tensor in example.items()
        }
        self.memory = Memory()
        self.graph = torch.cuda.CUDAGraph()

    def capture(self) -> bool:
        """Return whether the pass was small enough to capture. The weights and their `grad` stay as they are."""
        device = self.model.device
        stream = _capture_stream(device)
        stream.wait_stream(torch.cuda.current_stream(device))
        with torch.cuda.stream(stream):
            is_small = self._warm_up()
        torch.cuda.current_stream(device).wait_stream(stream)
        if is_small:
            gc.collect()  # an earlier run's graph must not be freed during the capture
            with torch.cuda.graph(self.graph, stream=stream):
                self._run()
        return is_small

    def _warm_up(self) -> bool:
        """Run until the memory is full, which also lets the libraries choose their kernels. Stop if that is large."""
        device = self.model.device
        torch.cuda.reset_peak_memory_stats(device)
        bytes_before = torch.cuda.memory_allocated(device)
        while True:
            self._run()
            if torch.cuda.max_memory_allocated(device) - bytes_before > MAX_ACTIVATION_BYTES:
                return False
            if _shapes(self.new_memory) == _shapes(self.memory):
                return True
            self.memory = [layer.contiguous().clone() for layer in self.new_memory]

    def _run(self) -> None:
        with torch.autocast("cuda", torch.bfloat16, enabled=self.dtype == torch.bfloat16):
            loss, self.new_memory = self.objective.loss(self.model, self.batch, self.memory)
        gradients = torch.autograd.grad(loss, self.weights, allow_unused=True)
        pairs = zip(self.weights, gradients, strict=True)
        self.gradients = {weight: gradient.contiguous() for weight, gradient in pairs if gradient is not None}
        self.loss = loss.detach()

    def fits(self, batch: Batch, memory: Memory) -> bool:
        """That is not so while the memory fills, or at the start of an epoch."""
        return (
            batch.keys() == self.batch.keys()
            and _shapes(memory) == _shapes(self.memory)
            and all(torch.equal(batch[name], self.batch[name]) for name in self.on_host)
        )

    def __call__(self, batch: Batch, memory: Memory) -> tuple[Tensor, Memory]:
        """Do what `Objective.loss` does. The loss must be backpropagated before the next call."""
        for name in batch.keys() - self.on_host:
            self.batch[name].copy_(to_device(batch[name], self.model.device))
        for graph_input, layer in zip(self.memory, memory, strict=True):
            graph_input.copy_(layer)
        self.graph.replay()
        loss = _WithGradients.apply(self.loss, list(self.gradients.values()), *self.gradients)
        return loss, [layer.clone() for layer in self.new_memory]


class _WithGradients(torch.autograd.Function):
    """Ties a loss to weights whose gradients are known already, so that the training loop can call `backward`."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        loss, ctx.gradients, *_weights = inputs
        return loss.clone()

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        (grad_loss,) = grad_outputs
        return None, None, *torch._foreach_mul(ctx.gradients, grad_loss)
