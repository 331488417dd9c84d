"""Multi-head self-attention. d is the width of a head."""

import torch.nn.functional as F
from torch import Tensor, nn

from pipeline.config.settings import Model
from pipeline.models.hardware import by_hand
from pipeline.models.mixing import ByPosition, mix, plain_weights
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
        q, k, v, by_position = self._terms(x, context, span)
        k, v = cache.extend(self, k, v) if cache else (k, v)
        mixed = mix(q, k, v, by_position, span.hidden(v.dtype) if span else None, self.dropout * self.training)
        if span and span.blind is not None:
            mixed = mixed * ~span.blind
        return self.out(mixed.transpose(1, 2).flatten(2))

    def weights(self, x: Tensor, context: Tensor | None, span: Span) -> Tensor:
        """[B, H, T, K]: what `forward` mixes the values with."""
        q, k, _, by_position = self._terms(x, context, span)
        return plain_weights(q, k, by_position, span.hidden(q.dtype))

    def _terms(self, x: Tensor, context: Tensor | None, span: Span | None) -> tuple[Tensor, Tensor, Tensor, ByPosition]:
        q, k, v = (each.unflatten(-1, (self.heads, -1)).transpose(1, 2) for each in self._project(x, context))
        return *self.positions.on_queries_and_keys(q, k), v, self.positions.scores(q, span) if span else None

    def _project(self, x: Tensor, context: Tensor | None) -> tuple[Tensor, ...]:
        """No queries for the memory. A GPU is faster with few products, and a CPU with none to cut up afterwards."""
        if context is None and not by_hand(x):
            return self.qkv(x).chunk(3, -1)
        weights = self.qkv.weight.chunk(3)
        biases = [None] * 3 if self.qkv.bias is None else self.qkv.bias.chunk(3)
        context = x if context is None else context
        return tuple(map(F.linear, (x, context, context), weights, biases))
