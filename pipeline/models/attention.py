"""Multi-head self-attention (Vaswani et al., 2017, section 3.2).

Axes: B batch, H heads, T queries, K keys, D model width, d head width.
"""

import math

from torch import Tensor, nn

from pipeline.config.settings import ModelConfig
from pipeline.models.attention_inputs import AttentionMask, KVCache
from pipeline.models.kernels.position_bias import PositionBias, dense_bias
from pipeline.models.kernels.projections import project_qkv
from pipeline.models.kernels.sdpa import attention
from pipeline.models.positions.base import Positions, head_width
from pipeline.models.positions.clamping import clamp_correction, needs_clamping


def plain_weights(q: Tensor, k: Tensor, position_bias: PositionBias, additive_mask: Tensor) -> Tensor:
    """Return the attention weights [B, H, T, K] as the papers write them: softmax((q k' + bias) / sqrt(d) + mask).

    The output of attention is `plain_weights(...) @ v`. `kernels.sdpa.attention` computes the same faster.
    """
    bias = dense_bias(position_bias)
    scores = q @ k.mT
    if bias is not None:
        scores = scores + bias
    return (scores / math.sqrt(q.size(-1)) + additive_mask).softmax(-1)


class Attention(nn.Module):
    """The attention layer of every Transformer family. The families differ in the `positions` that they give it."""

    def __init__(self, config: ModelConfig, positions: Positions, bias: bool) -> None:
        super().__init__()
        self.heads = config.heads
        self.positions = positions
        self.dropout = config.dropout if config.attention_dropout is None else config.attention_dropout
        self.qkv = nn.Linear(config.width, 3 * config.heads * head_width(config), bias)
        self.out = nn.Linear(config.heads * head_width(config), config.width, bias)

    def forward(
        self, x: Tensor, context: Tensor | None = None, mask: AttentionMask | None = None, cache: KVCache | None = None
    ) -> Tensor:
        """Attend from x [B, T, D] to `context` [B, K, D], which is x by default.

        Without a `mask`, attention is causal. Once `cache` holds keys, x must be a single position.
        """
        y = self.head_outputs(x, context, mask, cache)  # [B, H, T, d]
        if mask and mask.fully_masked_rows is not None:
            # The additive mask lets these queries see every key, so their outputs must be zeroed.
            output_mask = ~mask.fully_masked_rows
            y = y * output_mask
        return self.out(y.transpose(1, 2).flatten(2))

    def head_outputs(
        self, x: Tensor, context: Tensor | None, mask: AttentionMask | None, cache: KVCache | None
    ) -> Tensor:
        """Return the output [B, H, T, d] of each head."""
        q, k, v, position_bias = self._qkv_and_bias(x, context, mask, cache)
        return self.attend(q, k, v, position_bias, mask.additive_mask(v.dtype) if mask else None)

    @property
    def active_dropout(self) -> float:
        return self.dropout if self.training else 0.0

    def project(self, x: Tensor, context: Tensor | None) -> tuple[Tensor, ...]:
        return project_qkv(self.qkv, x, context)

    def attend(
        self, q: Tensor, k: Tensor, v: Tensor, position_bias: PositionBias, additive_mask: Tensor | None
    ) -> Tensor:
        return attention(q, k, v, position_bias, additive_mask, self.active_dropout)

    def weights(self, x: Tensor, context: Tensor | None, mask: AttentionMask) -> Tensor:
        """Return the attention weights [B, H, T, K] that `forward` applies to the values."""
        q, k, _, position_bias = self._qkv_and_bias(x, context, mask)
        return plain_weights(q, k, position_bias, mask.additive_mask(q.dtype))

    def _qkv_and_bias(
        self, x: Tensor, context: Tensor | None, mask: AttentionMask | None, cache: KVCache | None = None
    ) -> tuple[Tensor, Tensor, Tensor, PositionBias]:
        """Return the queries, keys and values by head, and the position bias, with the position scheme applied."""
        q, k, v = map(self._split_heads, self.project(x, context))
        if cache:  # it holds the keys before the position scheme, which counts positions by their number
            k, v = cache.extend(self, k, v)
        encoded_q, encoded_k = self.positions.on_queries_and_keys(q, k)
        position_bias = self.positions.scores(q, mask) if mask else None
        if mask and needs_clamping(self.positions, mask):
            correction = clamp_correction(self.positions, q, k, mask)
            position_bias = correction + position_bias if isinstance(position_bias, Tensor) else correction
        return encoded_q, encoded_k, v, position_bias

    def _split_heads(self, x: Tensor) -> Tensor:
        """Reshape [B, T, H * d] to [B, H, T, d]."""
        return x.unflatten(-1, (self.heads, -1)).transpose(1, 2)
