"""What the doctor compares with: the same model on the CPU, in float64, computed by the papers' plain formulas."""

import copy
import math

import torch
from torch import Tensor, nn

from pipeline.models.attention import Attention, plain_weights
from pipeline.models.attention_inputs import AttentionMask
from pipeline.models.base import LanguageModel
from pipeline.models.block import Block
from pipeline.models.encoder_attention import EncoderAttention
from pipeline.models.kernels.gelu import TanhGELU
from pipeline.models.kernels.position_bias import PositionBias
from pipeline.models.positions.segments import RelativeSegments, TwoStreamMask


class _ReferenceAttention(Attention):
    def project(self, x: Tensor, context: Tensor | None) -> tuple[Tensor, ...]:
        q, _, _ = self.qkv(x).chunk(3, -1)
        _, k, v = self.qkv(x if context is None else context).chunk(3, -1)
        return q, k, v

    def attend(
        self, q: Tensor, k: Tensor, v: Tensor, position_bias: PositionBias, additive_mask: Tensor | None
    ) -> Tensor:
        if additive_mask is None:
            additive_mask = q.new_full((q.size(2), k.size(2)), -math.inf).triu(1)
        return plain_weights(q, k, position_bias, additive_mask) @ v


class _ReferenceBlock(Block):
    def mlp(self, x: Tensor) -> Tensor:
        return self.down(self.activation(self.up(x)))


class _ReferenceSegments(RelativeSegments):
    def scores(self, q: Tensor, mask: AttentionMask) -> PositionBias:
        """Return (q + v).(W_R R[i - j]) + (q + b).s[i, j], with each pair's distance and segments looked up."""
        assert isinstance(mask, TwoStreamMask)
        segments = mask.key_segments.long().argmax(-1)  # [B, K]
        K = segments.size(1)
        distances = mask.query_positions[:, :, None] - torch.arange(K)  # [B, Q, K]
        if mask.backwards is not None:
            distances = torch.where(mask.backwards[:, None, None], -distances, distances)
        encodings = self.encodings(torch.arange(-K, K))[:, distances + K]  # [H, B, Q, K, d]
        by_position = torch.einsum("bhqd,hbqkd->bhqk", q + self.v, encodings)

        is_same_segment = segments.gather(1, mask.query_positions)[:, :, None] == segments[:, None, :]
        if_same, if_other = ((q + self.b) @ self.s).chunk(2, -1)
        return by_position + torch.where(is_same_segment[:, None], if_same, if_other)


def reference_of(model: LanguageModel) -> LanguageModel:
    """Return a copy that uses none of `pipeline.models.kernels`' fast paths. It shares no prefix and caches no keys."""
    reference = copy.deepcopy(model).cpu().double()
    for module in reference.modules():
        if type(module) in (Attention, EncoderAttention):
            module.__class__ = _ReferenceAttention
        elif type(module) is Block:
            module.__class__ = _ReferenceBlock
        elif type(module) is TanhGELU:
            module.__class__ = nn.GELU  # type: ignore[assignment]
        elif type(module) is RelativeSegments:
            module.__class__ = _ReferenceSegments

    def total_loss(states: Tensor, targets: Tensor) -> Tensor:
        return reference.losses(states, targets).sum()

    vars(reference).update(total_loss=total_loss, reads_packed_rows=False, caches_keys=False)
    return reference
