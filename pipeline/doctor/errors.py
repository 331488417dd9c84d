"""How far a result is from the right one, relative to the right one's size. It is 0 if they are equal."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


def relative_error(ours: Any, right: Any, floor: float = 0.0) -> float:
    ours, right = (torch.as_tensor(values).detach().cpu().double() for values in (ours, right))
    error = float((ours - right).norm() / (right.norm() + floor))
    return error if math.isfinite(error) else math.inf


def worst_relative_error(ours: np.ndarray, right: np.ndarray) -> float:
    return float(np.abs(ours / right - 1).max())


def gradients_of(model: nn.Module, loss_scale: float = 1.0) -> dict[str, Tensor]:
    return {
        name: torch.zeros_like(weight) if weight.grad is None else weight.grad / loss_scale
        for name, weight in model.named_parameters()
    }


def worst_gradient_error(ours: dict[str, Tensor], right: dict[str, Tensor]) -> float:
    floor = 0.01 * max(float(gradient.norm()) for gradient in right.values())  # since some should be 0
    return max(relative_error(ours[name], gradient, floor) for name, gradient in right.items())
