"""Shaw et al. (2018) as Transformer-XL's code has it: (q + u).k + q.A[i - j] + b[i - j], all learned.

The paper describes it without u and b. Distances beyond the tables share their last row.
"""

import torch
from torch import Tensor, nn

from pipeline.config.settings import Model
from pipeline.models.positions.base import Positions, per_head
from pipeline.models.span import Span


class Shaw(Positions):
    def __init__(self, config: Model) -> None:
        super().__init__(config)
        self.u = nn.Parameter(torch.empty(config.heads, 1, per_head(config)))
        self.a = nn.Parameter(torch.empty(config.context, config.heads, per_head(config)))
        self.b = nn.Parameter(torch.empty(config.context, config.heads))

    def on_queries_and_keys(self, q: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
        return q + self.u, k

    def scores(self, q: Tensor, span: Span) -> Tensor:
        rows = span.distances.clamp(0, len(self.a) - 1)
        return span.shift(torch.einsum("bhtd,whd->bhtw", q, self.a[rows]) + self.b[rows].T[:, None])
