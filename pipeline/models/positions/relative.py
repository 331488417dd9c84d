"""Transformer-XL's own encoding (section 3.3): the score of i on j is (q + u).k + (q + v).(W_R R[i - j])."""

import torch
from torch import Tensor, nn

from pipeline.config.settings import Model
from pipeline.models.dropout import Dropout
from pipeline.models.mixing import ByPosition
from pipeline.models.positions.base import Positions, per_head, sinusoid
from pipeline.models.span import Span


class Relative(Positions):
    """Each layer has its own u and v, as in the authors' word-level TensorFlow models."""

    def __init__(self, config: Model) -> None:
        super().__init__(config)
        self.u = nn.Parameter(torch.empty(config.heads, 1, per_head(config)))
        self.v = nn.Parameter(torch.empty(config.heads, 1, per_head(config)))
        self.w_r = nn.Linear(config.width, config.heads * per_head(config), bias=False)
        self.dropout = Dropout(config.dropout)

    def on_queries_and_keys(self, q: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
        return q + self.u, k  # terms (a) and (c)

    def encodings(self, distances: Tensor) -> Tensor:
        """W_R R, as [H, distances, d]."""
        waves = sinusoid(distances, self.w_r.in_features).to(self.v.dtype)
        return self.w_r(self.dropout(waves)).unflatten(-1, (len(self.v), -1)).transpose(0, 1)

    def scores(self, q: Tensor, span: Span) -> ByPosition:
        return span.shift((q + self.v) @ self.encodings(span.distances).mT)  # terms (b) and (d)
