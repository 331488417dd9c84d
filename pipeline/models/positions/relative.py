"""Transformer-XL's relative positions (section 3.3). Query i scores key j as (q + u).k + (q + v).(W_R R[i - j])."""

import torch
from torch import Tensor, nn

from pipeline.config.settings import ModelConfig
from pipeline.models.attention_inputs import AttentionMask
from pipeline.models.kernels.dropout import Dropout
from pipeline.models.kernels.position_bias import PositionBias
from pipeline.models.positions.base import Positions, head_width, same_at_every_position, sinusoid


class Relative(Positions):
    """Each layer has its own u and v, as in the authors' word-level TensorFlow models."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.u = nn.Parameter(torch.empty(config.heads, 1, head_width(config)))
        self.v = nn.Parameter(torch.empty(config.heads, 1, head_width(config)))
        self.w_r = nn.Linear(config.width, config.heads * head_width(config), bias=False)
        # An empty weight makes `build_model` initialise W_R like every other matrix.
        self.w_r.weight = nn.Parameter(torch.empty_like(self.w_r.weight))
        self.dropout = Dropout(config.dropout)

    @same_at_every_position
    def on_queries_and_keys(self, q: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
        return q + self.u, k  # the paper's terms (a) and (c)

    def encodings(self, distances: Tensor) -> Tensor:
        """Return W_R R for each distance, as [H, distances, d]."""
        heads = len(self.v)
        r = sinusoid(distances, self.w_r.in_features).to(self.v.dtype)
        return self.w_r(self.dropout(r)).unflatten(-1, (heads, -1)).transpose(0, 1)

    def scores(self, q: Tensor, mask: AttentionMask) -> PositionBias:
        # The paper's terms (b) and (d). The axis w runs over the distances.
        by_distance = torch.einsum("bhtd,hwd->bhtw", q + self.v, self.encodings(mask.distances))
        return mask.rel_shift(by_distance)
