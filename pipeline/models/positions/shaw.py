"""Learned relative positions (Shaw et al., 2018), as Transformer-XL's code has them.

Query i scores key j as (q + u).k + q.A[i - j] + b[i - j]. The paper describes the scheme without u and b. Distances
that are too long for the tables A and b share their last row.
"""

import torch
from torch import Tensor, nn

from pipeline.config.settings import ModelConfig
from pipeline.models.attention_inputs import AttentionMask
from pipeline.models.positions.base import Positions, head_width, same_at_every_position


class Shaw(Positions):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.u = nn.Parameter(torch.empty(config.heads, 1, head_width(config)))
        self.a = nn.Parameter(torch.empty(config.context, config.heads, head_width(config)))
        self.b = nn.Parameter(torch.empty(config.context, config.heads))

    @same_at_every_position
    def on_queries_and_keys(self, q: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
        return q + self.u, k

    def scores(self, q: Tensor, mask: AttentionMask) -> Tensor:
        distances = mask.distances.clamp(0, len(self.a) - 1)
        by_distance = torch.einsum("bhtd,whd->bhtw", q, self.a[distances]) + self.b[distances].T[:, None]
        return mask.rel_shift(by_distance)
