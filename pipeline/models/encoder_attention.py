"""The attention of BERT and XLNet, whose last layer often has only a few queries: the targets, or CLS."""

from torch import Tensor

from pipeline.models.attention import Attention
from pipeline.models.attention_inputs import AttentionMask, KVCache
from pipeline.models.kernels.absorbed_attention import absorbed_attention, absorbing_pays
from pipeline.models.kernels.devices import use_cpu_kernels
from pipeline.models.kernels.projections import project_queries
from pipeline.models.positions.base import Positions
from pipeline.models.positions.segments import RelativeSegments

# The schemes of BERT and XLNet. A plugin may put another in their place, which may need the keys.
SCHEMES_THAT_IGNORE_KEYS = (Positions, RelativeSegments)


class EncoderAttention(Attention):
    """It gives what `Attention` does. For a few queries on a CPU, it does so without computing keys and values."""

    def head_outputs(
        self, x: Tensor, context: Tensor | None, mask: AttentionMask | None, cache: KVCache | None
    ) -> Tensor:
        if context is None or mask is None or not self._should_absorb(x, context):
            return super().head_outputs(x, context, mask, cache)
        q = self._split_heads(project_queries(self.qkv, x))
        no_keys = q[:, :, :0]  # the scheme only hands them back
        encoded_q, _ = self.positions.on_queries_and_keys(q, no_keys)
        position_bias = self.positions.scores(q, mask)
        additive_mask = mask.additive_mask(q.dtype)
        return absorbed_attention(encoded_q, context, self.qkv, position_bias, additive_mask, self.active_dropout)

    def _should_absorb(self, x: Tensor, context: Tensor) -> bool:
        return (
            use_cpu_kernels(x)
            and type(self.positions) in SCHEMES_THAT_IGNORE_KEYS
            and absorbing_pays(x, context, self.heads)
        )
