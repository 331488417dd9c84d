"""What BERT and XLNet share: they read `A SEP [B SEP] CLS` in both directions."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from pipeline.config.settings import Model
from pipeline.config.window import SPECIALS, Specials
from pipeline.models.base import LanguageModel, Output
from pipeline.models.dropout import Dropout
from pipeline.models.span import Memory


@dataclass(frozen=True)
class Text:
    tokens: Tensor  # [B, T]
    lengths: Tensor | None = None  # [B]; the rest of a row is padding
    order: Tensor | None = None  # [B, T]: a position sees those that come no later in this order; by default, all
    backwards: Tensor | None = None  # [B]: the rows whose tokens are reversed
    reuse: int = 0  # the opening positions, which go into the memory
    near: Tensor | None = None  # [B]: BERT sees no further than this to either side

    @property
    def real(self) -> Tensor:
        if self.lengths is None:
            return torch.ones_like(self.tokens, dtype=torch.bool)
        return torch.arange(self.tokens.size(1), device=self.tokens.device) < self.lengths[:, None]


class Encoder(LanguageModel):
    """The last ids of its vocabulary are the special tokens."""

    def __init__(self, config: Model, vocabulary: int) -> None:
        super().__init__(config, vocabulary)
        self.state_width, self.specials = config.width, Specials.after(vocabulary - SPECIALS)
        self.embedding = nn.Embedding(vocabulary, config.width)
        self.output_bias = nn.Parameter(torch.empty(vocabulary))
        self.dropout = Dropout(config.dropout)
        self.pooler = nn.Sequential(nn.Linear(config.width, config.width), nn.Tanh())  # of CLS's state
        self.next_sentence = nn.Linear(config.width, 2)

    def encode(
        self, text: Text, content: Tensor | None = None, query: Tensor | None = None, memory: Memory | None = None
    ) -> tuple[Tensor, Memory]:
        """The states at the places `content` [B, N], by default all, and then the query stream's at `query` [B, P]."""
        raise NotImplementedError

    def forward(self, tokens: Tensor) -> Tensor:
        return self.encode(Text(tokens))[0]

    def segments(self, tokens: Tensor) -> Tensor:
        """0 for A and its SEP, 1 for B and its SEP, 2 for CLS."""
        sep = tokens == self.specials.sep
        return (sep.cumsum(1) > sep).long().masked_fill(tokens == self.specials.cls, 2)

    def output(self, states: Tensor) -> Output:
        return states, self.embedding.weight, self.output_bias
