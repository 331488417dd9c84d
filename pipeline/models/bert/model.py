"""BERT (Devlin et al., 2019): learned absolute positions and segments, and post-LayerNorm blocks."""

import torch
from torch import Tensor, nn

from pipeline.config.settings import ModelConfig
from pipeline.models.attention_inputs import AttentionMask, Memory, batched_gather
from pipeline.models.base import OutputLayer
from pipeline.models.block import build_activation, build_block
from pipeline.models.encoder import CLS_SEGMENT, Encoder, EncoderInput
from pipeline.models.encoder_attention import EncoderAttention
from pipeline.models.norms import build_norm
from pipeline.models.positions.base import Positions


class BERT(Encoder):
    """BERT on XLNet's input layout, in which CLS comes last.

    The original has CLS first. A token's position reaches the model only through its position embedding, so giving
    CLS position 0 and numbering the other tokens from 1 computes the same function.
    """

    def __init__(self, config: ModelConfig, vocabulary: int) -> None:
        super().__init__(config, vocabulary)
        self.positions = nn.Embedding(config.context, config.width)
        self.types = nn.Embedding(2, config.width)
        self.input_norm = build_norm(config, epsilon=1e-12)
        self.layers = nn.ModuleList(
            build_block(
                config,
                Positions(config),
                bias=True,
                activation=build_activation(config, nn.GELU()),
                epsilon=1e-12,
                own_attention=EncoderAttention,
            )
            for _ in range(config.layers)
        )
        self.transform = nn.Sequential(nn.Linear(config.width, config.width), nn.GELU())
        self.output_norm = build_norm(config, epsilon=1e-12)

    def encode(
        self,
        batch: EncoderInput,
        content: Tensor | None = None,
        query: Tensor | None = None,
        memory: Memory | None = None,
    ) -> tuple[Tensor, Memory]:
        assert query is None, "BERT has no query stream"
        tokens = batch.tokens
        segment_ids = self.segment_ids(tokens)
        is_cls = segment_ids == CLS_SEGMENT
        type_ids = segment_ids.masked_fill(is_cls, 0)
        counted_from_one = torch.arange(1, tokens.size(1) + 1, device=tokens.device)
        position_ids = torch.where(is_cls | ~batch.attention_mask, 0, counted_from_one)

        h = self.embedding(tokens) + self.positions(position_ids) + self.types(type_ids)
        h = self.dropout(self.input_norm(h))
        mask = self._build_mask(batch, position_ids, position_ids)
        for block in self.layers:
            if content is not None and block is self.layers[-1]:  # the last layer computes only the states asked for
                mask = self._build_mask(batch, batched_gather(position_ids, content), position_ids)
                h = block(batched_gather(h, content), h, mask)
            else:
                h = block(h, None, mask)
        return h, []

    def _build_mask(self, batch: EncoderInput, query_positions: Tensor, key_positions: Tensor) -> AttentionMask:
        """Return a mask that hides the padding, and any key outside `text.local_window`."""
        visible = batch.attention_mask[:, None]
        if batch.local_window is not None:
            distances = (query_positions[..., None] - key_positions[:, None]).abs()
            visible = visible & (distances <= batch.local_window[:, None, None])
        return AttentionMask.without_distances(visible)

    def output(self, states: Tensor) -> OutputLayer:
        return super().output(self.output_norm(self.transform(states)))

    def init_weights(self, name: str, parameter: Tensor, generator: torch.Generator) -> None:
        """Initialise one parameter. With `config.init_waves`, the position embeddings start as sinusoids.

        Attending to the previous token is then one rotation for all positions, and need not be learnt for each.
        """
        if name == "positions.weight" and self.config.init_waves:
            frequencies = torch.linspace(0, 1.5, self.config.width // 2 + 1)[1:]
            angles = torch.arange(len(parameter))[:, None] * frequencies
            waves = torch.cat([angles.sin(), angles.cos()], 1)
            parameter.copy_(waves * self.config.init_std * 2**0.5)  # a sinusoid has a standard deviation of 1 / sqrt(2)
        else:
            super().init_weights(name, parameter, generator)
