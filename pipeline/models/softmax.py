"""The summed cross-entropy of a large softmax, a few rows at a time."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

ON_CPU, ON_GPU = 2**19, 2**27  # logits of a chunk


def summed_in_chunks(x: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor) -> Tensor:
    """cross_entropy(linear(x, weight, bias), targets), summed over the targets that are not negative."""
    targets = targets.to(x.device, non_blocking=True)
    rows = max(128, (ON_CPU if x.is_cpu else ON_GPU) // len(weight))
    if torch.is_grad_enabled():
        return WithGradients.apply(x, weight, bias, targets, rows)
    chunks = zip(x.split(rows), targets.split(rows), strict=True)
    return torch.stack([F.cross_entropy(F.linear(a, weight, bias), b, reduction="sum") for a, b in chunks]).sum()


class WithGradients(torch.autograd.Function):
    """A chunk's gradient is softmax - one-hot, so it is worked out at once, and no logits are kept."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor, rows: int) -> Tensor:
        of_x, of_weight, of_bias = torch.empty_like(x), torch.zeros_like(weight), weight.new_zeros(len(weight))
        scored, targets, total = (targets >= 0).to(weight.dtype)[:, None], targets.clamp(min=0)[:, None], []
        for at in (slice(first, first + rows) for first in range(0, max(1, len(x)), rows)):
            logits = (x[at] @ weight.T).to(weight.dtype)
            logits = logits if bias is None else logits.add_(bias)
            right = logits.sub_(logits.amax(1, keepdim=True)).gather(1, targets[at])
            sums = logits.exp_().sum(1, keepdim=True)
            total.append(((sums.log() - right) * scored[at]).sum())
            of_logits, factor = (
                logits.scatter_add_(1, targets[at], -sums),
                scored[at] / sums,
            )  # divided where it is small
            of_x[at] = of_logits @ weight * factor
            of_weight += of_logits.T @ (x[at] * factor)
            if bias is not None:
                of_bias += (factor.T @ of_logits)[0]
        ctx.save_for_backward(of_x, of_weight, None if bias is None else of_bias)
        return torch.stack(total).sum()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return *(None if each is None else each * gradients[0] for each in ctx.saved_tensors), None, None
