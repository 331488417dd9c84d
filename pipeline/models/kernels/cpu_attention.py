"""Attention for the CPU, computed a few heads at a time so that their scores stay in a core's cache.

Of the [B, H, T, K] tensors, the backward pass keeps only the attention weights and a one-byte dropout mask.
Axes: B batch, H heads, T queries, K keys.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pipeline.models.kernels import onednn
from pipeline.models.kernels.dropout import apply_mask, draw_mask
from pipeline.models.kernels.position_bias import FactoredBias, PositionBias

SCORES_PER_BLOCK = 2**17
VECTOR_LENGTH = 16  # the numbers in the widest register of a processor


def cpu_attention(
    q: Tensor, k: Tensor, v: Tensor, position_bias: PositionBias, additive_mask: Tensor, dropout: float, scale: float
) -> Tensor:
    """Return dropout(softmax((q k' + position_bias) * scale + additive_mask)) v."""
    scores_shape = (*q.shape[:3], k.size(2))
    additive_mask = additive_mask.expand(scores_shape)
    if isinstance(position_bias, FactoredBias):
        queries, table, direction, offsets, query_features, key_features = position_bias
        # With the features appended to q and k, one matrix product gives the sum of both dot products.
        q = torch.cat([q, query_features], -1)
        k = torch.cat([k, key_features], -1)
        table = table.contiguous()  # so that a row's table is one plain copy
        return BlockwiseAttention.apply(q, k, v, queries, table, direction, offsets, additive_mask, dropout, scale)
    if position_bias is not None:
        position_bias = position_bias.expand(scores_shape)
    return BlockwiseAttention.apply(q, k, v, position_bias, None, None, None, additive_mask, dropout, scale)


def _blocks(scores_shape: torch.Size) -> list[tuple[slice, slice]]:
    """Split the scores [B, H, T, K] into blocks that fit the cache, each as a slice of rows and a slice of heads."""
    B, H, T, K = scores_shape
    budget = 4 * SCORES_PER_BLOCK if onednn.in_use() else SCORES_PER_BLOCK  # a call to oneDNN has more overhead
    heads_that_fit = max(1, budget // (T * K))
    rows = max(1, heads_that_fit // H)
    heads = max(n for n in range(1, H + 1) if H % n == 0 and n <= heads_that_fit)
    return [(slice(b, b + rows), slice(h, h + heads)) for b in range(0, B, rows) for h in range(0, H, heads)]


def _softmax(scores: Tensor, out: Tensor) -> Tensor:
    """PyTorch takes a row that does not fill a register one number at a time, which is slower than padding it."""
    K = scores.size(-1)
    if K >= VECTOR_LENGTH:
        return torch.softmax(scores, -1, out=out)
    padded = F.pad(scores, (0, VECTOR_LENGTH - K), value=-torch.inf)
    return out.copy_(padded.softmax(-1)[..., :K])


def _tables_of(block: tuple[slice, slice], table: Tensor, direction: Tensor) -> Tensor:
    """Return the encodings [rows, heads, distances, d] of each row's direction."""
    rows, heads = block
    return table[:, heads].index_select(0, direction[rows])


def _sliding_windows(by_distance: Tensor, offsets: Tensor, K: int) -> tuple[Tensor, Tensor]:
    """Return a view of every K consecutive entries of `by_distance` [B, H, T, distances], and an index into that view.

    The index selects, for each query, the window that starts at its offset: its scores for the K keys.
    """
    row_starts = torch.arange(0, by_distance.numel(), by_distance.size(-1)).view(by_distance.shape[:3])
    windows = by_distance.view(-1).unfold(0, K, 1)
    return windows, (row_starts + offsets[:, None]).view(-1)


class BlockwiseAttention(torch.autograd.Function):
    """The forward and backward passes of `cpu_attention`.

    The input `position` takes one of three forms. With a `table`, it is the queries of a `FactoredBias`. Without one,
    it is a dense bias [B, H, T, K], or None.
    """

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        q, k, v, position, table, direction, offsets, additive_mask, dropout, scale = inputs
        q, k, v = (tensor.contiguous() for tensor in (q, k, v))
        weights = q.new_empty(additive_mask.shape)
        y = v.new_empty(*q.shape[:3], v.size(-1))
        dropout_mask, dropout_scale = draw_mask(weights.shape, dropout) if dropout else (None, 1)

        for block in _blocks(weights.shape):
            rows, _ = block
            scores = q[block] @ k[block].mT
            if table is not None:
                by_distance = position[block] @ _tables_of(block, table, direction).mT
                windows, index = _sliding_windows(by_distance, offsets[rows], k.size(2))
                scores += windows[index].view_as(scores)
            elif position is not None:
                scores += position[block]
            torch.add(additive_mask[block], scores, alpha=scale, out=scores)
            block_weights = _softmax(scores, out=weights[block])
            if dropout_mask is not None:
                block_weights = apply_mask(block_weights, dropout_mask[block], dropout_scale)
            torch.matmul(block_weights, v[block], out=y[block])

        position_queries = None if table is None else position
        ctx.save_for_backward(q, k, v, weights, dropout_mask, position_queries, table, direction, offsets)
        ctx.scale = scale
        ctx.dropout_scale = dropout_scale
        return y

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        q, k, v, weights, dropout_mask, position_queries, table, direction, offsets = ctx.saved_tensors
        grad_y = grad_outputs[0].contiguous()
        grad_q, grad_k, grad_v = map(torch.empty_like, (q, k, v))
        grad_position: Any = None
        if ctx.needs_input_grad[3]:
            grad_position = q.new_empty(weights.shape if table is None else position_queries.shape)
        grad_table: Any = None if table is None else q.new_zeros(table.shape)
        has_dense_bias_gradient = table is None and grad_position is not None
        scaled_grad_y = grad_y * ctx.scale  # scaling here is cheaper than scaling the gradient of the scores

        for block in _blocks(weights.shape):
            rows, heads = block
            dropped_weights = weights[block]
            grad_weights = scaled_grad_y[block] @ v[block].mT
            if dropout_mask is not None:
                dropout_factors = dropout_mask[block].to(q.dtype).mul_(ctx.dropout_scale)
                grad_weights *= dropout_factors
                dropped_weights = dropout_factors.mul_(dropped_weights)

            # A dense bias has the same gradient as the scores, so the two share a buffer.
            grad_scores = grad_position[block] if has_dense_bias_gradient else grad_weights
            torch.ops.aten._softmax_backward_data.out(grad_weights, weights[block], -1, q.dtype, grad_input=grad_scores)
            torch.matmul(dropped_weights.mT, grad_y[block], out=grad_v[block])
            torch.matmul(grad_scores, k[block], out=grad_q[block])
            torch.matmul(grad_scores.mT, q[block], out=grad_k[block])

            if table is not None:
                grad_by_distance = q.new_zeros(*grad_scores.shape[:3], table.size(2))
                windows, index = _sliding_windows(grad_by_distance, offsets[rows], k.size(2))
                windows[index] = grad_scores.flatten(0, 2)
                grad_table[:, heads].index_add_(0, direction[rows], grad_by_distance.mT @ position_queries[block])
                if grad_position is not None:
                    torch.matmul(grad_by_distance, _tables_of(block, table, direction), out=grad_position[block])
        return grad_q, grad_k, grad_v, grad_position, grad_table, None, None, None, None, None
