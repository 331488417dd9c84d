"""GPT-1 (Radford et al., 2018), equation 2: learned positions, post-LayerNorm blocks, and no final LayerNorm.

With another `model.positions`, a position scheme takes the place of the table.
"""

import torch
from torch import Tensor, nn

from pipeline.config import registry
from pipeline.config.modules import is_ours
from pipeline.config.parts import plugin_parts, positions_of
from pipeline.config.settings import ModelConfig
from pipeline.models.attention_inputs import AttentionMask, KVCache, Memory, SegmentOptions, batched_gather
from pipeline.models.base import LanguageModel, OutputLayer
from pipeline.models.block import build_activation, build_block
from pipeline.models.kernels.dropout import Dropout
from pipeline.models.kernels.gelu import TanhGELU
from pipeline.models.positions.base import Positions, build_schemes
from pipeline.models.variants import output_matrix


class GPT1(LanguageModel):
    def __init__(self, config: ModelConfig, vocabulary: int) -> None:
        super().__init__(config, vocabulary)
        self.state_width = config.width
        self.embedding = nn.Embedding(vocabulary, config.width)
        self.has_position_table = positions_of(config) == "learned"
        # A plain list does not register the schemes: their weights are stored under the attention layers.
        if self.has_position_table:
            self.positions = nn.Embedding(config.context, config.width)
            self.schemes = [Positions(config) for _ in range(config.layers)]
        else:
            self.schemes = build_schemes(config)
        self.dropout = Dropout(config.dropout)
        self.layers = nn.ModuleList(
            build_block(config, scheme, bias=True, activation=build_activation(config, TanhGELU()))
            for scheme in self.schemes
        )
        is_as_defined_here = is_ours(type(self).__module__)  # the fast paths would pass by a subclass's `forward`
        self.reads_packed_rows = is_as_defined_here and self.has_position_table and not self.has_plugin_layers
        # A plugin's scheme may count its positions in any way, so its states are not cached either.
        has_moving_positions = config.positions in registry.POSITIONS_FROM_THE_END
        self.caches_keys = is_as_defined_here and not (plugin_parts(config) or has_moving_positions)

    def forward(self, tokens: Tensor, cache: KVCache | None = None, clamp: int | None = None) -> Tensor:
        start, T = cache.tokens if cache else 0, tokens.size(1)
        h = self.embedding(tokens)
        if self.has_position_table:
            h = h + self.positions.weight[start : start + T]
        elif self.config.positions == "vaswani":  # as in that paper, or the sinusoids would drown the tokens
            h = h * self.config.width**0.5
        if self.reads_packed_rows:  # attention is causal by default, and faster without a mask
            h = self.dropout(h)
            for block in self.layers:
                h = block(h, cache=cache)
            return self.finish(h)
        mask = AttentionMask.causal(T, start + T, SegmentOptions(clamp=clamp), tokens.device)
        h = self.dropout(self.schemes[0].on_embeddings(h, mask))
        for block, scheme in zip(self.layers, self.schemes, strict=True):
            h = block(scheme.on_input(h, mask), mask=mask, cache=cache)
        return self.finish(h)

    def forward_segment(self, tokens: Tensor, memory: Memory, options: SegmentOptions) -> tuple[Tensor, Memory]:
        return options.final_states(self(tokens, clamp=options.clamp)), []

    def forward_packed(
        self,
        tokens: Tensor,
        positions: Tensor,
        branches: Tensor | None,
        wanted: Tensor | None,
        cache: KVCache | None = None,
    ) -> Tensor:
        """Return the states of rows that each hold a shared prefix, followed by several continuations of it.

        `positions` [B, T] gives each token's position in its own text. `branches` [B, T] is 0 in the prefix, and
        numbers the continuations from 1. A token sees the earlier tokens of the prefix and of its own continuation.
        If `wanted` [B, N] is given, only the states at those indices are returned. An empty `cache` gets all keys.
        """
        index = torch.arange(tokens.size(1), device=tokens.device)
        visible = (index[:, None] >= index).expand(len(tokens), -1, -1)  # [B, T, T]
        mask = None  # attention is causal by default, and faster without a mask
        if branches is not None:
            key_in_prefix = branches[:, None] == 0
            same_branch = branches[:, None] == branches[..., None]
            visible = visible & (key_in_prefix | same_branch)
            mask = AttentionMask.without_distances(visible)

        h = self.dropout(self.embedding(tokens) + self.positions(positions))
        for block in self.layers:
            if wanted is not None and block is self.layers[-1]:  # the last layer computes only the states asked for
                mask = AttentionMask.without_distances(batched_gather(visible, wanted))
                h = block(batched_gather(h, wanted), h, mask, cache)
            else:
                h = block(h, mask=mask, cache=cache)
        return self.finish(h)

    def forward_newest(self, tokens: Tensor, positions: Tensor, visible: Tensor, cache: KVCache) -> Tensor:
        """Return the state of one more token [B, 1] in each row, which sees the `visible` [B, 1, K] cached keys."""
        mask = AttentionMask.without_distances(visible)
        h = self.embedding(tokens) + self.positions(positions)
        for block in self.layers:
            h = block(h, mask=mask, cache=cache)
        return self.finish(h)

    def finish(self, h: Tensor) -> Tensor:
        """Turn the last block's output into the model's states. GPT-2 has a norm here."""
        return h

    def next_state(self, tokens: Tensor, cache: KVCache, length: int) -> Tensor:
        # Once the window slides, every state changes and the cache is of no use.
        if tokens.size(1) > length or not self.caches_keys:
            return super().next_state(tokens, cache, length)
        states = self(tokens[:, cache.tokens :], cache)
        cache.tokens = tokens.size(1)
        return states[:, -1]

    def output(self, states: Tensor) -> OutputLayer:
        return states, output_matrix(self), None
