"""Attention that is written out as in the papers, for a plugin to change."""

import math

import torch.nn.functional as F
from torch import Tensor

from pipeline.models.attention import Attention
from pipeline.models.kernels.position_bias import PositionBias, dense_bias


class PlainAttention(Attention):
    """A plugin overrides `mix`. The projections, the heads, the positions and the memory are handled for it."""

    def mix(self, q: Tensor, k: Tensor, v: Tensor, bias: Tensor) -> Tensor:
        """Return the output [B, H, T, d] for the queries [B, H, T, d] and the keys and values [B, H, K, d].

        `bias` broadcasts to [B, H, T, K]. It holds the position scheme's scores, and -inf where a key is hidden.
        """
        weights = (q @ k.mT / math.sqrt(q.size(-1)) + bias).softmax(-1)
        return F.dropout(weights, self.dropout, self.training) @ v

    def attend(
        self, q: Tensor, k: Tensor, v: Tensor, position_bias: PositionBias, additive_mask: Tensor | None
    ) -> Tensor:
        assert additive_mask is not None, "a model with a plugin's attention always builds its mask"
        scores = dense_bias(position_bias)
        return self.mix(q, k, v, additive_mask if scores is None else additive_mask + scores / math.sqrt(q.size(-1)))
