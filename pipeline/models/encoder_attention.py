"""The attention of BERT and XLNet, whose last layer often has only a few queries: the targets, or CLS."""

from torch import Tensor

from pipeline.models.attention import Attention
from pipeline.models.attention_inputs import AttentionMask, KVCache
from pipeline.models.kernels.absorbed_attention import absorbed_attention, absorbing_pays
from pipeline.models.kernels.devices import use_cpu_kernels
from pipeline.models.kernels.projections import project_queries


class EncoderAttention(Attention):
    """It computes what `Attention` does. That takes a position scheme which leaves the keys alone, as theirs do."""

    def head_outputs(
        self, x: Tensor, context: Tensor | None, mask: AttentionMask | None, cache: KVCache | None
    ) -> Tensor:
        if context is None or mask is None or not (use_cpu_kernels(x) and absorbing_pays(x, context, self.heads)):
            return super().head_outputs(x, context, mask, cache)
        q = self._split_heads(project_queries(self.qkv, x))
        no_keys = q[:, :, :0]
        encoded_q, _ = self.positions.on_queries_and_keys(q, no_keys)
        position_bias = self.positions.scores(q, mask)
        dropout = self.dropout if self.training else 0.0
        return absorbed_attention(encoded_q, context, self.qkv, position_bias, mask.additive_mask(q.dtype), dropout)
