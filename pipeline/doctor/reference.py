"""What the doctor compares with: the same model on the CPU, in float64, computed by the papers' plain formulas."""

import copy
import math

from torch import Tensor

from pipeline.models.attention import Attention, plain_weights
from pipeline.models.base import LanguageModel
from pipeline.models.block import Block
from pipeline.models.kernels.position_bias import PositionBias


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


def reference_of(model: LanguageModel) -> LanguageModel:
    """Return a copy that uses none of `pipeline.models.kernels`' fast paths. It shares no prefix and caches no keys."""
    reference = copy.deepcopy(model).cpu().double()
    for module in reference.modules():
        if type(module) is Attention:
            module.__class__ = _ReferenceAttention
        elif type(module) is Block:
            module.__class__ = _ReferenceBlock

    def total_loss(states: Tensor, targets: Tensor) -> Tensor:
        return reference.losses(states, targets).sum()

    vars(reference).update(total_loss=total_loss, reads_packed_rows=False, caches_keys=False)
    return reference
