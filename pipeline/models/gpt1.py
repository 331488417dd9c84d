"""GPT-1 (Radford et al., 2018), equation 2: learned positions, post-norm blocks, and no final norm."""

import torch
from torch import Tensor, nn

from pipeline.config.settings import Model
from pipeline.models.attention import Attention
from pipeline.models.base import LanguageModel, Output
from pipeline.models.block import Block
from pipeline.models.dropout import Dropout
from pipeline.models.positions.base import Positions
from pipeline.models.span import Cache, Span, pick


class GPT1(LanguageModel):
    def __init__(self, config: Model, vocabulary: int) -> None:
        super().__init__(config, vocabulary)
        self.state_width = config.width
        self.embedding = nn.Embedding(vocabulary, config.width)
        self.positions = nn.Embedding(config.context, config.width)
        self.dropout = Dropout(config.dropout)
        self.layers = nn.ModuleList(
            Block(config, Attention(config, Positions(config), bias=True), nn.GELU("tanh"))
            for _ in range(config.layers)
        )

    def forward(self, tokens: Tensor, cache: Cache | None = None) -> Tensor:
        first = cache.tokens if cache else 0
        h = self.dropout(self.embedding(tokens) + self.positions.weight[first : first + tokens.size(1)])
        for block in self.layers:
            h = block(h, cache=cache)
        return h

    def read_tree(self, tokens: Tensor, positions: Tensor, branches: Tensor | None, wanted: Tensor | None) -> Tensor:
        """A token sees what precedes it in branch 0 and in its own. With `wanted` [B, N], only those states."""
        column = torch.arange(tokens.size(1), device=tokens.device)
        visible = (column[:, None] >= column).expand(len(tokens), -1, -1)
        if branches is not None:
            visible = visible & ((branches[:, None] == 0) | (branches[:, None] == branches[..., None]))
        span = None if branches is None else Span(visible[:, None], column[:0])
        h = self.dropout(self.embedding(tokens) + self.positions(positions))
        for block in self.layers:
            if wanted is not None and block is self.layers[-1]:  # nothing reads the other outputs
                return block(pick(h, wanted), h, Span(pick(visible, wanted)[:, None], column[:0]))
            h = block(h, span=span)
        return h

    def next_state(self, tokens: Tensor, cache: Cache, length: int) -> Tensor:
        if tokens.size(1) > length:
            return super().next_state(tokens, cache, length)
        states, cache.tokens = self(tokens[:, cache.tokens :], cache), tokens.size(1)
        return states[:, -1]

    def output(self, states: Tensor) -> Output:
        return states, self.embedding.weight, None  # tied to the input
