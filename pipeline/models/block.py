"""The Transformer block."""

import torch.nn.functional as F
from torch import Tensor, nn

from pipeline.config.settings import Model
from pipeline.models.attention import Attention


class Block(nn.Module):
    """Post-norm: each norm follows its residual sum."""

    def __init__(self, config: Model) -> None:
        super().__init__()
        self.attention = Attention(config)
        self.attention_norm = nn.LayerNorm(config.width, eps=1e-5)
        self.up = nn.Linear(config.width, config.inner)
        self.down = nn.Linear(config.inner, config.width)
        self.feed_forward_norm = nn.LayerNorm(config.width, eps=1e-5)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, x: Tensor) -> Tensor:
        x = self.attention_norm(x + self.dropout(self.attention(x)))
        return self.feed_forward_norm(x + self.dropout(self.down(F.gelu(self.up(x), approximate="tanh"))))
