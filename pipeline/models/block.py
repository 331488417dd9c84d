"""The Transformer block."""

from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from pipeline.config.settings import Model
from pipeline.models.attention import Attention
from pipeline.models.dropout import Dropout
from pipeline.models.hardware import by_hand
from pipeline.models.span import Cache, Span

WIDE = 512  # from here on, a CPU works GELU out again sooner than keep its output: it is little beside the matrices


class Block(nn.Module):
    """Each norm follows its residual sum, or with `pre_norm` opens its branch."""

    def __init__(self, config: Model, attention: Attention, activation: nn.Module, epsilon: float = 1e-5) -> None:
        super().__init__()
        self.attention, self.activation, self.pre_norm = attention, activation, config.pre_norm
        self.attention_norm = nn.LayerNorm(config.width, epsilon)
        self.up = nn.Linear(config.width, config.inner)
        self.down = nn.Linear(config.inner, config.width)
        self.feed_forward_norm = nn.LayerNorm(config.width, epsilon)
        self.dropout = Dropout(config.dropout)
        self.smooth = any(isinstance(each, nn.GELU) for each in activation.modules())  # ReLU keeps one tensor anyway
        self.recompute = False  # the activations in the backward pass, in place of keeping them

    def forward(
        self, x: Tensor, context: Tensor | None = None, span: Span | None = None, cache: Cache | None = None
    ) -> Tensor:
        if self.recompute and self.training:
            return checkpoint(self._both, x, context, span, cache, use_reentrant=False)
        return self._both(x, context, span, cache)

    def _both(self, x: Tensor, context: Tensor | None, span: Span | None, cache: Cache | None) -> Tensor:
        if self.pre_norm:
            context = None if context is None else self.attention_norm(context)
            x = x + self.dropout(self.attention(self.attention_norm(x), context, span, cache))
            return x + self._feed_forward(self.feed_forward_norm(x))
        x = self.attention_norm(x + self.dropout(self.attention(x, context, span, cache)))
        return self.feed_forward_norm(x + self._feed_forward(x))

    def _feed_forward(self, x: Tensor) -> Tensor:
        if x.size(-1) >= WIDE and self.training and by_hand(x) and self.smooth:
            return self.dropout(checkpoint(self._narrow, self.up(x), use_reentrant=False))
        return self.dropout(self._narrow(self.up(x)))

    def _narrow(self, inner: Tensor) -> Tensor:
        return self.down(self.activation(inner))
