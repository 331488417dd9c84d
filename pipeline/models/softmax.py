"""The summed cross-entropy of a large softmax, a few rows at a time."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pipeline.models.hardware import aligned, by_hand, sent

ON_CPU, ON_GPU = 2**19, 2**28  # logits of a chunk


def summed_in_chunks(x: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor, compiled: bool = False) -> Tensor:
    """cross_entropy(linear(x, weight, bias), targets), summed over the targets that are not negative."""
    targets = sent(targets, x.device)
    rows = max(128, (ON_CPU if x.is_cpu else ON_GPU) // len(weight) // 128 * 128)
    if not torch.is_grad_enabled():
        chunks = zip(x.split(rows), targets.split(rows), strict=True)
        return torch.stack([F.cross_entropy(F.linear(a, weight, bias), b, reduction="sum") for a, b in chunks]).sum()
    if not by_hand(x):
        if extra := -len(weight) % 8:  # entries with no probability
            bias = F.pad(weight.new_zeros(len(weight)) if bias is None else bias, (0, extra), value=-torch.inf)
        x, weight = aligned(x), aligned(aligned(weight), -2)
    return WithGradients.apply(x, weight, bias, targets, rows, _compiled() if compiled else _softmax)


def _softmax(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's loss; and its gradient, softmax - one-hot, as a numerator and a denominator."""
    exact = logits.to(torch.promote_types(logits.dtype, torch.float))
    right = exact.sub_(exact.amax(1, keepdim=True)).gather(1, targets)
    sums = exact.exp_().sum(1, keepdim=True)
    return sums.log() - right, exact.to(logits.dtype).scatter_(1, targets, (right.exp() - sums).to(logits.dtype)), sums


@cache
def _compiled() -> Callable[[Tensor, Tensor], tuple[Tensor, Tensor, Tensor]]:
    return torch.compile(_softmax)


class WithGradients(torch.autograd.Function):
    """A chunk's gradients are worked out at once, so no logits are kept."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        x, weight, bias, targets, rows, softmax = inputs
        of_x, of_weight = torch.empty_like(x), torch.zeros_like(weight)
        of_bias = torch.zeros_like(bias) if ctx.needs_input_grad[2] else None
        scored, targets, total = (targets >= 0).to(weight.dtype)[:, None], targets.clamp(min=0)[:, None], []
        weight = weight.to((x[:0] @ weight[:0].T).dtype)  # under mixed precision: once, and not for each product
        for at in (slice(first, first + rows) for first in range(0, max(1, len(x)), rows)):
            losses, of_logits, sums = softmax(F.linear(x[at], weight, bias), targets[at])
            total.append((losses * scored[at]).sum())
            factor = scored[at] / sums  # the division is left to the smaller tensors
            of_x[at] = of_logits @ weight * factor
            of_weight += of_logits.T @ (x[at] * factor)
            if of_bias is not None:
                of_bias += (factor.T @ of_logits)[0]
        ctx.save_for_backward(of_x, of_weight, of_bias)
        return torch.stack(total).sum()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return *(None if each is None else each * gradients[0] for each in ctx.saved_tensors), None, None, None
