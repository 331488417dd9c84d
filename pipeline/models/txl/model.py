"""Transformer-XL (Dai et al., 2019), section 3.2: each layer also attends to its inputs from earlier segments."""

import torch
from torch import Tensor, nn

from pipeline.config import registry
from pipeline.config.settings import ModelConfig
from pipeline.models.adaptive import AdaptiveSoftmax
from pipeline.models.attention_inputs import AttentionMask, KVCache, Memory, SegmentOptions
from pipeline.models.base import LanguageModel
from pipeline.models.block import build_activation, build_block
from pipeline.models.kernels.dropout import Dropout
from pipeline.models.positions.base import build_schemes


class TransformerXL(LanguageModel):
    def __init__(self, config: ModelConfig, vocabulary: int) -> None:
        super().__init__(config, vocabulary)
        self.state_width = config.width
        self.words = AdaptiveSoftmax(config, vocabulary)
        self.dropout = Dropout(config.dropout)
        # A plain list does not register the schemes: their weights are stored under the attention layers.
        self.schemes = build_schemes(config)
        self.layers = nn.ModuleList(
            build_block(
                config,
                scheme,
                bias=False,
                activation=nn.Sequential(build_activation(config, nn.ReLU()), Dropout(config.dropout)),
            )
            for scheme in self.schemes
        )

    def forward(self, tokens: Tensor) -> Tensor:
        states, _ = self.forward_segment(tokens, [], SegmentOptions())
        return states

    def forward_segment(self, tokens: Tensor, memory: Memory, options: SegmentOptions) -> tuple[Tensor, Memory]:
        """Read one segment [B, T]. The memory holds each layer's inputs [B, M, D] at the M positions before it."""
        T = tokens.size(1)
        M = memory[0].size(1) if memory else 0
        K = M + T
        mask = AttentionMask.causal(T, K, options, tokens.device)

        h = self.words.embed(tokens) * self.config.width**0.5
        h = self.dropout(self.schemes[0].on_embeddings(h, mask))
        new_memory = []
        for index, (block, scheme) in enumerate(zip(self.layers, self.schemes, strict=True)):
            h = scheme.on_input(h, mask)
            context = torch.cat([memory[index], h], 1) if memory else h
            if options.memory:
                not_read_again = context[:, : K - min(T, options.ext_len)]
                new_memory.append(not_read_again[:, -options.memory :].detach())
            is_last = block is self.layers[-1] and not self.has_plugin_layers
            if is_last and options.logits_to_keep and options.logits_to_keep < T:
                # The last layer computes only the states asked for.
                h = options.final_states(h)
                mask = AttentionMask.causal(options.logits_to_keep, K, options, tokens.device)
            h = block(h, context, mask)
        return self.dropout(options.final_states(h)), new_memory

    def next_state(self, tokens: Tensor, cache: KVCache, length: int) -> Tensor:
        # Absolute positions are counted within a segment, so they cannot be read from a memory.
        has_absolute_positions = self.config.positions in registry.ABSOLUTE_POSITIONS
        needs_window = (tokens.size(1) > length or self.has_plugin_layers) and not self.config.memory
        if has_absolute_positions or needs_window:
            return super().next_state(tokens, cache, length)
        return self._next_state_from_memory(tokens, cache, SegmentOptions(memory=length, same_length=True))

    def logits(self, states: Tensor) -> Tensor:
        """Return log-probabilities, which serve as logits: an adaptive softmax has no single output layer."""
        return self.words.log_probabilities(states)

    def losses(self, states: Tensor, targets: Tensor) -> Tensor:
        return self.words.losses(states, targets)

    def total_loss(self, states: Tensor, targets: Tensor) -> Tensor:
        return self.words.total_loss(states, targets, self.compiled)
