"""Gradient clipping and AdamW by PyTorch's own kernels, and so with its bits, but with less Python around them.

On a CPU, sorting the tensors by device and dtype at every step takes a small model longer than the update itself.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.optim import AdamW


@torch.no_grad()
def clip_gradients(weights: list[nn.Parameter], max_norm: float) -> None:
    """Do what `torch.nn.utils.clip_grad_norm_` does."""
    gradients = [weight.grad for weight in weights if weight.grad is not None]
    if not (gradients and gradients[0].is_cpu):
        nn.utils.clip_grad_norm_(weights, max_norm)
        return
    norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
    factor = (max_norm / (norm + 1e-6)).clamp(max=1)
    if factor.item() != 1:
        torch._foreach_mul_(gradients, factor)


class LeanAdamW(AdamW):
    """PyTorch's fused AdamW, with the same state."""

    def __init__(self, groups: list[dict[str, Any]], eps: float, betas: tuple[float, float] = (0.9, 0.999)) -> None:
        super().__init__(groups, betas=betas, eps=eps, fused=True)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        has_loss_scale = hasattr(self, "found_inf")  # a GradScaler sets this for the step
        if has_loss_scale or not self.param_groups[0]["params"][0].is_cpu:
            return super().step(closure)
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                if weights := [weight for weight in group["params"] if weight.grad is not None]:
                    self._update(weights, group)
        return loss

    def zero_grad(self, set_to_none: bool = True) -> None:
        if not set_to_none:
            super().zero_grad(set_to_none)
            return
        for group in self.param_groups:
            for weight in group["params"]:
                weight.grad = None

    def _update(self, weights: list[Any], group: dict[str, Any]) -> None:
        states = [self.state[weight] for weight in weights]
        for weight, state in zip(weights, states, strict=True):
            if not state:
                state.update(
                    step=torch.zeros(()), exp_avg=torch.zeros_like(weight), exp_avg_sq=torch.zeros_like(weight)
                )
        steps = [state["step"] for state in states]
        torch._foreach_add_(steps, 1)
        torch._fused_adamw_(
            weights,
            [weight.grad for weight in weights],
            [state["exp_avg"] for state in states],
            [state["exp_avg_sq"] for state in states],
            [],
            steps,
            lr=group["lr"],
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            weight_decay=group["weight_decay"],
            eps=group["eps"],
            amsgrad=False,
            maximize=False,
        )
