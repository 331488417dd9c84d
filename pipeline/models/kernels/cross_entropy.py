"""The output layer and its cross-entropy, computed in chunks of rows so that the full logits never exist."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from pipeline.models.kernels.devices import GPU_ALIGNMENT, pad_to_multiple, to_device, use_cpu_kernels

CPU_LOGITS_PER_CHUNK = 2**19
GPU_LOGITS_PER_CHUNK = 2**28
ROW_MULTIPLE = 128  # the number of rows in a chunk is a multiple of this


def chunked_cross_entropy(
    x: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor, compiled: bool = False
) -> Tensor:
    """Return cross_entropy(linear(x, weight, bias), targets), summed over the targets that are not -100."""
    targets = to_device(targets, x.device)
    vocabulary = len(weight)
    logits_per_chunk = CPU_LOGITS_PER_CHUNK if x.is_cpu else GPU_LOGITS_PER_CHUNK
    rows_per_chunk = max(1, logits_per_chunk // vocabulary // ROW_MULTIPLE) * ROW_MULTIPLE

    chunks = zip(x.split(rows_per_chunk), targets.split(rows_per_chunk), strict=True)
    if not torch.is_grad_enabled():
        return torch.stack([_plain_loss(rows, weight, bias, ids) for rows, ids in chunks]).sum()
    if _is_in_float16(x):  # gradients that are computed early would miss the loss scale, so the logits are recomputed
        losses = [checkpoint(_plain_loss, rows, weight, bias, ids, use_reentrant=False) for rows, ids in chunks]
        return torch.stack(losses).sum()

    if not use_cpu_kernels(x):
        padding = -vocabulary % GPU_ALIGNMENT
        if padding:  # a bias of -inf gives the padded entries of the vocabulary no probability
            if bias is None:
                bias = weight.new_zeros(vocabulary)
            bias = F.pad(bias, (0, padding), value=-torch.inf)
        x = pad_to_multiple(x)
        weight = pad_to_multiple(pad_to_multiple(weight), -2)
    loss_and_gradient = _compiled_loss_and_gradient() if compiled else _loss_and_gradient
    return LinearCrossEntropy.apply(x, weight, bias, targets, rows_per_chunk, loss_and_gradient)


def _plain_loss(x: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor) -> Tensor:
    return F.cross_entropy(F.linear(x, weight, bias), targets, reduction="sum")


def _is_in_float16(x: Tensor) -> bool:
    kind = x.device.type
    return not x.is_meta and torch.is_autocast_enabled(kind) and torch.get_autocast_dtype(kind) == torch.float16


def _loss_and_gradient(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return each row's loss, and its gradient (softmax - one-hot) as a numerator and a denominator.

    `targets` is [N, 1]. The function may overwrite `logits` [N, V].
    """
    shifted = logits.to(torch.promote_types(logits.dtype, torch.float))  # at least float32
    shifted.sub_(shifted.amax(1, keepdim=True))
    target_logits = shifted.gather(1, targets)
    # On AMD's processors, PyTorch's exp takes four times as long as its exp2.
    exponentials = shifted.mul_(math.log2(math.e)).exp2_() if shifted.is_cpu else shifted.exp_()
    denominator = exponentials.sum(1, keepdim=True)
    losses = denominator.log() - target_logits
    numerator = exponentials.to(logits.dtype)
    numerator.scatter_(1, targets, (target_logits.exp() - denominator).to(logits.dtype))
    return losses, numerator, denominator


@cache
def _compiled_loss_and_gradient() -> Callable[[Tensor, Tensor], tuple[Tensor, Tensor, Tensor]]:
    return torch.compile(_loss_and_gradient)


class LinearCrossEntropy(torch.autograd.Function):
    """Computes each chunk's gradients during the forward pass, so that no logits are kept for the backward pass."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        x, weight, bias, targets, rows_per_chunk, loss_and_gradient = inputs
        grad_x = torch.empty_like(x)
        grad_weight = torch.zeros_like(weight)
        grad_bias = torch.zeros_like(bias) if ctx.needs_input_grad[2] else None
        loss_mask = (targets >= 0).to(weight.dtype)[:, None]
        targets = targets.clamp(min=0)[:, None]
        # An empty product reveals the dtype that autocast uses, so the weight is cast once and not for every chunk.
        weight = weight.to((x[:0] @ weight[:0].T).dtype)

        chunk_losses = []
        for start in range(0, max(1, len(x)), rows_per_chunk):  # an empty x is one empty chunk, with a loss of 0
            chunk = slice(start, start + rows_per_chunk)
            losses, numerator, denominator = loss_and_gradient(F.linear(x[chunk], weight, bias), targets[chunk])
            chunk_losses.append((losses * loss_mask[chunk]).sum())
            row_scale = loss_mask[chunk] / denominator  # applied to tensors that are smaller than the logits
            grad_x[chunk] = numerator @ weight * row_scale
            grad_weight += numerator.T @ (x[chunk] * row_scale)
            if grad_bias is not None:
                grad_bias += (row_scale.T @ numerator)[0]
        ctx.save_for_backward(grad_x, grad_weight, grad_bias)
        return torch.stack(chunk_losses).sum()

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        (grad_loss,) = grad_outputs
        grad_x, grad_weight, grad_bias = ctx.saved_tensors
        if grad_bias is not None:
            grad_bias = grad_bias * grad_loss
        return grad_x * grad_loss, grad_weight * grad_loss, grad_bias, None, None, None
