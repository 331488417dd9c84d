"""Replay the forward and backward pass of a small model as one CUDA graph.

Such a pass is a few hundred kernels, and Python takes far longer to launch each than the GPU takes to run it.
A graph holds the same kernels and draws the same dropout masks, but is launched in one call.
"""

import gc
from functools import cache
from typing import Any

import torch
from torch import Tensor

from pipeline.models.base import LanguageModel
from pipeline.training.captured_loss import CapturedLoss, shapes

# A graph keeps its activations for the whole run, and a pass that needs more than this keeps the GPU busy anyway.
MAX_ACTIVATION_BYTES = 2e9


def can_be_a_graph(model: LanguageModel, dtype: torch.dtype) -> bool:
    return model.device.type == "cuda" and dtype != torch.float16  # whose gradients need the step's loss scale


@cache
def _capture_stream(device: torch.device) -> torch.cuda.Stream:
    """There is only one, since cuBLAS keeps a workspace for every stream that it has seen."""
    return torch.cuda.Stream(device)


class GraphedLoss(CapturedLoss):
    def capture(self) -> bool:
        self.graph = torch.cuda.CUDAGraph()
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
            if shapes(self.new_memory) == shapes(self.memory):
                return True
            self.memory = [layer.contiguous().clone() for layer in self.new_memory]

    def _run(self) -> None:
        with torch.autocast("cuda", torch.bfloat16, enabled=self.dtype == torch.bfloat16):
            loss, self.new_memory = self.objective.loss(self.model, self.batch, self.memory)
        gradients = torch.autograd.grad(loss, self.weights, allow_unused=True)
        pairs = zip(self.weights, gradients, strict=True)
        self.gradients = {weight: gradient.contiguous() for weight, gradient in pairs if gradient is not None}
        self.loss = loss.detach()

    def replay(self) -> Tensor:
        self.graph.replay()
        return _WithGradients.apply(self.loss, list(self.gradients.values()), *self.gradients)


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
