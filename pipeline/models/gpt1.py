"""GPT-1 (Radford et al., 2018), equation 2: learned positions, post-norm blocks, and no final norm."""

from torch import Tensor, nn

from pipeline.config.settings import Model
from pipeline.models.attention import Attention
from pipeline.models.base import LanguageModel
from pipeline.models.block import Block
from pipeline.models.positions.base import Positions
from pipeline.models.span import Cache


class GPT1(LanguageModel):
    def __init__(self, config: Model, vocabulary: int) -> None:
        super().__init__(config, vocabulary)
        self.state_width = config.width
        self.embedding = nn.Embedding(vocabulary, config.width)
        self.positions = nn.Embedding(config.context, config.width)
        self.dropout = nn.Dropout(config.dropout)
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

    def next_state(self, tokens: Tensor, cache: Cache, length: int) -> Tensor:
        if tokens.size(1) > length:
            return super().next_state(tokens, cache, length)
        states, cache.tokens = self(tokens[:, cache.tokens :], cache), tokens.size(1)
        return states[:, -1]

    def logits(self, states: Tensor) -> Tensor:
        return states @ self.embedding.weight.T  # tied to the input
