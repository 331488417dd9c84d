"""GPT-1 (Radford et al., 2018), equation 2: learned positions, post-norm blocks, and no final norm."""

from torch import Tensor, nn

from pipeline.config.settings import Model
from pipeline.models.attention import Attention
from pipeline.models.base import LanguageModel
from pipeline.models.block import Block
from pipeline.models.positions.base import Positions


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

    def forward(self, tokens: Tensor) -> Tensor:
        h = self.dropout(self.embedding(tokens) + self.positions.weight[: tokens.size(1)])
        for block in self.layers:
            h = block(h)
        return h

    def logits(self, states: Tensor) -> Tensor:
        return states @ self.embedding.weight.T  # tied to the input
