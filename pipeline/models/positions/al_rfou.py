"""Learned absolute positions, added to the input of every layer (Al-Rfou et al., 2018).

The newest token has position 0. Tokens that are too old for the table share its last row.
"""

import torch
from torch import Tensor, nn

from pipeline.config.settings import ModelConfig
from pipeline.models.attention_inputs import AttentionMask
from pipeline.models.positions.base import Positions


class AlRfou(Positions):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.table = nn.Parameter(torch.empty(config.context, config.width))

    def on_input(self, x: Tensor, mask: AttentionMask) -> Tensor:
        positions = mask.distance_from_newest.clamp(max=len(self.table) - 1)
        return x + self.table[positions]
