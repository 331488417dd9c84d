"""Vaswani et al. (2017): a fixed sinusoid, added once. In Transformer-XL's code the newest token is position 0."""

from torch import Tensor

from pipeline.models.positions.base import Positions, sinusoid
from pipeline.models.span import Span


class Vaswani(Positions):
    def on_embeddings(self, x: Tensor, span: Span) -> Tensor:
        return x + sinusoid(span.countdown, x.size(-1))
