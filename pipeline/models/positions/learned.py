"""GPT's learned absolute positions in Transformer-XL. GPT-1 and GPT-2 hold that table themselves."""

import torch
from torch import Tensor, nn

from pipeline.config.settings import ModelConfig
from pipeline.models.attention_inputs import AttentionMask
from pipeline.models.positions.base import Positions


class Learned(Positions):
    first_layer_only = True

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.table = nn.Parameter(torch.empty(config.context, config.width))

    def on_embeddings(self, x: Tensor, mask: AttentionMask) -> Tensor:
        """The table is scaled by sqrt(D), as Transformer-XL's token embeddings are."""
        return x + self.table[: x.size(1)] * x.size(2) ** 0.5
