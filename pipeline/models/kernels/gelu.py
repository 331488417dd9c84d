"""GELU in its tanh form, computed on a CPU with a sigmoid, which PyTorch evaluates several times faster than tanh.

Since (1 + tanh(u)) / 2 = sigmoid(2 u), gelu(x) = x sigmoid(z), where z = LINEAR x + CUBIC x^3.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn

from pipeline.models.kernels.devices import use_cpu_kernels

LINEAR = 2 * math.sqrt(2 / math.pi)
CUBIC = 0.044715 * LINEAR


def _gate(x: Tensor) -> Tensor:
    """Return sigmoid(z)."""
    return torch.addcmul(x.new_tensor(LINEAR), x, x, value=CUBIC).mul_(x).sigmoid_()


class SigmoidGELU(torch.autograd.Function):
    """Computes the derivative during the forward pass, while x is in the cache, and keeps it in place of x."""

    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> Tensor:
        (x,) = inputs
        gate = _gate(x)
        y = x * gate
        slope_of_z = torch.addcmul(x.new_tensor(LINEAR), x, x, value=3 * CUBIC)
        derivative = gate.lerp_(x.new_ones(()), slope_of_z.mul_(y))  # gate + (1 - gate) y dz/dx
        ctx.save_for_backward(derivative)
        return y

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> Tensor:
        (derivative,) = ctx.saved_tensors
        return grad_outputs[0] * derivative


class TanhGELU(nn.GELU):
    """nn.GELU("tanh"), but faster on a CPU."""

    def __init__(self) -> None:
        super().__init__("tanh")

    def forward(self, x: Tensor) -> Tensor:
        if self.approximate != "tanh" or not use_cpu_kernels(x):  # a released model may ask for the exact form
            return super().forward(x)
        return SigmoidGELU.apply(x) if x.requires_grad else _gate(x).mul_(x)
