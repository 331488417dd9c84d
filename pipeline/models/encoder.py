"""The base class of BERT and XLNet, which attend in both directions over `A SEP CLS` or `A SEP B SEP CLS`."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from pipeline.config.settings import ModelConfig
from pipeline.config.window import NUM_SPECIAL_TOKENS, SpecialTokens
from pipeline.models.attention_inputs import Memory
from pipeline.models.base import LanguageModel, OutputLayer
from pipeline.models.kernels.dropout import Dropout
from pipeline.models.variants import output_matrix

CLS_SEGMENT = 2  # the segment id of CLS; A has 0 and B has 1


@dataclass(frozen=True)
class EncoderInput:
    """A batch of token ids for an encoder, with everything that determines its attention mask."""

    tokens: Tensor  # [B, T]
    lengths: Tensor | None = None  # [B]: the number of tokens in each row before its padding
    # [B, T], for XLNet: each token's rank in the factorisation order. By default, every token sees every other.
    order: Tensor | None = None
    backwards: Tensor | None = None  # [B], for XLNet: true for the rows whose tokens are reversed
    reuse: int = 0  # XLNet's reuse_len: the number of leading positions that go into the memory
    local_window: Tensor | None = None  # [B], for BERT: a token attends at most this far to either side

    @property
    def attention_mask(self) -> Tensor:
        """A mask [B, T] that is true for tokens and false for padding."""
        if self.lengths is None:
            return torch.ones_like(self.tokens, dtype=torch.bool)
        return torch.arange(self.tokens.size(1), device=self.tokens.device) < self.lengths[:, None]


class Encoder(LanguageModel):
    """A bidirectional model. The last ids of its vocabulary are the special tokens SEP, CLS and MASK."""

    def __init__(self, config: ModelConfig, vocabulary: int) -> None:
        super().__init__(config, vocabulary)
        self.state_width = config.width
        self.specials = SpecialTokens.after(vocabulary - NUM_SPECIAL_TOKENS)
        self.embedding = nn.Embedding(vocabulary, config.width)
        self.output_bias = nn.Parameter(torch.empty(vocabulary))
        self.dropout = Dropout(config.dropout)
        self.pooler = nn.Sequential(nn.Linear(config.width, config.width), nn.Tanh())  # applied to the state of CLS
        self.next_sentence = nn.Linear(config.width, 2)

    def encode(
        self,
        batch: EncoderInput,
        content: Tensor | None = None,
        query: Tensor | None = None,
        memory: Memory | None = None,
    ) -> tuple[Tensor, Memory]:
        """Return the final states [B, N + P, D], and the memory for the next window.

        The first N states are the ordinary ones (XLNet's content stream) at the positions `content` [B, N], which are
        all T by default. The last P are those of XLNet's query stream at the positions `query` [B, P], if given.
        """
        raise NotImplementedError

    def forward(self, tokens: Tensor) -> Tensor:
        states, _ = self.encode(EncoderInput(tokens))
        return states

    def segment_ids(self, tokens: Tensor) -> Tensor:
        """Return each token's segment: 0 for A and its SEP, 1 for B and its SEP, and 2 for CLS."""
        is_sep = tokens == self.specials.sep
        follows_a_sep = is_sep.cumsum(1) > is_sep  # the count of SEPs so far must not include the token itself
        return follows_a_sep.long().masked_fill(tokens == self.specials.cls, CLS_SEGMENT)

    def output(self, states: Tensor) -> OutputLayer:
        return states, output_matrix(self), self.output_bias
