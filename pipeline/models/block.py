"""The Transformer block, and the choice of its activation, feed-forward layer and attention."""

from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from pipeline.config.parts import Part
from pipeline.config.settings import ModelConfig
from pipeline.models.attention import Attention
from pipeline.models.attention_inputs import AttentionMask, KVCache
from pipeline.models.kernels.dropout import Dropout
from pipeline.models.kernels.gelu import TanhGELU
from pipeline.models.kernels.projections import activate_and_project
from pipeline.models.norms import build_norm
from pipeline.models.positions.base import Positions


def build_activation(config: ModelConfig, own: nn.Module) -> nn.Module:
    """Return the activation that the settings choose, or else the family's `own`. SwiGLU's gate is part of `Block`."""
    return {"": own, "gelu": TanhGELU(), "relu": nn.ReLU(), "swiglu": nn.SiLU()}[config.activation]


def build_block(
    config: ModelConfig,
    positions: Positions,
    bias: bool,
    activation: nn.Module,
    epsilon: float = 1e-5,
    own_attention: type[Attention] = Attention,
) -> "Block":
    """Build one layer, with a plugin's attention or block if the settings name one.

    `own_attention` is the family's, which a plugin's replaces. `bias` says whether attention's projections have one.
    """
    if config.attention:
        attention = Part("attention", config.attention).build(config.options, config, positions, bias)
    else:
        attention = own_attention(config, positions, bias)
    if config.block:
        return Part("block", config.block).build(config.options, config, attention, activation, epsilon)
    return Block(config, attention, activation, epsilon)


class Block(nn.Module):
    """Attention and a feed-forward network, each with a residual connection and a norm.

    The block is post-norm, or pre-norm if `config.pre_norm` is set.
    """

    def __init__(self, config: ModelConfig, attention: Attention, activation: nn.Module, epsilon: float = 1e-5) -> None:
        super().__init__()
        self.attention = attention
        self.activation = activation
        self.pre_norm = config.pre_norm
        self.attention_norm = build_norm(config, epsilon)
        self.feed_forward: nn.Module | None = None
        if config.feed_forward:
            self.feed_forward = Part("feed_forward", config.feed_forward).build(config.options, config)
        else:
            self.gate = nn.Linear(config.width, config.inner) if config.activation == "swiglu" else None
            self.up = nn.Linear(config.width, config.inner)
            self.down = nn.Linear(config.inner, config.width)
        self.feed_forward_norm = build_norm(config, epsilon)
        self.dropout = Dropout(config.dropout)
        self.recompute = False  # whether to use activation checkpointing; `LanguageModel.configure_blocks` sets it

    def forward(
        self, x: Tensor, context: Tensor | None = None, mask: AttentionMask | None = None, cache: KVCache | None = None
    ) -> Tensor:
        """Transform x [B, T, D]. The other arguments are those of `Attention.forward`."""
        if self.recompute and self.training:
            return checkpoint(self.sublayers, x, context, mask, cache, use_reentrant=False)
        return self.sublayers(x, context, mask, cache)

    def sublayers(self, x: Tensor, context: Tensor | None, mask: AttentionMask | None, cache: KVCache | None) -> Tensor:
        if self.pre_norm:
            if context is not None:
                context = self.attention_norm(context)
            x = x + self.dropout(self.attention(self.attention_norm(x), context, mask, cache))
            return x + self.dropout(self.mlp(self.feed_forward_norm(x)))
        x = self.attention_norm(x + self.dropout(self.attention(x, context, mask, cache)))
        return self.feed_forward_norm(x + self.dropout(self.mlp(x)))

    def mlp(self, x: Tensor) -> Tensor:
        """Apply the feed-forward network: a plugin's, SwiGLU (Shazeer, 2020), or down(activation(up(x)))."""
        if self.feed_forward is not None:
            return self.feed_forward(x)
        if self.gate is not None:
            return self.down(self.activation(self.gate(x)) * self.up(x))
        return activate_and_project(self.up(x), self.activation, self.down)
