"""XLNet's encodings (section 2.5): Transformer-XL's with signed distances, and (q + b).s for the segments."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from pipeline.config.settings import Model
from pipeline.models.positions.base import per_head
from pipeline.models.positions.relative import Relative
from pipeline.models.span import Span


@dataclass(frozen=True, kw_only=True)
class Scattered(Span):
    """Each row has queries at its own places, and its own mask. The tensors are [B, 1, Q, K]."""

    index: Tensor  # of i - j in `distances`
    same_segment: Tensor

    @classmethod
    def at(cls, places: Tensor, visible: Tensor, same_segment: Tensor, backwards: Tensor | None) -> Self:
        """A reversed row has its distances negated, so that they are those of the text as it was written."""
        K = visible.size(-1)
        distance = places[..., None] - torch.arange(K, device=places.device)
        if backwards is not None:
            distance = torch.where(backwards[:, None, None], -distance, distance)
        return cls(
            visible[:, None],
            torch.arange(1 - K, K, device=places.device),
            blind=~visible.any(-1, keepdim=True)[:, None],
            index=(distance + K - 1)[:, None],
            same_segment=same_segment[:, None],
        )

    def shift(self, scores: Tensor) -> Tensor:
        return scores.gather(-1, self.index.expand(-1, scores.size(1), -1, -1))


class RelativeSegments(Relative):
    def __init__(self, config: Model) -> None:
        super().__init__(config)
        self.b = nn.Parameter(torch.empty(config.heads, 1, per_head(config)))
        self.s = nn.Parameter(torch.empty(config.heads, per_head(config), 2))  # for the same segment, and another

    def scores(self, q: Tensor, span: Span) -> Tensor:
        assert isinstance(span, Scattered)
        same, other = ((q + self.b) @ self.s).chunk(2, -1)
        return super().scores(q, span) + (same - other) * span.same_segment  # the softmax ignores `other` on all keys
