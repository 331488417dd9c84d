"""Transformer-XL's own encoding (section 3.3): the score of i on j is (q + u).k + (q + v).(W_R R[i - j])."""

import torch
from torch import Tensor, nn

from pipeline.config.settings import Model
from pipeline.models.positions.base import Positions, per_head, sinusoid
from pipeline.models.span import Span


class Relative(Positions):
    """Each layer has its own u and v, as in the authors' word-level TensorFlow models."""

    def __init__(self, config: Model) -> None:
        super().__init__(config)
        self.u = nn.Parameter(torch.empty(config.heads, 1, per_head(config)))
        self.v = nn.Parameter(torch.empty(config.heads, 1, per_head(config)))
        self.w_r = nn.Linear(config.width, config.heads * per_head(config), bias=False)
        self.dropout = nn.Dropout(config.dropout)

    def on_queries_and_keys(self, q: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
        return q + self.u, k  # terms (a) and (c)

    def scores(self, q: Tensor, span: Span) -> Tensor:
        encodings = sinusoid(span.distances, self.w_r.in_features).to(self.v.dtype)
        r = self.w_r(self.dropout(encodings)).unflatten(-1, (q.size(1), -1))
        return span.shift(torch.einsum("bhtd,whd->bhtw", q + self.v, r))  # terms (b) and (d)
