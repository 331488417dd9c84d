"""Al-Rfou et al. (2018): a learned table, added to the input of every layer.

The newest token is position 0, and tokens older than the table share its last row.
"""

import torch
from torch import Tensor, nn

from pipeline.config.settings import Model
from pipeline.models.positions.base import Positions
from pipeline.models.span import Span


class AlRfou(Positions):
    def __init__(self, config: Model) -> None:
        super().__init__(config)
        self.table = nn.Parameter(torch.empty(config.context, config.width))

    def on_input(self, x: Tensor, span: Span) -> Tensor:
        return x + self.table[span.countdown.clamp(max=len(self.table) - 1)]
