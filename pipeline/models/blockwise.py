"""Attention for the CPU: a few heads at a time, so that their scores stay in a core's cache.

Only the weights and a byte of dropout mask are kept. `mixing` has the formula, and the names of the axes.
"""

from typing import Any

import torch
from torch import Tensor

from pipeline.models import onednn
from pipeline.models.dropout import draw_mask, masked

CACHED = 2**17  # scores; twice as many with oneDNN, where a call costs more


def _blocks(shape: torch.Size) -> list[tuple[slice, slice]]:
    """Of rows and heads."""
    B, H, T, K = shape
    fit = max(1, CACHED * (1 + onednn.in_use()) // (T * K))
    rows, heads = max(1, fit // H), max(n for n in range(1, H + 1) if H % n == 0 and n <= fit)
    return [(slice(b, b + rows), slice(h, h + heads)) for b in range(0, B, rows) for h in range(0, H, heads)]


def _stretches(wide: Tensor, first: Tensor, K: int) -> tuple[Tensor, Tensor]:
    """A view of every K neighbours in `wide` [B, H, T, distances], and which of them each query reads."""
    lines = torch.arange(0, wide.numel(), wide.size(-1)).view(wide.shape[:3])
    return wide.view(-1).unfold(0, K, 1), (lines + first[:, None]).view(-1)


class Blockwise(torch.autograd.Function):
    """With a `table`, `position` holds the queries of `Factors`; without, it is the scores by position or None."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        q, k, v, position, table, which, first, hidden, dropout, ctx.scale = inputs
        q, k, v = (each.contiguous() for each in (q, k, v))
        weights, mixed = q.new_empty(hidden.shape), v.new_empty(*q.shape[:3], v.size(-1))
        mask, ctx.kept = draw_mask(hidden.shape, dropout) if dropout else (None, 1)
        for at in _blocks(hidden.shape):
            scores = q[at] @ k[at].mT
            if table is not None:
                stretches, read = _stretches(position[at] @ table[which[at[0]], at[1]].mT, first[at[0]], k.size(2))
                scores += stretches[read].view_as(scores)
            elif position is not None:
                scores += position[at]
            torch.softmax(torch.add(hidden[at], scores, alpha=ctx.scale, out=scores), -1, out=weights[at])
            torch.matmul(weights[at] if mask is None else masked(weights[at], mask[at], ctx.kept), v[at], out=mixed[at])
        ctx.save_for_backward(q, k, v, weights, mask, None if table is None else position, table, which, first)
        return mixed

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        q, k, v, weights, mask, queries, table, which, first = ctx.saved_tensors
        of_mixed = gradients[0].contiguous()
        of_q, of_k, of_v = map(torch.empty_like, (q, k, v))
        of_position: Any = (
            q.new_empty((weights if table is None else queries).shape) if ctx.needs_input_grad[3] else None
        )
        of_table: Any = None if table is None else q.new_zeros(table.shape)
        scaled = of_mixed * ctx.scale
        for at in _blocks(weights.shape):
            dropped, of_weights = weights[at], scaled[at] @ v[at].mT
            if mask is not None:
                factors = mask[at].to(q.dtype).mul_(ctx.kept)
                of_weights *= factors
                dropped = factors.mul_(dropped)
            of_scores = of_position[at] if table is None and of_position is not None else of_weights
            torch.ops.aten._softmax_backward_data.out(of_weights, weights[at], -1, q.dtype, grad_input=of_scores)
            torch.matmul(dropped.mT, of_mixed[at], out=of_v[at])
            torch.matmul(of_scores, k[at], out=of_q[at])
            torch.matmul(of_scores.mT, q[at], out=of_k[at])
            if table is not None:
                of_wide = q.new_zeros(*of_scores.shape[:3], table.size(2))
                stretches, read = _stretches(of_wide, first[at[0]], k.size(2))
                stretches[read] = of_scores.flatten(0, 2)
                of_table[:, at[1]].index_add_(0, which[at[0]], of_wide.mT @ queries[at])
                if of_position is not None:
                    torch.matmul(of_wide, table[which[at[0]], at[1]], out=of_position[at])
        return of_q, of_k, of_v, of_position, of_table, None, None, None, None, None
