"""XLNet's encodings (section 2.5): Transformer-XL's with signed distances, and (q + b).s for the segments."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from pipeline.config.settings import Model
from pipeline.models.mixing import Factors
from pipeline.models.positions.base import per_head
from pipeline.models.positions.relative import Relative
from pipeline.models.span import Span


@dataclass(frozen=True, kw_only=True)
class Scattered(Span):
    """Each row has its Q queries at its own places among the last T of the K keys, and its own mask [B, 1, Q, K]."""

    places: Tensor  # [B, Q], among the keys
    segments: Tensor  # [B, K, 3], one-hot
    backwards: Tensor | None  # [B]

    @classmethod
    def at(cls, places: Tensor, T: int, visible: Tensor, segments: Tensor, backwards: Tensor | None) -> Self:
        return cls(
            visible[:, None],
            torch.arange(visible.size(-1) - 1, -T, -1, device=places.device),
            blind=~visible.any(-1, keepdim=True)[:, None],
            places=places,
            segments=segments[..., None] == torch.arange(3, device=places.device),
            backwards=backwards,
        )


class RelativeSegments(Relative):
    def __init__(self, config: Model) -> None:
        super().__init__(config)
        self.b = nn.Parameter(torch.empty(config.heads, 1, per_head(config)))
        self.s = nn.Parameter(torch.empty(config.heads, per_head(config), 2))  # for the same segment, and another

    def scores(self, q: Tensor, span: Span) -> Factors:
        assert isinstance(span, Scattered)
        if span.backwards is None:
            r, which = self.encodings(span.distances)[None], span.places.new_zeros(len(q))
        else:  # a reversed row has its distances negated, so that they are those of the text as it was written
            K, W = span.visible.size(-1), len(span.distances)
            both = self.encodings(torch.arange(K - 1, -K, -1, device=q.device))
            r, which = torch.stack([both[:, :W], both[:, -W:].flip(1)]), span.backwards.long()
        same, other = ((q + self.b) @ self.s).chunk(2, -1)  # the softmax ignores `other` on all keys
        keys = span.segments.to(same.dtype)
        queries = (same - other) * keys.gather(1, span.places[..., None].expand(-1, -1, 3))[:, None]
        H, K = q.size(1), keys.size(1)
        first = K - 1 - span.places  # the query at i reads the K distances from i downwards
        return Factors(q + self.v, r, which, first, queries, keys[:, None].expand(-1, H, -1, -1))
