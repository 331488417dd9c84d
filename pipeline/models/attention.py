"""Multi-head self-attention. d is the width of a head."""

import math
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from pipeline.config.settings import Model
from pipeline.models.positions.base import Positions, per_head
from pipeline.models.span import Cache, Span


class Attention(nn.Module):
    def __init__(self, config: Model, positions: Positions, bias: bool) -> None:
        super().__init__()
        self.heads, self.positions = config.heads, positions
        self.dropout = config.dropout if config.attention_dropout is None else config.attention_dropout
        self.qkv = nn.Linear(config.width, 3 * config.heads * per_head(config), bias)
        self.out = nn.Linear(config.heads * per_head(config), config.width, bias)

    def forward(
        self, x: Tensor, context: Tensor | None = None, span: Span | None = None, cache: Cache | None = None
    ) -> Tensor:
        """Queries come from x, and keys and values from `context`, which by default is x.

        With no `span`, a position sees itself and what precedes it. A `cache` that holds anything takes one position.
        """
        q, k, v, added = self._terms(x, context, span)
        k, v = cache.extend(self, k, v) if cache else (k, v)
        # softmax(q k' / sqrt(d) + added) v
        mixed = F.scaled_dot_product_attention(
            q, k, v, added, self.dropout * self.training, is_causal=not span and q.size(2) > 1
        )
        if span and span.blind is not None:
            mixed = mixed.masked_fill(span.blind, 0)
        return self.out(mixed.transpose(1, 2).flatten(2))

    def weights(self, x: Tensor, context: Tensor | None, span: Span) -> Tensor:
        """[B, H, T, K]: what `forward` mixes the values with."""
        q, k, _, added = self._terms(x, context, span)
        return (q @ k.mT * q.size(-1) ** -0.5 + added).softmax(-1)

    def _terms(self, x: Tensor, context: Tensor | None, span: Span | None) -> tuple[Tensor, Tensor, Tensor, Any]:
        q, k, v = (each.unflatten(-1, (self.heads, -1)).transpose(1, 2) for each in self._project(x, context))
        added = None
        if span:
            by_position = self.positions.scores(q, span)
            shown = span.visible if span.blind is None else span.visible | span.blind  # or the softmax gives NaN
            added = q.new_zeros(shown.shape).masked_fill(~shown, -math.inf)
            added = added if by_position is None else added.add(by_position, alpha=q.size(-1) ** -0.5)
        return *self.positions.on_queries_and_keys(q, k), v, added

    def _project(self, x: Tensor, context: Tensor | None) -> tuple[Tensor, ...]:
        if context is None:
            return self.qkv(x).chunk(3, -1)
        weights = self.qkv.weight.chunk(3)
        biases = [None] * 3 if self.qkv.bias is None else self.qkv.bias.chunk(3)
        return tuple(map(F.linear, (x, context, context), weights, biases))  # no queries for the memory
