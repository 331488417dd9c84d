"""Attention of a few queries to many states, without the states' keys and values.

The score q.(W_k x) equals (W_k' q).x, and the output, a weighted sum of W_v x, is W_v times the weighted sum of x. So
both projections can be applied once for each query and head, and not once for each state (DeepSeek-V2, section 2.1.2).

Axes: B batch, H heads, T queries, K states, D model width, d head width. In an einsum, m stands for D.
"""

import torch
from torch import Tensor, nn

from pipeline.models.kernels.dropout import apply_mask, draw_mask
from pipeline.models.kernels.position_bias import FactoredBias, PositionBias


def absorbing_pays(x: Tensor, context: Tensor, heads: int) -> bool:
    """Return whether it saves half of what projecting `context` [B, K, D] costs, for the queries of x [B, T, D]."""
    _, T, D = x.shape
    K = context.size(1)
    return T > 0 and 2 * (T * D + T * K * (heads - 1)) <= K * D


def absorbed_attention(
    q: Tensor, context: Tensor, qkv: nn.Linear, position_bias: PositionBias, additive_mask: Tensor, dropout: float
) -> Tensor:
    """Return what `sdpa.attention` gives for q [B, H, T, d] and the keys and values of `context` [B, K, D]."""
    _, H, _, d = q.shape
    _, k_weight, v_weight = qkv.weight.unflatten(0, (3, H, d))

    # The keys' bias would add the same number to all scores of a query, which the softmax ignores.
    wide_queries = torch.einsum("bhtd,hdm->bhtm", q, k_weight)
    scores = torch.einsum("bhtm,bkm->bhtk", wide_queries, context)
    if isinstance(position_bias, FactoredBias):
        position_bias = position_bias.dense_for_few_queries()
    if position_bias is not None:
        scores = scores + position_bias
    weights = torch.add(additive_mask, scores, alpha=d**-0.5).softmax(-1)
    if dropout:
        weights = apply_mask(weights, *draw_mask(weights.shape, dropout))

    mixed_states = torch.einsum("bhtk,bkm->bhtm", weights, context)
    y = torch.einsum("bhtm,hdm->bhtd", mixed_states, v_weight)
    if qkv.bias is not None:
        _, _, v_bias = qkv.bias.view(3, H, 1, d)
        y = y + weights.sum(-1, keepdim=True) * v_bias  # after dropout, the weights do not sum to 1
    return y
