"""BERT (Devlin et al., 2019): learned absolute positions and segments, and post-norm blocks."""

import torch
from torch import Tensor, nn

from pipeline.config.settings import Model
from pipeline.models.attention import Attention
from pipeline.models.base import Output
from pipeline.models.block import Block
from pipeline.models.encoder import Encoder, Text
from pipeline.models.positions.base import Positions
from pipeline.models.span import Memory, Span, pick


class BERT(Encoder):
    """BERT puts CLS first. It knows a token's place only by its position vector, so it can take CLS last, as XLNet
    does, and give it position 0.
    """

    def __init__(self, config: Model, vocabulary: int) -> None:
        super().__init__(config, vocabulary)
        self.positions = nn.Embedding(config.context, config.width)
        self.types = nn.Embedding(2, config.width)
        self.input_norm = nn.LayerNorm(config.width, eps=1e-12)
        self.layers = nn.ModuleList(
            Block(config, Attention(config, Positions(config), bias=True), nn.GELU(), epsilon=1e-12)
            for _ in range(config.layers)
        )
        self.transform = nn.Sequential(nn.Linear(config.width, config.width), nn.GELU())
        self.output_norm = nn.LayerNorm(config.width, eps=1e-12)

    def encode(
        self, text: Text, content: Tensor | None = None, query: Tensor | None = None, memory: Memory | None = None
    ) -> tuple[Tensor, Memory]:
        assert query is None, "BERT has no query stream"
        tokens, segments = text.tokens, self.segments(text.tokens)
        places = torch.arange(1, tokens.size(1) + 1, device=tokens.device) * ((segments < 2) & text.real)
        h = self.dropout(self.input_norm(self.embedding(tokens) + self.positions(places) + self.types(segments % 2)))
        span = self._span(text, places, places)
        for block in self.layers:
            if content is not None and block is self.layers[-1]:  # nothing reads the other outputs
                return block(pick(h, content), h, self._span(text, pick(places, content), places)), []
            h = block(h, None, span)
        return h, []

    def _span(self, text: Text, queries: Tensor, keys: Tensor) -> Span:
        visible = text.real[:, None]
        if text.near is not None:
            visible = visible & ((queries[..., None] - keys[:, None]).abs() <= text.near[:, None, None])
        return Span(visible[:, None], distances=keys[0, :0])

    def output(self, states: Tensor) -> Output:
        return super().output(self.output_norm(self.transform(states)))

    def draw(self, name: str, parameter: Tensor, generator: torch.Generator) -> None:
        """With waves, "the token before" is one rotation for all positions, and need not be learnt for each."""
        if name == "positions.weight" and self.config.init_waves:
            angles = torch.arange(len(parameter))[:, None] * torch.linspace(0, 1.5, self.config.width // 2 + 1)[1:]
            parameter.copy_(torch.cat([angles.sin(), angles.cos()], 1) * self.config.init_std * 2**0.5)
        else:
            super().draw(name, parameter, generator)
