"""Transformer-XL (Dai et al., 2019), section 3.2: each layer also attends to its inputs from earlier segments."""

import torch
from torch import Tensor, nn

from pipeline.config import registry
from pipeline.config.settings import Model
from pipeline.models.adaptive import Adaptive
from pipeline.models.attention import Attention
from pipeline.models.base import LanguageModel
from pipeline.models.block import Block
from pipeline.models.dropout import Dropout
from pipeline.models.span import Cache, Memory, Reach, Span


class TransformerXL(LanguageModel):
    def __init__(self, config: Model, vocabulary: int) -> None:
        super().__init__(config, vocabulary)
        self.state_width = config.width
        self.words = Adaptive(config, vocabulary)
        self.dropout = Dropout(config.dropout)
        self.schemes = [registry.positions(config.positions)(config) for _ in range(config.layers)]
        self.layers = nn.ModuleList(
            Block(config, Attention(config, scheme, bias=False), nn.Sequential(nn.ReLU(), Dropout(config.dropout)))
            for scheme in self.schemes
        )

    def forward(self, tokens: Tensor) -> Tensor:
        return self.read(tokens, [], Reach())[0]

    def read(self, tokens: Tensor, memory: Memory, reach: Reach) -> tuple[Tensor, Memory]:
        T = tokens.size(1)
        K = T + (memory[0].size(1) if memory else 0)
        span, kept = Span.of(T, K, reach, tokens.device), []
        h = self.dropout(self.schemes[0].on_embeddings(self.words.embed(tokens) * self.config.width**0.5, span))
        for n, (block, scheme) in enumerate(zip(self.layers, self.schemes, strict=True)):
            h = scheme.on_input(h, span)
            context = torch.cat([memory[n], h], 1) if memory else h
            if reach.memory:
                done = context[:, : K - min(T, reach.again)]  # the layer's inputs, not its outputs
                kept.append(done[:, -reach.memory :].detach())
            if reach.last and reach.last < T and block is self.layers[-1]:  # nothing reads the other outputs
                h, span = h[:, -reach.last :], Span.of(reach.last, K, reach, tokens.device)
            h = block(h, context, span)
        return self.dropout(h), kept

    def next_state(self, tokens: Tensor, cache: Cache, length: int) -> Tensor:
        """Absolute positions count from the newest token, so with them nothing can be kept."""
        if self.config.positions in registry.ABSOLUTE or (tokens.size(1) > length and not self.config.memory):
            return super().next_state(tokens, cache, length)
        return self._read_on(tokens, cache, Reach(length, same_length=True))

    def logits(self, states: Tensor) -> Tensor:
        return self.words.log_probabilities(states)

    def losses(self, states: Tensor, targets: Tensor) -> Tensor:
        return self.words.losses(states, targets)

    def total_loss(self, states: Tensor, targets: Tensor) -> Tensor:
        return self.words.total_loss(states, targets, self.compiled)
