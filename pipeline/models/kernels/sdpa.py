"""Scaled dot-product attention by the fastest kernel. `pipeline.models.attention.plain_weights` has the formula.

Axes: B batch, H heads, T queries, K keys, d head width.
"""

import math
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from pipeline.models.kernels import onednn
from pipeline.models.kernels.cpu_attention import cpu_attention
from pipeline.models.kernels.devices import pad_to_multiple, use_cpu_kernels
from pipeline.models.kernels.position_bias import FactoredBias, PositionBias, dense_bias

# Up to these sizes, `cpu_attention` with oneDNN's products is faster than PyTorch's fused CPU kernel.
FEW_KEYS = 64
NARROW_HEAD = 24


def attention(
    q: Tensor, k: Tensor, v: Tensor, position_bias: PositionBias, additive_mask: Tensor | None, dropout: float
) -> Tensor:
    """Return dropout(softmax((q k' + position_bias) / sqrt(d) + additive_mask)) v, as [B, H, T, d].

    q is [B, H, T, d], and k and v are [B, H, K, d]. The bias and the mask broadcast to [B, H, T, K]. Without a mask,
    attention is causal, except that a single query sees all keys, as it must with a KV cache.
    """
    T, K = q.size(2), k.size(2)
    causal = additive_mask is None and T > 1
    scale = q.size(-1) ** -0.5

    if use_cpu_kernels(q) and q.numel() and not _suits_fused_cpu_kernel(k, position_bias, dropout):
        if additive_mask is None:
            additive_mask = q.new_full((T, K), -math.inf if causal else 0).triu(1)
        return cpu_attention(q, k, v, position_bias, additive_mask, dropout, scale)

    bias = dense_bias(position_bias)
    if bias is not None and additive_mask is not None:
        additive_mask = torch.add(additive_mask, bias, alpha=scale)
    head_width = v.size(-1)
    if not use_cpu_kernels(q):  # a GPU's fused kernels need padding for a head width such as Transformer-XL's 41
        q, k, v = map(pad_to_multiple, (q, k, v))
    fused = partial(F.scaled_dot_product_attention, q, k, v, additive_mask, dropout, is_causal=causal, scale=scale)
    y = onednn.run_without(fused) if use_cpu_kernels(q) and onednn.in_use() else fused()
    return y[..., :head_width]


def _suits_fused_cpu_kernel(k: Tensor, position_bias: PositionBias, dropout: float) -> bool:
    """Return whether to use PyTorch's fused CPU kernel. It has no dropout, and gives the bias no gradient."""
    if dropout or isinstance(position_bias, FactoredBias):
        return False
    if onednn.in_use() and k.size(2) <= FEW_KEYS and k.size(3) <= NARROW_HEAD:
        return False
    return position_bias is None or not position_bias.requires_grad
